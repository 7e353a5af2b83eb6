// Gives the grid one dimension, which has no limit worth the name, and orders its blocks in panels. A kernel
// with a producer also becomes persistent: each block strides over the tiles, so that the next tile's loads
// overlap this one's stores.
#include "passes/Passes.h"
#include "passes/analysis/Facts.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/Rings.h"
#include "passes/roles/LongBlocksFirst.h"
#include "passes/schedule/Labels.h"
#include "passes/support/Build.h"

using namespace mlir;

namespace tlc {
namespace {

Values coordinatesOf(Builder& builder, tile::KernelOp kernel, ValueRange grid, Index block) {
  Values coordinates;
  if (kernel.getPanel() && grid.size() >= 2) {
    // Blocks run across a panel first, then along it. The last panel may be thinner.
    const size_t across = kernel.getColumnPanels() ? 0 : 1;
    const int64_t thickness = llvm::divideCeilSigned(
        kernel.getPanelAttr().getInt(), kernel.getCluster() ? (*kernel.getCluster())[across] : 1);
    const Index length(builder, grid[1 - across]);
    const Index breadth(builder, grid[across]);
    const Index inPlane = grid.size() == 2 ? block : block % (length * breadth);
    const Index first = inPlane / (length * thickness) * thickness;
    const Index inPanel = inPlane % (length * thickness);
    // Either divisor is known before the launch, which spares each tile a division of some 150 cycles.
    const Index last = (breadth - 1).max(0) % thickness + 1;
    const auto byOwnThickness = [&](Index byFull, Index byLast) {
      return Index(builder,
                   builder.createOrFold<arith::SelectOp>(first + thickness < breadth, byFull, byLast));
    };
    // The bounds change nothing, but let masks be proved needless.
    coordinates.resize(2);
    coordinates[across] =
        (first + byOwnThickness(inPanel % thickness, inPanel % last)).min(breadth - 1).max(0);
    coordinates[1 - across] = byOwnThickness(inPanel / thickness, inPanel / last).min(length - 1).max(0);
    block = block / (length * breadth);
  }
  for (const Value extent : grid.drop_front(coordinates.size())) {
    coordinates.push_back(coordinates.size() + 1 == grid.size() ? block : block % extent);
    block = block / extent;
  }
  return coordinates;
}

/// Clusters take the place of blocks in the order, and the blocks of one are consecutive, x fastest.
Values clusteredCoordinatesOf(Builder& builder, tile::KernelOp kernel, ValueRange clusters, Index block) {
  const ArrayRef<int64_t> cluster = *kernel.getCluster();
  Values coordinates = coordinatesOf(builder, kernel, clusters, block / ShapedType::getNumElements(cluster));
  for (auto [coordinate, count] : llvm::zip_equal(coordinates, cluster)) {
    coordinate = Index(builder, coordinate) * count + block % count;
    block = block / count;
  }
  return coordinates;
}

/// A block that only fills up its cluster repeats its neighbour's work for the sake of the shared loads, and
/// leaves no trace.
void maskEffects(tile::KernelOp kernel, Value isInGrid) {
  kernel.walk([&](Operation* op) {
    const auto writesTensor = [](const tile::Access& access) {
      return access.writes() && Place(access.buffer).tensor();
    };
    if (!isa<tile::PrintOp, tile::AssertOp>(op) &&
        !(isa<tile::AccessInterface>(op) && llvm::any_of(tile::accessesWithin(op), writesTensor)))
      return;
    auto store = dyn_cast<tile::CopyOp>(op);
    if (!store)
      return guard(op, isInGrid);
    // A TMA store still closes its group, which the waits count.
    Builder builder = builderAt(op);
    Values bounds = store.getBounds();
    if (bounds.empty())
      for (const int64_t extent : Place(store.getSource()).shape())
        bounds.push_back(Index(builder, extent));
    bounds.front() = arith::SelectOp::create(builder, isInGrid, bounds.front(), Index(builder, 0));
    store.getBoundsMutable().assign(bounds);
  });
}

/// Makes a kernel with a producer persistent, or says in a remark why not.
bool choosePersistence(tile::KernelOp kernel) {
  if (kernel.getOps<tile::RingOp>().empty())
    return false;
  InFlightDiagnostic remark = emitRemark(kernel.getLoc());
  if (!kernel.getOps<tile::RoleOp>().empty())
    remark << "is not persistent: its roles are written by hand; loop over tiles in each role";
  else if (kernel.getCooperative())
    remark << "is not persistent: its blocks wait for each other in T.cluster_reduce";
  // The hardware starts each block on the first free multiprocessor, which evens out their lengths.
  else if (!blocksLoadInStep(kernel, kernel.getBody()->getArguments()))
    remark << "is not persistent: its trip counts differ from block to block";
  else if (kernel.getCluster() && ShapedType::getNumElements(*kernel.getCluster()) > 2)
    remark << "is not persistent: clusters of more than 2 blocks may not fill every multiprocessor";
  else if (kernel->hasAttr(label::kOneTile))
    remark << "is not persistent: it gains more from a stage, which fits only if other buffers lie over its "
              "finished rings";
  else
    kernel.setPersistent(true);
  if (kernel.getPersistent())
    remark << "is persistent: each block works through several tiles";
  return kernel.getPersistent();
}

/// Rings and what drains in the background carry on from one tile to the next.
bool outlivesTile(Operation& op) {
  auto alloc = dyn_cast<tile::AllocOp>(op);
  return isa<tile::RingOp>(op) || (alloc && llvm::any_of(alloc->getUsers(), [](Operation* user) {
                                     auto copy = dyn_cast<tile::CopyOp>(user);
                                     return isa<tile::ReleaseOp>(user) ||
                                            (copy && copy.getKind() == tile::CopyKind::Bulk);
                                   }));
}

} // namespace

LogicalResult linearizeGrid(tile::KernelOp kernel, const PassContext& context) {
  const bool isPersistent = choosePersistence(kernel);
  if (!isPersistent)
    startLongBlocksFirst(kernel, context.target);
  Builder builder = builderAt(kernel);
  const SmallVector<int64_t> cluster = kernel.getCluster() ? llvm::to_vector(*kernel.getCluster())
                                                           : SmallVector<int64_t>(kernel.getGrid().size(), 1);
  Values grid; // In clusters.
  Index count(builder, ShapedType::getNumElements(cluster));
  for (auto [extent, size] : llvm::zip_equal(kernel.getGrid(), cluster)) {
    grid.push_back((Index(builder, extent).max(0) + (size - 1)) / size);
    count = count * grid.back();
  }

  Block* body = kernel.getBody();
  Value block = body->addArgument(builder.getIndexType(), kernel.getLoc());
  builder.setInsertionPointToStart(body);
  if (isPersistent) {
    const SmallVector<Operation*> statements = llvm::to_vector(llvm::make_pointer_range(*body));
    const Value stride = tile::BlockCountOp::create(builder);
    auto tiles = scf::ForOp::create(builder, block, count, stride);
    for (Operation* op : statements)
      op->moveBefore(outlivesTile(*op) ? stride.getDefiningOp() : tiles.getBody()->getTerminator());
    block = named(tiles.getInductionVar(), "tile");
    builder.setInsertionPointToStart(tiles.getBody());
  }

  Values coordinates = kernel.getCluster() ? clusteredCoordinatesOf(builder, kernel, grid, {builder, block})
                                           : coordinatesOf(builder, kernel, grid, {builder, block});
  Value isInGrid = boolean(builder, true);
  for (auto [coordinate, extent, size] : llvm::zip_equal(coordinates, kernel.getGrid(), cluster))
    if (!Facts().of(extent).isMultipleOf(size)) {
      isInGrid = both(builder, isInGrid, Index(builder, coordinate) < extent);
      coordinate = Index(builder, coordinate).min(Index(builder, extent) - 1).max(0);
    }
  if (!matchPattern(isInGrid, m_One()))
    maskEffects(kernel, isInGrid);
  for (auto [index, coordinate] : llvm::zip(body->getArguments(), coordinates)) {
    auto name = dyn_cast<NameLoc>(index.getLoc());
    index.replaceAllUsesWith(name ? named(coordinate, name.getName()) : coordinate);
  }
  body->eraseArguments(0, grid.size());
  kernel.getGridMutable().assign(Value(count));
  if (kernel.getCluster())
    kernel.setCluster(ArrayRef{ShapedType::getNumElements(cluster)});
  kernel.removePanelAttr();
  kernel.setColumnPanels(false);
  return success();
}

} // namespace tlc
