#include "passes/analysis/WaveScan.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace tlc {

WaveScan::WaveScan(const tile::Layout& layout, int dimension, int64_t waveSize) {
  llvm::SmallVector<Step> candidates;
  for (const tile::Digit& digit : layout.registers)
    candidates.push_back({digit});
  const bool wavesAreFull = layout.threadCount() % waveSize == 0;
  int64_t weight = 1;
  for (tile::Digit digit : layout.threads) {
    for (; wavesAreFull && llvm::isPowerOf2_64(weight) && weight < waveSize && digit.extent % 2 == 0;
         weight *= 2) {
      candidates.push_back({{2, digit.dimension, digit.stride}, weight});
      digit = {digit.extent / 2, digit.dimension, digit.stride * 2};
    }
    weight *= digit.extent;
  }
  llvm::sort(candidates, [](const Step& a, const Step& b) { return a.digit.stride < b.digit.stride; });
  for (const Step& step : candidates)
    if (step.digit.dimension == dimension && step.digit.stride == length) {
      steps.push_back(step);
      length *= step.digit.extent;
    }
}

} // namespace tlc
