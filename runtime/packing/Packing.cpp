// Packs and unpacks the rows of an array.
#include "runtime/packing/Codes.h"
#include "tlc/Error.h"

#include <fmt/ranges.h>

namespace tlc {
namespace {

using packing::PackedType;
using packing::rowOf;

std::int64_t rowLength(std::string_view name, const Array& array) {
  if (array.shape().empty())
    throw Error(fmt::format("{} must have at least one dimension", name));
  return array.shape().back();
}

Shape withRowsOf(std::int64_t length, Shape shape) {
  shape.back() = length;
  return shape;
}

std::string describeValues(const PackedType& type) {
  if (!type.isFloat())
    return fmt::format("the integers from {} to {}", type.lowest(), type.highest());
  std::vector<double> magnitudes(std::size_t{1} << (type.bits() - 1));
  for (unsigned code = 0; code < magnitudes.size(); ++code)
    magnitudes[code] = type.valueOf(code);
  return fmt::format("{} and their negatives", fmt::join(magnitudes, ", "));
}

} // namespace

Array pack(const Array& values, std::string_view dtype, BitOrder order) {
  const PackedType type(dtype);
  const std::int64_t count = rowLength("values", values);
  Array packed(withRowsOf(type.bytesFor(count), values.shape()), "uint8");
  for (std::int64_t row = 0; row * count < values.size(); ++row) {
    std::byte* bytes = rowOf(packed, row);
    for (std::int64_t index = 0; index < count; ++index) {
      const std::optional<unsigned> code = type.codeOf(values.at(row * count + index));
      if (!code)
        throw Error(fmt::format("{}, but {} holds only {}",
                                packing::spellElement("values", values, row * count + index), dtype,
                                describeValues(type)));
      type.write(bytes, index, *code, order);
    }
  }
  return packed;
}

Array unpack(const Array& packed, std::string_view dtype, std::int64_t count, BitOrder order) {
  const PackedType type(dtype);
  packing::expectType("packed", packed, {"uint8", "int8"});
  if (count < 0)
    throw Error(fmt::format("count is {}, which is negative", count));
  if (const std::int64_t length = rowLength("packed", packed); length != type.bytesFor(count))
    throw Error(fmt::format("{} elements of {} take {} bytes, but the rows of packed have length {}", count,
                            dtype, type.bytesFor(count), length));

  Array values(withRowsOf(count, packed.shape()), type.isFloat()    ? "float32"
                                                  : type.isSigned() ? "int8"
                                                                    : "uint8");
  for (std::int64_t row = 0; row * count < values.size(); ++row) {
    const std::byte* bytes = rowOf(packed, row);
    std::byte* integers = rowOf(values, row);
    for (std::int64_t index = 0; index < count; ++index) {
      const double value = type.valueOf(type.read(bytes, index, order));
      if (type.isFloat())
        values.set(row * count + index, value);
      else
        integers[index] = static_cast<std::byte>(static_cast<int>(value));
    }
  }
  return values;
}

} // namespace tlc
