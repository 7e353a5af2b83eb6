// Arithmetic on two 16-bit floats in one word, the first in its low half.
#pragma once

#include "tlc/floats.h"

namespace tlc {

template <class Half>
TLC_DEVICE u32 join_pair(Half low, Half high) {
  return low.bits | u32(high.bits) << 16;
}

template <int index>
TLC_DEVICE u16 bits_of_half(u32 pair) {
  return u16(pair >> 16 * index);
}

template <class Half, int index>
TLC_DEVICE Half half_of(u32 pair) {
  return {bits_of_half<index>(pair)};
}

// A back end specialises these where it has an instruction. Each half rounds as it would alone.
#define TLC_PAIR_OPERATOR(name, symbol)                                                                      \
  template <class Half>                                                                                      \
  TLC_DEVICE u32 name(u32 a, u32 b) {                                                                        \
    return join_pair(half_of<Half, 0>(a) symbol half_of<Half, 0>(b),                                         \
                     half_of<Half, 1>(a) symbol half_of<Half, 1>(b));                                        \
  }
TLC_PAIR_OPERATOR(add_pairs, +)
TLC_PAIR_OPERATOR(subtract_pairs, -)
TLC_PAIR_OPERATOR(multiply_pairs, *)
#undef TLC_PAIR_OPERATOR

/// `(word & mask) ^ flipped`, which a back end may do in one instruction.
template <class Word>
TLC_DEVICE Word mask_and_flip(Word word, Word mask, Word flipped) {
  return (word & mask) ^ flipped;
}

/// Byte i of the result is the one of `low` and `high` that nibble i of `places` names, from 0 to 7.
template <class Word>
TLC_DEVICE Word pick_bytes(Word low, Word high, Word places) {
  const u64 bytes = u64(high) << 32 | low;
  Word result = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i)
    result |= Word(u8(bytes >> 8 * (places >> 4 * i & 7))) << 8 * i;
  return result;
}

} // namespace tlc
