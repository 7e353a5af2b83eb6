// Unrolls a short loop that only loads parts of shared buffers, as one over the pages of a tile does. Each
// load then has a constant place, so the later passes can see that together they fill the buffer.
#include "passes/Passes.h"
#include "passes/analysis/StagedBuffers.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

constexpr int64_t kMaxParts = 32;

bool onlyLoadsParts(scf::ForOp loop) {
  const auto loadsPart = [](Operation& op) {
    return isa<tile::CopyOp>(op) && TileLoad::of(&op) && !Place(op.getOperand(1)).isEntire();
  };
  return llvm::any_of(*loop.getBody(), loadsPart) && llvm::all_of(*loop.getBody(), [&](Operation& op) {
           return loadsPart(op) || isa<tile::LoadOp>(op) || isArithmetic(&op);
         });
}

} // namespace

LogicalResult unrollLoads(tile::KernelOp kernel, const PassContext& /*context*/) {
  kernel.walk([](scf::ForOp loop) {
    const std::optional<int64_t> start = getConstantIntValue(loop.getLowerBound()),
                                 stop = getConstantIntValue(loop.getUpperBound()),
                                 step = getConstantIntValue(loop.getStep());
    if (!start || !stop || !step || (*stop - *start) / *step > kMaxParts || stagesOf(loop) > 0 ||
        !pipelineAround(loop) || !onlyLoadsParts(loop))
      return;
    unrollFully(loop);
  });
  return success();
}

} // namespace tlc
