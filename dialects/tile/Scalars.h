// The language's rules for scalars that both the front end and the passes apply.
#pragma once

#include "mlir/IR/Builders.h"

namespace tlc::tile {

/// Whether elements of this type are narrower than a byte. `i1` is bool, which takes one; `ui1` is packed.
bool isPacked(mlir::Type elementType);

/// Whether it is float8_e8m0fnu, which has no sign, no mantissa and no zero. Its scalars are only moved and
/// converted.
bool isExponent(mlir::Type elementType);

/// Drops an integer type's signedness. A packed integer is held in an `i8`, and a packed float in an `f32`.
mlir::Type scalarTypeOf(mlir::Type elementType);

/// Converts as a store does. `from` and `to` are element types or `index`, so they tell the signedness.
mlir::Value convertScalar(mlir::OpBuilder& builder, mlir::Location location, mlir::Value value,
                          mlir::Type from, mlir::Type to);

} // namespace tlc::tile
