// Copies host tensors, and reads and writes their elements as numbers.
#include "tlc/Array.h"

#include "runtime/launch/Tensor.h"
#include "runtime/packing/Codes.h"
#include "runtime/program/Expression.h"
#include "runtime/support/DataTypes.h"
#include "tlc/Error.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/Support/MathExtras.h"

#include <bit>
#include <cmath>
#include <cstring>

namespace tlc {
namespace {

using runtime::TypeCode;

std::size_t byteCount(const Shape& shape, DLDataType type) {
  const runtime::DataType* known = runtime::findDataType(type);
  if (!known || known->isPacked())
    throw Error(fmt::format("an array holds integers or floats of at least 8 bits, not {}", nameOf(type)));
  std::int64_t count = known->bytes();
  for (const std::int64_t extent : shape) {
    if (extent < 0)
      throw Error(fmt::format("the shape {} has a negative size", packing::spell(shape)));
    count = runtime::checkedMultiply(count, extent);
  }
  return count;
}

/// Such a type as PyTorch's float4_e2m1fn_x2 counts as bytes.
DLDataType heldAs(DLDataType type) {
  return type.lanes > 1 && type.bits * type.lanes == 8 ? dataTypeOf("uint8") : type;
}

std::byte* gather(const runtime::Tensor& tensor, std::size_t dimension, const std::byte* from,
                  std::byte* to) {
  if (dimension == tensor.shape.size())
    return std::copy_n(from, tensor.elementBytes, to);
  for (std::int64_t index = 0; index < tensor.shape[dimension]; ++index)
    to = gather(tensor, dimension + 1, from + index * tensor.strides[dimension] * tensor.elementBytes, to);
  return to;
}

/// Its bits, moved into those of a float32, are its value times 2^-112.
float widenHalf(std::uint32_t bits) {
  constexpr std::uint32_t kSign = 0x8000;
  constexpr std::uint32_t kExponent = 0x7c00;
  const std::uint32_t special = (bits & kExponent) == kExponent ? 0x7f800000 : 0;
  return std::bit_cast<float>((bits & kSign) << 16 | (bits & ~kSign) << 13 | special) * 0x1p112F;
}

} // namespace

Array::Array(Shape shape, std::string_view dtype)
    : shape_(std::move(shape)), type_(dataTypeOf(dtype)), bytes_(byteCount(shape_, type_)) {}

Array::Array(const DLTensor& tensor)
    : shape_(tensor.shape, tensor.shape + tensor.ndim), type_(heldAs(tensor.dtype)),
      bytes_(byteCount(shape_, type_)) {
  if (!runtime::isHostMemory(tensor.device))
    throw Error("an array can only be copied from a tensor in host memory");
  DLTensor held = tensor;
  held.dtype = type_;
  const auto source = runtime::Tensor::from(held);
  if (source.isContiguous())
    std::copy_n(source.data, bytes_.size(), bytes_.data());
  else
    gather(source, 0, source.data, bytes_.data());
}

std::string Array::dtype() const { return nameOf(type_); }

std::int64_t Array::size() const { return std::ssize(bytes_) / (type_.bits / 8); }

double Array::at(std::int64_t index) const {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &bytes_.at(index * (type_.bits / 8)), type_.bits / 8);
  const auto word = static_cast<std::uint32_t>(bits);
  switch (TypeCode{type_.code}) {
  case TypeCode::Int: return static_cast<double>(llvm::SignExtend64(bits, type_.bits));
  case TypeCode::BFloat: return std::bit_cast<float>(word << 16);
  case TypeCode::Float:
    return type_.bits == 16   ? widenHalf(word)
           : type_.bits == 32 ? std::bit_cast<float>(word)
                              : std::bit_cast<double>(bits);
  case TypeCode::Unsigned:
  case TypeCode::Bool: return static_cast<double>(bits);
  default:
    return llvm::APFloat(runtime::findDataType(type_)->semantics(), llvm::APInt(8, bits)).convertToDouble();
  }
}

void Array::set(std::int64_t index, double value) {
  // The general conversion is too slow for every element of a matrix.
  const bool isSingle = TypeCode{type_.code} == TypeCode::Float && type_.bits == 32;
  const std::uint64_t bits =
      isSingle ? std::bit_cast<std::uint32_t>(static_cast<float>(value)) : encodeScalar(value, dtype());
  std::memcpy(&bytes_.at(index * (type_.bits / 8)), &bits, type_.bits / 8);
}

DLTensor Array::view() {
  return {.data = bytes_.data(),
          .device = {kDLCPU, 0},
          .ndim = static_cast<int>(shape_.size()),
          .dtype = type_,
          .shape = shape_.data(),
          .strides = nullptr,
          .byte_offset = 0};
}

} // namespace tlc
