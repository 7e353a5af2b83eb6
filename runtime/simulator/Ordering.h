// The happens-before relation of one cluster, as vector clocks.
//
// An agent is a thread, or a queue of asynchronous operations that complete in order. An access is stamped
// with an agent and that agent's time. A thread's access has its own present time. An asynchronous one has
// the time that its queue reaches when it completes, which a thread learns only by waiting. So "still in
// flight" and "completed, but this thread cannot know" are one and the same test.
#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

namespace tlc::simulator {

struct Stamp {
  int agent = 0;
  std::uint32_t time = 0; ///< From 1.
};

/// How much of each agent's past lies before some point.
class Clock {
public:
  /// The memory that a proxy fence covers.
  enum class Fenced : std::uint8_t { Shared = 1, Global };

  bool knows(Stamp stamp) const { return stamp.time <= timeOf(stamp.agent); }
  /// Whether there is also a proxy fence on the way from there to here.
  bool knowsFenced(Stamp stamp, Fenced memory) const {
    return stamp.time <= at(kTimes * stamp.agent + static_cast<std::size_t>(memory));
  }
  std::uint32_t timeOf(int agent) const { return at(kTimes * agent); }

  void learn(Stamp stamp);
  void fence(Fenced memory);
  void unite(const Clock& other);
  void intersect(const Clock& other);

private:
  static constexpr std::size_t kTimes = 3;

  std::uint32_t at(std::size_t index) const { return index < times_.size() ? times_[index] : 0; }

  std::vector<std::uint32_t> times_; ///< For each agent, the latest time known and the latest ones fenced.
};

/// When it is not enabled, all its updates do nothing.
class Ordering {
public:
  enum class Queue : std::uint8_t { CpAsync, TmaStore, TmaWrite, Mbarrier, Wgmma, TmemMove, TmemProduct };

  Ordering(int threads, bool enabled);

  bool enabled() const { return !clocks_.empty(); }
  const Clock& clockOf(int thread) const { return clocks_[thread]; }
  Stamp now(int thread) const { return {thread, clocks_[thread].timeOf(thread)}; }
  /// The completion of the `count`th step of a queue. `owner` tells queues of one kind apart.
  Stamp completion(Queue queue, int owner, std::uint32_t count);
  /// For a queue that belongs to no thread.
  int newOwner() { return owners_++; }
  /// What all of these threads know.
  Clock commonTo(int first, int count) const;

  void release(int thread, Clock& into);
  void acquire(int thread, const Clock& from);
  void observe(int thread, Stamp completion);
  void fence(int thread, Clock::Fenced memory = Clock::Fenced::Shared);

private:
  void tick(int thread);

  std::vector<Clock> clocks_;
  int owners_ = 0;
  std::map<std::pair<Queue, int>, int> queues_; ///< Numbered as they are first used, to keep clocks short.
};

} // namespace tlc::simulator
