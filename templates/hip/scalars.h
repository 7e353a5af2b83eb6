// Scalars on AMD GPUs: the shared definitions, and the instructions that do the same in one step.
#pragma once

// hipRTC defines these, and plain clang does not.
#ifndef __device__
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __align__(bytes) __attribute__((aligned(bytes)))
#endif

#define TLC_DEVICE __device__ inline __attribute__((always_inline))
#define TLC_LIBM(function) libm::function
#define TLC_UNFUSED _Pragma("clang fp contract(off)")

#include "tlc/libm.h"

#include "tlc/floats.h"

namespace tlc {

template <>
TLC_DEVICE f32 widen(f16 value) {
  return bit_cast<_Float16>(value);
}

template <>
TLC_DEVICE f32 widen(bf16 value) {
  return bit_cast<f32>(u32(value.bits) << 16);
}

template <>
TLC_DEVICE f16 narrow<f16>(f32 value) {
  return bit_cast<f16>(_Float16(value));
}

// With the exponent of f32, subnormal numbers and overflow need no care.
template <>
TLC_DEVICE bf16 narrow<bf16>(f32 value) {
  const u32 bits = bit_cast<u32>(value);
  return {u16(value != value ? bf16::kNan : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

inline namespace types {

// A product is rounded before it enters a sum.
#define TLC_HALF_OPERATOR(symbol)                                                                            \
  TLC_DEVICE f16 operator symbol(f16 a, f16 b) {                                                             \
    _Pragma("clang fp contract(off)");                                                                       \
    return bit_cast<f16>(bit_cast<_Float16>(a) symbol bit_cast<_Float16>(b));                                \
  }
TLC_HALF_OPERATOR(+)
TLC_HALF_OPERATOR(-)
TLC_HALF_OPERATOR(*)
#undef TLC_HALF_OPERATOR

} // namespace types

TLC_DEVICE u32 ctpop(u32 a) { return __builtin_popcount(a); }
TLC_DEVICE u64 ctpop(u64 a) { return __builtin_popcountll(a); }
TLC_DEVICE u32 ctlz(u32 a) { return a == 0 ? 32 : __builtin_clz(a); }
TLC_DEVICE u64 ctlz(u64 a) { return a == 0 ? 64 : __builtin_clzll(a); }

TLC_FUNCTION(fmin)
TLC_FUNCTION(fmax)
TLC_FUNCTION(rsqrt)

template <class T>
TLC_DEVICE T float_min(T a, T b) {
  return fmin(a, b);
}
template <class T>
TLC_DEVICE T float_max(T a, T b) {
  return fmax(a, b);
}

// For f32 and narrower floats. Most of these take subnormal numbers for zero.
namespace fast {

#define TLC_APPROXIMATION(name, formula)                                                                     \
  template <class T>                                                                                         \
  TLC_DEVICE T name(T value) {                                                                               \
    const f32 x = convert<f32>(value);                                                                       \
    return convert<T>(formula);                                                                              \
  }
TLC_APPROXIMATION(exp2, __builtin_amdgcn_exp2f(x))
TLC_APPROXIMATION(log2, __builtin_amdgcn_logf(x))
TLC_APPROXIMATION(reciprocal, __builtin_amdgcn_rcpf(x))
TLC_APPROXIMATION(rsqrt, __builtin_amdgcn_rsqf(x))
TLC_APPROXIMATION(sqrt, __builtin_amdgcn_sqrtf(x))
TLC_APPROXIMATION(exp, exp2(x * 1.44269504f))
TLC_APPROXIMATION(log, log2(x) * 0.693147181f)
// These two instructions take an angle in turns, and only within a few hundred of them.
TLC_APPROXIMATION(cos, __builtin_amdgcn_cosf(__builtin_amdgcn_fractf(x * 0.159154943f)))
TLC_APPROXIMATION(sin, __builtin_amdgcn_sinf(__builtin_amdgcn_fractf(x * 0.159154943f)))
#undef TLC_APPROXIMATION

using tlc::tanh;

/// Divisions by one value share its reciprocal.
template <class T>
TLC_DEVICE T div(T a, T b) {
  return convert<T>(convert<f32>(a) * reciprocal(convert<f32>(b)));
}

} // namespace fast

} // namespace tlc
