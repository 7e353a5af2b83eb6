// Roles as projections of the consumer's program.
#pragma once

#include "passes/analysis/ProgramSlice.h"

#include "mlir/IR/IRMapping.h"

namespace tlc {

/// Adds a warpgroup to the kernel's roles, which runs copies of the first role's `needed` statements.
tile::RoleOp addProjection(tile::KernelOp kernel, llvm::StringRef name, const ProgramSlice& needed,
                           mlir::IRMapping& copies);

} // namespace tlc
