// Groups as the arms of a branch on the wave, each range of threads with a named barrier that its user left
// free.
#include "passes/lower/Lowering.h"

#include "llvm/Support/FormatVariadic.h"

#include <bitset>

using namespace mlir;

namespace tlc::lower {
namespace {

constexpr int64_t kNamedBarriers = 16;

Value isIn(Lowering& lowering, ThreadRange range, ThreadRange rest, Builder& builder) {
  if (const Index thread(builder, lowering.thread(lowering.prologue)); range.count < kMaskLanes)
    return range.count == 1 ? thread.equals(range.first)
                            : both(builder, thread >= range.first, thread < range.end());
  const Index wave(builder, lowering.wave(lowering.prologue));
  const int64_t size = lowering.target.waveSize;
  return both(builder, range.first > rest.first ? wave >= range.first / size : boolean(builder, true),
              range.end() < rest.end() ? wave < range.end() / size : boolean(builder, true));
}

bool endsKernel(Operation* op) {
  for (; !isa<simt::KernelOp>(op); op = op->getParentOp())
    if (Operation* next = op->getNextNode();
        isa<LoopLikeOpInterface>(op) || (next && !next->hasTrait<OpTrait::IsTerminator>()))
      return false;
  return true;
}

void lowerFork(Lowering& lowering, ArrayRef<tile::GroupOp> fork, ThreadRange rest) {
  const int64_t atLaunch = registersAtLaunch(lowering);
  const bool isLast = endsKernel(fork.back());
  Builder builder = builderAt(fork.front());
  for (tile::GroupOp group : fork) {
    builder.setLoc(group.getLoc());
    const ThreadRange range = threadsIn(group);
    scf::IfOp branch;
    if (range != rest) {
      branch = scf::IfOp::create(builder, isIn(lowering, range, rest, builder), group != fork.back());
      builder.setInsertionPointToStart(branch.thenBlock());
    }
    simt::CommentOp::create(builder, llvm::formatv("threads {0} to {1}", range.first, range.end() - 1).str());
    const auto registers = static_cast<int64_t>(group.getRegisters().value_or(atLaunch));
    changeRegisters(builder, atLaunch, registers);
    moveBody(group, builder);
    if (!isLast)
      changeRegisters(builder, registers, atLaunch);
    if (group != fork.back())
      builder.setInsertionPointToStart(branch.elseBlock());
    if (range.first == rest.first || range.end() == rest.end())
      rest = {range.first == rest.first ? range.end() : rest.first, rest.count - range.count};
  }
}

} // namespace

LogicalResult numberGroupBarriers(Lowering& lowering) {
  std::bitset<kNamedBarriers> isTaken = 1;
  lowering.kernel.walk([&](tile::NamedBarrierOp barrier) {
    const Fact id = lowering.facts.of(barrier.getId());
    for (const int64_t number : llvm::seq(kNamedBarriers))
      isTaken[number] = isTaken[number] || (id.min <= number && number <= id.max);
  });
  const WalkResult result = lowering.kernel.walk([&](tile::BarrierOp barrier) -> WalkResult {
    const ThreadRange range = threadsAt(barrier);
    if (!barrier->getParentOfType<tile::GroupOp>() || range.count <= lowering.target.waveSize ||
        lowering.groupBarriers.contains(range))
      return success();
    const auto numbers = llvm::seq(kNamedBarriers);
    const auto free = llvm::find_if(numbers, [&](int64_t number) { return !isTaken[number]; });
    if (lowering.target.hasNamedBarriers && free != numbers.end()) {
      isTaken.set(lowering.groupBarriers[range] = *free);
      return success();
    }
    InFlightDiagnostic error = emitError(barrier.getLoc())
                               << "this statement needs a barrier among threads " << range.first << " to "
                               << range.end() - 1 << ", but ";
    if (lowering.target.hasNamedBarriers)
      error << "the kernel may use all 16 named barriers; use fewer, with numbers of a known range";
    else
      error << lowering.target.name << " has one only for the whole block, or for a wave of "
            << lowering.target.waveSize << " threads";
    return error;
  });
  return failure(result.wasInterrupted());
}

void meetGroup(Lowering& lowering, Builder& builder, ThreadRange range) {
  if (range.count > lowering.target.waveSize)
    simt::BarrierOp::create(builder, lowering.groupBarriers.at(range), range.count);
  else if (range.count >= kMaskLanes)
    simt::SyncWarpOp::create(builder);
  else if (const APInt lanes = APInt::getLowBitsSet(kMaskLanes, range.count) << range.first % kMaskLanes;
           range.count > 1)
    simt::SyncLanesOp::create(builder, arith::ConstantIntOp::create(builder, builder.getI32Type(), lanes));
}

void lowerGroups(Lowering& lowering) {
  SmallVector<std::pair<SmallVector<tile::GroupOp>, ThreadRange>> forks;
  lowering.kernel.walk([&](tile::GroupOp group) { forks.emplace_back(forkFrom(group), threadsAt(group)); });
  for (const auto& [fork, around] : forks)
    if (!fork.empty())
      lowerFork(lowering, fork, around);
}

} // namespace tlc::lower
