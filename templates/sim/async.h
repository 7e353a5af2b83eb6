// Asynchronous copies, and the mbarriers and fences that order them.
#pragma once

#include "tlc/memory.h"

namespace tlc {

struct TensorMap {
  const void* fields;
};

template <int bytes>
void cp_async(int line, i64 offset, const void* address, bool valid) {
  static_assert(bytes == 4 || bytes == 8 || bytes == 16);
  offering(line, Feature::AsyncCopy)->cpAsync(line, offset, address, bytes, valid);
}

inline void cp_async_commit(int line) { offering(line, Feature::AsyncCopy)->cpAsyncCommit(); }

template <int pending>
void cp_async_wait(int line) {
  offering(line, Feature::AsyncCopy)->cpAsyncWait(pending);
}

inline void cp_async_arrive(int line, i64 offset) {
  offering(line, Feature::AsyncCopy)->cpAsyncArrive(line, offset, true);
}

inline void cp_async_track(int line, i64 offset) {
  offering(line, Feature::AsyncCopy)->cpAsyncArrive(line, offset, false);
}

// Launches run one after another.
inline void await_previous_launch() {}
inline void allow_next_launch() {}

inline void prefetch_tensor_map(const TensorMap&) {}

template <class... Integers>
void tma_load(int line, i64 offset, const TensorMap& map, i64 barrier, Integers... coordinates) {
  const i64 at[] = {i64(coordinates)...};
  offering(line, Feature::BulkCopy)->tmaLoad(line, offset, map.fields, barrier, at, sizeof...(coordinates));
}

template <class... Integers>
void tma_multicast(int line, i64 blocks, i64 offset, const TensorMap& map, i64 barrier,
                   Integers... coordinates) {
  const i64 at[] = {i64(coordinates)...};
  for (int rank = 0; blocks >> rank != 0; ++rank)
    if (blocks >> rank & 1)
      offering(line, Feature::Cluster)
          ->tmaLoadIn(line, rank, offset, map.fields, barrier, at, sizeof...(coordinates));
}

// Into the first so many blocks. Saved programs call it.
template <int blocks, class... Integers>
void tma_multicast(int line, i64 offset, const TensorMap& map, i64 barrier, Integers... coordinates) {
  tma_multicast(line, (1 << blocks) - 1, offset, map, barrier, coordinates...);
}

/// The map says which mode it is for, and so how many coordinates it takes.
template <class... Integers>
void tma_load_pixels(int line, i64 offset, const TensorMap& map, i64 barrier, Integers... coordinates) {
  tma_load(line, offset, map, barrier, coordinates...);
}

template <class... Integers>
void tma_store(int line, const TensorMap& map, i64 offset, Integers... coordinates) {
  const i64 at[] = {i64(coordinates)...};
  offering(line, Feature::BulkCopy)->tmaStore(line, map.fields, offset, at, sizeof...(coordinates), nullptr);
}

template <class T, class... Integers>
void tma_add(int line, const TensorMap& map, i64 offset, Integers... coordinates) {
  const i64 at[] = {i64(coordinates)...};
  const auto add = [](void* to, const void* from, int bytes) {
    for (int i = 0; i < bytes / int(sizeof(T)); ++i) {
      T addend;
      __builtin_memcpy(&addend, static_cast<const T*>(from) + i, sizeof(T));
      static_cast<T*>(to)[i] = atomic::combine<atomic::add>(static_cast<T*>(to)[i], addend);
    }
  };
  offering(line, Feature::BulkCopy)->tmaStore(line, map.fields, offset, at, sizeof...(coordinates), add);
}

inline void tma_store_drain(int line) { offering(line, Feature::BulkCopy)->tmaStoreDrain(); }

inline void tma_store_commit(int line) { offering(line, Feature::BulkCopy)->tmaStoreCommit(); }

template <int pending>
void tma_store_wait(int line) {
  offering(line, Feature::BulkCopy)->tmaStoreWait(pending);
}

inline void fence_proxy_async(int line) { offering(line, Feature::BulkCopy)->fenceProxyAsync(); }

template <int arrivals>
void mbarrier_init(int line, i64 offset) {
  offering(line, Feature::AsyncCopy)->mbarrierInit(line, offset, arrivals);
}

inline void mbarrier_arrive(int line, i64 offset) {
  offering(line, Feature::AsyncCopy)->mbarrierArrive(line, offset, 0);
}

inline void mbarrier_arrive_in(int line, i64 rank, i64 offset) {
  offering(line, Feature::Cluster)->mbarrierArriveIn(line, rank, offset);
}
inline void meet_cluster(int line) { offering(line, Feature::Cluster)->meetCluster(TLC_SITE(line)); }
inline void cluster_arrive(int line) { offering(line, Feature::Cluster)->clusterArrive(TLC_SITE(line)); }
inline void cluster_release(int line) { offering(line, Feature::Cluster)->clusterArrive(TLC_SITE(line)); }
inline void fence_cluster() {}
inline void cluster_wait(int line) { offering(line, Feature::Cluster)->clusterWait(TLC_SITE(line)); }

template <int bytes>
void copy_shared_to(int line, i64 rank, i64 to, i64 from) {
  offering(line, Feature::Cluster)->copySharedTo(line, rank, to, from, bytes);
}

template <int bytes>
void send_shared(int line, i64 rank, i64 to, i64 from, i64 barrier) {
  static_assert(bytes == 4 || bytes == 16);
  offering(line, Feature::Cluster)->sendShared(line, rank, to, from, barrier, bytes);
}

template <int bytes>
void mbarrier_expect(int line, i64 offset) {
  offering(line, Feature::BulkCopy)->mbarrierArrive(line, offset, bytes);
}

inline void mbarrier_add_bytes(int line, i64 offset, i64 bytes) {
  offering(line, Feature::BulkCopy)->mbarrierExpect(line, offset, bytes);
}

inline void mbarrier_wait(int line, i64 offset, i64 parity) {
  offering(line, Feature::AsyncCopy)->mbarrierWait(line, offset, parity);
}

} // namespace tlc
