// Code that depends on the thread's index means a parallel loop over the block's threads. Each such statement
// becomes one, which is as if a barrier stood between any two.
#include "passes/analysis/Uniformity.h"
#include "passes/gradient/Normalize.h"
#include "passes/transfer/ExpandCopies.h"

using namespace mlir;

namespace tlc::gradient {
namespace {

bool isTileStatement(Operation* op) {
  return isa<tile::ParallelOp, tile::CopyOp, tile::FillOp, tile::GemmOp, tile::ReduceOp, tile::ScanOp,
             tile::ClusterReduceOp>(op);
}

/// The term of `total += term`.
Value termOf(tile::StoreOp store) {
  auto add = store.getValue().getDefiningOp<arith::AddFOp>();
  for (const int side : {0, 1})
    if (auto load = add ? add->getOperand(side).getDefiningOp<tile::LoadOp>() : tile::LoadOp();
        load && load.getBuffer() == store.getBuffer() && load->hasOneUse() && add->hasOneUse())
      return add->getOperand(1 - side);
  return {};
}

/// Each thread's variable sums the iterations that it happens to run. It may as well be the first thread that
/// runs them all.
void sumInFirstThread(tile::ParallelOp loop) {
  for (const auto& [root, accesses] : accessesByRoot(loop)) {
    const Place variable(root);
    const auto stores = llvm::filter_to_vector(accesses, std::mem_fn(&tile::Access::writes));
    if (variable.space() != tile::Space::Local || isInside(loop, root) || !variable.shape().empty() ||
        accesses.size() != 2 * stores.size() || !llvm::all_of(stores, [](const tile::Access& access) {
          return isa<tile::StoreOp>(access.op) && termOf(cast<tile::StoreOp>(access.op));
        }))
      continue;
    Builder before = builderAt(loop), after = builderAfter(loop);
    const Type type = variable.elementType();
    const auto addTo = [&](Builder& builder, Value buffer, ValueRange at, Value term) {
      storeFrom(builder, type, arith::AddFOp::create(builder, loadAs(builder, type, buffer, at), term),
                buffer, at);
    };
    Value terms = allocateFragment(before, loop.getExtents(), type, variable.name());
    tile::FillOp::create(before, terms, zeroOf(before, type));
    for (const tile::Access& access : stores) {
      Builder builder = builderAt(access.op);
      addTo(builder, terms, loop.getBody()->getArguments(), termOf(cast<tile::StoreOp>(access.op)));
      access.op->erase();
    }

    for (size_t dimension = loop.getExtents().size(); dimension-- > 0;)
      terms = reduceAway(after, tile::Reduction::Sum, terms, dimension);
    const Value thread = tile::ThreadIdOp::create(after);
    when(after, Index(after, thread).equals(0),
         [&] { addTo(after, root, {}, loadAs(after, type, terms, {})); });
  }
  eraseDeadCode(loop);
}

class Binding {
public:
  Binding(tile::KernelOp kernel, ValueRange indices)
      : threads_(static_cast<int64_t>(kernel.getThreads())),
        uniformity_(Uniformity::onValues(kernel, indices)) {}

  void bind(Block& block) {
    for (Operation* op : statementsOf(block)) {
      if (auto alloc = dyn_cast<tile::AllocOp>(op); alloc && uniformity_.varies(alloc))
        spread(alloc, alloc.getType().getShape(), alloc.getType().getElementType(), alloc.getName());
      else if (isControl(op) && !uniformity_.diverges(op) && !uniformity_.anyVaries(op->getResults()))
        for (Region& region : op->getRegions())
          llvm::for_each(region, [&](Block& inner) { bind(inner); });
      else if (isControl(op) || isa<tile::AtomicOp>(op) ||
               (uniformity_.anyVaries(inputsOf(op)) && !isMemoryEffectFree(op)))
        wrap(op);
    }
  }

  Ops replaced;

private:
  /// Makes a fragment with each thread's own value.
  Value spread(Value value, ArrayRef<int64_t> shape, Type type, StringRef name) {
    Builder builder = builderAt(value.getDefiningOp());
    SmallVector<int64_t> extents = {threads_};
    llvm::append_range(extents, shape);
    return fragments_[value] =
               allocateFragment(builder, extents, type.isIndex() ? builder.getI64Type() : type, name);
  }

  void wrap(Operation* op) {
    if (holds(op, isTileStatement))
      refuse(
          op->getLoc(),
          "a tile statement that depends on the thread's index has no gradient; let the whole block run it");
    for (const Value result : op->getResults())
      spread(result, {}, result.getType(), "number");
    Builder builder = builderAt(op);
    forEach(builder, threads_, [&](ValueRange thread) {
      IRMapping mapping;
      for (const Value input : inputsOf(op))
        sink(builder, input, thread[0], mapping);
      Operation* copy = builder.clone(*op, mapping);
      for (const Value result : op->getResults())
        storeFrom(builder, result.getType(), mapping.lookup(result), fragments_[result], thread);
      copy->walk([&](Operation* inner) { addIndex(inner, thread[0]); });
    });
    replaced.push_back(op);
  }

  void sink(Builder& builder, Value value, Value thread, IRMapping& mapping) {
    Operation* op = value.getDefiningOp();
    if (!uniformity_.varies(value) || mapping.contains(value) || isa<tile::AllocOp>(op))
      return;
    if (fragments_.contains(value))
      return mapping.map(value, loadAs(builder, value.getType(), fragments_[value], thread));
    if (isa<tile::ThreadIdOp>(op))
      return mapping.map(value, thread);
    for (const Value input : inputsOf(op))
      sink(builder, input, thread, mapping);
    addIndex(builder.clone(*op, mapping), thread);
  }

  /// Makes an op in a new loop use its thread's index, and that thread's part of a variable.
  void addIndex(Operation* op, Value thread) {
    if (isa<tile::ThreadIdOp>(op))
      return op->getResult(0).replaceAllUsesWith(thread);
    for (OpOperand& operand : op->getOpOperands()) {
      if (!isa<tile::BufferType>(operand.get().getType()) || !fragments_.contains(operand.get()))
        continue;
      if (isa<tile::CallOp>(op)) {
        operand.set(lend(op, operand.get(), thread));
        continue;
      }
      if (!isa<tile::LoadOp, tile::StoreOp>(op))
        refuse(op->getLoc(),
               "a thread's own buffer has a gradient only where it is indexed; use its elements");
      operand.set(fragments_[operand.get()]);
      return op->insertOperands(operand.getOperandNumber() + 1, thread);
    }
  }

  /// C needs an address, so it gets the thread's part in a local buffer again.
  Value lend(Operation* call, Value variable, Value thread) {
    Builder before = builderAt(call), after = builderAfter(call);
    const Value local = allocateLike(before, variable, "");
    const Place place(local);
    const auto copy = [&](Builder& builder, bool isBack) {
      serialLoops(builder, place.shape(), Unroll::Yes, [&](ValueRange at) {
        Values own = {thread};
        llvm::append_range(own, at);
        const Value element = isBack ? tile::LoadOp::create(builder, local, at)
                                     : tile::LoadOp::create(builder, fragments_[variable], own);
        tile::StoreOp::create(builder, element, isBack ? fragments_[variable] : local,
                              isBack ? ValueRange(own) : at);
      });
    };
    copy(before, /*isBack=*/false);
    copy(after, /*isBack=*/true);
    return local;
  }

  int64_t threads_;
  Uniformity uniformity_;
  DenseMap<Value, Value> fragments_;
};

} // namespace

void bindThreads(tile::KernelOp kernel) {
  kernel.walk(sumInFirstThread);
  Values indices;
  kernel.walk([&](tile::ThreadIdOp index) {
    if (index->getParentOfType<tile::ParallelOp>())
      refuse(index.getLoc(),
             "the thread's index has no meaning for the gradient of T.Parallel; use the loop's own");
    indices.push_back(index);
  });
  kernel.walk([&](tile::AtomicOp atomic) { // Outside T.Parallel, every thread makes its own.
    if (!atomic->getParentOfType<tile::ParallelOp>())
      indices.push_back(atomic);
  });
  if (indices.empty())
    return;
  kernel.walk([threads = Uniformity::onValues(kernel, indices)](Operation* op) {
    if (isa<tile::CopyOp, tile::FillOp>(op) &&
        llvm::any_of(tile::accessesWithin(op),
                     [&](const tile::Access& access) { return threads.varies(access.buffer); }))
      expandSerially(op);
  });
  Binding binding(kernel, indices);
  binding.bind(*kernel.getBody());
  for (Operation* op : llvm::reverse(binding.replaced)) {
    Builder builder = builderAt(op);
    for (Value result : op->getResults()) // Only arithmetic that has been sunk still uses it.
      result.replaceAllUsesWith(zeroOf(builder, result.getType()));
    op->erase();
  }
}

} // namespace tlc::gradient
