// Turns the copies and fills that no special hardware carries out into loops.
#include "passes/transfer/ExpandCopies.h"

#include "passes/Passes.h"
#include "passes/analysis/Groups.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/Uniformity.h"
#include "passes/support/Build.h"

using namespace mlir;

namespace tlc {
namespace {

void moveElement(Builder& builder, Operation* op, ValueRange indices) {
  if (auto fill = dyn_cast<tile::FillOp>(op))
    return storeFrom(builder, Place(fill.getBuffer()).elementType(), fill.getValue(), fill.getBuffer(),
                     indices);
  copyElement(builder, cast<tile::CopyOp>(op), indices);
}

bool isPerThread(Operation* op, const Uniformity& threads) {
  return op->getParentOfType<tile::ParallelOp>() ||
         llvm::any_of(tile::accessesWithin(op), [&](const tile::Access& access) {
           return threads.varies(access.buffer) || Place(access.buffer).space() == tile::Space::Local;
         });
}

/// A copy reads all of its source before it writes, which matters when the two may share memory.
void separate(tile::CopyOp copy, tile::Space space) {
  const Place source(copy.getSource());
  const Place destination(copy.getDestination());
  if (source.root != destination.root && !(mayOverlap(source.root) && mayOverlap(destination.root)))
    return;
  Builder builder = builderAt(copy);
  const Value held = allocate(builder, space, source.shape(), source.elementType(), source.name() + "_held");
  tile::CopyOp::create(builder, source.buffer, held);
  copy.getSourceMutable().assign(held);
}

} // namespace

LogicalResult expandPerThreadCopies(tile::KernelOp kernel, const PassContext& /*context*/) {
  const Uniformity threads = Uniformity::onThread(kernel);
  kernel.walk([&](tile::CopyOp copy) {
    separate(copy, isPerThread(copy, threads) ? tile::Space::Local : tile::Space::Fragment);
  });
  SmallVector<Operation*> perThread;
  const WalkResult result = kernel.walk([&](Operation* op) -> WalkResult {
    if (isa<tile::MbarrierLoadOp>(op->getParentOp()))
      return WalkResult::advance();
    if (isa<tile::CopyOp, tile::FillOp>(op) && isPerThread(op, threads)) {
      perThread.push_back(op);
    } else if (isa<tile::CopyOp, tile::FillOp, tile::ParallelOp, tile::GemmOp, tile::ReduceOp, tile::ScanOp,
                   tile::ClusterCopyOp>(op)) {
      if (Operation* control = threads.divergenceAround(op)) {
        InFlightDiagnostic error = emitError(op->getLoc())
                                   << "all of the block's threads must reach this statement together";
        error.attachNote(control->getLoc())
            << "this depends on the thread"
            << (isa<scf::IfOp>(control)
                    ? "; a group must be whole warps that are neighbours, or neighbours within a warp, "
                      "and be chosen by the thread's index alone"
                    : "");
        return error;
      }
      if (!isa<tile::FillOp>(op) && threads.anyVaries(op->getOperands()))
        return emitError(op->getLoc()) << "the operands of this statement must be the same for all threads";
    }
    return WalkResult::advance();
  });
  llvm::for_each(perThread, expandSerially);
  return failure(result.wasInterrupted());
}

void expandSerially(Operation* op) {
  Builder builder = builderAt(op);
  const tile::BufferType type = Place(op->getOperand(0)).buffer.getType();
  serialLoops(builder, type.getShape(), Unroll{type.getElementCount() <= tile::kMaxUnrolledElements},
              [&](ValueRange indices) { moveElement(builder, op, indices); });
  op->erase();
}

void expandIntoLoop(Operation* op) {
  Builder builder = builderAt(op);
  parallelLoop(builder, Place(op->getOperand(0)).shape(),
               [&](ValueRange indices) { moveElement(builder, op, indices); });
  op->erase();
}

LogicalResult expandCopies(tile::KernelOp kernel, const PassContext& /*context*/) {
  kernel.walk([&](Operation* op) {
    if (auto copy = dyn_cast<tile::CopyOp>(op); copy ? !copy.getKind() : isa<tile::FillOp>(op))
      expandIntoLoop(op);
  });
  return success();
}

} // namespace tlc
