#include "passes/analysis/Hazards.h"

#include "dialects/tile/Ordering.h"
#include "dialects/tile/SharedLayout.h"
#include "passes/analysis/Groups.h"
#include "passes/analysis/Place.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"
#include "passes/tmem/Twins.h"

#include <numeric>

using namespace mlir;

namespace tlc {
namespace {

bool overlap(Value first, Value second) {
  if (first == second || (mayOverlap(first) && mayOverlap(second)))
    return true;
  auto a = first.getDefiningOp<tile::AllocOp>();
  auto b = second.getDefiningOp<tile::AllocOp>();
  if (!a || !b || a.getType().getSpace() != b.getType().getSpace())
    return false;
  const auto spanOf = [](tile::AllocOp buffer) {
    return buffer.getColumn() ? std::pair(*buffer.getColumn(), columnsOf(buffer))
                              : std::pair(*buffer.getOffset(), tile::SharedLayout(buffer).totalBytes());
  };
  const auto [x, xSize] = spanOf(a);
  const auto [y, ySize] = spanOf(b);
  return x < y + ySize && y < x + xSize;
}

/// Equal expressions in the two arms of a branch have not been merged.
bool areSame(ValueRange first, ValueRange second, int depth = 8) {
  return llvm::equal(first, second, [&](Value a, Value b) {
    Operation* x = a.getDefiningOp();
    Operation* y = b.getDefiningOp();
    return a == b || (depth > 0 && x && y && x->getName() == y->getName() && x->getNumRegions() == 0 &&
                      x->getAttrDictionary() == y->getAttrDictionary() && a.getType() == b.getType() &&
                      isMemoryEffectFree(x) && areSame(x->getOperands(), y->getOperands(), depth - 1));
  });
}

/// Whether a barrier before the statement is the one to order the two. One for a group's own accesses stands
/// inside it, and none stands between two groups that are synchronised by hand.
bool isOrderedAt(Operation* statement, Operation* earlier, Operation* later) {
  const ThreadRange around = threadsAt(statement);
  if (around.count == 1 || !around.contains(threadsAt(earlier)))
    return false;
  if (!isa<tile::GroupOp>(statement))
    return true;
  auto group = cast<tile::GroupOp>(statement->getBlock()->findAncestorOpInBlock(*later));
  if (threadsIn(group).contains(threadsAt(earlier)))
    return false;
  for (Operation* op = earlier; group->hasAttr(tile::kByHandAttribute) && threadsAt(op) != around;)
    if (op = op->getParentOfType<tile::GroupOp>(); !op || op->hasAttr(tile::kByHandAttribute))
      return !op;
  return true;
}

/// Whether the op may be how the user orders the threads of a loop that each runs at its own pace.
bool waitsByHand(Operation* op) {
  return synchronizesByHand(op) ||
         isa<tile::WaveBarrierOp, tile::ShuffleOp, tile::MatchOp, tile::CommitOp>(op);
}

} // namespace

ContendedAccesses::ContendedAccesses(tile::KernelOp kernel) {
  for (const auto& [root, accesses] : accessesByRoot(kernel))
    if (Place(root).space() == tile::Space::Shared || Place(root).space() == tile::Space::Tmem ||
        (Place(root).tensor() && (mayOverlap(root) || anyWrites(accesses))))
      for (const tile::Access& access : accesses)
        accesses_[access.op].push_back(access);
}

SmallVector<const tile::Access*> ContendedAccesses::within(Operation* op) const {
  SmallVector<const tile::Access*> found;
  op->walk<WalkOrder::PreOrder>([&](Operation* inner) {
    if (const auto entry = accesses_.find(inner); entry != accesses_.end())
      llvm::append_range(found, llvm::make_pointer_range(entry->second));
  });
  return found;
}

bool conflict(const tile::Access& first, const tile::Access& second) {
  return (first.writes() || second.writes()) &&
         overlap(tile::rootOf(first.buffer), tile::rootOf(second.buffer));
}

std::string describe(const tile::Access& access) {
  return quoted(access.buffer) + (access.writes() ? " is written" : " is read") + onLineOf(access.op);
}

Hazards::Hazards(tile::KernelOp kernel) : threads_(Uniformity::onThread(kernel)), owners_(threads_) {
  if (!kernel->hasAttr(tile::kLooseOrderAttribute))
    return;
  Values loaded;
  for (const tile::Access& access : tile::accessesWithin(kernel))
    if (Place(access.buffer).isMemory() && !threads_.isUniform(access.op))
      llvm::append_range(loaded, access.op->getResults());
  data_ = Uniformity::onValues(kernel, loaded);
}

bool Hazards::areLeftUnordered(const tile::Access& first, const tile::Access& second) {
  if (!data_ || first.buffer != second.buffer || first.fieldBits > 0)
    return false;
  // Threads that share an element all store to it, so each reads what it has stored itself.
  if (first.op->getBlock() == second.op->getBlock() && first.effect != tile::Effect::Atomic &&
      second.effect != tile::Effect::Atomic && !first.op->getParentOfType<tile::ParallelOp>() &&
      areSame(first.indices, second.indices) && owners_.keepsItsThreads(first))
    return true;
  const auto isScattered = [&](const tile::Access& access) {
    auto atomic = dyn_cast<tile::AtomicOp>(access.op);
    return atomic ? atomic.getOrder() == tile::MemoryOrder::Relaxed
                  : access.writes() && data_->anyVaries(access.indices);
  };
  Operation* loop = first.op->getParentOfType<LoopLikeOpInterface>();
  return loop && loop == second.op->getParentOfType<LoopLikeOpInterface>() && first.effect == second.effect &&
         isScattered(first) && isScattered(second);
}

bool Hazards::crossesThreads(const tile::Access& earlier, const tile::Access& later, Operation* statement) {
  if (later.phase == tile::Phase::End || later.gathersThreads || !conflict(earlier, later) ||
      commute(earlier, later) || areLeftUnordered(earlier, later) ||
      !isOrderedAt(statement, earlier.op, later.op))
    return false;
  // One thread starts and waits for all products in tensor memory, and each wave moves the same part of a
  // twin every time.
  if (Place(later.buffer).space() == tile::Space::Tmem)
    return earlier.proxy != later.proxy || (later.proxy == tile::Proxy::Generic &&
                                            tile::rootOf(earlier.buffer) != tile::rootOf(later.buffer));
  // Each thread waits by itself until an inbox is full.
  if (isa<tile::ClusterGatherOp>(earlier.op) && earlier.writes())
    return false;
  // A wave's lanes meet before each store of its rows, and after each wait.
  if (const Place place(later.buffer); place.warpRows() > 0 && place.root == tile::rootOf(earlier.buffer))
    return false;
  // stmatrix gives each row to the same lane every time.
  if (auto copy = dyn_cast<tile::CopyOp>(later.op); copy && earlier.op == copy &&
                                                    copy.getKind() == tile::CopyKind::Matrix &&
                                                    later.buffer == tile::rootOf(later.buffer))
    return false;
  const bool sharesBytes = earlier.fieldBits > 0 || later.fieldBits > 0;
  if ((!sharesBytes && ((earlier.buffer == later.buffer && !conflicts_.mayMeet(earlier, later)) ||
                        (teamAround(earlier.op) == teamAround(later.op) && owners_.agree(earlier, later)))) ||
      runInOneThread(earlier.op, statement))
    return false;
  // In a loop that each thread runs at its own pace, one subscript means the thread's own element.
  Operation* loop = divergentLoopAround(statement);
  if (loop && loop->isAncestor(earlier.op) && (data_ || holds(loop, waitsByHand)))
    return false;
  return !loop || !loop->isAncestor(earlier.op) || earlier.buffer != later.buffer ||
         !areSame(earlier.indices, later.indices) ||
         !(earlier.op == later.op || threads_.anyVaries(later.indices)) ||
         owners_.provablyChange(later, loop);
}

bool Hazards::singlesOutWave(scf::IfOp branch, int64_t waveSize) {
  const auto [known, isNew] = singlesOutWave_.try_emplace(branch, false);
  if (!isNew)
    return known->second;
  Values indices;
  branch->getParentOfType<tile::KernelOp>().walk([&](tile::ThreadIdOp index) {
    if (teamAround(index) == teamAround(branch))
      indices.push_back(index);
  });
  SmallVector<int64_t> takers;
  for (const int64_t thread : llvm::seq(tile::threadsAround(branch))) {
    Facts facts;
    for (const Value index : indices)
      facts.pin(index, thread);
    const std::optional<int64_t> takes = facts.of(branch.getCondition()).constant();
    if (!takes)
      return false;
    if (*takes != 0)
      takers.push_back(thread);
  }
  return known->second =
             std::ssize(takers) == waveSize && takers.front() / waveSize == takers.back() / waveSize;
}

Operation* Hazards::placeForWaveBarrier(const tile::Access& earlier, const tile::Access& later,
                                        Operation* statement, int64_t waveSize) {
  const auto isPlain = llvm::IsaPred<tile::LoadOp, tile::StoreOp, tile::AtomicOp>;
  auto branch = dyn_cast_or_null<scf::IfOp>(threads_.divergenceAround(statement));
  if (!branch || !isPlain(earlier.op) || !isPlain(later.op) ||
      !branch.getThenRegion().isAncestor(earlier.op->getParentRegion()) ||
      !branch.getThenRegion().isAncestor(statement->getParentRegion()) || !singlesOutWave(branch, waveSize))
    return nullptr;
  // All lanes must reach the barrier, so it goes before the control that parts them.
  Operation* place = statement;
  bool isInLoop = false, repeatsWithin = false;
  for (Operation* op = statement->getParentOp(); op != branch; op = op->getParentOp()) {
    isInLoop |= isa<LoopLikeOpInterface>(op);
    if (threads_.diverges(op))
      std::tie(place, repeatsWithin) = std::pair(op, isInLoop);
  }
  // That is too early if both accesses can be made in one pass through it.
  if (place != statement && place->isAncestor(earlier.op) &&
      (repeatsWithin || comesFirst(earlier.op, statement)))
    return nullptr;
  return place;
}

bool Hazards::singlesOutThread(Value condition) const {
  if (auto conjunction = condition.getDefiningOp<arith::AndIOp>())
    return singlesOutThread(conjunction.getLhs()) || singlesOutThread(conjunction.getRhs());
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  if (!compare || compare.getPredicate() != arith::CmpIPredicate::eq || !compare.getLhs().getType().isIndex())
    return false;
  LinearForm difference(compare.getLhs());
  difference.add(compare.getRhs(), -1);
  difference.terms.remove_if([&](const auto& term) { return !threads_.varies(term.first); });
  return difference.terms.size() == 1 && isThread(difference.terms.front().first);
}

// What ran in an earlier pass through the branch has been ordered before the branch.
bool Hazards::runInOneThread(Operation* first, Operation* second) const {
  for (auto branch = second->getParentOfType<scf::IfOp>(); branch;
       branch = branch->getParentOfType<scf::IfOp>())
    if (Region& taken = branch.getThenRegion(); taken.isAncestor(first->getParentRegion()) &&
                                                taken.isAncestor(second->getParentRegion()) &&
                                                singlesOutThread(branch.getCondition()))
      return true;
  return false;
}

Operation* Hazards::divergentLoopAround(Operation* op) const {
  Operation* outermost = nullptr;
  while ((op = op->getParentOfType<LoopLikeOpInterface>()))
    if (threads_.diverges(op))
      outermost = op;
  return outermost;
}

} // namespace tlc
