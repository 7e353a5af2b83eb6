// What decides how a tile may leave registers and shared memory.
#pragma once

#include "passes/analysis/Place.h"

namespace tlc {

/// Whether a wave holds blocks of 8 x 8 as a matrix instruction leaves them: each lane two neighbours of a
/// row.
bool isInMatrixBlocks(const tile::Layout& layout);

/// Whether it is a part of a product's result that keeps its elements in their threads.
bool isMatrix(const Place& source, Facts& facts);

/// The same of a result whose rows are the fragment's columns.
bool isTransposedMatrix(const Place& source, Facts& facts);

/// How stmatrix carries out a copy from a fragment, in the coordinates of the product that made it.
struct MatrixStore {
  tile::Digits waves;
  std::array<int64_t, 2> shape;
  int64_t blockColumns = 0; ///< A wave stores 16 rows of 8 or 16 columns at a time.
  bool isTransposed = false;
};

std::optional<MatrixStore> matrixStoreOf(tile::CopyOp copy, Facts& facts);

/// Whether the kernel around `op` may spend shared memory on a piece of such a tile.
bool hasRoomToStage(mlir::Operation* op, const tile::Layout& layout, llvm::ArrayRef<int64_t> shape,
                    const Place& destination);

/// Copies a fragment into shared memory, some of the product's columns at a time, and has `send` take each
/// piece from there. Two buffers take turns, so one is written while the other drains.
void stageInPieces(Builder& builder, mlir::Value fragment, const Place& destination, bool staysInFlight,
                   llvm::function_ref<void(mlir::Value piece, llvm::ArrayRef<int64_t> corner)> send);

/// Why TMA cannot store to a tensor with these accesses, in a user's words; empty if it can.
std::string obstacleToBulkStores(llvm::ArrayRef<tile::Access> accesses);

} // namespace tlc
