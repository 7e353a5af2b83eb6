// From a loop's timeline in the IR to the public data, and on to its drawing.
#include "compiler/DescribeTiming.h"
#include "tools/tlc/Html.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"

#include <gmock/gmock.h>

namespace tlc {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kSource =
    "for k in T.Pipelined(9):\n  T.copy(A, a)\n  T.gemm(a, b, c) # </title><script>\n";

constexpr const char* kProgram = R"(
#timeline = {cycles = 500, steps = 2, bound = "matrix", spans = [
  {track = "matrix", at = loc("<k>.py":3:3), begin = 0, end = 500},
  {track = "matrix", at = loc("<k>.py":3:3), begin = 500, end = 1000},
  {track = "loads", at = loc("<k>.py":2:3), begin = 0, end = 700},
  {track = "loads", at = loc("<k>.py":2:3), begin = 500, end = 1000},
  {track = "<b>", at = loc(unknown), begin = 250, end = 250}]}
tile.program "p" {
  %1 = arith.constant 1 : index
  %9 = arith.constant 9 : index
  tile.kernel grid(%1) threads 128 {
  ^bb0(%block: index):
    scf.for %tile = %1 to %9 step %1 {
      scf.for %k = %1 to %9 step %1 {} {tile.timeline = #timeline} loc("<k>.py":1:1)
      scf.for %k = %1 to %9 step %1 {} {tile.timeline = #timeline} loc("<k>.py":1:1)
    }
  }
})";

std::vector<LoopSchedule> schedules() {
  mlir::MLIRContext context;
  context.loadDialect<tile::TileDialect>();
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(kSource, "<k>.py"), {});
  auto module = mlir::parseSourceString<mlir::ModuleOp>(kProgram, &context);
  return compiler::describeSchedules(*module->getOps<tile::ProgramOp>().begin(),
                                     compiler::SourceLines(sources));
}

TEST(Schedules, ARepeatedLoopIsDescribedOnce) {
  EXPECT_THAT(schedules(), ElementsAre(FieldsAre(FieldsAre("<k>.py", 1, 1, "for k in T.Pipelined(9):"), 500,
                                                 2, "matrix", testing::SizeIs(5))));
  EXPECT_THAT(schedules().at(0).spans.at(2),
              FieldsAre("loads", FieldsAre("<k>.py", 2, 3, "  T.copy(A, a)"), 0, 700));
}

TEST(Schedules, OnlySpansThatOverlapGetRowsOfTheirOwn) {
  const std::string html = command::drawSchedules(schedules());
  for (const char* box : {R"(x="130.0" y="26" width="700.0")", R"(x="630.0" y="50" width="500.0")",
                          R"(x="130.0" y="74" width="500.0")", R"(x="630.0" y="74" width="500.0")"})
    EXPECT_THAT(html, HasSubstr(box));
  EXPECT_THAT(html, HasSubstr("500 cycles an iteration, bound by <b>matrix</b>"));
}

TEST(Schedules, TextIsEscaped) {
  const std::string html = command::drawSchedules(schedules());
  EXPECT_THAT(html, HasSubstr("&lt;k&gt;.py:3: T.gemm(a, b, c) # &lt;/title&gt;&lt;script&gt;"));
  EXPECT_THAT(html, HasSubstr(">&lt;b&gt;</text>"));
  EXPECT_THAT(html, Not(HasSubstr("<script")));
  EXPECT_THAT(html, Not(HasSubstr("<k>")));
}

} // namespace
} // namespace tlc
