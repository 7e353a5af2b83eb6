// How far registers and shuffles can carry running sums along a dimension.
#pragma once

#include "dialects/tile/Layout.h"

namespace tlc {

struct WaveScan {
  /// A digit of the position in a segment: a register's, or one bit of the lane's index.
  struct Step {
    tile::Digit digit;
    int64_t laneMask = 0; ///< 0 for a register's.
  };

  llvm::SmallVector<Step> steps; ///< Least significant first.
  int64_t length = 1;            ///< Of the segments that each lie within one wave.

  WaveScan(const tile::Layout& layout, int dimension, int64_t waveSize);
};

} // namespace tlc
