// The geometry of strided tensors.
#include "runtime/launch/Tensor.h"

#include "runtime/program/Expression.h"
#include "runtime/support/DataTypes.h"

#include "llvm/ADT/STLExtras.h"

#include <fmt/core.h>

namespace tlc::runtime {

std::string describe(DLDevice place) {
  if (isHostMemory(place))
    return "the host";
  if (place.device_type == kDLROCM)
    return fmt::format("AMD GPU {}", place.device_id);
  return isCudaMemory(place) ? fmt::format("GPU {}", place.device_id)
                             : fmt::format("DLPack device type {}", static_cast<int>(place.device_type));
}

bool isSamePlace(DLDevice left, DLDevice right) {
  if (isHostMemory(left))
    return isHostMemory(right);
  const bool isSameKind = isCudaMemory(left) ? isCudaMemory(right) : left.device_type == right.device_type;
  return isSameKind && left.device_id == right.device_id;
}

Tensor Tensor::from(const DLTensor& tensor) {
  constexpr std::int64_t kAlignedStride = 16;
  Tensor result{.data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
                .elementBytes = tensor.dtype.bits * tensor.dtype.lanes / 8,
                .shape = {tensor.shape, tensor.shape + tensor.ndim}};
  if (tensor.strides)
    result.strides.assign(tensor.strides, tensor.strides + tensor.ndim);
  if (!tensor.strides || result.isContiguous()) {
    result.makeContiguous();
    return result;
  }
  for (int dimension = 0; dimension < tensor.ndim; ++dimension)
    if (!result.stepsAlong(dimension))
      result.strides[dimension] = dimension == tensor.ndim - 1 ? 1 : kAlignedStride;
  return result;
}

bool Tensor::isEmpty() const { return llvm::is_contained(shape, 0); }

bool Tensor::isContiguous() const {
  if (isEmpty())
    return true;
  std::int64_t step = 1;
  for (std::size_t dimension = shape.size(); dimension-- > 0; step = checkedMultiply(step, shape[dimension]))
    if (shape[dimension] > 1 && strides[dimension] != step)
      return false;
  return true;
}

void Tensor::makeContiguous() {
  strides.resize(shape.size());
  std::int64_t step = 1;
  for (std::size_t dimension = shape.size(); dimension-- > 0; step = checkedMultiply(step, shape[dimension]))
    strides[dimension] = step;
}

std::int64_t Tensor::spanBytes() const {
  if (isEmpty())
    return 0;
  std::int64_t elements = 1;
  for (const auto [extent, stride] : llvm::zip(shape, strides))
    elements = checkedAdd(elements, checkedMultiply(stride < 0 ? 1 - extent : extent - 1, stride));
  return checkedMultiply(elements, elementBytes);
}

Region Tensor::region(std::string_view name) const {
  const std::int64_t bytes = spanBytes();
  std::byte* begin = data;
  for (const auto [extent, stride] : llvm::zip(shape, strides))
    if (stride < 0 && bytes > 0)
      begin += (extent - 1) * stride * elementBytes;
  return {name, begin, begin + bytes};
}

} // namespace tlc::runtime
