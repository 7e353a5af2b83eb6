#include "passes/analysis/Place.h"

#include "passes/support/Queries.h"

#include <numeric>

using namespace mlir;

namespace tlc {

Place::Place(Value operand) : buffer(cast<TypedValue<tile::BufferType>>(operand)), whole(buffer) {
  if (auto slice = operand.getDefiningOp<tile::SliceOp>()) {
    whole = slice.getSource();
    offsets = slice.getOffsets();
    dimensions.assign(slice.getDimensions().begin(), slice.getDimensions().end());
  } else {
    dimensions = llvm::to_vector(llvm::seq<int64_t>(buffer.getType().getRank()));
  }
  for (root = whole; root != tile::rootOf(root); root = root.getDefiningOp()->getOperand(0)) {
    if (auto version = root.getDefiningOp<tile::SlotOp>())
      slot = version.getIndex();
    else
      isView = true;
  }
}

bool Place::isConstantTensor() const { return tensor() && !tensor().getWritten() && !mayOverlap(root); }

bool Place::isEntire() const {
  return !isView && space() != tile::Space::Global &&
         buffer.getType().getElementCount() == whole.getType().getElementCount();
}

ValueRange Place::innerSizesOfView() const {
  auto view = whole.getDefiningOp<tile::ViewOp>();
  return view && !view.getSizes().empty() ? ValueRange(view.getSizes().drop_front()) : ValueRange();
}

bool Place::hasChangingShape() const {
  const ValueRange inner = innerSizesOfView();
  auto kernel = inner.empty() ? nullptr : whole.getDefiningOp()->getParentOfType<tile::KernelOp>();
  if (!kernel)
    return false;
  const auto isLoopVariable = [&](Value value) {
    return isa<BlockArgument>(value) && kernel->isProperAncestor(value.getParentBlock()->getParentOp());
  };
  const auto isSteady = [&](Operation* op) {
    auto load = dyn_cast<tile::LoadOp>(op);
    return (load ? Place(load.getBuffer()).isConstantTensor()
                 : isArithmetic(op) && !isa<tile::ThreadIdOp>(op)) &&
           llvm::none_of(op->getOperands(), isLoopVariable);
  };
  return llvm::any_of(inner, isLoopVariable) || !llvm::all_of(computationOf(inner, kernel), isSteady);
}

bool Place::endsLikeWhole(int count) const {
  return std::cmp_greater_equal(dimensions.size(), count) &&
         dimensions[dimensions.size() - count] == whole.getType().getRank() - count;
}

bool Place::startsAtMultiple(Facts& facts, int dimension, int64_t factor) const {
  return offsets.empty() || facts.of(offsets[dimensions[dimension]]).isMultipleOf(factor);
}

ValueRange Place::sizes() const {
  if (windows())
    return windows().getSizes();
  return isView ? whole.getDefiningOp<tile::ViewOp>().getSizes() : tensor().getSizes();
}

Values Place::strides(Builder& builder) const {
  if (!isView)
    return tensor().getStrides();
  Values dense(sizes().size(), Index(builder, 1));
  for (size_t dimension = dense.size(); dimension-- > 1;)
    dense[dimension - 1] = Index(builder, dense[dimension]) * sizes()[dimension];
  return dense;
}

int64_t Place::vectorWidth(Facts& facts) const {
  const int64_t width = kVectorBytes / elementBytes();
  if (whole.getType().getRank() == 0 || !isMemory())
    return 1;
  if (space() == tile::Space::Shared)
    return std::gcd(width, whole.getType().getShape().back());
  if (windows())
    return Place(windows().getImage()).vectorWidth(facts);
  if (!tensor().getAligned())
    return 1;
  int64_t aligned = std::gcd(width, facts.of(sizes().back()).divisor);
  if (isView) // Only contiguous tensors have views.
    return aligned;
  for (const Value stride : tensor().getStrides().drop_back())
    aligned = std::gcd(aligned, facts.of(stride).divisor);
  return facts.of(tensor().getStrides().back()).constant() == 1 ? aligned : 1;
}

int64_t Place::rowVectorWidth(Facts& facts) const {
  if (!endsLikeWhole(1))
    return 1;
  const int64_t width = std::gcd(vectorWidth(facts), shape().back());
  return offsets.empty() ? width : std::gcd(width, facts.of(offsets.back()).divisor);
}

bool Place::startsRowsAligned(Facts& facts) const {
  const int64_t width = kVectorBytes / elementBytes();
  if (isView || whole.getType().getRank() < 2)
    return rowVectorWidth(facts) == width;
  const auto isAligned = [&](Value elements) { return facts.of(elements).isMultipleOf(width); };
  const ValueRange strides = tensor().getStrides();
  return tensor().getAligned() && endsLikeWhole(1) && shape().back() % width == 0 &&
         facts.of(strides.back()).constant() == 1 && llvm::all_of(strides.drop_back(), isAligned) &&
         (offsets.empty() || isAligned(offsets.back()));
}

Values Place::indicesOf(Builder& builder, ValueRange indices) const {
  if (offsets.empty())
    return indices;
  Values absolute(offsets);
  for (auto [dimension, index] : llvm::zip_equal(dimensions, indices))
    absolute[dimension] = Index(builder, absolute[dimension]) + index;
  return absolute;
}

std::string quoted(Value buffer) { return "`" + Place(buffer).name().str() + "`"; }

bool areInBounds(Value buffer, ValueRange indices, Facts& facts) {
  return llvm::all_of(llvm::zip_equal(indices, Place(buffer).shape()), [&](auto pair) {
    const auto [index, size] = pair;
    return facts.of(index).isWithin(0, size - 1);
  });
}

bool isViewed(tile::AllocOp alloc) {
  return llvm::any_of(alloc->getUsers(), [](Operation* user) {
    return isa<tile::ViewOp>(user) ||
           (isa<tile::SlotOp>(user) && llvm::any_of(user->getUsers(), llvm::IsaPred<tile::ViewOp>));
  });
}

bool mayOverlap(Value root) {
  auto tensor = root.getDefiningOp<tile::TensorOp>();
  return tensor && tensor->getParentOfType<tile::ProgramOp>().getOverlapping();
}

AccessesByRoot accessesByRoot(Operation* op) {
  AccessesByRoot grouped;
  for (const tile::Access& access : tile::accessesWithin(op))
    grouped[tile::rootOf(access.buffer)].push_back(access);
  return grouped;
}

} // namespace tlc
