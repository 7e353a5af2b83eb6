// Whether some accesses, over all the loops and blocks that make them, meet each element at most or at least
// once. That decides where an adjoint needs atomics.
#pragma once

#include "passes/gradient/Statements.h"

namespace tlc::gradient {

/// Whether no two iterations of a flat loop have the same indices. With `amongUsed`, those that differ only
/// along dimensions which the indices ignore count as one.
bool isInjective(tile::ParallelOp loop, mlir::ValueRange indices, bool amongUsed = false);

/// Whether so many steps of `stride` reach `size`.
bool reaches(mlir::OpFoldResult steps, int64_t stride, mlir::Value size);

/// The accesses are to elements of one tensor.
bool touchAtMostOnce(llvm::ArrayRef<tile::Access> accesses);
bool touchExactlyOnce(llvm::ArrayRef<tile::Access> accesses);

/// Whether each block makes `other` only to elements that it reaches with `cover`, which touches each once.
bool staysWithin(const tile::Access& other, const tile::Access& cover);

} // namespace tlc::gradient
