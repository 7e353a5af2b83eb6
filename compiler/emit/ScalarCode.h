// The meaning of each scalar op, as C++ that has no undefined behaviour.
#pragma once

#include "compiler/emit/Code.h"

#include "mlir/IR/Value.h"

namespace tlc::emit {

/// For an `arith` or `math` op, or `tile.mod`; nothing for other ops. The op has one result.
std::optional<Code> scalarCode(mlir::Operation* op, llvm::ArrayRef<Code> operands, bool fastMath);

} // namespace tlc::emit
