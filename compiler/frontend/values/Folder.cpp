// Python's binary operators on compile-time values.
#include "compiler/frontend/values/Folder.h"

#include "compiler/frontend/ir/Analysis.h"
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/values/Classes.h"
#include "compiler/frontend/values/Containers.h"
#include "compiler/frontend/values/Text.h"

#include <cmath>
#include <compare>

namespace tlc::frontend {
namespace {

[[noreturn]] void failOperands(Operator op, Value left, Value right) {

  fail("'{}' cannot be applied to {} and {}{}", spelling(op), describe(left), describe(right),
       !isTile(left) && !isTile(right) ? ""
       : op == Operator::MatMul        ? "; use T.gemm"
                                       : "; take the elements one by one, in a T.Parallel loop");
}

Value foldReals(Operator op, double a, double b) {
  if (b == 0 && op >= Operator::Divide && op <= Operator::Modulo)
    fail("division by zero");
  switch (op) {
  case Operator::Add: return a + b;
  case Operator::Subtract: return a - b;
  case Operator::Multiply: return a * b;
  case Operator::Divide: return a / b;
  case Operator::Power:
    if (a == 0 && b < 0)
      fail("division by zero");
    if (a < 0 && b != std::floor(b))
      fail("a negative number has no real power of {}", b);
    return std::pow(a, b);
  default: break;
  }
  const double rest = std::fmod(a, b);
  const bool hasOtherSign = rest != 0 && (rest < 0) != (b < 0);
  return op == Operator::Modulo ? std::copysign(hasOtherSign ? rest + b : rest, b)
                                : std::copysign(std::nearbyint((a - rest) / b) - hasOtherSign, a / b);
}

Integer foldIntegers(Operator op, Integer a, Integer b) {
  constexpr int kWidth = 128;
  Integer result = 0;
  bool overflows = false;
  if (b == 0 && (op == Operator::FloorDivide || op == Operator::Modulo))
    fail("division by zero");
  if (b < 0 && (op == Operator::ShiftLeft || op == Operator::ShiftRight))
    fail("a shift count cannot be negative");
  const auto hasOtherSign = [&] { return a % b != 0 && (a < 0) != (b < 0); };
  switch (op) {
  case Operator::BitOr: return a | b;
  case Operator::BitXor: return a ^ b;
  case Operator::BitAnd: return a & b;
  case Operator::ShiftRight: return a >> std::min<Integer>(b, kWidth - 1);
  case Operator::ShiftLeft:
    return a == 0 ? 0 : foldIntegers(Operator::Multiply, a, foldIntegers(Operator::Power, 2, b));
  case Operator::FloorDivide: return a / b - hasOtherSign();
  case Operator::Modulo: return a % b + (hasOtherSign() ? b : 0);
  case Operator::Add: overflows = __builtin_add_overflow(a, b, &result); break;
  case Operator::Subtract: overflows = __builtin_sub_overflow(a, b, &result); break;
  case Operator::Multiply: overflows = __builtin_mul_overflow(a, b, &result); break;
  default:
    result = b == 0 ? 1 : foldIntegers(Operator::Power, a, b / 2);
    result = foldIntegers(Operator::Multiply, result, result);
    return b % 2 == 0 ? result : foldIntegers(Operator::Multiply, result, a);
  }
  // The most negative integer is left out, so that every one can be negated.
  if (overflows || result == std::numeric_limits<Integer>::min())
    fail("the result does not fit in the {} bits of a compile-time integer", kWidth);
  return result;
}

bool isInSet(Context& context, Value set, Value item) {
  return llvm::any_of(set.as<Sequence>()->items,
                      [&](Value member) { return areEqual(context, member, item); });
}

/// With `needsOrder`, values that are merely different are an error.
std::partial_ordering order(Context& context, Value left, Value right, bool needsOrder, int depth) {
  context.spend(1);
  if (depth > limits::kNesting)
    exceedLimit("nesting", limits::kNesting, "levels");
  if (!needsOrder && (isSameEnumerator(left, right) || isSameClass(left.as<Class>(), right.as<Class>())))
    return std::partial_ordering::equivalent;
  // A user's `__eq__` could change the containers that are being walked, so it is not called from here.
  for (const Value operand : {left, right})
    if (const Class* type = classOf(operand);
        type && !needsOrder && left.identity() != right.identity() && findMember(*type, "__eq__"))
      fail("{} defines __eq__, which is not called for the items of a container; compare them one by one",
           type->name);
  left = plainOf(left);
  right = plainOf(right);
  if (const Class* type = classOf(left);
      type && type->kind == Class::Kind::Data && type->comparesFields && isSameClass(type, classOf(right)))
    return order(context, context.tuple(comparedFieldsOf(left)), context.tuple(comparedFieldsOf(right)),
                 needsOrder, depth + 1);
  if (const auto a = integerOf(left), b = integerOf(right); a && b)
    return *a <=> *b;
  if (const auto a = realOf(left), b = realOf(right); a && b)
    return *a <=> *b;
  if (isNumber(left) && isNumber(right)) {
    const auto isSize = [&](Value value) { return naturalType(context, value).isIndex(); };
    if (const auto gap = isSize(left) && isSize(right) ? constantDifference(right, left) : std::nullopt)
      return *gap <=> 0;
    failAsRunTime(context, isRunTime(left) ? left : right, "what is compared here");
  }
  if (const auto *a = left.as<std::string>(), *b = right.as<std::string>(); a && b) {
    context.spend(static_cast<std::int64_t>(a->size() / 64));
    return *a <=> *b;
  }
  if (!needsOrder && left.is<Loop>() && right.is<Loop>())
    return order(context, context.list(itemsOf(context, left)), context.list(itemsOf(context, right)), false,
                 depth + 1);
  const auto *a = left.as<Sequence>(), *b = right.as<Sequence>();
  if (a && b && a->kind == b->kind && a->kind != Sequence::Kind::Set) {
    for (const auto [first, second] : llvm::zip(a->items, b->items))
      if (order(context, first, second, false, depth + 1) != 0)
        return needsOrder ? order(context, first, second, true, depth + 1) : std::partial_ordering::unordered;
    return a->items.size() <=> b->items.size();
  }
  const auto isOpaque = [](Value value) {
    return value.is<Namespace>() || value.is<Module>() || isTile(value);
  };
  if (needsOrder || (isOpaque(left) && !right.is<None>()) || (isOpaque(right) && !left.is<None>()))
    fail("cannot compare {} with {}", describe(left), describe(right));

  bool isEqual = left.is<None>() ? right.is<None>() : left.identity() && left.identity() == right.identity();
  if (a && b && a->kind == b->kind)
    isEqual = a->items.size() == b->items.size() &&
              llvm::all_of(a->items, [&](Value item) { return isInSet(context, right, item); });
  if (const auto *first = left.as<Dict>(), *second = right.as<Dict>(); first && second)
    isEqual = first->keys.size() == second->keys.size() &&
              llvm::all_of(llvm::zip(first->keys, first->values), [&](const auto& entry) {
                const Value* other = findEntry(context, *second, std::get<0>(entry));
                return other && order(context, std::get<1>(entry), *other, false, depth + 1) == 0;
              });
  return isEqual ? std::partial_ordering::equivalent : std::partial_ordering::unordered;
}

/// Equal strings count as one object, as dtypes are.
bool areIdentical(Context& context, Value left, Value right) {
  if (isRunTime(left) || isRunTime(right))
    return left.is<Scalar>() && right.is<Scalar>() && left.as<Scalar>()->value == right.as<Scalar>()->value;
  if (left.identity() && !left.is<std::string>())
    return left.identity() == right.identity() || isSameEnumerator(left, right) ||
           isSameClass(left.as<Class>(), right.as<Class>());
  return left.is<bool>() == right.is<bool>() && left.is<double>() == right.is<double>() &&
         (!right.identity() || right.is<std::string>()) && areEqual(context, left, right);
}

Value compare(Context& context, Operator op, Value left, Value right) {
  switch (op) {
  case Operator::In: return contains(context, right, left);
  case Operator::NotIn: return applyUnary(context, Operator::Not, contains(context, right, left));
  case Operator::Is: return areIdentical(context, left, right);
  case Operator::IsNot: return !areIdentical(context, left, right);
  case Operator::Equal: return areEqual(context, left, right);
  case Operator::NotEqual: return !areEqual(context, left, right);
  default: break;
  }
  const std::partial_ordering found = order(context, left, right, true, 0);
  return op == Operator::Less        ? found < 0
         : op == Operator::LessEqual ? found <= 0
         : op == Operator::Greater   ? found > 0
                                     : found >= 0;
}

template <typename Items>
Items repeat(const Items& items, Integer count) {
  Items repeated;
  for (; count > 0 && !items.empty(); --count) {
    repeated.insert(repeated.end(), items.begin(), items.end());
    Context::checkListSize(repeated.size());
  }
  return repeated;
}

Value foldContainers(Context& context, Operator op, Value left, Value right) {
  if (op == Operator::Multiply && integerOf(left))
    std::swap(left, right);
  const std::optional<Integer> count = op == Operator::Multiply ? integerOf(right) : std::nullopt;
  if (const auto* text = left.as<std::string>()) {
    if (op == Operator::Add && right.is<std::string>())
      return context.string(*text + *right.as<std::string>());
    if (op == Operator::Modulo)
      return context.string(formatWithPercent(context, *text, right));
    if (count)
      return context.string(repeat(*text, *count));
  }
  if (const auto* sequence = left.as<Sequence>(); sequence && sequence->kind != Sequence::Kind::Set) {
    if (op == Operator::Add && right.is<Sequence>()) {
      Values joined = sequence->items;
      llvm::append_range(joined, right.as<Sequence>()->items);
      return context.sequence(sequence->kind, std::move(joined));
    }
    if (count)
      return context.sequence(sequence->kind, repeat(sequence->items, *count));
  }
  if (const auto *a = left.as<Sequence>(), *b = right.as<Sequence>();
      a && b && a->kind == Sequence::Kind::Set && b->kind == a->kind &&
      (op <= Operator::BitAnd || op == Operator::Subtract)) {
    Values kept;
    for (const Value item : llvm::concat<const Value>(a->items, b->items)) {
      const bool isInLeft = isInSet(context, left, item), isInRight = isInSet(context, right, item);
      if (integerOf(foldBinary(context, op, isInLeft, isInRight)) == 1)
        kept.push_back(item);
    }
    return makeSet(context, kept);
  }
  if (op == Operator::BitOr && left.is<Dict>() && right.is<Dict>()) {
    Dict* merged = makeDict(context);
    updateDict(context, *merged, left);
    updateDict(context, *merged, right);
    return merged;
  }
  if (op == Operator::Multiply && isRunTime(right) && (left.is<Sequence>() || left.is<std::string>()))
    failAsRunTime(context, right, "the number of repetitions");
  failOperands(op, left, right);
}

} // namespace

bool areEqual(Context& context, Value left, Value right) {
  return order(context, left, right, false, 0) == 0;
}

Value foldBinary(Context& context, Operator op, Value left, Value right) {
  if (isComparison(op))
    return compare(context, op, left, right);
  if (op == Operator::MatMul)
    failOperands(op, left, right);
  const std::optional<Integer> a = integerOf(left), b = integerOf(right);
  if (a && b && op != Operator::Divide && (op != Operator::Power || *b >= 0)) {
    const Integer result = foldIntegers(op, *a, *b);
    return op <= Operator::BitAnd && left.is<bool>() && right.is<bool>() ? Value(result != 0) : Value(result);
  }
  if (op >= Operator::Add && realOf(left) && realOf(right))
    return foldReals(op, *realOf(left), *realOf(right));
  return foldContainers(context, op, left, right);
}

} // namespace tlc::frontend
