// How a product is shared out among groups of threads that each run a matrix instruction.
//
// Groups take turns along both dimensions: `instruction.m` rows at a time, and `span()` columns. Group g
// stands in row `g % rowGroups` and column `g / rowGroups` of their grid.
#pragma once

#include "dialects/target/Target.h"
#include "dialects/tile/Tile.h"

namespace tlc {

/// Whether the op is a product that runs in the background until a wait.
bool isAsynchronousProduct(mlir::Operation* op);

struct GemmTiling {
  const MatrixInstruction* instruction = nullptr;
  int64_t m = 0;
  int64_t n = 0;
  int64_t rowGroups = 1;
  int64_t columnGroups = 1;
  int64_t registers = INT64_MAX; ///< The most that a thread can have.
  /// So many of the instruction's `threads` make one group. Two share the rows of tensor memory, 16 at a
  /// time.
  int64_t sharers = 1;

  /// The tiling of a product that has been dispatched.
  static GemmTiling of(tile::GemmOp gemm, const Target& target);

  int64_t span() const;
  /// The columns of one instruction.
  int64_t width() const;
  /// What a thread must have at launch for one instruction of that width. ptxas refuses a kernel with fewer,
  /// even if a producer hands it more later.
  int64_t registersAt(int64_t width) const;
  int64_t rowSteps() const { return llvm::divideCeilSigned(m, instruction->m * rowGroups); }
  int64_t columnSteps() const { return llvm::divideCeilSigned(n, span() * columnGroups); }

  /// Over (m, k), (k, n) and (m, n).
  tile::Layout layoutOfA(int64_t k) const;
  tile::Layout layoutOfB(int64_t k) const;
  tile::Layout layoutOfC() const;
  tile::Layout layoutOfMetadata(int64_t words) const;
  /// Over (m, blocks) and (n, blocks).
  tile::Layout layoutOfScaleA(int64_t blocks) const;
  tile::Layout layoutOfScaleB(int64_t blocks) const;
};

} // namespace tlc
