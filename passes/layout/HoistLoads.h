// The last step of `resolve-layouts`: loops over fragments read memory ahead of their iterations.
#pragma once

#include "dialects/target/Target.h"
#include "dialects/tile/Tile.h"

namespace tlc {

/// The kernel's parallel loops have their layouts.
void hoistLoads(tile::KernelOp kernel, const Target& target);

} // namespace tlc
