// The matrix instructions of warps and warpgroups.
#pragma once

#include "tlc/memory.h"

// As on a GPU, a shape that was not declared does not compile.
#define TLC_DECLARE_SHAPE(Name, n, D, A, B)                                                                  \
  template <>                                                                                                \
  struct tlc::Name<n, tlc::D, tlc::A, tlc::B> : tlc::WgmmaShape<n, tlc::D, tlc::A, tlc::B> {};
#define TLC_DECLARE_WGMMA(n, D, A, B) TLC_DECLARE_SHAPE(Wgmma, n, D, A, B)
#define TLC_DECLARE_WGMMA_REGISTERS(n, D, A, B) TLC_DECLARE_SHAPE(WgmmaRegisters, n, D, A, B)
#define TLC_DECLARE_WGMMA_SPARSE(n, D, A, B) TLC_DECLARE_SHAPE(WgmmaSparse, n, D, A, B)

namespace tlc {

#define TLC_MATRIX_TYPE(T, Name)                                                                             \
  constexpr simulator::MatrixType matrix_type(const T*) { return simulator::MatrixType::Name; }
TLC_MATRIX_TYPE(f64, F64)
TLC_MATRIX_TYPE(f32, F32)
TLC_MATRIX_TYPE(i32, I32)
TLC_MATRIX_TYPE(f16, F16)
TLC_MATRIX_TYPE(bf16, BF16)
TLC_MATRIX_TYPE(i8, I8)
TLC_MATRIX_TYPE(u8, U8)
TLC_MATRIX_TYPE(i4, I4)
TLC_MATRIX_TYPE(u4, U4)
TLC_MATRIX_TYPE(e4m3, E4M3)
TLC_MATRIX_TYPE(e5m2, E5M2)
TLC_MATRIX_TYPE(e4m3fnuz, E4M3Fnuz)
TLC_MATRIX_TYPE(e5m2fnuz, E5M2Fnuz)
#undef TLC_MATRIX_TYPE

template <class... Types>
constexpr simulator::MatrixTypes matrix_types = {matrix_type(static_cast<Types*>(nullptr))...};

template <int count, bool transpose>
void ldmatrix(int line, void* registers, i64 offset) {
  host->moveMatrices(TLC_SITE(line), Effect::Read, count, transpose, registers, offset);
}

template <int count, bool transpose>
void stmatrix(int line, i64 offset, const void* registers) {
  host->moveMatrices(TLC_SITE(line), Effect::Write, count, transpose, const_cast<void*>(registers), offset);
}

template <int m, int n, int k, class D, class A, class B>
void mma(int line, D* d, const A* a, const B* b) {
  host->mma(TLC_SITE(line), {m, n, k, matrix_types<D, A, B>, d, a, b, nullptr});
}

template <int m, int n, int k, class D, class A, class B>
void mma_sparse(int line, D* d, const A* a, const B* b, const void* metadata) {
  host->mma(TLC_SITE(line), {m, n, k, matrix_types<D, A, B>, d, a, b, metadata});
}

template <int m, int n, int k, bool signed_a, bool signed_b>
void mma_nibbles(int line, i32* d, const u8* a, const u8* b) {
  host->mma(TLC_SITE(line),
            {m, n, k, matrix_types<i32, Nibbles<signed_a>, Nibbles<signed_b>>, d, a, b, nullptr});
}

template <int m, int n, int k, int block, class A, class B, class Scale>
void mma_scaled(int line, f32* d, const A* a, const B* b, const Scale* scale_a, const Scale* scale_b) {
  using Type = simulator::MatrixType;
  static_assert(is_type<Scale, e8m0> || is_type<Scale, e4m3>);
  const simulator::MatrixTypes types = {Type::F32, is_type<A, u8> ? Type::E2M1 : matrix_type(a),
                                        is_type<B, u8> ? Type::E2M1 : matrix_type(b)};
  const Type scale = is_type<Scale, e8m0> ? Type::E8M0 : Type::UE4M3;
  host->mma(TLC_SITE(line), {m, n, k, types, d, a, b, nullptr, block, scale, scale_a, scale_b});
}

template <class T, class... Types>
constexpr bool is_among = (is_type<T, Types> || ...);

template <int n, class D, class A, class B>
struct WgmmaShape {
  static_assert(n >= 8 && n <= 256 && n % (is_type<D, i32> && n > 24 ? 16 : 8) == 0);
  static_assert(is_among<A, i8, u8>       ? is_among<B, i8, u8> && is_type<D, i32>
                : is_among<A, e4m3, e5m2> ? is_among<B, e4m3, e5m2> && is_among<D, f16, f32>
                : is_type<A, f16>         ? is_type<B, f16> && is_among<D, f16, f32>
                                          : is_among<A, bf16, f32> && is_type<B, A> && is_type<D, f32>);

  template <bool transpose_a, bool transpose_b>
  static void start(simulator::Site site, D* d, const void* registers, i64 a, i64 b, const void* metadata,
                    bool accumulate) {
    static_assert(sizeof(A) == 2 || !(transpose_a || transpose_b), "only 16-bit operands can be MN-major");
    host->wgmma(
        site, {n, matrix_types<D, A, B>, transpose_a, transpose_b, accumulate, d, registers, a, b, metadata});
  }
};

template <int n, class D, class A, class B>
struct Wgmma;
template <int n, class D, class A, class B>
struct WgmmaRegisters;
template <int n, class D, class A, class B>
struct WgmmaSparse;

template <int leading_bytes, int stride_bytes, int swizzle_bytes>
i64 matrix_descriptor(i64 offset) {
  return describe_matrix<leading_bytes, stride_bytes, swizzle_bytes>(u32(offset));
}

template <int n, class A, class B, bool transpose_a, bool transpose_b, class D>
void wgmma(int line, D* d, i64 a, i64 b, bool accumulate) {
  Wgmma<n, D, A, B>::template start<transpose_a, transpose_b>(TLC_SITE(line), d, nullptr, a, b, nullptr,
                                                              accumulate);
}

template <int n, class A, class B, bool transpose_b, class D>
void wgmma_registers(int line, D* d, const void* a, i64 b, bool accumulate) {
  WgmmaRegisters<n, D, A, B>::template start<false, transpose_b>(TLC_SITE(line), d, a, 0, b, nullptr,
                                                                 accumulate);
}

template <int n, class A, class B, bool transpose_a, bool transpose_b, class D>
void wgmma_sparse(int line, D* d, i64 a, i64 b, const void* metadata, bool accumulate) {
  static_assert(sizeof(A) <= 2);
  WgmmaSparse<n, D, A, B>::template start<transpose_a, transpose_b>(TLC_SITE(line), d, nullptr, a, b,
                                                                    metadata, accumulate);
}

inline void wgmma_fence(int line) { host->wgmmaFence(TLC_SITE(line)); }
inline void wgmma_commit(int line) { host->wgmmaCommit(TLC_SITE(line)); }

template <int pending>
void wgmma_wait(int line) {
  host->wgmmaWait(TLC_SITE(line), pending);
}

template <int count, class T>
void pin_registers(T*) {}

template <int count, class T>
void refresh_registers(T*) {}

inline f32 touch(f32 value) { return value; }

} // namespace tlc
