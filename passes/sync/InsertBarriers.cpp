// Puts a barrier wherever a thread might otherwise touch memory that another has not finished with.
#include "passes/Passes.h"
#include "passes/analysis/AccessIndex.h"
#include "passes/analysis/ForwardWalk.h"
#include "passes/analysis/Groups.h"
#include "passes/analysis/Hazards.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/Rings.h"

using namespace mlir;

namespace tlc {
namespace {

/// The accesses that some path has made since its last barrier.
using Unordered = AccessSet;

/// An attempt to prove a barrier needless walks the whole kernel, so there are only so many.
constexpr int kMaxAttempts = 16;

struct Reason {
  const tile::Access* earlier = nullptr;
  const tile::Access* later = nullptr;
};

class BarrierInserter : public ForwardWalk<Unordered> {
public:
  BarrierInserter(tile::KernelOp kernel, int64_t waveSize)
      : kernel_(kernel), waveSize_(waveSize), hazards_(kernel), shared_(kernel),
        index_(shared_.within(kernel)) {}

  void insertAll() {
    run(kernel_);
    // A barrier that a loop's back edge called for may also serve in place of one that was made before it.
    int attempts = 0;
    for (auto [barrier, reason] : inserted_) {
      if (barrier->getParentOfType<LoopLikeOpInterface>() && ++attempts <= kMaxAttempts &&
          isNeedless(barrier))
        barrier->erase();
      else
        emitRemark(barrier->getLoc())
            << "barrier: " << describe(*reason.earlier) << ", then " << describe(*reason.later);
    }
  }

private:
  bool isNeedless(Operation* barrier) {
    onTrial_ = barrier;
    isMissed_ = false;
    run(kernel_);
    return !isMissed_;
  }

  void visit(Operation* op, Unordered& state) override {
    if (isBarrier(op) && op != onTrial_)
      state.clear();
    const SmallVector<const tile::Access*> accesses = shared_.within(op);
    order(op, accesses, state);
    record(accesses, state);
  }

  // What runs in the background counts from the wait that ends it.
  void record(ArrayRef<const tile::Access*> accesses, Unordered& state) const {
    for (const tile::Access* access : accesses)
      if (access->phase != tile::Phase::Start)
        index_.insert(state, *access);
  }

  // A barrier that only the first iteration needs stands before the loop, and one for a branch that some
  // threads take stands before the branch. So does one for groups that run beside each other.
  void enter(Operation* control, Unordered& state) override {
    if (auto group = dyn_cast<tile::GroupOp>(control))
      for (const tile::GroupOp arm : forkFrom(group))
        order(control, shared_.within(arm), state);
    else if (hazards_.threads().diverges(control))
      order(control, shared_.within(control), state);
    else if (isa<LoopLikeOpInterface>(control) && state.any() && !onTrial_)
      order(control, beforeOwnBarrier(control), state);
  }

  void leave(Block& block, Unordered& state) override {
    // A group's own barriers order nothing against the threads outside it.
    if (isa<tile::GroupOp>(block.getParentOp()))
      record(shared_.within(block.getParentOp()), state);
    // Every wave arrives at a slot that threads have filled, and the ring gives it back only after that.
    if (auto produce = dyn_cast<tile::ProduceOp>(block.getParentOp()))
      if (const RingEnds ends(produce.getRing()); !ends.byTma && !ends.byAsyncCopy)
        index_.removeIf(state, [&](const tile::Access& access) {
          return Place(access.buffer).slot == block.getArgument(0);
        });
    // The tiles of a persistent kernel are blocks in their own right, and promise each other no order.
    if (auto loop = dyn_cast<scf::ForOp>(block.getParentOp());
        loop && loop.getStep().getDefiningOp<tile::BlockCountOp>())
      index_.removeIf(state,
                      [](const tile::Access& access) { return Place(access.buffer).tensor() != nullptr; });
  }

  bool takesBothArms(scf::IfOp branch) override { return hazards_.threads().diverges(branch); }

  /// The loop's accesses up to the first barrier that it has, or will get for its own sake.
  SmallVector<const tile::Access*> beforeOwnBarrier(Operation* loop) {
    Unordered inside;
    record(shared_.within(loop), inside);
    auto needsBarrier = [&](const tile::Access* later) { return findHazard(inside, *later, later->op); };
    SmallVector<const tile::Access*> leading;
    loop->walk<WalkOrder::PreOrder>([&](Operation* op) {
      if (isa<scf::SCFDialect>(op->getDialect()))
        return WalkResult::advance();
      const SmallVector<const tile::Access*> accesses = shared_.within(op);
      if (isBarrier(op) || isa<tile::GroupOp>(op) || llvm::any_of(accesses, needsBarrier))
        return WalkResult::interrupt();
      llvm::append_range(leading, accesses);
      return WalkResult::skip();
    });
    return leading;
  }

  const tile::Access* findHazard(const Unordered& state, const tile::Access& later, Operation* statement) {
    return index_.findConflict(state, later, [&](const tile::Access& earlier) {
      return hazards_.crossesThreads(earlier, later, statement);
    });
  }

  /// Whether a barrier of one wave orders the two. It leaves the state as it is, for the other waves' sake.
  bool orderWithinWave(const tile::Access& earlier, const tile::Access& later, Operation* statement) {
    Operation* place = hazards_.placeForWaveBarrier(earlier, later, statement, waveSize_);
    if (place && !onTrial_ && afterWaveBarrier_.insert(place).second) {
      Builder builder(later.op->getLoc(), place);
      tile::WaveBarrierOp::create(builder, arith::ConstantIntOp::create(builder, -1, kMaskLanes));
      emitRemark(builder.getLoc()) << "warp barrier: " << describe(earlier) << ", then " << describe(later);
    }
    return afterWaveBarrier_.contains(place);
  }

  void order(Operation* op, ArrayRef<const tile::Access*> accesses, Unordered& state) {
    if (auto role = op->getParentOfType<tile::RoleOp>(); role && role.getOneThread())
      return;
    for (const tile::Access* later : accesses)
      if (const tile::Access* earlier = index_.findConflict(state, *later, [&](const tile::Access& other) {
            return hazards_.crossesThreads(other, *later, op) && !orderWithinWave(other, *later, op);
          })) {
        isMissed_ = true;
        if (Builder builder(later->op->getLoc(), op); !onTrial_)
          inserted_.emplace_back(tile::BarrierOp::create(builder), Reason{earlier, later});
        return state.clear();
      }
  }

  tile::KernelOp kernel_;
  int64_t waveSize_;
  DenseSet<Operation*> afterWaveBarrier_;
  Hazards hazards_;
  ContendedAccesses shared_;
  AccessIndex index_;
  SmallVector<std::pair<Operation*, Reason>> inserted_;
  Operation* onTrial_ = nullptr; ///< While there is one, a walk skips that barrier and inserts none.
  bool isMissed_ = false;
};

} // namespace

LogicalResult insertBarriers(tile::KernelOp kernel, const PassContext& context) {
  BarrierInserter(kernel, context.target.waveSize).insertAll();
  return success();
}

} // namespace tlc
