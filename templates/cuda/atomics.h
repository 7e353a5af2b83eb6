// Atomic updates: one instruction where the hardware has it, else a loop of compare-and-swap.
#pragma once

#include "tlc/memory.h"

namespace tlc {
namespace atomic {

#if __CUDA_ARCH__ >= 900
constexpr bool adds_bf16 = true;
#else
constexpr bool adds_bf16 = false;
#endif

template <Kind kind, class T>
TLC_DEVICE T update_by_swapping(T* address, T value) {
  using Word = Bits<sizeof(T)>;
  Word* word = reinterpret_cast<Word*>(address);
  Word seen = *static_cast<volatile Word*>(word), expected;
  do {
    expected = seen;
    seen = atomicCAS(word, expected, bit_cast<Word>(combine<kind>(bit_cast<T>(expected), value)));
  } while (seen != expected);
  return bit_cast<T>(seen);
}

// The narrowest swap has 16 bits. It writes the neighbour back only if that is unchanged.
template <Kind kind, class T>
TLC_DEVICE T update_byte(T* address, T value) {
  const int odd = u64(address) & 1, shift = 8 * odd;
  u16* pair = reinterpret_cast<u16*>(address - odd);
  u16 seen = *static_cast<volatile u16*>(pair), expected;
  do {
    expected = seen;
    const u8 updated = bit_cast<u8>(combine<kind>(bit_cast<T>(u8(expected >> shift)), value));
    seen = atomicCAS(pair, expected, u16((expected & ~(0xff << shift)) | updated << shift));
  } while (seen != expected);
  return bit_cast<T>(u8(seen >> shift));
}

template <Kind kind, class T>
TLC_DEVICE T update(T* address, Element<T> value, Element<T> expected) {
  using Word = Bits<sizeof(T)>;
  Word* const word = reinterpret_cast<Word*>(address);
  constexpr bool is_wide_float = is_type<T, f32> || is_type<T, f64>;
  Element<T> old;
  if constexpr (kind == load) // PTX treats a volatile load as a relaxed one.
    old = bit_cast<T>(Word(*static_cast<volatile Word*>(word)));
  else if constexpr (kind == cas)
    old = bit_cast<T>(atomicCAS(word, bit_cast<Word>(expected), bit_cast<Word>(value)));
  else if constexpr (kind == exchange && sizeof(T) >= 4)
    old = bit_cast<T>(atomicExch(word, bit_cast<Word>(value)));
  else if constexpr (kind == andbits)
    old = T(atomicAnd(word, Word(value)));
  else if constexpr (kind == orbits)
    old = T(atomicOr(word, Word(value)));
  else if constexpr (kind == xorbits)
    old = T(atomicXor(word, Word(value)));
  else if constexpr (kind == add && is_type<T, f16>)
    asm volatile("atom.add.noftz.f16 %0, [%1], %2;"
                 : "=h"(old.bits)
                 : "l"(address), "h"(value.bits)
                 : "memory");
  else if constexpr (kind == add && is_type<T, bf16> && adds_bf16)
    asm volatile("atom.add.noftz.bf16 %0, [%1], %2;"
                 : "=h"(old.bits)
                 : "l"(address), "h"(value.bits)
                 : "memory");
  else if constexpr (sizeof(T) == 1)
    old = update_byte<kind>(address, value);
  else if constexpr (sizeof(T) == 2 || (kind != add && is_wide_float))
    old = update_by_swapping<kind>(address, value);
  else if constexpr (kind == max)
    old = atomicMax(address, value);
  else if constexpr (kind == min)
    old = atomicMin(address, value);
  else if constexpr (is_type<T, i64>)
    old = i64(atomicAdd(reinterpret_cast<u64*>(address), u64(value)));
  else
    old = atomicAdd(address, value);
  return old;
}

} // namespace atomic

// A relaxed update between fences is how PTX defines the stronger orders, and it serves the loop too.
template <atomic::Kind kind, atomic::Order order, class T>
TLC_DEVICE T atomic_global(int, T* address, Element<T> value, Element<T> expected = {}) {
  if constexpr (order == atomic::seqcst)
    asm volatile("fence.sc.gpu;" ::: "memory");
  else if constexpr ((order & atomic::release) != 0)
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
  const T old = atomic::update<kind>(address, value, expected);
  if constexpr ((order & atomic::acquire) != 0)
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
  return old;
}

// A tensor that is only loaded from is constant.
template <atomic::Kind kind, atomic::Order order, class T>
TLC_DEVICE T atomic_global(int line, const T* address, Element<T> unused) {
  static_assert(kind == atomic::load);
  return atomic_global<kind, order>(line, const_cast<T*>(address), unused);
}

#define TLC_RED(type, operands, ...)                                                                         \
  asm volatile("red.global.add." type " [%0], " operands ";" ::"l"(__cvta_generic_to_global(address)),       \
               __VA_ARGS__                                                                                   \
               : "memory")
#define TLC_RED_WORDS(modifier, type)                                                                        \
  if constexpr (size == 4)                                                                                   \
    TLC_RED(modifier "v4." type, "{%1, %2, %3, %4}", "r"(word[0]), "r"(word[1]), "r"(word[2]),               \
            "r"(word[3]));                                                                                   \
  else if constexpr (size == 2)                                                                              \
    TLC_RED(modifier "v2." type, "{%1, %2}", "r"(word[0]), "r"(word[1]));                                    \
  else                                                                                                       \
    TLC_RED(modifier type, "%1", "r"(word[0]))

template <int count, class T>
TLC_DEVICE void add_global_vector(int, T* address, const T* registers) {
  constexpr int size = count * sizeof(T) / 4;
  const u32* word = words(registers);
  if constexpr (size > 1 && TLC_NVRTC_VERSION < 1201) { // Vectors of words came with PTX 8.1.
#pragma unroll
    for (int i = 0; i < count; i += count / size)
      add_global_vector<count / size>(0, address + i, registers + i);
  } else if constexpr (is_type<T, f16>) {
    TLC_RED_WORDS("noftz.", "f16x2");
  } else if constexpr (is_type<T, bf16>) {
    TLC_RED_WORDS("noftz.", "bf16x2");
  } else {
    TLC_RED_WORDS("", "f32");
  }
}

#undef TLC_RED_WORDS
#undef TLC_RED

template <atomic::Kind kind, atomic::Order order, class T>
TLC_DEVICE T atomic_shared(int, int offset, Element<T> value, Element<T> expected = {}) {
  if constexpr (order == atomic::seqcst)
    asm volatile("fence.sc.cta;" ::: "memory");
  else if constexpr ((order & atomic::release) != 0)
    asm volatile("fence.acq_rel.cta;" ::: "memory");
  const T old = atomic::update<kind>(shared_pointer<T>(offset), value, expected);
  if constexpr ((order & atomic::acquire) != 0)
    asm volatile("fence.acq_rel.cta;" ::: "memory");
  return old;
}

} // namespace tlc
