#include "passes/gradient/Footprints.h"

#include "passes/analysis/LinearForm.h"

using namespace mlir;

namespace tlc::gradient {
namespace {

/// One term of an index. Its values lie `stride` apart, and there are at most `count` of them.
struct Digit {
  Value value; ///< Null for the digit that tells several accesses apart.
  int64_t stride = 1;
  int64_t count = 1;
};

/// The indices of accesses that differ only by multiples of one constant, such as `4 * i + n` for each n.
struct Pattern {
  SmallVector<LinearForm> forms;
  size_t dimension = 0;
  Digit extra;
};

/// A reversed loop's index takes the same values as the loop's own, which stands for it here.
LinearForm formOf(Value index) {
  LinearForm form(index);
  for (auto [term, coefficient] : LinearForm(index).terms)
    for (Operation* user : term.getUsers())
      if (user->hasAttr(kMirrorAttribute) && user->getOperand(1) == term) {
        form.add(user->getResult(0), coefficient);
        form.terms[term] = -coefficient;
      }
  return form;
}

Values variablesAround(Operation* op, Operation* scope) {
  Values variables;
  do {
    op = op->getParentOp();
    if (isa<scf::WhileOp>(op))
      variables.emplace_back(); // Nothing can tell its iterations apart.
    else if (!isa<scf::IfOp>(op))
      llvm::append_range(variables, op->getRegion(0).getArguments());
  } while (op != scope);
  return variables;
}

/// The indices of `access`, as if it stood in the parallel loop of `first`.
std::optional<SmallVector<LinearForm>> formsOf(const tile::Access& access, const tile::Access& first) {
  auto loop = access.op->getParentOfType<tile::ParallelOp>(),
       other = first.op->getParentOfType<tile::ParallelOp>();
  if (access.buffer != first.buffer || !loop || !other || loop->getBlock() != other->getBlock() ||
      loop.getExtents() != other.getExtents())
    return std::nullopt;
  return llvm::map_to_vector(access.indices, [&](Value index) {
    LinearForm form = formOf(index);
    for (auto [own, theirs] :
         llvm::zip_equal(loop.getBody()->getArguments(), other.getBody()->getArguments()))
      form.add(theirs, form.take(own));
    return form;
  });
}

std::optional<Pattern> patternOf(ArrayRef<tile::Access> accesses) {
  Pattern pattern{llvm::map_to_vector(accesses.front().indices, formOf)};
  SmallVector<int64_t> shifts = {0};
  for (const tile::Access& access : accesses.drop_front()) {
    const auto forms = formsOf(access, accesses.front());
    if (!forms || !llvm::equal(*forms, pattern.forms, std::mem_fn(&LinearForm::hasTermsOf)))
      return std::nullopt;
    const auto differing = llvm::filter_to_vector(llvm::seq(forms->size()), [&](size_t d) {
      return (*forms)[d].constant != pattern.forms[d].constant;
    });
    if (differing.size() != 1 || (shifts.size() > 1 && differing[0] != pattern.dimension))
      return std::nullopt;
    pattern.dimension = differing[0];
    shifts.push_back((*forms)[differing[0]].constant - pattern.forms[differing[0]].constant);
  }
  if (shifts.size() == 1)
    return pattern;
  llvm::sort(shifts);
  pattern.extra = {Value(), shifts[1] - shifts[0], std::ssize(shifts)};
  pattern.forms[pattern.dimension].constant += shifts[0];
  for (auto [number, shift] : llvm::enumerate(shifts))
    if (pattern.extra.stride == 0 || shift != shifts[0] + static_cast<int64_t>(number) * pattern.extra.stride)
      return std::nullopt;
  return pattern;
}

/// Finds the variables whose values follow from an element's indices.
class Decoding {
public:
  Decoding(Operation* scope, const Values& variables) : scope_(scope), variables_(variables) {
    for (const Value variable : variables)
      if (variable && facts_.of(variable).constant())
        known_.insert(variable);
  }

  bool findsAll(const Pattern& pattern) {
    bool isExtraKnown = pattern.extra.count == 1;
    for (size_t before = SIZE_MAX; std::exchange(before, known_.size()) != known_.size();) {
      for (auto [dimension, form] : llvm::enumerate(pattern.forms)) {
        const bool hasExtra = dimension == pattern.dimension;
        isExtraKnown |= decode(form, hasExtra ? pattern.extra : Digit()) && hasExtra;
      }
      for (const Value value : Values(known_.getArrayRef()))
        joinQuotient(value);
    }
    return isExtraKnown &&
           llvm::all_of(variables_, [&](Value variable) { return known_.contains(variable); });
  }

  /// The form's digits that are not known yet, by rising stride.
  SmallVector<Digit> digitsOf(const LinearForm& form, Digit extra) {
    SmallVector<Digit> digits = {extra};
    for (auto [term, coefficient] : form.terms) {
      const Fact fact = facts_.of(term);
      const int64_t step = std::clamp<int64_t>(fact.divisor, 1, INT32_MAX);
      if (!isKnown(term))
        digits.push_back({term, std::abs(coefficient) * step,
                          fact.fitsInt32() ? (fact.max - fact.min) / step + 1 : int64_t{INT32_MAX}});
    }
    llvm::erase_if(digits, [](const Digit& digit) { return digit.count == 1; });
    std::ranges::sort(digits, {}, &Digit::stride);
    return digits;
  }

private:
  bool isKnown(Value value) {
    if (!isInside(scope_, value) || known_.contains(value))
      return true;
    Operation* op = value.getDefiningOp();
    return op && isArithmetic(op) &&
           llvm::all_of(op->getOperands(), [&](Value operand) { return isKnown(operand); });
  }

  /// A number in a mixed radix gives its digits.
  bool decode(const LinearForm& form, Digit extra = {}) {
    const SmallVector<Digit> digits = digitsOf(form, extra);
    double reach = 0;
    for (const Digit& digit : digits) {
      if (static_cast<double>(digit.stride) <= reach)
        return false;
      reach += static_cast<double>(digit.stride) * static_cast<double>(digit.count - 1);
    }
    for (const Digit& digit : digits)
      if (digit.value)
        known_.insert(digit.value);
    return true;
  }

  /// A quotient and its remainder give the dividend.
  void joinQuotient(Value value) {
    auto quotient = value.getDefiningOp<arith::FloorDivSIOp>();
    if (quotient && llvm::any_of(quotient.getLhs().getUsers(), [&](Operation* user) {
          return isa<tile::ModOp>(user) && user->getOperands() == quotient->getOperands() &&
                 known_.contains(user->getResult(0)) && isKnown(quotient.getRhs());
        }))
      decode(LinearForm(quotient.getLhs()));
  }

  Operation* scope_;
  Values variables_;
  SetVector<Value> known_;
  Facts facts_;
};

/// Where a loop's or the grid's index ends, if it starts at 0.
OpFoldResult endOf(Value variable) {
  const auto index = dyn_cast<BlockArgument>(variable);
  Operation* owner = index ? index.getOwner()->getParentOp() : nullptr;
  if (auto kernel = dyn_cast_if_present<tile::KernelOp>(owner))
    return kernel.getGrid()[index.getArgNumber()];
  if (auto loop = dyn_cast_if_present<tile::ParallelOp>(owner))
    return IntegerAttr::get(variable.getType(), loop.getExtents()[index.getArgNumber()]);
  auto loop = dyn_cast_if_present<scf::ForOp>(owner);
  return loop && isZeroInteger(loop.getLowerBound()) && isOneInteger(loop.getStep()) ? loop.getUpperBound()
                                                                                     : OpFoldResult();
}

} // namespace

bool reaches(OpFoldResult steps, int64_t stride, Value size) {
  if (const auto count = getConstantIntValue(steps))
    return *count * stride >= getConstantIntValue(size).value_or(INT64_MAX);
  auto quotient = cast<Value>(steps).getDefiningOp<arith::CeilDivSIOp>();
  return (stride == 1 && cast<Value>(steps) == size) ||
         (quotient && quotient.getLhs() == size && getConstantIntValue(quotient.getRhs()) == stride);
}

bool isInjective(tile::ParallelOp loop, ValueRange indices, bool amongUsed) {
  Values variables(loop.getBody()->getArguments());
  llvm::erase_if(variables, [&](Value variable) { return amongUsed && !dependsOn(indices, variable, loop); });
  return Decoding(loop, variables).findsAll({llvm::to_vector_of<LinearForm>(indices)});
}

bool touchAtMostOnce(ArrayRef<tile::Access> accesses) {
  if (accesses.empty())
    return true;
  auto kernel = accesses.front().op->getParentOfType<tile::KernelOp>();
  const Place place(accesses.front().buffer);
  const auto decidesShape = [&](Value block) { return dependsOn(place.innerSizesOfView(), block, kernel); };
  if (place.hasChangingShape() || llvm::any_of(kernel.getBody()->getArguments(), decidesShape))
    return false;
  const std::optional<Pattern> pattern = patternOf(accesses);
  return pattern && Decoding(kernel, variablesAround(accesses.front().op, kernel)).findsAll(*pattern);
}

bool touchExactlyOnce(ArrayRef<tile::Access> accesses) {
  const auto isGuarded = [](const tile::Access& access) { return access.op->getParentOfType<scf::IfOp>(); };
  if (accesses.empty() || !touchAtMostOnce(accesses) || llvm::any_of(accesses, isGuarded))
    return false;
  const tile::Access& first = accesses.front();
  auto kernel = first.op->getParentOfType<tile::KernelOp>();
  const Values variables = variablesAround(first.op, kernel);
  const Pattern pattern = *patternOf(accesses);
  Decoding decoding(kernel, variables);
  DenseSet<Value> seen;
  for (auto [dimension, form, size] : llvm::enumerate(pattern.forms, Place(first.buffer).sizes())) {
    const auto isOwn = [&](const auto& term) {
      return term.second > 0 && endOf(term.first) && seen.insert(term.first).second;
    };
    if (form.constant != 0 || !llvm::all_of(form.terms, isOwn))
      return false;
    int64_t stride = 1;
    OpFoldResult steps = IntegerAttr::get(size.getType(), 1);
    for (const Digit& digit :
         decoding.digitsOf(form, dimension == pattern.dimension ? pattern.extra : Digit())) {
      stride *= getConstantIntValue(steps).value_or(0);
      if (digit.stride != stride)
        return false;
      steps = digit.value ? endOf(digit.value) : IntegerAttr::get(size.getType(), digit.count);
    }
    if (!reaches(steps, stride, size))
      return false;
  }
  // A loop that the indices ignore may still make no iteration at all.
  return llvm::all_of(variables, [&](Value variable) {
    return seen.contains(variable) || (endOf(variable) && isOneInteger(endOf(variable)));
  });
}

bool staysWithin(const tile::Access& other, const tile::Access& cover) {
  auto kernel = cover.op->getParentOfType<tile::KernelOp>();
  if (other.buffer != cover.buffer || !kernel->isAncestor(other.op))
    return false;
  Facts facts;
  return llvm::all_of(llvm::zip_equal(other.indices, cover.indices), [&](auto pair) {
    LinearForm theirs = formOf(std::get<0>(pair)), covered = formOf(std::get<1>(pair));
    int64_t span = INT64_MAX;
    for (const Value block : kernel.getBody()->getArguments()) {
      if (facts.of(block).constant())
        continue;
      const int64_t stride = covered.take(block);
      if (stride != 0 && theirs.take(block) != stride)
        return false;
      span = stride != 0 ? std::min(span, stride) : span;
    }
    return span == INT64_MAX ||
           (covered.fact(facts).isWithin(0, span - 1) && theirs.fact(facts).isWithin(0, span - 1));
  });
}

} // namespace tlc::gradient
