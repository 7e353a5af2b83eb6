// Lays out the buffers of one space, so that those which are never live together share their room.
#pragma once

#include "dialects/tile/Tile.h"

namespace tlc {

/// What a buffer needs: in bytes of shared memory, or in columns of tensor memory.
struct Demand {
  int64_t size = 0;
  int64_t alignment = 1;
};

/// Tells `place` each buffer's offset, and returns where the last one ends.
int64_t packBuffers(tile::KernelOp kernel, tile::Space space,
                    llvm::function_ref<Demand(tile::AllocOp)> demandOf,
                    llvm::function_ref<void(tile::AllocOp, int64_t)> place);

} // namespace tlc
