// The part of `expand-reductions` that spells out scans.
#pragma once

#include "dialects/target/Target.h"
#include "dialects/tile/Tile.h"

namespace tlc {

/// Leaves only scans of a whole fragment, in place, whose lines each lie within one wave.
void expandScan(tile::ScanOp scan, const Target& target);

} // namespace tlc
