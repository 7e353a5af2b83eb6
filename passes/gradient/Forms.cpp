// How arithmetic changes the forms of Shifts.h.
#include "passes/gradient/Shifts.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace tlc::gradient {
namespace {

using enum Form::Kind;

/// A maximum with a constant below this only keeps a value finite.
constexpr double kFloor = -1e9;

/// Coefficients such as `scale * log2(e)` were rounded to float32 on different ways.
bool areClose(double first, double second) { return std::abs(first - second) <= 1e-6 * std::abs(first); }

bool haveSameShifts(const Form& first, const Form& second) {
  return first.kind == second.kind && first.shifts.size() == second.shifts.size() &&
         llvm::all_of(first.shifts, [&](const Shift& shift) {
           return llvm::any_of(second.shifts, [&](const Shift& other) {
             return shift.variable == other.variable && shift.isLike(other) &&
                    areClose(shift.coefficient, other.coefficient);
           });
         });
}

bool is(const Form& form, Form::Kind kind) { return form.isFree() || form.kind == kind; }

/// The sum of two sums, or the product of two products.
Form combine(const Form& first, const Form& second, Form::Kind kind) {
  const double neutral = kind == Sum ? 0 : 1;
  Form result{kind, first.shifts,
              (first.isBare || first.constant == neutral) && (second.isBare || second.constant == neutral)};
  for (const Shift& shift : second.shifts) {
    auto same = llvm::find_if(result.shifts, [&](const Shift& other) {
      return other.variable == shift.variable && other.isLike(shift);
    });
    if (same == result.shifts.end())
      result.shifts.push_back(shift);
    else if (areClose(same->coefficient, -shift.coefficient))
      result.shifts.erase(same);
    else
      same->coefficient += shift.coefficient;
  }
  return result.isFree() ? Form() : result;
}

Form withKind(Form form, Form::Kind from, Form::Kind to, double coefficient) {
  if (form.kind != from)
    return forms::unknown(form);
  form.kind = to;
  return forms::scaled(form, coefficient);
}

Form negate(Form form) {
  if (form.kind == Sum)
    return forms::scaled(form, -1);
  form.isBare = false;
  return form;
}

/// A sum keeps its form only under a factor that is the same for all elements.
Form times(const Form& first, const Form& second, Value firstValue, Value secondValue,
           const Activity& activity) {
  if (first.isFree() && !second.isFree())
    return times(second, first, secondValue, firstValue, activity);
  if (first.kind != Sum || first.isFree() || !second.isFree())
    return forms::multiply(first, second);
  if (second.constant)
    return forms::scaled(first, *second.constant);
  Operation* source = secondValue.getDefiningOp();
  const bool isCommon =
      source && !source->getParentOfType<tile::ParallelOp>() && !activity.isActive(secondValue);
  return isCommon ? forms::scaled(first, 1, secondValue) : forms::unknown(first);
}

/// Whether the second is a constant that only guards the first in rows that are wholly masked, as in
/// `max(mass, 1e-20)` and `max(peak, -1e30)`. Elsewhere a softmax's sum is at least 1.
bool guards(const Form& value, const Form& guard, Type type) {
  if (!guard.constant || value.isFree())
    return false;
  return value.kind == Product ? std::abs(*guard.constant) <= (type.isF64() ? 1e-14 : 1e-6)
                               : value.isBare && *guard.constant <= kFloor;
}

/// The arm that other rows take, of `0 if peak == -inf else x` or `1 if mass == 0 else mass`.
std::optional<unsigned> armOfUnmasked(arith::SelectOp select, ArrayRef<Form> operands) {
  auto test = select.getCondition().getDefiningOp<arith::CmpFOp>();
  APFloat bound(0.0);
  if (!test || !matchPattern(test.getRhs(), m_ConstantFloat(&bound)))
    return std::nullopt;
  const unsigned arm =
      arith::applyCmpPredicate(test.getPredicate(), APFloat::getOne(bound.getSemantics()), bound) ? 1 : 2;
  const bool isGuard = bound.isInfinity() ? operands[arm].isBare
                                          : bound.isZero() && operands[arm].kind == Product &&
                                                select->getOperand(arm) == test.getLhs();
  return isGuard && operands[3 - arm].constant ? std::optional(arm) : std::nullopt;
}

} // namespace

bool Shift::isLike(const Shift& other) const {
  return dimensions == other.dimensions && std::ranges::is_permutation(factors, other.factors);
}

bool Form::operator==(const Form& other) const {
  return haveSameShifts(*this, other) && isBare == other.isBare && constant == other.constant;
}

Form forms::unknown(ArrayRef<Form> sources) {
  Form result{Unknown};
  for (const Form& source : sources)
    for (const Shift& shift : source.shifts)
      if (llvm::none_of(result.shifts, [&](const Shift& other) { return other.variable == shift.variable; }))
        result.shifts.push_back({shift.variable});
  return result.isFree() ? Form() : result;
}

Form forms::add(const Form& first, const Form& second) {
  if (first.isZero() || second.isZero())
    return first.isZero() ? second : first;
  if (is(first, Sum) && is(second, Sum))
    return combine(first, second, Sum);
  return first.kind == Product && haveSameShifts(first, second) ? Form{Product, first.shifts}
                                                                : unknown({first, second});
}

Form forms::multiply(const Form& first, const Form& second) {
  if (first.isZero() || second.isZero())
    return {.constant = 0};
  return is(first, Product) && is(second, Product) ? combine(first, second, Product)
                                                   : unknown({first, second});
}

Form forms::scaled(Form form, double coefficient, Value factor) {
  for (Shift& shift : form.shifts) {
    shift.coefficient *= coefficient;
    if (factor)
      shift.factors.push_back(factor);
  }
  form.constant.reset();
  return form;
}

Form forms::either(const Form& first, const Form& second) {
  if (first == second)
    return first;
  // Any product may be 0, and any sum infinite.
  const auto admits = [](const Form& form, const Form& other) {
    return other.constant && !form.isFree() &&
           (form.kind == Product ? other.isZero() : std::isinf(*other.constant));
  };
  if (admits(second, first))
    return {second.kind, second.shifts};
  return admits(first, second) || haveSameShifts(first, second) ? Form{first.kind, first.shifts}
                                                                : unknown({first, second});
}

Form forms::moved(Form form, function_ref<int(int)> move) {
  for (Shift& shift : form.shifts)
    for (int& dimension : shift.dimensions) {
      dimension = move(dimension);
      if (dimension < 0)
        return unknown(form);
    }
  return form;
}

Form forms::of(Operation* op, ArrayRef<Form> operands, const Activity& activity) {
  if (APFloat number(0.0); matchPattern(op, m_ConstantFloat(&number)))
    return {.constant = number.convertToDouble()};
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return operands[0];
  if (isa<arith::MulFOp, math::FmaOp>(op)) {
    const Form product = times(operands[0], operands[1], op->getOperand(0), op->getOperand(1), activity);
    return isa<math::FmaOp>(op) ? add(product, operands[2]) : product;
  }
  if (llvm::all_of(operands, std::mem_fn(&Form::isFree)))
    return {};
  const Form &x = operands.front(), &y = operands.back();
  const Type type = op->getResult(0).getType();
  for (const auto& [value, guard] : {std::pair(x, y), std::pair(y, x)})
    if (guards(value, guard, type) &&
        (isa<arith::MaxNumFOp, arith::MaximumFOp>(op) || (isa<arith::AddFOp>(op) && value.kind == Product)))
      return value;
  if (isa<arith::AddFOp, arith::SubFOp>(op))
    return add(x, isa<arith::AddFOp>(op) || y.isFree() ? y : negate(y));
  if (isa<arith::NegFOp>(op))
    return negate(x);
  if (isa<arith::DivFOp>(op))
    return x.kind == Sum && y.constant ? scaled(x, 1 / *y.constant) : multiply(x, scaled(y, -1));
  if (isa<math::ExpOp, math::Exp2Op>(op))
    return withKind(x, Sum, Product, isa<math::ExpOp>(op) ? 1 : std::numbers::ln2);
  if (isa<math::LogOp, math::Log2Op>(op))
    return withKind(x, Product, Sum, isa<math::LogOp>(op) ? 1 : std::numbers::log2e);
  if (isa<arith::MaxNumFOp, arith::MaximumFOp, arith::MinNumFOp, arith::MinimumFOp>(op))
    return either(x, y);
  if (isa<arith::CmpFOp>(op))
    return either(x, y).kind == Unknown ? unknown(operands) : Form();
  if (auto select = dyn_cast<arith::SelectOp>(op); select && x.isFree()) {
    const std::optional<unsigned> arm = armOfUnmasked(select, operands);
    return arm ? operands[*arm] : either(operands[1], operands[2]);
  }
  return unknown(operands);
}

} // namespace tlc::gradient
