// Finds the members, fields and operators of classes.
#include "compiler/frontend/values/Classes.h"

#include "compiler/frontend/ir/Arithmetic.h"

namespace tlc::frontend {
namespace {

std::string methodName(Operator op, std::string_view prefix = "") {
  static constexpr std::array kNames{"or",  "xor",     "and",      "lshift", "rshift", "add", "sub",
                                     "mul", "truediv", "floordiv", "mod",    "matmul", "pow", "lt",
                                     "le",  "gt",      "ge",       "eq",     "ne"};
  return fmt::format("__{}{}__", prefix, kNames[static_cast<std::size_t>(op)]);
}

/// The method that Python asks of the right operand: `__radd__` for `+`, but `__gt__` for `<`.
std::string reflectedName(Operator op) {
  using enum Operator;
  constexpr std::array kMirrors{Greater, GreaterEqual, Less, LessEqual, Equal, NotEqual};
  return isComparison(op)
             ? methodName(kMirrors[static_cast<std::size_t>(op) - static_cast<std::size_t>(Less)])
             : methodName(op, "r");
}

} // namespace

Class* classOf(Value object) {
  if (const auto* instance = object.as<Instance>())
    return instance->type;
  const auto* tuple = object.as<Sequence>();
  return tuple ? tuple->type : nullptr;
}

bool isSameClass(const Class* a, const Class* b) {
  return a && b && (a == b || ((a->isCopy || b->isCopy) && a->name == b->name));
}

bool isSameEnumerator(Value a, Value b) {
  const auto nameOf = [](Value member) {
    return *member.as<Instance>()->attributes.at("name").as<std::string>();
  };
  return isSameClass(classOf(a), classOf(b)) && classOf(a)->kind == Class::Kind::Enum &&
         classOf(b)->kind == Class::Kind::Enum && nameOf(a) == nameOf(b);
}

std::optional<Value> findMember(const Class& type, const std::string& name, const Class* after) {
  for (const Class* owner : type.lineage) {
    if (after) {
      after = owner == after ? nullptr : after;
    } else if (const auto found = owner->members.find(name); found != owner->members.end()) {
      if (found->second.failure)
        throw Failure(*found->second.failure);
      return found->second.value;
    }
  }
  return std::nullopt;
}

void collectFields(Class& type) {
  for (const std::string& name : type.annotated) {
    Field field{.initial = findMember(type, name)};
    if (const Field* described = field.initial ? field.initial->as<Field>() : nullptr) {
      field = *described;
      if (field.initial)
        type.members[name] = {*field.initial};
      else
        type.members.erase(name);
    }
    field.name = name;
    if (const auto inherited = std::ranges::find(type.fields, name, &Field::name);
        inherited != type.fields.end())
      *inherited = field;
    else
      type.fields.push_back(field);
  }
}

Values fieldsOf(Value object) {
  const Instance& instance = *object.as<Instance>();
  Values values;
  for (const Field& field : instance.type->fields) {
    const auto found = instance.attributes.find(field.name);
    values.push_back(found == instance.attributes.end() ? Value() : found->second);
  }
  return values;
}

Values comparedFieldsOf(Value object) {
  Values compared;
  for (const auto [field, value] : llvm::zip(classOf(object)->fields, fieldsOf(object)))
    if (field.isCompared)
      compared.push_back(value);
  return compared;
}

std::optional<Value> applyMethod(Context& context, Operator op, Value left, Value right) {
  if (op > Operator::NotEqual || (!classOf(left) && !classOf(right)))
    return std::nullopt;
  if (const std::optional<Value> result = context.callMethod(left, methodName(op), {right}))
    return result;
  if (const std::optional<Value> result = context.callMethod(right, reflectedName(op), {left}))
    return result;
  const std::optional<Value> isEqual =
      op == Operator::NotEqual ? applyMethod(context, Operator::Equal, left, right) : std::nullopt;
  return isEqual ? std::optional(applyUnary(context, Operator::Not, *isEqual)) : std::nullopt;
}

std::optional<Value> applyInPlaceMethod(Context& context, Operator op, Value left, Value right) {
  return classOf(left) ? context.callMethod(left, methodName(op, "i"), {right}) : std::nullopt;
}

Value plainOf(Value value) {
  const auto* instance = value.as<Instance>();
  return instance && instance->type->isScalar ? instance->attributes.at("value") : value;
}

} // namespace tlc::frontend
