// A copy spoils its destination when it starts, and fills it only when a thread waits for it.
#include "runtime/simulator/copies/AsyncCopies.h"

#include <algorithm>

namespace tlc::simulator {

void AsyncCopies::start(int line, std::int64_t offset, const void* address, int bytes, bool valid) {
  const int thread = machine_.thread();
  const Stamp done = machine_.ordering.completion(Ordering::Queue::CpAsync, thread, groups_[thread].open());
  auto touch = [&](Effect effect, Space space, std::int64_t where) {
    return machine_.memory.touchAligned({"cp.async", line, thread, effect, false, done}, space, where, bytes);
  };
  const std::byte* from = valid ? touch(Effect::Read, Space::Global, std::int64_t(address)) : nullptr;
  std::byte* to = touch(Effect::Write, Space::Shared, offset);
  std::fill_n(to, bytes, kPoison);
  groups_[thread].add({to, from, bytes});
}

void AsyncCopies::Copy::land() const {
  if (from != nullptr)
    std::copy_n(from, bytes, to);
  else
    std::fill_n(to, bytes, std::byte{0});
}

void AsyncCopies::wait(int pending) {
  const int thread = machine_.thread();
  const std::uint32_t last = groups_[thread].wait(pending, [](const Copy& copy) { copy.land(); });
  machine_.ordering.observe(thread, machine_.ordering.completion(Ordering::Queue::CpAsync, thread, last));
}

void AsyncCopies::arrive(int line, std::int64_t offset, bool counts) {
  const int thread = machine_.thread();
  std::vector<Copy> copies;
  commit();
  const std::uint32_t last = groups_[thread].wait(0, [&](const Copy& copy) { copies.push_back(copy); });
  mbarriers_.arriveAfter(line, offset, counts,
                         machine_.ordering.completion(Ordering::Queue::CpAsync, thread, last),
                         [copies = std::move(copies)] { std::ranges::for_each(copies, &Copy::land); });
}

} // namespace tlc::simulator
