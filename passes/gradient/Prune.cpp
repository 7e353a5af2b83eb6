// Strong liveness: a statement is needed only if a needed one reads what it writes. So a tape that serves
// only to fill itself goes too.
#include "passes/gradient/Cleanup.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace tlc::gradient {
namespace {

class Liveness {
public:
  bool isNeeded(Operation* op) const { return needed_.contains(op); }

  /// Takes the buffers that are live after the op, and leaves those that are live before it.
  void visit(Operation* op, Roots& live) {
    const bool isOpaque = isa<tile::KernelOp>(op) && holds(op, std::not_fn(isSequential));
    if (op->getNumRegions() > 0 && !isa<tile::CustomGradientOp>(op) && !isOpaque)
      return visitRegions(op, live);
    const auto isLive = [&](Value root) { return live.contains(root); };
    if (isForEffect(op) || llvm::any_of(writesOf(op), isLive))
      need(op);
    if (isOpaque && isNeeded(op)) // A kernel that synchronises by hand stays whole.
      op->walk([&](Operation* inner) { needed_.insert(inner); });
    if (isNeeded(op)) {
      if (!op->getParentOfType<tile::ParallelOp>())
        live.set_subtract(killsOf(op));
      live.set_union(readsOf(op));
    }
  }

private:
  void need(Operation* op) {
    if (!op || isa<tile::ProgramOp>(op) || !needed_.insert(op).second)
      return;
    need(op->getParentOp());
    for (const Value input : isa<tile::CustomGradientOp>(op) ? inputsOf(op) : Values(op->getOperands()))
      need(input.getDefiningOp());
    if (isControl(op))
      for (Region& region : op->getRegions())
        for (Block& block : region)
          need(block.getTerminator());
  }

  /// The grid counts as a loop, since one block may read what another writes.
  void visitRegions(Operation* op, Roots& live) {
    const Roots after = live;
    Roots before;
    for (std::pair<size_t, size_t> state{SIZE_MAX, 0};
         state != std::pair<size_t, size_t>(before.size(), needed_.size());) {
      state = {before.size(), needed_.size()};
      for (Region& region : op->getRegions()) {
        Roots inside = after;
        for (const Value root : before)
          if (isa<tile::ParallelOp>(op) ? Place(root).space() == tile::Space::Local : !isa<scf::IfOp>(op))
            inside.insert(root);
        for (Block& block : region)
          for (Operation& inner : llvm::reverse(block))
            visit(&inner, inside);
        before.set_union(inside);
      }
      if (isa<scf::IfOp, tile::ProgramOp>(op))
        break;
    }
    if (!isa<scf::IfOp>(op))
      before.set_union(after);
    if (isa<tile::ParallelOp>(op)) {
      Roots killed = killsOf(op);
      for (const tile::Access& access : tile::accessesWithin(op))
        if (access.effect != tile::Effect::Write && isNeeded(access.op))
          killed.remove(tile::rootOf(access.buffer));
      before.set_subtract(killed);
    }
    before.remove_if([&](Value root) { return isInside(op, root); });
    live = std::move(before);
  }

  DenseSet<Operation*> needed_;
};

} // namespace

void prune(Operation* scope, ArrayRef<Value> tensors) {
  Liveness liveness;
  Roots live(llvm::from_range, tensors);
  liveness.visit(scope, live);
  Ops dead;
  scope->walk<WalkOrder::PreOrder>([&](Operation* op) {
    if (op == scope || (isa<tile::ProgramOp>(op->getParentOp()) && !isa<tile::KernelOp>(op)))
      return WalkResult::advance();
    if (!liveness.isNeeded(op))
      dead.push_back(op);
    return liveness.isNeeded(op) && !isa<tile::CustomGradientOp>(op) ? WalkResult::advance()
                                                                     : WalkResult::skip();
  });
  for (Operation* op : llvm::reverse(dead))
    op->erase();
}

} // namespace tlc::gradient
