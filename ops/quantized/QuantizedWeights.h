// The arguments that ops with packed weights have in common.
#pragma once

#include "ops/Recipe.h"
#include "runtime/packing/BlockFormats.h"

namespace tlc::ops {

inline constexpr std::string_view kCodeTypes[] = {"int2",  "int4",  "int8",  "uint1", "uint2", "uint3",
                                                  "uint4", "uint5", "uint6", "uint7", "uint8"};

/// The fields of the record `quantized`, which mean what those of `tlc::Quantized` do.
struct QuantizedWeights {
  /// Checks only that each field is a value of its kind.
  explicit QuantizedWeights(const Arguments& in);

  /// The names of an op's other operands, and then of these.
  static std::vector<std::string_view> after(std::vector<std::string_view> others);

  /// Throws what `tlc::validate` would, unless that depends on the values.
  void checkOutline() const;

  std::int64_t rows() const { return codes.size(0); }
  /// Of every group but the last.
  std::int64_t groupSize() const { return std::min(groupLength.value_or(columns / scales.size(0)), columns); }

  /// Adds the step that writes the plain codes to `words`, interleaved.
  void interleaveInto(Recipe& recipe, const Operand& words) const;
  Shape interleavedShape() const;

  std::string dtype;
  std::int64_t columns = 0;
  Operand codes;
  Operand scales;
  std::optional<Operand> zeros;
  std::optional<Operand> order;
  bool interleaved = false;
  std::optional<Operand> offsets;
  std::optional<std::int64_t> groupLength;
  std::optional<Operand> tensorScale;
  const packing::BlockFormat* format = nullptr; ///< Null for integers.
};

/// The operands and the result of a linear layer, checked against each other.
struct QuantizedLayer {
  /// With `groups`, the weights' rows are those of so many matrices, and the bias has a row for each.
  QuantizedLayer(const Arguments& in, Recipe& recipe, Names tokenTypes,
                 std::optional<std::int64_t> groups = {});

  std::string dtype;
  QuantizedWeights weights;
  std::optional<Operand> bias;
  Operand tokens; ///< [M, K]
  Operand result; ///< [M, N]
};

} // namespace tlc::ops
