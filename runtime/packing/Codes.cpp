#include "runtime/packing/Codes.h"

#include "runtime/packing/BlockFormats.h"
#include "runtime/program/Expression.h"
#include "tlc/Error.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace tlc::packing {
namespace {

/// A code lies within two bytes. Read in the order's direction they are a number, with the code at `shift`.
struct Field {
  std::int64_t byte;
  bool straddles;
  int shift;
  int firstShift;  ///< Of the first byte in that number.
  int secondShift; ///< And of the second.

  Field(std::int64_t index, int bits, BitOrder order) : byte(index * bits / 8) {
    const int start = static_cast<int>(index * bits % 8);
    straddles = start + bits > 8;
    shift = order == BitOrder::Low ? start : 16 - bits - start;
    firstShift = order == BitOrder::Low ? 0 : 8;
    secondShift = 8 - firstShift;
  }
};

} // namespace

PackedType::PackedType(const runtime::DataType& type) : type_(type) {
  if (!isFloat() || bits() > 8)
    return;
  for (unsigned code = 0; code < 1U << bits(); ++code)
    values_.push_back(llvm::APFloat(type.semantics(), llvm::APInt(bits(), code)).convertToDouble());
  largestCode_ = llvm::APFloat::getLargest(type.semantics()).bitcastToAPInt().getZExtValue();
}

PackedType::PackedType(std::string_view name) : PackedType(runtime::dataTypeNamed(name)) {
  if (type_.bits >= 8)
    throw Error(fmt::format("{} is not packed; the types that are: uint1 to uint7, int2, int4, "
                            "float4_e2m1fn, float6_e2m3fn, float6_e3m2fn",
                            name));
}

PackedType PackedType::integer(std::string_view name) {
  const runtime::DataType& type = runtime::dataTypeNamed(name);
  if (type.isFloat() || (type.bits >= 8 && name != "int8"))
    throw Error(fmt::format(
        "quantized weights are uint1 to uint7, int2, int4 or int8, not {}; floats come with scales, as {}",
        name, blockFormatNames()));
  return PackedType(type);
}

std::int64_t PackedType::bytesFor(std::int64_t count) const {
  return llvm::divideCeilSigned(runtime::checkedMultiply(count, bits()), 8);
}

double PackedType::valueOf(unsigned code) const {
  if (isFloat())
    return values_[code];
  return isSigned() ? llvm::SignExtend32(code, bits()) : static_cast<int>(code);
}

std::optional<unsigned> PackedType::codeOf(double value) const {
  if (isFloat()) {
    const unsigned code = nearestCode(value);
    return values_[code] == value ? std::optional(code) : std::nullopt;
  }
  if (value < lowest() || value > highest() || value != std::trunc(value))
    return std::nullopt;
  return static_cast<int>(value) & ((1 << bits()) - 1);
}

unsigned PackedType::nearestCode(double value) const {
  // The magnitudes rise with their codes, up to the largest.
  const double magnitude = std::fmin(std::abs(value), largest());
  const auto magnitudes = values_.begin();
  auto code =
      static_cast<unsigned>(std::lower_bound(magnitudes, magnitudes + largestCode_, magnitude) - magnitudes);
  if (code > 0) {
    const double middle = (values_[code - 1] + values_[code]) / 2;
    code -= magnitude < middle || (magnitude == middle && code % 2 != 0);
  }
  return code | static_cast<unsigned>(std::signbit(value)) << (bits() - 1);
}

unsigned PackedType::read(const std::byte* row, std::int64_t index, BitOrder order) const {
  const Field field(index, bits(), order);
  unsigned pair = static_cast<unsigned>(row[field.byte]) << field.firstShift;
  if (field.straddles)
    pair |= static_cast<unsigned>(row[field.byte + 1]) << field.secondShift;
  return pair >> field.shift & ((1U << bits()) - 1);
}

void PackedType::write(std::byte* row, std::int64_t index, unsigned code, BitOrder order) const {
  const Field field(index, bits(), order);
  row[field.byte] |= static_cast<std::byte>(code << field.shift >> field.firstShift);
  if (field.straddles)
    row[field.byte + 1] |= static_cast<std::byte>(code << field.shift >> field.secondShift);
}

const std::byte* rowOf(const Array& array, std::int64_t row) {
  const std::int64_t elementBytes = array.size() == 0 ? 0 : std::ssize(array.bytes()) / array.size();
  return array.bytes().data() + row * array.shape().back() * elementBytes;
}

std::byte* rowOf(Array& array, std::int64_t row) {
  return const_cast<std::byte*>(rowOf(std::as_const(array), row));
}

std::string spell(const Shape& shape) {
  return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

std::string spellElement(std::string_view name, const Array& array, std::int64_t index) {
  const double value = array.at(index);
  if (array.shape().empty())
    return fmt::format("{} is {}", name, value);
  Shape place = array.shape();
  for (std::int64_t& extent : llvm::reverse(place))
    index /= std::exchange(extent, index % extent);
  return fmt::format("{}[{}] is {}", name, fmt::join(place, ", "), value);
}

void expectType(std::string_view name, const Outline& array, std::initializer_list<std::string_view> dtypes) {
  if (!llvm::is_contained(dtypes, array.dtype))
    throw Error(fmt::format("{} must be {}, not {}", name, fmt::join(dtypes, " or "), array.dtype));
}

void expectMatrix(std::string_view name, const Outline& array) {
  if (array.shape.size() != 2 || llvm::is_contained(array.shape, 0))
    throw Error(
        fmt::format("{} must be a matrix that is not empty, but its shape is {}", name, spell(array.shape)));
}

void expectShape(std::string_view name, const Outline& array, const Shape& shape) {
  if (array.shape != shape)
    throw Error(fmt::format("the shape of {} must be {}, not {}", name, spell(shape), spell(array.shape)));
}

std::int64_t groupLength(std::int64_t columns, std::int64_t groups, std::optional<std::int64_t> stated) {
  if (stated) {
    if (*stated <= 0 || columns <= 0 || llvm::divideCeilSigned(columns, *stated) != groups)
      throw Error(
          fmt::format("scales has {} groups, but the group size {} does not cut {} columns into so many",
                      groups, *stated, columns));
    return std::min(*stated, columns);
  }
  if (columns < groups || columns % groups != 0)
    throw Error(fmt::format("scales has {} groups, and no group size cuts {} columns into so many equal ones",
                            groups, columns));
  return columns / groups;
}

} // namespace tlc::packing
