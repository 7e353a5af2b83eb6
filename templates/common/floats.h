// Arithmetic and functions on floats. Narrow floats compute in f32 and round the result.
#pragma once

#include "tlc/conversions.h"
#include "tlc/integers.h"

namespace tlc {

inline namespace types {

// f32 has more than twice the bits of a narrow float, so these give the correctly rounded result.
#define TLC_NARROW_OPERATOR(symbol, finish)                                                                  \
  template <class Bits, int MantissaBits, Specials Kind>                                                     \
  TLC_DEVICE auto operator symbol(NarrowFloat<Bits, MantissaBits, Kind> a, decltype(a) b) {                  \
    return finish(widen(a) symbol widen(b));                                                                 \
  }
TLC_NARROW_OPERATOR(+, narrow<decltype(a)>)
TLC_NARROW_OPERATOR(-, narrow<decltype(a)>)
TLC_NARROW_OPERATOR(*, narrow<decltype(a)>)
TLC_NARROW_OPERATOR(/, narrow<decltype(a)>)
TLC_NARROW_OPERATOR(==, bool)
TLC_NARROW_OPERATOR(!=, bool)
TLC_NARROW_OPERATOR(<, bool)
TLC_NARROW_OPERATOR(<=, bool)
TLC_NARROW_OPERATOR(>, bool)
TLC_NARROW_OPERATOR(>=, bool)
#undef TLC_NARROW_OPERATOR

template <class Bits, int MantissaBits, Specials Kind>
TLC_DEVICE auto operator-(NarrowFloat<Bits, MantissaBits, Kind> a) {
  if (Kind != Specials::NanForMinusZero || a.bits % a.kSign != 0)
    a.bits ^= a.kSign;
  return a;
}

} // namespace types

/// Defines `name` for all floats, from the C library's function of that name.
#define TLC_FUNCTION(name)                                                                                   \
  template <class T, class... Rest>                                                                          \
  TLC_DEVICE T name(T x, Rest... rest) {                                                                     \
    if constexpr (sizeof(T) == 8)                                                                            \
      return TLC_LIBM(name)(x, rest...);                                                                     \
    else                                                                                                     \
      return convert<T>(TLC_LIBM(name##f)(convert<f32>(x), convert<f32>(rest)...));                          \
  }
TLC_FUNCTION(acos)
TLC_FUNCTION(acosh)
TLC_FUNCTION(asin)
TLC_FUNCTION(asinh)
TLC_FUNCTION(atan)
TLC_FUNCTION(atan2)
TLC_FUNCTION(atanh)
TLC_FUNCTION(cbrt)
TLC_FUNCTION(ceil)
TLC_FUNCTION(copysign)
TLC_FUNCTION(cos)
TLC_FUNCTION(cosh)
TLC_FUNCTION(erf)
TLC_FUNCTION(erfc)
TLC_FUNCTION(exp)
TLC_FUNCTION(exp2)
TLC_FUNCTION(expm1)
TLC_FUNCTION(fabs)
TLC_FUNCTION(floor)
TLC_FUNCTION(fma)
TLC_FUNCTION(fmod)
TLC_FUNCTION(log)
TLC_FUNCTION(log10)
TLC_FUNCTION(log1p)
TLC_FUNCTION(log2)
TLC_FUNCTION(pow)
TLC_FUNCTION(round)
TLC_FUNCTION(rint)
TLC_FUNCTION(sin)
TLC_FUNCTION(sinh)
TLC_FUNCTION(sqrt)
TLC_FUNCTION(tan)
TLC_FUNCTION(tanh)
TLC_FUNCTION(trunc)

// These are never fused with a neighbour. A back end whose compiler fuses says how to keep it from that.
#ifndef TLC_UNFUSED
#define TLC_UNFUSED
#endif
#define TLC_UNFUSED_OPERATOR(name, symbol)                                                                   \
  template <class T>                                                                                         \
  TLC_DEVICE T unfused_##name(T a, T b) {                                                                    \
    TLC_UNFUSED return a symbol b;                                                                           \
  }
TLC_UNFUSED_OPERATOR(add, +)
TLC_UNFUSED_OPERATOR(subtract, -)
TLC_UNFUSED_OPERATOR(multiply, *)
#undef TLC_UNFUSED_OPERATOR

template <class T>
TLC_DEVICE T infinity() {
  return bit_cast<f32>(0x7f800000);
}

template <class T>
TLC_DEVICE bool isnan(T x) {
  return x != x;
}
template <class T>
TLC_DEVICE bool isfinite(T x) {
  return fabs(convert<f64>(x)) < infinity<f64>();
}
template <class T>
TLC_DEVICE bool isinf(T x) {
  return !isfinite(x) && !isnan(x);
}
template <class T>
TLC_DEVICE bool unordered(T a, T b) {
  return isnan(a) || isnan(b);
}
template <class T>
TLC_DEVICE bool less_or_greater(T a, T b) {
  return a < b || a > b;
}

template <class T>
TLC_DEVICE bool isnormal(T x) {
  if constexpr (kIsNarrow<T>)
    return isfinite(x) && x.bits % T::kSign >> T::kMantissaBits != 0;
  else
    return isfinite(x) && fabs(x) >= T(sizeof(T) == 8 ? 0x1p-1022 : 0x1p-126);
}

// The rest takes integers too.

template <class T>
TLC_DEVICE T abs(T x) {
  if constexpr (kIsFloat<T>)
    return fabs(x);
  else
    return is_negative(x) ? negate(x) : x;
}

// A number wins over NaN, and -0 is less than +0. The back end defines the two for floats.
template <class T>
TLC_DEVICE T float_min(T a, T b);
template <class T>
TLC_DEVICE T float_max(T a, T b);

template <class T>
TLC_DEVICE T min(T a, T b) {
  if constexpr (kIsFloat<T>)
    return float_min(a, b);
  else
    return a < b ? a : b;
}

template <class T>
TLC_DEVICE T max(T a, T b) {
  if constexpr (kIsFloat<T>)
    return float_max(a, b);
  else
    return a > b ? a : b;
}

// In these, NaN wins.
template <class T>
TLC_DEVICE T minimum(T a, T b) {
  return unordered(a, b) ? a + b : tlc::min(a, b);
}
template <class T>
TLC_DEVICE T maximum(T a, T b) {
  return unordered(a, b) ? a + b : tlc::max(a, b);
}
template <class T>
TLC_DEVICE T clamp(T x, T low, T high) {
  return maximum(minimum(x, high), low);
}

} // namespace tlc
