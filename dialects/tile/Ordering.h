// How much order a kernel's threads are promised.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace tlc::tile {

/// On a kernel: as in TileLang, where it was written, no barrier orders the scattered stores and the atomics
/// of a loop among themselves, threads that all store to one element, or anything within a loop that each
/// thread runs at its own pace.
inline constexpr llvm::StringLiteral kLooseOrderAttribute = "tile.loose_order";

/// On an arrival at an mbarrier: one thread makes it for all that reach it.
inline constexpr llvm::StringLiteral kOnceAttribute = "tile.once";

} // namespace tlc::tile
