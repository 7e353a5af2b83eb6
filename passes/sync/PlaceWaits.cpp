// Waits for asynchronous products and bulk stores as late as possible: just before something else needs their
// buffers, and for no more groups than that takes.
#include "passes/Passes.h"
#include "passes/analysis/ForwardWalk.h"
#include "passes/analysis/Groups.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/Rings.h"
#include "passes/gemm/GemmTiling.h"
#include "passes/schedule/Labels.h"
#include "passes/schedule/LoopGraph.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"
#include "passes/tmem/Twins.h"

using namespace mlir;

namespace tlc {
namespace {

/// The most groups that a wait can leave pending.
constexpr int64_t kMaxPending = 7;

/// One start of an op. It reads the latest slot of a ring until the role waits for the next; the mask has a
/// bit for each of its accesses of which that is no longer true.
using Started = std::pair<Operation*, uint32_t>;

std::optional<tile::Queue> queueOf(Operation* op) {
  if (isAsynchronousProduct(op) && !isInIssuer(op))
    return tile::Queue::Gemm;
  if (auto copy = dyn_cast<tile::CopyOp>(op);
      copy && copy.getKind() == tile::CopyKind::Bulk && Place(copy.getDestination()).tensor())
    return tile::Queue::BulkStore;
  return std::nullopt;
}

/// Stores that go by TMA have been shown not to meet anything in global memory.
SmallVector<tile::Access> ownedBy(Operation* op) {
  SmallVector<tile::Access> accesses = tile::accessesWithin(op);
  llvm::erase_if(accesses, [](const tile::Access& access) { return Place(access.buffer).tensor(); });
  return accesses;
}

bool mustWait(Started started, const tile::Access& access) {
  Operation* running = started.first;
  // Products into one accumulator are kept in order by the hardware; in tensor memory, only those of one
  // kind.
  auto first = dyn_cast<tile::GemmOp>(running);
  auto second = dyn_cast<tile::GemmOp>(access.op);
  if (first && second && second.getAsynchronous() && first.getC() == second.getC() &&
      access.buffer == first.getC() &&
      (Place(access.buffer).space() != tile::Space::Tmem ||
       first.getInstruction() == second.getInstruction()))
    return false;
  if (first && first.getUnwaited() && (isa<tile::ReleaseOp>(access.op) || isStartedByHand(access.op)))
    return false;
  return access.phase != tile::Phase::End && llvm::any_of(llvm::enumerate(ownedBy(running)), [&](auto entry) {
           const tile::Access& owned = entry.value();
           const bool isKept = access.op->hasAttr(label::kKeepsLatest) && waitBehind(owned.buffer) &&
                               (started.second >> entry.index() & 1) == 0;
           return tile::rootOf(owned.buffer) == tile::rootOf(access.buffer) &&
                  (owned.writes() || access.writes()) && !isKept;
         });
}

/// For each op that may still be running, the fewest groups that have joined its queue since.
struct Running {
  llvm::MapVector<Started, int64_t> younger;

  bool join(const Running& other) {
    bool grew = false;
    for (auto [op, count] : other.younger) {
      auto [entry, isNew] = younger.insert({op, count});
      grew |= isNew || count < entry->second;
      entry->second = std::min(entry->second, count);
    }
    return grew;
  }
};

class WaitPlacer : public ForwardWalk<Running> {
public:
  explicit WaitPlacer(tile::KernelOp kernel) {
    if (kernel->hasAttr(tile::kByHandAttribute))
      accesses_ = accessesByRoot(kernel);
  }

private:
  /// Whether a signal may let something overwrite what the op is reading: another group, or a copy by hand.
  bool endsBeforeSignals(Operation* running) const {
    auto product = dyn_cast<tile::GemmOp>(running);
    return !(product && product.getUnwaited()) &&
           llvm::any_of(ownedBy(running), [&](const tile::Access& owned) {
             return Place(owned.buffer).isMemory() &&
                    llvm::any_of(
                        accesses_.lookup(tile::rootOf(owned.buffer)), [&](const tile::Access& other) {
                          return other.writes() && (threadsAt(other.op) != threadsAt(running) ||
                                                    isStartedByHand(other.op) || leavesBlock(other.op));
                        });
           });
  }

  void visit(Operation* op, Running& state) override {
    if (auto wait = dyn_cast<tile::WaitOp>(op))
      return retire(wait, state);
    if (auto wait = dyn_cast<tile::ConsumeOp>(op))
      return age(wait, state);
    enter(op, state);
    if (const std::optional<tile::Queue> queue = queueOf(op)) {
      for (auto& [other, count] : state.younger)
        if (queueOf(other.first) == queue)
          count = std::min(count + 1, kMaxPending);
      state.younger[{op, 0}] = 0;
    }
  }

  static void age(tile::ConsumeOp wait, Running& state) {
    Running aged;
    for (auto [started, count] : state.younger) {
      uint32_t mask = started.second;
      for (auto [index, access] : llvm::enumerate(ownedBy(started.first)))
        if (tile::ConsumeOp earlier = waitBehind(access.buffer);
            earlier && earlier.getRing() == wait.getRing())
          mask |= 1U << index;
      int64_t& fewest = aged.younger.insert({{started.first, mask}, count}).first->second;
      fewest = std::min(fewest, count);
    }
    state = std::move(aged);
  }

  // What a loop or branch needs is waited for before it: the assembler serialises products that it cannot
  // follow.
  void enter(Operation* op, Running& state) override {
    if (state.younger.empty())
      return;
    const SmallVector<tile::Access> accesses = tile::accessesWithin(op);
    const bool isSignal = !accesses_.empty() && holds(op, signals);
    Operation* first = isa<tile::GroupOp>(op) ? firstOfFork(cast<tile::GroupOp>(op)) : op;
    waitFor(state, op->getBlock(), first->getIterator(), [&](Started running) {
      return (isSignal && endsBeforeSignals(running.first)) ||
             llvm::any_of(accesses, [&](const tile::Access& access) { return mustWait(running, access); });
    });
  }

  void leave(Block& block, Running& state) override {
    Operation* parent = block.getParentOp();
    const bool isLast = isa<tile::KernelOp, tile::RoleOp>(parent);
    waitFor(state, &block, block.mightHaveTerminator() ? std::prev(block.end()) : block.end(),
            [&](Started started) {
              Operation* running = started.first;
              auto product = dyn_cast<tile::GemmOp>(running);
              if (product && !product.getUnwaited() && isa<LoopLikeOpInterface>(parent) &&
                  !mayOutliveTrip(product, parent))
                return true;
              if (isa<tile::GroupOp>(parent))
                return parent->isAncestor(running);
              // Users who count their products may also leave one running at the end of a branch.
              const bool isCounted = product && product.getUnwaited() && !accesses_.empty();
              return isLast ||
                     (isa<scf::IfOp>(parent) && parent->isAncestor(running) && product && !isCounted) ||
                     llvm::any_of(ownedBy(running), [&](const tile::Access& access) {
                       return tile::rootOf(access.buffer).getParentBlock() == &block;
                     });
            });
  }

  static void waitFor(Running& state, Block* block, Block::iterator before,
                      function_ref<bool(Started)> isNeeded) {
    for (const tile::Queue queue : {tile::Queue::Gemm, tile::Queue::BulkStore}) {
      Operation* youngest = nullptr;
      int64_t pending = kMaxPending + 1;
      for (auto [started, count] : state.younger)
        if (queueOf(started.first) == queue && count < pending && isNeeded(started))
          std::tie(youngest, pending) = std::tie(started.first, count);
      if (!youngest)
        continue;
      tile::WaitOp wait = waitAt(block, before, youngest->getLoc(), queue);
      wait.setPending(std::min<int64_t>(pending, wait.getPendingAttr().getInt()));
      retire(wait, state);
    }
  }

  /// Finds or makes a wait, ahead of any barrier that stands there, which can then serve it too.
  static tile::WaitOp waitAt(Block* block, Block::iterator before, Location location, tile::Queue queue) {
    for (Block::iterator at = before; at != block->begin();) {
      Operation& op = *--at;
      if (auto wait = dyn_cast<tile::WaitOp>(op); wait && wait.getQueue() == queue)
        return wait;
      if (isa<tile::BarrierOp, tile::WaveBarrierOp>(op))
        before = at;
      else if (!isa<tile::WaitOp>(op) && !isMemoryEffectFree(&op))
        break;
    }
    Builder builder(location, block, before);
    return tile::WaitOp::create(builder, queue, kMaxPending, ValueRange());
  }

  static void retire(tile::WaitOp wait, Running& state) {
    llvm::SetVector<Value> freed;
    state.younger.remove_if([&](const std::pair<Started, int64_t>& entry) {
      if (queueOf(entry.first.first) != wait.getQueue() || entry.second < wait.getPendingAttr().getInt())
        return false;
      for (const tile::Access& access : ownedBy(entry.first.first))
        freed.insert(tile::rootOf(access.buffer));
      return true;
    });
    // Registers that a younger product still owns are not to be touched yet.
    for (const Started& started : llvm::make_first_range(state.younger))
      for (const tile::Access& access : ownedBy(started.first))
        if (!Place(access.buffer).isMemory())
          freed.remove(tile::rootOf(access.buffer));
    for (const Value root : freed)
      if (!llvm::is_contained(wait.getBuffers(), root))
        wait.getBuffersMutable().append(root);
  }

  AccessesByRoot accesses_; ///< Only of a kernel that is synchronised by hand.
};

} // namespace

LogicalResult placeWaits(tile::KernelOp kernel, const PassContext& /*context*/) {
  // A wait names its buffers, also when it stands before their first use in a loop's body.
  kernel.walk([](tile::AllocOp alloc) { alloc->moveBefore(alloc->getBlock(), alloc->getBlock()->begin()); });
  WaitPlacer(kernel).run(kernel);
  return success();
}

} // namespace tlc
