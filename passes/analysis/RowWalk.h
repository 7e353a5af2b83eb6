// How a row's subscript follows a loop's variable.
//
// `start + j` counts up evenly. `(start + j) % n` and `min(start + j, n - 1)` do so too, but may wrap or
// stop. They never rise by more than 1, so a run is contiguous exactly if its ends lie as far apart as it is
// long.
#pragma once

#include "passes/analysis/LinearForm.h"

namespace tlc {

struct RowWalk {
  RowWalk(mlir::Value subscript, mlir::Value variable);

  int64_t step = 0;   ///< 0 if the subscript does not follow the variable in such a way.
  bool isEven = true; ///< It neither wraps nor stops.
  /// What is added to the variable, and where it wraps. Runs are aligned if all of these are.
  llvm::SmallVector<LinearForm, 1> offsets;
  /// What must stay the same over a run: the terms of those, and where it stops.
  Values inputs;

private:
  /// Takes on the walk of a remainder, a minimum or a maximum, if that has one.
  bool follow(mlir::Operation* op, mlir::Value variable);
  void addOffset(const LinearForm& offset);
};

/// Whether neighbouring values of the variable touch neighbouring elements.
bool runsAlong(const tile::Access& access, mlir::Value variable);

/// The constant that a shift divides by, or that a mask leaves the remainder of; 0 if there is none.
int64_t radixOfBits(mlir::Operation* op);

} // namespace tlc
