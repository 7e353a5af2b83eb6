#include "passes/gradient/Widen.h"

#include "passes/analysis/LinearForm.h"
#include "passes/gradient/Footprints.h"
#include "passes/gradient/Host.h"

#include <bit>

using namespace mlir;

namespace tlc::gradient {
namespace {

/// The largest tile of sums that two warpgroups hold.
constexpr int64_t kMostSums = 128 * 256;
constexpr int64_t kWidestTile = 256;
constexpr int kNone = -1;

/// Follows the dimension along which the iterations lie side by side, from the loads to the additions.
class Widening {
public:
  explicit Widening(scf::ForOp loop) : loop_(loop), index_(loop.getInductionVar()) {}

  bool follow(Operation* op) {
    if (auto slice = dyn_cast<tile::SliceOp>(op); slice && varies(slice.getOffsets()))
      return followSlice(slice);
    if (isa<tile::AllocOp>(op) || (isMemoryEffectFree(op) && llvm::none_of(op->getOperands(), [&](Value x) {
                                     return along(x) != kNone;
                                   })))
      return true;
    if (auto copy = dyn_cast<tile::CopyOp>(op))
      return !isGlobal(copy.getDestination()) && set(copy.getDestination(), along(copy.getSource()));
    if (auto gemm = dyn_cast<tile::GemmOp>(op)) {
      const int a = along(gemm.getA()), b = along(gemm.getB());
      const bool isRow = a == int{gemm.getTransposeA()} && b == kNone,
                 isColumn = a == kNone && b == int{!gemm.getTransposeB()};
      return (isRow || isColumn) && !varies(gemm.getAccumulate()) && set(gemm.getC(), isRow ? 0 : 1);
    }
    return isa<tile::ParallelOp>(op) && followAddition(cast<tile::ParallelOp>(op));
  }

  void widen(int64_t most, int64_t sharedBytes) {
    int64_t sums = 0;
    for (auto [loop, dimension] : additions_)
      sums += ShapedType::getNumElements(loop.getExtents());
    const std::optional<int64_t> count = getConstantIntValue(loop_.getUpperBound());
    auto factor = static_cast<int64_t>(std::bit_floor<uint64_t>(
        std::min({most, kMostSums / sums, kWidestTile / width_, count.value_or(most)})));
    while (factor > 1 && ((!end_ && count.value_or(1) % factor != 0) || operandBytes(factor) > sharedBytes))
      factor /= 2;
    if (factor <= 1)
      return;
    for (auto [buffer, dimension] : dimensions_)
      if (const auto type = cast<tile::BufferType>(buffer.getType()); dimension != kNone)
        buffer.setType(tile::BufferType::get(type.getContext(), wider(type.getShape(), dimension, factor),
                                             type.getElementType(), type.getSpace()));
    for (auto [loop, dimension] : additions_)
      loop.setExtents(wider(loop.getExtents(), dimension, factor));
    Builder host = hostBuilder(loop_), inside = Builder::atBlockBegin(loop_.getLoc(), loop_.getBody());
    loop_.setUpperBound(end_ ? host.createOrFold<arith::CeilDivSIOp>(end_, Index(host, width_ * factor))
                             : Index(host, *count / factor));
    const Value first = Index(inside, index_) * factor;
    index_.replaceAllUsesExcept(first, first.getDefiningOp());
  }

private:
  static SmallVector<int64_t> wider(ArrayRef<int64_t> shape, int dimension, int64_t factor) {
    SmallVector<int64_t> result(shape);
    result[dimension] *= factor;
    return result;
  }

  int64_t operandBytes(int64_t factor) {
    int64_t bytes = 0;
    for (tile::GemmOp gemm : loop_.getOps<tile::GemmOp>()) {
      const int64_t depth = gemm.getK() % kStepDepth == 0 ? kStepDepth : gemm.getK();
      bytes +=
          (gemm.getM() + gemm.getN() + (factor - 1) * width_) * depth * Place(gemm.getA()).elementBytes();
    }
    return bytes;
  }

  bool varies(ValueRange values) { return dependsOn(values, index_, loop_); }
  int along(Value buffer) const { return dimensions_.contains(buffer) ? dimensions_.lookup(buffer) : kNone; }

  bool set(Value buffer, int dimension) {
    return isInside(loop_, buffer) && buffer == tile::rootOf(buffer) &&
           dimensions_.try_emplace(buffer, dimension).first->second == dimension;
  }

  /// The only one of the indices that moves, if it moves by a whole tile.
  std::optional<size_t> findMoving(ValueRange indices, LinearForm& rest) {
    const auto moving =
        llvm::filter_to_vector(llvm::seq(indices.size()), [&](size_t d) { return varies(indices[d]); });
    if (moving.size() != 1)
      return std::nullopt;
    rest = LinearForm(indices[moving[0]]);
    const int64_t step = rest.take(index_);
    width_ = width_ == 0 ? step : width_;
    return step > 0 && step == width_ && !varies(llvm::to_vector(llvm::make_first_range(rest.terms)))
               ? std::optional(moving[0])
               : std::nullopt;
  }

  bool followSlice(tile::SliceOp slice) {
    LinearForm rest;
    const std::optional<size_t> moving = findMoving(slice.getOffsets(), rest);
    if (!moving || !isGlobal(slice) || !llvm::is_contained(slice.getDimensions(), *moving))
      return false;
    const auto own =
        static_cast<int>(llvm::find(slice.getDimensions(), *moving) - slice.getDimensions().begin());
    dimensions_[slice] = own;
    return slice.getType().getShape()[own] == width_;
  }

  bool followAddition(tile::ParallelOp loop) {
    const auto adds = llvm::to_vector(loop.getOps<tile::AtomicOp>());
    tile::AtomicOp add = adds.size() == 1 && writesOf(loop).size() == 1 ? adds[0] : tile::AtomicOp();
    auto load = add ? add.getValue().getDefiningOp<tile::LoadOp>() : tile::LoadOp();
    if (!load || along(load.getBuffer()) == kNone ||
        !llvm::equal(load.getIndices(), loop.getBody()->getArguments()) ||
        loop.getExtents() != load.getBuffer().getType().getShape())
      return false;
    const int dimension = along(load.getBuffer());
    const Value column = loop.getBody()->getArgument(dimension);
    LinearForm rest;
    const std::optional<size_t> moving = findMoving(add.getIndices(), rest);
    if (!moving || rest.take(column) != 1)
      return false;
    Values others(add.getIndices());
    others.erase(others.begin() + *moving);
    llvm::append_range(others, llvm::make_first_range(rest.terms));
    // Iterations past the last must add nothing, so they may exist only beyond the tensor's end.
    const Value size = Place(add.getBuffer()).sizes()[*moving];
    const bool ends = rest.terms.empty() && rest.constant == 0 && !isInside(loop_->getParentOp(), size) &&
                      reaches(loop_.getUpperBound(), width_, size);
    end_ = ends && (additions_.empty() || end_ == size) ? size : Value();
    additions_.emplace_back(loop, dimension);
    return !dependsOn(others, column, loop);
  }

  scf::ForOp loop_;
  Value index_, end_;
  int64_t width_ = 0;
  llvm::MapVector<Value, int> dimensions_;
  SmallVector<std::pair<tile::ParallelOp, int>> additions_;
};

} // namespace

void widenIterations(scf::ForOp loop, int64_t most, int64_t sharedBytes) {
  Widening widening(loop);
  if (isZeroInteger(loop.getLowerBound()) && !isInside(loop->getParentOp(), loop.getUpperBound()) &&
      llvm::all_of(statementsOf(*loop.getBody()), [&](Operation* op) { return widening.follow(op); }))
    widening.widen(most, sharedBytes);
}

} // namespace tlc::gradient
