// Which of a loop's accesses can serve several neighbouring iterations at once.
//
// Such loads move before the iterations and such stores after them.
#pragma once

#include "passes/analysis/Neighbours.h"

namespace tlc {

/// A branch's condition, and the value that it has where an op runs.
using Mask = std::pair<mlir::Value, bool>;

/// The masks of the branches between `op` and the loop, outermost first.
llvm::SmallVector<Mask> masksOf(mlir::Operation* op, mlir::Operation* loop);

/// In program order. The spans divide `run`: each thread has that many neighbours along the last dimension.
/// The loop is parallel, or counts from 0 by 1.
llvm::SmallVector<VectorAccess> findVectorAccesses(mlir::Operation* loop, int64_t run);

/// Why an access that is in no vector moves its elements one by one, in a user's words. Empty if it does not
/// run along a row at all.
std::string obstacleToVectors(const tile::Access& access, mlir::Operation* loop, int64_t run);

} // namespace tlc
