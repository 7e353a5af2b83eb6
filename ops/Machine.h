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

  /// The same machine, as the dense or 2:4 sparse products of one type see it.
  Machine forProducts(std::string_view dtype, bool isSparse = false) const;

  std::string target;
  std::string_view family; ///< Of the best matrix instructions.
  int processors = 0;
  int waveSize = 0;
  int sharedBytes = 0; ///< Of a block.
  int sharedBytesPerProcessor = 0;
  int registersPerProcessor = 0;
  /// Their operands need no registers, which leaves room for the largest tiles.
  bool hasAsyncProducts = false;
  /// They also keep their sums in registers, and not in tensor memory.
  bool hasAsyncProductsInRegisters = false;
  int instructionRows = 0, instructionColumns = 0; ///< The best instructions take multiples of these.
  bool hasBulkCopy = false;
  bool hasClusters = false;
  Rates rates;
};

} // namespace tlc::ops
