// How values change over a run: neighbouring iterations of a loop, from a multiple of their number on.
//
// In `X[k // 64, k % 64]`, with k = 32 * step + j, the first index is the same throughout a run of up to 32
// values of j, and the second counts up. Lengths are powers of two; what holds for one holds for all shorter.
#pragma once

#include "passes/analysis/LinearForm.h"
#include "passes/analysis/Uniformity.h"

namespace tlc {

/// The buffer's root; or null, which stands for all arguments together, if they may overlap.
mlir::Value memoryOf(mlir::Value buffer);

/// A value to look at in a run's first and last iterations, and what must be seen there.
struct RunBound {
  enum Test : uint8_t { StaysEqual, KeepsSign, CountsUp };
  mlir::Value value;
  Test test = StaysEqual;
};
using RunBounds = llvm::SmallVector<RunBound, 2>;

class Runs {
public:
  /// `variable` counts the loop's iterations from 0.
  Runs(mlir::Operation* loop, mlir::Value variable);

  /// The longest runs throughout which the value is the same.
  int64_t constancy(mlir::Value value);
  /// The longest runs throughout which the form counts up by 1, from a multiple of their length.
  int64_t contiguity(const LinearForm& form);

  struct Progression {
    int64_t length = 1;  ///< Of the longest runs throughout which a form counts up evenly.
    int64_t divisor = 1; ///< Of what it counts up from, but for the counter's own part.
  };
  /// The same for any step.
  Progression progression(const LinearForm& form, int64_t step);

  /// Bounds such that, if a run of this length passes their tests, the values are the same throughout it. For
  /// `j < n` or `j // n`, that is the value itself. Nothing if there are none such.
  std::optional<RunBounds> boundsToSteady(mlir::ValueRange values, int64_t length);

  /// Whether the op gives the same when it is run again, earlier or later in the loop.
  bool canRepeat(mlir::Operation* op) const;

private:
  int64_t constancyOfResult(mlir::Operation* op);
  int64_t contiguityOfTerm(mlir::Value term);
  /// The longest runs that a division does not cut.
  int64_t withinOneQuotient(mlir::Operation* division);

  mlir::Value variable_;
  Uniformity neighbours_;
  llvm::DenseSet<mlir::Value> written_;
  llvm::DenseMap<mlir::Value, int64_t> constancies_;
  llvm::DenseMap<mlir::Operation*, int64_t> uncut_;
  Facts facts_;
};

} // namespace tlc
