// Barriers in shared memory, which count arrivals and bytes through numbered phases.
#pragma once

#include "runtime/simulator/Machine.h"

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <vector>

namespace tlc::simulator {

class Mbarriers {
public:
  /// A copy that reports to an mbarrier. It lands only once a thread waits for it.
  struct Transfer {
    int line;
    int bytes;
    std::function<void()> land;
    const char* what = "TMA load";
    std::function<bool()> isOver; ///< If it is set, tells whether a wait elsewhere has shown its end.
  };

  explicit Mbarriers(Machine machine) : machine_(machine) {}

  void initialize(int line, std::int64_t offset, int arrivals);
  void arrive(int line, std::int64_t offset, int expectedBytes);
  /// Adds to the bytes that the phase waits for, and does not arrive.
  void expect(int line, std::int64_t offset, std::int64_t bytes);
  /// An arrival that follows asynchronous copies. It publishes their `completion`, and nothing else of the
  /// thread's.
  void arriveAfter(int line, std::int64_t offset, bool counts, Stamp completion, std::function<void()> land);
  /// tcgen05.commit, which publishes the products' `completion` too.
  void arriveAfterProducts(std::int64_t offset, bool isOutside, Stamp completion, Transfer products);
  /// By a thread of another block, which this block must outlive: it waits for the arrival, or the cluster's
  /// barrier goes beyond `clusterPhase`.
  void arriveFromOutside(int line, std::int64_t offset, int clusterPhase);
  /// st.async, by a thread of any block of the cluster: `data` goes to `to`, and the mbarrier counts it.
  void receive(int line, std::int64_t offset, std::int64_t to, const Loan& data);
  void wait(int line, std::int64_t offset, std::int64_t parity);

  /// The end of the present phase, for a transfer that is about to be attached.
  Stamp endOfPhase(int line, std::int64_t offset);
  void attach(std::int64_t offset, Transfer transfer);
  /// Throws if a transfer or an arrival from outside may still be on its way.
  void finish(int clusterPhase) const;

private:
  struct Mbarrier {
    std::int64_t offset = 0;
    int arrivals = 0, missingArrivals = 0;
    std::int64_t missingBytes = 0;
    std::uint32_t phase = 0;
    int generation = 0;  ///< Tells apart the mbarriers that one place has held.
    int outsideLine = 0; ///< Of the last arrival from outside, until a thread sees `outsidePhase` end.
    std::uint32_t outsidePhase = 0;
    int outsideClusterPhase = INT32_MAX;
    std::vector<std::uint32_t> seenPhases; ///< For each thread, after its last wait; kept for the sanitizer.
    std::deque<Transfer> transfers;
    std::vector<int> waiters;
    Clock arrived, completed;
  };

  Mbarrier& find(const Access& use, std::int64_t offset);
  Stamp endOfPhase(const Mbarrier& barrier);
  void addBytes(int line, Mbarrier& barrier, std::int64_t bytes);
  void count(int line, Mbarrier& barrier, int expectedBytes);
  void endPhaseIfDone(Mbarrier& barrier);
  /// Whether no phase has ended since this thread last waited.
  bool hasSeenPhase(const Mbarrier& barrier) const;
  std::string describe(const Mbarrier& barrier) const;

  Machine machine_;
  std::map<std::int64_t, Mbarrier> barriers_;
};

} // namespace tlc::simulator
