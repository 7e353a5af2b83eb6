// Ordinary loads and stores. They are plain dereferences, which the compiler may schedule and combine.
#pragma once

#include "tlc/operands.h"

namespace tlc {

extern __shared__ __align__(1024) char shared_memory[];

template <class T>
TLC_DEVICE T* shared_pointer(int offset) {
  return reinterpret_cast<T*>(shared_memory + offset);
}

template <class T, int offset, int bytes, bool is_written>
TLC_DEVICE T* shared_buffer(int) {
  return shared_pointer<T>(offset);
}

// The back end adds its vector of 16 bytes.
template <int bytes>
struct BitsOf;
template <>
struct BitsOf<1> : ElementOf<u8> {};
template <>
struct BitsOf<2> : ElementOf<u16> {};
template <>
struct BitsOf<4> : ElementOf<u32> {};
template <>
struct BitsOf<8> : ElementOf<u64> {};

template <int bytes>
using Bits = typename BitsOf<bytes>::Type;

// Narrow elements, as the 32-bit operands of an instruction.
TLC_DEVICE u32* words(void* registers) { return static_cast<u32*>(registers); }
TLC_DEVICE const u32* words(const void* registers) { return static_cast<const u32*>(registers); }

struct alignas(8) WordPair {
  u32 low, high;
};

template <int bytes>
TLC_DEVICE void move_vector(void* to, const void* from) {
  // As one integer of 64 bits, narrow elements would each be shifted into place, and converted one by one.
  if constexpr (bytes == 8)
    *static_cast<WordPair*>(to) = *static_cast<const WordPair*>(from);
  else
    *static_cast<Bits<bytes>*>(to) = *static_cast<const Bits<bytes>*>(from);
}

template <class T>
TLC_DEVICE T load_global(int, const T* address) {
  return *address;
}

template <class T>
TLC_DEVICE void store_global(int, T* address, Element<T> value) {
  *address = value;
}

template <class T>
TLC_DEVICE T load_shared(int, int offset) {
  return *shared_pointer<T>(offset);
}

template <class T>
TLC_DEVICE void store_shared(int, int offset, Element<T> value) {
  *shared_pointer<T>(offset) = value;
}

template <int count, class T>
TLC_DEVICE void load_global_vector(int, T* registers, const void* address) {
  move_vector<count * sizeof(T)>(registers, address);
}

template <int count, class T>
TLC_DEVICE void store_global_vector(int, void* address, const T* registers) {
  move_vector<count * sizeof(T)>(address, registers);
}

template <int count, class T>
TLC_DEVICE void load_shared_vector(int, T* registers, int offset) {
  move_vector<count * sizeof(T)>(registers, shared_memory + offset);
}

template <int count, class T>
TLC_DEVICE void store_shared_vector(int, int offset, const T* registers) {
  move_vector<count * sizeof(T)>(shared_memory + offset, registers);
}

} // namespace tlc
