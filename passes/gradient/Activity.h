// Which values and buffers depend on the tensors that the gradient is taken of.
#pragma once

#include "passes/gradient/Statements.h"

namespace tlc::gradient {

/// It ignores the order of statements, so it may call more active than is. Integers that are made of active
/// floats are active too, so that a gradient which would pass through them is noticed. Indices and conditions
/// pass nothing on.
class Activity {
public:
  explicit Activity(llvm::ArrayRef<mlir::Value> tensors);

  /// Of a number, or of any part of a buffer.
  bool isActive(mlir::Value value) const { return active_.contains(tile::rootOf(value)); }
  bool isWrittenBy(mlir::Operation* op) const;
  /// For a buffer that stands for an active one.
  void add(mlir::Value root) { active_.insert(root); }

private:
  void mark(mlir::Value value);
  void follow(mlir::OpOperand& use);

  llvm::DenseSet<mlir::Value> active_;
  Values worklist_;
};

} // namespace tlc::gradient
