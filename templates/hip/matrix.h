// The matrix instructions of one wave: WMMA on RDNA and MFMA on CDNA. Each overload is one instruction.
#pragma once

#include "tlc/memory.h"

namespace tlc {

/// Elements in registers, which convert to the type that a builtin wants for them.
template <class T, int count>
struct Operand {
  const T* elements;

  template <class Packed>
  TLC_DEVICE operator Packed() const {
    static_assert(sizeof(Packed) == count * sizeof(T));
    Packed packed;
    __builtin_memcpy(&packed, elements, sizeof packed);
    return packed;
  }
};

#if defined(__GFX9__)
constexpr int kWaveSize = 64;
#else
constexpr int kWaveSize = 32;
#endif

// On RDNA3, each half of the wave holds all of A and B.
#if defined(__GFX11__)
constexpr int kOperandLanes = 16;
#else
constexpr int kOperandLanes = kWaveSize;
#endif

template <int k, class T>
using Factor = Operand<T, 16 * k / kOperandLanes>;
template <class T>
using Sums = Vector<T, 16 * 16 / kWaveSize>;

#define TLC_MMA(k, D, A, B, builtin, ...)                                                                    \
  TLC_DEVICE Sums<D> multiply_add(Factor<k, A> a, Factor<k, B> b, Sums<D> c) {                               \
    return __builtin_amdgcn_##builtin(__VA_ARGS__);                                                          \
  }

#define TLC_WMMA(A, B, builtin) TLC_MMA(16, f32, A, B, builtin, a, b, c)
#define TLC_MFMA(k, D, A, B, builtin) TLC_MMA(k, D, A, B, builtin, a, b, c, 0, 0, 0)
// The same instructions take AMD's own 8-bit floats on CDNA3, and OCP's on CDNA4.
#define TLC_QUARTER_MFMA(Fp8, Bf8)                                                                           \
  TLC_MFMA(32, f32, Fp8, Fp8, mfma_f32_16x16x32_fp8_fp8)                                                     \
  TLC_MFMA(32, f32, Fp8, Bf8, mfma_f32_16x16x32_fp8_bf8)                                                     \
  TLC_MFMA(32, f32, Bf8, Fp8, mfma_f32_16x16x32_bf8_fp8)                                                     \
  TLC_MFMA(32, f32, Bf8, Bf8, mfma_f32_16x16x32_bf8_bf8)
#define TLC_INTEGER_WMMA(k, S, U, builtin)                                                                   \
  TLC_MMA(k, i32, S, S, builtin, true, a, true, b, c, false)                                                 \
  TLC_MMA(k, i32, S, U, builtin, true, a, false, b, c, false)                                                \
  TLC_MMA(k, i32, U, S, builtin, false, a, true, b, c, false)                                                \
  TLC_MMA(k, i32, U, U, builtin, false, a, false, b, c, false)

#if defined(__GFX11__)
TLC_WMMA(f16, f16, wmma_f32_16x16x16_f16_w32)
TLC_WMMA(bf16, bf16, wmma_f32_16x16x16_bf16_w32)
TLC_INTEGER_WMMA(16, i8, u8, wmma_i32_16x16x16_iu8_w32)
TLC_INTEGER_WMMA(8, i4, u4, wmma_i32_16x16x16_iu4_w32)
#elif defined(__GFX12__)
TLC_WMMA(f16, f16, wmma_f32_16x16x16_f16_w32_gfx12)
TLC_WMMA(bf16, bf16, wmma_f32_16x16x16_bf16_w32_gfx12)
TLC_INTEGER_WMMA(16, i8, u8, wmma_i32_16x16x16_iu8_w32_gfx12)
TLC_INTEGER_WMMA(16, i4, u4, wmma_i32_16x16x32_iu4_w32_gfx12)
TLC_WMMA(e4m3, e4m3, wmma_f32_16x16x16_fp8_fp8_w32_gfx12)
TLC_WMMA(e4m3, e5m2, wmma_f32_16x16x16_fp8_bf8_w32_gfx12)
TLC_WMMA(e5m2, e4m3, wmma_f32_16x16x16_bf8_fp8_w32_gfx12)
TLC_WMMA(e5m2, e5m2, wmma_f32_16x16x16_bf8_bf8_w32_gfx12)
#else
TLC_MFMA(16, f32, f16, f16, mfma_f32_16x16x16f16)
TLC_MFMA(16, f32, bf16, bf16, mfma_f32_16x16x16bf16_1k)
TLC_MFMA(4, f32, f32, f32, mfma_f32_16x16x4f32)
#if defined(__gfx90a__)
TLC_MFMA(16, i32, i8, i8, mfma_i32_16x16x16i8)
#else
TLC_MFMA(32, i32, i8, i8, mfma_i32_16x16x32_i8)
#endif
#if defined(__gfx942__)
TLC_QUARTER_MFMA(e4m3fnuz, e5m2fnuz)
#elif defined(__gfx950__)
TLC_QUARTER_MFMA(e4m3, e5m2)
TLC_MFMA(32, f32, f16, f16, mfma_f32_16x16x32_f16)
TLC_MFMA(32, f32, bf16, bf16, mfma_f32_16x16x32_bf16)
TLC_MFMA(64, i32, i8, i8, mfma_i32_16x16x64_i8)

/// AMD's number for the type of an operand. Bytes hold 4-bit floats.
template <class T>
constexpr int kFormat = is_type<T, e4m3>   ? 0
                        : is_type<T, e5m2> ? 1
                                           : 4;

// Two scales that are the constant 0 select the form without scales.
#define TLC_DEEP_MFMA(A, B)                                                                                  \
  TLC_MMA(128, f32, A, B, mfma_scale_f32_16x16x128_f8f6f4, a, b, c, kFormat<A>, kFormat<B>, 0, 0, 0, 0)
TLC_DEEP_MFMA(e4m3, e4m3)
TLC_DEEP_MFMA(e4m3, e5m2)
TLC_DEEP_MFMA(e5m2, e4m3)
TLC_DEEP_MFMA(e5m2, e5m2)

/// The builtin takes eight registers, of which 4-bit floats fill half.
template <class T>
TLC_DEVICE Vector<i32, 8> deep_operand(const T* elements) {
  Vector<i32, 8> registers = {};
  __builtin_memcpy(&registers, elements, is_type<T, u8> ? 16 : 32);
  return registers;
}

template <int m, int n, int k, int block, class A, class B>
TLC_DEVICE void mma_scaled(int, f32* d, const A* a, const B* b, const e8m0* scale_a, const e8m0* scale_b) {
  static_assert(m == 16 && n == 16 && k == 128 && block == 32);
  u32 left = scale_a->bits, right = scale_b->bits;
  // A scale that is known to the compiler must still lie in a register: as a constant, it means something
  // else.
  asm("" : "+v"(left));
  asm("" : "+v"(right));
  Sums<f32> sums;
  __builtin_memcpy(&sums, d, sizeof sums);
  sums = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(deep_operand(a), deep_operand(b), sums, kFormat<A>,
                                                          kFormat<B>, 0, left, 0, right);
  __builtin_memcpy(d, &sums, sizeof sums);
}
#endif
#endif

template <int m, int n, int k, class D, class A, class B>
TLC_DEVICE void mma(int, D* d, const A* a, const B* b) {
  static_assert(m == 16 && n == 16);
  Sums<D> sums;
  __builtin_memcpy(&sums, d, sizeof sums);
  sums = multiply_add(Factor<k, A>{a}, Factor<k, B>{b}, sums);
  __builtin_memcpy(d, &sums, sizeof sums);
}

/// The overloads above count K in whole bytes.
template <int m, int n, int k, bool signed_a, bool signed_b>
TLC_DEVICE void mma_nibbles(int line, i32* d, const u8* a, const u8* b) {
  mma<m, n, k / 2>(line, d, Nibbles<signed_a>::in(a), Nibbles<signed_b>::in(b));
}

} // namespace tlc
