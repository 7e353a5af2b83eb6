// A tensor as a plan sees it: all but its address.
#pragma once

#include "tlc/Array.h"

#include <optional>

namespace tlc::ops {

/// Its methods give other views of the same memory.
struct Operand {
  enum class Source : std::uint8_t { Argument, Temporary, Result };
  static constexpr int kAlignment = 16; ///< In bytes, which vectors and TMA need.

  std::string name;
  Source source = Source::Argument;
  std::size_t index = 0; ///< Among the tensors of that source.
  std::string dtype;
  Shape shape;
  Shape strides; ///< In elements.
  int misalignment = 0;
  std::int64_t byteOffset = 0; ///< From the start of that tensor.

  int rank() const { return static_cast<int>(shape.size()); }
  /// A negative dimension counts from the end.
  std::int64_t size(int dimension) const { return shape[dimension < 0 ? dimension + rank() : dimension]; }
  std::int64_t stride(int dimension) const { return strides[dimension < 0 ? dimension + rank() : dimension]; }
  std::int64_t elements() const;
  int elementBytes() const;

  /// Whether neighbours along the last dimension are neighbours in memory.
  bool hasDenseRows() const;
  /// Whether they are, and every row starts on a boundary of `kAlignment`.
  bool hasAlignedRows() const;

  /// Dimension `i` of the result is dimension `order[i]` of this.
  Operand permuted(std::span<const int> order) const;
  /// With the last two dimensions exchanged.
  Operand transposed() const;
  /// The first `length` along a dimension.
  Operand narrowed(int dimension, std::int64_t length) const;
  /// `length` along a dimension, from `start` on.
  Operand sliced(int dimension, std::int64_t start, std::int64_t length) const;
  /// The same elements in the same order, unless no strides can give that shape.
  std::optional<Operand> viewed(const Shape& newShape) const;
  /// The same bytes as another type, unless the rows are not whole, aligned elements of it.
  std::optional<Operand> viewedAs(std::string_view newDtype) const;

  /// Such as "a is (3, 4)", for an error.
  std::string describe() const;
};

std::int64_t productOf(std::span<const std::int64_t> sizes);
Shape contiguousStrides(const Shape& shape);
/// As Python prints a tuple.
std::string spell(std::span<const std::int64_t> sizes);
int bitsOf(std::string_view dtype);

inline std::int64_t ceilDiv(std::int64_t count, std::int64_t size) { return (count + size - 1) / size; }
inline std::int64_t roundUp(std::int64_t count, std::int64_t size) { return ceilDiv(count, size) * size; }

} // namespace tlc::ops
