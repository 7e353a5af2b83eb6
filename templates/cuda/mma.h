// The matrix products of one warp. Each form is an overload, so any other does not compile.
#pragma once

#include "tlc/memory.h"

// PTX's names for types, and the constraints of their registers.
#define TLC_OPERAND_f16 ".f16"
#define TLC_OPERAND_bf16 ".bf16"
#define TLC_OPERAND_f32 ".tf32"
#define TLC_OPERAND_f64 ".f64"
#define TLC_OPERAND_i8 ".s8"
#define TLC_OPERAND_u8 ".u8"
#define TLC_OPERAND_i4 ".s4"
#define TLC_OPERAND_u4 ".u4"
#define TLC_OPERAND_e4m3 ".e4m3"
#define TLC_OPERAND_e5m2 ".e5m2"
#define TLC_SUM_f16 ".f16"
#define TLC_SUM_f32 ".f32"
#define TLC_SUM_f64 ".f64"
#define TLC_SUM_i32 ".s32"
#define TLC_D_f16(i) "+r"(words(d)[i])
#define TLC_D_f32(i) "+f"(d[i])
#define TLC_D_f64(i) "+d"(d[i])
#define TLC_D_i32(i) "+r"(d[i])

#define TLC_TWO(D) TLC_D_##D(0), TLC_D_##D(1)
#define TLC_FOUR(D) TLC_TWO(D), TLC_D_##D(2), TLC_D_##D(3)
#define TLC_WORD(x) "r"(words(x)[0])
#define TLC_TWO_WORDS(x) TLC_WORD(x), "r"(words(x)[1])
#define TLC_FOUR_WORDS(x) TLC_TWO_WORDS(x), "r"(words(x)[2]), "r"(words(x)[3])

// The operands of an instruction, named by how many registers d, a and b have.
#define TLC_2_1_1(D) "{%0, %1}, {%2}, {%3}, {%0, %1};" : TLC_TWO(D) : TLC_WORD(a), TLC_WORD(b)
#define TLC_2_1_1_WIDE(D) "{%0, %1}, {%2}, {%3}, {%0, %1};" : TLC_TWO(D) : "d"(*a), "d"(*b)
#define TLC_2_2_1(D) "{%0, %1}, {%2, %3}, {%4}, {%0, %1};" : TLC_TWO(D) : TLC_TWO_WORDS(a), TLC_WORD(b)
#define TLC_2_4_2(D)                                                                                         \
  "{%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};" : TLC_TWO(D) : TLC_FOUR_WORDS(a), TLC_TWO_WORDS(b)
#define TLC_4_2_1(D)                                                                                         \
  "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" : TLC_FOUR(D) : TLC_TWO_WORDS(a), TLC_WORD(b)
#define TLC_4_4_2(D)                                                                                         \
  "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" : TLC_FOUR(D)                            \
      : TLC_FOUR_WORDS(a), TLC_TWO_WORDS(b)
#define TLC_8_2_2(D)                                                                                         \
  "{%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9}, {%10, %11}, {%0, %1, %2, %3, %4, %5, %6, %7};"                \
      : TLC_FOUR(D),                                                                                         \
        TLC_D_##D(4),                                                                                        \
        TLC_D_##D(5),                                                                                        \
        TLC_D_##D(6),                                                                                        \
        TLC_D_##D(7)                                                                                         \
      : TLC_TWO_WORDS(a), TLC_TWO_WORDS(b)

// CUDA 12.5 brought the form that trusts the indices to ascend, which is the fast one on later GPUs.
#if TLC_NVRTC_VERSION >= 1205
#define TLC_SPARSE "mma.sp::ordered_metadata"
#else
#define TLC_SPARSE "mma.sp"
#endif

#define TLC_MMA_TEXT(m, k, D, A, B)                                                                          \
  ".sync.aligned.m" #m "n8k" #k ".row.col" TLC_SUM_##D TLC_OPERAND_##A TLC_OPERAND_##B TLC_SUM_##D " "

#define TLC_MMA(m, k, OPERANDS, D, A, B)                                                                     \
  TLC_DEVICE void multiply(MmaShape<m, 8, k>, D* d, const A* a, const B* b) {                                \
    asm volatile("mma" TLC_MMA_TEXT(m, k, D, A, B) OPERANDS(D));                                             \
  }

#define TLC_MMA_SPARSE(k, D, A, B)                                                                           \
  TLC_DEVICE void multiply(MmaShape<16, 8, k>, D* d, const A* a, const B* b, const void* metadata) {         \
    asm volatile(TLC_SPARSE TLC_MMA_TEXT(                                                                    \
                     16, k, D, A,                                                                            \
                     B) "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9, %10, %11}, {%0, %1, %2, %3}, %12, 0;"  \
                 : TLC_FOUR(D)                                                                               \
                 : TLC_FOUR_WORDS(a), TLC_FOUR_WORDS(b), TLC_WORD(metadata));                                \
  }

// Its selectors take the scales from the first bytes, of the first lanes of each quad.
#define TLC_MMA_SCALED(k, block, form, A, B, types)                                                          \
  TLC_DEVICE void multiply(ScaledShape<16, 8, k, block>, f32* d, const A* a, const B* b, u32 scale_a,        \
                           u32 scale_b) {                                                                    \
    asm volatile(                                                                                            \
        "mma.sync.aligned.m16n8k" #k ".row.col.kind::" form ".f32" types                                     \
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3}, %10, {0, 0}, %11, {0, 0};"         \
        : TLC_FOUR(f32)                                                                                      \
        : TLC_FOUR_WORDS(a), TLC_TWO_WORDS(b), "r"(scale_a), "r"(scale_b));                                  \
  }
#define TLC_MMA_MXFP8(k, A, B)                                                                               \
  TLC_MMA_SCALED(k, 32, "mxf8f6f4.block_scale.scale_vec::1X", A, B,                                          \
                 TLC_OPERAND_##A TLC_OPERAND_##B ".f32.ue8m0")

#define TLC_EACH_MIX(X, Y, DEFINE, ...)                                                                      \
  DEFINE(__VA_ARGS__, X, X) DEFINE(__VA_ARGS__, X, Y) DEFINE(__VA_ARGS__, Y, X) DEFINE(__VA_ARGS__, Y, Y)

namespace tlc {

template <int m, int n, int k>
struct MmaShape {};
template <int m, int n, int k, int block>
struct ScaledShape {};

TLC_MMA(8, 4, TLC_8_2_2, f32, f16, f16)

TLC_MMA(16, 8, TLC_4_2_1, f32, f16, f16)
TLC_MMA(16, 8, TLC_2_2_1, f16, f16, f16)
TLC_EACH_MIX(i8, u8, TLC_MMA, 8, 16, TLC_2_1_1, i32)
TLC_EACH_MIX(i4, u4, TLC_MMA, 8, 32, TLC_2_1_1, i32)

TLC_MMA(16, 16, TLC_4_4_2, f32, f16, f16)
TLC_MMA(16, 16, TLC_2_4_2, f16, f16, f16)
TLC_MMA(16, 16, TLC_4_4_2, f32, bf16, bf16)
TLC_MMA(16, 8, TLC_4_4_2, f32, f32, f32)
TLC_MMA(8, 4, TLC_2_1_1_WIDE, f64, f64, f64)
TLC_EACH_MIX(i8, u8, TLC_MMA, 16, 32, TLC_4_4_2, i32)
TLC_EACH_MIX(i4, u4, TLC_MMA, 16, 64, TLC_4_4_2, i32)
TLC_EACH_MIX(e4m3, e5m2, TLC_MMA, 16, 32, TLC_4_4_2, f32)

TLC_MMA_SPARSE(32, f32, f16, f16)
TLC_MMA_SPARSE(32, f32, bf16, bf16)
TLC_EACH_MIX(i8, u8, TLC_MMA_SPARSE, 64, i32)
TLC_EACH_MIX(e4m3, e5m2, TLC_MMA_SPARSE, 64, f32)

TLC_EACH_MIX(e4m3, e5m2, TLC_MMA_MXFP8, 32)
TLC_MMA_SCALED(64, 32, "mxf4nvf4.block_scale.scale_vec::2X", u8, u8, ".e2m1.e2m1.f32.ue8m0")
TLC_MMA_SCALED(64, 16, "mxf4nvf4.block_scale.scale_vec::4X", u8, u8, ".e2m1.e2m1.f32.ue4m3")

// The runtime shows an assertion that says "needs NVRTC" as its own error, without the compiler's log.
template <class A>
TLC_DEVICE void check_mma() {
  static_assert(TLC_NVRTC_VERSION >= 1204 || !(is_type<A, e4m3> || is_type<A, e5m2>),
                "a product of 8-bit floats by mma needs NVRTC 12.4");
}

template <int m, int n, int k, class D, class A, class B>
TLC_DEVICE void mma(int, D* d, const A* a, const B* b) {
  check_mma<A>();
  multiply(MmaShape<m, n, k>{}, d, a, b);
}

template <int m, int n, int k, class D, class A, class B>
TLC_DEVICE void mma_sparse(int, D* d, const A* a, const B* b, const void* metadata) {
  check_mma<A>();
  multiply(MmaShape<m, n, k>{}, d, a, b, metadata);
}

template <int m, int n, int k, int block, class A, class B, class Scale>
TLC_DEVICE void mma_scaled(int, f32* d, const A* a, const B* b, const Scale* scale_a, const Scale* scale_b) {
  static_assert(is_type<Scale, e4m3> == (block == 16));
  multiply(ScaledShape<m, n, k, block>{}, d, a, b, pack_scales<k / block>(scale_a),
           pack_scales<k / block>(scale_b));
}

template <int m, int n, int k, bool signed_a, bool signed_b>
TLC_DEVICE void mma_nibbles(int line, i32* d, const u8* a, const u8* b) {
  mma<m, n, k>(line, d, Nibbles<signed_a>::in(a), Nibbles<signed_b>::in(b));
}

} // namespace tlc
