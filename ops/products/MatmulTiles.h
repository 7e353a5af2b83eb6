// Chooses among the tiles of matmul's kernel.
#pragma once

#include "ops/products/TileModel.h"

namespace tlc::ops {

/// The kernel's other parameters, which follow from the tile.
struct Staging {
  int depth = 0; ///< Of a step along K.
  int stages = 0;
  int threads = 0;
};

Staging stagingOf(const Product& product, const Tile& tile, const Machine& machine);

/// The fastest by the model. All token counts of one layer choose among the same few programs.
Estimate chooseTile(const Product& product, const Machine& machine);

/// The same among tiles that are neither swapped nor narrow, of which a caller may change any size.
Estimate choosePlainTile(const Product& product, const Machine& machine);

} // namespace tlc::ops
