// Rewrites that turn the naive adjoint program, which recomputes and saves everything, into a lean one.
#pragma once

#include "dialects/target/Target.h"
#include "passes/gradient/Statements.h"

namespace tlc::gradient {

/// Erases all in `scope`, a program or a kernel, that no element of these tensors depends on.
void prune(mlir::Operation* scope, llvm::ArrayRef<mlir::Value> tensors);

/// Where a block sets all of a buffer several times, each value but the last gets a buffer of its own.
void splitVersions(tile::KernelOp kernel);

enum class Readers : bool { One, Any };
/// Computes elementwise fragments where they are read, so that they take no registers in between.
void inlineElementwise(tile::KernelOp kernel, Readers readers);

/// Runs forwards the reversed loops whose order does not matter.
void straightenLoops(tile::KernelOp kernel);

/// Moves the operands of products out of the loops in which they do not change.
void hoistOperands(tile::KernelOp kernel);

/// Clears the buffers that may be read before all of them is written, as a copy of a whole one does.
void clearExposed(tile::KernelOp kernel);

/// A backward kernel holds more tiles at once than its forward one, so it may need more threads for them.
void chooseThreads(tile::KernelOp kernel, const Target& target);

} // namespace tlc::gradient
