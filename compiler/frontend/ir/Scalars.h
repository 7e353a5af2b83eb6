// Turns values into run-time scalars, and chooses between them.
#pragma once

#include "compiler/frontend/Context.h"

namespace tlc::frontend {

/// Loads a variable; gives anything else as it is.
Value read(Context& context, Value value);

/// Fails unless `value` was made in the current block or one around it.
mlir::Value inScope(Context& context, mlir::Value value);

/// Converts a number as a store does.
Scalar cast(Context& context, Value number, mlir::Type type);

/// An integer of any type, as an `index`.
mlir::Value toIndex(Context& context, Value integer);

/// The same, but a compile-time integer stays one. `what` names it in an error.
Value toSize(Context& context, Value integer, std::string_view what);

Scalar indexScalar(mlir::Value value);

/// Python's truth: a bool, or a run-time one.
Value truthOf(Context& context, Value value);

/// A compile-time integer, or a typed constant such as `T.int32(4)`.
std::optional<Integer> constantOf(Value value);

/// Fails with the reason why `value` is not a compile-time integer.
std::int64_t toConstant(Context& context, Value value, std::string_view what);

[[noreturn]] void failAsRunTime(Context& context, Value value, std::string_view what);

/// Evaluates `whenTrue` or `whenFalse`, or, for a run-time condition, builds both so that only one takes
/// effect.
Value choose(Context& context, Value condition, llvm::function_ref<Value()> whenTrue,
             llvm::function_ref<Value()> whenFalse);

/// Moves the builder into a block that runs only if `condition` holds.
void enterGuard(Context& context, Value condition);

/// Stops the launch unless a run-time `condition` holds. Outside a kernel, the host checks it.
void checkAtRunTime(Context& context, Value condition, const std::string& message);

/// Records that the user gave a run-time value this name.
void nameValue(mlir::Value value, llvm::StringRef name);

/// Keeps a run-time block open, and the builder's place, for as long as it lives.
class OpenBlock {
public:
  /// `since` is the clock at which a loop's condition began, which is as much a part of it as the body.
  OpenBlock(Context& context, std::string_view kind, std::optional<std::int64_t> since = {});
  OpenBlock(const OpenBlock&) = delete;
  ~OpenBlock();

private:
  Context& context_;
  mlir::OpBuilder::InsertionGuard place_;
  Surroundings outside_;
  RunTimeBlock* block_;
};

} // namespace tlc::frontend
