#include "passes/analysis/RowWalk.h"

using namespace mlir;

namespace tlc {

RowWalk::RowWalk(Value subscript, Value variable) {
  LinearForm rest(subscript);
  step = rest.take(variable);
  if (step == 0)
    if (const auto* uneven = llvm::find_if(
            rest.terms,
            [&](auto term) { return term.second == 1 && follow(term.first.getDefiningOp(), variable); });
        uneven != rest.terms.end()) {
      rest.take(uneven->first);
      isEven = false;
    }
  addOffset(rest);
}

bool RowWalk::follow(Operation* op, Value variable) {
  if (isa_and_present<arith::MinSIOp, arith::MaxSIOp>(op)) {
    // Only one side is looked into, which keeps a chain of these linear.
    const bool isRight = LinearForm(op->getOperand(1)).take(variable) != 0 ||
                         getConstantIntValue(op->getOperand(0)).has_value();
    RowWalk inner(op->getOperand(isRight ? 1 : 0), variable);
    if (inner.step != 1)
      return false;
    *this = std::move(inner);
    inputs.push_back(op->getOperand(isRight ? 0 : 1));
    return true;
  }
  const bool isMask = isa_and_present<arith::AndIOp>(op) && radixOfBits(op) > 0;
  if (!isMask && !isa_and_present<tile::ModOp, arith::RemUIOp>(op))
    return false;
  LinearForm dividend(op->getOperand(0)), modulus(op->getOperand(1));
  if (dividend.take(variable) != 1)
    return false;
  modulus.constant += isMask ? 1 : 0;
  step = 1;
  addOffset(dividend);
  addOffset(modulus);
  return true;
}

void RowWalk::addOffset(const LinearForm& offset) {
  offsets.push_back(offset);
  llvm::append_range(inputs, llvm::make_first_range(offset.terms));
}

bool runsAlong(const tile::Access& access, Value variable) {
  return !access.indices.empty() && RowWalk(access.indices.back(), variable).step == 1;
}

int64_t radixOfBits(Operation* op) {
  const int64_t operand = getConstantIntValue(op->getOperand(1)).value_or(-1);
  if (isa<arith::AndIOp>(op))
    return operand > 0 && operand < INT64_MAX && llvm::isPowerOf2_64(operand + 1) ? operand + 1 : 0;
  return operand >= 0 && operand < 62 ? int64_t{1} << operand : 0;
}

} // namespace tlc
