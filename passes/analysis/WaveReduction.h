// What shuffles can do for a reduction.
#pragma once

#include "passes/support/Index.h"

namespace tlc {

/// A dimension's thread digits, split into the bits that lie within a wave and the rest.
struct WaveReduction {
  llvm::SmallVector<int64_t> laneMasks; ///< One shuffle each.
  int64_t groups = 1;                   ///< The partial results that are left.
  tile::Digits threads;                 ///< Of those results.

  WaveReduction(const tile::Layout& source, int dimension, int64_t waveSize);
};

} // namespace tlc
