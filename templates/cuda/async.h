// Asynchronous copies, and the mbarriers and fences that order them.
#pragma once

#include "tlc/memory.h"

namespace tlc {

struct alignas(64) TensorMap {
  u64 opaque[16];
};

// Only copies of 16 bytes may bypass L1.
template <int bytes>
TLC_DEVICE void cp_async(int, int offset, const void* address, bool valid) {
  const u32 to = shared_address(offset), read = valid ? bytes : 0;
  if constexpr (bytes == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(address), "r"(read)
                 : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(address), "n"(bytes),
                 "r"(read)
                 : "memory");
}

TLC_DEVICE void cp_async_commit(int) { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int pending>
TLC_DEVICE void cp_async_wait(int) {
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}

TLC_DEVICE void cp_async_arrive(int, int offset) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(offset)) : "memory");
}

TLC_DEVICE void cp_async_track(int, int offset) {
  asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(shared_address(offset)) : "memory");
}

TLC_DEVICE void await_previous_launch() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

TLC_DEVICE void allow_next_launch() {
#ifndef TLC_NO_DEPENDENT_LAUNCH
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

TLC_DEVICE void prefetch_tensor_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

// The instruction of each rank names as many of the five coordinates as it has.
#define TLC_FOR_EACH_RANK(INSTRUCTION)                                                                       \
  INSTRUCTION(1, "{%3}")                                                                                     \
  INSTRUCTION(2, "{%3, %4}")                                                                                 \
  INSTRUCTION(3, "{%3, %4, %5}")                                                                             \
  INSTRUCTION(4, "{%3, %4, %5, %6}")                                                                         \
  INSTRUCTION(5, "{%3, %4, %5, %6, %7}")

#define TLC_TMA(rank, text, barrier)                                                                         \
  if constexpr (sizeof...(coordinates) == rank)                                                              \
    asm volatile("cp.async.bulk.tensor." #rank "d." text ::"r"(shared_address(offset)), "l"(&map),           \
                 "r"(barrier), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])                    \
                 : "memory");

// PTX 8.6 lets a load name the block's own shared memory. It is the same instruction on Hopper, but on sm_120
// the older spelling becomes a call into the driver, and ptxas then ignores setmaxnreg.
#if TLC_NVRTC_VERSION >= 1208
#define TLC_OWN_SHARED "shared::cta"
#else
#define TLC_OWN_SHARED "shared::cluster"
#endif

#define TLC_TMA_LOAD(rank, list)                                                                             \
  TLC_TMA(rank, TLC_OWN_SHARED ".global.mbarrier::complete_tx::bytes [%0], [%1, " list "], [%2];",           \
          shared_address(barrier))
#define TLC_TMA_STORE(rank, list) TLC_TMA(rank, "global.shared::cta.bulk_group [%1, " list "], [%0];", 0)

template <class... Integers>
TLC_DEVICE void tma_load(int, int offset, const TensorMap& map, int barrier, Integers... coordinates) {
  const int at[5] = {int(coordinates)...};
  TLC_FOR_EACH_RANK(TLC_TMA_LOAD)
}

#define TLC_TMA_MULTICAST(rank, list)                                                                        \
  if constexpr (sizeof...(coordinates) == rank)                                                              \
    asm volatile("cp.async.bulk.tensor." #rank "d.shared::cluster.global.mbarrier::complete_tx::bytes"       \
                 ".multicast::cluster [%0], [%1, " list "], [%2], %8;" ::"r"(shared_address(offset)),        \
                 "l"(&map), "r"(shared_address(barrier)), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]),    \
                 "r"(at[4]), "h"(u16(blocks))                                                                \
                 : "memory");

template <class... Integers>
TLC_DEVICE void tma_multicast(int, int blocks, int offset, const TensorMap& map, int barrier,
                              Integers... coordinates) {
  const int at[5] = {int(coordinates)...};
  TLC_FOR_EACH_RANK(TLC_TMA_MULTICAST)
}

// Into the first so many blocks. Saved programs call it.
template <int blocks, class... Integers>
TLC_DEVICE void tma_multicast(int line, int offset, const TensorMap& map, int barrier,
                              Integers... coordinates) {
  tma_multicast(line, (1 << blocks) - 1, offset, map, barrier, coordinates...);
}

#define TLC_TMA_LOAD_PIXELS(rank, list, offsets)                                                             \
  if constexpr (sizeof...(coordinates) == 2 * rank - 2)                                                      \
    asm volatile("cp.async.bulk.tensor." #rank "d." TLC_OWN_SHARED                                           \
                 ".global.im2col.mbarrier::complete_tx::bytes "                                              \
                 "[%0], [%1, " list "], [%2], " offsets ";" ::"r"(shared_address(offset)),                   \
                 "l"(&map), "r"(shared_address(barrier)), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]),    \
                 "r"(at[4]), "h"(u16(at[rank])), "h"(u16(at[rank + 1])), "h"(u16(at[rank + 2]))              \
                 : "memory");

template <class... Integers>
TLC_DEVICE void tma_load_pixels(int, int offset, const TensorMap& map, int barrier, Integers... coordinates) {
  const int at[8] = {int(coordinates)...};
  TLC_TMA_LOAD_PIXELS(3, "{%3, %4, %5}", "{%8}")
  TLC_TMA_LOAD_PIXELS(4, "{%3, %4, %5, %6}", "{%8, %9}")
  TLC_TMA_LOAD_PIXELS(5, "{%3, %4, %5, %6, %7}", "{%8, %9, %10}")
}

template <class... Integers>
TLC_DEVICE void tma_store(int, const TensorMap& map, int offset, Integers... coordinates) {
  const int at[5] = {int(coordinates)...};
  TLC_FOR_EACH_RANK(TLC_TMA_STORE)
}

#define TLC_TMA_ADD(rank, list)                                                                              \
  if constexpr (sizeof...(coordinates) == rank)                                                              \
    asm volatile("cp.reduce.async.bulk.tensor." #rank "d.global.shared::cta.add.tile.bulk_group [%1, " list  \
                 "], [%0];" ::"r"(shared_address(offset)),                                                   \
                 "l"(&map), "r"(0), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])               \
                 : "memory");

// The hardware takes the type from the map.
template <class T, class... Integers>
TLC_DEVICE void tma_add(int, const TensorMap& map, int offset, Integers... coordinates) {
  const int at[5] = {int(coordinates)...};
  TLC_FOR_EACH_RANK(TLC_TMA_ADD)
}

TLC_DEVICE void tma_store_drain(int) {
  asm volatile("fence.proxy.async.global; cp.async.bulk.wait_group 0;" ::: "memory");
}

TLC_DEVICE void tma_store_commit(int) { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

template <int pending>
TLC_DEVICE void tma_store_wait(int) {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory");
}

TLC_DEVICE void fence_proxy_async(int) { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

template <int arrivals>
TLC_DEVICE void mbarrier_init(int, int offset) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(offset)), "n"(arrivals) : "memory");
}

TLC_DEVICE void mbarrier_arrive(int, int offset) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(offset)) : "memory");
}

TLC_DEVICE void mbarrier_arrive_in(int, int rank, int offset) {
  asm volatile("{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
               " mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(shared_address(offset)),
               "r"(rank)
               : "memory");
}

// A relaxed arrival spares a fence of all memory.
TLC_DEVICE void cluster_arrive(int) {
  asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}

TLC_DEVICE void cluster_release(int) { asm volatile("barrier.cluster.arrive.aligned;" ::: "memory"); }

TLC_DEVICE void fence_cluster() { asm volatile("fence.acq_rel.cluster;" ::: "memory"); }

TLC_DEVICE void cluster_wait(int) { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

TLC_DEVICE void meet_cluster(int line) {
  cluster_arrive(line);
  cluster_wait(line);
}

TLC_DEVICE u32 shared_address_in(int rank, int offset) {
  u32 address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(offset)), "r"(rank));
  return address;
}

template <int bytes>
TLC_DEVICE void copy_shared_to(int, int rank, int to, int from) {
  struct alignas(bytes) Piece {
    u8 data[bytes];
  };
  Piece* place;
  asm("mapa.u64 %0, %1, %2;" : "=l"(place) : "l"(shared_pointer<Piece>(to)), "r"(rank));
  *place = *shared_pointer<Piece>(from);
}

template <int bytes>
TLC_DEVICE void send_shared(int, int rank, int to, int from, int barrier) {
  alignas(16) u32 data[4];
  move_vector<bytes>(data, shared_memory + from);
  const u32 place = shared_address_in(rank, to), counter = shared_address_in(rank, barrier);
#if __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ == 0 // It has no st.async.
  for (int word = 0; word < bytes / 4; ++word)
    asm volatile("st.shared::cluster.b32 [%0], %1;" ::"r"(place + 4 * word), "r"(data[word]) : "memory");
  asm volatile(
      "fence.acq_rel.cluster; mbarrier.complete_tx.relaxed.cluster.shared::cluster.b64 [%0], %1;" ::"r"(
          counter),
      "n"(bytes)
      : "memory");
#else
  if constexpr (bytes == 16)
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2, %3, %4, %5}, [%1];" ::
            "r"(place),
        "r"(counter), "r"(data[0]), "r"(data[1]), "r"(data[2]), "r"(data[3])
        : "memory");
  else
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %2, [%1];" ::"r"(place),
        "r"(counter), "r"(data[0])
        : "memory");
#endif
}

template <int bytes>
TLC_DEVICE void mbarrier_expect(int, int offset) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(offset)), "n"(bytes)
               : "memory");
}

TLC_DEVICE void mbarrier_add_bytes(int, int offset, int bytes) {
  asm volatile("mbarrier.expect_tx.shared.b64 [%0], %1;" ::"r"(shared_address(offset)), "r"(bytes)
               : "memory");
}

// Only from Hopper on can a thread sleep at an mbarrier.
#if __CUDA_ARCH__ >= 900
#define TLC_MBARRIER_TEST "mbarrier.try_wait"
#else
#define TLC_MBARRIER_TEST "mbarrier.test_wait"
#endif

TLC_DEVICE void mbarrier_wait(int, int offset, int parity) {
  asm volatile("{ .reg .pred done; again: " TLC_MBARRIER_TEST
               ".parity.shared.b64 done, [%0], %1; @!done bra again; }"
               :
               : "r"(shared_address(offset)), "r"(parity)
               : "memory");
}

} // namespace tlc
