// Finds the members and fields of classes.
#include "compiler/frontend/values/Classes.h"

namespace tlc::frontend {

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
  if (const auto* tuple = object.as<Sequence>())
    return tuple->items;
  const Instance& instance = *object.as<Instance>();
  Values values;
  for (const Field& field : instance.type->fields) {
    const auto found = instance.attributes.find(field.name);
    values.push_back(found == instance.attributes.end() ? Value() : found->second);
  }
  return values;
}

Value plainOf(Value value) {
  const auto* instance = value.as<Instance>();
  return instance && instance->type->isScalar ? instance->attributes.at("value") : value;
}

} // namespace tlc::frontend
