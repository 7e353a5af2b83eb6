// What is asked of weights, whether the host's code or a kernel works on them.
#pragma once

#include "runtime/packing/Codes.h"
#include "tlc/Quantized.h"

namespace tlc::packing {

/// The fields of a `Quantized`.
struct QuantizedOutline {
  std::string dtype;
  std::int64_t columns = 0;
  Outline codes;
  Outline scales;
  std::optional<Outline> zeros;
  std::optional<Outline> order;
  bool interleaved = false;
  std::optional<Outline> offsets;
  std::optional<std::int64_t> groupLength;
  std::optional<Outline> tensorScale;
};

/// Throws unless the parts' types and shapes fit together.
void checkParts(const QuantizedOutline& weights);
void checkIntegerOptions(std::string_view dtype, const QuantizeOptions& options);
/// Throws unless they are a matrix of floats.
void checkUnquantized(const Outline& weights);

/// In a row of so many columns.
std::int64_t interleavedWords(std::string_view dtype, std::int64_t columns);
/// `groupSize` is that of `QuantizeOptions`.
std::int64_t lengthOfGroups(std::int64_t groupSize, std::int64_t columns);
std::string scaleTypeFor(const Outline& weights);

[[noreturn]] void refuseWeight(std::int64_t index, std::int64_t columns, double weight);
[[noreturn]] void refuseScale(std::int64_t row, std::string_view scaleType);
[[noreturn]] void refuseOrder(std::int64_t index, std::int64_t column, std::int64_t columns);

} // namespace tlc::packing
