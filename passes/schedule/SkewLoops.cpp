// Starts a pipelined loop's loads some iterations early, as groups of cp.async. With three stages:
//
//     load 0; load 1
//     for i:  wait for load i; barrier; load i + 2; compute i
//
// A group is committed even past the end of the loop, so that the wait's count is always right.
#include "passes/Passes.h"
#include "passes/analysis/StagedBuffers.h"
#include "passes/support/Build.h"

using namespace mlir;

namespace tlc {
namespace {

std::string obstacleToSkew(const StagedBuffer& staged, const TileLoad& load, const StagedBuffers& staging,
                           Facts& facts) {
  Operation* loop = load.op->getParentOp();
  const Place destination(load.destination);
  if (loop != pipelineAround(load.op))
    return "it stands in a branch or an inner loop";
  if (llvm::count_if(staged.fills, [&](const Fill& other) { return loop->isAncestor(other.last().op); }) > 1)
    return "the loop loads `" + destination.name().str() + "` twice";
  for (const std::string& obstacle :
       {load.obstacleToAsyncCopy(facts), staging.obstacleToReadingAhead(load, loop)})
    if (!obstacle.empty())
      return obstacle;
  if (!staging.canRunAhead(load.inputs(), loop) || !staging.canRunAhead(destination.offsets, loop))
    return "its place depends on what the loop computes";
  return "";
}

/// Starts the loads of the given iteration, if the loop has it. Otherwise, `always` repeats the last one's.
void issue(Builder& builder, scf::ForOp loop, ArrayRef<Fill> fills, Index iteration, bool always = false) {
  const Index length = Index(builder, loop.getUpperBound()) - loop.getLowerBound();
  const Index loaded = always ? iteration.min((length - 1).max(0) / loop.getStep()) : iteration;
  const Index position = loaded * loop.getStep() + loop.getLowerBound();
  when(builder, always ? boolean(builder, true) : position < loop.getUpperBound(), [&] {
    for (const Fill& fill : fills)
      for (const TileLoad& load : fill.loads) {
        const Value buffer = tile::rootOf(load.destination);
        const Value slot = tile::SlotOp::create(builder, buffer, iteration % stagesOf(loop));
        Operation* early = load.cloneAhead(builder, loop, position);
        load.makeAsync(early);
        redirect(early, buffer, slot);
      }
  });
  tile::CommitOp::create(builder);
}

void skew(scf::ForOp loop, ArrayRef<Fill> fills) {
  const int64_t stages = stagesOf(loop);
  Values buffers;
  for (const Fill& fill : fills) {
    tile::AllocOp buffer = Place(fill.last().destination).alloc();
    if (loop->isAncestor(buffer))
      buffer->moveBefore(loop);
    buffer.setSlots(std::max<int64_t>(stages, buffer.getSlots().value_or(1)));
    buffers.push_back(buffer);
    for (const TileLoad& load : fill.loads)
      emitRemark(load.location()) << "loads by cp.async, in " << stages << " stages";
  }

  Builder builder = builderAt(loop);
  repeat(builder, stages - 1, Unroll::Yes, [&](Index iteration) { issue(builder, loop, fills, iteration); });

  builder.setInsertionPointToStart(loop.getBody());
  const Index iteration = (Index(builder, loop.getInductionVar()) - loop.getLowerBound()) / loop.getStep();
  // One barrier publishes this iteration's slot, and frees the one that the last iteration read.
  tile::WaitOp::create(builder, tile::Queue::AsyncCopy, stages - 2, buffers);
  tile::BarrierOp::create(builder);
  // The assembler weaves a carried product into the loads only if no branch parts them.
  const bool always =
      llvm::any_of(loop.getOps<tile::GemmOp>(), std::mem_fn(&tile::GemmOp::getCarried)) &&
      llvm::none_of(fills, [](const Fill& fill) {
        return llvm::any_of(fill.loads, [](const TileLoad& load) {
          return Place(load.source).tensor().getWritten() || mayOverlap(tile::rootOf(load.source));
        });
      });
  issue(builder, loop, fills, iteration + (stages - 1), always);
  for (auto [fill, buffer] : llvm::zip(fills, buffers))
    fill.redirectReaders(tile::SlotOp::create(builder, buffer, iteration % stages));
  for (const Fill& fill : fills)
    for (const TileLoad& load : fill.loads)
      load.op->erase();
  builder.setInsertionPointAfter(loop);
  if (always)
    tile::WaitOp::create(builder, tile::Queue::AsyncCopy, 0, buffers);
}

} // namespace

LogicalResult skewLoops(tile::KernelOp kernel, const PassContext& context) {
  if (!context.target.hasAsyncCopy)
    return success();
  Facts facts;
  const StagedBuffers staging(kernel);
  auto explain = [](const TileLoad& load, const std::string& obstacle) {
    if (!obstacle.empty())
      emitRemark(load.location()) << "loads without cp.async: " << obstacle;
    return obstacle.empty();
  };
  for (const TileLoad& load : pipelinedLoads(kernel))
    explain(load, staging.obstacle(tile::rootOf(load.destination)));

  DenseMap<Operation*, SmallVector<Fill>> fills;
  for (const StagedBuffer& staged : staging.all())
    for (const Fill& fill : staged.fills)
      if (stagesOf(pipelineAround(fill.last().op)) > 1 && llvm::all_of(fill.loads, [&](const TileLoad& load) {
            return explain(load, obstacleToSkew(staged, load, staging, facts));
          }))
        fills[fill.last().op->getParentOp()].push_back(fill);
  // Outer loops first, since the places of an inner loop's loads may come from their slots.
  SmallVector<scf::ForOp> loops;
  kernel.walk<WalkOrder::PreOrder>([&](scf::ForOp loop) { loops.push_back(loop); });
  for (const scf::ForOp loop : loops)
    if (const auto found = fills.find(loop); found != fills.end())
      skew(loop, found->second);
  return success();
}

} // namespace tlc
