#include "runtime/packing/Checks.h"

#include "runtime/packing/BlockFormats.h"
#include "tlc/Error.h"

#include "llvm/Support/MathExtras.h"

#include <cmath>

namespace tlc::packing {
namespace {

void checkBlockParts(const QuantizedOutline& weights, const BlockFormat& format) {
  if (weights.zeros || weights.order || weights.offsets || weights.interleaved || weights.groupLength)
    throw Error(fmt::format(
        "{} weights have no zeros, order, offsets or group length, and are not interleaved", format.name));
  checkOptions(format, weights.columns, {});
  expectType("codes", weights.codes, {"uint8"});
  expectType("scales", weights.scales, {"uint8"});
  expectMatrix("codes", weights.codes);
  const std::int64_t rows = weights.codes.shape[0], blocks = weights.columns / format.block;
  expectShape("codes", weights.codes, {rows, blocks * format.blockBytes()});
  expectShape("scales", weights.scales, {blocks, rows});
  if (weights.tensorScale) {
    expectType("the tensor scale", *weights.tensorScale, {"float32"});
    expectShape("the tensor scale", *weights.tensorScale, {rows});
  }
}

} // namespace

void checkParts(const QuantizedOutline& weights) {
  const BlockFormat* format = findBlockFormat(weights.dtype);
  if (weights.tensorScale && !(format && format->hasTensorScale()))
    throw Error(fmt::format("{} weights have no tensor scale", weights.dtype));
  if (format)
    return checkBlockParts(weights, *format);
  const PackedType type = PackedType::integer(weights.dtype);
  expectType("scales", weights.scales, kScaleTypes);
  expectMatrix("scales", weights.scales);
  groupLength(weights.columns, weights.scales.shape[0], weights.groupLength);
  expectType("codes", weights.codes, {weights.interleaved ? "int32" : type.carrier()});
  const std::int64_t length =
      weights.interleaved ? interleavedWords(weights.dtype, weights.columns) : type.bytesFor(weights.columns);
  expectShape("codes", weights.codes, {weights.scales.shape[1], length});
  if (weights.zeros) {
    expectType("zeros", *weights.zeros, {"int8"});
    expectShape("zeros", *weights.zeros, weights.scales.shape);
  }
  if (weights.offsets) {
    expectType("offsets", *weights.offsets, {weights.scales.dtype});
    expectShape("offsets", *weights.offsets, weights.scales.shape);
  }
  if (weights.order) {
    expectType("order", *weights.order, {"int32"});
    expectShape("order", *weights.order, {weights.columns});
  }
}

void checkIntegerOptions(std::string_view dtype, const QuantizeOptions& options) {
  if (options.roundUp)
    throw Error(fmt::format("only the MX formats round their scales up, not {}", dtype));
}

void checkUnquantized(const Outline& weights) {
  expectType("weights", weights, {"float16", "bfloat16", "float32", "float64"});
  expectMatrix("weights", weights);
}

std::int64_t interleavedWords(std::string_view dtype, std::int64_t columns) {
  constexpr std::int64_t kRunWords = 4, kRunBytes = 16;
  const PackedType type = PackedType::integer(dtype);
  if (type.bits() != 2 && type.bits() != 4)
    throw Error(fmt::format("only weights of 2 or 4 bits can be interleaved, not {}", dtype));
  return llvm::divideCeilSigned(type.bytesFor(columns), kRunBytes) * kRunWords;
}

std::int64_t lengthOfGroups(std::int64_t groupSize, std::int64_t columns) {
  if (groupSize == QuantizeOptions::kPerChannel || groupSize == QuantizeOptions::kPerTensor)
    return columns;
  if (groupSize <= 0 || columns % groupSize != 0)
    throw Error(fmt::format("the group size {} does not divide a row of {} weights", groupSize, columns));
  return groupSize;
}

std::string scaleTypeFor(const Outline& weights) {
  return weights.dtype == "float64" ? "float32" : weights.dtype;
}

void refuseWeight(std::int64_t index, std::int64_t columns, double weight) {
  // A GPU keeps no NaN's sign.
  throw Error(fmt::format("weights[{}, {}] is {}, which cannot be quantized", index / columns,
                          index % columns, std::isnan(weight) ? std::abs(weight) : weight));
}

void refuseScale(std::int64_t row, std::string_view scaleType) {
  throw Error(fmt::format("row {} of weights needs a scale beyond {}", row, scaleType));
}

void refuseOrder(std::int64_t index, std::int64_t column, std::int64_t columns) {
  throw Error(fmt::format("order[{}] is {}, but order must name each of the {} columns once", index, column,
                          columns));
}

} // namespace tlc::packing
