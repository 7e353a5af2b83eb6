// Pipelines the loads that no asynchronous copy took, through registers:
//
//     held = load 0
//     for i:  shared = held;  held = load i + 1;  compute i
#include "passes/Passes.h"
#include "passes/analysis/Neighbours.h"
#include "passes/analysis/Registers.h"
#include "passes/analysis/StagedBuffers.h"
#include "passes/support/Build.h"

using namespace mlir;

namespace tlc {
namespace {

/// Of a thread's registers, for all the loads of one loop.
constexpr int64_t kMaxHeldRegisters = 64;

std::string obstacleToPrefetch(const TileLoad& load, const StagedBuffers& staging) {
  Operation* loop = load.op->getParentOp();
  if (loop != pipelineAround(load.op))
    return "it stands in a branch or an inner loop";
  if (std::string obstacle = staging.obstacleToReadingAhead(load, loop); !obstacle.empty())
    return obstacle;
  if (!staging.canRunAhead(load.inputs(), loop))
    return "its place depends on what the loop computes";
  return "";
}

void prefetch(const TileLoad& load, tile::AllocOp held) {
  auto loop = cast<scf::ForOp>(load.op->getParentOp());
  Builder builder(load.location(), loop);
  auto fetch = [&](Index position) {
    when(builder, position < loop.getUpperBound(), [&] { load.cloneAhead(builder, loop, position, held); });
  };
  fetch(Index(builder, loop.getLowerBound()));
  builder.setInsertionPoint(load.op);
  tile::CopyOp::create(builder, held, load.destination);
  fetch(Index(builder, loop.getInductionVar()) + loop.getStep());
  emitRemark(load.location()) << "loads one iteration ahead, through registers";
  load.op->erase();
}

/// Such a loop may look like a load to its author.
void explainOtherLoops(tile::KernelOp kernel) {
  kernel.walk([](tile::ParallelOp loop) {
    if (stagesOf(pipelineAround(loop)) <= 1 || loop.getAsyncWidth() || TileLoad::of(loop))
      return;
    const SmallVector<tile::Access> accesses = tile::accessesWithin(loop);
    if (llvm::any_of(accesses, std::mem_fn(&tile::Access::writes)) &&
        llvm::any_of(accesses, std::not_fn(&tile::Access::writes)) &&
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

LogicalResult prefetchLoads(tile::KernelOp kernel, const PassContext& context) {
  explainOtherLoops(kernel);
  const int64_t threads = kernel.getThreadsAttr().getInt();
  const int64_t spare =
      std::min(kMaxHeldRegisters, registersAvailable(kernel, context.target) - estimateRegisters(kernel));
  const StagedBuffers staging(kernel);

  DenseMap<Operation*, int64_t> taken;
  for (const TileLoad& load : pipelinedLoads(kernel)) {
    Facts facts;
    const Place source(load.source);
    const ArrayRef<int64_t> shape = Place(load.destination).shape();
    const int64_t width = rotatedRunOf(load.element).value_or(load.width(facts));
    const tile::Layout layout = tile::Layout::coalesced(shape, threads, width);
    // An element that is loaded alone takes a whole register.
    const int64_t registers =
        layout.registerCount() / std::clamp<int64_t>(4 / source.elementBytes(), 1, width);
    Operation* loop = load.op->getParentOp();
    std::string obstacle = obstacleToPrefetch(load, staging);
    if (obstacle.empty() && taken[loop] + registers > spare)
      obstacle = "there are too few registers to hold its tile";
    if (!obstacle.empty()) {
      emitRemark(load.location()) << "is not pipelined: " << obstacle;
      continue;
    }
    taken[loop] += registers;
    Builder builder(load.location(), loop);
    tile::AllocOp held =
        allocate(builder, tile::Space::Fragment, shape, source.elementType(), source.name() + "_next");
    held.setLayoutAttr(tile::LayoutAttr::get(builder.getContext(), layout));
    prefetch(load, held);
  }
  return success();
}

} // namespace tlc
