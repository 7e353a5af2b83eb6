// Signatures and launches, and the host's arithmetic against LLVM's arbitrary-precision integers.
#include "compiler/emit/Emit.h"
#include "dialects/simt/Simt.h"
#include "runtime/program/Expression.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

namespace tlc::emit {
namespace {

using llvm::APInt;
using testing::ElementsAre;
using testing::HasSubstr;

class Describe : public testing::Test {
protected:
  Describe() {
    context_.loadDialect<tile::TileDialect, simt::SimtDialect>();
    context_.getDiagEngine().registerHandler([this](mlir::Diagnostic& diagnostic) {
      llvm::raw_string_ostream(errors_) << diagnostic.getLocation() << ": " << diagnostic;
    });
  }

  tile::ProgramOp parse(const std::string& text) {
    module_ = mlir::parseSourceString<mlir::ModuleOp>(text, &context_);
    if (!module_)
      throw std::runtime_error(errors_);
    return *module_->getOps<tile::ProgramOp>().begin();
  }

  /// The size of a tensor, which `body` computes as %size.
  mlir::FailureOr<Expression> describeSize(const std::string& body) {
    const mlir::FailureOr<Signature> signature =
        describeSignature(parse("tile.program \"p\" {" + body +
                                "\n%t = tile.tensor output \"T\" [%size] : !tile.buffer<?xf32, global>}"));
    if (mlir::failed(signature))
      return mlir::failure();
    return signature->parameters.back().shape.front();
  }

  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  std::string errors_;
};

constexpr const char* kProgram = R"(
tile.program "scale" attributes {returns = ["Y"]} {
  %m = tile.size "M"
  %pitch = tile.size "pitch"
  %1 = arith.constant 1 : index
  %64 = arith.constant 64 : index
  %stride = tile.stride "Y"[0]
  %x = tile.tensor argument "X" [%m, %64] strides [%pitch, %1] {declares_strides, read}
      : !tile.buffer<?x64xf16, global>
  %seed = tile.scalar "seed" {is_unsigned} : i32
  %y = tile.tensor output "Y" [%m, %64] strides [%stride, %1] {written} : !tile.buffer<?x64xui8, global>
  %blocks = arith.ceildivsi %m, %64 : index
  %map = simt.tensor_map %x[%64, %m] strides [%pitch] box [64, 8] {element_bytes = 2, swizzle_bytes = 128}
      : !tile.buffer<?x64xf16, global>
  simt.kernel "scale" blocks %blocks
      inputs(%y, %seed, %stride, %map : !tile.buffer<?x64xui8, global>, i32, index, !simt.tensor_map)
      attributes {threads = 128, shared_bytes = 2048, resident_blocks = 1, persistent,
                  shared_buffers = [["tile", 1024, 512]]} {
  ^bb0(%a: !simt.ptr<ui8>, %b: i32, %c: index, %d: !simt.tensor_map):
  }
})";

TEST_F(Describe, Signature) {
  const Signature signature = describeSignature(parse(kProgram)).value();
  EXPECT_THAT(signature.sizes, ElementsAre("M", "pitch"));
  EXPECT_THAT(signature.results, ElementsAre(2));
  ASSERT_EQ(signature.parameters.size(), 3);

  const Parameter& input = signature.parameters[0];
  EXPECT_EQ(input.kind, Parameter::Kind::Tensor);
  EXPECT_THAT(runtime::spell(input.shape, signature), ElementsAre("M", "64"));
  EXPECT_THAT(runtime::spell(input.strides, signature), ElementsAre("pitch", "1"));
  EXPECT_TRUE(input.read && !input.written);

  EXPECT_EQ(signature.parameters[1].kind, Parameter::Kind::Scalar);
  EXPECT_EQ(signature.parameters[1].dtype, "uint32");

  const Parameter& output = signature.parameters[2];
  EXPECT_EQ(output.kind, Parameter::Kind::Output);
  EXPECT_EQ(output.dtype, "uint8");
  EXPECT_TRUE(output.strides.empty()) << "only declared strides belong to the signature";
}

TEST_F(Describe, Launch) {
  const tile::ProgramOp program = parse(kProgram);
  const Signature signature = describeSignature(program).value();
  const Launch launch = describeLaunches(program).value().at(0);
  EXPECT_EQ(launch.entry, "scale_kernel");
  EXPECT_EQ(runtime::spell(launch.blocks, signature), "ceildiv(M, 64)");
  EXPECT_THAT(std::tuple(launch.threads, launch.sharedBytes, launch.persistent),
              testing::FieldsAre(128, 2048, true));
  EXPECT_THAT(launch.sharedBuffers, ElementsAre(testing::FieldsAre("tile", 1024, 512)));

  ASSERT_EQ(launch.arguments.size(), 4);
  EXPECT_EQ(std::get<PointerArgument>(launch.arguments[0]).parameter, 2);
  EXPECT_EQ(std::get<ScalarArgument>(launch.arguments[1]).parameter, 1);
  EXPECT_EQ(runtime::spell(std::get<IntegerArgument>(launch.arguments[2]).value, signature), "Y.strides[0]");
  const auto& map = std::get<TensorMapArgument>(launch.arguments[3]);
  EXPECT_THAT(std::tuple(map.parameter, map.elementBytes, map.swizzleBytes), testing::FieldsAre(0, 2, 128));
  EXPECT_THAT(runtime::spell(map.sizes, signature), ElementsAre("64", "M"));
  EXPECT_THAT(runtime::spell(map.strides, signature), ElementsAre("pitch"));
  EXPECT_THAT(map.box, ElementsAre(64, 8));
}

TEST_F(Describe, NamesWhatNeedsAValueThatTheHostCannotCompute) {
  const std::string head = "%stride = tile.stride \"Y\"[0]";
  const std::string cast = R"(
      %p = tile.scalar "p" : f32
      %whole = arith.fptosi %p : f32 to i64
      %opaque = arith.index_cast %whole : i64 to index)";
  for (const auto& [before, after, needer] : std::vector<std::array<std::string, 3>>{
           {"blocks %blocks", "blocks %opaque", "the grid"},
           {"%seed, %stride, %map", "%seed, %opaque, %map", "a kernel"},
           {"strides [%pitch] box", "strides [%opaque] box", "a stride of 'X'"},
           {"strides [%pitch, %1]", "strides [%opaque, %1]", "a stride of 'X'"}}) {
    std::string text = kProgram;
    text.replace(text.find(before), before.size(), after).insert(text.find(head) + head.size(), cast);
    const tile::ProgramOp program = parse(text);
    errors_.clear();
    EXPECT_TRUE(mlir::failed(describeSignature(program)) || mlir::failed(describeLaunches(program)));
    EXPECT_THAT(errors_, HasSubstr(needer + " depends on this value")) << after;
  }
}

struct Meaning {
  std::string op;
  std::function<APInt(const APInt&, const APInt&)> compute;
};

std::vector<Meaning> meanings() {
  using enum APInt::Rounding;
  using Operand = const APInt&;
  auto unlessZero = [](auto divide) {
    return [=](Operand a, Operand b) { return b.isZero() ? b : divide(a, b); };
  };
  auto floor = [](Operand a, Operand b) { return llvm::APIntOps::RoundingSDiv(a, b, DOWN); };
  std::vector<Meaning> table = {
      {"arith.addi", std::plus<>()},
      {"arith.subi", std::minus<>()},
      {"arith.muli", std::multiplies<>()},
      {"arith.andi", std::bit_and<>()},
      {"arith.ori", std::bit_or<>()},
      {"arith.xori", std::bit_xor<>()},
      {"arith.minsi", llvm::APIntOps::smin},
      {"arith.maxsi", llvm::APIntOps::smax},
      {"arith.minui", llvm::APIntOps::umin},
      {"arith.maxui", llvm::APIntOps::umax},
      {"arith.divsi", unlessZero([](Operand a, Operand b) { return a.sdiv(b); })},
      {"arith.divui", unlessZero([](Operand a, Operand b) { return a.udiv(b); })},
      {"arith.remsi", unlessZero([](Operand a, Operand b) { return a.srem(b); })},
      {"arith.remui", unlessZero([](Operand a, Operand b) { return a.urem(b); })},
      {"arith.floordivsi", unlessZero(floor)},
      {"arith.ceildivsi",
       unlessZero([](Operand a, Operand b) { return llvm::APIntOps::RoundingSDiv(a, b, UP); })},
      {"arith.ceildivui",
       unlessZero([](Operand a, Operand b) { return llvm::APIntOps::RoundingUDiv(a, b, UP); })},
      {"tile.mod", unlessZero([=](Operand a, Operand b) { return a - floor(a, b) * b; })},
      {"arith.shli", [](Operand a, Operand b) { return a.shl(b); }},
      {"arith.shrsi", [](Operand a, Operand b) { return a.ashr(b); }},
      {"arith.shrui", [](Operand a, Operand b) { return a.lshr(b); }},
  };
  for (unsigned code = 0; code <= mlir::arith::getMaxEnumValForCmpIPredicate(); ++code) {
    const auto predicate = static_cast<mlir::arith::CmpIPredicate>(code);
    table.push_back({"arith.cmpi " + stringifyEnum(predicate).str() + ",",
                     [=](Operand a, Operand b) { return APInt(1, applyCmpPredicate(predicate, a, b)); }});
  }
  return table;
}

TEST_F(Describe, TypedIntegersWrapAsOnTheDevice) {
  for (const auto& [op, compute] : meanings()) {
    // One operand arrives with its sign and the other without.
    const mlir::FailureOr<Expression> size = describeSize(fmt::format(R"(
        %a = tile.scalar "a" : i8
        %b = tile.scalar "b" {{is_unsigned}} : i8
        %c = {} %a, %b : i8
        %size = arith.index_cast %c : i{} to index)",
                                                                      op, op.ends_with(',') ? 1 : 8));
    for (const int a : {-128, -7, -1, 0, 1, 6, 127})
      for (const int b : {0, 1, 3, 7, 8, 127, 128, 253, 255}) {
        auto valueOf = [&](const Expression& scalar) { return scalar.value == 0 ? a : b; };
        EXPECT_EQ(runtime::evaluate(size.value(), valueOf),
                  compute(APInt(8, a, true), APInt(8, b)).getSExtValue())
            << op << " " << a << ", " << b;
      }
  }
}

TEST_F(Describe, AHugeUnsignedSizeIsAnErrorAtLaunch) {
  const mlir::FailureOr<Expression> size = describeSize(R"(
      %n = tile.scalar "n" {is_unsigned} : i64
      %4 = arith.constant 4 : i64
      %quarter = arith.divui %n, %4 : i64
      %size = arith.index_castui %quarter : i64 to index)");
  EXPECT_EQ(runtime::evaluate(size.value(), [](const Expression&) { return INT64_MAX; }), INT64_MAX / 4);
  EXPECT_ANY_THROW(runtime::evaluate(size.value(), [](const Expression&) { return -4; }));
}

TEST_F(Describe, FloatsAreRefusedWhereTheyBecomeSizes) {
  EXPECT_TRUE(mlir::failed(describeSize(R"(
      %n = tile.scalar "n" : i32
      %real = arith.sitofp %n : i32 to f32
      %whole = arith.fptosi %real : f32 to i32 loc("kernel.py":7:9)
      %size = arith.index_cast %whole : i32 to index)")));
  EXPECT_THAT(errors_, HasSubstr(R"("kernel.py":7:9): the shape of 'T' depends on this value)"));
}

TEST_F(Describe, SharedTermsDoNotGrowWithoutLimit) {
  std::string body = "%v0 = tile.size \"n\"\n";
  for (int level = 0; level < 200; ++level)
    body += fmt::format("%v{} = arith.addi %v{}, %v{} : index\n", level + 1, level, level);
  EXPECT_TRUE(mlir::failed(describeSize(body + "%size = arith.addi %v200, %v0 : index")));
  EXPECT_THAT(errors_, HasSubstr("the shape of 'T' is past the limit of 1000 terms"));
}

} // namespace
} // namespace tlc::emit
