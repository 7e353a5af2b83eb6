#include "passes/support/PackedFloats.h"

#include "dialects/tile/Scalars.h"

#include <cmath>

using namespace mlir;

namespace tlc {
namespace {

Value half(Builder& builder, int value) { return arith::ConstantIntOp::create(builder, value, 16); }

Value scaled(Builder& builder, Value value, double factor) {
  return arith::MulFOp::create(
      builder, value, arith::ConstantOp::create(builder, builder.getFloatAttr(value.getType(), factor)));
}

/// A packed float's sign and magnitude, moved into those of a float16, give its value over `factor`.
struct HalfImage {
  explicit HalfImage(FloatType type)
      : sign(1 << (type.getWidth() - 1)), signShift(16 - static_cast<int>(type.getWidth())),
        magnitudeShift(11 - static_cast<int>(type.getFPMantissaWidth())),
        factor(std::ldexp(1, 14 + APFloat::semanticsMinExponent(type.getFloatSemantics()))) {}

  int sign, signShift, magnitudeShift;
  double factor;
};

Value decodeFloat(Builder& builder, Value code, FloatType type) {
  const HalfImage image(type);
  const Value wide = arith::ExtUIOp::create(builder, builder.getI16Type(), code);
  auto part = [&](int mask, int shift) -> Value {
    return arith::ShLIOp::create(builder, arith::AndIOp::create(builder, wide, half(builder, mask)),
                                 half(builder, shift));
  };
  const Value magnitude = part(image.sign - 1, image.magnitudeShift);
  const Value bits = arith::OrIOp::create(builder, magnitude, part(image.sign, image.signShift));
  const Value tiny = arith::BitcastOp::create(builder, builder.getF16Type(), bits);
  return scaled(builder, arith::ExtFOp::create(builder, builder.getF32Type(), tiny), image.factor);
}

Operation* onlyUserOf(Operation* op) { return op && op->hasOneUse() ? *op->user_begin() : nullptr; }

bool gives16BitFloat(Operation* op) { return isa<Float16Type, BFloat16Type>(op->getResult(0).getType()); }

} // namespace

Value encodeFloat(Builder& builder, Value value, FloatType type) {
  const HalfImage image(type);
  const Value tiny =
      arith::TruncFOp::create(builder, builder.getF16Type(), scaled(builder, value, 1 / image.factor));
  const Value bits = arith::BitcastOp::create(builder, builder.getI16Type(), tiny);
  auto part = [&](int shift, int mask) -> Value {
    return arith::AndIOp::create(builder, arith::ShRUIOp::create(builder, bits, half(builder, shift)),
                                 half(builder, mask));
  };
  const Value magnitude = part(image.magnitudeShift, image.sign - 1);
  return arith::TruncIOp::create(builder, builder.getI8Type(),
                                 arith::OrIOp::create(builder, magnitude, part(image.signShift, image.sign)));
}

void decodeLoad(tile::LoadOp load, FloatType type) {
  // A narrowing that follows is exact, so it can be part of the conversion.
  Operation* user = onlyUserOf(load);
  Operation* last = isa_and_present<arith::TruncFOp>(user) && gives16BitFloat(user) ? user : load;
  const Type wanted = last->getResult(0).getType();
  const SmallVector<OpOperand*> uses = llvm::to_vector(llvm::make_pointer_range(last->getUses()));
  Builder builder(load.getLoc(), load->getNextNode());
  load.getResult().setType(builder.getI8Type());
  Value value;
  if (isa<Float4E2M1FNType>(type) && load->getParentOfType<tile::ParallelOp>()) {
    const Value code = arith::TruncIOp::create(builder, builder.getI4Type(), load);
    const Value real = arith::BitcastOp::create(builder, type, code);
    value = arith::ExtFOp::create(builder, wanted, real);
  } else {
    value = tile::convertScalar(builder, load.getLoc(), decodeFloat(builder, load, type),
                                builder.getF32Type(), wanted);
  }
  for (OpOperand* use : uses)
    use->set(value);
  if (last != load)
    last->erase();
}

SmallVector<Operation*> float4ConversionOf(Operation* load) {
  Operation* code = onlyUserOf(load);
  Operation* real = onlyUserOf(code);
  Operation* wide = onlyUserOf(real);
  if (!isa_and_present<arith::ExtFOp>(wide) || !isa<Float4E2M1FNType>(wide->getOperand(0).getType()))
    return {};
  return {code, real, wide};
}

void expandFloat4Conversions(Operation* scope) {
  SmallVector<arith::BitcastOp> reals;
  scope->walk([&](arith::BitcastOp real) {
    if (isa<Float4E2M1FNType>(real.getType()))
      reals.push_back(real);
  });
  for (arith::BitcastOp real : reals) {
    auto code = real.getIn().getDefiningOp<arith::TruncIOp>();
    Builder builder = builderAt(real);
    const Value value = decodeFloat(builder, code.getIn(), cast<FloatType>(real.getType()));
    for (Operation* wide : llvm::make_early_inc_range(real->getUsers())) {
      wide->getResult(0).replaceAllUsesWith(
          tile::convertScalar(builder, real.getLoc(), value, value.getType(), wide->getResult(0).getType()));
      wide->erase();
    }
    real.erase();
    if (code->use_empty())
      code.erase();
  }
}

} // namespace tlc
