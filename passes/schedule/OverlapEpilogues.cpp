// Runs a tile's epilogue a little at a time behind the first products of a persistent block's next tile. It
// works on a copy of the accumulator, so the registers must hold two:
//
//     for tile:                       multiply(first)
//       multiply(tile)         ->     for tile in all but the last:
//       epilogue(tile)                  previous = total
//                                       multiply(next tile), with a part of epilogue(tile) after each step
//                                     epilogue(last)
#include "passes/Passes.h"
#include "passes/analysis/Conflicts.h"
#include "passes/analysis/Liveness.h"
#include "passes/analysis/Registers.h"
#include "passes/analysis/StagedBuffers.h"
#include "passes/gemm/GemmTiling.h"
#include "passes/schedule/Labels.h"
#include "passes/schedule/Predictions.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace tlc {
namespace {

using Ops = SmallVector<Operation*>;

/// An epilogue that takes less of a tile's time than this is not worth its second copy of the code.
constexpr double kLeastShare = 0.04;
/// With fewer steps along K, the stores bound the kernel, and overlapping was measured to lose.
constexpr int64_t kFewestSteps = 4;
constexpr int64_t kMostSteps = 12;

bool belongsToProducts(Operation* op) {
  return isa<tile::GemmOp, tile::ConsumeOp, tile::ReleaseOp, tile::LendOp, tile::ReclaimOp, tile::WaitOp>(op);
}

/// Cuts the loop along its last dimension into about so many loops, if each thread has a part in all of them.
void cutIntoColumns(tile::ParallelOp loop, int64_t parts) {
  if (loop.getExtents().empty())
    return;
  SmallVector<int64_t> extents(loop.getExtents());
  const tile::Layout layout = loop.getLayoutAttr().getValue();
  const int last = static_cast<int>(extents.size()) - 1;
  const Value column = loop.getBody()->getArgument(last);
  const Uniformity columns = Uniformity::onValues(loop, column);
  const auto namesRegisters = [&](const tile::Access& access) {
    return Place(access.buffer).isMemory() || llvm::all_of(access.indices, [&](Value index) {
             return index == column || !columns.anyVaries(index);
           });
  };
  const int64_t unit = std::lcm(layout.threadPeriod(last), layout.runLength(last));
  while (parts > 1 && extents.back() % (parts * unit) != 0)
    --parts;
  if (parts <= 1 || !llvm::all_of(tile::accessesWithin(loop), namesRegisters))
    return;
  extents.back() /= parts;
  for (const int64_t part : llvm::seq(parts)) {
    auto piece = cast<tile::ParallelOp>(OpBuilder(loop).clone(*loop));
    piece.setExtents(extents);
    piece.setLayoutAttr(
        tile::LayoutAttr::get(loop.getContext(), tile::Layout::fromThreads(layout.threads, extents)));
    Value own = piece.getBody()->getArgument(last);
    const auto uses = llvm::to_vector(llvm::make_pointer_range(own.getUses()));
    Builder builder = Builder::atBlockBegin(loop.getLoc(), piece.getBody());
    const Value shifted = Index(builder, own) + part * extents.back();
    for (OpOperand* use : uses)
      use->set(shifted);
  }
  loop.erase();
}

class Overlap {
public:
  Overlap(scf::ForOp tiles, scf::ForOp steps, Operation* lastProduct, const Target& target)
      : kernel_(tiles->getParentOfType<tile::KernelOp>()), tiles_(tiles), steps_(steps),
        lastProduct_(lastProduct), target_(target) {
    for (Operation* op : epilogue())
      for (const tile::Access& access : tile::accessesWithin(op))
        used_.insert(tile::rootOf(access.buffer));
    for (const auto& [root, accesses] : accessesByRoot(kernel_))
      if (used_.contains(root) && anyWrites(accesses) &&
          !llvm::all_of(accesses, [&](const tile::Access& access) { return isInEpilogue(access.op); }))
        kept_.push_back(root);
  }

  bool isWorthwhile() {
    const std::optional<int64_t> count = getConstantIntValue(tiles_.getUpperBound());
    const bool threadsAreIdle = !holds(steps_, llvm::IsaPred<tile::ParallelOp>);
    return threadsAreIdle && (!count || *count > target_.multiprocessors) &&
           tripsOf(steps_) >= kFewestSteps &&
           cyclesOf(epilogue()) >= kLeastShare * predictCycles(tiles_, target_);
  }

  void run() {
    const double cycles = std::max(cyclesOf(epilogue()), 1.0);
    if (const std::string why = obstacle(); !why.empty()) {
      emitRemark(steps_.getLoc()) << "waits about " << std::lround(cycles)
                                  << " cycles for the last tile's epilogue: " << why;
      return;
    }
    const int64_t count = std::min(static_cast<int64_t>(tripsOf(steps_)), kMostSteps);
    for (Operation* op : epilogue())
      if (auto loop = dyn_cast<tile::ParallelOp>(op))
        cutIntoColumns(loop, std::lround(cyclesOf(op) / cycles * static_cast<double>(count)));
    emitRemark(steps_.getLoc()) << "hides the last tile's epilogue behind its first " << count << " steps";
    rotate(count);
  }

private:
  Ops epilogue() const {
    Ops ops;
    for (Operation* op = lastProduct_->getNextNode(); op->getNextNode(); op = op->getNextNode())
      ops.push_back(op);
    return ops;
  }

  bool isInEpilogue(Operation* op) const {
    Operation* statement = lastProduct_->getBlock()->findAncestorOpInBlock(*op);
    return statement && lastProduct_->isBeforeInBlock(statement);
  }

  double cyclesOf(ArrayRef<Operation*> ops) const {
    double cycles = 0;
    for (Operation* op : ops)
      cycles += predictCycles(op, target_);
    return cycles;
  }

  /// What the epilogue takes from the tile's earlier statements, but for allocations.
  Ops inputs() const {
    llvm::SetVector<Value> values;
    for (Operation* op : epilogue())
      values.insert_range(inputsOf(op));
    return llvm::filter_to_vector(computationOf(values.getArrayRef(), tiles_), [&](Operation* op) {
      return !isInEpilogue(op) && !isa<tile::AllocOp>(op);
    });
  }

  std::string obstacle() {
    const StagedBuffers staging(kernel_);
    int64_t registers = registerPressure(tiles_->getParentOp());
    for (const Value root : used_)
      if (mayOverlap(root) ||
          (Place(root).space() != tile::Space::Fragment && llvm::is_contained(kept_, root)))
        return "other statements may use `" + Place(root).name().str() + "` too";
    for (const Value root : kept_)
      registers += registersOf(Place(root).alloc());
    if (const int64_t free = fragmentLimit(kernel_, target_); registers > free)
      return llvm::formatv("overlap would need {0} registers a thread, and {1} are free; use smaller tiles",
                           registers, free);
    for (Operation* op : inputs())
      if (auto load = dyn_cast<tile::LoadOp>(op);
          load ? !staging.isReadOnly(load.getBuffer()) : !isArithmetic(op))
        return "it uses a value" + onLineOf(op) + " that cannot be computed again";
    if (holds(tiles_, [](Operation* op) { return synchronizes(op) || isa<tile::PrintOp>(op); }))
      return "prints, and atomics that may synchronise blocks, keep their order";
    return steps_.getStaticTripCount() && tripsOf(steps_) > 0 ? "" : "the number of steps is not a constant";
  }

  void cloneAll(Builder& builder, ArrayRef<Operation*> ops, IRMapping& mapping) const {
    for (Operation* op : ops)
      builder.clone(*op, mapping);
  }

  Value saveCopyOf(Builder& builder, Value fragment) const {
    const Place place(fragment);
    auto copy = cast<tile::AllocOp>(builder.clone(*place.alloc()));
    copy.setName((place.name() + "_previous").str());
    parallelLoop(builder, place.shape(), [&](ValueRange at) {
      tile::StoreOp::create(builder, loadAs(builder, place.elementType(), fragment, at), copy, at);
    }).setLayoutAttr(copy.getLayoutAttr());
    return copy;
  }

  /// Peels the first steps off the loop, and gives each an equal share of the statements' time. `isLater`
  /// always holds, but without a branch ptxas would sink all the arithmetic to the store.
  void interleave(Builder& builder, ArrayRef<Operation*> statements, IRMapping& previous, int64_t count,
                  Value isLater) {
    const double share = cyclesOf(statements) / static_cast<double>(count);
    builder.setInsertionPoint(steps_);
    Index step(builder, steps_.getLowerBound());
    for (double budget = share; !statements.empty() && count-- > 0; budget += share) {
      IRMapping peeled;
      peeled.map(steps_.getInductionVar(), Value(step));
      for (Operation& op : steps_.getBody()->without_terminator())
        builder.clone(op, peeled);
      for (; !statements.empty() && (count == 0 || 2 * budget >= cyclesOf(statements.front()));
           statements = statements.drop_front()) {
        budget -= cyclesOf(statements.front());
        if (Operation* clone = builder.clone(*statements.front(), previous); isa<tile::ParallelOp>(clone))
          guard(clone, isLater);
      }
      step = step + Index(builder, steps_.getStep());
    }
    steps_.setLowerBound(step);
  }

  void rotate(int64_t count) {
    for (Value root : used_)
      if (root.getParentBlock() == tiles_.getBody())
        root.getDefiningOp()->moveBefore(tiles_);
    const Ops ending = epilogue(),
              statements = llvm::to_vector(llvm::concat<Operation* const>(inputs(), ending));
    Builder builder = builderAt(tiles_);
    const Index first(builder, tiles_.getLowerBound()), stride(builder, tiles_.getStep());
    const Index end(builder, tiles_.getUpperBound());

    IRMapping opening, previous, closing;
    opening.map(tiles_.getInductionVar(), Value(first));
    for (Operation& op : llvm::make_range(tiles_.getBody()->begin(), std::next(lastProduct_->getIterator())))
      builder.clone(op, opening)->walk([](Operation* clone) { clone->removeAttr(label::kTimeline); });
    tiles_.setLowerBound(first + stride);

    // The clamps change nothing, but tell later passes that these tiles lie in the grid.
    builder.setInsertionPointAfter(tiles_);
    closing.map(tiles_.getInductionVar(),
                Value((first + (end - 1 - first) / stride * stride).min(end - 1).max(0)));
    cloneAll(builder, statements, closing);

    builder.setInsertionPointToStart(tiles_.getBody());
    previous.map(tiles_.getInductionVar(), Value((Index(builder, tiles_.getInductionVar()) - stride).max(0)));
    for (const Value root : used_)
      if (llvm::is_contained(kept_, root))
        previous.map(root, saveCopyOf(builder, root));
      else if (!Place(root).isMemory())
        builder.clone(*root.getDefiningOp(), previous);
    interleave(builder, statements, previous, count,
               arith::CmpIOp::create(builder, arith::CmpIPredicate::ne, tiles_.getInductionVar(), first));
    for (Operation* op : llvm::reverse(ending))
      op->erase();
  }

  tile::KernelOp kernel_;
  scf::ForOp tiles_, steps_;
  Operation* lastProduct_; ///< The last statement before the epilogue.
  const Target& target_;
  llvm::SetVector<Value> used_; ///< By the epilogue.
  Values kept_;                 ///< Of those, the ones that change, and that other statements use too.
};

} // namespace

LogicalResult overlapEpilogues(tile::KernelOp kernel, const PassContext& context) {
  // A single warpgroup mostly shares its multiprocessor with another block, which fills the gap.
  if (!kernel.getPersistent() || tile::threadsAround(kernel) <= kWarpgroup)
    return success();
  tile::RoleOp consumer = *kernel.getOps<tile::RoleOp>().begin();
  for (scf::ForOp tiles : llvm::to_vector(consumer.getOps<scf::ForOp>())) {
    scf::ForOp steps;
    Operation* lastProduct = nullptr;
    for (Operation& op : *tiles.getBody()) {
      if (auto loop = dyn_cast<scf::ForOp>(op);
          loop && llvm::any_of(loop.getOps<tile::GemmOp>(), isAsynchronousProduct))
        steps = loop;
      if (holds(&op, belongsToProducts))
        lastProduct = &op;
    }
    if (!steps)
      continue;
    if (Overlap overlap(tiles, steps, lastProduct, context.target);
        context.options.scheduleSeed != 0 || overlap.isWorthwhile())
      overlap.run();
  }
  return success();
}

} // namespace tlc
