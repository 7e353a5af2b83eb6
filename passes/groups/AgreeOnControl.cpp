// TileLang lets tile statements and barriers stand under any control, and leaves it to their user that the
// threads agree on it. Where that cannot be proved, because each thread has loaded or been sent its own copy
// of the value, all take the first thread's, and one that has another stops the launch.
#include "dialects/tile/Ordering.h"
#include "passes/Passes.h"
#include "passes/analysis/Groups.h"
#include "passes/analysis/LinearForm.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/Uniformity.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

/// What the thread's index alone does not decide.
Uniformity dependenceOnData(tile::KernelOp kernel, const Uniformity& threads) {
  Values sources;
  kernel.walk([&](Operation* op) {
    auto load = dyn_cast<tile::LoadOp>(op);
    if (load ? Place(load.getBuffer()).isMemory() && threads.varies(load)
             : isa<tile::AtomicOp, tile::ShuffleOp, tile::MatchOp, tile::CallOp>(op))
      llvm::append_range(sources, op->getResults());
  });
  return Uniformity::onValues(kernel, sources);
}

/// The first loop or branch that all threads must take together, and on which they may or may not agree.
Operation* findUnprovedControl(tile::KernelOp kernel) {
  const Uniformity threads = Uniformity::onThread(kernel), data = dependenceOnData(kernel, threads);
  Operation* unproved = nullptr;
  kernel.walk<WalkOrder::PreOrder>([&](Operation* control) {
    if (!threads.diverges(control))
      return WalkResult::advance();
    // A branch can be split around a barrier.
    const auto needsAll = [&](Operation* op) {
      if (isa<tile::MbarrierLoadOp>(op->getParentOp())) // Any thread may start one.
        return false;
      return isTileStatement(op, threads) || (isa<tile::BarrierOp>(op) && !isa<scf::IfOp>(control));
    };
    if (!isa<scf::SCFDialect>(control->getDialect()) || !holds(control, needsAll) ||
        (!isa<scf::ForOp>(control) && !data.diverges(control)))
      return WalkResult::skip();
    unproved = control;
    return WalkResult::interrupt();
  });
  return unproved;
}

/// Threads whose bounds differ may still make as many trips. Has the loop count those.
void countTrips(scf::ForOp loop) {
  Builder builder = builderAt(loop);
  const Value start = loop.getLowerBound(), step = loop.getStep();
  LinearForm span(loop.getUpperBound());
  span.add(start, -1);
  const Value trips =
      builder.createOrFold<arith::CeilDivSIOp>(Index(builder, span.build(builder)).max(0), step);
  const std::optional<int64_t> known = Facts().of(trips).constant();
  loop.setLowerBound(Index(builder, 0));
  loop.setUpperBound(known ? Index(builder, *known) : trips);
  loop.setStep(Index(builder, 1));
  builder.setInsertionPointToStart(loop.getBody());
  auto offset = arith::MulIOp::create(builder, loop.getInductionVar(), step);
  loop.getInductionVar().replaceAllUsesExcept(arith::AddIOp::create(builder, start, offset), offset);
}

OpOperand& decidingOperandOf(Operation* control) {
  if (auto loop = dyn_cast<scf::ForOp>(control)) {
    countTrips(loop);
    return loop.getUpperBoundMutable();
  }
  auto loop = dyn_cast<scf::WhileOp>(control);
  return (loop ? loop.getConditionOp() : control)->getOpOperand(0);
}

void agreeOn(OpOperand& operand) {
  Builder builder = builderAt(operand.getOwner());
  const Value own = operand.get();
  const Value first = allocate(builder, tile::Space::Shared, {}, builder.getI64Type(), "agreed");
  // Until `isolate-groups`, a group's threads go by their numbers in the block.
  Builder start = Builder::atBlockBegin(builder.getLoc(),
                                        operand.getOwner()->getParentOfType<tile::KernelOp>().getBody());
  const Index thread(builder, tile::ThreadIdOp::create(start, start.getIndexType()));
  when(builder, thread.equals(threadsAt(operand.getOwner()).first),
       [&] { storeFrom(builder, own.getType(), own, first, {}); });
  operand.set(loadAs(builder, own.getType(), first, {}));
  tile::AssertOp::create(builder,
                         arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, own, operand.get()),
                         "the threads disagree here, though all of them must reach the statements inside");
  emitRemark(builder.getLoc())
      << "the threads check that they agree on this, which takes a barrier; a value that "
         "all load from one place needs no check";
}

} // namespace

LogicalResult agreeOnControl(tile::KernelOp kernel, const PassContext& context) {
  if (!kernel->hasAttr(tile::kLooseOrderAttribute))
    return success();
  while (Operation* unproved = findUnprovedControl(kernel)) {
    if (OpOperand& deciding = decidingOperandOf(unproved); !matchPattern(deciding.get(), m_Constant()))
      agreeOn(deciding);
    // Branches on the thread's index inside it can now become groups.
    if (failed(formGroups(kernel, context)))
      return failure();
  }
  return success();
}

} // namespace tlc
