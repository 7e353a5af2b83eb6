// Forward differentiation: each op that depends on the start is followed by one that gives its slope.
#include "compiler/frontend/ir/Slopes.h"

#include <numbers>

using namespace mlir;

namespace tlc::frontend {
namespace {

/// A float in the IR, with operators.
struct Real {
  OpBuilder& builder;
  mlir::Value value;

  template <typename Op, typename... Operands>
  Real make(Operands... operands) const {
    return {builder, Op::create(builder, value.getLoc(), operands...)};
  }
  Real constant(double number) const {
    return make<arith::ConstantOp>(builder.getFloatAttr(value.getType(), number));
  }
  template <typename Op>
  Real apply() const {
    return make<Op>(value);
  }

  Real operator+(const Real& other) const { return make<arith::AddFOp>(value, other.value); }
  Real operator-(const Real& other) const { return make<arith::SubFOp>(value, other.value); }
  Real operator*(const Real& other) const { return make<arith::MulFOp>(value, other.value); }
  Real operator/(const Real& other) const { return make<arith::DivFOp>(value, other.value); }
  Real operator*(double number) const { return *this * constant(number); }
  Real ifElse(arith::CmpFPredicate predicate, const Real& other, double yes, double no) const {
    return make<arith::SelectOp>(make<arith::CmpFOp>(predicate, value, other.value).value,
                                 constant(yes).value, constant(no).value);
  }
};

/// Of an op's result `y` by its operand number `by`, where `x` is its first operand and `z` its last.
std::optional<Real> partialOf(Operation* op, unsigned by, const Real& x, const Real& z, const Real& y) {
  using enum arith::CmpFPredicate;
  const Real one = y.constant(1);
  return llvm::TypeSwitch<Operation*, std::optional<Real>>(op)
      .Case<arith::AddFOp>([&](auto) { return one; })
      .Case<arith::SubFOp>([&](auto) { return one * (by == 0 ? 1 : -1); })
      .Case<arith::NegFOp>([&](auto) { return one * -1; })
      .Case<arith::MulFOp>([&](auto) { return by == 0 ? z : x; })
      .Case<arith::DivFOp>([&](auto) { return (by == 0 ? one : y * -1) / z; })
      .Case<arith::MaxNumFOp, arith::MinNumFOp, arith::MaximumFOp, arith::MinimumFOp>(
          [&](auto) { return y.ifElse(OEQ, x, by == 0, by != 0); })
      .Case<math::AbsFOp>([&](auto) { return x.ifElse(OGT, x * 0, 1, 0) - x.ifElse(OLT, x * 0, 1, 0); })
      .Case<math::ExpOp>([&](auto) { return y; })
      .Case<math::ExpM1Op>([&](auto) { return y + one; })
      .Case<math::Exp2Op>([&](auto) { return y * std::numbers::ln2; })
      .Case<math::LogOp>([&](auto) { return one / x; })
      .Case<math::Log1pOp>([&](auto) { return one / (x + one); })
      .Case<math::Log2Op>([&](auto) { return one / (x * std::numbers::ln2); })
      .Case<math::SqrtOp>([&](auto) { return one / (y * 2); })
      .Case<math::RsqrtOp>([&](auto) { return y * y * y * -0.5; })
      .Case<math::TanhOp>([&](auto) { return one - y * y; })
      .Case<math::AtanOp>([&](auto) { return one / (one + x * x); })
      .Case<math::ErfOp>(
          [&](auto) { return (x * x * -1).apply<math::ExpOp>() * (2 * std::numbers::inv_sqrtpi); })
      .Case<math::SinOp>([&](auto) { return x.apply<math::CosOp>(); })
      .Case<math::CosOp>([&](auto) { return x.apply<math::SinOp>() * -1; })
      .Case<math::PowFOp>([&](auto) {
        return by == 0 ? z * x.make<math::PowFOp>(x.value, (z - one).value) : y * x.apply<math::LogOp>();
      })
      .Default([](Operation*) { return std::nullopt; });
}

class Slopes {
public:
  Slopes(Context& context, mlir::Value start) : builder_(context.builder) {
    builder_.setInsertionPointAfterValue(start);
    slopes_[start] = Real{builder_, start}.constant(1).value;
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
    return slope ? slope : Real{builder, value}.constant(0).value;
  }

private:
  bool depends(Operation* op) const {
    return llvm::any_of(op->getOperands(), [&](mlir::Value operand) { return slopes_.contains(operand); });
  }

  void differentiateOp(Operation* op) {
    if (isa<scf::YieldOp, arith::CmpFOp, arith::FPToSIOp, arith::FPToUIOp, math::FloorOp, math::CeilOp,
            math::TruncOp, math::RoundOp, math::RoundEvenOp>(op))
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
    const Real x{builder_, op->getOperands().front()}, z{builder_, op->getOperands().back()},
        y{builder_, op->getResult(0)};
    mlir::Value sum;
    for (OpOperand& operand : op->getOpOperands()) {
      if (!slopes_.contains(operand.get()))
        continue;
      const std::optional<Real> partial = partialOf(op, operand.getOperandNumber(), x, z, y);
      if (!partial)
        refuse(op);
      const Real term = *partial * Real{builder_, slopes_[operand.get()]};
      sum = sum ? (term + Real{builder_, sum}).value : term.value;
    }
    slopes_[y.value] = sum;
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
         "expressions and "
         "the usual functions, and no variable, loop or bits of it",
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
