// What the forward kernel saves for the backward one, which recomputes all else.
#pragma once

#include "passes/gradient/Notes.h"
#include "passes/gradient/Statements.h"

namespace tlc::gradient {

/// Offers the backward kernel what is expensive or impossible to compute again: the results of each outermost
/// loop that loads or multiplies, and all that is read of tensors which it then writes. `prune` drops what is
/// not used.
class Saves {
public:
  /// `backward` is a copy of `forward`, and `copies` maps the one to the other.
  Saves(tile::KernelOp forward, const mlir::IRMapping& copies, Notes& notes);

  /// The op that gives a buffer of the backward kernel the value that it has after the statement, or null.
  tile::CopyOp restoreOf(mlir::Operation* statement, mlir::Value buffer) const {
    return restores_.lookup({statement, buffer});
  }

private:
  llvm::DenseMap<std::pair<mlir::Operation*, mlir::Value>, tile::CopyOp> restores_;
};

} // namespace tlc::gradient
