// The plan of matmul, for an op that is a plain product in some cases.
#pragma once

#include "ops/Recipe.h"

namespace tlc::ops {

/// Of two matrices, which may be transposed views. `in` may override its tiles.
void planMatmul(const Operand& a, const Operand& b, const Operand& result, const Arguments& in,
                Recipe& recipe);

} // namespace tlc::ops
