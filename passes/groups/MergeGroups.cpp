// Gives each range of threads one group, with its own copy of the loops around its pieces. Products then stay
// in flight from one iteration to the next, and the assembler sees that the groups need no registers in
// common.
//
//     for k: group A { load }; group B { gemm }      ->      group A { for k: load }
//     group B { store }                                      group B { for k: gemm;  store }
#include "passes/Passes.h"
#include "passes/analysis/Groups.h"
#include "passes/analysis/Place.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

#include "mlir/Transforms/RegionUtils.h"

#include <map>

using namespace mlir;

namespace tlc {
namespace {

bool touches(Operation* op, function_ref<bool(const Place&)> test) {
  return llvm::any_of(tile::accessesWithin(op),
                      [&](const tile::Access& access) { return test(Place(access.buffer)); });
}

bool holdsGroup(Operation* op) { return holds(op, llvm::IsaPred<tile::GroupOp>); }

/// Visits the outermost groups of the statement, and what stands outside them.
void visitOutline(Operation* statement, function_ref<void(Operation*)> visit) {
  statement->walk<WalkOrder::PreOrder>([&](Operation* op) {
    visit(op);
    return isa<tile::GroupOp>(op) ? WalkResult::skip() : WalkResult::advance();
  });
}

/// Whether each thread does it for itself, and no other thread can tell in which group.
bool isThreadPrivate(Operation* op) {
  if (isa<tile::LoadOp, tile::StoreOp>(op)) {
    const Place place(tile::accessesWithin(op).front().buffer);
    return place.space() == tile::Space::Local || (place.tensor() && !place.tensor().getWritten());
  }
  return isa<scf::SCFDialect>(op->getDialect()) ||
         isa<tile::AllocOp, tile::MbarrierWaitOp, tile::MbarrierArriveOp>(op) || isArithmetic(op);
}

/// The other groups are ordered like any statement, so barriers may have to stand between them.
bool canBeProjected(Operation* statement) {
  bool can = true;
  visitOutline(statement, [&](Operation* op) {
    can &= isa<tile::GroupOp>(op)
               ? op->hasAttr(tile::kByHandAttribute) || !touches(op, std::mem_fn(&Place::isMemory))
               : isThreadPrivate(op);
  });
  // The arms of one branch stay together.
  if (auto group = dyn_cast<tile::GroupOp>(statement))
    for (const tile::GroupOp arm : forkFrom(firstOfFork(group)))
      can &= arm->hasAttr(tile::kByHandAttribute) || !touches(arm, std::mem_fn(&Place::isMemory));
  return can;
}

/// A group that only sets fragments goes down to their next use, past the statements of the whole block.
void sink(tile::GroupOp group) {
  if (forkFrom(group).size() != 1 ||
      holds(group, [](Operation* op) { return !isa<tile::GroupOp, tile::FillOp>(op) && !isPure(op); }) ||
      touches(group, [](const Place& place) { return place.space() != tile::Space::Fragment; }))
    return;
  const AccessesByRoot own = accessesByRoot(group);
  for (Operation* next = group->getNextNode(); next; next = next->getNextNode())
    if (touches(next, [&](const Place& place) { return own.contains(place.root); }))
      return group->moveBefore(isa<tile::GroupOp>(next) ? firstOfFork(cast<tile::GroupOp>(next)) : next);
}

/// The statements from one that holds a group to another.
class Run {
public:
  Run(SmallVector<Operation*> statements, int64_t waveSize)
      : statements_(std::move(statements)), around_(threadsAt(statements_.front())), waveSize_(waveSize) {}

  bool merge() {
    if (!findRanges() || !hoistWhatEscapes())
      return false;
    OpBuilder builder(statements_.front());
    bool isFirst = true;
    for (const auto& [range, model] : ranges_) {
      tile::GroupOp group = createGroup(builder, (model ? model : statements_.front())->getLoc(), range);
      if (!model || model->hasAttr(tile::kByHandAttribute))
        group->setAttr(tile::kByHandAttribute, builder.getUnitAttr());
      if (!std::exchange(isFirst, false))
        group->setAttr(tile::kBesideAttribute, builder.getUnitAttr());
      project(group);
    }
    for (Operation* statement : llvm::reverse(statements_))
      statement->erase();
    return true;
  }

private:
  /// The largest ranges, if no two overlap in part.
  bool findRanges() {
    bool hasEffects = false;
    for (Operation* statement : statements_)
      visitOutline(statement, [&](Operation* op) {
        hasEffects |= isa<tile::StoreOp>(op) || synchronizesByHand(op);
        if (auto group = dyn_cast<tile::GroupOp>(op))
          if (Operation*& model = ranges_[threadsIn(group)]; !model || op->hasAttr(tile::kByHandAttribute))
            model = op;
      });
    std::erase_if(ranges_, [all = ranges_](const auto& inner) {
      return llvm::any_of(all, [&](const auto& outer) {
        return outer.first != inner.first && outer.first.contains(inner.first);
      });
    });
    // Threads that are in no group must still arrive at mbarriers and update their variables.
    SmallVector<ThreadRange> gaps;
    int64_t end = around_.first;
    for (const ThreadRange range : llvm::make_first_range(ranges_))
      gaps.push_back({end, range.first - std::exchange(end, range.end())});
    gaps.push_back({end, around_.end() - end});
    for (const ThreadRange gap : gaps) {
      if (gap.count < 0 || (hasEffects && gap.count % waveSize_ != 0))
        return false;
      if (hasEffects && gap.count > 0)
        ranges_[gap] = nullptr;
    }
    return true;
  }

  bool isInside(Operation* op) const {
    Operation* statement = statements_.front()->getBlock()->findAncestorOpInBlock(*op);
    return statement && !statement->isBeforeInBlock(statements_.front()) &&
           !statements_.back()->isBeforeInBlock(statement);
  }

  /// Allocations stay single, and later statements may use the run's arithmetic.
  bool hoistWhatEscapes() {
    SmallVector<Operation*> hoisted;
    DenseSet<Value> written;
    for (Operation* statement : statements_) {
      visitOutline(statement, [&](Operation* op) {
        if (isa<tile::AllocOp>(op))
          hoisted.push_back(op);
      });
      auto load = dyn_cast<tile::LoadOp>(statement);
      if ((load ? !written.contains(tile::rootOf(load.getBuffer()))
                : isPure(statement) && statement->getNumRegions() == 0) &&
          llvm::all_of(statement->getOperands(), [&](Value operand) {
            Operation* source = operand.getDefiningOp();
            return !source || !isInside(source) || llvm::is_contained(hoisted, source);
          }))
        hoisted.push_back(statement);
      else if (!isa<tile::AllocOp>(statement) &&
               !llvm::all_of(statement->getUsers(), [&](Operation* user) { return isInside(user); }))
        return false;
      for (const tile::Access& access : tile::accessesWithin(statement))
        if (access.writes())
          written.insert(tile::rootOf(access.buffer));
    }
    for (Operation* op : hoisted) {
      op->moveBefore(statements_.front());
      llvm::erase(statements_, op);
    }
    return true;
  }

  void project(tile::GroupOp group) {
    OpBuilder builder = OpBuilder::atBlockEnd(group.getBody());
    IRMapping mapping;
    SmallVector<tile::GroupOp> pieces;
    for (Operation* statement : statements_)
      visitOutline(builder.clone(*statement, mapping), [&](Operation* op) {
        if (auto piece = dyn_cast<tile::GroupOp>(op))
          pieces.push_back(piece);
      });
    for (tile::GroupOp piece : pieces) {
      if (threadsIn(piece) == threadsIn(group))
        piece->getBlock()->getOperations().splice(piece->getIterator(), piece.getBody()->getOperations());
      if (threadsIn(piece) == threadsIn(group) || !threadsIn(group).contains(threadsIn(piece))) {
        if (Operation* next = piece->getNextNode(); next && !piece->hasAttr(tile::kBesideAttribute))
          next->removeAttr(tile::kBesideAttribute);
        piece.erase();
      }
    }
    eraseDeadCode(group);
  }

  SmallVector<Operation*> statements_;
  ThreadRange around_;
  int64_t waveSize_;
  std::map<ThreadRange, Operation*> ranges_; ///< Each with one of its groups; null for a gap.
};

/// The arms of an `elif` become neighbours of the first arm.
void dissolve(tile::GroupOp group) {
  const auto inner = llvm::to_vector(group.getOps<tile::GroupOp>());
  if (inner.empty() || !llvm::all_of(*group.getBody(), [&](Operation& op) {
        return isa<tile::GroupOp>(op) ? firstOfFork(cast<tile::GroupOp>(op)) == inner.front()
                                      : isa<tile::AllocOp>(op) || (op.getNumRegions() == 0 && isPure(&op));
      }))
    return;
  Operation* first = firstOfFork(group);
  if (group->hasAttr(tile::kBesideAttribute))
    inner.front()->setAttr(tile::kBesideAttribute, UnitAttr::get(group.getContext()));
  for (Operation& op : llvm::make_early_inc_range(*group.getBody()))
    if (!isa<tile::GroupOp>(op))
      op.moveBefore(first);
  group->getBlock()->getOperations().splice(group->getIterator(), group.getBody()->getOperations());
  group.erase();
}

void mergeWithin(Block& block, int64_t waveSize) {
  for (const tile::GroupOp group : llvm::to_vector(block.getOps<tile::GroupOp>()))
    sink(group);
  SmallVector<SmallVector<Operation*>> runs(1);
  for (Operation& op : block) {
    if (op.hasTrait<OpTrait::IsTerminator>() || !canBeProjected(&op))
      runs.emplace_back();
    else if (!runs.back().empty() || holdsGroup(&op))
      runs.back().push_back(&op);
  }
  for (SmallVector<Operation*>& run : runs) {
    while (!run.empty() && !holdsGroup(run.back()))
      run.pop_back();
    if (!run.empty())
      Run(run, waveSize).merge();
  }
  for (Operation& op : block)
    if (holdsGroup(&op))
      for (Region& region : op.getRegions())
        for (Block& inner : region)
          mergeWithin(inner, waveSize);
}

} // namespace

LogicalResult mergeGroups(tile::KernelOp kernel, const PassContext& context) {
  if (!holdsGroup(kernel))
    return success();
  kernel.walk(dissolve);
  mergeWithin(*kernel.getBody(), context.target.waveSize);
  return success();
}

} // namespace tlc
