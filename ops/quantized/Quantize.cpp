// The plans of quantize, ternarize and interleave, which share their checks with the host's code.
#include "ops/quantized/BlockFormats.h"
#include "runtime/packing/Checks.h"
#include "tlc/Quantized.h"

namespace tlc::ops {
namespace {

/// As in kernels/quantize.py.
constexpr std::int64_t kNoFault = std::int64_t{1} << 62;

packing::Outline outlineOf(const Operand& operand) { return {operand.shape, operand.dtype}; }

/// The temporary in which a kernel says what it could not quantize.
Operand watchFaults(Recipe& recipe, const Operand& w) {
  Operand faults = recipe.temporary({3}, "int64");
  recipe.verifyAll(faults, [columns = w.size(1), scaleType = packing::scaleTypeFor(outlineOf(w))](
                               std::span<const std::int64_t> found) {
    if (found[0] != kNoFault)
      packing::refuseWeight(found[0], columns, std::bit_cast<double>(found[2]));
    if (found[1] != kNoFault)
      packing::refuseScale(found[1], scaleType);
  });
  return faults;
}

std::int64_t groupSizeOf(const Arguments& in) {
  const Value& value = in["group_size"];
  if (const auto* text = std::get_if<std::string_view>(&value);
      text && (*text == "channel" || *text == "tensor"))
    return *text == "channel" ? QuantizeOptions::kPerChannel : QuantizeOptions::kPerTensor;
  const auto* size = std::get_if<std::int64_t>(&value);
  if (in.has("group_size") && (!size || *size <= 0))
    in.refuseValue("group_size", "a positive number, 'channel' or 'tensor'");
  return size ? *size : QuantizeOptions().groupSize;
}

void planQuantize(const Arguments& in, Recipe& recipe) {
  const std::int64_t groupSize = groupSizeOf(in);
  if (!in.has("dtype"))
    in.refuseValue("dtype", "the type of the codes");
  const Operand w = in.tensor("w");
  const QuantizeOptions options{groupSize, in.flag("zero_point"), in.flag("round_up")};
  if (const packing::BlockFormat* format = packing::findBlockFormat(in.text("dtype"))) {
    packing::checkUnquantized(outlineOf(w));
    packing::checkOptions(*format, w.size(1), options);
    return planQuantizeWeights(w, *format, options.roundUp, watchFaults(recipe, w), recipe);
  }
  const packing::PackedType type = packing::PackedType::integer(in.text("dtype"));
  packing::checkIntegerOptions(in.text("dtype"), options);
  packing::checkUnquantized(outlineOf(w));
  const std::int64_t rows = w.size(0), groups = w.size(1) / packing::lengthOfGroups(groupSize, w.size(1));
  const std::string scaleType = packing::scaleTypeFor(outlineOf(w));
  const bool zeroPoint = options.zeroPoint;
  const auto ofGroups = [&](bool exists, std::string_view dtype) {
    return exists ? recipe.result({groups, rows}, dtype) : recipe.temporary({0, rows}, dtype);
  };
  const Defines defines{{"code_type", in.text("dtype")},
                        {"group_size", groupSize > 0 ? Literal(groupSize) : Literal()},
                        {"per_tensor", groupSize == QuantizeOptions::kPerTensor},
                        {"zero_point", zeroPoint},
                        {"dtype", w.dtype}};
  recipe.run({"quantize", "quantize", defines}, {{"W", w}},
             {recipe.result({rows, type.bytesFor(w.size(1))}, type.carrier()), ofGroups(true, scaleType),
              ofGroups(zeroPoint, "int8"), ofGroups(type.bits() == 1, scaleType), watchFaults(recipe, w)});
}

void planTernarize(const Arguments& in, Recipe& recipe) {
  const Operand w = in.tensor("w");
  packing::checkUnquantized(outlineOf(w));
  recipe.run({"quantize", "ternarize", {{"dtype", w.dtype}}}, {{"W", w}},
             {recipe.result({w.size(0), ceilDiv(w.size(1), 4)}, "uint8"),
              recipe.result({1, w.size(0)}, "float32"), watchFaults(recipe, w)});
}

void planInterleave(const Arguments& in, Recipe& recipe) {
  const QuantizedWeights weights(in);
  weights.checkOutline();
  if (weights.format)
    in.refuseValue("quantized.dtype", "an integer type; block-scaled weights need no interleaving");
  if (weights.interleaved)
    in.refuseValue("quantized.interleaved", "False");
  weights.interleaveInto(recipe, recipe.result(weights.interleavedShape(), "int32"));
  if (!weights.order)
    return;
  const Operand faults = recipe.temporary({2}, "int64");
  recipe.run({"quantize", "check_order"}, {{"Order", *weights.order}}, {faults});
  recipe.verifyAll(faults, [columns = weights.columns](std::span<const std::int64_t> found) {
    if (found[0] != kNoFault)
      packing::refuseOrder(found[0], found[1], columns);
  });
}

} // namespace

Operation quantizeOperation() {
  return {"quantize", {"w", "dtype"}, {"group_size", "zero_point", "round_up"}, {}, planQuantize};
}

Operation ternarizeOperation() { return {"ternarize", {"w"}, {}, {}, planTernarize}; }

Operation interleaveOperation() {
  return {"interleave", QuantizedWeights::after({}), {}, {}, planInterleave};
}

} // namespace tlc::ops
