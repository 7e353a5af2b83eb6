// Which of a loop's accesses can serve several neighbouring iterations at once.
//
// Such loads move before the iterations and such stores after them.
#pragma once

#include "passes/analysis/Place.h"

namespace tlc {

struct VectorAccess {
  tile::Access access;
  int64_t width = 1;
};

/// The most neighbouring elements that an element access could be widened to, as far as its buffer goes.
int64_t widestRun(const tile::Access& access, Facts& facts);

/// The layout that suits the accesses to memory of a parallel loop, or of a copy, fill or reduction.
tile::Layout coalescedLayout(mlir::Operation* op, llvm::ArrayRef<int64_t> extents, Facts& facts);

/// In program order. The widths divide `run`: each thread has that many neighbours along the last dimension.
/// The loop is parallel, or counts from 0 by 1.
llvm::SmallVector<VectorAccess> findVectorAccesses(mlir::Operation* loop, int64_t run);

} // namespace tlc
