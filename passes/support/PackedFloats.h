// Converts between floats that are narrower than a byte and their codes, which are held in an `i8`.
#pragma once

#include "passes/support/Index.h"

namespace tlc {

/// `value` is a float32 that the type holds.
mlir::Value encodeFloat(Builder& builder, mlir::Value value, mlir::FloatType type);

/// Makes the load give its code, and its users take that code's value. In a parallel loop, a float4's
/// conversion stays three casts, so that lowering can decode a run of neighbours at once.
void decodeLoad(tile::LoadOp load, mlir::FloatType type);

/// Those three, in order, if they are all that becomes of the load.
llvm::SmallVector<mlir::Operation*> float4ConversionOf(mlir::Operation* load);

/// Turns the ones that no run took into arithmetic.
void expandFloat4Conversions(mlir::Operation* scope);

} // namespace tlc
