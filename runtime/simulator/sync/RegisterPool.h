// setmaxnreg: the warpgroups of a block hand each other registers.
#pragma once

#include "runtime/simulator/Scheduler.h"

#include <vector>

namespace tlc::simulator {

class RegisterPool {
public:
  RegisterPool(Scheduler& scheduler, int blockThreads, int residentBlocks);

  /// A claim waits until others have released enough.
  void set(Site site, int count, bool claims);

private:
  Scheduler& scheduler_;
  std::vector<int> held_; ///< By a thread of each warpgroup.
  int free_ = 0;          ///< In the same unit.
  std::vector<int> waiters_;
};

} // namespace tlc::simulator
