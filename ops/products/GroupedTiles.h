// Chooses the tiles of the products in kernels/grouped.py.
#pragma once

#include "ops/Arguments.h"
#include "ops/products/MatmulTiles.h"

namespace tlc::ops {

/// The side of a block of 8-bit floats that has one scale.
inline constexpr int kScaleBlock = 128;

struct GroupedProduct {
  enum class Kind : std::uint8_t { Plain, Gated, Scaled, WeightGradient };

  Kind kind = Kind::Plain;
  std::int64_t groups = 1;
  std::int64_t rows = 0; ///< Of all groups together.
  std::int64_t k = 0;    ///< With `n`, the shape of a group's weights.
  std::int64_t n = 0;
  int bits = 16;
};

struct GroupedTiling {
  Tile tile; ///< Of the result.
  Staging staging;
  std::int64_t rowTiles = 0; ///< The most that any ends can give.
  std::int64_t workers = 0;

  /// With the kernel's parameters for this tiling.
  Defines added(Defines defines) const;
};

/// The ends are on the device, so the model takes the groups to be uneven but of similar size. The choice is
/// among at most five tiles, so that new counts of rows soon stop compiling.
GroupedTiling chooseTiling(const GroupedProduct& product, const Arguments& in, const Machine& machine);

/// The same for a tile of the plan's own choice.
GroupedTiling tilingWith(const GroupedProduct& product, Tile tile, Staging staging, const Arguments& in,
                         const Machine& machine);

std::vector<Override> groupedOverrides();

} // namespace tlc::ops
