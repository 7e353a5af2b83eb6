// Schedules a kernel with as many stages as shared memory holds.
#pragma once

#include "dialects/target/Target.h"
#include "dialects/tile/Tile.h"

namespace tlc {

/// Replaces `kernel` by the fastest copy of it that fits once `schedule` has run on it. Only that copy's
/// remarks are kept.
mlir::LogicalResult fitSharedMemory(tile::KernelOp kernel, const Target& target,
                                    llvm::function_ref<mlir::LogicalResult(tile::KernelOp)> schedule);

} // namespace tlc
