// Unrolls a short loop over neighbours within a parallel one, as in `for n in range(4): Y[4 * j + n] = ...`.
// Its accesses can then share vectors with those of the next values of j.
#include "dialects/tile/Scalars.h"
#include "passes/Passes.h"
#include "passes/analysis/LinearForm.h"
#include "passes/analysis/Place.h"
#include "passes/support/Build.h"

using namespace mlir;

namespace tlc {
namespace {

constexpr int64_t kMaxNeighbours = 16;

bool stepsOverNeighbours(scf::ForOp loop, int64_t count, Value column) {
  return llvm::any_of(tile::accessesWithin(loop), [&](const tile::Access& access) {
    const Place place(access.buffer);
    if (access.indices.empty() || !place.tensor() || tile::isPacked(place.elementType()))
      return false;
    // One that is marked for unrolling gets vectors of its own, which is enough if it fills them.
    const bool fillsVectors =
        loop->hasAttr(tile::kUnrollAttribute) && count * place.elementBytes() % kVectorBytes == 0;
    LinearForm last(access.indices.back());
    return !fillsVectors && last.take(loop.getInductionVar()) == 1 && last.take(column) == count;
  });
}

} // namespace

LogicalResult unrollNeighbours(tile::KernelOp kernel, const PassContext& /*context*/) {
  kernel.walk([](scf::ForOp loop) {
    auto parallel = loop->getParentOfType<tile::ParallelOp>();
    const int64_t count = getConstantIntValue(loop.getUpperBound()).value_or(0);
    if (!parallel || parallel.getExtents().empty() || count < 2 || count > kMaxNeighbours ||
        loop.getNumResults() > 0 || !loop.getInductionVar().getType().isIndex() ||
        !isZeroInteger(loop.getLowerBound()) || !isOneInteger(loop.getStep()) ||
        !stepsOverNeighbours(loop, count, parallel.getBody()->getArguments().back()))
      return;
    unrollFully(loop);
  });
  return success();
}

} // namespace tlc
