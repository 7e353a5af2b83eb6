// The plans of the gradients of softmax and the norms. Only the width decides their programs.
#include "ops/rows/Rows.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace tlc::ops {
namespace {

/// A thread's elements of each tensor. They hide the latency of the reductions, which follow one another.
constexpr std::int64_t kShare = 32;
/// A producer loads ahead only for whole warpgroups.
constexpr std::int64_t kWarpgroup = 128;
/// A norm holds up to four tensors and two sums, so a multiprocessor has registers for only so many threads.
constexpr std::int64_t kNormThreads = 256, kSoftmaxThreads = 512;
constexpr std::int64_t kMostParts = 8;

/// The parameters of kernels/rows.py.
struct Tiling {
  std::int64_t threads = kWarpgroup, rows = 1, parts = 1, grain = 1, chunk = 0;

  Defines defines() const {
    return {{"threads", threads}, {"rows", rows}, {"parts", parts}, {"grain", grain}, {"chunk", chunk}};
  }
};

Tiling tile(std::int64_t width, std::int64_t mostThreads, const Machine& machine) {
  constexpr std::int64_t kWarp = 32, kRun = 8;
  const auto powerOfTwoFrom = [](std::int64_t least) {
    return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(least));
  };
  Tiling tiling{.chunk = kShare * mostThreads};
  if (width <= kShare * kWarp) { // A row stays within a warp, so shuffles alone reduce it.
    const std::int64_t run = std::gcd(width, kRun);
    tiling.grain = std::min(powerOfTwoFrom(width / run), kWarp) * run;
  } else {
    if (machine.hasClusters)
      tiling.parts = std::min(powerOfTwoFrom(ceilDiv(width, tiling.chunk)), kMostParts);
    tiling.threads = std::min(roundUp(ceilDiv(width, tiling.parts * kShare), kWarpgroup), mostThreads);
    tiling.grain = tiling.threads * kRun;
  }
  const std::int64_t columns = roundUp(ceilDiv(width, tiling.parts), tiling.grain);
  tiling.rows = std::max<std::int64_t>(kShare * tiling.threads / powerOfTwoFrom(columns), 1);
  return tiling;
}

void planSoftmax(const Arguments& in, Recipe& recipe) {
  const Operand y = rowsOf(in, "y");
  Defines defines = tile(y.size(-1), kSoftmaxThreads, recipe.machine()).defines();
  defines.insert({{"dtype", in.commonDtype(kFloats, {"y"})},
                  {"dy_type", in.commonDtype(kFloats, {"dy"})},
                  {"width", y.size(-1)}});
  const Inputs inputs{{"dY", asMatrix(recipe, in.tensorLike("dy", y))}, {"Y", asMatrix(recipe, y)}};
  recipe.run({.module = "row_gradients", .kernel = "softmax_backward", .defines = defines, .fastMath = true},
             inputs, {asMatrix(recipe, recipe.result(y.shape, y.dtype))});
}

template <bool Centers>
void planNorm(const Arguments& in, Recipe& recipe) {
  const Operand x = rowsOf(in, "x"), weight = in.tensor("weight");
  checkColumns(in, x, weight);
  const Machine& machine = recipe.machine();
  const std::int64_t width = x.size(-1);
  const Tiling tiling = tile(width, kNormThreads, machine);
  Defines defines = tiling.defines();
  defines.insert({{"dtype", in.commonDtype(kFloats, {"x"})},
                  {"dy_type", in.commonDtype(kFloats, {"dy"})},
                  {"weight_type", in.commonDtype(kFloats, {"weight"})},
                  {"width", width},
                  {"centers", Centers},
                  {"has_residual", in.has("dresidual")}});

  // Each block leaves a row of sums to be added, so there are only as many as run at once.
  const std::int64_t resident = machine.processors * (kNormThreads / tiling.threads) / tiling.parts;
  const std::int64_t blocks = std::min(in.integer("blocks").value_or(std::max<std::int64_t>(resident, 1)),
                                       ceilDiv(x.elements() / width, tiling.rows));
  Inputs inputs{{"dY", asMatrix(recipe, in.tensorLike("dy", x))},
                {"X", asMatrix(recipe, x)},
                {"Weight", weight},
                {"eps", in.real("eps").value_or(Centers ? kLayerNormEps : kRmsNormEps)},
                {"blocks", blocks}};
  if (in.has("dresidual")) {
    in.commonDtype(kFloats, {"x", "dresidual"});
    inputs["dResidual"] = asMatrix(recipe, in.tensorLike("dresidual", x));
  }
  std::vector outputs{asMatrix(recipe, recipe.result(x.shape, x.dtype)),
                      recipe.result({width}, weight.dtype)};
  if (Centers)
    outputs.push_back(recipe.result({width}, weight.dtype));
  recipe.run({.module = "row_gradients", .kernel = "norm_backward", .defines = defines, .fastMath = true},
             inputs, outputs);
}

} // namespace

Operation softmaxBackwardOperation() { return {"softmax_backward", {"dy", "y"}, {}, {}, planSoftmax}; }

Operation rmsNormBackwardOperation() {
  return {"rms_norm_backward", {"dy", "x", "weight"}, {"eps", "dresidual"}, {{"blocks"}}, planNorm<false>};
}

Operation layerNormBackwardOperation() {
  return {"layer_norm_backward", {"dy", "x", "weight"}, {"eps", "dresidual"}, {{"blocks"}}, planNorm<true>};
}

} // namespace tlc::ops
