// Proves that no output depends on a maximum, as in a softmax, by treating its value as a free variable.
//
// Each value gets a form: `base + c m` or `base * exp(c m)`, with sums over several variables m, and a base
// that does not depend on them. In online softmax, with m for the old maximum and n for the new one,
//
//     mass = base * exp(-m),  decay = exp(m - n),  weight = base * exp(-n),
//
// so `mass * decay + sum(weight)` has the form of `mass` again, and `total / mass` has no variable left.
#pragma once

#include "passes/gradient/Activity.h"

namespace tlc::gradient {

struct Shift {
  int variable = 0;
  llvm::SmallVector<int, 2> dimensions; ///< Of the value, for each of the variable's that is longer than 1.
  Values factors;                       ///< Numbers that only the run tells.
  double coefficient = 1;

  bool isLike(const Shift& other) const;
};

struct Form {
  enum class Kind : std::uint8_t { Sum, Product, Unknown };

  Kind kind = Kind::Sum;
  llvm::SmallVector<Shift, 2>
      shifts;          ///< Of an unknown form, they only name the variables that it depends on.
  bool isBare = false; ///< The base is 0 in a sum, or 1 in a product.
  std::optional<double> constant;

  bool isFree() const { return shifts.empty(); }
  bool isZero() const { return constant == 0.0; }
  bool operator==(const Form& other) const;
};

using Forms = llvm::MapVector<mlir::Value, Form>;

/// The value of a maximum, or the one that a buffer holds where the paths of a loop or branch join.
struct Variable {
  mlir::Operation* op = nullptr;
  mlir::Value buffer;                ///< Null for a maximum.
  llvm::SmallVector<int, 2> sources; ///< What each path brings: a variable, or -1 for a free value.
};

struct Shifts {
  Shifts(tile::KernelOp kernel, const Activity& activity);

  llvm::SetVector<mlir::Operation*> maxima; ///< Those that cancel.
  llvm::SmallVector<Variable> variables;
  llvm::DenseMap<mlir::Value, Form> numbers;
  /// The buffers' forms before each loop, and at the start of its iterations.
  llvm::DenseMap<mlir::Operation*, std::pair<Forms, Forms>> loops;
};

/// The arithmetic of forms.
namespace forms {

Form unknown(llvm::ArrayRef<Form> sources);
Form add(const Form& first, const Form& second);
Form multiply(const Form& first, const Form& second);
/// Multiplies the coefficients.
Form scaled(Form form, double coefficient, mlir::Value factor = {});
/// The form of a value that may be either.
Form either(const Form& first, const Form& second);
/// `move` gives the new number of each dimension, or -1 if it is lost.
Form moved(Form form, llvm::function_ref<int(int)> move);
/// The form of an op's result, from those of its operands.
Form of(mlir::Operation* op, llvm::ArrayRef<Form> operands, const Activity& activity);
} // namespace forms

} // namespace tlc::gradient
