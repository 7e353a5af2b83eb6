// The tables that `stamp-lines` leaves on a program. Each is an array of dictionaries.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace tlc {

/// For each `simt.stamp`: the `depth` of loops around it, the place (`at`) and `kind` of the statement that
/// it times, if any, and whether it is its role's `last`. The first of a `loop` has that one's place too, and
/// the `steps` and `cycles` of its timeline.
inline constexpr llvm::StringLiteral kStampPointsAttribute = "tile.stamp_points";

/// For each warpgroup that records: its `kernel`, its `role`, and which `warpgroup` of that it is.
inline constexpr llvm::StringLiteral kStampTracksAttribute = "tile.stamp_tracks";

} // namespace tlc
