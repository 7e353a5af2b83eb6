// NVIDIA's matrix instructions. Layouts are those of the PTX ISA's figures.
#include "dialects/target/Instructions.h"

#include "llvm/ADT/STLExtras.h"

#include <cstring>

namespace tlc::instructions {
namespace {

struct Types {
  std::vector<llvm::StringRef> operands;
  llvm::StringRef accumulator;
  int64_t perRegister = 0;
};

const Types kHalf = {{"float16"}, "float32", 2};
const Types kHalfSums = {{"float16"}, "float16", 2};
const Types kBrain = {{"bfloat16"}, "float32", 2};
const Types kTensorFloat = {{"tfloat32"}, "float32", 1};
const Types kDouble = {{"float64"}, "float64", 1};
const Types kByte = {{"int8", "uint8"}, "int32", 4};
const Types kQuarter = {{"float8_e4m3fn", "float8_e5m2"}, "float32", 4};

/// Blocks of 8 rows, in which four lanes share a row and each holds `run` neighbours.
tile::Layout blocks(int64_t run, int64_t down, int64_t across) {
  return {tile::normalize({{run, kColumn, 1}, {down, kRow, 8}, {across, kColumn, 4 * run}}),
          {{4, kColumn, run}, {8, kRow, 1}}};
}

MatrixInstruction mma(const Types& types, int64_t down = 2, int64_t across = 2) {
  return row("mma", types.operands, types.accumulator, blocks(types.perRegister, down, across),
             blocks(types.perRegister, 1, across), blocks(2, down, 1));
}

MatrixInstruction sparseMma(const Types& types) {
  MatrixInstruction instruction =
      row("mma", types.operands, types.accumulator, blocks(types.perRegister, 2, 2),
          blocks(types.perRegister, 1, 4), blocks(2, 2, 1));
  instruction.name.insert(3, ".sp");
  instruction.isSparse = true;
  instruction.metadata = types.perRegister == 2
                             ? tile::Layout{{{2, kRow, 8}}, {{2, kColumn, 1}, {2}, {8, kRow, 1}}}
                             : tile::Layout{{{2, kColumn, 1}}, {{2, kRow, 8}, {2, kColumn, 2}, {8, kRow, 1}}};
  return instruction;
}

/// The instruction reads the scales of a quad's two rows from its first two lanes, and those of its column
/// from the first. The other lanes hold copies.
MatrixInstruction scaledMma(const BlockFormat& format) {
  return scaled(mma(kQuarter), format, {{2, kRow, 8}, {2}, {8, kRow, 1}}, {{4}, {8, kRow, 1}});
}

/// Four warps, each with the registers of the mma, one below the other.
MatrixInstruction wgmma(MatrixInstruction instruction) {
  instruction.needsKMajor = instruction.a.runLength(kColumn) != 2;
  instruction.name.replace(instruction.name.find("m16n8"), 5, "m64").insert(0, "wg");
  instruction.family = "wgmma";
  instruction.m = 64;
  instruction.maxN = 256;
  instruction.threads = 128;
  instruction.asynchronous = true;
  if (instruction.accumulatorType == "int32") // Past 24 columns, the integer forms exist only in steps of 16.
    instruction.n = 16;
  for (tile::Layout* layout : {&instruction.a, &instruction.d, &instruction.metadata})
    layout->threads.push_back({4, kRow, 16});
  instruction.b = {};
  return instruction;
}

/// Warp w reaches rows 32w to 32w + 31 of tensor memory, and holds them as two mma, one below the other.
MatrixInstruction tcgen05(const Types& types) {
  MatrixInstruction instruction = mma(types);
  instruction.name.replace(0, std::strlen("mma.m16n8"), "tcgen05.m128");
  instruction.family = "tcgen05";
  instruction.m = instruction.threads = 128;
  instruction.n = 16;
  instruction.maxN = 256;
  instruction.asynchronous = instruction.usesTmem = instruction.isUntried = true;
  instruction.needsKMajor = types.perRegister != 2;
  for (tile::Layout* layout : {&instruction.a, &instruction.d}) {
    layout->registers.push_back({2, kRow, 16});
    layout->threads.push_back({4, kRow, 32});
  }
  instruction.b = {};
  return instruction;
}

/// Each warp stores all the scales, in its own lanes: lane l those of rows l, l + 32 and so on.
MatrixInstruction scaledTcgen05(const BlockFormat& format) {
  const tile::Digits threads = {{32, kRow, 1}, {4}};
  MatrixInstruction instruction = scaled(tcgen05(kQuarter), format, threads, threads);
  instruction.name.erase(instruction.name.find("n16"), 3);
  return instruction;
}

} // namespace

// Each quad pair runs an m8n8k4 of its own; the four are arranged two by two.
Rows volta() {
  MatrixInstruction instruction =
      row("mma", {"float16"}, "float32", {{{4, kColumn, 1}}, {{4, kRow, 1}, {2, kRow, 8}, {2}, {2, kRow, 4}}},
          {{{4, kColumn, 1}}, {{4, kRow, 1}, {2}, {2, kRow, 8}, {2, kRow, 4}}},
          {{{2, kColumn, 1}, {2, kRow, 2}, {2, kColumn, 4}},
           {{2, kRow, 1}, {2, kColumn, 2}, {2, kRow, 8}, {2, kColumn, 8}, {2, kRow, 4}}});
  instruction.name = "mma.m8n8k4.float32.float16";
  instruction.parts = 2;
  return {instruction};
}

Rows turing() {
  return {mma(kHalf, 2, 1), mma(kHalfSums, 2, 1), nibbles(mma(kByte, 1, 1)), mma(kByte, 1, 1)};
}

Rows ampere() {
  return {mma(kHalf), mma(kHalfSums),     mma(kBrain),      mma(kTensorFloat), nibbles(mma(kByte)),
          mma(kByte), mma(kDouble, 1, 1), sparseMma(kHalf), sparseMma(kBrain), sparseMma(kByte)};
}

Rows ada() {
  Rows rows = ampere();
  rows.insert(rows.end(), {mma(kQuarter), sparseMma(kQuarter)});
  return rows;
}

// From Hopper on, 4-bit mma is emulated, at about a thirtieth of the 8-bit rate.
Rows blackwell() {
  Rows rows = ada();
  llvm::erase_if(rows, [](const MatrixInstruction& instruction) { return instruction.takesNibbles; });
  return rows;
}

Rows blackwell12() {
  Rows rows = blackwell();
  llvm::append_range(rows, untried({scaledMma(kMxfp4), scaledMma(kNvfp4), scaledMma(kMxfp8)}));
  return rows;
}

// Its family has no tcgen05 on integers.
Rows blackwell10() {
  Rows rows;
  for (const Types& types : {kHalf, kBrain, kTensorFloat, kQuarter})
    rows.push_back(tcgen05(types));
  for (const BlockFormat& format : {kMxfp4, kNvfp4, kMxfp8})
    rows.push_back(scaledTcgen05(format));
  llvm::append_range(rows, blackwell());
  return rows;
}

Rows hopper() {
  Rows rows;
  for (const Types& types : {kHalf, kHalfSums, kBrain, kTensorFloat, kByte, kQuarter})
    rows.push_back(wgmma(mma(types)));
  for (const Types& types : {kHalf, kBrain, kByte, kQuarter})
    rows.push_back(wgmma(sparseMma(types)));
  llvm::append_range(rows, blackwell());
  return rows;
}

} // namespace tlc::instructions
