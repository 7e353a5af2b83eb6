// Builds the arithmetic of a reduction's steps.
#pragma once

#include "passes/support/Index.h"

namespace tlc {

/// `type` is an element type, so it tells the signedness.
mlir::Value identityOf(Builder& builder, tile::Reduction kind, mlir::Type type);
mlir::Value combine(Builder& builder, tile::Reduction kind, mlir::Type type, mlir::Value a, mlir::Value b);
/// What an element contributes: itself or its magnitude.
mlir::Value contributionOf(Builder& builder, tile::Reduction kind, mlir::Type type, mlir::Value element);

} // namespace tlc
