#include "tools/tlc-interpret/Scalars.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/APSInt.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

using llvm::APFloat;

namespace tlc::interpreter {

double Type::toReal(Word word) const {
  if (bits == 64)
    return std::bit_cast<double>(word);
  if (bits == 32)
    return std::bit_cast<float>(static_cast<std::uint32_t>(word));
  return APFloat(*format, llvm::APInt(bits, word)).convertToDouble();
}

Word Type::fromReal(double real) const {
  if (bits == 64)
    return std::bit_cast<Word>(real);
  if (bits == 32)
    return std::bit_cast<std::uint32_t>(static_cast<float>(real));
  if (format == &APFloat::Float8E8M0FNU()) { // The nearest power of two to the magnitude.
    int exponent = 0;
    const double fraction = std::frexp(std::clamp(std::abs(real), 0x1p-127, 0x1p127), &exponent);
    return std::isnan(real) ? 255 : 126 + exponent + (fraction >= 0.75);
  }
  if (bits <= 8) { // These saturate.
    const double largest = APFloat::getLargest(*format).convertToDouble();
    real = isPacked && std::isnan(real) ? std::copysign(largest, real) : std::clamp(real, -largest, largest);
  }
  APFloat narrow(real);
  bool lostBits = false;
  narrow.convert(*format, APFloat::rmNearestTiesToEven, &lostBits);
  return narrow.bitcastToAPInt().getZExtValue();
}

double Type::wholeLimit() const { return std::ldexp(1.0, APFloat::semanticsPrecision(*format)); }

Word convert(Word word, Type from, Type to) {
  if (from == to)
    return word;
  if (to.bits == 1 && !to.isPacked)
    return from.format ? from.toReal(word) != 0 : word != 0;
  if (from.format && to.format)
    return to.fromReal(from.toReal(word));
  if (from.format) {
    llvm::APSInt whole(to.bits, to.isUnsigned);
    bool isExact = false;
    APFloat(from.toReal(word)).convertToInteger(whole, APFloat::rmTowardZero, &isExact);
    return whole.getZExtValue();
  }
  if (!to.format)
    return to.wrap(from.isUnsigned ? word : from.toSigned(word));
  if (from.bits <= 32 || to.bits <= 8)
    return to.fromReal(from.isUnsigned ? static_cast<double>(word)
                                       : static_cast<double>(from.toSigned(word)));
  // By way of a double, it could be rounded twice.
  APFloat real(*to.format);
  real.convertFromAPInt(llvm::APInt(from.bits, word), !from.isUnsigned, APFloat::rmNearestTiesToEven);
  return real.bitcastToAPInt().getZExtValue();
}

Word fold(Fold kind, Type type, Word a, Word b) {
  if (type.format) {
    const double x = type.toReal(a), y = type.toReal(b);
    return type.fromReal(kind == Fold::Sum ? x + y : kind == Fold::Max ? std::fmax(x, y) : std::fmin(x, y));
  }
  const bool isLess = type.isUnsigned ? a < b : type.toSigned(a) < type.toSigned(b);
  switch (kind) {
  case Fold::Sum: return type.wrap(a + b);
  case Fold::Max: return isLess ? b : a;
  case Fold::Min: return isLess ? a : b;
  case Fold::And: return a & b;
  case Fold::Or: return a | b;
  default: return a ^ b;
  }
}

Word absolute(Type type, Word word) {
  if (type.format)
    return type.fromReal(std::fabs(type.toReal(word)));
  return !type.isUnsigned && type.toSigned(word) < 0 ? type.wrap(-word) : word;
}

namespace {

/// Holds any quotient of two 64-bit integers.
using Wide = __int128;

Wide floorDivide(Wide a, Wide b) { return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0)); }

Word approximate(const Operands& in, double real) {
  if (in.mustBeExact)
    throw Undefined("the last bits of this function depend on the device");
  return in.result.fromReal(real);
}

Word multiplyReals(const Operands& in) {
  const double exact = in.type.toReal(in.words[0]) * in.type.toReal(in.words[1]);
  const Word rounded = in.result.fromReal(exact);
  if (in.mustBeExact && in.result.toReal(rounded) != exact)
    throw Undefined("this product is rounded, unless the device fuses it with a sum");
  return rounded;
}

/// Narrow floats are computed in float32, as on the device.
Word multiplyAdd(const Operands& in) {
  const double a = in.type.toReal(in.words[0]), b = in.type.toReal(in.words[1]),
               c = in.type.toReal(in.words[2]);
  return in.result.fromReal(
      in.type.bits == 64 ? std::fma(a, b, c)
                         : std::fmaf(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c)));
}

template <bool FromUnsigned, bool ToUnsigned>
Word cast(const Operands& in) {
  return convert(in.words[0], {in.type.bits, FromUnsigned, in.type.format},
                 {in.result.bits, ToUnsigned, in.result.format});
}

} // namespace

// Each reads the operands `a` and `b` in one way.
#define TLC_FUNCTION(Operand, read, result)                                                                  \
  [](const Operands& in) -> Word {                                                                           \
    [[maybe_unused]] const Operand a = read(in.words[0]), b = read(in.words[1]);                             \
    return result;                                                                                           \
  }
#define TLC_UNSIGNED(value) TLC_FUNCTION(Word, , value)
#define TLC_SIGNED(value) TLC_FUNCTION(Wide, in.type.toSigned, value)
#define TLC_COMPARE(value) TLC_FUNCTION(double, in.type.toReal, value)
#define TLC_REAL(value) TLC_FUNCTION(double, in.type.toReal, in.result.fromReal(value))
#define TLC_APPROXIMATE(value) TLC_FUNCTION(double, in.type.toReal, approximate(in, value))

ScalarFunction scalarFunction(const std::string& name) {
  static const std::map<std::string, ScalarFunction> functions = {
      {"arith.addi", TLC_UNSIGNED(a + b)},
      {"arith.subi", TLC_UNSIGNED(a - b)},
      {"arith.muli", TLC_UNSIGNED(a * b)},
      {"arith.andi", TLC_UNSIGNED(a & b)},
      {"arith.ori", TLC_UNSIGNED(a | b)},
      {"arith.xori", TLC_UNSIGNED(a ^ b)},
      {"arith.divui", TLC_UNSIGNED(b == 0 ? 0 : a / b)},
      {"arith.remui", TLC_UNSIGNED(b == 0 ? 0 : a % b)},
      {"arith.ceildivui", TLC_UNSIGNED(-floorDivide(-Wide(a), b))},
      {"arith.maxui", TLC_UNSIGNED(std::max(a, b))},
      {"arith.minui", TLC_UNSIGNED(std::min(a, b))},
      {"arith.shli", TLC_UNSIGNED(b < 64 ? a << b : 0)},
      {"arith.shrui", TLC_UNSIGNED(b < 64 ? a >> b : 0)},
      {"arith.shrsi", TLC_SIGNED(a >> std::min<Word>(in.words[1], 64))},
      {"arith.divsi", TLC_SIGNED(b == 0 ? 0 : a / b)},
      {"arith.remsi", TLC_SIGNED(b == 0 ? 0 : a % b)},
      {"arith.floordivsi", TLC_SIGNED(floorDivide(a, b))},
      {"arith.ceildivsi", TLC_SIGNED(-floorDivide(-a, b))},
      {"tile.mod", TLC_SIGNED(b == 0 ? 0 : a - floorDivide(a, b) * b)},
      {"arith.maxsi", TLC_SIGNED(std::max(a, b))},
      {"arith.minsi", TLC_SIGNED(std::min(a, b))},
      {"math.ctpop", TLC_UNSIGNED(std::popcount(a))},
      {"math.ctlz", TLC_UNSIGNED(in.type.bits - std::bit_width(a))},
      {"arith.select", TLC_UNSIGNED(a ? b : in.words[2])},

      {"arith.cmpi eq", TLC_UNSIGNED(a == b)},
      {"arith.cmpi ne", TLC_UNSIGNED(a != b)},
      {"arith.cmpi ult", TLC_UNSIGNED(a < b)},
      {"arith.cmpi ule", TLC_UNSIGNED(a <= b)},
      {"arith.cmpi ugt", TLC_UNSIGNED(a > b)},
      {"arith.cmpi uge", TLC_UNSIGNED(a >= b)},
      {"arith.cmpi slt", TLC_SIGNED(a < b)},
      {"arith.cmpi sle", TLC_SIGNED(a <= b)},
      {"arith.cmpi sgt", TLC_SIGNED(a > b)},
      {"arith.cmpi sge", TLC_SIGNED(a >= b)},
      {"arith.cmpf oeq", TLC_COMPARE(a == b)},
      {"arith.cmpf une", TLC_COMPARE(a != b)},
      {"arith.cmpf one", TLC_COMPARE(std::islessgreater(a, b))},
      {"arith.cmpf uno", TLC_COMPARE(std::isunordered(a, b))},
      {"arith.cmpf olt", TLC_COMPARE(a < b)},
      {"arith.cmpf ole", TLC_COMPARE(a <= b)},
      {"arith.cmpf ogt", TLC_COMPARE(a > b)},
      {"arith.cmpf oge", TLC_COMPARE(a >= b)},

      {"arith.bitcast", TLC_UNSIGNED(a)},
      {"arith.trunci", TLC_UNSIGNED(a)},
      {"arith.extui", TLC_UNSIGNED(a)},
      {"arith.extsi", TLC_SIGNED(a)},
      {"arith.index_cast", TLC_SIGNED(a)},
      {"arith.extf", TLC_REAL(a)},
      {"arith.truncf", TLC_REAL(a)},
      {"arith.sitofp", cast<false, false>},
      {"arith.uitofp", cast<true, false>},
      {"arith.fptosi", cast<false, false>},
      {"arith.fptoui", cast<false, true>},

      {"arith.addf", TLC_REAL(a + b)},
      {"arith.subf", TLC_REAL(a - b)},
      {"arith.mulf", multiplyReals},
      {"arith.divf", TLC_REAL(a / b)},
      {"arith.remf", TLC_REAL(std::fmod(a, b))},
      {"arith.negf", TLC_REAL(-a)},
      {"arith.maxnumf", TLC_REAL(std::fmax(a, b))},
      {"arith.minnumf", TLC_REAL(std::fmin(a, b))},
      {"math.absf", TLC_REAL(std::fabs(a))},
      {"math.ceil", TLC_REAL(std::ceil(a))},
      {"math.floor", TLC_REAL(std::floor(a))},
      {"math.roundeven", TLC_REAL(std::nearbyint(a))},
      {"math.round", TLC_REAL(std::round(a))},
      {"math.trunc", TLC_REAL(std::trunc(a))},
      {"math.fma", multiplyAdd},
      {"math.copysign", TLC_REAL(std::copysign(a, b))},
      {"math.sqrt", TLC_REAL(std::sqrt(a))},
      {"math.rsqrt", TLC_APPROXIMATE(1 / std::sqrt(a))},
      {"math.exp", TLC_APPROXIMATE(std::exp(a))},
      {"math.exp2", TLC_APPROXIMATE(std::exp2(a))},
      {"math.log", TLC_APPROXIMATE(std::log(a))},
      {"math.log2", TLC_APPROXIMATE(std::log2(a))},
      {"math.powf", TLC_APPROXIMATE(std::pow(a, b))},
      {"math.sin", TLC_APPROXIMATE(std::sin(a))},
      {"math.cos", TLC_APPROXIMATE(std::cos(a))},
      {"math.tanh", TLC_APPROXIMATE(std::tanh(a))},
      {"math.tan", TLC_APPROXIMATE(std::tan(a))},
      {"math.asin", TLC_APPROXIMATE(std::asin(a))},
      {"math.acos", TLC_APPROXIMATE(std::acos(a))},
      {"math.atan", TLC_APPROXIMATE(std::atan(a))},
      {"math.sinh", TLC_APPROXIMATE(std::sinh(a))},
      {"math.cosh", TLC_APPROXIMATE(std::cosh(a))},
      {"math.asinh", TLC_APPROXIMATE(std::asinh(a))},
      {"math.acosh", TLC_APPROXIMATE(std::acosh(a))},
      {"math.atanh", TLC_APPROXIMATE(std::atanh(a))},
      {"math.expm1", TLC_APPROXIMATE(std::expm1(a))},
      {"math.log1p", TLC_APPROXIMATE(std::log1p(a))},
      {"math.log10", TLC_APPROXIMATE(std::log10(a))},
      {"math.atan2", TLC_APPROXIMATE(std::atan2(a, b))},
      {"math.erf", TLC_APPROXIMATE(std::erf(a))},
  };
  const auto found = functions.find(name);
  if (found == functions.end())
    throw std::runtime_error("the interpreter has no meaning for " + name);
  return found->second;
}

} // namespace tlc::interpreter
