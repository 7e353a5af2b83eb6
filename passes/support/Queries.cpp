#include "passes/support/Queries.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace tlc {

bool holds(Operation* outer, function_ref<bool(Operation*)> test) {
  return outer->walk([&](Operation* op) { return WalkResult(failure(test(op))); }).wasInterrupted();
}

bool isArithmetic(Operation* op) { return op->getNumRegions() == 0 && isMemoryEffectFree(op); }

bool isInside(Operation* scope, Value value) {
  return scope->isAncestor(value.getParentBlock()->getParentOp());
}

Values inputsOf(Operation* op) {
  SetVector<Value> inputs(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return Values(inputs.getArrayRef());
}

SmallVector<Operation*> computationOf(ValueRange values, Operation* scope) {
  SmallVector<Operation*> ordered;
  DenseSet<Operation*> seen;
  auto visit = [&](auto& self, ValueRange operands) -> void {
    for (const Value operand : operands) {
      Operation* op = operand.getDefiningOp();
      if (!op || !scope->isProperAncestor(op) || !seen.insert(op).second)
        continue;
      self(self, op->getOperands());
      ordered.push_back(op);
    }
  };
  visit(visit, values);
  return ordered;
}

bool anyWrites(ArrayRef<tile::Access> accesses) {
  return llvm::any_of(accesses, std::mem_fn(&tile::Access::writes));
}

Operation* statementOf(const tile::Access& access) {
  auto loop = access.op->getParentOfType<tile::ParallelOp>();
  return loop ? loop : access.op;
}

std::string onLineOf(Operation* op) {
  auto place = op->getLoc()->findInstanceOf<FileLineColLoc>();
  return place ? " on line " + std::to_string(place.getLine()) : "";
}

} // namespace tlc
