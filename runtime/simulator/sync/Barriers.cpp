// bar.sync, bar.arrive, barrier.cluster and bar.warp.sync.
#include "runtime/simulator/sync/Barriers.h"

#include "runtime/simulator/Fault.h"

#include <fmt/core.h>

namespace tlc::simulator {

Barriers::Barrier& Barriers::named(int line, int id, int threads) {
  if (id != 0 || threads != 0)
    machine_.architecture.require(line, Feature::NamedBarrier);
  if (id < 0 || id >= int(barriers_.size()) || threads < 0 || threads % machine_.scheduler.waveSize() != 0)
    throw Fault(line, fmt::format("there is no barrier {} of {} threads: ids run from 0 to 15, and the count "
                                  "is a multiple of 32",
                                  id, threads));
  return barriers_[id];
}

void Barriers::join(Barrier& barrier, Site site, const std::string& name, int threads, bool waits) {
  Scheduler& scheduler = machine_.scheduler;
  const int warps = (threads + scheduler.waveSize() - 1) / scheduler.waveSize();

  // The warp's other threads stay in the meeting while its last one waits for the other warps.
  scheduler.meet(Scheduler::Group::Lanes, "barrier", site, [&](int first, int count) {
    if (barrier.arrived > 0 && barrier.warps != warps)
      throw Fault(site.line, fmt::format("thread {} expects {} warps at {}, but those before it expect {}",
                                         machine_.thread(), warps, name, barrier.warps));
    barrier.warps = warps;
    for (int thread = first; thread < first + count; ++thread) {
      machine_.ordering.release(thread, barrier.released);
      if (waits)
        barrier.waiters.push_back(thread);
    }
    if (++barrier.arrived == warps) {
      for (const int thread : barrier.waiters)
        machine_.ordering.acquire(thread, barrier.released);
      scheduler.wake(barrier.leaders);
      barrier = {};
      scheduler.yield();
    } else if (waits) {
      barrier.leaders.push_back(machine_.thread());
      scheduler.suspend(site.line, [&] {
        return fmt::format("at {}, which {} of {} warps have reached", name, barrier.arrived, warps);
      });
    }
  });
}

void Barriers::sync(Site site, int id, int threads) {
  join(named(site.line, id, threads), site, "barrier " + std::to_string(id),
       threads == 0 ? machine_.blockThreads : threads, true);
}

void Barriers::arrive(Site site, int id, int threads) {
  join(named(site.line, id, threads), site, "barrier " + std::to_string(id), threads, false);
}

void Barriers::syncCluster(Site site) {
  arriveAtCluster(site);
  waitForCluster(site);
}

void Barriers::arriveAtCluster(Site site) {
  Scheduler& scheduler = machine_.scheduler;
  scheduler.meet(Scheduler::Group::Lanes, "barrier", site, [&](int first, int count) {
    if (!awaitedPhases_.emplace(first, clusterPhase_).second)
      throw Fault(
          site.line,
          fmt::format("thread {} arrives at the cluster's barrier again without having waited", first));
    for (int thread = first; thread < first + count; ++thread)
      machine_.ordering.release(thread, cluster_.released);
    if (++cluster_.arrived * scheduler.waveSize() < scheduler.threads())
      return;
    ++clusterPhase_;
    clusterCompleted_ = cluster_.released;
    scheduler.wake(cluster_.leaders);
    cluster_ = {};
    scheduler.yield();
  });
}

void Barriers::waitForCluster(Site site) {
  Scheduler& scheduler = machine_.scheduler;
  scheduler.meet(Scheduler::Group::Lanes, "barrier", site, [&](int first, int count) {
    const auto awaited = awaitedPhases_.extract(first);
    if (!awaited)
      throw Fault(site.line,
                  fmt::format("thread {} waits at the cluster's barrier without having arrived", first));
    if (awaited.mapped() == clusterPhase_) {
      cluster_.leaders.push_back(machine_.thread());
      scheduler.suspend(site.line, [&] {
        return fmt::format("at the cluster's barrier, which {} of {} warps have reached", cluster_.arrived,
                           scheduler.threads() / scheduler.waveSize());
      });
    }
    for (int thread = first; thread < first + count; ++thread)
      machine_.ordering.acquire(thread, clusterCompleted_);
  });
}

void Barriers::syncWarp(Site site) {
  machine_.scheduler.meet(Scheduler::Group::Lanes, "warp barrier", site, [&](int first, int count) {
    Clock together;
    for (int thread = first; thread < first + count; ++thread)
      machine_.ordering.release(thread, together);
    for (int thread = first; thread < first + count; ++thread)
      machine_.ordering.acquire(thread, together);
  });
}

} // namespace tlc::simulator
