// What the back ends agree on about operands: kinds of atomics, descriptor bits.
#pragma once

#include "tlc/scalars.h"

namespace tlc {

template <class A, class B>
constexpr bool is_type = false;
template <class A>
constexpr bool is_type<A, A> = true;

template <class T>
struct ElementOf {
  using Type = T;
};
template <class T>
struct ElementOf<const T> : ElementOf<T> {};

// A parameter of this type takes no part in deduction, so its argument is converted.
template <class T>
using Element = typename ElementOf<T>::Type;

// A byte of a 4-bit matrix operand: two elements, the first in the low bits.
template <bool is_signed>
struct Nibbles {
  u8 bits;

  static TLC_DEVICE const Nibbles* in(const u8* bytes) { return reinterpret_cast<const Nibbles*>(bytes); }
};
using i4 = Nibbles<true>;
using u4 = Nibbles<false>;

// A thread's scales for one matrix instruction, the first in the lowest byte.
template <int count, class Scale>
TLC_DEVICE u32 pack_scales(const Scale* scales) {
  u32 word = 0;
  for (int i = 0; i < count; ++i)
    word |= u32(scales[i].bits) << 8 * i;
  return word;
}

namespace atomic {

// A `load` ignores its value and writes nothing. Unlike a plain load, it may run beside updates of its bytes.
// A `cas` is an exchange that takes place only if the bits are the expected ones.
enum Kind { add, max, min, andbits, orbits, xorbits, exchange, cas, load };
enum Order { relaxed = 0, acquire = 1, release = 2, acqrel = acquire | release, seqcst = acqrel | 4 };

template <Kind kind, class T>
TLC_DEVICE T combine(T old, T value) {
  if constexpr (kind == max)
    return tlc::max(old, value);
  else if constexpr (kind == min)
    return tlc::min(old, value);
  else if constexpr (kind == andbits)
    return old & value;
  else if constexpr (kind == orbits)
    return old | value;
  else if constexpr (kind == xorbits)
    return old ^ value;
  else if constexpr (kind == exchange || kind == cas)
    return value;
  else if constexpr (kIsFloat<T>)
    return old + value;
  else
    return T(u64(old) + u64(value));
}

} // namespace atomic

template <int leading_bytes, int stride_bytes, int swizzle_bytes>
TLC_DEVICE i64 describe_matrix(u32 shared_address) {
  static_assert(leading_bytes % 16 == 0 && leading_bytes >> 18 == 0);
  static_assert(stride_bytes % 16 == 0 && stride_bytes >> 18 == 0);
  static_assert(swizzle_bytes == 0 || swizzle_bytes == 32 || swizzle_bytes == 64 || swizzle_bytes == 128);
  constexpr u64 mode = swizzle_bytes == 128 ? 1 : swizzle_bytes == 64 ? 2 : swizzle_bytes == 32 ? 3 : 0;
  constexpr u64 high = mode << 62 | u64(stride_bytes >> 4) << 32;
  return i64(high | (u32(leading_bytes >> 4) << 16 | (shared_address & 0x3ffff) >> 4));
}

} // namespace tlc
