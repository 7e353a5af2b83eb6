// AMD's matrix instructions, all of 16 x 16. Layouts are those of AMD's matrix instruction calculator.
#include "dialects/target/Instructions.h"

namespace tlc::instructions {
namespace {

using Names = std::vector<llvm::StringRef>;

/// Lanes count through the 16 rows, then through `groups` runs of `run` columns.
tile::Layout runs(int64_t run, int64_t groups) {
  return {tile::normalize({{run, kColumn, 1}}), {{16, kRow, 1}, {groups, kColumn, run}}};
}

/// A and B have one layout, so they can change places. Each lane then holds a part of one row of the result,
/// not of one column: it stores vectors, reduces rows with few shuffles, and can often feed the next product
/// as it is.
MatrixInstruction swapped(llvm::StringRef family, const Names& types, llvm::StringRef sums,
                          const tile::Layout& operand, const tile::Layout& result) {
  MatrixInstruction instruction = row(family, types, sums, operand, operand, result);
  instruction.swapsOperands = true;
  return instruction;
}

// Both halves of the wave hold all of A and B, and alternate columns of the result.
MatrixInstruction rdna3Wmma(const Names& types, llvm::StringRef sums, int64_t k = 16) {
  return swapped("wmma", types, sums, {{{k, kColumn, 1}}, {{16, kRow, 1}, {2}}},
                 {{{8, kColumn, 2}}, {{16, kRow, 1}, {2, kColumn, 1}}});
}

// AMD numbers 16-bit operands in runs of 4, but any order of K that A and B share gives the same sum.
MatrixInstruction rdna4Wmma(const Names& types, llvm::StringRef sums) {
  return swapped("wmma", types, sums, runs(8, 2), runs(8, 2));
}

/// A lane holds `count` runs of an operand, each after those of all other lanes.
MatrixInstruction mfma(const Names& types, llvm::StringRef sums, int64_t run, int64_t count = 1) {
  tile::Layout operand = runs(run, 4);
  operand.registers = tile::normalize({{run, kColumn, 1}, {count, kColumn, 4 * run}});
  return swapped("mfma", types, sums, operand, runs(4, 4));
}

/// Each quarter of the wave holds the scales of one block, whichever elements it holds.
MatrixInstruction scaledMfma(const BlockFormat& format, MatrixInstruction bytes) {
  const tile::Digits lanes = runs(1, 4).threads;
  return scaled(std::move(bytes), format, lanes, lanes);
}

} // namespace

Rows rdna3() {
  return {rdna3Wmma({"float16"}, "float32"), rdna3Wmma({"bfloat16"}, "float32"),
          nibbles(rdna3Wmma({"int8"}, "int32", 8)), rdna3Wmma({"int8", "uint8"}, "int32")};
}

Rows rdna4() {
  return {rdna4Wmma({"float16"}, "float32"), rdna4Wmma({"bfloat16"}, "float32"),
          nibbles(rdna4Wmma({"int8"}, "int32")), rdna4Wmma({"int8", "uint8"}, "int32"),
          rdna4Wmma({"float8_e4m3fn", "float8_e5m2"}, "float32")};
}

Rows cdna2() {
  return {mfma({"float16"}, "float32", 4), mfma({"bfloat16"}, "float32", 4), mfma({"float32"}, "float32", 1),
          mfma({"int8"}, "int32", 4)};
}

Rows cdna3() {
  return {mfma({"float16"}, "float32", 4), mfma({"bfloat16"}, "float32", 4), mfma({"float32"}, "float32", 1),
          mfma({"int8"}, "int32", 8), mfma({"float8_e4m3fnuz", "float8_e5m2fnuz"}, "float32", 8)};
}

// The deeper shapes have twice the rate, and CDNA3's serve a short K. AMD numbers 16-bit operands in runs of
// 8, but in two runs of 4 a result can feed the next product as it is.
Rows cdna4() {
  const Names quarters = {"float8_e4m3fn", "float8_e5m2"};
  return {mfma({"float16"}, "float32", 4, 2),
          mfma({"float16"}, "float32", 4),
          mfma({"bfloat16"}, "float32", 4, 2),
          mfma({"bfloat16"}, "float32", 4),
          mfma({"float32"}, "float32", 1),
          mfma({"int8"}, "int32", 16),
          mfma({"int8"}, "int32", 8),
          mfma(quarters, "float32", 16, 2),
          mfma(quarters, "float32", 8),
          scaledMfma(kMxfp4, mfma(quarters, "float32", 16)),
          scaledMfma(kMxfp8, mfma(quarters, "float32", 16, 2))};
}

} // namespace tlc::instructions
