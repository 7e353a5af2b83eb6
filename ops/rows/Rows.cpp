// The plans of softmax and the norms.
#include "ops/rows/Rows.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace tlc::ops {
namespace {

constexpr std::int64_t kThreads = 128;
constexpr std::int64_t kMostThreads = 1024;
constexpr std::int64_t kMostParts = 8;
/// The elements of a vector of 16-bit floats.
constexpr std::int64_t kRun = 8;
/// From this length on, the compiler moves rows in whole vectors even if they start off their boundaries.
constexpr std::int64_t kRotatedWidth = 2048;
/// A thread's elements. About 32 keep enough loads in flight. Long rows take 64 in smaller blocks, since one
/// block can load while another reduces only if a multiprocessor holds several.
constexpr std::int64_t kUsualShare = 32, kLargeShare = 40, kLargestShare = 64;
/// A GPU starts blocks too slowly for them to have fewer elements, and clusters for theirs to have fewer.
constexpr std::int64_t kSmallestBlock = 1024, kSmallestPart = 4096;

/// The parameters of kernels/rows.py.
struct Tiling {
  std::int64_t threads = kThreads, rows = 1, parts = 1, grain = 1;
  std::int64_t chunk = kUsualShare * kMostThreads;

  std::int64_t shareOfThread(std::int64_t width) const {
    return ceilDiv(roundUp(ceilDiv(width, parts), grain) * rows, threads);
  }
};

std::int64_t powerOfTwoFrom(std::int64_t least) {
  return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(least));
}

/// Each row goes to as many lanes of a warp as divide it, so shuffles alone reduce it.
Tiling tileShortRows(std::int64_t width, std::int64_t run, bool isSmall) {
  constexpr std::int64_t kWarp = 32;
  const std::int64_t runs = width / run;
  std::int64_t lanes = std::min(powerOfTwoFrom(runs), kWarp);
  while (!isSmall && runs % lanes != 0 && lanes * run > kWarp &&
         ceilDiv(runs, lanes / 2) * run <= kLargeShare)
    lanes /= 2;
  const std::int64_t rows = kThreads / lanes, grain = lanes * run;
  const std::int64_t repeats = isSmall ? 1 : ceilDiv(kSmallestBlock, rows * roundUp(width, grain));
  return {.rows = rows * powerOfTwoFrom(repeats), .grain = grain};
}

/// `isSmall` says that the whole tensor cannot keep the memory busy. Its time is then one block's latency, so
/// blocks and threads take less each. That is all that the count of rows decides.
Tiling tile(std::int64_t width, bool isSmall, bool mayCluster, const Machine& machine) {
  const std::int64_t run = width < kRotatedWidth ? std::gcd(width, kRun) : kRun;
  if (isSmall ? width <= kSmallestBlock / 4 : width < kSmallestBlock)
    return tileShortRows(width, run, isSmall);

  const auto threadsFor = [&](std::int64_t columns, std::int64_t share) {
    return roundUp(ceilDiv(columns, share), machine.waveSize);
  };
  Tiling tiling;
  if (mayCluster && width > (isSmall ? kSmallestPart * 3 / 2 : kSmallestPart * 3)) {
    const std::int64_t part = isSmall ? kSmallestPart / 2 : kSmallestPart * 2;
    tiling.parts = std::min(powerOfTwoFrom(ceilDiv(width, part)), kMostParts);
    tiling.threads =
        std::clamp(threadsFor(ceilDiv(width, tiling.parts), kLargestShare), kThreads, kMostThreads / 2);
  } else if (isSmall) {
    tiling.threads = std::min(threadsFor(width, width > kRotatedWidth ? 2 * kRun : kRun), kMostThreads);
  } else if (width <= 2 * kSmallestPart) {
    // A last wave that would be mostly padding is left out, and the others take more.
    tiling.threads = threadsFor(std::max<std::int64_t>(width - kRun * machine.waveSize, 1), kUsualShare);
  } else {
    tiling.threads =
        std::min(threadsFor(width, width <= 3 * kSmallestPart ? kLargestShare : kUsualShare), kMostThreads);
  }
  tiling.grain = tiling.threads * run;
  return tiling;
}

/// The shape with as few dimensions as the strides allow, but at least two. The last one stays.
Shape mergedShape(const Operand& x) {
  Shape shape;
  std::int64_t stride = 0;
  for (int dimension = 0; dimension + 1 < x.rank(); ++dimension) {
    if (x.size(dimension) == 1)
      continue;
    if (!shape.empty() && stride == x.stride(dimension) * x.size(dimension))
      shape.back() *= x.size(dimension);
    else
      shape.push_back(x.size(dimension));
    stride = x.stride(dimension);
  }
  if (shape.empty() || x.elements() == 0)
    shape = {x.elements() / x.size(-1)};
  shape.push_back(x.size(-1));
  return shape;
}

/// A row of a transposed view has one element in each cache line. Transposing costs less than loading it so.
Operand withDenseRows(Recipe& recipe, const Operand& x) {
  if (x.hasDenseRows() || x.stride(-2) != 1 || x.size(-2) < kRun)
    return x;
  const Operand dense = recipe.temporary(x.shape, x.dtype);
  recipe.run({"copies", "transpose", {{"rank", x.rank()}, {"dtype", x.dtype}}}, {{"X", x.transposed()}},
             {dense});
  return dense;
}

void planRows(const Arguments& in, Recipe& recipe, Defines defines, Inputs inputs,
              bool addsResidual = false) {
  const std::string dtype = in.commonDtype(kFloats, {"x"});
  const Operand x = rowsOf(in, "x");
  for (const auto& [name, input] : inputs)
    if (const auto* vector = std::get_if<Operand>(&input))
      checkColumns(in, x, *vector);
  const std::int64_t width = x.size(-1);
  const Machine& machine = recipe.machine();
  const bool isSmall = x.elements() <= kSmallestPart * machine.processors;
  const bool isByHand = in.has("rows") || in.has("chunk") || in.has("threads") || in.has("parts");
  Tiling tiling = tile(width, isSmall, machine.hasClusters && !isByHand, machine);
  if (isByHand)
    tiling.grain = in.has("parts") ? kRun : 1;
  // Prefetched vectors take registers, and with them blocks, which only a small tensor can spare.
  if (const std::int64_t vectors = std::ssize(inputs) - inputs.count("eps"); vectors > 0)
    defines["prefetch"] = !isByHand && tiling.shareOfThread(width) * (isSmall ? 1 : vectors) <= kLargeShare &&
                          (isSmall || width % kRun == 0);

  const Shape shape = mergedShape(x);
  defines.insert({{"dtype", dtype},
                  {"rank", shape.size()},
                  {"width", width},
                  {"threads", tiling.threads},
                  {"chunk", tiling.chunk},
                  {"rows", tiling.rows},
                  {"parts", tiling.parts},
                  {"grain", tiling.grain}});
  inputs["X"] = withDenseRows(recipe, recipe.reshaped(x, shape));
  std::vector outputs{recipe.reshaped(recipe.result(x.shape, dtype), shape)};
  if (addsResidual) {
    const Operand residual = in.tensorLike("residual", x);
    defines["residual_type"] = in.commonDtype(kFloats, {"residual"});
    inputs["Residual"] = withDenseRows(recipe, recipe.reshaped(residual, shape));
    outputs.push_back(recipe.reshaped(recipe.result(x.shape, residual.dtype), shape));
  }
  recipe.run({.module = "rows",
              .kernel = addsResidual ? "add_norm" : in.operation(),
              .defines = in.overridden(defines),
              .fastMath = true},
             inputs, outputs);
}

void planSoftmax(const Arguments& in, Recipe& recipe) { planRows(in, recipe, {}, {}); }

template <bool AddsResidual>
void planRmsNorm(const Arguments& in, Recipe& recipe) {
  planRows(in, recipe, {{"weight_type", in.commonDtype(kFloats, {"weight"})}},
           {{"Weight", in.tensor("weight")}, {"eps", in.real("eps").value_or(kRmsNormEps)}}, AddsResidual);
}

template <bool AddsResidual>
void planLayerNorm(const Arguments& in, Recipe& recipe) {
  Defines defines{{"weight_type", in.commonDtype(kFloats, {"weight", "bias"})}};
  if (AddsResidual)
    defines["centers"] = true;
  planRows(in, recipe, defines,
           {{"Weight", in.tensor("weight")},
            {"Bias", in.tensor("bias")},
            {"eps", in.real("eps").value_or(kLayerNormEps)}},
           AddsResidual);
}

std::vector<Override> rowOverrides() { return {{"rows"}, {"chunk"}, {"threads"}, {"parts"}}; }

} // namespace

Operand rowsOf(const Arguments& in, std::string_view name) {
  Operand x = in.tensor(name);
  if (x.rank() == 0 || x.size(-1) == 0)
    refuse("{} needs rows of at least one element, but {}", in.operation(), x.describe());
  return x;
}

void checkColumns(const Arguments& in, const Operand& x, const Operand& vector) {
  if (vector.shape != Shape{x.size(-1)})
    refuse("{} needs one {} for each column, but {} and {}", in.operation(), vector.name, x.describe(),
           vector.describe());
}

Operand asMatrix(Recipe& recipe, const Operand& x) {
  const std::int64_t count = productOf(std::span(x.shape).first(std::max(x.rank() - 1, 0)));
  return withDenseRows(recipe, recipe.reshaped(x, {count, x.rank() == 0 ? 1 : x.size(-1)}));
}

Operation softmaxOperation() { return {"softmax", {"x"}, {}, rowOverrides(), planSoftmax}; }

Operation rmsNormOperation() {
  return {"rms_norm", {"x", "weight"}, {"eps"}, rowOverrides(), planRmsNorm<false>};
}

Operation layerNormOperation() {
  return {"layer_norm", {"x", "weight", "bias"}, {"eps"}, rowOverrides(), planLayerNorm<false>};
}

Operation addRmsNormOperation() {
  return {"add_rms_norm", {"x", "residual", "weight"}, {"eps"}, rowOverrides(), planRmsNorm<true>};
}

Operation addLayerNormOperation() {
  return {
      "add_layer_norm", {"x", "residual", "weight", "bias"}, {"eps"}, rowOverrides(), planLayerNorm<true>};
}

} // namespace tlc::ops
