// The words that move and reduce whole tiles.
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Overlap.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/library/Library.h"

namespace tlc::frontend {
namespace {

using tile::Space;

/// Whether one tile operation can stand for the loop over this box.
bool isWholeTile(Context& context, const Region& region) {
  const Values shape = shapeOf(region);
  return isStatic(shape) && !region.buffer->isMovedByElements && !isPerThread(context, region) &&
         !longAxesOf(region).empty() &&
         llvm::none_of(shape, [](Value extent) { return integerOf(extent) == 0; });
}

bool isBounded(const Values& bounds) { return llvm::any_of(bounds, isNumber); }

/// The bounds of a `tile.copy`. A point that lies past its slice's end leaves nothing to store.
llvm::SmallVector<mlir::Value> boundsOfCopy(Context& context, const Match& match, const Values& bounds) {
  if (!isBounded(bounds))
    return {};
  Values counts;
  for (const std::int64_t axis : match.destinationAxes)
    counts.push_back(isNumber(bounds[axis]) ? bounds[axis] : match.destination.axes[axis].extent);
  for (const auto [axis, bound] : llvm::enumerate(bounds))
    if (isNumber(bound) && !llvm::is_contained(match.destinationAxes, axis))
      counts[0] = choose(
          context, applyBinary(context, Operator::Greater, bound, 0), [&] { return counts[0]; },
          [] { return 0; });
  return llvm::map_to_vector(counts, [&](Value count) { return toIndex(context, count); });
}

void copyElements(Context& context, const Match& match) {
  transfer(context, match, [&](const Region& element, Scalar value) { store(context, element, value); });
}

Value copy(Call& call) {
  Context& context = call.context;
  context.requireKernel(call.name());
  const Region source = call.region("src"), destination = call.region("dst");
  if (isRunTime(call["src"]) && isElement(destination))
    store(context, destination, call["src"]);
  else
    copyRegion(context, source, destination);
  return {};
}

Value fill(Call& call) {
  Context& context = call.context;
  context.requireKernel(call.name());
  const Region region = call.region("buffer");
  const Scalar value = cast(context, call.get("value", 0), dtypeOf(*region.buffer));
  if (isWholeTile(context, region) && !isBounded(boundsOf(context, region)))
    context.create<tile::FillOp>(sliceOf(context, region, dimensionsOf(region)), value.value);
  else
    forEachElement(context, region, [&](const Region& element) {
      withinSlice(context, region, element, [&] { store(context, element, value); });
    });
  return {};
}

Value transpose(Call& call) {
  call.context.requireKernel(call.name());
  Match match{call.region("src"), call.region("dst")};
  match.sourceAxes = matrixAxes(call, "src", match.source);
  match.destinationAxes = matrixAxes(call, "dst", match.destination);
  std::swap(match.sourceAxes[0], match.sourceAxes[1]);
  const Values wanted = extentsOf(match.source, match.sourceAxes);
  // As in a copy, a tensor's slice of run-time length takes as much of a tile as fits.
  if (spaceOf(*match.destination.buffer) == tile::Space::Global && isStatic(wanted))
    for (const auto [axis, extent] : llvm::zip(match.destinationAxes, wanted))
      if (isRunTime(match.destination.axes[axis].extent))
        match.destination.axes[axis].extent = extent;
  const Values found = extentsOf(match.destination, match.destinationAxes);
  if (!areSameShape(wanted, found))
    fail("the transpose of {} has the shape {}, but {} has the shape {}",
         describeBuffer(*match.source.buffer), describeShape(wanted),
         describeBuffer(*match.destination.buffer), describeShape(found));
  copyElements(call.context, match);
  return {};
}

/// The destination with just the shape `wanted`, where it has that shape besides dimensions of size 1.
mlir::Value resultTile(Call& call, const Region& source, const Region& destination, const Values& wanted) {
  requireUnpacked(call, destination);
  Axes axes;
  bool fits = true;
  for (const auto [position, axis] : llvm::enumerate(destination.axes))
    if (axes.size() < wanted.size() && integerOf(axis.extent) == integerOf(wanted[axes.size()]))
      axes.push_back(static_cast<std::int64_t>(position));
    else
      fits &= integerOf(axis.extent) == 1;
  if (!fits || axes.size() != wanted.size())
    fail("{} of {} gives the shape {}, but {} has the shape {}", call.name(), describeBuffer(*source.buffer),
         describeShape(wanted.empty() ? Values{1} : wanted), describeBuffer(*destination.buffer),
         describeShape(shapeOf(destination)));
  return sliceOf(call.context, destination, axes);
}

constexpr std::array kReductions{"sum", "max", "min", "abssum", "absmax", "bitand", "bitor", "bitxor"};

Value reduceInThread(Call& call, tile::Reduction kind) {
  const Region source = call.region("src"), destination = call.region("dst");
  const std::int64_t dimension = dimensionArgument(call, source, -1);
  Values shape = shapeOf(source);
  shape.erase(shape.begin() + dimension);
  resultTile(call, source, destination, shape);
  return call.callWritten("folding", "reduce_in_thread",
                          {call.context.make(source), call.context.make(destination),
                           call.context.string(kReductions[static_cast<std::size_t>(kind)]), dimension,
                           call.flag("clear", true)});
}

Value reduce(Call& call, tile::Reduction kind) {
  if (isBetweenLocals(call))
    return reduceInThread(call, kind);
  const Region source = collectiveOperand(call, "src");
  const Region destination = collectiveOperand(call, "dst");
  if (kind >= tile::Reduction::And && isFloat(dtypeOf(*destination.buffer)))
    fail("{} takes integers, but {} holds {}", call.name(), describeBuffer(*destination.buffer),
         typeName(dtypeOf(*destination.buffer)));
  const std::int64_t dimension = dimensionArgument(call, source, -1);
  Values shape = shapeOf(source);
  shape.erase(shape.begin() + dimension);
  const mlir::Value from = sliceOf(call.context, source, dimensionsOf(source));
  call.context.create<tile::ReduceOp>(kind, from, resultTile(call, source, destination, shape), dimension,
                                      !call.flag("clear", true));
  return {};
}

Value clusterReduce(Call& call) {
  const Region region = collectiveOperand(call, "buffer");
  requireUnpacked(call, region);
  if (!call.context.within.kernel.getCluster())
    fail("{} needs T.Kernel(..., cluster=) to say which blocks take part", call.name());
  const tile::Reduction kind = reductionArgument(call);
  if (kind >= tile::Reduction::And && isFloat(dtypeOf(*region.buffer)))
    fail("this {} takes integers, but {} holds {}", call.name(), describeBuffer(*region.buffer),
         typeName(dtypeOf(*region.buffer)));
  call.context.create<tile::ClusterReduceOp>(kind, sliceOf(call.context, region, dimensionsOf(region)));
  return {};
}

Value cumsum(Call& call) {
  const Region source = collectiveOperand(call, "src");
  const mlir::Value from = sliceOf(call.context, source, dimensionsOf(source));
  if (!call.has("dst"))
    requireUnpacked(call, source);
  const mlir::Value to =
      call.has("dst") ? resultTile(call, source, collectiveOperand(call, "dst"), shapeOf(source)) : from;
  call.context.create<tile::ScanOp>(from, to, dimensionArgument(call, source, 0), call.flag("reverse"));
  return {};
}

} // namespace

void copyRegion(Context& context, const Region& source, const Region& destination) {
  const Match match = matchRegions(context, source, destination);
  const Values bounds = boundsOf(context, match.destination);
  // The passes copy packed tiles as bytes, which a bound may split.
  const bool isPacked =
      tile::isPacked(dtypeOf(*source.buffer)) || tile::isPacked(dtypeOf(*destination.buffer));
  if (!isWholeTile(context, match.source) || !isWholeTile(context, match.destination) ||
      !fitsInRegisters(context, match) || (isPacked && isBounded(bounds)))
    return copyElements(context, match);
  const mlir::Value from = sliceOf(context, match.source, match.sourceAxes);
  const mlir::Value to = sliceOf(context, match.destination, match.destinationAxes);
  context.create<tile::CopyOp>(from, to, boundsOfCopy(context, match, bounds));
}

bool isBetweenLocals(Call& call) {
  return spaceOf(*call.region("src").buffer) == Space::Local &&
         spaceOf(*call.region("dst").buffer) == Space::Local;
}

Region collectiveOperand(Call& call, std::string_view parameter, std::optional<Value> item) {
  Context& context = call.context;
  context.requireKernel(call.name());
  if (context.within.parallel)
    fail("{} is done by the whole block, so it cannot stand in T.Parallel; use T.serial for the loop around "
         "it",
         call.name());
  Region region = item ? toRegion(*item, call.describeArgument(parameter)) : call.region(parameter);
  const Space space = spaceOf(*region.buffer);
  if (space != Space::Shared && space != Space::Fragment)
    fail("{} must be a shared buffer or a fragment, not {}; T.copy it into one",
         call.describeArgument(parameter), describeBuffer(*region.buffer));
  if (isPerThread(context, region))
    fail("{} must be the same slice for all threads", call.describeArgument(parameter));
  for (const Value extent : shapeOf(region))
    if (toConstant(context, extent, "the size of " + call.describeArgument(parameter)) == 0)
      fail("{} is an empty slice", call.describeArgument(parameter));
  return region;
}

std::int64_t dimensionArgument(Call& call, const Region& source, std::int64_t otherwise) {
  const std::int64_t rank = std::ssize(dimensionsOf(source)), dimension = call.integer("dim", otherwise);
  if (dimension < -rank || dimension >= rank)
    fail("{} is {}, but {} has the shape {}", call.describeArgument("dim"), dimension,
         describeBuffer(*source.buffer), describeShape(shapeOf(source)));
  return dimension < 0 ? dimension + rank : dimension;
}

tile::Reduction reductionArgument(Call& call) {
  using enum tile::Reduction;
  constexpr std::array kKinds{Sum, Max, Min, And, Or, Xor};
  return kKinds[call.choice("op", {"sum", "max", "min", "bitand", "bitor", "bitxor"})];
}

void requireUnpacked(Call& call, const Region& result) {
  if (const mlir::Type type = dtypeOf(*result.buffer); tile::isPacked(type) || tile::isExponent(type))
    fail("{} cannot accumulate in {}, which holds the {} type {}; use a wider buffer, and T.copy from it",
         call.name(), describeBuffer(*result.buffer), tile::isPacked(type) ? "packed" : "scale",
         typeName(type));
}

Axes matrixAxes(Call& call, std::string_view parameter, const Region& region) {
  Axes axes = dimensionsOf(region);
  for (auto* axis = axes.begin(); axis != axes.end() && axes.size() > 2;)
    axis = integerOf(region.axes[*axis].extent) == 1 ? axes.erase(axis) : axis + 1;
  if (axes.size() != 2)
    fail("{} must have 2 dimensions, but {} gives the shape {}", call.describeArgument(parameter),
         describeBuffer(*region.buffer), describeShape(shapeOf(region)));
  return axes;
}

void addTileOperations(Library& library) {
  library.addWord("copy", "src dst", copy);
  library.addWord("fill", "buffer value", fill);
  library.addWord("clear", "buffer", fill);
  library.addWord("transpose", "src dst", transpose);
  for (const auto [position, name] : llvm::enumerate(kReductions))
    library.addWord(
        std::string("reduce_") + name, "src dst dim? clear?",
        [kind = static_cast<tile::Reduction>(position)](Call& call) { return reduce(call, kind); });
  library.addWord("cluster_reduce", "buffer op?", clusterReduce);
  library.addWord("cumsum", "src dst? dim? reverse?", cumsum);
}

} // namespace tlc::frontend
