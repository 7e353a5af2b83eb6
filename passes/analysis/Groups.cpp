#include "passes/analysis/Groups.h"

#include "passes/analysis/Place.h"

using namespace mlir;

namespace tlc {

ThreadRange threadsIn(tile::GroupOp group) {
  return {group.getFirstAttr().getInt(), group.getThreadsAttr().getInt()};
}

ThreadRange threadsAt(Operation* op) {
  auto group = op->getParentOfType<tile::GroupOp>();
  return group ? threadsIn(group) : ThreadRange{0, tile::threadsAround(op->getParentOp())};
}

Operation* teamAround(Operation* op) {
  while ((op = op->getParentOp()) && !isa<tile::GroupOp, tile::RoleOp>(op)) {
  }
  return op;
}

SmallVector<tile::GroupOp> forkFrom(tile::GroupOp group) {
  if (group->hasAttr(tile::kBesideAttribute))
    return {};
  SmallVector<tile::GroupOp> fork = {group};
  for (Operation* next = group->getNextNode(); next && next->hasAttr(tile::kBesideAttribute);
       next = next->getNextNode())
    fork.push_back(cast<tile::GroupOp>(next));
  return fork;
}

tile::GroupOp firstOfFork(tile::GroupOp group) {
  while (group->hasAttr(tile::kBesideAttribute))
    group = cast<tile::GroupOp>(group->getPrevNode());
  return group;
}

tile::GroupOp createGroup(OpBuilder& builder, Location location, ThreadRange threads) {
  auto group = tile::GroupOp::create(builder, location, threads.first, threads.count, nullptr);
  group.getBodyRegion().emplaceBlock();
  return group;
}

bool isTileStatement(Operation* op, const Uniformity& threads) {
  if (isa<tile::ParallelOp>(op))
    return true;
  if (!isa<tile::AccessInterface>(op) ||
      isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp, tile::CallOp, tile::AsyncVectorOp, tile::WaitOp>(op))
    return false;
  return llvm::none_of(tile::accessesWithin(op), [&](const tile::Access& access) {
    return threads.varies(access.buffer) || Place(access.buffer).space() == tile::Space::Local;
  });
}

bool leavesBlock(Operation* op) {
  auto arrival = dyn_cast<tile::MbarrierArriveOp>(op);
  auto load = dyn_cast<tile::MbarrierLoadOp>(op);
  return (arrival && arrival.getRank()) || (load && load.getBlocks() != 0) || isa<tile::ClusterCopyOp>(op);
}

bool synchronizesByHand(Operation* op) {
  return signals(op) ||
         isa<tile::MbarrierExpectOp, tile::MbarrierWaitOp, tile::MbarrierLoadOp, tile::ClusterBarrierOp>(op);
}

bool signals(Operation* op) {
  auto cluster = dyn_cast<tile::ClusterBarrierOp>(op);
  return cluster ? cluster.getArrives() : isa<tile::MbarrierArriveOp, tile::NamedBarrierOp>(op);
}

bool isBarrier(Operation* op) {
  if (auto cluster = dyn_cast<tile::ClusterBarrierOp>(op))
    return cluster.getArrives() && cluster.getWaits();
  auto named = dyn_cast<tile::NamedBarrierOp>(op);
  return named ? named.getMeetsAll() : isa<tile::BarrierOp>(op);
}

bool isStartedByHand(Operation* op) {
  return isa<tile::AsyncVectorOp>(op) || (isa<tile::CopyOp>(op) && op->hasAttr(tile::kByHandAttribute));
}

} // namespace tlc
