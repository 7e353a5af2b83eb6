// The reverse sweep over a kernel in normal form.
#pragma once

#include "passes/gradient/Adjoints.h"
#include "passes/gradient/Notes.h"

namespace tlc::gradient {

/// Appends the adjoint of the kernel's statements to them. They stay, and recompute all that it could need.
void reverse(tile::KernelOp kernel, Adjoints& adjoints, Notes& notes);

} // namespace tlc::gradient
