// Reverse-mode differentiation of a whole program. docs/architecture.md has the plan.
#pragma once

#include "passes/Passes.h"
#include "tlc/Gradient.h"

namespace tlc {

/// Replaces a program, as the front end built it, by the part of its gradient that is asked for.
mlir::LogicalResult differentiate(tile::ProgramOp program, const GradientOptions& options,
                                  const PassContext& context);

} // namespace tlc
