// What a statement asks of each unit of a multiprocessor.
//
// A step of attention on 128 x 128 x 128 is two products of 1024 cycles each, and 1024 cycles of `exp2`: 3072
// in turn, and 2048 at best when they overlap.
#pragma once

#include "dialects/target/Target.h"
#include "dialects/tile/Tile.h"

#include <array>

namespace tlc {

enum Unit : std::uint8_t { Matrix, Arithmetic, Special, Shared, Global };
inline constexpr size_t kUnits = 5;

/// In cycles, for one warpgroup.
struct Cost {
  std::array<double, kUnits> load{};
  double latency = 0; ///< In which it only waits.
  /// The share of an asynchronous product that is left when its warps go on: they queue only its last
  /// instructions.
  double queued = 0;

  void add(const Cost& other, double times = 1);
  /// With the multiprocessor to itself.
  double duration() const;
};

/// The warpgroups that run the op side by side.
int64_t groupsAround(mlir::Operation* op);

/// How often the loop is taken to run.
double tripsOf(mlir::Operation* loop);

/// The time for which one load of the shared buffer keeps the path from global memory busy.
double cyclesToLoad(mlir::Value buffer, const Target& target);

Cost costOf(mlir::Operation* op, const Target& target);

} // namespace tlc
