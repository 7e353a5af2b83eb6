// What the plans of ops on rows share.
#pragma once

#include "ops/Recipe.h"

namespace tlc::ops {

inline constexpr double kRmsNormEps = 1e-6, kLayerNormEps = 1e-5;

/// An argument whose last dimension must have an element.
Operand rowsOf(const Arguments& in, std::string_view name);

/// Refuses a vector that has not one element for each column of x.
void checkColumns(const Arguments& in, const Operand& x, const Operand& vector);

/// With one dimension that counts the rows. It is a copy if no view is, or if the view is transposed.
Operand asMatrix(Recipe& recipe, const Operand& x);

} // namespace tlc::ops
