// Chooses scales and codes for a matrix of floats. kernels/quantize.py must give the same bytes.
#include "runtime/packing/BlockFormats.h"
#include "runtime/packing/Checks.h"
#include "tlc/Quantized.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <algorithm>
#include <cmath>

namespace tlc {
namespace {

using packing::PackedType;

/// BitNet's own floor.
constexpr double kLeastMeanMagnitude = 1e-5;

/// The positive numbers that a type of scales holds.
struct Limits {
  double least;
  double greatest;
};

Limits limitsOf(std::string_view dtype) {
  return dtype == "float16"    ? Limits{0x1p-24, 0x1.ffcp15}
         : dtype == "bfloat16" ? Limits{0x1p-133, 0x1.fep127}
                               : Limits{0x1p-149, 0x1.fffffep127};
}

/// The weights that share a scale: a run of the matrix's elements.
struct Group {
  const Array* weights;
  std::int64_t first;
  std::int64_t count;

  auto values() const {
    return llvm::map_range(llvm::seq(first, first + count),
                           [this](std::int64_t at) { return weights->at(at); });
  }

  /// Each row is summed by itself first, as kernels/quantize.py does it.
  double sum(llvm::function_ref<double(double)> termOf) const {
    const std::int64_t length = std::min(count, weights->shape()[1]);
    double total = 0;
    for (std::int64_t start = first; start < first + count; start += length) {
      const Group row{weights, start, length};
      double ofRow = 0;
      for (const double weight : row.values())
        ofRow += termOf(weight);
      total += ofRow;
    }
    return total;
  }
};

/// The values that a group's codes stand for, before they are rounded to the scales' type.
struct Levels {
  double span;  ///< From the lowest to the highest.
  double least; ///< The lowest.
};

/// The levels always include 0, so that a zero weight stays exactly that.
Levels coveringLevels(const Group& group, bool zeroPoint) {
  double least = 0;
  double greatest = 0;
  for (const double weight : group.values()) {
    least = std::min(least, weight);
    greatest = std::max(greatest, weight);
  }
  return {zeroPoint ? greatest - least : 2 * std::max(greatest, -least), least};
}

/// Two levels at the ends of the range would be far from nearly every weight, so these are means.
Levels binaryLevels(const Group& group, bool zeroPoint) {
  const auto count = static_cast<double>(group.count);
  const double mean = group.sum([&](double weight) { return zeroPoint ? weight : std::abs(weight); }) / count;
  if (!zeroPoint)
    return {2 * mean, -mean};
  const double above = group.sum([&](double weight) { return weight > mean ? 1.0 : 0.0; });
  // Of the weights above the mean. Those below fall short by as much.
  const double excess = group.sum([&](double weight) { return std::max(weight - mean, 0.0); });
  const double least = mean - excess / std::max(count - above, 1.0);
  return {mean + excess / std::max(above, 1.0) - least, least};
}

void checkWeights(const Array& weights) {
  packing::checkUnquantized(weights);
  for (std::int64_t index = 0, size = weights.size(); index < size; ++index)
    if (!std::isfinite(static_cast<float>(weights.at(index))))
      packing::refuseWeight(index, weights.shape()[1], weights.at(index));
}

double nearest(double value, int lowest, int highest) {
  return std::clamp<double>(std::nearbyint(value), lowest, highest);
}

/// Gives the scale as it is stored, for which the codes are then chosen.
double storeScale(Array& scales, std::int64_t place, double span, int steps, const Limits& limits) {
  scales.set(place, std::max(span / steps, limits.least));
  // A subnormal scale has few digits. Rounding it down may cut no more than a step off each end of the span.
  if (scales.at(place) * (steps + 2) < span)
    scales.set(place, scales.at(place) + limits.least);
  if (std::isinf(scales.at(place)))
    packing::refuseScale(place % scales.shape()[1], scales.dtype());
  return scales.at(place);
}

} // namespace

Quantized quantize(const Array& weights, std::string_view dtype, const QuantizeOptions& options) {
  if (const packing::BlockFormat* format = packing::findBlockFormat(dtype)) {
    checkWeights(weights);
    return packing::quantizeBlocks(weights, *format, options);
  }
  const PackedType type = PackedType::integer(dtype);
  packing::checkIntegerOptions(dtype, options);
  checkWeights(weights);
  const std::int64_t rows = weights.shape()[0];
  const std::int64_t columns = weights.shape()[1];
  const std::int64_t length = packing::lengthOfGroups(options.groupSize, columns);
  const Shape ofGroups = {columns / length, rows};
  const bool isBinary = type.bits() == 1;
  Quantized result{.dtype = std::string(dtype),
                   .columns = columns,
                   .codes = Array({rows, type.bytesFor(columns)}, type.carrier()),
                   .scales = Array(ofGroups, packing::scaleTypeFor(weights))};
  if (options.zeroPoint)
    result.zeros = Array(ofGroups, "int8");
  if (isBinary)
    result.offsets = result.scales;
  const Limits limits = limitsOf(result.scales.dtype());
  const auto levelsOf = isBinary ? binaryLevels : coveringLevels;
  const bool isPerTensor = options.groupSize == QuantizeOptions::kPerTensor;
  const Levels whole = isPerTensor ? levelsOf({&weights, 0, weights.size()}, options.zeroPoint) : Levels();

  for (std::int64_t row = 0; row < rows; ++row) {
    std::byte* codes = packing::rowOf(result.codes, row);
    for (std::int64_t first = 0; first < columns; first += length) {
      const Levels levels =
          isPerTensor ? whole : levelsOf({&weights, row * columns + first, length}, options.zeroPoint);
      const std::int64_t place = first / length * rows + row;
      const double scale =
          storeScale(result.scales, place, levels.span, type.highest() - type.lowest(), limits);
      double zero = type.middle();
      if (result.zeros) {
        const double steps = isBinary ? 0 : std::nearbyint(levels.least / scale);
        zero = nearest(type.lowest() - steps, type.lowest(), type.highest());
        result.zeros->set(place, zero);
      }
      double offset = 0;
      if (result.offsets) {
        result.offsets->set(place, levels.least + zero * levels.span);
        offset = result.offsets->at(place);
      }
      // Near the end of the type's range, the nearest code may stand for an infinity.
      const double mostSteps = std::floor(limits.greatest / scale);
      for (std::int64_t column = first; column < first + length; ++column) {
        const double steps = std::nearbyint((weights.at(row * columns + column) - offset) / scale);
        const double code = std::clamp(steps, -mostSteps, mostSteps) + zero;
        type.write(codes, column, *type.codeOf(nearest(code, type.lowest(), type.highest())));
      }
    }
  }
  return result;
}

Quantized ternarize(const Array& weights) {
  const PackedType type("int2");
  checkWeights(weights);
  const std::int64_t rows = weights.shape()[0];
  const std::int64_t columns = weights.shape()[1];
  const double sum = Group{&weights, 0, weights.size()}.sum([](double weight) { return std::abs(weight); });
  const double scale = std::max(sum / static_cast<double>(rows * columns), kLeastMeanMagnitude);

  Quantized result{"int2", columns, Array({rows, type.bytesFor(columns)}, "uint8"),
                   Array({1, rows}, "float32")};
  for (std::int64_t row = 0; row < rows; ++row) {
    result.scales.set(row, scale);
    std::byte* codes = packing::rowOf(result.codes, row);
    for (std::int64_t column = 0; column < columns; ++column)
      type.write(codes, column, *type.codeOf(nearest(weights.at(row * columns + column) / scale, -1, 1)));
  }
  return result;
}

} // namespace tlc
