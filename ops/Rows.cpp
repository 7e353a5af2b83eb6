// The plans of softmax and the norms.
#include "ops/Recipe.h"

namespace tlc::ops {
namespace {

void planRows(const Arguments& in, Recipe& recipe, Defines defines, Inputs inputs) {
  const std::string dtype = in.commonDtype(kFloats, {"x"});
  const Operand x = in.tensor("x");
  if (x.rank() == 0 || x.size(-1) == 0)
    refuse("{} needs rows of at least one element, but {}", in.operation(), x.describe());
  for (const auto& [name, input] : inputs)
    if (const auto* vector = std::get_if<Operand>(&input); vector && vector->shape != Shape{x.size(-1)})
      refuse("{} needs one {} for each column, but {} and {}", in.operation(), vector->name, x.describe(),
             vector->describe());
  // About 32 elements a thread keep enough loads in flight, and leave registers for several blocks.
  const auto width = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(x.size(-1)));
  const std::int64_t threads = std::clamp<std::int64_t>(width / 32, 128, 1024);
  defines.insert({{"dtype", dtype},
                  {"width", x.size(-1)},
                  {"threads", threads},
                  {"chunk", 32 * threads},
                  {"rows", std::max<std::int64_t>(16 * threads / width, 1)}});
  const Shape rows{x.elements() / x.size(-1), x.size(-1)};
  inputs["X"] = recipe.reshaped(x, rows);
  recipe.run(
      {.module = "rows", .kernel = in.operation(), .defines = in.overridden(defines), .fastMath = true},
      inputs, {recipe.reshaped(recipe.result(x.shape, dtype), rows)});
}

void planSoftmax(const Arguments& in, Recipe& recipe) { planRows(in, recipe, {}, {}); }

void planRmsNorm(const Arguments& in, Recipe& recipe) {
  planRows(in, recipe, {{"weight_type", in.commonDtype(kFloats, {"weight"})}},
           {{"Weight", in.tensor("weight")}, {"eps", in.real("eps").value_or(1e-6)}});
}

void planLayerNorm(const Arguments& in, Recipe& recipe) {
  planRows(
      in, recipe, {{"weight_type", in.commonDtype(kFloats, {"weight", "bias"})}},
      {{"Weight", in.tensor("weight")}, {"Bias", in.tensor("bias")}, {"eps", in.real("eps").value_or(1e-5)}});
}

std::vector<Override> rowOverrides() { return {{"rows"}, {"chunk"}, {"threads"}}; }

} // namespace

Operation softmaxOperation() { return {"softmax", {"x"}, {}, rowOverrides(), planSoftmax}; }

Operation rmsNormOperation() { return {"rms_norm", {"x", "weight"}, {"eps"}, rowOverrides(), planRmsNorm}; }

Operation layerNormOperation() {
  return {"layer_norm", {"x", "weight", "bias"}, {"eps"}, rowOverrides(), planLayerNorm};
}

} // namespace tlc::ops
