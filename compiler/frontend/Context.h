// The state of one evaluation: its objects, its budget, its place in the source and the program so far.
#pragma once

#include "compiler/frontend/Frontend.h"
#include "compiler/frontend/Limits.h"
#include "compiler/frontend/values/Value.h"
#include "dialects/tile/Tile.h"

#include <memory>
#include <set>

namespace tlc::frontend {

/// The input is past one of the limits in Limits.h. Unlike other failures, this one always ends the
/// evaluation: `attempt` does not catch it.
struct LimitExceeded : Failure {};

[[noreturn]] void exceedLimit(std::string_view limit, std::int64_t amount, std::string_view unit);

/// Bounds that are known to hold for a run-time integer.
struct Interval {
  std::optional<Integer> lowest, highest;
};

/// What encloses the code that is being evaluated.
struct Surroundings {
  tile::KernelOp kernel;
  const Launch* launch = nullptr;
  tile::ParallelOp parallel;
  const RunTimeBlock* block = nullptr;
  bool inSubscript = false;
};

class Context {
public:
  Context(mlir::MLIRContext& mlir, llvm::SourceMgr& sources, const Options& options);

  template <typename T>
  T* make(T object) {
    auto owned = std::make_shared<T>(std::move(object));
    objects_.push_back(owned);
    return owned.get();
  }
  Value string(std::string text);
  Value sequence(Sequence::Kind kind, Values items);
  Value tuple(Values items) { return sequence(Sequence::Kind::Tuple, std::move(items)); }
  Value list(Values items) { return sequence(Sequence::Kind::List, std::move(items)); }

  void spend(std::int64_t steps);
  /// Advances with every expression and statement.
  std::int64_t clock() const { return steps_; }
  void countOperations(Integer count);
  std::int64_t operationCount() const { return operations_; }
  static void checkListSize(Integer size);

  /// `here`, within the calls in progress.
  mlir::Location location() { return locate(here); }
  mlir::Location locate(Location place);
  void warn(const std::string& message) { notify(mlir::DiagnosticSeverity::Warning, message); }
  void remark(const std::string& message) { notify(mlir::DiagnosticSeverity::Remark, message); }
  void report(const Failure& failure);
  /// Fails where `op` was made, rather than `here`.
  [[noreturn]] void reject(mlir::Operation* op, const std::string& message);
  /// Goes on after a failure that is not reported.
  void recover();
  /// Runs `work`, and gives its failure of that kind, with its place, instead of throwing it.
  template <typename Kind>
  std::optional<Kind> attempt(llvm::function_ref<void()> work) {
    const Location place = here;
    const std::vector<mlir::Location> calls = callers;
    try {
      work();
      return std::nullopt;
    } catch (const LimitExceeded&) {
      throw;
    } catch (Kind& failure) {
      failure.location = failure.location.value_or(here);
      recover();
      here = place;
      callers = calls;
      return failure;
    }
  }

  template <typename Op, typename... Arguments>
  Op create(Arguments&&... arguments) {
    countOperations(1);
    return Op::create(builder, location(), std::forward<Arguments>(arguments)...);
  }
  template <typename Op, typename... Arguments>
  mlir::Value fold(Arguments&&... arguments) {
    countOperations(1);
    return builder.createOrFold<Op>(location(), std::forward<Arguments>(arguments)...);
  }
  /// Moves the builder to the start of a run-time block.
  void enter(mlir::Block* block);
  /// Moves the builder out of the current kernel, to just before it.
  void leaveKernel();
  /// Takes an op that was built on trial out of the program. Its memory is not freed, since the tables below
  /// know values by their addresses.
  void discard(mlir::Operation* draft);
  void requireKernel(std::string_view construct) const;

  llvm::SourceMgr& sources;
  const Options& options;
  mlir::OpBuilder builder;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  tile::ProgramOp program;

  /// These two are left as they are when a failure is thrown, so that it can be located.
  Location here;
  std::vector<mlir::Location> callers;

  Surroundings within;

  /// Calls a special method, such as `__len__`; nothing if the object's class does not define it. The
  /// interpreter sets this.
  std::function<std::optional<Value>(Value object, const std::string& name, const Values& arguments)>
      callMethod;

  llvm::DenseMap<mlir::Value, Interval> intervals;
  llvm::DenseMap<mlir::Value, bool> dependsOnThread;

  std::map<std::string, tile::SizeOp> sizes;
  std::set<std::string> unboundConstants;                ///< The `T.const` sizes among `sizes`.
  std::map<std::string, std::int64_t> inferredConstants; ///< Those that the arguments' shapes gave.
  std::map<std::string, Value> defines;
  std::set<std::string> usedDefines;
  std::set<unsigned> tileLangFiles; ///< Those that have used a name which they import from `tilelang`.
  std::vector<const Ring*> rings;

  /// What words remember until their kernel ends.
  struct KernelNotes {
    std::vector<std::function<void()>> finishers; ///< They run on the whole kernel, in order.
    std::map<const Buffer*, tile::Reduction> reducers;
    Value threadReducer;            ///< Of `T.attr`, for `T.tvm_thread_allreduce`.
    Buffer* addressOrder = nullptr; ///< Of `T.make_tensor`.
    Value randomStream;             ///< Of `T.rng_init`.
  } notes;

  /// This evaluation only learns where `T.const` sizes stand in the parameters' shapes. It skips kernels, and
  /// statements that fail, and says nothing.
  bool isSurvey = false;
  /// The failure in flight may go away once the arguments are known.
  bool needsArguments = false;

private:
  void notify(mlir::DiagnosticSeverity severity, const std::string& message);

  std::vector<std::shared_ptr<void>> objects_;
  std::set<std::tuple<unsigned, int, int, std::string>> notified_;
  std::optional<mlir::Location> rejected_;
  std::int64_t steps_ = 0;
  std::int64_t operations_ = 0;
};

} // namespace tlc::frontend
