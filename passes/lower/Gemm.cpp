// Products, as unrolled loops of matrix instructions.
#include "dialects/tile/SharedLayout.h"
#include "passes/analysis/LinearForm.h"
#include "passes/gemm/GemmTiling.h"
#include "passes/lower/MatrixLoads.h"
#include "passes/lower/Tmem.h"
#include "passes/tmem/Twins.h"

using namespace mlir;
using tlc::tile::SharedLayout;

namespace tlc::lower {
namespace {

/// One 16-bit word of metadata covers this much of K.
constexpr int64_t kMetadataSpan = 16;

/// Whether it is a 32-bit A that no product has read since it was written, and so may be a mere copy of an
/// accumulator. ptxas gives such a copy no registers of its own, and then serialises every product of the
/// kernel.
bool mayRenameAccumulator(OpOperand& operand) {
  auto gemm = cast<tile::GemmOp>(operand.getOwner());
  const Place a(gemm.getA());
  if (&operand != &gemm.getAMutable() || a.isMemory() || !a.elementType().isF32())
    return false;
  for (Operation* op = gemm->getPrevNode(); op; op = op->getPrevNode())
    if (accessesByRoot(op).contains(a.root))
      return !isa<tile::GemmOp>(op);
  return true;
}

/// The loop in which other statements rescale the sum of a product that is waited for by hand, or null. ptxas
/// takes the equal zeros that such a sum starts as for copies of another product's, and waits for that
/// (C7517).
Operation* loopThatRescales(tile::GemmOp gemm) {
  Operation* loop = gemm->getParentOfType<LoopLikeOpInterface>();
  const Place c(gemm.getC());
  if (!gemm.getUnwaited() || !loop || loop->isAncestor(c.alloc()))
    return nullptr;
  bool isRescaled = false, isCleared = false;
  for (const tile::Access& access : accessesByRoot(loop).lookup(c.root)) {
    auto other = dyn_cast<tile::GemmOp>(access.op);
    isRescaled |= isa<tile::StoreOp>(access.op);
    isCleared |= other && matchPattern(other.getAccumulate(), m_Zero());
  }
  return isRescaled && !isCleared ? loop : nullptr;
}

class GemmLowering {
public:
  GemmLowering(Lowering& lowering, Builder& builder, tile::GemmOp gemm)
      : lowering_(lowering), builder_(builder), gemm_(gemm), tiling_(GemmTiling::of(gemm, lowering.target)),
        instruction_(*tiling_.instruction), a_{Place(gemm.getA()), !gemm.getTransposeA()},
        b_{Place(gemm.getB()), gemm.getTransposeB()}, c_(gemm.getC()),
        group_(lowering.wave(builder) / (instruction_.threads / lowering.target.waveSize)),
        firstRow_(group_ % tiling_.rowGroups * instruction_.m),
        firstColumn_(group_ / tiling_.rowGroups % tiling_.columnGroups * tiling_.span()) {}

  void lowerSynchronous() {
    for (const Operand* operand : {&a_, &b_})
      if (!operand->isInRegisters())
        emitRemark(gemm_.getLoc()) << describeMatrixLoads(lowering_, *operand, partOf(*operand));
    if (gemm_.getCarried())
      return lowerCarried();
    repeat(builder_, gemm_.getK() / instruction_.k, Unroll::Yes, [&](Index step) {
      const Index k = step * instruction_.k;
      multiply(load(declareParts(), k), k);
    });
  }

  void lowerAsynchronous() {
    // ptxas may give another product the registers of an operand that only earlier iterations wrote.
    for (OpOperand& operand : gemm_->getOpOperands())
      if (lowering_.invariantOperands.contains(&operand) || mayRenameAccumulator(operand)) {
        const Place place(operand.get());
        simt::RefreshRegistersOp::create(builder_, place.layout().registerCount(),
                                         lowering_.registers[place.root]);
      }
    if (Operation* loop = loopThatRescales(gemm_)) {
      Builder before = builderAt(loop);
      simt::RefreshRegistersOp::create(before, c_.layout().registerCount(), lowering_.registers[c_.root]);
    }
    for (const Value operand : gemm_->getOperands())
      if (isa<tile::BufferType>(operand.getType()))
        pinRegisters(lowering_, builder_, operand);
    simt::WgmmaFenceOp::create(builder_);
    const Type typeOfA = a_.place.elementType();
    const Type typeOfB = b_.place.elementType();
    const int64_t n = tiling_.width();
    const Value baseOfA = a_.isInRegisters() ? Value() : describe(a_, firstRow_);
    const Value baseOfB = describe(b_, firstColumn_);
    const SmallVector<int64_t> steps = {gemm_.getK() / instruction_.k, tiling_.rowSteps(),
                                        tiling_.span() / n};
    serialLoops(builder_, steps, Unroll::Yes, [&](ValueRange at) {
      const Index k = Index(builder_, at[0]) * instruction_.k;
      const Index row = Index(builder_, at[1]) * rowStride();
      const Index column = Index(builder_, at[2]) * n;
      const Value d = lowering_.registersFrom(builder_, c_, {row, column});
      const Value adds = builder_.createOrFold<arith::OrIOp>(k >= 1, gemm_.getAccumulate());
      const Value a = baseOfA ? advance(baseOfA, a_, row, storedK(k))
                              : lowering_.registersFrom(builder_, a_.place, a_.at(row, k));
      const Value b = advance(baseOfB, b_, column, k);
      if (instruction_.isSparse)
        simt::WgmmaSparseOp::create(builder_, n, typeOfA, typeOfB, !a_.isKMajor, !b_.isKMajor, d, a, b,
                                    metadataOf(row, k), adds);
      else if (baseOfA)
        simt::WgmmaOp::create(builder_, n, typeOfA, typeOfB, !a_.isKMajor, !b_.isKMajor, d, a, b, adds);
      else
        simt::WgmmaRegistersOp::create(builder_, n, typeOfA, typeOfB, !b_.isKMajor, d, a, b, adds);
    });
    simt::WgmmaCommitOp::create(builder_);
  }

  /// One thread starts the instructions of all groups.
  void lowerInTmem() {
    startProduct(lowering_, builder_, gemm_, [&] {
      const Type typeOfA = a_.place.elementType(), typeOfB = b_.place.elementType();
      const int64_t n = tiling_.width();
      const Index zero(builder_, 0);
      const Value baseOfA = a_.place.space() == tile::Space::Tmem ? Value() : describe(a_, zero);
      const Value baseOfB = describe(b_, zero);
      const auto addressIn = [&](const Place& twin, Index row, Index column) {
        return tmemAddress(lowering_, builder_, columnOf(builder_, twin, row, column));
      };
      const SmallVector<int64_t> steps = {gemm_.getK() / instruction_.k, tiling_.m / instruction_.m,
                                          tiling_.n / n};
      serialLoops(builder_, steps, Unroll::Yes, [&](ValueRange at) {
        const Index k = Index(builder_, at[0]) * instruction_.k;
        const Index row = Index(builder_, at[1]) * instruction_.m;
        const Index column = Index(builder_, at[2]) * n;
        const Value d = addressIn(c_, row, column);
        const Value adds = builder_.createOrFold<arith::OrIOp>(k >= 1, gemm_.getAccumulate());
        const Value a = baseOfA ? advance(baseOfA, a_, row, k) : addressIn(a_.place, row, k);
        const Value b = advance(baseOfB, b_, column, k);
        if (gemm_.isScaled()) {
          const Index block = k * perByte() / instruction_.scaleBlock;
          const Place scalesA(gemm_.getScaleA()), scalesB(gemm_.getScaleB());
          const Value x = addressIn(scalesA, row, block), y = addressIn(scalesB, column, block);
          simt::Tcgen05MmaScaledOp::create(builder_, n, typeOfA, typeOfB, scalesA.elementType(),
                                           instruction_.scaleBlock, d, a, b, x, y, block % kTmemCellBytes,
                                           adds);
        } else if (baseOfA)
          simt::Tcgen05MmaOp::create(builder_, n, typeOfA, typeOfB, !a_.isKMajor, !b_.isKMajor, d, a, b,
                                     adds);
        else
          simt::Tcgen05MmaTmemOp::create(builder_, n, typeOfA, typeOfB, !b_.isKMajor, d, a, b, adds);
      });
    });
  }

private:
  /// What one wave holds of A and B for one step along K. Null for an operand that is a fragment.
  using Parts = std::array<Value, 2>;

  tile::Layout partOf(const Operand& operand) const {
    tile::Layout layout = &operand == &a_ ? instruction_.a : instruction_.b.transposed();
    if (&operand == &a_)
      layout.registers.push_back({tiling_.rowSteps(), 0, rowStride()});
    else
      layout.registers.append({{perSpan(), 0, instruction_.n}, {tiling_.columnSteps(), 0, columnStride()}});
    return layout;
  }

  Parts declareParts() {
    const auto declare = [&](const Operand& operand) {
      return operand.isInRegisters() ? Value() : declareMatrices(builder_, operand, partOf(operand));
    };
    return {declare(a_), declare(b_)};
  }

  Parts load(Parts parts, Index k) {
    if (parts[0])
      loadMatrices(lowering_, builder_, a_, partOf(a_), {firstRow_, storedK(k)}, parts[0]);
    if (parts[1])
      loadMatrices(lowering_, builder_, b_, partOf(b_), {firstColumn_, k}, parts[1]);
    return parts;
  }

  void multiply(Parts parts, Index k) {
    const auto [a, b] = parts;
    serialLoops(
        builder_, {tiling_.rowSteps(), tiling_.columnSteps(), perSpan()}, Unroll::Yes, [&](ValueRange at) {
          const Index i(builder_, at[0]);
          const Index j(builder_, at[1]);
          const Index row = i * rowStride();
          const Index column = j * columnStride() + Index(builder_, at[2]) * instruction_.n;
          const Value d = lowering_.registersFrom(builder_, c_, {row, column});
          const Value x = a ? simt::AtOp::create(builder_, a, i * instruction_.a.registerCount())
                            : lowering_.registersFrom(builder_, a_.place, a_.at(row, storedK(k)));
          const Value y =
              b ? simt::AtOp::create(builder_, b, (j * perSpan() + at[2]) * instruction_.b.registerCount())
                : lowering_.registersFrom(builder_, b_.place, b_.at(column, k));
          if (gemm_.isScaled())
            issueScaled(d, {x, y},
                        {scalesOf(gemm_.getScaleA(), row, k), scalesOf(gemm_.getScaleB(), column, k)});
          else
            issue(d, {x, y}, instruction_.isSparse ? metadataOf(row, k) : Value());
        });
  }

  /// Each step's operands are loaded before those of the step before are multiplied. The loop begins with
  /// zeros.
  void lowerCarried() {
    Operation* loop = gemm_->getParentOp();
    builder_.setInsertionPoint(loop);
    const Parts carried = declareParts();
    for (auto [array, operand] : {std::pair(carried[0], &a_), std::pair(carried[1], &b_)})
      repeat(builder_, partOf(*operand).registerCount(), Unroll::Yes, [&](Index element) {
        simt::SetOp::create(builder_, array, element,
                            zeroOf(builder_, operand->place.buffer.getType().getScalarType()));
      });

    builder_.setInsertionPoint(gemm_);
    Parts previous = carried;
    for (int64_t k = 0; k < gemm_.getK(); k += instruction_.k) {
      const Index at(builder_, k);
      const Parts next = load(k + instruction_.k == gemm_.getK() ? carried : declareParts(), at);
      multiply(std::exchange(previous, next), at);
    }
    builder_.setInsertionPointAfter(loop);
    multiply(carried, Index(builder_, 0));
  }

  int64_t perSpan() const { return tiling_.span() / instruction_.n; }
  int64_t rowStride() const { return instruction_.m * tiling_.rowGroups; }
  int64_t columnStride() const { return tiling_.span() * tiling_.columnGroups; }
  int64_t perByte() const { return instruction_.takesNibbles ? 2 : 1; }
  Index storedK(Index k) const { return instruction_.isSparse ? k / 2 : k; }

  void issue(Value d, std::array<Value, 2> operands, Value metadata) {
    const int m = instruction_.m / instruction_.parts;
    const int n = instruction_.n / instruction_.parts;
    const int first = instruction_.swapsOperands ? 1 : 0;
    const Value a = operands[first];
    const Value b = operands[1 - first];
    if (metadata)
      simt::MmaSparseOp::create(builder_, m, n, instruction_.k, d, a, b, metadata);
    else if (const auto signs = gemm_.getSignedNibbles())
      simt::MmaNibblesOp::create(builder_, m, n, 2 * instruction_.k, (*signs)[first], (*signs)[1 - first], d,
                                 a, b);
    else
      simt::MmaOp::create(builder_, m, n, instruction_.k, d, a, b);
  }

  void issueScaled(Value d, std::array<Value, 2> operands, std::array<Value, 2> scales) {
    const int first = instruction_.swapsOperands ? 1 : 0;
    simt::MmaScaledOp::create(builder_, instruction_.m, instruction_.n, instruction_.k * perByte(),
                              instruction_.scaleBlock, d, operands[first], operands[1 - first], scales[first],
                              scales[1 - first]);
  }

  Value scalesOf(Value scales, Value outer, Index k) {
    return lowering_.registersFrom(builder_, Place(scales), {outer, k * perByte() / instruction_.scaleBlock});
  }

  Value metadataOf(Value row, Index k) {
    return lowering_.registersFrom(builder_, Place(gemm_.getMetadata()), {row, k / kMetadataSpan});
  }

  Index offsetOf(const Operand& operand, Value outer, Value k) {
    return Lowering::unswizzledOffset(builder_, operand.place,
                                      operand.place.indicesOf(builder_, operand.at(outer, k)));
  }

  /// The leading offset steps between atoms and the stride offset between groups of eight rows, except in the
  /// unswizzled MN-major form, which has them the other way round.
  Value describe(const Operand& operand, Value outer) {
    const SharedLayout layout(operand.place.alloc());
    int64_t leading = layout.atomStride();
    int64_t stride = layout.atomBytes() * SharedLayout::kSwizzleRows;
    if (!operand.isKMajor && layout.swizzleBytes() == 0)
      std::swap(leading, stride);
    const Value start = offsetOf(operand, outer, Index(builder_, 0));
    const Type bits = builder_.getI64Type();
    return named(
        instruction_.usesTmem
            ? simt::Tcgen05DescriptorOp::create(builder_, bits, leading, stride, layout.swizzleBytes(), start)
                  .getResult()
            : simt::MatrixDescriptorOp::create(builder_, bits, leading, stride, layout.swizzleBytes(), start)
                  .getResult(),
        operand.place.name());
  }

  Value advance(Value descriptor, const Operand& operand, Value outer, Value k) {
    const Index zero(builder_, 0);
    LinearForm distance(offsetOf(operand, outer, k));
    distance.add(offsetOf(operand, zero, zero), -1);
    const Value chunks = distance.build(builder_) / SharedLayout::kChunkBytes;
    return arith::AddIOp::create(builder_, descriptor,
                                 arith::IndexCastOp::create(builder_, descriptor.getType(), chunks),
                                 arith::IntegerOverflowFlags::nsw);
  }

  Lowering& lowering_;
  Builder& builder_;
  tile::GemmOp gemm_;
  GemmTiling tiling_;
  const MatrixInstruction& instruction_;
  Operand a_;
  Operand b_;
  Place c_;
  Index group_;
  Index firstRow_;
  Index firstColumn_;
};

} // namespace

bool isAsynchronousAccumulator(Value root) {
  return llvm::any_of(root.getUsers(), [&](Operation* user) {
    return isAsynchronousProduct(user) && cast<tile::GemmOp>(user).getC() == root;
  });
}

void pinRegisters(Lowering& lowering, Builder& builder, Value buffer) {
  if (const Place place(buffer); place.space() == tile::Space::Fragment)
    simt::PinRegistersOp::create(builder, place.layout().registerCount(), lowering.registers[place.root]);
}

void touchLoneResults(simt::KernelOp kernel) {
  kernel.walk([](arith::TruncFOp narrowing) {
    auto load = narrowing.getIn().getDefiningOp<tile::LoadOp>();
    const auto packs = [](Operation* user) {
      auto store = dyn_cast<tile::StoreOp>(user);
      return store ? !Place(store.getBuffer()).isMemory() : isa<simt::SetOp>(user);
    };
    if (Builder builder = builderAt(narrowing); load && load.getType().isF32() &&
                                                isAsynchronousAccumulator(tile::rootOf(load.getBuffer())) &&
                                                !llvm::all_of(narrowing->getUsers(), packs))
      narrowing.getInMutable().assign(simt::TouchOp::create(builder, load.getType(), load));
  });
}

Values narrowedResults(tile::ParallelOp loop) {
  const AccessesByRoot accesses = accessesByRoot(loop);
  Values narrowed;
  if (llvm::none_of(llvm::make_first_range(accesses), isAsynchronousAccumulator))
    return narrowed;
  for (const auto& [root, uses] : accesses)
    if (const Place place(root);
        place.space() == tile::Space::Fragment && isa<FloatType>(place.elementType()) &&
        place.elementBytes() == 2 && place.layout().registerCount() % 2 == 0 &&
        !loop->isAncestor(place.alloc()) && llvm::all_of(uses, std::mem_fn(&tile::Access::writes)))
      narrowed.push_back(root);
  return narrowed;
}

void lower(Lowering& lowering, Builder& builder, tile::GemmOp gemm) {
  GemmLowering product(lowering, builder, gemm);
  if (Place(gemm.getC()).space() == tile::Space::Tmem)
    product.lowerInTmem();
  else if (gemm.getAsynchronous())
    product.lowerAsynchronous();
  else
    product.lowerSynchronous();
}

} // namespace tlc::lower
