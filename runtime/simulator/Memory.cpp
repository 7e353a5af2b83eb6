// Checks of bounds and alignment, and the wording of the sanitizer's reports.
#include "runtime/simulator/Memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace tlc::simulator {
namespace {

/// Further than this from every tensor, an address is not taken for an overrun of one.
constexpr std::uint64_t kNearby = 1 << 20;

std::uint64_t distance(const Extent& extent, std::int64_t where) {
  if (where < extent.begin)
    return std::uint64_t(extent.begin) - where;
  return where < extent.end ? 0 : std::uint64_t(where) - extent.end + 1;
}

std::string describeAccess(const Access& access) {
  return fmt::format("the {} by thread {} at line {}", access.what, access.thread, access.line);
}

} // namespace

Loan::Loan(const void* source, int bytes) : source_(static_cast<const std::byte*>(source)), bytes_(bytes) {
  std::memcpy(copy_.data(), source, bytes);
}

bool Loan::intact() const { return std::memcmp(copy_.data(), source_, bytes_) == 0; }

Memory::Memory(const MemoryMap& map, Ordering& ordering, Scheduler& scheduler)
    : map_(map), ordering_(ordering), scheduler_(scheduler), shared_(map.sharedBytes, kPoison),
      sharedShadow_(Space::Shared, ordering.enabled() ? map.sharedBytes : 0),
      globalShadow_(Space::Global, 0) {}

Memory::Place Memory::locate(const Access& access, Space space, std::int64_t where, int bytes) {
  const bool isShared = space == Space::Shared;
  bool inside = isShared && where >= 0 && where <= map_.sharedBytes - bytes;
  bool mayRace = isShared || access.effect != Effect::Read;
  if (!isShared)
    for (const Extent& tensor : map_.tensors)
      if (where >= tensor.begin && where <= tensor.end - bytes) {
        inside = true;
        mayRace |= tensor.written;
      }
  if (!inside)
    reportOverrun(access, space, where, bytes);
  return {isShared ? &shared_[where] : reinterpret_cast<std::byte*>(where), ordering_.enabled() && mayRace};
}

void Memory::sanitize(Access access, Space space, std::int64_t where, int bytes, const Clock* known) {
  if (access.stamp.time == 0)
    access.stamp = ordering_.now(access.thread);
  const Clock& clock = known != nullptr ? *known : ordering_.clockOf(access.thread);
  if (const auto finding =
          (space == Space::Shared ? sharedShadow_ : globalShadow_).touch(access, clock, where, bytes))
    report(access, space, *finding);
}

std::byte* Memory::touch(const Access& access, Space space, std::int64_t where, int bytes,
                         const Clock* known) {
  const Place place = locate(access, space, where, bytes);
  if (place.isWatched)
    sanitize(access, space, where, bytes, known);
  return place.bytes;
}

void Memory::store(Access access, Space space, std::int64_t where, const void* value, int bytes) {
  requireAlignment(access, space, where, bytes);
  const Place place = locate(access, space, where, bytes);
  if (place.isWatched) {
    access.changesNothing = std::memcmp(place.bytes, value, bytes) == 0;
    sanitize(access, space, where, bytes, nullptr);
  }
  std::memcpy(place.bytes, value, bytes);
}

std::byte* Memory::touchAligned(const Access& access, Space space, std::int64_t where, int bytes) {
  requireAlignment(access, space, where, bytes);
  return touch(access, space, where, bytes);
}

std::byte* Memory::expose(std::int64_t offset, int bytes, bool isWritten) {
  if (isWritten && ordering_.enabled())
    sharedShadow_.assumeWritten(offset, bytes);
  return &shared_[offset];
}

void Memory::requireAlignment(const Access& access, Space space, std::int64_t where, int alignment) const {
  if ((where & (alignment - 1)) != 0)
    throw Fault(access.line, fmt::format("misaligned address: {} needs a multiple of {} bytes, but is at {}",
                                         describeAccess(access), alignment, describe(space, where)));
}

std::string Memory::describe(Space space, std::int64_t where) const {
  if (space == Space::Global) {
    const auto nearest = std::ranges::min_element(
        map_.tensors, {}, [&](const Extent& tensor) { return distance(tensor, where); });
    if (nearest == map_.tensors.end() || distance(*nearest, where) > kNearby)
      return "an address far from every tensor";
    return fmt::format("byte {} of tensor '{}'", where - nearest->begin, nearest->name);
  }
  // Buffers that are never live together share their bytes.
  std::string text;
  for (const Extent& buffer : map_.buffers)
    if (distance(buffer, where) == 0)
      text += fmt::format("{}byte {} of shared buffer '{}'", text.empty() ? "" : " or ", where - buffer.begin,
                          buffer.name);
  return text.empty() ? fmt::format("byte {} of shared memory", where) : text;
}

std::string Memory::describe(const std::byte* place) const {
  const std::uintptr_t offset = std::uintptr_t(place) - std::uintptr_t(shared_.data());
  return offset < shared_.size() ? describe(Space::Shared, offset) : "registers";
}

void Memory::reportOverrun(const Access& access, Space space, std::int64_t where, int bytes) const {
  throw Fault(access.line, fmt::format("out of bounds: {} covers {} bytes from {}", describeAccess(access),
                                       bytes, describe(space, where)));
}

void Memory::noteWait(int thread, Wait wait) {
  if (wait.isIdle)
    idleWaits_.insert_or_assign(thread, wait);
  else if (const auto last = idleWaits_.find(thread);
           last != idleWaits_.end() && last->second.line == wait.line)
    idleWaits_.erase(last);
}

std::vector<Fault::Note> Memory::notesOnIdleWait(int thread) const {
  const auto found = idleWaits_.find(thread);
  if (found == idleWaits_.end())
    return {};
  const Wait& wait = found->second;
  return {{wait.line, fmt::format("parity {} may be wrong: this wait let thread {} pass, though the mbarrier "
                                  "at {} had ended no new phase",
                                  wait.parity, thread, describe(Space::Shared, wait.offset))}};
}

void Memory::report(const Access& access, Space space, const Finding& finding) {
  const std::string place = describe(space, finding.where), next = describeAccess(access);
  std::vector<Fault::Note> notes = notesOnIdleWait(access.thread);
  // The other threads go on, so that a write which this read should have waited for can still be named.
  if (finding.kind == Finding::Kind::Unwritten) {
    earlyReads_.push_back(access);
    scheduler_.halt(
        Fault(access.line,
              fmt::format("unwritten memory: {} reads {}, which nothing has written", next, place), notes));
  }

  const std::string earlier = describeAccess(finding.earlier);
  if (std::ranges::any_of(earlyReads_, [&](const Access& read) {
        return read.thread == finding.earlier.thread && read.line == finding.earlier.line &&
               finding.earlier.effect == read.effect;
      })) {
    notes = notesOnIdleWait(finding.earlier.thread);
    notes.push_back({access.line, fmt::format("the later {} is here", access.what)});
    scheduler_.forgetHalt();
    throw Fault(
        finding.earlier.line,
        fmt::format("unwritten memory: {} reads {}, which nothing has written yet: it does not wait for {}",
                    earlier, place, next),
        notes);
  }
  const std::string message =
      finding.kind == Finding::Kind::Race
          ? fmt::format("data race on {}: nothing orders {} and {}", place, next, earlier)
      : finding.kind == Finding::Kind::InFlight
          ? fmt::format("data race on {}: {} comes while {} may still be in flight, since no wait for it "
                        "lies between",
                        place, next, earlier)
          : fmt::format("missing proxy fence on {}: {} follows {} with no fence between", place, next,
                        earlier);
  notes.insert(notes.begin(),
               {finding.earlier.line, fmt::format("the earlier {} is here", finding.earlier.what)});
  throw Fault(access.line, message, notes);
}

} // namespace tlc::simulator
