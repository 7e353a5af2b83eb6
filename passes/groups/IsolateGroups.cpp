// Makes each group look like a small block to the later passes: it numbers its threads from 0, declares its
// own fragments, and knows the registers that it has asked for.
#include "passes/Passes.h"
#include "passes/analysis/Groups.h"
#include "passes/analysis/Place.h"
#include "passes/prepare/Simplify.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace tlc {
namespace {

/// Computes anew, inside the group, what the threads around it have computed from their index.
class Renumbering {
public:
  explicit Renumbering(tile::GroupOp group)
      : group_(group), builder_(Builder::atBlockBegin(group.getLoc(), group.getBody())) {}

  void run() {
    SmallVector<OpOperand*> uses;
    visitUsedValuesDefinedAbove(group_->getRegions(), [&](OpOperand* use) { uses.push_back(use); });
    for (OpOperand* use : uses)
      use->set(inside(use->get()));
  }

private:
  Value inside(Value value) {
    Operation* op = value.getDefiningOp();
    if (known_.contains(value) || !op || !isArithmetic(op))
      return known_.lookupOrDefault(value);
    if (isa<tile::ThreadIdOp>(op))
      known_.map(value, Index(builder_, tile::ThreadIdOp::create(builder_, builder_.getIndexType())) +
                            (threadsIn(group_).first - threadsAt(op).first));
    else if (llvm::count_if(op->getOperands(), [&](Value operand) { return inside(operand) != operand; }) > 0)
      builder_.clone(*op, known_);
    else
      known_.map(value, value);
    return known_.lookup(value);
  }

  tile::GroupOp group_;
  Builder builder_;
  IRMapping known_;
};

/// Moves a fragment's allocation into its group, unless it has several groups, or must keep its values from
/// one run of the group to the next.
void declareInGroup(tile::AllocOp fragment, ArrayRef<tile::Access> accesses) {
  auto group = accesses.front().op->getParentOfType<tile::GroupOp>();
  if (!group || group->isAncestor(fragment))
    return;
  Operation* loop = group->getParentOfType<LoopLikeOpInterface>();
  if ((loop && !loop->isAncestor(fragment)) ||
      !llvm::all_of(accesses, [&](const tile::Access& access) { return group->isAncestor(access.op); }))
    return fragment.setThreads(group.getThreads());
  redirect(group, fragment, OpBuilder::atBlockBegin(group.getBody()).clone(*fragment)->getResult(0));
}

} // namespace

LogicalResult isolateGroups(tile::KernelOp kernel, const PassContext& /*context*/) {
  kernel.walk([](tile::RequestRegistersOp request) {
    if (auto group = request->getParentOfType<tile::GroupOp>())
      group.setRegisters(request.getCount());
    else
      emitRemark(request.getLoc()) << "is ignored: only a group of threads has a budget of registers";
    request.erase();
  });
  if (!holds(kernel, llvm::IsaPred<tile::GroupOp>))
    return success();
  kernel.walk<WalkOrder::PreOrder>([](tile::GroupOp group) {
    Renumbering(group).run();
    emitRemark(group.getLoc()) << "threads " << group.getFirst() << " to " << threadsIn(group).end() - 1
                               << " run this as a group";
  });
  for (const auto& [root, accesses] : accessesByRoot(kernel))
    if (Place(root).space() == tile::Space::Fragment)
      declareInGroup(Place(root).alloc(), accesses);
  simplifyArithmetic(kernel);
  eraseDeadCode(kernel);
  kernel.walk([](tile::AllocOp alloc) {
    if (alloc.use_empty())
      alloc.erase();
  });
  return success();
}

} // namespace tlc
