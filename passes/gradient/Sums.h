// The adjoints of tensors are built as atomic sums in float32. These make them cheaper, or repeatable.
#pragma once

#include "passes/gradient/Statements.h"

namespace tlc::gradient {

enum class Stores : std::uint8_t { None, Some, All };

/// If no two blocks add to one element of `sums`, which starts as zeros, they store into `destination`
/// instead. The result tells how many of its elements they set.
Stores storeUnsharedSums(mlir::Value sums, mlir::Value destination);

/// Makes the kernel's atomic sums independent of their order.
void makeDeterministic(tile::KernelOp kernel);

} // namespace tlc::gradient
