// The accesses of a loop that run over neighbouring elements, and how wide and aligned their vectors could
// be.
//
// The accesses `Y[2 * j]` and `Y[2 * j + 1]` are the two members of one vector, which for 8 elements spans 4
// iterations.
#pragma once

#include "passes/analysis/Place.h"
#include "passes/analysis/Runs.h"

namespace tlc {

/// On an access in a rotated loop: runs of so many elements start at aligned addresses. It only guides the
/// choice of vectors, which test their addresses.
inline constexpr llvm::StringLiteral kAlignedRunAttribute = "tile.aligned_run";

/// A run at either end of a ragged row is moved element by element, which only a long row makes up for.
inline constexpr int64_t kFewestRunsInRaggedRow = 16;

struct VectorAccess {
  llvm::SmallVector<tile::Access, 1> members; ///< In the order of their addresses.
  /// The elements that one instruction moves. A checked run that is not aligned has 1: its loads only share
  /// the test.
  int64_t width = 1;
  int64_t span = 1; ///< The iterations that move together.
  /// Whether a run is wanted, inside, contiguous and aligned is tested at run time. If it is not, each
  /// element is moved alone.
  bool isChecked = false;
  RunBounds bounds; ///< Of a checked vector.

  const tile::Access& first() const { return members.front(); }
  int64_t memberCount() const { return static_cast<int64_t>(members.size()); }
  bool has(mlir::Operation* op) const {
    return llvm::any_of(members, [&](const tile::Access& member) { return member.op == op; });
  }
  bool movesTogether() const { return width > 1 || isChecked; }
  /// Takes the fewest iterations that fill whole vectors.
  void setWidth(int64_t elements);
};

/// The loop's last variable, which is the one that steps over neighbours.
mlir::Value variableOf(mlir::Operation* loop);

/// How far `to` lies after `from` along their row, if they touch one row in the same iteration.
std::optional<int64_t> distance(const tile::Access& from, const tile::Access& to);

/// Every access of the loop, as a member of one vector of width 1, in program order.
llvm::SmallVector<VectorAccess> groupsOf(mlir::Operation* loop);

/// How many elements one instruction may update, if the access is an atomic; else 0, which all widths divide.
int64_t widestAtomic(const tile::Access& access);

/// The most neighbouring elements that an element access could be widened to, as far as its buffer goes.
int64_t widestRun(const tile::Access& access, Facts& facts);

/// The same if bounds and alignment are tested at run time. It is 1 for all but tensors.
int64_t widestCheckedRun(const tile::Access& access, Facts& facts);

/// What `kAlignedRunAttribute` says of the op, which may be null.
std::optional<int64_t> rotatedRunOf(mlir::Operation* access);

/// The widest vectors whose addresses should pass the test of alignment.
int64_t alignedWidth(const VectorAccess& vector, mlir::Value variable, Facts& facts);
/// The same for the rows of a copy's or a fill's operand.
int64_t alignedWidth(const tile::Access& access, Facts& facts);

} // namespace tlc
