// A step along K is short, which suits a sum but not the tile of a result.
#pragma once

#include "passes/gradient/Statements.h"

namespace tlc::gradient {

/// Where the iterations of a loop make neighbouring tiles of products, and add them to tensors, it joins up
/// to `most` of them into one with a wider tile.
void widenIterations(mlir::scf::ForOp loop, int64_t most);

} // namespace tlc::gradient
