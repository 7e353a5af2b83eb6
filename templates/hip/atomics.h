// Atomic updates. The compiler picks an instruction or a loop for integers and for sums of wide floats.
#pragma once

#include "tlc/memory.h"

namespace tlc {
namespace atomic {

template <Order order>
constexpr int builtin_order = order == relaxed   ? __ATOMIC_RELAXED
                              : order == acquire ? __ATOMIC_ACQUIRE
                              : order == release ? __ATOMIC_RELEASE
                              : order == acqrel  ? __ATOMIC_ACQ_REL
                                                 : __ATOMIC_SEQ_CST;

template <Kind kind, int order, int scope, class T>
TLC_DEVICE T update(T* address, Element<T> value, Element<T> expected) {
  using Word = Bits<sizeof(T)>;
  Word* const word = reinterpret_cast<Word*>(address);
  if constexpr (kind == load) {
    return bit_cast<T>(__hip_atomic_load(word, order, scope));
  } else if constexpr (kind == cas) {
    Word seen = bit_cast<Word>(expected);
    __hip_atomic_compare_exchange_strong(word, &seen, bit_cast<Word>(value), order, __ATOMIC_RELAXED, scope);
    return bit_cast<T>(seen);
  } else if constexpr (kind == exchange) {
    return bit_cast<T>(__hip_atomic_exchange(word, bit_cast<Word>(value), order, scope));
  } else if constexpr (kind == andbits) {
    return __hip_atomic_fetch_and(address, value, order, scope);
  } else if constexpr (kind == orbits) {
    return __hip_atomic_fetch_or(address, value, order, scope);
  } else if constexpr (kind == xorbits) {
    return __hip_atomic_fetch_xor(address, value, order, scope);
  } else if constexpr (kIsNarrow<T> || (kIsFloat<T> && kind != add)) {
    Word seen = __hip_atomic_load(word, __ATOMIC_RELAXED, scope);
    while (!__hip_atomic_compare_exchange_weak(
        word, &seen, bit_cast<Word>(combine<kind>(bit_cast<T>(seen), value)), order, __ATOMIC_RELAXED, scope))
      ;
    return bit_cast<T>(seen);
  } else if constexpr (kind == max) {
    return __hip_atomic_fetch_max(address, value, order, scope);
  } else if constexpr (kind == min) {
    return __hip_atomic_fetch_min(address, value, order, scope);
  } else {
    return __hip_atomic_fetch_add(address, value, order, scope);
  }
}

} // namespace atomic

template <atomic::Kind kind, atomic::Order order, class T>
TLC_DEVICE T atomic_global(int, T* address, Element<T> value, Element<T> expected = {}) {
  return atomic::update<kind, atomic::builtin_order<order>, __HIP_MEMORY_SCOPE_AGENT>(address, value,
                                                                                      expected);
}

// A tensor that is only loaded from is constant.
template <atomic::Kind kind, atomic::Order order, class T>
TLC_DEVICE T atomic_global(int line, const T* address, Element<T> unused) {
  static_assert(kind == atomic::load);
  return atomic_global<kind, order>(line, const_cast<T*>(address), unused);
}

template <atomic::Kind kind, atomic::Order order, class T>
TLC_DEVICE T atomic_shared(int, int offset, Element<T> value, Element<T> expected = {}) {
  return atomic::update<kind, atomic::builtin_order<order>, __HIP_MEMORY_SCOPE_WORKGROUP>(
      shared_pointer<T>(offset), value, expected);
}

} // namespace tlc
