// The rows that targets choose their matrix instructions from. Each list is best first.
#pragma once

#include "dialects/target/Target.h"

namespace tlc::instructions {

using Rows = std::vector<MatrixInstruction>;

Rows volta();
Rows turing();
Rows ampere();
Rows ada();
Rows blackwell();
Rows hopper();

Rows rdna3();
Rows rdna4();
Rows cdna2();
Rows cdna3();
Rows cdna4();

inline constexpr int kRow = 0;
inline constexpr int kColumn = 1;

/// The shape follows from the layouts. `b` is given over (n, k), so that it reads like `a`.
MatrixInstruction row(llvm::StringRef family, std::vector<llvm::StringRef> operandTypes,
                      llvm::StringRef accumulatorType, const tile::Layout& a, const tile::Layout& b,
                      const tile::Layout& d);

/// The 4-bit instruction whose registers are, byte for byte, those of an 8-bit one.
MatrixInstruction nibbles(MatrixInstruction bytes);

/// The same rows, marked as never having run on hardware.
Rows untried(Rows rows);

} // namespace tlc::instructions
