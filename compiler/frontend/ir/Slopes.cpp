// Forward differentiation: each op that depends on the start is followed by one that gives its slope.
#include "compiler/frontend/ir/Slopes.h"

#include "dialects/tile/Partials.h"

using namespace mlir;

namespace tlc::frontend {
namespace {

mlir::Value constantLike(OpBuilder& builder, mlir::Value value, double number) {
  return arith::ConstantOp::create(builder, value.getLoc(), builder.getFloatAttr(value.getType(), number));
}

class Slopes {
public:
  Slopes(Context& context, mlir::Value start) : builder_(context.builder) {
    builder_.setInsertionPointAfterValue(start);
    slopes_[start] = constantLike(builder_, start, 1);
  }

  /// Gives `result`, or what has taken its place.
  void differentiate(llvm::iterator_range<Block::iterator> ops, mlir::Value& result) {
    for (Operation* op : llvm::to_vector(llvm::make_pointer_range(ops))) {
      if (auto branch = dyn_cast<scf::IfOp>(op))
        differentiateBranch(branch, result);
      else if (op->walk([&](Operation* inner) {
                   return WalkResult(failure(depends(inner)));
                 }).wasInterrupted())
        differentiateOp(op);
    }
  }

  /// At the builder's place.
  mlir::Value of(OpBuilder& builder, mlir::Value value) const {
    const mlir::Value slope = slopes_.lookup(value);
    return slope ? slope : constantLike(builder, value, 0);
  }

private:
  bool depends(Operation* op) const {
    return llvm::any_of(op->getOperands(), [&](mlir::Value operand) { return slopes_.contains(operand); });
  }

  void differentiateOp(Operation* op) {
    if (isa<scf::YieldOp, arith::CmpFOp, arith::FPToSIOp, arith::FPToUIOp>(op) || tile::isStep(op))
      return;
    builder_.setInsertionPointAfter(op);
    // A slope is the same whether or not the program keeps its gradient rules.
    if (auto marked = dyn_cast<tile::CustomGradientOp>(op); marked && marked.getResult()) {
      const mlir::Value slope = of(builder_, marked.getValue());
      slopes_[marked.getResult()] = slope;
      return;
    }
    if (isa<arith::SelectOp, arith::ExtFOp, arith::TruncFOp>(op)) {
      IRMapping mapping;
      for (const mlir::Value operand : op->getOperands().drop_front(isa<arith::SelectOp>(op) ? 1 : 0))
        mapping.map(operand, of(builder_, operand));
      slopes_[op->getResult(0)] = builder_.clone(*op, mapping)->getResult(0);
      return;
    }
    if (op->getNumResults() != 1 || !isa<FloatType>(op->getResult(0).getType()) || op->getNumRegions() != 0)
      refuse(op);
    mlir::Value sum;
    for (OpOperand& operand : op->getOpOperands()) {
      if (!slopes_.contains(operand.get()))
        continue;
      const mlir::Value partial =
          tile::partialOf(builder_, op, operand.getOperandNumber(), op->getOperands(), op->getResult(0));
      if (!partial)
        refuse(op);
      const mlir::Value term = arith::MulFOp::create(builder_, op->getLoc(), partial, slopes_[operand.get()]);
      sum = sum ? arith::AddFOp::create(builder_, op->getLoc(), term, sum) : term;
    }
    slopes_[op->getResult(0)] = sum;
  }

  /// A new branch yields the slopes too.
  void differentiateBranch(scf::IfOp branch, mlir::Value& result) {
    for (mlir::Region& region : branch->getRegions())
      for (Block& block : region)
        differentiate(block, result);
    if (branch.getNumResults() == 0 || !(depends(branch.thenYield()) || depends(branch.elseYield())))
      return;
    const auto reals = llvm::filter_to_vector(branch.getResults(),
                                              [](OpResult one) { return isa<FloatType>(one.getType()); });
    for (scf::YieldOp yield : {branch.thenYield(), branch.elseYield()}) {
      builder_.setInsertionPoint(yield);
      for (const OpResult real : reals)
        yield.getResultsMutable().append(of(builder_, yield.getOperand(real.getResultNumber())));
    }
    builder_.setInsertionPoint(branch);
    auto wider = scf::IfOp::create(builder_, branch.getLoc(), branch.thenYield().getOperandTypes(),
                                   branch.getCondition());
    wider.getThenRegion().takeBody(branch.getThenRegion());
    wider.getElseRegion().takeBody(branch.getElseRegion());
    for (const auto [index, real] : llvm::enumerate(reals))
      slopes_[wider.getResult(real.getResultNumber())] = wider.getResult(branch.getNumResults() + index);
    if (result.getDefiningOp() == branch)
      result = wider.getResult(cast<OpResult>(result).getResultNumber());
    branch.replaceAllUsesWith(wider.getResults().take_front(branch.getNumResults()));
    branch.erase();
  }

  [[noreturn]] void refuse(Operation* op) const {
    fail("T.slope cannot follow the function's argument through '{}': use arithmetic, conditional "
         "expressions and the usual functions, and no variable, loop or bits of it",
         op->getName().stripDialect().str());
  }

  OpBuilder builder_;
  llvm::DenseMap<mlir::Value, mlir::Value> slopes_;
};

} // namespace

mlir::Value slopeOf(Context& context, mlir::Value result, Operation* start) {
  const Block::iterator first = std::next(start->getIterator());
  Slopes slopes(context, start->getResult(0));
  slopes.differentiate({first, context.builder.getInsertionPoint()}, result);
  return slopes.of(context.builder, result);
}

} // namespace tlc::frontend
