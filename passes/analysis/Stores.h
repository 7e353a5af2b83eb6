// What decides how a tile may leave registers and shared memory.
#pragma once

#include "passes/analysis/Place.h"

namespace tlc {

/// Whether a wave holds blocks of 8 x 8 as a matrix instruction leaves them: each lane two neighbours of a
/// row.
bool isInMatrixBlocks(const tile::Layout& layout);

/// Whether it is a part of a product's result that keeps its elements in their threads.
bool isMatrix(const Place& source, Facts& facts);

/// The layout in which stmatrix can carry out this copy from a fragment, if it can.
std::optional<tile::Layout> matrixStoreLayout(tile::CopyOp copy, Facts& facts);

/// Whether the kernel around `op` may spend shared memory on a piece of such a tile.
bool hasRoomToStage(mlir::Operation* op, const tile::Layout& layout, llvm::ArrayRef<int64_t> shape,
                    const Place& destination);

/// Copies a fragment into shared memory, some columns at a time, and has `send` take each piece from there.
/// Two buffers take turns, so one is written while the other drains.
void stageInPieces(Builder& builder, mlir::Value fragment, const Place& destination, bool staysInFlight,
                   llvm::function_ref<void(mlir::Value piece, int64_t firstColumn)> send);

/// Why TMA cannot store to a tensor with these accesses, in a user's words; empty if it can.
std::string obstacleToBulkStores(llvm::ArrayRef<tile::Access> accesses);

} // namespace tlc
