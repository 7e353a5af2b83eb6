// How one `arith` or `math` op may overrule the program's choice of fast math.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace tlc::tile {

/// The result is correctly rounded: never approximate, and never fused with another op.
inline constexpr llvm::StringLiteral kExactAttribute = "tile.exact";

/// The result may be approximate.
inline constexpr llvm::StringLiteral kApproximateAttribute = "tile.approximate";

} // namespace tlc::tile
