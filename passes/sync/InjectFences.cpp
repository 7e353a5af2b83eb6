// Orders ordinary accesses to shared memory before those of the async proxy (TMA and wgmma) to the same
// bytes. Every thread fences its own accesses, so the fence goes before the barrier that follows them.
#include "passes/Passes.h"
#include "passes/analysis/ForwardWalk.h"
#include "passes/analysis/Groups.h"
#include "passes/analysis/Hazards.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/Rings.h"

using namespace mlir;

namespace tlc {
namespace {

/// An ordinary access, the latest barrier after it on some path, and whether a fence has followed that
/// barrier.
using Unfenced = std::pair<const tile::Access*, llvm::PointerIntPair<Operation*, 1, bool>>;

enum class Placement : bool { BeforeLoops, Anywhere };

bool isAsync(const tile::Access* access) {
  return access->proxy == tile::Proxy::Async && access->phase != tile::Phase::End &&
         Place(access->buffer).space() == tile::Space::Shared;
}

class FenceInjector : public ForwardWalk<PathSet<Unfenced>> {
public:
  FenceInjector(tile::KernelOp kernel, Placement placement)
      : shared_(kernel), threads_(Uniformity::onThread(kernel)), placement_(placement) {
    for (const tile::Access* access : shared_.within(kernel))
      if (isAsync(access) && (access->writes() || !async_.contains(tile::rootOf(access->buffer))))
        async_[tile::rootOf(access->buffer)] = access;
    if (kernel->hasAttr(tile::kByHandAttribute))
      signalled_ = llvm::filter_to_vector(shared_.within(kernel), isAsync);
  }

private:
  void visit(Operation* op, PathSet<Unfenced>& state) override {
    if (signals(op))
      fenceForOtherGroups(op, state);
    if (isa<tile::FenceOp>(op) || isBarrier(op))
      for (auto [access, latest] : state.takeVector()) {
        if (!threadsAt(op).contains(threadsAt(access->op)))
          state.insert({access, latest});
        else if (isa<tile::FenceOp>(op))
          state.insert({access, {latest.getPointer(), true}});
        else if (!latest.getInt())
          state.insert({access, {op, false}});
      }
    for (const tile::Access* access : shared_.within(op)) {
      if (isAsync(access))
        fenceAll(state, *access);
      else if (access->proxy == tile::Proxy::Generic && access->phase != tile::Phase::Start &&
               llvm::any_of(async_, [&](const auto& other) { return conflict(*access, *other.second); }))
        state.insert({access, {}});
    }
  }

  /// A group hears of this one's accesses only through its signals, so they are fenced before those.
  void fenceForOtherGroups(Operation* signal, PathSet<Unfenced>& state) const {
    state.remove_if([&](const Unfenced& entry) {
      const ThreadRange own = threadsAt(entry.first->op);
      return own.meets(threadsAt(signal)) && !entry.second.getInt() &&
             llvm::any_of(signalled_, [&](const tile::Access* later) {
               return !own.meets(threadsAt(later->op)) && fence(entry, *later, signal);
             });
    });
  }

  void fenceAll(PathSet<Unfenced>& state, const tile::Access& later) const {
    state.remove_if([&](const Unfenced& entry) {
      const bool isOrdered =
          entry.second.getPointer() && threadsAt(entry.second.getPointer()).contains(threadsAt(later.op));
      return (isOrdered || threadsAt(entry.first->op).meets(threadsAt(later.op))) &&
             fence(entry, later, later.op);
    });
    // A new fence serves every access that its barrier follows.
    state.remove_if([](const Unfenced& entry) {
      Operation* barrier = entry.second.getPointer();
      return barrier && isa_and_present<tile::FenceOp>(barrier->getPrevNode());
    });
  }

  /// The fence stands before `statement` at the latest.
  bool fence(const Unfenced& entry, const tile::Access& later, Operation* statement) const {
    const auto [earlier, latest] = entry;
    if (!conflict(*earlier, later) || (later.gathersThreads && latest.getInt()))
      return false;
    if (isa<tile::MbarrierLoadOp>(statement->getParentOp()))
      statement = statement->getParentOp();
    // All the threads that made the access must fence it, also where only one of them signals.
    while (!threadsAt(statement).contains(threadsAt(earlier->op)) && teamAround(statement) &&
           isa<tile::GroupOp>(teamAround(statement)))
      statement = firstOfFork(cast<tile::GroupOp>(teamAround(statement)));
    if (Operation* branch = signals(statement) ? threads_.divergenceAround(statement) : nullptr;
        branch && !branch->isAncestor(earlier->op))
      statement = branch;
    Operation* const gatherer =
        later.gathersThreads || !latest.getPointer() ? statement : latest.getPointer();
    Operation* next = gatherer;
    for (Operation* parent = next->getParentOp(); !parent->isAncestor(earlier->op);
         parent = parent->getParentOp())
      if (isa<LoopLikeOpInterface>(parent))
        next = parent;
    if ((placement_ == Placement::Anywhere || next != gatherer) &&
        !isa_and_present<tile::FenceOp>(next->getPrevNode())) {
      Builder builder = builderAt(next);
      tile::FenceOp::create(builder);
      emitRemark(later.op->getLoc()) << "proxy fence: " << describe(*earlier) << ", then " << describe(later)
                                     << " by the async proxy";
    }
    // Only a fence before a barrier also serves what follows.
    return !later.gathersThreads;
  }

  ContendedAccesses shared_;
  Uniformity threads_;
  Placement placement_;
  SmallVector<const tile::Access*>
      signalled_; ///< All asynchronous accesses, if groups may signal each other.
  llvm::MapVector<Value, const tile::Access*> async_; ///< For each buffer; a write if there is one.
};

/// What threads write into a slot is fenced by them before they publish it. What cp.async writes lands later,
/// so its readers fence it after their wait.
void fenceHandOffs(tile::KernelOp kernel) {
  const AccessesByRoot accesses = accessesByRoot(kernel);
  for (const Value ring : kernel.getOps<tile::RingOp>()) {
    DenseSet<Operation*> rolesToFence;
    bool fillerFences = false;
    for (const RingEnds ends(ring); const Value buffer : ends.buffers)
      for (const tile::Access& write : accesses.find(buffer)->second)
        for (const tile::Access& read : accesses.find(buffer)->second) {
          if (!fillsSlot(write) || write.proxy == tile::Proxy::Async || read.writes() || !isAsync(&read))
            continue;
          if (write.phase == tile::Phase::Whole)
            fillerFences = true;
          else
            rolesToFence.insert(read.op->getParentOfType<tile::RoleOp>());
        }
    for (Operation* user : ring.getUsers()) {
      Builder builder = builderAt(user);
      if (auto produce = dyn_cast<tile::ProduceOp>(user); produce && fillerFences)
        builder.setInsertionPointToEnd(produce.getBody());
      else if (isa<tile::ConsumeOp>(user) && rolesToFence.contains(user->getParentOfType<tile::RoleOp>()))
        builder.setInsertionPointAfter(user);
      else
        continue;
      tile::FenceOp::create(builder);
      emitRemark(user->getLoc()) << "proxy fence: threads fill this slot, and the async proxy reads it";
    }
  }
}

/// The same for an mbarrier at which threads arrive once their cp.async has landed.
void fenceLateArrivals(tile::KernelOp kernel) {
  const AccessesByRoot accesses = accessesByRoot(kernel);
  kernel.walk([&](tile::MbarrierWaitOp wait) {
    const auto isLate = [](Operation* user) {
      auto arrival = dyn_cast<tile::MbarrierArriveOp>(user);
      return arrival && arrival.getAfterCopies();
    };
    const auto isCopied = [](const tile::Access& access) {
      return access.writes() && access.proxy == tile::Proxy::Generic && isStartedByHand(access.op);
    };
    const auto isRead = [&](const tile::Access& access) {
      return isAsync(&access) && threadsAt(wait).meets(threadsAt(access.op));
    };
    if (llvm::any_of(wait.getBarriers().getUsers(), isLate) &&
        !isa_and_present<tile::FenceOp>(wait->getNextNode()) &&
        llvm::any_of(llvm::make_second_range(accesses), [&](ArrayRef<tile::Access> uses) {
          return llvm::any_of(uses, isCopied) && llvm::any_of(uses, isRead);
        })) {
      Builder builder = builderAt(wait);
      builder.setInsertionPointAfter(wait);
      tile::FenceOp::create(builder);
      emitRemark(wait.getLoc())
          << "proxy fence: this waits for cp.async, and the async proxy reads its bytes";
    }
  });
}

} // namespace

LogicalResult injectFences(tile::KernelOp kernel, const PassContext& /*context*/) {
  fenceHandOffs(kernel);
  fenceLateArrivals(kernel);
  // Fences before loops come first, since they also serve the paths that skip those loops.
  for (const Placement placement : {Placement::BeforeLoops, Placement::Anywhere})
    FenceInjector(kernel, placement).run(kernel);
  return success();
}

} // namespace tlc
