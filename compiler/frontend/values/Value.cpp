// Classifies and describes values.
#include "compiler/frontend/values/Value.h"

#include "compiler/frontend/ir/Regions.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/values/Classes.h"

namespace tlc::frontend {

const void* Value::identity() const {
  return std::visit(
      []<typename T>(const T& held) -> const void* {
        if constexpr (std::is_pointer_v<T>)
          return held;
        else
          return nullptr;
      },
      held_);
}

std::optional<Integer> integerOf(Value value) {
  if (value.is<Instance>())
    value = plainOf(value);
  if (const auto* integer = value.as<Integer>())
    return *integer;
  if (const auto* truth = value.as<bool>())
    return *truth ? 1 : 0;
  return std::nullopt;
}

std::optional<double> realOf(Value value) {
  if (const auto* real = value.as<double>())
    return *real;
  if (const auto integer = integerOf(value))
    return static_cast<double>(*integer);
  return std::nullopt;
}

std::string describe(Value value) {
  if (value.is<None>())
    return "None";
  if (const auto* truth = value.as<bool>())
    return *truth ? "True" : "False";
  if (const auto* integer = value.as<Integer>())
    return fmt::format("the integer {}", *integer);
  if (const auto* real = value.as<double>())
    return fmt::format("the float {}", *real);
  if (const auto* scalar = value.as<Scalar>())
    return fmt::format("a run-time {}", typeName(scalar->type));
  if (const auto* text = value.as<std::string>())
    return fmt::format("the {} '{:.60}'", findDtypeName(*text) ? "dtype" : "string", *text);
  if (const Class* type = classOf(value))
    return fmt::format("an instance of {}", type->name);
  if (const auto* type = value.as<Class>())
    return fmt::format("the class {}", type->name);
  if (const auto* sequence = value.as<Sequence>())
    return std::array{"a tuple", "a list", "a set"}[static_cast<int>(sequence->kind)];
  if (const auto* buffer = value.as<Buffer>())
    return describeBuffer(*buffer);
  if (const auto* region = value.as<Region>())
    return "a slice of " + describeBuffer(*region->buffer);
  if (const auto* space = value.as<Namespace>())
    return fmt::format("'{}', which the tile language does not have", space->path);
  if (const auto* missing = value.as<Missing>())
    return fmt::format("the parameter '{}'", missing->name);
  return value.is<Dict>()          ? "a dict"
         : value.is<Slice>()       ? "a slice"
         : value.is<Module>()      ? "a module"
         : value.is<Variable>()    ? "a run-time variable"
         : value.is<DataPointer>() ? "a buffer's data"
         : value.is<TensorType>()  ? "a tensor type"
         : value.is<Loop>()        ? "a loop range"
         : value.is<Launch>()      ? "a T.Kernel"
         : value.is<Generator>()   ? "a generator"
         : value.is<Directive>()   ? "a statement"
         : value.is<Super>()       ? "super()"
         : value.is<Field>()       ? "a field"
         : value.is<Ring>()        ? "a ring"
         : value.is<Section>()     ? "the head of a 'with' statement"
                                   : "a function";
}

std::string suggest(llvm::StringRef name, llvm::ArrayRef<std::string> candidates) {
  constexpr std::size_t kLongestName = 64;
  const std::string* best = nullptr;
  unsigned bestDistance = std::min<std::size_t>((name.size() + 2) / 3, 3) + (name.size() > 1);
  for (const std::string& candidate : candidates) {
    if (candidate == name || name.size() > kLongestName)
      continue;
    const unsigned distance = name.edit_distance_insensitive(candidate, true, bestDistance);
    if (distance < bestDistance || (best && distance == bestDistance && candidate < *best)) {
      best = &candidate;
      bestDistance = distance;
    }
  }
  return best ? fmt::format("; did you mean '{}'?", *best) : "";
}

} // namespace tlc::frontend
