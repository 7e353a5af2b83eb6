// What users write for the hardware: mbarriers, named barriers, exchanges between lanes, and calls of C.
#include "dialects/tile/SharedLayout.h"
#include "passes/lower/Lowering.h"

using namespace mlir;

namespace tlc::lower {
namespace {

template <typename Op>
Index offsetOfBarrier(Builder& builder, Op op) {
  auto array = op.getBarriers().template getDefiningOp<tile::MbarriersOp>();
  return Index(builder, op.getIndex()) * kMbarrierBytes + array.getOffsetAttr().getInt();
}

/// The front end has given C a view of any shared buffer, so its elements are in row-major order.
Value pointerTo(Lowering& lowering, Builder& builder, const Place& place, ValueRange indices,
                bool isWritten) {
  if (place.tensor())
    return lowering.globalAddress(builder, place, indices);
  if (!place.isMemory()) {
    const auto [array, position] = lowering.registerOf(builder, place, indices);
    return simt::AtOp::create(builder, array, position);
  }
  const int64_t start = place.alloc().getOffsetAttr().getInt();
  const Value buffer = simt::SharedBufferOp::create(
      builder, simt::PointerType::get(builder.getContext(), place.elementType()), place.elementType(), start,
      tile::SharedLayout(place.alloc()).totalBytes(), isWritten);
  return simt::AtOp::create(builder, buffer,
                            (Lowering::sharedOffset(builder, place, indices) - start) / place.elementBytes());
}

} // namespace

void lower(Lowering& lowering, Builder& builder, tile::MbarriersOp array) {
  when(builder, lowering.thread(builder).equals(0), [&] {
    for (auto [index, arrivals] : llvm::enumerate(array.getArrivals()))
      simt::MbarrierInitOp::create(builder, arrivals,
                                   Index(builder, *array.getOffset() + index * kMbarrierBytes));
  });
}

void lower(Lowering& /*lowering*/, Builder& builder, tile::MbarrierArriveOp arrival) {
  const Value offset = offsetOfBarrier(builder, arrival);
  if (arrival.getRank()) {
    simt::MbarrierArriveInOp::create(builder, arrival.getRank(), offset);
    return;
  }
  if (arrival.getAfterCopies() && !arrival.getPublishesStores()) {
    simt::CpAsyncArriveOp::create(builder, offset);
    return;
  }
  if (arrival.getAfterCopies())
    simt::CpAsyncTrackOp::create(builder, offset);
  simt::MbarrierArriveOp::create(builder, offset);
}

void lower(Lowering& /*lowering*/, Builder& builder, tile::MbarrierExpectOp expect) {
  simt::MbarrierAddBytesOp::create(builder, offsetOfBarrier(builder, expect), expect.getBytes());
}

void lower(Lowering& /*lowering*/, Builder& builder, tile::MbarrierWaitOp wait) {
  const Value parity = builder.createOrFold<arith::AndIOp>(wait.getParity(), Index(builder, 1));
  simt::MbarrierWaitOp::create(builder, offsetOfBarrier(builder, wait), parity);
}

void lower(Lowering& lowering, Builder& builder, tile::MbarrierLoadOp load) {
  const tile::CopyOp copy = *load.getOps<tile::CopyOp>().begin();
  const Value offset = offsetOfBarrier(builder, load);
  moveBody(load, builder);
  simt::MbarrierAddBytesOp::create(builder, offset, Index(builder, BulkCopy(copy).bytes()));
  if (load.getBlocks() == 0)
    return issueBulkCopy(lowering, builder, copy, offset);
  const Index rank = lowering.block(builder) % lowering.kernel.getCluster(),
              blocks(builder, load.getBlocks());
  when(builder, rank.equals(std::countr_zero(load.getBlocks())),
       [&] { issueBulkCopy(lowering, builder, copy, offset, blocks); });
  when(builder, (Index(builder, arith::ShRUIOp::create(builder, blocks, rank)) % 2).equals(0),
       [&] { issueBulkCopy(lowering, builder, copy, offset); });
}

void lower(Lowering& /*lowering*/, Builder& builder, tile::NamedBarrierOp barrier) {
  if (barrier.getOnlyArrives())
    simt::BarrierArriveOp::create(builder, barrier.getCount(), barrier.getId());
  else
    simt::BarrierWaitOp::create(builder, barrier.getCount(), barrier.getId());
}

void lower(Lowering& /*lowering*/, Builder& builder, tile::WaveBarrierOp barrier) {
  simt::SyncLanesOp::create(builder, barrier.getMask());
}

void lower(Lowering& /*lowering*/, Builder& builder, tile::ShuffleOp shuffle) {
  shuffle.replaceAllUsesWith(simt::ShuffleOp::create(builder, static_cast<uint64_t>(shuffle.getKind()),
                                                     shuffle.getWidth(), shuffle.getValue(),
                                                     shuffle.getLane(), shuffle.getMask())
                                 .getResult());
}

void lower(Lowering& /*lowering*/, Builder& builder, tile::MatchOp match) {
  match.replaceAllUsesWith(
      match.getValue().getType().isInteger(1)
          ? simt::BallotOp::create(builder, match.getType(), match.getValue(), match.getMask()).getResult()
          : simt::MatchAnyOp::create(builder, match.getType(), match.getValue(), match.getMask())
                .getResult());
}

void lower(Lowering& lowering, Builder& builder, tile::CallOp call) {
  ValueRange operands = call.getArguments();
  Values arguments;
  SmallVector<Type> types;
  for (const Attribute parameter : call.getParameters()) {
    if (auto number = dyn_cast<TypeAttr>(parameter)) {
      arguments.push_back(operands.front());
      types.push_back(number.getValue());
      operands = operands.drop_front();
      continue;
    }
    const Place place(operands.front());
    const size_t rank = place.shape().size();
    arguments.push_back(
        pointerTo(lowering, builder, place, operands.slice(1, rank), cast<StringAttr>(parameter) != "r"));
    types.push_back(arguments.back().getType());
    operands = operands.drop_front(1 + rank);
  }
  call->replaceAllUsesWith(simt::CallOp::create(builder, call.getResultTypes(), call.getCallee(),
                                                builder.getTypeArrayAttr(types), arguments));
}

} // namespace tlc::lower
