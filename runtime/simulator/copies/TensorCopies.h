// TMA: copies of a box between a tensor and shared memory.
#pragma once

#include "runtime/simulator/sync/Mbarriers.h"

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tlc::runtime {
struct TensorMap;
}

namespace tlc::simulator {

class TensorCopies {
public:
  /// Folds elements into those of a tensor; null for a plain store.
  using Combine = void (*)(void* to, const void* from, int bytes);

  TensorCopies(Machine machine, Mbarriers& mbarriers)
      : machine_(machine), mbarriers_(mbarriers), groups_(machine.scheduler.threads()) {}

  void load(int line, std::int64_t offset, const runtime::TensorMap& map, std::int64_t barrier,
            std::span<const long long> corner);
  void store(int line, const runtime::TensorMap& map, std::int64_t offset, std::span<const long long> corner,
             Combine combine);
  void commitStores() { groups_[machine_.thread()].commit(); }
  /// Waits until stores have read shared memory. That says nothing of their writes.
  void waitForStores(int pending);
  /// Waits for the writes of this thread's stores too, and fences its own accesses to global memory.
  void drainStores();
  /// Makes the writes that are left, at the end of the block.
  void finish();

private:
  struct Piece {
    Loan from;
    std::byte* to;
  };

  struct Store {
    int line;
    int thread;
    Combine combine;
    std::vector<Piece> pieces;

    void write() const;
  };

  Machine machine_;
  Mbarriers& mbarriers_;
  std::vector<CommitGroups<Store>> groups_;
  std::vector<Store> unwritten_;
};

} // namespace tlc::simulator
