// Gives the loads that no producer took somewhere to arrive early: the slots of their buffer, by cp.async, or
// else a fragment. `schedule-loops` then moves them ahead.
#include "passes/Passes.h"
#include "passes/analysis/Neighbours.h"
#include "passes/analysis/Registers.h"
#include "passes/analysis/StagedBuffers.h"
#include "passes/schedule/Labels.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

/// The most registers of a thread that all the early loads of one loop may take.
constexpr int64_t kMaxHeldRegisters = 64;

std::string obstacleToRunningAhead(const TileLoad& load, const StagedBuffers& staging) {
  Operation* loop = load.op->getParentOp();
  if (loop != pipelineAround(load.op))
    return "it stands in a branch or an inner loop";
  if (std::string obstacle = staging.obstacleToReadingAhead(load, loop); !obstacle.empty())
    return obstacle;
  return staging.canRunAhead(load.inputs(), loop) ? "" : "its place depends on what the loop computes";
}

std::string obstacleToSlots(const StagedBuffer& staged, const TileLoad& load, const StagedBuffers& staging) {
  Operation* loop = load.op->getParentOp();
  const Place destination(load.destination);
  if (Facts facts; !load.obstacleToAsyncCopy(facts).empty())
    return load.obstacleToAsyncCopy(facts);
  if (std::string obstacle = obstacleToRunningAhead(load, staging); !obstacle.empty())
    return obstacle;
  if (llvm::count_if(staged.fills, [&](const Fill& other) { return loop->isAncestor(other.last().op); }) > 1)
    return "the loop loads `" + destination.name().str() + "` twice";
  return staging.canRunAhead(destination.offsets, loop) ? "" : "its place depends on what the loop computes";
}

void useSlots(const Fill& fill) {
  Operation* loop = fill.last().op->getParentOp();
  tile::AllocOp buffer = Place(fill.last().destination).alloc();
  if (loop->isAncestor(buffer))
    buffer->moveBefore(loop);
  buffer.setSlots(std::max<int64_t>(stagesOf(loop), buffer.getSlots().value_or(1)));
  for (const TileLoad& load : fill.loads) {
    load.makeAsync();
    emitRemark(load.location()) << "loads by cp.async, in " << stagesOf(loop) << " stages";
  }
}

void stageInSlots(tile::KernelOp kernel) {
  const StagedBuffers staging(kernel);
  const auto explain = [](const TileLoad& load, const std::string& obstacle) {
    if (!obstacle.empty())
      emitRemark(load.location()) << "loads without cp.async: " << obstacle;
    return obstacle.empty();
  };
  for (const TileLoad& load : pipelinedLoads(kernel))
    explain(load, staging.obstacle(tile::rootOf(load.destination)));
  for (const StagedBuffer& staged : staging.all())
    for (const Fill& fill : staged.fills)
      if (stagesOf(pipelineAround(fill.last().op)) > 1 && llvm::all_of(fill.loads, [&](const TileLoad& load) {
            return explain(load, obstacleToSlots(staged, load, staging));
          }))
        useSlots(fill);
}

/// Parts the load into one that fills a fragment, and a copy from there.
void useRegisters(const TileLoad& load, const tile::Layout& layout) {
  const Place source(load.source);
  Builder builder(load.location(), load.op->getParentOp());
  tile::AllocOp held = allocate(builder, tile::Space::Fragment, Place(load.destination).shape(),
                                source.elementType(), source.name() + "_next");
  held.setLayoutAttr(tile::LayoutAttr::get(builder.getContext(), layout));
  held->setAttr(label::kPrefetched, builder.getUnitAttr());
  load.op->walk([&](Operation* op) { op->replaceUsesOfWith(load.destination, held); });
  builder.setInsertionPointAfter(load.op);
  tile::CopyOp::create(builder, held, load.destination);
  emitRemark(load.location()) << "loads one iteration ahead, through registers";
}

void stageInRegisters(tile::KernelOp kernel, const Target& target) {
  const SmallVector<TileLoad> loads = pipelinedLoads(kernel);
  if (loads.empty())
    return;
  const int64_t spare =
      std::min(kMaxHeldRegisters, registersAvailable(kernel, target) - estimateRegisters(kernel));
  const StagedBuffers staging(kernel);
  DenseMap<Operation*, int64_t> taken;
  SmallVector<std::pair<TileLoad, tile::Layout>, 0> chosen;
  for (const TileLoad& load : loads) {
    Facts facts;
    const int64_t width = rotatedRunOf(load.element).value_or(load.width(facts));
    const tile::Layout layout =
        tile::Layout::coalesced(Place(load.destination).shape(), tile::threadsAround(load.op), width);
    // An element that is loaded alone takes a whole register.
    const int64_t registers =
        layout.registerCount() / std::clamp<int64_t>(4 / Place(load.source).elementBytes(), 1, width);
    Operation* loop = load.op->getParentOp();
    std::string obstacle = obstacleToRunningAhead(load, staging);
    if (obstacle.empty() && taken[loop] + registers > spare)
      obstacle = "there are too few registers to hold its tile";
    if (!obstacle.empty()) {
      emitRemark(load.location()) << "is not pipelined: " << obstacle;
      continue;
    }
    taken[loop] += registers;
    chosen.emplace_back(load, layout);
  }
  for (const auto& [load, layout] : chosen)
    useRegisters(load, layout);
}

/// Remarks on loops that fill shared memory from tensors but are no gathers, since they look like loads to
/// their author.
void explainOtherLoops(tile::KernelOp kernel) {
  kernel.walk([](tile::ParallelOp loop) {
    if (stagesOf(pipelineAround(loop)) <= 1 || loop.getAsyncWidth() || TileLoad::of(loop))
      return;
    const SmallVector<tile::Access> accesses = tile::accessesWithin(loop);
    if (anyWrites(accesses) && llvm::any_of(accesses, std::not_fn(&tile::Access::writes)) &&
        llvm::all_of(accesses, [](const tile::Access& access) {
          return Place(access.buffer).space() ==
                 (access.writes() ? tile::Space::Shared : tile::Space::Global);
        }))
      emitRemark(loop.getLoc())
          << "is not pipelined: a gather is one assignment, `tile[i, j] = X[...]`, with "
             "or without `if ... else 0`, that fills a whole buffer of X's type";
  });
}

} // namespace

LogicalResult stageLoads(tile::KernelOp kernel, const PassContext& context) {
  if (context.target.hasAsyncCopy)
    stageInSlots(kernel);
  explainOtherLoops(kernel);
  stageInRegisters(kernel, context.target);
  return success();
}

} // namespace tlc
