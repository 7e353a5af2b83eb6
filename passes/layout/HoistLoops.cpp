// Moves a serial loop that walks down a tensor's columns out of its parallel loop. A thread then takes all
// its columns a row at a time, as vectors, where it took one column after another. Variables become
// fragments.
//
//     parallel j:                       parallel j: total[j] = 0
//       total = 0                       for k:
//       for k: total += X[k, j]    ->     parallel j: total[j] += X[k, j]
//       Y[j] = total                    parallel j: Y[j] = total[j]
#include "dialects/tile/Scalars.h"
#include "passes/Passes.h"
#include "passes/analysis/Neighbours.h"
#include "passes/analysis/RowWalk.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace tlc {
namespace {

/// With fewer columns a thread has no vector to gain, and with more the variables would spill.
constexpr int64_t kFewestColumns = 4;
constexpr int64_t kMostRegisters = 64;

enum class Phase : uint8_t { Before, Within, After };

/// The statements that run before the loop, or after it, from the last to the first.
SmallVector<Operation*> neighboursOf(scf::ForOp loop, Phase side) {
  const auto next = [&](Operation* op) {
    return side == Phase::Before ? op->getPrevNode() : op->getNextNode();
  };
  SmallVector<Operation*> statements;
  for (Operation* op = loop; !isa<tile::ParallelOp>(op); op = op->getParentOp()) {
    for (Operation* other = next(op); other; other = next(other))
      if (!other->hasTrait<OpTrait::IsTerminator>())
        statements.push_back(other);
  }
  if (side == Phase::After)
    std::ranges::reverse(statements);
  return statements;
}

class Hoister {
public:
  Hoister(scf::ForOp loop, tile::ParallelOp parallel) : loop_(loop), parallel_(parallel) {}

  bool isWorthIt() {
    const int64_t columns =
        ShapedType::getNumElements(parallel_.getExtents()) / tile::threadsAround(parallel_);
    const auto readsRow = [&](const tile::Access& access) {
      return Place(access.buffer).tensor() && runsAlong(access, variableOf(parallel_));
    };
    return columns >= kFewestColumns && llvm::any_of(tile::accessesWithin(loop_), readsRow) &&
           findVariables() && columns * static_cast<int64_t>(variables_.size()) <= kMostRegisters;
  }

  /// It may move the arithmetic of the loop's bounds out of the parallel loop.
  bool isLegal() {
    const Uniformity iterations = Uniformity::onIteration(parallel_, parallel_.getBody()->getArguments());
    Values later = inputsOf(loop_);
    for (Operation* op = loop_->getParentOp(); op != parallel_; op = op->getParentOp()) {
      // A branch that the whole block skips may be all that keeps the loop's bounds from mattering.
      auto branch = dyn_cast<scf::IfOp>(op);
      if (!branch || branch.elseBlock() || !iterations.varies(branch.getCondition()))
        return false;
      later.push_back(branch.getCondition());
    }
    const SmallVector<Operation*> before = neighboursOf(loop_, Phase::Before);
    const DenseSet<Operation*> earlier(before.begin(), before.end());
    for (Operation* op : neighboursOf(loop_, Phase::After))
      llvm::append_range(later, inputsOf(op));
    llvm::erase_if(later, [&](Value value) { return !earlier.contains(value.getDefiningOp()); });
    const Runs runs(parallel_, variableOf(parallel_));
    const auto isOther = [&](Operation* op) {
      return op != parallel_ && !(isArithmetic(op) && !isa<tile::ThreadIdOp>(op)) &&
             !isa<tile::LoadOp, tile::StoreOp, tile::AllocOp, scf::IfOp, scf::ForOp>(op);
    };
    return loop_.getNumResults() == 0 && !holds(parallel_, isOther) &&
           llvm::all_of(computationOf(later, parallel_),
                        [&](Operation* op) { return isa<tile::AllocOp>(op) || runs.canRepeat(op); }) &&
           !Uniformity::onThread(parallel_->getParentOfType<tile::KernelOp>()).anyVaries(outerInputs()) &&
           hoistFrom(parallel_, loop_->getOperands());
  }

  /// Gives the three parallel loops.
  SmallVector<tile::ParallelOp> hoist() {
    for (const tile::AllocOp variable : variables_)
      moveToFragment(variable);
    emitRemark(loop_.getLoc()) << "runs outside its T.Parallel, so that each trip moves whole vectors";
    SmallVector<tile::ParallelOp> parts;
    for (const Phase phase : {Phase::Before, Phase::Within, Phase::After})
      parts.push_back(copyFor(phase));
    parallel_.erase();
    return parts;
  }

private:
  Values outerInputs() {
    Values inputs = inputsOf(parallel_);
    llvm::erase_if(inputs,
                   [&](Value input) { return variables_.contains(input.getDefiningOp<tile::AllocOp>()); });
    return inputs;
  }

  /// False unless every local buffer is one number, which each iteration sets first and nothing else sees.
  bool findVariables() {
    for (const auto& [root, accesses] : accessesByRoot(parallel_)) {
      const Place place(root);
      if (place.space() != tile::Space::Local)
        continue;
      Operation* first = accesses.front().op;
      const auto follows = [&](Operation* user) {
        if (!parallel_->isAncestor(user))
          return isa<tile::StoreOp>(user);
        return isa<tile::LoadOp, tile::StoreOp>(user) && first->getBlock()->findAncestorOpInBlock(*user);
      };
      if (place.buffer.getType().getElementCount() != 1 || place.elementType().isIndex() ||
          tile::isPacked(place.elementType()) || !isa<tile::StoreOp>(first) ||
          !llvm::all_of(root.getUsers(), follows))
        return false;
      variables_.insert(place.alloc());
    }
    return true;
  }

  void moveToFragment(tile::AllocOp variable) {
    Builder outside = builderAt(parallel_);
    const Value fragment = allocate(outside, tile::Space::Fragment, parallel_.getExtents(),
                                    variable.getType().getElementType(), variable.getName());
    const ValueRange at = parallel_.getBody()->getArguments();
    for (Operation* user : llvm::make_early_inc_range(variable->getUsers())) {
      Builder here = builderAt(user);
      if (isa<tile::LoadOp>(user))
        user->replaceAllUsesWith(tile::LoadOp::create(here, fragment, at));
      else if (parallel_->isAncestor(user))
        tile::StoreOp::create(here, user->getOperand(0), fragment, at);
      user->erase();
    }
    variable.erase();
  }

  /// The copy keeps of the other phases only what its own is computed from.
  tile::ParallelOp copyFor(Phase phase) {
    Builder builder = builderAt(parallel_);
    IRMapping copies;
    auto part = cast<tile::ParallelOp>(builder.clone(*parallel_, copies));
    auto loop = cast<scf::ForOp>(copies.lookup(loop_.getOperation()));
    const SmallVector<Operation*> before = neighboursOf(loop, Phase::Before);
    if (phase != Phase::After)
      llvm::for_each(neighboursOf(loop, Phase::After), std::mem_fn(&Operation::erase));
    if (phase == Phase::Within) {
      Block& body = *loop.getBody();
      loop->getBlock()->getOperations().splice(loop->getIterator(), body.getOperations(), body.begin(),
                                               std::prev(body.end()));
      loop->moveBefore(part);
      part->moveBefore(body.getTerminator());
    } else {
      loop.erase();
    }
    if (phase != Phase::Before)
      for (Operation* op : before)
        if (op->use_empty())
          op->erase();
    return part;
  }

  scf::ForOp loop_;
  tile::ParallelOp parallel_;
  llvm::SetVector<tile::AllocOp> variables_;
};

} // namespace

LogicalResult hoistLoops(tile::KernelOp kernel, const PassContext& /*context*/) {
  SmallVector<tile::ParallelOp> pending;
  kernel.walk([&](tile::ParallelOp parallel) { pending.push_back(parallel); });
  bool changed = false;
  while (!pending.empty()) {
    tile::ParallelOp parallel = pending.pop_back_val();
    if (parallel.getLayout() || parallel.getExtents().empty())
      continue;
    SmallVector<scf::ForOp> loops;
    parallel.walk([&](scf::ForOp loop) { loops.push_back(loop); });
    for (const scf::ForOp loop : loops)
      if (Hoister hoister(loop, parallel); hoister.isWorthIt() && hoister.isLegal()) {
        llvm::append_range(pending, hoister.hoist());
        changed = true;
        break;
      }
  }
  if (changed)
    eraseDeadCode(kernel);
  return success();
}

} // namespace tlc
