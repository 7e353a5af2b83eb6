// A load spoils its destination when it starts and lands when it is waited for. A store must find its source
// unchanged when it is waited for.
#include "runtime/simulator/copies/TensorCopies.h"

#include "runtime/simulator/Fault.h"
#include "runtime/simulator/copies/TensorMaps.h"

#include <fmt/core.h>

#include <algorithm>

namespace tlc::simulator {
namespace {

constexpr int kBoxAlignment = 128;

} // namespace

void TensorCopies::load(int line, std::int64_t offset, const runtime::TensorMap& map, std::int64_t barrier,
                        std::span<const long long> corner) {
  Memory& memory = machine_.memory;
  const Stamp done = mbarriers_.endOfPhase(line, barrier);
  const Access read{"TMA load", line, machine_.thread(), Effect::Read, true, done};
  const Access write{"TMA load", line, machine_.thread(), Effect::Write, true, done};
  memory.requireAlignment(write, Space::Shared, offset, kBoxAlignment);

  std::vector<Piece> pieces;
  for (const BoxChunk& chunk : chunksOfBox(line, map, corner, offset)) {
    std::byte* to = memory.touch(write, Space::Shared, chunk.offset, kChunkBytes);
    const std::byte* from =
        chunk.bytes > 0 ? memory.touch(read, Space::Global, chunk.address, chunk.bytes) : to;
    pieces.push_back({Loan(from, chunk.bytes), to});
    std::fill_n(to, kChunkBytes, kPoison);
  }
  const int bytes = pieces.size() * kChunkBytes;
  auto land = [pieces = std::move(pieces)] {
    for (const Piece& piece : pieces) {
      std::fill_n(piece.to, kChunkBytes, std::byte{0});
      std::ranges::copy(piece.from.copy(), piece.to);
    }
  };
  mbarriers_.attach(barrier, {line, bytes, std::move(land)});
}

void TensorCopies::store(int line, const runtime::TensorMap& map, std::int64_t offset,
                         std::span<const long long> corner, Combine combine) {
  if (std::ranges::min(corner) < 0)
    throw Fault(line, "a TMA store may not start at a negative coordinate");
  Memory& memory = machine_.memory;
  const int thread = machine_.thread();
  const Stamp done = machine_.ordering.completion(Ordering::Queue::TmaStore, thread, groups_[thread].open());
  const Stamp written =
      machine_.ordering.completion(Ordering::Queue::TmaWrite, thread, groups_[thread].open());
  const Access read{"TMA store", line, thread, Effect::Read, true, done};
  const Access write{"TMA store", line, thread, combine ? Effect::Atomic : Effect::Write, true, written};
  memory.requireAlignment(read, Space::Shared, offset, kBoxAlignment);

  Store store{line, thread, combine};
  for (const BoxChunk& chunk : chunksOfBox(line, map, corner, offset))
    if (chunk.bytes > 0)
      store.pieces.push_back({Loan(memory.touch(read, Space::Shared, chunk.offset, chunk.bytes), chunk.bytes),
                              memory.touch(write, Space::Global, chunk.address, chunk.bytes)});
  groups_[thread].add(std::move(store));
}

void TensorCopies::waitForStores(int pending) {
  // Lets the threads that wrongly do not wait for this one get ahead.
  machine_.scheduler.yield();
  const int thread = machine_.thread();
  const std::uint32_t last = groups_[thread].wait(pending, [&](Store& store) {
    for (const Piece& piece : store.pieces)
      if (!piece.from.intact())
        throw Fault(store.line, fmt::format("data race: {} changed while this TMA store was in flight",
                                            machine_.memory.describe(piece.from.source())));
    unwritten_.push_back(std::move(store));
  });
  if (last > 0)
    machine_.ordering.observe(thread, machine_.ordering.completion(Ordering::Queue::TmaStore, thread, last));
}

void TensorCopies::Store::write() const {
  for (const Piece& piece : pieces)
    if (const std::span<const std::byte> bytes = piece.from.copy(); combine)
      combine(piece.to, bytes.data(), static_cast<int>(bytes.size()));
    else
      std::ranges::copy(bytes, piece.to);
}

void TensorCopies::drainStores() {
  const int thread = machine_.thread();
  machine_.ordering.fence(thread, Clock::Fenced::Global);
  waitForStores(0);
  std::erase_if(unwritten_, [&](const Store& store) {
    if (store.thread == thread)
      store.write();
    return store.thread == thread;
  });
  // A thread that never stored gets no queue, which keeps the clocks short.
  if (const std::uint32_t last = groups_[thread].open() - 1; last > 0)
    machine_.ordering.observe(thread, machine_.ordering.completion(Ordering::Queue::TmaWrite, thread, last));
}

void TensorCopies::finish() {
  for (const CommitGroups<Store>& groups : groups_)
    if (const Store* store = groups.oldest())
      throw Fault(store->line, "the block ends without waiting for this TMA store");
  for (const Store& store : unwritten_)
    store.write();
}

} // namespace tlc::simulator
