// mbarrier.init, arrive, expect_tx and try_wait.parity.
#include "runtime/simulator/sync/Mbarriers.h"

#include "runtime/simulator/Fault.h"

#include <fmt/core.h>

#include <cstring>

namespace tlc::simulator {
namespace {

/// The most arrivals, and the most bytes, that a phase can count.
constexpr int kLargestCount = (1 << 20) - 1;
/// The state is kept aside. The bytes in shared memory hold this, to show when something overwrites them.
constexpr std::uint64_t kMark = 0xffb1'ffa2'ff93'ff84;

} // namespace

std::string Mbarriers::describe(const Mbarrier& barrier) const {
  return "the mbarrier at " + machine_.memory.describe(Space::Shared, barrier.offset);
}

void Mbarriers::initialize(int line, std::int64_t offset, int arrivals) {
  if (arrivals < 1 || arrivals > kLargestCount)
    throw Fault(line, fmt::format("an mbarrier counts 1 to {} arrivals, not {}", kLargestCount, arrivals));
  const Access access{"mbarrier initialisation", line, machine_.thread(), Effect::Write};
  std::memcpy(machine_.memory.touchAligned(access, Space::Shared, offset, sizeof kMark), &kMark,
              sizeof kMark);
  Mbarrier& barrier = barriers_[offset];
  if (!barrier.waiters.empty() || !barrier.transfers.empty())
    throw Fault(line, describe(barrier) + " is initialised while it is in use");
  barrier = {.offset = offset,
             .arrivals = arrivals,
             .missingArrivals = arrivals,
             .generation = machine_.ordering.newOwner()};
  barrier.seenPhases.resize(machine_.ordering.enabled() ? machine_.scheduler.threads() : 0);
}

bool Mbarriers::hasSeenPhase(const Mbarrier& barrier) const {
  return barrier.seenPhases.empty() || barrier.seenPhases[machine_.thread()] == barrier.phase;
}

Mbarriers::Mbarrier& Mbarriers::find(const Access& use, std::int64_t offset) {
  const std::byte* place = machine_.memory.touchAligned(use, Space::Shared, offset, sizeof kMark);
  const auto found = barriers_.find(offset);
  if (found == barriers_.end() || std::memcmp(place, &kMark, sizeof kMark) != 0)
    throw Fault(use.line,
                fmt::format("the {} by thread {} finds no mbarrier at {}: it {}", use.what, use.thread,
                            machine_.memory.describe(place),
                            found == barriers_.end() ? "is not initialised" : "has been overwritten"));
  return found->second;
}

Stamp Mbarriers::endOfPhase(const Mbarrier& barrier) {
  return machine_.ordering.completion(Ordering::Queue::Mbarrier, barrier.generation, barrier.phase + 1);
}

Stamp Mbarriers::endOfPhase(int line, std::int64_t offset) {
  return endOfPhase(find({"TMA load", line, machine_.thread(), Effect::Read, true}, offset));
}

void Mbarriers::endPhaseIfDone(Mbarrier& barrier) {
  if (barrier.missingArrivals != 0 || barrier.missingBytes != 0)
    return;
  if (!barrier.transfers.empty())
    throw Fault(barrier.transfers.front().line,
                fmt::format("a phase of {} ends without this {}: it expects too few bytes", describe(barrier),
                            barrier.transfers.front().what));
  barrier.completed = barrier.arrived;
  barrier.completed.learn(endOfPhase(barrier));
  barrier.missingArrivals = barrier.arrivals;
  ++barrier.phase;
  machine_.scheduler.wake(barrier.waiters);
}

void Mbarriers::arrive(int line, std::int64_t offset, int expectedBytes) {
  Mbarrier& barrier = find({"mbarrier arrival", line, machine_.thread(), Effect::Read}, offset);
  machine_.ordering.release(machine_.thread(), barrier.arrived);
  count(line, barrier, expectedBytes);
}

// The copies stand for one byte that the phase expects.
void Mbarriers::arriveAfter(int line, std::int64_t offset, bool counts, Stamp completion,
                            std::function<void()> land) {
  Mbarrier& barrier = find({"mbarrier arrival", line, machine_.thread(), Effect::Read}, offset);
  barrier.arrived.learn(completion);
  barrier.transfers.push_back({line, 1, std::move(land)});
  counts ? count(line, barrier, 1) : addBytes(line, barrier, 1);
}

void Mbarriers::arriveAfterProducts(std::int64_t offset, bool isOutside, Stamp completion,
                                    Transfer products) {
  const int line = products.line, bytes = products.bytes;
  Mbarrier& barrier = find({products.what, line, machine_.thread(), Effect::Read, true}, offset);
  if (isOutside)
    std::tie(barrier.outsideLine, barrier.outsidePhase) = std::tie(line, barrier.phase);
  machine_.ordering.release(machine_.thread(), barrier.arrived);
  barrier.arrived.learn(completion);
  barrier.transfers.push_back(std::move(products));
  count(line, barrier, bytes);
}

void Mbarriers::expect(int line, std::int64_t offset, std::int64_t bytes) {
  addBytes(line, find({"mbarrier arrival", line, machine_.thread(), Effect::Read}, offset), bytes);
}

void Mbarriers::addBytes(int line, Mbarrier& barrier, std::int64_t bytes) {
  if (barrier.missingArrivals == 0)
    throw Fault(
        line,
        fmt::format("thread {} arrives at {}, whose phase has all its arrivals and still lacks {} bytes",
                    machine_.thread(), describe(barrier), barrier.missingBytes));
  if (bytes < 0 || barrier.missingBytes + bytes > kLargestCount)
    throw Fault(line, fmt::format("a phase of an mbarrier counts at most {} bytes", kLargestCount));
  barrier.missingBytes += bytes;
}

void Mbarriers::count(int line, Mbarrier& barrier, int expectedBytes) {
  addBytes(line, barrier, expectedBytes);
  if (--barrier.missingArrivals == 0)
    machine_.scheduler.wake(barrier.waiters);
  endPhaseIfDone(barrier);
  // An arrival that comes too early does harm only if someone acts on it at once.
  machine_.scheduler.yield();
}

void Mbarriers::arriveFromOutside(int line, std::int64_t offset, int clusterPhase) {
  Mbarrier& barrier = find({"mbarrier arrival", line, machine_.thread(), Effect::Read}, offset);
  barrier.outsideLine = line;
  barrier.outsidePhase = barrier.phase;
  barrier.outsideClusterPhase = clusterPhase;
  arrive(line, offset, 0);
}

void Mbarriers::receive(int line, std::int64_t offset, std::int64_t to, const Loan& data) {
  constexpr const char* kWhat = "asynchronous store";
  const int thread = machine_.thread(), bytes = static_cast<int>(data.copy().size());
  Mbarrier& barrier = find({kWhat, line, thread, Effect::Read}, offset);
  std::byte* place = machine_.memory.touchAligned(
      {kWhat, line, thread, Effect::Write, false, endOfPhase(barrier)}, Space::Shared, to, bytes);
  std::fill_n(place, bytes, kPoison);
  machine_.ordering.release(thread, barrier.arrived);
  attach(offset, {line, bytes, [data, place] { std::ranges::copy(data.copy(), place); }, kWhat});
}

void Mbarriers::attach(std::int64_t offset, Transfer transfer) {
  Mbarrier& barrier = barriers_.at(offset);
  barrier.transfers.push_back(std::move(transfer));
  machine_.scheduler.wake(barrier.waiters);
}

void Mbarriers::wait(int line, std::int64_t offset, std::int64_t parity) {
  if (parity != 0 && parity != 1)
    throw Fault(line, fmt::format("the parity of a phase is 0 or 1, not {}", parity));
  Mbarrier& barrier = find({"mbarrier wait", line, machine_.thread(), Effect::Read}, offset);
  while (barrier.phase % 2 == parity) {
    if (barrier.missingArrivals == 0 && !barrier.transfers.empty()) {
      barrier.transfers.front().land();
      barrier.missingBytes -= barrier.transfers.front().bytes;
      barrier.transfers.pop_front();
      endPhaseIfDone(barrier);
      continue;
    }
    barrier.waiters.push_back(machine_.thread());
    machine_.scheduler.suspend(line, [&] {
      return fmt::format("for phase {} of {}, which lacks {} arrivals and {} bytes{}", barrier.phase,
                         describe(barrier), barrier.missingArrivals, barrier.missingBytes,
                         hasSeenPhase(barrier)
                             ? ""
                             : fmt::format("; it has not waited for phase {}, so parity {} may be wrong",
                                           barrier.phase - 1, parity));
    });
  }
  if (machine_.ordering.enabled()) {
    machine_.memory.noteWait(machine_.thread(), {line, offset, parity, hasSeenPhase(barrier)});
    barrier.seenPhases[machine_.thread()] = barrier.phase;
  }
  if (barrier.phase > barrier.outsidePhase)
    barrier.outsideLine = 0;
  machine_.ordering.acquire(machine_.thread(), barrier.completed);
}

void Mbarriers::finish(int clusterPhase) const {
  for (const auto& [offset, barrier] : barriers_) {
    for (const Transfer& transfer : barrier.transfers)
      if (!transfer.isOver || !transfer.isOver())
        throw Fault(transfer.line, fmt::format("the block ends without waiting for this {}", transfer.what));
    if (barrier.outsideLine != 0 && barrier.outsideClusterPhase >= clusterPhase)
      throw Fault(barrier.outsideLine, "this arrival is in another block, which ends without waiting for it");
  }
}

} // namespace tlc::simulator
