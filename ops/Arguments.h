// The arguments of one call of an op, read by name. Each error names the argument.
#pragma once

#include "ops/Defines.h"
#include "ops/Operand.h"
#include "ops/Operation.h"
#include "tlc/Call.h"

#include "llvm/ADT/ArrayRef.h"

namespace tlc::ops {

using Input = std::variant<Operand, std::int64_t, double>;
/// By the names of the kernel's parameters. Those that it does not take are ignored.
using Inputs = std::map<std::string, Input>;
using Names = llvm::ArrayRef<std::string_view>;

inline constexpr std::string_view kHalves[] = {"float16", "bfloat16"};
inline constexpr std::string_view kFloats[] = {"float16", "bfloat16", "float32"};

template <typename... Values>
[[noreturn]] void refuse(fmt::format_string<Values...> problem, Values&&... values) {
  throw Error(fmt::format(problem, std::forward<Values>(values)...));
}

/// As Python would print it.
std::string spell(const Value& value);

/// Gives a kernel's tuple `parameter` these tensors and numbers. The result has the rank and dtype of each.
Literal passTuple(std::string_view parameter, const std::vector<Input>& items, Inputs& inputs);

class Arguments {
public:
  /// Refuses unknown names, bad overrides, and tensors that are malformed or lie on several devices.
  Arguments(const Operation& operation, std::span<const NamedValue> given);

  std::string_view operation() const { return operation_.name; }
  DLDevice place() const { return place_; }

  /// `std::monostate` for one that was left out.
  const Value& operator[](std::string_view name) const;
  bool has(std::string_view name) const { return !std::holds_alternative<std::monostate>((*this)[name]); }

  Operand tensor(std::string_view name) const { return tensor(name, (*this)[name]); }
  /// Of an argument, or of an item of one.
  Operand tensor(std::string_view name, const Value& value) const;
  /// A tensor that must have the shape of another.
  Operand tensorLike(std::string_view name, const Operand& other) const;
  /// The one type of these tensors, which must be among the `allowed`.
  std::string commonDtype(Names allowed, Names tensors) const;

  bool flag(std::string_view name, bool otherwise = false) const;
  std::optional<std::int64_t> integer(std::string_view name) const;
  /// For a number that the kernel holds as a float32.
  std::optional<double> real(std::string_view name) const;
  /// Empty for one that was left out.
  std::string_view text(std::string_view name) const;
  std::string dtype(std::string_view name, std::string_view otherwise) const;
  /// The same for the type of a result, whose elements must each have whole bytes.
  std::string resultDtype(std::string_view name, std::string_view otherwise) const;
  std::span<const Value> list(std::string_view name) const;
  const Function* function(std::string_view name) const;
  /// `passTuple` of a list.
  Literal extras(std::string_view name, std::string_view parameter, Inputs& inputs) const;

  /// The plan's own choices, but for those that the caller made.
  Defines overridden(Defines defines) const;

  [[noreturn]] void refuseValue(std::string_view name, std::string_view wanted) const;

private:
  void checkName(std::string_view name) const;
  void checkOverride(const Override& choice) const;
  void addTensors(std::string_view name, const Value& value);

  const Operation& operation_;
  std::span<const NamedValue> given_;
  std::vector<const DLTensor*> tensors_; ///< In the order in which `Call` holds their addresses.
  std::string_view firstTensor_;
  DLDevice place_{kDLCPU, 0};
};

} // namespace tlc::ops
