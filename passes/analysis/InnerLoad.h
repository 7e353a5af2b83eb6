// A load in a parallel loop, seen over just the dimensions that it depends on. In `x[i, j] *= Scales[first +
// i]` that is a load of one dimension, which can become a statement of its own.
#pragma once

#include "passes/analysis/Uniformity.h"
#include "passes/support/Index.h"

namespace tlc {

class InnerLoad {
public:
  /// `layout` is the loop's.
  InnerLoad(tile::ParallelOp loop, tile::LoadOp load, const tile::Layout& layout);

  llvm::ArrayRef<int64_t> shape() const { return shape_; }
  /// Whether its place follows from the loop's variables, tensors, and what all threads agree on.
  bool canLeave(const Uniformity& threads) const;
  /// The layout in which each thread holds what its own iterations read.
  const tile::Layout& layout() const { return layout_; }

  /// Repeats the load for these indices of its own dimensions.
  mlir::Value loadAt(Builder& builder, mlir::ValueRange at) const;
  mlir::Value loadIntoFragment(Builder& builder, const llvm::Twine& name) const;
  /// The slice that it reads, or null.
  mlir::Value box(Builder& builder);
  /// Makes the load read a buffer of its own shape instead.
  void readFrom(mlir::Value buffer);

private:
  tile::ParallelOp loop_;
  tile::LoadOp load_;
  llvm::SmallVector<mlir::Operation*> steps_; ///< What the load is computed from, and then the load.
  Values variables_;
  llvm::SmallVector<int64_t> shape_;
  tile::Layout layout_;
};

} // namespace tlc
