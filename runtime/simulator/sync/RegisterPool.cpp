// Only what a block was given at its launch can be handed around.
#include "runtime/simulator/sync/RegisterPool.h"

#include "runtime/simulator/Fault.h"

#include <fmt/core.h>

#include <algorithm>

namespace tlc::simulator {
namespace {

constexpr int kPerMultiprocessor = 65536, kFewest = 24, kMost = 256, kStep = 8;

} // namespace

// The assembler gives a kernel that uses the instruction all that its launch bounds allow.
RegisterPool::RegisterPool(Scheduler& scheduler, int blockThreads, int residentBlocks)
    : scheduler_(scheduler), held_(scheduler.threads() / kWarpgroupSize,
                                   std::min(kMost, kPerMultiprocessor / blockThreads /
                                                       std::max(residentBlocks, 1) / kStep * kStep)) {}

void RegisterPool::set(Site site, int count, bool claims) {
  if (count < kFewest || count > kMost || count % kStep != 0)
    throw Fault(site.line, fmt::format("setmaxnreg takes a multiple of 8 from 24 to 256, not {}", count));
  scheduler_.meet(Scheduler::Group::Warpgroup, "setmaxnreg", site, [&](int first, int) {
    int& held = held_[first / kWarpgroupSize];
    if (claims ? count < held : count > held)
      throw Fault(site.line, fmt::format("setmaxnreg cannot {} a thread's {} registers to {}",
                                         claims ? "raise" : "lower", held, count));
    while (count - held > free_) {
      waiters_.push_back(scheduler_.thread());
      scheduler_.suspend(site.line, [&] {
        return fmt::format("for {} more registers each, with {} free", count - held, free_);
      });
    }
    free_ += held - count;
    held = count;
    scheduler_.wake(waiters_);
  });
}

} // namespace tlc::simulator
