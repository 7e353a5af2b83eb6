// A forward product has a large tile and short steps along K. Its gradients have them the other way round,
// until they are tiled anew.
#pragma once

#include "passes/gradient/Statements.h"

namespace tlc::gradient {

/// The K of one step: a swizzled row of 16-bit operands.
inline constexpr int64_t kStepDepth = 64;

/// Where the iterations of a loop make neighbouring tiles of products, and add them to tensors, it joins up
/// to `most` of them into one with a wider tile. A step's operands then still fit in `sharedBytes`.
void widenIterations(mlir::scf::ForOp loop, int64_t most, int64_t sharedBytes);

/// Where a loop only loads operands and sums their products, it cuts each step into several of `kStepDepth`.
void shortenSteps(mlir::scf::ForOp loop);

} // namespace tlc::gradient
