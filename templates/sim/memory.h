// Loads, stores and atomics, each checked by the simulator before it happens.
#pragma once

#include "tlc/host.h"
#include "tlc/operands.h"

// Nothing is inlined without optimisation, so the return address is the call's own place in the kernel.
#define TLC_SITE(line) (tlc::simulator::Site{line, __builtin_return_address(0)})

namespace tlc {

using simulator::Effect;
using simulator::Feature;
using simulator::Space;

/// The host, if the target has the feature.
inline const simulator::Host* offering(int line, Feature feature) {
  host->require(line, feature);
  return host;
}

template <class T>
T load_global(int line, const T* address) {
  T value;
  host->load(line, Space::Global, i64(address), &value, sizeof value);
  return value;
}

template <class T>
void store_global(int line, T* address, Element<T> value) {
  host->store(line, Space::Global, i64(address), &value, sizeof value);
}

template <class T>
T load_shared(int line, i64 offset) {
  T value;
  host->load(line, Space::Shared, offset, &value, sizeof value);
  return value;
}

template <class T>
void store_shared(int line, i64 offset, Element<T> value) {
  host->store(line, Space::Shared, offset, &value, sizeof value);
}

// A GPU faults on a misaligned vector of registers too, once the array has been put in local memory.
template <int count, class T>
int vector_bytes(int line, const T* registers) {
  constexpr int bytes = count * sizeof(T);
  static_assert(bytes <= 16 && (bytes & (bytes - 1)) == 0);
  if (u64(registers) % bytes != 0)
    host->fail(line, "a vector of registers is not aligned to its size");
  return bytes;
}

template <int count, class T>
void load_global_vector(int line, T* registers, const void* address) {
  host->load(line, Space::Global, i64(address), registers, vector_bytes<count>(line, registers));
}

template <int count, class T>
void store_global_vector(int line, void* address, const T* registers) {
  host->store(line, Space::Global, i64(address), registers, vector_bytes<count>(line, registers));
}

template <int count, class T>
void load_shared_vector(int line, T* registers, i64 offset) {
  host->load(line, Space::Shared, offset, registers, vector_bytes<count>(line, registers));
}

template <int count, class T>
void store_shared_vector(int line, i64 offset, const T* registers) {
  host->store(line, Space::Shared, offset, registers, vector_bytes<count>(line, registers));
}

inline f32 flush_subnormal(f32 value) {
  return __builtin_fabsf(value) < __FLT_MIN__ ? __builtin_copysignf(0, value) : value;
}

template <atomic::Kind kind, atomic::Order order, Space space, class T>
T update_atomically(int line, i64 where, T value, T expected) {
  if constexpr (kind == atomic::load) {
    host->loadAtomically(line, space, where, &value, sizeof value, order & atomic::acquire);
    return value;
  }
  T& target = *static_cast<T*>(
      host->atomic(line, space, where, sizeof(T), order & atomic::acquire, order & atomic::release));
  const T old = target;
  // PTX defines this one atomic to flush its inputs and its result.
  if constexpr (kind == atomic::add && space == Space::Global && is_type<T, f32>)
    target = flush_subnormal(flush_subnormal(old) + flush_subnormal(value));
  else if (kind != atomic::cas || __builtin_memcmp(&old, &expected, sizeof old) == 0)
    target = atomic::combine<kind>(old, value);
  return old;
}

template <atomic::Kind kind, atomic::Order order, class T>
T atomic_global(int line, T* address, Element<T> value, Element<T> expected = {}) {
  return update_atomically<kind, order, Space::Global>(line, i64(address), value, expected);
}

// PTX makes each element atomic, and not the vector as a whole.
template <int count, class T>
void add_global_vector(int line, T* address, const T* registers) {
  static_assert(count > 1 && (is_type<T, f16> || is_type<T, bf16> || is_type<T, f32>));
  if constexpr (count > 2 || !is_type<T, f16>)
    offering(line, Feature::VectorAtomic);
  if (u64(address) % vector_bytes<count>(line, registers) != 0)
    host->fail(line, "a vector atomic is not aligned to its size");
  for (int i = 0; i < count; ++i)
    atomic_global<atomic::add, atomic::relaxed>(line, address + i, registers[i]);
}

template <atomic::Kind kind, atomic::Order order, class T>
T atomic_shared(int line, i64 offset, Element<T> value, Element<T> expected = {}) {
  return update_atomically<kind, order, Space::Shared>(line, offset, value, expected);
}

template <class T, int offset, int bytes, bool is_written>
T* shared_buffer(int) {
  return static_cast<T*>(host->exposeShared(offset, bytes, is_written));
}

} // namespace tlc
