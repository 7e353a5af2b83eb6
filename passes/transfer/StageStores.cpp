// Sends a matrix instruction's result to global memory through shared memory: each thread holds only two
// neighbours of it, and memory wants whole rows. With TMA the tile leaves in pieces, one being written while
// the other drains, so that it takes little room from the pipeline.
#include "passes/Passes.h"
#include "passes/analysis/StagedBuffers.h"
#include "passes/analysis/Stores.h"
#include "passes/support/Build.h"

using namespace mlir;

namespace tlc {
namespace {

/// Eight neighbours of this size, which four threads hold, fill a 32-byte sector of memory.
constexpr int64_t kSectorFillingBytes = 4;

void stage(tile::CopyOp copy, bool staysInFlight) {
  const Place destination(copy.getDestination());
  Builder builder = builderAt(copy);
  stageInPieces(
      builder, copy.getSource(), destination, staysInFlight, [&](Value piece, ArrayRef<int64_t> corner) {
        Values bounds = copy.getBounds();
        for (auto [bound, first] : llvm::zip(bounds, corner))
          bound = Index(builder, bound) - first;
        tile::CopyOp::create(builder, piece, boxOf(builder, destination.buffer, corner, Place(piece).shape()),
                             bounds, copy.getCombineAttr());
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
      if (!isMatrix(source, facts) && !isTransposedMatrix(source, facts))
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
  // Each width of element needs buffers of its own, and wide ones gain least from them.
  const auto bytesOf = [](tile::CopyOp copy) { return Place(copy.getDestination()).elementBytes(); };
  const bool hasNarrow =
      llvm::any_of(chosen, [&](const auto& store) { return bytesOf(store.first) < kSectorFillingBytes; });
  for (auto [copy, staysInFlight] : chosen) {
    if (hasNarrow && staysInFlight && bytesOf(copy) >= kSectorFillingBytes && !copy.getCombine() &&
        !pipelineAround(copy))
      emitRemark(copy.getLoc()) << "stores straight from registers, which fills whole sectors: shared memory "
                                   "is kept for narrower results";
    else
      stage(copy, staysInFlight);
  }
  return success();
}

} // namespace tlc
