#include "passes/analysis/Rings.h"

#include "passes/analysis/Place.h"
#include "passes/analysis/ProgramSlice.h"

using namespace mlir;

namespace tlc {
namespace {

/// One lane arrives for each wave.
int64_t wavesOf(tile::RoleOp role, int64_t waveSize) {
  return role.getOneThread() ? 1 : tile::threadsAround(role) / waveSize;
}

} // namespace

RingEnds::RingEnds(Value ring) {
  for (Operation* user : ring.getUsers()) {
    if (isa<tile::ConsumeOp>(user))
      readers.insert(user->getParentOfType<tile::RoleOp>());
    if (!isa<tile::ProduceOp, tile::LendOp>(user))
      continue;
    filler = user->getParentOfType<tile::RoleOp>();
    for (const tile::Access& access : llvm::filter_to_vector(tile::accessesWithin(user), fillsSlot)) {
      buffers.insert(tile::rootOf(access.buffer));
      (isa<tile::GemmOp>(access.op)         ? byProducts
       : access.phase == tile::Phase::Whole ? byThreads
       : access.proxy == tile::Proxy::Async ? byTma
                                            : byAsyncCopy) = true;
    }
  }
  byThreads |= !byTma && !byAsyncCopy && !byProducts;
  for (tile::RoleOp role : readers)
    if (role.getOneThread())
      for (const tile::Access& access : tile::accessesWithin(role))
        isFreedByProducts |= isa<tile::GemmOp>(access.op) && buffers.contains(tile::rootOf(access.buffer));
}

// An end of a ring is missing if all its turns stood in code that never runs. An mbarrier still needs a
// count.
int64_t RingEnds::arrivalsToFill(int64_t waveSize) const {
  if (!filler)
    return 1;
  return (byTma || byProducts ? 1 : 0) + (byAsyncCopy ? tile::threadsAround(filler) : 0) +
         (byThreads ? wavesOf(filler, waveSize) : 0);
}

int64_t RingEnds::arrivalsToFree(int64_t waveSize) const {
  int64_t arrivals = 0;
  for (const tile::RoleOp role : readers)
    arrivals += wavesOf(role, waveSize);
  return std::max<int64_t>(arrivals, 1);
}

tile::ConsumeOp waitBehind(Value buffer) {
  const Value slot = Place(buffer).slot;
  return slot ? slot.getDefiningOp<tile::ConsumeOp>() : nullptr;
}

bool fillsSlot(const tile::Access& access) {
  auto slot = dyn_cast_or_null<BlockArgument>(Place(access.buffer).slot);
  return access.writes() && slot && isa<tile::ProduceOp>(slot.getOwner()->getParentOp());
}

bool blocksLoadInStep(tile::KernelOp kernel, ValueRange indices) {
  ProgramSlice control(kernel);
  kernel.walk([&](tile::ProduceOp produce) { control.addControlOf(produce); });
  return llvm::none_of(indices, [&](Value index) { return control.uses(index); }) &&
         llvm::none_of(control.statements(), [](Operation* op) {
           auto load = dyn_cast<tile::LoadOp>(op);
           return load && Place(load.getBuffer()).space() == tile::Space::Shared;
         });
}

} // namespace tlc
