// The meaning of each scalar op, as C++ that has no undefined behaviour.
#include "compiler/emit/ScalarCode.h"

#include "dialects/tile/Precision.h"
#include "dialects/tile/Tile.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace tlc::emit {
namespace {

/// How an op reads the bits of an integer.
enum class Sign : bool { Signed, Unsigned };

Type withSign(Type type, Sign sign) {
  if (!type.isIntOrIndex())
    return type;
  // A bool takes part in arithmetic as an int.
  const unsigned width = type.isInteger(1) ? 32 : heldAs(type).getIntOrFloatBitWidth();
  return IntegerType::get(type.getContext(), width,
                          sign == Sign::Unsigned ? IntegerType::Unsigned : IntegerType::Signless);
}

/// The templates' name for a function of the `math` dialect.
StringRef mathFunctionName(Operation* op) {
  const StringRef name = op->getName().stripDialect();
  return llvm::StringSwitch<StringRef>(name)
      .Cases({"absf", "absi"}, "abs")
      .Case("powf", "pow")
      .Case("roundeven", "rint")
      .Default(name);
}

bool hasFastForm(StringRef function) {
  return llvm::is_contained<StringRef>(
      {"cos", "div", "exp", "exp2", "log", "log2", "rsqrt", "sin", "sqrt", "tanh"}, function);
}

class ScalarPrinter {
public:
  ScalarPrinter(Operation* op, ArrayRef<Code> operands, bool fastMath)
      : op_(op), operands_(operands), type_(heldAs(op->getResult(0).getType())),
        isExact_(op_->hasAttr(tile::kExactAttribute)),
        fastMath_((fastMath || op_->hasAttr(tile::kApproximateAttribute)) && !isExact_ && !type_.isF64()) {}

  std::optional<Code> print() const {
    using enum Sign;
    return llvm::TypeSwitch<Operation*, std::optional<Code>>(op_)
        .Case([&](arith::ConstantOp op) { return constant(op.getValue()); })
        .Case([&](arith::SelectOp) { return select(); })

        .Case([&](arith::AddIOp op) { return add(wrappingSign(op.hasNoSignedWrap())); })
        .Case([&](arith::SubIOp op) { return binary("-", wrappingSign(op.hasNoSignedWrap())); })
        .Case([&](arith::MulIOp op) { return binary("*", wrappingSign(op.hasNoSignedWrap())); })
        .Case([&](arith::DivSIOp) { return divide("/", "div", Signed); })
        .Case([&](arith::DivUIOp) { return divide("/", "div", Unsigned); })
        .Case([&](arith::RemSIOp) { return divide("%", "rem", Signed); })
        .Case([&](arith::RemUIOp) { return divide("%", "rem", Unsigned); })
        .Case([&](arith::FloorDivSIOp) { return floorDivide(); })
        .Case([&](arith::CeilDivSIOp) { return function("ceil_div", Signed); })
        .Case([&](arith::CeilDivUIOp) { return function("ceil_div", Unsigned); })
        .Case([&](tile::ModOp) { return floorModulo(); })
        .Case([&](arith::AndIOp) { return bitwise("&", "&&"); })
        .Case([&](arith::OrIOp) { return bitwise("|", "||"); })
        .Case([&](arith::XOrIOp) { return isNegation() ? prefix("!", held(0)) : bitwise("^", "!="); })
        .Case([&](arith::ShLIOp op) { return shift("<<", "shift_left", wrappingSign(op.hasNoSignedWrap())); })
        .Case([&](arith::ShRSIOp) { return shift(">>", "shift_right", Signed); })
        .Case([&](arith::ShRUIOp) { return shift(">>", "shift_right", Unsigned); })
        .Case<arith::MinSIOp, arith::MinNumFOp>([&](auto) { return function("min", Signed); })
        .Case<arith::MaxSIOp, arith::MaxNumFOp>([&](auto) { return function("max", Signed); })
        .Case([&](arith::MinUIOp) { return function("min", Unsigned); })
        .Case([&](arith::MaxUIOp) { return function("max", Unsigned); })
        .Case([&](arith::CmpIOp op) { return compare(op.getPredicate()); })

        .Case([&](arith::NegFOp) { return prefix("-", held(0)); })
        .Case([&](arith::AddFOp) { return isExact_ ? function("unfused_add") : binary("+"); })
        .Case([&](arith::SubFOp) { return isExact_ ? function("unfused_subtract") : binary("-"); })
        .Case([&](arith::MulFOp) { return isExact_ ? function("unfused_multiply") : binary("*"); })
        .Case([&](arith::DivFOp) { return fastMath_ ? function("div") : binary("/"); })
        .Case([&](arith::RemFOp) { return function("fmod"); })
        .Case([&](arith::MinimumFOp) { return function("minimum"); })
        .Case([&](arith::MaximumFOp) { return function("maximum"); })
        .Case([&](arith::CmpFOp op) { return compare(op.getPredicate()); })

        .Case([&](arith::TruncIOp) { return castTo(operands_[0], type_); })
        .Case<arith::ExtSIOp, arith::IndexCastOp>([&](auto) { return resize(Signed); })
        .Case<arith::ExtUIOp, arith::IndexCastUIOp>([&](auto) { return resize(Unsigned); })
        .Case<arith::ExtFOp, arith::TruncFOp, arith::SIToFPOp, arith::FPToSIOp>(
            [&](auto) { return convert("convert", Signed); })
        .Case<arith::UIToFPOp, arith::FPToUIOp>([&](auto) { return convert("convert", Unsigned); })
        .Case([&](arith::BitcastOp) { return convert("bit_cast", Signed); })
        .Case<math::CountLeadingZerosOp, math::CtPopOp>(
            [&](auto) { return function(mathFunctionName(op_), Unsigned); })
        .Default([&](Operation*) {
          return isa<math::MathDialect>(op_->getDialect()) ? std::optional(function(mathFunctionName(op_)))
                                                           : std::nullopt;
        });
  }

private:
  Type operandType(unsigned index) const { return op_->getOperand(index).getType(); }
  Code held(unsigned index) const { return castTo(operands_[index], operandType(index)); }

  Code operand(unsigned index, Sign sign) const {
    const Type type = operandType(index);
    if (!type.isInteger(1))
      return castTo(operands_[index], withSign(type, sign));
    const Code bit = castTo(held(index), withSign(type, sign));
    return sign == Sign::Signed ? prefix("-", bit) : bit;
  }

  std::optional<Code> constant(Attribute value) const {
    if (auto integer = dyn_cast<IntegerAttr>(value))
      return integerLiteral(integer.getValue().getSExtValue(), type_);
    if (auto number = dyn_cast<FloatAttr>(value))
      return floatLiteral(number);
    return std::nullopt;
  }

  Code select() const { return conditional(held(0), held(1), held(2)); }

  Code binary(StringRef symbol, Sign sign = Sign::Signed) const {
    return infix(operand(0, sign), symbol, operand(1, sign));
  }

  Code function(StringRef name, Sign sign = Sign::Signed) const {
    SmallVector<Code, 3> arguments;
    for (unsigned index = 0; index < operands_.size(); ++index)
      arguments.push_back(operand(index, sign));
    const bool fast = fastMath_ && type_.isFloat() && hasFastForm(name);
    const bool classifies = operandType(0).isFloat() && type_.isInteger(1);
    return call((fast ? "tlc::fast::" : "tlc::") + name, arguments, classifies ? type_ : arguments[0].type);
  }

  /// Only unsigned arithmetic wraps in C++. Types narrower than `int` cannot overflow it.
  Sign wrappingSign(bool cannotOverflow) const {
    const bool safe =
        cannotOverflow || operandType(0).isIndex() || operandType(0).getIntOrFloatBitWidth() < 32;
    return safe ? Sign::Signed : Sign::Unsigned;
  }

  Code add(Sign sign) const {
    const std::int64_t addend = operand(1, Sign::Signed).literal.value_or(0);
    if (addend >= 0 || addend == llvm::minIntN(type_.getIntOrFloatBitWidth()))
      return binary("+", sign);
    return infix(operand(0, sign), "-", integerLiteral(-addend, withSign(type_, sign)));
  }

  Code divide(StringRef symbol, StringRef guarded, Sign sign) const {
    return operand(1, sign).literal.value_or(0) > 0 ? binary(symbol, sign) : function(guarded, sign);
  }

  /// The divisor, if it is a constant power of two.
  std::optional<std::int64_t> binaryDivisor() const {
    const std::int64_t divisor = operand(1, Sign::Signed).literal.value_or(0);
    return divisor > 0 && llvm::isPowerOf2_64(divisor) ? std::optional(divisor) : std::nullopt;
  }

  Code floorDivide() const {
    const std::optional<std::int64_t> divisor = binaryDivisor();
    return divisor ? infix(held(0), ">>", integerLiteral(llvm::Log2_64(*divisor), type_))
                   : function("floor_div");
  }

  Code floorModulo() const {
    const std::optional<std::int64_t> divisor = binaryDivisor();
    return divisor ? infix(held(0), "&", integerLiteral(*divisor - 1, type_)) : function("floor_mod");
  }

  Code shift(StringRef symbol, StringRef guarded, Sign sign) const {
    const std::int64_t count = operand(1, sign).literal.value_or(-1);
    const bool inRange = count >= 0 && count < type_.getIntOrFloatBitWidth();
    return inRange ? binary(symbol, sign) : function(guarded, sign);
  }

  /// For ops that mind no sign: whichever saves a cast.
  Sign handySign() const { return operands_[0].type.isUnsignedInteger() ? Sign::Unsigned : Sign::Signed; }

  Code bitwise(StringRef symbol, StringRef logical) const {
    return type_.isInteger(1) ? infix(held(0), logical, held(1)) : binary(symbol, handySign());
  }

  bool isNegation() const { return type_.isInteger(1) && held(1).literal == 1; }

  Code compare(arith::CmpIPredicate predicate) const {
    using enum arith::CmpIPredicate;
    switch (predicate) {
    case eq:
    case ne: {
      const StringRef symbol = predicate == eq ? "==" : "!=";
      return operandType(0).isInteger(1) ? infix(held(0), symbol, held(1)) : binary(symbol, handySign());
    }
    case slt: return binary("<");
    case sle: return binary("<=");
    case sgt: return binary(">");
    case sge: return binary(">=");
    case ult: return binary("<", Sign::Unsigned);
    case ule: return binary("<=", Sign::Unsigned);
    case ugt: return binary(">", Sign::Unsigned);
    case uge: return binary(">=", Sign::Unsigned);
    }
    llvm_unreachable("unknown predicate");
  }

  Code compare(arith::CmpFPredicate predicate) const {
    using enum arith::CmpFPredicate;
    switch (predicate) {
    case OEQ: return binary("==");
    case UNE: return binary("!=");
    case OLT: return binary("<");
    case OLE: return binary("<=");
    case OGT: return binary(">");
    case OGE: return binary(">=");
    case ONE: return function("less_or_greater");
    case UNO: return function("unordered");
    case AlwaysTrue: return integerLiteral(1, type_);
    case AlwaysFalse: return integerLiteral(0, type_);
    case UGE: return prefix("!", compare(OLT));
    case UGT: return prefix("!", compare(OLE));
    case ULE: return prefix("!", compare(OGT));
    case ULT: return prefix("!", compare(OGE));
    case UEQ: return prefix("!", compare(ONE));
    case ORD: return prefix("!", compare(UNO));
    }
    llvm_unreachable("unknown predicate");
  }

  Code resize(Sign sign) const {
    const bool fromBit = sign == Sign::Unsigned && operandType(0).isInteger(1);
    return castTo(fromBit ? held(0) : operand(0, sign), type_);
  }

  Code convert(StringRef function, Sign sign) const {
    if (operandType(0) == type_)
      return operands_[0];
    const Type type = withSign(type_, sign);
    return call("tlc::" + function + "<" + typeName(type) + ">", operand(0, sign), type);
  }

  Operation* op_;
  ArrayRef<Code> operands_;
  Type type_;
  bool isExact_;
  bool fastMath_;
};

} // namespace

std::optional<Code> scalarCode(Operation* op, ArrayRef<Code> operands, bool fastMath) {
  return ScalarPrinter(op, operands, fastMath).print();
}

} // namespace tlc::emit
