// The descriptors of tcgen05.mma. The assembler checks none of their bits, so the simulator does.
#pragma once

#include "tlc/operands.h"

namespace tlc {

/// wgmma's, with a version number.
template <int leading_bytes, int stride_bytes, int swizzle_bytes>
TLC_DEVICE i64 describe_tcgen05_matrix(u32 shared_address) {
  return describe_matrix<leading_bytes, stride_bytes, swizzle_bytes>(shared_address) | i64(1) << 46;
}

/// Within its kind of instruction. `f32` is read as tf32, and `u8` as two e2m1.
template <class T>
constexpr u32 kOperandCode = is_type<T, f32> ? 2 : is_type<T, bf16> || is_type<T, e5m2> || is_type<T, u8>;

template <int n, class A, class B>
constexpr u32 kShapeAndTypes = kOperandCode<A> << 7 | kOperandCode<B> << 10 | n / 8 << 17 | 128 / 16 << 24;

/// Of a product of 128 rows into `f32`. A transposed operand is MN-major.
template <int n, class A, class B, bool transpose_a, bool transpose_b>
constexpr u32 kInstructionDescriptor =
    kShapeAndTypes<n, A, B> | 1 << 4 | transpose_a << 15 | transpose_b << 16;

/// Both operands' scales start at byte `first` of their cells.
template <int n, class A, class B, class Scale>
TLC_DEVICE u32 describe_scaled_instruction(int first) {
  return kShapeAndTypes<n, A, B> | !is_type<Scale, e4m3> << 23 | first << 4 | first << 29;
}

} // namespace tlc
