// The range and divisibility of integers, which remove masks, widen accesses and narrow arithmetic.
#pragma once

#include "mlir/IR/Value.h"
#include "llvm/ADT/DenseMap.h"

#include <cstdint>
#include <optional>

namespace tlc {

/// Values are read as signed, but for `i1`, which is 0 or 1.
struct Fact {
  int64_t min = INT64_MIN;
  int64_t max = INT64_MAX;
  int64_t divisor = 1; ///< 0 for the value 0, which everything divides.

  static Fact exactly(int64_t value);
  static Fact anyOf(mlir::Type type);
  /// What holds of a value that is either this or the other.
  Fact orElse(Fact other) const;

  std::optional<int64_t> constant() const { return min == max ? std::optional(min) : std::nullopt; }
  bool isWithin(int64_t low, int64_t high) const { return min >= low && max <= high; }
  bool isMultipleOf(int64_t factor) const { return divisor % factor == 0; }
  bool fitsInt32() const { return isWithin(INT32_MIN, INT32_MAX); }
};

/// Answers are remembered, so ops must outlive the analysis.
class Facts {
public:
  Fact of(mlir::Value value);

  /// Supposes that a value is the given constant.
  void pin(mlir::Value value, int64_t constant) { known_[value] = Fact::exactly(constant); }

private:
  Fact ofArgument(mlir::BlockArgument argument);
  Fact ofResult(mlir::Operation* op);

  llvm::DenseMap<mlir::Value, Fact> known_;
};

} // namespace tlc
