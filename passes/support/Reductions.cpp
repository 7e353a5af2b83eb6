#include "passes/support/Reductions.h"

#include "dialects/tile/Scalars.h"

using namespace mlir;
using tlc::tile::Reduction;

namespace tlc {
namespace {

bool isUnsigned(Type type) { return type.isUnsignedInteger() || type.isSignlessInteger(1); }

template <typename ForFloat, typename ForSigned, typename ForUnsigned = ForSigned>
Value byType(Builder& builder, Type type, Value a, Value b) {
  if (isa<FloatType>(type))
    return ForFloat::create(builder, a, b);
  if (isUnsigned(type))
    return ForUnsigned::create(builder, a, b);
  return ForSigned::create(builder, a, b);
}

} // namespace

Value identityOf(Builder& builder, Reduction kind, Type type) {
  const Type scalar = tile::scalarTypeOf(type);
  TypedAttr identity = builder.getZeroAttr(scalar);
  if (auto real = dyn_cast<FloatType>(type)) {
    // The maximum and minimum ignore a NaN, so a line of nothing else gives NaN.
    if (kind == Reduction::Max || kind == Reduction::Min || kind == Reduction::AbsMax)
      identity = builder.getFloatAttr(type, APFloat::getQNaN(real.getFloatSemantics()));
  } else if (kind == Reduction::And || (kind == Reduction::Min && isUnsigned(type))) {
    identity = builder.getIntegerAttr(scalar, APInt::getAllOnes(type.getIntOrFloatBitWidth()));
  } else if (kind == Reduction::Min) {
    identity = builder.getIntegerAttr(scalar, APInt::getSignedMaxValue(type.getIntOrFloatBitWidth()));
  } else if (kind == Reduction::Max && !isUnsigned(type)) {
    identity = builder.getIntegerAttr(scalar, APInt::getSignedMinValue(type.getIntOrFloatBitWidth()));
  }
  return arith::ConstantOp::create(builder, identity);
}

Value combine(Builder& builder, Reduction kind, Type type, Value a, Value b) {
  switch (kind) {
  case Reduction::Sum:
  case Reduction::AbsSum:
    return type.isSignlessInteger(1) ? arith::OrIOp::create(builder, a, b)
                                     : byType<arith::AddFOp, arith::AddIOp>(builder, type, a, b);
  case Reduction::Max:
  case Reduction::AbsMax:
    return byType<arith::MaxNumFOp, arith::MaxSIOp, arith::MaxUIOp>(builder, type, a, b);
  case Reduction::Min: return byType<arith::MinNumFOp, arith::MinSIOp, arith::MinUIOp>(builder, type, a, b);
  case Reduction::And: return arith::AndIOp::create(builder, a, b);
  case Reduction::Or: return arith::OrIOp::create(builder, a, b);
  case Reduction::Xor: return arith::XOrIOp::create(builder, a, b);
  }
  llvm_unreachable("every reduction is handled");
}

Value contributionOf(Builder& builder, Reduction kind, Type type, Value element) {
  if ((kind != Reduction::AbsSum && kind != Reduction::AbsMax) || isUnsigned(type))
    return element;
  if (isa<FloatType>(type))
    return math::AbsFOp::create(builder, element);
  return math::AbsIOp::create(builder, element);
}

} // namespace tlc
