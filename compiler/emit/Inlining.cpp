// Finds the values that can be printed where they are used, with no variable of their own.
#include "compiler/emit/Inlining.h"

#include "compiler/emit/Locations.h"
#include "dialects/simt/Simt.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace tlc::emit {
namespace {

bool isPureExpression(Operation* op) { return op->getNumRegions() == 0 && isMemoryEffectFree(op); }

/// The one user of an unnamed result, if printing the result there evaluates it once and in the same block.
Operation* soleUser(Operation& op) {
  if (op.getNumResults() != 1 || op.getNumRegions() != 0 || !op.hasOneUse() || !userName(op.getLoc()).empty())
    return nullptr;
  Operation* user = *op.user_begin();
  return user->getBlock() == op.getBlock() ? user : nullptr;
}

} // namespace

void findInlinedValues(Block& block, DenseSet<Value>& inlined) {
  // A register that is read between the same two statements has the same value.
  DenseMap<Operation*, unsigned> statementsBefore;
  unsigned statements = 0;
  for (Operation& op : block) {
    statementsBefore[&op] = statements;
    if (!isPureExpression(&op) && !isa<simt::GetOp>(op))
      ++statements;
  }

  DenseSet<Operation*> readsRegisters;
  for (Operation& op : block) {
    Operation* user = soleUser(op);
    if (!user)
      continue;
    if (isa<simt::GetOp>(op) || readsRegisters.contains(&op)) {
      if (statementsBefore[&op] != statementsBefore[user] || isa<scf::ForOp>(user))
        continue;
      readsRegisters.insert(user);
    } else if (!isPureExpression(&op)) {
      // An effect moves no further than into the assignment that follows it.
      if (!isa<simt::TemplateCall>(op) || user != op.getNextNode() || !isa<simt::SetOp, scf::YieldOp>(user))
        continue;
    }
    inlined.insert(op.getResult(0));
  }
}

} // namespace tlc::emit
