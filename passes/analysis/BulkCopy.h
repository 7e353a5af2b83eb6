// Whether TMA can carry out a copy between global and shared memory, and in which boxes.
#pragma once

#include "passes/analysis/Place.h"

namespace tlc {

struct BulkCopy {
  Place global;
  Place shared;
  Place memory;  ///< The image of windows, and otherwise `global`.
  int64_t parts; ///< Of a multicast, one for each block; otherwise 1.
  bool isLoad;

  /// A box has at most 256 along a side, so TMA is told that so many elements of a long row are one.
  int64_t packing = 1;

  explicit BulkCopy(tile::CopyOp copy);

  /// Why it cannot, in a user's words; empty if it can.
  std::string obstacle(Facts& facts) const;

  /// The part of the copy's shape that one instruction moves; it divides that shape.
  llvm::SmallVector<int64_t> box() const;
  int64_t bytes() const { return shared.buffer.getType().getElementCount() * shared.elementBytes(); }
  /// Whether that many blocks can each fetch the same number of its boxes.
  bool canBeCutInto(int64_t count) const;

private:
  llvm::SmallVector<int64_t> largestBox() const;
  /// Into how many each of the largest boxes must be cut, for a multiple of `count` in all.
  int64_t cutsFor(int64_t count) const;
  std::string obstacleToWindows(Facts& facts) const;
};

} // namespace tlc
