// A call of one of the shipped ops, and arguments by name, in which bindings to other languages give it.
#pragma once

#include "tlc/Program.h"

#include <string_view>

namespace tlc::ops {

/// A function in the tile language, which becomes part of an op's kernel.
struct Function {
  /// A lambda, or the name of a module and of a function in it, such as "mine.swish".
  std::string expression;
  std::map<std::string, SourceText> modules;
};

struct Value;

struct List {
  const Value* items = nullptr;
  std::size_t count = 0;
};

/// A value of the caller's language that no op takes. The text stands for it in the error.
struct Foreign {
  std::string_view spelling;
};

/// It owns nothing. `std::monostate` leaves an option at its default, and a dtype is the string of its name.
struct Value : std::variant<std::monostate, bool, std::int64_t, double, std::string_view, DLTensor, List,
                            const Function*, Foreign> {
  using variant::variant;
};

struct NamedValue {
  std::string_view name;
  Value value;
};

class Recipe;

/// An op whose arguments are checked and whose programs are compiled. It holds the addresses of its tensors,
/// and may be launched any number of times.
class [[nodiscard, gnu::visibility("default")]] Call { // GCC takes no TLC_API beside a standard attribute.
public:
  using Launcher = std::function<void(const Program& program, std::span<const Argument> inputs,
                                      std::span<const DLTensor> outputs)>;

  /// The caller allocates these, on the device that holds the arguments.
  const std::vector<TensorType>& outputs() const;
  DLDevice place() const;
  /// In the order in which they run, each showing the variant that new outputs would select.
  std::vector<Program> programs() const;

  /// Queues the work on `stream`. It waits only if the op has to check values, as `sparseCompress` does.
  void launch(std::span<const DLTensor> outputs, Stream stream = nullptr) const;
  void launch(const DLTensor& output, Stream stream = nullptr) const { launch({&output, 1}, stream); }
  /// The same, but `launcher` starts each program on that stream: to trace it, say.
  void launch(std::span<const DLTensor> outputs, Stream stream, const Launcher& launcher) const;

private:
  friend Call call(std::string_view operation, std::span<const NamedValue> arguments);
  Call(std::shared_ptr<const Recipe> recipe, std::vector<void*> addresses)
      : recipe_(std::move(recipe)), addresses_(std::move(addresses)) {}

  std::shared_ptr<const Recipe> recipe_;
  std::vector<void*> addresses_;
};

/// Any op, with the names that it and its arguments have in Python. What was worked out for arguments of the
/// same shapes, strides and types is remembered.
TLC_API Call call(std::string_view operation, std::span<const NamedValue> arguments);

} // namespace tlc::ops
