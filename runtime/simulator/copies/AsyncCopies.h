// cp.async: small copies from global to shared memory, which each thread commits and waits for by itself.
#pragma once

#include "runtime/simulator/sync/Mbarriers.h"

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tlc::simulator {

class AsyncCopies {
public:
  AsyncCopies(Machine machine, Mbarriers& mbarriers)
      : machine_(machine), mbarriers_(mbarriers), groups_(machine.scheduler.threads()) {}

  void start(int line, std::int64_t offset, const void* address, int bytes, bool valid);
  void commit() { groups_[machine_.thread()].commit(); }
  void wait(int pending);
  /// Hands all of the thread's unfinished copies to an mbarrier, whose phase then waits for them. Their end
  /// `counts` as one of its arrivals, or else as none.
  void arrive(int line, std::int64_t offset, bool counts);

private:
  struct Copy {
    std::byte* to;
    const std::byte* from; ///< Null for zeros.
    int bytes;

    void land() const;
  };

  Machine machine_;
  Mbarriers& mbarriers_;
  std::vector<CommitGroups<Copy>> groups_;
};

} // namespace tlc::simulator
