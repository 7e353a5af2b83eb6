// Two neighbouring iterations of a parallel loop as one, so that they share their 16-bit float arithmetic.
#pragma once

#include "passes/support/Build.h"

#include "mlir/IR/IRMapping.h"

namespace tlc::lower {

/// Whether the loop has such arithmetic outside its branches, and its iterations can take turns op by op.
bool computesInPairs(mlir::Operation* loop);

/// Remarks on a loop that has such arithmetic, and whose threads each take `run` neighbours.
void explainPairs(tile::ParallelOp loop, int64_t run);

/// Clones a loop's body for the two iterations that the mappings give.
void clonePair(Builder& builder, mlir::Block& body, mlir::IRMapping& even, mlir::IRMapping& odd);

} // namespace tlc::lower
