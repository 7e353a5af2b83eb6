// What the codes of a packed type mean and where they lie, and checks that say what is wrong with an array.
#pragma once

#include "runtime/support/DataTypes.h"
#include "tlc/Packing.h"

#include <fmt/core.h>

#include <initializer_list>
#include <optional>

namespace tlc::packing {

class PackedType {
public:
  /// Refuses the name of any other type.
  explicit PackedType(std::string_view name);
  /// A type of quantized weights, of which int8 is one too.
  static PackedType integer(std::string_view name);
  /// A float of up to 8 bits.
  static PackedType real(std::string_view name) { return PackedType(runtime::dataTypeNamed(name)); }

  int bits() const { return type_.bits; }
  bool isFloat() const { return type_.isFloat(); }
  bool isSigned() const { return type_.code == runtime::TypeCode::Int; }
  std::int64_t bytesFor(std::int64_t count) const;
  /// The type of the array that holds the codes.
  std::string_view carrier() const { return bits() == 8 ? "int8" : "uint8"; }

  /// Of an integer type.
  int lowest() const { return isSigned() ? -(1 << (bits() - 1)) : 0; }
  int highest() const { return lowest() + (1 << bits()) - 1; }
  int middle() const { return lowest() + (1 << (bits() - 1)); }

  /// Of a float with a sign.
  double largest() const { return values_[largestCode_]; }
  /// Ties go to the even code, and what is beyond the range to the largest.
  unsigned nearestCode(double value) const;

  double valueOf(unsigned code) const;
  std::optional<unsigned> codeOf(double value) const;

  unsigned read(const std::byte* row, std::int64_t index, BitOrder order = BitOrder::Low) const;
  /// The code's place must hold zeros.
  void write(std::byte* row, std::int64_t index, unsigned code, BitOrder order = BitOrder::Low) const;

private:
  explicit PackedType(const runtime::DataType& type);

  runtime::DataType type_;
  std::vector<double> values_; ///< Of a float's codes.
  unsigned largestCode_ = 0;
};

/// The bytes of one run of an array's last dimension.
const std::byte* rowOf(const Array& array, std::int64_t row);
std::byte* rowOf(Array& array, std::int64_t row);

/// Such as "(2, 3)".
std::string spell(const Shape& shape);
/// Such as "weights[1, 2] is 3.5".
std::string spellElement(std::string_view name, const Array& array, std::int64_t index);

inline constexpr std::initializer_list<std::string_view> kScaleTypes = {"float16", "bfloat16", "float32"};

/// A tensor without its elements, which may lie on a device.
struct Outline {
  Outline(const Array& array) : shape(array.shape()), dtype(array.dtype()) {}
  Outline(Shape sizes, std::string type) : shape(std::move(sizes)), dtype(std::move(type)) {}

  Shape shape;
  std::string dtype;
};

void expectType(std::string_view name, const Outline& array, std::initializer_list<std::string_view> dtypes);
void expectMatrix(std::string_view name, const Outline& array);
void expectShape(std::string_view name, const Outline& array, const Shape& shape);

/// The length of every group but the last: `stated` if that makes `groups` groups, or else an equal share.
std::int64_t groupLength(std::int64_t columns, std::int64_t groups, std::optional<std::int64_t> stated);

} // namespace tlc::packing
