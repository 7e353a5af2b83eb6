// Runs branches and loops: in the compiler where their conditions are known, and otherwise as IR.
#include "compiler/frontend/evaluator/Interpreter.h"
#include "compiler/frontend/ir/Analysis.h"
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Loops.h"
#include "compiler/frontend/ir/Program.h"
#include "compiler/frontend/ir/Regions.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/values/Containers.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/SaveAndRestore.h"

namespace tlc::frontend {
namespace {

namespace scf = mlir::scf;
using Flow = Interpreter::Flow;

/// A longer `range` is never run at compile time for the sake of its body.
constexpr Integer kMostUnrolledTrips = 256;

std::vector<mlir::Operation*> operationsOf(mlir::Block& block) {
  std::vector<mlir::Operation*> operations;
  for (mlir::Operation& op : block)
    if (!op.hasTrait<mlir::OpTrait::IsTerminator>())
      operations.push_back(&op);
  return operations;
}

void moveHere(Context& context, llvm::ArrayRef<mlir::Operation*> operations) {
  for (mlir::Operation* op : operations)
    op->moveBefore(context.builder.getInsertionBlock(), context.builder.getInsertionPoint());
}

void collectNames(const Expression& target, std::vector<std::string_view>& names) {
  if (target.kind == Expression::Kind::Name)
    names.push_back(target.text);
  else if (target.kind != Expression::Kind::Subscript && target.kind != Expression::Kind::Attribute)
    for (const Expression* part : target.operands)
      collectNames(*part, names);
}

/// The names that `:=` assigns after the expression has read them.
void findRebound(const Expression& expression, std::set<std::string_view>& read,
                 std::vector<const Expression*>& rebound) {
  const bool assigns = expression.kind == Expression::Kind::Walrus;
  if (expression.kind == Expression::Kind::Name)
    read.insert(expression.text);
  for (const Expression* operand : llvm::drop_begin(expression.operands, assigns ? 1 : 0))
    if (operand)
      findRebound(*operand, read, rebound);
  if (assigns && read.contains(expression.operands[0]->text))
    rebound.push_back(expression.operands[0]);
}

} // namespace

Flow Interpreter::runIf(const Statement& first) {
  const Statement* branch = &first;
  // A test of typed constants, such as `T.int32(4) > 2`, is settled here too.
  const auto test = [&] {
    const Value truth = evaluateCondition(*branch->operands[0]);
    const bool isSettled = truth.is<Scalar>() && truth.as<Scalar>()->isLiteral && constantOf(truth);
    return isSettled ? Value(*constantOf(truth) != 0) : truth;
  };
  Value truth = test();
  while (integerOf(truth) == 0 && branch->otherwise.size() == 1 &&
         branch->otherwise[0]->kind == Statement::Kind::If) {
    branch = branch->otherwise[0];
    context_.here = branch->location.file != 0 ? branch->location : context_.here;
    truth = test();
  }
  if (const auto* known = truth.as<bool>())
    return run(*known ? branch->body : branch->otherwise);
  buildBranch(truth, branch->body, branch->otherwise);
  return Flow::Normal;
}

void Interpreter::buildBranch(Value truth, const Suite& body, const Suite& otherwise) {
  if (!context_.within.launch)
    failAsRunTime(context_, truth, "a condition outside T.Kernel");
  const int exitsBefore = loop_ ? loop_->exits : 0, returnsBefore = countReturns();
  const std::size_t rebindingsBefore = rebindings_.size();
  auto op = context_.create<scf::IfOp>(inScope(context_, truth.as<Scalar>()->value), !otherwise.empty());
  const auto buildArm = [&](mlir::Block* block, const Suite& suite) {
    const OpenBlock open(context_, "branch");
    context_.enter(block);
    return run(suite);
  };
  const bool alwaysReturns = buildArm(op.thenBlock(), body) == Flow::Return;
  const int returnsBetween = countReturns();
  if (!otherwise.empty()) {
    const std::vector<Rebinding> ended = undoRebindings(rebindingsBefore);
    buildArm(op.elseBlock(), otherwise);
    for (const auto& [scope, name, binding] : ended)
      scope->bindings.insert_or_assign(name, binding);
  }
  // After `if c: return`, the passes can tell more from `not c` than from a flag.
  if (alwaysReturns && countReturns() == returnsBetween)
    enterGuard(context_, applyUnary(context_, Operator::Not, truth));
  else
    skipIfReturned(returnsBefore);
  // The rest of the enclosing block runs only if the branch did not leave the loop.
  if (loop_ && loop_->exits != exitsBefore) {
    Value goesOn = true;
    for (const Region* flag : {loop_->isRunning, loop_->isIterating})
      if (flag)
        goesOn = applyBinary(context_, Operator::BitAnd, goesOn, load(context_, *flag));
    enterGuard(context_, goesOn);
  }
}

Flow Interpreter::runAtCompileTime(const Statement& statement, llvm::function_ref<bool()> advance) {
  {
    LoopState state{context_.within.block};
    const llvm::SaveAndRestore inside(loop_, &state);
    while (advance())
      if (const Flow flow = run(statement.body); flow == Flow::Break || flow == Flow::Return)
        return flow == Flow::Return ? flow : Flow::Normal;
  }
  return run(statement.otherwise);
}

Flow Interpreter::runOtherwise(const Statement& statement, const LoopState& state) {
  if (state.isRunning && !statement.otherwise.empty())
    fail("the 'else' of a run-time loop with a 'break' is not part of the tile language; use a T.alloc_var");
  return run(statement.otherwise);
}

Flow Interpreter::runFor(const Statement& statement, Value iterable) {
  const auto* loop = iterable.as<Loop>();
  if (loop && !context_.within.launch &&
      (loop->kind == Loop::Kind::Serial || loop->kind == Loop::Kind::Unrolled))
    iterable = context_.make(Loop{Loop::Kind::Range, loop->start, loop->stop, loop->step});
  loop = iterable.as<Loop>();
  const bool isKnownRange =
      loop && loop->kind == Loop::Kind::Range &&
      (!context_.within.launch || (scope_->isCompileTime && isStatic({loop->start, loop->stop, loop->step})));
  if (loop && !isKnownRange) {
    context_.requireKernel("a run-time loop");
    LoopState state{};
    if (const int returnsBefore = countReturns(); buildUnlessUnrolled(statement, *loop, state)) {
      skipIfReturned(returnsBefore);
      return runOtherwise(statement, state);
    }
    iterable = context_.make(Loop{Loop::Kind::Range, loop->start, loop->stop, loop->step});
  }
  const Iterator next = iterate(context_, context_.callMethod(iterable, "__iter__", {}).value_or(iterable));
  return runAtCompileTime(statement, [&] {
    const std::optional<Value> item = next();
    if (item)
      assign(*statement.operands[0], *item, true);
    return item.has_value();
  });
}

/// A short `range` whose body cannot be compiled once, as when it rebinds a name, is left to run at compile
/// time. Nothing from outside a run-time loop has changed within it but the meanings of names.
bool Interpreter::buildUnlessUnrolled(const Statement& statement, const Loop& loop, LoopState& state) {
  if ((loop.kind != Loop::Kind::Range && loop.kind != Loop::Kind::Unrolled) ||
      !isStatic({loop.start, loop.stop, loop.step}) ||
      lengthOf(context_, context_.make(Loop{Loop::Kind::Range, loop.start, loop.stop, loop.step})) >
          kMostUnrolledTrips) {
    buildFor(statement, loop, state);
    return true;
  }
  if (unrolled_.contains(&statement))
    return false;
  const std::size_t rebindingsBefore = rebindings_.size();
  const Context::KernelNotes notes = context_.notes;
  if (!context_.attempt<NeedsUnrolling>([&] { buildFor(statement, loop, state); }))
    return true;
  unrolled_.insert(&statement);
  context_.notes = notes;
  for (; rebindings_.size() > rebindingsBefore; rebindings_.pop_back())
    rebindings_.back().scope->bindings.insert_or_assign(rebindings_.back().name, rebindings_.back().before);
  context_.discard(state.op);
  context_.remark(
      "this loop is unrolled, so that its body can use Python's values as each iteration leaves them");
  return false;
}

void Interpreter::buildFor(const Statement& statement, const Loop& loop, LoopState& state) {
  const OpenBlock open(context_, loop.kind == Loop::Kind::Thread ? "branch" : "loop");
  if (loop.kind == Loop::Kind::Thread) {
    if (isRunTime(loop.stop))
      enterGuard(context_, loop.stop);
    assign(*statement.operands[0], loop.start, true);
    const llvm::SaveAndRestore<LoopState*> noLoop(loop_, nullptr);
    run(statement.body);
    return;
  }
  if (loop.kind == Loop::Kind::Parallel) {
    std::optional<Values> indices;
    if (!context_.within.parallel)
      indices = enterParallel(context_, loop.extents);
    else if (&statement == lastInParallel_)
      indices = extendParallel(context_, loop.extents);
    if (!indices)
      context_.remark("this T.Parallel runs serially, since it cannot merge with the one around it");
    const llvm::SaveAndRestore last(lastInParallel_, indices ? statement.body.back() : nullptr);
    return buildLoopBody(statement, indices ? *indices : enterSerialNest(context_, loop.extents), state);
  }

  SerialLoop serial = loop.kind == Loop::Kind::Persistent ? enterPersistent(context_, loop)
                      : loop.kind == Loop::Kind::Grid
                          ? enterSerial(context_, 0, loop.extents[0], 1)
                          : enterSerial(context_, loop.start, loop.stop, loop.step);
  state.op = serial.op;
  state.isNest = loop.kind == Loop::Kind::Grid && loop.extents.size() > 1;
  while (state.isNest && serial.indices.size() < loop.extents.size()) {
    const SerialLoop inner = enterSerial(context_, 0, loop.extents[serial.indices.size()], 1);
    serial.op = inner.op;
    serial.indices.push_back(inner.indices[0]);
  }
  scf::ForOp op = serial.op;
  const std::int64_t operationsBefore = context_.operationCount();
  buildLoopBody(statement, serial.indices, state);
  if (state.isRunning) {
    const std::vector<mlir::Operation*> body = operationsOf(*op.getBody());
    context_.enter(op.getBody());
    enterGuard(context_, load(context_, *state.isRunning));
    moveHere(context_, body);
  }
  if (loop.stages > 0 && !context_.within.parallel)
    op->setAttr(tile::kStagesAttribute, context_.builder.getI64IntegerAttr(loop.stages));
  if (const std::optional<Integer> span =
          loop.kind == Loop::Kind::Unrolled ? constantDifference(loop.start, loop.stop) : std::nullopt;
      span && isStatic({loop.step}) && (isStatic({loop.start}) || dependsOnThread(context_, loop.start))) {
    const Integer trips = lengthOf(context_, context_.make(Loop{Loop::Kind::Range, 0, *span, loop.step}));
    context_.countOperations(std::max<Integer>(trips - 1, 0) *
                             (context_.operationCount() - operationsBefore));
    op->setAttr(tile::kUnrollAttribute, context_.builder.getUnitAttr());
  }
}

/// The loop's variables hide other uses of their names until it ends.
void Interpreter::buildLoopBody(const Statement& statement, const Values& indices, LoopState& state) {
  std::vector<std::pair<std::string_view, Binding>> hidden;
  if (statement.kind == Statement::Kind::For) {
    const Expression& target = *statement.operands[0];
    std::vector<std::string_view> names;
    collectNames(target, names);
    for (const std::string_view name : names)
      if (const auto found = scope_->bindings.find(name); found != scope_->bindings.end())
        hidden.emplace_back(*found);
    assign(target,
           indices.size() == 1 && target.kind == Expression::Kind::Name ? indices[0]
                                                                        : context_.tuple(indices),
           true);
  }
  state.block = context_.within.block;
  state.body = context_.builder.getInsertionBlock();
  const llvm::SaveAndRestore inside(loop_, &state);
  runTimeLoops_.push_back(&state);
  const llvm::scope_exit close([&] { runTimeLoops_.pop_back(); });
  run(statement.body);
  for (const auto& [name, binding] : hidden)
    if (!binding.block || binding.block->isOpen)
      scope_->bindings.insert_or_assign(name, binding);
}

Flow Interpreter::runWhile(const Statement& statement) {
  const Expression& condition = *statement.operands[0];
  const auto test = [&] { return evaluateCondition(condition); };
  std::optional<Value> first;
  const auto runKnown = [&] {
    return runAtCompileTime(statement, [&] {
      const Value truth = first ? *std::exchange(first, std::nullopt) : test();
      if (isRunTime(truth))
        failAsRunTime(context_, truth, "the condition of a loop that started at compile time");
      return *truth.as<bool>();
    });
  };
  if (!context_.within.launch)
    return runKnown();

  // Whether the condition is known shows only once it is evaluated, so that happens inside a tentative loop.
  const std::int64_t start = context_.clock();
  const int returnsBefore = countReturns();
  auto op = context_.create<scf::WhileOp>(mlir::TypeRange(), mlir::ValueRange());
  mlir::Block& before = op.getBefore().emplaceBlock();
  {
    const mlir::OpBuilder::InsertionGuard place(context_.builder);
    context_.enter(&before);
    first = test();
  }
  const std::vector<mlir::Operation*> computation = operationsOf(before);
  const bool isEndless =
      condition.operands.empty() && condition.kind != Expression::Kind::Name && integerOf(*first) == 1;
  if (!isRunTime(*first) && (!isEndless || scope_->isCompileTime)) {
    moveHere(context_, computation);
    op.erase();
    return runKnown();
  }

  std::set<std::string_view> read;
  std::vector<const Expression*> rebound;
  findRebound(condition, read, rebound);
  for (const Expression* name : rebound)
    if (const auto* variable = lookUp(name->text).as<Variable>(); !variable || variable->isHidden)
      failAt(
          name->location,
          "this condition is compiled once, so it cannot rebind '{0}' after reading it; make it a variable "
          "with '{0} = T.alloc_var(dtype, init=...)'",
          name->text);

  LoopState state{.op = op};
  {
    const OpenBlock open(context_, "loop", start);
    context_.enter(&op.getAfter().emplaceBlock());
    context_.builder.setInsertionPoint(context_.create<scf::YieldOp>());
    buildLoopBody(statement, {}, state);
    context_.builder.setInsertionPointToEnd(&before);
    const auto recompute = [&] {
      moveHere(context_, computation);
      return *first;
    };
    const Value goesOn =
        state.isRunning ? choose(context_, load(context_, *state.isRunning), recompute, [] { return false; })
                        : *first;
    context_.create<scf::ConditionOp>(cast(context_, goesOn, context_.builder.getI1Type()).value,
                                      mlir::ValueRange());
  }
  skipIfReturned(returnsBefore);
  return runOtherwise(statement, state);
}

} // namespace tlc::frontend
