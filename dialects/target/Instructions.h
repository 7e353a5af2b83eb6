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
Rows blackwell12();
Rows blackwell10();
Rows hopper();

Rows rdna3();
Rows rdna4();
Rows cdna2();
Rows cdna3();
Rows cdna4();

inline constexpr int kRow = 0;
inline constexpr int kColumn = 1;

struct BlockFormat {
  llvm::StringRef name;
  bool hasNibbles = false;
  llvm::StringRef scaleType;
  int block = 0;
};

inline constexpr BlockFormat kMxfp8{"mxfp8", false, "float8_e8m0fnu", 32};
inline constexpr BlockFormat kMxfp4{"mxfp4", true, "float8_e8m0fnu", 32};
inline constexpr BlockFormat kNvfp4{"nvfp4", true, "float8_e4m3fn", 16};

/// The shape follows from the layouts. `b` is given over (n, k), so that it reads like `a`.
MatrixInstruction row(llvm::StringRef family, std::vector<llvm::StringRef> operandTypes,
                      llvm::StringRef accumulatorType, const tile::Layout& a, const tile::Layout& b,
                      const tile::Layout& d);

/// The 4-bit instruction whose registers are, byte for byte, those of an 8-bit one.
MatrixInstruction nibbles(MatrixInstruction bytes);

/// The form of an 8-bit instruction that takes one of these formats with its block scales. The scales'
/// layouts have only their threads: a thread holds all the blocks of its row that those leave.
MatrixInstruction scaled(MatrixInstruction bytes, const BlockFormat& format, const tile::Digits& threadsOfA,
                         const tile::Digits& threadsOfB);

/// The same rows, marked as never having run on hardware.
Rows untried(Rows rows);

} // namespace tlc::instructions
