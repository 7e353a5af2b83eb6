// The table of types, and their names in the language, DLPack and NumPy.
#include "runtime/support/DataTypes.h"

#include "tlc/Error.h"

#include "llvm/ADT/APFloat.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace tlc {
namespace runtime {
namespace {

using enum TypeCode;

// The commonest come first: a launch looks up each of its parameters.
constexpr auto kDataTypes = std::to_array<DataType>({
    {"float16", Float, 16},
    {"bfloat16", BFloat, 16, "uint16"},
    {"float32", Float, 32},
    {"int32", Int, 32},
    {"int64", Int, 64},
    {"int8", Int, 8},
    {"int16", Int, 16},
    {"uint8", Unsigned, 8},
    {"uint16", Unsigned, 16},
    {"uint32", Unsigned, 32},
    {"uint64", Unsigned, 64},
    {"bool", Bool, 8},
    {"float64", Float, 64},
    {"tfloat32", Float, 32, "float32"},
    {"float8_e4m3fn", E4m3fn, 8, "uint8"},
    {"float8_e4m3fnuz", E4m3fnuz, 8, "uint8"},
    {"float8_e5m2", E5m2, 8, "uint8"},
    {"float8_e5m2fnuz", E5m2fnuz, 8, "uint8"},
    {"float8_e8m0fnu", E8m0fnu, 8, "uint8"},
    {"float6_e2m3fn", E2m3fn, 6, "uint8"},
    {"float6_e3m2fn", E3m2fn, 6, "uint8"},
    {"float4_e2m1fn", E2m1fn, 4, "uint8"},
    {"int2", Int, 2, "uint8"},
    {"int4", Int, 4, "uint8"},
    {"uint1", Unsigned, 1, "uint8"},
    {"uint2", Unsigned, 2, "uint8"},
    {"uint3", Unsigned, 3, "uint8"},
    {"uint4", Unsigned, 4, "uint8"},
    {"uint5", Unsigned, 5, "uint8"},
    {"uint6", Unsigned, 6, "uint8"},
    {"uint7", Unsigned, 7, "uint8"},
});

std::string describeForeignType(DLDataType type) {
  switch (TypeCode{type.code}) {
  case Int: return fmt::format("int{}", type.bits);
  case Unsigned: return fmt::format("uint{}", type.bits);
  case Float: return fmt::format("float{}", type.bits);
  case Complex: return fmt::format("complex{}", type.bits);
  default: return fmt::format("DLPack type {} of {} bits", type.code, type.bits);
  }
}

} // namespace

const llvm::fltSemantics& DataType::semantics() const {
  using llvm::APFloat;
  switch (code) {
  case BFloat: return APFloat::BFloat();
  case E4m3fn: return APFloat::Float8E4M3FN();
  case E4m3fnuz: return APFloat::Float8E4M3FNUZ();
  case E5m2: return APFloat::Float8E5M2();
  case E5m2fnuz: return APFloat::Float8E5M2FNUZ();
  case E8m0fnu: return APFloat::Float8E8M0FNU();
  case E2m3fn: return APFloat::Float6E2M3FN();
  case E3m2fn: return APFloat::Float6E3M2FN();
  case E2m1fn: return APFloat::Float4E2M1FN();
  default:
    return bits == 16 ? APFloat::IEEEhalf() : bits == 32 ? APFloat::IEEEsingle() : APFloat::IEEEdouble();
  }
}

const DataType& dataTypeNamed(std::string_view name) {
  const auto* type = std::ranges::find(kDataTypes, name, &DataType::name);
  if (type == kDataTypes.end())
    throw Error(fmt::format("'{}' is not the name of a type", name));
  return *type;
}

const DataType* findDataType(DLDataType type) {
  const auto* found =
      std::ranges::find_if(kDataTypes, [&](const DataType& known) { return known.matches(type); });
  return found == kDataTypes.end() ? nullptr : found;
}

int tensorMapCode(std::string_view dtype, int bytes) {
  constexpr int kFloat16 = 6, kFloat32 = 7, kBFloat16 = 9;
  if (bytes == 2 && (dtype == "float16" || dtype == "bfloat16"))
    return dtype == "float16" ? kFloat16 : kBFloat16;
  // The codes of the unsigned types of 1, 2 and 4 bytes are 0, 1 and 2, and that of 8 bytes is 4.
  return bytes == 4 && dtype == "float32" ? kFloat32 : bytes / 2;
}

} // namespace runtime

DLDataType dataTypeOf(std::string_view dtype) {
  const runtime::DataType& type = runtime::dataTypeNamed(dtype);
  return {static_cast<std::uint8_t>(type.code), static_cast<std::uint8_t>(type.bits), 1};
}

std::string carrierOf(std::string_view dtype) {
  const runtime::DataType& type = runtime::dataTypeNamed(dtype);
  return std::string(type.carrier.empty() ? type.name : type.carrier);
}

std::string nameOf(DLDataType type) {
  if (type.lanes != 1)
    return fmt::format("{}x{}", nameOf({type.code, type.bits, 1}), type.lanes);
  const runtime::DataType* known = runtime::findDataType(type);
  return known ? std::string(known->name) : runtime::describeForeignType(type);
}

} // namespace tlc
