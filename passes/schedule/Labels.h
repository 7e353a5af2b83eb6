// What the passes that decide a schedule leave in the IR for those that carry it out.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace tlc::label {

/// On a statement of a loop: it runs so many iterations late, or early if that is negative.
inline constexpr llvm::StringLiteral kStage = "tile.stage";
/// On the same: its place in the steady loop. What has none is repeated wherever it is needed.
inline constexpr llvm::StringLiteral kOrder = "tile.order";
/// On a fragment: even and odd iterations each have their own.
inline constexpr llvm::StringLiteral kVersioned = "tile.versioned";
/// On a fragment: one statement loads it for one other, and may do so an iteration early.
inline constexpr llvm::StringLiteral kPrefetched = "tile.prefetched";
/// On a release: the role has already waited for a later slot, which it keeps.
inline constexpr llvm::StringLiteral kKeepsLatest = "tile.keeps_latest";
/// On a loop: the predicted course of its steady state.
inline constexpr llvm::StringLiteral kTimeline = "tile.timeline";
/// On a kernel: the predicted cycles of one block.
inline constexpr llvm::StringLiteral kCycles = "tile.cycles";
/// On a kernel: whether loads that the user sent to registers may pass through shared memory, and whether any
/// does.
inline constexpr llvm::StringLiteral kDirectLoads = "tile.direct_loads";
inline constexpr llvm::StringLiteral kStagedLoads = "tile.staged_loads";
/// On a kernel: each block takes one tile, so that buffers may lie over its finished rings.
inline constexpr llvm::StringLiteral kOneTile = "tile.one_tile";

} // namespace tlc::label
