// The buffers that hold the cotangents during the reverse sweep, and the rules that update them.
#pragma once

#include "passes/gradient/Activity.h"

namespace tlc::gradient {

/// float64 for float64, and else float32.
mlir::Type adjointTypeOf(mlir::Type type);

struct TensorAdjoint {
  mlir::Value tensor;
  /// An element may be written more than once, so the adjoint of a store must clear what it reads.
  bool isOverwritten = false;
};

using TensorAdjoints = llvm::MapVector<mlir::Value, TensorAdjoint>;

/// An adjoint that is known to be zero is not stored. The first addition then assigns it, and a statement
/// whose results have such adjoints is passed over. Any buffer below may be a slice or a view.
class Adjoints {
public:
  Adjoints(Activity& activity, const TensorAdjoints& tensors) : activity(activity), tensors_(tensors) {}

  void declare(Builder& builder, mlir::Value root, tile::Space space);
  /// `copy` holds a value of `root`, and shares its adjoint.
  void alias(mlir::Value copy, mlir::Value root);
  mlir::Value originOf(mlir::Value buffer) const;

  bool has(mlir::Value buffer) const;
  /// Also true of a buffer that has no adjoint.
  bool isZero(mlir::Value buffer) const { return !has(buffer) || zero_.contains(originOf(buffer)); }
  bool isOverwritten(mlir::Value buffer) const;
  void setZero(mlir::Value buffer) { zero_.insert(originOf(buffer)); }
  /// Says that the caller is about to write all of the adjoint.
  void setWritten(mlir::Value buffer) { zero_.erase(originOf(buffer)); }
  /// Writes the zeros of one that is known to be zero.
  void materialize(Builder& builder, mlir::Value buffer);

  /// The same part of the adjoint, as it is.
  mlir::Value of(Builder& builder, mlir::Value buffer) const;
  /// A new fragment with the adjoint's values.
  mlir::Value copy(Builder& builder, mlir::Value buffer, mlir::Type type) const;
  void clear(Builder& builder, mlir::Value buffer);
  void add(Builder& builder, mlir::Value buffer, llvm::function_ref<mlir::Value(mlir::ValueRange)> term);
  void add(Builder& builder, mlir::Value buffer, mlir::Value terms);

  Activity& activity;

private:
  const TensorAdjoints& tensors_;
  llvm::DenseMap<mlir::Value, mlir::Value> origins_, buffers_;
  llvm::DenseSet<mlir::Value> zero_;
};

/// Each replaces a copy of a statement, whose inputs have the values that they had then, by its adjoint.
void adjoinTileStatement(mlir::Operation* statement, Adjoints& adjoints);
void adjoinLoop(tile::ParallelOp loop, Adjoints& adjoints);

/// Builds the body of a user's rule, and gives its gradients.
Values applyRule(Builder& builder, tile::CustomGradientOp rule, mlir::Value cotangent);

} // namespace tlc::gradient
