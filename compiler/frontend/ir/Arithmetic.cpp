// Builds run-time arithmetic with the meaning that Python gives it.
#include "compiler/frontend/ir/Arithmetic.h"

#include "compiler/frontend/ir/Analysis.h"
#include "compiler/frontend/ir/Fractions.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/values/Classes.h"
#include "compiler/frontend/values/Folder.h"

namespace tlc::frontend {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;

/// Two numbers in one type.
class Operands {
public:
  Operands(Context& context, Value leftNumber, Value rightNumber, mlir::Type type)
      : type(type), left(cast(context, leftNumber, type).value),
        right(cast(context, rightNumber, type).value), context_(context) {}

  template <typename Signed, typename Unsigned = Signed, typename Float = Signed>
  Scalar apply() const {
    if (saturates(type)) { // The conversion saturates, also when it is folded.
      const Operands wide(context_, Scalar{left, type}, Scalar{right, type}, context_.builder.getF32Type());
      return cast(context_, wide.apply<Float>(), type);
    }
    return {isFloat(type)      ? context_.fold<Float>(left, right)
            : isUnsigned(type) ? context_.fold<Unsigned>(left, right)
                               : context_.fold<Signed>(left, right),
            type};
  }

  mlir::Type type;
  mlir::Value left, right;

private:
  Context& context_;
};

/// Bools count as int32, and inside a subscript every integer has 64 bits.
mlir::Type arithmeticType(Context& context, Value left, Value right) {
  const mlir::Type type = commonType(context, left, right);
  if (context.within.inSubscript && !isFloat(type) && !type.isUnsignedInteger(64))
    return context.builder.getIndexType();
  return isBool(type) ? context.builder.getI32Type() : type;
}

Scalar compare(Context& context, Operator op, Value left, Value right) {
  using F = arith::CmpFPredicate;
  using I = arith::CmpIPredicate;
  constexpr std::array kFloat{F::OLT, F::OLE, F::OGT, F::OGE, F::OEQ, F::UNE};
  constexpr std::array kSigned{I::slt, I::sle, I::sgt, I::sge, I::eq, I::ne};
  constexpr std::array kUnsigned{I::ult, I::ule, I::ugt, I::uge, I::eq, I::ne};
  const auto which = static_cast<std::size_t>(op) - static_cast<std::size_t>(Operator::Less);
  const Operands both(context, left, right, commonType(context, left, right));
  return {isFloat(both.type)
              ? context.fold<arith::CmpFOp>(kFloat[which], both.left, both.right)
              : context.fold<arith::CmpIOp>((isUnsigned(both.type) ? kUnsigned : kSigned)[which], both.left,
                                            both.right),
          context.builder.getI1Type()};
}

Value select(Context& context, Value condition, Value whenTrue, Value whenFalse) {
  return choose(context, condition, [&] { return whenTrue; }, [&] { return whenFalse; });
}

/// Starts from the exact remainder, since `floor(a / b)` is off by one where the quotient rounds up.
Value divideFloats(Context& context, Operator op, Value left, Value right, mlir::Type type) {
  const mlir::Type wide = widthOf(type) < 32 ? context.builder.getF32Type() : type;
  const Scalar a = cast(context, left, wide), b = cast(context, right, wide);
  const Scalar rest{context.fold<arith::RemFOp>(a.value, b.value), wide};
  const auto isNegative = [&](Value number) { return compare(context, Operator::Less, number, 0); };
  const Value hasOtherSign =
      applyBinary(context, Operator::BitAnd, compare(context, Operator::NotEqual, rest, 0),
                  compare(context, Operator::NotEqual, isNegative(rest), isNegative(b)));
  const Scalar quotient = Operands(context, a, b, wide).apply<arith::DivFOp>();
  Value result;
  if (op == Operator::Modulo) {
    result = select(context, hasOtherSign, add(context, rest, b), rest);
  } else {
    const Value whole = applyBinary(context, Operator::Divide, subtract(context, a, rest), b);
    const Scalar rounded{context.fold<math::RoundEvenOp>(whole.as<Scalar>()->value), wide};
    result = select(context, compare(context, Operator::Equal, b, 0), quotient,
                    subtract(context, rounded, hasOtherSign));
  }
  // A zero has the sign of the divisor, or of the quotient.
  const Operands withSign(context, result, op == Operator::Modulo ? b : quotient, wide);
  return cast(context, withSign.apply<math::CopySignOp>(), type);
}

/// MLIR leaves a shift by the width or more undefined; here it shifts every bit out.
Value shift(Context& context, Operator op, const Operands& both) {
  const unsigned width = widthOf(both.type);
  const auto shifted = [&](const Operands& operands) {
    return op == Operator::ShiftLeft ? operands.apply<arith::ShLIOp>()
                                     : operands.apply<arith::ShRSIOp, arith::ShRUIOp>();
  };
  const Scalar count{both.right, both.type};
  if (const auto known = constantOf(count); known && *known >= 0 && *known < width)
    return shifted(both);
  const Scalar clamped = Operands(context, count, width - 1, both.type).apply<arith::MinUIOp>();
  const Scalar result = shifted(Operands(context, Scalar{both.left, both.type}, clamped, both.type));
  if (op == Operator::ShiftRight && !isUnsigned(both.type))
    return result;
  return select(context, compare(context, Operator::Equal, count, clamped), result,
                cast(context, 0, both.type));
}

/// By exact multiplications. A negative exponent gives the whole part of the reciprocal.
Value integerPower(Context& context, Value base, Value exponent, mlir::Type type) {
  const std::optional<Integer> known = constantOf(exponent);
  Value square = cast(context, base, type);
  Value result = cast(context, 1, type);
  if (integerOf(base) == 2)
    return applyBinary(context, Operator::ShiftLeft, result, exponent);
  for (unsigned bit = 0; known ? (*known >> bit) > 0 : bit < widthOf(naturalType(context, exponent)); ++bit) {
    const Value shifted = applyBinary(context, Operator::ShiftRight, known ? Value(*known) : exponent, bit);
    const Value isSet = applyBinary(context, Operator::BitAnd, shifted, 1);
    result = select(context, isSet, multiply(context, result, square), result);
    square = multiply(context, square, square);
  }
  if (known || isUnsigned(naturalType(context, exponent)))
    return result;
  const Value vanishes = applyBinary(context, Operator::BitAnd, compare(context, Operator::Less, exponent, 0),
                                     applyBinary(context, Operator::NotEqual, absolute(context, base), 1));
  return select(context, vanishes, cast(context, 0, type), result);
}

/// As in Python, an integer to a negative power is a float.
Value power(Context& context, Value base, Value exponent, mlir::Type type) {
  const auto real = [&] {
    return Operands(context, base, exponent, floatTypeFor(context, type)).apply<math::PowFOp>();
  };
  if (isFloat(type) && realOf(exponent) != 2)
    return real();
  if (isFloat(type))
    return Operands(context, base, base, type).apply<arith::MulFOp>();
  const Interval range =
      isUnsigned(naturalType(context, exponent)) ? Interval{0, std::nullopt} : intervalOf(context, exponent);
  if (range.highest.value_or(0) < 0)
    return real();
  const Value whole = integerPower(context, base, exponent, type);
  if (range.lowest.value_or(-1) >= 0 || context.within.inSubscript)
    return whole;
  return withFraction(context, whole, compare(context, Operator::Less, exponent, 0), real());
}

bool isLiteral(Value number) {
  return !isRunTime(number) || (number.is<Scalar>() && number.as<Scalar>()->isLiteral);
}

/// Folding can make a constant of run-time operands too, as in `x * 0`, but that is no literal.
Value markLiteral(Value result, Value left, Value right) {
  Scalar marked = *result.as<Scalar>();
  marked.isLiteral = isLiteral(left) && isLiteral(right);
  return marked;
}

void checkDivisor(Value divisor) {
  if (integerOf(divisor) == 0)
    fail("division by zero");
}

Value applyToNumbers(Context& context, Operator op, Value left, Value right) {
  if (isComparison(op))
    return compare(context, op, left, right);

  mlir::Type type = commonType(context, left, right);
  if (op > Operator::BitAnd || !isBool(type))
    type = arithmeticType(context, left, right);
  if (op <= Operator::ShiftRight && isFloat(type))
    fail("'{}' takes integers, not {} and {}", spelling(op), describe(left), describe(right));
  if ((op == Operator::ShiftLeft || op == Operator::ShiftRight) && integerOf(right).value_or(0) < 0)
    fail("a shift count cannot be negative");
  if (op == Operator::Power)
    return power(context, left, right, type);
  if (op == Operator::FloorDivide || op == Operator::Modulo) {
    if (isFloat(type))
      return divideFloats(context, op, left, right, type);
    checkDivisor(right);
  }

  const Operands both(context, left, right, op == Operator::Divide ? floatTypeFor(context, type) : type);
  switch (op) {
  case Operator::BitOr: return both.apply<arith::OrIOp>();
  case Operator::BitXor: return both.apply<arith::XOrIOp>();
  case Operator::BitAnd: return both.apply<arith::AndIOp>();
  case Operator::Add: return both.apply<arith::AddIOp, arith::AddIOp, arith::AddFOp>();
  case Operator::Subtract: return both.apply<arith::SubIOp, arith::SubIOp, arith::SubFOp>();
  case Operator::Multiply: return both.apply<arith::MulIOp, arith::MulIOp, arith::MulFOp>();
  case Operator::Divide: return both.apply<arith::DivFOp>();
  case Operator::FloorDivide: return both.apply<arith::FloorDivSIOp, arith::DivUIOp>();
  case Operator::Modulo: return both.apply<tile::ModOp, arith::RemUIOp>();
  default: return shift(context, op, both);
  }
}

template <typename Signed, typename Unsigned, typename Float>
Value extreme(Context& context, Operator isBetter, Value left, Value right) {
  if (fractionOf(left) || fractionOf(right))
    return applyToFractions(context, left, right, [&](Value a, Value b) {
      return extreme<Signed, Unsigned, Float>(context, isBetter, a, b);
    });
  if (isRunTime(left) || isRunTime(right))
    return Operands(context, left, right, commonType(context, left, right)).apply<Signed, Unsigned, Float>();
  const bool takesRight = *foldBinary(context, isBetter, right, left).as<bool>() ||
                          (left.is<double>() && std::isnan(*left.as<double>()));
  return takesRight ? right : left;
}

} // namespace

mlir::Type floatTypeFor(Context& context, mlir::Type type) {
  return isFloat(type) ? type : context.builder.getF32Type();
}

Value applyUnary(Context& context, Operator op, Value operand) {
  if (op == Operator::Not)
    return applyBinary(context, Operator::BitXor, truthOf(context, operand), true);
  const char* method = op == Operator::Negate ? "__neg__" : op == Operator::Plus ? "__pos__" : "__invert__";
  if (const std::optional<Value> result = context.callMethod(operand, method, {}))
    return *result;
  if (!isNumber(operand) || (op == Operator::Invert && isFloat(naturalType(context, operand))))
    fail("'{}' cannot be applied to {}", spelling(op), describe(operand));
  if (const auto* real = operand.as<double>())
    return op == Operator::Negate ? -*real : *real;
  if (const auto integer = integerOf(operand))
    return op == Operator::Negate   ? subtract(context, 0, *integer)
           : op == Operator::Invert ? ~*integer
                                    : *integer;

  if (op == Operator::Invert && isBool(naturalType(context, operand)))
    return applyUnary(context, Operator::Not, operand);
  if (fractionOf(operand) && op != Operator::Invert)
    return op == Operator::Negate ? subtract(context, 0, operand) : operand;
  const Scalar number = cast(context, operand, arithmeticType(context, operand, operand));
  if (op == Operator::Plus)
    return number;
  if (isFloat(number.type))
    return Scalar{context.fold<arith::NegFOp>(number.value), number.type};
  return markLiteral(op == Operator::Negate
                         ? Operands(context, 0, number, number.type).apply<arith::SubIOp>()
                         : Operands(context, number, -1, number.type).apply<arith::XOrIOp>(),
                     number, 0);
}

Value applyBinary(Context& context, Operator op, Value left, Value right) {
  if (const std::optional<Value> result = applyMethod(context, op, left, right))
    return *result;
  const bool isOnNumbers = op <= Operator::NotEqual && op != Operator::MatMul;
  if (!isOnNumbers || !(isRunTime(left) || isRunTime(right)) || !isNumber(left) || !isNumber(right))
    return foldBinary(context, op, left, right);
  // Python has no bitwise operators on fractions, so those take the whole parts.
  if (op > Operator::ShiftRight && (fractionOf(left) || fractionOf(right)))
    return applyToFractions(context, left, right,
                            [&](Value a, Value b) { return applyBinary(context, op, a, b); });
  return markLiteral(applyToNumbers(context, op, left, right), left, right);
}

Value divide(Context& context, Division division, Value left, Value right) {
  if (division == Division::Ceiling && (fractionOf(left) || fractionOf(right)))
    return applyToFractions(context, left, right,
                            [&](Value a, Value b) { return divide(context, division, a, b); });
  const mlir::Type type = arithmeticType(context, left, right);
  if (isFloat(type) && division == Division::Ceiling) {
    const Value negated = applyUnary(context, Operator::Negate, left);
    return applyUnary(context, Operator::Negate, floorDivide(context, negated, right));
  }
  if (isFloat(type))
    fail("a truncating division takes integers, not {} and {}", describe(left), describe(right));
  checkDivisor(right);
  if (const auto a = integerOf(left), b = integerOf(right); a && b) {
    const Value floor = floorDivide(context, left, right);
    const bool isInexact = *a % *b != 0;
    if (division == Division::TruncatedRemainder)
      return *a % *b;
    return add(context, floor, isInexact && (division == Division::Ceiling || (*a < 0) != (*b < 0)));
  }
  const Operands both(context, left, right, type);
  return division == Division::Ceiling     ? both.apply<arith::CeilDivSIOp, arith::CeilDivUIOp>()
         : division == Division::Truncated ? both.apply<arith::DivSIOp, arith::DivUIOp>()
                                           : both.apply<arith::RemSIOp, arith::RemUIOp>();
}

Value minimum(Context& context, Value left, Value right) {
  return extreme<arith::MinSIOp, arith::MinUIOp, arith::MinNumFOp>(context, Operator::Less, left, right);
}

Value maximum(Context& context, Value left, Value right) {
  return extreme<arith::MaxSIOp, arith::MaxUIOp, arith::MaxNumFOp>(context, Operator::Greater, left, right);
}

Value absolute(Context& context, Value number) {
  const mlir::Type type = naturalType(context, number);
  if (const auto* real = number.as<double>())
    return std::fabs(*real);
  if (isFloat(type))
    return Scalar{context.fold<math::AbsFOp>(cast(context, number, type).value), type};
  number = read(context, number);
  return isUnsigned(type) && isRunTime(number) && !fractionOf(number)
             ? cast(context, number, type)
             : maximum(context, number, applyUnary(context, Operator::Negate, number));
}

} // namespace tlc::frontend
