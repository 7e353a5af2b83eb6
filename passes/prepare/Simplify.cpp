// Uses ranges and divisibility to decide comparisons and to make divisions cheap, or remove them.
#include "passes/prepare/Simplify.h"

#include "passes/Passes.h"
#include "passes/analysis/Facts.h"
#include "passes/analysis/LinearForm.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace tlc {
namespace {

/// Whether all bits that `low` may have lie below all that `high` may have.
bool liesBelowBitsOf(Fact low, Fact high) { return low.isWithin(0, (high.divisor & -high.divisor) - 1); }

class Simplifier {
public:
  /// A cheaper value for the op's result, or null.
  Value simplify(Operation* op) {
    Builder builder = builderAt(op);
    const Type type = op->getResult(0).getType();
    if (const auto known = facts_.of(op->getResult(0)).constant())
      return type.isInteger(1) ? arith::ConstantOp::create(builder, builder.getBoolAttr(*known != 0))
                               : arith::ConstantOp::create(builder, builder.getIntegerAttr(type, *known));
    if (auto compare = dyn_cast<arith::CmpIOp>(op))
      return compareWholeRun(builder, compare);
    // The count of a shift is clamped like this.
    if (auto least = dyn_cast<arith::MinUIOp>(op);
        least && facts_.of(least.getLhs()).isWithin(0, facts_.of(least.getRhs()).min))
      return least.getLhs();
    if (!type.isIndex() || op->getNumOperands() != 2)
      return {};
    const Index a(builder, op->getOperand(0));
    const Value b = op->getOperand(1);
    const Fact left = facts_.of(a);
    const Fact right = facts_.of(b);
    if (isa<arith::MinSIOp, arith::MaxSIOp>(op) && (left.max <= right.min || right.max <= left.min))
      return (left.max <= right.min) == isa<arith::MinSIOp>(op) ? a : b;

    if (isa<arith::OrIOp>(op) && (liesBelowBitsOf(left, right) || liesBelowBitsOf(right, left)))
      return a + b;
    if (isa<arith::ShLIOp>(op) && right.constant() && right.isWithin(0, 16) && left.fitsInt32())
      return a * (int64_t{1} << right.min);

    const bool isQuotient = isa<arith::FloorDivSIOp, arith::DivSIOp, arith::DivUIOp>(op);
    const bool isRemainder = isa<tile::ModOp, arith::RemSIOp, arith::RemUIOp>(op);
    if (left.min >= 0 && right.min >= 0) {
      if ((isQuotient || isRemainder) && right.constant() > 0)
        return divideTerms(builder, op, right.min, isQuotient);
      if (isa<arith::FloorDivSIOp, arith::DivSIOp, tile::ModOp, arith::RemSIOp>(op))
        return isQuotient ? a / b : a % b;
      // Rounding up would hide what divides an exact quotient, such as the bytes of a packed row.
      if (isa<arith::CeilDivSIOp>(op) && right.constant() > 0 && left.isMultipleOf(right.min))
        return a / b;
      if (isa<arith::CeilDivSIOp>(op) && right.constant() > 0 && left.max < INT64_MAX - right.min)
        return (a + (right.min - 1)) / b;
    } else if (right.constant() > 0 && llvm::isPowerOf2_64(right.min)) {
      if (isa<arith::FloorDivSIOp>(op))
        return arith::ShRSIOp::create(builder, a, Index(builder, llvm::Log2_64(right.min)));
      if (isa<tile::ModOp>(op))
        return arith::AndIOp::create(builder, a, Index(builder, right.min - 1));
    }
    return {};
  }

private:
  /// In a thread's unrolled loop over j below 8, `8 * i + j < 64 * n` is `8 * i < 64 * n`: one mask for all.
  Value compareWholeRun(Builder& builder, arith::CmpIOp compare) {
    if (!compare.getLhs().getType().isIndex() ||
        !llvm::is_contained({arith::CmpIPredicate::slt, arith::CmpIPredicate::sge}, compare.getPredicate()))
      return {};
    const LinearForm whole(compare.getLhs());
    for (auto [term, coefficient] : whole.terms) {
      const scf::ForOp loop = scf::getForInductionVarOwner(term);
      const Fact range = facts_.of(term);
      if (coefficient != 1 || !loop || !loop->hasAttr(tile::kUnrollAttribute) ||
          !range.isWithin(0, INT32_MAX))
        continue;
      LinearForm first = whole;
      first.take(term);
      if (first.fact(facts_).isMultipleOf(range.max + 1) &&
          facts_.of(compare.getRhs()).isMultipleOf(range.max + 1))
        return arith::CmpIOp::create(builder, compare.getPredicate(), first.build(builder), compare.getRhs());
    }
    return {};
  }

  /// (64 * i + j) / 8 is 8 * i + j / 8, and just 8 * i if j is below 8.
  Value divideTerms(Builder& builder, Operation* op, int64_t divisor, bool wantsQuotient) {
    const LinearForm dividend(op->getOperand(0));
    LinearForm quotient;
    LinearForm rest;
    quotient.constant = llvm::divideFloorSigned(dividend.constant, divisor);
    rest.constant = llvm::mod(dividend.constant, divisor);
    for (auto [value, coefficient] : dividend.terms) {
      if (coefficient % divisor == 0)
        quotient.terms[value] = coefficient / divisor;
      else
        rest.terms[value] = coefficient;
    }
    const Fact range = rest.fact(facts_);
    if (range.isWithin(0, divisor - 1))
      return wantsQuotient ? quotient.build(builder) : rest.build(builder);
    if (range.min >= 0 && (!quotient.terms.empty() || quotient.constant != 0))
      return wantsQuotient ? quotient.build(builder) + rest.build(builder) / divisor
                           : rest.build(builder) % divisor;
    if (isa<arith::DivUIOp, arith::RemUIOp>(op))
      return {};
    const Index whole(builder, op->getOperand(0));
    return wantsQuotient ? whole / divisor : whole % divisor;
  }

  Facts facts_;
};

/// Within a branch's arms its condition is a constant. `known` holds the conditions of the branches around
/// `op`.
void propagateConditions(Operation* op, DenseMap<Value, bool>& known) {
  for (OpOperand& operand : op->getOpOperands())
    if (const auto found = known.find(operand.get()); found != known.end()) {
      Builder builder = builderAt(op);
      operand.set(arith::ConstantOp::create(builder, builder.getBoolAttr(found->second)));
    }
  auto branch = dyn_cast<scf::IfOp>(op);
  const Value condition =
      branch && !matchPattern(branch.getCondition(), m_Constant()) ? branch.getCondition() : Value();
  for (Region& region : op->getRegions()) {
    if (condition)
      known[condition] = &region == &branch.getThenRegion();
    for (Operation& inner : region.getOps())
      propagateConditions(&inner, known);
  }
  known.erase(condition);
}

/// The vendor's library computes these with branches, which keep its compiler from taking them out of loops.
void hoistLibraryCalls(tile::ProgramOp program) {
  SmallVector<Operation*> calls;
  program.walk([&](Operation* op) {
    if (isa<math::PowFOp, math::ErfOp, math::Log1pOp, math::ExpM1Op, math::LogOp, math::Log2Op, math::SinOp,
            math::CosOp, math::TanOp, math::TanhOp>(op))
      calls.push_back(op);
  });
  for (Operation* call : calls)
    for (Operation* scope = call->getParentOp(); isa<tile::ParallelOp, scf::ForOp, scf::IfOp>(scope);
         scope = scope->getParentOp())
      if (!isa<scf::IfOp>(scope) && !hoistFrom(scope, call->getResult(0)))
        break;
}

/// A store that leaves its loop, to become a copy, takes its buffer along.
void hoistFromParallel(tile::ViewOp view) {
  auto loop = view->getParentOfType<tile::ParallelOp>();
  if (loop && llvm::all_of(view->getOperands(), [&](Value operand) { return !isInside(loop, operand); }))
    view->moveBefore(loop);
}

} // namespace

void cleanUp(tile::ProgramOp program) {
  MLIRContext* context = program.getContext();
  // Upstream's patterns for arithmetic assume that a division by 0 or an overlong shift cannot happen.
  RewritePatternSet patterns(context);
  scf::IfOp::getCanonicalizationPatterns(patterns, context);
  // For each branch, upstream's propagation visits every use of the condition. That is quadratic in a run of
  // statements for one thread, whose branches all test the same value.
  std::erase_if(patterns.getNativePatterns(), [](const auto& pattern) {
    return pattern->getDebugName().ends_with("ConditionPropagation");
  });
  DenseMap<Value, bool> conditions;
  propagateConditions(program, conditions);
  (void)applyPatternsGreedily(program, std::move(patterns),
                              GreedyRewriteConfig().setUseTopDownTraversal().setRegionSimplificationLevel(
                                  GreedySimplifyRegionLevel::Disabled));
  program.walk(hoistFromParallel);
  IRRewriter rewriter(context);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, program);
}

void simplifyArithmetic(Operation* scope) {
  Simplifier simplifier;
  scope->walk([&](Operation* op) {
    if (op->getNumResults() == 1 && op->getNumOperands() > 0 && op->getNumRegions() == 0 &&
        !op->use_empty() && op->getResult(0).getType().isIntOrIndex() && isMemoryEffectFree(op))
      if (const Value simpler = simplifier.simplify(op))
        op->getResult(0).replaceAllUsesWith(simpler);
  });
}

LogicalResult simplify(tile::ProgramOp program, const PassContext& /*context*/) {
  simplifyArithmetic(program);
  hoistLibraryCalls(program);
  cleanUp(program);
  return success();
}

} // namespace tlc
