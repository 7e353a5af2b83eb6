// Where names live: scopes, functions and modules.
#pragma once

#include "compiler/frontend/values/Value.h"

#include <map>
#include <set>

namespace tlc::frontend {

struct SourceFile;

struct Binding {
  Value value;
  const RunTimeBlock* block;   ///< The name lasts until this ends.
  bool isOnlyConstant = false; ///< The name has had no other meaning, so it may outlast its block.
  std::int64_t lastRead = -1;  ///< By `Context::clock`.
};

/// The names of one call, comprehension or top-level statement.
struct Scope {
  Module* module;
  Scope* parent = nullptr;
  const RunTimeBlock* block = nullptr; ///< Where it started.
  std::map<std::string_view, Binding> bindings;
  std::set<std::string_view> nonlocals;
  std::set<std::string_view> readFromOutside;
  std::optional<std::size_t> position; ///< Of a top-level statement.
  bool isRunning = true;
  bool isComprehension = false;
  /// A plain function of compile-time values, whose loops run in the compiler even when a kernel calls it.
  bool isCompileTime = false;
  std::set<std::string_view> globals;
  const Function* function = nullptr; ///< Of a call.
  Class* type = nullptr;              ///< Of a class's body.
};

struct Function {
  enum class Role { Plain, Macro, Jit, PrimFunc };

  const Statement* definition;
  Scope* closure;
  std::vector<std::optional<Value>> defaults; ///< For each parameter, once it is evaluated.
  Role role = Role::Plain;
  std::vector<std::int64_t> outputs; ///< `out_idx`
  bool fastMath = false;
  const Class* owner = nullptr; ///< Of a method.
};

/// A file or a package. Its statements run only when a name that they bind is asked for.
struct Module {
  const SourceFile* file; ///< Null for a folder without `__init__.py`.
  std::string folder;
  bool isPackage = false;
  std::vector<Scope*> scopes;      ///< Of the statements that have started.
  std::size_t position = SIZE_MAX; ///< The statement whose view of the module's names applies.
  std::map<std::string, Value, std::less<>> assigned; ///< By functions that declare a name `global`.
};

} // namespace tlc::frontend
