// To the vendor's compiler all shared buffers are one array, so it moves no load past a store to any of them,
// and none out of a branch. Each iteration of such a loop then waits for its own loads, and repeats those
// that a whole row has in common:
//
//     for i, j:                                   for i: g_ahead[i] = g[i]
//       faded[i, j] = x[i, j] * exp(g[i])   ->    for i, j: faded[i, j] = x[i, j] * exp(g_ahead[i])
#include "passes/layout/HoistLoads.h"

#include "passes/analysis/Registers.h"
#include "passes/analysis/StagedBuffers.h"
#include "passes/analysis/Uniformity.h"
#include "passes/layout/Spaces.h"
#include "passes/support/Build.h"

using namespace mlir;

namespace tlc {
namespace {

constexpr int64_t kRegisterBits = 32;
/// The most that one loop may spend on its loads.
constexpr int64_t kMaxRegisters = 32;
/// Beside a producer, a thread has about this many fewer.
constexpr int64_t kProducerShare = 24;

/// Whether an earlier statement on every path has set each element of the buffer.
bool isFilledBefore(tile::ParallelOp loop, const Place& place) {
  const auto fills = [&](Operation* statement) {
    auto produce = dyn_cast<tile::ProduceOp>(statement);
    return produce ? llvm::any_of(produce.getBody()->getOps<tile::CopyOp>(),
                                  [&](tile::CopyOp copy) {
                                    const Place filled(copy.getDestination());
                                    return filled.root == place.root && filled.isEntire();
                                  })
                   : !place.slot && overwrites(statement, Place(place.root));
  };
  for (Operation* op = loop; !isa<tile::KernelOp>(op); op = op->getParentOp())
    for (Operation* earlier = op->getPrevNode(); earlier; earlier = earlier->getPrevNode())
      if (fills(earlier))
        return true;
  return false;
}

/// A load whose place follows from the loop's variables by arithmetic alone.
class Load {
public:
  Load(tile::ParallelOp loop, tile::LoadOp load)
      : loop_(loop), load_(load), place_(load.getBuffer()), steps_(computationOf(load->getOperands(), loop)) {
    steps_.push_back(load);
    SmallVector<int> dimensions;
    for (const BlockArgument variable : loop.getBody()->getArguments()) {
      const bool isUsed = llvm::any_of(
          steps_, [&](Operation* op) { return llvm::is_contained(op->getOperands(), variable); });
      dimensions.push_back(isUsed ? static_cast<int>(shape_.size()) : tile::Digit::kReplicated);
      if (isUsed) {
        variables_.push_back(variable);
        shape_.push_back(loop.getExtents()[variable.getArgNumber()]);
      }
    }
    layout_ =
        tile::Layout::fromThreads(tile::rename(loop.getLayoutAttr().getValue().threads, dimensions), shape_);
  }

  bool mayLeave(const Uniformity& threads) const {
    for (Operation* op = load_->getParentOp(); op != loop_; op = op->getParentOp())
      if (!isa<scf::IfOp>(op))
        return false;
    // The variables themselves differ between threads, but nothing else may.
    const auto isPlain = [&](Operation* op) {
      return (op == load_ ||
              (op->getNumRegions() == 0 && isMemoryEffectFree(op) && !isa<tile::ThreadIdOp>(op))) &&
             llvm::none_of(op->getOperands(), [&](Value operand) {
               return !loop_->isAncestor(operand.getParentBlock()->getParentOp()) && threads.varies(operand);
             });
    };
    return llvm::all_of(steps_, isPlain) &&
           (!isConditional() || (isInside() && isFilledBefore(loop_, place_)));
  }

  bool isConditional() const { return load_->getParentOp() != loop_; }
  /// Whether several of a thread's iterations read the same element.
  bool isRepeated() const {
    return layout_.registerCount() < tile::ParallelOp(loop_).getLayoutAttr().getValue().registerCount();
  }
  int64_t registers() const {
    return llvm::divideCeilSigned(layout_.registerCount() * place_.buffer.getType().getElementBits(),
                                  kRegisterBits);
  }

  void explainLack(int64_t spare) {
    emitRemark(load_.getLoc()) << "reads `" << place_.name() << "` in each iteration: reading it ahead takes "
                               << registers() << " registers, and " << spare << " are spare";
  }

  void hoist() {
    Builder builder(load_.getLoc(), loop_);
    const auto layout = tile::LayoutAttr::get(builder.getContext(), layout_);
    tile::AllocOp ahead =
        allocate(builder, tile::Space::Fragment, shape_, place_.elementType(), place_.name() + "_ahead");
    ahead.setLayoutAttr(layout);
    parallelLoop(builder, shape_, [&](ValueRange at) {
      IRMapping mapping;
      mapping.map(variables_, at);
      for (Operation* op : steps_)
        builder.clone(*op, mapping);
      tile::StoreOp::create(builder, mapping.lookup(load_.getResult()), ahead, at);
    }).setLayoutAttr(layout);
    load_.getBufferMutable().assign(ahead);
    load_.getIndicesMutable().assign(variables_);
  }

private:
  bool isInside() const {
    Facts facts;
    return llvm::all_of(llvm::zip_equal(tile::LoadOp(load_).getIndices(), place_.shape()), [&](auto pair) {
      return facts.of(std::get<0>(pair)).isWithin(0, std::get<1>(pair) - 1);
    });
  }

  tile::ParallelOp loop_;
  tile::LoadOp load_;
  Place place_;
  SmallVector<Operation*> steps_; ///< What the load is computed from, and then the load.
  Values variables_;              ///< Those of the loop that it depends on.
  SmallVector<int64_t> shape_;
  tile::Layout layout_;
};

/// The loads that would hold the loop up, the cheapest first.
SmallVector<Load, 0> slowLoadsOf(tile::ParallelOp loop, const Uniformity& threads) {
  const AccessesByRoot accesses = accessesByRoot(loop);
  const auto isWritten = [](const auto& entry) {
    return llvm::any_of(entry.second, std::mem_fn(&tile::Access::writes));
  };
  const auto isIn = [](const auto& entry, tile::Space space) { return Place(entry.first).space() == space; };
  const bool writesShared = llvm::any_of(
      accesses, [&](const auto& entry) { return isIn(entry, tile::Space::Shared) && isWritten(entry); });
  SmallVector<Load, 0> loads;
  if (loop.getAsyncWidth() || loop.getLayoutAttr().getValue().registerCount() == 1 ||
      llvm::none_of(accesses, [&](const auto& entry) { return isIn(entry, tile::Space::Fragment); }))
    return loads;
  for (const auto& entry : accesses)
    if (isIn(entry, tile::Space::Shared) && !isWritten(entry))
      for (const tile::Access& access : entry.second)
        if (const Load load(loop, cast<tile::LoadOp>(access.op));
            access.fieldBits == 0 && (load.isConditional() ? load.isRepeated() : writesShared) &&
            load.mayLeave(threads))
          loads.insert(llvm::partition_point(
                           loads, [&](const Load& other) { return other.registers() <= load.registers(); }),
                       load);
  return loads;
}

} // namespace

void hoistSharedLoads(tile::KernelOp kernel, const Target& target) {
  const Uniformity threads = Uniformity::onThread(kernel);
  const int64_t spare = registersAvailable(kernel, target) - kProducerShare - estimateRegisters(kernel);
  kernel.walk([&](tile::ParallelOp loop) {
    int64_t left = std::min(spare, kMaxRegisters);
    for (Load& load : slowLoadsOf(loop, threads)) {
      if (load.registers() > left) {
        load.explainLack(std::max<int64_t>(left, 0));
        continue;
      }
      left -= load.registers();
      load.hoist();
    }
  });
}

} // namespace tlc
