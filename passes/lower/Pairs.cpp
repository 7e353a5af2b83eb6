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

/// Why the iterations cannot take turns op by op, in a user's words; empty if they can.
std::string obstacleToPairs(Operation* loop) {
  const SmallVector<tile::Access> accesses = tile::accessesWithin(loop);
  for (const tile::Access& access : accesses) {
    const std::string name = quoted(access.buffer);
    // ptxas serialises the products of a kernel in which it packs their results at a place of its own choice.
    if (isAsynchronousAccumulator(tile::rootOf(access.buffer)))
      return "the loop touches the accumulator " + name + "; copy it to a 16-bit fragment first";
    if (access.effect == tile::Effect::Atomic)
      return "the loop has an atomic on " + name + "; give that a loop of its own";
    if (access.writes() && carriesBetweenIterations(access, accesses, loop))
      return "an iteration may touch what its neighbour writes to " + name +
             "; use a reduction, or two loops";
  }
  return "";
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
  return parallel && !parallel.getExtents().empty() && llvm::any_of(*parallel.getBody(), hasPairForm) &&
         obstacleToPairs(loop).empty();
}

void explainPairs(tile::ParallelOp loop, int64_t run) {
  if (loop.getExtents().empty() || llvm::none_of(*loop.getBody(), hasPairForm))
    return;
  const std::string obstacle =
      run % 2 != 0 ? "a thread has no two neighbours of a row; use a wider tile or fewer threads"
                   : obstacleToPairs(loop);
  emitRemark(loop.getLoc()) << "adds and multiplies 16-bit floats "
                            << (obstacle.empty() ? "two at a time" : "one by one: " + obstacle);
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
