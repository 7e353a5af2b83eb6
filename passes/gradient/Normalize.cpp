#include "passes/gradient/Normalize.h"

#include "passes/gemm/Dispatch.h"

using namespace mlir;

namespace tlc::gradient {
namespace {

constexpr int64_t kMostUnrolled = 16;

/// The statements of a kernel run in order whatever it waits for, and the passes place their own waits.
void dropSynchronization(tile::KernelOp kernel) {
  kernel.walk([](Operation* op) {
    if (isa<tile::BarrierOp, tile::WaitOp, tile::CommitOp, tile::FenceOp>(op))
      return op->erase();
    if (auto gemm = dyn_cast<tile::GemmOp>(op))
      gemm.setUnwaited(false);
    if (auto copy = dyn_cast<tile::CopyOp>(op))
      copy.removeKindAttr();
    op->removeAttr(tile::kByHandAttribute);
  });
}

void checkIsSequential(tile::KernelOp kernel) {
  kernel.walk([](Operation* op) {
    if (isSequential(op))
      return;
    if (isa<tile::AtomicOp>(op))
      refuse(op->getLoc(),
             "a kernel whose blocks wait for each other has no gradient; split it into several kernels");
    refuse(op->getLoc(),
           "a kernel that is scheduled by hand, as with this " + op->getName().stripDialect() +
               ", has no gradient; differentiate its plain form, with T.Pipelined and T.Parallel");
  });
}

/// Afterwards only the body of a `while` writes, so that its iterations are all that has to be reversed.
void moveTestIntoBody(scf::WhileOp loop) {
  if (llvm::all_of(*loop.getBeforeBody(), [](Operation& op) { return writesOf(&op).empty(); }))
    return;
  Builder builder = builderAt(loop);
  const Value going = allocate(builder, tile::Space::Local, {}, builder.getI1Type(), "going");
  tile::StoreOp::create(builder, boolean(builder, true), going, ValueRange());
  const Ops body = statementsOf(*loop.getAfterBody());
  Operation* end = loop.getAfterBody()->getTerminator();
  for (Operation* op : statementsOf(*loop.getBeforeBody()))
    op->moveBefore(end);
  scf::ConditionOp test = loop.getConditionOp();
  builder.setInsertionPoint(end);
  tile::StoreOp::create(builder, test.getCondition(), going, ValueRange());
  auto branch = scf::IfOp::create(builder, test.getCondition(), /*withElseRegion=*/false);
  for (Operation* op : body)
    op->moveBefore(branch.thenYield());
  builder.setInsertionPoint(test);
  test.getConditionMutable().assign(tile::LoadOp::create(builder, going, ValueRange()));
}

/// A copy then reads a changing tensor only into a whole buffer, which the forward kernel can save.
void stageChangingSource(tile::CopyOp copy, const Roots& changing) {
  const Place source(copy.getSource());
  if (copy->getParentOfType<tile::ParallelOp>() || !killsOf(copy).empty() || !changing.contains(source.root))
    return;
  Builder builder = builderAt(copy);
  const Value stage =
      allocate(builder, tile::Space::Fragment, source.shape(), source.elementType(), source.name() + "_tile");
  tile::CopyOp::create(builder, source.buffer, stage);
  copy.getSourceMutable().assign(stage);
}

/// A number that the whole block reads from an argument, such as a softmax's scale, becomes one value.
void hoistScales(tile::KernelOp kernel, const Activity& activity) {
  const Roots written = writesOf(kernel);
  Builder start = Builder::atBlockBegin(kernel.getLoc(), kernel.getBody());
  const auto isFixed = [&](Value value) {
    return !isa<BlockArgument>(value) || value.getParentBlock() == kernel.getBody();
  };
  kernel.walk([&](tile::LoadOp load) {
    tile::TensorOp tensor = Place(load.getBuffer()).tensor();
    if (!tensor || tensor.getKind() != tile::TensorKind::Argument || !isa<FloatType>(load.getType()) ||
        activity.isActive(tensor) || written.contains(tensor) ||
        !llvm::all_of(chainOf(load.getResult(), kernel), [&](Operation* op) {
          return (op == load || isMemoryEffectFree(op)) && llvm::all_of(inputsOf(op), isFixed);
        }))
      return;
    IRMapping mapping;
    load.replaceAllUsesWith(recompute(start, load.getResult(), kernel, mapping).front());
  });
}

bool readsAny(Operation* op, const Roots& tensors) {
  return llvm::any_of(readsOf(op), [&](Value root) { return tensors.contains(root); });
}

} // namespace

Roots changingIn(tile::KernelOp kernel) {
  Roots read, changing;
  for (Operation& op : *kernel.getBody()) {
    read.set_union(readsOf(&op));
    changing.insert_range(llvm::filter_to_vector(
        writesOf(&op), [&](Value root) { return isGlobal(root) && read.contains(root); }));
  }
  return changing;
}

void normalize(tile::KernelOp kernel, ArrayRef<Value> wrt, const PassContext& context) {
  const Roots changing = changingIn(kernel);
  dropSynchronization(kernel);
  checkIsSequential(kernel);
  kernel.walk(moveTestIntoBody);
  bindThreads(kernel);
  kernel.walk([](scf::ForOp loop) {
    // Pages of a tile then cover it. With products, every step's operands would stay in shared memory.
    if (loop->hasAttr(tile::kUnrollAttribute) && !holds(loop, llvm::IsaPred<tile::GemmOp>))
      unrollIfShort(loop, kMostUnrolled);
  });
  kernel.walk([&, activity = Activity(wrt)](tile::GemmOp gemm) {
    if (gemm.getMetadata() && activity.isWrittenBy(gemm))
      gemm::expandSparse(gemm);
    if ((gemm.getScaleA() || gemm.getScaleB()) && activity.isWrittenBy(gemm))
      gemm::decodeScales(gemm, gemm.getPolicy(), context);
  });
  kernel.walk([&](tile::CopyOp copy) { stageChangingSource(copy, changing); });
  hoistScales(kernel, Activity(wrt));
  tidy(kernel);
  liftScalars(kernel, wrt, changing);
  tidy(kernel);

  const Activity activity(wrt);
  SmallVector<tile::ParallelOp> loops;
  kernel.walk([&](tile::ParallelOp loop) {
    if ((activity.isWrittenBy(loop) || readsAny(loop, changing)) &&
        !loop->getParentOfType<tile::CustomGradientOp>())
      loops.push_back(loop);
  });
  for (const tile::ParallelOp loop : loops)
    flatten(loop, changing);
  tidy(kernel);
}

} // namespace tlc::gradient
