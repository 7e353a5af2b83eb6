// Spells out reductions and scans. A reduction runs over registers, then across lanes, then through shared
// memory for the threads that shuffles cannot join.
#include "passes/Passes.h"
#include "passes/analysis/Conflicts.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/WaveReduction.h"
#include "passes/layout/ExpandScans.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"
#include "passes/support/Reductions.h"

using namespace mlir;

namespace tlc {
namespace {

/// Scratch of up to this size is too little to be worth sharing with other buffers.
constexpr int64_t kSmallScratchBytes = 1024;

/// Where buffers share bytes, a barrier must part their lives. Outside the loop, scratch keeps its own.
void keepThroughLoop(tile::AllocOp scratch) {
  const tile::BufferType type = scratch.getType();
  if (auto loop = scratch->getParentOfType<LoopLikeOpInterface>();
      loop && type.getElementCount() * type.getElementBits() / 8 <= kSmallScratchBytes)
    scratch->moveBefore(loop);
}

/// Moves the loop that reads the partial results behind later statements that write shared memory, so that
/// one barrier serves them all.
void shareBarrier(tile::ParallelOp finish) {
  Operation* lastWriter = nullptr;
  for (Operation* op = finish->getNextNode(); op && !conflict(op, finish); op = op->getNextNode()) {
    const SmallVector<tile::Access> accesses = tile::accessesWithin(op);
    if (!isa<tile::ParallelOp, tile::CopyOp, tile::FillOp, tile::WaveReduceOp, tile::AllocOp>(op) &&
        !isArithmetic(op))
      break;
    const auto touches = [&](tile::Space space, bool writes) {
      return llvm::any_of(accesses, [&](const tile::Access& access) {
        return Place(access.buffer).space() == space && access.writes() == writes;
      });
    };
    if (touches(tile::Space::Shared, true) && touches(tile::Space::Fragment, false))
      lastWriter = op;
  }
  if (lastWriter)
    finish->moveAfter(lastWriter);
}

/// Returns the loop that joins the partial results, if it reads them from shared memory into a fragment.
tile::ParallelOp expand(tile::ReduceOp reduce, const Target& target) {
  Builder builder = builderAt(reduce);
  const Place source(reduce.getSource());
  const Place destination(reduce.getDestination());
  const Type type = destination.elementType();
  const auto dimension = static_cast<int>(reduce.getDimension());
  const WaveReduction wave(source.layout(), dimension, target.waveSize);

  SmallVector<int64_t> shape(source.shape());
  shape[dimension] = wave.groups;
  tile::AllocOp partial =
      allocate(builder, tile::Space::Fragment, shape, type, destination.name() + "_partial");
  partial.setLayoutAttr(
      tile::LayoutAttr::get(builder.getContext(), tile::Layout::fromThreads(wave.threads, shape)));
  tile::WaveReduceOp::create(builder, reduce.getKind(), source.buffer, partial, dimension);
  InFlightDiagnostic remark = emitRemark(reduce.getLoc()) << "reduces in registers";
  if (!wave.laneMasks.empty())
    remark << ", then by " << wave.laneMasks.size() << " shuffles";
  if (wave.groups > 1) {
    remark << ", then through shared memory across " << wave.groups << " groups of threads";
    const tile::AllocOp gathered =
        allocate(builder, tile::Space::Shared, shape, type, destination.name() + "_parts");
    tile::CopyOp::create(builder, partial, tile::AllocOp(gathered));
    partial = gathered;
    keepThroughLoop(gathered);
  }

  const tile::ParallelOp finish = parallelLoop(builder, destination.shape(), [&](ValueRange at) {
    auto part = [&](Value group) {
      Values indices(at);
      indices.insert(indices.begin() + dimension, group);
      return loadAs(builder, type, partial, indices);
    };
    Value result = part(Index(builder, 0));
    if (wave.groups > 1) {
      const Value total = allocate(builder, tile::Space::Local, {}, type, "total");
      storeFrom(builder, type, result, total, {});
      repeat(builder, wave.groups - 1, Unroll::No, [&](Index group) {
        const Value earlier = loadAs(builder, type, total, {});
        storeFrom(builder, type, combine(builder, reduce.getKind(), type, earlier, part(group + 1)), total,
                  {});
      });
      result = loadAs(builder, type, total, {});
    }
    if (reduce.getAccumulate())
      result =
          combine(builder, reduce.getKind(), type, loadAs(builder, type, destination.buffer, at), result);
    storeFrom(builder, type, result, destination.buffer, at);
  });
  reduce.erase();
  return wave.groups > 1 && destination.space() == tile::Space::Fragment ? finish : nullptr;
}

} // namespace

LogicalResult expandReductions(tile::KernelOp kernel, const PassContext& context) {
  SmallVector<tile::ParallelOp> finishes;
  kernel.walk([&](tile::ReduceOp reduce) {
    if (const tile::ParallelOp finish = expand(reduce, context.target))
      finishes.push_back(finish);
  });
  llvm::for_each(llvm::reverse(finishes), shareBarrier);
  kernel.walk([&](tile::ScanOp scan) { expandScan(scan, context.target); });
  return success();
}

} // namespace tlc
