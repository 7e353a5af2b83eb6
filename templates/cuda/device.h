// All that emitted source needs on an NVIDIA GPU. Each wrapper is one instruction; its unnamed first
// parameter is the source line, which only the simulator uses.
#pragma once

#include "tlc/async.h"
#include "tlc/atomics.h"
#include "tlc/matrix.h"
#include "tlc/memory.h"
#include "tlc/mma.h"
#include "tlc/packed.h"
#include "tlc/tcgen05.h"
#include "tlc/wgmma.h"

#define TLC_KERNEL(entry, threads, resident_blocks)                                                          \
  extern "C" __global__ __launch_bounds__(threads, resident_blocks) void entry
#define TLC_CLUSTER_KERNEL(entry, threads, resident_blocks, cluster)                                         \
  extern "C" __global__ __cluster_dims__(cluster, 1, 1) __launch_bounds__(threads, resident_blocks) void entry
#define TLC_EMULATED_CLUSTER_KERNEL(entry, threads, resident_blocks, cluster)                                \
  TLC_KERNEL(entry, threads, resident_blocks)

// Registers that are not written yet. Left undefined, ptxas 13.0 takes a predicated load into one for an
// unconditional load, and reuses its result under other predicates. Zeros that nothing can read cost nothing.
#define TLC_UNSET = {}

namespace tlc {

TLC_DEVICE int thread_id() { return threadIdx.x; }
TLC_DEVICE int block_id() { return blockIdx.x; }
TLC_DEVICE int block_count() { return gridDim.x; }
TLC_DEVICE int uniform(int value) { return __shfl_sync(~0u, value, 0); }

template <int mask, class T>
TLC_DEVICE T shuffle_xor(int, T value) {
  if constexpr (kIsNarrow<T>)
    return T{decltype(T::bits)(__shfl_xor_sync(~0u, u32(value.bits), mask))};
  else if constexpr (sizeof(T) == 1)
    return bit_cast<T>(u8(__shfl_xor_sync(~0u, u32(bit_cast<u8>(value)), mask)));
  else if constexpr (sizeof(T) < 4)
    return T(__shfl_xor_sync(~0u, int(value), mask));
  else
    return __shfl_xor_sync(~0u, value, mask);
}

template <int kind, int width, class T>
TLC_DEVICE T shuffle(int, T value, int lane, int mask) {
  u32 parts[(sizeof(T) + 3) / 4] = {};
  memcpy(parts, &value, sizeof value);
#pragma unroll
  for (u32& part : parts)
    part = kind == 0   ? __shfl_sync(mask, part, lane, width)
           : kind == 1 ? __shfl_up_sync(mask, part, lane, width)
           : kind == 2 ? __shfl_down_sync(mask, part, lane, width)
                       : __shfl_xor_sync(mask, part, lane, width);
  memcpy(&value, parts, sizeof value);
  return value;
}

TLC_DEVICE i64 ballot(int, bool value, int mask) { return __ballot_sync(mask, value); }

template <class T>
TLC_DEVICE i64 match_any(int, T value, int mask) {
  return __match_any_sync(mask, value);
}

template <int count>
TLC_DEVICE void release_registers(int) {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count));
}

template <int count>
TLC_DEVICE void claim_registers(int) {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count));
}

template <int id, int threads>
TLC_DEVICE void barrier(int) {
  if constexpr (threads == 0)
    asm volatile("bar.sync %0;" ::"n"(id) : "memory");
  else
    asm volatile("bar.sync %0, %1;" ::"n"(id), "n"(threads) : "memory");
}

template <int threads>
TLC_DEVICE void barrier_wait(int, int id) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "n"(threads) : "memory");
}
template <int threads>
TLC_DEVICE void barrier_arrive(int, int id) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "n"(threads) : "memory");
}
TLC_DEVICE void sync_warp(int) { asm volatile("bar.warp.sync 0xffffffff;" ::: "memory"); }
TLC_DEVICE void sync_lanes(int, int mask) { __syncwarp(mask); }

// The store is predicated by hand, since a branch would also be a border for ptxas's scheduling.
template <int site, int stride, int limit>
TLC_DEVICE void stamp(u64 buffer, int* cursor) {
  asm volatile("{\n"
               ".reg .pred records;\n"
               ".reg .b32 now;\n"
               "mov.u32 now, %%clock;\n"
               "setp.lt.s32 records, %0, %4;\n"
               "@records st.global.v2.b32 [%1], {%2, now};\n"
               "@records add.s32 %0, %0, %3;\n"
               "}"
               : "+r"(*cursor)
               : "l"(reinterpret_cast<u64*>(buffer) + u32(*cursor)), "r"(site), "n"(stride), "n"(limit));
}

template <class... Values>
TLC_DEVICE void print(const char* format, Values... values) {
  printf(format, values...);
}

// Unlike a trap, a failed assertion has the driver print its message.
TLC_DEVICE void fail(int line, const char* message) { __assertfail(message, "line", line, "kernel", 1); }

} // namespace tlc
