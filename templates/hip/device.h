// All that emitted source needs on an AMD GPU, on the compiler's builtins. A wrapper's unnamed first
// parameter is the source line, which only the simulator uses.
#pragma once

#include "tlc/atomics.h"
#include "tlc/lanes.h"
#include "tlc/matrix.h"
#include "tlc/memory.h"
#include "tlc/packed.h"

// AMD bounds registers by the waves on each of a multiprocessor's four SIMDs.
#define TLC_KERNEL(entry, threads, resident_blocks)                                                          \
  extern "C" __global__ __attribute__((                                                                      \
      amdgpu_flat_work_group_size(threads, threads),                                                         \
      amdgpu_waves_per_eu((threads * resident_blocks - 1) / (4 * tlc::kWaveSize) + 1))) void entry
#define TLC_EMULATED_CLUSTER_KERNEL(entry, threads, resident_blocks, cluster)                                \
  TLC_KERNEL(entry, threads, resident_blocks)

// Registers that are not written yet. A thread may pass one on for an element that it does not hold.
#define TLC_UNSET = {}

namespace tlc {

TLC_DEVICE int thread_id() { return __builtin_amdgcn_workitem_id_x(); }
TLC_DEVICE int block_id() { return __builtin_amdgcn_workgroup_id_x(); }
TLC_DEVICE int block_count() { return __builtin_amdgcn_grid_size_x() / __builtin_amdgcn_workgroup_size_x(); }
TLC_DEVICE int uniform(int value) { return __builtin_amdgcn_readfirstlane(value); }

// A swizzle needs no address, but stays within 32 lanes. Its pattern is three masks: xor, or, and.
template <int mask>
TLC_DEVICE int shuffle_word(int word) {
  static_assert(mask >= 0 && mask < kWaveSize);
  if constexpr (mask < 32)
    return __builtin_amdgcn_ds_swizzle(word, mask << 10 | 0x1f);
  else
    return __builtin_amdgcn_ds_bpermute(4 * (thread_id() % kWaveSize ^ mask), word);
}

template <int mask, class T>
TLC_DEVICE T shuffle_xor(int, T value) {
  int parts[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(parts, &value, sizeof value);
  for (int& part : parts)
    part = shuffle_word<mask>(part);
  __builtin_memcpy(&value, parts, sizeof value);
  return value;
}

// A wave's lanes run in step, so they need no mask.

template <int kind, int width, class T>
TLC_DEVICE T shuffle(int, T value, int lane, int) {
  int parts[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(parts, &value, sizeof value);
  for (int& part : parts)
    part = __builtin_amdgcn_ds_bpermute(4 * source_lane<kind, width>(thread_id() % kWaveSize, lane), part);
  __builtin_memcpy(&value, parts, sizeof value);
  return value;
}

TLC_DEVICE i64 ballot(int, bool value, int) { return __builtin_amdgcn_ballot_w64(value); }

// The instructions only make threads wait; the fences order their accesses.

template <int id, int threads>
TLC_DEVICE void barrier(int) {
  static_assert(id == 0 && threads == 0, "AMD GPUs have one barrier, for the whole block");
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

TLC_DEVICE void sync_warp(int) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

TLC_DEVICE void sync_lanes(int line, int) { sync_warp(line); }

template <int site, int stride, int limit>
TLC_DEVICE void stamp(u64 buffer, int* cursor) {
#ifdef __GFX11__
  const u64 now = __builtin_readsteadycounter(); // RDNA3 counts cycles in only 20 bits.
#else
  const u64 now = __builtin_readcyclecounter();
#endif
  if (*cursor < limit) {
    reinterpret_cast<u64*>(buffer)[*cursor] = now << 32 | site;
    *cursor += stride;
  }
}

template <class... Values>
TLC_DEVICE void print(const char* format, Values... values) {
  __builtin_printf(format, values...);
}

// Of ROCm's device library. A trap aborts the process, which would lose what is buffered for standard output.
__device__ u64 begin_error() asm("__ockl_fprintf_stderr_begin");
__device__ u64 append_text(u64 error, const char* text, u64 bytes,
                           u32 is_last) asm("__ockl_fprintf_append_string_n");
__device__ u64 append_numbers(u64 error, u32 count, u64, u64, u64, u64, u64, u64, u64,
                              u32 is_last) asm("__ockl_fprintf_append_args");

template <int bytes>
TLC_DEVICE void fail(int line, const char (&message)[bytes]) {
  static constexpr char kFormat[] = "line %d: %s\n";
  u64 error = append_text(begin_error(), kFormat, sizeof kFormat, false);
  error = append_numbers(error, 1, line, 0, 0, 0, 0, 0, 0, false);
  append_text(error, message, bytes, true);
  __builtin_trap();
}

} // namespace tlc
