// Walks the syntax tree. What is known at compile time is computed, and the rest becomes IR.
#pragma once

#include "compiler/frontend/evaluator/Scope.h"
#include "compiler/frontend/evaluator/SourceFiles.h"
#include "compiler/frontend/library/Builtin.h"
#include "compiler/frontend/values/Containers.h"

namespace tlc::frontend {

class Interpreter final : public Evaluator {
public:
  /// How a statement ended.
  enum class Flow { Normal, Break, Continue, Return };

  Interpreter(Context& context, SourceFiles& files);

  Value evaluate(const Expression& expression) override;
  Value invoke(Value callee, Arguments arguments) override;

  Module& mainModule() { return *main_; }
  Value importModule(llvm::StringRef name, const Module& importer);
  /// A function of the main module, even if its name is later given to something else.
  Value valueOfDefinition(const Statement& definition);
  Scope& newScope(Scope& parent);
  Value evaluateIn(Scope& scope, const Expression& expression);
  std::optional<Value> defaultOf(Function& function, std::size_t parameter);

  /// Runs the body of a kernel's function. `declare` may claim a bare annotation of a name.
  Value runKernelBody(const Function& function, Scope& scope,
                      llvm::function_ref<void(const Expression& name, const Expression& annotation)> declare);

  /// Names of the main module that -D sets.
  std::map<std::string, Value, std::less<>> overrides;

private:
  /// The innermost loop of the current function.
  struct LoopState {
    const RunTimeBlock* block;
    mlir::Block* body = nullptr;         ///< Null for a loop that runs in the compiler.
    mlir::Operation* op = nullptr;       ///< Null for a parallel loop too.
    const Region* isRunning = nullptr;   ///< Cleared by `break`.
    const Region* isIterating = nullptr; ///< Cleared by `continue`.
    int exits = 0;
  };

  struct Comprehension {
    const Expression* expression;
    std::vector<std::pair<std::size_t, Iterator>> loops; ///< The `for` clauses in progress, by position.
  };

  /// Where the current statement stands. Its conditions open blocks of their own.
  struct StatementPlace {
    mlir::Block* code = nullptr;
    const RunTimeBlock* block = nullptr;
  };

  /// Counts one step and one level of nesting, and is `here` until it ends, unless a failure ends it.
  class Visit {
  public:
    Visit(Interpreter& interpreter, Location location);
    Visit(const Visit&) = delete;
    ~Visit();

  private:
    Interpreter& interpreter_;
    Location outer_;
  };

  // Expressions.cpp
  Value evaluateName(const Expression& name);
  Value evaluateChain(const Expression& chain, std::size_t link, Value left);
  Value evaluateSubscript(const Expression& subscript);
  Value evaluateIndex(Value target, const Expression& index);
  Value evaluateText(const Expression& text);

  // Displays.cpp
  Value evaluateDisplay(const Expression& display, Comprehension* comprehension = nullptr);
  Value evaluateComprehension(const Expression& expression);
  bool advance(Comprehension& comprehension);

  // Calls.cpp
  Arguments collectArguments(const Expression& call, Arguments leading);
  Value callFunction(Function& function, Arguments arguments);
  void bindArguments(Function& function, const Arguments& arguments, Scope& scope);
  Value define(const Statement& definition);

  // Names.cpp
  std::optional<Value> find(std::string_view name);
  Value lookUp(const std::string& name);
  void bind(std::string_view name, Value value);
  void assignName(const std::string& name, Value value);
  void assign(const Expression& target, Value value, bool isFresh = false);
  Value assignInExpression(const Expression& name, Value value);
  void unpack(const Expression& targets, Value value, bool isFresh);

  // Modules.cpp
  Module* openModule(const ModulePath& path);
  std::optional<Value> findGlobal(Module& module, std::string_view name);
  Scope* runTopLevel(Module& module, std::size_t position);
  Value memberOf(Value object, const std::string& name);
  std::optional<Value> findInStarImports(Module& module, std::string_view name);

  // Statements.cpp
  Flow run(const Suite& suite);
  Flow run(const Statement& statement);
  void runUpdate(const Statement& update);
  void runAnnotation(const Statement& annotation);
  void runAssert(const Statement& assertion);
  [[noreturn]] void runRaise(const Statement& raise);
  Flow runReturn(const Statement& statement);
  Flow runWith(const Statement& with);
  Flow runKernel(const Statement& with, const Launch* launch);

  // ControlFlow.cpp
  Flow runIf(const Statement& first);
  Flow runFor(const Statement& statement);
  Flow runWhile(const Statement& statement);
  Flow runAtCompileTime(const Statement& statement, llvm::function_ref<bool()> advance);
  void buildFor(const Statement& statement, const Loop& loop, LoopState& state);
  void buildLoopBody(const Statement& statement, const Values& indices, LoopState& state);
  Flow runOtherwise(const Statement& statement, const LoopState& state);
  Flow leaveLoop(const Statement& statement);

  Context& context_;
  SourceFiles& files_;
  std::map<std::string, Module*> modules_;
  Module* main_;
  Scope* scope_ = nullptr;
  LoopState* loop_ = nullptr;
  StatementPlace statement_;
  Value returned_;
  int depth_ = 0;
  int outerExceptions_ = std::uncaught_exceptions();
  const Statement* lastInParallel_ = nullptr; ///< A parallel loop here may merge with the one around it.
  const Scope* kernelScope_ = nullptr;
  llvm::function_ref<void(const Expression&, const Expression&)> declare_;
};

} // namespace tlc::frontend
