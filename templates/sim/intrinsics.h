// The functions of CUDA that need no GPU, for a user's C. What does need one is refused.
#pragma once

#include "tlc/scalars.h"

#define __device__
#define __host__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))

// The simulator looks for these words in the compiler's complaints.
#define asm _Pragma("GCC error \"tlc: inline assembly\"") __asm
#define __asm__ asm

#define TLC_USER_VECTORS(T, name)                                                                            \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                                         \
  struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };                                                   \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                                                 \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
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
#undef TLC_USER_LIBM

inline float rsqrtf(float x) { return 1 / __builtin_sqrtf(x); }
inline float fminf(float a, float b) { return __builtin_fminf(a, b); }
inline float fmaxf(float a, float b) { return __builtin_fmaxf(a, b); }
inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float powf(float a, float b) { return __builtin_powf(a, b); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __frcp_rn(float x) { return 1 / x; }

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
