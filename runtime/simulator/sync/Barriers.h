// Named barriers, and the barriers of a warp and of a cluster.
#pragma once

#include "runtime/simulator/Machine.h"

#include <array>
#include <map>
#include <vector>

namespace tlc::simulator {

class Barriers {
public:
  explicit Barriers(Machine machine) : machine_(machine) {}

  /// `threads` is 0 for the whole block.
  void sync(Site site, int id, int threads);
  void arrive(Site site, int id, int threads);
  /// All threads of a cluster use the first block's.
  void syncCluster(Site site);
  void arriveAtCluster(Site site);
  void waitForCluster(Site site);
  /// How often the whole cluster has arrived.
  int clusterPhase() const { return clusterPhase_; }
  void syncWarp(Site site);

private:
  struct Barrier {
    int warps = 0; ///< How many it waits for. The hardware counts warps, however few threads they have.
    int arrived = 0;
    std::vector<int> leaders; ///< Of the warps that wait, the thread that came last.
    std::vector<int> waiters;
    Clock released;
  };

  Barrier& named(int line, int id, int threads);
  void join(Barrier& barrier, Site site, const std::string& name, int threads, bool waits);

  Machine machine_;
  std::array<Barrier, 16> barriers_;
  Barrier cluster_;
  int clusterPhase_ = 0;
  Clock clusterCompleted_;
  std::map<int, int> awaitedPhases_; ///< Of the warps that have arrived and not yet waited, by first thread.
};

} // namespace tlc::simulator
