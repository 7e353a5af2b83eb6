// Has a pipelined loop's synchronous product keep its last operands in registers, and multiply them after the
// next iteration's barrier. The matrix units then have work while that iteration's loads start.
#include "passes/Passes.h"
#include "passes/analysis/Registers.h"
#include "passes/analysis/StagedBuffers.h"
#include "passes/gemm/GemmTiling.h"

using namespace mlir;

namespace tlc {
namespace {

/// What a thread holds of A and B for one step along K.
int64_t operandRegisters(tile::GemmOp gemm, const GemmTiling& tiling) {
  const int64_t k = tiling.instruction->k;
  return (tiling.layoutOfA(k).registerCount() * Place(gemm.getA()).elementBytes() +
          tiling.layoutOfB(k).registerCount() * Place(gemm.getB()).elementBytes()) /
         4;
}

bool mayCarry(tile::GemmOp gemm, const GemmTiling& tiling) {
  auto loop = dyn_cast<scf::ForOp>(gemm->getParentOp());
  const Value sums = tile::rootOf(gemm.getC());
  return stagesOf(loop) > 1 && !gemm.getAsynchronous() && !gemm.getMetadata() && !gemm.isScaled() &&
         gemm.getK() > tiling.instruction->k && Place(gemm.getA()).isMemory() &&
         Place(gemm.getB()).isMemory() && loop.isDefinedOutsideOfLoop(sums) &&
         llvm::all_of(accessesByRoot(loop).lookup(sums),
                      [&](const tile::Access& access) { return access.op == gemm; });
}

} // namespace

LogicalResult carryOperands(tile::KernelOp kernel, const PassContext& context) {
  const Target& target = context.target;
  // A second block on the multiprocessor fills the same gap.
  if (!target.hasAsyncCopy || !kernel.getOps<tile::RingOp>().empty() || productsFitTwice(kernel, target))
    return success();
  int64_t spare = registersAvailable(kernel, target) - registersAtMost(kernel);
  kernel.walk([&](tile::GemmOp gemm) {
    const GemmTiling tiling = GemmTiling::of(gemm, target);
    // The assembler keeps two steps' operands.
    if (!mayCarry(gemm, tiling) || 2 * operandRegisters(gemm, tiling) > spare)
      return;
    spare -= 2 * operandRegisters(gemm, tiling);
    gemm.setCarried(true);
    emitRemark(gemm.getLoc()) << "carries its last operands into the next iteration";
  });
  return success();
}

} // namespace tlc
