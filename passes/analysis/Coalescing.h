// How long a run of neighbours each thread should take, for a statement's accesses to memory.
#pragma once

#include "passes/analysis/Place.h"

namespace tlc {

/// The layout that suits a parallel loop, or a copy, fill or reduction.
tile::Layout coalescedLayout(mlir::Operation* op, llvm::ArrayRef<int64_t> extents, Facts& facts,
                             bool keepColumns = false);

} // namespace tlc
