// Defines classes, makes their instances, and reads and sets attributes.
#include "compiler/frontend/values/Classes.h"

#include "compiler/frontend/evaluator/Interpreter.h"
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Regions.h"
#include "compiler/frontend/library/Library.h"
#include "compiler/frontend/values/Folder.h"
#include "compiler/frontend/values/Text.h"

#include "llvm/Support/SaveAndRestore.h"

namespace tlc::frontend {
namespace {

/// A base that the compiler cannot see into, such as `abc.ABC`, adds nothing.
void inherit(Class& type, Value base) {
  if (const auto* known = base.as<Class>()) {
    std::erase_if(type.lineage,
                  [&](const Class* owner) { return llvm::is_contained(known->lineage, owner); });
    llvm::append_range(type.lineage, known->lineage);
    if (type.lineage.size() > limits::kNesting)
      exceedLimit("nesting", limits::kNesting, "base classes");
    type.fields.insert(type.fields.begin(), known->fields.begin(), known->fields.end());
    type.kind = std::max(type.kind, known->kind);
    type.isFrozen |= known->isFrozen;
    type.isScalar |= known->isScalar;
    return;
  }
  const auto* builtin = base.as<const Builtin>();
  if (!builtin && !base.is<Namespace>())
    fail("a class cannot derive from {}", describe(base));
  const llvm::StringRef path = builtin ? builtin->path : base.as<Namespace>()->path;
  if (path == "typing.NamedTuple")
    type.kind = Class::Kind::NamedTuple;
  else if (path.starts_with("enum."))
    type.kind = Class::Kind::Enum;
  else if (builtin && path != "object" && path != "int" && path != "str")
    fail("a class cannot derive from {}", path.str());
  type.isScalar |= path == "int" || path == "str" || path.starts_with("enum.Int") || path == "enum.StrEnum";
}

/// Whether the member is a method. One that is defined elsewhere, as Python's are, learns its class here.
bool adopt(const Class& type, Value member) {
  const auto* accessor = member.as<Accessor>();
  auto* function = (accessor ? accessor->function : member).as<Function>();
  if (function && !function->owner)
    function->owner = &type;
  return function || accessor;
}

bool isClassVariable(const Expression& annotation) {
  return (annotation.kind == Expression::Kind::Subscript ? *annotation.operands[0] : annotation).text ==
         "ClassVar";
}

/// `numbering` is the base from `enum`, which says what `auto()` gives.
Value addEnumerator(Context& context, Class& type, const std::string& name, Value value,
                    llvm::StringRef numbering) {
  if (const auto* marker = value.as<Namespace>(); marker && marker->path == "enum.auto") {
    const Value last =
        type.enumerators.empty() ? 0 : type.enumerators.back().as<Instance>()->attributes["value"];
    value = numbering == "StrEnum"        ? context.string(llvm::StringRef(name).lower())
            : numbering.ends_with("Flag") ? maximum(context, multiply(context, last, 2), 1)
                                          : add(context, last, 1);
  }
  for (const Value earlier : type.enumerators)
    if (areEqual(context, earlier.as<Instance>()->attributes["value"], value))
      return earlier;
  return type.enumerators.emplace_back(context.make(
      Instance{&type, context.within.block, {{"name", context.string(name)}, {"value", value}}}));
}

} // namespace

Value Interpreter::defineClass(const Statement& definition) {
  Class* type = context_.make(Class{definition.name});
  type->lineage = {type};
  std::string numbering;
  for (const Expression* base : definition.operands[0]->operands)
    if (base->kind != Expression::Kind::Keyword && base->kind != Expression::Kind::Subscript) {
      inherit(*type, evaluate(*base));
      numbering = base->text;
    }
  if (type->isScalar && type->kind != Class::Kind::Enum)
    fail("only an enum can derive from int or str");

  Scope& body = newScope(*scope_);
  body.type = type;
  for (const Statement* statement : definition.body) {
    const llvm::SaveAndRestore inside(scope_, &body);
    const llvm::SaveAndRestore<LoopState*> noLoop(loop_, nullptr);
    const std::optional<Failure> failure = context_.attempt<Failure>([&] { run(*statement); });
    for (const std::string& name : namesBoundBy(*statement)) {
      const auto bound = body.bindings.find(name);
      if (failure)
        type->members[name] = {{}, failure};
      else if (bound == body.bindings.end())
        continue;
      else if (!adopt(*type, bound->second.value) && type->kind == Class::Kind::Enum &&
               !name.starts_with('_'))
        type->members[name] = {addEnumerator(context_, *type, name, bound->second.value, numbering)};
      else
        type->members[name] = {bound->second.value};
    }
    if (statement->kind == Statement::Kind::Annotate && !isClassVariable(*statement->operands[1]))
      type->annotated.push_back(statement->operands[0]->text);
  }
  type->isCopy = type->members.contains("__tlc_copy__");
  if (type->kind == Class::Kind::NamedTuple)
    collectFields(*type);
  return decorate(type, llvm::ArrayRef(definition.operands).drop_front());
}

Value Interpreter::instantiate(Class& type, Arguments arguments) {
  for (Argument& argument : arguments)
    if (const Expression* source = std::exchange(argument.source, nullptr))
      argument.value = evaluate(*source);
  if (type.kind == Class::Kind::NamedTuple) {
    const Value tuple = context_.tuple(bindFields(*this, type, arguments));
    tuple.as<Sequence>()->type = &type;
    return tuple;
  }
  if (type.kind == Class::Kind::Enum) {
    if (arguments.size() != 1)
      fail("{} takes the value of one of its members", type.name);
    for (const Value member : type.enumerators)
      if (member.identity() == arguments[0].value.identity() ||
          areEqual(context_, member.as<Instance>()->attributes["value"], arguments[0].value))
        return member;
    fail("no member of {} has the value {}", type.name, toRepr(context_, arguments[0].value));
  }
  context_.spend(8);
  const Value instance = context_.make(Instance{&type, context_.within.block});
  if (const std::optional<Value> initialise = findMethod(instance, "__init__"))
    invoke(*initialise, std::move(arguments));
  else if (!arguments.empty())
    fail("{} has no __init__, so it takes no arguments", type.name);
  return instance;
}

std::optional<Value> Interpreter::findMethod(Value object, const std::string& name) {
  const Class* type = classOf(object);
  const std::optional<Value> member = type ? findMember(*type, name) : std::nullopt;
  return member ? std::optional(bindMember(*member, object)) : std::nullopt;
}

/// `object` is the instance or the class through which the member is reached.
Value Interpreter::bindMember(Value member, Value object) {
  const bool isOfClass = object.is<Class>();
  if (const auto* accessor = member.as<Accessor>()) {
    switch (accessor->kind) {
    case Accessor::Kind::Static: return accessor->function;
    case Accessor::Kind::OfClass:
      return context_.make(Method{isOfClass ? object : classOf(object), accessor->function});
    case Accessor::Kind::Property: return isOfClass ? member : invoke(accessor->function, {{"", object}});
    }
  }
  const auto* builtin = member.as<const Builtin>();
  const bool takesSelf = member.is<Function>() || (builtin && builtin->path.starts_with('<'));
  return takesSelf && !isOfClass ? context_.make(Method{object, member}) : member;
}

std::optional<Value> Interpreter::findAttribute(Value object, const std::string& name) {
  const auto* super = object.as<Super>();
  object = super ? super->self : object;
  Class* type = object.is<Class>() ? object.as<Class>() : classOf(object);
  if (!type)
    return std::nullopt;
  if (const auto* instance = object.as<Instance>(); instance && !super) {
    if (const auto own = instance->attributes.find(name); own != instance->attributes.end())
      return own->second;
    if (const std::optional<Value> stored =
            instance->stored ? findGlobal(*instance->stored, name) : std::nullopt)
      return stored;
  }
  if (const auto field = std::ranges::find(type->fields, name, &Field::name);
      field != type->fields.end() && object.is<Sequence>())
    return object.as<Sequence>()->items[field - type->fields.begin()];
  if (const std::optional<Value> member = findMember(*type, name, super ? super->after : nullptr))
    return bindMember(*member, object);
  if (const Builtin* inherited = Library::get().findBuiltin("object." + name))
    return context_.make(Method{object, inherited});
  if (name == "__class__")
    return type;
  return name == "__name__" && object.is<Class>() ? std::optional(context_.string(type->name)) : std::nullopt;
}

void Interpreter::setAttribute(Value object, const std::string& name, Value value) {
  if (object.is<Function>() && name.starts_with("__")) // Such as `__name__`, which nothing here reads.
    return;
  auto* instance = object.as<Instance>();
  if (!instance)
    fail("cannot assign to an attribute of {}", describe(object));
  const std::optional<Value> member = findMember(*instance->type, name);
  if (const Accessor* property = member ? member->as<Accessor>() : nullptr) {
    if (property->setter.is<None>())
      fail("'{}' of {} has no setter", name, instance->type->name);
    invoke(property->setter, {{"", object}, {"", value}});
    return;
  }
  if (const auto old = instance->attributes.find(name);
      old != instance->attributes.end() && old->second.is<Variable>() && !value.is<Variable>())
    return store(context_, *old->second.as<Variable>()->element, value);
  if (instance->type->isFrozen || instance->type->kind == Class::Kind::Enum)
    fail("{} is frozen, so '{}' cannot be assigned", instance->type->name, name);
  checkChangeable(context_, instance->block, "an object");
  if (auto* buffer = value.as<Buffer>())
    nameBuffer(*buffer, name);
  instance->attributes[name] = value;
}

Value Interpreter::superOfMethod() {
  for (Scope* scope = scope_; scope; scope = scope->parent)
    if (const Function* method = scope->function;
        method && method->owner && !method->definition->parameters.empty()) {
      const auto self = scope->bindings.find(method->definition->parameters[0].name);
      if (self != scope->bindings.end() && (self->second.value.is<Class>() || classOf(self->second.value)))
        return context_.make(Super{self->second.value, method->owner});
    }
  fail("super() must stand in a method");
}

} // namespace tlc::frontend
