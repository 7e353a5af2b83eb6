// The three passes of convolution: which layout their kernels get, and which kernel runs.
#include "ops/convolution/Convolution.h"

#include "ops/products/Matmul.h"
#include "ops/products/ProductTypes.h"

#include <numeric>

namespace tlc::ops {
namespace {

using Pass = Convolution::Pass;

constexpr std::int64_t kMostParts = 1024; ///< As in kernels/splits.py.

/// No kernel loads an operand fast whose pixels, not its channels, are neighbours. It is transposed first,
/// which is cheap beside a convolution. `rank` dimensions of pixels follow the first.
Operand channelsLast(const Operand& operand, int rank, Recipe& recipe) {
  if (operand.hasDenseRows() || operand.elements() == 0)
    return operand;
  const std::int64_t pixels = productOf(std::span(operand.shape).subspan(1, rank));
  const std::int64_t channels = productOf(std::span(operand.shape).subspan(1 + rank));
  const std::optional<Operand> matrices = operand.viewed({operand.size(0), pixels, channels});
  std::vector<int> order(operand.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 1 + rank, order.end());
  const Operand planes = matrices
                             ? matrices->transposed()
                             : recipe.reshaped(operand.permuted(order), {operand.size(0), channels, pixels});

  constexpr std::int64_t kSide = 64, kFewChannels = 8;
  // Filters have few pixels, and a first layer few channels.
  const std::int64_t columns = channels < kSide ? kSide * kSide / powerOfTwoFrom(channels)
                               : pixels <= 16   ? 16
                                                : kSide;
  const std::int64_t rows = channels < kFewChannels ? channels : kSide * kSide / columns;
  const Operand copy = recipe.temporary(operand.shape, operand.dtype);
  recipe.run({"copies",
              "transpose",
              {{"rank", 3}, {"block_M", rows}, {"block_N", columns}, {"dtype", operand.dtype}}},
             {{"X", planes}}, {recipe.reshaped(copy, {operand.size(0), pixels, channels})});
  return copy;
}

/// An image with a dimension for its groups loses it, where the strides allow.
void mergeGroups(Operand& image, const Convolution& conv) {
  Shape shape(image.shape.begin(), image.shape.begin() + 1 + conv.rank());
  shape.push_back(productOf(std::span(image.shape).subspan(shape.size())));
  image = image.viewed(shape).value_or(image);
}

/// Where windows tile a row, as in a layer that cuts an image into patches, each is one pixel with more
/// channels.
void foldWidth(Convolution& conv) {
  const std::int64_t taps = conv.kernel.back();
  if (conv.groups > 1 || !conv.hasMergedGroups() || conv.stride.back() != taps ||
      conv.span(conv.rank() - 1) != taps || conv.before.back() + conv.after.back() > 0 ||
      conv.space.back() % taps != 0)
    return;
  const auto folded = [&](const Operand& operand) {
    Shape shape = operand.shape;
    shape[conv.rank()] /= taps;
    shape.back() *= taps;
    return operand.viewed(shape);
  };
  if (const std::optional<Operand> x = folded(conv.x), w = folded(conv.w); x && w) {
    conv.x = *x, conv.w = *w;
    conv.channels *= taps;
    conv.space.back() /= taps;
    conv.kernel.back() = conv.stride.back() = 1;
  }
}

/// A filter of one tap that visits every pixel is a plain product. Where few and long tiles decide its time,
/// matmul's finer choice of them is worth its further programs.
bool planPointwise(const Convolution& conv, const Arguments& in, Recipe& recipe) {
  constexpr std::int64_t kFewestChannels = 256, kMostPixels = 16384;
  const std::int64_t pixels = conv.batch * productOf(conv.space);
  if (conv.groups > 1 || conv.taps() * productOf(conv.stride) > 1 || conv.space != conv.places ||
      std::min(conv.channels, conv.filters) < kFewestChannels || pixels > kMostPixels)
    return false;
  const std::optional<Operand> x = conv.x.viewed({pixels, conv.channels}),
                               y = conv.y.viewed({pixels, conv.filters});
  if (!x || !y)
    return false;
  const Operand w = recipe.reshaped(conv.w, {conv.filters, conv.channels});
  if (conv.pass == Pass::Forward)
    planMatmul(*x, w.transposed(), *y, in, recipe);
  else if (conv.pass == Pass::BackwardData)
    planMatmul(*y, w, *x, in, recipe);
  else
    planMatmul(y->transposed(), *x, w, in, recipe);
  return true;
}

template <Pass kPass>
void plan(const Arguments& in, Recipe& recipe) {
  in.flag("deterministic");
  Convolution conv = Convolution::of(kPass, in, recipe);
  if (const std::int64_t bundle = in.integer("bundle").value_or(1); conv.groups % bundle != 0)
    refuse("{}'s bundle must divide its {} groups, but it is {}", in.operation(), conv.groups, bundle);
  if (conv.result().elements() == 0)
    return;
  for (Operand* operand : {&conv.x, &conv.w, &conv.y})
    *operand = channelsLast(*operand, conv.rank(), recipe);
  mergeGroups(conv.x, conv), mergeGroups(conv.y, conv);

  const bool asksForProducts = llvm::any_of(Names{"block_M", "block_N", "block_K", "bundle"},
                                            [&](std::string_view name) { return in.has(name); });
  if (!asksForProducts && conv.batch > 0 && (planStencil(conv, in, recipe) || planStem(conv, in, recipe)))
    return;
  foldWidth(conv);
  if (!planPointwise(conv, in, recipe))
    planImplicitGemm(conv, in, recipe);
}

template <Pass kPass>
Operation operationOf(std::string_view name, std::vector<std::string_view> operands) {
  using enum Override::Kind;
  operands.emplace_back("out_type");
  std::vector<std::string_view> options = {"stride", "padding", "dilation", "groups", "out_dtype"};
  if (kPass == Pass::BackwardWeight)
    options.emplace_back("deterministic");
  return {name, operands, options,
          productOverrides({{"bundle"}, {"splits"}, {"unit"}, {"lanes"}, {"cell", Sizes}, {"cells", Sizes}}),
          plan<kPass>};
}

} // namespace

std::int64_t partsOf(const Arguments& in, std::int64_t planned) {
  return std::clamp<std::int64_t>(in.integer("splits").value_or(planned), 1, kMostParts);
}

void runInParts(const Convolution& conv, KernelChoice choice, const Inputs& inputs, std::int64_t parts,
                Shape shape, Recipe& recipe, bool atomically) {
  const Operand& result = conv.result();
  const std::int64_t left = atomically ? 1 : parts;
  shape.insert(shape.begin(), left);
  if (parts == 1)
    return recipe.run(choice, inputs, {recipe.reshaped(result, shape)});
  const Operand sums = recipe.temporary(shape, isInteger(conv.dtype()) ? "int32" : "float32");
  choice.defines["out_type"] = sums.dtype;
  recipe.run(choice, inputs, {sums});
  const std::int64_t most = left <= 8    ? 8
                            : left <= 32 ? 32
                                         : roundUp(left, 160); // Few programs serve all counts.
  recipe.run({"splits", "total", {{"most", most}, {"dtype", sums.dtype}, {"out_type", result.dtype}}},
             {{"Parts", recipe.reshaped(sums, {left, result.elements()})}},
             {recipe.reshaped(result, {result.elements()})});
}

Operation convOperation() { return operationOf<Pass::Forward>("conv", {"x", "w"}); }

Operation convBackwardDataOperation() {
  return operationOf<Pass::BackwardData>("conv_backward_data", {"dy", "w", "input_shape"});
}

Operation convBackwardWeightOperation() {
  return operationOf<Pass::BackwardWeight>("conv_backward_weight", {"dy", "x", "filter_shape"});
}

} // namespace tlc::ops
