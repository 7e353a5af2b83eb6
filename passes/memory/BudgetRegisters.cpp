// Moves the producer's idle registers to the consumers, and fits two blocks on a multiprocessor where both
// the registers and shared memory allow: one then computes while the other waits.
#include "passes/Passes.h"
#include "passes/analysis/Liveness.h"
#include "passes/analysis/Registers.h"

using namespace mlir;

namespace tlc {

namespace {

void budgetRoles(tile::KernelOp kernel, const Target& target, bool sharedFitsTwice) {
  auto roles = llvm::to_vector(kernel.getOps<tile::RoleOp>());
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
                         llvm::all_of(llvm::zip(roles, shareRegisters(kernel, target, 2)), isContent);
  kernel.setResidentBlocks(fitsTwice ? 2 : 1);
  const SmallVector<int64_t> shares = shareRegisters(kernel, target, fitsTwice ? 2 : 1);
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
  return success();
}

} // namespace tlc
