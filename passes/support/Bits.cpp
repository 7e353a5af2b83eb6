#include "passes/support/Bits.h"

using namespace mlir;

namespace tlc {
namespace {

Value reinterpret(Builder& builder, Value value, Type type) {
  return value.getType() == type ? value : arith::BitcastOp::create(builder, type, value);
}

Type integerLike(Builder& builder, Type type) { return builder.getIntegerType(type.getIntOrFloatBitWidth()); }

} // namespace

Value joinBits(Builder& builder, ValueRange parts, Type type) {
  if (parts.size() == 1)
    return reinterpret(builder, parts.front(), type);
  const Type wide = integerLike(builder, type);
  const Type narrow = integerLike(builder, parts.front().getType());
  Value whole;
  for (auto [position, part] : llvm::enumerate(parts)) {
    const Value shift = arith::ConstantIntOp::create(
        builder, wide, static_cast<int64_t>(position * narrow.getIntOrFloatBitWidth()));
    const Value bits = builder.createOrFold<arith::ShLIOp>(
        arith::ExtUIOp::create(builder, wide, reinterpret(builder, part, narrow)), shift);
    whole = whole ? arith::OrIOp::create(builder, whole, bits) : bits;
  }
  return reinterpret(builder, whole, type);
}

Values splitBits(Builder& builder, Value whole, Type partType) {
  if (whole.getType() == partType)
    return {whole};
  const Type wide = integerLike(builder, whole.getType());
  const Type narrow = integerLike(builder, partType);
  if (wide == narrow)
    return {reinterpret(builder, whole, partType)};
  const Value bits = reinterpret(builder, whole, wide);
  Values parts;
  for (int64_t first = 0; first < wide.getIntOrFloatBitWidth(); first += narrow.getIntOrFloatBitWidth()) {
    const Value shifted =
        builder.createOrFold<arith::ShRUIOp>(bits, arith::ConstantIntOp::create(builder, wide, first));
    parts.push_back(reinterpret(builder, arith::TruncIOp::create(builder, narrow, shifted), partType));
  }
  return parts;
}

} // namespace tlc
