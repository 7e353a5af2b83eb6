// Tensor memory, and the products that one thread starts on it.
#pragma once

#include "tlc/memory.h"
#include "tlc/tcgen05_descriptors.h"

namespace tlc {

TLC_DEVICE bool elect_one(int) {
  u32 is_elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(is_elected));
  return is_elected;
}

template <int columns>
TLC_DEVICE void tcgen05_alloc(int, int offset) {
  asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], %1;"
               "tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;" ::"r"(shared_address(offset)),
               "n"(columns)
               : "memory");
}

template <int columns>
TLC_DEVICE void tcgen05_dealloc(int, int address) {
  asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, %1;" ::"r"(address), "n"(columns)
               : "memory");
}

// Inline assembly spells out every register. These are the names and the operands of so many.
#define TLC_NAMES_1 "%0"
#define TLC_NAMES_2 TLC_NAMES_1 ", %1"
#define TLC_NAMES_4 TLC_NAMES_2 ", %2, %3"
#define TLC_NAMES_8 TLC_NAMES_4 ", %4, %5, %6, %7"
#define TLC_NAMES_16 TLC_NAMES_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define TLC_NAMES_32                                                                                         \
  TLC_NAMES_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define TLC_WORDS_1(use, i) use(r[i])
#define TLC_WORDS_2(use, i) TLC_WORDS_1(use, i), TLC_WORDS_1(use, i + 1)
#define TLC_WORDS_4(use, i) TLC_WORDS_2(use, i), TLC_WORDS_2(use, i + 2)
#define TLC_WORDS_8(use, i) TLC_WORDS_4(use, i), TLC_WORDS_4(use, i + 4)
#define TLC_WORDS_16(use, i) TLC_WORDS_8(use, i), TLC_WORDS_8(use, i + 8)
#define TLC_WORDS_32(use, i) TLC_WORDS_16(use, i), TLC_WORDS_16(use, i + 16)

// The four operands after the registers are the address, and the three numbers of a shape such as 16x256b.x4.
#define TLC_FOR_EACH_COUNT(MOVE)                                                                             \
  MOVE(1, "%1", ".%2x%3b.x%4")                                                                               \
  MOVE(2, "%2", ".%3x%4b.x%5")                                                                               \
  MOVE(4, "%4", ".%5x%6b.x%7")                                                                               \
  MOVE(8, "%8", ".%9x%10b.x%11")                                                                             \
  MOVE(16, "%16", ".%17x%18b.x%19")                                                                          \
  MOVE(32, "%32", ".%33x%34b.x%35")
#define TLC_ADDRESS_AND_SHAPE                                                                                \
  "r"(address), "n"(bits == 32 ? 32 : 16), "n"(bits), "n"(bits == 32 ? count : count * 64 / bits)

#define TLC_TMEM_LOAD(n, place, shape)                                                                       \
  if constexpr (count == n)                                                                                  \
    asm volatile("tcgen05.ld.sync.aligned" shape ".b32 {" TLC_NAMES_##n "}, [" place "];"                    \
                 : TLC_WORDS_##n("=r", 0)                                                                    \
                 : TLC_ADDRESS_AND_SHAPE                                                                     \
                 : "memory");

#define TLC_TMEM_STORE(n, place, shape)                                                                      \
  if constexpr (count == n)                                                                                  \
    asm volatile("tcgen05.st.sync.aligned" shape ".b32 [" place "], {" TLC_NAMES_##n "};"                    \
                 :                                                                                           \
                 : TLC_WORDS_##n("r", 0), TLC_ADDRESS_AND_SHAPE                                              \
                 : "memory");

template <int bits, int count>
TLC_DEVICE void tcgen05_load(int, void* registers, int address) {
  static_assert(32 % count == 0);
  u32* r = words(registers);
  TLC_FOR_EACH_COUNT(TLC_TMEM_LOAD)
}

template <int bits, int count>
TLC_DEVICE void tcgen05_store(int, int address, const void* registers) {
  static_assert(32 % count == 0);
  const u32* r = words(registers);
  TLC_FOR_EACH_COUNT(TLC_TMEM_STORE)
}

TLC_DEVICE void tcgen05_wait_loads(int) { asm volatile("tcgen05.wait::ld.sync.aligned;" ::: "memory"); }
TLC_DEVICE void tcgen05_wait_stores(int) { asm volatile("tcgen05.wait::st.sync.aligned;" ::: "memory"); }
TLC_DEVICE void tcgen05_fence_before(int) { asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory"); }
TLC_DEVICE void tcgen05_fence_after(int) { asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory"); }

template <int leading_bytes, int stride_bytes, int swizzle_bytes>
TLC_DEVICE i64 tcgen05_descriptor(int offset) {
  return describe_tcgen05_matrix<leading_bytes, stride_bytes, swizzle_bytes>(shared_address(offset));
}

#define TLC_TCGEN05_MMA(kind, operands, ...)                                                                 \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; tcgen05.mma.cta_group::1.kind::" kind                  \
               " [%1], " operands ", p; }" ::"r"(int(accumulate)),                                           \
               "r"(d), __VA_ARGS__                                                                           \
               : "memory")

#define TLC_BY_KIND(...)                                                                                     \
  if constexpr (sizeof(A) == 4)                                                                              \
    TLC_TCGEN05_MMA("tf32", __VA_ARGS__);                                                                    \
  else if constexpr (sizeof(A) == 2)                                                                         \
    TLC_TCGEN05_MMA("f16", __VA_ARGS__);                                                                     \
  else                                                                                                       \
    TLC_TCGEN05_MMA("f8f6f4", __VA_ARGS__);

template <int n, class A, class B, bool transpose_a, bool transpose_b>
TLC_DEVICE void tcgen05_mma(int, int d, i64 a, i64 b, bool accumulate) {
  constexpr u32 instruction = kInstructionDescriptor<n, A, B, transpose_a, transpose_b>;
  TLC_BY_KIND("%2, %3, %4", "l"(a), "l"(b), "r"(instruction))
}

template <int n, class A, class B, bool transpose_b>
TLC_DEVICE void tcgen05_mma_tmem(int, int d, int a, i64 b, bool accumulate) {
  constexpr u32 instruction = kInstructionDescriptor<n, A, B, false, transpose_b>;
  TLC_BY_KIND("[%2], %3, %4", "r"(a), "l"(b), "r"(instruction))
}

template <int n, class A, class B, class Scale, int block>
TLC_DEVICE void tcgen05_mma_scaled(int, int d, i64 a, i64 b, int scales_a, int scales_b, int first,
                                   bool accumulate) {
  const u32 instruction = describe_scaled_instruction<n, A, B, Scale>(first);
#define TLC_SCALED(kind)                                                                                     \
  TLC_TCGEN05_MMA(kind, "%2, %3, %4, [%5], [%6]", "l"(a), "l"(b), "r"(instruction), "r"(scales_a),           \
                  "r"(scales_b))
  if constexpr (!is_type<A, u8>)
    TLC_SCALED("mxf8f6f4.block_scale.block32");
  else if constexpr (block == 32)
    TLC_SCALED("mxf4.block_scale.block32");
  else
    TLC_SCALED("mxf4nvf4.block_scale.block16");
}

TLC_DEVICE void tcgen05_commit(int, int offset) {
  asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(
                   shared_address(offset))
               : "memory");
}

TLC_DEVICE void tcgen05_commit_in(int, int blocks, int offset) {
  asm volatile(
      "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [%0], %1;" ::
          "r"(shared_address(offset)),
      "h"(u16(blocks))
      : "memory");
}

} // namespace tlc
