// The GPU that a plan is made for.
#pragma once

#include "dialects/target/Rates.h"

#include <dlpack/dlpack.h>

#include <string>
#include <string_view>

namespace tlc::ops {

struct Machine {
  /// For tensors at `place`. The simulator stands in for the target's usual card, so it runs the same plans.
  static Machine of(DLDevice place, std::string_view target);

  /// Whether a matrix instruction takes operands of this type.
  bool multiplies(std::string_view dtype) const;

  std::string target;
  std::string_view family; ///< Of the best matrix instructions.
  int processors = 0;
  int waveSize = 0;
  int sharedBytes = 0; ///< Of a block.
  int sharedBytesPerProcessor = 0;
  int registersPerProcessor = 0;
  bool hasAsyncProducts =
      false; ///< Their operands need no registers, which leaves room for the largest tiles.
  bool hasBulkCopy = false;
  bool hasClusters = false;
  Rates rates;
};

} // namespace tlc::ops
