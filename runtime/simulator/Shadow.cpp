// Finds races, missing fences and reads of unwritten bytes.
#include "runtime/simulator/Shadow.h"

#include <algorithm>
#include <bit>
#include <string_view>

namespace tlc::simulator {
namespace {

/// Takes `bytes` out of the records whose access is `chosen`.
template <class Records, class Predicate>
void forget(Records& records, std::uint16_t bytes, Predicate chosen) {
  for (auto& record : records)
    if (chosen(record.access))
      record.bytes &= ~bytes;
  std::erase_if(records, [](const auto& record) { return record.bytes == 0; });
}

/// Whether whatever is ordered after `next` is ordered after `earlier` too, with a fence where it needs one.
bool standsFor(const Access& next, const Access& earlier, const Clock& clock) {
  if (next.isAtomicLoad && !earlier.isAtomicLoad)
    return false;
  if (next.stamp.agent == earlier.stamp.agent)
    return next.stamp.time >= earlier.stamp.time;
  return clock.knows(earlier.stamp) && (earlier.asyncProxy || !next.asyncProxy);
}

/// Threads that run one store and agree on the value may do so in any order.
bool repeats(const Access& next, const Access& earlier) {
  return next.changesNothing && next.line == earlier.line && std::string_view(next.what) == earlier.what;
}

bool isAtomic(const Access& access) { return access.effect == Effect::Atomic || access.isAtomicLoad; }

} // namespace

Shadow::Shadow(Space space, std::int64_t sharedBytes)
    : space_(space), sharedCells_((sharedBytes + kCellBytes - 1) / kCellBytes) {}

std::optional<Finding> Shadow::touch(const Access& access, const Clock& clock, std::int64_t where,
                                     int bytes) {
  const std::int64_t index = where / kCellBytes;
  const Record next{access, std::uint16_t(((1U << bytes) - 1) << where % kCellBytes)};
  Cell& cell = space_ == Space::Shared ? sharedCells_[index] : globalCells_[index];
  std::optional<Finding> finding = test(cell, next, clock);
  if (finding)
    finding->where += index * kCellBytes;
  record(cell, next, clock);
  return finding;
}

void Shadow::assumeWritten(std::int64_t offset, int bytes) {
  for (std::int64_t index = offset / kCellBytes; index < (offset + bytes) / kCellBytes; ++index)
    sharedCells_[index].isWrittenUnseen = true;
}

std::optional<Finding::Kind> Shadow::conflict(const Access& earlier, const Access& next,
                                              const Clock& clock) const {
  if (!clock.knows(earlier.stamp))
    return earlier.stamp.agent == earlier.thread ? Finding::Kind::Race : Finding::Kind::InFlight;
  // The other direction needs no fence: the completion of an asynchronous operation implies one.
  if (!next.asyncProxy || earlier.asyncProxy)
    return std::nullopt;
  const bool fenced = space_ == Space::Shared ? clock.knowsFenced(earlier.stamp, Clock::Fenced::Shared)
                                              : earlier.effect == Effect::Read ||
                                                    clock.knowsFenced(earlier.stamp, Clock::Fenced::Global);
  return fenced ? std::nullopt : std::optional(Finding::Kind::MissingFence);
}

/// Threads that run one store and agree on the value may each load it again, whichever store that sees.
bool Shadow::readsBack(const Cell& cell, const Access& load, const Access& store, std::uint16_t bytes) {
  const auto isByItsThread = [](const Access& access) {
    return !access.asyncProxy && access.stamp.agent == access.thread;
  };
  return load.effect == Effect::Read && store.effect == Effect::Write && isByItsThread(load) &&
         isByItsThread(store) && std::ranges::any_of(cell.writes, [&](const Record& own) {
           return own.access.thread == load.thread && own.access.line == store.line &&
                  (own.bytes & bytes) == bytes;
         });
}

std::optional<Finding> Shadow::test(const Cell& cell, const Record& next, const Clock& clock) const {
  const Effect effect = next.access.effect;
  for (const std::vector<Record>* records : {&cell.writes, &cell.reads, &cell.atomics}) {
    if (records->empty() || (effect != Effect::Write && effect == records->front().access.effect))
      continue;
    for (const Record& earlier : *records)
      if (const std::uint16_t common = earlier.bytes & next.bytes;
          common != 0 && !repeats(next.access, earlier.access) &&
          !(isAtomic(next.access) && isAtomic(earlier.access)))
        if (const auto kind = conflict(earlier.access, next.access, clock);
            kind && !readsBack(cell, next.access, earlier.access, common) &&
            !(next.access.changesNothing && readsBack(cell, earlier.access, next.access, common)))
          return Finding{*kind, std::countr_zero(common), earlier.access};
  }

  std::uint16_t unwritten =
      space_ == Space::Shared && effect != Effect::Write && !cell.isWrittenUnseen ? next.bytes : 0;
  for (const Record& write : cell.writes)
    unwritten &= ~write.bytes;
  if (unwritten != 0)
    return Finding{Finding::Kind::Unwritten, std::countr_zero(unwritten)};
  return std::nullopt;
}

void Shadow::record(Cell& cell, const Record& next, const Clock& clock) {
  const Effect effect = next.access.effect;
  if (effect == Effect::Write)
    for (std::vector<Record>* records : {&cell.writes, &cell.reads, &cell.atomics})
      forget(*records, next.bytes, [&](const Access& earlier) {
        return !next.access.changesNothing || clock.knows(earlier.stamp);
      });

  std::vector<Record>& records = effect == Effect::Write  ? cell.writes
                                 : effect == Effect::Read ? cell.reads
                                                          : cell.atomics;
  if (!records.empty()) {
    const Access& last = records.back().access;
    if (last.stamp.agent == next.access.stamp.agent && last.stamp.time == next.access.stamp.time &&
        last.line == next.access.line && last.what == next.access.what) {
      records.back().bytes |= next.bytes;
      return;
    }
  }
  // Thinning out only a full list keeps the cost of a byte that every thread reads constant.
  if (records.size() == records.capacity()) {
    forget(records, next.bytes,
           [&](const Access& earlier) { return standsFor(next.access, earlier, clock); });
    records.reserve(2 * records.size());
  }
  records.push_back(next);
}

} // namespace tlc::simulator
