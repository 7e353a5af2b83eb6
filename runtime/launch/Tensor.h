// A tensor argument, reduced to what a launch needs.
#pragma once

#include "runtime/device/Device.h"

#include "llvm/ADT/SmallVector.h"

namespace tlc::runtime {

/// A tensor of a packed type is one of bytes here.
struct Tensor {
  std::byte* data = nullptr;
  int elementBytes = 0;
  llvm::SmallVector<std::int64_t, 5> shape;
  llvm::SmallVector<std::int64_t, 5> strides; ///< In elements.

  /// A stride that is never stepped along may hold anything in DLPack. Here it suits the others: row-major if
  /// they are, and otherwise 1 for the last dimension and aligned for the rest.
  static Tensor from(const DLTensor& tensor);

  bool isEmpty() const;
  /// Whether the stride of a dimension is ever used.
  bool stepsAlong(std::size_t dimension) const { return shape[dimension] > 1 && !isEmpty(); }
  bool isContiguous() const;
  void makeContiguous();

  /// From the lowest element to past the highest.
  std::int64_t spanBytes() const;
  Region region(std::string_view name) const;
};

/// Such as "GPU 0".
std::string describe(DLDevice place);
bool isSamePlace(DLDevice left, DLDevice right);

} // namespace tlc::runtime
