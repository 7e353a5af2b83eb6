// The plan of quantized_matmul: how the codes are decoded, and with it the tiles.
#include "ops/quantized/BlockFormats.h"
#include "ops/quantized/QuantizedTiles.h"
#include "ops/quantized/QuantizedWeights.h"

#include <numeric>

namespace tlc::ops {
namespace {

/// Of the ways in kernels/quantized.py.
enum class Decoding : std::uint8_t {
  Plain,    ///< From the codes as they are stored.
  Gathered, ///< From words, with the tokens put in their order first.
  ByWords,  ///< The same, but each group's sum is scaled, and not its weights.
};

struct Choice {
  Decoding decoding = Decoding::Plain;
  Product product;
  PackedPlan plan;
};

/// How many codes four words hold.
std::int64_t runOf(const QuantizedWeights& weights) { return 128 / bitsOf(weights.dtype); }

std::optional<Operand> wordsOf(const QuantizedWeights& weights) {
  const int bits = bitsOf(weights.dtype);
  return bits == 2 || bits == 4 ? weights.codes.viewedAs("int32") : std::nullopt;
}

/// The longest piece whose sum takes one scale.
int pieceByWords(const QuantizedWeights& weights) {
  return weights.groupSize() == weights.columns ? 128 : static_cast<int>(std::gcd(weights.groupSize(), 128));
}

/// Whether two weights at a time can be scaled in the tokens' type.
bool scalesInPairs(const QuantizedLayer& layer) {
  return layer.weights.scales.dtype == layer.dtype && !layer.weights.offsets;
}

std::vector<Decoding> decodingsOf(const Arguments& in, const QuantizedLayer& layer) {
  const QuantizedWeights& weights = layer.weights;
  const std::int64_t tokens = layer.tokens.size(0), run = runOf(weights);
  const bool takesWords = wordsOf(weights).has_value(),
             sumsByWords = takesWords && pieceByWords(weights) >= run;
  if (in.flag("by_words") && !sumsByWords)
    refuse("quantized_matmul's by_words needs codes of 2 or 4 bits, in rows of whole words and groups of 16 "
           "bytes");
  if (in.has("by_words") || overridesTiles(in))
    return {in.flag("by_words", sumsByWords && tokens <= kFewTokens) ? Decoding::ByWords : Decoding::Plain};
  std::vector<Decoding> decodings = {Decoding::Plain};
  // Each piece of a step has sums of its own, so short groups take too many registers.
  const bool beatsPairs = !weights.interleaved && pieceByWords(weights) == 128;
  if (sumsByWords && tokens <= kFewTokens && (beatsPairs || !scalesInPairs(layer)))
    decodings.push_back(Decoding::ByWords);
  else if (takesWords && !weights.interleaved && tokens <= kSomeTokens && weights.columns % run == 0 &&
           weights.groupSize() % run == 0)
    decodings.push_back(Decoding::Gathered);
  return decodings;
}

/// Fitted on an H100, whose integer and 16-bit instructions take two turns each.
double operationsToDecode(const QuantizedLayer& layer, Decoding decoding) {
  constexpr double kFromWords = 5, kFromBytes = 8, kInFloat32 = 3;
  if (decoding == Decoding::ByWords)
    return kFromWords;
  return (decoding == Decoding::Gathered || layer.weights.interleaved ? kFromWords : kFromBytes) +
         (scalesInPairs(layer) ? 0 : kInFloat32);
}

Choice choose(const Arguments& in, const QuantizedLayer& layer, bool onlyLargest, const Machine& machine) {
  constexpr double kGatherCycles = 600;
  const QuantizedWeights& weights = layer.weights;
  std::vector<Choice> choices;
  for (const Decoding decoding : decodingsOf(in, layer)) {
    const Product product{.m = classOfTokens(layer.tokens.size(0)),
                          .n = weights.rows(),
                          .k = weights.columns,
                          .codeBits = bitsOf(weights.dtype),
                          .decoding = operationsToDecode(layer, decoding)};
    const std::vector<Tile> tiles = packedTiles(product, machine);
    PackedPlan plan =
        choosePackedPlan(product, llvm::ArrayRef(tiles).take_back(onlyLargest ? 1 : tiles.size()), machine);
    if (decoding != Decoding::Plain && !weights.order)
      plan.cycles +=
          kGatherCycles + kExtraLaunchCycles +
          4.0 * static_cast<double>(product.m * product.k) / (machine.rates.memoryBytes * machine.processors);
    if (decoding == Decoding::ByWords)
      plan.piece = pieceByWords(weights);
    choices.push_back({decoding, product, plan});
  }
  Choice best = std::ranges::min(choices, {}, [](const Choice& choice) { return choice.plan.cycles; });
  if (best.decoding != Decoding::Plain || weights.interleaved)
    cutByWarps(best.product, machine, best.plan);
  best.product.m = layer.tokens.size(0);
  return best;
}

/// Reading plain codes a byte at a time takes 6% from wgmma, which needs most of shared memory's rate. On an
/// H100, interleaving a copy of them costs as much as about 125 more tokens.
bool repaysInterleaving(const QuantizedLayer& layer, const Machine& machine) {
  constexpr std::int64_t kManyTokens = 3072, kLargestTile = std::int64_t{256} * 128;
  const int bits = bitsOf(layer.weights.dtype);
  return machine.hasAsyncProducts && !layer.weights.interleaved && (bits == 2 || bits == 4) &&
         layer.tokens.size(0) >= kManyTokens &&
         layer.result.elements() >= 2 * kLargestTile * machine.processors;
}

void plan(const Arguments& in, Recipe& recipe) {
  QuantizedLayer layer(in, recipe, kHalves);
  QuantizedWeights& weights = layer.weights;
  if (weights.format)
    return planBlockLayer(in, layer, std::nullopt, recipe);
  if (layer.result.elements() == 0)
    return;
  const bool interleaves =
      repaysInterleaving(layer, recipe.machine()) && !overridesTiles(in) && !in.has("by_words");
  if (interleaves) {
    const Operand words = recipe.temporary(weights.interleavedShape(), "int32");
    weights.interleaveInto(recipe, words);
    weights.codes = words;
    weights.interleaved = true;
  }
  // A copy takes only the largest tile, so it adds three programs to a layer's.
  const auto [decoding, product, tiles] = choose(in, layer, /*onlyLargest=*/interleaves, recipe.machine());
  const Defines defines{{"groups", weights.scales.size(0)},
                        {"group_length", weights.groupLength ? Literal(*weights.groupLength) : Literal()},
                        {"dtype", layer.dtype},
                        {"code_type", weights.dtype},
                        {"scale_type", weights.scales.dtype},
                        {"bias_type", layer.bias ? Literal(layer.bias->dtype) : Literal()},
                        {"zero_point", weights.zeros.has_value()},
                        {"has_offsets", weights.offsets.has_value()},
                        {"reordered", weights.order.has_value()},
                        {"interleaved", weights.interleaved},
                        {"gathered", decoding == Decoding::Gathered},
                        {"by_words", decoding == Decoding::ByWords}};
  Inputs inputs{{"X", layer.tokens},
                {"Codes", decoding == Decoding::Plain ? weights.codes : *wordsOf(weights)},
                {"Scales", weights.scales},
                {"Zeros", weights.zeros ? *weights.zeros : recipe.temporary({0, product.n}, "int8")},
                {"Order", weights.order ? *weights.order : recipe.temporary({0}, "int32")},
                {"one", std::int64_t{1}}};
  if (weights.offsets)
    inputs["Offsets"] = *weights.offsets;
  if (layer.bias)
    inputs["Bias"] = *layer.bias;
  runPacked(in, recipe, product, tiles, {"quantized", "quantized_matmul", defines}, inputs, layer.result);
}

} // namespace

Operation quantizedMatmulOperation() {
  return {"quantized_matmul", QuantizedWeights::after({"x"}), {"bias"}, packedOverrides(), plan};
}

} // namespace tlc::ops
