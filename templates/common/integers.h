// Integer operations that are defined for all operands: x / 0 and x % 0 are 0, and overflow wraps.
#pragma once

#include "tlc/types.h"

namespace tlc {

// A back end specialises this where its compiler must not see through it.
template <class T>
TLC_DEVICE T low_bits(u32 value) {
  return T(value);
}

// A back end specialises this too: its optimiser must learn nothing of the result.
template <class T>
TLC_DEVICE T hidden(T value) {
  return value;
}

template <class T>
TLC_DEVICE T opaque(T value) {
  if constexpr (sizeof(T) == 8)
    return T(hidden<u64>(value));
  else
    return T(hidden<u32>(value));
}

// And this, where its assembler must not see through it either.
template <class T>
TLC_DEVICE T unfused(T value) {
  return value;
}

/// The same as a cast to a narrower integer.
template <class T, class From>
TLC_DEVICE T wrap(From value) {
  if constexpr (sizeof(T) <= 2)
    return T(low_bits<u16>(u32(value)));
  else
    return T(value);
}

template <class T>
TLC_DEVICE T negate(T a) {
  return wrap<T>(0 - u64(a));
}

template <class T>
TLC_DEVICE bool is_negative(T a) {
  if constexpr (kIsSigned<T>)
    return a < 0;
  else
    return false;
}

/// Rounds towards zero.
template <class T>
TLC_DEVICE T div(T a, T b) {
  if (kIsSigned<T> && b == T(-1))
    return negate(a);
  return b == 0 ? T(0) : T(a / b);
}

template <class T>
TLC_DEVICE T rem(T a, T b) {
  return b == 0 || (kIsSigned<T> && b == T(-1)) ? T(0) : T(a % b);
}

template <class T>
TLC_DEVICE T floor_div(T a, T b) {
  const T rest = rem(a, b);
  return T(div(a, b) - (rest != 0 && is_negative(rest) != is_negative(b)));
}

template <class T>
TLC_DEVICE T ceil_div(T a, T b) {
  const T rest = rem(a, b);
  return T(div(a, b) + (rest != 0 && is_negative(rest) == is_negative(b)));
}

/// Has the divisor's sign.
template <class T>
TLC_DEVICE T floor_mod(T a, T b) {
  const T rest = rem(a, b);
  return rest != 0 && is_negative(rest) != is_negative(b) ? T(rest + b) : rest;
}

/// Of a dividend from 0 to 2^31 - 1, where `inverse` is 2^62 / divisor + 1. The excess of that, times the
/// dividend, is too small to reach the next whole number.
TLC_DEVICE i32 quotient(i32 dividend, i64 inverse) {
  const u64 wide = u32(dividend);
  return i32((wide * u32(inverse >> 32) + (wide * u32(inverse) >> 32)) >> 30);
}

TLC_DEVICE i32 remainder(i32 dividend, i64 divisor, i32 quotient) {
  return divisor == 0 ? 0 : dividend - i32(u32(quotient) * u32(divisor));
}

// A count that is negative, or not below the width, shifts all bits out.

template <class T>
TLC_DEVICE T shift_left(T a, T count) {
  return is_negative(count) || count >= kBitsOf<T> ? T(0) : T(u64(a) << count);
}

template <class T>
TLC_DEVICE T shift_right(T a, T count) {
  return is_negative(count) || count >= kBitsOf<T> ? T(is_negative(a) ? -1 : 0) : T(a >> count);
}

// Bits are counted in unsigned types.

template <class T>
TLC_DEVICE T ctpop(T a) {
  T count = 0;
  for (; a != 0; a &= a - 1)
    ++count;
  return count;
}

template <class T>
TLC_DEVICE T cttz(T a) {
  return ctpop(T(~a & (a - 1)));
}

template <class T>
TLC_DEVICE T ctlz(T a) {
  T count = kBitsOf<T>;
  for (; a != 0; a >>= 1)
    --count;
  return count;
}

} // namespace tlc
