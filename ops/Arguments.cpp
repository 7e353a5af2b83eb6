// Checks and converts an op's arguments.
#include "ops/Arguments.h"

#include "compiler/Compiler.h"
#include "runtime/launch/Tensor.h"
#include "runtime/support/DataTypes.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

#include <cmath>
#include <limits>

namespace tlc::ops {
namespace {

constexpr int kMostDimensions = 16;

std::span<const Value> itemsOf(const List& list) { return {list.items, list.count}; }

std::optional<std::int64_t> integerOf(const Value& value) {
  if (const auto* truth = std::get_if<bool>(&value))
    return *truth;
  const auto* number = std::get_if<std::int64_t>(&value);
  return number ? std::optional(*number) : std::nullopt;
}

bool isAtLeast(const Value& value, std::int64_t least) { return integerOf(value).value_or(-1) >= least; }

struct Speller {
  std::string operator()(std::monostate) const { return "None"; }
  std::string operator()(bool truth) const { return Literal(truth).text; }
  std::string operator()(std::int64_t number) const { return std::to_string(number); }
  std::string operator()(double number) const { return fmt::format("{:#}", number); }
  std::string operator()(std::string_view text) const { return fmt::format("'{}'", text); }
  std::string operator()(const DLTensor& /*tensor*/) const { return "a tensor"; }
  std::string operator()(const Function* /*function*/) const { return "a function"; }
  std::string operator()(Foreign foreign) const { return std::string(foreign.spelling); }
  std::string operator()(List list) const {
    std::vector<std::string> items;
    for (const Value& item : itemsOf(list))
      items.push_back(spell(item));
    return fmt::format("({}{})", fmt::join(items, ", "), list.count == 1 ? "," : "");
  }
};

} // namespace

std::string spell(const Value& value) {
  return std::visit(Speller(), static_cast<const Value::variant&>(value));
}

Literal passTuple(std::string_view parameter, const std::vector<Input>& items, Inputs& inputs) {
  std::vector<std::vector<Literal>> types;
  for (const Input& item : items) {
    inputs[fmt::format("{}_{}", parameter, types.size())] = item;
    if (const auto* operand = std::get_if<Operand>(&item))
      types.push_back({operand->rank(), operand->dtype});
    else
      types.push_back({{}, std::holds_alternative<double>(item) ? "float32" : "int64"});
  }
  return types;
}

Arguments::Arguments(const Operation& operation, std::span<const NamedValue> given)
    : operation_(operation), given_(given) {
  for (const auto& [name, value] : given) {
    checkName(name);
    if (&(*this)[name] != &value)
      refuse("{} got two values for '{}'", operation.name, name);
    addTensors(name, value);
  }
  for (const Override& choice : operation.overrides)
    if (std::ranges::count(given, choice.name, &NamedValue::name) != 0)
      checkOverride(choice);
}

void Arguments::checkName(std::string_view name) const {
  std::vector<std::string_view> options = operation_.options, overrides;
  options.emplace_back("target");
  for (const Override& choice : operation_.overrides)
    overrides.push_back(choice.name);
  std::string_view nearest;
  std::size_t least = name.size() / 3 + 1;
  for (const std::string_view known :
       llvm::concat<const std::string_view>(operation_.operands, options, overrides)) {
    if (known == name)
      return;
    if (const std::size_t distance = llvm::StringRef(name).edit_distance_insensitive(known); distance < least)
      nearest = known, least = distance;
  }
  refuse("{} takes no keyword '{}'; {}its options are {}{}{}", operation_.name, name,
         nearest.empty() ? "" : fmt::format("did you mean '{}'? Otherwise ", nearest),
         fmt::join(options, ", "), overrides.empty() ? "" : ", and it lets you override ",
         fmt::join(overrides, ", "));
}

void Arguments::checkOverride(const Override& choice) const {
  const Value& value = (*this)[choice.name];
  const auto* list = std::get_if<List>(&value);
  const auto isSize = [](const Value& item) { return isAtLeast(item, 1); };
  if (choice.kind == Override::Kind::Size && !isSize(value))
    refuseValue(choice.name, "an integer of at least 1");
  if (choice.kind == Override::Kind::Count && !isAtLeast(value, 0))
    refuseValue(choice.name, "an integer of at least 0");
  if (choice.kind == Override::Kind::Flag && !isAtLeast(value, 0))
    refuseValue(choice.name, "True or False");
  if (choice.kind == Override::Kind::Sizes && !(list && llvm::all_of(itemsOf(*list), isSize)))
    refuseValue(choice.name, "an integer of at least 1 for each dimension");
  if (integerOf(value).value_or(0) > std::numeric_limits<std::int32_t>::max())
    refuseValue(choice.name, "below 2**31");
}

void Arguments::addTensors(std::string_view name, const Value& value) {
  if (const auto* list = std::get_if<List>(&value))
    for (const Value& item : itemsOf(*list))
      addTensors(name, item);
  const auto* tensor = std::get_if<DLTensor>(&value);
  if (!tensor)
    return;
  if (tensor->ndim > kMostDimensions)
    refuse("{}'s {} has {} dimensions, over the limit of {}", operation(), name, tensor->ndim,
           kMostDimensions);
  if (const std::span shape(tensor->shape, tensor->ndim);
      llvm::any_of(shape, [](auto size) { return size < 0; }))
    refuse("{}'s {} has the shape {}, but sizes are not negative", operation(), name, spell(shape));
  if (tensors_.empty())
    firstTensor_ = name, place_ = tensor->device;
  else if (!runtime::isSamePlace(place_, tensor->device))
    refuse("{}'s {} is on {}, but {} is on {}", operation(), name, runtime::describe(tensor->device),
           firstTensor_, runtime::describe(place_));
  tensors_.push_back(tensor);
}

const Value& Arguments::operator[](std::string_view name) const {
  static const Value none;
  const auto found = std::ranges::find(given_, name, &NamedValue::name);
  return found == given_.end() ? none : found->value;
}

Operand Arguments::tensor(std::string_view name, const Value& value) const {
  const auto* given = std::get_if<DLTensor>(&value);
  if (!given)
    refuse("{}'s {} must be a tensor that supports DLPack, not {}", operation(), name, spell(value));
  const auto address = reinterpret_cast<std::uintptr_t>(given->data) + given->byte_offset;
  Operand operand{.name = std::string(name),
                  .index = static_cast<std::size_t>(llvm::find(tensors_, given) - tensors_.begin()),
                  .dtype = nameOf(given->dtype),
                  .shape = {given->shape, given->shape + given->ndim},
                  .misalignment = static_cast<int>(address % Operand::kAlignment)};
  operand.strides =
      given->strides ? Shape(given->strides, given->strides + given->ndim) : contiguousStrides(operand.shape);
  if (operand.elements() > 0 && !given->data)
    refuse("{}'s {} has no memory: its address is null", operation(), name);
  return operand;
}

Operand Arguments::tensorLike(std::string_view name, const Operand& other) const {
  Operand operand = tensor(name);
  if (operand.shape != other.shape)
    refuse("{} needs tensors of one shape, but {} and {}", operation(), other.describe(), operand.describe());
  return operand;
}

std::string Arguments::commonDtype(Names allowed, Names tensors) const {
  const std::string first = tensor(tensors.front()).dtype;
  std::vector<std::string> found;
  bool fits = llvm::is_contained(allowed, first);
  for (const std::string_view name : tensors) {
    const std::string dtype = tensor(name).dtype;
    found.push_back(fmt::format("{} is {}", name, dtype));
    fits &= dtype == first;
  }
  if (!fits)
    refuse("{} needs one type of {}, but {}", operation(), fmt::join(allowed, ", "), fmt::join(found, ", "));
  return first;
}

bool Arguments::flag(std::string_view name, bool otherwise) const {
  if (has(name) && !integerOf((*this)[name]))
    refuseValue(name, "True or False");
  return integerOf((*this)[name]).value_or(otherwise) != 0;
}

std::optional<std::int64_t> Arguments::integer(std::string_view name) const {
  if (has(name) && !integerOf((*this)[name]))
    refuseValue(name, "an integer");
  return integerOf((*this)[name]);
}

std::optional<double> Arguments::real(std::string_view name) const {
  if (!has(name))
    return std::nullopt;
  if (const std::optional<std::int64_t> whole = integerOf((*this)[name]))
    return static_cast<double>(*whole);
  const auto* number = std::get_if<double>(&(*this)[name]);
  if (!number || !(std::abs(*number) <= std::numeric_limits<float>::max()))
    refuseValue(name, "finite as a float32");
  return *number;
}

std::string_view Arguments::text(std::string_view name) const {
  const auto* text = std::get_if<std::string_view>(&(*this)[name]);
  if (has(name) && !text)
    refuseValue(name, "a string");
  return text ? *text : "";
}

std::string Arguments::dtype(std::string_view name, std::string_view otherwise) const {
  const auto* text = std::get_if<std::string_view>(&(*this)[name]);
  if (!has(name) || (text && text->empty()))
    return std::string(otherwise);
  const auto known = text ? compiler::findDtypeName(*text) : std::nullopt;
  if (!known)
    refuseValue(name, "a dtype");
  return std::string(*known);
}

std::string Arguments::resultDtype(std::string_view name, std::string_view otherwise) const {
  std::string chosen = dtype(name, otherwise);
  if (bitsOf(chosen) < 8)
    refuseValue(name, "a dtype of at least 8 bits");
  return chosen;
}

std::span<const Value> Arguments::list(std::string_view name) const {
  const auto* list = std::get_if<List>(&(*this)[name]);
  if (has(name) && !list)
    refuseValue(name, "a tuple");
  return list ? itemsOf(*list) : std::span<const Value>();
}

const Function* Arguments::function(std::string_view name) const {
  const auto* function = std::get_if<const Function*>(&(*this)[name]);
  if (has(name) && !function)
    refuseValue(name, "a function");
  return function ? *function : nullptr;
}

Literal Arguments::extras(std::string_view name, std::string_view parameter, Inputs& inputs) const {
  std::vector<Input> items;
  for (const Value& item : list(name)) {
    if (const std::optional<std::int64_t> whole = integerOf(item)) {
      items.emplace_back(*whole);
    } else if (const auto* real = std::get_if<double>(&item)) {
      items.emplace_back(*real);
    } else {
      const Operand operand = tensor(fmt::format("{}[{}]", name, items.size()), item);
      if (!compiler::findDtypeName(operand.dtype))
        refuse("{}'s {} is of {}, which is no dtype of the language", operation(), operand.name,
               operand.dtype);
      items.emplace_back(operand);
    }
  }
  return passTuple(parameter, items, inputs);
}

Defines Arguments::overridden(Defines defines) const {
  for (const auto& [name, kind] : operation_.overrides) {
    if (!has(name))
      continue;
    Literal& literal = defines[std::string(name)];
    if (kind == Override::Kind::Sizes)
      literal.text = spell((*this)[name]);
    else
      literal = kind == Override::Kind::Flag ? Literal(flag(name)) : Literal(integer(name).value_or(0));
  }
  return defines;
}

void Arguments::refuseValue(std::string_view name, std::string_view wanted) const {
  refuse("{}'s {} must be {}, not {}", operation(), name, wanted, spell((*this)[name]));
}

} // namespace tlc::ops
