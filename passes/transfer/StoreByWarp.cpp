// Lets each wave send its own rows of a result out by TMA, so that no wave waits for another between tiles.
#include "dialects/tile/SharedLayout.h"
#include "passes/Passes.h"
#include "passes/analysis/Groups.h"
#include "passes/analysis/Stores.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

/// What a wave writes with one stmatrix.
constexpr int64_t kWarpRows = 16;

/// Whether each wave writes 16 rows of the buffer, or whole atoms of them: the waves go down the rows first.
bool writesOwnRows(tile::CopyOp copy) {
  const Place source(copy.getSource()), destination(copy.getDestination());
  if (Facts facts; !isMatrix(source, facts) || tile::SharedLayout(destination.alloc()).isPlain())
    return false;
  ArrayRef<tile::Digit> waves = ArrayRef(source.layout().threads).drop_front(2);
  if (!waves.empty() && waves.back().dimension == 1 &&
      waves.back().extent * waves.back().stride == source.shape()[1] &&
      waves.back().stride % tile::SharedLayout(destination.alloc()).atomColumns() == 0)
    waves = waves.drop_back();
  int64_t rows = kWarpRows;
  for (const tile::Digit& digit : waves) {
    if (digit.dimension != 0 || digit.stride != rows)
      return false;
    rows *= digit.extent;
  }
  return rows == source.shape()[0];
}

bool isStoredByWarp(ArrayRef<tile::Access> accesses) {
  return llvm::all_of(accesses, [&](const tile::Access& access) {
    auto copy = dyn_cast<tile::CopyOp>(access.op);
    return copy && teamAround(copy) == teamAround(accesses.front().op) &&
           access.buffer.getDefiningOp<tile::AllocOp>() &&
           (access.writes() ? writesOwnRows(copy) : copy.getKind() == tile::CopyKind::Bulk);
  });
}

} // namespace

LogicalResult storeByWarp(tile::KernelOp kernel, const PassContext& /*context*/) {
  SmallVector<tile::CopyOp> stores;
  kernel.walk([&](tile::CopyOp copy) {
    if (copy.getKind() == tile::CopyKind::Bulk && Place(copy.getDestination()).tensor())
      stores.push_back(copy);
  });
  // A wait counts the stores of its own thread, so the same threads must start them all.
  const AccessesByRoot accesses = accessesByRoot(kernel);
  if (!llvm::all_of(stores, [&](tile::CopyOp store) {
        const SmallVector<tile::Access> uses = accesses.lookup(tile::rootOf(store.getSource()));
        return isStoredByWarp(uses) && anyWrites(uses);
      }))
    return success();
  for (tile::CopyOp store : stores) {
    Place(store.getSource()).alloc().setWarpRows(kWarpRows);
    emitRemark(store.getLoc()) << "each warp stores its own rows";
  }
  return success();
}

} // namespace tlc
