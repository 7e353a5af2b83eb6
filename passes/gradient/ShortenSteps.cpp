#include "passes/gradient/Widen.h"

using namespace mlir;

namespace tlc::gradient {
namespace {

constexpr int64_t kStages = 4;

/// The slice of a tensor that the loop loads into an operand, if nothing else uses either.
tile::SliceOp sourceOf(Value operand, scf::ForOp loop) {
  if (!operand.getDefiningOp<tile::AllocOp>() || !isInside(loop, operand) || !operand.hasNUses(2))
    return {};
  for (Operation* user : operand.getUsers())
    if (auto copy = dyn_cast<tile::CopyOp>(user);
        copy && copy.getDestination() == operand && isGlobal(copy.getSource()) &&
        copy.getSource().hasOneUse() && isInside(loop, copy.getSource()))
      return copy.getSource().getDefiningOp<tile::SliceOp>();
  return {};
}

void shorten(Value buffer, size_t dimension) {
  const auto type = cast<tile::BufferType>(buffer.getType());
  SmallVector<int64_t> shape(type.getShape());
  shape[dimension] = kStepDepth;
  buffer.setType(tile::BufferType::get(type.getContext(), shape, type.getElementType(), type.getSpace()));
}

} // namespace

void shortenSteps(scf::ForOp loop) {
  SmallVector<std::tuple<Value, tile::SliceOp, size_t>> operands;
  int64_t depth = 0;
  for (Operation* op : statementsOf(*loop.getBody())) {
    if (auto gemm = dyn_cast<tile::GemmOp>(op)) {
      if (!matchPattern(gemm.getAccumulate(), m_One()) || isInside(loop, gemm.getC()) ||
          (depth != 0 && depth != gemm.getK()))
        return;
      depth = gemm.getK();
      operands.emplace_back(gemm.getA(), sourceOf(gemm.getA(), loop), gemm.getTransposeA() ? 0 : 1);
      operands.emplace_back(gemm.getB(), sourceOf(gemm.getB(), loop), gemm.getTransposeB() ? 1 : 0);
    } else if (!isa<tile::AllocOp, tile::LoadOp, tile::CopyOp>(op) && !isMemoryEffectFree(op)) {
      return;
    }
  }
  if (depth <= kStepDepth || depth % kStepDepth != 0 || !isOneInteger(loop.getStep()) ||
      llvm::range_size(loop.getOps<tile::CopyOp>()) != operands.size() ||
      llvm::any_of(operands, [](const auto& operand) { return !std::get<tile::SliceOp>(operand); }))
    return;

  const int64_t parts = depth / kStepDepth;
  Builder before = builderAt(loop), inside = Builder::atBlockBegin(loop.getLoc(), loop.getBody());
  loop.setLowerBound(Index(before, loop.getLowerBound()) * parts);
  loop.setUpperBound(Index(before, loop.getUpperBound()) * parts);
  loop->setAttr(tile::kStagesAttribute, before.getI64IntegerAttr(kStages));
  const Value count = Index(inside, parts),
              step = arith::FloorDivSIOp::create(inside, loop.getInductionVar(), count);
  loop.getInductionVar().replaceAllUsesExcept(step, step.getDefiningOp());
  const Index start =
      Index(inside, tile::ModOp::create(inside, loop.getInductionVar(), count).getResult()) * kStepDepth;
  for (auto [buffer, slice, dimension] : operands) {
    Builder builder = builderAt(slice);
    OpOperand& offset = slice.getOffsetsMutable()[slice.getDimensions()[dimension]];
    offset.set(Index(builder, offset.get()) + Value(start));
    shorten(slice, dimension);
    shorten(buffer, dimension);
  }
}

} // namespace tlc::gradient
