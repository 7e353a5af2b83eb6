// How loops index fragments, and which layouts keep each element in the thread that uses it.
//
// `for i, j in T.Parallel(64, 32): x[i, j] -= peak[i]` needs no communication if x has the loop's thread
// digits, and peak has them too, with those of j made replicas. A dimension that no thread digit steps along
// may be indexed in any way.
#pragma once

#include "passes/analysis/Place.h"

namespace tlc {

struct FragmentUse {
  tile::AllocOp fragment;
  /// For each of the loop's dimensions, the fragment's dimension that follows it, or `Digit::kReplicated`.
  llvm::SmallVector<int> follower;
  /// For each of the loop's dimensions, a divisor of the follower's offset from it.
  llvm::SmallVector<int64_t> offsetDivisor;
  tile::Effect effect = tile::Effect::Read;

  /// The only thread digits with which the fragment can serve a loop of this layout.
  std::optional<tile::Digits> threadsFor(const tile::Layout& loop) const;
  bool fits(const tile::Layout& loop) const;
  /// The layout that the fragment's own gives a loop of these extents.
  std::optional<tile::Layout> loopLayout(llvm::ArrayRef<int64_t> extents) const;
  bool spans(llvm::ArrayRef<int64_t> extents) const;
};

/// A parallel loop, or a copy, fill or reduction seen as one.
struct TileLoop {
  mlir::Operation* op = nullptr;
  llvm::ArrayRef<int64_t> extents;
  llvm::SmallVector<FragmentUse> uses;

  static std::optional<TileLoop> of(mlir::Operation* op, Facts& facts);
};

} // namespace tlc
