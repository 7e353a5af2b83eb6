// Copies and fills as loops.
#pragma once

#include "mlir/IR/Operation.h"

namespace tlc {

/// Replaces a copy or a fill by a parallel loop.
void expandIntoLoop(mlir::Operation* op);

/// The same by serial loops, for one thread.
void expandSerially(mlir::Operation* op);

} // namespace tlc
