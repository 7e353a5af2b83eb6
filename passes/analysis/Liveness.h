// How many registers a thread's fragments and arrays take at once.
#pragma once

#include "dialects/tile/Tile.h"

namespace tlc {

/// The peak over a kernel or a role. A buffer is live from a write to its last read, and an overwrite ends
/// its life. The result of an elementwise statement takes the registers of the inputs that die there.
int64_t registerPressure(mlir::Operation* scope);

/// The fragments and arrays that each loop in a kernel or a role carries round, or past itself.
llvm::DenseMap<mlir::Operation*, llvm::DenseSet<mlir::Value>> liveAroundLoops(mlir::Operation* scope);

} // namespace tlc
