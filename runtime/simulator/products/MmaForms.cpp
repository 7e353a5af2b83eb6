// From the PTX ISA's formulas for matrix fragments, and those of AMD's instruction set guides.
#include "runtime/simulator/products/MmaForms.h"

#include "llvm/ADT/STLExtras.h"

namespace tlc::simulator {
namespace {

using enum Generation;
using enum MatrixType;
using Types = std::vector<MatrixType>;
using Formula = llvm::function_ref<Cell(int lane, int element)>;

/// B, from a formula that gives (n, k).
Fragments transposed(int lanes, int elements, Formula cellOf) {
  return {lanes, elements, [&](int lane, int element) {
            const auto [n, k] = cellOf(lane, element);
            return Cell{k, n};
          }};
}

/// Lanes 4p to 4p + 3 and the four from 16 + 4p on run product p. The four products are stacked.
MmaForm quadPairs() {
  const auto pairOf = [](int lane) { return lane / 4 % 4; };
  const auto half = [](int lane) { return lane < 16 ? 0 : 4; };
  return {Volta,
          8,
          8,
          4,
          F32,
          {F16},
          {32, 4, [&](int lane, int i) { return Cell{8 * pairOf(lane) + half(lane) + lane % 4, i}; }},
          {32, 4, [&](int lane, int i) { return Cell{4 * pairOf(lane) + i, half(lane) + lane % 4}; }},
          {32, 8, [&](int lane, int i) {
             return Cell{8 * pairOf(lane) + half(lane) + (lane & 1) + (i & 2),
                         (i & 4) + (lane & 2) + (i & 1)};
           }}};
}

MmaForm mma(Generation generation, int m, int k, MatrixType sums, const Types& types, bool isSparse = false) {
  const int run = std::max(1, 32 / bitsOf(types[0]));
  const Fragments b = Fragments::inQuads(8, k, run);
  return {generation,
          m,
          8,
          k,
          sums,
          types,
          Fragments::inQuads(m, isSparse ? k / 2 : k, run),
          transposed(32, b.elements(), [&](int lane, int i) { return b.cellOf(lane, i); }),
          Fragments::inQuads(m, 8, 2),
          isSparse};
}

MmaForm sparseMma(Generation generation, int k, MatrixType sums, const Types& types) {
  return mma(generation, 16, k, sums, types, true);
}

/// With selectors of 0: a quad's first two lanes give the scales of its two rows, and its first those of its
/// column.
MmaForm scaledMma(int k, const Types& types, int block, MatrixType scaleType) {
  MmaForm form = mma(Blackwell12, 16, k, F32, types);
  form.scaling = {block, scaleType,
                  [](int row, int index) { return ScaleSource{4 * (row % 8) + row / 8, index}; },
                  [](int column, int index) { return ScaleSource{4 * column, index}; }};
  return form;
}

/// In all of AMD's, a lane has the row of A, and the column of B and D, that is its number modulo 16. The
/// formulas take the rest of its number and that of an element, and give the other coordinate.
MmaForm amd(Generation generation, int lanes, int k, MatrixType sums, const Types& types, int elements,
            llvm::function_ref<int(int, int)> depthOf, llvm::function_ref<int(int, int)> rowOf) {
  const auto operand = [&](int lane, int i) { return Cell{lane % 16, depthOf(lane / 16, i)}; };
  return {generation,
          16,
          16,
          k,
          sums,
          types,
          {lanes, elements, operand},
          transposed(lanes, elements, operand),
          {lanes, 256 / lanes, [&](int lane, int i) { return Cell{rowOf(lane / 16, i), lane % 16}; }}};
}

MmaForm rdna3Wmma(MatrixType sums, const Types& types) {
  return amd(
      Rdna3, 32, 16, sums, types, 16, [](int, int i) { return i; },
      [](int half, int i) { return 2 * i + half; });
}

/// The halves of the wave take turns with 64 bits of K.
MmaForm rdna4Wmma(MatrixType sums, const Types& types, int k = 16) {
  const int run = 64 / bitsOf(types[0]);
  return amd(
      Rdna4, 32, k, sums, types, k / 2, [&](int half, int i) { return (i / run * 2 + half) * run + i % run; },
      [](int half, int i) { return 8 * half + i; });
}

MmaForm mfma(Generation generation, int k, MatrixType sums, const Types& types) {
  return amd(
      generation, 64, k, sums, types, k / 4, [&](int quarter, int i) { return k / 4 * quarter + i; },
      [](int quarter, int i) { return 4 * quarter + i; });
}

/// CDNA4's deepest form. A lane has 32 elements: of 8-bit floats, 16 from each half of K.
MmaForm deepMfma(const Types& types) {
  const int run = 128 / bitsOf(types[0]);
  return amd(
      Cdna4, 64, 128, F32, types, 32,
      [&](int quarter, int i) { return run * quarter + i % run + 64 * (i / run); },
      [](int quarter, int i) { return 4 * quarter + i; });
}

MmaForm scaledMfma(const Types& types) {
  const auto source = [](int line, int index) { return ScaleSource{16 * index + line, 0}; };
  MmaForm form = deepMfma(types);
  form.scaling = {32, E8M0, source, source};
  return form;
}

std::vector<MmaForm> allForms() {
  return {quadPairs(),

          mma(Turing, 16, 8, F32, {F16}),
          mma(Turing, 16, 8, F16, {F16}),
          mma(Turing, 8, 16, I32, {I8, U8}),
          mma(Turing, 8, 32, I32, {I4, U4}),

          mma(Ampere, 16, 16, F32, {F16}),
          mma(Ampere, 16, 16, F16, {F16}),
          mma(Ampere, 16, 16, F32, {BF16}),
          mma(Ampere, 16, 8, F32, {F32}),
          mma(Ampere, 16, 32, I32, {I8, U8}),
          mma(Ampere, 16, 64, I32, {I4, U4}),
          mma(Ampere, 8, 4, F64, {F64}),
          sparseMma(Ampere, 32, F32, {F16}),
          sparseMma(Ampere, 32, F32, {BF16}),
          sparseMma(Ampere, 64, I32, {I8, U8}),

          mma(Ada, 16, 32, F32, {E4M3, E5M2}),
          sparseMma(Ada, 64, F32, {E4M3, E5M2}),

          scaledMma(32, {E4M3, E5M2}, 32, E8M0),
          scaledMma(64, {E2M1}, 32, E8M0),
          scaledMma(64, {E2M1}, 16, UE4M3),

          rdna3Wmma(F32, {F16}),
          rdna3Wmma(F32, {BF16}),
          rdna3Wmma(I32, {I8, U8}),
          rdna3Wmma(I32, {I4, U4}),

          rdna4Wmma(F32, {F16}),
          rdna4Wmma(F32, {BF16}),
          rdna4Wmma(I32, {I8, U8}),
          rdna4Wmma(I32, {I4, U4}, 32),
          rdna4Wmma(F32, {E4M3, E5M2}),

          mfma(Cdna2, 16, F32, {F16}),
          mfma(Cdna2, 16, F32, {BF16}),
          mfma(Cdna2, 4, F32, {F32}),
          mfma(Cdna2, 16, I32, {I8}),

          mfma(Cdna3, 16, F32, {F16}),
          mfma(Cdna3, 16, F32, {BF16}),
          mfma(Cdna3, 4, F32, {F32}),
          mfma(Cdna3, 32, I32, {I8}),
          mfma(Cdna3, 32, F32, {E4M3Fnuz, E5M2Fnuz}),

          mfma(Cdna4, 16, F32, {F16}),
          mfma(Cdna4, 32, F32, {F16}),
          mfma(Cdna4, 16, F32, {BF16}),
          mfma(Cdna4, 32, F32, {BF16}),
          mfma(Cdna4, 4, F32, {F32}),
          mfma(Cdna4, 32, I32, {I8}),
          mfma(Cdna4, 64, I32, {I8}),
          mfma(Cdna4, 32, F32, {E4M3, E5M2}),
          deepMfma({E4M3, E5M2}),
          scaledMfma({E4M3, E5M2}),
          scaledMfma({E2M1})};
}

} // namespace

const MmaForm* findMmaForm(const Architecture& architecture, const MmaOperands& operands) {
  static const std::vector<MmaForm> forms = allForms();
  const auto found = llvm::find_if(forms, [&](const MmaForm& form) {
    return form.m == operands.m && form.n == operands.n && form.k == operands.k &&
           form.sumType == operands.types.d && form.isSparse == (operands.metadata != nullptr) &&
           form.scaling.block == operands.scaleBlock && form.scaling.type == operands.scaleType &&
           llvm::is_contained(form.operandTypes, operands.types.a) &&
           llvm::is_contained(form.operandTypes, operands.types.b) && architecture.includes(form.generation);
  });
  return found == forms.end() ? nullptr : &*found;
}

} // namespace tlc::simulator
