// Takes accesses to memory out of a parallel loop's branches, since a vector cannot be under a mask that
// differs from element to element.
//
//     if M[j]: Y[j] = X[j]      ->      x = X[j]
//     else:    Y[j] = 0                 Y[j] = x if M[j] else 0
#include "passes/Passes.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/RowWalk.h"
#include "passes/analysis/Runs.h"
#include "passes/prepare/Simplify.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace tlc {
namespace {

/// The arm's stores to memory that may as well come after it, the last one first.
SmallVector<tile::StoreOp> lastStoresOf(Block& arm) {
  SmallVector<tile::StoreOp> stores;
  DenseSet<Value> touchedLater;
  for (Operation& op : llvm::reverse(arm)) {
    if (holds(&op, [](Operation* inner) {
          return !isArithmetic(inner) && !isa<tile::LoadOp, tile::StoreOp, tile::AllocOp, scf::IfOp>(inner);
        }))
      break;
    if (auto store = dyn_cast<tile::StoreOp>(op);
        store && Place(store.getBuffer()).isMemory() && !touchedLater.contains(memoryOf(store.getBuffer())))
      stores.push_back(store);
    for (const tile::Access& access : tile::accessesWithin(&op))
      touchedLater.insert(memoryOf(access.buffer));
  }
  return stores;
}

/// Whether both arms spell out the same subscripts of one buffer.
bool storeOneElement(scf::IfOp branch, tile::StoreOp first, tile::StoreOp second) {
  const SmallVector<Operation*> ours = computationOf(first.getIndices(), branch);
  const SmallVector<Operation*> theirs = computationOf(second.getIndices(), branch);
  IRMapping twins;
  const auto areTwins = [&](Value a, Value b) { return twins.lookupOrDefault(a) == b; };
  const auto computeAlike = [&](Operation* a, Operation* b) {
    return isArithmetic(a) &&
           OperationEquivalence::isEquivalentTo(
               a, b, [&](Value x, Value y) { return success(areTwins(x, y)); },
               [&](Value x, Value y) { twins.map(x, y); }, OperationEquivalence::IgnoreLocations);
  };
  return first.getBuffer() == second.getBuffer() && llvm::equal(ours, theirs, computeAlike) &&
         llvm::equal(first.getIndices(), second.getIndices(), areTwins);
}

/// Has the branch yield what it would store. Gives the new branch.
scf::IfOp sink(scf::IfOp branch, tile::StoreOp first, tile::StoreOp second) {
  hoistFrom(branch, first.getIndices());
  branch.thenYield().getResultsMutable().append(first.getValue());
  branch.elseYield().getResultsMutable().append(second.getValue());
  second.erase();
  Builder builder = builderAt(branch);
  auto choice = scf::IfOp::create(builder, branch.thenYield().getOperandTypes(), branch.getCondition());
  choice.getThenRegion().takeBody(branch.getThenRegion());
  choice.getElseRegion().takeBody(branch.getElseRegion());
  branch.replaceAllUsesWith(choice.getResults().drop_back());
  branch.erase();
  first->moveAfter(choice);
  first.getValueMutable().assign(choice.getResults().back());
  return choice;
}

/// Gives the new branch, or null if the arms have no store in common.
scf::IfOp sinkCommonStore(scf::IfOp branch) {
  const SmallVector<tile::StoreOp> others = lastStoresOf(*branch.elseBlock());
  for (const tile::StoreOp first : lastStoresOf(*branch.thenBlock()))
    for (const tile::StoreOp second : others)
      if (storeOneElement(branch, first, second))
        return sink(branch, first, second);
  return {};
}

bool isSafeLoad(Operation* op) {
  return isa<tile::LoadOp>(op) && Place(op->getOperand(0)).isConstantTensor();
}

/// A gather is known by a `select` between an element and 0. Its cp.async still loads only what is wanted.
void speculateGather(scf::IfOp choice) {
  const Values yielded{choice.thenYield().getOperand(0), choice.elseYield().getOperand(0)};
  const SmallVector<Operation*> steps = computationOf(yielded, choice);
  auto store = dyn_cast<tile::StoreOp>(choice->getNextNode());
  if (choice.getNumResults() == 1 && store && Place(store.getBuffer()).space() == tile::Space::Shared &&
      llvm::any_of(yielded, [](Value value) { return matchPattern(value, m_Constant()); }) &&
      llvm::all_of(steps, [](Operation* op) { return isArithmetic(op) || isSafeLoad(op); }))
    for (Operation* op : steps)
      op->moveBefore(choice);
}

/// Where data choose between two values, loads the rows of both. Returns whether there were any.
bool speculateRows(scf::IfOp choice, tile::ParallelOp loop) {
  const Value variable = loop.getBody()->getArguments().back();
  SmallVector<tile::LoadOp> loads;
  for (Block* arm : {choice.thenBlock(), choice.elseBlock()})
    for (tile::LoadOp load : arm->getOps<tile::LoadOp>())
      if (isSafeLoad(load) && runsAlong(tile::accessesWithin(load).front(), variable))
        loads.push_back(load);
  // Under a bound such as `j < n`, whole runs are loaded or left out already.
  if (loads.empty() || Runs(loop, variable).boundsToSteady(choice.getCondition(), /*length=*/4))
    return false;
  bool changed = false;
  for (tile::LoadOp load : loads)
    if (hoistFrom(choice, load->getOperands())) {
      load->moveBefore(choice);
      changed = true;
    }
  return changed;
}

} // namespace

LogicalResult mergeBranches(tile::ProgramOp program, const PassContext& /*context*/) {
  bool changed = false;
  // The inner branch of an `elif` comes first, and leaves its store to the outer one.
  program.walk([&](scf::IfOp branch) {
    auto loop = branch->getParentOfType<tile::ParallelOp>();
    if (!loop || loop.getExtents().empty() || !branch.elseBlock())
      return;
    while (const scf::IfOp choice = sinkCommonStore(branch)) {
      branch = choice;
      changed = true;
      speculateGather(branch);
    }
    if (branch.getNumResults() > 0)
      changed |= speculateRows(branch, loop);
  });
  if (changed)
    cleanUp(program);
  return success();
}

} // namespace tlc
