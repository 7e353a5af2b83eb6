#include "passes/lower/Pairs.h"

#include "passes/analysis/Runs.h"
#include "passes/lower/Lowering.h"

using namespace mlir;

namespace tlc::lower {
namespace {

bool hasPairForm(Operation& op) {
  return isa<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op) &&
         isa<Float16Type, BFloat16Type>(op.getResult(0).getType());
}

/// Whether neighbouring iterations may meet in what `write` writes, as they do in a variable that sums.
bool carriesBetweenIterations(const tile::Access& write, ArrayRef<tile::Access> accesses, Operation* loop) {
  if (loop->isAncestor(Value(tile::rootOf(write.buffer)).getParentBlock()->getParentOp()))
    return false;
  const bool movesOn =
      !write.indices.empty() && Runs(loop, variableOf(loop)).contiguity(LinearForm(write.indices.back())) > 1;
  return llvm::any_of(accesses, [&](const tile::Access& other) {
    return other.op != write.op && memoryOf(other.buffer) == memoryOf(write.buffer) &&
           !(movesOn && distance(write, other) == 0);
  });
}

Value joined(Builder& builder, Value low, Value high) {
  auto first = low.getDefiningOp<simt::HalfOfOp>(), second = high.getDefiningOp<simt::HalfOfOp>();
  if (first && second && first.getPair() == second.getPair() && first.getIndex() == 0 &&
      second.getIndex() == 1)
    return first.getPair();
  return simt::JoinPairOp::create(builder, builder.getI32Type(), low, high);
}

void buildPairForm(Builder builder, Operation& op, IRMapping& even, IRMapping& odd) {
  builder.setLoc(op.getLoc());
  const Type half = op.getResult(0).getType(), word = builder.getI32Type();
  const Values words = llvm::map_to_vector(op.getOperands(), [&](Value operand) {
    return joined(builder, even.lookupOrDefault(operand), odd.lookupOrDefault(operand));
  });
  Value pair;
  if (isa<arith::AddFOp>(op))
    pair = simt::AddPairsOp::create(builder, word, half, words[0], words[1]);
  else if (isa<arith::SubFOp>(op))
    pair = simt::SubtractPairsOp::create(builder, word, half, words[0], words[1]);
  else
    pair = simt::MultiplyPairsOp::create(builder, word, half, words[0], words[1]);
  even.map(op.getResult(0), simt::HalfOfOp::create(builder, half, half, 0, pair));
  odd.map(op.getResult(0), simt::HalfOfOp::create(builder, half, half, 1, pair));
}

} // namespace

bool computesInPairs(Operation* loop) {
  auto parallel = dyn_cast<tile::ParallelOp>(loop);
  if (!parallel || parallel.getExtents().empty() || llvm::none_of(*parallel.getBody(), hasPairForm))
    return false;
  const SmallVector<tile::Access> accesses = tile::accessesWithin(loop);
  return llvm::none_of(accesses, [&](const tile::Access& access) {
    // ptxas serialises the products of a kernel in which it packs their results at a place of its own choice.
    return isAsynchronousAccumulator(tile::rootOf(access.buffer)) || access.effect == tile::Effect::Atomic ||
           (access.writes() && carriesBetweenIterations(access, accesses, loop));
  });
}

void clonePair(Builder& builder, Block& body, IRMapping& even, IRMapping& odd) {
  for (Operation& op : body.without_terminator())
    if (hasPairForm(op)) {
      buildPairForm(builder, op, even, odd);
    } else {
      builder.clone(op, even);
      builder.clone(op, odd);
    }
}

} // namespace tlc::lower
