// What the passes that reorder the statements of a consumer's loop ask about them.
#pragma once

#include "dialects/tile/Tile.h"

namespace tlc {

/// The most groups that a wait can leave pending.
inline constexpr int64_t kMaxPending = 7;

bool isAsynchronousProduct(mlir::Operation* op);

/// Whether both touch one buffer, and one of them writes it. Tensors that may overlap count as one.
bool conflict(mlir::Operation* first, mlir::Operation* second);

/// The pipelined loops, inner ones first, whose products and waits the compiler alone orders.
llvm::SmallVector<mlir::scf::ForOp> loopsAroundRings(tile::KernelOp kernel);

/// Whether the consumer may wait for the ring's next slot before this release: the loop takes one turn at
/// it, and there are that many slots.
bool mayBeLate(tile::ReleaseOp release, int64_t fewestSlots);

} // namespace tlc
