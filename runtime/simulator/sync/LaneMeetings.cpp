// shfl.sync, vote.sync, match.sync and bar.warp.sync with any mask.
#include "runtime/simulator/sync/LaneMeetings.h"

#include "runtime/simulator/Fault.h"

#include "llvm/Support/MathExtras.h"

#include <fmt/core.h>

#include <bit>

namespace tlc::simulator {

std::vector<LaneMeetings::Guest> LaneMeetings::gather(int line, const char* instruction, std::uint64_t mask,
                                                      Guest own) {
  Scheduler& scheduler = machine_.scheduler;
  const int lane = own.thread % scheduler.waveSize(), first = own.thread - lane;
  mask &= llvm::maskTrailingOnes<std::uint64_t>(std::min(scheduler.waveSize(), scheduler.threads() - first));
  if ((mask >> lane & 1) == 0)
    throw Fault(line, fmt::format("thread {} runs this {}, but is not in its mask {:#x}", own.thread,
                                  instruction, mask));
  std::vector<Guest>& guests = open_[{first, mask, instruction}];
  guests.push_back(own);
  if (std::ssize(guests) < std::popcount(mask)) {
    scheduler.suspend(line,
                      [&] { return fmt::format("at a {} for the other lanes of {:#x}", instruction, mask); });
    return {};
  }
  for (const Guest& guest : guests)
    if (guest.thread != own.thread)
      scheduler.wake(guest.thread);
  return std::exchange(guests, {});
}

void LaneMeetings::exchange(int line, std::uint64_t mask, std::uint64_t value, unsigned long long* all) {
  const int size = machine_.scheduler.waveSize();
  std::fill_n(all, size, ~0ULL);
  const std::vector<Guest> guests = gather(line, "shuffle or vote", mask, {machine_.thread(), value, all});
  for (const Guest& to : guests)
    for (const Guest& from : guests)
      to.all[from.thread % size] = from.value;
}

void LaneMeetings::sync(int line, std::uint64_t mask) {
  const std::vector<Guest> guests = gather(line, "warp barrier", mask, {machine_.thread(), 0, nullptr});
  Clock together;
  for (const Guest& guest : guests)
    machine_.ordering.release(guest.thread, together);
  for (const Guest& guest : guests)
    machine_.ordering.acquire(guest.thread, together);
}

} // namespace tlc::simulator
