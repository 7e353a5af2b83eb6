// Python's functions on objects and classes, and the modules `dataclasses`, `enum` and `collections`.
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/library/Library.h"
#include "compiler/frontend/values/Classes.h"
#include "compiler/frontend/values/Containers.h"

#include "llvm/ADT/StringExtras.h"

namespace tlc::frontend {
namespace {

/// The builtin that stands for the value's type; empty if it has none.
std::string builtinTypeOf(Value value) {
  if (const auto* sequence = value.as<Sequence>())
    return std::array{"tuple", "list", "set"}[static_cast<int>(sequence->kind)];
  return value.is<bool>()          ? "bool"
         : value.is<Integer>()     ? "int"
         : value.is<double>()      ? "float"
         : value.is<std::string>() ? "str"
         : value.is<Dict>()        ? "dict"
         : value.is<Slice>()       ? "slice"
                                   : "";
}

bool isInstance(Context& context, Value value, Value type, int depth = 0) {
  context.spend(1);
  if (depth > limits::kNesting)
    exceedLimit("nesting", limits::kNesting, "levels");
  if (const auto* several = type.as<Sequence>())
    return llvm::any_of(several->items,
                        [&](Value one) { return isInstance(context, value, one, depth + 1); });
  if (const auto* wanted = type.as<Class>())
    return classOf(value) &&
           llvm::any_of(classOf(value)->lineage, [&](const Class* own) { return isSameClass(own, wanted); });
  const auto* builtin = type.as<const Builtin>();
  if (!builtin && !type.is<Namespace>())
    fail("isinstance cannot test for {}", describe(type));
  // The last name is enough: `T.dtype` and `torch.dtype` are one type here.
  const std::string path = builtin ? builtin->path : type.as<Namespace>()->path;
  const std::string name = path.substr(path.rfind('.') + 1);
  const Class* own = classOf(value);
  value = plainOf(value);
  const bool isDtype = value.is<std::string>() && findDtypeName(*value.as<std::string>());
  const std::map<std::string, bool> answers{{"object", true},
                                            {"int", integerOf(value).has_value()},
                                            {"Integral", integerOf(value).has_value()},
                                            {"Real", realOf(value).has_value()},
                                            {"Number", realOf(value).has_value()},
                                            {"Sequence", value.is<Sequence>() || value.is<std::string>()},
                                            {"Enum", own && own->kind == Class::Kind::Enum},
                                            {"dtype", isDtype},
                                            {"DataType", isDtype},
                                            {"Tensor", value.is<Buffer>() || value.is<Missing>()},
                                            {"Buffer", value.is<Buffer>()},
                                            {"BufferRegion", value.is<Region>()},
                                            {"PrimExpr", isRunTime(value)},
                                            {"Var", isRunTime(value)},
                                            {"IntImm", false}};
  if (const auto answer = answers.find(name); answer != answers.end())
    return answer->second;
  if (!llvm::is_contained<std::string>({"bool", "float", "str", "tuple", "list", "set", "dict", "slice"},
                                       path))
    fail("isinstance cannot test for {}, which is not a type", displayName(path));
  return path == builtinTypeOf(value);
}

std::optional<Value> findAttribute(Call& call) {
  std::optional<Value> found;
  call.context.attempt<MissingAttribute>(
      [&] { found = call.evaluator.memberOf(call["object"], call.text("name")); });
  return found;
}

Class& classWithFields(Call& call, std::string_view parameter) {
  Class* type = call[parameter].is<Class>() ? call[parameter].as<Class>() : classOf(call[parameter]);
  if (!type || (type->kind != Class::Kind::Data && type->kind != Class::Kind::NamedTuple))
    fail("{} takes a dataclass or a named tuple, not {}", call.name(), describe(call[parameter]));
  return *type;
}

Value dataclass(Call& call) {
  auto* type = call["cls"].as<Class>();
  if (!type || type->kind > Class::Kind::Data)
    fail("dataclass decorates a plain class, not {}", describe(call["cls"]));
  type->kind = Class::Kind::Data;
  type->isFrozen = call.flag("frozen");
  type->comparesFields = call.flag("eq", true);
  collectFields(*type);
  for (Field& field : type->fields)
    field.isKeywordOnly |= call.flag("kw_only") && llvm::is_contained(type->annotated, field.name);
  if (call.flag("init", true))
    type->members.try_emplace("__init__", Library::get().findBuiltin("<dataclass>.__init__"));
  return type;
}

Value initialiseFields(Call& call) {
  const Class& type = classWithFields(call, "self");
  auto* instance = call["self"].as<Instance>();
  if (!instance)
    fail("__init__ takes an instance, not {}", describe(call["self"]));
  for (const auto [field, value] : llvm::zip(type.fields, bindFields(call.evaluator, type, call.others())))
    instance->attributes[field.name] = value;
  if (const std::optional<Value> finish = findMember(type, "__post_init__"))
    call.evaluator.invoke(*finish, {{"", instance}});
  return {};
}

Value replaceFields(Call& call) {
  Class& type = classWithFields(call, "self");
  Arguments arguments = call.keywords;
  for (const Field& field : type.fields)
    if (field.isParameter && !std::ranges::count(call.keywords, field.name, &Argument::keyword))
      arguments.push_back({field.name, call.evaluator.memberOf(call["self"], field.name)});
  return call.evaluator.invoke(&type, std::move(arguments));
}

Value fieldsAsDict(Call& call) {
  Dict* dict = makeDict(call.context);
  for (const Field& field : classWithFields(call, "self").fields)
    setItem(call.context, dict, call.context.string(field.name),
            call.evaluator.memberOf(call["self"], field.name));
  return dict;
}

Value makeNamedTuple(Call& call) {
  Class* type = call.context.make(Class{call.text("typename"), Class::Kind::NamedTuple});
  type->lineage = {type};
  llvm::SmallVector<llvm::StringRef> names;
  for (const Value text : call["field_names"].is<std::string>()
                              ? Values{call["field_names"]}
                              : itemsOf(call.context, call["field_names"])) {
    if (!text.is<std::string>())
      fail("the name of a field is a string, not {}", describe(text));
    llvm::SplitString(*text.as<std::string>(), names, ", ");
  }
  for (const llvm::StringRef name : names)
    type->fields.push_back({name.str()});
  const Values defaults = call.has("defaults") ? itemsOf(call.context, call["defaults"]) : Values{};
  for (const auto [field, value] : llvm::zip(llvm::reverse(type->fields), llvm::reverse(defaults)))
    field.initial = value;
  return type;
}

/// An object of Python's, whose attributes `python/tlc/_frontend/capture.py` has written into a module.
Value restoreInstance(Call& call) {
  auto* type = call["cls"].as<Class>();
  if (!type || type->kind > Class::Kind::Data || !call["attributes"].is<Module>())
    fail("{} takes a class and a module", call.name());
  Instance* instance = call.context.make(Instance{type, nullptr, {}, call["attributes"].as<Module>()});
  for (const Field& field : type->fields)
    call.context.attempt<MissingAttribute>([&] {
      instance->attributes.emplace(field.name, call.evaluator.memberOf(instance->stored, field.name));
    });
  return instance;
}

void addAttributeFunctions(Library& library) {
  library.add("", "getattr", "object name *", [](Call& call) {
    return call.rest.empty() ? call.evaluator.memberOf(call["object"], call.text("name"))
                             : findAttribute(call).value_or(call.rest[0]);
  });
  library.add("", "hasattr", "object name", [](Call& call) { return findAttribute(call).has_value(); });
  library.add("", "setattr", "object name value", [](Call& call) {
    call.evaluator.setAttribute(call["object"], call.text("name"), call["value"]);
    return Value();
  });
  // This is how a frozen dataclass sets its own fields.
  library.add("object.", "__setattr__", "self name value", [](Call& call) {
    auto* instance = call["self"].as<Instance>();
    if (!instance || instance->type->kind == Class::Kind::Enum)
      fail("cannot assign to an attribute of {}", describe(call["self"]));
    checkChangeable(call.context, instance->block, "an object");
    instance->attributes[call.text("name")] = call["value"];
    return Value();
  });
  library.add("object.", "__init__", "~", [](Call&) { return Value(); });
  library.add("", "object", "", [](Call& call) {
    Class* type = call.context.make(Class{"object"});
    return call.context.make(Instance{type, call.context.within.block});
  });
  library.add("", "super", "~", [](Call& call) { return call.evaluator.superOfMethod(); });
  library.add("", "isinstance", "value types",
              [](Call& call) { return isInstance(call.context, call["value"], call["types"]); });
  library.add("", "type", "value", [](Call& call) -> Value {
    if (Class* type = classOf(call["value"]))
      return type;
    if (const Builtin* type = Library::get().findBuiltin(builtinTypeOf(call["value"])))
      return type;
    fail("type() has no answer for {}; test it with isinstance or 'is None'", describe(call["value"]));
  });
  library.add("", "callable", "value", [](Call& call) {
    const Value value = call["value"];
    return value.is<Function>() || value.is<const Builtin>() || value.is<Method>() || value.is<Class>() ||
           (classOf(value) && findMember(*classOf(value), "__call__"));
  });
}

} // namespace

Values bindFields(Evaluator& evaluator, const Class& type, const Arguments& arguments) {
  std::vector<std::optional<Value>> given(type.fields.size());
  const auto takesPosition = [](const Field& field) { return field.isParameter && !field.isKeywordOnly; };
  auto next = type.fields.begin();
  for (const Argument& argument : arguments) {
    const auto field = argument.keyword.empty()
                           ? std::find_if(next, type.fields.end(), takesPosition)
                           : std::ranges::find(type.fields, argument.keyword, &Field::name);
    if (field == type.fields.end() && argument.keyword.empty())
      fail("{} takes at most {} positional arguments", type.name, llvm::count_if(type.fields, takesPosition));
    if (field == type.fields.end() || !field->isParameter)
      fail("{} has no field '{}'{}", type.name, argument.keyword,
           suggest(argument.keyword,
                   llvm::map_to_vector(type.fields, [](const Field& one) { return one.name; })));
    if (std::exchange(given[field - type.fields.begin()], argument.value))
      fail("'{}' of {} is given twice", field->name, type.name);
    next = argument.keyword.empty() ? field + 1 : next;
  }
  Values values;
  for (const auto [field, value] : llvm::zip(type.fields, given)) {
    if (!value && !field.initial && field.factory.is<None>() && field.isParameter)
      fail("{} needs the argument '{}'", type.name, field.name);
    values.push_back(value                      ? *value
                     : field.factory.is<None>() ? field.initial.value_or(Value())
                                                : evaluator.invoke(field.factory, {}));
  }
  return values;
}

void addObjects(Library& library) {
  addAttributeFunctions(library);
  for (const auto& [names, kind] : {std::pair{"property functools.cached_property", Accessor::Kind::Property},
                                    {"staticmethod", Accessor::Kind::Static},
                                    {"classmethod", Accessor::Kind::OfClass}})
    library.add("", names, "function",
                [kind](Call& call) { return call.context.make(Accessor{kind, call["function"]}); });
  library.add("<property>.", "setter", "self function", [](Call& call) {
    return call.context.make(
        Accessor{Accessor::Kind::Property, call["self"].as<Accessor>()->function, call["function"]});
  });

  library.add("dataclasses.", "dataclass", "cls * frozen? kw_only? init? eq? ~", dataclass);
  library.add("<dataclass>.", "__init__", "self * **", initialiseFields);
  library.add("dataclasses.", "field", "* default_factory? init? kw_only? compare? **", [](Call& call) {
    const auto initial = std::ranges::find(call.keywords, "default", &Argument::keyword);
    return call.context.make(Field{
        "", initial == call.keywords.end() ? std::nullopt : std::optional(initial->value),
        call["default_factory"], call.flag("init", true), call.flag("kw_only"), call.flag("compare", true)});
  });
  library.add("", "dataclasses.replace object._replace", "self **", replaceFields);
  library.add("", "dataclasses.asdict object._asdict", "self", fieldsAsDict);
  library.add("dataclasses.", "astuple", "self",
              [](Call& call) { return call.context.tuple(fieldsAsDict(call).as<Dict>()->values); });
  library.add("collections.", "namedtuple", "typename field_names * defaults?", makeNamedTuple);
  library.add("tlc.", "_instance", "cls attributes", restoreInstance);
  library.add("enum.", "auto", "", [](Call& call) { return call.context.make(Namespace{"enum.auto"}); });
}

} // namespace tlc::frontend
