// Whether two accesses may touch the same element, and in which order.
//
// Each covers a box, whose corner is a linear form. Terms that have the same value at both accesses cancel,
// and the others count with their whole range:
//
//     for k:  read X[64 * k : 64 * k + 64];  write X[64 * k : 64 * k + 64]
//
// The write may follow the read, but the read never follows a write of its elements, so it may run ahead.
#pragma once

#include "dialects/tile/Tile.h"
#include "passes/analysis/Facts.h"
#include "passes/analysis/Uniformity.h"

namespace tlc {

/// Whether the op is an atomic through which a block may learn of another's stores, or tell it of its own.
bool synchronizes(mlir::Operation* op);

/// Whether both are atomics of one kind whose order cannot be observed.
bool commute(const tile::Access& first, const tile::Access& second);

/// Whether both touch one buffer, and one of them writes it. Tensors that may overlap count as one.
bool conflict(mlir::Operation* first, mlir::Operation* second);

/// Whether the first op may run before the second within one pass through the code around both.
bool comesFirst(mlir::Operation* first, mlir::Operation* second);

class Conflicts {
public:
  explicit Conflicts(const Uniformity& threads) : threads_(threads) {}

  /// Whether they may meet, in any iterations and threads.
  bool mayMeet(const tile::Access& first, const tile::Access& second);

  /// Whether, within one run of `scope`, `second` may touch an element after `first` has, and one of them
  /// writes. An atomic that synchronises stands for other blocks' accesses to every tensor.
  bool mayFollow(const tile::Access& first, const tile::Access& second, mlir::Operation* scope);

  /// The first of `earlier` that `second` may follow, or null.
  const tile::Access* findFollowed(llvm::ArrayRef<tile::Access> earlier, const tile::Access& second,
                                   mlir::Operation* scope);

private:
  /// With a `loop`, `second` is in a later iteration of it. Otherwise both are in the same of all their
  /// loops.
  bool mayMeetAcross(const tile::Access& first, const tile::Access& second, mlir::Operation* loop);

  const Uniformity& threads_;
  Facts facts_;
};

} // namespace tlc
