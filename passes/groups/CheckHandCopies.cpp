// Keeps each copy that was started by hand in the background, if the hardware can carry it out. Any other is
// finished at once, which its waits cannot tell apart.
#include "passes/Passes.h"
#include "passes/analysis/BulkCopy.h"
#include "passes/analysis/Groups.h"
#include "passes/analysis/TileLoad.h"
#include "passes/analysis/Uniformity.h"
#include "passes/support/Build.h"

using namespace mlir;

namespace tlc {
namespace {

void explain(Operation* copy, StringRef means, const std::string& obstacle) {
  if (obstacle.empty())
    emitRemark(copy->getLoc()) << "loads by " << means;
  else
    emitRemark(copy->getLoc()) << "is waited for at once (not by " << means << ": " << obstacle << ")";
}

std::string lackOf(const Target& target) { return target.name.str() + " lacks it"; }

void finishAtOnce(tile::CopyOp copy) {
  copy.removeKindAttr();
  copy->removeAttr(tile::kByHandAttribute);
}

LogicalResult check(tile::MbarrierLoadOp load, const Target& target, const Uniformity& threads) {
  Facts facts;
  tile::CopyOp copy = *load.getOps<tile::CopyOp>().begin();
  const std::string obstacle = target.hasBulkCopy ? BulkCopy(copy).obstacle(facts) : lackOf(target);
  if (!obstacle.empty() && leavesBlock(load))
    return emitError(copy.getLoc()) << "only TMA can load for several blocks, but " << obstacle;
  explain(copy, "TMA", obstacle);
  Builder builder = builderAt(copy);
  if (obstacle.empty()) {
    if (Place(copy.getSource()).tensor().getWritten() || mayOverlap(tile::rootOf(copy.getSource())))
      tile::DrainOp::create(builder);
    return success();
  }
  finishAtOnce(copy);
  if (threads.divergenceAround(copy)) {
    serialLoops(builder, Place(copy.getSource()).shape(), Unroll::No,
                [&](ValueRange at) { copyElement(builder, copy, at); });
    copy.erase();
  } else { // Any one thread's arrival may have to publish all of it.
    builder.setInsertionPointAfter(copy);
    tile::BarrierOp::create(builder);
  }
  load->getBlock()->getOperations().splice(load->getIterator(), load.getBody()->getOperations());
  load.erase();
  return success();
}

void check(tile::CopyOp copy, const Target& target) {
  Facts facts;
  const TileLoad load{.op = copy, .source = copy.getSource(), .destination = copy.getDestination()};
  const std::string obstacle = target.hasAsyncCopy ? load.obstacleToAsyncCopy(facts) : lackOf(target);
  explain(copy, "cp.async", obstacle);
  if (!obstacle.empty())
    finishAtOnce(copy);
}

/// The user answers for the place within a row, and tlc for where the rows lie.
void check(tile::AsyncVectorOp vector, const Target& target) {
  Facts facts;
  const Place source(vector.getSource()), destination(vector.getDestination());
  const int64_t count = source.shape().front();
  const std::string obstacle = !target.hasAsyncCopy ? lackOf(target)
                               : std::min(source.vectorWidth(facts), destination.vectorWidth(facts)) < count
                                   ? "the rows of `" + source.name().str() + "` and `" +
                                         destination.name().str() +
                                         "` are not known to start and end on multiples of its size"
                                   : "";
  explain(vector, "cp.async", obstacle);
  if (obstacle.empty())
    return;
  Builder builder = builderAt(vector);
  const Type type = source.elementType();
  repeat(builder, count, Unroll::Yes, [&](Value at) {
    const Value element = orZero(builder, vector.getWanted(), source.buffer.getType().getScalarType(),
                                 [&] { return loadAs(builder, type, source.buffer, at); });
    storeFrom(builder, type, element, destination.buffer, at);
  });
  vector.erase();
}

/// The arrival that follows a thread's copies does not publish its ordinary stores, but users count on that.
void publishStores(tile::KernelOp kernel) {
  const SmallVector<tile::Access> accesses = tile::accessesWithin(kernel);
  kernel.walk([&](tile::MbarrierArriveOp arrival) {
    arrival.setPublishesStores(
        arrival.getAfterCopies() && llvm::any_of(accesses, [&](const tile::Access& access) {
          return access.writes() && access.phase == tile::Phase::Whole && Place(access.buffer).isMemory() &&
                 threadsAt(access.op) == threadsAt(arrival);
        }));
  });
}

} // namespace

LogicalResult checkHandCopies(tile::KernelOp kernel, const PassContext& context) {
  if (!kernel->hasAttr(tile::kByHandAttribute))
    return success();
  const Uniformity threads = Uniformity::onThread(kernel);
  SmallVector<Operation*> copies;
  kernel.walk([&](Operation* op) {
    if (isStartedByHand(op))
      copies.push_back(op);
  });
  for (Operation* op : copies)
    if (auto load = dyn_cast<tile::MbarrierLoadOp>(op->getParentOp())) {
      if (failed(check(load, context.target, threads)))
        return failure();
    } else if (auto vector = dyn_cast<tile::AsyncVectorOp>(op)) {
      check(vector, context.target);
    } else {
      check(cast<tile::CopyOp>(op), context.target);
    }
  publishStores(kernel);
  return success();
}

} // namespace tlc
