// Reads and checks the codes, scales and zero points that an op is given.
#include "ops/quantized/QuantizedWeights.h"

#include "runtime/packing/Checks.h"

#include "llvm/ADT/STLExtras.h"

namespace tlc::ops {
namespace {

constexpr std::string_view kBiasTypes[] = {"float16", "bfloat16", "float32", "float64"};

std::optional<Operand> optionalTensor(const Arguments& in, std::string_view name) {
  return in.has(name) ? std::optional(in.tensor(name)) : std::nullopt;
}

void expect(const Arguments& in, const std::optional<Operand>& part, Names dtypes, const Shape& shape) {
  if (part && (!llvm::is_contained(dtypes, part->dtype) || part->shape != shape))
    refuse("{}'s {} must be {} of shape {}, but it is {} of shape {}", in.operation(), part->name,
           fmt::join(dtypes, " or "), spell(shape), part->dtype, spell(part->shape));
}

void checkGroups(const Arguments& in, const QuantizedWeights& weights) {
  in.commonDtype(kFloats, {"quantized.scales"});
  const std::int64_t columns = weights.columns;
  if (weights.scales.rank() != 2 || weights.scales.size(0) == 0 || columns == 0)
    refuse("{} needs quantized.scales [groups, N] for {} columns, but they are {}", in.operation(), columns,
           spell(weights.scales.shape));
  const std::int64_t groups = weights.scales.size(0);
  if (!weights.groupLength && columns % groups != 0)
    refuse("{}'s {}, but no group size cuts {} columns into {} groups", in.operation(),
           weights.scales.describe(), columns, groups);
  if (const auto length = weights.groupLength; length && (*length < 1 || ceilDiv(columns, *length) != groups))
    refuse("{}'s quantized.group_length of {} does not cut {} columns into {} groups", in.operation(),
           *length, columns, groups);
}

void checkParts(const Arguments& in, const QuantizedWeights& weights) {
  if (weights.format || weights.tensorScale)
    return weights.checkOutline();
  if (!llvm::is_contained(kCodeTypes, weights.dtype))
    in.refuseValue("quantized.dtype", "an integer type of up to 8 bits");
  checkGroups(in, weights);
  const int bits = bitsOf(weights.dtype);
  const std::int64_t rows = weights.rows();
  if (weights.interleaved)
    expect(in, weights.codes, {"int32"}, weights.interleavedShape());
  else if (bits == 8)
    expect(in, weights.codes, {weights.dtype}, {rows, weights.columns});
  else
    expect(in, weights.codes, {"uint8", "int8"}, {rows, ceilDiv(weights.columns * bits, 8)});
  const Shape ofGroups = {weights.scales.size(0), rows};
  expect(in, weights.scales, {weights.scales.dtype}, ofGroups);
  expect(in, weights.zeros, {"int8"}, ofGroups);
  expect(in, weights.offsets, {weights.scales.dtype}, ofGroups);
  expect(in, weights.order, {"int32"}, {weights.columns});
}

} // namespace

QuantizedWeights::QuantizedWeights(const Arguments& in) {
  if (in.has("quantized") || !in.has("quantized.codes"))
    in.refuseValue("quantized", "what quantize or an importer gives");
  if (!in.has("quantized.dtype"))
    in.refuseValue("quantized.dtype", "a dtype");
  if (const auto* name = std::get_if<std::string_view>(&in["quantized.dtype"]))
    format = packing::findBlockFormat(*name);
  dtype = format ? std::string(format->name) : in.dtype("quantized.dtype", "");
  columns = in.integer("quantized.columns").value_or(-1);
  if (columns < 0 || columns > INT32_MAX)
    in.refuseValue("quantized.columns", "a size below 2**31");
  codes = in.tensor("quantized.codes");
  scales = in.tensor("quantized.scales");
  zeros = optionalTensor(in, "quantized.zeros");
  order = optionalTensor(in, "quantized.order");
  interleaved = in.flag("quantized.interleaved");
  offsets = optionalTensor(in, "quantized.offsets");
  groupLength = in.integer("quantized.group_length");
  if (groupLength > INT32_MAX)
    in.refuseValue("quantized.group_length", "below 2**31");
  tensorScale = optionalTensor(in, "quantized.tensor_scale");
}

void QuantizedWeights::checkOutline() const {
  const auto outline = [](const std::optional<Operand>& part) {
    return part ? std::optional(packing::Outline(part->shape, part->dtype)) : std::nullopt;
  };
  packing::checkParts({dtype, columns, *outline(codes), *outline(scales), outline(zeros), outline(order),
                       interleaved, outline(offsets), groupLength, outline(tensorScale)});
}

std::vector<std::string_view> QuantizedWeights::after(std::vector<std::string_view> others) {
  others.insert(others.end(),
                {"quantized", "quantized.dtype", "quantized.columns", "quantized.codes", "quantized.scales",
                 "quantized.zeros", "quantized.order", "quantized.interleaved", "quantized.offsets",
                 "quantized.group_length", "quantized.tensor_scale"});
  return others;
}

void QuantizedWeights::interleaveInto(Recipe& recipe, const Operand& words) const {
  recipe.run({"quantize", "interleave", {{"bits", bitsOf(dtype)}}},
             {{"Codes", *codes.viewedAs("uint8")}, {"columns", columns}}, {words});
}

Shape QuantizedWeights::interleavedShape() const {
  return {rows(), packing::interleavedWords(dtype, columns)};
}

QuantizedLayer::QuantizedLayer(const Arguments& in, Recipe& recipe, Names tokenTypes,
                               std::optional<std::int64_t> groups)
    : dtype(in.commonDtype(tokenTypes, {"x"})), weights(in), bias(optionalTensor(in, "bias")) {
  if (weights.codes.rank() != 2)
    refuse("{} needs a matrix of codes, but {}", in.operation(), weights.codes.describe());
  const Operand x = in.tensor("x");
  if (x.rank() == 0 || x.size(-1) != weights.columns)
    refuse("{}'s inner sizes differ: {} and the weights are {}", in.operation(), x.describe(),
           spell(Shape{weights.rows(), weights.columns}));
  checkParts(in, weights);
  const std::int64_t rows = weights.rows() / groups.value_or(1);
  if (groups && rows * *groups != weights.rows())
    refuse("{} has {} groups, which do not divide the weights' {} rows", in.operation(), *groups,
           weights.rows());
  expect(in, bias, kBiasTypes, groups ? Shape{*groups, rows} : Shape{rows});

  Shape shape(x.shape.begin(), x.shape.end() - 1);
  const std::int64_t count = productOf(shape);
  shape.push_back(rows);
  tokens = recipe.reshaped(x, {count, weights.columns});
  result = recipe.reshaped(recipe.result(shape, dtype), {count, rows});
}

} // namespace tlc::ops
