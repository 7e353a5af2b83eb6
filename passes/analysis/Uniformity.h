// Which values, and which control flow, may differ between threads or between a loop's iterations.
#pragma once

#include "dialects/tile/Tile.h"

namespace tlc {

class Uniformity {
public:
  static Uniformity onThread(mlir::Operation* kernel);
  static Uniformity onIteration(mlir::Operation* loop, mlir::ValueRange variables);
  /// What is computed from these values or local buffers, or stands under a test of them.
  static Uniformity onValues(mlir::Operation* scope, mlir::ValueRange values);

  bool varies(mlir::Value value) const { return varying_.contains(value); }
  bool anyVaries(mlir::ValueRange values) const;

  /// The outermost loop or branch around `op` whose course varies, or null.
  mlir::Operation* divergenceAround(mlir::Operation* op) const;
  bool diverges(mlir::Operation* control) const { return divergent_.contains(control); }

  /// All run the op, with the same operands.
  bool isUniform(mlir::Operation* op) const { return !anyVaries(op->getOperands()) && !divergenceAround(op); }

private:
  explicit Uniformity(mlir::Operation* scope) : scope_(scope) {}

  void mark(mlir::ValueRange values);
  /// Marks the results that may differ even for equal operands: of atomics, of exchanges between lanes, and
  /// of C.
  void markUnpredictable();
  void markLocalsOfGroups();
  void markDivergent(mlir::Operation* control);
  void markIfLocal(mlir::Operation* writer);
  void propagate();

  mlir::Operation* scope_;
  llvm::DenseSet<mlir::Value> varying_;
  llvm::DenseSet<mlir::Operation*> divergent_;
  llvm::SmallVector<mlir::Value> worklist_;
};

} // namespace tlc
