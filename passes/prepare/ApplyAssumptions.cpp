// Writes what this variant may assume of its arguments into the program: strides, alignment, divisors and
// ranges.
#include "dialects/tile/Scalars.h"
#include "passes/Passes.h"
#include "passes/analysis/Place.h"
#include "passes/support/Build.h"

using namespace mlir;

namespace tlc {
namespace {

template <typename Assumption>
Assumption lookUp(const std::map<std::string, Assumption>& map, StringRef name) {
  const auto found = map.find(name.str());
  return found == map.end() ? Assumption{} : found->second;
}

/// The strides count elements, or bytes if the tensor is packed.
Values stridesOf(tile::TensorOp tensor, TensorAssumption assumption) {
  Builder builder = builderAt(tensor);
  const bool hasRows = assumption.strides == StrideKind::Rows;
  const int64_t divisor =
      hasRows && assumption.aligned ? kVectorBytes / std::max<int64_t>(Place(tensor).elementBytes(), 1) : 1;
  Values strides(tensor.getSizes().size());
  Index dense(builder, 1);
  for (size_t dimension = strides.size(); dimension-- > 0;) {
    if (assumption.strides == StrideKind::Contiguous || (hasRows && dimension + 1 == strides.size()))
      strides[dimension] = dense;
    else
      strides[dimension] = tile::StrideOp::create(builder, tensor.getName(), dimension, divisor, hasRows);
    const Value size = tensor.getSizes()[dimension];
    const bool isPackedRow =
        dimension + 1 == strides.size() && tile::isPacked(tensor.getType().getElementType());
    dense = dense * (isPackedRow ? bytesOf(builder, size, tensor.getType()) : size);
  }
  return strides;
}

/// The bytes of a contiguous tensor if each size that is bound at launch were 1. It saturates.
int64_t staticBytes(tile::BufferType type) {
  uint64_t bits = type.getElementBits();
  for (const int64_t size : type.getShape())
    bits = llvm::SaturatingMultiply<uint64_t>(bits, ShapedType::isDynamic(size) ? 1 : size);
  return static_cast<int64_t>(bits / 8);
}

/// A tensor that is not empty has no size of 0, and one that is not wide leaves each only so much room.
void boundSizes(tile::TensorOp tensor) {
  const int64_t bytesEach = staticBytes(tensor.getType());
  for (const Value value : tensor.getSizes())
    if (auto size = value.getDefiningOp<tile::SizeOp>(); size && tensor.getAligned()) {
      size.setLeast(size.getDivisor());
      if (!tensor.getWide() && tensor.getContiguous() && bytesEach > 0)
        size.setMost(
            std::max(size.getLeast(), std::min<uint64_t>(size.getMost(), (kWideBytes - 1) / bytesEach)));
    }
}

/// The count of windows is a product of several sizes, whose own bounds multiply to far more than an image
/// that is not wide has room for. Its true bound keeps the division of a row into its pixel in 32 bits.
void boundRows(tile::WindowsOp windows) {
  tile::TensorOp tensor = Place(windows).tensor();
  const tile::BufferType image = windows.getImage().getType();
  const ArrayRef<int64_t> space = image.getShape().slice(1, windows.getKernel().size());
  const int64_t bytesEach = staticBytes(image);
  Value rows = windows.getSizes().front();
  if (!tensor.getAligned() || !tensor.getContiguous() || tensor.getWide() || bytesEach == 0 ||
      llvm::none_of(space, ShapedType::isDynamic) || !rows.getDefiningOp<arith::MulIOp>())
    return;
  uint64_t most = (kWideBytes - 1) / bytesEach;
  for (const auto [d, size] : llvm::enumerate(space)) {
    // A side of n pixels has at most n times the places of a side of 1.
    const int64_t padded =
        (ShapedType::isDynamic(size) ? 1 : size) + windows.getBefore()[d] + windows.getAfter()[d];
    const int64_t span = (windows.getKernel()[d] - 1) * windows.getDilations()[d] + 1;
    most = llvm::SaturatingMultiply<uint64_t>(
        most, std::max<int64_t>(padded - span, 0) / windows.getStrides()[d] + 1);
  }
  Builder builder(windows.getLoc(), windows.getContext());
  builder.setInsertionPointAfterValue(rows);
  auto natural = arith::MaxSIOp::create(builder, rows, Index(builder, 0));
  rows.replaceAllUsesExcept(Index(builder, natural).min(std::min<uint64_t>(most, INT64_MAX)), natural);
}

} // namespace

LogicalResult applyAssumptions(tile::ProgramOp program, const PassContext& context) {
  const Assumptions& assumptions = context.options.assumptions;
  program.setTarget(context.target.name);
  program.setFastMath(program.getFastMath() || context.options.fastMath);
  program.setOverlapping(assumptions.overlapping);
  program.walk([&](tile::OverlappingOp query) {
    Builder builder = builderAt(query);
    query.replaceAllUsesWith(boolean(builder, assumptions.overlapping));
    query.erase();
  });
  // The signature has these, and no launch starts unless they hold.
  for (tile::AssertOp check : llvm::make_early_inc_range(program.getOps<tile::AssertOp>()))
    check.erase();

  for (tile::SizeOp size : program.getOps<tile::SizeOp>()) {
    const SizeAssumption assumption = lookUp(assumptions.sizes, size.getName());
    size.setDivisor(assumption.divisor);
    if (assumption.wide)
      size.setMost(INT64_MAX);
  }
  for (tile::TensorOp tensor : program.getOps<tile::TensorOp>()) {
    const TensorAssumption assumption = lookUp(assumptions.tensors, tensor.getName());
    tensor.setContiguous(!tensor.getDeclaresStrides() && assumption.strides == StrideKind::Contiguous);
    for (Operation* user : tensor->getUsers())
      if (isa<tile::ViewOp>(user) && !tensor.getContiguous())
        return emitError(user->getLoc())
               << "a view of `" << tensor.getName() << "` needs it to be contiguous";
    tensor.setAligned(assumption.aligned);
    tensor.setWide(assumption.wide || staticBytes(tensor.getType()) >= kWideBytes);
    boundSizes(tensor);
    if (!tensor.getDeclaresStrides())
      tensor.getStridesMutable().assign(stridesOf(tensor, assumption));
  }
  program.walk(boundRows);
  for (const tile::Access& access : tile::accessesWithin(program))
    if (tile::TensorOp tensor = Place(access.buffer).tensor()) {
      tensor.setRead(tensor.getRead() || access.effect != tile::Effect::Write);
      tensor.setWritten(tensor.getWritten() || access.writes());
    }
  return success();
}

} // namespace tlc
