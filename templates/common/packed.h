// Runs of elements of 1, 2 or 4 bits, to and from the bytes that hold them, low bits first.
#pragma once

#include "tlc/scalars.h"

// After the back end's macros.
#include "tlc/pairs.h"

namespace tlc {

template <int size>
TLC_DEVICE u32 read_word(const u8* bytes) {
  u32 word = 0;
  TLC_LIBM(memcpy)(&word, bytes, size < 4 ? size : 4);
  return word;
}

/// Spreads the lowest four fields over the bytes of a word.
template <int bits, bool is_signed>
TLC_DEVICE u32 spread(u32 fields) {
  fields &= (1u << 4 * bits) - 1;
  // Narrow fields leave gaps enough to be copied by a multiplication, with no mask in between.
  fields = bits == 4 ? (fields | fields << 8) & 0x00ff00ffu : fields * (1 + (1u << (16 - 2 * bits)));
  fields = (fields | fields << (8 - bits)) & ((1u << bits) - 1) * 0x01010101u;
  constexpr u32 kSigns = 0x01010101u << (bits - 1);
  return is_signed ? fields + (fields & kSigns) * ((256u >> (bits - 1)) - 2) : fields;
}

template <int bits, bool is_signed, int count>
TLC_DEVICE void unpack(i8* elements, const u8* bytes) {
#pragma unroll
  for (int i = 0; i < count; i += 4) {
    const u32 word = read_word<count * bits / 8>(bytes + i * bits / 32 * 4);
    const u32 four = spread<bits, is_signed>(word >> i * bits % 32);
    TLC_LIBM(memcpy)(elements + i, &four, count < 4 ? count : 4);
  }
}

/// A field is left where it lies, in the mantissa of a power of two that makes its lowest bit worth 1. That
/// takes neither a shift nor a conversion, which is slow.
template <int bits, bool is_signed, int count>
TLC_DEVICE void unpack(f32* elements, const u8* bytes) {
  constexpr u32 kOffset = is_signed ? 1 << (bits - 1) : 0;
#pragma unroll
  for (int i = 0; i < count; ++i) {
    const u32 half = read_word<count * bits / 8>(bytes + i * bits / 32 * 4) >> (i * bits & 16);
    const int place = i * bits % 16;
    const u32 zero = (127 + 23 - place) << 23 | kOffset << place;
    elements[i] = bit_cast<f32>(mask_and_flip(half, ((1u << bits) - 1) << place, zero)) - bit_cast<f32>(zero);
  }
}

/// The same for two fields at once, which a multiplication copies to the two halves of a word.
template <int bits, bool is_signed, int count, class Half>
TLC_DEVICE void unpack(Half* elements, const u8* bytes) {
  constexpr u32 kOffset = is_signed ? 1 << (bits - 1) : 0;
  constexpr u32 kZeros = ((Half::kBias + Half::kMantissaBits) << Half::kMantissaBits | kOffset) * 0x10001u;
#pragma unroll
  for (int i = 0; i < count; i += 2) {
    const u32 word = read_word<count * bits / 8>(bytes + i * bits / 32 * 4);
    const u32 apart = (word >> i * bits % 32 & (1u << 2 * bits) - 1) * (1 + (1u << (16 - bits)));
    const u32 pair =
        subtract_pairs<Half>(mask_and_flip(apart, ((1u << bits) - 1) * 0x10001u, kZeros), kZeros);
    elements[i] = half_of<Half, 0>(pair);
    elements[i + 1] = half_of<Half, 1>(pair);
  }
}

/// Four magnitudes at a time pick their floats' upper bytes from a table of eight, and their lower bytes from
/// another.
template <int count, class Half>
TLC_DEVICE void unpack_float4(Half* elements, const u8* bytes) {
  constexpr bool kIsBrain = Half::kMantissaBits == 7;
#pragma unroll
  for (int i = 0; i < count; i += 4) {
    const u32 word = read_word<count / 2>(bytes + i / 8 * 4);
    const u32 magnitudes = (word & 0x77777777u) >> i % 8 * 4;
    const u32 signs = pick_bytes(word << 4, word, i % 8 == 0 ? 0x5140u : 0x7362u);
    const u32 lower = kIsBrain ? pick_bytes(0xc0800000u, 0xc0804000u, magnitudes) : 0;
    const u32 upper = mask_and_flip(signs, 0x80808080u,
                                    kIsBrain ? pick_bytes(0x3f3f3f00u, 0x40404040u, magnitudes)
                                             : pick_bytes(0x3e3c3800u, 0x46444240u, magnitudes));
#pragma unroll
    for (int j = 0; j < 4 && j < count; j += 2) {
      const u32 pair = pick_bytes(lower, upper, j == 0 ? 0x5140u : 0x7362u);
      elements[i + j] = half_of<Half, 0>(pair);
      elements[i + j + 1] = half_of<Half, 1>(pair);
    }
  }
}

template <int count>
TLC_DEVICE void unpack_float4(f32* elements, const u8* bytes) {
  bf16 halves[count];
  unpack_float4<count>(halves, bytes);
#pragma unroll
  for (int i = 0; i < count; ++i)
    elements[i] = bit_cast<f32>(u32(halves[i].bits) << 16);
}

template <int bits, int count>
TLC_DEVICE void pack(u8* bytes, const i8* elements) {
#pragma unroll
  for (int first = 0; first < count; first += 32 / bits) {
    u32 word = 0;
#pragma unroll
    for (int i = 0; i < 32 / bits && i < count; ++i)
      word |= (elements[first + i] & ((1u << bits) - 1)) << i * bits;
    TLC_LIBM(memcpy)(bytes + first * bits / 8, &word, count * bits < 32 ? count * bits / 8 : 4);
  }
}

} // namespace tlc
