#include "passes/analysis/Invariance.h"

#include "passes/analysis/Place.h"
#include "passes/analysis/Uniformity.h"

using namespace mlir;

namespace tlc {
namespace {

/// The registers that the loop fills from a product, from shared memory, or from a place that moves.
DenseSet<Value> changedBy(Operation* loop) {
  auto counted = dyn_cast<scf::ForOp>(loop);
  const Uniformity iterations =
      Uniformity::onIteration(loop, counted ? Values{counted.getInductionVar()} : Values{});
  DenseSet<Value> changed;
  const auto readsChangingData = [&](const tile::Access& access) {
    const Place place(access.buffer);
    return !access.writes() && (place.space() == tile::Space::Shared || changed.contains(place.root) ||
                                (place.isMemory() && iterations.anyVaries(access.indices)));
  };
  const SmallVector<tile::Access> accesses = tile::accessesWithin(loop);
  for (size_t before = SIZE_MAX; std::exchange(before, changed.size()) != changed.size();)
    for (const tile::Access& access : accesses) {
      const Place place(access.buffer);
      if (!access.writes() || place.isMemory() || changed.contains(place.root))
        continue;
      Operation* parallel = access.op->getParentOfType<tile::ParallelOp>();
      if (isa<tile::GemmOp>(access.op) ||
          llvm::any_of(tile::accessesWithin(parallel ? parallel : access.op), readsChangingData))
        changed.insert(place.root);
    }
  return changed;
}

} // namespace

DenseSet<OpOperand*> invariantOperands(tile::KernelOp kernel) {
  DenseMap<Operation*, DenseSet<Value>> changed;
  DenseSet<OpOperand*> invariant;
  kernel.walk([&](tile::GemmOp gemm) {
    Operation* loop = gemm->getParentOfType<LoopLikeOpInterface>();
    if (!loop || !gemm.getAsynchronous())
      return;
    for (OpOperand& operand : gemm->getOpOperands()) {
      if (!isa<tile::BufferType>(operand.get().getType()) || operand.get() == gemm.getC() ||
          Place(operand.get()).isMemory())
        continue;
      if (!changed.contains(loop))
        changed[loop] = changedBy(loop);
      if (!changed[loop].contains(Place(operand.get()).root))
        invariant.insert(&operand);
    }
  });
  return invariant;
}

} // namespace tlc
