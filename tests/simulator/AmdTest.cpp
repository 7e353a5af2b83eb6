// AMD's waves and matrix instructions, held to the tables of AMD's own calculator.
#include "runtime/simulator/products/MmaForms.h"
#include "tests/simulator/Recorded.h"
#include "tests/simulator/Trial.h"

#include <fmt/core.h>

namespace tlc::test {
namespace {

using simulator::Cell;
using simulator::MatrixType;
using testing::HasSubstr;
using enum MatrixType;

Table tableOf(const std::string& name, char matrix) {
  return recordedTable(Trial::read("amd_layouts.txt"), name, matrix);
}

struct Instruction {
  std::string target;
  int k;
  simulator::MatrixTypes types;
  std::string table;

  int lanes() const { return target.starts_with("gfx9") ? 64 : 32; }
};

const std::vector<Instruction> kTabulated = {{"gfx1100", 16, {F32, F16, F16}, "rdna3"},
                                             {"gfx1100", 16, {F32, BF16, BF16}, "rdna3"},
                                             {"gfx1100", 16, {I32, I8, U8}, "rdna3"},
                                             {"gfx1100", 16, {I32, I4, U4}, "rdna3"},
                                             {"gfx1200", 16, {F32, F16, F16}, "rdna4_16"},
                                             {"gfx1200", 16, {F32, BF16, BF16}, "rdna4_16"},
                                             {"gfx1200", 16, {I32, U8, I8}, "rdna4_8"},
                                             {"gfx1200", 32, {I32, U4, I4}, "rdna4_4"},
                                             {"gfx1200", 16, {F32, E4M3, E5M2}, "rdna4_8"},
                                             {"gfx942", 16, {F32, F16, F16}, "cdna3_16"},
                                             {"gfx942", 16, {F32, BF16, BF16}, "cdna3_16"},
                                             {"gfx942", 32, {I32, I8, I8}, "cdna3_8"},
                                             {"gfx942", 32, {F32, E5M2Fnuz, E4M3Fnuz}, "cdna3_8"},
                                             // These have four elements of K in each lane too.
                                             {"gfx90a", 16, {F32, F16, F16}, "cdna3_16"},
                                             {"gfx90a", 16, {F32, BF16, BF16}, "cdna3_16"},
                                             {"gfx90a", 16, {I32, I8, I8}, "cdna3_16"}};

/// The elements of all lanes, one lane after another.
template <class ValueAt>
std::vector<float> distribute(const Table& table, ValueAt valueAt) {
  std::vector<float> registers;
  for (const std::vector<Cell>& cells : table)
    for (const Cell cell : cells)
      registers.push_back(valueAt(cell.row, cell.column));
  return registers;
}

Trial trialOf(const Instruction& instruction, std::vector<float>& a, std::vector<float>& b,
              std::vector<float>& d) {
  const int lanes = instruction.lanes();
  const auto [sums, left, right] = instruction.types;
  Trial trial(Trial::read("operands.cu") + fmt::format(R"(template <class T, int count> struct Registers {{
        alignas(16) T values[count];
        Registers(const f32* all) {{
          for (int i = 0; i < count; ++i) set_element(values, i, load_global(1, all + thread_id() * count + i));
        }}
      }};
      TLC_KERNEL(test, 64, 1)(const f32* a, const f32* b, f32* d) {{
        Registers<{0}, {3}> sums(d);
        dense_mma<16, 16, {5}>(2, sums.values, Registers<{1}, {4}>(a).values, Registers<{2}, {4}>(b).values);
        for (int i = 0; i < {3}; ++i) store_global(3, d + thread_id() * {3} + i, convert<f32>(sums.values[i]));
      }})",
                                                       nameOf(sums), nameOf(left), nameOf(right),
                                                       d.size() / lanes, a.size() / lanes, instruction.k),
              lanes);
  trial.target = instruction.target;
  return trial.pointer("a", a).pointer("b", b).pointer("d", d);
}

void expectExactProduct(const Instruction& instruction, const Table& left, const Table& right,
                        const Table& sums) {
  const std::vector<Half> numbers = smallIntegers(3 * 32 * 32, 5);
  const auto matrix = [&](int index, MatrixType type) {
    return [=, &numbers](int row, int column) {
      return float(numbers[(index * 32 + row) * 32 + column]) + (type == U8   ? 200.0F
                                                                 : type == U4 ? 10.0F
                                                                              : 0.0F);
    };
  };
  const auto aAt = matrix(0, instruction.types.a), bAt = matrix(1, instruction.types.b), cAt = matrix(2, F32);
  std::vector<float> a = distribute(left, aAt), b = distribute(right, bAt), d = distribute(sums, cAt);
  trialOf(instruction, a, b, d).run(kSanitize);
  const auto productAt = [&](int row, int column) {
    float sum = cAt(row, column);
    for (int k = 0; k < instruction.k; ++k)
      sum += aAt(row, k) * bAt(k, column);
    return sum;
  };
  EXPECT_EQ(d, distribute(sums, productAt)) << instruction.target << ", " << nameOf(instruction.types.a);
}

TEST(Amd, EveryCellIsWhereTheCalculatorPutsIt) {
  for (const Instruction& instruction : kTabulated) {
    SCOPED_TRACE(instruction.target + ", " + nameOf(instruction.types.a));
    const auto* form =
        findMmaForm(simulator::Architecture(instruction.target), {16, 16, instruction.k, instruction.types});
    ASSERT_NE(form, nullptr);
    EXPECT_EQ(cellsOf(form->a, instruction.lanes()), tableOf(instruction.table, 'A'));
    EXPECT_EQ(cellsOf(form->b, instruction.lanes()), tableOf(instruction.table, 'B'));
    EXPECT_EQ(cellsOf(form->d, instruction.lanes()), tableOf(instruction.table, 'D'));
  }
}

TEST(Amd, EachInstructionMultiplies) {
  for (const Instruction& instruction : kTabulated)
    expectExactProduct(instruction, tableOf(instruction.table, 'A'), tableOf(instruction.table, 'B'),
                       tableOf(instruction.table, 'D'));
}

TEST(Amd, FloatMfmaKeepsAllItsBits) {
  for (const char* target : {"gfx90a", "gfx942"}) {
    // Lane l has A[l % 16, l / 16] and B[l / 16, l % 16], and from row 4 * (l / 16) on of column l % 16 of D.
    std::vector<float> a(64), b(64), d(256), expected(256);
    a[2 * 16 + 6] = 1 + 0x1p-20F;
    b[2 * 16 + 9] = 2;
    b[3 * 16 + 1] = 3;
    expected[(16 + 9) * 4 + 2] = 2 + 0x1p-19F;
    trialOf({target, 4, {F32, F32, F32}}, a, b, d).run(kSanitize);
    EXPECT_EQ(d, expected);
  }
}

TEST(Amd, TheHalvesOfAnRdna3WaveMustAgree) {
  std::vector<float> a(32 * 16), b(32 * 16), d(32 * 8);
  b[21 * 16 + 15] = 1;
  EXPECT_THAT(trialOf(kTabulated[0], a, b, d).failure(),
              HasSubstr("threads 5 and 21 must give this WMMA the same"));
}

TEST(Amd, ACdnaWaveHas64Lanes) {
  std::vector<int> out(128);
  Trial trial = Trial::of(R"(store_shared<int>(1, 4 * t, t);
      sync_warp(2);
      const int neighbour = load_shared<int>(3, 4 * (t ^ 33));
      store_global(4, out + t, shuffle_xor<32>(4, neighbour) + 1000 * uniform(t));)",
                          128, out);
  trial.target = "gfx942";
  trial.run(kSanitize);
  for (int t = 0; t < 128; ++t)
    EXPECT_EQ(out[t], (t ^ 1) + t / 64 * 64000);
  trial.target = "gfx1200";
  EXPECT_THAT(trial.failure(), HasSubstr("a warp of gfx1200 has no lane"));
}

} // namespace
} // namespace tlc::test
