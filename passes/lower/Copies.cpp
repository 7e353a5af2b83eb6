// The copies that cp.async and stmatrix carry out.
#include "dialects/tile/Scalars.h"
#include "passes/analysis/Stores.h"
#include "passes/analysis/TileLoad.h"
#include "passes/lower/Lowering.h"
#include "passes/lower/Tmem.h"

#include <numeric>

using namespace mlir;

namespace tlc::lower {
namespace {

void startAsync(Lowering& lowering, Builder& builder, const Place& source, ValueRange from,
                const Place& destination, ValueRange to, int64_t width, Value isWanted) {
  const Value offset = Lowering::sharedOffset(builder, destination, to);
  const Value address = lowering.globalAddress(builder, source, from);
  simt::CpAsyncOp::create(builder, width * source.elementBytes(), offset, address,
                          both(builder, lowering.isInside(builder, source, from), isWanted));
}

void lowerAsync(Lowering& lowering, Builder& builder, tile::CopyOp copy) {
  const Place source(copy.getSource());
  const Place destination(copy.getDestination());
  const int64_t width =
      std::min(source.rowVectorWidth(lowering.facts), destination.rowVectorWidth(lowering.facts));
  const tile::Layout layout = tile::Layout::coalesced(source.shape(), Lowering::threads(builder), width);
  lowering.forEachRun(builder, layout, source.shape(), width, Unroll::Yes, [&](ValueRange at) {
    const Values from = source.indicesOf(builder, at);
    const Values to = destination.indicesOf(builder, at);
    startAsync(lowering, builder, source, from, destination, to, width, boolean(builder, true));
  });
}

void lowerMatrixStore(Lowering& lowering, Builder& builder, tile::CopyOp copy) {
  const Place source(copy.getSource());
  const Place destination(copy.getDestination());
  const Type type = destination.elementType();
  const MatrixStore store = *matrixStoreOf(copy, lowering.facts);
  const int64_t matrices = store.blockColumns / 4;
  const auto inWaves = [&](tile::Digits lanes) {
    llvm::append_range(lanes, store.waves);
    return lanes;
  };

  // Eight lanes give the addresses of one 8 x 8 matrix's rows, or of its columns if it is transposed.
  const tile::Digit halves = matrices == 4 ? tile::Digit{2, 1, 8} : tile::Digit{2};
  const tile::Digits blocks =
      tile::Layout::fromThreads(inWaves({{16, 0, 1}, {store.blockColumns, 1, 1}}), store.shape).registers;
  const Values holder = lowering.threadCoordinates(builder, inWaves({{4, 1, 2}, {8, 0, 1}}), 2);
  const Values giver = lowering.threadCoordinates(
      builder, inWaves({{8, store.isTransposed ? 1 : 0, 1}, {2, 0, 8}, halves}), 2);
  const Index zero(builder, 0);
  Lowering::forEachRegister(builder, blocks, {zero, zero}, Unroll::Yes, [&](ValueRange block) {
    auto within = [&](ValueRange offsets) {
      const Value row = Index(builder, block[0]) + offsets[0], column = Index(builder, block[1]) + offsets[1];
      return store.isTransposed ? Values{column, row} : Values{row, column};
    };
    const Value packed = declareRegisters(builder, source.name() + "_block", 2 * matrices, type);
    repeat(builder, 2 * matrices, Unroll::Yes, [&](Index position) {
      const Values at =
          within({position / 2 % 2 * 8 + holder[0], position / 4 * 8 + position % 2 + holder[1]});
      simt::SetOp::create(builder, packed, position, loadAs(builder, type, source.buffer, at));
    });
    const Value offset =
        Lowering::sharedOffset(builder, destination, destination.indicesOf(builder, within(giver)));
    simt::StmatrixOp::create(builder, matrices, store.isTransposed, offset, packed);
  });
}

/// TMA stops only at a tensor's own end, and cannot store at a negative coordinate.
Value suitsTma(Lowering& lowering, Builder& builder, tile::CopyOp store) {
  const Place destination(store.getDestination());
  Value suits =
      areBelow(builder,
               llvm::map_to_vector(destination.shape(),
                                   [&](int64_t extent) -> Value { return Index(builder, extent - 1); }),
               store);
  for (const Value offset : destination.offsets)
    if (lowering.facts.of(offset).min < 0)
      suits = both(builder, suits, Index(builder, offset) >= 0);
  return suits;
}

/// The threads that would wait for a TMA store of the buffer each take 16 bytes of it at a time.
tile::Layout layoutInPlaceOfTma(const Lowering& lowering, Builder& builder, const Place& source) {
  const int64_t run = kVectorBytes / source.elementBytes(), wave = lowering.target.waveSize;
  if (source.warpRows() == 0)
    return tile::Layout::coalesced(source.shape(), Lowering::threads(builder), run);
  const int64_t down = source.shape()[0] / source.warpRows(),
                beside = Lowering::threads(builder) / wave / down;
  const int64_t columns = source.shape()[1] / beside, across = std::gcd(columns / run, wave);
  return tile::Layout::fromThreads(
      {{across, 1, run}, {wave / across, 0, 1}, {down, 0, source.warpRows()}, {beside, 1, columns}},
      source.shape());
}

} // namespace

void addStoreByThreads(Lowering& lowering, tile::CopyOp store) {
  Builder builder = builderAt(store);
  const Value suits = suitsTma(lowering, builder, store);
  if (matchPattern(suits, m_One()))
    return;
  const Place source(store.getSource());
  when(builder, builder.createOrFold<arith::XOrIOp>(suits, boolean(builder, true)), [&] {
    if (source.warpRows() > 0)
      simt::SyncWarpOp::create(builder);
    tile::ParallelOp loop =
        parallelLoop(builder, source.shape(), [&](ValueRange at) { copyElement(builder, store, at); });
    loop.setLayoutAttr(
        tile::LayoutAttr::get(builder.getContext(), layoutInPlaceOfTma(lowering, builder, source)));
    // The other passes took these reads for TMA's, which a refill may follow without a fence.
    simt::FenceProxyAsyncOp::create(builder);
    const ScopedDiagnosticHandler quiet(builder.getContext(), [](Diagnostic&) {});
    distribute(lowering, loop);
  });
}

void lower(Lowering& lowering, Builder& builder, tile::CopyOp copy) {
  if (copy.getKind() == tile::CopyKind::Async)
    return lowerAsync(lowering, builder, copy);
  if (Place(copy.getSource()).space() == tile::Space::Tmem ||
      Place(copy.getDestination()).space() == tile::Space::Tmem)
    return moveTwin(lowering, builder, copy);
  if (!Place(copy.getDestination()).tensor()) // A ring, or an mbarrier, issues its own loads.
    return;
  const bool isStoredByWarp = Place(copy.getSource()).warpRows() > 0;
  if (isStoredByWarp)
    simt::SyncWarpOp::create(builder);
  when(builder, (isStoredByWarp ? lowering.lane(builder) : lowering.thread(builder)).equals(0), [&] {
    when(builder, suitsTma(lowering, builder, copy),
         [&] { issueBulkCopy(lowering, builder, copy, nullptr); });
    simt::TmaStoreCommitOp::create(builder);
  });
}

void lower(Lowering& lowering, Builder& builder, tile::AsyncVectorOp vector) {
  const Place source(vector.getSource()), destination(vector.getDestination());
  const Value start = Index(builder, 0);
  const Values from = source.indicesOf(builder, start), to = destination.indicesOf(builder, start);
  startAsync(lowering, builder, source, from, destination, to, source.shape().front(), vector.getWanted());
}

void distribute(Lowering& lowering, tile::CopyOp matrixStore) {
  Builder builder = builderAt(matrixStore);
  lowerMatrixStore(lowering, builder, matrixStore);
  matrixStore.erase();
}

void distributeAsync(Lowering& lowering, tile::ParallelOp gather) {
  Builder builder = builderAt(gather);
  const int64_t width = gather.getAsyncWidthAttr().getInt();
  gather.removeAsyncWidthAttr();
  TileLoad load = *TileLoad::of(gather);
  Values needed(load.element.getIndices());
  llvm::append_range(needed, llvm::make_first_range(load.conditions));
  const size_t rank = load.element.getIndices().size();

  const tile::Layout layout = tile::Layout::coalesced(gather.getExtents(), Lowering::threads(builder), width);
  lowering.forEachRun(builder, layout, gather.getExtents(), width, Unroll::Yes, [&](ValueRange at) {
    IRMapping iteration;
    iteration.map(gather.getBody()->getArguments(), at);
    const Values values = recompute(builder, gather, needed, iteration);
    Value isWanted = boolean(builder, true);
    for (auto [condition, wanted] :
         llvm::zip_equal(ArrayRef(values).drop_front(rank), llvm::make_second_range(load.conditions)))
      isWanted =
          both(builder, isWanted, builder.createOrFold<arith::XOrIOp>(condition, boolean(builder, !wanted)));
    startAsync(lowering, builder, Place(load.source), ArrayRef(values).take_front(rank),
               Place(load.destination), at, width, isWanted);
  });
  gather.erase();
}

} // namespace tlc::lower
