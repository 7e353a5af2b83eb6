// Runs statements.
#include "compiler/frontend/evaluator/Interpreter.h"
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Regions.h"
#include "compiler/frontend/ir/Roles.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/library/Library.h"
#include "compiler/frontend/tilelang/TileLang.h"
#include "compiler/frontend/values/Classes.h"
#include "compiler/frontend/values/Containers.h"
#include "compiler/frontend/values/Text.h"
#include "dialects/tile/Ordering.h"

#include "llvm/Support/SaveAndRestore.h"

#include <numeric>

namespace tlc::frontend {

using Kind = Statement::Kind;
using Flow = Interpreter::Flow;

Value Interpreter::runKernelBody(const Function& function, Scope& scope,
                                 llvm::function_ref<void(const Expression&, const Expression&)> declare) {
  const llvm::SaveAndRestore inside(scope_, &scope);
  kernelScope_ = &scope;
  declare_ = declare;
  for (const Statement* statement : function.definition->body) {
    try {
      if (run(*statement) == Flow::Return)
        return returned_;
    } catch (const LimitExceeded&) {
      throw;
    } catch (const Failure&) {
      if (!context_.isSurvey)
        throw;
      context_.recover();
    }
  }
  return {};
}

Flow Interpreter::run(const Suite& suite) {
  for (const Statement* statement : suite)
    if (const Flow flow = run(*statement); flow != Flow::Normal)
      return flow;
  return Flow::Normal;
}

Flow Interpreter::run(const Statement& statement) {
  const Visit visit(*this, statement.location);
  const llvm::SaveAndRestore place(statement_, {context_.builder.getInsertionBlock(), context_.within.block});
  switch (statement.kind) {
  case Kind::Expression:
    // A docstring and a bare `...` do nothing.
    if (statement.operands[0]->kind != Expression::Kind::String && statement.operands[0]->text != "'...'")
      return runExpression(*statement.operands[0]);
    break;
  case Kind::Assign: {
    const Value value = evaluate(*statement.operands.back());
    for (const Expression* target : llvm::drop_end(statement.operands))
      assign(*target, value);
    break;
  }
  case Kind::Update: runUpdate(statement); break;
  case Kind::Annotate: runAnnotation(statement); break;
  case Kind::If: return runIf(statement);
  case Kind::For: return runFor(statement, evaluate(*statement.operands[1]));
  case Kind::While: return runWhile(statement);
  case Kind::With: return runWith(statement);
  case Kind::Group: {
    const Flow flow = run(statement.body);
    const Value result = returned_;
    if (const Flow last = run(statement.otherwise); last != Flow::Normal)
      return last;
    returned_ = result;
    return flow;
  }
  case Kind::Function: assignName(statement.name, define(statement)); break;
  case Kind::Class: assignName(statement.name, defineClass(statement)); break;
  case Kind::Delete: remove(*statement.operands[0]); break;
  case Kind::Return: return runReturn(statement);
  case Kind::Assert: runAssert(statement); break;
  case Kind::Raise: runRaise(statement);
  case Kind::Import: {
    const Value module = importModule(statement.module, *scope_->module);
    if (statement.member != "*")
      bind(statement.name, statement.member.empty() ? module : memberOf(module, statement.member));
    else if (const auto earlier = scope_->bindings.find("*"); earlier != scope_->bindings.end())
      earlier->second.value = add(context_, context_.tuple({module}), earlier->second.value);
    else
      bind("*", context_.tuple({module}));
    break;
  }
  case Kind::Nonlocal:
    if (!scope_->parent || scope_->parent->position)
      fail("'nonlocal' needs an enclosing function");
    for (const Expression* name : statement.operands)
      scope_->nonlocals.insert(name->text);
    break;
  case Kind::Global:
    for (const Expression* name : statement.operands)
      if (!scope_->position)
        scope_->globals.insert(name->text);
    break;
  case Kind::Break:
  case Kind::Continue: return leaveLoop(statement.kind == Kind::Break);
  case Kind::Unsupported:
  case Kind::Invalid: failAt(*statement.failure.location, "{}", statement.failure.message);
  }
  return Flow::Normal;
}

Flow Interpreter::runExpression(const Expression& expression) {
  const auto* directive = evaluate(expression).as<Directive>();
  if (!directive || directive->kind < Directive::Kind::Break)
    return Flow::Normal;
  return directive->kind == Directive::Kind::LeaveKernel
             ? leaveKernel()
             : leaveLoop(directive->kind == Directive::Kind::Break);
}

/// Lists and dicts change in place, so that their other names see it too.
bool Interpreter::updateContainer(Operator op, Value container, Value operand) {
  const auto* sequence = container.as<Sequence>();
  const bool isList = sequence && sequence->kind == Sequence::Kind::List;
  if (isList && op == Operator::Multiply) {
    operand = applyBinary(context_, op, container, operand);
    invoke(getAttribute(context_, container, "clear"), {});
  } else if (isList ? op != Operator::Add : !container.is<Dict>() || op != Operator::BitOr) {
    return false;
  }
  invoke(getAttribute(context_, container, isList ? "extend" : "update"), {{"", operand}});
  return true;
}

/// The target's subscript is evaluated once, since it may have effects.
void Interpreter::runUpdate(const Statement& update) {
  const Expression& target = *update.operands[0];
  Value container, index, place;
  if (target.kind == Expression::Kind::Subscript) {
    container = evaluate(*target.operands[0]);
    index = evaluateIndex(container, *target.operands[1]);
    if (isTile(container) || isRunTime(container)) {
      Region* region = select(context_, container, index);
      place = isElement(*region) ? Value(context_.make(Variable{region})) : Value(region);
    } else if (const std::optional<Value> item = context_.callMethod(container, "__getitem__", {index})) {
      place = *item;
    } else {
      place = getItem(context_, container, index);
    }
  } else if (target.kind == Expression::Kind::Attribute) {
    container = evaluate(*target.operands[0]);
    place = memberOf(container, target.text);
  } else {
    place = target.kind == Expression::Kind::Name ? lookUp(target.text) : Value();
    place = place.is<Variable>() && !place.as<Variable>()->isHidden ? place : evaluate(target);
  }

  const Value old = read(context_, place);
  const Value operand = evaluate(*update.operands[1]);
  if (updateContainer(update.op, old, operand))
    return;
  const std::optional<Value> inPlace = applyInPlaceMethod(context_, update.op, old, operand);
  const Value result = inPlace ? *inPlace : applyBinary(context_, update.op, old, operand);
  if (const auto* variable = place.as<Variable>())
    store(context_, *variable->element, result);
  else if (target.kind == Expression::Kind::Attribute)
    setAttribute(container, target.text, result);
  else if (target.kind != Expression::Kind::Subscript)
    assign(target, result);
  else if (!context_.callMethod(container, "__setitem__", {index, result}))
    setItem(context_, container, index, result);
}

void Interpreter::runAnnotation(const Statement& annotation) {
  const Expression& target = *annotation.operands[0];
  const Expression& type = *annotation.operands[1];
  if (!annotation.operands[2]) {
    if (scope_ == kernelScope_)
      declare_(target, type);
    return;
  }
  Value value = evaluate(*annotation.operands[2]);
  if (type.kind == Expression::Kind::Attribute && findDtypeName(type.text) && isNumber(value) &&
      !value.is<Variable>())
    value = cast(context_, value, toDtype(context_, context_.string(type.text)));
  assign(target, value);
}

void Interpreter::runAssert(const Statement& assertion) {
  const Value truth = evaluateCondition(*assertion.operands[0]);
  if (integerOf(truth) == 1)
    return;
  // The fields of a run-time assertion's message may have no values yet.
  const Expression* detail = assertion.operands[1];
  const bool isReadable = detail && (!isRunTime(truth) || detail->kind == Expression::Kind::String);
  const std::string message =
      "assertion failed" + (isReadable ? ": " + toText(context_, evaluate(*detail)) : "");
  if (!isRunTime(truth))
    fail("{}", message);
  checkAtRunTime(context_, truth, message);
}

void Interpreter::runRaise(const Statement& raise) {
  const Expression* exception = raise.operands[0];
  if (!exception)
    fail("'raise' needs an exception");
  const bool isCall = exception->kind == Expression::Kind::Call;
  if (raise.location.file == 0) // A word that is written in the language refuses its arguments.
    fail("{}", toText(context_, evaluate(*exception->operands[1])));
  std::string message = dottedName(isCall ? *exception->operands[0] : *exception);
  if (isCall && exception->operands.size() > 1)
    message += ": " + toText(context_, evaluate(*exception->operands[1]));
  fail("{}{}", message.empty() ? "an exception is raised" : message,
       context_.within.block ? " (a 'raise' happens at compile time; T.device_assert checks at run time)"
                             : "");
}

Flow Interpreter::runDirective(const Statement& with, const Directive& directive) {
  if (with.operands[1])
    assign(*with.operands[1], {}, true);
  if (directive.kind == Directive::Kind::Scope)
    return run(with.body);
  if (directive.kind == Directive::Kind::If) {
    const llvm::SaveAndRestore inside(condition_, truthOf(context_, directive.condition));
    return run(with.body);
  }
  const bool hasCondition = directive.kind == Directive::Kind::When;
  if (condition_.is<None>() && !hasCondition)
    fail("T.Then and T.Else must stand inside 'with T.If(condition):'");
  const Value truth = hasCondition ? directive.condition
                      : directive.kind == Directive::Kind::Then
                          ? condition_
                          : applyUnary(context_, Operator::Not, condition_);
  const llvm::SaveAndRestore inside(condition_, Value());
  if (const auto* known = truth.as<bool>())
    return *known ? run(with.body) : Flow::Normal;
  buildBranch(truth, with.body, {});
  return Flow::Normal;
}

Flow Interpreter::runWith(const Statement& with) {
  if (context_.isSurvey)
    return Flow::Normal;
  const Value manager = evaluate(*with.operands[0]);
  if (const auto* launch = manager.as<Launch>())
    return runKernel(with, launch);
  if (const auto* directive = manager.as<Directive>(); directive && directive->kind < Directive::Kind::Break)
    return runDirective(with, *directive);
  if (manager.is<Loop>() && with.operands[1]) // As in `with T.serial(n) as i:`.
    return runFor(*context_.make(Statement{Kind::For, with.location, {with.operands[1]}, with.body}),
                  manager);
  const auto* section = manager.as<Section>();
  if (!section)
    fail("'with' takes a T.Kernel, T.producer(), T.consumer(), T.role() or T.produce(ring), not {}",
         describe(manager));
  if (with.operands[1])
    failAt(with.operands[1]->location, "only T.Kernel gives 'as' something to name");
  mlir::Block* body = createSection(context_, *section);
  const OpenBlock open(context_, section->ring ? "T.produce" : "role");
  context_.enter(body);
  return run(with.body);
}

Flow Interpreter::runKernel(const Statement& with, const Launch* launch) {
  if (context_.within.kernel || context_.within.block || !kernelScope_)
    fail("a T.Kernel must stand in the kernel's function, outside any other T.Kernel");
  const auto grid = llvm::map_to_vector(launch->grid, [&](Value size) { return toIndex(context_, size); });
  const std::int64_t threads =
      std::reduce(launch->threads.begin(), launch->threads.end(), std::int64_t{1}, std::multiplies());
  auto kernel = context_.create<tile::KernelOp>(grid, threads);
  if (context_.tileLangFiles.contains(with.location.file))
    kernel->setAttr(tile::kLooseOrderAttribute, context_.builder.getUnitAttr());
  if (!launch->cluster.empty())
    kernel.setCluster(launch->cluster);
  kernel.setStartsLate(!launch->startsEarly);

  const mlir::OpBuilder::InsertionGuard place(context_.builder);
  const llvm::SaveAndRestore inside(context_.within, Surroundings{kernel, launch});
  context_.enter(kernel.getBody());
  Values indices;
  for (const auto [index, size] : llvm::zip(kernel.getBody()->getArguments(), launch->grid)) {
    context_.intervals[index] = {0, integerOf(size) ? std::optional(*integerOf(size) - 1) : std::nullopt};
    indices.emplace_back(indexScalar(index));
  }
  if (const Expression* target = with.operands[1]) {
    const bool isBare = indices.size() == 1 && target->kind == Expression::Kind::Name;
    assign(*target, isBare ? indices[0] : context_.tuple(indices), true);
  }
  Body body(*this);
  const llvm::SaveAndRestore current(kernelBody_, &body);
  const Flow flow = run(with.body);
  for (const std::function<void()>& finish : std::exchange(context_.notes, {}).finishers)
    finish();
  if (kernel->hasAttr(tile::kLooseOrderAttribute))
    tilelang::forwardSharedElements(context_);
  return flow;
}

} // namespace tlc::frontend
