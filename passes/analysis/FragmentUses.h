// How loops index fragments, and which layouts keep each element in the thread that uses it.
//
// `for i, j in T.Parallel(64, 32): x[i, j] -= peak[i]` needs no communication if x has the loop's thread
// digits, and peak has them too, with those of j made replicas. A dimension that no thread digit steps along
// may be indexed in any way.
//
// A subscript may also take just some of a variable's digits, or shift them. In `scale[i, j // 32]` the
// threads that differ only in the low digits of j hold replicas, and `x[i, 32 * t + h]` has the digits of t
// above those of h.
#pragma once

#include "passes/analysis/Place.h"

namespace tlc {

/// The term `variable % high / low * scale` of a subscript.
struct SubscriptTerm {
  int axis = 0;      ///< The loop's dimension.
  int dimension = 0; ///< The fragment's.
  int64_t low = 1;
  int64_t high = 0; ///< 0 if no remainder is taken.
  int64_t scale = 1;
  /// A divisor of what the rest of the subscript adds, in units of `scale`.
  int64_t offsetDivisor = 0;
};

struct FragmentUse {
  tile::AllocOp fragment;
  llvm::SmallVector<SubscriptTerm> terms; ///< No two take the same digits of a variable.
  tile::Effect effect = tile::Effect::Read;
  bool hasConstantOffsets = true;

  /// The only thread digits with which the fragment can serve a loop of this layout.
  std::optional<tile::Digits> threadsFor(const tile::Layout& loop) const;
  /// Whether, with those digits, each thread finds its elements in the same registers.
  bool namesRegisters(const tile::Layout& loop) const;
  bool fits(const tile::Layout& loop) const;
  /// The layout that the fragment's own gives a loop of these extents.
  std::optional<tile::Layout> loopLayout(llvm::ArrayRef<int64_t> extents) const;
  /// Whether each iteration has an element of its own.
  bool spans(llvm::ArrayRef<int64_t> extents) const;
};

/// A parallel loop, or a copy, fill, reduction or scan seen as one.
struct TileLoop {
  mlir::Operation* op = nullptr;
  llvm::ArrayRef<int64_t> extents;
  llvm::SmallVector<FragmentUse> uses;

  static std::optional<TileLoop> of(mlir::Operation* op, Facts& facts);
};

} // namespace tlc
