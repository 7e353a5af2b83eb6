// Tensor memory, and the products that one thread starts on it.
#pragma once

#include "tlc/memory.h"
#include "tlc/tcgen05_descriptors.h"

namespace tlc {

inline bool elect_one(int line) { return offering(line, Feature::Tcgen05)->electOne(TLC_SITE(line)); }

template <int columns>
void tcgen05_alloc(int line, i64 offset) {
  offering(line, Feature::Tcgen05)->tmemAllocate(TLC_SITE(line), offset, columns);
}

template <int columns>
void tcgen05_dealloc(int line, i64 address) {
  offering(line, Feature::Tcgen05)->tmemFree(TLC_SITE(line), address, columns);
}

template <int bits, int count>
void tcgen05_load(int line, void* registers, i64 address) {
  offering(line, Feature::Tcgen05)->tmemMove(TLC_SITE(line), Effect::Read, bits, count, registers, address);
}

template <int bits, int count>
void tcgen05_store(int line, i64 address, const void* registers) {
  offering(line, Feature::Tcgen05)
      ->tmemMove(TLC_SITE(line), Effect::Write, bits, count, const_cast<void*>(registers), address);
}

inline void tcgen05_wait_loads(int line) {
  offering(line, Feature::Tcgen05)->tmemWait(TLC_SITE(line), Effect::Read);
}
inline void tcgen05_wait_stores(int line) {
  offering(line, Feature::Tcgen05)->tmemWait(TLC_SITE(line), Effect::Write);
}
inline void tcgen05_fence_before(int line) { offering(line, Feature::Tcgen05)->tmemFenceBefore(); }
inline void tcgen05_fence_after(int line) { offering(line, Feature::Tcgen05)->tmemFenceAfter(); }

template <int leading_bytes, int stride_bytes, int swizzle_bytes>
i64 tcgen05_descriptor(i64 offset) {
  return describe_tcgen05_matrix<leading_bytes, stride_bytes, swizzle_bytes>(u32(offset));
}

using Tcgen05Kind = simulator::Tcgen05Operands::Kind;

template <class A>
constexpr Tcgen05Kind kPlainKind = sizeof(A) == 4   ? Tcgen05Kind::Tf32
                                   : sizeof(A) == 2 ? Tcgen05Kind::F16
                                                    : Tcgen05Kind::F8;

template <int n, class A, class B, bool transpose_a, bool transpose_b>
void tcgen05_mma(int line, i64 d, i64 a, i64 b, bool accumulate) {
  offering(line, Feature::Tcgen05)
      ->tcgen05Mma(line, {kPlainKind<A>, kInstructionDescriptor<n, A, B, transpose_a, transpose_b>, d, a, b,
                          accumulate});
}

template <int n, class A, class B, bool transpose_b>
void tcgen05_mma_tmem(int line, i64 d, i64 a, i64 b, bool accumulate) {
  offering(line, Feature::Tcgen05)
      ->tcgen05Mma(line, {kPlainKind<A>, kInstructionDescriptor<n, A, B, false, transpose_b>, d, a, b,
                          accumulate, true});
}

template <int n, class A, class B, class Scale, int block>
void tcgen05_mma_scaled(int line, i64 d, i64 a, i64 b, i64 scales_a, i64 scales_b, i64 first,
                        bool accumulate) {
  constexpr Tcgen05Kind kind = !is_type<A, u8> ? Tcgen05Kind::MxF8
                               : block == 32   ? Tcgen05Kind::MxF4
                                               : Tcgen05Kind::NvF4;
  offering(line, Feature::Tcgen05)
      ->tcgen05Mma(line, {kind, describe_scaled_instruction<n, A, B, Scale>(int(first)), d, a, b, accumulate,
                          false, scales_a, scales_b});
}

inline void tcgen05_commit(int line, i64 offset) {
  offering(line, Feature::Tcgen05)->tcgen05Commit(line, 0, offset);
}

inline void tcgen05_commit_in(int line, i64 blocks, i64 offset) {
  offering(line, Feature::Tcgen05)->tcgen05Commit(line, blocks, offset);
}

} // namespace tlc
