// Turns the loads that a producer will run into rings, and labels its statements for `split-roles`.
//
//     copy A to a                 ring.produce { copy bulk A to slot(a) }
//     gemm a, ...         ->      slot = ring.wait
//                                 gemm slot(a), ...
//                                 ring.release
#include "passes/Passes.h"
#include "passes/roles/AssignLoads.h"
#include "passes/support/Build.h"

using namespace mlir;

namespace tlc {
namespace {

/// The producer draws the next ticket while the consumers still work on this one.
constexpr int64_t kTicketSlots = 2;

template <typename Op>
Op forProducer(Op op) {
  op->setAttr(tile::kProducerAttribute, UnitAttr::get(op->getContext()));
  return op;
}

tile::RingOp declareRing(tile::KernelOp kernel, int64_t slots) {
  Builder builder = Builder::atBlockBegin(kernel.getLoc(), kernel.getBody());
  return tile::RingOp::create(builder, tile::RingType::get(builder.getContext()), slots, nullptr, false);
}

void chooseMeans(const TileLoad& load, int64_t slots) {
  InFlightDiagnostic remark = emitRemark(load.location());
  if (load.isTicket()) {
    remark << "is drawn ahead by the producer";
  } else if (const std::string obstacle = obstacleToTma(load); obstacle.empty()) {
    cast<tile::CopyOp>(load.op).setKind(tile::CopyKind::Bulk);
    remark << "loads by TMA from a producer thread";
  } else {
    load.makeAsync();
    remark << "loads by cp.async from a producer warpgroup (not by TMA: " << obstacle << ")";
  }
  remark << ", in a ring of " << slots << (slots == 1 ? " slot" : " slots");
}

/// A gather that reads variables or shared memory must stay where it is.
bool mayBeDelayed(const Fill& fill) {
  return llvm::all_of(
             tile::accessesWithin(fill.last().op),
             [](const tile::Access& access) { return access.writes() || Place(access.buffer).tensor(); }) &&
         !fill.last().isTicket();
}

/// Buffers that are always needed and freed together share their barriers.
bool goTogether(const StagedBuffer& a, const StagedBuffer& b) {
  return llvm::equal(a.fills, b.fills, [](const Fill& x, const Fill& y) {
    return x.firstReader == y.firstReader && x.lastReader == y.lastReader &&
           x.last().op->getBlock() == y.last().op->getBlock() && mayBeDelayed(x) && mayBeDelayed(y);
  });
}

/// One slot's way round a ring: a fill of each of its buffers.
struct Turn {
  tile::RingOp ring;
  SmallVector<Fill> fills;
  Values buffers;

  const Fill& lastFill() const {
    return *llvm::max_element(
        fills, [](const Fill& a, const Fill& b) { return a.last().op->isBeforeInBlock(b.last().op); });
  }
};

void formReaders(Turn turn) {
  const Fill& last = turn.lastFill();
  Builder builder(last.last().location(), last.firstReader);
  const bool isRead = last.firstReader != last.last().op;
  if (!isRead)
    builder.setInsertionPointAfter(last.firstReader);
  const Value full = tile::ConsumeOp::create(builder, turn.ring);
  for (auto [fill, buffer] : llvm::zip(turn.fills, turn.buffers))
    fill.redirectReaders(tile::SlotOp::create(builder, buffer, full));
  if (isRead)
    builder.setInsertionPointAfter(last.lastReader);
  builder.setLoc(last.lastReader->getLoc());
  tile::ReleaseOp::create(builder, turn.ring, turn.buffers);
}

void formFill(Turn turn) {
  Builder builder = builderAt(turn.lastFill().last().op);
  auto produce = forProducer(tile::ProduceOp::create(builder, turn.ring));
  const Value filled =
      produce.getBodyRegion().emplaceBlock().addArgument(builder.getIndexType(), builder.getLoc());
  for (auto [fill, buffer] : llvm::zip(turn.fills, turn.buffers))
    for (const TileLoad& load : fill.loads) {
      chooseMeans(load, turn.ring.getSlotsAttr().getInt());
      builder.setInsertionPointToEnd(produce.getBody());
      const Value slot = tile::SlotOp::create(builder, buffer, filled);
      if (load.isTicket()) // A role numbers its own threads.
        load.op->setOperand(
            0, Index(builder, tile::ThreadIdOp::create(builder, builder.getIndexType())).equals(0));
      load.op->moveBefore(produce.getBody(), produce.getBody()->end());
      redirect(load.op, buffer, slot);
    }
}

void addRing(ArrayRef<StagedBuffer> members, tile::KernelOp kernel, SmallVector<Turn>& turns) {
  const int64_t slots =
      std::max(slotsOf(members.front()), members.front().fills.front().last().isTicket() ? kTicketSlots : 1);
  const tile::RingOp ring = declareRing(kernel, slots);
  Values buffers;
  for (StagedBuffer staged : members) {
    staged.buffer->moveBefore(ring);
    staged.buffer.setSlots(slots);
    buffers.push_back(staged.buffer);
  }
  for (const size_t index : llvm::seq(members.front().fills.size()))
    turns.push_back(
        {ring, llvm::map_to_vector(members, [&](const StagedBuffer& staged) { return staged.fills[index]; }),
         buffers});
}

/// Throughout the statement, the producer may read what the consumers have written before it.
void lend(Operation* statement, bool toTma, tile::KernelOp kernel) {
  const Value ring = declareRing(kernel, 1);
  Builder builder = builderAt(statement);
  // `choose-stores` has drained TMA's own stores already.
  if (Operation* before = statement->getPrevNode();
      toTma &&
      !(isa_and_present<tile::BarrierOp>(before) && isa_and_present<tile::DrainOp>(before->getPrevNode())))
    tile::DrainOp::create(builder);
  tile::LendOp::create(builder, ring);
  forProducer(tile::ConsumeOp::create(builder, ring));
  builder.setInsertionPointAfter(statement);
  forProducer(tile::ReleaseOp::create(builder, ring, ValueRange()));
  tile::ReclaimOp::create(builder, ring);
  emitRemark(statement->getLoc()) << "the producer waits here for what the consumers have written";
}

} // namespace

LogicalResult formRings(tile::KernelOp kernel, const PassContext& context) {
  if (!context.target.hasBulkCopy || !kernel.getOps<tile::RoleOp>().empty())
    return success();
  const Assignment assignment = assignLoads(kernel, context.target);
  for (auto [statement, toTma] : assignment.loans)
    lend(statement, toTma, kernel);
  SmallVector<SmallVector<StagedBuffer>> rings;
  for (const StagedBuffer& staged : assignment.buffers) {
    auto* shared = llvm::find_if(rings, [&](const auto& ring) { return goTogether(ring.front(), staged); });
    (shared == rings.end() ? rings.emplace_back() : *shared).push_back(staged);
  }
  SmallVector<Turn> turns;
  for (const SmallVector<StagedBuffer>& members : rings)
    addRing(members, kernel, turns);
  // One ring's reader may be another's gather, so no load moves until all readers are bound.
  llvm::for_each(turns, formReaders);
  llvm::for_each(turns, formFill);
  return success();
}

} // namespace tlc
