// Writes each offset as three sums: what the innermost loop leaves alone, what it changes, and what unrolling
// makes constant.
//
// The first then leaves the loop. The last becomes an instruction's immediate offset; left inside products,
// it escapes LLVM's AMD back end, which then keeps a register for the address of every access.
#include "dialects/simt/Simt.h"
#include "passes/Passes.h"
#include "passes/analysis/LinearForm.h"
#include "passes/prepare/Simplify.h"
#include "passes/support/Queries.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace tlc {
namespace {

/// The depth of a value that unrolling makes constant.
constexpr int kFixed = -1;

bool isUnrolled(Operation* loop) { return loop->hasAttr(tile::kUnrollAttribute); }

/// How many loops that are not unrolled stand around a block.
int depthOf(Block* block) {
  int depth = 0;
  for (Operation* op = block->getParentOp(); op; op = op->getParentOp())
    depth += isa<LoopLikeOpInterface>(op) && !isUnrolled(op) ? 1 : 0;
  return depth;
}

class OffsetSplitter {
public:
  void split(OpOperand& offset) {
    Builder builder = builderAt(offset.getOwner());
    const int here = depthOf(builder.getBlock());
    const LinearForm whole(offset.get());
    LinearForm invariant;
    LinearForm varying;
    LinearForm fixed;
    fixed.constant = whole.constant;
    for (auto [value, coefficient] : whole.terms) {
      const int depth = changesAt(value);
      (depth == kFixed ? fixed : depth < here ? invariant : varying).terms[value] = coefficient;
    }
    const Index first = invariant.build(builder);
    const Index second = first + varying.build(builder);
    offset.set(second + fixed.build(builder));
  }

private:
  /// The depth of the innermost loop whose iterations may see different values.
  int changesAt(Value value) {
    if (const auto known = depths_.find(value); known != depths_.end())
      return known->second;
    if (auto loop = scf::getForInductionVarOwner(value); loop && isUnrolled(loop))
      return kFixed;
    Operation* op = value.getDefiningOp();
    if (!op || !isArithmetic(op))
      return depthOf(value.getParentBlock());
    int depth = isa<simt::SimtDialect>(op->getDialect()) ? 0 : kFixed;
    for (const Value operand : op->getOperands())
      depth = std::max(depth, changesAt(operand));
    return depths_[value] = depth;
  }

  DenseMap<Value, int> depths_;
};

} // namespace

LogicalResult splitOffsets(tile::ProgramOp program, const PassContext& /*context*/) {
  OffsetSplitter splitter;
  program.walk([&](Operation* op) {
    llvm::TypeSwitch<Operation*>(op)
        .Case<simt::LoadSharedOp, simt::StoreSharedOp, simt::LoadSharedVectorOp, simt::StoreSharedVectorOp>(
            [&](auto access) { splitter.split(access.getOffsetMutable()); })
        .Case([&](simt::AtOp address) {
          if (!address.getBase().getDefiningOp<simt::RegistersOp>())
            splitter.split(address.getIndexMutable());
        });
  });
  cleanUp(program);
  return success();
}

} // namespace tlc
