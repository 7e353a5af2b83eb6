// The normal form that adjoints are derived from.
//
// Everything active lives in a buffer, and is written by a tile statement or a *flat* parallel loop. Such a
// loop holds arithmetic and accesses, each of which may stand alone in a branch, and it loads no element that
// it has stored. All other control flow is the block's. So one mechanism reverses every loop.
#pragma once

#include "passes/Passes.h"
#include "passes/gradient/Activity.h"

namespace tlc::gradient {

/// The tensors that the kernel may write after it has read them.
Roots changingIn(tile::KernelOp kernel);

/// The backward pass cannot read changing tensors again. So each such read becomes a statement that only
/// fills an on-chip buffer.
void normalize(tile::KernelOp kernel, llvm::ArrayRef<mlir::Value> wrt, const PassContext& context);

/// Turns what each thread does by its index into parallel loops.
void bindThreads(tile::KernelOp kernel);

/// Moves the active numbers and variables that stand outside parallel loops into fragments.
void liftScalars(tile::KernelOp kernel, llvm::ArrayRef<mlir::Value> wrt, const Roots& changing);

/// Replaces a parallel loop by flat ones, with its serial loops around them.
void flatten(tile::ParallelOp loop, const Roots& changing);

} // namespace tlc::gradient
