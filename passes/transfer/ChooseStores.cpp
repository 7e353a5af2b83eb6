// Hands copies out of fragments to stmatrix, and copies out of shared memory to TMA, where that is legal.
#include "passes/Passes.h"
#include "passes/analysis/BulkCopy.h"
#include "passes/analysis/Conflicts.h"
#include "passes/analysis/Groups.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/Stores.h"
#include "passes/analysis/Uniformity.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

std::string obstacleToCombining(tile::CopyOp copy) {
  const Place destination(copy.getDestination());
  const Type type = destination.elementType();
  if (copy.getCombine() && (copy.getCombine() != tile::AtomicKind::Add || type.getIntOrFloatBitWidth() > 32))
    return "only sums of 16 or 32 bits go that way";
  // The map has the tensor's own type.
  return copy.getCombine() && type != Place(destination.root).elementType()
             ? "it adds through a view of another type"
             : "";
}

/// Only its own thread can wait for a store to land, and a group's signals do not.
std::string obstacleAmongGroups(tile::CopyOp store, ArrayRef<tile::Access> accesses, tile::KernelOp kernel) {
  if (!kernel->hasAttr(tile::kByHandAttribute))
    return "";
  const Uniformity threads = Uniformity::onThread(kernel);
  Conflicts conflicts(threads);
  const tile::Access own = tile::accessesWithin(store).back();
  for (const tile::Access& other : accesses)
    if (teamAround(other.op) != teamAround(store) &&
        (conflicts.mayFollow(own, other, kernel) || conflicts.mayFollow(other, own, kernel)))
      return "other threads may touch the same elements" + onLineOf(other.op);
  return "";
}

bool isBulk(const tile::Access& access) {
  auto copy = dyn_cast<tile::CopyOp>(access.op);
  return copy && copy.getKind() == tile::CopyKind::Bulk;
}

/// TMA's stores land in any order, and by another path than ordinary ones. So an access that may meet an
/// earlier store waits until that has landed, if either of the two is TMA's.
class StoreOrder {
public:
  explicit StoreOrder(tile::KernelOp kernel) : kernel_(kernel), threads_(Uniformity::onThread(kernel)) {}

  /// `accesses` are in program order.
  void impose(ArrayRef<tile::Access> accesses) {
    Operation* drain = nullptr;
    for (const tile::Access& later : accesses) {
      const auto stores = llvm::filter_to_vector(accesses, [&](const tile::Access& other) {
        return other.writes() && (isBulk(other) || isBulk(later)) &&
               (teamAround(other.op) == teamAround(later.op) ||
                !later.op->getParentOfType<tile::GroupOp>()) &&
               conflicts_.mayFollow(other, later, kernel_);
      });
      if (stores.empty())
        continue;
      Operation* statement = statementFor(later, stores);
      if (drain && liesBetween(drain, statement, stores))
        continue;
      Builder builder(later.op->getLoc(), statement);
      drain = tile::DrainOp::create(builder);
      tile::BarrierOp::create(builder);
      emitRemark(later.op->getLoc())
          << "first waits for the earlier stores, which may be to the same elements";
    }
  }

private:
  /// The statement to wait before: one that all threads reach, outside the loops that hold none of the
  /// stores.
  Operation* statementFor(const tile::Access& later, ArrayRef<tile::Access> stores) {
    Operation* divergent = threads_.divergenceAround(later.op);
    Operation* statement = divergent ? divergent : later.op;
    if (isa<tile::MbarrierLoadOp>(statement->getParentOp()))
      statement = statement->getParentOp();
    for (Operation* loop = statement; (loop = loop->getParentOfType<LoopLikeOpInterface>()) &&
                                      teamAround(loop) == teamAround(statement) &&
                                      !conflicts_.findFollowed(stores, later, loop);)
      statement = loop;
    return statement;
  }

  /// Whether every path from one of the stores to the statement passes the drain.
  static bool liesBetween(Operation* drain, Operation* statement, ArrayRef<tile::Access> stores) {
    return drain->getBlock() == statement->getBlock() && drain->isBeforeInBlock(statement) &&
           llvm::none_of(stores, [&](const tile::Access& store) {
             Operation* op = drain->getBlock()->findAncestorOpInBlock(*store.op);
             return op && drain->isBeforeInBlock(op) && op->isBeforeInBlock(statement);
           });
  }

  tile::KernelOp kernel_;
  Uniformity threads_;
  Conflicts conflicts_{threads_};
};

} // namespace

LogicalResult chooseStores(tile::KernelOp kernel, const PassContext& context) {
  Facts facts;
  AccessesByRoot accesses = accessesByRoot(kernel);
  llvm::SetVector<Value> tensors;
  kernel.walk([&](tile::CopyOp copy) {
    if (context.target.hasMatrixStore && matrixStoreOf(copy, facts)) {
      copy.setKind(tile::CopyKind::Matrix);
      emitRemark(copy.getLoc()) << "writes shared memory by stmatrix";
    }
    const Place destination(copy.getDestination());
    if (!context.target.hasBulkCopy || Place(copy.getSource()).space() != tile::Space::Shared ||
        !destination.tensor())
      return;
    for (const std::string& obstacle : {BulkCopy(copy).obstacle(facts), obstacleToCombining(copy),
                                        obstacleToBulkStores(accesses[destination.root]),
                                        obstacleAmongGroups(copy, accesses[destination.root], kernel)})
      if (!obstacle.empty()) {
        emitRemark(copy.getLoc()) << "stores without TMA: " << obstacle;
        return;
      }
    copy.setKind(tile::CopyKind::Bulk);
    tensors.insert(destination.root);
    emitRemark(copy.getLoc()) << (copy.getCombine() ? "adds by TMA" : "stores by TMA")
                              << (copy.getBounds().empty() ? "" : ", unless the tile is cut short");
  });
  if (tensors.empty())
    return success();
  StoreOrder order(kernel);
  const SmallVector<tile::Access> all = tile::accessesWithin(kernel);
  for (const Value tensor : tensors) {
    // A relaxed atomic promises other blocks nothing, but a kernel that reads its own results may count on
    // one.
    const bool isRead = llvm::any_of(accesses[tensor], std::not_fn(&tile::Access::writes));
    order.impose(llvm::filter_to_vector(all, [&](const tile::Access& access) {
      return tile::rootOf(access.buffer) == tensor ||
             (synchronizes(access.op) &&
              (isRead || cast<tile::AtomicOp>(access.op).getOrder() != tile::MemoryOrder::Relaxed));
    }));
  }
  return success();
}

} // namespace tlc
