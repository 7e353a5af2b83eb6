// wgmma: the asynchronous matrix products of a warpgroup.
#pragma once

#include "runtime/simulator/Machine.h"
#include "runtime/simulator/products/Fragments.h"

#include <cstddef>
#include <cstdint>
#include <list>
#include <vector>

namespace tlc::simulator {

class Warpgroups {
public:
  explicit Warpgroups(Machine machine)
      : machine_(machine), warpgroups_(machine.scheduler.threads() / kWarpgroupSize) {}

  void fence(Site site);
  void start(Site site, WgmmaOperands operands);
  void commit(Site site);
  void wait(Site site, int pending);
  /// Throws if a product is still in flight.
  void finish() const;

private:
  /// While products into it are in flight, its values are here and its registers hold poison.
  struct Accumulator {
    std::vector<std::byte*> registers; ///< Of each thread.
    MatrixType type;
    Fragments fragments;
    Matrix values = fragments.blank();
    int products = 0;

    int bytesPerThread() const { return fragments.elements() * bytesOf(type); }
  };

  struct Product {
    int line;
    std::list<Accumulator>::iterator accumulator;
    std::vector<Loan> operands;
  };

  struct Warpgroup {
    CommitGroups<Product> groups;
    std::list<Accumulator> accumulators;
    bool fenced = false; ///< Since the last wait.
  };

  void meet(const char* instruction, Site site, llvm::function_ref<void(Warpgroup&, int first)> perform);
  void issue(int line, Lanes<WgmmaOperands> lanes);
  static std::list<Accumulator>::iterator seize(Warpgroup& warpgroup, int line, Lanes<WgmmaOperands> lanes);
  void complete(Warpgroup& warpgroup, const Product& product) const;

  Machine machine_;
  std::vector<Warpgroup> warpgroups_;
};

} // namespace tlc::simulator
