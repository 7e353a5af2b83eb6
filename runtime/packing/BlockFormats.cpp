// Rounds matrices to the block-scaled formats, in float32 as the kernels do, and reads them back.
#include "runtime/packing/BlockFormats.h"

#include "runtime/packing/Codes.h"
#include "tlc/Error.h"

#include "llvm/ADT/STLExtras.h"

#include <fmt/ranges.h>

#include <cmath>

namespace tlc::packing {
namespace {

constexpr int kExponentBias = 127;
/// With these floors, the product of NVFP4's two scales is a normal number.
constexpr float kLeastBlockScale = 0x1p-6F, kLeastTensorScale = 0x1p-120F;

float peakOf(const Array& weights, std::int64_t first, std::int64_t count) {
  float peak = 0;
  for (std::int64_t index = first; index < first + count; ++index)
    peak = std::max(peak, std::abs(static_cast<float>(weights.at(index))));
  return peak;
}

/// OCP's rule gives the peak the exponent of the largest element, which may clip it. Rounding up never does.
unsigned exponentCode(float peak, double largest, bool roundsUp) {
  if (peak == 0)
    return 0;
  const int exponent = std::ilogb(peak) - std::ilogb(largest);
  return std::max(kExponentBias + exponent + (roundsUp && peak > std::ldexp(largest, exponent)), 0);
}

} // namespace

const BlockFormat* findBlockFormat(std::string_view name) {
  const auto* found = std::ranges::find(kBlockFormats, name, &BlockFormat::name);
  return found == std::end(kBlockFormats) ? nullptr : found;
}

std::string blockFormatNames() {
  return fmt::to_string(fmt::join(llvm::map_range(kBlockFormats, std::mem_fn(&BlockFormat::name)), ", "));
}

void checkOptions(const BlockFormat& format, std::int64_t columns, const QuantizeOptions& options) {
  if (options.zeroPoint ||
      (options.groupSize != format.block && options.groupSize != QuantizeOptions().groupSize))
    throw Error(fmt::format("{} has groups of {} and no zero points, so leave those options out", format.name,
                            format.block));
  if (options.roundUp && format.hasTensorScale())
    throw Error(
        fmt::format("{} rounds its scales to the nearest; only the MX formats round them up", format.name));
  if (columns % format.block != 0)
    throw Error(fmt::format("{} has blocks of {}, which do not divide a row of {}; pad it with zeros",
                            format.name, format.block, columns));
}

Quantized quantizeBlocks(const Array& weights, const BlockFormat& format, const QuantizeOptions& options) {
  const std::int64_t rows = weights.shape()[0], columns = weights.shape()[1], blocks = columns / format.block;
  checkOptions(format, columns, options);
  const PackedType element = PackedType::real(format.elementType),
                   scaleType = PackedType::real(format.scaleType);
  const auto largest = static_cast<float>(element.largest());
  Quantized result{.dtype = std::string(format.name),
                   .columns = columns,
                   .codes = Array({rows, blocks * format.blockBytes()}, "uint8"),
                   .scales = Array({blocks, rows}, "uint8")};
  float tensorScale = 1;
  if (format.hasTensorScale()) {
    const float reach = largest * static_cast<float>(scaleType.largest());
    tensorScale = std::max(peakOf(weights, 0, weights.size()) / reach, kLeastTensorScale);
    result.tensorScale = Array({rows}, "float32");
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    if (result.tensorScale)
      result.tensorScale->set(row, tensorScale);
    std::byte* codes = rowOf(result.codes, row);
    for (std::int64_t first = 0; first < columns; first += format.block) {
      const float peak = peakOf(weights, row * columns + first, format.block);
      const unsigned code =
          format.hasTensorScale()
              ? scaleType.nearestCode(std::max(peak / largest / tensorScale, kLeastBlockScale))
              : exponentCode(peak, largest, options.roundUp);
      result.scales.bytes()[first / format.block * rows + row] = static_cast<std::byte>(code);
      const float scale = static_cast<float>(scaleType.valueOf(code)) * tensorScale;
      for (std::int64_t column = first; column < first + format.block; ++column)
        element.write(codes, column,
                      element.nearestCode(static_cast<float>(weights.at(row * columns + column)) / scale));
    }
  }
  return result;
}

Array dequantizeBlocks(const Quantized& weights, const BlockFormat& format) {
  const PackedType element = PackedType::real(format.elementType),
                   scaleType = PackedType::real(format.scaleType);
  const std::int64_t rows = weights.codes.shape()[0];
  Array result({rows, weights.columns}, "float32");
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::byte* codes = rowOf(weights.codes, row);
    const double tensorScale = weights.tensorScale ? weights.tensorScale->at(row) : 1;
    for (std::int64_t column = 0; column < weights.columns; ++column) {
      const auto scale = static_cast<unsigned>(weights.scales.bytes()[column / format.block * rows + row]);
      result.set(row * weights.columns + column,
                 element.valueOf(element.read(codes, column)) * scaleType.valueOf(scale) * tensorScale);
    }
  }
  return result;
}

} // namespace tlc::packing
