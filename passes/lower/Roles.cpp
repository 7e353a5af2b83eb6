// Roles as the arms of a branch on the wave, each with its own registers and named barriers.
//
// Barrier 0 is the block's. Each role of several threads has the next one, and then each warpgroup has one at
// which it waits for its turn.
#include "passes/analysis/Registers.h"
#include "passes/lower/Lowering.h"
#include "passes/lower/Tmem.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc::lower {
namespace {

/// With no role, gives the first barrier that is no role's.
int64_t barrierOf(Lowering& lowering, tile::RoleOp role) {
  int64_t id = 1;
  for (tile::RoleOp other : lowering.kernel.getOps<tile::RoleOp>()) {
    if (other == role)
      break;
    id += other.getOneThread() ? 0 : 1;
  }
  return id;
}

Index warpgroup(Lowering& lowering, Builder& builder) {
  return lowering.wave(builder) / (kWarpgroup / lowering.target.waveSize);
}

} // namespace

int64_t registersAtLaunch(Lowering& lowering) {
  return evenShare(lowering.target, tile::threadsAround(lowering.kernel),
                   lowering.kernel.getResidentBlocksAttr().getInt());
}

void changeRegisters(Builder& builder, int64_t from, int64_t to) {
  if (to < from)
    simt::ReleaseRegistersOp::create(builder, to);
  else if (to > from)
    simt::ClaimRegistersOp::create(builder, to);
}

void moveBody(Operation* from, Builder& builder) {
  builder.getInsertionBlock()->getOperations().splice(builder.getInsertionPoint(),
                                                      from->getRegion(0).front().getOperations());
}

// The assembler needs the roles in the arms of branches, to give each its own registers.
void lowerRoles(Lowering& lowering) {
  const auto roles = llvm::to_vector(lowering.kernel.getOps<tile::RoleOp>());
  if (roles.empty())
    return;
  Builder builder = builderAt(roles.front());
  int64_t first = 0;
  for (tile::RoleOp role : roles) {
    finishFilling(lowering, role);
    builder.setLoc(role.getLoc());
    const int64_t end = first + tile::threadsAround(role);
    scf::IfOp branch;
    if (role != roles.back()) {
      branch = scf::IfOp::create(builder, lowering.wave(builder) < end / lowering.target.waveSize,
                                 /*withElseRegion=*/true);
      builder.setInsertionPointToStart(branch.thenBlock());
    }
    simt::CommentOp::create(builder, role.getName());
    if (role.getRegisters())
      changeRegisters(builder, registersAtLaunch(lowering), role.getRegistersAttr().getInt());
    const auto run = [&] { moveBody(role, builder); };
    if (!role.getOneThread())
      run();
    else if (holds(role, llvm::IsaPred<tile::GemmOp>))
      when(builder, lowering.wave(builder).equals(first / lowering.target.waveSize),
           [&] { when(builder, electOne(builder), run); });
    else
      when(builder, lowering.thread(builder).equals(first), run);
    if (branch)
      builder.setInsertionPointToStart(branch.elseBlock());
    first = end;
  }
}

void lower(Lowering& lowering, Builder& builder, tile::BarrierOp barrier) {
  if (barrier->getParentOfType<tile::GroupOp>())
    meetGroup(lowering, builder, threadsAt(barrier));
  else if (const tile::RoleOp role = Lowering::roleAt(builder))
    simt::BarrierOp::create(builder, barrierOf(lowering, role), tile::threadsAround(role));
  else if (lowering.kernel.getCluster() > 1 && !lowering.kernel.getEmulated() &&
           !lowering.kernel.getOps<tile::RingOp>().empty()) // It only publishes the rings.
    simt::MeetClusterOp::create(builder);
  else
    simt::BarrierOp::create(builder, 0, 0);
}

void lower(Lowering& lowering, Builder& builder, tile::OrderWaitOp take) {
  const Index own = warpgroup(lowering, builder);
  when(builder, take.getOnlyFirst() ? own.equals(0) : boolean(builder, true),
       [&] { simt::BarrierWaitOp::create(builder, 2 * kWarpgroup, own + barrierOf(lowering, nullptr)); });
}

void lower(Lowering& lowering, Builder& builder, tile::OrderArriveOp pass) {
  const Index next = (warpgroup(lowering, builder) + 1) % (Lowering::threads(builder) / kWarpgroup);
  when(builder, pass.getOnlyLast() ? next.equals(0) : boolean(builder, true),
       [&] { simt::BarrierArriveOp::create(builder, 2 * kWarpgroup, next + barrierOf(lowering, nullptr)); });
}

} // namespace tlc::lower
