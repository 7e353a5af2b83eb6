#include "passes/analysis/ProgramSlice.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace tlc {

void ProgramSlice::add(ValueRange values) {
  for (const Value value : values)
    if (Operation* op = value.getDefiningOp();
        values_.insert(value).second && op && scope_->isProperAncestor(op))
      statements_.insert(op);
  close();
}

void ProgramSlice::addControlOf(Operation* op) {
  if (op->getParentOp() != scope_)
    statements_.insert(op->getParentOp());
  close();
}

void ProgramSlice::addStatement(Operation* op) {
  statements_.insert(op);
  close();
}

void ProgramSlice::close() {
  const auto take = [&](Operation* op) {
    if (op && scope_->isProperAncestor(op))
      statements_.insert(op);
  };
  while (closed_ < statements_.size()) {
    Operation* op = statements_[closed_++];
    take(op->getParentOp());
    const auto need = [&](OpOperand* operand) {
      values_.insert(operand->get());
      take(operand->get().getDefiningOp());
    };
    llvm::for_each(llvm::make_pointer_range(op->getOpOperands()), need);
    // Control flow is taken as an empty shell, and any other op whole.
    if (isa<scf::SCFDialect>(op->getDialect()))
      for (Region& region : op->getRegions())
        for (Block& block : region)
          take(block.getTerminator());
    else
      visitUsedValuesDefinedAbove(op->getRegions(), need);
    // A role that reads a ring takes every turn at it.
    if (auto wait = dyn_cast<tile::ConsumeOp>(op))
      for (Operation* user : wait.getRing().getUsers())
        if (isa<tile::ConsumeOp, tile::ReleaseOp>(user))
          take(user);
    // Whatever may write a local buffer, by any view or slice, decides what is read from it.
    auto buffer =
        op->getNumResults() == 1 ? dyn_cast<TypedValue<tile::BufferType>>(op->getResult(0)) : nullptr;
    if (buffer && buffer.getType().getSpace() == tile::Space::Local)
      for (Operation* user : buffer.getUsers())
        if (!isa<tile::LoadOp>(user))
          take(user);
  }
}

} // namespace tlc
