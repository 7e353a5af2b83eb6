// The language's types, as the host sees them.
#pragma once

#include "tlc/Arguments.h"

#include <cstdint>
#include <string_view>

namespace llvm {
struct fltSemantics;
}

namespace tlc::runtime {

/// DLPack's `DLDataTypeCode`. Its older headers lack the later codes.
enum class TypeCode : std::uint8_t {
  Int = 0,
  Unsigned = 1,
  Float = 2,
  BFloat = 4,
  Complex = 5,
  Bool = 6,
  E4m3fn = 10,
  E4m3fnuz = 11,
  E5m2 = 12,
  E5m2fnuz = 13,
  E8m0fnu = 14,
  E2m3fn = 15,
  E3m2fn = 16,
  E2m1fn = 17,
};

struct DataType {
  std::string_view name;
  TypeCode code = TypeCode::Int;
  int bits = 0;
  std::string_view carrier; ///< Empty when NumPy has the type itself.

  bool isFloat() const {
    return code != TypeCode::Int && code != TypeCode::Unsigned && code != TypeCode::Bool;
  }
  bool isPacked() const { return bits < 8; }
  int bytes() const { return (bits + 7) / 8; }
  /// Of a float.
  const llvm::fltSemantics& semantics() const;
  bool matches(DLDataType type) const {
    return TypeCode{type.code} == code && type.bits == bits && type.lanes == 1;
  }
};

const DataType& dataTypeNamed(std::string_view name);

/// Null for a type that the language lacks.
const DataType* findDataType(DLDataType type);

inline bool isHostMemory(DLDevice place) {
  return place.device_type == kDLCPU || place.device_type == kDLCUDAHost || place.device_type == kDLROCMHost;
}

inline bool isCudaMemory(DLDevice place) {
  return place.device_type == kDLCUDA || place.device_type == kDLCUDAManaged;
}

/// CUDA's `CUtensorMapDataType` for a tensor's elements, seen as units of so many bytes. Only TMA's additions
/// care for more than the size.
int tensorMapCode(std::string_view dtype, int bytes);

} // namespace tlc::runtime
