// Scalars on NVIDIA GPUs: the shared definitions, and the instructions that do the same in one step.
#pragma once

#define TLC_DEVICE __device__ __forceinline__
#define TLC_LIBM(function) ::function

#define TLC_NVRTC_VERSION (__CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__)

// NVRTC has this built-in only from 12.4.
#if TLC_NVRTC_VERSION < 1204
#define __builtin_bit_cast(To, value) tlc_copy_bits<To>(value)
template <class To, class From>
TLC_DEVICE To tlc_copy_bits(From value) {
  To result;
  memcpy(&result, &value, sizeof(To));
  return result;
}
#endif

#include "tlc/pairs.h"

namespace tlc {

template <>
TLC_DEVICE f32 widen(f16 value) {
  f32 result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
  return result;
}

template <>
TLC_DEVICE f32 widen(bf16 value) {
  f32 result;
  asm("mov.b32 %0, {0, %1};" : "=f"(result) : "h"(value.bits));
  return result;
}

template <>
TLC_DEVICE f16 narrow<f16>(f32 value) {
  f16 result;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
  return result;
}

#if __CUDA_ARCH__ >= 800
template <>
TLC_DEVICE bf16 narrow<bf16>(f32 value) {
  bf16 result;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
  return result;
}
#endif

// NVRTC 12.0 has these instructions only from Hopper on.
#if __CUDA_ARCH__ >= (TLC_NVRTC_VERSION >= 1201 ? 890 : 900)
#define TLC_FP8_CONVERSIONS(T)                                                                               \
  template <>                                                                                                \
  TLC_DEVICE f32 widen(T value) {                                                                            \
    u32 halves;                                                                                              \
    asm("cvt.rn.f16x2." #T "x2 %0, %1;" : "=r"(halves) : "h"(u16(value.bits)));                              \
    return widen(f16{u16(halves)});                                                                          \
  }                                                                                                          \
  template <>                                                                                                \
  TLC_DEVICE T narrow<T>(f32 value) {                                                                        \
    u16 pair;                                                                                                \
    asm("cvt.rn.satfinite." #T "x2.f32 %0, 0f00000000, %1;" : "=h"(pair) : "f"(value));                      \
    return {u8(pair)};                                                                                       \
  }
TLC_FP8_CONVERSIONS(e4m3)
TLC_FP8_CONVERSIONS(e5m2)
#undef TLC_FP8_CONVERSIONS
#endif

// ptxas widens the operand of neg.s16 in place of its result, so that -(-32768) comes out as 32768. This
// keeps the compiler from narrowing arithmetic to 16 bits, as it would for 8-bit values too.
template <>
TLC_DEVICE u16 low_bits<u16>(u32 value) {
  u16 result;
  asm("cvt.u16.u32 %0, %1;" : "=h"(result) : "r"(value));
  return result;
}

// An empty statement leaves nothing in the PTX, so ptxas still optimises across it.
template <>
TLC_DEVICE u32 hidden(u32 value) {
  asm("" : "+r"(value));
  return value;
}
template <>
TLC_DEVICE u64 hidden(u64 value) {
  asm("" : "+l"(value));
  return value;
}

#if __CUDA_ARCH__ >= 900
// ptxas keeps a permutation that moves no byte.
template <>
TLC_DEVICE i32 unfused(i32 value) {
  asm("prmt.b32 %0, %0, 0, 0x3210;" : "+r"(value));
  return value;
}
#endif

// Only in these two does the hardware turn NaN into 0.
template <>
TLC_DEVICE i32 truncate<i32>(f32 value) {
  return __float2int_rz(value);
}
template <>
TLC_DEVICE u32 truncate<u32>(f32 value) {
  return __float2uint_rz(value);
}

inline namespace types {

// An explicit rounding mode keeps the assembler from fusing a product with a sum.
#define TLC_HALF_OPERATOR(symbol, instruction)                                                               \
  TLC_DEVICE f16 operator symbol(f16 a, f16 b) {                                                             \
    f16 result;                                                                                              \
    asm(instruction " %0, %1, %2;" : "=h"(result.bits) : "h"(a.bits), "h"(b.bits));                          \
    return result;                                                                                           \
  }
TLC_HALF_OPERATOR(+, "add.rn.f16")
TLC_HALF_OPERATOR(-, "sub.rn.f16")
TLC_HALF_OPERATOR(*, "mul.rn.f16")
#undef TLC_HALF_OPERATOR

} // namespace types

// ptxas sees that the halves of this move make up the word again, but not those of a shift.
#define TLC_HALF_OF_PAIR(index, halves)                                                                      \
  template <>                                                                                                \
  TLC_DEVICE u16 bits_of_half<index>(u32 pair) {                                                             \
    u16 result;                                                                                              \
    asm("{ .reg .b16 other; mov.b32 " halves ", %1; }" : "=h"(result) : "r"(pair));                          \
    return result;                                                                                           \
  }
TLC_HALF_OF_PAIR(0, "{%0, other}")
TLC_HALF_OF_PAIR(1, "{other, %0}")
#undef TLC_HALF_OF_PAIR

#define TLC_PAIR_INSTRUCTION(name, Half, text)                                                               \
  template <>                                                                                                \
  TLC_DEVICE u32 name<Half>(u32 a, u32 b) {                                                                  \
    u32 result;                                                                                              \
    asm(text : "=r"(result) : "r"(a), "r"(b));                                                               \
    return result;                                                                                           \
  }
TLC_PAIR_INSTRUCTION(add_pairs, f16, "add.rn.f16x2 %0, %1, %2;")
TLC_PAIR_INSTRUCTION(subtract_pairs, f16, "sub.rn.f16x2 %0, %1, %2;")
TLC_PAIR_INSTRUCTION(multiply_pairs, f16, "mul.rn.f16x2 %0, %1, %2;")
#if __CUDA_ARCH__ >= 900
TLC_PAIR_INSTRUCTION(add_pairs, bf16, "add.rn.bf16x2 %0, %1, %2;")
TLC_PAIR_INSTRUCTION(subtract_pairs, bf16, "sub.rn.bf16x2 %0, %1, %2;")
TLC_PAIR_INSTRUCTION(multiply_pairs, bf16, "mul.rn.bf16x2 %0, %1, %2;")
#elif __CUDA_ARCH__ >= 800
// Ampere has only the multiply-add. Its third operands are pairs of 1, -1 and -0.
#define TLC_WITH_CONSTANT(constant, operands)                                                                \
  "{ .reg .b32 c; mov.b32 c, " constant "; fma.rn.bf16x2 %0, " operands "; }"
TLC_PAIR_INSTRUCTION(add_pairs, bf16, TLC_WITH_CONSTANT("0x3f803f80", "%2, c, %1"))
TLC_PAIR_INSTRUCTION(subtract_pairs, bf16, TLC_WITH_CONSTANT("0xbf80bf80", "%2, c, %1"))
TLC_PAIR_INSTRUCTION(multiply_pairs, bf16, TLC_WITH_CONSTANT("0x80008000", "%1, %2, c"))
#undef TLC_WITH_CONSTANT
#endif
#undef TLC_PAIR_INSTRUCTION

// An instruction holds only one constant, and ptxas would rather take two instructions than a register.
template <>
TLC_DEVICE u32 mask_and_flip(u32 word, u32 mask, u32 flipped) {
  asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(word) : "r"(mask), "r"(flipped));
  return word;
}

template <>
TLC_DEVICE u32 pick_bytes(u32 low, u32 high, u32 places) {
  asm("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(places));
  return low;
}

#define TLC_ROUNDED(name, operation)                                                                         \
  TLC_DEVICE f32 unfused_##name(f32 a, f32 b) { return __f##operation##_rn(a, b); }                          \
  TLC_DEVICE f64 unfused_##name(f64 a, f64 b) { return __d##operation##_rn(a, b); }
TLC_ROUNDED(add, add)
TLC_ROUNDED(subtract, sub)
TLC_ROUNDED(multiply, mul)
#undef TLC_ROUNDED

TLC_DEVICE u32 ctpop(u32 a) { return __popc(a); }
TLC_DEVICE u64 ctpop(u64 a) { return __popcll(a); }
TLC_DEVICE u32 ctlz(u32 a) { return __clz(a); }
TLC_DEVICE u64 ctlz(u64 a) { return __clzll(a); }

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

#define TLC_APPROXIMATION(name, instruction)                                                                 \
  template <class T>                                                                                         \
  TLC_DEVICE T name(T x) {                                                                                   \
    f32 result;                                                                                              \
    asm(instruction " %0, %1;" : "=f"(result) : "f"(convert<f32>(x)));                                       \
    return convert<T>(result);                                                                               \
  }
TLC_APPROXIMATION(cos, "cos.approx.ftz.f32")
TLC_APPROXIMATION(exp2, "ex2.approx.ftz.f32")
TLC_APPROXIMATION(log2, "lg2.approx.ftz.f32")
TLC_APPROXIMATION(reciprocal, "rcp.approx.ftz.f32")
TLC_APPROXIMATION(rsqrt, "rsqrt.approx.ftz.f32")
TLC_APPROXIMATION(sin, "sin.approx.ftz.f32")
TLC_APPROXIMATION(sqrt, "sqrt.approx.ftz.f32")
#if __CUDA_ARCH__ >= 750
TLC_APPROXIMATION(tanh, "tanh.approx.f32")
#else
using tlc::tanh;
#endif
#undef TLC_APPROXIMATION

template <class T>
TLC_DEVICE T exp(T x) {
  return convert<T>(exp2(convert<f32>(x) * 1.44269504f));
}
template <class T>
TLC_DEVICE T log(T x) {
  return convert<T>(log2(convert<f32>(x)) * 0.693147181f);
}

/// Divisions by one value share its reciprocal.
template <class T>
TLC_DEVICE T div(T a, T b) {
  return convert<T>(convert<f32>(a) * reciprocal(convert<f32>(b)));
}

} // namespace fast

} // namespace tlc
