// The iterations of a parallel loop belong to no particular thread. One that exchanges values between lanes
// counts on TileLang's order, in which neighbouring iterations are neighbouring threads.
//
//     parallel i < 256: shuffle      ->      for round < 2: i = 128 * round + thread; shuffle
#include "passes/Passes.h"
#include "passes/analysis/Place.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

LogicalResult bind(tile::ParallelOp loop) {
  for (const tile::Access& access : tile::accessesWithin(loop))
    if (const Place place(access.buffer); place.space() == tile::Space::Fragment)
      return emitError(access.op->getLoc())
             << "this T.Parallel exchanges values between lanes, so it cannot use the fragment `"
             << place.name()
             << "`, whose elements may lie in any lane; use T.reduce, or keep them in shared memory";

  Builder builder = builderAt(loop);
  const int64_t threads = tile::threadsAround(loop), count = ShapedType::getNumElements(loop.getExtents());
  const Value thread = tile::ThreadIdOp::create(builder, builder.getIndexType());
  repeat(builder, llvm::divideCeilSigned(count, threads), Unroll::No, [&](Index round) {
    Index place = round * threads + thread;
    when(builder, count % threads == 0 ? boolean(builder, true) : place < count, [&] {
      for (const size_t axis : llvm::reverse(llvm::seq(loop.getExtents().size()))) {
        loop.getBody()->getArgument(axis).replaceAllUsesWith(place % loop.getExtents()[axis]);
        place = place / loop.getExtents()[axis];
      }
      builder.getInsertionBlock()->getOperations().splice(builder.getInsertionPoint(),
                                                          loop.getBody()->getOperations());
    });
  });
  emitRemark(loop.getLoc()) << "exchanges values between lanes, so iteration i runs in thread i % "
                            << threads;
  loop.erase();
  return success();
}

} // namespace

LogicalResult bindLanes(tile::KernelOp kernel, const PassContext& /*context*/) {
  SmallVector<tile::ParallelOp> loops;
  kernel.walk([&](tile::ParallelOp loop) {
    if (holds(loop, llvm::IsaPred<tile::ShuffleOp, tile::MatchOp, tile::WaveBarrierOp>))
      loops.push_back(loop);
  });
  return success(llvm::all_of(loops, [](tile::ParallelOp loop) { return succeeded(bind(loop)); }));
}

} // namespace tlc
