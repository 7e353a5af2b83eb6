#include "passes/analysis/Coalescing.h"

#include "passes/analysis/Neighbours.h"
#include "passes/analysis/RowWalk.h"

#include <numeric>

using namespace mlir;

namespace tlc {
namespace {

/// Whether each store along a tensor's rows can be a vector of a run. Single elements that lie a run apart
/// from thread to thread are stored several times slower than neighbouring ones.
bool storesAreAligned(Operation* scope, int64_t run, Facts& facts) {
  const auto isAligned = [&](const tile::Access& access, int64_t width) {
    const Place place(access.buffer);
    return !access.writes() || !place.tensor() || access.fieldBits > 0 ||
           width >= std::min(run, kVectorBytes / place.elementBytes());
  };
  const auto check = [&](Operation* op) {
    if (isa<tile::CopyOp, tile::FillOp>(op))
      return llvm::all_of(tile::accessesWithin(op), [&](const tile::Access& access) {
        return !Place(access.buffer).endsLikeWhole(1) || isAligned(access, alignedWidth(access, facts));
      });
    if (auto loop = dyn_cast<tile::ParallelOp>(op); !loop || loop.getExtents().empty())
      return true;
    return llvm::all_of(groupsOf(op), [&](const VectorAccess& vector) {
      const ValueRange indices = vector.first().indices;
      return indices.empty() || RowWalk(indices.back(), variableOf(op)).step == 0 ||
             isAligned(vector.first(), alignedWidth(vector, variableOf(op), facts));
    });
  };
  return !scope->walk([&](Operation* op) { return WalkResult(success(check(op))); }).wasInterrupted();
}

} // namespace

tile::Layout coalescedLayout(Operation* op, ArrayRef<int64_t> extents, Facts& facts, bool keepColumns) {
  const int64_t threads = tile::threadsAround(op);
  const SmallVector<tile::Access> accesses = tile::accessesWithin(op);
  int64_t run = 1, checkedRun = 1;
  if (!isa<tile::ParallelOp>(op)) {
    for (const tile::Access& access : accesses) {
      run = std::max(run, Place(access.buffer).rowVectorWidth(facts));
      checkedRun = std::max(checkedRun, alignedWidth(access, facts));
    }
  } else if (!extents.empty()) {
    Runs runs(op, variableOf(op));
    for (const VectorAccess& vector : groupsOf(op)) {
      const tile::Access& access = vector.first();
      if (access.indices.empty())
        continue;
      const int64_t neighbours =
          runs.progression(LinearForm(access.indices.back()), vector.memberCount()).length;
      const auto spanOf = [&](int64_t width) { return width / std::gcd(width, vector.memberCount()); };
      // A word of packed elements is enough: they take far more room once they are decoded.
      const int64_t limit =
          llvm::isPowerOf2_32(access.fieldBits) ? 32 / access.fieldBits : widestAtomic(access);
      const int64_t span = std::gcd(spanOf(std::gcd(widestRun(access, facts), limit)), neighbours);
      run = std::max(run, std::gcd(span, extents.back()));
      if (Place(access.buffer).tensor())
        checkedRun = std::max(checkedRun, spanOf(alignedWidth(vector, variableOf(op), facts)));
    }
  }
  // A fragment takes this layout to the statements that store it.
  const bool usesFragments = llvm::any_of(accesses, [](const tile::Access& access) {
    return Place(access.buffer).space() == tile::Space::Fragment;
  });
  Operation* kernel = op->getParentOfType<tile::KernelOp>();
  if (checkedRun > run &&
      (extents.back() % checkedRun == 0 || extents.back() >= kFewestRunsInRaggedRow * checkedRun) &&
      storesAreAligned(usesFragments && kernel ? kernel : op, checkedRun, facts))
    run = checkedRun;
  while (run > 1 &&
         run * threads > ShapedType::getNumElements(extents)) // Idle threads cost more than short runs.
    run /= 2;
  return tile::Layout::coalesced(extents, threads, run, keepColumns);
}

} // namespace tlc
