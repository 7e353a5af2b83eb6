#include "passes/analysis/Uniformity.h"
#include "passes/analysis/Groups.h"

using namespace mlir;

namespace tlc {

Uniformity Uniformity::onThread(Operation* kernel) {
  Uniformity dependence(kernel);
  dependence.markUnpredictable();
  dependence.markLocalsOfGroups();
  kernel->walk([&](Operation* op) {
    if (isa<tile::ThreadIdOp>(op))
      dependence.mark(op->getResults());
    else if (isa<tile::ParallelOp>(op))
      dependence.markDivergent(op);
  });
  dependence.propagate();
  return dependence;
}

Uniformity Uniformity::onIteration(Operation* loop, ValueRange variables) {
  Uniformity dependence(loop);
  dependence.markUnpredictable();
  dependence.mark(variables);
  // A variable may carry what an earlier iteration of the same thread left in it.
  loop->walk([&](Operation* op) { dependence.markIfLocal(op); });
  dependence.propagate();
  return dependence;
}

Uniformity Uniformity::onValues(Operation* scope, ValueRange values) {
  Uniformity dependence(scope);
  dependence.mark(values);
  dependence.propagate();
  return dependence;
}

bool Uniformity::anyVaries(ValueRange values) const {
  return llvm::any_of(values, [&](Value value) { return varies(value); });
}

Operation* Uniformity::divergenceAround(Operation* op) const {
  Operation* outermost = nullptr;
  for (Operation* parent = op->getParentOp(); parent && parent != scope_; parent = parent->getParentOp())
    if (diverges(parent))
      outermost = parent;
  return outermost;
}

void Uniformity::mark(ValueRange values) {
  for (const Value value : values)
    if (varying_.insert(value).second)
      worklist_.push_back(value);
}

void Uniformity::markUnpredictable() {
  scope_->walk([&](Operation* op) {
    auto call = dyn_cast<tile::CallOp>(op);
    if (call ? !call.getPure() : isa<tile::AtomicOp, tile::ShuffleOp, tile::MatchOp>(op)) {
      mark(op->getResults());
      markIfLocal(op);
    }
  });
}

// What a group writes is the same in its own threads, but not in those around it.
void Uniformity::markLocalsOfGroups() {
  DenseMap<Value, SmallVector<ThreadRange, 2>> writers;
  scope_->walk([&](tile::GroupOp group) {
    for (const tile::Access& access : tile::accessesWithin(group))
      if (access.writes() && cast<tile::BufferType>(access.buffer.getType()).getSpace() == tile::Space::Local)
        if (auto& ranges = writers[tile::rootOf(access.buffer)];
            !llvm::is_contained(ranges, threadsIn(group)))
          ranges.push_back(threadsIn(group));
  });
  if (writers.empty())
    return;
  for (const tile::Access& access : tile::accessesWithin(scope_))
    for (const ThreadRange writer : writers.lookup(tile::rootOf(access.buffer)))
      if (const ThreadRange reader = threadsAt(access.op);
          !access.writes() && writer.meets(reader) && !writer.contains(reader))
        mark(tile::rootOf(access.buffer));
}

void Uniformity::markDivergent(Operation* control) {
  if (!divergent_.insert(control).second)
    return;
  mark(control->getResults());
  for (Region& region : control->getRegions())
    mark(region.getArguments());
  control->walk([&](Operation* op) { markIfLocal(op); });
}

// A local buffer varies once anything that varies decides what is written to it.
void Uniformity::markIfLocal(Operation* writer) {
  if (!isa<tile::AccessInterface>(writer))
    return;
  for (const tile::Access& access : tile::accessesWithin(writer))
    if (access.writes() && cast<tile::BufferType>(access.buffer.getType()).getSpace() == tile::Space::Local)
      mark({access.buffer, tile::rootOf(access.buffer)});
}

void Uniformity::propagate() {
  while (!worklist_.empty())
    for (Operation* user : worklist_.pop_back_val().getUsers()) {
      if (!scope_->isProperAncestor(user))
        continue;
      if (isa<scf::ConditionOp>(user))
        markDivergent(user->getParentOp());
      else if (isa<scf::YieldOp>(user))
        mark(user->getParentOp()->getResults());
      else if (user->getNumRegions() > 0)
        markDivergent(user);
      mark(user->getResults());
      markIfLocal(user);
    }
}

} // namespace tlc
