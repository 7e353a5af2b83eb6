#include "passes/analysis/Owners.h"

#include "passes/analysis/Place.h"
#include "passes/support/Queries.h"

#include <numeric>

using namespace mlir;

namespace tlc {
namespace {

/// Writes the variable of a loop that starts at the thread's own place as that start, plus a multiple of the
/// step. Gives a divisor of those multiples.
int64_t unfoldStrides(LinearForm& form, const Uniformity& threads, Facts& facts) {
  int64_t divisor = 0;
  for (auto [value, coefficient] : LinearForm(form).terms)
    if (scf::ForOp loop = scf::getForInductionVarOwner(value); loop && threads.varies(loop.getLowerBound())) {
      divisor = std::gcd(divisor, facts.of(loop.getStep()).divisor * coefficient);
      form.add(loop.getLowerBound(), form.take(value));
    }
  return divisor;
}

/// `thread / weight % extent`.
struct ThreadDigit {
  int64_t weight = 1;
  int64_t extent = 0;
};

std::optional<ThreadDigit> digitOf(Value value, int64_t threads) {
  if (isThread(value))
    return ThreadDigit{1, threads};
  Operation* op = value.getDefiningOp();
  if (!isa_and_present<arith::DivUIOp, arith::RemUIOp>(op))
    return std::nullopt;
  const std::optional<ThreadDigit> whole = digitOf(op->getOperand(0), threads);
  const int64_t radix = getConstantIntValue(op->getOperand(1)).value_or(0);
  if (!whole || radix <= 0 || (whole->extent % radix != 0 && whole->weight * whole->extent < threads))
    return std::nullopt;
  return isa<arith::RemUIOp>(op)
             ? ThreadDigit{whole->weight, radix}
             : ThreadDigit{whole->weight * radix, llvm::divideCeilSigned(whole->extent, radix)};
}

} // namespace

bool isThread(Value value) { return isa_and_present<tile::ThreadIdOp>(value.getDefiningOp()); }

bool Owners::isFixed(Value value, Operation* scope) const {
  Operation* owner = value.getParentBlock()->getParentOp();
  return !threads_.varies(value) &&
         (scope ? !scope->isAncestor(owner)
                : !isa<LoopLikeOpInterface>(owner) && !owner->getParentOfType<LoopLikeOpInterface>());
}

bool Owners::agree(const tile::Access& first, const tile::Access& second) {
  if (first.buffer != second.buffer || first.indices.empty() || second.indices.empty() ||
      Place(first.buffer).hasChangingShape())
    return false;
  if (first.op->getParentOfType<tile::ParallelOp>() || second.op->getParentOfType<tile::ParallelOp>())
    return agreeInLoops(first, second);
  const std::optional<Striping> a = stripingOf(first, nullptr);
  const std::optional<Striping> b = stripingOf(second, nullptr);
  return (a && b && a->dimension == b->dimension && a->stride == b->stride && a->base.hasTermsOf(b->base) &&
          a->base.constant == b->base.constant) ||
         agreeByDigits(first, second);
}

// Each digit of the thread's index can be read back from some subscript, as in `Y[thread / 32, thread % 32]`.
bool Owners::agreeByDigits(const tile::Access& first, const tile::Access& second) {
  SmallVector<ThreadDigit> told;
  for (auto [x, y] : llvm::zip(first.indices, second.indices)) {
    const LinearForm a(x);
    const LinearForm b(y);
    for (auto [term, stride] : a.terms) {
      const std::optional<ThreadDigit> digit = digitOf(term, tile::threadsAround(first.op));
      if (digit && stride > 0 && stride <= INT32_MAX && b.terms.lookup(term) == stride &&
          differByLessThan(a, b, term, stride * digit->extent))
        told.push_back(*digit);
    }
  }
  llvm::sort(told, [](ThreadDigit x, ThreadDigit y) { return x.weight < y.weight; });
  int64_t known = 1; // The thread's index is the same modulo this.
  for (const ThreadDigit digit : told)
    known = digit.weight == known ? known * digit.extent : known;
  return known >= tile::threadsAround(first.op);
}

bool Owners::differByLessThan(const LinearForm& a, const LinearForm& b, Value term, int64_t period) {
  const int64_t stride = a.terms.lookup(term);
  auto rangeOf = [&](const LinearForm& own, const LinearForm& other) {
    LinearForm rest;
    for (auto [value, coefficient] : own.terms)
      if (value != term && !facts_.of(value).isMultipleOf(period / std::gcd(period, coefficient)) &&
          !(isFixed(value, nullptr) && other.terms.lookup(value) == coefficient))
        rest.terms[value] = coefficient;
    return rest.fact(facts_);
  };
  const Fact x = rangeOf(a, b);
  const Fact y = rangeOf(b, a);
  const int64_t shift = llvm::mod(a.constant - b.constant + period / 2, period) - period / 2;
  return x.fitsInt32() && y.fitsInt32() && x.max - y.min + shift < stride && y.max - x.min - shift < stride;
}

// Two parallel loops with the same thread digits, whose variables index the same dimensions from corners that
// are whole periods of those digits apart.
bool Owners::agreeInLoops(const tile::Access& first, const tile::Access& second) {
  auto a = first.op->getParentOfType<tile::ParallelOp>();
  auto b = second.op->getParentOfType<tile::ParallelOp>();
  if (!a || !b || a.getExtents().size() != b.getExtents().size())
    return false;
  const tile::Layout& layout = a.getLayoutAttr().getValue();
  if (layout.threads != b.getLayoutAttr().getValue().threads ||
      (layout.hasReplicas() && !(first.writes() && second.writes())))
    return false;
  return llvm::all_of(llvm::seq<int>(static_cast<int>(a.getExtents().size())), [&](int axis) {
    const int64_t period = layout.threadPeriod(axis);
    return period == 1 || llvm::any_of(llvm::zip(first.indices, second.indices), [&](auto indices) {
             LinearForm x(std::get<0>(indices));
             LinearForm y(std::get<1>(indices));
             if (x.take(a.getBody()->getArgument(axis)) != 1 || y.take(b.getBody()->getArgument(axis)) != 1)
               return false;
             for (LinearForm* form : {&x, &y})
               form->terms.remove_if([&](const auto& term) {
                 return facts_.of(term.first).isMultipleOf(period / std::gcd(period, term.second));
               });
             return x.hasTermsOf(y) && (x.constant - y.constant) % period == 0 &&
                    llvm::all_of(x.terms, [&](const auto& term) { return isFixed(term.first, nullptr); });
           });
  });
}

bool Owners::keepsItsThreads(const tile::Access& access) {
  const auto isOfThread = [](auto& self, Value value) -> bool {
    Operation* op = value.getDefiningOp();
    return op && isArithmetic(op) &&
           llvm::all_of(op->getOperands(), [&](Value operand) { return self(self, operand); });
  };
  return llvm::any_of(access.indices, [&](Value index) {
    LinearForm own, common;
    for (auto [value, coefficient] : LinearForm(index).terms)
      (threads_.varies(value) ? own : common).terms[value] = coefficient;
    const Fact range = own.fact(facts_);
    const int64_t step = common.fact(facts_).divisor;
    return !own.terms.empty() && range.fitsInt32() && (step == 0 || range.max - range.min < step) &&
           llvm::all_of(own.terms, [&](const auto& term) { return isOfThread(isOfThread, term.first); });
  });
}

bool Owners::provablyChange(const tile::Access& access, Operation* loop) {
  auto stepsPlainly = [](Value value) {
    scf::ForOp owner = scf::getForInductionVarOwner(value);
    return owner && owner.getConstantStep();
  };
  bool namesThread = false;
  for (const Value index : access.indices) {
    LinearForm form(index);
    if (!llvm::all_of(form.terms, [&](const auto& term) {
          return isThread(term.first) || stepsPlainly(term.first) || isFixed(term.first, loop);
        }))
      return false;
    unfoldStrides(form, threads_, facts_);
    if (llvm::any_of(form.terms, [&](const auto& term) {
          return threads_.varies(term.first) && !isThread(term.first) && !stepsPlainly(term.first);
        }))
      return false;
    namesThread |=
        llvm::any_of(form.terms, [](const auto& term) { return isThread(term.first) && term.second > 0; });
  }
  return namesThread && !stripingOf(access, loop);
}

std::optional<Owners::Striping> Owners::stripingOf(const tile::Access& access, Operation* scope) {
  for (auto [dimension, index] : llvm::enumerate(access.indices)) {
    LinearForm form(index);
    const int64_t strides = unfoldStrides(form, threads_, facts_);
    const auto* thread = llvm::find_if(form.terms, [](const auto& term) { return isThread(term.first); });
    if (thread == form.terms.end() || thread->second < 0)
      continue;
    Striping striping{dimension, form.take(thread->first)};
    const int64_t round = striping.stride * tile::threadsAround(access.op);
    LinearForm withinStride;
    withinStride.constant = llvm::mod(form.constant, striping.stride);
    striping.base.constant = llvm::mod(form.constant - withinStride.constant, round);
    for (auto [value, coefficient] : form.terms)
      if (!facts_.of(value).isMultipleOf(round / std::gcd(round, coefficient)))
        (isFixed(value, scope) ? striping.base : withinStride).terms[value] = coefficient;
    if (strides % round == 0 && withinStride.fact(facts_).isWithin(0, striping.stride - 1))
      return striping;
  }
  return std::nullopt;
}

} // namespace tlc
