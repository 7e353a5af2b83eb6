#include "passes/gradient/Activity.h"

using namespace mlir;

namespace tlc::gradient {

Activity::Activity(ArrayRef<Value> tensors) {
  for (const Value tensor : tensors)
    mark(tensor);
  while (!worklist_.empty())
    for (OpOperand& use : worklist_.pop_back_val().getUses())
      follow(use);
}

bool Activity::isWrittenBy(Operation* op) const {
  return llvm::any_of(writesOf(op), [&](Value root) { return isActive(root); });
}

void Activity::mark(Value value) {
  if (!value.getType().isInteger(1) && active_.insert(value).second)
    worklist_.push_back(value);
}

void Activity::follow(OpOperand& use) {
  Operation* op = use.getOwner();
  const bool isBuffer = isa<tile::BufferType>(use.get().getType());
  if (op->hasAttr(kSteadyAttribute) || op->getParentOfType<tile::CustomGradientOp>() ||
      isa<tile::AddressOp>(op))
    return;
  if (auto rule = dyn_cast<tile::CustomGradientOp>(op)) {
    if (use.getOperandNumber() > 0)
      mark(rule.getResult() ? rule.getResult() : tile::rootOf(rule.getValue()));
    return;
  }
  if (isa<scf::YieldOp>(op))
    return mark(op->getParentOp()->getResult(use.getOperandNumber()));
  const bool takesBuffers = llvm::any_of(op->getOperandTypes(), llvm::IsaPred<tile::BufferType>);
  if (op->getNumRegions() > 0 || (takesBuffers && use.get().getType().isIndex()))
    return;
  for (const Value result : op->getResults())
    mark(result);
  const SmallVector<tile::Access> accesses = tile::accessesWithin(op);
  if (!isBuffer || llvm::any_of(accesses, [&](const tile::Access& access) {
        return access.buffer == use.get() && access.effect == tile::Effect::Read;
      }))
    for (const tile::Access& access : accesses)
      if (access.writes())
        mark(tile::rootOf(access.buffer));
}

} // namespace tlc::gradient
