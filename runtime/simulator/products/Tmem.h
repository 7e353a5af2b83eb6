// A block's tensor memory: 128 lanes of 512 columns, its allocation, and the warps' moves to and from it.
#pragma once

#include "runtime/simulator/Machine.h"
#include "runtime/simulator/products/TmemShadow.h"

#include <array>
#include <cstdint>
#include <map>
#include <vector>

namespace tlc::simulator {

class Tmem {
public:
  explicit Tmem(Machine machine) : machine_(machine) {}

  /// tcgen05.alloc, and then tcgen05.relinquish_alloc_permit.
  void allocate(Site site, std::int64_t offset, int columns);
  void free(Site site, std::int64_t address, int columns);
  /// tcgen05.ld or tcgen05.st, of so many registers a thread.
  void move(Site site, Effect effect, int bits, int count, void* registers, std::int64_t address);
  void wait(Site site, Effect effect);
  void fenceBefore();
  void fenceAfter();
  /// Throws if columns are still allocated.
  void finish() const;

  /// Checks that the columns from `address` on are allocated, and has the sanitizer see the access.
  TmemBox touch(const TmemAccess& access, std::int64_t address, int lanes, int columns);
  std::uint32_t& at(int lane, int column) { return cells_[lane * kTmemColumns + column]; }

  /// For each column, how many unfinished products write it. Such a column reads as poison.
  std::array<int, kTmemColumns> productsInFlight{};

private:
  /// How often a warp has waited for its loads, and for its stores.
  std::uint32_t& waitsOf(int warp, Effect effect) { return waits_[{warp, effect}]; }
  Stamp stampOf(int warp, Effect effect, bool isFenced, std::uint32_t waits);
  TmemAccess byWarp(const char* what, int line, int warp, Effect effect);

  Machine machine_;
  std::vector<std::uint32_t> cells_;
  int firstColumn_ = 0, columns_ = 0;
  int allocationLine_ = 0;
  std::map<std::pair<int, Effect>, std::uint32_t> waits_;
  std::map<int, Clock> visible_; ///< What each thread knew at its last `fenceAfter`.
  TmemShadow shadow_;
};

} // namespace tlc::simulator
