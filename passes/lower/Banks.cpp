// Shared memory serves 8-byte stores half a warp at a time, which is 32 bytes of each of four rows of an
// accumulator. The swizzle only exchanges the two chunks of an odd row, so that it takes the banks of the row
// before it. Here odd rows store their pairs in another order, 64 bytes away from those of even rows.
#include "passes/lower/Banks.h"

#include "dialects/tile/SharedLayout.h"
#include "passes/analysis/LinearForm.h"
#include "passes/analysis/Stores.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc::lower {
namespace {

constexpr int64_t kPair = 2;
/// In columns: from a thread's pair to its next, and to the one that takes its place in an odd row.
constexpr int64_t kNextPair = 8, kOtherPair = 16;

bool holdsPairs(const tile::Digit& digit) {
  return digit.dimension == 1 && digit.stride == kNextPair && digit.extent % 4 == 0;
}

Value makeOpaque(Builder& builder, Value offset) {
  const Type word = builder.getI32Type();
  const Value opaque =
      simt::OpaqueOp::create(builder, word, arith::IndexCastOp::create(builder, word, offset));
  return arith::IndexCastOp::create(builder, builder.getIndexType(), opaque);
}

} // namespace

bool storesIntoSameBanks(tile::ParallelOp loop, ArrayRef<VectorAccess> vectors) {
  const tile::Layout& layout = loop.getLayoutAttr().getValue();
  if (vectors.size() != 1 || vectors.front().width != kPair || vectors.front().memberCount() != 1 ||
      loop.getExtents().size() != 2 || !isInMatrixBlocks(layout) || layout.cover(0) != loop.getExtents()[0] ||
      layout.cover(1) != loop.getExtents()[1])
    return false;
  const tile::Access& access = vectors.front().first();
  const auto onlyComputes = [&](Operation& op) {
    auto load = dyn_cast<tile::LoadOp>(op);
    return load ? Place(load.getBuffer()).space() == tile::Space::Fragment
                : &op == access.op || isArithmetic(&op);
  };
  const Place place(access.buffer);
  if (!isa<tile::StoreOp>(access.op) || place.space() != tile::Space::Shared || place.elementBytes() != 4 ||
      !llvm::all_of(*loop.getBody(), onlyComputes) || access.indices.size() < 2 ||
      tile::SharedLayout(place.alloc()).swizzleBytes() != tile::SharedLayout::kMaxAtomBytes)
    return false;
  LinearForm row(access.indices[access.indices.size() - 2]), column(access.indices.back());
  return llvm::any_of(layout.registers, holdsPairs) && row.take(loop.getBody()->getArgument(0)) == 1 &&
         column.take(loop.getBody()->getArgument(1)) == 1 && row.terms.empty() && column.terms.empty();
}

void storeAcrossBanks(Lowering& lowering, Builder& builder, tile::ParallelOp loop) {
  tile::StoreOp store = *loop.getOps<tile::StoreOp>().begin();
  const Place place(store.getBuffer());
  const tile::SharedLayout shared(place.alloc());
  const tile::Layout& layout = loop.getLayoutAttr().getValue();
  const auto compute = [&](ValueRange values, Value row, Value column) {
    IRMapping iteration;
    iteration.map(loop.getBody()->getArguments(), Values{row, column});
    return recompute(builder, loop, values, iteration);
  };
  const Values origin = lowering.threadCoordinates(builder, layout.threads, 2);
  const Index oddness = lowering.threadDigit(builder, 4, 2), zero(builder, 0);

  // The swizzle repeats with each atom and each eight rows. With the first offsets opaque, LLVM leaves those
  // steps as immediates, where it would compute every address apart.
  tile::Digits repeats = llvm::to_vector<4>(llvm::drop_begin(layout.registers));
  *llvm::find_if(repeats, holdsPairs) = {llvm::find_if(repeats, holdsPairs)->extent / 4, 1,
                                         shared.atomColumns()};
  for (const int64_t first : {int64_t{0}, kNextPair}) {
    const auto startOf = [&](int64_t turn) {
      const Values corner =
          compute(store.getIndices(), origin[0], (oddness ^ turn) * kOtherPair + first + origin[1]);
      return Index(builder, makeOpaque(builder, Lowering::sharedOffset(builder, place, corner)));
    };
    const std::array starts{startOf(0), startOf(1)};
    Lowering::forEachRegister(builder, repeats, {zero, zero}, Unroll::Yes, [&](ValueRange step) {
      const Index row = Index(builder, origin[0]) + step[0],
                  column = Index(builder, origin[1]) + step[1] + first;
      // Each value is read once, before the choice: ptxas serialises the products if LLVM chooses an address.
      std::array<Values, 2> pairs;
      for (const int64_t turn : {0, 1})
        for (const int64_t element : llvm::seq(kPair))
          pairs[turn].push_back(
              compute(store.getValue(), row, column + (turn * kOtherPair + element)).front());
      const Index distance = Index(builder, step[0]) * shared.atomBytes() +
                             Index(builder, step[1]) / shared.atomColumns() * shared.atomStride();
      for (const int64_t turn : {0, 1}) {
        const Value run = declareRegisters(builder, place.name() + "_run", kPair, place.elementType());
        for (const int64_t element : llvm::seq(kPair))
          simt::SetOp::create(builder, run, Index(builder, element),
                              arith::SelectOp::create(builder, oddness.equals(0), pairs[turn][element],
                                                      pairs[1 - turn][element]));
        simt::StoreSharedVectorOp::create(builder, kPair, starts[turn] + distance, run);
      }
    });
  }
}

} // namespace tlc::lower
