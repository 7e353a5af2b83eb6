// All that emitted source needs on the simulator. The wrappers only forward to runtime/simulator, which is
// compiled once and optimised, while this is compiled for every program.
#pragma once

#include "tlc/async.h"
#include "tlc/lanes.h"
#include "tlc/matrix.h"
#include "tlc/memory.h"
#include "tlc/packed.h"
#include "tlc/tcgen05.h"

#define __grid_constant__

#define TLC_CLUSTER_KERNEL(entry, threads, resident_blocks, cluster)                                         \
  constexpr int tlc_threads_##entry = threads, tlc_resident_##entry = resident_blocks,                       \
                tlc_cluster_##entry = cluster;                                                               \
  static void entry
#define TLC_KERNEL(entry, threads, resident_blocks) TLC_CLUSTER_KERNEL(entry, threads, resident_blocks, 1)
// Its blocks wait for each other through global memory, so they too must run together.
#define TLC_EMULATED_CLUSTER_KERNEL TLC_CLUSTER_KERNEL

// Registers that are not written yet keep their junk, so that a result which depends on them is wrong.
#define TLC_UNSET

// The simulator appends a list of these to the source.
#define TLC_DESCRIBE_KERNEL(entry)                                                                           \
  tlc::simulator::Entry<entry>::describe(tlc_threads_##entry, tlc_resident_##entry, tlc_cluster_##entry)

namespace tlc {
namespace simulator {

template <auto kernel>
struct Entry;

template <class... Parameters, void (*kernel)(Parameters...)>
struct Entry<kernel> {
  explicit Entry(Parameters... arguments) { kernel(arguments...); }

  // Braces evaluate their items from left to right.
  static void run(const void* const* arguments) { Entry{*static_cast<const Parameters*>(*arguments++)...}; }

  static constexpr Kernel describe(int threads, int resident_blocks, int cluster) {
    return {run, sizeof...(Parameters), threads, resident_blocks, cluster};
  }
};

} // namespace simulator

inline int thread_id() { return host->threadId(); }
inline int block_id() { return host->blockId(); }
inline int block_count() { return host->blockCount(); }

inline int uniform(int value) {
  host->shuffle(TLC_SITE(0), &value, sizeof value, 0);
  return value;
}

template <int mask, class T>
T shuffle_xor(int line, T value) {
  static_assert(mask >= 0 && mask < 64);
  host->shuffle(TLC_SITE(line), &value, sizeof value, thread_id() % host->waveSize() ^ mask);
  return value;
}

/// A mask has 32 bits. In a wider wave, a full one stands for all the lanes that `width` spans, and any other
/// counts within the thread's own half.
inline u64 lanes_of(int mask, int width = 64) {
  const int half = thread_id() % host->waveSize() & 32;
  return mask == -1 && width > 32 ? ~0ULL : u64(u32(mask)) << half;
}

template <int kind, int width, class T>
T shuffle(int line, T value, int lane, int mask) {
  u64 own = 0, all[64];
  __builtin_memcpy(&own, &value, sizeof value);
  host->exchange(line, lanes_of(mask, width), own, all);
  __builtin_memcpy(&value, &all[source_lane<kind, width>(thread_id() % host->waveSize(), lane)],
                   sizeof value);
  return value;
}

inline i64 lanes_holding(int line, u64 own, u64 wanted, int mask) {
  u64 all[64], found = 0;
  host->exchange(line, lanes_of(mask), own, all);
  for (int lane = 0; lane < host->waveSize(); ++lane)
    found |= u64(all[lane] == wanted) << lane;
  return found & lanes_of(mask);
}

inline i64 ballot(int line, bool value, int mask) { return lanes_holding(line, value, true, mask); }

template <class T>
i64 match_any(int line, T value, int mask) {
  return lanes_holding(line, value, value, mask);
}

template <int count>
void release_registers(int line) {
  offering(line, Feature::RegisterHandoff)->setRegisters(TLC_SITE(line), count, false);
}

template <int count>
void claim_registers(int line) {
  offering(line, Feature::RegisterHandoff)->setRegisters(TLC_SITE(line), count, true);
}

template <int id, int threads>
void barrier(int line) {
  host->barrier(TLC_SITE(line), id, threads);
}

template <int threads>
void barrier_wait(int line, i64 id) {
  host->barrier(TLC_SITE(line), id, threads);
}
template <int threads>
void barrier_arrive(int line, i64 id) {
  host->barrierArrive(TLC_SITE(line), id, threads);
}
inline void sync_warp(int line) { host->syncWarp(TLC_SITE(line)); }
inline void sync_lanes(int line, int mask) { host->syncLanes(line, lanes_of(mask)); }

// The clock counts the stamps. It starts just before it wraps, which a GPU's does only every few seconds.
static u32 stamps_taken = -16;

template <int site, int stride, int limit>
void stamp(u64 buffer, int* cursor) {
  if (*cursor < limit) {
    const u64 now = __atomic_fetch_add(&stamps_taken, 1, __ATOMIC_RELAXED);
    reinterpret_cast<u64*>(buffer)[*cursor] = now << 32 | site;
    *cursor += stride;
  }
}

template <class... Values>
void print(const char* format, Values... values) {
  __builtin_printf(format, values...);
}

inline void fail(int line, const char* message) { host->fail(line, message); }

} // namespace tlc
