// Finds the recipe for a call's arguments: from memory, or else from the op's plan.
#include "ops/Recipe.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringMap.h"

#include <mutex>

namespace tlc::ops {
namespace {

/// Each new token count makes a recipe. Forgetting them all now and then costs planning, but no compiling.
constexpr std::size_t kMostRecipes = 4096;

/// All that a plan may depend on, as bytes; and the addresses, on which it may not.
class Key {
public:
  Key(std::string_view operation, std::span<const NamedValue> arguments) {
    addText(operation);
    addresses.reserve(arguments.size());
    for (const auto& [name, value] : arguments) {
      addText(name);
      add(name, value);
    }
  }

  llvm::SmallString<512> bytes;
  std::vector<void*> addresses;

private:
  void add(std::string_view name, const Value& value) {
    addBytes(static_cast<char>(value.index()));
    if (const auto* tensor = std::get_if<DLTensor>(&value)) {
      addTensor(name, *tensor);
    } else if (const auto* list = std::get_if<List>(&value)) {
      addBytes(list->count);
      for (const Value& item : std::span(list->items, list->count))
        add(name, item);
    } else if (const auto* function = std::get_if<const Function*>(&value)) {
      addFunction(**function);
    } else if (const auto* text = std::get_if<std::string_view>(&value)) {
      addText(*text);
    } else if (const auto* truth = std::get_if<bool>(&value)) {
      addBytes(*truth);
    } else if (const auto* integer = std::get_if<std::int64_t>(&value)) {
      addBytes(*integer);
    } else if (const auto* real = std::get_if<double>(&value)) {
      addBytes(*real);
    }
  }

  void addTensor(std::string_view name, const DLTensor& tensor) {
    if (tensor.ndim < 0 || (tensor.ndim > 0 && !tensor.shape))
      refuse("argument '{}' has {} dimensions{}", name, tensor.ndim, tensor.shape ? "" : ", but no shape");
    const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset;
    addresses.push_back(reinterpret_cast<void*>(address));
    addBytes(static_cast<char>(address == 0 ? Operand::kAlignment : address % Operand::kAlignment));
    addBytes(tensor.device);
    addBytes(tensor.dtype);
    for (const std::int64_t* numbers : {tensor.shape, tensor.strides})
      addText({reinterpret_cast<const char*>(numbers), numbers ? tensor.ndim * sizeof *numbers : 0});
  }

  void addFunction(const Function& function) {
    addText(function.expression);
    addBytes(function.modules.size());
    for (const auto& [name, module] : function.modules)
      for (const std::string_view text : {name, module.fileName, module.text})
        addText(text);
  }

  template <typename Plain>
  void addBytes(const Plain& plain) {
    bytes.append(llvm::StringRef(reinterpret_cast<const char*>(&plain), sizeof plain));
  }

  void addText(std::string_view text) {
    addBytes(static_cast<std::uint32_t>(text.size()));
    bytes.append(text);
  }
};

std::shared_ptr<const Recipe> plan(std::string_view name, std::span<const NamedValue> arguments) {
  const Operation& operation = operationNamed(name);
  const Arguments in(operation, arguments);
  const auto recipe = std::make_shared<Recipe>(in);
  operation.plan(in, *recipe);
  return recipe;
}

} // namespace

Call call(std::string_view operation, std::span<const NamedValue> arguments) {
  // Never destroyed, since a GPU's driver may be gone by then.
  static auto& recipes = *new llvm::StringMap<std::shared_ptr<const Recipe>>;
  static std::mutex mutex;
  Key key(operation, arguments);
  std::unique_lock lock(mutex);
  std::shared_ptr<const Recipe> recipe = recipes.lookup(key.bytes);
  if (!recipe) {
    lock.unlock();
    recipe = plan(operation, arguments);
    lock.lock();
    if (recipes.size() >= kMostRecipes)
      recipes.clear();
    recipes[key.bytes] = recipe;
  }
  return {std::move(recipe), std::move(key.addresses)};
}

const std::vector<TensorType>& Call::outputs() const { return recipe_->results(); }

DLDevice Call::place() const { return recipe_->place(); }

std::vector<Program> Call::programs() const { return recipe_->programs(addresses_); }

void Call::launch(std::span<const DLTensor> outputs, Stream stream) const { launch(outputs, stream, {}); }

void Call::launch(std::span<const DLTensor> outputs, Stream stream, const Launcher& launcher) const {
  recipe_->launch(addresses_, outputs, stream, launcher);
}

} // namespace tlc::ops
