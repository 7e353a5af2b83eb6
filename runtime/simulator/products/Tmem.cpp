// tcgen05.alloc, dealloc, ld, st, wait and fence.
#include "runtime/simulator/products/Tmem.h"

#include "runtime/simulator/Fault.h"

#include <fmt/core.h>

#include <bit>
#include <cstring>

namespace tlc::simulator {
namespace {

constexpr int kWarpSize = 32;
constexpr std::uint32_t kPoisonedCell = ~0U;

/// The lane and the column, from the instruction's address, of register `r` of the warp's thread `t`.
std::pair<int, int> cellOf(int bits, int t, int r) {
  if (bits == 32)
    return {t, r};
  if (bits == 128)
    return {t / 4 + 8 * (r % 2), 4 * (r / 2) + t % 4};
  return {t / 4 + 8 * (r / 2 % 2), 8 * (r / 4) + 2 * (t % 4) + r % 2};
}

} // namespace

void Tmem::allocate(Site site, std::int64_t offset, int columns) {
  machine_.scheduler.meet(Scheduler::Group::Warp, "tcgen05.alloc", site, [&](int first, int) {
    if (columns < 32 || columns > kTmemColumns || !std::has_single_bit(unsigned(columns)))
      throw Fault(site.line,
                  fmt::format("tcgen05.alloc takes 32, 64, 128, 256 or 512 columns, not {}", columns));
    if (!cells_.empty())
      throw Fault(site.line, "the block has given up its right to allocate tensor memory");
    cells_.assign(kTmemLanes * kTmemColumns, kPoisonedCell);
    firstColumn_ = kTmemColumns - columns; // Another block may hold the first ones.
    columns_ = columns;
    allocationLine_ = site.line;
    machine_.memory.store({"tcgen05.alloc", site.line, first, Effect::Write}, Space::Shared, offset,
                          &firstColumn_, 4);
  });
}

void Tmem::free(Site site, std::int64_t address, int columns) {
  machine_.scheduler.meet(Scheduler::Group::Warp, "tcgen05.dealloc", site, [&](int first, int) {
    if (address != firstColumn_ || columns != columns_)
      throw Fault(site.line, fmt::format("tcgen05.dealloc frees {} columns at {:#x}, which is no allocation",
                                         columns, address));
    touch(byWarp("tcgen05.dealloc", site.line, first, Effect::Write), address, kTmemLanes, columns);
    columns_ = 0;
  });
}

Stamp Tmem::stampOf(int warp, Effect effect, bool isFenced, std::uint32_t waits) {
  const int queue = 2 * (effect == Effect::Write) + isFenced; // A warp has a thread's number for each.
  return machine_.ordering.completion(Ordering::Queue::TmemMove, warp + queue, waits);
}

TmemAccess Tmem::byWarp(const char* what, int line, int warp, Effect effect) {
  const std::uint32_t next = waitsOf(warp, effect) + 1;
  return {what, line, warp, effect, stampOf(warp, effect, false, next), stampOf(warp, effect, true, next),
          0,    true};
}

TmemBox Tmem::touch(const TmemAccess& access, std::int64_t address, int lanes, int columns) {
  const TmemBox box{int(address >> 16), lanes, int(address & 0xffff), columns};
  if (address < 0 || address >> 16 > kTmemLanes - lanes || box.column < firstColumn_ ||
      box.column + columns > firstColumn_ + columns_)
    throw Fault(access.line,
                fmt::format("out of bounds: the {} by thread {} covers {} lanes and {} columns from {:#x}, "
                            "and the block has {} columns from {:#x}",
                            access.what, access.thread, lanes, columns, address, columns_, firstColumn_));
  if (machine_.ordering.enabled()) {
    const int threads = access.isByWarp ? kWarpSize : 1;
    Clock visible = visible_[access.thread];
    for (int other = 1; other < threads; ++other)
      visible.intersect(visible_[access.thread + other]);
    shadow_.touch(access, box, machine_.ordering.commonTo(access.thread, threads), visible);
  }
  return box;
}

void Tmem::move(Site site, Effect effect, int bits, int count, void* registers, std::int64_t address) {
  const char* name = effect == Effect::Read ? "tcgen05.ld" : "tcgen05.st";
  const int lanes = bits == 32 ? 32 : 16, fewest = bits * lanes / (32 * kWarpSize);
  if ((bits != 32 && bits != 128 && bits != 256) || count < fewest || !std::has_single_bit(unsigned(count)))
    throw Fault(site.line,
                fmt::format("there is no {} of {} registers in the shape {}x{}b", name, count, lanes, bits));
  struct Operands {
    std::byte* registers;
    std::int64_t address;
  } own{static_cast<std::byte*>(registers), address};

  machine_.scheduler.meet(Scheduler::Group::Warp, name, site, own, [&](Lanes<Operands> threads) {
    const int warp = threads.firstThread, reachable = warp % machine_.blockThreads % kTmemLanes;
    for (int t = 0; t < kWarpSize; ++t)
      if (threads[t].address != address)
        throw Fault(site.line, fmt::format("the threads of a warp give one {} different addresses", name));
    if (const std::int64_t lane = address >> 16; lane != reachable && lane != reachable + kWarpSize - lanes)
      throw Fault(
          site.line,
          fmt::format("this {} starts at lane {}, but the warp of thread {} reaches only lanes {} to {}",
                      name, lane, warp, reachable, reachable + kWarpSize - 1));
    const TmemBox box =
        touch(byWarp(name, site.line, warp, effect), address, lanes, count * kWarpSize / lanes);
    for (int t = 0; t < kWarpSize; ++t)
      for (int r = 0; r < count; ++r) {
        const auto [lane, column] = cellOf(bits, t, r);
        std::uint32_t& cell = at(box.lane + lane, box.column + column);
        const bool isBusy = productsInFlight[box.column + column] > 0;
        if (std::byte* held = threads[t].registers + 4 * r; effect == Effect::Read)
          std::memcpy(held, isBusy ? &kPoisonedCell : &cell, 4);
        else
          std::memcpy(&cell, isBusy ? static_cast<const void*>(&kPoisonedCell) : held, 4);
      }
  });
}

void Tmem::wait(Site site, Effect effect) {
  machine_.scheduler.meet(Scheduler::Group::Warp, "tcgen05.wait", site, [&](int first, int count) {
    const Stamp finished = stampOf(first, effect, false, ++waitsOf(first, effect));
    for (int thread = first; thread < first + count; ++thread)
      machine_.ordering.observe(thread, finished);
  });
}

void Tmem::fenceBefore() {
  const int thread = machine_.thread(), warp = thread - thread % kWarpSize;
  for (const Effect effect : {Effect::Read, Effect::Write})
    machine_.ordering.observe(thread, stampOf(warp, effect, true, waitsOf(warp, effect)));
}

void Tmem::fenceAfter() {
  if (machine_.ordering.enabled())
    visible_[machine_.thread()] = machine_.ordering.clockOf(machine_.thread());
}

void Tmem::finish() const {
  if (columns_ != 0)
    throw Fault(allocationLine_, "the block ends without freeing this tensor memory");
}

} // namespace tlc::simulator
