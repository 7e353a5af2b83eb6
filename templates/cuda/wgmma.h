// The matrix instructions of a warpgroup. A source declares the shapes that it uses, and only those are
// expanded.
#pragma once

#include "tlc/mma.h"
#include "tlc/wgmma_shapes.h"

namespace tlc {

template <int n, class D, class A, class B>
struct Wgmma;
template <int n, class D, class A, class B>
struct WgmmaRegisters;
template <int n, class D, class A, class B>
struct WgmmaSparse;

#define TLC_DECLARE_WGMMA(n, D, A, B) TLC_SHAPE_##D##_##n(TLC_DEFINE_WGMMA, A, B)
#define TLC_DECLARE_WGMMA_REGISTERS(n, D, A, B) TLC_SHAPE_##D##_##n(TLC_DEFINE_WGMMA_REGISTERS, A, B)
#define TLC_DECLARE_WGMMA_SPARSE(n, D, A, B) TLC_SHAPE_##D##_##n(TLC_DEFINE_WGMMA_SPARSE, A, B)

// By the type of A: the K of the dense and the sparse form, and the immediates at the end.
#define TLC_FORM_f16(PICK, transposes) PICK("16", "32", ", 1, 1, " transposes)
#define TLC_FORM_bf16 TLC_FORM_f16
#define TLC_FORM_f32(PICK, transposes) PICK("8", "16", ", 1, 1")
#define TLC_FORM_e4m3(PICK, transposes) PICK("32", "64", ", 1, 1")
#define TLC_FORM_e5m2 TLC_FORM_e4m3
#define TLC_FORM_i8(PICK, transposes) PICK("32", "64", "")
#define TLC_FORM_u8 TLC_FORM_i8
#define TLC_DENSE_K(dense, sparse, immediates) dense
#define TLC_SPARSE_K(dense, sparse, immediates) sparse
#define TLC_IMMEDIATES(dense, sparse, immediates) immediates

#define TLC_WGMMA_TEXT(modifier, K, n, D, A, B, accumulate, operands, transposes)                            \
  "{ .reg .pred p; setp.ne.b32 p, " accumulate ", 0; wgmma.mma_async" modifier ".sync.aligned.m64n" #n       \
  "k" TLC_FORM_##A(K, ) TLC_SUM_##D TLC_OPERAND_##A TLC_OPERAND_##B                                          \
      " " operands ", p" TLC_FORM_##A(TLC_IMMEDIATES, transposes) "; }"

#define TLC_DEFINE_START(Name, n, D, A, B, parameters, ...)                                                  \
  template <>                                                                                                \
  struct tlc::Name<n, tlc::D, tlc::A, tlc::B> {                                                              \
    template <int transpose_a, int transpose_b>                                                              \
    static TLC_DEVICE void start parameters {                                                                \
      static_assert(sizeof(A) == 2 || !(transpose_a || transpose_b),                                         \
                    "only 16-bit operands can be MN-major");                                                 \
      asm volatile(__VA_ARGS__ : "memory");                                                                  \
    }                                                                                                        \
  };

// `outputs` is the text of the accumulator, `...` its operands, and in0 to in6 the names of the inputs.
#define TLC_DEFINE_WGMMA(n, D, A, B, outputs, in0, in1, in2, in3, in4, in5, in6, ...)                        \
  TLC_DEFINE_START(Wgmma, n, D, A, B, (D * d, i64 a, i64 b, int accumulate),                                 \
                   TLC_WGMMA_TEXT("", TLC_DENSE_K, n, D, A, B, in0, outputs ", " in1 ", " in2,               \
                                  in3 ", " in4) : __VA_ARGS__ : "r"(accumulate),                             \
                   "l"(a), "l"(b), "n"(transpose_a), "n"(transpose_b))

#define TLC_DEFINE_WGMMA_REGISTERS(n, D, A, B, outputs, in0, in1, in2, in3, in4, in5, in6, ...)              \
  TLC_DEFINE_START(WgmmaRegisters, n, D, A, B, (D * d, const void* a, i64 b, int accumulate),                \
                   TLC_WGMMA_TEXT("", TLC_DENSE_K, n, D, A, B, in0,                                          \
                                  outputs ", {" in1 ", " in2 ", " in3 ", " in4 "}, " in5,                    \
                                  in6) : __VA_ARGS__ : "r"(accumulate),                                      \
                   TLC_FOUR_WORDS(a), "l"(b), "n"(transpose_b))

#define TLC_DEFINE_WGMMA_SPARSE(n, D, A, B, outputs, in0, in1, in2, in3, in4, in5, in6, ...)                 \
  TLC_DEFINE_START(WgmmaSparse, n, D, A, B, (D * d, i64 a, i64 b, const void* metadata, int accumulate),     \
                   TLC_WGMMA_TEXT(".sp", TLC_SPARSE_K, n, D, A, B, in0,                                      \
                                  outputs ", " in1 ", " in2 ", " in3 ", 0",                                  \
                                  in4 ", " in5) : __VA_ARGS__ : "r"(accumulate),                             \
                   "l"(a), "l"(b), TLC_WORD(metadata), "n"(transpose_a), "n"(transpose_b))

template <int leading_bytes, int stride_bytes, int swizzle_bytes>
TLC_DEVICE i64 matrix_descriptor(int offset) {
  return describe_matrix<leading_bytes, stride_bytes, swizzle_bytes>(shared_address(offset));
}

template <class A, class B, bool is_sparse>
TLC_DEVICE void check_wgmma() {
  static_assert(TLC_NVRTC_VERSION >= 1204 || kIsFloat<A> || is_type<A, B>,
                "a product of int8 with uint8 by wgmma needs NVRTC 12.4");
  static_assert(TLC_NVRTC_VERSION >= 1202 || !is_sparse, "a sparse product by wgmma needs NVRTC 12.2");
}

template <int n, class A, class B, bool transpose_a, bool transpose_b, class D>
TLC_DEVICE void wgmma(int, D* d, i64 a, i64 b, bool accumulate) {
  check_wgmma<A, B, false>();
  Wgmma<n, D, A, B>::template start<transpose_a, transpose_b>(d, a, b, accumulate);
}

template <int n, class A, class B, bool transpose_b, class D>
TLC_DEVICE void wgmma_registers(int, D* d, const void* a, i64 b, bool accumulate) {
  check_wgmma<A, B, false>();
  WgmmaRegisters<n, D, A, B>::template start<false, transpose_b>(d, a, b, accumulate);
}

template <int n, class A, class B, bool transpose_a, bool transpose_b, class D>
TLC_DEVICE void wgmma_sparse(int, D* d, i64 a, i64 b, const void* metadata, bool accumulate) {
  check_wgmma<A, B, true>();
  WgmmaSparse<n, D, A, B>::template start<transpose_a, transpose_b>(d, a, b, metadata, accumulate);
}

TLC_DEVICE void wgmma_fence(int) { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TLC_DEVICE void wgmma_commit(int) { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int pending>
TLC_DEVICE void wgmma_wait(int) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

template <int count, class T>
TLC_DEVICE void pin_registers(T* registers) {
#pragma unroll
  for (int i = 0; i < count * int(sizeof(T)) / 4; ++i) {
    if constexpr (is_type<T, f32>)
      asm volatile("" : "+f"(registers[i])::"memory");
    else
      asm volatile("" : "+r"(words(registers)[i])::"memory");
  }
}

TLC_DEVICE f32 touch(f32 value) {
  asm("add.f32 %0, %0, 0f80000000;" : "+f"(value)); // -0
  return value;
}

// The clock never gets that far, so this is a zero that ptxas neither knows nor computes ahead.
template <int count, class T>
TLC_DEVICE void refresh_registers(T* registers) {
  u32 clock;
  asm volatile("mov.u32 %0, %%clock_hi;" : "=r"(clock));
#pragma unroll
  for (int i = 0; i < count * int(sizeof(T)) / 4; ++i)
    words(registers)[i] ^= u32(clock == ~0U);
}

} // namespace tlc
