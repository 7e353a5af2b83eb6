#include "passes/gradient/Sums.h"

#include "dialects/tile/Scalars.h"
#include "passes/gradient/Cleanup.h"
#include "passes/gradient/Footprints.h"
#include "passes/gradient/Host.h"
#include "passes/gradient/Owners.h"

#include <cmath>

using namespace mlir;

namespace tlc::gradient {
namespace {

/// The most additions that may be made in the gradient itself, where each is rounded to its type.
constexpr size_t kMostAdditions = 4;
/// The largest term is this many units of an integer sum, which leaves room for 2^22 of them.
constexpr double kUnits = 0x1p40;

bool isAddition(const tile::Access& access) {
  auto atomic = dyn_cast<tile::AtomicOp>(access.op);
  return atomic && atomic.getKind() == tile::AtomicKind::Add && isa<FloatType>(atomic.getType());
}

/// The same view of another tensor.
Value viewLike(Builder& builder, Value buffer, Value tensor) {
  auto view = buffer.getDefiningOp<tile::ViewOp>();
  if (!view)
    return tensor;
  return tile::ViewOp::create(builder,
                              tile::BufferType::get(builder.getContext(), view.getType().getShape(),
                                                    Place(tensor).elementType(), tile::Space::Global),
                              tensor, view.getSizes());
}

void makeStore(const tile::Access& access, Value destination, bool isFirst) {
  Builder builder = builderAt(access.op);
  const Value buffer = viewLike(builder, access.buffer, destination);
  Value value = cast<tile::AtomicOp>(access.op).getValue();
  if (!isFirst)
    value = arith::AddFOp::create(builder, loadAs(builder, value.getType(), buffer, access.indices), value);
  storeFrom(builder, value.getType(), value, buffer, access.indices);
  access.op->erase();
}

/// Makes `other` follow `first`, by moving its loop to the kernel's end if need be.
bool placeAfter(const tile::Access& other, const tile::Access& first) {
  Block* body = first.op->getParentOfType<tile::KernelOp>().getBody();
  Operation *leader = body->findAncestorOpInBlock(*first.op),
            *follower = body->findAncestorOpInBlock(*other.op);
  if (leader == follower || leader->isBeforeInBlock(follower))
    return leader != follower;
  const Roots reads = readsOf(follower);
  for (Operation* op = follower->getNextNode(); op; op = op->getNextNode())
    if (llvm::any_of(writesOf(op), [&](Value root) { return reads.contains(root); }))
      return false;
  if (!follower->use_empty() || writesOf(follower).size() > 1)
    return false;
  follower->moveBefore(body, body->end());
  return true;
}

/// In a cross-entropy, one statement covers a block's row, and another adds to the label's element.
bool storeWithinBlocks(ArrayRef<tile::Access> additions, Value destination) {
  if (additions.size() > kMostAdditions ||
      !llvm::all_of(additions, [](const tile::Access& one) { return touchAtMostOnce(one); }))
    return false;
  for (const tile::Access& first : additions) {
    const auto others =
        llvm::filter_to_vector(additions, [&](const tile::Access& one) { return one.op != first.op; });
    if (!touchExactlyOnce(first) || !llvm::all_of(others, [&](const tile::Access& other) {
          return staysWithin(other, first) && other.op->getParentOp() != first.op->getParentOp() &&
                 llvm::count_if(others,
                                [&](const tile::Access& one) {
                                  return one.op->getParentOp() == other.op->getParentOp();
                                }) == 1 &&
                 placeAfter(other, first);
        }))
      continue;
    for (const tile::Access& addition : additions)
      makeStore(addition, destination, addition.op == first.op);
    return true;
  }
  return false;
}

/// One thread then makes the loop's additions to shared memory, in order.
void serialize(tile::ParallelOp loop) {
  Builder builder = builderAt(loop);
  forEach(builder, {}, [&](ValueRange) {
    serialLoops(builder, loop.getExtents(), Unroll::No, [&](ValueRange at) {
      IRMapping mapping;
      mapping.map(loop.getBody()->getArguments(), at);
      for (Operation& op : *loop.getBody())
        builder.clone(op, mapping);
    });
  });
  loop.erase();
}

/// The first of two runs could not tell the terms of a sum that the kernel also reads.
void runInOneBlock(tile::KernelOp kernel, Value sums) {
  if (kernel.getCluster())
    refuse(kernel.getLoc(), "a kernel with clusters that reads what it writes has no deterministic gradient; "
                            "read it in a later kernel");
  emitRemark(kernel.getLoc()) << "the deterministic gradient runs in one block, which is slow, since the "
                                 "kernel reads what it writes, as `"
                              << Place(sums).name() << "` shows; read it in a later kernel";
  for (const size_t dimension : llvm::seq(kernel.getGrid().size()))
    takeTurns(kernel, dimension, 1);
  kernel.walk([](tile::ParallelOp loop) {
    if (llvm::any_of(tile::accessesWithin(loop), [&](const tile::Access& one) {
          return isAddition(one) && !isInjective(loop, one.indices);
        }))
      serialize(loop);
  });
}

Value number(Builder& builder, Type type, double value) {
  return arith::ConstantOp::create(builder, builder.getFloatAttr(type, value));
}

Value widen(Builder& builder, Value value) {
  return tile::convertScalar(builder, builder.getLoc(), value, value.getType(), builder.getF64Type());
}

/// Integer sums do not depend on their order. A first run of the kernel finds each element's largest term,
/// and the second adds the terms in units of that.
class FixedPoint {
public:
  FixedPoint(tile::KernelOp kernel, Value sums)
      : kernel_(kernel), sums_(sums), largest_(addScratchLike(sums, "_largest", Place(sums).elementType())),
        units_(addScratchLike(sums, "_units", IntegerType::get(kernel.getContext(), 64))) {}

  Value findLargest(tile::KernelOp first) const {
    Builder before = builderAt(first);
    clearTensor(before, largest_);
    clearTensor(before, units_);
    for (const tile::Access& access : accessesByRoot(first).lookup(sums_)) {
      auto add = cast<tile::AtomicOp>(access.op);
      Builder builder = builderAt(add);
      const Value size = math::AbsFOp::create(builder, add.getValue());
      add.getValueMutable().assign(
          arith::MinNumFOp::create(builder, size, number(builder, size.getType(), INFINITY)));
      add.getBufferMutable().assign(viewLike(builder, access.buffer, largest_));
      add.setKind(tile::AtomicKind::Max);
    }
    return largest_;
  }

  void addUnits() const {
    for (const tile::Access& access : accessesByRoot(kernel_).lookup(sums_)) {
      auto add = cast<tile::AtomicOp>(access.op);
      Builder builder = builderAt(add);
      const Type real = builder.getF64Type();
      const Value largest = loadAs(builder, real, viewLike(builder, access.buffer, largest_), access.indices);
      const Value share = arith::DivFOp::create(builder, widen(builder, add.getValue()), largest);
      const Value units = math::RoundEvenOp::create(
          builder, arith::MulFOp::create(builder, share, number(builder, real, kUnits)));
      tile::AtomicOp::create(
          builder, tile::AtomicKind::Add, tile::MemoryOrder::Relaxed,
          tile::convertScalar(builder, builder.getLoc(), units, real, builder.getI64Type()),
          viewLike(builder, access.buffer, units_), access.indices);
      add.erase();
    }
    // An infinite term, or a NaN, has left no units, and their product is NaN.
    Builder after = builderAfter(kernel_);
    mapElements(after, sums_, {sums_, largest_, units_}, [](Builder& builder, ValueRange elements) -> Value {
      const Value unit = arith::DivFOp::create(builder, widen(builder, elements[1]),
                                               number(builder, builder.getF64Type(), kUnits));
      const Value sum = arith::MulFOp::create(builder, widen(builder, elements[2]), unit);
      return arith::AddFOp::create(builder, widen(builder, elements[0]), sum);
    });
  }

private:
  tile::KernelOp kernel_;
  Value sums_, largest_, units_;
};

} // namespace

Stores storeUnsharedSums(Value sums, Value destination) {
  const SmallVector<tile::Access> accesses = accessesByRoot(sums.getDefiningOp()->getParentOp()).lookup(sums);
  const SmallVector<tile::Access> additions(
      llvm::make_range(accesses.begin(), llvm::find_if_not(accesses, isAddition)));
  if (additions.empty())
    return Stores::None;
  auto kernel = additions.back().op->getParentOfType<tile::KernelOp>();
  if (llvm::any_of(llvm::drop_begin(accesses, additions.size()), [&](const tile::Access& later) {
        return sums != destination || kernel->isAncestor(later.op);
      }))
    return Stores::None;
  if (!touchAtMostOnce(additions))
    return storeWithinBlocks(additions, destination) ? Stores::All : Stores::None;
  const bool covers = touchExactlyOnce(additions);
  for (const tile::Access& addition : additions)
    makeStore(addition, destination, /*isFirst=*/true);
  return covers ? Stores::All : Stores::Some;
}

void makeDeterministic(tile::KernelOp kernel) {
  SmallVector<FixedPoint> sums;
  Values taken;
  SetVector<Operation*> loops;
  for (const auto& [root, accesses] : accessesByRoot(kernel)) {
    const auto additions = llvm::filter_to_vector(accesses, isAddition);
    if (!isGlobal(root)) {
      loops.insert_range(llvm::map_range(
          additions, [](const tile::Access& one) { return one.op->getParentOfType<tile::ParallelOp>(); }));
    } else if (!touchAtMostOnce(additions) && additions.size() < accesses.size()) {
      return runInOneBlock(kernel, root);
    } else if (!touchAtMostOnce(additions)) {
      sums.emplace_back(kernel, root);
    } else if (llvm::any_of(accesses, [](const tile::Access& one) {
                 return one.effect == tile::Effect::Atomic && !one.op->use_empty();
               })) {
      taken.push_back(root);
    }
  }
  loops.remove(nullptr);
  for (Operation* loop : loops)
    serialize(cast<tile::ParallelOp>(loop));
  if (sums.empty())
    return;

  // The first run must leave the cotangents for the second.
  Builder before = builderAt(kernel);
  const Values copies = llvm::map_to_vector(taken, [&](Value tensor) -> Value {
    const Value copy = addScratchLike(tensor, "_copy", Place(tensor).elementType());
    copyTensor(before, tensor, copy);
    return copy;
  });
  auto first = cast<tile::KernelOp>(before.clone(*kernel));
  for (auto [tensor, copy] : llvm::zip_equal(taken, copies))
    redirect(first, tensor, copy);
  prune(first, llvm::map_to_vector(sums, [&](const FixedPoint& one) { return one.findLargest(first); }));
  for (const FixedPoint& one : sums)
    one.addUnits();
}

} // namespace tlc::gradient
