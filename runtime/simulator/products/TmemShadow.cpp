// Finds races, missing fences and reads of unwritten columns in tensor memory.
#include "runtime/simulator/products/TmemShadow.h"

#include "runtime/simulator/Fault.h"

#include <fmt/core.h>

#include <algorithm>

namespace tlc::simulator {
namespace {

std::string describe(const TmemAccess& access) {
  return fmt::format("the {} by thread {} at line {}", access.what, access.thread, access.line);
}

/// What is wrong with the order of the two, or null.
const char* faultBetween(const TmemAccess& earlier, const TmemAccess& next, const Clock& known,
                         const Clock& visible) {
  const bool isOwn = earlier.thread == next.thread && earlier.isByWarp == next.isByWarp;
  if (isOwn && earlier.chain != 0 && earlier.chain == next.chain)
    return nullptr;
  if (!known.knows(earlier.finished))
    return "data race";
  if (isOwn && earlier.isByWarp)
    return nullptr;
  if (!known.knows(earlier.fenced))
    return "missing tcgen05.fence::before_thread_sync";
  return visible.knows(earlier.fenced) ? nullptr : "missing tcgen05.fence::after_thread_sync";
}

} // namespace

void TmemShadow::touch(const TmemAccess& access, TmemBox box, const Clock& known, const Clock& visible) {
  cells_.resize(kTmemLanes / kRunLanes * kTmemColumns);
  for (int lane = box.lane; lane < box.lane + box.lanes; lane += kRunLanes)
    for (int column = box.column; column < box.column + box.columns; ++column) {
      const auto place = [&] { return fmt::format("lane {}, column {} of tensor memory", lane, column); };
      const auto follow = [&](const TmemAccess& earlier) {
        if (const char* fault = faultBetween(earlier, access, known, visible))
          throw Fault(access.line,
                      fmt::format("{} on {}: {} follows {}{}", fault, place(), describe(access),
                                  describe(earlier),
                                  known.knows(earlier.finished) ? "" : ", which may still be in flight"),
                      {{earlier.line, fmt::format("the earlier {} is here", earlier.what)}});
      };
      Cell& cell = cells_[lane / kRunLanes * kTmemColumns + column];
      if (cell.write)
        follow(*cell.write);
      if (access.effect == Effect::Write) {
        std::ranges::for_each(cell.reads, follow);
        cell.reads.clear();
        cell.write = access;
        continue;
      }
      if (!cell.write)
        throw Fault(access.line, fmt::format("unwritten memory: {} reads {}, which nothing has written",
                                             describe(access), place()));
      std::erase_if(cell.reads,
                    [&](const TmemAccess& read) { return read.finished.agent == access.finished.agent; });
      cell.reads.push_back(access);
    }
}

} // namespace tlc::simulator
