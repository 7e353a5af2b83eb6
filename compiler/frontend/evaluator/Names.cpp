// Looks names up, and assigns to them.
#include "compiler/frontend/evaluator/Interpreter.h"
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Program.h"
#include "compiler/frontend/ir/Regions.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/library/Library.h"
#include "compiler/frontend/tilelang/TileLang.h"
#include "compiler/frontend/values/Containers.h"

#include "llvm/Support/SaveAndRestore.h"

namespace tlc::frontend {
namespace {

using Kind = Expression::Kind;

bool hasEnded(const Binding& binding) { return binding.block && !binding.block->isOpen; }

[[noreturn]] void failRebinding(std::string_view name, const RunTimeBlock& block) {
  failUnlessUnrolled(
      "'{0}' was named outside the run-time {1} on line {2}, so it cannot be rebound inside; to change it, "
      "make it a variable with '{0} = T.alloc_var(dtype, init=...)' before that line",
      name, block.kind, block.location.line);
}

/// The innermost run-time loop around `block` that the binding was made outside of, and that satisfies
/// `test`.
const RunTimeBlock* findLoopSince(const Binding& binding, const RunTimeBlock* block,
                                  llvm::function_ref<bool(const RunTimeBlock&)> test) {
  for (; block && block != binding.block; block = block->outer)
    if (block->kind == "loop" && test(*block))
      return block;
  return nullptr;
}

} // namespace

Scope& Interpreter::newScope(Scope& parent) {
  context_.spend(12);
  return *context_.make(Scope{parent.module, &parent, context_.within.block});
}

std::optional<Value> Interpreter::find(std::string_view name) {
  for (Scope* scope = scope_; scope && scope->isRunning; scope = scope->parent) {
    if (scope->position && scope->module == main_ && overrides.contains(name))
      break;
    if (scope->globals.contains(name))
      break;
    const auto found = scope->bindings.find(name);
    if (found == scope->bindings.end()) {
      if (context_.within.launch)
        scope->readFromOutside.insert(name);
      continue;
    }
    Binding& binding = found->second;
    binding.lastRead = context_.clock();
    if (hasEnded(binding) && binding.isOnlyConstant)
      binding.block = scope->block;
    if (hasEnded(binding))
      fail("'{}' was named inside the run-time {} on line {}, which has ended; to carry a value out of it, "
           "use a T.alloc_var from before it",
           name, binding.block->kind, binding.block->location.line);
    return binding.value;
  }
  if (const std::optional<Value> global = findGlobal(*scope_->module, name))
    return global;
  return Library::get().find(context_, std::string(name));
}

Value Interpreter::lookUp(const std::string& name) {
  if (const std::optional<Value> value = find(name))
    return *value;
  std::vector<std::string> candidates;
  for (const Scope* scope = scope_; scope; scope = scope->parent)
    for (const auto& [known, binding] : scope->bindings)
      candidates.emplace_back(known);
  llvm::append_range(candidates, llvm::make_first_range(scope_->module->file->binders));
  llvm::append_range(candidates, Library::get().namesUnder(""));
  fail("'{}' is not defined{}", name,
       name == "T"                       ? "; add 'import tlc.language as T'"
       : name == "tlc" || name == "math" ? fmt::format("; add 'import {}'", name)
                                         : suggest(name, candidates));
}

void Interpreter::bind(std::string_view name, Value value) {
  if (const auto* loop = value.as<Loop>(); loop && loop->kind == Loop::Kind::Thread)
    value = loop->start;
  if (auto* buffer = value.as<Buffer>())
    nameBuffer(*buffer, std::string(name));
  else if (const auto* variable = value.as<Variable>())
    nameBuffer(*variable->element->buffer, std::string(name));
  if (const auto* scalar = value.as<Scalar>()) {
    nameValue(inScope(context_, scalar->value), name);
    Scalar named = *scalar;
    named.isNamed = true;
    value = named;
  }
  const auto old = scope_->bindings.find(name);
  const bool isNew = old == scope_->bindings.end();
  if (!isNew && old->second.block != context_.within.block)
    rebindings_.push_back({scope_, old->first, old->second});
  const bool isConstant =
      value.is<None>() || realOf(value) || value.is<std::string>() || value.is<Function>();
  const bool isOnlyConstant =
      isConstant && (isNew || (old->second.isOnlyConstant &&
                               *applyBinary(context_, Operator::Is, old->second.value, value).as<bool>()));
  scope_->bindings.insert_or_assign(name, Binding{value, context_.within.block, isOnlyConstant});
}

/// Gives names back what they meant before the block that has just ended, and says what they meant at its
/// end. A name from outside a loop around here stays ended, since the block may have run in an earlier
/// iteration.
std::vector<Interpreter::Rebinding> Interpreter::undoRebindings(std::size_t first) {
  std::vector<Rebinding> undone;
  context_.spend(static_cast<std::int64_t>(rebindings_.size() - first) / 4);
  for (const auto& [scope, name, before] : llvm::reverse(llvm::drop_begin(rebindings_, first)))
    if (const auto now = scope->bindings.find(name);
        scope == scope_ && now != scope->bindings.end() && !hasEnded(before) &&
        !findLoopSince(before, context_.within.block, [](const RunTimeBlock&) { return true; }) &&
        hasEnded(now->second))
      undone.push_back({scope, name, std::exchange(now->second, before)});
  return undone;
}

void Interpreter::assignName(const std::string& name, Value value) {
  if (scope_->globals.contains(name)) {
    checkChangeable(context_, nullptr, "a global name");
    scope_->module->assigned[name] = value;
    return;
  }
  const llvm::SaveAndRestore owner(scope_);
  const bool isNonlocal = scope_->nonlocals.contains(name);
  if (isNonlocal)
    do
      scope_ = scope_->parent;
    while (scope_->parent && !scope_->bindings.contains(name));

  const RunTimeBlock* block = context_.within.block;
  const auto found = scope_->bindings.find(name);
  if (found == scope_->bindings.end()) {
    if (block && block != scope_->block && scope_->readFromOutside.contains(name))
      failRebinding(name, *block);
  } else if (!hasEnded(found->second)) {
    if (const auto* variable = found->second.value.as<Variable>();
        variable && !variable->isHidden && !value.is<Variable>())
      return store(context_, *variable->element, value);
    // The name may serve a new temporary, which ends with the block, unless a later iteration would read
    // that.
    const Binding& outer = found->second;
    if (block && outer.block != block && (isNonlocal || block != statement_.block))
      failRebinding(name, *block);
    if (const RunTimeBlock* loop = findLoopSince(
            outer, block, [&](const RunTimeBlock& one) { return outer.lastRead > one.openedAt; }))
      failRebinding(name, *loop);
  }
  bind(name, value);
}

/// A fresh name, such as a loop's variable, hides what the name meant before.
void Interpreter::assign(const Expression& target, Value value, bool isFresh) {
  const Visit visit(*this, target.location);
  if (target.kind == Kind::Name)
    return isFresh ? bind(target.text, value) : assignName(target.text, value);
  if (target.kind == Kind::Tuple || target.kind == Kind::List)
    return unpack(target, value, isFresh);
  if (target.kind == Kind::Attribute)
    return setAttribute(evaluate(*target.operands[0]), target.text, value);
  if (target.kind != Kind::Subscript)
    fail("cannot assign to this expression; only a name or an element can be assigned");

  const Value container = evaluate(*target.operands[0]);
  const Value index = evaluateIndex(container, *target.operands[1]);
  if (isTile(container) || isRunTime(container)) {
    if (tilelang::storeLanes(*this, container, index, value))
      return;
    const Region* region = select(context_, container, index);
    if (!isElement(*region))
      fail("cannot assign to {}; use T.copy or T.fill", describe(context_.make(*region)));
    return store(context_, *region, value);
  }
  if (context_.callMethod(container, "__setitem__", {index, value}))
    return;
  const Value old = container.is<Sequence>() ? getItem(context_, container, index) : Value();
  if (const auto* variable = old.as<Variable>())
    return store(context_, *variable->element, value);
  setItem(context_, container, index, value);
}

/// A value that is named in a loop's condition, or behind `and` or `or`, is computed in a block of its own. A
/// hidden variable carries it out to the statements that use the name.
Value Interpreter::assignInExpression(const Expression& name, Value value) {
  const llvm::SaveAndRestore outside(scope_);
  while (scope_->isComprehension)
    scope_ = scope_->parent;
  const auto found = scope_->bindings.find(name.text);
  const Variable* known = found == scope_->bindings.end() || hasEnded(found->second)
                              ? nullptr
                              : found->second.value.as<Variable>();
  if (!value.is<Scalar>() || !context_.within.launch || (known && !known->isHidden) ||
      statement_.code == context_.builder.getInsertionBlock()) {
    assign(name, value);
    return value;
  }

  const Region* carrier = nullptr;
  {
    const mlir::OpBuilder::InsertionGuard place(context_.builder);
    context_.builder.setInsertionPoint(
        statement_.code->findAncestorOpInBlock(*context_.builder.getInsertionBlock()->getParentOp()));
    carrier = context_.make(Region{allocate(context_, {}, naturalType(context_, value), tile::Space::Local)});
    // Where the condition stops short of the assignment, the name keeps what it meant.
    const bool isBound = found != scope_->bindings.end() && !hasEnded(found->second);
    if (isBound && isNumber(found->second.value) &&
        naturalType(context_, found->second.value) != naturalType(context_, value) &&
        context_.within.block != statement_.block)
      failRebinding(name.text, *context_.within.block);
    store(context_, *carrier, isBound && isNumber(found->second.value) ? found->second.value : 0);
  }
  store(context_, *carrier, value);
  const llvm::SaveAndRestore lasting(context_.within.block, statement_.block);
  assign(name, context_.make(Variable{carrier, true}));
  return value;
}

void Interpreter::remove(const Expression& target) {
  const Visit visit(*this, target.location);
  if (target.kind == Kind::Tuple || target.kind == Kind::List) {
    for (const Expression* part : target.operands)
      remove(*part);
  } else if (target.kind == Kind::Subscript) {
    const Value container = evaluate(*target.operands[0]);
    removeItem(context_, container, evaluate(*target.operands[1]));
  } else if (target.kind != Kind::Name) {
    fail("'del' takes a name, or an item of a list or dict");
  } else if (scope_->bindings.erase(target.text) == 0) {
    lookUp(target.text);
  }
}

void Interpreter::unpack(const Expression& targets, Value value, bool isFresh) {
  const Values items = itemsOf(context_, value);
  const std::size_t count = targets.operands.size();
  const auto stars = std::ranges::count(targets.operands, Kind::Star, &Expression::kind);
  if (stars > 1)
    fail("only one target can have a '*'");
  if (stars > 0 ? items.size() + 1 < count : items.size() != count)
    fail("cannot unpack {} value{} into {} name{}", items.size(), items.size() == 1 ? "" : "s", count,
         count == 1 ? "" : "s");
  auto next = items.begin();
  for (const Expression* target : targets.operands) {
    if (target->kind != Kind::Star) {
      assign(*target, *next++, isFresh);
      continue;
    }
    const auto first = std::exchange(next, next + static_cast<std::ptrdiff_t>(items.size() + 1 - count));
    assign(*target->operands[0], context_.list({first, next}), isFresh);
  }
}

} // namespace tlc::frontend
