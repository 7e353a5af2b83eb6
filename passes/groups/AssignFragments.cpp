// Leaves each fragment with one range of threads. Groups that write a fragment each hold their own, and take
// over what the threads around them do with it. A group that only reads one is given it in shared memory.
#include "passes/Passes.h"
#include "passes/analysis/Groups.h"
#include "passes/analysis/Place.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

#include <map>

using namespace mlir;

namespace tlc {
namespace {

using AccessesByRange = std::map<ThreadRange, SmallVector<tile::Access>>;

tile::AllocOp duplicate(tile::AllocOp fragment) {
  return cast<tile::AllocOp>(OpBuilder(fragment).clone(*fragment));
}

/// Passes the fragment through shared memory to each group that uses it directly within the threads `outer`.
void lend(tile::AllocOp fragment, ThreadRange outer, ArrayRef<tile::Access> accesses) {
  llvm::SetVector<tile::GroupOp> forks;
  for (const tile::Access& access : accesses) {
    tile::GroupOp outermost;
    for (Operation* op = access.op; threadsAt(op) != outer; op = outermost)
      outermost = op->getParentOfType<tile::GroupOp>();
    forks.insert(firstOfFork(outermost));
  }
  tile::AllocOp shared = duplicate(fragment);
  SmallVector<std::tuple<tile::GroupOp, tile::GroupOp, bool>> loans;
  for (tile::GroupOp first : forks) {
    bool isWritten = false;
    for (const tile::GroupOp group : forkFrom(first)) {
      isWritten |= anyWrites(accessesByRoot(group).lookup(fragment));
      redirect(group, fragment, shared);
    }
    loans.emplace_back(first, forkFrom(first).back(), isWritten);
  }
  moveTo(shared, tile::Space::Shared);
  for (auto [first, last, isWritten] : loans) {
    Builder builder = builderAt(first);
    tile::CopyOp::create(builder, fragment, shared);
    builder.setInsertionPointAfter(last);
    if (isWritten)
      tile::CopyOp::create(builder, shared, fragment);
    emitRemark(first.getLoc()) << "`" << fragment.getName()
                               << "` reaches these threads through shared memory";
  }
}

/// Several holders can only repeat a statement that changes their own fragments and nothing else.
bool canHandOver(Operation* statement, std::size_t holders) {
  bool writesFragments = false, writesElse = false;
  for (const tile::Access& access : tile::accessesWithin(statement))
    (Place(access.buffer).space() == tile::Space::Fragment ? writesFragments : writesElse) |= access.writes();
  return !isa<tile::LoadOp, tile::StoreOp>(statement) && (holders == 1 || (writesFragments && !writesElse));
}

/// Has each of the holders run the statement.
LogicalResult handOver(Operation* statement, tile::AllocOp fragment, ArrayRef<ThreadRange> holders) {
  if (!canHandOver(statement, holders.size()))
    return emitError(statement->getLoc())
           << "`" << fragment.getName() << "` is held by "
           << (holders.size() > 1 ? "several groups of threads, each with its own values"
                                  : "a group of threads")
           << "; move this statement into a group";
  Builder builder = builderAt(statement);
  for (const ThreadRange holder : holders)
    OpBuilder::atBlockEnd(createGroup(builder, builder.getLoc(), holder).getBody()).clone(*statement);
  statement->erase();
  return success();
}

/// Gives each of these ranges, which do not nest, a fragment of its own.
LogicalResult separate(tile::AllocOp fragment, const AccessesByRange& byRange) {
  for (const auto& [range, accesses] : byRange) {
    if (!anyWrites(accesses))
      return emitError(accesses.front().op->getLoc())
             << "other threads hold `" << fragment.getName()
             << "`, and this group never writes it; pass its values through shared memory";
    if (!accesses.front().writes())
      emitWarning(accesses.front().op->getLoc())
          << "this group reads its own `" << fragment.getName()
          << "` before it writes it; another group's values reach it only through shared memory";
    const Value own = duplicate(fragment);
    for (const tile::Access& access : accesses)
      redirect(access.op, fragment, own);
  }
  return success();
}

/// Takes one step towards a single range.
LogicalResult narrowDown(tile::AllocOp fragment, const AccessesByRange& byRange) {
  for (const auto& [outer, accesses] : byRange) {
    SmallVector<ThreadRange> inner;
    SmallVector<tile::Access> innerAccesses;
    int writers = 0;
    for (const auto& [range, others] : byRange)
      if (range != outer && outer.contains(range)) {
        writers += range.count > 1 && anyWrites(others) ? 1 : 0;
        llvm::append_range(innerAccesses, others);
        inner.push_back(range);
      }
    if (inner.empty())
      continue;
    const auto holders = llvm::filter_to_vector(inner, [&](ThreadRange range) {
      return llvm::none_of(inner, [&](ThreadRange other) { return other != range && other.contains(range); });
    });
    llvm::SetVector<Operation*> statements;
    statements.insert_range(llvm::map_range(accesses, statementOf));
    // With one writer, the fragment has one set of values, which may as well stay with the outer threads.
    const bool isTakenOver =
        writers > 1 || (writers == 1 && llvm::all_of(statements, [&](Operation* statement) {
                          return canHandOver(statement, holders.size());
                        }));
    // Only what the outer threads' own statements surround can be lent by them.
    if (!isTakenOver && llvm::all_of(innerAccesses, [&](const tile::Access& access) {
          Operation* op = access.op;
          while (outer != threadsAt(op) && outer.contains(threadsAt(op)))
            op = op->getParentOfType<tile::GroupOp>();
          return threadsAt(op) == outer;
        })) {
      lend(fragment, outer, innerAccesses);
      return success();
    }
    return success(llvm::all_of(
        statements, [&](Operation* statement) { return succeeded(handOver(statement, fragment, holders)); }));
  }
  return separate(fragment, byRange);
}

/// A fragment that several ranges use, with their accesses; or null.
std::pair<tile::AllocOp, AccessesByRange> findContested(tile::KernelOp kernel) {
  for (const auto& [root, accesses] : accessesByRoot(kernel)) {
    AccessesByRange byRange;
    for (const tile::Access& access : accesses)
      byRange[threadsAt(access.op)].push_back(access);
    if (byRange.size() > 1 && Place(root).space() == tile::Space::Fragment)
      return {Place(root).alloc(), byRange};
  }
  return {};
}

} // namespace

LogicalResult assignFragments(tile::KernelOp kernel, const PassContext& /*context*/) {
  if (!holds(kernel, llvm::IsaPred<tile::GroupOp>))
    return success();
  // A statement that is handed over may bring other fragments with it.
  for (auto contested = findContested(kernel); contested.first; contested = findContested(kernel))
    if (failed(narrowDown(contested.first, contested.second)))
      return failure();
  return success();
}

} // namespace tlc
