#include "passes/analysis/Runs.h"

#include "passes/analysis/Place.h"
#include "passes/analysis/RowWalk.h"
#include "passes/support/Queries.h"

#include <numeric>

using namespace mlir;

namespace tlc {
namespace {

/// The elements of the widest vector, if each is one bit.
constexpr int64_t kLongestRun = 8 * kVectorBytes;

int64_t asRun(int64_t divisor) { return std::gcd(divisor, kLongestRun); }

bool isQuotient(Operation* op) {
  return isa<arith::FloorDivSIOp, arith::DivUIOp, arith::ShRSIOp>(op) && op->getResult(0).getType().isIndex();
}

bool comparesOrder(Operation* op) {
  using enum arith::CmpIPredicate;
  auto compare = dyn_cast<arith::CmpIOp>(op);
  return compare && llvm::is_contained({slt, sle, sgt, sge}, compare.getPredicate());
}

/// A form with the same low bits as a typed integer, in which the indices that it is made of show.
LinearForm modularForm(Value integer) {
  const LinearForm typed(integer);
  LinearForm form;
  for (auto [term, coefficient] : typed.terms) {
    auto narrowing = term.getDefiningOp<arith::TruncIOp>();
    auto cast = (narrowing ? narrowing.getIn() : term).getDefiningOp<arith::IndexCastOp>();
    form.add(cast ? cast.getIn() : term, coefficient);
  }
  return form;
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
  if (isQuotient(op))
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

std::optional<RunBounds> Runs::boundsToSteady(ValueRange values, int64_t length) {
  RunBounds bounds;
  llvm::SetVector<Value> needed(values.begin(), values.end());
  for (size_t next = 0; next < needed.size(); ++next) {
    const Value value = needed[next];
    Operation* op = value.getDefiningOp();
    if (constancy(value) >= length)
      continue;
    if (!op || !canRepeat(op))
      return std::nullopt;
    if (isQuotient(op)) {
      // With its other terms steady it only rises or only falls, so it is steady if its ends are equal.
      LinearForm dividend(op->getOperand(0));
      if (dividend.take(variable_) != 0)
        bounds.push_back({value});
      needed.insert_range(llvm::make_first_range(dividend.terms));
      needed.insert(op->getOperand(1));
    } else if (!comparesOrder(op)) {
      needed.insert_range(op->getOperands());
    } else if (op->getOperand(0).getType().isIndex()) {
      LinearForm difference(op->getOperand(0));
      difference.add(op->getOperand(1), -1);
      // Likewise, the difference changes sign once at most.
      if (difference.take(variable_) != 0)
        bounds.push_back({value});
      needed.insert_range(llvm::make_first_range(difference.terms));
    } else {
      // So does the difference of two typed sums, unless one wraps. In small steps, that changes its sign.
      bounds.push_back({value});
      for (const Value side : op->getOperands()) {
        LinearForm sum = modularForm(side);
        const int64_t step = sum.take(variable_);
        if (std::abs(step) > llvm::maxIntN(side.getType().getIntOrFloatBitWidth()) / length)
          return std::nullopt;
        if (step != 0)
          bounds.push_back({side, RunBound::KeepsSign});
        needed.insert_range(llvm::make_first_range(sum.terms));
      }
    }
  }
  return bounds;
}

int64_t Runs::contiguityOfTerm(Value term) {
  if (term == variable_)
    return kLongestRun;
  Operation* op = term.getDefiningOp();
  if (!op || !neighbours_.varies(term))
    return 1;
  // `j ^ 64` and `base | j` leave the low bits to one side.
  if (isa<arith::XOrIOp, arith::OrIOp>(op))
    for (const int side : {0, 1})
      if (const Value high = op->getOperand(side); !neighbours_.varies(high))
        return std::min(asRun(facts_.of(high).divisor), contiguity(LinearForm(op->getOperand(1 - side))));
  return isa<tile::ModOp, arith::RemUIOp, arith::AndIOp>(op) ? withinOneQuotient(op) : 1;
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
