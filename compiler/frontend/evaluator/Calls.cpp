// Defines functions, and inlines calls of them.
#include "compiler/frontend/evaluator/Interpreter.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/library/Library.h"
#include "compiler/frontend/values/Classes.h"
#include "compiler/frontend/values/Containers.h"

#include "llvm/Support/SaveAndRestore.h"

namespace tlc::frontend {
namespace {

using Kind = Expression::Kind;

bool isCompileTime(Value value) {
  const auto isPlain = [](Value item) { return !isRunTime(item) && !isTile(item); };
  const auto* sequence = value.as<Sequence>();
  return sequence ? llvm::all_of(llvm::ArrayRef(sequence->items).take_front(limits::kRank), isPlain)
                  : isPlain(value);
}

/// TileLang's `x: T.Ref` is the one annotation of a helper that has a meaning: assigning to x stores.
Value passArgument(Context& context, const Parameter& parameter, Value value) {
  const auto* scalar = value.as<Scalar>();
  const bool isReference = parameter.annotation && parameter.annotation->text == "Ref";
  return isReference && scalar && scalar->origin ? context.make(Variable{scalar->origin}) : value;
}

} // namespace

Arguments Interpreter::collectArguments(const Expression& call, Arguments leading) {
  Arguments arguments = std::move(leading);
  for (const Expression* argument : llvm::drop_begin(call.operands)) {
    if (argument->kind == Kind::Keyword) {
      arguments.push_back({argument->text, {}, argument->operands[0]});
    } else if (argument->kind == Kind::Star) {
      for (const Value item : itemsOf(context_, evaluate(*argument->operands[0])))
        arguments.push_back({"", item});
    } else if (argument->kind == Kind::DoubleStar) {
      const Value dict = evaluate(*argument->operands[0]);
      for (const Value key : itemsOf(context_, dict)) {
        if (!dict.is<Dict>() || !key.is<std::string>())
          fail("'**' takes a dict whose keys are strings");
        arguments.push_back({*key.as<std::string>(), getItem(context_, dict, key)});
      }
    } else {
      arguments.push_back({"", {}, argument});
    }
  }
  return arguments;
}

Value Interpreter::invoke(Value callee, Arguments arguments) {
  if (auto* function = callee.as<Function>())
    return callFunction(*function, std::move(arguments));
  if (auto* space = callee.as<Namespace>())
    return callNamespace(*space);
  if (auto* type = callee.as<Class>())
    return instantiate(*type, std::move(arguments));
  if (const auto* method = callee.as<Method>()) {
    const Visit visit(*this, context_.here);
    arguments.insert(arguments.begin(), {"", method->self});
    return invoke(method->function, std::move(arguments));
  }
  if (const std::optional<Value> method = findMethod(callee, "__call__")) {
    const Visit visit(*this, context_.here);
    return invoke(*method, std::move(arguments));
  }
  const Builtin* builtin = callee.as<const Builtin>();
  if (const auto* name = callee.as<std::string>(); name && findDtypeName(*name)) {
    builtin = Library::get().findBuiltin("tlc.language.Cast");
    arguments.insert(arguments.begin(), {"", callee});
  }
  if (!builtin)
    fail("{} cannot be called", describe(callee));
  context_.spend(4);
  Call call(context_, *this, *builtin, std::move(arguments));
  return builtin->run(call);
}

Value Interpreter::callFunction(Function& function, Arguments arguments) {
  for (Argument& argument : arguments)
    if (argument.source)
      argument.value = evaluate(*argument.source);
  if (context_.callers.size() >= limits::kRecursion)
    exceedLimit("recursion", limits::kRecursion, "calls in progress");

  Scope& scope = newScope(*function.closure);
  scope.isCompileTime =
      function.role == Function::Role::Plain &&
      (function.closure->position || function.closure->isCompileTime) &&
      llvm::all_of(arguments, [](const Argument& argument) { return isCompileTime(argument.value); });
  scope.function = &function;
  bindArguments(function, arguments, scope);

  const llvm::SaveAndRestore inside(scope_, &scope);
  const llvm::SaveAndRestore<LoopState*> noLoop(loop_, nullptr);
  const llvm::SaveAndRestore noSubscript(context_.within.inSubscript, false);
  const llvm::SaveAndRestore noCondition(condition_, Value());
  const bool hasPlace = function.definition->location.file != 0;
  if (hasPlace)
    context_.callers.push_back(context_.location());
  const int returnsBefore = countReturns();
  const mlir::OpBuilder::InsertPoint place = context_.builder.saveInsertionPoint();
  Value result;
  bool hasReturnedEarly = false;
  {
    Body body(*this); // NOLINT(misc-const-correctness): a `return` changes it.
    result = run(function.definition->body) == Flow::Return ? returned_ : Value();
    hasReturnedEarly = body.isRunning != nullptr;
  }
  if (hasReturnedEarly) {
    context_.builder.restoreInsertionPoint(place);
    skipIfReturned(returnsBefore);
  }
  if (hasPlace)
    context_.callers.pop_back();
  return result;
}

void Interpreter::bindArguments(Function& function, const Arguments& arguments, Scope& scope) {
  const std::string& name = function.definition->name;
  const std::vector<Parameter>& parameters = function.definition->parameters;
  const auto takes = [&](Parameter::Kind kind) {
    return std::ranges::count(parameters, kind, &Parameter::kind);
  };
  const auto give = [&](const Parameter& parameter, Value value) {
    if (!scope.bindings.try_emplace(parameter.name, passArgument(context_, parameter, value), scope.block)
             .second)
      fail("'{}' of {} is given twice", parameter.name, name);
  };
  context_.spend(std::ssize(parameters) * (1 + std::ssize(arguments) / 16));

  Values rest;
  Dict* restKeywords = takes(Parameter::Kind::RestKeywords) ? makeDict(context_) : nullptr;
  std::size_t next = 0;
  for (const Argument& argument : arguments) {
    const auto named = std::ranges::find(parameters, argument.keyword, &Parameter::name);
    if (argument.keyword.empty() && next < parameters.size() &&
        parameters[next].kind == Parameter::Kind::Ordinary) {
      give(parameters[next++], argument.value);
    } else if (argument.keyword.empty()) {
      if (!takes(Parameter::Kind::Rest))
        fail("{} takes at most {} positional argument{}", name, next, next == 1 ? "" : "s");
      rest.push_back(argument.value);
    } else if (named != parameters.end() && named->kind < Parameter::Kind::Rest) {
      give(*named, argument.value);
    } else if (restKeywords) {
      setItem(context_, restKeywords, context_.string(std::string(argument.keyword)), argument.value);
    } else {
      const auto names =
          llvm::map_to_vector(parameters, [](const Parameter& parameter) { return parameter.name; });
      fail("{} has no parameter '{}'{}", name, argument.keyword, suggest(argument.keyword, names));
    }
  }

  for (const auto [position, parameter] : llvm::enumerate(parameters)) {
    if (parameter.kind >= Parameter::Kind::Rest) {
      give(parameter, parameter.kind == Parameter::Kind::Rest ? context_.tuple(rest) : restKeywords);
    } else if (!scope.bindings.contains(parameter.name)) {
      const std::optional<Value> value = defaultOf(function, position);
      if (!value)
        fail("{} needs the argument '{}'", name, parameter.name);
      give(parameter, *value);
    }
  }
}

std::optional<Value> Interpreter::defaultOf(Function& function, std::size_t parameter) {
  const Expression* source = function.definition->parameters[parameter].defaultValue;
  if (source && !function.defaults[parameter]) {
    Module& module = *function.closure->module;
    const llvm::SaveAndRestore atDefinition(module.position,
                                            function.closure->position.value_or(module.position));
    function.defaults[parameter] = evaluateIn(*function.closure, *source);
  }
  return function.defaults[parameter];
}

Value Interpreter::define(const Statement& definition) {
  context_.spend(4 + std::ssize(definition.parameters));
  Function* function = context_.make(Function{&definition, scope_});
  function->defaults.resize(definition.parameters.size());
  // At the top level, a default that no call uses may be any Python.
  for (std::size_t i = 0; i < definition.parameters.size() && !scope_->position; ++i)
    defaultOf(*function, i);

  // A method does not see the names of its class.
  function->owner = scope_->type;
  if (function->owner)
    function->closure = scope_->parent;
  return decorate(function, definition.operands);
}

Value Interpreter::decorate(Value subject, llvm::ArrayRef<const Expression*> decorators) {
  Value result = subject;
  for (const Expression* decorator : llvm::reverse(decorators)) {
    const Visit visit(*this, decorator->location);
    const Arguments decorated{{"", result}};
    if (decorator->kind != Kind::Call) {
      result = invoke(evaluate(*decorator), decorated);
    } else if (const Value callee = evaluate(*decorator->operands[0]); callee.is<const Builtin>()) {
      result = invoke(callee, collectArguments(*decorator, decorated));
    } else {
      result = invoke(invoke(callee, collectArguments(*decorator, {})), decorated);
    }
  }
  return result;
}

} // namespace tlc::frontend
