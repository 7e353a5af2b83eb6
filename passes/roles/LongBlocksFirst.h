// The order of blocks whose loops differ in length, as those of causal attention do.
#pragma once

#include "dialects/target/Target.h"
#include "dialects/tile/Tile.h"

namespace tlc {

/// If the pipelined loops only grow or only shrink along a dimension of the grid, has the long blocks start
/// first, so that short ones fill the multiprocessors at the end.
void startLongBlocksFirst(tile::KernelOp kernel, const Target& target);

} // namespace tlc
