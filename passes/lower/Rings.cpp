// Rings as pairs of mbarriers, and waits.
//
// Each thread counts its turns: the low bits are the slot, and the bit above them is the parity of the phase.
// With 3 slots the count goes 0 1 2 4 5 6 0. Dividing by 3 instead would lengthen the way from each wait to
// the next product.
// Fills, waits and releases are counted apart, since a role may do all three, and hold several slots.
#include "passes/lower/Lowering.h"
#include "passes/lower/Tmem.h"

using namespace mlir;

namespace tlc::lower {
namespace {

enum class Counter : std::uint8_t { Filled, Waited, Released };

class Ring {
public:
  Ring(Lowering& lowering, Builder& builder, Value ring, Counter counter = Counter::Filled)
      : builder_(builder), counters_(lowering.registers[ring]), counter_(builder, static_cast<int>(counter)),
        slots_(ring.getDefiningOp<tile::RingOp>().getSlotsAttr().getInt()),
        offset_(ring.getDefiningOp<tile::RingOp>().getOffsetAttr().getInt()) {}

  Index slot() { return asIndex(named(arith::RemUIOp::create(builder_, turn(), constant(round())), "slot")); }
  Value parity(bool flipped) {
    return builder_.createOrFold<arith::XOrIOp>(arith::DivUIOp::create(builder_, turn(), constant(round())),
                                                constant(flipped ? 1 : 0));
  }
  Index full(Index slot) const { return slot * kMbarrierBytes + offset_; }
  Index empty(Index slot) const { return full(slot) + slots_ * kMbarrierBytes; }

  /// The first round waits for the phase before the first, which has always ended.
  void awaitEmpty(Index slot) {
    const Value barrier = empty(slot);
    simt::MbarrierWaitOp::create(builder_, barrier, parity(true));
  }

  void advance() {
    Value step = constant(1);
    if (round() > slots_)
      step =
          arith::SelectOp::create(builder_, slot().equals(slots_ - 1), constant(round() - slots_ + 1), step);
    const Value next = arith::AddIOp::create(builder_, turn(), step, arith::IntegerOverflowFlags::nsw);
    simt::SetOp::create(builder_, counters_, counter_,
                        arith::RemUIOp::create(builder_, next, constant(2 * round())));
  }

private:
  /// What the count gains as it goes round the slots once.
  int64_t round() const { return static_cast<int64_t>(llvm::PowerOf2Ceil(slots_)); }
  Value turn() { return named(getRegister(builder_, counters_, counter_), "turn"); }
  Value constant(int64_t value) { return arith::ConstantIntOp::create(builder_, value, 32); }
  Index asIndex(Value value) {
    return {builder_, arith::IndexCastOp::create(builder_, builder_.getIndexType(), value)};
  }

  Builder& builder_;
  Value counters_;
  Index counter_;
  int64_t slots_;
  int64_t offset_;
};

/// A thread for which the slot does not wait must not wait for the slot either: it could miss a whole phase.
Value takesPart(Lowering& lowering, Builder& builder, const RingEnds& ends) {
  return ends.byAsyncCopy || ends.byThreads ? boolean(builder, true) : lowering.thread(builder).equals(0);
}

/// One lane arrives for each wave, once the others have finished.
void arriveByWave(Lowering& lowering, Builder& builder, function_ref<Value()> barrier) {
  if (!Lowering::roleAt(builder).getOneThread())
    simt::SyncWarpOp::create(builder);
  when(builder, lowering.lane(builder).equals(0),
       [&] { simt::MbarrierArriveOp::create(builder, barrier()); });
}

} // namespace

void lower(Lowering& lowering, Builder& builder, tile::RingOp ring) {
  const Value counters = lowering.registers[ring] =
      declareRegisters(builder, "turns", 3, builder.getI32Type());
  for (const Counter counter : {Counter::Filled, Counter::Waited, Counter::Released})
    simt::SetOp::create(builder, counters, Index(builder, static_cast<int>(counter)),
                        zeroOf(builder, builder.getI32Type()));
  const Ring barriers(lowering, builder, ring);
  const RingEnds& ends = lowering.rings.at(ring);
  const int64_t blocks = ring.getMulticast() ? lowering.kernel.getClusterAttr().getInt() : 1;
  when(builder, lowering.thread(builder).equals(0), [&] {
    repeat(builder, ring.getSlotsAttr().getInt(), Unroll::Yes, [&](Index slot) {
      simt::MbarrierInitOp::create(builder, ends.arrivalsToFill(lowering.target.waveSize),
                                   barriers.full(slot));
      simt::MbarrierInitOp::create(builder, ends.arrivalsToFree(lowering.target.waveSize) * blocks,
                                   barriers.empty(slot));
    });
  });
}

void lower(Lowering& lowering, Builder& builder, tile::ProduceOp produce) {
  Ring ring(lowering, builder, produce.getRing());
  const Index slot = ring.slot();
  produce.getBody()->getArgument(0).replaceAllUsesWith(slot);

  const RingEnds& ends = lowering.rings.at(produce.getRing());
  when(builder, takesPart(lowering, builder, ends), [&] { ring.awaitEmpty(slot); });
  const auto loads = llvm::filter_to_vector(produce.getOps<tile::CopyOp>(), [](tile::CopyOp copy) {
    return copy.getKind() == tile::CopyKind::Bulk && Place(copy.getSource()).tensor();
  });
  int64_t bytes = 0;
  for (const tile::CopyOp load : loads)
    bytes += BulkCopy(load).bytes();
  const Value isElected = lowering.thread(builder).equals(0);
  if (ends.byTma)
    when(builder, isElected, [&] { simt::MbarrierExpectOp::create(builder, bytes, ring.full(slot)); });
  moveBody(produce, builder);
  for (tile::CopyOp load : loads) {
    const OpBuilder::InsertionGuard restore(builder);
    builder.setInsertionPoint(load);
    builder.setLoc(load.getLoc());
    when(builder, isElected, [&] { issueBulkCopy(lowering, builder, load, ring.full(slot)); });
  }
  if (ends.byAsyncCopy)
    simt::CpAsyncArriveOp::create(builder, ring.full(slot));
  if (ends.byProducts)
    simt::Tcgen05CommitOp::create(builder, ring.full(slot));
  if (ends.byThreads)
    arriveByWave(lowering, builder, [&] { return ring.full(slot); });
  ring.advance();
}

void lower(Lowering& lowering, Builder& builder, tile::LendOp lend) {
  Ring ring(lowering, builder, lend.getRing());
  arriveByWave(lowering, builder, [&] { return ring.full(ring.slot()); });
  ring.advance();
}

void lower(Lowering& lowering, Builder& builder, tile::ReclaimOp reclaim) {
  Ring ring(lowering, builder, reclaim.getRing());
  ring.awaitEmpty(ring.slot());
}

void finishFilling(Lowering& lowering, tile::RoleOp role) {
  Builder builder = Builder::atBlockEnd(role.getLoc(), role.getBody());
  bool hasCopies = false;
  for (tile::RingOp op : lowering.kernel.getOps<tile::RingOp>()) {
    if (lowering.rings.at(op).filler != role)
      continue;
    hasCopies |= lowering.rings.at(op).byAsyncCopy;
    // A block must not end while another, or a product, may still release a slot in it.
    if (Ring ring(lowering, builder, op); op.getMulticast() || lowering.rings.at(op).isFreedByProducts)
      repeat(builder, op.getSlotsAttr().getInt(), Unroll::No, [&](Index) {
        when(builder, takesPart(lowering, builder, lowering.rings.at(op)),
             [&] { ring.awaitEmpty(ring.slot()); });
        ring.advance();
      });
  }
  if (hasCopies) {
    simt::CpAsyncCommitOp::create(builder);
    simt::CpAsyncWaitOp::create(builder, 0);
  }
}

void lower(Lowering& lowering, Builder& builder, tile::ConsumeOp consume) {
  Ring ring(lowering, builder, consume.getRing(), Counter::Waited);
  const Index slot = ring.slot();
  const Value full = ring.full(slot);
  simt::MbarrierWaitOp::create(builder, full, ring.parity(false));
  ring.advance();
  consume.replaceAllUsesWith(Value(slot));
}

void lower(Lowering& lowering, Builder& builder, tile::ReleaseOp release) {
  Ring ring(lowering, builder, release.getRing(), Counter::Released);
  const bool isMulticast = release.getRing().getDefiningOp<tile::RingOp>().getMulticast();
  if (lowering.rings.at(release.getRing()).isFreedByProducts) {
    const Value empty = ring.empty(ring.slot());
    if (isMulticast)
      simt::Tcgen05CommitInOp::create(builder, Index(builder, (1 << lowering.kernel.getCluster()) - 1),
                                      empty);
    else
      simt::Tcgen05CommitOp::create(builder, empty);
  } else if (isMulticast) {
    simt::SyncWarpOp::create(builder);
    const Index lane = lowering.lane(builder);
    when(builder, lane < lowering.kernel.getClusterAttr().getInt(),
         [&] { simt::MbarrierArriveInOp::create(builder, lane, ring.empty(ring.slot())); });
  } else {
    arriveByWave(lowering, builder, [&] { return ring.empty(ring.slot()); });
  }
  ring.advance();
}

void lower(Lowering& lowering, Builder& builder, tile::WaitOp wait) {
  switch (wait.getQueue()) {
  case tile::Queue::Gemm:
    if (lowering.target.tmemColumns > 0)
      return waitForProducts(lowering, builder, wait);
    if (wait.getPending() != kNoWait)
      simt::WgmmaWaitOp::create(builder, wait.getPending());
    for (const Value buffer : wait.getBuffers())
      pinRegisters(lowering, builder, buffer);
    break;
  case tile::Queue::BulkStore: {
    const bool isStoredByWarp =
        llvm::any_of(wait.getBuffers(), [](Value buffer) { return Place(buffer).warpRows() > 0; });
    when(builder, (isStoredByWarp ? lowering.lane(builder) : lowering.thread(builder)).equals(0),
         [&] { simt::TmaStoreWaitOp::create(builder, wait.getPending()); });
    if (isStoredByWarp)
      simt::SyncWarpOp::create(builder);
    break;
  }
  case tile::Queue::AsyncCopy: simt::CpAsyncWaitOp::create(builder, wait.getPending()); break;
  }
}

} // namespace tlc::lower
