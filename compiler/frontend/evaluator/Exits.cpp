// `break`, `continue` and `return` under run-time conditions. Each clears a flag, and whatever it skips
// stands under a test of that flag.
#include "compiler/frontend/evaluator/Interpreter.h"
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Program.h"
#include "compiler/frontend/ir/Regions.h"
#include "compiler/frontend/ir/Scalars.h"

namespace tlc::frontend {
namespace {

using Flow = Interpreter::Flow;

/// Clears a flag. A new one starts as true before `loop`, or else at the start of `block`.
void clearFlag(Context& context, const Region*& flag, const std::string& name, mlir::Block* block,
               mlir::Operation* loop = nullptr) {
  if (!flag) {
    const mlir::OpBuilder::InsertionGuard place(context.builder);
    if (loop)
      context.builder.setInsertionPoint(loop);
    else
      context.builder.setInsertionPointToStart(block);
    flag = context.make(Region{allocate(context, {}, context.builder.getI1Type(), tile::Space::Local)});
    nameBuffer(*flag->buffer, name);
    store(context, *flag, true);
  }
  store(context, *flag, false);
}

} // namespace

Interpreter::Body::Body(Interpreter& interpreter)
    : interpreter(interpreter), outer(std::exchange(interpreter.body_, this)),
      block(interpreter.context_.within.block), code(interpreter.context_.builder.getInsertionBlock()),
      loops(interpreter.runTimeLoops_.size()) {}

Interpreter::Body::~Body() {
  interpreter.body_ = outer;
  mlir::Operation* flag = isRunning ? isRunning->buffer->handle.getDefiningOp() : nullptr;
  if (!flag || llvm::any_of(flag->getUsers(), llvm::IsaPred<tile::LoadOp>))
    return;
  while (!flag->use_empty())
    flag->user_begin()->erase();
}

Flow Interpreter::leaveLoop(bool isBreak) {
  const char* word = isBreak ? "break" : "continue";
  if (!loop_)
    fail("'{}' must stand in a loop", word);
  if (!loop_->body && loop_->block != context_.within.block)
    fail("a run-time '{}' cannot leave a loop that runs at compile time; loop with T.serial", word);
  if (loop_->body && isBreak && !loop_->op)
    fail("'break' cannot leave T.Parallel, whose iterations are independent; use 'continue' or T.serial");
  if (loop_->isNest && isBreak)
    fail("'break' does not say which loop of T.grid it leaves; write them as T.serial loops");
  if (loop_->body) {
    if (isBreak)
      clearFlag(context_, loop_->isRunning, "running", nullptr, loop_->op);
    else
      clearFlag(context_, loop_->isIterating, "iterating", loop_->body);
    ++loop_->exits;
  }
  return isBreak ? Flow::Break : Flow::Continue;
}

void Interpreter::leave(Body& body) {
  for (const RunTimeBlock* block = context_.within.block; block && block != body.block; block = block->outer)
    if (block->kind != "loop" && block->kind != "branch")
      fail("cannot return from inside the {} on line {}; put what follows under an 'if'", block->kind,
           block->location.line);
  for (LoopState* loop : llvm::drop_begin(runTimeLoops_, body.loops)) {
    if (!loop->op)
      fail("cannot return from inside T.Parallel, whose iterations are independent; use 'continue' or "
           "T.serial");
    clearFlag(context_, loop->isRunning, "running", nullptr, loop->op);
  }
  clearFlag(context_, body.isRunning, "active", body.code);
  ++body.returns;
}

int Interpreter::countReturns() const {
  int count = 0;
  for (const Body* body = body_; body; body = body->outer)
    count += body->returns;
  return count;
}

void Interpreter::skipIfReturned(int returnsBefore) {
  if (countReturns() == returnsBefore)
    return;
  Value goesOn = true;
  for (const Body* body = body_; body; body = body->outer)
    if (body->isRunning)
      goesOn = applyBinary(context_, Operator::BitAnd, goesOn, load(context_, *body->isRunning));
  enterGuard(context_, goesOn);
}

Flow Interpreter::runReturn(const Statement& statement) {
  if (scope_->position || scope_->type)
    fail("'return' must stand in a function");
  const Value result = statement.operands[0] ? evaluate(*statement.operands[0]) : Value();
  if (const RunTimeBlock* block = context_.within.block; block != scope_->block) {
    if (!result.is<None>())
      failUnlessUnrolled("cannot return a value from inside the run-time {} on line {}; use a conditional "
                         "expression, or a T.alloc_var",
                         block->kind, block->location.line);
    leave(*body_);
  } else if (!result.is<None>() && body_ && body_ != kernelBody_ && body_->isRunning) {
    fail("this function may already have returned nothing, under a run-time condition, so it cannot return a "
         "value here; use a conditional expression, or a T.alloc_var");
  }
  returned_ = result;
  return Flow::Return;
}

Flow Interpreter::leaveKernel() {
  context_.requireKernel("T.thread_return");
  const int returnsBefore = countReturns();
  leave(*kernelBody_);
  if (context_.within.block != scope_->block)
    return Flow::Return;
  skipIfReturned(returnsBefore);
  return Flow::Normal;
}

} // namespace tlc::frontend
