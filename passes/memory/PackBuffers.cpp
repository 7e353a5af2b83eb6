#include "passes/memory/PackBuffers.h"

#include "passes/analysis/Groups.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/Rings.h"
#include "passes/analysis/Uniformity.h"

using namespace mlir;

namespace tlc {
namespace {

/// From and to, both included.
struct Span {
  int64_t begin = INT64_MAX;
  int64_t end = 0;

  bool meets(Span other) const { return begin <= other.end && other.begin <= end; }
};

struct LiveBuffer {
  tile::AllocOp buffer;
  size_t order = 0;
  Span liveRange;
  Demand demand;
  Span place;
  llvm::SmallSetVector<Operation*, 1> teams; ///< The roles or groups that use it; null is the whole block.

  /// Only within one role does the order of statements say anything of time.
  bool meets(const LiveBuffer& other) const {
    return teams.size() > 1 || teams != other.teams || liveRange.meets(other.liveRange);
  }
};

/// A buffer lives through any loop that may carry its contents round.
Operation* outermostCarrier(Operation* user, tile::AllocOp buffer) {
  Operation* carrier = user;
  for (Operation* parent = user->getParentOp(); !parent->isAncestor(buffer); parent = parent->getParentOp())
    if (isa<LoopLikeOpInterface, tile::ParallelOp>(parent))
      carrier = parent;
  return carrier;
}

SmallVector<LiveBuffer> findLiveBuffers(tile::KernelOp kernel, tile::Space space,
                                        function_ref<Demand(tile::AllocOp)> demandOf) {
  DenseMap<Operation*, Span> times;
  int64_t now = 0;
  kernel->walk([&](Operation* op, const WalkStage& stage) {
    Span& time = times[op];
    time.end = ++now;
    if (stage.isBeforeAllRegions())
      time.begin = now;
  });

  const Uniformity threads = Uniformity::onThread(kernel);
  SmallVector<LiveBuffer> buffers;
  for (const auto& [root, accesses] : accessesByRoot(kernel)) {
    if (Place(root).space() != space)
      continue;
    LiveBuffer own{
        .buffer = Place(root).alloc(), .order = buffers.size(), .demand = demandOf(Place(root).alloc())};
    const auto use = [&](Operation* user) {
      // Threads that go their own ways may be anywhere in that code at once.
      Operation* control = threads.divergenceAround(user);
      const Span time = times[outermostCarrier(control ? control : user, own.buffer)];
      own.liveRange = {std::min(own.liveRange.begin, time.begin), std::max(own.liveRange.end, time.end)};
      own.teams.insert(teamAround(user));
    };
    for (const tile::Access& access : accesses) {
      if (isStartedByHand(access.op)) // Nothing says that it is ever waited for.
        own.liveRange.end = INT64_MAX;
      // Other blocks keep their own time.
      if (access.writes() && (leavesBlock(access.op) || leavesBlock(access.op->getParentOp())))
        own.liveRange = {0, INT64_MAX};
      if (!fillsSlot(access)) {
        use(access.op);
        continue;
      }
      // A slot may be filled at any time before its reader waits for it, but never after the last wait.
      own.liveRange.begin = 0;
      for (Operation* user : access.op->getParentOfType<tile::ProduceOp>().getRing().getUsers())
        if (isa<tile::ConsumeOp>(user))
          use(user);
    }
    // Other blocks may write an inbox at any time.
    for (Operation* user : root.getUsers())
      if (auto gather = dyn_cast<tile::ClusterGatherOp>(user); gather && gather.getInbox() == root)
        own.liveRange = {0, now};
    buffers.push_back(own);
  }
  return buffers;
}

} // namespace

int64_t packBuffers(tile::KernelOp kernel, tile::Space space, function_ref<Demand(tile::AllocOp)> demandOf,
                    function_ref<void(tile::AllocOp, int64_t)> place) {
  SmallVector<LiveBuffer> buffers = findLiveBuffers(kernel, space, demandOf);
  llvm::sort(buffers, [](const LiveBuffer& a, const LiveBuffer& b) {
    return std::tie(b.demand.size, a.order) < std::tie(a.demand.size, b.order);
  });

  SmallVector<LiveBuffer> placed; // By offset.
  int64_t total = 0;
  for (LiveBuffer own : buffers) {
    int64_t offset = 0;
    for (const LiveBuffer& other : placed)
      if (other.meets(own) && other.place.meets({offset, offset + own.demand.size - 1}))
        offset = static_cast<int64_t>(llvm::alignTo(other.place.end + 1, own.demand.alignment));
    own.place = {offset, offset + own.demand.size - 1};
    place(own.buffer, offset);
    total = std::max(total, offset + own.demand.size);
    placed.insert(
        llvm::partition_point(placed, [&](const LiveBuffer& other) { return other.place.begin < offset; }),
        own);
  }
  return total;
}

} // namespace tlc
