// Builders, folders and verifiers of the tile dialect's ops.
#include "dialects/tile/Tile.h"

#include "mlir/Dialect/CommonFolders.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace tlc::tile {
namespace {

void addIndexArguments(Region& region, size_t count, Location location) {
  Block& body = region.emplaceBlock();
  while (body.getNumArguments() < count)
    body.addArgument(IndexType::get(location.getContext()), location);
}

LogicalResult verifyIndexArguments(Operation* op, size_t count) {
  const auto types = op->getRegion(0).getArgumentTypes();
  if (types.size() != count || !llvm::all_of(types, llvm::IsaPred<IndexType>))
    return op->emitOpError() << "needs " << count << " index arguments";
  return success();
}

LogicalResult verifyElementAccess(Operation* op, TypedValue<BufferType> buffer, ValueRange indices) {
  if (buffer.getDefiningOp<SliceOp>())
    return op->emitOpError("cannot index a slice");
  if (indices.size() != buffer.getType().getShape().size())
    return op->emitOpError("needs one index for each dimension");
  return success();
}

LogicalResult verifyLayout(Operation* op, LayoutAttr layout, ArrayRef<int64_t> shape) {
  if (layout && !layout.getValue().covers(shape))
    return op->emitOpError("has a layout that does not give each element one owner");
  return success();
}

LogicalResult verifySameStaticShape(Operation* op, BufferType source, BufferType destination) {
  if (source.getShape() != destination.getShape() || ShapedType::isDynamicShape(source.getShape()))
    return op->emitOpError("needs operands of one static shape");
  return success();
}

LogicalResult verifyDimension(Operation* op, uint64_t dimension, BufferType source) {
  if (dimension >= source.getShape().size())
    return op->emitOpError("names a dimension that its source lacks");
  return success();
}

} // namespace

bool isFilledByTma(Value ring) {
  return llvm::any_of(ring.getUsers(), [](Operation* user) {
    auto produce = dyn_cast<ProduceOp>(user);
    return produce && llvm::any_of(produce.getOps<CopyOp>(), [](CopyOp copy) {
             return copy.getKind() == CopyKind::Bulk &&
                    copy.getSource().getType().getSpace() == Space::Global;
           });
  });
}

int64_t threadsAround(Operation* op) {
  while (!op->getInherentAttr("threads").value_or(nullptr)) // A lowered kernel has them too.
    op = op->getParentOp();
  return op->getAttrOfType<IntegerAttr>("threads").getInt();
}

LogicalResult ProgramOp::verify() {
  llvm::StringSet<> names;
  for (Operation& op : *getBody())
    if (isa<TensorOp, ScalarOp>(op) && !names.insert(op.getAttrOfType<StringAttr>("name")).second)
      return op.emitOpError("has the name of an earlier parameter");
  for (const StringRef name : getReturns().getAsValueRange<StringAttr>())
    if (!names.contains(name))
      return emitOpError() << "returns " << name << ", which is no parameter";
  return success();
}

LogicalResult TensorOp::verify() {
  const size_t rank = getType().getShape().size();
  if (getType().getSpace() != Space::Global)
    return emitOpError("must be global");
  if (getSizes().size() != rank || (!getStrides().empty() && getStrides().size() != rank))
    return emitOpError("needs a size, and if any a stride, for each dimension");
  return success();
}

void KernelOp::build(OpBuilder& builder, OperationState& state, ValueRange grid, int64_t threads) {
  state.addOperands(grid);
  state.getOrAddProperties<Properties>().threads = builder.getI64IntegerAttr(threads);
  addIndexArguments(*state.addRegion(), grid.size(), state.location);
}

LogicalResult KernelOp::verify() {
  if (getThreads() < 1 || getThreads() > 1024)
    return emitOpError("needs 1 to 1024 threads");
  if (getCluster() && getCluster()->size() != getGrid().size())
    return emitOpError("needs a size of its cluster for each dimension of its grid");
  // The passes order statements by their accesses, so an op that forgot to report them would be moved
  // wrongly.
  const WalkResult accounted = getBody()->walk([](Operation* op) -> WalkResult {
    if (llvm::none_of(op->getOperandTypes(), llvm::IsaPred<BufferType>) || isa<AccessInterface>(op) ||
        isMemoryEffectFree(op))
      return WalkResult::advance();
    return op->emitOpError("takes a buffer, but is not pure and reports no accesses");
  });
  if (accounted.wasInterrupted())
    return failure();
  return verifyIndexArguments(*this, getGrid().size());
}

OpFoldResult ModOp::fold(FoldAdaptor adaptor) {
  return constFoldBinaryOp<IntegerAttr, APInt, void>(
      adaptor.getOperands(), [](const APInt& a, const APInt& b) {
        if (b.isZero())
          return b;
        const APInt remainder = a.srem(b);
        return !remainder.isZero() && remainder.isNegative() != b.isNegative() ? remainder + b : remainder;
      });
}

LogicalResult AllocOp::verify() {
  const Space space = getType().getSpace();
  if (space == Space::Global)
    return emitOpError("cannot be global");
  const bool isTmem = space == Space::Tmem;
  if ((getLayout() && space != Space::Fragment && !isTmem) || (getColumn() && !isTmem) ||
      ((getAtomBytes() || getOffset() || (getSlots() && !isTmem)) && space != Space::Shared))
    return emitOpError("has an attribute of another space");
  return verifyLayout(*this, getLayoutAttr(), getType().getShape());
}

LogicalResult ViewOp::verify() {
  const BufferType from = getSource().getType();
  const BufferType to = getType();
  if (getSource().getDefiningOp<SliceOp>() || from.getSpace() != to.getSpace())
    return emitOpError("needs a whole buffer in the space of its result");
  if (to.getSpace() == Space::Global) {
    if (getSizes().size() != to.getShape().size())
      return emitOpError("needs a size for each dimension");
  } else if (from.getElementCount() * from.getElementBits() != to.getElementCount() * to.getElementBits()) {
    return emitOpError("changes the number of bits");
  }
  return success();
}

LogicalResult WindowsOp::verify() {
  const BufferType image = getImage().getType();
  if (image.getSpace() != Space::Global || getType().getSpace() != Space::Global ||
      image.getElementType() != getType().getElementType() ||
      isa_and_present<SliceOp, WindowsOp>(getImage().getDefiningOp()))
    return emitOpError("needs a whole global image, and gives its element type");
  if (!llvm::all_equal({getKernel().size(), getPlaces().size(), getStrides().size(), getDilations().size(),
                        getBefore().size(), getAfter().size()}) ||
      getKeptRank() < 0)
    return emitOpError("needs an entry of each list for each dimension that it slides along");
  if (getSizes().size() != getType().getShape().size() ||
      !(isFlat() || getType().getRank() == getKeptRank() + 3))
    return emitOpError("needs a size for its rows, each kept dimension, and its taps and channels");
  return success();
}

void SliceOp::build(OpBuilder& builder, OperationState& state, Value source, ValueRange offsets,
                    ArrayRef<int64_t> dimensions, ArrayRef<int64_t> shape) {
  const auto type = cast<BufferType>(source.getType());
  build(builder, state, BufferType::get(builder.getContext(), shape, type.getElementType(), type.getSpace()),
        source, offsets, dimensions);
}

LogicalResult SliceOp::verify() {
  const BufferType from = getSource().getType();
  const ArrayRef<int64_t> dimensions = getDimensions();
  if (from.getSpace() != getType().getSpace() || from.getElementType() != getType().getElementType() ||
      ShapedType::isDynamicShape(getType().getShape()))
    return emitOpError("needs a static shape, and its source's space and element type");
  if (dimensions.size() != getType().getShape().size() || !llvm::is_sorted(dimensions, std::less_equal()) ||
      llvm::any_of(dimensions,
                   [&](int64_t dimension) { return dimension < 0 || dimension >= from.getRank(); }))
    return emitOpError("must run along increasing dimensions of its source");
  return verifyElementAccess(*this, getSource(), getOffsets());
}

LogicalResult LoadOp::verify() { return verifyElementAccess(*this, getBuffer(), getIndices()); }
LogicalResult StoreOp::verify() { return verifyElementAccess(*this, getBuffer(), getIndices()); }

LogicalResult AtomicOp::verify() {
  if ((getKind() == AtomicKind::Cas) != (getExpected() && getExpected().getType() == getType()))
    return emitOpError("needs an expected element if it compares, and only then");
  return verifyElementAccess(*this, getBuffer(), getIndices());
}

void ParallelOp::build(OpBuilder& builder, OperationState& state, ArrayRef<int64_t> extents) {
  state.getOrAddProperties<Properties>().extents = builder.getDenseI64ArrayAttr(extents);
  addIndexArguments(*state.addRegion(), extents.size(), state.location);
}

LogicalResult ParallelOp::verify() {
  if ((*this)->getParentOfType<ParallelOp>())
    return emitOpError("cannot stand in another");
  return failure(failed(verifyIndexArguments(*this, getExtents().size())) ||
                 failed(verifyLayout(*this, getLayoutAttr(), getExtents())));
}

LogicalResult CopyOp::verify() {
  if (!getBounds().empty() && std::ssize(getBounds()) != getSource().getType().getRank())
    return emitOpError("needs a bound for each dimension, or none");
  return verifySameStaticShape(*this, getSource().getType(), getDestination().getType());
}

LogicalResult GemmOp::verify() {
  for (const BufferType type : {getA().getType(), getB().getType(), getC().getType()})
    if (type.getRank() != 2 || type.getSpace() == Space::Local || ShapedType::isDynamicShape(type.getShape()))
      return emitOpError("needs static matrices that are not local");
  auto oriented = [](TypedValue<BufferType> matrix, bool isTransposed) {
    const ArrayRef<int64_t> shape = matrix.getType().getShape();
    return std::pair(shape[isTransposed ? 1 : 0], shape[isTransposed ? 0 : 1]);
  };
  const auto [m, stored] = oriented(getA(), getTransposeA());
  if (m != getM() || stored * (getMetadata() ? 2 : 1) != getK() ||
      oriented(getB(), getTransposeB()).second != getN())
    return emitOpError("has operands whose sizes disagree");
  for (const auto& [scales, rows] : {std::pair(getScaleA(), getM()), std::pair(getScaleB(), getN())})
    if (const ArrayRef<int64_t> shape = scales ? scales.getType().getShape() : ArrayRef<int64_t>();
        scales && (shape.size() != 2 || shape[0] != rows || shape[1] < 1 || getK() % shape[1] != 0))
      return emitOpError("needs a row of scales for each row of A or column of B, whose blocks divide K");
  if (!getMetadata())
    return success();
  const BufferType metadata = getMetadata().getType();
  if (metadata.getRank() != 2 || !isa<IntegerType>(metadata.getElementType()) ||
      getK() % getSparseGroup() != 0 ||
      oriented(getMetadata(), getTransposeMetadata()) !=
          std::pair(getM(), llvm::divideCeilSigned(getK() / getSparseGroup() * 4, metadata.getElementBits())))
    return emitOpError("needs a matrix of integers with a nibble for each group of each row");
  return success();
}

LogicalResult ReduceOp::verify() {
  if (failed(verifyDimension(*this, getDimension(), getSource().getType())))
    return failure();
  SmallVector<int64_t> kept(getSource().getType().getShape());
  kept.erase(kept.begin() + getDimension());
  if (ArrayRef(kept) != getDestination().getType().getShape())
    return emitOpError("needs a destination with the source's other dimensions");
  return success();
}

LogicalResult ScanOp::verify() {
  return failure(failed(verifyDimension(*this, getDimension(), getSource().getType())) ||
                 failed(verifySameStaticShape(*this, getSource().getType(), getDestination().getType())));
}

LogicalResult SlotOp::verify() {
  auto alloc = getSource().getDefiningOp<AllocOp>();
  if (!alloc || !alloc.getSlots())
    return emitOpError("needs an allocation with slots");
  return success();
}

LogicalResult ProduceOp::verify() { return verifyIndexArguments(*this, 1); }

LogicalResult GroupOp::verify() {
  auto outer = (*this)->getParentOfType<GroupOp>();
  const uint64_t first = outer ? outer.getFirst() : 0;
  if (getThreads() < 1 || getFirst() < first ||
      getFirst() + getThreads() > first + threadsAround((*this)->getParentOp()))
    return emitOpError("needs some of the threads around it");
  if ((*this)->hasAttr(kBesideAttribute) && !isa_and_present<GroupOp>((*this)->getPrevNode()))
    return emitOpError("needs a group before it, to run beside");
  return success();
}

LogicalResult RoleOp::verify() {
  if (Operation* next = (*this)->getNextNode(); next && !isa<RoleOp>(next))
    return emitOpError("can only be followed by other roles");
  return success();
}

} // namespace tlc::tile
