#include "passes/support/Build.h"

#include "dialects/tile/Scalars.h"
#include "passes/analysis/Place.h"
#include "passes/support/Queries.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace tlc {
namespace {

Value rebuildOn(OpBuilder& builder, Value buffer, Value root, Value replacement) {
  if (buffer == root)
    return replacement;
  const Value source = rebuildOn(builder, buffer.getDefiningOp()->getOperand(0), root, replacement);
  Operation* clone = builder.clone(*buffer.getDefiningOp());
  clone->setOperand(0, source);
  return clone->getResult(0);
}

} // namespace

Value boolean(Builder& builder, bool value) {
  return arith::ConstantOp::create(builder, builder.getBoolAttr(value));
}

Value zeroOf(Builder& builder, Type type) {
  return arith::ConstantOp::create(builder, builder.getZeroAttr(type));
}

Value both(Builder& builder, Value first, Value second) {
  return builder.createOrFold<arith::AndIOp>(first, second);
}

Value bytesOf(Builder& builder, Value count, tile::BufferType packed) {
  return builder.createOrFold<arith::CeilDivSIOp>(Index(builder, count) * packed.getElementBits(),
                                                  Index(builder, 8));
}

Index rowMajor(Builder& builder, ArrayRef<int64_t> shape, ValueRange indices) {
  Index position(builder, 0);
  for (auto [size, index] : llvm::zip_equal(shape, indices))
    position = position * size + index;
  return position;
}

Value named(Value value, StringRef name) {
  if (!isa<NameLoc>(value.getLoc()) && !matchPattern(value, m_Constant()))
    value.setLoc(NameLoc::get(StringAttr::get(value.getContext(), name), value.getLoc()));
  return value;
}

void when(Builder& builder, Value condition, function_ref<void()> build) {
  if (matchPattern(condition, m_One()))
    return build();
  auto branch = scf::IfOp::create(builder, condition, /*withElseRegion=*/false);
  const OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToStart(branch.thenBlock());
  build();
}

Value orZero(Builder& builder, Value condition, Type type, function_ref<Value()> build) {
  if (matchPattern(condition, m_One()))
    return build();
  auto branch = scf::IfOp::create(builder, type, condition, /*withElseRegion=*/true);
  const OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(builder, build());
  builder.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(builder, zeroOf(builder, type));
  return branch.getResult(0);
}

void guard(Operation* op, Value condition) {
  Builder builder = builderAt(op);
  const bool yields = !op->use_empty();
  auto branch =
      scf::IfOp::create(builder, yields ? TypeRange(op->getResults()) : TypeRange(), condition, yields);
  op->moveBefore(branch.thenBlock(), branch.thenBlock()->begin());
  if (!yields)
    return;
  op->replaceAllUsesWith(branch);
  builder.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(builder, op->getResults());
  builder.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(
      builder, llvm::map_to_vector(op->getResultTypes(), [&](Type type) { return zeroOf(builder, type); }));
}

void repeat(Builder& builder, int64_t count, Unroll unroll, function_ref<void(Index)> build) {
  const Index zero(builder, 0);
  if (count == 1)
    return build(zero);
  const Index stop(builder, count);
  auto loop = scf::ForOp::create(builder, zero, stop, Index(builder, 1));
  if (unroll == Unroll::Yes)
    loop->setAttr(tile::kUnrollAttribute, builder.getUnitAttr());
  const OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToStart(loop.getBody());
  build(Index(builder, loop.getInductionVar()));
}

void serialLoops(Builder& builder, ArrayRef<int64_t> extents, Unroll unroll,
                 function_ref<void(ValueRange)> build) {
  if (extents.empty())
    return build({});
  serialLoops(builder, extents.drop_back(), unroll, [&](ValueRange outer) {
    repeat(builder, extents.back(), unroll, [&](Index inner) {
      Values indices(outer);
      indices.push_back(inner);
      build(indices);
    });
  });
}

tile::ParallelOp parallelLoop(Builder& builder, ArrayRef<int64_t> extents,
                              function_ref<void(ValueRange)> build) {
  auto loop = tile::ParallelOp::create(builder, extents);
  const OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToStart(loop.getBody());
  build(loop.getBody()->getArguments());
  return loop;
}

tile::AllocOp allocate(Builder& builder, tile::Space space, ArrayRef<int64_t> shape, Type elementType,
                       const Twine& name) {
  return tile::AllocOp::create(
      builder, tile::BufferType::get(builder.getContext(), shape, elementType, space), name.str());
}

Value boxOf(Builder& builder, Value buffer, ArrayRef<int64_t> corner, ArrayRef<int64_t> shape) {
  const Place place(buffer);
  if (shape == place.shape())
    return buffer;
  const Values offsets = llvm::map_to_vector(corner, [&](int64_t at) -> Value { return Index(builder, at); });
  return tile::SliceOp::create(builder, place.whole, place.indicesOf(builder, offsets), place.dimensions,
                               shape);
}

Value areBelow(Builder& builder, ValueRange indices, tile::CopyOp copy) {
  Value holds = boolean(builder, true);
  for (auto [index, bound, extent] : llvm::zip(indices, copy.getBounds(), Place(copy.getSource()).shape()))
    if (getConstantIntValue(bound) < extent)
      holds = both(builder, holds, Index(builder, index) < bound);
  return holds;
}

void copyElement(Builder& builder, tile::CopyOp copy, ValueRange indices) {
  const Place destination(copy.getDestination());
  const Value element = loadAs(builder, destination.elementType(), copy.getSource(), indices);
  when(builder, areBelow(builder, indices, copy), [&] {
    const Values at = destination.indicesOf(builder, indices);
    if (copy.getCombine())
      tile::AtomicOp::create(builder, element.getType(), *copy.getCombine(), tile::MemoryOrder::Relaxed,
                             element, destination.whole, at);
    else
      tile::StoreOp::create(builder, element, destination.whole, at);
  });
}

Value loadAs(Builder& builder, Type type, Value buffer, ValueRange indices) {
  const Place place(buffer);
  const Value value = tile::LoadOp::create(builder, place.whole, place.indicesOf(builder, indices));
  return tile::convertScalar(builder, builder.getLoc(), value, place.elementType(), type);
}

void storeFrom(Builder& builder, Type type, Value value, Value buffer, ValueRange indices) {
  const Place place(buffer);
  const Value converted = tile::convertScalar(builder, builder.getLoc(), value, type, place.elementType());
  tile::StoreOp::create(builder, converted, place.whole, place.indicesOf(builder, indices));
}

void unrollFully(scf::ForOp loop) {
  const int64_t start = *getConstantIntValue(loop.getLowerBound()),
                stop = *getConstantIntValue(loop.getUpperBound()),
                step = *getConstantIntValue(loop.getStep());
  Builder builder = builderAt(loop);
  for (int64_t position = start; position < stop; position += step) {
    IRMapping iteration;
    iteration.map(loop.getInductionVar(), Value(Index(builder, position)));
    for (Operation& op : loop.getBody()->without_terminator())
      builder.clone(op, iteration);
  }
  loop.erase();
}

void moveTo(Value buffer, tile::Space space) {
  const auto type = cast<tile::BufferType>(buffer.getType());
  buffer.setType(tile::BufferType::get(type.getContext(), type.getShape(), type.getElementType(), space));
  for (Operation* user : buffer.getUsers())
    if (isa<tile::SliceOp, tile::ViewOp>(user))
      moveTo(user->getResult(0), space);
}

bool hoistFrom(Operation* scope, ValueRange values) {
  const SmallVector<Operation*> steps = computationOf(values, scope);
  const auto changes = [&](Value value) { return isa<BlockArgument>(value) && isInside(scope, value); };
  if (llvm::any_of(values, changes) || llvm::any_of(steps, [&](Operation* op) {
        return !isArithmetic(op) || llvm::any_of(op->getOperands(), changes);
      }))
    return false;
  for (Operation* op : steps)
    op->moveBefore(scope);
  return true;
}

void eraseDeadCode(Operation* scope) {
  scope->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation* op) {
    const bool isPlain = isa<tile::LoadOp, tile::ParallelOp, scf::IfOp, scf::ForOp>(op) || isArithmetic(op);
    if (op != scope && isPlain && isOpTriviallyDead(op))
      op->erase();
  });
}

void redirect(Operation* op, Value root, Value replacement) {
  for (const tile::Access& access : tile::accessesWithin(op)) {
    if (tile::rootOf(access.buffer) != root || !llvm::is_contained(access.op->getOperands(), access.buffer))
      continue;
    OpBuilder builder(access.op);
    access.op->replaceUsesOfWith(access.buffer, rebuildOn(builder, access.buffer, root, replacement));
  }
}

} // namespace tlc
