// The plan of matmul, for an op that has products among its steps.
#pragma once

#include "ops/Recipe.h"

namespace tlc::ops {

/// `function(value, row, column, *extras)` gives what a product stores.
struct Epilogue {
  Function function;
  std::vector<Input> extras;
  bool fastMath = false;
};

/// Of two matrices, which may be transposed views. `in` may override its tiles.
void planMatmul(const Operand& a, const Operand& b, const Operand& result, const Arguments& in,
                Recipe& recipe, const std::optional<Epilogue>& epilogue = {});

} // namespace tlc::ops
