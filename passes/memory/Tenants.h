// Lays out the buffers of one space, so that those which are never live together share their room.
#pragma once

#include "dialects/tile/Tile.h"

namespace tlc {

/// In the space's own unit.
struct Demand {
  int64_t size = 0;
  int64_t alignment = 1;
};

/// Tells `place` each buffer's offset, and returns where the last one ends.
int64_t placeTenants(tile::KernelOp kernel, tile::Space space,
                     llvm::function_ref<Demand(tile::AllocOp)> demandOf,
                     llvm::function_ref<void(tile::AllocOp, int64_t)> place);

} // namespace tlc
