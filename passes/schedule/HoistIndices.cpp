// Loads the indices of a gather once, before its loop, where they are the same in every iteration. The
// vendor's compiler moves no load across a cp.async, so each iteration would wait for them before it could
// start its copies.
#include "passes/Passes.h"
#include "passes/analysis/InnerLoad.h"
#include "passes/analysis/StagedBuffers.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

/// The registers that a gather's indices may take. A producer has few to spare.
constexpr int64_t kMaxRegisters = 8;

void hoist(tile::ParallelOp gather, scf::ForOp loop, const StagedBuffers& staging) {
  const Uniformity iterations = Uniformity::onValues(loop, loop.getInductionVar());
  const tile::Layout layout = tile::Layout::coalesced(gather.getExtents(), tile::threadsAround(gather),
                                                      gather.getAsyncWidthAttr().getInt());
  int64_t spare = kMaxRegisters;
  for (tile::LoadOp load : llvm::to_vector(gather.getOps<tile::LoadOp>())) {
    const SmallVector<Operation*> steps = computationOf(load.getResult(), loop);
    const bool isFixed = llvm::all_of(steps, [&](Operation* op) {
      auto inner = dyn_cast<tile::LoadOp>(op);
      return inner ? staging.isReadOnly(inner.getBuffer()) : isMemoryEffectFree(op);
    });
    InnerLoad inner(gather, load, layout);
    if (!isFixed || iterations.anyVaries(load->getOperands()) || load.getField() ||
        !load.getType().isInteger() || inner.shape().empty() ||
        inner.shape().size() == gather.getExtents().size() || !inner.canLeave(staging.threads()))
      continue;
    spare -=
        inner.layout().registerCount() * llvm::divideCeilSigned(Place(load.getBuffer()).elementBytes(), 4);
    if (spare < 0)
      return;
    for (Operation* op : steps)
      if (!gather->isAncestor(op))
        op->moveBefore(loop);
    Builder builder(load.getLoc(), loop);
    const std::string name = Place(load.getBuffer()).name().str();
    inner.readFrom(inner.loadIntoFragment(builder, name));
    emitRemark(load.getLoc()) << "reads `" << name << "` once, before the loop";
  }
}

} // namespace

LogicalResult hoistIndices(tile::KernelOp kernel, const PassContext& /*context*/) {
  SmallVector<tile::ParallelOp> gathers;
  kernel.walk([&](tile::ParallelOp loop) {
    if (loop.getAsyncWidth() && loop->getParentOfType<scf::ForOp>())
      gathers.push_back(loop);
  });
  for (const tile::ParallelOp gather : gathers)
    hoist(gather, gather->getParentOfType<scf::ForOp>(), StagedBuffers(kernel));
  return success();
}

} // namespace tlc
