#include "passes/gradient/Saves.h"

#include "passes/gradient/Host.h"
#include "passes/gradient/Normalize.h"

using namespace mlir;

namespace tlc::gradient {
namespace {

Ops loopsAround(Operation* op) {
  Ops loops;
  while (!isa<tile::KernelOp>(op = op->getParentOp()))
    if (!isa<scf::IfOp>(op))
      loops.push_back(op);
  return loops;
}

bool isExpensive(Operation* op) {
  return isa<scf::ForOp, scf::WhileOp>(op) && loopsAround(op).empty() &&
         (llvm::any_of(readsOf(op), isGlobal) || holds(op, llvm::IsaPred<tile::GemmOp>));
}

/// Numbers the iterations of the loops around the statement. `trips` has a bound for each of them.
Value slotOf(Builder& builder, Operation* statement, ArrayRef<Value> trips) {
  Index slot(builder, 0);
  for (auto [around, most] : llvm::zip(loopsAround(statement), trips)) {
    auto loop = cast<scf::ForOp>(around);
    slot = slot * most + Value(tripOf(builder, loop, loop.getInductionVar()));
  }
  return slot;
}

} // namespace

Saves::Saves(tile::KernelOp forward, const IRMapping& copies, Notes& notes) {
  const Roots changing = changingIn(forward);
  Ops statements;
  forward.getBody()->walk<WalkOrder::PreOrder>([&](Operation* op) {
    if (isControl(op) ? isExpensive(op)
                      : llvm::any_of(readsOf(op), [&](Value root) { return changing.contains(root); }))
      statements.push_back(op);
    return isControl(op) ? WalkResult::advance() : WalkResult::skip();
  });
  for (Operation* statement : statements) {
    Values trips = llvm::map_to_vector(loopsAround(statement), mostTrips);
    const bool isUnbounded = llvm::is_contained(trips, Value());
    if (isUnbounded)
      trips.clear();
    Builder host = hostBuilder(forward);
    Index slots(host, 1);
    for (const Value most : trips)
      slots = slots * most;
    Operation* copy = copies.lookup(statement);
    Builder saving = builderAfter(statement), restoring = builderAfter(copy);
    for (const Value root : writesOf(statement)) {
      if (isGlobal(root))
        continue;
      const Stash stash(forward, root, slots, "_saved");
      stash.put(saving, root, slotOf(saving, statement, trips));
      auto restore =
          cast<tile::CopyOp>(stash.get(restoring, copies.lookup(root), slotOf(restoring, copy, trips)));
      restore->setAttr(kRestoreAttribute, host.getUnitAttr());
      restores_[{copy, copies.lookup(root)}] = restore;
      const std::string name = Place(root).name().str();
      notes.push_back(
          {stash.name(), statement->getLoc(),
           isUnbounded
               ? "the gradient needs what this reads, but the tensor changes, and the loop around it has no "
                 "length that is known at launch; write the results to another tensor, or use a for loop "
                 "over sizes"
           : isControl(statement)
               ? "`" + name +
                     "` is saved after this loop, which the gradient would otherwise run again for it"
               : "what this reads is saved for the gradient, since the tensor changes",
           isUnbounded});
    }
  }
}

} // namespace tlc::gradient
