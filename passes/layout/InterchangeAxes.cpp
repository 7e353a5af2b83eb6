// Neighbouring threads, and the elements of a vector, follow a parallel loop's last variable. Where another
// one runs along the rows of memory, that becomes the last.
//
//     parallel j, i: B[i, j] = A[i, j]      ->      parallel i, j: B[i, j] = A[i, j]
#include "passes/Passes.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/RowWalk.h"
#include "passes/analysis/Uniformity.h"

using namespace mlir;

namespace tlc {
namespace {

bool runsAlong(const tile::Access& access, Value variable) {
  return !access.indices.empty() && RowWalk(access.indices.back(), variable).step == 1;
}

/// Whether memory gains by it, and no buffer loses: a transposition is right for one side either way. A row
/// or a column that is broadcast has no say.
bool isBetterLast(tile::ParallelOp loop, Value variable) {
  const Value last = loop.getBody()->getArguments().back();
  const SmallVector<tile::Access> accesses = tile::accessesWithin(loop);
  const auto crosses = [&](Value along, Value across, auto counts) {
    return llvm::any_of(accesses, [&](const tile::Access& access) {
      return counts(Place(access.buffer)) && runsAlong(access, along) &&
             Uniformity::onIteration(loop, across).anyVaries(access.indices);
    });
  };
  return crosses(variable, last, std::mem_fn(&Place::isMemory)) &&
         !crosses(last, variable, [](const Place& place) { return place.space() != tile::Space::Local; });
}

void makeLast(tile::ParallelOp loop, BlockArgument variable) {
  const unsigned axis = variable.getArgNumber();
  SmallVector<int64_t> extents(loop.getExtents());
  std::rotate(extents.begin() + axis, extents.begin() + axis + 1, extents.end());
  loop.setExtents(extents);
  variable.replaceAllUsesWith(loop.getBody()->addArgument(variable.getType(), variable.getLoc()));
  loop.getBody()->eraseArgument(axis);
  emitRemark(loop.getLoc()) << "spreads neighbouring threads along its axis " << axis
                            << ", which runs along the rows in memory";
}

} // namespace

LogicalResult interchangeAxes(tile::KernelOp kernel, const PassContext& /*context*/) {
  kernel.walk([](tile::ParallelOp loop) {
    if (loop.getLayout() || loop.getExtents().empty())
      return;
    const auto others = loop.getBody()->getArguments().drop_back();
    if (const auto* better = llvm::find_if(others, [&](Value other) { return isBetterLast(loop, other); });
        better != others.end())
      makeLast(loop, *better);
  });
  return success();
}

} // namespace tlc
