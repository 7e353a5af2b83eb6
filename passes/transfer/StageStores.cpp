// Sends a matrix instruction's result to global memory through shared memory: each thread holds only two
// neighbours of it, and memory wants whole rows. With TMA the tile leaves in pieces, one being written while
// the other drains, so that it takes little room from the pipeline.
#include "passes/Passes.h"
#include "passes/analysis/Stores.h"
#include "passes/support/Build.h"

using namespace mlir;

namespace tlc {
namespace {

void stage(tile::CopyOp copy, bool staysInFlight) {
  const Place destination(copy.getDestination());
  Builder builder = builderAt(copy);
  stageInPieces(builder, copy.getSource(), destination, staysInFlight, [&](Value piece, int64_t firstColumn) {
    Values bounds = copy.getBounds();
    if (!bounds.empty())
      bounds.back() = Index(builder, bounds.back()) - firstColumn;
    tile::CopyOp::create(builder, piece,
                         boxOf(builder, destination.buffer, {0, firstColumn}, Place(piece).shape()), bounds,
                         copy.getCombineAttr());
  });
  copy.erase();
}

} // namespace

LogicalResult stageStores(tile::KernelOp kernel, const PassContext& context) {
  Facts facts;
  SmallVector<std::pair<tile::CopyOp, bool>> chosen;
  for (const auto& [root, accesses] : accessesByRoot(kernel)) {
    if (!Place(root).tensor())
      continue;
    const bool staysInFlight = context.target.hasBulkCopy && obstacleToBulkStores(accesses).empty();
    for (const tile::Access& access : accesses) {
      auto copy = dyn_cast<tile::CopyOp>(access.op);
      if (!copy || !access.writes())
        continue;
      const Place source(copy.getSource());
      const Place destination(copy.getDestination());
      if (!isMatrix(source, facts))
        continue;
      if (destination.rowVectorWidth(facts) * destination.elementBytes() < kVectorBytes)
        emitRemark(copy.getLoc()) << "stores straight from registers: the rows of `" << destination.name()
                                  << "` are not known to lie on 16-byte boundaries";
      else if (!hasRoomToStage(copy, source.layout(), source.shape(), destination))
        emitRemark(copy.getLoc())
            << "stores straight from registers: shared memory has no room to gather rows";
      else
        chosen.emplace_back(copy, staysInFlight);
    }
  }
  for (auto [copy, staysInFlight] : chosen)
    stage(copy, staysInFlight);
  return success();
}

} // namespace tlc
