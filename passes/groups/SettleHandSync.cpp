// Decides whether the kernel's threads are synchronised by hand. If not, the steps that its user has spelt
// out give way to those that tlc derives. If so, they are checked against the target, and nothing moves
// across them.
#include "passes/Passes.h"
#include "passes/analysis/Groups.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/Uniformity.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

bool isCopyWait(Operation* op) {
  auto wait = dyn_cast<tile::WaitOp>(op);
  return wait && wait.getQueue() == tile::Queue::AsyncCopy;
}

bool copiesByHand(Operation* op) { return isStartedByHand(op) || isa<tile::CommitOp>(op) || isCopyWait(op); }

/// A named barrier at which just the threads around it meet is an ordinary one.
void settleNamedBarriers(tile::KernelOp kernel, const Uniformity& threads) {
  SmallVector<tile::NamedBarrierOp> barriers;
  kernel.walk([&](tile::NamedBarrierOp barrier) { barriers.push_back(barrier); });
  const auto isPlain = [&](tile::NamedBarrierOp barrier) {
    return barrier.getMeetsAll() && std::cmp_equal(barrier.getCount(), threadsAt(barrier).count);
  };
  for (tile::NamedBarrierOp barrier : barriers)
    barrier.setMeetsAll(!barrier.getOnlyArrives() && threads.isUniform(barrier) &&
                        std::cmp_greater_equal(barrier.getCount(), threadsAt(barrier).count));
  if (!llvm::all_of(barriers, isPlain))
    return;
  for (tile::NamedBarrierOp barrier : barriers) {
    Builder builder = builderAt(barrier);
    tile::BarrierOp::create(builder);
    barrier.erase();
  }
}

LogicalResult checkTarget(Operation* op, const Target& target) {
  auto match = dyn_cast<tile::MatchOp>(op);
  auto shuffle = dyn_cast<tile::ShuffleOp>(op);
  const char* lacked =
      isa<tile::MbarriersOp>(op) && !target.hasAsyncCopy          ? "mbarriers"
      : isa<tile::MbarrierExpectOp>(op) && !target.hasBulkCopy    ? "mbarriers that count bytes"
      : isa<tile::NamedBarrierOp>(op) && !target.hasNamedBarriers ? "barriers for a part of a block"
      : (leavesBlock(op) || isa<tile::ClusterBarrierOp>(op)) && !target.hasMulticast ? "clusters"
      : match && !match.getValue().getType().isInteger(1) && !target.hasLaneMatch
          ? "instruction that matches lanes"
      : shuffle && std::cmp_greater(shuffle.getWidth(), target.waveSize) ? "warp of this width"
                                                                         : nullptr;
  if (lacked)
    return emitError(op->getLoc()) << target.name << " has no " << lacked;
  if ((leavesBlock(op) || isa<tile::NamedBarrierOp, tile::ClusterBarrierOp>(op)) &&
      op->getParentOfType<tile::RoleOp>())
    return emitError(op->getLoc()) << "roles meet only at rings; use T.sync_threads() within one";
  return success();
}

/// `T.gemm` and the passes that follow say the same, and leave room for a producer.
void dropSpeltOutSteps(tile::KernelOp kernel) {
  kernel.walk([](Operation* op) {
    if (auto gemm = dyn_cast<tile::GemmOp>(op))
      gemm.setUnwaited(false);
    if (isa<tile::WaitOp, tile::FenceOp>(op)) {
      emitRemark(op->getLoc()) << "is left to tlc, since no threads of this kernel are synchronised by hand";
      op->erase();
    }
  });
}

void keepLoopsInOrder(tile::KernelOp kernel) {
  // A wait counts all of its thread's groups of copies, so the compiler must start none of its own.
  const bool countsCopies = holds(kernel, copiesByHand);
  kernel.walk([&](scf::ForOp loop) {
    if (loop->hasAttr(tile::kStagesAttribute) && (countsCopies || holds(loop, [](Operation* op) {
                                                    return synchronizesByHand(op) ||
                                                           isa<tile::GroupOp, tile::WaitOp>(op);
                                                  }))) {
      loop->removeAttr(tile::kStagesAttribute);
      emitRemark(loop.getLoc()) << "runs in the order in which it is written, since it is scheduled by hand";
    }
  });
}

void initializeMbarriers(tile::KernelOp kernel, const Target& target) {
  Builder builder = Builder::atBlockBegin(kernel.getLoc(), kernel.getBody());
  SmallVector<Operation*> arrays;
  kernel.walk([&](tile::MbarriersOp array) { arrays.push_back(array); });
  if (arrays.empty())
    return;
  Operation* first = target.hasBulkCopy ? tile::FenceOp::create(builder).getOperation() : nullptr;
  Operation* barrier = tile::BarrierOp::create(builder);
  for (Operation* array : arrays)
    array->moveBefore(first ? first : barrier);
}

/// No block may be reached before it has started and initialised its mbarriers, or after it has ended.
void keepClusterTogether(tile::KernelOp kernel) {
  if (!holds(kernel, leavesBlock))
    return;
  for (const bool isStart : {true, false}) {
    Builder builder(kernel.getLoc(), kernel.getBody(),
                    isStart ? kernel.getBody()->begin() : kernel.getBody()->end());
    tile::ClusterBarrierOp::create(builder, /*arrives=*/true, /*waits=*/true);
  }
}

/// The later passes learn from a wait which buffers it has filled.
void nameCopiedBuffers(tile::KernelOp kernel) {
  SmallVector<tile::Access> fills;
  for (const tile::Access& access : tile::accessesWithin(kernel))
    if (access.writes() && isStartedByHand(access.op) && access.proxy == tile::Proxy::Generic) {
      fills.push_back(access);
      Place(access.buffer).alloc()->moveBefore(kernel.getBody(), kernel.getBody()->begin());
    }
  kernel.walk([&](tile::WaitOp wait) {
    for (const tile::Access& fill : fills)
      if (const Value root = tile::rootOf(fill.buffer); isCopyWait(wait) &&
                                                        threadsAt(fill.op).meets(threadsAt(wait)) &&
                                                        !llvm::is_contained(wait.getBuffers(), root))
        wait.getBuffersMutable().append(root);
  });
}

/// One lane often arrives for its wave, which the hardware need not have kept together.
void joinWavesBeforeArrivals(tile::KernelOp kernel, const Uniformity& threads) {
  llvm::SetVector<Operation*> elections;
  kernel.walk([&](tile::MbarrierArriveOp arrival) {
    auto group = arrival->getParentOfType<tile::GroupOp>();
    Operation* election =
        group && group.getThreads() == 1 ? firstOfFork(group) : threads.divergenceAround(arrival);
    if (election && !isa<LoopLikeOpInterface>(election) && threadsAt(election).count > 1)
      elections.insert(election);
  });
  for (Operation* election : elections) {
    Builder builder = builderAt(election);
    tile::WaveBarrierOp::create(builder, arith::ConstantIntOp::create(builder, -1, 32));
  }
}

} // namespace

LogicalResult settleHandSync(tile::KernelOp kernel, const PassContext& context) {
  const Target& target = context.target;
  if (holds(kernel, llvm::IsaPred<tile::NamedBarrierOp>))
    settleNamedBarriers(kernel, Uniformity::onThread(kernel));
  if (kernel.walk([&](Operation* op) { return WalkResult(checkTarget(op, target)); }).wasInterrupted())
    return failure();
  // Where nothing is asynchronous, each copy is finished before the next statement.
  kernel.walk([&](Operation* op) {
    if ((isa<tile::FenceOp>(op) && !target.hasBulkCopy) ||
        ((isa<tile::CommitOp>(op) || isCopyWait(op)) && !target.hasAsyncCopy))
      op->erase();
  });
  if (!holds(kernel, [](Operation* op) {
        return synchronizesByHand(op) || copiesByHand(op) ||
               isa<tile::GroupOp, tile::MbarriersOp, tile::ClusterCopyOp>(op);
      })) {
    if (kernel.getOps<tile::RoleOp>().empty())
      dropSpeltOutSteps(kernel);
    return success();
  }
  kernel->setAttr(tile::kByHandAttribute, UnitAttr::get(kernel.getContext()));
  keepLoopsInOrder(kernel);
  joinWavesBeforeArrivals(kernel, Uniformity::onThread(kernel));
  keepClusterTogether(kernel);
  initializeMbarriers(kernel, target);
  nameCopiedBuffers(kernel);
  return success();
}

} // namespace tlc
