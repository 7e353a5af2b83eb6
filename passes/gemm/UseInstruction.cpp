// Gives a product its matrix instruction, and puts each operand where that instruction reads it.
#include "passes/gemm/Dispatch.h"
#include "passes/gemm/Operands.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc::gemm {
namespace {

/// Descriptors step over this many rows at a time.
constexpr int64_t kBlockRows = 8;
constexpr int64_t kMetadataBits = 16;
/// In each nibble of a word of metadata, the low bit of the second value's place.
constexpr int64_t kSecondPlaces = 0x4444;
constexpr int64_t kMaxConvertedElements = 128;

/// `layout` is over (M or N, K).
void moveToRegisters(Builder& builder, Operand& operand, const tile::Layout& layout) {
  const tile::Layout oriented = operand.isKMajor ? layout : layout.transposed();
  if (operand.isUsableAsIs() && claim(operand.buffer, oriented))
    return;
  copyOperand(builder, operand, tile::Space::Fragment, operand.isKMajor);
  claim(operand.buffer, oriented);
}

/// Whether some product takes the buffer's rows along M or N. Its atoms may then be as narrow as a group's
/// part.
bool isReadAcrossK(const Place& place) {
  return holds(place.alloc()->getParentOp(), [&](Operation* op) {
    auto gemm = dyn_cast<tile::GemmOp>(op);
    return gemm && ((gemm.getTransposeA() && tile::rootOf(gemm.getA()) == place.root) ||
                    (!gemm.getTransposeB() && tile::rootOf(gemm.getB()) == place.root));
  });
}

bool suitsDescriptor(const Operand& operand, const MatrixInstruction& instruction) {
  Facts facts;
  const Place place(operand.buffer);
  if (isViewed(place.alloc()) || !place.endsLikeWhole(2) || !place.startsAtMultiple(facts, 0, kBlockRows))
    return false;
  if (instruction.takesNibbles ? place.whole.getType().getShape().back() % (2 * kVectorBytes) != 0
                               : place.rowVectorWidth(facts) * place.elementBytes() != kVectorBytes)
    return false;
  if (!operand.isKMajor)
    return !instruction.needsKMajor;
  // A sparse instruction's K must lie within one atom.
  return place.startsAtMultiple(facts, 1, operand.k) &&
         (!instruction.isSparse ||
          (place.whole.getType().getShape().back() % operand.k == 0 && !isReadAcrossK(place)));
}

bool startsOnByte(const Operand& operand) {
  Facts facts;
  const Place place(operand.buffer);
  return operand.isKMajor && place.endsLikeWhole(1) && place.startsAtMultiple(facts, 1, 2);
}

void moveToShared(Builder& builder, Operand& operand, const MatrixInstruction& instruction) {
  if (Place(operand.buffer).space() != tile::Space::Shared || !operand.isUsableAsIs() ||
      (instruction.asynchronous && !suitsDescriptor(operand, instruction)) ||
      (instruction.takesNibbles && !startsOnByte(operand)))
    copyOperand(builder, operand, tile::Space::Shared,
                operand.isKMajor || instruction.needsKMajor || instruction.takesNibbles);
}

Value loadMetadata(Builder& builder, tile::GemmOp gemm, const GemmTiling& tiling) {
  const SmallVector<int64_t> shape = {gemm.getM(), gemm.getK() / kMetadataBits};
  const Value words = allocate(builder, tile::Space::Fragment, shape, builder.getI16Type(), "metadata");
  claim(words, tiling.layoutOfMetadata(shape[1]));
  parallelLoop(builder, shape, [&](ValueRange at) {
    const Index bits =
        metadataBits(builder, gemm, at[0], Index(builder, at[1]) * kMetadataBits, kMetadataBits);
    // Beyond the tensor's edge nibbles are 0, which the hardware does not define. Their second place
    // becomes 1.
    const Index either(builder, arith::OrIOp::create(builder, bits, bits / 2));
    const Index lacking(
        builder, arith::AndIOp::create(builder, either ^ kSecondPlaces, Index(builder, kSecondPlaces)));
    storeFrom(builder, builder.getIndexType(), bits + lacking, words, at);
  });
  return words;
}

/// Gives each of the instruction's blocks its scale, in registers. An operand without scales gets ones.
Value loadScales(Builder& builder, Value scales, ArrayRef<int64_t> shape, Type type,
                 const tile::Layout& layout) {
  if (scales && Place(scales).shape() == shape && claim(scales, layout))
    return scales;
  const Value held = allocate(builder, tile::Space::Fragment, shape, type,
                              scales ? (Place(scales).name() + "_operand").str() : "ones");
  claim(held, layout);
  parallelLoop(builder, shape, [&](ValueRange at) {
    if (scales)
      storeFrom(builder, type,
                loadAs(builder, type, scales,
                       {at[0], Index(builder, at[1]) / (shape[1] / Place(scales).shape()[1])}),
                held, at);
    else
      storeFrom(builder, builder.getF32Type(), arith::ConstantOp::create(builder, builder.getF32FloatAttr(1)),
                held, at);
  });
  return held;
}

void placeScales(Builder& builder, tile::GemmOp gemm, const GemmTiling& tiling) {
  const Type type = Place(gemm.getScaleA() ? gemm.getScaleA() : gemm.getScaleB()).elementType();
  const int64_t blocks = gemm.getK() / tiling.instruction->scaleBlock;
  gemm.getScaleAMutable().assign(
      loadScales(builder, gemm.getScaleA(), {gemm.getM(), blocks}, type, tiling.layoutOfScaleA(blocks)));
  gemm.getScaleBMutable().assign(
      loadScales(builder, gemm.getScaleB(), {gemm.getN(), blocks}, type, tiling.layoutOfScaleB(blocks)));
}

} // namespace

void useInstruction(tile::GemmOp gemm, const Choice& choice) {
  Builder builder = builderAt(gemm);
  const GemmTiling& tiling = choice.tiling;
  const MatrixInstruction& instruction = *tiling.instruction;
  const int64_t k = instruction.k * (instruction.takesNibbles ? 2 : 1);
  Operand a{gemm.getA(), !gemm.getTransposeA(), choice.a, instruction.isSparse ? k / 2 : k};
  Operand b{gemm.getB(), gemm.getTransposeB(), choice.b, k};
  // What must be converted anyway goes straight into registers, unless several groups would each convert it.
  const bool isConverted = Place(a.buffer).elementType() != a.type && tiling.columnGroups == 1 &&
                           a.isKMajor &&
                           tiling.layoutOfA(a.paddedSize()).registerCount() <= kMaxConvertedElements;
  const bool needsShared =
      instruction.takesNibbles || (instruction.asynchronous && (instruction.isSparse || gemm.isScaled()));
  const bool takesRegisters =
      (Place(a.buffer).space() == tile::Space::Fragment || isConverted) && !needsShared;
  // Where the threads store B one element at a time anyway, any order of K costs the same.
  const bool reorders = takesRegisters && instruction.needsKMajor && a.isKMajor && !b.isKMajor &&
                        tiling.columnGroups == 1 && gemm.getK() % k == 0 && !isConverted;
  const std::optional<OrderOfK> order = reorders ? std::optional(OrderOfK(instruction)) : std::nullopt;
  if (takesRegisters) {
    const tile::Layout layout = tiling.layoutOfA(a.paddedSize());
    moveToRegisters(builder, a, order ? order->applyTo(layout) : layout);
  } else {
    moveToShared(builder, a, instruction);
  }
  if (order)
    copyOperand(builder, b, tile::Space::Shared, /*isKMajor=*/true, order);
  else if (Place(b.buffer).space() == tile::Space::Fragment && !instruction.asynchronous && !needsShared)
    moveToRegisters(builder, b, tiling.layoutOfB(b.paddedSize()).transposed());
  else
    moveToShared(builder, b, instruction);
  if (instruction.isSparse) {
    gemm.getMetadataMutable().assign(loadMetadata(builder, gemm, tiling));
    gemm.setTransposeMetadata(false);
  }
  if (gemm.isScaled())
    placeScales(builder, gemm, tiling);
  const tile::Layout layout = tiling.layoutOfC();
  const Value c = accumulator(builder, gemm, choice.sum, &layout);
  if (!instruction.asynchronous)
    clearUnlessAccumulating(builder, gemm, c);

  gemm->setOperands(0, 3, {a.buffer, b.buffer, c});
  gemm.setTransposeA(!a.isKMajor);
  gemm.setTransposeB(b.isKMajor);
  gemm.setInstruction(instruction.name);
  gemm.setGroups(ArrayRef{tiling.rowGroups, tiling.columnGroups});
  gemm.setAsynchronous(instruction.asynchronous);
  if (instruction.takesNibbles && a.type.isInteger())
    gemm.setSignedNibbles(ArrayRef{!a.type.isUnsignedInteger(), !b.type.isUnsignedInteger()});
  emitRemark(gemm.getLoc()) << "runs as " << instruction.name << ", " << tiling.width()
                            << " columns wide, on " << tiling.rowGroups << " x " << tiling.columnGroups
                            << " groups of " << instruction.threads * tiling.sharers << " threads";
}

} // namespace tlc::gemm
