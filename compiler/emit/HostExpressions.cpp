// Translates a program's integer arithmetic into the expressions that the host evaluates at launch.
#include "compiler/emit/HostExpressions.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace tlc::emit {
namespace {

using enum Expression::Kind;
using Node = HostExpressions::Node;

/// A manifest holds trees, in which a value counts once for each use.
constexpr std::size_t kLargestTree = 1000;

unsigned widthOf(Value value) {
  return value.getType().isIndex() ? 64 : value.getType().getIntOrFloatBitWidth();
}

bool isHeld(Type type) {
  return type.isIndex() || type.isF32() || type.isF64() ||
         (type.isInteger() && type.getIntOrFloatBitWidth() <= 64);
}

} // namespace

HostExpressions::HostExpressions(tile::ProgramOp program) {
  Block& body = program.getBodyRegion().front();
  for (Operation& op : body)
    llvm::TypeSwitch<Operation*>(&op).Case<tile::TensorOp, tile::ScalarOp>(
        [&](auto parameter) { parameters_.try_emplace(parameter.getName(), parameters_.size()); });
  for (Operation& op : body) {
    const Term term = translate(&op);
    for (const Value result : op.getResults())
      terms_[result] = term;
  }
}

bool HostExpressions::canCompute(Value value) {
  return terms_.at(value).node && asSigned(value)->treeSize <= kLargestTree;
}

FailureOr<Expression> HostExpressions::describe(Value value, const Twine& purpose) {
  if (Operation* obstacle = terms_.at(value).obstacle)
    return emitError(obstacle->getLoc())
           << purpose
           << " depends on this value, which cannot be computed at launch; only integer arithmetic on "
           << "sizes and integer arguments can";
  const Node* node = asSigned(value);
  if (node->treeSize > kLargestTree)
    return emitError(value.getLoc()) << purpose << " is past the limit of " << kLargestTree
                                     << " terms for an expression that is computed at launch";
  return expand(node);
}

HostExpressions::Term HostExpressions::translate(Operation* op) {
  if (auto address = dyn_cast<tile::AddressOp>(op))
    return {describeAddress(address)};
  if (op->getNumResults() != 1 || !isHeld(op->getResult(0).getType()))
    return {.obstacle = op};
  for (const Value operand : op->getOperands())
    if (!terms_.at(operand).node)
      return terms_.at(operand);
  if (llvm::any_of(llvm::concat<const Type>(llvm::to_vector(op->getOperandTypes()),
                                            llvm::to_vector(op->getResultTypes())),
                   llvm::IsaPred<FloatType>))
    return translateReal(op);

  return llvm::TypeSwitch<Operation*, Term>(op)
      .Case([&](tile::SizeOp) { return Term{leaf(Size, sizeCount_++)}; })
      .Case([&](tile::StrideOp stride) {
        return Term{
            leaf(Stride, parameterIndex(stride.getTensor()), static_cast<int>(stride.getDimension()))};
      })
      .Case([&](tile::ScalarOp scalar) {
        const bool isUnsigned = scalar.getIsUnsigned() || scalar.getType().isInteger(1);
        return Term{leaf(Scalar, parameterIndex(scalar.getName())),
                    isUnsigned ? HighBits::Zero : HighBits::Sign};
      })
      .Case([&](arith::ConstantOp number) {
        return Term{constant(cast<IntegerAttr>(number.getValue()).getValue().getSExtValue())};
      })
      .Default([&](Operation*) { return translateArithmetic(op); });
}

HostExpressions::Term HostExpressions::translateArithmetic(Operation* op) {
  using Predicate = arith::CmpIPredicate;
  if (op->getNumOperands() == 0)
    return {.obstacle = op};
  const Value left = op->getOperands().front();
  const Value right = op->getOperands().back();

  auto bits = [&](Value value) { return terms_.at(value).node; };
  auto wrapping = [](const Node* node) { return Term{node, HighBits::Any}; };
  auto natural = [](const Node* node) { return Term{node, HighBits::Zero}; };
  auto onSigned = [&](Expression::Kind kind) { return combine(kind, {asSigned(left), asSigned(right)}); };
  auto onNaturals = [&](Expression::Kind kind) {
    return natural(combine(kind, {asNatural(left), asNatural(right)}));
  };
  auto unsignedChoice = [&](Predicate predicate) {
    return natural(combine(Select, {compare(predicate, left, right), asUnsigned(left), asUnsigned(right)}));
  };

  return llvm::TypeSwitch<Operation*, Term>(op)
      .Case([&](arith::AddIOp) { return wrapping(onSigned(Add)); })
      .Case([&](arith::SubIOp) { return wrapping(onSigned(Subtract)); })
      .Case([&](arith::MulIOp) { return wrapping(onSigned(Multiply)); })
      .Case([&](arith::AndIOp) { return Term{onSigned(And)}; })
      .Case([&](arith::OrIOp) { return Term{onSigned(Or)}; })
      .Case([&](arith::XOrIOp) { return Term{onSigned(Xor)}; })
      .Case([&](arith::FloorDivSIOp) { return wrapping(onSigned(FloorDivide)); })
      .Case([&](arith::CeilDivSIOp) { return wrapping(onSigned(CeilDivide)); })
      .Case([&](tile::ModOp) { return Term{onSigned(Modulo)}; })
      .Case([&](arith::DivSIOp) { return wrapping(truncatedQuotient(asSigned(left), asSigned(right))); })
      .Case([&](arith::RemSIOp) { return Term{truncatedRemainder(asSigned(left), asSigned(right))}; })
      .Case([&](arith::DivUIOp) { return onNaturals(FloorDivide); })
      .Case([&](arith::CeilDivUIOp) { return onNaturals(CeilDivide); })
      .Case([&](arith::RemUIOp) { return onNaturals(Modulo); })
      .Case([&](arith::ShLIOp) { return wrapping(shiftLeft(left, right)); })
      .Case([&](arith::ShRSIOp) { return Term{combine(ShiftRight, {asSigned(left), asNatural(right)})}; })
      .Case([&](arith::ShRUIOp) { return onNaturals(ShiftRight); })
      .Case([&](arith::MinSIOp) { return Term{onSigned(Min)}; })
      .Case([&](arith::MaxSIOp) { return Term{onSigned(Max)}; })
      .Case([&](arith::MinUIOp) { return unsignedChoice(Predicate::ult); })
      .Case([&](arith::MaxUIOp) { return unsignedChoice(Predicate::ugt); })
      .Case(
          [&](arith::CmpIOp comparison) { return natural(compare(comparison.getPredicate(), left, right)); })
      .Case([&](arith::SelectOp select) {
        return wrapping(combine(Select, {asUnsigned(left), bits(select.getTrueValue()), bits(right)}));
      })
      .Case<arith::ExtSIOp, arith::IndexCastOp, arith::TruncIOp>([&](auto) {
        return widthOf(op->getResult(0)) < widthOf(left) ? wrapping(bits(left)) : Term{asSigned(left)};
      })
      .Case<arith::ExtUIOp, arith::IndexCastUIOp>([&](auto) {
        return widthOf(op->getResult(0)) < widthOf(left) ? wrapping(bits(left)) : natural(asUnsigned(left));
      })
      .Default([&](Operation*) { return Term{.obstacle = op}; });
}

const Node* HostExpressions::describeAddress(tile::AddressOp address) {
  auto tensor = address.getTensor().getDefiningOp<tile::TensorOp>();
  const int parameter = parameterIndex(tensor.getName());
  if (!address.getAlong())
    return leaf(Address, parameter);
  return combine(Multiply, {leaf(Stride, parameter, static_cast<int>(*address.getAlong())),
                            constant(llvm::divideCeilSigned(tensor.getType().getElementBits(), 8))});
}

/// A `double` holds the exact sum, product or quotient of two floats closely enough to round it once more.
HostExpressions::Term HostExpressions::translateReal(Operation* op) {
  const auto at = [&](int operand) { return terms_.at(op->getOperand(operand)).node; };
  const auto rounded = [&](const Node* node) {
    return Term{op->getResult(0).getType().isF32() ? combine(RoundToSingle, {node}) : node};
  };
  const auto negated = [&](const Node* node) { return combine(Xor, {node, constant(llvm::minIntN(64))}); };
  return llvm::TypeSwitch<Operation*, Term>(op)
      .Case([&](tile::ScalarOp scalar) { return Term{leaf(RealScalar, parameterIndex(scalar.getName()))}; })
      .Case([&](arith::ConstantOp number) {
        return Term{
            constant(std::bit_cast<std::int64_t>(cast<FloatAttr>(number.getValue()).getValueAsDouble()))};
      })
      .Case([&](arith::SIToFPOp) { return rounded(combine(ToReal, {asSigned(op->getOperand(0))})); })
      .Case([&](arith::UIToFPOp) { return rounded(combine(ToReal, {asNatural(op->getOperand(0))})); })
      .Case<arith::ExtFOp, arith::TruncFOp>([&](auto) { return rounded(at(0)); })
      .Case([&](arith::NegFOp) { return Term{negated(at(0))}; })
      .Case([&](math::AbsFOp) { return Term{combine(And, {at(0), constant(llvm::maxIntN(64))})}; })
      .Case([&](arith::AddFOp) { return rounded(combine(RealAdd, {at(0), at(1)})); })
      .Case([&](arith::SubFOp) { return rounded(combine(RealAdd, {at(0), negated(at(1))})); })
      .Case([&](arith::MulFOp) { return rounded(combine(RealMultiply, {at(0), at(1)})); })
      .Case([&](arith::DivFOp) { return rounded(combine(RealDivide, {at(0), at(1)})); })
      .Case([&](arith::SelectOp) {
        return Term{combine(Select, {asUnsigned(op->getOperand(0)), at(1), at(2)})};
      })
      .Case([&](arith::CmpFOp comparison) {
        const Node* result = compareReals(comparison.getPredicate(), at(0), at(1));
        return Term{result, HighBits::Zero, result ? nullptr : op};
      })
      .Default([&](Operation*) { return Term{.obstacle = op}; });
}

/// Null for a comparison that Python does not have.
const Node* HostExpressions::compareReals(arith::CmpFPredicate predicate, const Node* left,
                                          const Node* right) {
  using enum arith::CmpFPredicate;
  switch (predicate) {
  case OEQ: return combine(RealEqual, {left, right});
  case UNE: return combine(Xor, {compareReals(OEQ, left, right), constant(1)});
  case OLT: return combine(RealLess, {left, right});
  case OLE: return combine(Or, {compareReals(OLT, left, right), compareReals(OEQ, left, right)});
  case OGT: return compareReals(OLT, right, left);
  case OGE: return compareReals(OLE, right, left);
  default: return nullptr;
  }
}

const Node* HostExpressions::compare(arith::CmpIPredicate predicate, Value left, Value right) {
  using enum arith::CmpIPredicate;
  switch (predicate) {
  case eq: return combine(Equal, {asSigned(left), asSigned(right)});
  case slt: return combine(Less, {asSigned(left), asSigned(right)});
  case ult: return below(asUnsigned(left), asUnsigned(right));
  case sgt: return compare(slt, right, left);
  case ugt: return compare(ult, right, left);
  default: return combine(Xor, {compare(arith::invertPredicate(predicate), left, right), constant(1)});
  }
}

/// Rounding towards zero is rounding up where the signs differ.
const Node* HostExpressions::truncatedQuotient(const Node* left, const Node* right) {
  const Node* signsDiffer = combine(Less, {combine(Xor, {left, right}), constant(0)});
  return combine(Select,
                 {signsDiffer, combine(CeilDivide, {left, right}), combine(FloorDivide, {left, right})});
}

const Node* HostExpressions::truncatedRemainder(const Node* left, const Node* right) {
  const Node* multiple = combine(Multiply, {truncatedQuotient(left, right), right});
  return combine(Select, {right, combine(Subtract, {left, multiple}), constant(0)});
}

const Node* HostExpressions::shiftLeft(Value value, Value count) {
  if (widthOf(value) == 64)
    return combine(ShiftLeft, {asSigned(value), asSigned(count)});
  // Shifting a narrower value by its width already clears it, and cannot overflow.
  return combine(ShiftLeft, {asSigned(value), combine(Min, {asUnsigned(count), constant(widthOf(value))})});
}

/// Flipping the top bit turns the unsigned order into the signed one.
const Node* HostExpressions::below(const Node* left, const Node* right) {
  const Node* top = constant(llvm::minIntN(64));
  return combine(Less, {combine(Xor, {left, top}), combine(Xor, {right, top})});
}

const Node* HostExpressions::asSigned(Value value) {
  const Term term = terms_.at(value);
  if (term.highBits == HighBits::Sign || widthOf(value) == 64)
    return term.node;
  const Node* sign = constant(std::int64_t{1} << (widthOf(value) - 1));
  return combine(Subtract, {combine(Xor, {asUnsigned(value), sign}), sign});
}

const Node* HostExpressions::asUnsigned(Value value) {
  const Term term = terms_.at(value);
  if (term.highBits == HighBits::Zero || widthOf(value) == 64)
    return term.node;
  return combine(And, {term.node, constant(static_cast<std::int64_t>(llvm::maxUIntN(widthOf(value))))});
}

/// Passes apply unsigned ops to an `index` only where it is not negative, but a user's `uint64` may reach
/// 2^63. The sum then overflows, which the host reports.
const Node* HostExpressions::asNatural(Value value) {
  const Node* node = asUnsigned(value);
  if (!value.getType().isInteger(64) || (node->kind == Constant && node->value >= 0))
    return node;
  const Node* lowest = constant(llvm::minIntN(64));
  return combine(Subtract, {combine(Add, {node, lowest}), lowest});
}

const Node* HostExpressions::leaf(Expression::Kind kind, std::int64_t value, int dimension) {
  return &nodes_.emplace_back(Node{kind, value, dimension});
}

const Node* HostExpressions::combine(Expression::Kind kind, ArrayRef<const Node*> operands) {
  Node& node = nodes_.emplace_back(Node{kind});
  node.operands.assign(operands);
  for (const Node* operand : operands)
    node.treeSize = std::min(node.treeSize + operand->treeSize, kLargestTree + 1);
  return &node;
}

Expression HostExpressions::expand(const Node* node) {
  Expression expression{node->kind, node->value, node->dimension};
  for (const Node* operand : node->operands)
    expression.operands.push_back(expand(operand));
  return expression;
}

} // namespace tlc::emit
