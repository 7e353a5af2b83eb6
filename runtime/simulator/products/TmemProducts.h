// tcgen05.mma and tcgen05.commit: the products that one thread starts, into tensor memory.
#pragma once

#include "runtime/simulator/products/Matrix.h"
#include "runtime/simulator/products/Tmem.h"
#include "runtime/simulator/sync/Mbarriers.h"

#include <cstdint>
#include <map>
#include <vector>

namespace tlc::simulator {

class TmemProducts {
public:
  TmemProducts(Machine machine, Tmem& tmem) : machine_(machine), tmem_(tmem) {}

  /// elect.sync
  bool elect(Site site) const;
  void start(int line, Tcgen05Operands operands);
  /// `mbarriers` are those of a block of the cluster.
  void commit(int line, Mbarriers& mbarriers, std::int64_t offset, bool isOutside);
  /// Throws if a product is still in flight.
  void finish() const;

private:
  struct Product {
    int line;
    TmemBox sums;
    std::vector<Loan> operands;
  };

  struct Issuer {
    CommitGroups<Product> groups;
    std::uint32_t finished = 0; ///< So many groups.
  };

  /// Ends the thread's first so many groups.
  void complete(Issuer& issuer, std::uint32_t groups);

  Machine machine_;
  Tmem& tmem_;
  std::map<int, Issuer> issuers_;
};

} // namespace tlc::simulator
