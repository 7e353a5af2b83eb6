#include "passes/memory/Tenants.h"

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

struct Tenant {
  tile::AllocOp buffer;
  size_t order = 0;
  Span life;
  Demand demand;
  Span place;
  llvm::SmallSetVector<Operation*, 1> roles; ///< Or groups, that use it; null stands for the whole block.

  /// Only within one role does the order of statements say anything of time.
  bool meets(const Tenant& other) const {
    return roles.size() > 1 || roles != other.roles || life.meets(other.life);
  }
};

/// A buffer lives through any loop that may carry its contents round.
Operation* keeperOf(Operation* user, tile::AllocOp buffer) {
  Operation* keeper = user;
  for (Operation* parent = user->getParentOp(); !parent->isAncestor(buffer); parent = parent->getParentOp())
    if (isa<LoopLikeOpInterface, tile::ParallelOp>(parent))
      keeper = parent;
  return keeper;
}

SmallVector<Tenant> findTenants(tile::KernelOp kernel, tile::Space space,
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
  SmallVector<Tenant> tenants;
  for (const auto& [root, accesses] : accessesByRoot(kernel)) {
    if (Place(root).space() != space)
      continue;
    Tenant tenant{
        .buffer = Place(root).alloc(), .order = tenants.size(), .demand = demandOf(Place(root).alloc())};
    const auto use = [&](Operation* user) {
      // Threads that go their own ways may be anywhere in that code at once.
      Operation* control = threads.divergenceAround(user);
      const Span time = times[keeperOf(control ? control : user, tenant.buffer)];
      tenant.life = {std::min(tenant.life.begin, time.begin), std::max(tenant.life.end, time.end)};
      tenant.roles.insert(teamAround(user));
    };
    for (const tile::Access& access : accesses) {
      if (isStartedByHand(access.op)) // Nothing says that it is ever waited for.
        tenant.life.end = INT64_MAX;
      // Other blocks keep their own time.
      if (access.writes() && (leavesBlock(access.op) || leavesBlock(access.op->getParentOp())))
        tenant.life = {0, INT64_MAX};
      if (!fillsSlot(access)) {
        use(access.op);
        continue;
      }
      // A slot may be filled at any time before its reader waits for it, but never after the last wait.
      tenant.life.begin = 0;
      for (Operation* user : access.op->getParentOfType<tile::ProduceOp>().getRing().getUsers())
        if (isa<tile::ConsumeOp>(user))
          use(user);
    }
    // Other blocks may write an inbox at any time.
    for (Operation* user : root.getUsers())
      if (auto gather = dyn_cast<tile::ClusterGatherOp>(user); gather && gather.getInbox() == root)
        tenant.life = {0, now};
    tenants.push_back(tenant);
  }
  return tenants;
}

} // namespace

int64_t placeTenants(tile::KernelOp kernel, tile::Space space, function_ref<Demand(tile::AllocOp)> demandOf,
                     function_ref<void(tile::AllocOp, int64_t)> place) {
  SmallVector<Tenant> tenants = findTenants(kernel, space, demandOf);
  llvm::sort(tenants, [](const Tenant& a, const Tenant& b) {
    return std::tie(b.demand.size, a.order) < std::tie(a.demand.size, b.order);
  });

  SmallVector<Tenant> placed; // By offset.
  int64_t total = 0;
  for (Tenant tenant : tenants) {
    int64_t offset = 0;
    for (const Tenant& other : placed)
      if (other.meets(tenant) && other.place.meets({offset, offset + tenant.demand.size - 1}))
        offset = static_cast<int64_t>(llvm::alignTo(other.place.end + 1, tenant.demand.alignment));
    tenant.place = {offset, offset + tenant.demand.size - 1};
    place(tenant.buffer, offset);
    total = std::max(total, offset + tenant.demand.size);
    placed.insert(
        llvm::partition_point(placed, [&](const Tenant& other) { return other.place.begin < offset; }),
        tenant);
  }
  return total;
}

} // namespace tlc
