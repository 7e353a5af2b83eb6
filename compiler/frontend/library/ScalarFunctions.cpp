// The words for functions of numbers.
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Fractions.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Slopes.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/library/Library.h"
#include "dialects/tile/Scalars.h"

namespace tlc::frontend {
namespace {

namespace math = mlir::math;

template <typename Op>
Value applyReal(Context& context, Value number) {
  const Scalar real = cast(context, number, floatTypeFor(context, naturalType(context, number)));
  return Scalar{context.fold<Op>(real.value), real.type};
}

template <typename Op>
Value applyToReals(Call& call) {
  Context& context = call.context;
  const mlir::Type type = floatTypeFor(context, commonType(context, call["x"], call["y"]));
  return Scalar{context.fold<Op>(cast(context, call["x"], type).value, cast(context, call["y"], type).value),
                type};
}

/// `widthOfIndex` is that of a size or a literal, which has no type of its own.
template <typename Op>
Value countBits(Call& call, unsigned widthOfIndex) {
  Context& context = call.context;
  mlir::Type type = naturalType(context, call["x"]);
  if (isFloat(type) || isBool(type))
    fail("{} takes an integer, not {}", call.name(), describe(call["x"]));
  type = type.isIndex() ? context.builder.getIntegerType(widthOfIndex) : type;
  return Scalar{context.fold<Op>(cast(context, call["x"], type).value), type};
}

template <typename Op>
Value applyRounding(Context& context, Value number) {
  if (fractionOf(number))
    return applyToFractions(context, number, 0,
                            [&](Value part, Value) { return applyRounding<Op>(context, part); });
  const mlir::Type type = naturalType(context, number);
  return isFloat(type)       ? applyReal<Op>(context, number)
         : isRunTime(number) ? cast(context, number, type)
                             : number;
}

/// Half types are rounded once, at the end.
Value sigmoid(Context& context, Value number) {
  const mlir::Type type = floatTypeFor(context, naturalType(context, number));
  const Scalar wide = cast(context, number, type.isF64() ? type : context.builder.getF32Type());
  const Value decay = applyReal<math::ExpOp>(context, applyUnary(context, Operator::Negate, wide));
  return cast(context, applyBinary(context, Operator::Divide, 1, add(context, decay, 1)), type);
}

Value slope(Call& call) {
  Context& context = call.context;
  const Scalar x = cast(context, call["x"], floatTypeFor(context, naturalType(context, call["x"])));
  // The function may also read the same value from outside, where it counts as a constant.
  auto start = context.create<mlir::arith::MulFOp>(x.value, cast(context, 1, x.type).value);
  const Scalar y =
      cast(context, call.evaluator.invoke(call["function"], {{.value = Scalar{start, x.type}}}), x.type);
  return Scalar{slopeOf(context, y.value, start), x.type};
}

Value isNan(Context& context, Value number) {
  number = cast(context, number, naturalType(context, number));
  return applyBinary(context, Operator::NotEqual, number, number);
}

Value reinterpret(Call& call) {
  Context& context = call.context;
  // TileLang has had these in both orders.
  const bool isSwapped = call["value"].is<std::string>();
  const Value number = call[isSwapped ? "dtype" : "value"];
  const mlir::Type to = toDtype(context, call[isSwapped ? "value" : "dtype"]);
  mlir::Type from = exactType(context, number);
  if (from.isIndex() || number.is<Integer>())
    from = context.builder.getIntegerType(widthOf(to));
  if (widthOf(from) != widthOf(to))
    fail("T.reinterpret keeps the bits, but {} has {} and {} has {}", typeName(from), widthOf(from),
         typeName(to), widthOf(to));
  if (tile::isPacked(from) || tile::isPacked(to)) {
    if (from != to && (isFloat(from) || isFloat(to)))
      fail("T.reinterpret cannot turn {} into {}; take a T.view of the buffer", typeName(from), typeName(to));
    return cast(context, cast(context, number, from), to);
  }
  return Scalar{
      context.fold<mlir::arith::BitcastOp>(tile::scalarTypeOf(to), cast(context, number, from).value), to};
}

Value infinity(Call& call) {
  const mlir::Type type = toDtype(call.context, call["dtype"]);
  auto real = llvm::dyn_cast<mlir::FloatType>(type);
  if (!real || !llvm::APFloat::semanticsHasInf(real.getFloatSemantics()))
    fail("{} has no infinity", typeName(type));
  const auto value = mlir::FloatAttr::get(type, llvm::APFloat::getInf(real.getFloatSemantics()));
  return Scalar{call.context.create<mlir::arith::ConstantOp>(value), type};
}

/// As with Python's `float`, the number may be spelt "inf" or "nan".
Value convert(Call& call) {
  const mlir::Type type = toDtype(call.context, call["dtype"]);
  const bool isSpelt = call["value"].is<std::string>() && isFloat(type);
  return cast(call.context,
              isSpelt ? call.evaluator.invoke(Library::get().findBuiltin("float"), {{"", call["value"]}})
                      : call["value"],
              type);
}

} // namespace

Value limitOf(Context& context, mlir::Type type, bool isGreatest) {
  if (tile::isExponent(type) && !isGreatest)
    return cast(context, 0.0, type);
  if (auto real = llvm::dyn_cast<mlir::FloatType>(type))
    return cast(context, llvm::APFloat::getLargest(real.getFloatSemantics(), !isGreatest).convertToDouble(),
                type);
  const Integer least = isUnsigned(type) ? 0 : -(Integer{1} << (widthOf(type) - 1));
  return cast(context, isGreatest ? least + (Integer{1} << widthOf(type)) - 1 : least, type);
}

Value roundToEven(Context& context, Value number) {
  return applyRounding<math::RoundEvenOp>(context, number);
}

void addScalarFunctions(Library& library) {
  using Unary = std::pair<const char*, Value (*)(Context&, Value)>;
  for (const auto& [name, function] : std::initializer_list<Unary>{{"exp", applyReal<math::ExpOp>},
                                                                   {"exp2", applyReal<math::Exp2Op>},
                                                                   {"log", applyReal<math::LogOp>},
                                                                   {"log2", applyReal<math::Log2Op>},
                                                                   {"sqrt", applyReal<math::SqrtOp>},
                                                                   {"rsqrt", applyReal<math::RsqrtOp>},
                                                                   {"tanh", applyReal<math::TanhOp>},
                                                                   {"erf", applyReal<math::ErfOp>},
                                                                   {"sin", applyReal<math::SinOp>},
                                                                   {"cos", applyReal<math::CosOp>},
                                                                   {"tan", applyReal<math::TanOp>},
                                                                   {"asin", applyReal<math::AsinOp>},
                                                                   {"acos", applyReal<math::AcosOp>},
                                                                   {"atan", applyReal<math::AtanOp>},
                                                                   {"sinh", applyReal<math::SinhOp>},
                                                                   {"cosh", applyReal<math::CoshOp>},
                                                                   {"asinh", applyReal<math::AsinhOp>},
                                                                   {"acosh", applyReal<math::AcoshOp>},
                                                                   {"atanh", applyReal<math::AtanhOp>},
                                                                   {"expm1", applyReal<math::ExpM1Op>},
                                                                   {"log1p", applyReal<math::Log1pOp>},
                                                                   {"log10", applyReal<math::Log10Op>},
                                                                   {"floor", applyRounding<math::FloorOp>},
                                                                   {"ceil", applyRounding<math::CeilOp>},
                                                                   {"trunc", applyRounding<math::TruncOp>},
                                                                   {"sigmoid", sigmoid},
                                                                   {"isnan", isNan}})
    library.addWord(name, "x", [function](Call& call) { return function(call.context, call["x"]); });
  library.addWord("round", "x rounding_mode?", [](Call& call) {
    const bool isToEven = call.choice("rounding_mode", {"ties-to-even", "ties-away-from-zero"}) == 0;
    return (isToEven ? roundToEven : applyRounding<math::RoundOp>)(call.context, call["x"]);
  });
  library.addWord("slope", "function x", slope);
  library.addWord("atan2", "x y", applyToReals<math::Atan2Op>);
  library.addWord("copysign", "x y", applyToReals<math::CopySignOp>);
  library.addWord("fmod", "x y", applyToReals<mlir::arith::RemFOp>);
  library.addWord("popcount", "x", [](Call& call) { return countBits<math::CtPopOp>(call, 64); });
  library.addWord("clz", "x", [](Call& call) {
    return cast(call.context, countBits<math::CountLeadingZerosOp>(call, 32),
                call.context.builder.getI32Type());
  });
  for (const char* name : {"isinf", "isfinite", "exp10", "hypot", "ldexp", "nextafter", "mulhi"})
    library.addWritten("numbers", Library::kLanguage + std::string(name));
  for (const char* name : {"philox", "randint", "rand", "randn"})
    library.addWritten("random", Library::kLanguage + std::string(name));
  for (const bool isGreatest : {false, true})
    library.addWord(isGreatest ? "max_value" : "min_value", "dtype", [isGreatest](Call& call) {
      return limitOf(call.context, toDtype(call.context, call["dtype"]), isGreatest);
    });

  for (const auto& [names, op] : {std::pair{"tlc.language.floordiv", Operator::FloorDivide},
                                  {"tlc.language.floormod", Operator::Modulo},
                                  {"tlc.language.shift_left", Operator::ShiftLeft},
                                  {"tlc.language.shift_right", Operator::ShiftRight},
                                  {"tlc.language.pow pow", Operator::Power}})
    library.add("", names, "a b",
                [op](Call& call) { return applyBinary(call.context, op, call["a"], call["b"]); });
  for (const auto& [names, division] : {std::pair{"language.ceildiv cdiv", Division::Ceiling},
                                        {"language.truncdiv", Division::Truncated},
                                        {"language.truncmod", Division::TruncatedRemainder}})
    library.add("tlc.", names, "a b",
                [division](Call& call) { return divide(call.context, division, call["a"], call["b"]); });

  library.addWord("min", "*", [](Call& call) { return extremeOf(call, false); });
  library.addWord("max", "*", [](Call& call) { return extremeOf(call, true); });
  library.addWord("clamp", "dst min_val max_val", [](Call& call) {
    return minimum(call.context, maximum(call.context, call["dst"], call["min_val"]), call["max_val"]);
  });
  library.addWord("if_then_else", "cond t@ f@", [](Call& call) {
    return choose(call.context, call["cond"], [&] { return call["t"]; }, [&] { return call["f"]; });
  });
  library.addWord("infinity", "dtype", infinity);
  library.addWord("reinterpret", "value dtype", reinterpret);
  library.add("", "tlc.language.cast <number>.astype", "value dtype", convert);
  library.addWord("Cast", "dtype value", convert);
}

} // namespace tlc::frontend
