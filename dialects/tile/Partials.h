// The derivatives of the scalar ops, which both T.slope and reverse-mode differentiation apply.
#pragma once

#include "mlir/IR/Builders.h"

namespace tlc::tile {

/// Rounding to a whole number, whose derivative is 0 wherever it has one.
bool isStep(mlir::Operation* op);

/// The derivative of the op's result by its operand number `by`, or null if there is no rule. `operands` and
/// `result` stand for the op's own, and may be wider.
mlir::Value partialOf(mlir::OpBuilder& builder, mlir::Operation* op, unsigned by, mlir::ValueRange operands,
                      mlir::Value result);

} // namespace tlc::tile
