// Builds run-time loops.
#include "compiler/frontend/ir/Loops.h"

#include "compiler/frontend/ir/Analysis.h"
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Regions.h"
#include "compiler/frontend/ir/Scalars.h"

namespace tlc::frontend {
namespace {

/// The constant in `min(constant, x)`.
std::optional<Integer> ceilingOf(Value extent) {
  if (const auto constant = constantOf(extent))
    return constant;
  if (auto min = extent.as<Scalar>()->value.getDefiningOp<mlir::arith::MinSIOp>())
    for (const mlir::Value operand : min->getOperands())
      if (const auto constant = constantOf(indexScalar(operand)); constant && *constant <= limits::kListSize)
        return constant;
  return std::nullopt;
}

Value boundedIndex(Context& context, mlir::Value index, std::int64_t extent) {
  context.intervals[index] = {0, extent - 1};
  return indexScalar(index);
}

} // namespace

std::int64_t tileSize(llvm::ArrayRef<std::int64_t> extents) {
  Integer size = 1;
  for (const std::int64_t extent : extents) {
    size *= extent;
    if (size > limits::kTileSize)
      exceedLimit("tile size", limits::kTileSize, "elements, far more than shared memory or registers hold");
  }
  return static_cast<std::int64_t>(size);
}

SerialLoop enterSerial(Context& context, Value start, Value stop, Value step) {
  // Threads that all take as many steps can meet at barriers, wherever each starts.
  if (const auto span = dependsOnThread(context, start) ? constantDifference(start, stop) : std::nullopt) {
    const SerialLoop counted = enterSerial(context, 0, *span, step);
    return {counted.op, {add(context, start, counted.indices[0])}};
  }
  if (constantOf(step).value_or(0) <= 0) {
    // A known step counts by the positive distance, since ptxas miscompiles a bound that is negated twice.
    const Value trips =
        constantOf(step)
            ? divide(context, Division::Ceiling, subtract(context, start, stop), -*constantOf(step))
            : divide(context, Division::Ceiling, subtract(context, stop, start), step);
    const SerialLoop counted = enterSerial(context, 0, trips, 1);
    return {counted.op, {add(context, start, multiply(context, counted.indices[0], step))}};
  }
  auto loop = context.create<mlir::scf::ForOp>(toIndex(context, start), toIndex(context, stop),
                                               toIndex(context, step));
  const mlir::Value index = loop.getInductionVar();
  const std::optional<Integer> end = intervalOf(context, stop).highest;
  context.intervals[index] = {intervalOf(context, start).lowest, end ? std::optional(*end - 1) : end};
  if (dependsOnThread(context, start))
    context.dependsOnThread[index] = true;
  context.enter(loop.getBody());
  return {loop, {indexScalar(index)}};
}

SerialLoop enterPersistent(Context& context, const Loop& loop) {
  // A negative extent means no tiles, also when there are two of them.
  Values others = loop.extents;
  for (Value& extent : others)
    if (intervalOf(context, extent).lowest.value_or(-1) < 0)
      extent = maximum(context, extent, 0);
  const Value columns = others.back();
  others.pop_back();
  Value rows = 1;
  for (const Value extent : others)
    rows = multiply(context, rows, extent);
  SerialLoop tiles = enterSerial(context, loop.start, multiply(context, rows, columns), loop.step);

  // The last group may be narrower than the rest.
  const Value groupTiles = maximum(context, multiply(context, rows, loop.groupSize), 1);
  const Value firstColumn =
      multiply(context, floorDivide(context, tiles.indices[0], groupTiles), loop.groupSize);
  const Value width =
      constantOf(modulo(context, columns, loop.groupSize)) == 0
          ? loop.groupSize
          : maximum(context, minimum(context, subtract(context, columns, firstColumn), loop.groupSize), 1);
  const Value place = modulo(context, tiles.indices[0], groupTiles);
  tiles.indices = {add(context, firstColumn, modulo(context, place, width))};
  Value row = floorDivide(context, place, width);
  for (std::size_t i = others.size(); i-- > 0;) {
    const Value extent = maximum(context, others[i], 1);
    tiles.indices.insert(tiles.indices.begin(), i == 0 ? row : modulo(context, row, extent));
    row = floorDivide(context, row, extent);
  }
  return tiles;
}

Values enterSerialNest(Context& context, llvm::ArrayRef<Value> extents) {
  Integer count = 1;
  for (const Value extent : extents)
    count = std::min<Integer>(count * constantOf(extent).value_or(limits::kTileSize), limits::kTileSize);
  Values indices;
  for (const Value extent : extents) {
    const SerialLoop loop = enterSerial(context, 0, extent, 1);
    if (count > 0 && count <= tile::kMaxUnrolledElements)
      loop.op->setAttr(tile::kUnrollAttribute, context.builder.getUnitAttr());
    indices.push_back(loop.indices[0]);
  }
  return indices;
}

Values enterParallel(Context& context, llvm::ArrayRef<Value> extents) {
  if (llvm::any_of(extents, [](Value extent) { return ceilingOf(extent).value_or(1) <= 0; }))
    return enterSerialNest(context, extents);

  // An unbounded extent is covered in chunks. The innermost such chunk gives each thread a vector's worth.
  constexpr std::int64_t kIterationsPerThread = 8;
  llvm::SmallVector<std::int64_t> chunk;
  for (const Value extent : extents)
    chunk.push_back(static_cast<std::int64_t>(ceilingOf(extent).value_or(1)));
  const std::int64_t wanted =
      static_cast<std::int64_t>(context.within.kernel.getThreads()) * kIterationsPerThread;
  const std::int64_t fixedSize = tileSize(chunk);
  for (std::size_t i = extents.size(); i-- > 0;)
    if (!ceilingOf(extents[i])) {
      chunk[i] = llvm::divideCeilSigned(wanted, fixedSize);
      break;
    }
  Values indices;
  for (const auto [extent, step] : llvm::zip(extents, chunk))
    indices.push_back(ceilingOf(extent) ? 0 : enterSerial(context, 0, extent, step).indices[0]);

  context.within.parallel = context.create<tile::ParallelOp>(chunk);
  mlir::Block* body = context.within.parallel.getBody();
  context.enter(body);
  Value isInside = true;
  for (const auto [index, extent, size, argument] :
       llvm::zip(indices, extents, chunk, body->getArguments())) {
    index = add(context, index, boundedIndex(context, argument, size));
    if (!constantOf(extent))
      isInside = applyBinary(context, Operator::BitAnd, isInside,
                             applyBinary(context, Operator::Less, index, extent));
  }
  if (isRunTime(isInside))
    enterGuard(context, isInside);
  return indices;
}

std::optional<Values> extendParallel(Context& context, llvm::ArrayRef<Value> extents) {
  tile::ParallelOp parallel = context.within.parallel;
  mlir::Block* body = parallel.getBody();
  if (context.builder.getInsertionBlock() != body ||
      llvm::any_of(extents, [](Value extent) { return constantOf(extent).value_or(0) <= 0; }) ||
      !llvm::all_of(*body, [](mlir::Operation& op) { return mlir::isMemoryEffectFree(&op); }))
    return std::nullopt;
  llvm::SmallVector<std::int64_t> merged(parallel.getExtents());
  Values indices;
  for (const Value extent : extents) {
    merged.push_back(static_cast<std::int64_t>(*constantOf(extent)));
    const mlir::Value index = body->addArgument(context.builder.getIndexType(), context.location());
    indices.push_back(boundedIndex(context, index, merged.back()));
  }
  tileSize(merged);
  parallel.setExtents(merged);
  return indices;
}

} // namespace tlc::frontend
