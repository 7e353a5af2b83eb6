// The cleaning that follows a rewrite of many ops.
#pragma once

#include "dialects/tile/Tile.h"

namespace tlc {

/// Folds, merges equal expressions and removes what is dead.
void cleanUp(tile::ProgramOp program);

/// Replaces integers by cheaper equals, and leaves the old ones unused.
void simplifyArithmetic(mlir::Operation* scope);

} // namespace tlc
