// Settles what lives in registers. A fragment's views fold into its subscripts, or else it moves to shared
// memory; and a reduction's source moves into a fragment.
#include "passes/Passes.h"
#include "passes/analysis/Place.h"
#include "passes/layout/FoldViews.h"
#include "passes/prepare/Simplify.h"
#include "passes/support/Build.h"

using namespace mlir;

namespace tlc {
namespace {

void removeViews(tile::AllocOp fragment, const Target& target) {
  const std::string obstacle = obstacleToFolding(fragment, target);
  if (obstacle.empty()) {
    emitRemark(fragment.getLoc()) << "`" << fragment.getName() << "` stays in registers, with its views";
    return foldViews(fragment);
  }
  emitRemark(fragment.getLoc()) << "`" << fragment.getName() << "` lives in shared memory: " << obstacle;
  moveTo(fragment, tile::Space::Shared);
}

} // namespace

LogicalResult prepareFragments(tile::KernelOp kernel, const PassContext& context) {
  SmallVector<tile::AllocOp> viewed;
  kernel.walk([&](tile::AllocOp alloc) {
    if (alloc.getType().getSpace() == tile::Space::Fragment && isViewed(alloc))
      viewed.push_back(alloc);
  });
  for (const tile::AllocOp fragment : viewed)
    removeViews(fragment, context.target);
  if (!viewed.empty())
    simplifyArithmetic(kernel);
  kernel.walk([](tile::ReduceOp reduce) {
    const Place source(reduce.getSource());
    if (source.space() == tile::Space::Fragment && source.offsets.empty())
      return;
    Builder builder = builderAt(reduce);
    const Value loaded = allocate(builder, tile::Space::Fragment, source.shape(), source.elementType(),
                                  source.name() + "_loaded");
    tile::CopyOp::create(builder, source.buffer, loaded);
    reduce.getSourceMutable().assign(loaded);
  });
  return success();
}

} // namespace tlc
