// Converts a scalar argument to its parameter's type.
#include "runtime/support/DataTypes.h"
#include "tlc/Error.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/APSInt.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace tlc {
namespace {

using llvm::APFloat;
using runtime::DataType;
using runtime::TypeCode;

/// Holds every 64-bit integer and every double exactly.
using Number = APFloat;

APFloat convert(APFloat value, const llvm::fltSemantics& semantics) {
  bool inexact = false;
  value.convert(semantics, APFloat::rmNearestTiesToEven, &inexact);
  return value;
}

Number widen(const APFloat& value) { return convert(value, APFloat::IEEEquad()); }

Number numberOf(const llvm::APInt& integer, bool isSigned) {
  Number number(APFloat::IEEEquad());
  number.convertFromAPInt(integer, isSigned, APFloat::rmNearestTiesToEven);
  return number;
}

Number numberOf(std::int64_t value) { return numberOf(llvm::APInt(64, value), true); }
Number numberOf(std::uint64_t value) { return numberOf(llvm::APInt(64, value), false); }
Number numberOf(bool value) { return numberOf(std::uint64_t{value}); }
Number numberOf(double value) { return widen(APFloat(value)); }

Number numberOf(const DLTensor& tensor) {
  const DataType* type = runtime::findDataType(tensor.dtype);
  if (tensor.ndim != 0 || !runtime::isHostMemory(tensor.device) || !tensor.data || !type || type->bits < 8)
    throw Error("a tensor is not a number");
  std::uint64_t stored = 0;
  std::memcpy(&stored, static_cast<const std::byte*>(tensor.data) + tensor.byte_offset, type->bytes());
  const llvm::APInt bits(type->bits, stored);
  return type->isFloat() ? widen(APFloat(type->semantics(), bits))
                         : numberOf(bits, type->code == TypeCode::Int);
}

std::string spell(const Number& number) {
  llvm::APSInt integer(65, /*isUnsigned=*/false);
  bool exact = false;
  if (number.convertToInteger(integer, APFloat::rmTowardZero, &exact) != APFloat::opOK)
    return fmt::format("{}", convert(number, APFloat::IEEEdouble()).convertToDouble());
  llvm::SmallVector<char> digits;
  integer.toString(digits);
  return {digits.begin(), digits.end()};
}

/// The nearest power of two to the magnitude. APFloat would keep a sign that the type has no room for.
std::uint64_t encodeExponent(const Number& number) {
  constexpr int kBias = 127, kNan = 255;
  if (number.isNaN())
    return kNan;
  const double magnitude =
      std::clamp(std::abs(convert(number, APFloat::IEEEdouble()).convertToDouble()), 0x1p-127, 0x1p127);
  const int exponent = std::ilogb(magnitude);
  return kBias + exponent + (magnitude >= std::ldexp(1.5, exponent));
}

std::uint64_t encodeFloat(Number number, const DataType& type) {
  if (type.code == TypeCode::E8m0fnu)
    return encodeExponent(number);
  const llvm::fltSemantics& semantics = type.semantics();
  if (number.isNaN() && !APFloat::semanticsHasNaN(semantics))
    throw Error(fmt::format("nan does not fit in {}", type.name));
  const bool saturates = type.bits <= 8;
  if (saturates && abs(number) > widen(APFloat::getLargest(semantics)))
    number = APFloat::getLargest(semantics, number.isNegative());
  return convert(number, semantics).bitcastToAPInt().getZExtValue();
}

std::uint64_t encodeInteger(const Number& number, const DataType& type) {
  llvm::APSInt integer(type.code == TypeCode::Bool ? 1 : type.bits, type.code != TypeCode::Int);
  bool exact = false;
  if (number.convertToInteger(integer, APFloat::rmTowardZero, &exact) != APFloat::opOK)
    throw Error(fmt::format("{} does not fit in {}", spell(number), type.name));
  return integer.getZExtValue();
}

} // namespace

std::uint64_t encodeScalar(const Argument& value, std::string_view dtype) {
  const DataType& type = runtime::dataTypeNamed(dtype);
  const Number number = std::visit([](const auto& held) { return numberOf(held); }, value);
  return type.isFloat() ? encodeFloat(number, type) : encodeInteger(number, type);
}

} // namespace tlc
