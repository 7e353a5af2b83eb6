// What each operator computes, beside its two spellings.
#include "runtime/program/Operators.h"

#include "runtime/program/Expression.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <fmt/format.h>

#include <algorithm>

namespace tlc::runtime {
namespace {

using enum Expression::Kind;
using Int = std::int64_t;

template <auto Overflows>
Int checked(Int left, Int right) {
  Int result = 0;
  if (Overflows(left, right, result))
    throw Error("the arguments are too large: a size computed from them does not fit in 64 bits");
  return result;
}

/// As on the device, a divisor of 0 gives 0.
Int divide(Expression::Kind kind, Int left, Int right) {
  if (right == 0 || right == -1)
    return kind == Modulo ? 0 : checkedMultiply(left, right);
  if (kind == Modulo) {
    const Int remainder = left % right;
    return remainder != 0 && (remainder < 0) != (right < 0) ? remainder + right : remainder;
  }
  return kind == FloorDivide ? llvm::divideFloorSigned(left, right) : llvm::divideCeilSigned(left, right);
}

// As on the device, a count is unsigned, and one past the width shifts everything out.
Int shiftLeft(Int value, Int count) { return static_cast<std::uint64_t>(count) < 64 ? value << count : 0; }
Int shiftRight(Int value, Int count) { return value >> std::min<std::uint64_t>(count, 63); }

constexpr Operator kOperators[] = {
    {Add, "({} + {})", "add(&invalid, {}, {})", checkedAdd},
    {Subtract, "({} - {})", "sub(&invalid, {}, {})", checked<llvm::SubOverflow<Int>>},
    {Multiply, "({} * {})", "mul(&invalid, {}, {})", checkedMultiply},
    {FloorDivide, "({} // {})", "floor_divide(&invalid, {}, {})",
     [](Int a, Int b) { return divide(FloorDivide, a, b); }},
    {CeilDivide, "ceildiv({}, {})", "ceil_divide(&invalid, {}, {})",
     [](Int a, Int b) { return divide(CeilDivide, a, b); }},
    {Modulo, "({} % {})", "modulo({}, {})", [](Int a, Int b) { return divide(Modulo, a, b); }},
    {Min, "min({}, {})", "min64({}, {})", [](Int a, Int b) { return std::min(a, b); }},
    {Max, "max({}, {})", "max64({}, {})", [](Int a, Int b) { return std::max(a, b); }},
    {ShiftLeft, "({} << {})", "shift_left({}, {})", shiftLeft},
    {ShiftRight, "({} >> {})", "shift_right({}, {})", shiftRight},
    {And, "({} & {})", "({} & {})", [](Int a, Int b) { return a & b; }},
    {Or, "({} | {})", "({} | {})", [](Int a, Int b) { return a | b; }},
    {Xor, "({} ^ {})", "({} ^ {})", [](Int a, Int b) { return a ^ b; }},
    {Less, "({} < {})", "({} < {})", [](Int a, Int b) { return Int{a < b}; }},
    {Equal, "({} == {})", "({} == {})", [](Int a, Int b) { return Int{a == b}; }},
    {Select, "({1} if {0} else {2})", "({} ? {} : {})", nullptr},
    {ToReal, "{}", "bits((double){})", [](Int a, Int) { return bitsOfReal(static_cast<double>(a)); }},
    {RoundToSingle, "{}", "bits((float)real({}))",
     [](Int a, Int) { return bitsOfReal(static_cast<float>(realOfBits(a))); }},
    {RealAdd, "({} + {})", "bits(real({}) + real({}))",
     [](Int a, Int b) { return bitsOfReal(realOfBits(a) + realOfBits(b)); }},
    {RealMultiply, "({} * {})", "bits(real({}) * real({}))",
     [](Int a, Int b) { return bitsOfReal(realOfBits(a) * realOfBits(b)); }},
    {RealDivide, "({} / {})", "bits(real({}) / real({}))",
     [](Int a, Int b) { return bitsOfReal(realOfBits(a) / realOfBits(b)); }},
    {RealLess, "({} < {})", "(real({}) < real({}))",
     [](Int a, Int b) { return Int{realOfBits(a) < realOfBits(b)}; }},
    {RealEqual, "({} == {})", "(real({}) == real({}))",
     [](Int a, Int b) { return Int{realOfBits(a) == realOfBits(b)}; }},
};

} // namespace

std::int64_t checkedAdd(std::int64_t left, std::int64_t right) {
  return checked<llvm::AddOverflow<Int>>(left, right);
}

std::int64_t checkedMultiply(std::int64_t left, std::int64_t right) {
  return checked<llvm::MulOverflow<Int>>(left, right);
}

const Operator& operatorOf(Expression::Kind kind) {
  return *llvm::find_if(kOperators, [&](const Operator& row) { return row.kind == kind; });
}

std::string withOperands(const char* pattern, llvm::ArrayRef<std::string> operands) {
  const auto operand = [&](std::size_t index) { return index < operands.size() ? operands[index] : ""; };
  return fmt::format(fmt::runtime(pattern), operand(0), operand(1), operand(2));
}

} // namespace tlc::runtime
