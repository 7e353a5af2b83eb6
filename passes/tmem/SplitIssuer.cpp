// Where a block works through tiles whose products only read rings, gives them to an issuer: an added role of
// one thread. Their sums reach the consumer through a ring in tensor memory, so a tile's epilogue runs beside
// the next tile's products.
//
//     consumer:                           issuer:                       consumer:
//       clear total                         ring.produce sums:            slot = ring.wait sums
//       for k:                     ->         for k:                      copy slot to total
//         wait, gemm, release                   wait, gemm, release       ring.release sums
//       store total                                                       store total
#include "passes/Passes.h"
#include "passes/analysis/Registers.h"
#include "passes/analysis/Rings.h"
#include "passes/analysis/StagedBuffers.h"
#include "passes/roles/SplitRoles.h"
#include "passes/schedule/Labels.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"
#include "passes/tmem/Twins.h"

using namespace mlir;

namespace tlc {
namespace {

/// One fragment's way from zeros to a result.
struct Sum {
  tile::AllocOp fragment;
  SmallVector<tile::GemmOp> products;
  Operation* statement =
      nullptr; ///< The outermost around the products in which nothing else touches the fragment.
};

class IssuerSplitter {
public:
  IssuerSplitter(tile::KernelOp kernel, const Target& target)
      : kernel_(kernel), target_(target), consumer_(*kernel.getOps<tile::RoleOp>().begin()),
        accesses_(accessesByRoot(consumer_)), uses_(usesNeedingTwins(consumer_, target)) {}

  void run() {
    if (uses_.empty())
      return;
    const Location location = uses_.front().use().getOwner()->getLoc();
    if (const std::string why = obstacle(); !why.empty()) {
      emitRemark(location) << "is started by the consumer, and not by an issuer beside it: " << why;
      return;
    }
    const int64_t slots = 2 * columnsOfTwins(uses_) <= target_.tmemColumns ? 2 : 1;
    emitRemark(location) << "is started by an issuer, which hands the sums over in a ring of " << slots
                         << (slots == 1 ? " slot" : " slots");
    split(slots);
  }

private:
  /// Why the products must stay, in a user's words; empty if they need not.
  std::string obstacle() {
    for (const TmemOperand& use : uses_)
      if (std::string why = addProduct(use); !why.empty())
        return why;
    for (Sum& sum : llvm::make_second_range(sums_))
      if (std::string why = findStatement(sum); !why.empty())
        return why;
    const StagedBuffers staging(kernel_);
    for (Operation* op : needed_.statements())
      if (!canBeRepeated(op, staging))
        return "it depends on a statement" + onLineOf(op) + " that only the consumer can run";
    const auto isMoved = [&](Operation& op) {
      return !op.hasAttr(label::kOrder) || needed_.contains(&op) || isTmemProduct(&op, target_);
    };
    for (Operation* op : needed_.statements())
      if (auto loop = dyn_cast<scf::ForOp>(op); loop && !llvm::all_of(*loop.getBody(), isMoved))
        return "the loop" + onLineOf(op) + " is scheduled with other work";
    return obstacleToIssuer(kernel_, target_);
  }

  std::string addProduct(const TmemOperand& use) {
    auto product = cast<tile::GemmOp>(use.use().getOwner());
    for (const Value operand : product->getOperands()) {
      if (operand == product.getC() || !isa<tile::BufferType>(operand.getType()))
        continue;
      if (!waitBehind(operand))
        return quoted(operand) + " does not come through a ring that tlc made";
      const Value ring = waitBehind(operand).getRing();
      for (const Value buffer : RingEnds(ring).buffers)
        for (const tile::Access& access : accesses_.lookup(buffer))
          if (!isa<tile::ReleaseOp>(access.op) && !isTmemProduct(access.op, target_))
            return quoted(buffer) + " is also read" + onLineOf(access.op);
      rings_.insert(ring);
    }
    needed_.add({product.getA(), product.getB(), product.getAccumulate()});
    needed_.addControlOf(product);
    Sum& sum = sums_[product.getC()];
    sum.fragment = Place(product.getC()).alloc();
    sum.products.push_back(product);
    return sum.products.front().getInstruction() == product.getInstruction()
               ? ""
               : "products of different types add to " + quoted(product.getC());
  }

  std::string findStatement(Sum& sum) {
    const auto holdsOnlyProducts = [&](Operation* op) {
      return op != consumer_ && !op->isAncestor(sum.fragment) &&
             llvm::all_of(accesses_.lookup(sum.fragment), [&](const tile::Access& access) {
               return !op->isAncestor(access.op) || llvm::is_contained(sum.products, access.op);
             });
    };
    for (sum.statement = sum.products.front(); holdsOnlyProducts(sum.statement->getParentOp());)
      sum.statement = sum.statement->getParentOp();
    if (isa<tile::GemmOp>(sum.statement) || !sum.statement->isAncestor(sum.products.back()))
      return quoted(sum.fragment) + " is not summed by one loop that leaves it to products";
    if (!sum.statement->getParentOfType<LoopLikeOpInterface>())
      return "a block has only one tile, so there is no other to overlap";
    Operation* earlier = sum.statement->getPrevNode();
    while (earlier && !accessesByRoot(earlier).contains(sum.fragment))
      earlier = earlier->getPrevNode();
    const bool startsAsZeros =
        earlier ? clears(earlier, sum.fragment) : sum.fragment->getBlock() == sum.statement->getBlock();
    return startsAsZeros ? "" : quoted(sum.fragment) + " does not start as zeros";
  }

  /// Whether one thread, running ahead, gets from the op what the consumer would.
  static bool canBeRepeated(Operation* op, const StagedBuffers& staging) {
    if (auto alloc = dyn_cast<tile::AllocOp>(op))
      return alloc.getType().getSpace() == tile::Space::Local;
    if (isa<tile::LoadOp, tile::StoreOp>(op)) {
      const tile::Access access = tile::accessesWithin(op).front();
      return Place(access.buffer).space() == tile::Space::Local ||
             (!access.writes() && (waitBehind(access.buffer) || staging.isReadOnly(access.buffer)));
    }
    return isa<scf::SCFDialect>(op->getDialect()) || isa<tile::ConsumeOp, tile::ReleaseOp>(op) ||
           (isMemoryEffectFree(op) && !isa<tile::ThreadIdOp, tile::ParallelOp>(op));
  }

  /// Declares the ring and its twins, and has the consumer take its sums from there after the statement.
  Value handOver(Operation* statement, ArrayRef<Sum> sums, int64_t slots) {
    Builder outside = Builder::atBlockBegin(statement->getLoc(), kernel_.getBody());
    const Value ring =
        tile::RingOp::create(outside, tile::RingType::get(outside.getContext()), slots, nullptr, false);
    Builder before = builderAt(statement), after(statement->getLoc(), statement->getNextNode());
    const Value full = tile::ConsumeOp::create(after, ring);
    Values twins;
    for (const Sum& sum : sums) {
      tile::AllocOp twin = createTwin(outside, sum.fragment);
      twin.setSlots(slots);
      twins.push_back(twin);
      const PendingZeros zeros(before, sum.fragment);
      for (tile::GemmOp product : sum.products) {
        zeros.overwriteBy(product);
        product.getCMutable().assign(twin);
      }
      zeros.load(after, tile::SlotOp::create(after, twin, full));
    }
    tile::ReleaseOp::create(after, ring, twins);
    return ring;
  }

  static void fill(Value ring, Operation* statement, ArrayRef<Sum> sums, const IRMapping& inIssuer) {
    Builder builder = builderAt(inIssuer.lookup(statement));
    Block& body = tile::ProduceOp::create(builder, ring).getBodyRegion().emplaceBlock();
    const Value slot = body.addArgument(builder.getIndexType(), builder.getLoc());
    inIssuer.lookup(statement)->moveBefore(&body, body.end());
    builder.setInsertionPointToStart(&body);
    for (const Sum& sum : sums)
      for (Operation* product : sum.products) {
        OpOperand& twin = cast<tile::GemmOp>(inIssuer.lookup(product)).getCMutable();
        twin.assign(tile::SlotOp::create(builder, twin.get(), slot));
      }
  }

  void split(int64_t slots) {
    // A release no longer waits for its product, so it need not run late.
    for (Operation* op : needed_.statements())
      if (auto loop = dyn_cast<scf::ForOp>(op))
        for (Operation& inner : *loop.getBody())
          for (const StringRef name : {label::kOrder, label::kStage})
            inner.removeAttr(name);

    llvm::MapVector<Operation*, SmallVector<Sum>> turns;
    for (const Sum& sum : llvm::make_second_range(sums_))
      turns[sum.statement].push_back(sum);
    const Values rings = llvm::map_to_vector(
        turns, [&](const auto& turn) { return handOver(turn.first, turn.second, slots); });

    ProgramSlice issued(consumer_);
    for (const TmemOperand& use : uses_)
      issued.addStatement(use.use().getOwner());
    IRMapping inIssuer;
    addProjection(kernel_, "issuer", issued, inIssuer).setOneThread(true);
    for (auto [ring, turn] : llvm::zip_equal(rings, turns))
      fill(ring, turn.first, turn.second, inIssuer);

    for (Operation* op : issued.statements())
      op->removeAttr(label::kTimeline);
    for (const TmemOperand& use : uses_)
      use.use().getOwner()->erase();
    eraseDeadCode(consumer_);
    for (const Value ring : rings_)
      for (Operation* user : llvm::to_vector(ring.getUsers()))
        if (consumer_->isAncestor(user))
          user->erase();
    eraseDeadCode(consumer_);
  }

  tile::KernelOp kernel_;
  const Target& target_;
  tile::RoleOp consumer_;
  AccessesByRoot accesses_;
  SmallVector<TmemOperand> uses_;
  llvm::MapVector<Value, Sum> sums_;
  llvm::SetVector<Value> rings_; ///< Those that the products read.
  ProgramSlice needed_{consumer_};
};

} // namespace

LogicalResult splitIssuer(tile::KernelOp kernel, const PassContext& context) {
  // Buffers can lie over finished rings only within one role.
  if (context.target.tmemColumns > 0 && !kernel.getOps<tile::RoleOp>().empty() &&
      !kernel->hasAttr(label::kOneTile))
    IssuerSplitter(kernel, context.target).run();
  return success();
}

} // namespace tlc
