#include "passes/analysis/Runs.h"

#include "passes/analysis/Place.h"
#include "passes/support/Queries.h"

#include <numeric>

using namespace mlir;

namespace tlc {
namespace {

/// The elements of the widest vector, if each is one bit.
constexpr int64_t kLongestRun = 8 * kVectorBytes;

int64_t asRun(int64_t divisor) { return std::gcd(divisor, kLongestRun); }

/// The constant that a shift divides by, or that a mask leaves the remainder of; 0 if there is none.
int64_t radixOfBits(Operation* op) {
  const int64_t operand = getConstantIntValue(op->getOperand(1)).value_or(-1);
  if (isa<arith::AndIOp>(op))
    return operand > 0 && operand < INT64_MAX && llvm::isPowerOf2_64(operand + 1) ? operand + 1 : 0;
  return operand >= 0 && operand < 62 ? int64_t{1} << operand : 0;
}

} // namespace

Value memoryOf(Value buffer) {
  const Value root = tile::rootOf(buffer);
  return mayOverlap(root) ? Value() : root;
}

Runs::Runs(Operation* loop, Value variable)
    : variable_(variable), neighbours_(Uniformity::onIteration(loop, variable)) {
  for (const tile::Access& access : tile::accessesWithin(loop))
    if (access.writes())
      written_.insert(memoryOf(access.buffer));
}

bool Runs::canRepeat(Operation* op) const {
  if (auto load = dyn_cast<tile::LoadOp>(op))
    return !written_.contains(memoryOf(load.getBuffer()));
  return isArithmetic(op);
}

int64_t Runs::constancy(Value value) {
  if (!neighbours_.varies(value))
    return kLongestRun;
  Operation* op = value.getDefiningOp();
  if (!op || !canRepeat(op))
    return 1;
  if (const int64_t known = constancies_.lookup(value))
    return known;
  const int64_t length = constancyOfResult(op);
  return constancies_[value] = length;
}

int64_t Runs::constancyOfResult(Operation* op) {
  int64_t length = kLongestRun;
  for (const Value operand : op->getOperands())
    length = std::min(length, constancy(operand));
  if (isa<arith::FloorDivSIOp, arith::DivUIOp, arith::ShRSIOp>(op))
    return std::max(length, withinOneQuotient(op));
  if (auto compare = dyn_cast<arith::CmpIOp>(op);
      compare && compare.getLhs().getType().isIndex() &&
      llvm::is_contained({arith::CmpIPredicate::slt, arith::CmpIPredicate::sge}, compare.getPredicate())) {
    LinearForm difference(compare.getLhs());
    difference.add(compare.getRhs(), -1);
    return std::max(length, contiguity(difference));
  }
  return length;
}

int64_t Runs::contiguity(const LinearForm& form) {
  const Progression counted = progression(form, 1);
  return std::min(counted.length, counted.divisor);
}

Runs::Progression Runs::progression(const LinearForm& form, int64_t step) {
  const auto* counter = llvm::find_if(
      form.terms, [&](const auto& term) { return term.second == step && contiguityOfTerm(term.first) > 1; });
  if (counter == form.terms.end())
    return {};
  LinearForm rest = form;
  rest.take(counter->first);
  int64_t length = contiguityOfTerm(counter->first);
  for (const Value term : llvm::make_first_range(rest.terms))
    length = std::min(length, constancy(term));
  return {length, asRun(rest.fact(facts_).divisor)};
}

std::optional<LinearForm> Runs::differenceOf(Operation* op) {
  using enum arith::CmpIPredicate;
  auto compare = dyn_cast<arith::CmpIOp>(op);
  if (!compare || !llvm::is_contained({slt, sle, sgt, sge}, compare.getPredicate()))
    return std::nullopt;
  LinearForm difference;
  for (auto [side, sign] : {std::pair(compare.getLhs(), 1), std::pair(compare.getRhs(), -1)}) {
    auto cast = side.getDefiningOp<arith::IndexCastOp>();
    if (cast && (side.getType().isInteger(64) ||
                 (side.getType().isInteger(32) && facts_.of(cast.getIn()).fitsInt32())))
      side = cast.getIn();
    if (side.getType().isIndex())
      difference.add(side, sign);
    else // Narrower arithmetic may wrap, so it is not looked into.
      difference.terms[side] += sign;
  }
  return difference;
}

std::optional<Values> Runs::boundsToSteady(ValueRange values, int64_t length) {
  Values bounds;
  llvm::SetVector<Value> needed(values.begin(), values.end());
  for (size_t next = 0; next < needed.size(); ++next) {
    const Value value = needed[next];
    Operation* op = value.getDefiningOp();
    if (constancy(value) >= length)
      continue;
    if (!op || !canRepeat(op))
      return std::nullopt;
    if (std::optional<LinearForm> difference = differenceOf(op)) {
      // With its other terms steady it only rises or only falls, and so changes sign once at most.
      if (difference->take(variable_) != 0)
        bounds.push_back(value);
      needed.insert_range(llvm::make_first_range(difference->terms));
    } else {
      needed.insert_range(op->getOperands());
    }
  }
  return bounds;
}

int64_t Runs::contiguityOfTerm(Value term) {
  if (term == variable_)
    return kLongestRun;
  Operation* op = term.getDefiningOp();
  return neighbours_.varies(term) && isa_and_present<tile::ModOp, arith::RemUIOp, arith::AndIOp>(op)
             ? withinOneQuotient(op)
             : 1;
}

int64_t Runs::withinOneQuotient(Operation* division) {
  if (const int64_t known = uncut_.lookup(division))
    return known;
  const Value divisor = division->getOperand(1);
  const Fact radix = isa<arith::ShRSIOp, arith::AndIOp>(division) ? Fact::exactly(radixOfBits(division))
                                                                  : facts_.of(divisor);
  int64_t length = 1;
  if (divisor.getType().isIndex() && radix.min > 0)
    length =
        std::min({contiguity(LinearForm(division->getOperand(0))), constancy(divisor), asRun(radix.divisor)});
  return uncut_[division] = length;
}

} // namespace tlc
