// Gives each parallel loop a layout. A fragment whose elements then lie in other threads than those that use
// them passes through shared memory around the statement, so layouts never change a result.
#include "passes/Passes.h"
#include "passes/analysis/FragmentUses.h"
#include "passes/analysis/Uniformity.h"
#include "passes/analysis/Vectors.h"
#include "passes/support/Build.h"

using namespace mlir;

namespace tlc {
namespace {

/// In loop iterations of one thread.
constexpr int64_t kBarrierCost = 16;
constexpr int64_t kStagedElementCost = 4;

void transfer(Builder& builder, Value source, Value destination, const tile::Layout& layout) {
  const Place from(source);
  parallelLoop(builder, from.shape(),
               [&](ValueRange at) {
                 storeFrom(builder, from.elementType(), loadAs(builder, from.elementType(), source, at),
                           destination, at);
               })
      .setLayoutAttr(tile::LayoutAttr::get(builder.getContext(),
                                           tile::Layout::fromThreads(layout.threads, from.shape())));
}

bool overwrites(Operation* statement, const Place& fragment) {
  auto loop = dyn_cast<tile::ParallelOp>(statement);
  if (!loop || loop.getExtents() != fragment.shape())
    return false;
  const SmallVector<tile::Access> accesses = accessesByRoot(loop).lookup(fragment.root);
  return accesses.size() == 1 && accesses[0].effect == tile::Effect::Write &&
         accesses[0].op->getParentOp() == loop &&
         llvm::equal(accesses[0].indices, loop.getBody()->getArguments());
}

/// The statements from `first` to `last` use a copy of the fragment in shared memory.
void stage(tile::AllocOp fragment, Operation* first, Operation* last) {
  const Place place(fragment);
  Builder builder = builderAt(first);
  const Value copy =
      allocate(builder, tile::Space::Shared, place.shape(), place.elementType(), place.name() + "_shared");
  if (!overwrites(first, place))
    transfer(builder, fragment, copy, place.layout());
  bool isWritten = false;
  for (Operation& op : llvm::make_range(first->getIterator(), std::next(last->getIterator()))) {
    for (const tile::Access& access : tile::accessesWithin(&op))
      isWritten |= access.writes() && access.buffer == place.buffer;
    redirect(&op, fragment, copy);
  }
  builder.setInsertionPointAfter(last);
  if (isWritten)
    transfer(builder, copy, fragment, place.layout());
  emitRemark(first->getLoc()) << "`" << place.name()
                              << "` passes through shared memory: the threads that use its "
                              << "elements here are not those that hold them";
}

llvm::SetVector<Operation*> misfitsOf(const TileLoop& loop, const tile::Layout& layout) {
  llvm::SetVector<Operation*> misfits;
  for (const FragmentUse& use : loop.uses)
    if (!use.fits(layout))
      misfits.insert(use.fragment);
  return misfits;
}

/// Replicas keep their fragments alike by repeating the iteration, with its effects on memory left to the
/// first. That fails if an iteration learns something from memory that it also changes.
bool toleratesReplicas(const TileLoop& loop) {
  if (llvm::all_of(loop.uses, [](const FragmentUse& use) { return use.effect == tile::Effect::Read; }))
    return true;
  return llvm::none_of(accessesByRoot(loop.op), [](const auto& entry) {
    const auto& [root, accesses] = entry;
    return Place(root).isMemory() && llvm::any_of(accesses, std::mem_fn(&tile::Access::writes)) &&
           (mayOverlap(root) ||
            llvm::any_of(accesses, [](const tile::Access& access) { return !access.op->use_empty(); }));
  });
}

int64_t costOf(const TileLoop& loop, const tile::Layout& layout) {
  int64_t cost = layout.registerCount();
  for (Operation* fragment : misfitsOf(loop, layout))
    cost += kBarrierCost + kStagedElementCost * Place(fragment->getResult(0)).layout().registerCount();
  return cost;
}

void resolve(tile::ParallelOp parallel) {
  Facts facts;
  const TileLoop loop = *TileLoop::of(parallel, facts);
  tile::Layout best = coalescedLayout(parallel, loop.extents, facts);
  int64_t bestCost = costOf(loop, best);
  SmallVector<tile::Layout> tried;
  for (const FragmentUse& use : loop.uses) {
    const std::optional<tile::Layout> layout = use.loopLayout(loop.extents);
    if (!layout || llvm::is_contained(tried, *layout))
      continue;
    tried.push_back(*layout);
    const int64_t cost = costOf(loop, *layout);
    // A fragment that is staged becomes memory, which the loop may then both read and write.
    const bool stagesWrites = llvm::any_of(loop.uses, [&](const FragmentUse& other) {
      return other.effect != tile::Effect::Read && !other.fits(*layout);
    });
    if (cost < bestCost && (!layout->hasReplicas() || (toleratesReplicas(loop) && !stagesWrites)))
      std::tie(best, bestCost) = std::tie(*layout, cost);
  }
  parallel.setLayoutAttr(tile::LayoutAttr::get(parallel.getContext(), best));
  llvm::SetVector<Operation*> staged = misfitsOf(loop, best);
  if (best.hasReplicas() && !toleratesReplicas(loop)) // Only a loop of rank 0 has no other choice.
    for (const FragmentUse& use : loop.uses)
      staged.insert(use.fragment);
  for (Operation* fragment : staged)
    stage(cast<tile::AllocOp>(fragment), parallel, parallel);
}

bool isScalarStatement(const tile::Access& access) {
  return isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(access.op) &&
         !access.op->getParentOfType<tile::ParallelOp>();
}

/// Outside parallel loops, only a fragment that is whole in every thread can be used in place.
void resolveScalarAccesses(tile::AllocOp fragment, ArrayRef<tile::Access> accesses,
                           const Uniformity& threads) {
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
           !isa<tile::RoleOp>(statement->getParentOp()))
      statement = statement->getParentOp();
    if (!runs.back().first || runs.back().first->getBlock() != statement->getBlock())
      runs.push_back({statement});
    runs.back().last = statement;
    runs.back().fits &= isWhole && (access.effect == tile::Effect::Read ||
                                    (access.effect == tile::Effect::Write && threads.isUniform(access.op)));
  }
  for (const Run& run : runs)
    if (!run.fits)
      stage(fragment, run.first, run.last);
}

} // namespace

LogicalResult resolveLayouts(tile::KernelOp kernel, const PassContext& /*context*/) {
  const Uniformity threads = Uniformity::onThread(kernel);
  SmallVector<tile::ParallelOp> loops;
  kernel.walk([&](tile::ParallelOp loop) { loops.push_back(loop); });
  for (const auto& [root, accesses] : accessesByRoot(kernel)) {
    if (Place(root).space() != tile::Space::Fragment)
      continue;
    tile::AllocOp fragment = Place(root).alloc();
    if (Operation* control = threads.divergenceAround(fragment))
      fragment->moveBefore(control);
    resolveScalarAccesses(fragment, accesses, threads);
  }
  for (const tile::ParallelOp loop : loops)
    resolve(loop);
  return success();
}

} // namespace tlc
