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
  Value memberOf(Value object, const std::string& name) override;
  void setAttribute(Value object, const std::string& name, Value value) override;
  Value superOfMethod() override;
  Value writtenWord(const std::string& file, const std::string& name) override;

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

  /// The first use of each word other than `first` that the files so far mention, and the language lacks.
  std::vector<Failure> findUnknownWords(const UnknownWord& first);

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
    bool isNest = false; ///< Several serial loops, of which `op` is the outermost.
  };

  /// The body of a function or of a kernel, which `return` leaves. It is the innermost while it lives.
  struct Body {
    explicit Body(Interpreter& interpreter);
    Body(const Body&) = delete;
    ~Body();

    Interpreter& interpreter;
    Body* outer;
    const RunTimeBlock* block;
    mlir::Block* code;
    std::size_t loops;                 ///< How many of `runTimeLoops_` stand around it.
    const Region* isRunning = nullptr; ///< Cleared by a `return` under a run-time condition.
    int returns = 0;
  };

  /// What a name meant before a run-time block gave it another meaning.
  struct Rebinding {
    Scope* scope;
    std::string_view name;
    Binding before;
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
  Value evaluateCondition(const Expression& condition);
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
  Value decorate(Value subject, llvm::ArrayRef<const Expression*> decorators);

  // Classes.cpp
  Value defineClass(const Statement& definition);
  Value instantiate(Class& type, Arguments arguments);
  Value bindMember(Value member, Value object);
  std::optional<Value> findAttribute(Value object, const std::string& name);
  std::optional<Value> findMethod(Value object, const std::string& name);

  // Names.cpp
  std::optional<Value> find(std::string_view name);
  Value lookUp(const std::string& name);
  void bind(std::string_view name, Value value);
  void assignName(const std::string& name, Value value);
  void assign(const Expression& target, Value value, bool isFresh = false);
  Value assignInExpression(const Expression& name, Value value);
  void unpack(const Expression& targets, Value value, bool isFresh);
  void remove(const Expression& target);
  std::vector<Rebinding> undoRebindings(std::size_t first);

  // Modules.cpp
  Module* openModule(const ModulePath& path);
  std::optional<Value> findGlobal(Module& module, std::string_view name);
  Scope* runTopLevel(Module& module, std::size_t position);
  std::optional<Value> findInStarImports(Module& module, std::string_view name);

  // Statements.cpp
  Flow run(const Suite& suite);
  Flow run(const Statement& statement);
  void runUpdate(const Statement& update);
  bool updateContainer(Operator op, Value container, Value operand);
  void runAnnotation(const Statement& annotation);
  void runAssert(const Statement& assertion);
  [[noreturn]] void runRaise(const Statement& raise);
  Flow runExpression(const Expression& expression);
  Flow runDirective(const Statement& with, const Directive& directive);
  Flow runWith(const Statement& with);
  Flow runKernel(const Statement& with, const Launch* launch);

  // ControlFlow.cpp
  Flow runIf(const Statement& first);
  void buildBranch(Value truth, const Suite& body, const Suite& otherwise);
  Flow runFor(const Statement& statement, Value iterable);
  bool buildUnlessUnrolled(const Statement& statement, const Loop& loop, LoopState& state);
  Flow runWhile(const Statement& statement);
  Flow runAtCompileTime(const Statement& statement, llvm::function_ref<bool()> advance);
  void buildFor(const Statement& statement, const Loop& loop, LoopState& state);
  void buildLoopBody(const Statement& statement, const Values& indices, LoopState& state);
  Flow runOtherwise(const Statement& statement, const LoopState& state);

  // Exits.cpp
  Flow leaveLoop(bool isBreak);
  Flow leaveKernel();
  Flow runReturn(const Statement& statement);
  void leave(Body& body);
  int countReturns() const;
  void skipIfReturned(int returnsBefore);

  Context& context_;
  SourceFiles& files_;
  std::map<std::string, Module*> modules_;
  Module* main_;
  Scope* scope_ = nullptr;
  LoopState* loop_ = nullptr;
  std::vector<LoopState*> runTimeLoops_; ///< Those of all calls in progress, outermost first.
  Body* body_ = nullptr;
  Body* kernelBody_ = nullptr;
  std::vector<Rebinding> rebindings_;
  std::set<const Statement*> unrolled_; ///< The loops that turned out to need it.
  Value condition_;                     ///< Of the innermost `with T.If`.
  StatementPlace statement_;
  Value returned_;
  int depth_ = 0;
  int outerExceptions_ = std::uncaught_exceptions();
  const Statement* lastInParallel_ = nullptr; ///< A parallel loop here may merge with the one around it.
  const Scope* kernelScope_ = nullptr;
  llvm::function_ref<void(const Expression&, const Expression&)> declare_;
};

} // namespace tlc::frontend
