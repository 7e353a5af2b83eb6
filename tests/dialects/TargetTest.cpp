// Every row of the target tables agrees with itself, and the scaled ones with CuTe and Triton. The simulator
// holds the layouts to the vendors' manuals.
#include "dialects/target/Target.h"

#include "tests/simulator/Recorded.h"

#include "llvm/Support/FormatVariadic.h"

#include <gmock/gmock.h>

#include <fstream>

namespace tlc {
namespace {

void expectExactly(const tile::Layout& layout, int64_t rows, int64_t columns, int threads) {
  EXPECT_TRUE(layout.covers({rows, columns}));
  EXPECT_EQ(layout.cover(0), rows);
  EXPECT_EQ(layout.cover(1), columns);
  EXPECT_EQ(layout.threadCount(), threads);
}

class EachTarget : public testing::TestWithParam<size_t> {
protected:
  static const Target& target() { return allTargets()[GetParam()]; }
};

TEST_P(EachTarget, IsFoundByItsName) {
  EXPECT_EQ(findTarget(target().name), &target());
  EXPECT_EQ(target().name.starts_with("sm_"), target().vendor == Vendor::Nvidia);
  for (const MatrixInstruction& row : target().instructions)
    EXPECT_EQ(target().findInstruction(row.name), &row) << row.name;
}

TEST_P(EachTarget, HasRoomForABlock) {
  EXPECT_THAT(target().waveSize, testing::AnyOf(32, 64));
  EXPECT_GT(target().multiprocessors, 0);
  EXPECT_GE(target().sharedBytesPerBlock, 48 * 1024);
  EXPECT_LE(target().sharedBytesPerBlock, target().sharedBytesPerMultiprocessor);
  EXPECT_GE(target().registersPerThread, 255);
  EXPECT_LE(target().registersPerThread * 256, target().registersPerMultiprocessor);
}

TEST_P(EachTarget, HasWhatItsInstructionsNeed) {
  ASSERT_FALSE(target().instructions.empty());
  for (const MatrixInstruction& row : target().instructions) {
    SCOPED_TRACE(row.name);
    EXPECT_EQ(row.threads, row.asynchronous ? 4 * target().waveSize : target().waveSize);
    // Fences are injected only on targets with TMA.
    EXPECT_TRUE(!row.asynchronous || target().hasBulkCopy);
    EXPECT_FALSE(row.isUntried && row.isSparse) << "the self-check has no sparse product";
    EXPECT_TRUE(!row.usesTmem || (row.asynchronous && target().tmemColumns > 0));
    EXPECT_TRUE(!row.needsKMajor || row.asynchronous);
  }
}

TEST_P(EachTarget, NamesItsInstructionsByShapeAndTypes) {
  for (const MatrixInstruction& row : target().instructions) {
    ASSERT_FALSE(row.operandTypes.empty()) << row.name;
    const std::string columns = row.maxN > row.n ? "" : "n" + std::to_string(row.n / row.parts);
    // A scaled one ends with the name of its format.
    const std::string operands = row.scaleBlock == 0    ? row.operandTypes.front().str()
                                 : row.scaleBlock == 16 ? "nvfp4"
                                 : row.takesNibbles     ? "mxfp4"
                                                        : "mxfp8";
    EXPECT_EQ(row.name, llvm::formatv("{0}{1}.m{2}{3}k{4}.{5}.{6}", row.family, row.isSparse ? ".sp" : "",
                                      row.m / row.parts, columns, row.takesNibbles ? 2 * row.k : row.k,
                                      row.accumulatorType, operands)
                            .str());
  }
}

TEST_P(EachTarget, HasLayoutsThatFillTheShapes) {
  for (const MatrixInstruction& row : target().instructions) {
    SCOPED_TRACE(row.name);
    expectExactly(row.a, row.m, row.isSparse ? row.k / 2 : row.k, row.threads);
    if (!row.asynchronous)
      expectExactly(row.b, row.k, row.n, row.threads);
    if (row.isSparse)
      expectExactly(row.metadata, row.m, row.k / 16, row.threads);
    // A wide instruction repeats its accumulator's layout.
    expectExactly(row.d, row.m, row.asynchronous ? row.d.cover(1) : row.n, row.threads);
    EXPECT_EQ(row.n % row.d.cover(1), 0);
    EXPECT_EQ(row.maxN % row.n, 0);
    EXPECT_FALSE(row.d.hasReplicas());
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, EachTarget, testing::Range<size_t>(0, allTargets().size()),
                         [](const auto& test) { return allTargets()[test.param].name.str(); });

/// With `nibblesAlong`, each of the layout's bytes is two elements along that dimension.
test::Table cellsOf(const tile::Layout& layout, int nibblesAlong = -1) {
  test::Table table(layout.threadCount());
  for (int64_t thread = 0; thread < layout.threadCount(); ++thread)
    for (int64_t slot = 0; slot < layout.registerCount(); ++slot)
      for (int half = 0; half < (nibblesAlong < 0 ? 1 : 2); ++half) {
        const auto along = [&](int dimension) {
          const int64_t at = tile::coordinatesOf(layout.threads, thread, 2)[dimension] +
                             tile::coordinatesOf(layout.registers, slot, 2)[dimension];
          return static_cast<int>(dimension == nibblesAlong ? 2 * at + half : at);
        };
        table[thread].push_back({along(0), along(1)});
      }
  return table;
}

TEST(Targets, HaveTheScaledLayoutsThatWereRecorded) {
  std::ifstream file(TLC_SOURCE_DIR "/tests/simulator/kernels/scaled_layouts.txt");
  const std::string text(std::istreambuf_iterator<char>(file), {});
  int count = 0;
  for (const char* name : {"sm_120f", "gfx950"})
    for (const MatrixInstruction& row : findTarget(name)->instructions) {
      if (row.scaleBlock == 0)
        continue;
      SCOPED_TRACE(row.name);
      ++count;
      const auto recorded = [&](char matrix) {
        return test::recordedTable(text, row.family.str() + "_" + row.name.substr(row.name.rfind('.') + 1),
                                   matrix);
      };
      EXPECT_EQ(cellsOf(row.a, row.takesNibbles ? 1 : -1), recorded('A'));
      EXPECT_EQ(cellsOf(row.b, row.takesNibbles ? 0 : -1), recorded('B'));
      EXPECT_EQ(cellsOf(row.swapsOperands ? row.d.transposed() : row.d), recorded('D'));
      EXPECT_EQ(cellsOf(row.scaleA), recorded('a'));
      EXPECT_EQ(cellsOf(row.scaleB), recorded('b'));
    }
  EXPECT_EQ(count, 5);
}

TEST(Targets, DoNotFindAnUnknownName) {
  EXPECT_EQ(findTarget("sm_9"), nullptr);
  EXPECT_EQ(allTargets().front().findInstruction("mma"), nullptr);
}

} // namespace
} // namespace tlc
