// Runs a block-scaled product on instructions that know no scales.
//
// Each scaled operand is multiplied out into the narrowest type that holds the results exactly. An MXFP4
// element has 2 significant bits and its scale is a power of two, so bfloat16 does, for its range. An NVFP4
// one has 2 + 4 bits and lies between 2^-10 and 2688, so float16 does too.
#include "dialects/tile/Scalars.h"
#include "passes/analysis/Place.h"
#include "passes/gemm/Dispatch.h"
#include "passes/support/Build.h"

#include <cmath>

using namespace mlir;

namespace tlc::gemm {
namespace {

constexpr int kTensorFloatBits = 11;
constexpr int64_t kMaxDecodedRegisters = 128;

/// A set of numbers, such as a type's.
struct Numbers {
  int bits = 1;    ///< The significant ones.
  double step = 1; ///< Each is a multiple of this.
  double largest = 1;

  static Numbers of(Type type) {
    auto real = dyn_cast<FloatType>(type);
    if (!real) {
      const int width = type.isIndex() ? 64 : static_cast<int>(type.getIntOrFloatBitWidth());
      return {width, 1, std::ldexp(1, width)};
    }
    const llvm::fltSemantics& format = real.getFloatSemantics();
    const auto precision = static_cast<int>(APFloat::semanticsPrecision(format));
    return {precision, std::ldexp(1, APFloat::semanticsMinExponent(format) + 1 - precision),
            APFloat::getLargest(format).convertToDouble()};
  }

  /// A power of two adds no bits to a product.
  Numbers times(const Numbers& other) const {
    return {bits == 1 || other.bits == 1 ? std::max(bits, other.bits) : bits + other.bits, step * other.step,
            largest * other.largest};
  }

  bool holds(const Numbers& other) const {
    return other.bits <= bits && other.step >= step && other.largest <= largest;
  }
};

Numbers scaledValues(Value operand, Value scales) {
  const Numbers own = Numbers::of(Place(operand).elementType());
  return scales ? own.times(Numbers::of(Place(scales).elementType())) : own;
}

bool hasInstructionFor(const Target& target, Type type) {
  return llvm::any_of(target.instructions, [&](const MatrixInstruction& instruction) {
    return llvm::is_contained(instruction.operandTypes, tile::dtypeName(type));
  });
}

/// The range of bfloat16 is that of the sums, so only its bits are in question.
Type decodedType(tile::GemmOp gemm, const Numbers& a, const Numbers& b, const Target& target) {
  OpBuilder types(gemm);
  const Numbers half = Numbers::of(types.getF16Type());
  const bool fitsHalf = half.holds(a) && half.holds(b);
  const bool fitsBfloat16 = std::max(a.bits, b.bits) <= Numbers::of(types.getBF16Type()).bits;
  if (fitsBfloat16 && (!fitsHalf || hasInstructionFor(target, types.getBF16Type())))
    return types.getBF16Type();
  if (fitsHalf)
    return types.getF16Type();
  return Place(gemm.getC()).elementType().isF64() ? types.getF64Type() : types.getF32Type();
}

/// Gives the operand times its scales, in shared memory and in the operand's own order.
Value decode(tile::GemmOp gemm, Value operand, TypedValue<tile::BufferType> scales, bool isKMajor,
             Type type) {
  Builder builder = builderAt(gemm);
  const Place place(operand);
  // Factors that the type holds are multiplied in it, two at a time.
  const auto fits = [&](Value buffer) {
    return scaledValues(buffer, nullptr).bits <= Numbers::of(type).bits;
  };
  const Type working = type.isF64() || (fits(operand) && fits(scales)) ? type : builder.getF32Type();
  const Value decoded =
      allocate(builder, tile::Space::Shared, place.shape(), type, place.name() + "_decoded");
  parallelLoop(builder, place.shape(), [&](ValueRange at) {
    const Value block = Index(builder, at[isKMajor ? 1 : 0]) / gemm.getScaleBlock(scales);
    const Value scale = loadAs(builder, working, scales, {at[isKMajor ? 0 : 1], block});
    storeFrom(builder, working, arith::MulFOp::create(builder, loadAs(builder, working, operand, at), scale),
              decoded, at);
  });
  return decoded;
}

void explain(tile::GemmOp gemm, Type type, const Target& target) {
  InFlightDiagnostic remark = emitRemark(gemm.getLoc());
  const auto describe = [&](Value operand, TypedValue<tile::BufferType> scales) {
    remark << tile::dtypeName(Place(operand).elementType());
    if (scales)
      remark << " with a scale of " << tile::dtypeName(scales.getType().getElementType()) << " for each "
             << gemm.getScaleBlock(scales);
  };
  remark << "no instruction of " << target.name << " fits a scaled " << gemm.getM() << " x " << gemm.getN()
         << " x " << gemm.getK() << " product of ";
  describe(gemm.getA(), gemm.getScaleA());
  remark << " and ";
  describe(gemm.getB(), gemm.getScaleB());
  remark << ", so the scales are first multiplied in, as "
         << (gemm.getTf32() ? "tfloat32" : tile::dtypeName(type));
  if (type.isF32())
    remark
        << "; no 16-bit type holds both operands, as bfloat16 would with a bfloat16 operand and 8-bit scales";
}

} // namespace

void decodeScales(tile::GemmOp gemm, tile::WarpPolicy policy, const PassContext& context) {
  const Numbers a = scaledValues(gemm.getA(), gemm.getScaleA()),
                b = scaledValues(gemm.getB(), gemm.getScaleB());
  const Type type = decodedType(gemm, a, b, context.target);
  gemm.setTf32(type.isF32() && (gemm.getTf32() || std::max(a.bits, b.bits) <= kTensorFloatBits));
  explain(gemm, type, context.target);
  const bool decodesA = static_cast<bool>(gemm.getScaleA());
  if (decodesA)
    gemm.getAMutable().assign(decode(gemm, gemm.getA(), gemm.getScaleA(), !gemm.getTransposeA(), type));
  if (gemm.getScaleB())
    gemm.getBMutable().assign(decode(gemm, gemm.getB(), gemm.getScaleB(), gemm.getTransposeB(), type));
  gemm.getScaleAMutable().clear();
  gemm.getScaleBMutable().clear();

  // A goes straight into registers, unless several groups would each decode it.
  const std::optional<Choice> choice = chooseInstruction(gemm, policy, context);
  if (decodesA && choice && !gemm.getTransposeA() && choice->tiling.columnGroups == 1 &&
      gemm.getK() % choice->tiling.instruction->k == 0 &&
      choice->tiling.layoutOfA(gemm.getK()).registerCount() <= kMaxDecodedRegisters)
    moveTo(gemm.getA(), tile::Space::Fragment);
}

} // namespace tlc::gemm
