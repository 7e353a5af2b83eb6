// The host's arithmetic on sizes.
#include "runtime/program/Expression.h"

#include "runtime/program/Operators.h"

#include <fmt/format.h>

namespace tlc::runtime {
namespace {

using enum Expression::Kind;

struct Unknown {
  std::optional<std::size_t> size;
  bool isSolvable = true;
};

Unknown findUnknown(const Expression& expression, llvm::function_ref<bool(const Expression&)> isKnown) {
  if (expression.operands.empty() && expression.kind != Constant && !isKnown(expression))
    return {expression.value, expression.kind == Size};
  Unknown found;
  for (const Expression& operand : expression.operands) {
    const Unknown part = findUnknown(operand, isKnown);
    if (!part.size)
      continue;
    const bool isLinear = expression.kind == Add || expression.kind == Subtract ||
                          (expression.kind == Multiply && !found.size) ||
                          (expression.kind == ShiftLeft && &operand == expression.operands.data());
    found = {part.size,
             found.isSolvable && part.isSolvable && isLinear && found.size.value_or(*part.size) == part.size};
  }
  return found;
}

} // namespace

std::int64_t evaluate(const Expression& expression,
                      llvm::function_ref<std::int64_t(const Expression&)> valueOf) {
  const auto operand = [&](int index) { return evaluate(expression.operands[index], valueOf); };
  switch (expression.kind) {
  case Constant: return expression.value;
  case Size:
  case Scalar:
  case RealScalar:
  case Address:
  case Stride: return valueOf(expression);
  case Select: return operand(0) != 0 ? operand(1) : operand(2);
  default:
    return operatorOf(expression.kind).apply(operand(0), expression.operands.size() > 1 ? operand(1) : 0);
  }
}

std::optional<std::size_t> soleUnknownOf(const Expression& expression,
                                         llvm::function_ref<bool(const Expression&)> isKnown) {
  const Unknown unknown = findUnknown(expression, isKnown);
  return unknown.isSolvable ? unknown.size : std::nullopt;
}

std::string spell(const Expression& expression, const Signature& signature) {
  const std::vector<std::string> operands = spell(expression.operands, signature);
  switch (expression.kind) {
  case Constant: return std::to_string(expression.value);
  case Size: return signature.sizes[expression.value];
  case RealScalar:
  case Scalar: return signature.parameters[expression.value].name;
  case Address: return "the address of " + signature.parameters[expression.value].name;
  case Stride:
    return fmt::format("{}.strides[{}]", signature.parameters[expression.value].name, expression.dimension);
  default: return withOperands(operatorOf(expression.kind).python, operands);
  }
}

std::vector<std::string> spell(const std::vector<Expression>& expressions, const Signature& signature) {
  std::vector<std::string> spellings;
  spellings.reserve(expressions.size());
  for (const Expression& expression : expressions)
    spellings.push_back(spell(expression, signature));
  return spellings;
}

} // namespace tlc::runtime
