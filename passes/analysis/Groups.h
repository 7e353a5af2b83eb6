// Which of a block's threads run a statement, and which statements synchronise them by hand.
#pragma once

#include "passes/analysis/Uniformity.h"

namespace tlc {

/// The lanes that a mask can name.
inline constexpr int64_t kMaskLanes = 32;

struct ThreadRange {
  int64_t first = 0;
  int64_t count = 0;

  int64_t end() const { return first + count; }
  bool contains(ThreadRange other) const { return first <= other.first && other.end() <= end(); }
  bool meets(ThreadRange other) const { return first < other.end() && other.first < end(); }
  auto operator<=>(const ThreadRange&) const = default;
};

ThreadRange threadsIn(tile::GroupOp group);

/// The threads that reach the op: those of the group around it, or else all.
ThreadRange threadsAt(mlir::Operation* op);

/// A *team* is a group or a role. Gives the nearest one around the op, or null.
mlir::Operation* teamAround(mlir::Operation* op);

/// A *fork* is the groups that run beside each other, as the arms of one branch. Gives the one that starts
/// with this group, or none if the group is a later arm.
llvm::SmallVector<tile::GroupOp> forkFrom(tile::GroupOp group);

/// The first of the groups that run beside this one.
tile::GroupOp firstOfFork(tile::GroupOp group);

/// Makes an empty group.
tile::GroupOp createGroup(mlir::OpBuilder& builder, mlir::Location location, ThreadRange threads);

/// Whether the threads run the op together, and not each for itself.
bool isTileStatement(mlir::Operation* op, const Uniformity& threads);

/// Whether the op reaches into another block of the cluster.
bool leavesBlock(mlir::Operation* op);

/// Whether the op uses an mbarrier, a named barrier or the cluster's barrier.
bool synchronizesByHand(mlir::Operation* op);

/// Whether the op tells other threads that this one's accesses are finished.
bool signals(mlir::Operation* op);

/// Whether all threads that reach the op wait there for each other.
bool isBarrier(mlir::Operation* op);

/// Whether the op starts a copy that its user waits for.
bool isStartedByHand(mlir::Operation* op);

} // namespace tlc
