// The arithmetic of strided views.
#include "ops/Operand.h"

#include "runtime/program/Expression.h"
#include "runtime/support/DataTypes.h"

#include "llvm/ADT/STLExtras.h"

#include <fmt/format.h>

#include <numeric>

namespace tlc::ops {

std::int64_t productOf(std::span<const std::int64_t> sizes) {
  if (llvm::is_contained(sizes, 0))
    return 0;
  return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, runtime::checkedMultiply);
}

Shape contiguousStrides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t dimension = shape.size(); dimension-- > 1;)
    strides[dimension - 1] = runtime::checkedMultiply(strides[dimension], shape[dimension]);
  return strides;
}

std::string spell(std::span<const std::int64_t> sizes) {
  return fmt::format("({}{})", fmt::join(sizes, ", "), sizes.size() == 1 ? "," : "");
}

int bitsOf(std::string_view dtype) { return runtime::dataTypeNamed(dtype).bits; }

std::int64_t Operand::elements() const { return productOf(shape); }

int Operand::elementBytes() const { return runtime::dataTypeNamed(dtype).bytes(); }

bool Operand::hasDenseRows() const { return rank() == 0 || size(-1) <= 1 || stride(-1) == 1; }

bool Operand::hasAlignedRows() const {
  bool isAligned = hasDenseRows() && misalignment == 0;
  for (int dimension = 0; dimension + 1 < rank(); ++dimension)
    isAligned &= size(dimension) <= 1 ||
                 (stride(dimension) > 0 && stride(dimension) * elementBytes() % kAlignment == 0);
  return isAligned;
}

Operand Operand::permuted(std::span<const int> order) const {
  Operand result = *this;
  for (const auto [to, from] : llvm::enumerate(order)) {
    result.shape[to] = shape[from];
    result.strides[to] = strides[from];
  }
  return result;
}

Operand Operand::transposed() const {
  Operand result = *this;
  std::swap(result.shape[rank() - 2], result.shape.back());
  std::swap(result.strides[rank() - 2], result.strides.back());
  return result;
}

Operand Operand::narrowed(int dimension, std::int64_t length) const {
  Operand result = *this;
  result.shape[dimension < 0 ? dimension + rank() : dimension] = length;
  return result;
}

Operand Operand::sliced(int dimension, std::int64_t start, std::int64_t length) const {
  Operand result = narrowed(dimension, length);
  const std::int64_t bytes = result.elements() == 0 ? 0 : start * stride(dimension) * elementBytes();
  result.byteOffset += bytes;
  result.misalignment = static_cast<int>((misalignment + bytes) & (kAlignment - 1));
  return result;
}

std::optional<Operand> Operand::viewed(const Shape& newShape) const {
  Operand result = *this;
  result.shape = newShape;
  result.strides = contiguousStrides(newShape);
  if (elements() == 0)
    return result;
  // From the inside out, each new dimension is cut from a run of old ones whose elements are evenly spaced.
  int old = rank();
  std::int64_t run = 1;
  std::int64_t step = 1;
  for (int dimension = result.rank(); dimension-- > 0;) {
    while (run % newShape[dimension] != 0) {
      if (size(--old) == 1)
        continue;
      if (run > 1 && stride(old) != step * run)
        return std::nullopt;
      step = run > 1 ? step : stride(old);
      run *= size(old);
    }
    result.strides[dimension] = step;
    step *= newShape[dimension];
    run /= newShape[dimension];
  }
  return result;
}

std::optional<Operand> Operand::viewedAs(std::string_view newDtype) const {
  Operand result = *this;
  result.dtype = newDtype;
  const int from = elementBytes(), to = result.elementBytes();
  if (from == to)
    return result;
  if (rank() == 0 || !hasDenseRows() || misalignment % to != 0 || size(-1) * from % to != 0)
    return std::nullopt;
  for (int dimension = 0; dimension + 1 < rank(); ++dimension) {
    if (size(dimension) > 1 && stride(dimension) * from % to != 0)
      return std::nullopt;
    result.strides[dimension] = stride(dimension) * from / to;
  }
  result.shape.back() = size(-1) * from / to;
  result.strides.back() = 1;
  return result;
}

std::string Operand::describe() const { return fmt::format("{} is {}", name, spell(shape)); }

} // namespace tlc::ops
