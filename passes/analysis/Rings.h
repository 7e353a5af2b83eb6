// Who fills a ring and who waits for it. Its arrival counts and fences follow from that.
#pragma once

#include "dialects/tile/Tile.h"

#include "llvm/ADT/SetVector.h"

namespace tlc {

inline constexpr int64_t kMbarrierBytes = 8;

/// The two ends of a ring, in a kernel whose roles have been split.
struct RingEnds {
  tile::RoleOp filler;
  llvm::SmallSetVector<tile::RoleOp, 2> readers;
  llvm::SmallSetVector<mlir::Value, 2> buffers;
  /// Every turn arrives in all the ways that any turn needs.
  bool byTma = false;
  bool byAsyncCopy = false;
  bool byThreads = false;
  bool byProducts = false;
  /// An issuer reads it, whose products release each slot as they end.
  bool isFreedByProducts = false;

  explicit RingEnds(mlir::Value ring);

  int64_t arrivalsToFill(int64_t waveSize) const;
  /// The arrivals that each block of a cluster makes to free a slot.
  int64_t arrivalsToFree(int64_t waveSize) const;
};

/// The `ring.wait` that gave the slot which the buffer refers to, or null.
tile::ConsumeOp waitBehind(mlir::Value buffer);

/// Whether the access writes the slot that a `ring.produce` has acquired.
bool fillsSlot(const tile::Access& access);

/// Before roles are split: whether blocks that differ only in `indices` take the same turns at the same
/// rings.
bool blocksLoadInStep(tile::KernelOp kernel, mlir::ValueRange indices);

} // namespace tlc
