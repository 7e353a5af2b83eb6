// Gives the statements that are labelled for it to a producer: an added warpgroup, which repeats just the
// control flow, the variables and the arithmetic that they need. The user's threads keep the rest. Both roles
// are projections of one sequential program, so they cannot deadlock.
#include "passes/roles/SplitRoles.h"

#include "passes/Passes.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/Registers.h"
#include "passes/analysis/Rings.h"
#include "passes/support/Build.h"

using namespace mlir;

namespace tlc {
namespace {

void cloneNeeded(Block& from, OpBuilder builder, const ProgramSlice& needed, IRMapping& mapping) {
  for (Operation& op : from) {
    if (!needed.contains(&op))
      continue;
    if (!isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op)) {
      builder.clone(op, mapping)->removeAttr(tile::kProducerAttribute);
      continue;
    }
    Operation* shell = builder.cloneWithoutRegions(op, mapping);
    for (auto [region, copy] : llvm::zip(op.getRegions(), shell->getRegions()))
      for (Block& block : region) {
        Block& body = copy.emplaceBlock();
        for (const BlockArgument argument : block.getArguments())
          mapping.map(argument, body.addArgument(argument.getType(), argument.getLoc()));
        cloneNeeded(block, OpBuilder::atBlockEnd(&body), needed, mapping);
      }
  }
}

tile::RoleOp addRole(Builder& builder, StringRef name, int64_t threads) {
  auto role = tile::RoleOp::create(builder, name, threads, false, nullptr);
  role.getBodyRegion().emplaceBlock();
  return role;
}

void split(tile::KernelOp kernel) {
  const SmallVector<Operation*> statements = llvm::to_vector(llvm::make_pointer_range(*kernel.getBody()));
  Builder builder = Builder::atBlockEnd(kernel.getLoc(), kernel.getBody());
  tile::RoleOp consumer = addRole(builder, "consumer", kernel.getThreadsAttr().getInt());
  for (Operation* op : statements) {
    if (isa<tile::RingOp>(op) || llvm::any_of(op->getUsers(), llvm::IsaPred<tile::ReleaseOp>))
      op->moveBefore(consumer);
    else
      op->moveBefore(consumer.getBody(), consumer.getBody()->end());
  }

  ProgramSlice needed(consumer);
  SmallVector<Operation*> labelled;
  consumer.walk([&](Operation* op) {
    if (op->hasAttr(tile::kProducerAttribute)) {
      labelled.push_back(op);
      needed.addStatement(op);
    }
  });
  for (Operation* op : needed.statements())
    if (auto alloc = dyn_cast<tile::AllocOp>(op); alloc && Place(alloc).isMemory())
      alloc->moveBefore(consumer);
  IRMapping mapping;
  tile::RoleOp producer = addProjection(kernel, "producer", needed, mapping);
  for (Operation* op : labelled)
    op->erase();
  eraseDeadCode(consumer);
  producer.setOneThread(
      llvm::none_of(kernel.getOps<tile::RingOp>(), [](Value ring) { return RingEnds(ring).byAsyncCopy; }));
}

} // namespace

tile::RoleOp addProjection(tile::KernelOp kernel, StringRef name, const ProgramSlice& needed,
                           IRMapping& copies) {
  tile::RoleOp first = *kernel.getOps<tile::RoleOp>().begin();
  Builder builder = Builder::atBlockEnd(kernel.getLoc(), kernel.getBody());
  tile::RoleOp role = addRole(builder, name, kWarpgroup);
  cloneNeeded(*first.getBody(), OpBuilder::atBlockEnd(role.getBody()), needed, copies);
  return role;
}

LogicalResult splitRoles(tile::KernelOp kernel, const PassContext& /*context*/) {
  if (kernel.getOps<tile::RingOp>().empty())
    return success();
  if (kernel.getOps<tile::RoleOp>().empty())
    split(kernel);
  // All roles, and TMA, must see the rings' barriers initialised.
  Builder builder = builderAt(*kernel.getOps<tile::RoleOp>().begin());
  tile::FenceOp::create(builder);
  tile::BarrierOp::create(builder);
  return success();
}

} // namespace tlc
