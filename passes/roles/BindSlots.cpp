// Checks the rings and roles that a user wrote, and makes each use of a ring's buffer refer to the current
// slot.
#include "passes/Passes.h"
#include "passes/analysis/BulkCopy.h"
#include "passes/analysis/Registers.h"
#include "passes/roles/AssignLoads.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

LogicalResult checkProducer(tile::RoleOp producer, const StagedBuffers& staging) {
  Facts facts;
  const WalkResult result =
      producer.getBody()->walk([&](Operation* op) -> WalkResult {
        if (auto load = dyn_cast<tile::CopyOp>(op); load && isa<tile::ProduceOp>(op->getParentOp())) {
          std::string obstacle = BulkCopy(load).obstacle(facts);
          if (obstacle.empty() && !staging.isReadOnly(load.getSource()))
            obstacle = "the kernel may write the memory of `" + Place(load.getSource()).name().str() + "`";
          return obstacle.empty() ? success()
                                  : emitError(op->getLoc())
                                        << "TMA cannot fill this ring: " << obstacle
                                        << "; T.role() in place of T.producer() can do without it";
        }
        const bool isThreadPrivate = llvm::all_of(tile::accessesWithin(op), [&](const tile::Access& access) {
          return Place(access.buffer).space() == tile::Space::Local || staging.isReadOnly(access.buffer);
        });
        if (isa<scf::SCFDialect>(op->getDialect()) ||
            isa<tile::ProduceOp, tile::AllocOp, tile::AssertOp>(op) ||
            (isa<tile::LoadOp, tile::StoreOp>(op)
                 ? isThreadPrivate
                 : isMemoryEffectFree(op) && !isa<tile::ThreadIdOp, tile::ParallelOp>(op)))
          return WalkResult::advance();
        return emitError(op->getLoc())
               << "a producer is one thread: it may only fill rings, compute scalars and read "
                  "tensors that the kernel does not write";
      });
  return failure(result.wasInterrupted());
}

/// The op before which an access's slot is chosen. A parallel or unrolled loop may be rebuilt with one vector
/// access for several iterations, so its buffers must come from outside it.
Operation* statementOf(Operation* access) {
  Operation* statement = access;
  for (Operation* op = access->getParentOp(); !isa<tile::RoleOp>(op); op = op->getParentOp())
    if (isa<tile::ParallelOp>(op) ||
        (op->hasAttr(tile::kUnrollAttribute) &&
         !holds(op, llvm::IsaPred<tile::ProduceOp, tile::ConsumeOp, tile::ReleaseOp>)))
      statement = op;
  return statement;
}

bool readsFragment(Operation& op) {
  return llvm::any_of(tile::accessesWithin(&op), [](const tile::Access& access) {
    return Place(access.buffer).space() == tile::Space::Fragment;
  });
}

/// A load that is all that the body does with its buffer may finish in the background.
void chooseMeans(tile::ProduceOp produce, ArrayRef<Value> buffers, const StagedBuffers& staging) {
  const AccessesByRoot accesses = accessesByRoot(produce);
  for (Operation& op : *produce.getBody()) {
    const std::optional<TileLoad> load = TileLoad::of(&op);
    if (!load || !llvm::is_contained(buffers, tile::rootOf(load->destination)))
      continue;
    Facts facts;
    InFlightDiagnostic remark = emitRemark(op.getLoc());
    const std::string noTma = obstacleToTma(*load), noAsyncCopy = load->obstacleToAsyncCopy(facts);
    if (!staging.isReadOnly(load->source) || accesses.lookup(tile::rootOf(load->destination)).size() > 1) {
      remark << "is waited for at once: the kernel may write its source, or this T.produce touches its "
                "buffer again";
    } else if (readsFragment(op)) { // Its layout decides which thread takes which element.
      remark << "is waited for at once: its place depends on a fragment; keep that in shared memory";
    } else if (noTma.empty()) {
      cast<tile::CopyOp>(op).setKind(tile::CopyKind::Bulk);
      remark << "loads by TMA";
    } else if (noAsyncCopy.empty() && !Place(load->source).windows()) {
      load->makeAsync();
      remark << "loads by cp.async (not by TMA: " << noTma << ")";
    } else {
      remark << "is waited for at once: " << noTma;
    }
  }
}

void bindFiller(tile::ProduceOp produce, ArrayRef<Value> buffers) {
  const AccessesByRoot accesses = accessesByRoot(produce);
  Builder builder = Builder::atBlockBegin(produce.getLoc(), produce.getBody());
  for (const Value buffer : buffers)
    if (accesses.contains(buffer))
      redirect(produce, buffer, tile::SlotOp::create(builder, buffer, produce.getBody()->getArgument(0)));
}

/// The slot that the role last waited for is kept in a variable, since a wait may stand in any branch or
/// loop.
void bindReader(tile::RoleOp role, tile::RingOp ring, ArrayRef<Value> buffers) {
  const auto waits = llvm::filter_to_vector(ring->getUsers(), [&](Operation* user) {
    return isa<tile::ConsumeOp>(user) && role->isAncestor(user);
  });
  if (waits.empty())
    return;
  Builder builder = Builder::atBlockBegin(ring.getLoc(), role.getBody());
  const Type index = builder.getIndexType();
  const Value current = allocate(builder, tile::Space::Local, {}, index, "slot");
  storeFrom(builder, index, Index(builder, 0), current, {});
  for (Operation* wait : waits) {
    builder.setInsertionPointAfter(wait);
    storeFrom(builder, index, wait->getResult(0), current, {});
  }
  const AccessesByRoot accesses = accessesByRoot(role);
  for (const Value buffer : buffers) {
    llvm::SetVector<Operation*> statements;
    for (const tile::Access& access : accesses.lookup(buffer))
      if (!isa<tile::ReleaseOp>(access.op) && !Place(access.buffer).slot)
        statements.insert(statementOf(access.op));
    for (Operation* statement : statements) {
      builder.setInsertionPoint(statement);
      const Index slot = Index(builder, loadAs(builder, index, current, {})) % ring.getSlotsAttr().getInt();
      redirect(statement, buffer, tile::SlotOp::create(builder, buffer, slot));
    }
  }
}

/// The buffers with slots that the ring's `T.produce` writes. The front end has seen to it that they are no
/// other ring's.
Values buffersOf(tile::RingOp ring) {
  llvm::SetVector<Value> buffers;
  for (Operation* user : ring->getUsers())
    if (isa<tile::ProduceOp>(user))
      for (const tile::Access& access : tile::accessesWithin(user))
        if (const Place place(access.buffer);
            access.writes() && !isa<tile::ReleaseOp>(access.op) && place.alloc() && place.alloc().getSlots())
          buffers.insert(place.root);
  return {buffers.begin(), buffers.end()};
}

} // namespace

LogicalResult bindSlots(tile::KernelOp kernel, const PassContext& context) {
  const auto roles = llvm::to_vector(kernel.getOps<tile::RoleOp>());
  if (roles.empty())
    return success();
  if (const std::string obstacle = obstacleToRoles(kernel, context.target); !obstacle.empty())
    return emitError(roles.back()->getLoc()) << obstacle;
  const StagedBuffers staging(kernel);
  if (tile::RoleOp last = roles.back(); last.getOneThread() && failed(checkProducer(last, staging)))
    return failure();

  for (const tile::RingOp ring : kernel.getOps<tile::RingOp>()) {
    const Values buffers = buffersOf(ring);
    for (Operation* user : ring->getUsers())
      if (auto produce = dyn_cast<tile::ProduceOp>(user)) {
        chooseMeans(produce, buffers, staging);
        bindFiller(produce, buffers);
      }
    for (const tile::RoleOp role : roles)
      bindReader(role, ring, buffers);
  }
  return success();
}

} // namespace tlc
