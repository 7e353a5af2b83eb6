#include "passes/analysis/WaveReduction.h"

namespace tlc {

WaveReduction::WaveReduction(const tile::Layout& source, int dimension, int64_t waveSize) {
  const bool wavesAreFull = source.threadCount() % waveSize == 0;
  int64_t weight = 1;
  for (tile::Digit digit : source.threads) {
    if (digit.dimension == dimension) {
      for (; wavesAreFull && llvm::isPowerOf2_64(weight) && weight < waveSize && digit.extent % 2 == 0;
           weight *= 2) {
        laneMasks.push_back(weight);
        threads.push_back({2});
        digit.extent /= 2;
      }
      digit.stride = groups;
      groups *= digit.extent;
    }
    threads.push_back(digit);
    weight *= digit.extent;
  }
}

} // namespace tlc
