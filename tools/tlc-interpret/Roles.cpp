// The roles of a block, which run one after another.
#include "tools/tlc-interpret/Interpreter.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace tlc::interpreter {
namespace {

std::vector<Rings::Name> awaitedBy(tile::RoleOp role) {
  std::vector<Rings::Name> rings;
  role.walk([&](tile::ConsumeOp wait) { rings.push_back(wait.getRing().getDefiningOp()); });
  return rings;
}

bool feeds(tile::RoleOp filler, tile::RoleOp reader) {
  const std::vector<Rings::Name> awaited = awaitedBy(reader);
  const auto isAwaited = [&](tile::ProduceOp produce) {
    return llvm::is_contained(awaited, produce.getRing().getDefiningOp()) ? WalkResult::interrupt()
                                                                          : WalkResult::advance();
  };
  return filler != reader && filler.walk(isAwaited).wasInterrupted();
}

/// Each role comes after those whose rings it waits for.
SmallVector<tile::RoleOp> inTopologicalOrder(tile::KernelOp kernel) {
  SmallVector<tile::RoleOp> ordered, rest(kernel.getOps<tile::RoleOp>());
  while (!rest.empty()) {
    auto* ready = llvm::find_if(rest, [&](tile::RoleOp reader) {
      return llvm::none_of(rest, [&](tile::RoleOp filler) { return feeds(filler, reader); });
    });
    if (ready == rest.end())
      throw std::runtime_error("these roles fill rings for each other in a cycle, which is not interpreted");
    ordered.push_back(*ready);
    rest.erase(ready);
  }
  return ordered;
}

bool isInRing(Value buffer) {
  auto alloc = buffer.getDefiningOp<tile::AllocOp>();
  return alloc && alloc.getSlots();
}

} // namespace

// Nothing but rings orders two roles, so each counts as a block of its own. What stands outside the roles is
// allocations and arithmetic, which each repeats with its own threads.
void Interpreter::runRoles(tile::KernelOp kernel) {
  const auto isCommon = [](Operation& op) { return op.getNumResults() == 1 && isInRing(op.getResult(0)); };
  for (Operation& op : llvm::make_filter_range(*kernel.getBody(), isCommon))
    run(&op, Lanes(1));
  current_ = kernel;
  for (tile::RoleOp role : inTopologicalOrder(kernel)) {
    const Lanes lanes(role.getOneThread() ? 1 : static_cast<int>(role.getThreads()));
    accessor_.block = ++blocks_;
    for (Operation& op : *kernel.getBody())
      if (!isCommon(op) && !isa<tile::RoleOp>(op))
        run(&op, lanes);
    rings_.startRole(awaitedBy(role));
    run(*role.getBody(), lanes);
    current_ = role;
    rings_.finishRole();
  }
  current_ = kernel;
  rings_.finish();
}

void Interpreter::run(tile::ProduceOp produce, const Lanes& lanes) {
  llvm::SetVector<Storage*, std::vector<Storage*>> buffers;
  for (const tile::Access& access : tile::accessesWithin(produce))
    if (const Value root = tile::rootOf(access.buffer);
        access.writes() && isInRing(root) && !isa<tile::ReleaseOp>(access.op))
      buffers.insert(tileOf(root).buffer.storage.get());
  rings_.produce(produce.getRing().getDefiningOp(), buffers.takeVector(),
                 [&] { run(*produce.getBody(), lanes); });
}

} // namespace tlc::interpreter
