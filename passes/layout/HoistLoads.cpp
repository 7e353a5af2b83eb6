// To the vendor's compiler all shared buffers are one array, so it moves no load past a store to any of them,
// and no load at all out of a branch. Each iteration of such a loop then waits for its own loads, and repeats
// those that a whole row has in common:
//
//     for i, j:                                   for i: g_ahead[i] = g[i]
//       faded[i, j] = x[i, j] * exp(g[i])   ->    for i, j: faded[i, j] = x[i, j] * exp(g_ahead[i])
#include "passes/layout/HoistLoads.h"

#include "passes/analysis/Conflicts.h"
#include "passes/analysis/InnerLoad.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/Registers.h"
#include "passes/analysis/Uniformity.h"
#include "passes/layout/Spaces.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

constexpr int64_t kRegisterBytes = 4;
/// What one loop may always spend on its loads, and the most.
constexpr int64_t kFewRegisters = 2;
constexpr int64_t kMaxRegisters = 32;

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

struct Load {
  tile::LoadOp op;
  InnerLoad inner;
  int64_t registers = 0;
  size_t position = 0;
};

/// Whether the load may run where its branch would have skipped it. A tensor reads as 0 outside its bounds.
bool mayRunAnyway(tile::LoadOp load, tile::ParallelOp loop) {
  const Place place(load.getBuffer());
  if (place.tensor())
    return place.isConstantTensor();
  Facts facts;
  return areInBounds(load.getBuffer(), load.getIndices(), facts) && isFilledBefore(loop, place);
}

/// The loads that would hold the loop up, the cheapest first.
SmallVector<Load, 0> slowLoadsOf(tile::ParallelOp loop, const Uniformity& threads) {
  const AccessesByRoot accesses = accessesByRoot(loop);
  const tile::Layout& layout = loop.getLayoutAttr().getValue();
  const auto isWritten = [](const auto& entry) { return anyWrites(entry.second); };
  const auto isIn = [](const auto& entry, tile::Space space) { return Place(entry.first).space() == space; };
  const bool writesShared = llvm::any_of(
      accesses, [&](const auto& entry) { return isIn(entry, tile::Space::Shared) && isWritten(entry); });
  SmallVector<Load, 0> loads;
  if (loop.getAsyncWidth() || layout.registerCount() == 1 ||
      llvm::none_of(accesses, [&](const auto& entry) { return isIn(entry, tile::Space::Fragment); }))
    return loads;
  for (const auto& entry : accesses)
    for (const tile::Access& access : entry.second) {
      auto load = dyn_cast<tile::LoadOp>(access.op);
      if (!load || !Place(entry.first).isMemory() || isWritten(entry) || access.fieldBits > 0)
        break;
      const InnerLoad inner(loop, load, layout);
      const int64_t count = inner.layout().registerCount();
      const bool isSlow = load->getParentOp() == loop
                              ? writesShared && isIn(entry, tile::Space::Shared)
                              : count < layout.registerCount() && mayRunAnyway(load, loop);
      const auto inLoop = load->getParentOfType<LoopLikeOpInterface>();
      if (isSlow && !(inLoop && loop->isAncestor(inLoop)) && inner.canLeave(threads) &&
          llvm::none_of(computationOf(load->getOperands(), loop), llvm::IsaPred<tile::LoadOp>))
        loads.push_back({load, inner,
                         llvm::divideCeilSigned(count * Place(entry.first).elementBytes(), kRegisterBytes),
                         loads.size()});
    }
  llvm::sort(loads, [](const Load& a, const Load& b) {
    return std::pair(a.registers, a.position) < std::pair(b.registers, b.position);
  });
  return loads;
}

/// A choice between values that need no more than registers computes both.
void speculate(scf::IfOp choice) {
  Facts facts;
  const auto isCheap = [&](Operation& op) {
    auto load = dyn_cast<tile::LoadOp>(op);
    return load ? !Place(load.getBuffer()).isMemory() &&
                      areInBounds(load.getBuffer(), load.getIndices(), facts)
                : op.getNumRegions() == 0 && isPure(&op);
  };
  if (choice.getNumResults() == 0 || !llvm::all_of(*choice.thenBlock(), isCheap) ||
      !llvm::all_of(*choice.elseBlock(), isCheap))
    return;
  for (Block* arm : {choice.thenBlock(), choice.elseBlock()})
    while (&arm->front() != arm->getTerminator())
      arm->front().moveBefore(choice);
  Builder builder = builderAt(choice);
  for (auto [result, first, second] : llvm::zip_equal(choice.getResults(), choice.thenYield().getOperands(),
                                                      choice.elseYield().getOperands()))
    result.replaceAllUsesWith(arith::SelectOp::create(builder, choice.getCondition(), first, second));
  choice.erase();
}

} // namespace

void hoistLoads(tile::KernelOp kernel, const Target& target) {
  const Uniformity threads = Uniformity::onThread(kernel);
  const int64_t spare = spareRegisters(kernel, target);
  kernel.walk([&](tile::ParallelOp loop) {
    int64_t left = std::clamp(spare, kFewRegisters, kMaxRegisters);
    for (Load& load : slowLoadsOf(loop, threads)) {
      const std::string name = Place(load.op.getBuffer()).name().str();
      if (load.registers > left) {
        emitRemark(load.op.getLoc()) << "reads `" << name << "` in each iteration: reading it ahead takes "
                                     << load.registers << " registers, and " << left << " are spare";
        continue;
      }
      left -= load.registers;
      Builder builder(load.op.getLoc(), loop);
      load.inner.readFrom(load.inner.loadIntoFragment(builder, name + "_ahead"));
    }
    loop.walk(speculate);
  });
}

} // namespace tlc
