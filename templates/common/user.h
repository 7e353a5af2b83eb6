// What a user's C may name besides the language itself: CUDA's usual types, and the plainest of its
// functions. No vendor's header is read, so that the same text compiles on every target.
#pragma once

#include "tlc/device.h"
#include "tlc/intrinsics.h"

#define TL_DEVICE TLC_DEVICE
#define TL_DEVICE_NOINLINE __device__ __noinline__

namespace tlc::user {

/// Unlike tlc's own narrow floats, it converts by itself.
template <class Narrow>
struct Float {
  Narrow value;

  Float() = default;
  TLC_DEVICE Float(f32 wide) : value(convert<Narrow>(wide)) {}
  TLC_DEVICE operator f32() const { return convert<f32>(value); }
  TLC_DEVICE Float& operator+=(f32 other) { return *this = *this + other; }
  TLC_DEVICE Float& operator-=(f32 other) { return *this = *this - other; }
  TLC_DEVICE Float& operator*=(f32 other) { return *this = *this * other; }
};

template <class Narrow>
struct alignas(4) Pair {
  Float<Narrow> x, y;
};

template <class T>
TLC_DEVICE auto pass(T value) {
  if constexpr (kIsNarrow<T>)
    return bit_cast<Float<T>>(value);
  else
    return value;
}

template <class T>
TLC_DEVICE auto pass(T* pointer) {
  using Own = decltype(pass(Element<T>()));
  return reinterpret_cast<Own*>(const_cast<Element<T>*>(pointer));
}

template <class T, class Result>
TLC_DEVICE T take(Result result) {
  if constexpr (!kIsNarrow<T>)
    return T(result);
  else if constexpr (is_type<Result, Float<T>>)
    return result.value;
  else
    return convert<T>(f32(result));
}

template <class Narrow>
TLC_DEVICE Pair<Narrow> fused(Pair<Narrow> a, Pair<Narrow> b, Pair<Narrow> c) {
#if __CUDA_ARCH__ >= 800
  const u32 x = bit_cast<u32>(a), y = bit_cast<u32>(b), z = bit_cast<u32>(c);
  u32 result;
  if constexpr (is_type<Narrow, f16>)
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(x), "r"(y), "r"(z));
  else
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(x), "r"(y), "r"(z));
  return bit_cast<Pair<Narrow>>(result);
#else
  return {pass(convert<Narrow>(f64(a.x) * f64(b.x) + f64(c.x))),
          pass(convert<Narrow>(f64(a.y) * f64(b.y) + f64(c.y)))};
#endif
}

} // namespace tlc::user

// The user's text stands in this namespace, where these names hide any that a vendor has built in.
namespace user_c {

using int8_t = tlc::i8;
using int16_t = tlc::i16;
using int32_t = tlc::i32;
using uint8_t = tlc::u8;
using uint16_t = tlc::u16;
using uint32_t = tlc::u32;
using int64_t = tlc::i64;
using uint64_t = tlc::u64;
using uchar = tlc::u8;
using ushort = tlc::u16;
using uint = tlc::u32;

using half = tlc::user::Float<tlc::f16>;
using half_t = half;
using __half = half;
using bfloat16_t = tlc::user::Float<tlc::bf16>;
using nv_bfloat16 = bfloat16_t;
using __nv_bfloat16 = bfloat16_t;
using fp8_e4_t = tlc::user::Float<tlc::e4m3>;
using fp8_e5_t = tlc::user::Float<tlc::e5m2>;
using __nv_fp8_e4m3 = fp8_e4_t;
using __nv_fp8_e5m2 = fp8_e5_t;
using half2 = tlc::user::Pair<tlc::f16>;
using __half2 = half2;
using nv_bfloat162 = tlc::user::Pair<tlc::bf16>;
using __nv_bfloat162 = nv_bfloat162;

#define TLC_USER_FLOAT(name, Type, Pair)                                                                     \
  TLC_DEVICE float __##name##2float(Type x) { return x; }                                                    \
  TLC_DEVICE Type __float2##name(float x) { return x; }                                                      \
  TLC_DEVICE Type __float2##name##_rn(float x) { return x; }                                                 \
  TLC_DEVICE Type __int2##name##_rn(int x) {                                                                 \
    return tlc::user::pass(tlc::convert<decltype(Type::value)>(x));                                          \
  }                                                                                                          \
  TLC_DEVICE ushort __##name##_as_ushort(Type x) { return x.value.bits; }                                    \
  TLC_DEVICE Type __ushort_as_##name(ushort bits) { return tlc::bit_cast<Type>(bits); }                      \
  TLC_DEVICE Pair __##name##2##name##2(Type x) { return {x, x}; }                                            \
  TLC_DEVICE Pair __halves2##name##2(Type x, Type y) { return {x, y}; }                                      \
  TLC_DEVICE Pair __floats2##name##2_rn(float x, float y) { return {x, y}; }                                 \
  TLC_DEVICE uint __pack_##name##2(Type x, Type y) { return tlc::bit_cast<uint>(Pair{x, y}); }               \
  TLC_DEVICE Type __hadd(Type a, Type b) { return a + b; }                                                   \
  TLC_DEVICE Type __hsub(Type a, Type b) { return a - b; }                                                   \
  TLC_DEVICE Type __hmul(Type a, Type b) { return a * b; }                                                   \
  TLC_DEVICE Type __hdiv(Type a, Type b) { return a / b; }                                                   \
  TLC_DEVICE Type __hneg(Type x) { return -x; }                                                              \
  TLC_DEVICE Type __habs(Type x) { return __ushort_as_##name(x.value.bits & 0x7fff); }                       \
  TLC_DEVICE Type __hmax(Type a, Type b) { return fmaxf(a, b); }                                             \
  TLC_DEVICE Type __hmin(Type a, Type b) { return fminf(a, b); }                                             \
  TLC_DEVICE Type __hfma(Type a, Type b, Type c) {                                                           \
    return tlc::user::fused(Pair{a, a}, Pair{b, b}, Pair{c, c}).x;                                           \
  }                                                                                                          \
  TLC_DEVICE Type __low2##name(Pair pair) { return pair.x; }                                                 \
  TLC_DEVICE Type __high2##name(Pair pair) { return pair.y; }                                                \
  TLC_DEVICE float __low2float(Pair pair) { return pair.x; }                                                 \
  TLC_DEVICE float __high2float(Pair pair) { return pair.y; }                                                \
  TLC_DEVICE float2 __##name##22float2(Pair pair) { return make_float2(pair.x, pair.y); }                    \
  TLC_DEVICE Pair __float22##name##2_rn(float2 wide) { return {wide.x, wide.y}; }                            \
  TLC_DEVICE Pair __float2##name##2_rn(float x) { return {x, x}; }                                           \
  TLC_DEVICE Pair make_##name##2(Type x, Type y) { return {x, y}; }                                          \
  TLC_DEVICE Pair __hmax2(Pair a, Pair b) { return {__hmax(a.x, b.x), __hmax(a.y, b.y)}; }                   \
  TLC_DEVICE Pair __hmin2(Pair a, Pair b) { return {__hmin(a.x, b.x), __hmin(a.y, b.y)}; }                   \
  TLC_DEVICE Pair __habs2(Pair pair) { return {__habs(pair.x), __habs(pair.y)}; }                            \
  TLC_DEVICE Pair __hfma2(Pair a, Pair b, Pair c) { return tlc::user::fused(a, b, c); }                      \
  TLC_DEVICE Pair __hadd2(Pair a, Pair b) { return __hfma2(a, {1, 1}, b); }                                  \
  TLC_DEVICE Pair __hsub2(Pair a, Pair b) { return __hfma2(b, {-1, -1}, a); }                                \
  TLC_DEVICE Pair __hmul2(Pair a, Pair b) { return __hfma2(a, b, {-0.f, -0.f}); }

TLC_USER_FLOAT(half, half, half2)
TLC_USER_FLOAT(bfloat16, bfloat16_t, nv_bfloat162)
#undef TLC_USER_FLOAT

} // namespace user_c
