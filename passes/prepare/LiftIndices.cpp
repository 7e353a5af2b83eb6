// Redoes typed integer arithmetic on indices as index arithmetic, for the subscripts and comparisons that use
// it. Typed integers wrap, so the analyses do not look into them, and `T.int64(block) * 128 + i` would hide
// that neighbouring iterations touch neighbouring elements.
#include "dialects/tile/Scalars.h"
#include "passes/Passes.h"
#include "passes/analysis/LinearForm.h"

using namespace mlir;

namespace tlc {
namespace {

/// A sum with an index of at most this size wraps only far outside every buffer.
constexpr int64_t kLargestPart = int64_t{1} << 61;

class Lifter {
public:
  void visit(Operation* op) {
    if (op->getNumResults() != 1 || op->getNumOperands() == 0)
      return;
    Builder builder = builderAt(op);
    Value result = op->getResult(0);
    const Value source = op->getOperand(0);
    if (isa<arith::IndexCastOp>(op) && result.getType().isIndex()) {
      if (const Value index = twins_.contains(source) ? twins_[source] : splitSum(builder, source))
        result.replaceAllUsesWith(index);
    } else if (auto compare = dyn_cast<arith::CmpIOp>(op); compare && hasTwinOperand(op)) {
      liftComparison(builder, compare);
    } else if (isa<arith::IndexCastOp>(op) && result.getType().isInteger(64)) {
      twins_[result] = source;
    } else if (hasTwinOperand(op) && isExact(op)) {
      const Value twin = makeTwin(builder, op);
      twins_[result] = twin;
    }
  }

private:
  bool hasTwinOperand(Operation* op) const {
    return llvm::any_of(op->getOperands(), [&](Value operand) { return twins_.contains(operand); });
  }

  bool hasNaturalOperands(Operation* op) {
    return llvm::all_of(op->getOperands(), [&](Value operand) { return facts_.of(operand).min >= 0; });
  }

  /// Whether the op gives the same number in 64 bits. `Facts` gives the type's whole range to what may wrap.
  bool isExact(Operation* op) {
    const Type type = op->getResult(0).getType();
    if (!type.isInteger() || type.isInteger(1))
      return false;
    if (isa<arith::ExtSIOp, arith::SelectOp, arith::MinSIOp, arith::MaxSIOp>(op))
      return true;
    const Fact range = facts_.of(op->getResult(0)), whole = Fact::anyOf(type);
    if (range.min == whole.min && range.max == whole.max)
      return false;
    if (isa<arith::ExtUIOp, arith::DivUIOp, arith::RemUIOp, arith::ShRUIOp, arith::MinUIOp, arith::MaxUIOp>(
            op))
      return hasNaturalOperands(op);
    return isa<arith::TruncIOp, arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::FloorDivSIOp,
               arith::CeilDivSIOp, arith::DivSIOp, arith::RemSIOp, tile::ModOp, arith::ShLIOp, arith::ShRSIOp,
               arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op);
  }

  Value asIndex(Builder& builder, Value value) {
    if (const Value twin = twins_.lookup(value))
      return twin;
    return tile::convertScalar(builder, builder.getLoc(), value, value.getType(), builder.getIndexType());
  }

  Value makeTwin(Builder& builder, Operation* op) {
    if (isa<CastOpInterface>(op))
      return twins_[op->getOperand(0)];
    OperationState twin(op->getLoc(), op->getName());
    for (const Value operand : op->getOperands())
      twin.addOperands(operand.getType().isInteger(1) ? operand : asIndex(builder, operand));
    twin.addTypes(builder.getIndexType());
    return static_cast<OpBuilder&>(builder).create(twin)->getResult(0);
  }

  void liftComparison(Builder& builder, arith::CmpIOp compare) {
    using enum arith::CmpIPredicate;
    arith::CmpIPredicate predicate = compare.getPredicate();
    for (auto [from, to] : {std::pair{ult, slt}, {ule, sle}, {ugt, sgt}, {uge, sge}})
      predicate = predicate == from ? to : predicate;
    Values sides;
    for (Value side : compare->getOperands()) {
      // An unsigned number with its top bit set is an index only by way of a wider type.
      if (predicate != compare.getPredicate() && facts_.of(side).min < 0) {
        if (side.getType().isInteger(64))
          return;
        side = arith::ExtUIOp::create(builder, builder.getI64Type(), side);
      }
      sides.push_back(asIndex(builder, side));
    }
    compare.replaceAllUsesWith(arith::CmpIOp::create(builder, predicate, sides[0], sides[1]).getResult());
  }

  /// `(start + i) * 64 + j`, of an unknown `start`, is `start * 64`, which still wraps, plus `64 * i + j`.
  Value splitSum(Builder& builder, Value sum) {
    const Type type = sum.getType();
    const LinearForm whole(sum);
    LinearForm known;
    known.constant = whole.constant;
    for (auto [term, coefficient] : whole.terms)
      if (const Value twin = twins_.lookup(term))
        known.terms[twin] += coefficient;
    if (!type.isInteger(64) || known.terms.empty())
      return {};
    const Index part = known.build(builder);
    if (!facts_.of(part).isWithin(-kLargestPart, kLargestPart))
      return {};
    Value rest = arith::ConstantIntOp::create(builder, type, 0);
    for (auto [term, coefficient] : whole.terms)
      if (!twins_.contains(term))
        rest = builder.createOrFold<arith::AddIOp>(
            builder.createOrFold<arith::MulIOp>(term,
                                                arith::ConstantIntOp::create(builder, type, coefficient)),
            rest);
    return Index(builder, asIndex(builder, rest)) + part;
  }

  Facts facts_;
  /// For a typed integer that is computed from indices, the index that is the same number.
  DenseMap<Value, Value> twins_;
};

} // namespace

LogicalResult liftIndices(tile::KernelOp kernel, const PassContext& /*context*/) {
  SmallVector<Operation*> ops;
  kernel.getBody()->walk<WalkOrder::PreOrder>([&](Operation* op) { ops.push_back(op); });
  Lifter lifter;
  for (Operation* op : ops)
    lifter.visit(op);
  return success();
}

} // namespace tlc
