// A number outside parallel loops is read by all their iterations, so its adjoint is a sum over them. As a
// fragment of one element it needs no rule of its own: that sum is the adjoint of any broadcast.
#include "passes/gradient/Normalize.h"

using namespace mlir;

namespace tlc::gradient {
namespace {

bool isOfBlock(Operation* op) {
  return !op->getParentOfType<tile::ParallelOp>() && !op->getParentOfType<tile::CustomGradientOp>();
}

/// A variable that parallel loops write is each thread's own, so it can only serve within an iteration.
void declareInLoops(tile::AllocOp variable, ArrayRef<tile::Access> accesses) {
  if (llvm::none_of(accesses, [](const tile::Access& access) {
        return access.writes() && access.op->getParentOfType<tile::ParallelOp>();
      }))
    return;
  llvm::MapVector<Operation*, tile::Access> firstAccesses;
  bool isReadOutside = false;
  for (const tile::Access& access : accesses) {
    if (auto loop = access.op->getParentOfType<tile::ParallelOp>())
      firstAccesses.try_emplace(loop, access);
    else
      isReadOutside |= !access.writes();
  }
  for (const auto& [loop, first] : firstAccesses) {
    if (isReadOutside || !first.writes())
      refuse(first.op->getLoc(), "each thread has its own `" + variable.getName() +
                                     "`, and what it carries between the iterations of T.Parallel has no "
                                     "gradient; use a fragment and a reduction");
    Builder builder = Builder::atBlockBegin(variable.getLoc(), &loop->getRegion(0).front());
    redirect(loop, variable, builder.clone(*variable)->getResult(0));
  }
}

void makeFragment(tile::AllocOp variable) {
  moveTo(variable, tile::Space::Fragment);
  if (variable.getType().getRank() > 0)
    return;
  Builder builder = builderAt(variable);
  const Value fragment =
      allocate(builder, tile::Space::Fragment, {1}, variable.getType().getElementType(), variable.getName());
  const Value first = Index(builder, 0);
  for (OpOperand& use : llvm::make_early_inc_range(variable->getUses())) {
    Builder there = builderAt(use.getOwner());
    if (auto load = dyn_cast<tile::LoadOp>(use.getOwner())) {
      load->replaceAllUsesWith(tile::LoadOp::create(there, fragment, first));
      load.erase();
    } else if (auto store = dyn_cast<tile::StoreOp>(use.getOwner())) {
      tile::StoreOp::create(there, store.getValue(), fragment, first);
      store.erase();
    } else {
      use.set(tile::SliceOp::create(there, fragment, first, ArrayRef<int64_t>(), ArrayRef<int64_t>()));
    }
  }
}

class Lifting {
public:
  Lifting(const Activity& activity, const Roots& changing) : activity_(activity), changing_(changing) {}

  void lift(Block& block) {
    for (Operation* op : statementsOf(block)) {
      if (isControl(op))
        liftControl(op);
      else if (auto loop = dyn_cast<tile::ParallelOp>(op))
        sinkInto(loop);
      else if (auto rule = dyn_cast<tile::CustomGradientOp>(op); rule && !rule.getResult())
        liftInputs(rule);
      else if (auto fill = dyn_cast<tile::FillOp>(op); fill && lifted_.contains(fill.getValue()))
        sinkInto(spread(fill));
      else
        liftScalar(op);
    }
  }

private:
  Value declare(Operation* before, Type type) {
    Builder builder = builderAt(before);
    return allocate(builder, tile::Space::Fragment, {1}, type.isIndex() ? builder.getI64Type() : type,
                    "number");
  }

  void assign(Builder builder, Value fragment, Value value) {
    sinkInto(parallelLoop(builder, {1},
                          [&](ValueRange at) { storeFrom(builder, value.getType(), value, fragment, at); }));
  }

  /// From here on, the value is read from the fragment.
  void replace(Value value, Value fragment, Builder builder) {
    const Value loaded = loadAs(builder, value.getType(), fragment, Value(Index(builder, 0)));
    value.replaceUsesWithIf(loaded, [&](OpOperand& use) {
      Operation* user = builder.getBlock()->findAncestorOpInBlock(*use.getOwner());
      return loaded.getDefiningOp()->isBeforeInBlock(user);
    });
    if (activity_.isActive(value) && !value.getType().isIndex())
      lifted_.insert(loaded);
  }

  static tile::ParallelOp spread(tile::FillOp fill) {
    Builder builder = builderAt(fill);
    const Place place(fill.getBuffer());
    auto loop = forEach(builder, place.shape(), [&](ValueRange at) {
      storeFrom(builder, place.elementType(), fill.getValue(), fill.getBuffer(), at);
    });
    fill.erase();
    return loop;
  }

  void liftControl(Operation* op) {
    for (Region& region : op->getRegions())
      for (Block& block : region)
        lift(block);
    for (const OpResult result : op->getResults()) {
      if (!activity_.isActive(result) || !isa<FloatType>(result.getType()))
        continue;
      const Value fragment = declare(op, result.getType());
      for (Region& arm : op->getRegions()) {
        Operation* yield = arm.front().getTerminator();
        assign(builderAt(yield), fragment, yield->getOperand(result.getResultNumber()));
      }
      replace(result, fragment, builderAfter(op));
    }
  }

  void liftInputs(tile::CustomGradientOp rule) {
    for (OpOperand& input : rule.getInputsMutable())
      if (lifted_.contains(input.get())) {
        const Value fragment = declare(rule, input.get().getType());
        assign(builderAt(rule), fragment, input.get());
        input.set(fragment);
      }
  }

  /// Arithmetic is repeated in each loop that uses it. A load is made once, where it stands, and so is a
  /// maximum, which may turn out to steady a softmax.
  void liftScalar(Operation* op) {
    if (!isa<tile::LoadOp, tile::StoreOp, tile::CallOp, arith::MaxNumFOp, arith::MaximumFOp>(op)) {
      if (llvm::none_of(op->getResultTypes(), llvm::IsaPred<tile::BufferType>) &&
          llvm::any_of(op->getResults(), [&](Value result) { return activity_.isActive(result); }))
        lifted_.insert_range(op->getResults());
      return;
    }
    const bool isActive = op->use_empty() ? activity_.isWrittenBy(op) : activity_.isActive(op->getResult(0));
    if (!isActive && llvm::none_of(readsOf(op), [&](Value root) { return changing_.contains(root); }))
      return;
    const Value fragment = op->use_empty() ? Value() : declare(op, op->getResult(0).getType());
    Builder builder = builderAt(op);
    auto loop = tile::ParallelOp::create(builder, ArrayRef<int64_t>{1});
    if (fragment)
      replace(op->getResult(0), fragment, builderAfter(op));
    op->moveBefore(loop.getBody(), loop.getBody()->end());
    builder.setInsertionPointAfter(op);
    if (fragment)
      storeFrom(builder, op->getResult(0).getType(), op->getResult(0), fragment,
                loop.getBody()->getArguments());
    sinkInto(loop);
  }

  void sinkInto(tile::ParallelOp loop) {
    Builder builder = Builder::atBlockBegin(loop.getLoc(), loop.getBody());
    IRMapping copies;
    for (Value input : inputsOf(loop))
      if (lifted_.contains(input))
        input.replaceUsesWithIf(sink(builder, input, copies),
                                [&](OpOperand& use) { return loop->isAncestor(use.getOwner()); });
  }

  Value sink(Builder& builder, Value value, IRMapping& copies) {
    if (lifted_.contains(value) && !copies.contains(value)) {
      for (const Value input : inputsOf(value.getDefiningOp()))
        sink(builder, input, copies);
      builder.clone(*value.getDefiningOp(), copies);
    }
    return copies.lookupOrDefault(value);
  }

  const Activity& activity_;
  const Roots& changing_;
  DenseSet<Value> lifted_; ///< Active numbers that follow from fragments of one element, which never change.
};

} // namespace

void liftScalars(tile::KernelOp kernel, ArrayRef<Value> wrt, const Roots& changing) {
  SmallVector<tile::AllocOp> variables;
  const Activity before(wrt);
  kernel.walk([&](tile::AllocOp alloc) {
    if (alloc.getType().getSpace() == tile::Space::Local && isOfBlock(alloc) && before.isActive(alloc))
      variables.push_back(alloc);
  });
  const AccessesByRoot accesses = accessesByRoot(kernel);
  for (tile::AllocOp variable : variables)
    declareInLoops(variable, accesses.lookup(variable));
  llvm::for_each(variables, makeFragment);
  const Activity activity(wrt);
  Lifting(activity, changing).lift(*kernel.getBody());
}

} // namespace tlc::gradient
