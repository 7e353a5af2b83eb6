#include "passes/analysis/Vectors.h"

#include "passes/analysis/Runs.h"
#include "passes/analysis/StagedBuffers.h"

#include <numeric>

using namespace mlir;

namespace tlc {
namespace {

int64_t widthOf(const tile::Access& access, Operation* loop, int64_t run, Runs& runs, Facts& facts) {
  if (access.effect == tile::Effect::Atomic || access.indices.empty())
    return 1;
  // The vector is built before the loop, where the sizes of a view from inside it do not exist.
  if (auto view = access.buffer.getDefiningOp<tile::ViewOp>();
      view && llvm::any_of(view.getSizes(), [&](Value size) {
        return loop->isAncestor(size.getParentBlock()->getParentOp());
      }))
    return 1;
  Values needed(access.indices.drop_back());
  for (Operation* parent = access.op->getParentOp(); parent != loop; parent = parent->getParentOp()) {
    auto branch = dyn_cast<scf::IfOp>(parent);
    if (!branch)
      return 1;
    needed.push_back(branch.getCondition());
  }
  int64_t width = std::gcd(run, widestRun(access, facts));
  for (const Value value : needed)
    width = std::gcd(width, runs.constancy(value));
  width = std::gcd(width, runs.contiguity(LinearForm(access.indices.back())));
  needed.push_back(access.indices.back());
  const bool splitsByte = width * access.fieldBits % 8 != 0;
  return !splitsByte &&
                 llvm::all_of(computationOf(needed, loop), [&](Operation* op) { return runs.canRepeat(op); })
             ? width
             : 1;
}

/// A serial loop's iterations may depend on each other, unless what it writes is touched in one place only.
bool keepsItsOrder(const tile::Access& access, ArrayRef<tile::Access> all) {
  return llvm::any_of(all, [&](const tile::Access& other) {
    return other.op != access.op && memoryOf(other.buffer) == memoryOf(access.buffer) &&
           (other.writes() || access.writes());
  });
}

} // namespace

int64_t widestRun(const tile::Access& access, Facts& facts) {
  const Place place(access.buffer);
  if (access.fieldBits == 0)
    return place.vectorWidth(facts);
  return place.isMemory() && 8 % access.fieldBits == 0 ? place.vectorWidth(facts) * 8 / access.fieldBits : 1;
}

tile::Layout coalescedLayout(Operation* op, ArrayRef<int64_t> extents, Facts& facts) {
  const int64_t threads = tile::threadsAround(op);
  auto parallel = dyn_cast<tile::ParallelOp>(op);
  int64_t run = 1;
  for (const tile::Access& access : tile::accessesWithin(op)) {
    const Place place(access.buffer);
    if (!parallel)
      run = std::max(run, place.rowVectorWidth(facts));
    else if (!access.indices.empty() && !extents.empty() && access.effect != tile::Effect::Atomic &&
             LinearForm(access.indices.back()).take(parallel.getBody()->getArguments().back()) == 1)
      // A word of packed elements is enough: they take far more room once they are decoded.
      run = std::max(run, std::gcd(std::gcd(widestRun(access, facts), extents.back()),
                                   llvm::isPowerOf2_32(access.fieldBits) ? 32 / access.fieldBits : 0));
  }
  while (run > 1 && run * threads > ShapedType::getNumElements(extents)) // Busy threads matter more.
    run /= 2;
  return tile::Layout::coalesced(extents, threads, run);
}

SmallVector<VectorAccess> findVectorAccesses(Operation* loop, int64_t run) {
  if (run == 1)
    return {};
  Runs runs(loop, loop->getRegion(0).getArguments().back());
  Facts facts;
  const SmallVector<tile::Access> accesses = tile::accessesWithin(loop);
  SmallVector<VectorAccess> vectors;
  DenseSet<Value> writtenBefore;
  for (const tile::Access& access : accesses) {
    const bool isBound = isa<tile::ParallelOp>(loop)
                             ? !access.writes() && writtenBefore.contains(memoryOf(access.buffer))
                             : !Place(access.buffer).isMemory() || keepsItsOrder(access, accesses);
    vectors.push_back({access, isBound ? 1 : widthOf(access, loop, run, runs, facts)});
    if (access.writes())
      writtenBefore.insert(memoryOf(access.buffer));
  }
  DenseSet<Value> usedInPlaceAfter;
  for (VectorAccess& vector : llvm::reverse(vectors)) {
    if (vector.access.writes() && usedInPlaceAfter.contains(memoryOf(vector.access.buffer)))
      vector.width = 1;
    if (vector.width == 1)
      usedInPlaceAfter.insert(memoryOf(vector.access.buffer));
  }
  llvm::erase_if(vectors, [](const VectorAccess& vector) { return vector.width == 1; });
  return vectors;
}

} // namespace tlc
