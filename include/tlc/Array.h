// A tensor in host memory that owns its elements.
#pragma once

#include "tlc/Export.h"

#include <dlpack/dlpack.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tlc {

using Shape = std::vector<std::int64_t>;

/// Row-major, of integers or of floats of at least 8 bits. Packed elements are held as their uint8 bytes.
class TLC_API Array {
public:
  /// Of zeros.
  Array(Shape shape, std::string_view dtype);
  /// A copy of a host tensor with any strides.
  explicit Array(const DLTensor& tensor);

  const Shape& shape() const { return shape_; }
  std::string dtype() const;
  std::int64_t size() const;
  std::span<std::byte> bytes() { return bytes_; }
  std::span<const std::byte> bytes() const { return bytes_; }

  /// `index` counts through all the dimensions.
  double at(std::int64_t index) const;
  /// Floats are rounded to nearest even. An integer that does not fit is an error.
  void set(std::int64_t index, double value);

  /// As the argument of a launch. It points into the array.
  DLTensor view();

private:
  Shape shape_;
  DLDataType type_;
  std::vector<std::byte> bytes_;
};

} // namespace tlc
