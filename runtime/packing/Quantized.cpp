// What a quantized matrix means, in either order of its codes.
#include "tlc/Quantized.h"

#include "runtime/packing/BlockFormats.h"
#include "runtime/packing/Checks.h"

namespace tlc {
namespace {

using packing::PackedType;
using packing::rowOf;

// In a matrix instruction four threads share a row, and take pairs of its columns in turn. Interleaving gives
// each of them a word that it alone needs, out of every four, with the two codes of a pair 16 bits apart.
constexpr std::int64_t kThreads = 4;
constexpr std::int64_t kPair = 2;
constexpr std::int64_t kWordBytes = 4;

std::int64_t interleavedPlace(std::int64_t column, int bits) {
  const std::int64_t perWord = kWordBytes * 8 / bits;
  const std::int64_t inRun = column % (kThreads * perWord);
  const std::int64_t pair = inRun / kPair;
  return column - inRun + pair % kThreads * perWord + column % kPair * (perWord / kPair) + pair / kThreads;
}

std::int64_t lengthOfGroups(const Quantized& weights) {
  return packing::groupLength(weights.columns, weights.scales.shape()[0], weights.groupLength);
}

void checkOrder(const Array& order, std::int64_t columns) {
  std::vector<bool> isTaken(columns);
  for (std::int64_t index = 0; index < columns; ++index) {
    const auto column = static_cast<std::int64_t>(order.at(index));
    if (column < 0 || column >= columns || isTaken[column])
      packing::refuseOrder(index, column, columns);
    isTaken[column] = true;
  }
}

} // namespace

void validate(const Quantized& weights) {
  packing::checkParts({weights.dtype, weights.columns, weights.codes, weights.scales, weights.zeros,
                       weights.order, weights.interleaved, weights.offsets, weights.groupLength,
                       weights.tensorScale});
  if (weights.order)
    checkOrder(*weights.order, weights.columns);
}

Array dequantize(const Quantized& weights) {
  validate(weights);
  if (const packing::BlockFormat* format = packing::findBlockFormat(weights.dtype))
    return packing::dequantizeBlocks(weights, *format);
  const PackedType type = PackedType::integer(weights.dtype);
  const std::int64_t rows = weights.codes.shape()[0];
  const std::int64_t length = lengthOfGroups(weights);
  Array result({rows, weights.columns}, "float32");
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::byte* codes = rowOf(weights.codes, row);
    for (std::int64_t first = 0; first < weights.columns; first += length) {
      const std::int64_t group = first / length * rows + row;
      const double scale = weights.scales.at(group);
      const double zero = weights.zeros ? weights.zeros->at(group) : type.middle();
      // Adding -0.0 changes no number, not even a zero's sign.
      const double offset = weights.offsets ? weights.offsets->at(group) : -0.0;
      for (std::int64_t k = first; k < std::min(first + length, weights.columns); ++k) {
        const unsigned code = type.read(codes, weights.interleaved ? interleavedPlace(k, type.bits()) : k);
        const std::int64_t column = weights.order ? static_cast<std::int64_t>(weights.order->at(k)) : k;
        result.set(row * weights.columns + column, (type.valueOf(code) - zero) * scale + offset);
      }
    }
  }
  return result;
}

Quantized interleave(Quantized weights) {
  validate(weights);
  if (weights.interleaved || packing::findBlockFormat(weights.dtype))
    return weights;
  const PackedType type = PackedType::integer(weights.dtype);
  const std::int64_t rows = weights.codes.shape()[0];
  Array words({rows, packing::interleavedWords(weights.dtype, weights.columns)}, "int32");
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::byte* from = rowOf(weights.codes, row);
    std::byte* to = rowOf(words, row);
    for (std::int64_t column = 0; column < weights.columns; ++column)
      type.write(to, interleavedPlace(column, type.bits()), type.read(from, column));
  }
  weights.codes = std::move(words);
  weights.interleaved = true;
  return weights;
}

} // namespace tlc
