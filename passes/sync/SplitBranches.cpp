// Lifts barriers out of branches that only some threads take, by guarding each statement around them instead.
//
//     if c: a; barrier; b      ->      if c: a;  barrier;  if c: b
#include "passes/Passes.h"
#include "passes/analysis/Uniformity.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

bool holdsBarrier(Operation* op) { return holds(op, llvm::IsaPred<tile::BarrierOp>); }

/// A guard would make the loop's bounds depend on the thread.
bool boundsLoopWithBarrier(Operation* op) {
  llvm::SetVector<Operation*> users(op->user_begin(), op->user_end());
  for (size_t next = 0; next < users.size(); ++next) {
    if (isa<scf::ForOp>(users[next]) && holdsBarrier(users[next]))
      return true;
    users.insert_range(users[next]->getUsers());
  }
  return false;
}

bool isHarmless(Operation* op) {
  auto load = dyn_cast<tile::LoadOp>(op);
  if (!load)
    return isMemoryEffectFree(op);
  const bool isInBounds =
      load.getBuffer().getType().getSpace() == tile::Space::Global ||
      llvm::all_of(load.getIndices(), [](Value index) { return matchPattern(index, m_Constant()); });
  return isInBounds && boundsLoopWithBarrier(op);
}

void predicate(Operation* op, Value active);

/// Replaces a branch by its arms' statements, one arm after the other.
void flatten(scf::IfOp branch, Value active) {
  Builder builder = builderAt(branch);
  const Value condition = branch.getCondition();
  const Value opposite = arith::XOrIOp::create(builder, condition, boolean(builder, true));
  for (auto [arm, taken] :
       {std::pair(branch.thenBlock(), condition), std::pair(branch.elseBlock(), opposite)}) {
    const Value runs = both(builder, active, taken);
    while (arm && &arm->front() != arm->getTerminator()) {
      Operation* op = &arm->front();
      op->moveBefore(branch);
      predicate(op, runs);
    }
  }
  for (OpResult result : branch.getResults())
    result.replaceAllUsesWith(
        arith::SelectOp::create(builder, condition, branch.thenYield().getOperand(result.getResultNumber()),
                                branch.elseYield().getOperand(result.getResultNumber())));
  branch.erase();
}

/// Makes an op that all threads now reach take effect only where `active` holds.
void predicate(Operation* op, Value active) {
  if (isa<tile::BarrierOp, tile::AllocOp>(op) || isHarmless(op))
    return;
  if (!holdsBarrier(op) || isa<scf::WhileOp>(op))
    return guard(op, active);
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return flatten(branch, active);
  for (Operation& inner : llvm::make_early_inc_range(cast<scf::ForOp>(op).getBody()->without_terminator()))
    predicate(&inner, active);
}

/// The outermost loops and branches that hold a barrier and whose course depends on the thread.
llvm::MapVector<Operation*, tile::BarrierOp> findObstacles(tile::KernelOp kernel) {
  const Uniformity threads = Uniformity::onThread(kernel);
  llvm::MapVector<Operation*, tile::BarrierOp> obstacles;
  kernel.walk([&](tile::BarrierOp barrier) {
    if (Operation* control = threads.divergenceAround(barrier))
      obstacles.insert({control, barrier});
  });
  return obstacles;
}

} // namespace

LogicalResult splitBranches(tile::KernelOp kernel, const PassContext& /*context*/) {
  for (auto [control, barrier] : findObstacles(kernel))
    if (auto branch = dyn_cast<scf::IfOp>(control)) {
      emitRemark(branch.getLoc()) << "this branch is split, so that all threads reach the barrier inside it";
      Builder builder = builderAt(branch);
      flatten(branch, boolean(builder, true));
    }
  const auto remaining = findObstacles(kernel);
  if (remaining.empty())
    return success();
  auto [control, barrier] = remaining.front();
  InFlightDiagnostic error =
      emitError(barrier.getLoc())
      << "this statement needs a barrier, but the threads do not all reach it equally often; "
      << "give the loop the same bounds in every thread, and test the thread inside it";
  error.attachNote(control->getLoc()) << "this depends on the thread";
  return error;
}

} // namespace tlc
