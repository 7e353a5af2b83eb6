// TileLang's functions of numbers that say how exact they are.
#include "compiler/frontend/ir/Scalars.h"

#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/tilelang/TileLang.h"
#include "dialects/tile/Precision.h"

namespace tlc::frontend::tilelang {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;

/// The operands in the float type in which they meet. Beside a typed value, a literal takes its type.
Values meet(Context& context, Values numbers) {
  std::optional<Value> widest;
  for (const Value number : numbers)
    if (isRunTime(number))
      widest = widest ? cast(context, 0, commonType(context, *widest, number)) : number;
  const mlir::Type type = floatTypeFor(context, naturalType(context, widest.value_or(0.0)));
  for (Value& number : numbers)
    number = cast(context, number, type);
  return numbers;
}

template <typename Op>
Scalar applyMarked(Context& context, const Values& operands, llvm::StringRef mark) {
  const auto values =
      llvm::map_to_vector(operands, [](Value operand) { return operand.as<Scalar>()->value; });
  auto op = context.create<Op>(mlir::TypeRange(values[0].getType()), values);
  op->setAttr(mark, context.builder.getUnitAttr());
  return {op, op.getType()};
}

/// `directed` names the function of `words/rounding.py` that serves the other rounding modes.
template <typename Op>
void addRounded(Library& library, llvm::StringRef names, const std::vector<std::string>& parameters,
                const std::string& directed) {
  library.addWord(names, llvm::join(parameters, " ") + " rounding_mode?", [=](Call& call) -> Value {
    Values operands;
    for (const std::string& parameter : parameters)
      operands.push_back(call[parameter]);
    operands = meet(call.context, operands);
    if (call.choice("rounding_mode", {"rn", "rz", "ru", "rd"}) == 0)
      return applyMarked<Op>(call.context, operands, tile::kExactAttribute);
    if (operands[0].as<Scalar>()->type.isF64())
      fail("{} rounds float64 only to the nearest", call.name());
    operands.push_back(call["rounding_mode"]);
    return call.callWritten("rounding", directed, operands);
  });
}

template <typename Op>
void addApproximate(Library& library, llvm::StringRef name) {
  library.addWord(name, "x", [](Call& call) {
    return applyMarked<Op>(call.context, meet(call.context, {call["x"]}), tile::kApproximateAttribute);
  });
}

/// In TileLang, a bitwise operator with a literal keeps a narrow integer's type, and a 4-bit float is a byte.
Value reinterpretAsTileLang(Call& call, const std::function<Value(Call&)>& before) {
  Context& context = call.context;
  const bool isSwapped = call["value"].is<std::string>();
  const Value number = call[isSwapped ? "dtype" : "value"], dtype = call[isSwapped ? "value" : "dtype"];
  const auto* scalar = number.as<Scalar>();
  if (!scalar || !context.tileLangFiles.contains(context.here.file))
    return before(call);
  const mlir::Type from = scalar->type, to = toDtype(context, dtype);
  if (llvm::isa<mlir::Float4E2M1FNType>(from) && to.isInteger(8))
    return cast(context, call.callWritten("rounding", "code_of_float4", {number}), to);
  if (llvm::isa<mlir::Float4E2M1FNType>(to) && from.isInteger(8))
    return call.callWritten("rounding", "float4_of_code", {number});
  if (from.isSignlessInteger(32) && (widthOf(to) == 8 || widthOf(to) == 16) &&
      llvm::isa_and_present<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::ShLIOp, arith::ShRSIOp>(
          scalar->value.getDefiningOp()))
    return call.callWord(
        "reinterpret",
        {{"", cast(context, number, context.builder.getIntegerType(widthOf(to)))}, {"", dtype}});
  return before(call);
}

} // namespace

void addScalars(Library& library) {
  addRounded<arith::AddFOp>(library, "ieee_add", {"x", "y"}, "add");
  addRounded<arith::SubFOp>(library, "ieee_sub", {"x", "y"}, "subtract");
  addRounded<arith::MulFOp>(library, "ieee_mul fmul", {"x", "y"}, "multiply");
  addRounded<arith::DivFOp>(library, "ieee_fdiv", {"x", "y"}, "divide");
  addRounded<math::FmaOp>(library, "ieee_fmaf", {"x", "y", "z"}, "multiply_add");
  addRounded<math::SqrtOp>(library, "ieee_fsqrt", {"x"}, "square_root");
  library.addWritten("rounding", "tlc.language.ieee_frcp tlc.language.ieee_frsqrt");

  addApproximate<math::CosOp>(library, "__cos");
  addApproximate<math::SinOp>(library, "__sin");
  addApproximate<math::ExpOp>(library, "__exp");
  addApproximate<math::LogOp>(library, "__log");
  addApproximate<math::Log2Op>(library, "__log2");
  library.addWord("fast_rcp", "x", [](Call& call) {
    return applyMarked<arith::DivFOp>(call.context, meet(call.context, {1, call["x"]}),
                                      tile::kApproximateAttribute);
  });

  library.extend("tlc.language.reinterpret", "", reinterpretAsTileLang);
  library.extend("tlc.language.cast", "round? sat? rbits?", [](Call& call, const auto& convert) {
    if (call.text("round") == "rn" && isTensorFloat(call["dtype"]))
      return call.callWritten("rounding", "to_tfloat32", {call["value"], call.flag("sat", true)});
    if ((!call.text("round").empty() && call.text("round") != "rn") ||
        (!call.flag("sat", true) && widthOf(toDtype(call.context, call["dtype"])) <= 8))
      fail(
          "T.cast rounds only to the nearest, and always saturates where the type has no infinity; for other "
          "rules, work on the bits with T.reinterpret");
    return convert(call);
  });
}

} // namespace tlc::frontend::tilelang
