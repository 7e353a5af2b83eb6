// An order of K in which an accumulator's registers are an A operand as they stand.
//
// A product is the same in any order of K, if A and B have the same. Lane t of four holds columns 2t and
// 2t + 1 of an accumulator, and a tf32 instruction takes columns t and t + 4 from it. So the instruction is
// given the columns in the order 0, 2, 4, 6, 1, 3, 5, 7, and B's rows are stored in that order.
#pragma once

#include "dialects/target/Target.h"
#include "passes/support/Index.h"

namespace tlc::gemm {

class OrderOfK {
public:
  /// The instruction's layouts have powers of two as their extents.
  explicit OrderOfK(const MatrixInstruction& instruction);

  /// From the instruction's layout of A, over (M, K), to one in which the program's columns have that order.
  tile::Layout applyTo(const tile::Layout& layout) const;

  /// Where the instruction takes the program's column `k`.
  Index placeOf(Index k) const;
  /// The inverse.
  Index columnAt(Index place) const;

private:
  /// For each bit of the instruction's column, its stride in the program's.
  llvm::SmallVector<int64_t> strides_;
};

} // namespace tlc::gemm
