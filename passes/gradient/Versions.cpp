// Gives the values that a buffer holds in turn names of their own, and inlines the cheap ones.
#include "passes/gradient/Cleanup.h"
#include "passes/transfer/ExpandCopies.h"

using namespace mlir;

namespace tlc::gradient {
namespace {

constexpr size_t kMostInlinedOps = 96;

SmallVector<Block*> blocksOf(tile::KernelOp kernel) {
  SmallVector<Block*> blocks;
  kernel->walk<WalkOrder::PreOrder>([&](Operation* op) {
    if (op != kernel && !isControl(op))
      return WalkResult::skip();
    for (Region& region : op->getRegions())
      llvm::append_range(blocks, llvm::make_pointer_range(region));
    return WalkResult::advance();
  });
  return blocks;
}

/// Whether the statement sets all of the buffer, and could as well read its old value from another.
bool startsVersion(Operation* op, Value root) {
  if (isControl(op) || !killsOf(op).contains(root))
    return false;
  if (!readsOf(op).contains(root))
    return true;
  const SmallVector<tile::Access> accesses = accessesByRoot(op).lookup(root);
  return isa<tile::ParallelOp>(op) &&
         llvm::none_of(llvm::drop_end(accesses), std::mem_fn(&tile::Access::writes));
}

void splitVersions(Block& block) {
  const Ops statements = statementsOf(block);
  DenseMap<Value, Operation*> lastStart;
  for (Operation* op : statements)
    for (const Value root : killsOf(op))
      if (startsVersion(op, root))
        lastStart[root] = op;
  DenseMap<Value, Value> current;
  for (Operation* op : statements)
    for (const auto& [root, accesses] : accessesByRoot(op)) {
      const Value old = current.lookup_or(root, root);
      if (lastStart.contains(root) && startsVersion(op, root)) {
        Builder builder = builderAt(op);
        current[root] = op == lastStart[root] ? root : allocateLike(builder, root, "");
      }
      const Value now = current.lookup_or(root, root);
      if (old == now && now != root)
        redirect(op, root, now);
      else if (old != now)
        for (const tile::Access& access : accesses)
          redirect(access.op, root, access.writes() || !isa<tile::ParallelOp>(op) ? now : old);
    }
}

bool hasOwnIndices(tile::ParallelOp loop, Value buffer, ValueRange indices) {
  return Place(buffer).shape() == loop.getExtents() &&
         llvm::equal(indices, loop.getBody()->getArguments(), [&](Value index, BlockArgument own) {
           return index == own || (isZeroInteger(index) && loop.getExtents()[own.getArgNumber()] == 1);
         });
}

/// Whether what `chain` loads in its own loop could as well be loaded at the start of `reader`.
bool canMove(ArrayRef<Operation*> chain, tile::ParallelOp writer, tile::ParallelOp reader) {
  Roots written;
  for (Operation* op = writer; op != reader; op = op->getNextNode())
    written.set_union(writesOf(op));
  const AccessesByRoot later = accessesByRoot(reader);
  return llvm::all_of(chain, [&](Operation* op) {
    return llvm::all_of(tile::accessesWithin(op), [&](const tile::Access& access) {
      const Value root = tile::rootOf(access.buffer);
      if (access.writes() || isGlobal(root) || written.contains(root))
        return false;
      return llvm::all_of(later.lookup(root), [&](const tile::Access& other) {
        return !other.writes() || (hasOwnIndices(writer, access.buffer, access.indices) &&
                                   hasOwnIndices(reader, other.buffer, other.indices));
      });
    });
  });
}

void inlineStore(tile::StoreOp store, ArrayRef<tile::Access> accesses, Readers readers) {
  auto writer = cast<tile::ParallelOp>(store->getParentOp());
  const Ops chain = chainOf(store.getValue(), writer);
  if (chain.size() > kMostInlinedOps || (readers == Readers::One && accesses.size() > 2) ||
      llvm::any_of(chain, llvm::IsaPred<tile::AllocOp>))
    return;
  for (const tile::Access& access : accesses) {
    auto load = dyn_cast<tile::LoadOp>(access.op);
    auto reader = access.op->getParentOfType<tile::ParallelOp>();
    if (!load || !reader || reader->getBlock() != writer->getBlock() || !writer->isBeforeInBlock(reader) ||
        !canMove(chain, writer, reader))
      continue;
    // Only a plain copy is as cheap to repeat in a loop that broadcasts it.
    const bool isOwn = hasOwnIndices(reader, load.getBuffer(), load.getIndices());
    if (!isOwn && (chain.size() > 1 || llvm::any_of(chain, [&](Operation* op) {
                     return !isa<tile::LoadOp>(op) ||
                            writesOf(reader).contains(tile::rootOf(op->getOperand(0)));
                   })))
      continue;
    Builder builder = isOwn ? Builder::atBlockBegin(load.getLoc(), reader.getBody()) : builderAt(load);
    IRMapping mapping;
    mapping.map(writer.getBody()->getArguments(),
                isOwn ? ValueRange(reader.getBody()->getArguments()) : load.getIndices());
    load.replaceAllUsesWith(recompute(builder, store.getValue(), writer, mapping).front());
    load.erase();
  }
}

/// Whether it stores what the element holds anyway.
bool isIdle(tile::StoreOp store) {
  auto load = store.getValue().getDefiningOp<tile::LoadOp>();
  auto loop = dyn_cast<tile::ParallelOp>(store->getParentOp());
  return load && loop && load->getParentOp() == loop && load.getBuffer() == store.getBuffer() &&
         hasOwnIndices(loop, load.getBuffer(), load.getIndices()) &&
         hasOwnIndices(loop, store.getBuffer(), store.getIndices()) &&
         llvm::count_if(accessesByRoot(loop).lookup(tile::rootOf(store.getBuffer())),
                        std::mem_fn(&tile::Access::writes)) == 1;
}

/// The accesses through the buffer itself, or nothing if it has slices or views.
SmallVector<tile::Access> accessesTo(Value buffer) {
  SmallVector<tile::Access> accesses;
  for (Operation* user : SetVector<Operation*>(llvm::from_range, buffer.getUsers())) {
    if (!isa<tile::AccessInterface>(user))
      return {};
    SmallVector<tile::Access> own;
    cast<tile::AccessInterface>(user).getAccesses(own);
    llvm::copy_if(own, std::back_inserter(accesses),
                  [&](const tile::Access& access) { return access.buffer == buffer; });
  }
  return accesses;
}

} // namespace

void splitVersions(tile::KernelOp kernel) {
  for (Block* block : blocksOf(kernel))
    splitVersions(*block);
}

void inlineElementwise(tile::KernelOp kernel, Readers readers) {
  for (Block* block : blocksOf(kernel)) {
    for (Operation* op : statementsOf(*block))
      if (isa<tile::CopyOp>(op) && !killsOf(op).empty() &&
          llvm::all_of(tile::accessesWithin(op),
                       [](const tile::Access& access) {
                         return Place(access.buffer).space() == tile::Space::Fragment &&
                                !Place(access.buffer).shape().empty();
                       }) &&
          readsOf(op) != writesOf(op))
        expandIntoLoop(op);
    for (tile::ParallelOp loop : block->getOps<tile::ParallelOp>())
      for (tile::StoreOp store : loop.getOps<tile::StoreOp>()) {
        if (Place(store.getBuffer()).space() != tile::Space::Fragment || Place(store.getBuffer()).isView ||
            !hasOwnIndices(loop, store.getBuffer(), store.getIndices()))
          continue;
        const SmallVector<tile::Access> accesses = accessesTo(store.getBuffer());
        if (llvm::count_if(accesses, std::mem_fn(&tile::Access::writes)) == 1)
          inlineStore(store, accesses, readers);
      }
  }
  tidy(kernel);
  kernel.walk([](tile::StoreOp store) {
    if (isIdle(store))
      store.erase();
  });
}

void clearExposed(tile::KernelOp kernel) {
  for (Block* block : blocksOf(kernel)) {
    const Roots exposed = exposedIn(statementsOf(*block));
    for (tile::AllocOp alloc : llvm::to_vector(block->getOps<tile::AllocOp>())) {
      if (!exposed.contains(alloc))
        continue;
      // Right before the first use, so that the buffer lives no longer than it did.
      Operation* first = &block->back();
      for (const tile::Access& access : accessesByRoot(block->getParentOp()).lookup(alloc))
        if (Operation* user = block->findAncestorOpInBlock(*access.op); user->isBeforeInBlock(first))
          first = user;
      Builder builder = builderAt(first);
      tile::FillOp::create(builder, alloc, zeroOf(builder, alloc.getType().getScalarType()));
    }
  }
}

} // namespace tlc::gradient
