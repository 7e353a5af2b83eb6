// Makes a statement of each load that a pipelined loop has inside a `T.Parallel`, or sends straight to a
// fragment, so that it can run ahead like any other:
//
//     for i, j:                                       copy Scales[k, first] to scales
//       total[i, j] += x * Scales[k, first + i]  ->   for i, j: total[i, j] += x * scales[i]
//
// A box goes through shared memory, where it can be several iterations ahead, and anything else through
// registers.
#include "passes/Passes.h"
#include "passes/analysis/Coalescing.h"
#include "passes/analysis/FragmentUses.h"
#include "passes/analysis/InnerLoad.h"
#include "passes/analysis/Registers.h"
#include "passes/analysis/StagedBuffers.h"
#include "passes/schedule/Labels.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

/// Without TMA, a load of so few registers a thread is not worth its trip through shared memory.
constexpr int64_t kFewRegisters = 8;
constexpr int64_t kMaxHeldRegisters = 64;

/// Whether anything in the loop still depends on the load.
bool isNeeded(tile::LoadOp load, tile::ParallelOp loop) {
  const Uniformity users = Uniformity::onValues(loop, load.getResult());
  return holds(loop, [&](Operation* op) {
    return op->getNumResults() == 0 || isa<tile::AtomicOp, tile::CallOp>(op)
               ? users.anyVaries(op->getOperands())
               : false;
  });
}

/// A gather whose mask cuts its runs would move single elements. It does better to mask what has arrived.
bool runsAheadAsItIs(Operation* op) {
  std::optional<TileLoad> load = TileLoad::of(op);
  if (!load)
    return false;
  Facts facts;
  const int64_t masked = load->width(facts);
  load->conditions.clear();
  return masked * Place(load->source).elementBytes() >= kMinAsyncBytes || masked == load->width(facts);
}

/// The layout that `resolve-layouts` will give the loop.
tile::Layout likelyLayoutOf(tile::ParallelOp parallel) {
  Facts facts;
  const TileLoop loop = *TileLoop::of(parallel, facts);
  for (const FragmentUse& use : loop.uses)
    if (const std::optional<tile::Layout> own = use.loopLayout(loop.extents); own && use.spans(loop.extents))
      return *own;
  return coalescedLayout(parallel, loop.extents, facts);
}

/// A kernel with a pipeline has few threads to a multiprocessor, too few to hide the loads of a plain loop
/// that streams through a tensor. So such a loop gets the same stages.
void pipelineStreams(tile::KernelOp kernel, int64_t stages, const StagedBuffers& staging,
                     SmallVector<scf::ForOp>& loops) {
  if (kernel->hasAttr(tile::kByHandAttribute))
    return;
  for (scf::ForOp loop : kernel.getOps<scf::ForOp>()) {
    const Uniformity iterations = Uniformity::onValues(loop, loop.getInductionVar());
    const auto streams = [&](Operation* op) {
      auto load = dyn_cast<tile::LoadOp>(op);
      return load && isa<tile::ParallelOp>(op->getParentOp()) && staging.isReadOnly(load.getBuffer()) &&
             iterations.anyVaries(load.getIndices());
    };
    const auto isMore = [&](Operation* op) {
      return op != loop && isa<tile::GemmOp, LoopLikeOpInterface>(op);
    };
    if (loop->hasAttr(tile::kStagesAttribute) || loop->hasAttr(tile::kUnrollAttribute) ||
        !holds(loop, streams) || holds(loop, isMore))
      continue;
    loop->setAttr(tile::kStagesAttribute, OpBuilder(loop).getI64IntegerAttr(stages));
    emitRemark(loop.getLoc()) << "is pipelined too, since it streams through a tensor";
    loops.push_back(loop);
  }
}

class Extractor {
public:
  Extractor(scf::ForOp loop, const Target& target, const StagedBuffers& staging, int64_t spare)
      : loop_(loop), kernel_(loop->getParentOfType<tile::KernelOp>()), target_(target), staging_(staging),
        iterations_(Uniformity::onIteration(loop, loop.getInductionVar())), spare_(spare) {}

  void extractFrom(tile::CopyOp copy) {
    const Place source(copy.getSource()), fragment(copy.getDestination());
    if (fragment.space() != tile::Space::Fragment || !mayRunAhead(copy, source, copy.getSource()))
      return;
    Builder builder = builderAt(copy);
    const std::optional<tile::Layout> layout =
        fragment.isEntire() && fragment.offsets.empty() ? std::optional(fragment.layout()) : std::nullopt;
    Value early = viaShared(builder, source.buffer, layout);
    if (!early) {
      early = prefetched(builder, source, source.shape(), layout);
      if (early)
        tile::CopyOp::create(builder, source.buffer, early);
    }
    if (early)
      copy.getSourceMutable().assign(early);
  }

  void extractFrom(tile::ParallelOp parallel) {
    SmallVector<tile::LoadOp> loads;
    parallel.walk([&](tile::LoadOp load) { loads.push_back(load); });
    // The last first, so that the load of an index leaves together with what it indexes.
    for (tile::LoadOp load : llvm::reverse(loads)) {
      const Place source(load.getBuffer());
      if (!source.tensor() || load.getField() || !isNeeded(load, parallel))
        continue;
      InnerLoad inner(parallel, load, likelyLayoutOf(parallel));
      if (!inner.canLeave(staging_.threads()) || !mayRunAhead(load, source, load.getIndices()))
        continue;
      Builder builder(load.getLoc(), parallel);
      if (inner.shape().empty()) {
        load.replaceAllUsesWith(inner.loadAt(builder, {}));
        continue;
      }
      const tile::Layout& layout = inner.layout();
      if (const Value box = inner.box(builder);
          const Value shared = box ? viaShared(builder, box, layout) : nullptr) {
        inner.readFrom(shared);
      } else if (const Value next = prefetched(builder, source, inner.shape(), layout)) {
        parallelLoop(builder, inner.shape(), [&](ValueRange at) {
          tile::StoreOp::create(builder, inner.loadAt(builder, at), next, at);
        });
        // The copy frees `next` for the following load while this one's values are in use.
        tile::AllocOp current =
            allocate(builder, tile::Space::Fragment, inner.shape(), source.elementType(), source.name());
        current.setLayoutAttr(Place(next).alloc().getLayoutAttr());
        tile::CopyOp::create(builder, next, current);
        inner.readFrom(current);
      }
    }
  }

private:
  bool mayRunAhead(Operation* load, const Place& source, ValueRange place) const {
    if (!source.tensor() || source.windows() || !iterations_.anyVaries(place))
      return false;
    StringRef obstacle;
    if (!staging_.isReadOnly(source.root))
      obstacle = "the kernel may write it; copy the tile to shared memory first";
    else if (!staging_.canRunAhead(place, loop_))
      obstacle = "its place depends on what the loop computes";
    if (!obstacle.empty())
      emitRemark(load->getLoc()) << "does not read `" << source.name() << "` ahead: " << obstacle;
    return obstacle.empty();
  }

  static int64_t registersFor(const Place& source, const tile::Layout& layout) {
    const int64_t run = layout.registers.empty() ? 1 : layout.runLength(layout.registers.front().dimension);
    return layout.registerCount() * std::max<int64_t>(source.elementBytes() / 4, 1) /
           std::clamp<int64_t>(4 / source.elementBytes(), 1, run);
  }

  /// Gives the buffer, or null if the box does better without.
  Value viaShared(Builder& builder, Value box, const std::optional<tile::Layout>& layout) {
    Facts facts;
    const Place source(box);
    const int64_t bytes = source.rowVectorWidth(facts) * source.elementBytes();
    const bool suitsTma = bytes == kVectorBytes && obstacleToProducer(kernel_, target_).empty();
    const bool isLarge = !layout || registersFor(source, *layout) > kFewRegisters;
    if (kernel_->hasAttr(label::kDirectLoads) ||
        !(suitsTma || (target_.hasAsyncCopy && bytes >= kMinAsyncBytes && isLarge)))
      return {};
    kernel_->setAttr(label::kStagedLoads, builder.getUnitAttr());
    Builder outside(builder.getLoc(), loop_);
    const Value shared = allocate(outside, tile::Space::Shared, source.shape(), source.elementType(),
                                  source.name() + "_stage");
    tile::CopyOp::create(builder, box, shared);
    return shared;
  }

  /// Gives a fragment for the next iteration's elements, or null.
  Value prefetched(Builder& builder, const Place& source, ArrayRef<int64_t> shape,
                   const std::optional<tile::Layout>& layout) {
    if (!layout)
      return {};
    const int64_t registers = registersFor(source, *layout);
    if (registers > spare_) {
      emitRemark(builder.getLoc()) << "does not read `" << source.name() << "` ahead: that takes "
                                   << registers << " registers, and " << std::max<int64_t>(spare_, 0)
                                   << " are spare";
      return {};
    }
    spare_ -= registers;
    Builder outside(builder.getLoc(), loop_);
    tile::AllocOp next =
        allocate(outside, tile::Space::Fragment, shape, source.elementType(), source.name() + "_next");
    next.setLayoutAttr(tile::LayoutAttr::get(builder.getContext(), *layout));
    next->setAttr(label::kPrefetched, builder.getUnitAttr());
    emitRemark(builder.getLoc()) << "reads `" << source.name() << "` one iteration ahead, through registers";
    return next;
  }

  scf::ForOp loop_;
  tile::KernelOp kernel_;
  const Target& target_;
  const StagedBuffers& staging_;
  Uniformity iterations_;
  int64_t spare_;
};

} // namespace

LogicalResult extractLoads(tile::KernelOp kernel, const PassContext& context) {
  SmallVector<scf::ForOp> loops;
  kernel.walk([&](scf::ForOp loop) {
    if (stagesOf(loop) > 1)
      loops.push_back(loop);
  });
  if (loops.empty())
    return success();
  const StagedBuffers staging(kernel);
  if (!kernel->hasAttr(label::kDirectLoads))
    pipelineStreams(kernel, stagesOf(loops.front()), staging, loops);
  const int64_t spare = std::min(kMaxHeldRegisters, spareRegisters(kernel, context.target));
  for (scf::ForOp loop : loops) {
    if (staging.threads().diverges(loop) || staging.threads().divergenceAround(loop))
      continue;
    Extractor extractor(loop, context.target, staging, spare);
    for (Operation* op : llvm::to_vector(llvm::make_pointer_range(*loop.getBody())))
      if (auto copy = dyn_cast<tile::CopyOp>(op))
        extractor.extractFrom(copy);
      else if (auto parallel = dyn_cast<tile::ParallelOp>(op); parallel && !runsAheadAsItIs(op))
        extractor.extractFrom(parallel);
  }
  eraseDeadCode(kernel);
  return success();
}

} // namespace tlc
