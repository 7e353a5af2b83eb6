// CUDA's built-in variables and functions, for a user's C. Inline assembly needs a GPU, and is refused.
#pragma once

#include "tlc/device.h"

#define __device__
#define __host__
#define __forceinline__ inline
#define __noinline__
#define __constant__
#define __align__(bytes) __attribute__((aligned(bytes)))

// The simulator looks for these words in the compiler's complaints.
#define asm _Pragma("GCC error \"tlc: inline assembly\"") __asm
#define __asm__ asm

#define TLC_USER_VECTORS(T, name)                                                                            \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                                         \
  struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };                                                   \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                                                 \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
TLC_USER_VECTORS(signed char, char)
TLC_USER_VECTORS(unsigned char, uchar)
TLC_USER_VECTORS(short, short)
TLC_USER_VECTORS(unsigned short, ushort)
TLC_USER_VECTORS(int, int)
TLC_USER_VECTORS(unsigned, uint)
TLC_USER_VECTORS(float, float)
#undef TLC_USER_VECTORS

#define TLC_USER_LIBM(name)                                                                                  \
  inline float name##f(float x) { return __builtin_##name##f(x); }                                           \
  inline float __##name##f(float x) { return __builtin_##name##f(x); }
TLC_USER_LIBM(exp)
TLC_USER_LIBM(exp2)
TLC_USER_LIBM(log)
TLC_USER_LIBM(log2)
TLC_USER_LIBM(sin)
TLC_USER_LIBM(cos)
TLC_USER_LIBM(tanh)
TLC_USER_LIBM(erf)
TLC_USER_LIBM(sqrt)
TLC_USER_LIBM(fabs)
TLC_USER_LIBM(floor)
TLC_USER_LIBM(ceil)
TLC_USER_LIBM(trunc)
TLC_USER_LIBM(rint)
TLC_USER_LIBM(nearbyint)
TLC_USER_LIBM(round)
TLC_USER_LIBM(log10)
TLC_USER_LIBM(log1p)
TLC_USER_LIBM(expm1)
TLC_USER_LIBM(tan)
TLC_USER_LIBM(atan)
TLC_USER_LIBM(sinh)
TLC_USER_LIBM(cosh)
TLC_USER_LIBM(erfc)
TLC_USER_LIBM(cbrt)
#undef TLC_USER_LIBM

inline float rsqrtf(float x) { return 1 / __builtin_sqrtf(x); }
inline float fminf(float a, float b) { return __builtin_fminf(a, b); }
inline float fmaxf(float a, float b) { return __builtin_fmaxf(a, b); }
inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float powf(float a, float b) { return __builtin_powf(a, b); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __powf(float a, float b) { return __builtin_powf(a, b); }
inline float exp10f(float x) { return __builtin_powf(10, x); }
inline float fmodf(float a, float b) { return __builtin_fmodf(a, b); }
inline float copysignf(float a, float b) { return __builtin_copysignf(a, b); }
inline float ldexpf(float x, int exponent) { return __builtin_ldexpf(x, exponent); }
inline bool isnan(double x) { return __builtin_isnan(x); }
inline bool isinf(double x) { return __builtin_isinf(x); }
inline bool isfinite(double x) { return __builtin_isfinite(x); }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }

inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fmaf_rn(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fsqrt_rn(float x) { return __builtin_sqrtf(x); }
inline float __frsqrt_rn(float x) { return 1 / __builtin_sqrt(x); }

inline int __float2int_rz(float x) {
  return x != x ? 0 : int(__builtin_fmin(__builtin_fmax(x, -0x1p31), 0x1p31 - 1));
}
inline int __float2int_rn(float x) { return __float2int_rz(rintf(x)); }
inline int __float2int_rd(float x) { return __float2int_rz(floorf(x)); }
inline int __float2int_ru(float x) { return __float2int_rz(ceilf(x)); }
inline float __int2float_rn(int x) { return x; }
inline float __uint2float_rn(unsigned x) { return x; }

template <class T>
T min(T a, T b) {
  return tlc::min(a, b);
}
template <class T>
T max(T a, T b) {
  return tlc::max(a, b);
}

inline unsigned __float_as_uint(float x) { return tlc::bit_cast<unsigned>(x); }
inline int __float_as_int(float x) { return tlc::bit_cast<int>(x); }
inline float __uint_as_float(unsigned x) { return tlc::bit_cast<float>(x); }
inline float __int_as_float(int x) { return tlc::bit_cast<float>(x); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return tlc::u64(a) * b >> 32; }

inline int __mulhi(int a, int b) { return tlc::i64(a) * b >> 32; }
inline int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (tlc::u64(high) << 32 | low) << (shift & 31) >> 32;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (tlc::u64(high) << 32 | low) >> (shift & 31);
}

inline unsigned __brev(unsigned x) {
  unsigned result = 0;
  for (int i = 0; i < 32; ++i)
    result |= (x >> i & 1) << (31 - i);
  return result;
}

inline int __dp4a(int a, int b, int total) {
  for (int shift = 0; shift < 32; shift += 8)
    total = unsigned(total) + tlc::i8(a >> shift) * tlc::i8(b >> shift);
  return total;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i)
    result |= unsigned((tlc::u64(high) << 32 | low) >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}

template <class T>
T __ldg(const T* address) {
  return *address;
}

template <class... Values>
int printf(const char* format, Values... values) {
  return __builtin_printf(format, values...);
}

// Grids and blocks have one dimension.
struct uint3 {
  unsigned x, y, z;
};
#define threadIdx (uint3{unsigned(tlc::thread_id()), 0, 0})
#define blockIdx (uint3{unsigned(tlc::block_id()), 0, 0})
#define blockDim (uint3{unsigned(tlc::host->blockThreads()), 1, 1})
#define gridDim (uint3{unsigned(tlc::block_count()), 1, 1})
#define warpSize (tlc::host->waveSize())

// These do not know their source line.
inline void __syncthreads() { tlc::barrier<0, 0>(0); }
inline void __syncwarp(unsigned mask = -1) { tlc::sync_lanes(0, mask); }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __nanosleep(unsigned) { tlc::host->yield(); }
inline void __trap() { tlc::fail(0, "__trap"); }

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  return tlc::ballot(0, predicate, mask) >> (tlc::thread_id() % warpSize & 32);
}
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }

namespace tlc::user {

template <int kind, int width = 32, class T>
T shuffle_within(int wanted, T value, int lane, int mask) {
  if constexpr (width > 1)
    if (wanted < width)
      return shuffle_within<kind, width / 2>(wanted, value, lane, mask);
  return shuffle<kind, width>(0, value, lane, mask);
}

/// Threads take turns, so an update is atomic as it is. One that spins on it must make way.
template <class T, class Update>
T update(T* address, Update updated) {
  host->yield();
  const T old = *address;
  *address = updated(old);
  return old;
}

} // namespace tlc::user

#define TLC_USER_SHUFFLE(name, kind)                                                                         \
  template <class T>                                                                                         \
  T name(unsigned mask, T value, int lane, int width = 32) {                                                 \
    return tlc::user::shuffle_within<kind>(width, value, lane, mask);                                        \
  }
TLC_USER_SHUFFLE(__shfl_sync, 0)
TLC_USER_SHUFFLE(__shfl_up_sync, 1)
TLC_USER_SHUFFLE(__shfl_down_sync, 2)
TLC_USER_SHUFFLE(__shfl_xor_sync, 3)
#undef TLC_USER_SHUFFLE

#define TLC_USER_ATOMIC(name, updated)                                                                       \
  template <class T>                                                                                         \
  T name(T* address, tlc::Element<T> value) {                                                                \
    return tlc::user::update(address, [&](T old) -> T { return updated; });                                  \
  }
TLC_USER_ATOMIC(atomicAdd, old + value)
TLC_USER_ATOMIC(atomicSub, old - value)
TLC_USER_ATOMIC(atomicExch, value)
TLC_USER_ATOMIC(atomicMin, value < old ? value : old)
TLC_USER_ATOMIC(atomicMax, value > old ? value : old)
TLC_USER_ATOMIC(atomicAnd, old& value)
TLC_USER_ATOMIC(atomicOr, old | value)
TLC_USER_ATOMIC(atomicXor, old ^ value)
TLC_USER_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
#undef TLC_USER_ATOMIC

template <class T>
T atomicCAS(T* address, tlc::Element<T> expected, tlc::Element<T> value) {
  return tlc::user::update(address, [&](T old) { return old == expected ? value : old; });
}
