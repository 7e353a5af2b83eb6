// The types that dense and sparse products take and give.
#pragma once

#include "ops/Arguments.h"

namespace tlc::ops {

inline constexpr std::string_view kDenseTypes[] = {
    "float16",         "bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz",
    "float8_e5m2fnuz", "int8",     "uint8",         "float32",     "float64"};
inline constexpr Names kSparseTypes(kDenseTypes, std::size(kDenseTypes) - 2);

inline constexpr std::string_view kActivations[] = {"relu", "silu", "gelu", "gelu_tanh"};

inline bool isInteger(std::string_view dtype) { return dtype.find("int") != std::string_view::npos; }

/// What the caller asked for, under either of its names. Otherwise 8-bit operands give a wider type.
inline std::string resultType(const Arguments& in, std::string_view dtype) {
  const std::string_view usual = isInteger(dtype) ? "int32" : bitsOf(dtype) == 8 ? "bfloat16" : dtype;
  return in.resultDtype("out_type", in.resultDtype("out_dtype", usual));
}

} // namespace tlc::ops
