// The models of block-scaled instructions and of CDNA4's, held to the numbers of CuTe and Triton.
#include "runtime/simulator/products/MmaForms.h"
#include "tests/simulator/Recorded.h"
#include "tests/simulator/Trial.h"

#include <cmath>

namespace tlc::test {
namespace {

using simulator::Cell;
using simulator::MatrixType;
using enum MatrixType;

struct Recorded {
  std::string target;
  std::string table;
  simulator::MmaOperands operands;
};

simulator::MmaOperands shape(int n, int k, simulator::MatrixTypes types, int block = 0,
                             MatrixType scaleType = E8M0) {
  return {.m = 16, .n = n, .k = k, .types = types, .scaleBlock = block, .scaleType = scaleType};
}

const std::vector<Recorded> kRecorded = {{"sm_120f", "mma_mxfp8", shape(8, 32, {F32, E4M3, E5M2}, 32)},
                                         {"sm_120f", "mma_mxfp4", shape(8, 64, {F32, E2M1, E2M1}, 32)},
                                         {"sm_120f", "mma_nvfp4", shape(8, 64, {F32, E2M1, E2M1}, 16, UE4M3)},
                                         {"gfx950", "mfma_mxfp8", shape(16, 128, {F32, E5M2, E4M3}, 32)},
                                         {"gfx950", "mfma_mxfp8", shape(16, 128, {F32, E4M3, E4M3})},
                                         {"gfx950", "mfma_mxfp4", shape(16, 128, {F32, E2M1, E2M1}, 32)},
                                         {"gfx950", "mfma_16", shape(16, 32, {F32, F16, F16})},
                                         {"gfx950", "mfma_16", shape(16, 32, {F32, BF16, BF16})},
                                         {"gfx950", "mfma_8", shape(16, 64, {I32, I8, I8})}};

Table tableOf(const Recorded& recorded, char matrix) {
  return recordedTable(Trial::read("scaled_layouts.txt"), recorded.table, matrix);
}

TEST(Scaled, EveryElementAndScaleIsWhereItWasRecorded) {
  for (const Recorded& recorded : kRecorded) {
    SCOPED_TRACE(recorded.table);
    const simulator::Architecture architecture(recorded.target);
    const auto* form = findMmaForm(architecture, recorded.operands);
    ASSERT_NE(form, nullptr);
    EXPECT_EQ(cellsOf(form->a, architecture.waveSize()), tableOf(recorded, 'A'));
    EXPECT_EQ(cellsOf(form->b, architecture.waveSize()), tableOf(recorded, 'B'));
    EXPECT_EQ(cellsOf(form->d, architecture.waveSize()), tableOf(recorded, 'D'));
    if (form->scaling.block == 0)
      continue;
    for (const auto& [matrix, lines, sourceOf] :
         {std::tuple('a', form->m, form->scaling.ofA), {'b', form->n, form->scaling.ofB}}) {
      const Table table = tableOf(recorded, matrix);
      for (int line = 0; line < lines; ++line)
        for (int block = 0; block < form->k / form->scaling.block; ++block) {
          const auto [lane, byte] = sourceOf(line, block);
          EXPECT_EQ(table.at(lane).at(byte), (Cell{line, block}));
        }
    }
  }
}

TEST(Scaled, OtherTargetsLackThem) {
  for (const char* target : {"sm_90a", "sm_100f", "sm_120", "gfx942"})
    for (const Recorded& recorded : kRecorded)
      EXPECT_EQ(findMmaForm(simulator::Architecture(target), recorded.operands), nullptr)
          << target << " " << recorded.table;
}

TEST(Scaled, CodesMeanWhatOcpSays) {
  const auto decode = [](MatrixType type, std::uint8_t byte, int index = 0) {
    return readElement(type, &byte, index);
  };
  EXPECT_EQ(decode(E2M1, 0xd1), 0.5);
  EXPECT_EQ(decode(E2M1, 0xd1, 1), -3);
  EXPECT_EQ(decode(E8M0, 0), 0x1p-127);
  EXPECT_EQ(decode(E8M0, 128), 2);
  EXPECT_EQ(decode(UE4M3, 0x39), 1.125);
  EXPECT_TRUE(std::isnan(decode(E8M0, 0xff)));
  EXPECT_TRUE(std::isnan(decode(UE4M3, 0xb9)));
}

} // namespace
} // namespace tlc::test
