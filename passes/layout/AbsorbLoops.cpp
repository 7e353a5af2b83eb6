// Makes a serial loop whose iterations are independent an axis of the parallel loop around it, or inside it.
// Threads that each walk a row of their own touch memory far apart, and a short row alone leaves most idle.
//
//     parallel i: for j: B[i, j] = A[i, j]      ->      parallel i, j: B[i, j] = A[i, j]
//     for i: parallel j: B[i, j] = A[i, j]
#include "dialects/tile/Scalars.h"
#include "passes/Passes.h"
#include "passes/analysis/Neighbours.h"
#include "passes/analysis/RowWalk.h"
#include "passes/analysis/Uniformity.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

/// 0 unless the loop counts from 0 to a constant, and has no pipeline or value to carry.
int64_t tripsOf(scf::ForOp loop) {
  const bool isPlain = isZeroInteger(loop.getLowerBound()) && isOneInteger(loop.getStep()) &&
                       loop.getInductionVar().getType().isIndex() && loop.getNumResults() == 0 &&
                       !loop->hasAttr(tile::kStagesAttribute);
  return isPlain ? getConstantIntValue(loop.getUpperBound()).value_or(0) : 0;
}

/// Whether no two trips of the loop store to one element.
bool movesWith(const tile::Access& store, scf::ForOp loop) {
  const auto staysPut = [&](const auto& term) { return !isInside(loop, term.first); };
  return llvm::any_of(store.indices, [&](Value index) {
    LinearForm place(index);
    return place.take(loop.getInductionVar()) != 0 && llvm::all_of(place.terms, staysPut);
  });
}

/// Whether the trips of `loop` may run in any order and in any thread, each with all the rest of `nest`.
bool areIndependent(scf::ForOp loop, Operation* nest, tile::ParallelOp parallel) {
  if (holds(nest, [&](Operation* op) {
        return op != loop && op != parallel && !isArithmetic(op) &&
               !isa<tile::LoadOp, tile::StoreOp, scf::IfOp>(op);
      }))
    return false;
  const SmallVector<tile::Access> accesses = tile::accessesWithin(nest);
  return llvm::all_of(accesses, [&](const tile::Access& access) {
    const Place place(access.buffer);
    const auto keepsToItself = [&](const tile::Access& other) {
      return memoryOf(other.buffer) != memoryOf(access.buffer) || distance(access, other) == 0;
    };
    if (!access.writes())
      return place.space() != tile::Space::Local;
    return place.space() != tile::Space::Local && !tile::isPacked(place.elementType()) &&
           !isInside(nest, access.buffer) && loop->isAncestor(access.op) && parallel->isAncestor(access.op) &&
           movesWith(access, loop) && llvm::all_of(accesses, keepsToItself);
  });
}

/// A fragment that is the same in every trip would have to be in all the threads that share the trips.
bool suitsFragments(scf::ForOp loop, Operation* nest) {
  const Uniformity trips = Uniformity::onIteration(loop, loop.getInductionVar());
  const auto fragments = llvm::filter_to_vector(tile::accessesWithin(nest), [](const tile::Access& access) {
    return Place(access.buffer).space() == tile::Space::Fragment;
  });
  return fragments.empty() ||
         llvm::any_of(fragments, [&](const tile::Access& access) { return trips.anyVaries(access.indices); });
}

bool canSpread(scf::ForOp loop, Operation* nest, tile::ParallelOp parallel) {
  if (parallel.getLayout() || !areIndependent(loop, nest, parallel) || !suitsFragments(loop, nest))
    return false;
  const Uniformity threads = Uniformity::onThread(nest->getParentOfType<tile::KernelOp>());
  return !threads.anyVaries(inputsOf(nest)) && !holds(nest, llvm::IsaPred<tile::ThreadIdOp>);
}

/// A row of one vector gains only by filling shared memory, which cp.async can then do.
bool walksRows(scf::ForOp loop) {
  int64_t tensorBytes = 0;
  bool fillsShared = false;
  for (const tile::Access& access : tile::accessesWithin(loop)) {
    if (!runsAlong(access, loop.getInductionVar()))
      continue;
    const Place place(access.buffer);
    tensorBytes = std::max(tensorBytes, place.tensor() ? tripsOf(loop) * place.elementBytes() : 0);
    fillsShared |= access.writes() && place.space() == tile::Space::Shared;
  }
  return tensorBytes > (fillsShared ? 0 : kVectorBytes);
}

/// Whether it gives no thread more than one run.
bool isShort(ArrayRef<int64_t> shape, scf::ForOp loop) {
  constexpr int64_t kUsualRun = 8;
  return ShapedType::getNumElements(shape) <= kUsualRun * tile::threadsAround(loop);
}

void addAxis(tile::ParallelOp parallel, unsigned axis, scf::ForOp loop) {
  SmallVector<int64_t> extents(parallel.getExtents());
  extents.insert(extents.begin() + axis, tripsOf(loop));
  parallel.setExtents(extents);
  Value counter = loop.getInductionVar();
  counter.replaceAllUsesWith(parallel.getBody()->insertArgument(axis, counter.getType(), counter.getLoc()));
  Block& body = *loop.getBody();
  loop->getBlock()->getOperations().splice(loop->getIterator(), body.getOperations(), body.begin(),
                                           std::prev(body.end()));
  emitRemark(loop.getLoc()) << "is spread over the threads, since its iterations are independent";
  loop.erase();
}

/// Whether it could.
bool absorbOuter(scf::ForOp loop, tile::ParallelOp parallel) {
  if (!isShort(parallel.getExtents(), loop) || !canSpread(loop, loop, parallel))
    return false;
  // The rest of the body depends on the new axis. None of it writes.
  Block &outer = *loop.getBody(), &inner = *parallel.getBody();
  parallel->moveBefore(outer.getTerminator());
  inner.getOperations().splice(inner.begin(), outer.getOperations(), outer.begin(), parallel->getIterator());
  addAxis(parallel, 0, loop);
  return true;
}

/// A loop that copies a row in each trip counts too.
void absorbAroundCopy(scf::ForOp loop, tile::CopyOp copy) {
  const Place source(copy.getSource());
  if (copy.getKind() || source.windows() || !isShort(source.shape(), loop))
    return;
  Builder builder = builderAt(copy);
  tile::ParallelOp parallel =
      parallelLoop(builder, source.shape(), [&](ValueRange at) { copyElement(builder, copy, at); });
  copy->remove();
  if (absorbOuter(loop, parallel)) {
    copy->destroy();
    return eraseDeadCode(parallel); // The copy's slices.
  }
  OpBuilder(parallel).insert(copy);
  parallel.erase();
}

} // namespace

LogicalResult absorbLoops(tile::KernelOp kernel, const PassContext& /*context*/) {
  SmallVector<scf::ForOp> loops;
  kernel.walk([&](scf::ForOp loop) {
    if (tripsOf(loop) > 1)
      loops.push_back(loop);
  });
  for (scf::ForOp loop : loops) {
    const auto statements = llvm::filter_to_vector(llvm::make_pointer_range(*loop.getBody()),
                                                   llvm::IsaPred<tile::ParallelOp, tile::CopyOp>);
    if (auto parallel = loop->getParentOfType<tile::ParallelOp>()) {
      if (walksRows(loop) && canSpread(loop, parallel, parallel))
        addAxis(parallel, parallel.getExtents().size(), loop);
    } else if (statements.size() == 1) {
      if (auto copy = dyn_cast<tile::CopyOp>(statements[0]))
        absorbAroundCopy(loop, copy);
      else
        absorbOuter(loop, cast<tile::ParallelOp>(statements[0]));
    }
  }
  return success();
}

} // namespace tlc
