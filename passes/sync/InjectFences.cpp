// Orders ordinary accesses to shared memory before those of the async proxy (TMA and wgmma) to the same
// bytes. Every thread fences its own accesses, so the fence goes before the barrier that follows them.
#include "passes/Passes.h"
#include "passes/analysis/ForwardWalk.h"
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
  FenceInjector(tile::KernelOp kernel, Placement placement) : shared_(kernel), placement_(placement) {
    for (const tile::Access* access : shared_.within(kernel))
      if (isAsync(access) && (access->writes() || !async_.contains(tile::rootOf(access->buffer))))
        async_[tile::rootOf(access->buffer)] = access;
  }

private:
  void visit(Operation* op, PathSet<Unfenced>& state) override {
    if (isa<tile::FenceOp, tile::BarrierOp>(op))
      for (auto [access, latest] : state.takeVector()) {
        if (isa<tile::FenceOp>(op))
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

  void fenceAll(PathSet<Unfenced>& state, const tile::Access& later) const {
    state.remove_if([&](const Unfenced& entry) { return fence(entry, later); });
    // A new fence serves every access that its barrier follows.
    state.remove_if([](const Unfenced& entry) {
      Operation* barrier = entry.second.getPointer();
      return barrier && isa_and_present<tile::FenceOp>(barrier->getPrevNode());
    });
  }

  bool fence(const Unfenced& entry, const tile::Access& later) const {
    const auto [earlier, latest] = entry;
    if (!conflict(*earlier, later) || (later.gathersThreads && latest.getInt()))
      return false;
    Operation* const gatherer = later.gathersThreads || !latest.getPointer() ? later.op : latest.getPointer();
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
  Placement placement_;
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

} // namespace

LogicalResult injectFences(tile::KernelOp kernel, const PassContext& /*context*/) {
  fenceHandOffs(kernel);
  // Fences before loops come first, since they also serve the paths that skip those loops.
  for (const Placement placement : {Placement::BeforeLoops, Placement::Anywhere})
    FenceInjector(kernel, placement).run(kernel);
  return success();
}

} // namespace tlc
