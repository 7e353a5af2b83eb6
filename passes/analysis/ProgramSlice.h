// The statements that decide some values: their arithmetic, the assignments to the variables that they read,
// and the control flow around all of those.
#pragma once

#include "passes/support/Index.h"

#include "llvm/ADT/SetVector.h"

namespace tlc {

class ProgramSlice {
public:
  /// Only statements within `scope` are taken.
  explicit ProgramSlice(mlir::Operation* scope) : scope_(scope) {}

  void add(mlir::ValueRange values);
  /// Adds what decides whether and how often `op` runs, but not `op` itself.
  void addControlOf(mlir::Operation* op);
  /// Adds the statement itself, with all that it needs.
  void addStatement(mlir::Operation* op);

  llvm::ArrayRef<mlir::Operation*> statements() const { return statements_.getArrayRef(); }
  bool contains(mlir::Operation* op) const { return statements_.contains(op); }
  bool uses(mlir::Value value) const { return values_.contains(value); }

private:
  void close();

  mlir::Operation* scope_;
  llvm::SetVector<mlir::Operation*> statements_;
  size_t closed_ = 0; ///< So many statements have brought in all that they need.
  llvm::DenseSet<mlir::Value> values_;
};

} // namespace tlc
