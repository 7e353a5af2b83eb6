// The part of `prepare-fragments` that keeps a fragment with views in registers.
#pragma once

#include "dialects/target/Target.h"
#include "dialects/tile/Tile.h"

namespace tlc {

/// Why the fragment's views cannot be folded, in a user's words; empty if they can.
std::string obstacleToFolding(tile::AllocOp fragment, const Target& target);

/// Makes every access through a view one to the fragment itself, and erases the views.
void foldViews(tile::AllocOp fragment);

} // namespace tlc
