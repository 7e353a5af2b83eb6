// Makes a group of each arm of a branch on the thread's index that holds tile statements or barriers.
//
//     if thread < 128: gemm      ->      group from 0 threads 128 { gemm }
//     else: copy                         group from 128 threads 64 { copy }, beside it
//
// The condition is tried for each thread, so its spelling does not matter.
#include "passes/Passes.h"
#include "passes/analysis/Facts.h"
#include "passes/analysis/Groups.h"
#include "passes/analysis/Uniformity.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

#include "llvm/ADT/BitVector.h"

#include <set>

using namespace mlir;

namespace tlc {
namespace {

void splitConjunction(Value condition, Values& parts) {
  // Python's `a and b` is a choice, of b where a holds.
  Operation* op = condition.getDefiningOp();
  auto choice = dyn_cast_or_null<arith::SelectOp>(op);
  if (choice
          ? choice.getFalseValue() != choice.getCondition() && !matchPattern(choice.getFalseValue(), m_Zero())
          : !isa_and_present<arith::AndIOp>(op))
    return parts.push_back(condition);
  splitConjunction(op->getOperand(0), parts);
  splitConjunction(op->getOperand(1), parts);
}

void moveStatements(Block* from, Block* to, Block::iterator before) {
  to->getOperations().splice(before, from->getOperations(), from->begin(), std::prev(from->end()));
}

class GroupFormer {
public:
  GroupFormer(tile::KernelOp kernel, const Target& target) : kernel_(kernel), waveSize_(target.waveSize) {}

  void run() {
    if (findBranches(Uniformity::onThread(kernel_)).empty())
      return;
    // In a group, `tile.thread_id` would count from the group's first thread.
    Builder builder = Builder::atBlockBegin(kernel_.getLoc(), kernel_.getBody());
    thread_ = tile::ThreadIdOp::create(builder, builder.getIndexType());
    kernel_.walk([&](tile::ThreadIdOp other) {
      if (other.getResult() != thread_) {
        other.replaceAllUsesWith(thread_);
        other.erase();
      }
    });
    kernel_.walk([&](tile::ShuffleOp shuffle) { dropNeedlessBroadcast(shuffle); });
    // What an arm writes into variables stops depending on the thread once the arm is a group.
    for (bool changed = true; std::exchange(changed, false);) {
      const Uniformity threads = Uniformity::onThread(kernel_);
      for (const scf::IfOp branch : findBranches(threads))
        changed |= convert(branch, threads);
    }
    markThoseByHand();
  }

private:
  static bool callsForGroup(Operation* op, const Uniformity& threads) {
    return synchronizesByHand(op) || isa<tile::RequestRegistersOp>(op) || isTileStatement(op, threads);
  }

  /// The outermost branches that depend on the thread, and hold something that a group does together.
  SmallVector<scf::IfOp> findBranches(const Uniformity& threads) {
    SmallVector<scf::IfOp> branches;
    kernel_.walk<WalkOrder::PreOrder>([&](Operation* op) {
      if (!threads.diverges(op))
        return WalkResult::advance();
      if (isa<scf::IfOp>(op) && op->getNumResults() == 0 &&
          holds(op, [&](Operation* inner) { return callsForGroup(inner, threads); }))
        branches.push_back(cast<scf::IfOp>(op));
      return WalkResult::skip();
    });
    return branches;
  }

  /// The value in each of these threads, if their index alone decides it.
  std::optional<SmallVector<int64_t>> valuesOf(Value value, ThreadRange range) const {
    SmallVector<int64_t> values;
    for (const int64_t thread : llvm::seq(range.first, range.end())) {
      Facts facts;
      facts.pin(thread_, thread);
      const std::optional<int64_t> known = facts.of(value).constant();
      if (!known)
        return std::nullopt;
      values.push_back(*known);
    }
    return values;
  }

  /// Users broadcast a warp's number, to tell the assembler that its lanes agree on it.
  void dropNeedlessBroadcast(tile::ShuffleOp shuffle) const {
    const auto values = valuesOf(shuffle.getValue(), threadsAt(shuffle));
    if (values &&
        llvm::all_of(llvm::enumerate(*values),
                     [&](auto entry) {
                       return entry.value() ==
                              (*values)[entry.index() / shuffle.getWidth() * shuffle.getWidth()];
                     }) &&
        shuffle.getKind() == tile::ShuffleKind::From) {
      shuffle.replaceAllUsesWith(shuffle.getValue());
      shuffle.erase();
    }
  }

  /// The range of the threads that take an arm, if they are neighbours that make up whole waves, or one, or
  /// none. For tile statements alone they may also be a part of a warp; the signals of such lanes need no
  /// group.
  std::optional<ThreadRange> rangeOf(const BitVector& takers, ThreadRange around, Region& arm) const {
    const ThreadRange range{around.first + takers.find_first(), takers.count()};
    if (range.count <= 1 || range == around)
      return range;
    if (takers.find_last() - takers.find_first() + 1 != range.count)
      return std::nullopt;
    const bool isPartOfWarp =
        range.count < kMaskLanes && range.first / kMaskLanes == (range.end() - 1) / kMaskLanes &&
        llvm::none_of(arm.getOps(), [](Operation& op) { return holds(&op, synchronizesByHand); });
    return isPartOfWarp || (range.first % waveSize_ == 0 && range.count % waveSize_ == 0)
               ? std::optional(range)
               : std::nullopt;
  }

  bool convert(scf::IfOp branch, const Uniformity& threads) {
    const ThreadRange around = threadsAt(branch);
    Values parts, common;
    splitConjunction(branch.getCondition(), parts);
    BitVector takers(around.count, true);
    for (const Value part : parts) {
      const auto values = valuesOf(part, around);
      if (!values && (threads.varies(part) || branch.elseBlock()))
        return false;
      if (!values)
        common.push_back(part);
      for (const int64_t thread : llvm::seq(values ? around.count : 0))
        takers[thread] = takers[thread] && (*values)[thread] != 0;
    }
    const std::optional<ThreadRange> taking = rangeOf(takers, around, branch.getThenRegion()),
                                     others = rangeOf(takers.flip(), around, branch.getElseRegion());
    if (!taking || (branch.elseBlock() && !others))
      return false;

    Builder builder = builderAt(branch);
    Value applies = boolean(builder, true);
    for (const Value part : common)
      applies = both(builder, applies, part);
    when(builder, applies, [&] {
      const bool hasFirst = replaceArm(builder, branch.thenBlock(), *taking, around);
      if (tile::GroupOp second =
              branch.elseBlock() ? replaceArm(builder, branch.elseBlock(), *others, around) : nullptr;
          second && hasFirst)
        second->setAttr(tile::kBesideAttribute, builder.getUnitAttr());
    });
    branch.erase();
    return true;
  }

  /// Null if no thread takes the arm, or all do.
  static tile::GroupOp replaceArm(Builder& builder, Block* arm, ThreadRange takers, ThreadRange around) {
    if (takers == around)
      moveStatements(arm, builder.getInsertionBlock(), builder.getInsertionPoint());
    if (takers == around || takers.count == 0)
      return nullptr;
    tile::GroupOp group = createGroup(builder, builder.getLoc(), takers);
    moveStatements(arm, group.getBody(), group.getBody()->end());
    return group;
  }

  /// Threads that use barriers anywhere are taken to order all their accesses against other such groups.
  void markThoseByHand() {
    std::set<ThreadRange> ranges;
    kernel_.walk([&](tile::GroupOp group) {
      if (holds(group, synchronizesByHand))
        ranges.insert(threadsIn(group));
    });
    kernel_.walk([&](tile::GroupOp group) {
      if (ranges.contains(threadsIn(group)))
        group->setAttr(tile::kByHandAttribute, UnitAttr::get(group.getContext()));
    });
  }

  tile::KernelOp kernel_;
  int64_t waveSize_;
  Value thread_;
};

} // namespace

LogicalResult formGroups(tile::KernelOp kernel, const PassContext& context) {
  if (kernel.getOps<tile::RoleOp>().empty())
    GroupFormer(kernel, context.target).run();
  return success();
}

} // namespace tlc
