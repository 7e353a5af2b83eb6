// Takes types narrower than a byte out of the program. Memory that holds them becomes bytes, so that whole
// tiles move like any others; loads and stores name the field that they want. A fragment gives each element a
// scalar.
#include "dialects/tile/Scalars.h"
#include "passes/Passes.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/Uniformity.h"
#include "passes/support/Build.h"
#include "passes/support/PackedFloats.h"
#include "passes/transfer/ExpandCopies.h"

#include <numeric>

using namespace mlir;

namespace tlc {
namespace {

bool isPacked(Value buffer) { return tile::isPacked(Place(buffer).elementType()); }

bool becomesBytes(tile::BufferType type) {
  return tile::isPacked(type.getElementType()) && type.getSpace() != tile::Space::Fragment &&
         (type.getSpace() != tile::Space::Local || type.getRank() > 0);
}

bool isWholeBytes(Fact count, tile::BufferType type) {
  return count.isMultipleOf(8 / std::gcd(8, type.getElementBits()));
}

bool movesWholeBytes(const Place& place, Facts& facts) {
  const tile::BufferType type = place.buffer.getType();
  return place.isMemory() && place.endsLikeWhole(1) &&
         isWholeBytes(Fact::exactly(place.shape().back()), type) &&
         (place.offsets.empty() || isWholeBytes(facts.of(place.offsets.back()), type)) &&
         (!place.tensor() || isWholeBytes(facts.of(place.sizes().back()), type));
}

/// Leaves only element accesses, copies of whole bytes, and ops on fragments.
LogicalResult expandTileOp(Operation* op) {
  if (auto scan = dyn_cast<tile::ScanOp>(op); scan && isPacked(scan.getSource())) {
    Builder builder = builderAt(op);
    const Place source(scan.getSource());
    const Value loaded =
        allocate(builder, tile::Space::Fragment, source.shape(), source.elementType(), source.name());
    expandIntoLoop(tile::CopyOp::create(builder, source.buffer, loaded));
    scan.getSourceMutable().assign(loaded);
  } else if (auto fill = dyn_cast<tile::FillOp>(op); fill && isPacked(fill.getBuffer())) {
    expandIntoLoop(fill);
  } else if (auto copy = dyn_cast<tile::CopyOp>(op);
             copy && (isPacked(copy.getSource()) || isPacked(copy.getDestination()))) {
    Facts facts;
    const Place source(copy.getSource());
    const Place destination(copy.getDestination());
    if (source.elementType() == destination.elementType() && movesWholeBytes(source, facts) &&
        movesWholeBytes(destination, facts))
      return success();
    if (copy.getKind())
      return emitError(op->getLoc()) << (isa<tile::ProduceOp>(op->getParentOp())
                                             ? "TMA cannot fill this ring"
                                             : "this copy cannot run in the background")
                                     << ": it moves only whole bytes";
    expandIntoLoop(copy);
  }
  return success();
}

void nameField(const tile::Access& access, Facts& facts) {
  const Place place(access.buffer);
  Builder builder = builderAt(access.op);
  auto real = dyn_cast<FloatType>(place.elementType());
  const Type field = real ? builder.getIntegerType(real.getWidth(), /*isSigned=*/false) : place.elementType();
  auto store = dyn_cast<tile::StoreOp>(access.op);
  auto load = dyn_cast<tile::LoadOp>(access.op);
  store ? store.setField(field) : load.setField(field);
  if (real && store) {
    store.getValueMutable().assign(encodeFloat(builder, store.getValue(), real));
  } else if (real) {
    decodeLoad(load, real);
  }
  // The bits that pad a row's last byte lie outside the tensor.
  builder.setInsertionPoint(access.op);
  if (place.tensor() && !access.indices.empty() &&
      !isWholeBytes(facts.of(place.sizes().back()), place.buffer.getType()))
    guard(access.op, Index(builder, access.indices.back()) < place.sizes().back());
}

void retype(TypedValue<tile::BufferType> buffer) {
  const tile::BufferType type = buffer.getType();
  Operation* definition = buffer.getDefiningOp();
  Builder builder = builderAt(definition);
  SmallVector<int64_t> shape(type.getShape());
  Type element = type.getElementType().isUnsignedInteger() || becomesBytes(type)
                     ? builder.getIntegerType(8, /*isSigned=*/false)
                     : type.getScalarType();
  if (becomesBytes(type) && !shape.empty()) {
    if (!ShapedType::isDynamic(shape.back()))
      shape.back() = llvm::divideCeilSigned(shape.back() * type.getElementBits(), 8);
    // The operand that counts along the last dimension: a size, or an offset.
    MutableOperandRange counts =
        llvm::TypeSwitch<Operation*, MutableOperandRange>(definition)
            .Case<tile::TensorOp, tile::ViewOp>([](auto op) { return op.getSizesMutable(); })
            .Case([](tile::SliceOp slice) { return slice.getOffsetsMutable(); })
            .Default([](Operation* op) { return MutableOperandRange(op); });
    if (!counts.empty())
      counts[counts.size() - 1].set(bytesOf(builder, counts[counts.size() - 1].get(), type));
  }
  buffer.setType(tile::BufferType::get(type.getContext(), shape, element, type.getSpace()));
}

/// Finds a place before every use of a shared buffer, that just the threads which may use it reach together.
Builder builderBeforeUses(tile::AllocOp alloc) {
  auto kernel = alloc->getParentOfType<tile::KernelOp>();
  if (Operation* control = Uniformity::onThread(kernel).divergenceAround(alloc))
    alloc->moveBefore(control);
  Builder builder = builderAt(alloc);
  builder.setInsertionPointAfter(alloc);
  for (tile::RoleOp role : alloc->getBlock()->getOps<tile::RoleOp>())
    if (accessesByRoot(role).contains(alloc))
      builder.setInsertionPointToStart(role.getBody());
  return builder;
}

void clear(Builder builder, tile::AllocOp alloc) {
  const bool isLocal = alloc.getType().getSpace() == tile::Space::Local;
  const Value zero = zeroOf(builder, alloc.getType().getScalarType());
  auto store = [&](ValueRange at) { tile::StoreOp::create(builder, zero, alloc, at); };
  if (isLocal)
    serialLoops(builder, alloc.getType().getShape(), Unroll::Yes, store);
  else
    parallelLoop(builder, alloc.getType().getShape(), store);
}

/// A field is stored by changing the byte that it shares, which must then hold something.
void initialize(tile::AllocOp alloc) {
  if (alloc.getType().getSpace() == tile::Space::Local)
    return clear(Builder(alloc.getLoc(), alloc->getNextNode()), alloc);
  if (!alloc.getSlots())
    return clear(builderBeforeUses(alloc), alloc);
  // Each slot of a ring starts afresh.
  llvm::SetVector<tile::ProduceOp> fills;
  for (Operation* user : alloc->getUsers())
    if (auto produce = user->getParentOfType<tile::ProduceOp>(); produce && isa<tile::StoreOp>(user))
      fills.insert(produce);
  for (tile::ProduceOp produce : fills)
    clear(Builder::atBlockBegin(alloc.getLoc(), produce.getBody()), alloc);
}

} // namespace

LogicalResult unpackBuffers(tile::ProgramOp program, const PassContext& /*context*/) {
  if (program.walk([](Operation* op) { return WalkResult(expandTileOp(op)); }).wasInterrupted())
    return failure();

  Facts facts;
  llvm::SetVector<Value> partlyWritten;
  for (const tile::Access& access : tile::accessesWithin(program)) {
    if (!isa<tile::LoadOp, tile::StoreOp>(access.op) || !becomesBytes(Place(access.buffer).buffer.getType()))
      continue;
    nameField(access, facts);
    if (access.writes() && Place(access.buffer).alloc())
      partlyWritten.insert(tile::rootOf(access.buffer));
  }
  program.walk([](Operation* op) {
    auto buffer =
        op->getNumResults() == 1 ? dyn_cast<TypedValue<tile::BufferType>>(op->getResult(0)) : nullptr;
    if (isa<tile::SliceOp>(op) && op->use_empty())
      op->erase();
    else if (buffer && tile::isPacked(buffer.getType().getElementType()))
      retype(buffer);
  });
  for (const Value buffer : partlyWritten)
    initialize(Place(buffer).alloc());
  return success();
}

} // namespace tlc
