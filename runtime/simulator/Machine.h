// What the models of all instructions work on, and the groups in which asynchronous ones complete.
#pragma once

#include "runtime/simulator/Architecture.h"
#include "runtime/simulator/Memory.h"
#include "runtime/simulator/Ordering.h"
#include "runtime/simulator/Scheduler.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace tlc::simulator {

struct Machine {
  const Architecture& architecture;
  Scheduler& scheduler;
  Ordering& ordering;
  Memory& memory; ///< The block's own; the scheduler and the ordering are its cluster's.
  int blockThreads;

  int thread() const { return scheduler.thread(); }
};

/// Operations that are committed in groups. None completes before a wait leaves it no choice.
template <class Operation>
class CommitGroups {
public:
  /// The number of the group that is being formed, from 1.
  std::uint32_t open() const { return committed_ + 1; }
  const Operation* oldest() const { return operations_.empty() ? nullptr : &operations_.front().second; }

  void add(Operation operation) { operations_.emplace_back(open(), std::move(operation)); }
  void commit() { ++committed_; }

  /// Completes all groups but the last `pending`, and returns the number of the last complete one.
  template <class Complete>
  std::uint32_t wait(std::uint32_t pending, Complete complete) {
    const std::uint32_t last = committed_ - std::min(pending, committed_);
    auto end = operations_.begin();
    for (; end != operations_.end() && end->first <= last; ++end)
      complete(end->second);
    operations_.erase(operations_.begin(), end);
    return last;
  }

private:
  std::uint32_t committed_ = 0;
  std::vector<std::pair<std::uint32_t, Operation>> operations_;
};

} // namespace tlc::simulator
