// The sanitizer's record of who last touched each part of tensor memory, and the PTX ISA's rules of order
// there.
//
// A warp's load or store is finished after its wait. Another thread may follow it only if the warp then ran
// `fence::before_thread_sync`, the two synchronised, and the other ran `fence::after_thread_sync`. A product
// is finished once a commit after it has arrived, which needs only the second fence.
#pragma once

#include "runtime/simulator/Ordering.h"
#include "templates/sim/host.h"

#include <cstdint>
#include <optional>
#include <vector>

namespace tlc::simulator {

constexpr int kTmemLanes = 128, kTmemColumns = 512;

/// No instruction takes part of a run of 16 lanes.
struct TmemBox {
  int lane, lanes, column, columns;
};

struct TmemAccess {
  const char* what;
  int line;
  int thread; ///< The first of a warp, or the one that starts a product.
  Effect effect;
  Stamp finished{}, fenced{};
  /// Products of one thread with the same number here, unless it is 0, run in order.
  std::uint64_t chain = 0;
  bool isByWarp = false;
};

class TmemShadow {
public:
  /// `known` is what the access's threads know now, and `visible` what they knew at their last
  /// `fence::after_thread_sync`. Throws a `Fault`.
  void touch(const TmemAccess& access, TmemBox box, const Clock& known, const Clock& visible);

private:
  static constexpr int kRunLanes = 16;

  struct Cell {
    std::optional<TmemAccess> write;
    std::vector<TmemAccess> reads; ///< Since the write: the latest of each queue.
  };

  std::vector<Cell> cells_;
};

} // namespace tlc::simulator
