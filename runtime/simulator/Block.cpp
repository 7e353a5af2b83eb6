// The state of the running blocks, and the table that leads each instruction to its model.
#include "runtime/simulator/Block.h"

#include "runtime/simulator/Fault.h"
#include "runtime/simulator/Perturbation.h"
#include "runtime/simulator/WarpInstructions.h"
#include "runtime/simulator/copies/AsyncCopies.h"
#include "runtime/simulator/copies/TensorCopies.h"
#include "runtime/simulator/products/TmemProducts.h"
#include "runtime/simulator/products/Warpgroups.h"
#include "runtime/simulator/sync/Barriers.h"
#include "runtime/simulator/sync/LaneMeetings.h"
#include "runtime/simulator/sync/Mbarriers.h"
#include "runtime/simulator/sync/RegisterPool.h"

#include "llvm/Support/SaveAndRestore.h"

#include <fmt/core.h>

#include <cstring>
#include <deque>

namespace tlc::simulator {
namespace {

struct Block {
  Block(const Grid& grid, int id, Scheduler& scheduler, Ordering& ordering)
      : id(id), memory(grid.memory, ordering, scheduler),
        machine{grid.architecture, scheduler, ordering, memory, scheduler.threads() / grid.kernel.cluster},
        registers(scheduler, machine.blockThreads, grid.kernel.residentBlocks) {}

  int id;
  Memory memory;
  Machine machine;
  RegisterPool registers;
  Barriers barriers{machine};
  LaneMeetings laneMeetings{machine};
  Mbarriers mbarriers{machine};
  AsyncCopies asyncCopies{machine, mbarriers};
  TensorCopies tensorCopies{machine, mbarriers};
  Warpgroups warpgroups{machine};
  Tmem tmem{machine};
  TmemProducts tmemProducts{machine, tmem};
};

struct Cluster {
  const Grid& grid;
  Scheduler& scheduler;
  Ordering ordering{scheduler.threads(), grid.sanitize};
  std::deque<Block> blocks;
};

/// Fibers never leave the system thread that started them.
thread_local Cluster* cluster = nullptr;

int thread() { return cluster->scheduler.thread(); }

Block& block() {
  Block& first = cluster->blocks.front();
  return thread() < first.machine.blockThreads ? first
                                               : cluster->blocks[thread() / first.machine.blockThreads];
}

Block& blockOfRank(int line, long long rank) {
  if (rank < 0 || rank >= std::ssize(cluster->blocks))
    throw Fault(line, fmt::format("a cluster of {} has no block of rank {}", cluster->blocks.size(), rank));
  return cluster->blocks[rank];
}

void arriveIn(int line, long long rank, long long offset) {
  if (Block& target = blockOfRank(line, rank); &target == &block())
    target.mbarriers.arrive(line, offset, 0);
  else
    target.mbarriers.arriveFromOutside(line, offset, cluster->blocks.front().barriers.clusterPhase());
}

void commitProducts(int line, long long ranks, long long offset) {
  if (ranks == 0)
    block().tmemProducts.commit(line, block().mbarriers, offset, false);
  for (int rank = 0; ranks >> rank != 0; ++rank)
    if (ranks >> rank & 1) {
      Block& target = blockOfRank(line, rank);
      block().tmemProducts.commit(line, target.mbarriers, offset, &target != &block());
    }
}

void sendShared(int line, long long rank, long long to, long long from, long long barrier, int bytes) {
  const std::byte* source =
      block().memory.touchAligned({"load", line, thread(), Effect::Read}, Space::Shared, from, bytes);
  blockOfRank(line, rank).mbarriers.receive(line, barrier, to, Loan(source, bytes));
}

void copySharedTo(int line, long long rank, long long to, long long from, int bytes) {
  const std::byte* source =
      block().memory.touchAligned({"load", line, thread(), Effect::Read}, Space::Shared, from, bytes);
  blockOfRank(line, rank)
      .memory.store({"store", line, thread(), Effect::Write}, Space::Shared, to,
                    Loan(source, bytes).copy().data(), bytes);
}

void fail(int line, const char* message) {
  throw Fault(line, fmt::format("thread {} failed: {}", thread(), message));
}

void load(int line, Space space, long long where, void* value, int bytes) {
  std::memcpy(value, block().memory.touchAligned({"load", line, thread(), Effect::Read}, space, where, bytes),
              bytes);
}

void loadAtomically(int line, Space space, long long where, void* value, int bytes, bool acquires) {
  cluster->scheduler.yield(); // For a thread that spins on it.
  if (acquires)
    block().memory.acquire(thread(), where);
  const Access access{
      .what = "atomic load", .line = line, .thread = thread(), .effect = Effect::Read, .isAtomicLoad = true};
  std::memcpy(value, block().memory.touchAligned(access, space, where, bytes), bytes);
}

void store(int line, Space space, long long where, const void* value, int bytes) {
  block().memory.store({"store", line, thread(), Effect::Write}, space, where, value, bytes);
}

void* atomic(int line, Space space, long long where, int bytes, bool acquires, bool releases) {
  // Shuffles the order of updates, and lets a thread that spins on one make way.
  cluster->scheduler.yield();
  if (acquires)
    block().memory.acquire(thread(), where);
  void* place = block().memory.touchAligned({"atomic", line, thread(), Effect::Atomic}, space, where, bytes);
  if (releases)
    block().memory.release(thread(), where);
  return place;
}

const runtime::TensorMap& fieldsOf(const void* map) { return *static_cast<const runtime::TensorMap*>(map); }

/// Passes its arguments on to a method of one part of the block.
template <auto Part, auto Method>
constexpr auto kForward = [](auto... arguments) -> void { (block().*Part.*Method)(arguments...); };

template <auto Function>
constexpr auto kOnMachine = [](auto... arguments) -> void { Function(block().machine, arguments...); };

constexpr Host kHost{
    .threadId = [] { return thread() % block().machine.blockThreads; },
    .blockId = [] { return block().id; },
    .blockCount = [] { return cluster->grid.blocks; },
    .blockThreads = [] { return block().machine.blockThreads; },
    .waveSize = [] { return cluster->scheduler.waveSize(); },
    .yield = [] { cluster->scheduler.yield(); },
    .fail = fail,
    .require = [](int line, Feature feature) { cluster->grid.architecture.require(line, feature); },
    .errorDirection = Perturbation::errorDirection,
    .load = load,
    .loadAtomically = loadAtomically,
    .store = store,
    .atomic = atomic,
    .exposeShared = [](int offset, int bytes, bool isWritten) -> void* {
      return block().memory.expose(offset, bytes, isWritten);
    },
    .shuffle = kOnMachine<shuffle>,
    .exchange = kForward<&Block::laneMeetings, &LaneMeetings::exchange>,
    .syncLanes = kForward<&Block::laneMeetings, &LaneMeetings::sync>,
    .setRegisters = kForward<&Block::registers, &RegisterPool::set>,
    .barrier = kForward<&Block::barriers, &Barriers::sync>,
    .barrierArrive = kForward<&Block::barriers, &Barriers::arrive>,
    .meetCluster = [](Site site) { cluster->blocks.front().barriers.syncCluster(site); },
    .clusterArrive = [](Site site) { cluster->blocks.front().barriers.arriveAtCluster(site); },
    .clusterWait = [](Site site) { cluster->blocks.front().barriers.waitForCluster(site); },
    .sendShared = sendShared,
    .copySharedTo = copySharedTo,
    .syncWarp = kForward<&Block::barriers, &Barriers::syncWarp>,
    .fenceProxyAsync = [] { cluster->ordering.fence(thread()); },
    .mbarrierInit = kForward<&Block::mbarriers, &Mbarriers::initialize>,
    .mbarrierArrive = kForward<&Block::mbarriers, &Mbarriers::arrive>,
    .mbarrierExpect = kForward<&Block::mbarriers, &Mbarriers::expect>,
    .mbarrierArriveIn = arriveIn,
    .mbarrierWait = kForward<&Block::mbarriers, &Mbarriers::wait>,
    .cpAsync = kForward<&Block::asyncCopies, &AsyncCopies::start>,
    .cpAsyncCommit = kForward<&Block::asyncCopies, &AsyncCopies::commit>,
    .cpAsyncWait = kForward<&Block::asyncCopies, &AsyncCopies::wait>,
    .cpAsyncArrive = kForward<&Block::asyncCopies, &AsyncCopies::arrive>,
    .tmaLoad =
        [](int line, long long offset, const void* map, long long barrier, const long long* at, int rank) {
          block().tensorCopies.load(line, offset, fieldsOf(map), barrier, {at, at + rank});
        },
    .tmaLoadIn =
        [](int line, int target, long long offset, const void* map, long long barrier, const long long* at,
           int rank) {
          blockOfRank(line, target).tensorCopies.load(line, offset, fieldsOf(map), barrier, {at, at + rank});
        },
    .tmaStore =
        [](int line, const void* map, long long offset, const long long* at, int rank,
           TensorCopies::Combine combine) {
          block().tensorCopies.store(line, fieldsOf(map), offset, {at, at + rank}, combine);
        },
    .tmaStoreDrain = kForward<&Block::tensorCopies, &TensorCopies::drainStores>,
    .tmaStoreCommit = kForward<&Block::tensorCopies, &TensorCopies::commitStores>,
    .tmaStoreWait = kForward<&Block::tensorCopies, &TensorCopies::waitForStores>,
    .moveMatrices = kOnMachine<moveMatrices>,
    .mma = kOnMachine<mma>,
    .wgmma = kForward<&Block::warpgroups, &Warpgroups::start>,
    .wgmmaFence = kForward<&Block::warpgroups, &Warpgroups::fence>,
    .wgmmaCommit = kForward<&Block::warpgroups, &Warpgroups::commit>,
    .wgmmaWait = kForward<&Block::warpgroups, &Warpgroups::wait>,
    .electOne = [](Site site) { return block().tmemProducts.elect(site); },
    .tmemAllocate = kForward<&Block::tmem, &Tmem::allocate>,
    .tmemFree = kForward<&Block::tmem, &Tmem::free>,
    .tmemMove = kForward<&Block::tmem, &Tmem::move>,
    .tmemWait = kForward<&Block::tmem, &Tmem::wait>,
    .tmemFenceBefore = kForward<&Block::tmem, &Tmem::fenceBefore>,
    .tmemFenceAfter = kForward<&Block::tmem, &Tmem::fenceAfter>,
    .tcgen05Mma = kForward<&Block::tmemProducts, &TmemProducts::start>,
    .tcgen05Commit = commitProducts,
};

} // namespace

const Host& hostFunctions() { return kHost; }

void runCluster(const Grid& grid, int firstBlock, Scheduler& scheduler) {
  Cluster running{grid, scheduler};
  for (int rank = 0; rank < grid.kernel.cluster; ++rank)
    running.blocks.emplace_back(grid, firstBlock + rank, scheduler, running.ordering);
  const llvm::SaveAndRestore current(cluster, &running);
  scheduler.run([&] { grid.kernel.run(grid.arguments); });
  for (Block& finished : running.blocks) {
    finished.tmemProducts.finish();
    finished.tmem.finish();
    finished.mbarriers.finish(running.blocks.front().barriers.clusterPhase());
    finished.warpgroups.finish();
    finished.tensorCopies.finish();
  }
}

} // namespace tlc::simulator
