// Evaluates expressions.
#include "compiler/frontend/evaluator/Interpreter.h"
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Regions.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/tilelang/TileLang.h"
#include "compiler/frontend/values/Containers.h"
#include "compiler/frontend/values/Text.h"

#include "llvm/Support/SaveAndRestore.h"

namespace tlc::frontend {

using Kind = Expression::Kind;

Interpreter::Visit::Visit(Interpreter& interpreter, Location location)
    : interpreter_(interpreter), outer_(interpreter.context_.here) {
  if (location.file != 0)
    interpreter.context_.here = location;
  interpreter.context_.spend(1);
  if (interpreter.depth_ >= limits::kTotalNesting)
    exceedLimit("nesting", limits::kTotalNesting, "levels across all calls");
  ++interpreter.depth_;
}

Interpreter::Visit::~Visit() {
  --interpreter_.depth_;
  if (std::uncaught_exceptions() == interpreter_.outerExceptions_)
    interpreter_.context_.here = outer_;
}

Value Interpreter::evaluate(const Expression& expression) {
  const Visit visit(*this, expression.location);
  const auto operand = [&](std::size_t position) { return evaluate(*expression.operands[position]); };
  switch (expression.kind) {
  case Kind::None: return {};
  case Kind::Bool: return expression.integer != 0;
  case Kind::Int: return expression.integer;
  case Kind::Float: return expression.real;
  case Kind::String: return context_.string(expression.text);
  case Kind::Name: return evaluateName(expression);
  case Kind::Interpolation:
  case Kind::Field: return evaluateText(expression);
  case Kind::Attribute: return read(context_, memberOf(operand(0), expression.text));
  case Kind::Subscript: return evaluateSubscript(expression);
  case Kind::Slice: return context_.make(Slice{operand(0), operand(1), operand(2)});
  case Kind::Call: {
    const Value callee = operand(0);
    return invoke(callee, collectArguments(expression, {}));
  }
  case Kind::Unary: return applyUnary(context_, expression.op, operand(0));
  case Kind::Chain: return evaluateChain(expression, 1, operand(0));
  case Kind::Conditional:
    return choose(
        context_, evaluateCondition(*expression.operands[0]), [&] { return operand(1); },
        [&] { return operand(2); });
  case Kind::Walrus: return assignInExpression(*expression.operands[0], operand(1));
  case Kind::Lambda: return define(*expression.function);
  case Kind::Tuple:
  case Kind::List:
  case Kind::Set:
  case Kind::Dict: return evaluateDisplay(expression);
  case Kind::Comprehension: return evaluateComprehension(expression);
  case Kind::Unsupported: fail("{} is not part of the tile language", expression.text);
  default: fail("nothing can be unpacked here");
  }
}

Value Interpreter::evaluateIn(Scope& scope, const Expression& expression) {
  const llvm::SaveAndRestore inside(scope_, &scope);
  return evaluate(expression);
}

/// Only the truth of its operands counts, so `run_time or None` has a value here.
Value Interpreter::evaluateCondition(const Expression& condition) {
  const auto isLogical = [](const auto& link) {
    return link->op == Operator::And || link->op == Operator::Or;
  };
  if (condition.kind != Kind::Chain || !llvm::all_of(llvm::drop_begin(condition.operands), isLogical))
    return truthOf(context_, evaluate(condition));
  const Visit visit(*this, condition.location);
  Value left = evaluateCondition(*condition.operands[0]);
  for (const auto& link : llvm::drop_begin(condition.operands)) {
    const Visit inLink(*this, link->location);
    const auto decided = [&] { return left; };
    const auto undecided = [&] { return evaluateCondition(*link->operands[0]); };
    left = link->op == Operator::And ? choose(context_, left, undecided, decided)
                                     : choose(context_, left, decided, undecided);
  }
  return left;
}

Value Interpreter::evaluateName(const Expression& name) {
  const Value value = lookUp(name.text);
  if (const auto* missing = value.as<Missing>(); missing && !missing->argument) {
    context_.needsArguments = true;
    fail("the parameter '{0}' has no value; pass -D {0}=..., or annotate it before this line, as in "
         "'{0}: T.Tensor(shape, dtype)'",
         missing->name);
  }
  return read(context_, value);
}

/// Applies the links from `link` on. Only a run-time condition makes this recurse.
Value Interpreter::evaluateChain(const Expression& chain, std::size_t link, Value left) {
  for (; link < chain.operands.size(); ++link) {
    const Expression& step = *chain.operands[link];
    const Visit visit(*this, step.location);
    if (step.op == Operator::And || step.op == Operator::Or) {
      const auto decided = [&] { return left; };
      const auto undecided = [&] { return evaluate(*step.operands[0]); };
      left = step.op == Operator::And ? choose(context_, left, undecided, decided)
                                      : choose(context_, left, decided, undecided);
      continue;
    }
    const Value right = evaluate(*step.operands[0]);
    left = applyBinary(context_, step.op, left, right);
    if (isComparison(step.op) && link + 1 < chain.operands.size())
      return choose(
          context_, left, [&] { return evaluateChain(chain, link + 1, right); }, [] { return false; });
  }
  return left;
}

Value Interpreter::evaluateSubscript(const Expression& subscript) {
  const Value target = evaluate(*subscript.operands[0]);
  const Value index = evaluateIndex(target, *subscript.operands[1]);
  if (isTile(target) || isRunTime(target)) {
    if (const std::optional<Value> vector = tilelang::loadLanes(*this, target, index))
      return *vector;
    Region* region = select(context_, target, index);
    return isElement(*region) ? Value(load(context_, *region)) : Value(region);
  }
  if (const std::optional<Value> item = context_.callMethod(target, "__getitem__", {index}))
    return *item;
  // `T.Tensor[shape, dtype]` is a call.
  if (const auto* builtin = target.as<const Builtin>();
      builtin && builtin->slots.size() > 1 && builtin->slots[0].name == "shape")
    return invoke(target, positional(subscript.operands[1]->kind == Kind::Tuple ? itemsOf(context_, index)
                                                                                : Values{index}));
  return read(context_, getItem(context_, target, index));
}

Value Interpreter::evaluateIndex(Value target, const Expression& index) {
  const llvm::SaveAndRestore subscript(context_.within.inSubscript,
                                       context_.within.inSubscript || isTile(target));
  return evaluate(index);
}

Value Interpreter::evaluateText(const Expression& text) {
  if (text.kind == Kind::Field) {
    Value value = evaluate(*text.operands[0]);
    if (!text.text.empty())
      value = context_.string((text.text == "s" ? toText : toRepr)(context_, value));
    return context_.string(formatValue(context_, value, *evaluate(*text.operands[1]).as<std::string>()));
  }
  std::string joined;
  for (const Expression* part : text.operands)
    Context::checkListSize((joined += *evaluate(*part).as<std::string>()).size());
  return context_.string(std::move(joined));
}

} // namespace tlc::frontend
