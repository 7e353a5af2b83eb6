// Joins narrow scalars into a wide one, and takes it apart again. The first has the lowest bits.
#pragma once

#include "passes/support/Index.h"

namespace tlc {

/// `type` is a scalar type with as many bits as the parts have together.
mlir::Value joinBits(Builder& builder, mlir::ValueRange parts, mlir::Type type);

Values splitBits(Builder& builder, mlir::Value whole, mlir::Type partType);

} // namespace tlc
