// The printer on ops that only a pass, and no source text, can make.
#include "compiler/emit/Emit.h"
#include "dialects/simt/Simt.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

namespace tlc::emit {
namespace {

using testing::HasSubstr;

/// The source of a kernel with this body, or else the errors.
std::string print(const std::string& body) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<tile::TileDialect, simt::SimtDialect>();
  std::string errors;
  context.getDiagEngine().registerHandler([&](mlir::Diagnostic& diagnostic) { errors += diagnostic.str(); });
  const auto module = mlir::parseSourceString<mlir::ModuleOp>(R"(
tile.program "p" {
  %one = arith.constant 1 : index
  %x_ = tile.scalar "x" : f32
  %y_ = tile.scalar "y" : f32
  %a_ = tile.scalar "a" : i32
  %b_ = tile.scalar "b" : i32
  simt.kernel "p" blocks %one inputs(%x_, %y_, %a_, %b_ : f32, f32, i32, i32)
      attributes {threads = 32, shared_bytes = 0, resident_blocks = 1, shared_buffers = []} {
  ^bb0(%x: f32, %y: f32, %a: i32, %b: i32):
    %true = arith.constant true
    %t = simt.registers "t"[1] : !simt.ptr<i1>
)" + body + "}}",
                                                              &context);
  if (!module)
    return errors;
  const mlir::FailureOr<std::string> source = printSource(*module.get().getOps<tile::ProgramOp>().begin());
  return source.value_or(errors);
}

TEST(Print, AnUnorderedComparisonNegatesItsOpposite) {
  for (const auto& [op, code] : {std::pair{"cmpf uno, %x, %y : f32", "tlc::unordered(x, y)"},
                                 {"cmpf ord, %x, %y : f32", "!tlc::unordered(x, y)"},
                                 {"cmpf ueq, %x, %y : f32", "!tlc::less_or_greater(x, y)"},
                                 {"cmpf uge, %x, %y : f32", "!(x < y)"},
                                 {"cmpf ugt, %x, %y : f32", "!(x <= y)"},
                                 {"cmpf ule, %x, %y : f32", "!(x > y)"},
                                 {"cmpf true, %x, %y : f32", "true"},
                                 {"cmpf false, %x, %y : f32", "false"},
                                 {"cmpi ule, %a, %b : i32", "u32(a) <= u32(b)"}})
    EXPECT_THAT(print(fmt::format("%c = arith.{}\nsimt.set %t[%a : i32] = %c : !simt.ptr<i1>, i1", op)),
                HasSubstr(fmt::format("t = {};", code)));
}

TEST(Print, ARefusalLeavesEveryKindOfRegion) {
  for (const char* region : {"scf.for %i = %a to %b step %a : i32 {{ {} }}", "scf.if %true {{ {} }}",
                             "scf.if %true {{}} else {{ {} }}",
                             "scf.while : () -> () {{ {} scf.condition(%true) }} do {{ scf.yield }}",
                             "scf.while : () -> () {{ scf.condition(%true) }} do {{ {} scf.yield }}"}) {
    const std::string op = "%low, %high = arith.mului_extended %a, %b : i32\n";
    EXPECT_EQ(print(fmt::format(fmt::runtime(region), op)),
              "'arith.mului_extended' has no form in device code");
  }
}

} // namespace
} // namespace tlc::emit
