// Moves the producer's idle registers to the consumers, and fits two blocks on a multiprocessor where both
// the registers and shared memory allow: one then computes while the other waits.
#include "passes/Passes.h"
#include "passes/analysis/Groups.h"
#include "passes/analysis/Liveness.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/Registers.h"

using namespace mlir;

namespace tlc {

namespace {

void budgetRoles(tile::KernelOp kernel, const Target& target, bool sharedFitsTwice) {
  auto roles = llvm::to_vector(kernel.getOps<tile::RoleOp>());
  const auto teams = llvm::to_vector_of<Operation*>(roles);
  const int64_t threads = blockThreads(kernel);
  // Registers are handed over by whole warpgroups.
  if (llvm::any_of(roles, [](tile::RoleOp role) { return role.getThreads() % kWarpgroup != 0; }))
    return;
  const auto isContent = [](auto pair) {
    auto [role, share] = pair;
    return onlyLoads(role) || share >= estimateRegisters(role);
  };
  const bool fitsTwice = sharedFitsTwice && threads == 2 * kWarpgroup &&
                         evenShare(target, threads, 2) >= registersAtLaunch(kernel, target) &&
                         llvm::all_of(llvm::zip(roles, shareRegisters(teams, target, 2)), isContent);
  kernel.setResidentBlocks(fitsTwice ? 2 : 1);
  const SmallVector<int64_t> shares = shareRegisters(teams, target, fitsTwice ? 2 : 1);
  const int64_t atLaunch = evenShare(target, threads, fitsTwice ? 2 : 1);
  if (*llvm::max_element(shares) <= atLaunch || 2 * estimateRegisters(kernel) <= atLaunch)
    return;

  InFlightDiagnostic remark = emitRemark(kernel.getLoc()) << "registers a thread:";
  for (auto [role, share] : llvm::zip_equal(roles, shares)) {
    role.setRegisters(share);
    remark << (role == roles.front() ? " " : ", ") << role.getName() << " " << share;
  }
  remark.report();
  for (auto [role, share] : llvm::zip_equal(roles, shares))
    if (const int64_t live = registerPressure(role); live > share)
      emitRemark(role.getLoc()) << "spills: the fragments that are live together take " << live
                                << " registers a thread; use smaller tiles or more threads";
}

/// Why the groups cannot hand registers over, in a user's words; empty if they can.
std::string obstacleToHandingOver(ArrayRef<tile::GroupOp> fork, tile::KernelOp kernel) {
  int64_t threads = 0;
  for (const tile::GroupOp group : fork)
    if (const ThreadRange range = threadsIn(group);
        range.first % kWarpgroup == 0 && range.count % kWarpgroup == 0)
      threads += range.count;
  if (threads != tile::threadsAround(kernel))
    return "these groups are not whole warpgroups that together make up the block";
  // The assembler keeps such a fragment in every thread, since it cannot tell which need it.
  Operation* loop = fork.front()->getParentOfType<LoopLikeOpInterface>();
  bool hasPassed = false;
  for (const tile::Access& access : tile::accessesWithin(kernel)) {
    const auto isAround = [&](Operation* op) {
      return llvm::any_of(fork, [&](tile::GroupOp group) { return group->isAncestor(op); });
    };
    const Place place(access.buffer);
    hasPassed |= isAround(access.op);
    if (place.space() == tile::Space::Fragment && (hasPassed || loop) && !isAround(place.alloc()))
      return "`" + place.name().str() + "` is live outside them";
  }
  return "";
}

/// What the user has asked for, if the hardware allows it.
std::optional<SmallVector<int64_t>> requestedShares(ArrayRef<tile::GroupOp> fork, int64_t atLaunch) {
  SmallVector<int64_t> shares;
  int64_t spare = 0;
  for (tile::GroupOp group : fork) {
    shares.push_back(static_cast<int64_t>(group.getRegisters().value_or(atLaunch)));
    spare += (atLaunch - shares.back()) * threadsIn(group).count;
  }
  return spare >= 0 && *llvm::max_element(shares) > atLaunch ? std::optional(shares) : std::nullopt;
}

void budgetFork(ArrayRef<tile::GroupOp> fork, tile::KernelOp kernel, const Target& target) {
  const int64_t atLaunch = evenShare(target, tile::threadsAround(kernel), 1);
  std::optional<SmallVector<int64_t>> shares = requestedShares(fork, atLaunch);
  const bool isShort =
      llvm::any_of(fork, [&](tile::GroupOp group) { return estimateRegisters(group) > atLaunch * 3 / 4; });
  for (tile::GroupOp group : fork)
    group.removeRegistersAttr();
  if (!target.hasRegisterHandoff || (!shares && !isShort) || fork.size() == 1)
    return;
  if (const std::string obstacle = obstacleToHandingOver(fork, kernel); !obstacle.empty()) {
    emitRemark(fork.front()->getLoc()) << "each thread keeps " << atLaunch << " registers: " << obstacle;
    return;
  }
  if (!shares)
    shares = shareRegisters(llvm::to_vector_of<Operation*>(fork), target, 1);
  if (*llvm::max_element(*shares) <= atLaunch)
    return;
  kernel.setResidentBlocks(1);
  for (auto [group, share] : llvm::zip_equal(llvm::to_vector(fork), *shares)) {
    group.setRegisters(share);
    emitRemark(group.getLoc()) << "threads from " << group.getFirst() << " on have " << share
                               << " registers each";
  }
}

} // namespace

LogicalResult budgetRegisters(tile::KernelOp kernel, const PassContext& context) {
  const Target& target = context.target;
  const int64_t reserved = target.sharedBytesPerMultiprocessor - target.sharedBytesPerBlock;
  const bool sharedFitsTwice =
      2 * (kernel.getSharedBytesAttr().getInt() + reserved) <= target.sharedBytesPerMultiprocessor;
  if (kernel.getOps<tile::RoleOp>().empty())
    kernel.setResidentBlocks(sharedFitsTwice && productsFitTwice(kernel, target) ? 2 : 1);
  else if (target.hasRegisterHandoff)
    budgetRoles(kernel, target, sharedFitsTwice);
  kernel.walk([&](tile::GroupOp group) {
    if (const SmallVector<tile::GroupOp> fork = forkFrom(group); !fork.empty())
      budgetFork(fork, kernel, target);
  });
  return success();
}

} // namespace tlc
