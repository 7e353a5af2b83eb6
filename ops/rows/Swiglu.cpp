// The plans of SwiGLU and its gradient.
#include "ops/rows/Rows.h"

#include "llvm/ADT/STLExtras.h"

#include <algorithm>
#include <bit>

namespace tlc::ops {
namespace {

template <bool IsBackward>
void plan(const Arguments& in, Recipe& recipe) {
  constexpr std::int64_t kNarrowest = 32, kWidest = 2048;
  const std::string dtype = in.commonDtype(kFloats, {"gate", "up"});
  const Operand gate = in.tensor("gate"), matrix = asMatrix(recipe, gate);
  Inputs inputs{{"Gate", matrix}, {"Up", asMatrix(recipe, in.tensorLike("up", gate))}};
  std::vector outputs{asMatrix(recipe, recipe.result(gate.shape, dtype))};
  if (IsBackward) {
    in.commonDtype(kFloats, {"dy", "gate"});
    inputs["dY"] = asMatrix(recipe, in.tensorLike("dy", gate));
    outputs.push_back(asMatrix(recipe, recipe.result(gate.shape, dtype)));
  }
  const auto columns = std::bit_ceil<std::uint64_t>(std::clamp(matrix.size(-1), kNarrowest, kWidest));
  // Approximate functions err by no more than a 16-bit result's rounding.
  recipe.run({.module = "swiglu",
              .kernel = in.operation(),
              .defines = {{"dtype", dtype}, {"columns", columns}},
              .fastMath = llvm::is_contained(kHalves, dtype)},
             inputs, outputs);
}

} // namespace

Operation swigluOperation() { return {"swiglu", {"gate", "up"}, {}, {}, plan<false>}; }

Operation swigluBackwardOperation() { return {"swiglu_backward", {"dy", "gate", "up"}, {}, {}, plan<true>}; }

} // namespace tlc::ops
