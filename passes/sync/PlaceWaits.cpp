// Waits for asynchronous products and bulk stores as late as possible: just before something else needs their
// buffers, and for no more groups than that takes.
#include "passes/Passes.h"
#include "passes/analysis/ForwardWalk.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/Statements.h"

using namespace mlir;

namespace tlc {
namespace {

std::optional<tile::Queue> queueOf(Operation* op) {
  if (isAsynchronousProduct(op))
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

bool mustWait(Operation* running, const tile::Access& access) {
  // Products into one accumulator are kept in order by the hardware.
  auto first = dyn_cast<tile::GemmOp>(running);
  auto second = dyn_cast<tile::GemmOp>(access.op);
  if (first && second && second.getAsynchronous() && first.getC() == second.getC() &&
      access.buffer == first.getC())
    return false;
  if (first && first.getUnwaited() && isa<tile::ReleaseOp>(access.op))
    return false;
  return access.phase != tile::Phase::End && llvm::any_of(ownedBy(running), [&](const tile::Access& owned) {
           return tile::rootOf(owned.buffer) == tile::rootOf(access.buffer) &&
                  (owned.writes() || access.writes());
         });
}

/// For each op that may still be running, the fewest groups that have joined its queue since.
struct Running {
  llvm::MapVector<Operation*, int64_t> younger;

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
  void visit(Operation* op, Running& state) override {
    if (auto wait = dyn_cast<tile::WaitOp>(op))
      return retire(wait, state);
    enter(op, state);
    if (const std::optional<tile::Queue> queue = queueOf(op)) {
      for (auto& [other, count] : state.younger)
        if (queueOf(other) == queue)
          count = std::min(count + 1, kMaxPending);
      state.younger[op] = 0;
    }
  }

  // What a loop or branch needs is waited for before it: the assembler serialises products that it cannot
  // follow.
  void enter(Operation* op, Running& state) override {
    if (state.younger.empty())
      return;
    const SmallVector<tile::Access> accesses = tile::accessesWithin(op);
    waitFor(state, op->getBlock(), op->getIterator(), [&](Operation* running) {
      return llvm::any_of(accesses, [&](const tile::Access& access) { return mustWait(running, access); });
    });
  }

  void leave(Block& block, Running& state) override {
    Operation* parent = block.getParentOp();
    const bool isLast = isa<tile::KernelOp, tile::RoleOp>(parent);
    waitFor(state, &block, block.mightHaveTerminator() ? std::prev(block.end()) : block.end(),
            [&](Operation* running) {
              return isLast ||
                     (isa<scf::IfOp>(parent) && parent->isAncestor(running) && isa<tile::GemmOp>(running)) ||
                     llvm::any_of(ownedBy(running), [&](const tile::Access& access) {
                       return tile::rootOf(access.buffer).getParentBlock() == &block;
                     });
            });
  }

  static void waitFor(Running& state, Block* block, Block::iterator before,
                      function_ref<bool(Operation*)> isNeeded) {
    for (const tile::Queue queue : {tile::Queue::Gemm, tile::Queue::BulkStore}) {
      Operation* youngest = nullptr;
      int64_t pending = kMaxPending + 1;
      for (auto [op, count] : state.younger)
        if (queueOf(op) == queue && count < pending && isNeeded(op))
          std::tie(youngest, pending) = std::tie(op, count);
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
      if (isa<tile::BarrierOp>(op))
        before = at;
      else if (!isa<tile::WaitOp>(op) && !isMemoryEffectFree(&op))
        break;
    }
    Builder builder(location, block, before);
    return tile::WaitOp::create(builder, queue, kMaxPending, ValueRange());
  }

  static void retire(tile::WaitOp wait, Running& state) {
    state.younger.remove_if([&](const std::pair<Operation*, int64_t>& entry) {
      if (queueOf(entry.first) != wait.getQueue() || entry.second < wait.getPendingAttr().getInt())
        return false;
      for (const tile::Access& access : ownedBy(entry.first))
        if (const Value root = tile::rootOf(access.buffer); !llvm::is_contained(wait.getBuffers(), root))
          wait.getBuffersMutable().append(root);
      return true;
    });
  }
};

} // namespace

LogicalResult placeWaits(tile::KernelOp kernel, const PassContext& /*context*/) {
  // A wait names its buffers, also when it stands before their first use in a loop's body.
  kernel.walk([](tile::AllocOp alloc) { alloc->moveBefore(alloc->getBlock(), alloc->getBlock()->begin()); });
  WaitPlacer().run(kernel);
  return success();
}

} // namespace tlc
