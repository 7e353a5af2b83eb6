#include "dialects/tile/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;

namespace tlc::tile {
namespace {

bool isUnsigned(Type type) { return type.isUnsignedInteger() || type.isSignlessInteger(1); }

Value convertFloat(OpBuilder& builder, Location location, Value value, Type to) {
  // Two formats of one width, such as float16 and bfloat16, meet in float32.
  if (value.getType().getIntOrFloatBitWidth() == to.getIntOrFloatBitWidth())
    value = builder.createOrFold<arith::ExtFOp>(location, builder.getF32Type(), value);
  if (value.getType().getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth())
    return builder.createOrFold<arith::ExtFOp>(location, to, value);
  return builder.createOrFold<arith::TruncFOp>(location, to, value);
}

Value convertInteger(OpBuilder& builder, Location location, Value value, bool fromUnsigned, Type to) {
  if (value.getType().getIntOrFloatBitWidth() > to.getIntOrFloatBitWidth())
    return builder.createOrFold<arith::TruncIOp>(location, to, value);
  if (fromUnsigned)
    return builder.createOrFold<arith::ExtUIOp>(location, to, value);
  return builder.createOrFold<arith::ExtSIOp>(location, to, value);
}

Value wrapInteger(OpBuilder& builder, Location location, Value byte, Type to) {
  const Value spare = arith::ConstantIntOp::create(builder, location, 8 - to.getIntOrFloatBitWidth(), 8);
  const Value top = builder.createOrFold<arith::ShLIOp>(location, byte, spare);
  return isUnsigned(to) ? builder.createOrFold<arith::ShRUIOp>(location, top, spare)
                        : builder.createOrFold<arith::ShRSIOp>(location, top, spare);
}

Value saturateInteger(OpBuilder& builder, Location location, Value byte, Type to) {
  const unsigned bits = to.getIntOrFloatBitWidth();
  auto constant = [&](int64_t number) -> Value {
    return arith::ConstantIntOp::create(builder, location, number, 8);
  };
  if (isUnsigned(to))
    return builder.createOrFold<arith::MinUIOp>(location, byte, constant((1 << bits) - 1));
  const Value capped = builder.createOrFold<arith::MinSIOp>(location, byte, constant(llvm::maxIntN(bits)));
  return builder.createOrFold<arith::MaxSIOp>(location, capped, constant(llvm::minIntN(bits)));
}

/// Arithmetic on the bits of a float32 or a float64.
class FloatBits {
public:
  FloatBits(OpBuilder& builder, Location location, Type type)
      : builder_(builder), location_(location), real_(cast<FloatType>(type)),
        integer_(builder.getIntegerType(real_.getWidth())) {}

  int mantissaBits() { return static_cast<int>(real_.getFPMantissaWidth()) - 1; }
  int bias() { return APFloat::semanticsMaxExponent(real_.getFloatSemantics()); }

  Value real(double number) { return constant(builder_.getFloatAttr(real_, number)); }
  Value integer(int64_t number) { return constant(builder_.getIntegerAttr(integer_, number)); }
  Value bitsOf(Value value) { return make<arith::BitcastOp>(integer_, value); }
  Value realOf(Value bits) { return make<arith::BitcastOp>(real_, bits); }
  Value infinity() { return bitsOf(real(INFINITY)); }
  Value isBelow(Value a, Value b) { return make<arith::CmpIOp>(arith::CmpIPredicate::slt, a, b); }

  template <typename Op>
  Value make(auto... operands) {
    return builder_.createOrFold<Op>(location_, operands...);
  }

private:
  Value constant(TypedAttr value) { return arith::ConstantOp::create(builder_, location_, value); }

  OpBuilder& builder_;
  Location location_;
  FloatType real_;
  Type integer_;
};

/// Adding a large number rounds to the spacing of the floats around it. That number follows the value's own
/// power of two, down to the least normal one of the packed type.
Value roundToPacked(FloatBits in, Value value, FloatType packed) {
  const llvm::fltSemantics& format = packed.getFloatSemantics();
  const Value magnitude = in.make<arith::MinNumFOp>(in.make<math::AbsFOp>(value),
                                                    in.real(APFloat::getLargest(format).convertToDouble()));
  const Value power =
      in.make<arith::MaxSIOp>(in.make<arith::AndIOp>(in.bitsOf(magnitude), in.infinity()),
                              in.bitsOf(in.real(std::ldexp(1, APFloat::semanticsMinExponent(format)))));
  const int64_t dropped = in.mantissaBits() + 1 - packed.getFPMantissaWidth();
  const Value large = in.realOf(in.make<arith::AddIOp>(power, in.integer(dropped << in.mantissaBits())));
  return in.make<math::CopySignOp>(in.make<arith::SubFOp>(in.make<arith::AddFOp>(magnitude, large), large),
                                   value);
}

constexpr int kExponentBias = 127, kExponentNan = 255;

/// The byte is a float32's exponent field, except that 0 stands for 2^-127 and 255 for NaN.
Value widenExponent(OpBuilder& builder, Location location, Value value) {
  FloatBits in(builder, location, builder.getF32Type());
  const Value code =
      in.make<arith::ExtUIOp>(builder.getI32Type(), in.make<arith::BitcastOp>(builder.getI8Type(), value));
  const Value isOrdinary = in.make<arith::CmpIOp>(
      arith::CmpIPredicate::ult, in.make<arith::SubIOp>(code, in.integer(1)), in.integer(kExponentNan - 1));
  const Value mantissa = in.make<arith::SelectOp>(isOrdinary, in.integer(0), in.integer(1 << 22));
  return in.realOf(in.make<arith::OrIOp>(in.make<arith::ShLIOp>(code, in.integer(23)), mantissa));
}

/// The power of two that is nearest to the magnitude, and of two the greater.
Value roundToExponent(OpBuilder& builder, Location location, Value value, Type to) {
  FloatBits in(builder, location, value.getType());
  // NVIDIA's abs.f64 leaves a NaN its sign.
  const Value magnitude = in.make<arith::AndIOp>(
      in.bitsOf(value), in.integer(llvm::maxIntN(value.getType().getIntOrFloatBitWidth())));
  const Value field = in.make<arith::ShRUIOp>(
      in.make<arith::AddIOp>(magnitude, in.integer(int64_t{1} << (in.mantissaBits() - 1))),
      in.integer(in.mantissaBits()));
  Value code = in.make<arith::MinSIOp>(in.make<arith::SubIOp>(field, in.integer(in.bias() - kExponentBias)),
                                       in.integer(kExponentNan - 1));
  code = in.make<arith::SelectOp>(in.isBelow(magnitude, in.bitsOf(in.real(0x1.8p-127))), in.integer(0), code);
  code = in.make<arith::SelectOp>(in.isBelow(in.infinity(), magnitude), in.integer(kExponentNan), code);
  return in.make<arith::BitcastOp>(to, in.make<arith::TruncIOp>(builder.getI8Type(), code));
}

/// The type of a whole byte or more that holds every value of a packed one.
Type widened(Type packed) {
  if (isa<FloatType>(packed))
    return Float32Type::get(packed.getContext());
  return IntegerType::get(packed.getContext(), 8, cast<IntegerType>(packed).getSignedness());
}

} // namespace

bool isPacked(Type elementType) {
  return elementType.isIntOrFloat() && elementType.getIntOrFloatBitWidth() < 8 &&
         !elementType.isSignlessInteger(1);
}

bool isExponent(Type elementType) { return isa<Float8E8M0FNUType>(elementType); }

Type scalarTypeOf(Type elementType) {
  if (isPacked(elementType))
    elementType = widened(elementType);
  auto integer = dyn_cast<IntegerType>(elementType);
  return integer ? IntegerType::get(integer.getContext(), integer.getWidth()) : elementType;
}

Value convertScalar(OpBuilder& builder, Location location, Value value, Type from, Type to) {
  if (from == to)
    return value;
  if (isPacked(from))
    return convertScalar(builder, location, value, widened(from), to);
  if (isExponent(from))
    return convertScalar(builder, location, widenExponent(builder, location, value), builder.getF32Type(),
                         to);
  if (isExponent(to)) {
    const Type exact = isa<FloatType>(from) && !from.isF64() ? builder.getF32Type() : builder.getF64Type();
    return roundToExponent(builder, location, convertScalar(builder, location, value, from, exact), to);
  }
  if (isPacked(to) && to.isInteger()) {
    const Value byte = convertScalar(builder, location, value, from, widened(to));
    return isa<FloatType>(from) ? saturateInteger(builder, location, byte, to)
                                : wrapInteger(builder, location, byte, to);
  }
  if (isPacked(to)) {
    const Type exact = from.isF64() ? from : widened(to);
    const Value rounded =
        roundToPacked({builder, location, exact}, convertScalar(builder, location, value, from, exact),
                      cast<FloatType>(to));
    return convertScalar(builder, location, rounded, exact, widened(to));
  }
  const Type result = scalarTypeOf(to);
  if (value.getType() == result)
    return value;
  // Indices convert by way of i64: MLIR folds two index casts away even where the first one truncates.
  const Type wide = builder.getI64Type();
  if (from.isIndex())
    return convertScalar(builder, location, builder.createOrFold<arith::IndexCastOp>(location, wide, value),
                         wide, to);
  if (to.isIndex())
    return builder.createOrFold<arith::IndexCastOp>(location, to,
                                                    convertScalar(builder, location, value, from, wide));

  const bool fromFloat = isa<FloatType>(from);
  if (to.isSignlessInteger(1)) {
    const Value zero = arith::ConstantOp::create(builder, location, builder.getZeroAttr(value.getType()));
    return fromFloat ? builder.createOrFold<arith::CmpFOp>(location, arith::CmpFPredicate::UNE, value, zero)
                     : builder.createOrFold<arith::CmpIOp>(location, arith::CmpIPredicate::ne, value, zero);
  }
  if (isa<FloatType>(to)) {
    if (fromFloat)
      return convertFloat(builder, location, value, to);
    return isUnsigned(from) ? builder.createOrFold<arith::UIToFPOp>(location, to, value)
                            : builder.createOrFold<arith::SIToFPOp>(location, to, value);
  }
  if (!fromFloat)
    return convertInteger(builder, location, value, isUnsigned(from), result);
  return isUnsigned(to) ? builder.createOrFold<arith::FPToUIOp>(location, result, value)
                        : builder.createOrFold<arith::FPToSIOp>(location, result, value);
}

} // namespace tlc::tile
