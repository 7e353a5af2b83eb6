// The exchange of tiles within a cluster: its barrier, and stores into other blocks' shared memory.
#include "passes/lower/Lowering.h"

using namespace mlir;

namespace tlc::lower {
namespace {

int64_t offsetOf(Value buffer) { return Place(buffer).alloc().getOffsetAttr().getInt(); }

} // namespace

void openInboxes(Lowering& lowering) {
  llvm::MapVector<Value, int64_t> inboxes;
  Operation* first = nullptr;
  Block& body = lowering.kernel.getBodyRegion().front();
  lowering.kernel.walk([&](tile::ClusterGatherOp gather) {
    inboxes[gather.getInbox()] = gather.getSlotsAttr().getInt();
    first = first ? first : body.findAncestorOpInBlock(*gather);
  });
  if (inboxes.empty())
    return;
  Builder& builder = lowering.prologue;
  when(builder, lowering.thread(builder).equals(0), [&] {
    for (const auto& [inbox, slots] : inboxes)
      for (int64_t slot = 0; slot < slots; ++slot)
        simt::MbarrierInitOp::create(builder, lowering.kernel.getCluster(),
                                     Index(builder, offsetOf(inbox) + slot * kMbarrierBytes));
  });
  // Nothing may be sent to a block before it has come this far. Loads can start in the meantime.
  if (isa<tile::RoleOp>(first)) {
    if (lowering.kernel.getOps<tile::RingOp>().empty()) // Rings are published by such a meeting.
      simt::MeetClusterOp::create(builder);
    return;
  }
  simt::ClusterArriveOp::create(builder);
  Builder waiter = builderAt(first);
  simt::ClusterWaitOp::create(waiter);
}

void lower(Lowering& lowering, Builder& builder, tile::ClusterGatherOp gather) {
  const Place source(gather.getSource());
  const int64_t blocks = lowering.kernel.getClusterAttr().getInt(), slots = gather.getSlotsAttr().getInt();
  const int64_t bytes = source.buffer.getType().getElementCount() * source.elementBytes();
  const int64_t width = bytes % kVectorBytes == 0 ? kVectorBytes : 4, pieces = bytes / width;
  const Index turn(builder, gather.getTurn());
  const Index barrier = turn % slots * kMbarrierBytes + offsetOf(gather.getInbox());
  const Index place = (turn % slots * blocks + lowering.block(builder) % blocks) * bytes +
                      (offsetOf(gather.getInbox()) + tile::ClusterGatherOp::kHeaderBytes);
  const bool areAllMembers = getConstantIntValue(gather.getMembers()) == (1 << blocks) - 1;
  const auto isMember = [&](Index rank, bool wanted) {
    if (areAllMembers)
      return boolean(builder, wanted);
    return (Index(builder, arith::ShRUIOp::create(builder, gather.getMembers(), rank)) % 2)
        .equals(int{wanted});
  };

  const Index thread = lowering.thread(builder);
  const int64_t threads = Lowering::threads(builder);
  repeat(builder, llvm::divideCeilSigned(blocks * pieces, threads), Unroll::No, [&](Index round) {
    const Index item = round * threads + thread;
    when(builder, item < blocks * pieces, [&] {
      const Index rank = item / pieces, offset = item % pieces * width;
      when(builder, isMember(rank, true), [&] {
        simt::SendSharedOp::create(builder, width, rank, place + offset, offset + offsetOf(source.buffer),
                                   barrier);
      });
    });
  });
  // The phase has an arrival for each rank, which says what to expect of it.
  when(builder, thread < blocks, [&] {
    when(builder, isMember(thread, true), [&] { simt::MbarrierExpectOp::create(builder, bytes, barrier); });
    when(builder, isMember(thread, false), [&] { simt::MbarrierArriveOp::create(builder, barrier); });
  });
  simt::MbarrierWaitOp::create(builder, barrier, turn / slots % 2);
}

void lower(Lowering& /*lowering*/, Builder& builder, tile::ClusterBarrierOp barrier) {
  if (barrier.getArrives())
    simt::ClusterReleaseOp::create(builder);
  if (barrier.getWaits())
    simt::ClusterWaitOp::create(builder);
}

void lower(Lowering& lowering, Builder& builder, tile::ClusterCopyOp copy) {
  const Place source(copy.getSource()), destination(copy.getDestination());
  const int64_t width =
      std::min(source.rowVectorWidth(lowering.facts), destination.rowVectorWidth(lowering.facts));
  const int64_t pieces = source.buffer.getType().getElementCount() / width,
                threads = Lowering::threads(builder);
  repeat(builder, llvm::divideCeilSigned(pieces, threads), Unroll::No, [&](Index round) {
    const Index piece = round * threads + lowering.thread(builder);
    when(builder, piece < pieces, [&] {
      Values at(source.shape().size());
      Index rest = piece * width;
      for (auto [index, extent] : llvm::reverse(llvm::zip_equal(at, source.shape()))) {
        index = rest % extent;
        rest = rest / extent;
      }
      const auto offsetIn = [&](const Place& place) {
        return Lowering::sharedOffset(builder, place, place.indicesOf(builder, at));
      };
      const Index to = offsetIn(destination);
      simt::CopySharedToOp::create(builder, width * source.elementBytes(), copy.getRank(), to,
                                   offsetIn(source));
    });
  });
  // An arrival at the other block's mbarrier publishes only what the cluster can see already.
  simt::FenceClusterOp::create(builder);
}

} // namespace tlc::lower
