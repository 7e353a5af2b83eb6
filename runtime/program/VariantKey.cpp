// The launch guards: derives from the arguments what a variant may assume.
#include "runtime/program/VariantKey.h"

#include "runtime/launch/Binding.h"
#include "runtime/program/Signature.h"
#include "runtime/support/DataTypes.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLExtras.h"

#include <fmt/core.h>

#include <numeric>

namespace tlc::runtime {
namespace {

constexpr std::int64_t kAlignment = 16;
constexpr std::int64_t kWideSize = std::int64_t{1} << 31;
constexpr std::int64_t kRowStrideLimit = std::int64_t{1} << 36;

void assumeFactorsDivisible(const Expression& expression, VariantKey& key,
                            std::int64_t divisor = kAlignment) {
  if (expression.kind == Expression::Kind::Size)
    key.sizes[expression.value].divisor = std::lcm(key.sizes[expression.value].divisor, divisor);
  if (expression.kind == Expression::Kind::Multiply)
    for (const Expression& factor : expression.operands)
      assumeFactorsDivisible(factor, key, divisor);
}

/// A leading dimension does not bear on alignment, nor does any other once the rows are aligned. So one
/// variant serves every batch size and every length.
llvm::ArrayRef<Expression> sizesThatAlign(const Parameter& parameter) {
  const llvm::ArrayRef<Expression> shape = parameter.shape;
  if (shape.size() <= 1)
    return shape;
  const Expression& row = shape.back();
  const bool alignsRows = row.kind == Expression::Kind::Size ||
                          (row.kind == Expression::Kind::Constant &&
                           row.value * dataTypeNamed(parameter.dtype).bits % (kAlignment * 8) == 0);
  return alignsRows ? shape.take_back() : shape.drop_front();
}

TensorAssumption assumptionOf(const Tensor& tensor, bool declaresStrides) {
  const bool aligned = !tensor.isEmpty() && reinterpret_cast<std::uintptr_t>(tensor.data) % kAlignment == 0;
  if (declaresStrides)
    return {StrideKind::Any, aligned};
  if (tensor.isContiguous())
    return {StrideKind::Contiguous, aligned};

  const auto outer = llvm::drop_end(tensor.strides);
  const auto isRowStride = [](std::int64_t stride) { return stride > 0 && stride < kRowStrideLimit; };
  const auto isAligned = [&](std::int64_t stride) { return stride * tensor.elementBytes % kAlignment == 0; };
  if (tensor.strides.back() == 1 && llvm::all_of(outer, isRowStride))
    return {StrideKind::Rows, aligned && llvm::all_of(outer, isAligned)};
  return {StrideKind::Any, aligned};
}

/// Compares the ranges of bytes that tensors span, so two that interleave count as overlapping.
bool writesOverlap(const Binding& binding) {
  llvm::SmallVector<std::pair<Region, bool>, 8> earlier;
  for (const auto [index, parameter] : llvm::enumerate(binding.signature().parameters)) {
    const Tensor& tensor = binding.tensor(index);
    if (!isTensor(parameter) || !tensor.data || tensor.isEmpty())
      continue;
    const bool isBroadcast = llvm::is_contained(tensor.strides, 0);
    if (parameter.written && isBroadcast)
      return true;
    const Region region = tensor.region(parameter.name);
    for (const auto& [other, written] : earlier)
      if ((written || parameter.written) && region.begin < other.end && other.begin < region.end)
        return true;
    earlier.emplace_back(region, parameter.written);
  }
  return false;
}

} // namespace

VariantKey VariantKey::fastest(const Signature& signature) {
  VariantKey key;
  key.sizes.resize(signature.sizes.size());
  for (const Parameter& parameter : signature.parameters) {
    // Declared strides are constants and sizes, which speak for themselves.
    key.parameters.push_back({parameter.strides.empty() ? StrideKind::Contiguous : StrideKind::Any});
    for (const Expression& size : sizesThatAlign(parameter))
      assumeFactorsDivisible(size, key);
    // It takes more packed elements to fill an aligned row.
    if (const DataType& type = dataTypeNamed(parameter.dtype); type.isPacked() && !parameter.shape.empty())
      assumeFactorsDivisible(parameter.shape.back(), key, kAlignment * 8 / std::gcd(8, type.bits));
    for (const Expression& stride : parameter.strides)
      assumeFactorsDivisible(stride, key);
  }
  return key;
}

VariantKey VariantKey::general(const Signature& signature) {
  VariantKey key = fastest(signature);
  for (const auto [parameter, assumption] : llvm::zip(signature.parameters, key.parameters))
    if (isTensor(parameter) && !isScratch(parameter))
      assumption = {.strides = StrideKind::Any, .aligned = false, .wide = true};
    else if (isScratch(parameter))
      assumption = {.strides = assumption.strides, .aligned = false, .wide = true};
  llvm::fill(key.sizes, SizeAssumption{.divisor = 1, .wide = true});
  key.overlapping = true;
  return key;
}

VariantKey VariantKey::of(const Binding& binding, VariantKey key) {
  for (const auto [index, parameter] : llvm::enumerate(binding.signature().parameters))
    if (isTensor(parameter)) {
      key.parameters[index] = assumptionOf(binding.tensor(index), !parameter.strides.empty());
      key.parameters[index].wide = binding.tensor(index).spanBytes() >= kWideBytes;
    }
  for (const auto [index, size] : llvm::enumerate(key.sizes))
    size = {std::gcd(binding.size(index), size.divisor), binding.size(index) >= kWideSize};
  key.overlapping = writesOverlap(binding);
  return key;
}

Assumptions VariantKey::assumptions(const Signature& signature) const {
  Assumptions named{.overlapping = overlapping};
  for (const auto [parameter, assumption] : llvm::zip(signature.parameters, parameters))
    if (isTensor(parameter))
      named.tensors[parameter.name] = assumption;
  for (const auto [name, assumption] : llvm::zip(signature.sizes, sizes))
    named.sizes[name] = assumption;
  return named;
}

bool implies(const Assumptions& stronger, const Assumptions& weaker) {
  return unmetAssumptions(stronger, weaker).empty();
}

std::vector<std::string> unmetAssumptions(const Assumptions& known, const Assumptions& needed) {
  std::vector<std::string> unmet;
  for (const auto& [name, wanted] : needed.tensors) {
    const TensorAssumption& tensor = known.tensors.at(name);
    if (wanted.strides != tensor.strides && wanted.strides != StrideKind::Any)
      unmet.push_back(fmt::format(
          "'{}' to {}", name,
          wanted.strides == StrideKind::Rows ? "have contiguous rows with gaps between" : "be contiguous"));
    if (wanted.aligned && !tensor.aligned)
      unmet.push_back(fmt::format("'{}' to be aligned to {} bytes and not empty", name, kAlignment));
    if (!wanted.wide && tensor.wide)
      unmet.push_back(fmt::format("'{}' to span less than 2 GiB", name));
  }
  for (const auto& [name, wanted] : needed.sizes) {
    const SizeAssumption& size = known.sizes.at(name);
    if (size.divisor % wanted.divisor != 0)
      unmet.push_back(fmt::format("{} to be a multiple of {}", name, wanted.divisor));
    if (!wanted.wide && size.wide)
      unmet.push_back(fmt::format("{} to be below 2^31", name));
  }
  if (known.overlapping && !needed.overlapping)
    unmet.emplace_back("what it writes to overlap no other argument");
  return unmet;
}

} // namespace tlc::runtime
