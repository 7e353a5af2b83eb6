// The parameters and results of a gradient's program.
#pragma once

#include "passes/gradient/Statements.h"
#include "tlc/Gradient.h"

namespace tlc::gradient {

class Interface {
public:
  /// Checks `wrt`, and declares the cotangents and gradients.
  Interface(tile::ProgramOp program, const GradientOptions& options);

  /// Leaves the part that was asked for. All other kernels than these are the backward pass.
  void finish(llvm::ArrayRef<tile::KernelOp> forward);

  llvm::MapVector<mlir::Value, mlir::Value> cotangents; ///< By output.
  llvm::MapVector<mlir::Value, mlir::Value> gradients;  ///< By input, in the order of `wrt`.

private:
  void makeWhole(const Roots& written);
  void setReturns(llvm::ArrayRef<mlir::Value> tensors);

  tile::ProgramOp program_;
  GradientOptions::Part part_;
  Values returned_, visible_; ///< What the kernel returns, and that with its arguments.
};

} // namespace tlc::gradient
