// Rewrites what a block does into what each of its threads does. What is left to choose is the width of
// each access, what is unrolled, and the thread that does a statement for the whole block.
#include "dialects/tile/Ordering.h"
#include "dialects/tile/SharedLayout.h"
#include "passes/Passes.h"
#include "passes/analysis/Invariance.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/Registers.h"
#include "passes/analysis/Uniformity.h"
#include "passes/lower/Lowering.h"
#include "passes/lower/Shuffles.h"
#include "passes/lower/Tmem.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

using lower::Lowering;

/// A statement that does not depend on the thread takes effect once.
void electOneThread(tile::KernelOp kernel) {
  const Uniformity threads = Uniformity::onThread(kernel);
  kernel.walk([&](Operation* op) {
    auto store = dyn_cast<tile::StoreOp>(op);
    if (isa<tile::MbarrierLoadOp>(op) || op->hasAttr(tile::kOnceAttribute)
            ? threads.divergenceAround(op) != nullptr
            : !(store ? Place(store.getBuffer()).isMemory() : isa<tile::PrintOp>(op)) ||
                  !threads.isUniform(op))
      return;
    Builder builder = builderAt(op);
    guard(op, Index(builder, tile::ThreadIdOp::create(builder, builder.getIndexType())).equals(0));
  });
}

simt::KernelOp createKernel(tile::KernelOp kernel) {
  Builder builder = builderAt(kernel);
  SmallVector<Attribute> buffers;
  kernel.walk([&](tile::AllocOp alloc) {
    if (alloc.getOffset())
      buffers.push_back(
          builder.getArrayAttr({alloc.getNameAttr(), alloc.getOffsetAttr(),
                                builder.getI64IntegerAttr(tile::SharedLayout(alloc).totalBytes())}));
  });
  for (tile::MbarriersOp array : kernel.getOps<tile::MbarriersOp>())
    buffers.push_back(
        builder.getArrayAttr({array.getNameAttr(), array.getOffsetAttr(),
                              builder.getI64IntegerAttr(kMbarrierBytes * std::ssize(array.getArrivals()))}));
  auto lowered = simt::KernelOp::create(
      builder, kernel.getParentOp().getName(), kernel.getGrid().front(), ValueRange(), blockThreads(kernel),
      *kernel.getSharedBytes(), kernel.getResidentBlocks().value_or(1), kernel.getPersistent(),
      builder.getArrayAttr(buffers), kernel.getCluster() ? kernel.getCluster()->front() : 1);
  lowered.setStartsLate(kernel.getStartsLate());
  Block& body = lowered.getBodyRegion().emplaceBlock();
  body.getOperations().splice(body.end(), kernel.getBody()->getOperations());
  return lowered;
}

Value blockCount(Builder& builder) {
  return arith::IndexCastOp::create(
      builder, builder.getIndexType(),
      named(simt::BlockCountOp::create(builder, builder.getI32Type()), "blocks"));
}

/// A vector access is built outside the body of its loop, and needs its buffer there.
void hoistViews(simt::KernelOp kernel) {
  SmallVector<tile::ViewOp> views;
  kernel.walk([&](tile::ViewOp view) { views.push_back(view); });
  for (tile::ViewOp view : views)
    for (Operation* scope = view->getParentOp(); isa<tile::ParallelOp, scf::ForOp, scf::IfOp>(scope);
         scope = view->getParentOp()) {
      const SmallVector<Operation*> steps = computationOf(view.getResult(), scope);
      const auto isOwn = [&](Value operand) {
        return isa<BlockArgument>(operand) && operand.getParentBlock()->getParentOp() == scope;
      };
      if (llvm::any_of(steps, [&](Operation* op) {
            return !isPure(op) || op->getNumRegions() > 0 || llvm::any_of(op->getOperands(), isOwn);
          }))
        break;
      for (Operation* op : steps)
        op->moveBefore(scope);
    }
}

/// First the ops that leave element accesses behind, and those that facts about others rest on.
void distributeAll(Lowering& lowering) {
  // A wait that leaves every group pending only pins its buffers.
  lowering.kernel.walk([](tile::ParallelOp loop) {
    Builder builder = builderAt(loop);
    builder.setInsertionPointAfter(loop);
    if (const Values narrowed = lower::narrowedResults(loop); !narrowed.empty())
      tile::WaitOp::create(builder, tile::Queue::Gemm, lower::kNoWait, narrowed);
  });
  lowering.kernel.walk([&](Operation* op) {
    Builder builder = builderAt(op);
    if (isa<tile::ThreadIdOp, tile::BlockCountOp>(op))
      op->getResult(0).replaceAllUsesWith(isa<tile::ThreadIdOp>(op) ? lowering.thread(builder)
                                                                    : blockCount(builder));
    if (auto barrier = dyn_cast<tile::BarrierOp>(op))
      lower::lower(lowering, builder, barrier);
  });
  lowering.kernel.walk([&](Operation* op) {
    if (auto loop = dyn_cast<tile::ParallelOp>(op))
      loop.getAsyncWidth() ? lower::distributeAsync(lowering, loop) : lower::distribute(lowering, loop);
    else if (auto reduce = dyn_cast<tile::WaveReduceOp>(op))
      lower::distribute(lowering, reduce);
    else if (auto scan = dyn_cast<tile::ScanOp>(op))
      lower::distribute(lowering, scan);
    else if (auto copy = dyn_cast<tile::CopyOp>(op); copy && copy.getKind() == tile::CopyKind::Matrix)
      lower::distribute(lowering, copy);
    else if (copy && copy.getKind() == tile::CopyKind::Bulk && Place(copy.getDestination()).tensor())
      lower::addStoreByThreads(lowering, copy);
    else if (copy && !Place(copy.getDestination()).isMemory() && !Place(copy.getSource()).isMemory())
      lower::exchange(lowering, copy);
    lowering.facts = {}; // They may be about ops that are gone.
  });
  lowering.kernel.walk([&](scf::ForOp loop) {
    lower::widen(lowering, loop);
    lowering.facts = {};
  });
  lower::splitFields(lowering);
  lower::touchLoneResults(lowering.kernel);
}

void lowerOne(Lowering& lowering, Operation* op) {
  Builder builder = builderAt(op);
  llvm::TypeSwitch<Operation*>(op)
      .Case<tile::LoadOp, tile::StoreOp, tile::AtomicOp, tile::CopyOp, tile::GemmOp, tile::WaitOp,
            tile::RingOp, tile::ProduceOp, tile::ConsumeOp, tile::ReleaseOp, tile::LendOp, tile::ReclaimOp,
            tile::OrderWaitOp, tile::OrderArriveOp, tile::ClusterGatherOp, tile::ClusterBarrierOp,
            tile::ClusterCopyOp, tile::AsyncVectorOp, tile::MbarriersOp, tile::MbarrierArriveOp,
            tile::MbarrierExpectOp, tile::MbarrierWaitOp, tile::MbarrierLoadOp, tile::NamedBarrierOp,
            tile::WaveBarrierOp, tile::ShuffleOp, tile::MatchOp, tile::CallOp>(
          [&](auto known) { lower::lower(lowering, builder, known); })
      .Case([&](tile::AllocOp alloc) {
        const Place place(alloc);
        if (!place.isMemory())
          lowering.registers[alloc] = lower::declareRegisters(
              builder, place.name(),
              alloc.getLayout() ? place.layout().registerCount() : alloc.getType().getElementCount(),
              place.elementType());
      })
      .Case([&](tile::CommitOp) { simt::CpAsyncCommitOp::create(builder); })
      .Case([&](tile::DrainOp) { simt::TmaStoreDrainOp::create(builder); })
      .Case([&](tile::FenceOp) { simt::FenceProxyAsyncOp::create(builder); })
      .Case(
          [&](tile::PrintOp print) { simt::PrintOp::create(builder, print.getFormat(), print.getValues()); })
      .Case([&](tile::AssertOp assertion) {
        when(builder, builder.createOrFold<arith::XOrIOp>(assertion.getCondition(), boolean(builder, true)),
             [&] { simt::FailOp::create(builder, assertion.getMessage()); });
      });
}

/// Arithmetic on sizes alone is the host's.
bool isForHost(Operation* op, DenseMap<Operation*, bool>& known) {
  if (const auto found = known.find(op); found != known.end())
    return found->second;
  const bool isIndex =
      op->getNumResults() == 1 && op->getResult(0).getType().isIndex() && op->getNumRegions() == 0;
  const bool result = isa<tile::ScalarOp, tile::AddressOp>(op) ||
                      (isIndex && llvm::all_of(op->getOperands(), [&](Value operand) {
                         return operand.getType().isIndex() && isForHost(operand.getDefiningOp(), known);
                       }));
  return known[op] = result;
}

/// Makes what `user` takes from the program an argument of the kernel, or computes it again inside.
void import(Lowering& lowering, Operation* user, IRMapping& imported, DenseMap<Operation*, bool>& forHost) {
  user->walk([&](Operation* op) {
    if (op == lowering.kernel)
      return;
    for (OpOperand& operand : op->getOpOperands()) {
      Value value = operand.get();
      if (lowering.kernel.getBodyRegion().isAncestor(value.getParentRegion()))
        continue;
      Operation* definition = value.getDefiningOp();
      if (!imported.contains(value) && !matchPattern(value, m_Constant()) && isForHost(definition, forHost)) {
        imported.map(value, lowering.argumentFor(value, value.getType()));
      } else if (!imported.contains(value)) {
        Operation* copy = lowering.prologue.clone(*definition);
        import(lowering, copy, imported, forHost);
        copy->moveBefore(lowering.prologue.getInsertionBlock(), lowering.prologue.getInsertionPoint());
        imported.map(definition->getResults(), copy->getResults());
      }
      operand.set(imported.lookup(value));
    }
  });
}

} // namespace

LogicalResult lowerToSimt(tile::KernelOp kernel, const PassContext& context) {
  electOneThread(kernel);
  DenseSet<OpOperand*> invariant = invariantOperands(kernel);
  Lowering lowering(createKernel(kernel), context.target);
  lowering.invariantOperands = std::move(invariant);
  for (const Value ring : lowering.kernel.getOps<tile::RingOp>())
    lowering.rings.try_emplace(ring, ring);
  kernel.getBody()->getArgument(0).replaceAllUsesWith(lowering.block(lowering.prologue));
  kernel.erase();
  lowering.kernel.setEmulated(lowering.kernel.getCluster() > 1 && !context.target.hasMulticast);
  lower::openInboxes(lowering);
  lower::openTmem(lowering);
  if (failed(lower::numberGroupBarriers(lowering)))
    return failure();
  hoistViews(lowering.kernel);
  distributeAll(lowering);

  SmallVector<Operation*> ops;
  lowering.kernel.walk<WalkOrder::PreOrder>([&](Operation* op) {
    if (isa<tile::TileDialect>(op->getDialect()) && !isa<tile::ModOp>(op))
      ops.push_back(op);
  });
  for (Operation* op : ops)
    lowerOne(lowering, op);
  lower::lowerGroups(lowering);
  lower::lowerRoles(lowering);
  for (Operation* op : llvm::reverse(ops))
    op->erase();

  IRMapping imported;
  DenseMap<Operation*, bool> forHost;
  import(lowering, lowering.kernel, imported, forHost);
  return success();
}

} // namespace tlc
