// Whether TMA can carry out a copy between global and shared memory, and in which boxes.
#pragma once

#include "passes/analysis/Place.h"

namespace tlc {

struct BulkCopy {
  Place global;
  Place shared;
  Place memory; ///< The image of windows, and otherwise `global`.
  bool isMulticast;

  explicit BulkCopy(tile::CopyOp copy);

  /// Why it cannot, in a user's words; empty if it can.
  std::string obstacle(Facts& facts) const;

  /// The part of the copy's shape that one instruction moves; it divides that shape.
  llvm::SmallVector<int64_t> box() const;
  int64_t bytes() const { return shared.buffer.getType().getElementCount() * shared.elementBytes(); }
  /// Whether it can be cut into an even number of boxes, as a multicast is.
  bool canBeHalved() const;

private:
  llvm::SmallVector<int64_t> largestBox() const;
  bool isOddlyCut() const;
  std::string obstacleToWindows(Facts& facts) const;
};

} // namespace tlc
