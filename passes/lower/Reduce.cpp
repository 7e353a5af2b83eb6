// The part of a reduction that stays within a wave.
#include "dialects/tile/Scalars.h"
#include "passes/analysis/WaveReduction.h"
#include "passes/lower/Lowering.h"
#include "passes/support/Reductions.h"

using namespace mlir;

namespace tlc::lower {

void distribute(Lowering& lowering, tile::WaveReduceOp reduce) {
  Builder builder = builderAt(reduce);
  const Place source(reduce.getSource());
  const Place partial(reduce.getDestination());
  const Type type = partial.elementType();
  const auto dimension = static_cast<int>(reduce.getDimension());
  const size_t rank = source.shape().size();
  const tile::Digits along = llvm::filter_to_vector(
      source.layout().registers, [&](const tile::Digit& digit) { return digit.dimension == dimension; });
  const Value start = lowering.threadCoordinates(builder, source.layout().threads, rank)[dimension];

  const WaveReduction wave(source.layout(), dimension, lowering.target.waveSize);
  const auto laneMasks = partial.shape()[dimension] == wave.groups ? wave.laneMasks : SmallVector<int64_t>();

  // Rows past the tile's end are reduced too, into registers that nothing reads: every lane must join a
  // shuffle.
  const Values origin = lowering.threadCoordinates(builder, partial.layout().threads, rank);
  Lowering::forEachRegister(builder, partial.layout().registers, origin, Unroll::Yes, [&](ValueRange row) {
    const Value total = declareRegisters(builder, "partial", 1, type);
    const Index zero(builder, 0);
    simt::SetOp::create(builder, total, zero, identityOf(builder, reduce.getKind(), type));
    Values first(row);
    first[dimension] = start;
    Lowering::forEachRegister(builder, along, first, Unroll::Yes, [&](ValueRange at) {
      when(builder, Index(builder, at[dimension]) < source.shape()[dimension], [&] {
        const Value element =
            contributionOf(builder, reduce.getKind(), type, loadAs(builder, type, source.buffer, at));
        simt::SetOp::create(
            builder, total, zero,
            combine(builder, reduce.getKind(), type, getRegister(builder, total, zero), element));
      });
    });
    Value result = getRegister(builder, total, zero);
    for (const int64_t mask : laneMasks)
      result = combine(builder, reduce.getKind(), type, result,
                       simt::ShuffleXorOp::create(builder, result.getType(), mask, result));
    storeFrom(builder, type, result, partial.buffer, row);
  });
  reduce.erase();
}

} // namespace tlc::lower
