// Which of a loop's accesses can serve several neighbouring iterations at once.
//
// Such loads move before the iterations and such stores after them. The accesses `Y[2 * j]` and `Y[2 * j +
// 1]` are the two members of one vector, which for 8 elements spans 4 iterations.
#pragma once

#include "passes/analysis/Place.h"

namespace tlc {

/// On an access in a rotated loop: runs of so many elements start at aligned addresses. It only guides the
/// choice of vectors, which test their addresses.
inline constexpr llvm::StringLiteral kAlignedRunAttribute = "tile.aligned_run";

/// A run at either end of a ragged row is moved element by element, which only a long row makes up for.
inline constexpr int64_t kFewestRunsInRaggedRow = 16;

/// A branch's condition, and the value that it has where an op runs.
using Mask = std::pair<mlir::Value, bool>;

struct VectorAccess {
  llvm::SmallVector<tile::Access, 1> members; ///< In the order of their addresses.
  /// The elements that one instruction moves. A checked run that is not aligned has 1: its loads only share
  /// the test.
  int64_t width = 1;
  int64_t span = 1; ///< The iterations that move together.
  /// Whether a run is wanted, inside, contiguous and aligned is tested at run time. If it is not, each
  /// element is moved alone.
  bool isChecked = false;
  /// Of a checked vector: comparisons that must come out the same in its first iteration as in its last.
  Values bounds;

  const tile::Access& first() const { return members.front(); }
  int64_t memberCount() const { return static_cast<int64_t>(members.size()); }
  bool movesTogether() const { return width > 1 || isChecked; }
  /// Takes the fewest iterations that fill whole vectors.
  void setWidth(int64_t elements);
};

/// Of the branches between `op` and the loop, outermost first.
llvm::SmallVector<Mask> masksOf(mlir::Operation* op, mlir::Operation* loop);

/// The most neighbouring elements that an element access could be widened to, as far as its buffer goes.
int64_t widestRun(const tile::Access& access, Facts& facts);

/// The same if bounds and alignment are tested at run time. It is 1 for all but tensors.
int64_t widestCheckedRun(const tile::Access& access, Facts& facts);

/// What `kAlignedRunAttribute` says of the op, which may be null.
std::optional<int64_t> rotatedRunOf(mlir::Operation* access);

/// The layout that suits the accesses to memory of a parallel loop, or of a copy, fill or reduction.
tile::Layout coalescedLayout(mlir::Operation* op, llvm::ArrayRef<int64_t> extents, Facts& facts);

/// In program order. The spans divide `run`: each thread has that many neighbours along the last dimension.
/// The loop is parallel, or counts from 0 by 1.
llvm::SmallVector<VectorAccess> findVectorAccesses(mlir::Operation* loop, int64_t run);

} // namespace tlc
