// The plans of int_matmul and bitnet_linear, which multiply integers exactly.
#include "ops/quantized/QuantizedTiles.h"
#include "ops/quantized/QuantizedWeights.h"

#include "llvm/ADT/STLExtras.h"

namespace tlc::ops {
namespace {

/// By words, the sums are of codes that are shifted to the top of a byte, and they must fit in int32.
constexpr std::int64_t kLongestByWords = std::int64_t{1} << 16;
/// To decode a weight.
constexpr double kOperationsByWords = 1.5, kOperationsByBytes = 4;

struct Factors {
  std::int64_t tokens = 0;
  int tokenBits = 0;
  Operand codes;
  int codeBits = 0;
  std::int64_t columns = 0;
};

/// Adds the product's step, which takes the codes as W.
void multiply(const Arguments& in, Recipe& recipe, const Factors& factors, KernelChoice choice, Inputs inputs,
              const Operand& result) {
  if (result.elements() == 0)
    return;
  const Machine machine = recipe.machine().forProducts("int8");
  const bool takesWords =
      llvm::is_contained({1, 2, 4}, factors.codeBits) && factors.columns <= kLongestByWords;
  const std::optional<Operand> words = takesWords ? factors.codes.viewedAs("int32") : std::nullopt;
  const bool hasNibbles = std::max(factors.tokenBits, factors.codeBits) <= 4 && machine.multiplies("int4");
  const std::int64_t mostByWords = overridesTiles(in) || hasNibbles ? kFewTokens : kSomeTokens;
  const bool byWords = in.flag("by_words", words && factors.tokens <= mostByWords);
  if (byWords && !words)
    refuse("{}'s by_words needs codes of 1, 2 or 4 bits, in rows of whole words and of up to {} columns",
           in.operation(), kLongestByWords);
  choice.defines.insert(
      {{"by_words", byWords}, {"widen", in.flag("widen", factors.tokenBits < 8 && !hasNibbles)}});
  inputs["W"] = byWords ? *words : factors.codes;

  Product product{.m = classOfTokens(factors.tokens),
                  .n = factors.codes.size(0),
                  .k = factors.columns,
                  .bits = 8,
                  .resultBits = bitsOf(result.dtype),
                  .codeBits = factors.codeBits,
                  .decoding = byWords ? kOperationsByWords : kOperationsByBytes};
  const PackedPlan plan = choosePackedPlan(product, packedTiles(product, machine), machine);
  product.m = factors.tokens;
  runPacked(in, recipe, product, plan, choice, inputs, result);
}

/// The type of the elements that a matrix of bytes holds.
std::string packedType(const Arguments& in, std::string_view matrix) {
  const std::string name = fmt::format("{}_dtype", matrix);
  const auto* text = std::get_if<std::string_view>(&in[name]);
  if (!text || !llvm::is_contained(kCodeTypes, *text))
    refuse("int_matmul needs integers of up to 8 bits, but {} is {}", name,
           text ? std::string(*text) : spell(in[name]));
  in.commonDtype({*text == "int8" ? "int8" : "uint8"}, {matrix});
  if (in.tensor(matrix).rank() != 2)
    refuse("int_matmul needs matrices, but {}", in.tensor(matrix).describe());
  return std::string(*text);
}

void planProduct(const Arguments& in, Recipe& recipe) {
  const std::string aType = packedType(in, "a"), wType = packedType(in, "w");
  const Operand a = in.tensor("a"), w = in.tensor("w");
  const int aBits = bitsOf(aType), wBits = bitsOf(wType);
  if (const std::int64_t given = in.integer("k").value_or(0); given < 0 || given > INT32_MAX)
    in.refuseValue("k", "a size below 2**31");
  const std::int64_t k = in.integer("k").value_or(std::min(a.size(1) * 8 / aBits, w.size(1) * 8 / wBits));
  const std::int64_t aBytes = ceilDiv(k * aBits, 8), wBytes = ceilDiv(k * wBits, 8);
  if (aBytes != a.size(1) || wBytes != w.size(1))
    refuse(
        "int_matmul's packed lengths do not agree: rows of {} elements take {} bytes as {} and {} as {}, but "
        "those of a have {} and those of w {}",
        k, aBytes, aType, wBytes, wType, a.size(1), w.size(1));
  multiply(in, recipe, {a.size(0), aBits, w, wBits, k},
           {"integer", "int_matmul", {{"a_type", aType}, {"w_type", wType}}}, {{"A", a}},
           recipe.result({a.size(0), w.size(0)}, "int32"));
}

void planBitnet(const Arguments& in, Recipe& recipe) {
  const QuantizedLayer layer(in, recipe, kFloats);
  const QuantizedWeights& weights = layer.weights;
  const std::int64_t bits = in.integer("activation_bits").value_or(8);
  if (bits != 4 && bits != 8)
    in.refuseValue("activation_bits", "8 or 4");
  if (weights.interleaved || weights.zeros || weights.order || weights.offsets ||
      (weights.dtype != "int2" && weights.dtype != "int4") || weights.groupSize() != weights.columns)
    refuse(
        "bitnet_linear needs int2 or int4 weights as its quantized, with one scale a row, no zero points or "
        "offsets and their plain order, as ternarize and from_bitnet give");
  const Operand bias = layer.bias ? *layer.bias : recipe.temporary({0}, layer.dtype);
  const Defines defines{{"dtype", layer.dtype},
                        {"code_type", weights.dtype},
                        {"scale_type", weights.scales.dtype},
                        {"has_bias", layer.bias.has_value()},
                        {"bias_type", bias.dtype},
                        {"bits", bits}};
  multiply(
      in, recipe,
      {layer.tokens.size(0), static_cast<int>(bits), weights.codes, bitsOf(weights.dtype), weights.columns},
      {"integer", "bitnet_linear", defines},
      {{"X", layer.tokens}, {"Scales", weights.scales}, {"Bias", bias}}, layer.result);
}

} // namespace

Operation intMatmulOperation() {
  return {"int_matmul",
          {"a", "w", "a_dtype", "w_dtype"},
          {"k"},
          packedOverrides({{"widen", Override::Kind::Flag}}),
          planProduct};
}

Operation bitnetLinearOperation() {
  return {"bitnet_linear",
          QuantizedWeights::after({"x"}),
          {"bias", "activation_bits"},
          packedOverrides({{"widen", Override::Kind::Flag}}),
          planBitnet};
}

} // namespace tlc::ops
