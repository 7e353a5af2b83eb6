// Chooses the tiles of attention's kernel, and how its blocks share them.
#pragma once

#include "ops/Machine.h"

#include <cstdint>

namespace tlc::ops {

struct AttentionShape {
  std::int64_t batch = 0;
  std::int64_t heads = 0;
  std::int64_t keyHeads = 0;
  std::int64_t queries = 0;
  std::int64_t keys = 0;
  std::int64_t dim = 0;
  bool causal = false;
  bool isRagged = false;    ///< The lengths are only means, and the keys cannot be split.
  bool isElaborate = false; ///< Its scores need more registers.
  bool isHeavy = false;     ///< They need many more.
  bool isUneven = false;    ///< A window, a mask or the sequences' lengths give some tiles fewer keys.
};

/// The parameters of kernels/attention.py.
struct AttentionTiles {
  int queries = 0;
  int keys = 0;
  int threads = 0;
  int splits = 1;
  int stages = 2;
  int atom = 16;
  int workers = 0;
  bool tickets = false;
};

AttentionTiles chooseTiles(const AttentionShape& shape, const Machine& machine);
AttentionTiles chooseBackwardTiles(const AttentionShape& shape, const Machine& machine);

} // namespace tlc::ops
