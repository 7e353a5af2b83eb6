// Puts a product's operands where its instruction, or its loops, can use them.
#include "dialects/tile/Scalars.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/WaveReduction.h"
#include "passes/gemm/Dispatch.h"
#include "passes/gemm/OrderOfK.h"
#include "passes/support/Build.h"

#include <numeric>

using namespace mlir;

namespace tlc::gemm {
namespace {

/// Descriptors step over this many rows at a time.
constexpr int64_t kBlockRows = 8;
constexpr int64_t kMetadataBits = 16;
constexpr int64_t kSecondPlaces = 0x4444;
constexpr int64_t kMaxConvertedElements = 128;

struct Operand {
  Value buffer;
  bool isKMajor = false; ///< K is its last dimension.
  Type type;             ///< The one that is needed.
  int64_t k = 0;         ///< What one instruction takes of it.

  SmallVector<int64_t> shape(int64_t outer, int64_t inner) const {
    return isKMajor ? SmallVector<int64_t>{outer, inner} : SmallVector<int64_t>{inner, outer};
  }
  int64_t outerSize() const { return Place(buffer).shape()[isKMajor ? 0 : 1]; }
  int64_t innerSize() const { return Place(buffer).shape()[isKMajor ? 1 : 0]; }
  int64_t paddedSize() const { return llvm::divideCeilSigned(innerSize(), k) * k; }
  bool isUsableAsIs() const { return Place(buffer).elementType() == type && innerSize() % k == 0; }
};

/// Gives a whole fragment this layout, unless it has another.
bool claim(Value buffer, const tile::Layout& layout) {
  const Place place(buffer);
  if (place.space() != tile::Space::Fragment || !place.offsets.empty())
    return false;
  if (!place.alloc().getLayout())
    place.alloc().setLayoutAttr(tile::LayoutAttr::get(buffer.getContext(), layout));
  return place.layout() == layout;
}

/// Makes K the last dimension.
void transpose(Builder& builder, const Operand& operand, Value destination,
               const std::optional<OrderOfK>& order) {
  const auto move = [&](Value outer, Value k, Value place) {
    storeFrom(builder, operand.type, loadAs(builder, operand.type, operand.buffer, {k, outer}), destination,
              {outer, place});
  };
  if (!Place(operand.buffer).isMemory()) {
    parallelLoop(builder, Place(destination).shape(), [&](ValueRange at) {
      move(at[0], at[1], order ? order->placeOf(Index(builder, at[1])) : at[1]);
    });
    return;
  }
  // Neighbouring threads read along a row, and each writes a vector to a row of its own. Neither meets a bank
  // conflict.
  const int64_t run =
      std::gcd(operand.innerSize(), kVectorBytes * 8 / Place(destination).buffer.getType().getElementBits());
  parallelLoop(builder, {operand.innerSize() / run, operand.outerSize(), run}, [&](ValueRange at) {
    const Index place = Index(builder, at[0]) * run + at[2];
    move(at[1], order ? order->columnAt(place) : place, place);
  });
}

/// Copies the operand into a new buffer of the needed type and order, with zeros up to a whole instruction's
/// K. With an `order`, it is transposed, and each step along K is permuted.
void relay(Builder& builder, Operand& operand, tile::Space space, bool isKMajor,
           const std::optional<OrderOfK>& order = std::nullopt) {
  const Place place(operand.buffer);
  const Operand copy{nullptr, isKMajor};
  const SmallVector<int64_t> shape = copy.shape(operand.outerSize(), operand.paddedSize());
  const Value buffer = allocate(builder, space, shape, operand.type, place.name() + "_operand");
  if (operand.paddedSize() != operand.innerSize())
    tile::FillOp::create(builder, buffer, zeroOf(builder, tile::scalarTypeOf(operand.type)));
  const Value filled = boxOf(builder, buffer, {0, 0}, copy.shape(operand.outerSize(), operand.innerSize()));
  if (isKMajor == operand.isKMajor)
    tile::CopyOp::create(builder, operand.buffer, filled);
  else
    transpose(builder, operand, filled, order);

  emitRemark(builder.getLoc()) << "`" << place.name() << "` is first "
                               << (isKMajor != operand.isKMajor ? "transposed" : "copied") << " into a "
                               << (space == tile::Space::Shared ? "shared buffer" : "fragment") << " of "
                               << shape[0] << " x " << shape[1] << " " << tile::dtypeName(operand.type)
                               << (operand.type != place.elementType() ? ", widened," : "")
                               << " for the product"
                               << (order ? ", with K in the order in which an accumulator holds A" : "");
  operand.buffer = buffer;
  operand.isKMajor = isKMajor;
}

/// `layout` is over (M or N, K).
void moveToRegisters(Builder& builder, Operand& operand, const tile::Layout& layout) {
  const tile::Layout oriented = operand.isKMajor ? layout : layout.transposed();
  if (operand.isUsableAsIs() && claim(operand.buffer, oriented))
    return;
  relay(builder, operand, tile::Space::Fragment, operand.isKMajor);
  claim(operand.buffer, oriented);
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
         (!instruction.isSparse || place.whole.getType().getShape().back() % operand.k == 0);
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
    relay(builder, operand, tile::Space::Shared,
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

/// C itself if it can serve, or else a fragment that is copied from and back to it.
Value accumulator(Builder& builder, tile::GemmOp gemm, Type type, const tile::Layout* layout) {
  const Place c(gemm.getC());
  const bool isOperand = c.root == tile::rootOf(gemm.getA()) || c.root == tile::rootOf(gemm.getB());
  if (c.elementType() == type && !isOperand &&
      (layout ? claim(c.buffer, *layout) : c.space() == tile::Space::Fragment))
    return c.buffer;
  emitRemark(gemm.getLoc()) << "`" << c.name()
                            << "` is copied into an accumulator and back around the product";
  const Value sum = allocate(builder, tile::Space::Fragment, c.shape(), type, c.name() + "_sum");
  if (layout)
    claim(sum, *layout);
  if (!matchPattern(gemm.getAccumulate(), m_Zero()))
    tile::CopyOp::create(builder, c.buffer, sum);
  Builder after = builderAt(gemm);
  after.setInsertionPointAfter(gemm);
  tile::CopyOp::create(after, sum, c.buffer);
  return sum;
}

void clearUnlessAccumulating(Builder& builder, tile::GemmOp gemm, Value sum) {
  const Value always = boolean(builder, true);
  if (!matchPattern(gemm.getAccumulate(), m_One()))
    when(builder, builder.createOrFold<arith::XOrIOp>(gemm.getAccumulate(), always), [&] {
      tile::FillOp::create(builder, sum, zeroOf(builder, Place(sum).buffer.getType().getScalarType()));
    });
  gemm.getAccumulateMutable().assign(always);
}

/// Integers are summed in C's type, and floats in at least float32.
Type scalarSumType(Builder& builder, tile::GemmOp gemm) {
  const SmallVector<Type> types = {Place(gemm.getA()).elementType(), Place(gemm.getB()).elementType(),
                                   Place(gemm.getC()).elementType()};
  if (llvm::none_of(types, llvm::IsaPred<FloatType>))
    return types.back();
  const bool isDouble =
      llvm::any_of(types, [](Type type) { return type.isF64(); }) || !isa<FloatType>(types.back());
  return isDouble ? builder.getF64Type() : builder.getF32Type();
}

/// Gives each thread a nearly square part of a large result, so that it loads few operands for its sums. Its
/// neighbours lie along whichever dimension makes those loads vectors with no bank conflicts.
std::optional<tile::Layout> registerTiling(const Operand& a, const Operand& b, int64_t run, int64_t threads) {
  constexpr int64_t kLanesDown = 4, kLanesAcross = 8, kFewestSums = 16;
  const std::array shape{a.outerSize(), b.outerSize()}, runs{a.isKMajor ? 1 : run, b.isKMajor ? 1 : run};
  const std::array covered{kLanesDown * runs[0], kLanesAcross * runs[1]};
  const int64_t groups = threads / (kLanesDown * kLanesAcross);
  if (threads % (kLanesDown * kLanesAcross) != 0 || shape[0] * shape[1] < kFewestSums * threads)
    return std::nullopt;
  std::optional<tile::Layout> best;
  int64_t fewestLoads = INT64_MAX;
  for (int64_t down = 1; down <= groups; ++down) {
    const int64_t across = groups / down;
    const int64_t loads = shape[0] / (down * kLanesDown) + shape[1] / (across * kLanesAcross);
    if (groups % down != 0 || shape[0] % (down * covered[0]) != 0 || shape[1] % (across * covered[1]) != 0 ||
        loads >= fewestLoads)
      continue;
    fewestLoads = loads;
    best = tile::Layout::fromThreads({{kLanesAcross, 1, runs[1]},
                                      {kLanesDown, 0, runs[0]},
                                      {across, 1, covered[1]},
                                      {down, 0, covered[0]}},
                                     shape, tile::normalize({{runs[1], 1, 1}, {runs[0], 0, 1}}));
  }
  return best;
}

/// The part of an operand, from `first` along K, that each thread needs for its sums along `dimension`.
Value loadOwnPart(Builder& builder, const Operand& operand, int dimension, Value first, int64_t depth,
                  Type type, const tile::Layout& sums) {
  const int outer = operand.isKMajor ? 0 : 1;
  const SmallVector<int64_t> shape = operand.shape(operand.outerSize(), depth);
  const Value part =
      allocate(builder, tile::Space::Fragment, shape, type, Place(operand.buffer).name() + "_part");
  std::array dimensions{tile::Digit::kReplicated, tile::Digit::kReplicated};
  dimensions[dimension] = outer;
  claim(part, tile::Layout::fromThreads(tile::rename(sums.threads, dimensions), shape));
  parallelLoop(builder, shape, [&](ValueRange at) {
    Values from(at);
    from[1 - outer] = Index(builder, first) + at[1 - outer];
    storeFrom(builder, type, loadAs(builder, type, operand.buffer, from), part, at);
  });
  return part;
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
    relay(builder, b, tile::Space::Shared, /*isKMajor=*/true, order);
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

// Outer products, so that each thread reuses what it loads across its part of the result.
void useScalars(tile::GemmOp gemm) {
  Builder builder = builderAt(gemm);
  const Type type = scalarSumType(builder, gemm);
  Operand a{gemm.getA(), !gemm.getTransposeA(), Place(gemm.getA()).elementType(), 1};
  Operand b{gemm.getB(), gemm.getTransposeB(), Place(gemm.getB()).elementType(), 1};
  for (Operand* operand : {&a, &b})
    if (!Place(operand->buffer).isMemory())
      relay(builder, *operand, tile::Space::Shared, operand->isKMajor);
  const int64_t run = std::min<int64_t>(kVectorBytes * 8 / type.getIntOrFloatBitWidth(), 4);
  const std::optional<tile::Layout> layout =
      gemm.getK() % run == 0 ? registerTiling(a, b, run, tile::threadsAround(gemm)) : std::nullopt;
  const Value c = accumulator(builder, gemm, type, layout ? &*layout : nullptr);
  clearUnlessAccumulating(builder, gemm, c);

  // With a tiling, a thread first loads a vector's length along K of its rows and columns.
  const int64_t depth = layout ? run : 1;
  repeat(builder, gemm.getK() / depth, Unroll::No, [&](Index step) {
    Operand x = a, y = b;
    if (layout) {
      x.buffer = loadOwnPart(builder, a, 0, step * depth, depth, type, *layout);
      y.buffer = loadOwnPart(builder, b, 1, step * depth, depth, type, *layout);
    }
    for (const int64_t offset : llvm::seq(depth)) {
      const Value k = layout ? Index(builder, offset) : step;
      parallelLoop(builder, {gemm.getM(), gemm.getN()}, [&](ValueRange at) {
        const Value left = loadAs(builder, type, x.buffer, x.isKMajor ? Values{at[0], k} : Values{k, at[0]});
        const Value right = loadAs(builder, type, y.buffer, y.isKMajor ? Values{at[1], k} : Values{k, at[1]});
        const Value product = isa<FloatType>(type) ? arith::MulFOp::create(builder, left, right).getResult()
                                                   : arith::MulIOp::create(builder, left, right).getResult();
        storeFrom(builder, type,
                  combine(builder, tile::Reduction::Sum, type, loadAs(builder, type, c, at), product), c, at);
      });
    }
  });
  gemm.erase();
}

} // namespace tlc::gemm
