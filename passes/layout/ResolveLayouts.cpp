// Gives each parallel loop the layout that costs least. A fragment whose elements then lie in other threads
// than those that use them is converted around the statement, so layouts never change a result.
#include "passes/Passes.h"
#include "passes/analysis/Coalescing.h"
#include "passes/analysis/FragmentUses.h"
#include "passes/analysis/Uniformity.h"
#include "passes/layout/Conversion.h"
#include "passes/layout/HoistLoads.h"
#include "passes/schedule/Labels.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

llvm::SetVector<Operation*> mismatchedFragments(const TileLoop& loop, const tile::Layout& layout) {
  llvm::SetVector<Operation*> mismatched;
  for (const FragmentUse& use : loop.uses)
    if (!use.fits(layout))
      mismatched.insert(use.fragment);
  return mismatched;
}

/// Replicas keep their fragments alike by repeating the iteration, with its effects on memory left to the
/// first. That fails if an iteration learns something from memory that it also changes.
bool toleratesReplicas(const TileLoop& loop) {
  if (llvm::all_of(loop.uses, [](const FragmentUse& use) { return use.effect == tile::Effect::Read; }))
    return true;
  return llvm::none_of(accessesByRoot(loop.op), [](const auto& entry) {
    const auto& [root, accesses] = entry;
    return Place(root).isMemory() && anyWrites(accesses) &&
           (mayOverlap(root) ||
            llvm::any_of(accesses, [](const tile::Access& access) { return !access.op->use_empty(); }));
  });
}

int64_t costOf(const TileLoop& loop, const tile::Layout& layout, const Target& target) {
  // A load that runs ahead must not be waited for by a conversion.
  if (llvm::any_of(loop.uses, [&](const FragmentUse& use) {
        return use.effect != tile::Effect::Read && use.fragment->hasAttr(label::kPrefetched) &&
               !use.fits(layout);
      }))
    return INT64_MAX;
  int64_t cost = layout.registerCount();
  for (Operation* fragment : mismatchedFragments(loop, layout))
    cost += Conversion(loop, layout, cast<tile::AllocOp>(fragment), target).cost;
  return cost;
}

void resolve(tile::ParallelOp parallel, const Target& target) {
  Facts facts;
  const TileLoop loop = *TileLoop::of(parallel, facts);
  tile::Layout best = coalescedLayout(parallel, loop.extents, facts);
  int64_t bestCost = costOf(loop, best, target);
  SmallVector<tile::Layout> tried;
  for (const FragmentUse& use : loop.uses) {
    const std::optional<tile::Layout> layout = use.loopLayout(loop.extents);
    if (!layout || llvm::is_contained(tried, *layout))
      continue;
    tried.push_back(*layout);
    const int64_t cost = costOf(loop, *layout, target);
    // A fragment that is staged becomes memory, which the loop may then both read and write.
    const bool stagesWrites = llvm::any_of(loop.uses, [&](const FragmentUse& other) {
      return other.effect != tile::Effect::Read && !other.fits(*layout);
    });
    if (cost < bestCost && (!layout->hasReplicas() || (toleratesReplicas(loop) && !stagesWrites)))
      std::tie(best, bestCost) = std::tie(*layout, cost);
  }
  parallel.setLayoutAttr(tile::LayoutAttr::get(parallel.getContext(), best));
  llvm::SetVector<Operation*> fragments;
  for (const FragmentUse& use : loop.uses)
    fragments.insert(use.fragment);
  const bool needsMemory = best.hasReplicas() && !toleratesReplicas(loop); // Rank 0 has no other layout.
  for (Operation* fragment : fragments)
    if (needsMemory)
      stage(cast<tile::AllocOp>(fragment), parallel, parallel, target,
            "one thread runs this loop, and all hold its elements");
    else
      Conversion(loop, best, cast<tile::AllocOp>(fragment), target).apply(target);
}

bool isScalarStatement(const tile::Access& access) {
  return isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(access.op) &&
         !access.op->getParentOfType<tile::ParallelOp>();
}

/// Outside parallel loops, only a fragment that is whole in every thread can be used in place.
void resolveScalarAccesses(tile::AllocOp fragment, ArrayRef<tile::Access> accesses, const Uniformity& threads,
                           const Target& target) {
  const bool isWhole =
      llvm::all_of(Place(fragment).layout().threads, std::mem_fn(&tile::Digit::isReplicated));
  DenseSet<Operation*> holdsTileAccess = {fragment->getParentOp()};
  for (const tile::Access& access : accesses)
    if (!isScalarStatement(access))
      for (Operation* op = access.op; holdsTileAccess.insert(op).second;)
        op = op->getParentOp();

  // Neighbouring statements share one trip through shared memory.
  struct Run {
    Operation* first = nullptr;
    Operation* last = nullptr;
    bool fits = true;
  };
  SmallVector<Run> runs(1);
  for (const tile::Access& access : accesses) {
    if (!isScalarStatement(access)) {
      runs.emplace_back();
      continue;
    }
    Operation* statement = access.op;
    while (!holdsTileAccess.contains(statement->getParentOp()) &&
           !isa<tile::RoleOp, tile::GroupOp>(statement->getParentOp()))
      statement = statement->getParentOp();
    if (!runs.back().first || runs.back().first->getBlock() != statement->getBlock())
      runs.push_back({statement});
    runs.back().last = statement;
    runs.back().fits &= isWhole && (access.effect == tile::Effect::Read ||
                                    (access.effect == tile::Effect::Write && threads.isUniform(access.op)));
  }
  for (const Run& run : runs)
    if (!run.fits)
      stage(fragment, run.first, run.last, target,
            "single elements of it are used outside a T.Parallel loop");
}

} // namespace

LogicalResult resolveLayouts(tile::KernelOp kernel, const PassContext& context) {
  const Uniformity threads = Uniformity::onThread(kernel);
  SmallVector<tile::ParallelOp> loops;
  kernel.walk([&](tile::ParallelOp loop) { loops.push_back(loop); });
  for (const auto& [root, accesses] : accessesByRoot(kernel)) {
    if (Place(root).space() != tile::Space::Fragment)
      continue;
    tile::AllocOp fragment = Place(root).alloc();
    if (Operation* control = threads.divergenceAround(fragment))
      fragment->moveBefore(control);
    resolveScalarAccesses(fragment, accesses, threads, context.target);
  }
  for (const tile::ParallelOp loop : loops)
    resolve(loop, context.target);
  hoistLoads(kernel, context.target);
  return success();
}

} // namespace tlc
