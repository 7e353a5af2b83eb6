#include "passes/analysis/Liveness.h"

#include "passes/analysis/Place.h"
#include "passes/analysis/Registers.h"

using namespace mlir;

namespace tlc {
namespace {

using Live = DenseSet<Value>;

/// Whether the access sets every element of its buffer.
bool overwrites(const tile::Access& access) {
  const Place place(access.buffer);
  if (access.effect != tile::Effect::Write || !place.isEntire())
    return false;
  if (!isa<tile::StoreOp>(access.op))
    return true;
  auto loop = dyn_cast<tile::ParallelOp>(access.op->getParentOp());
  return place.shape().empty() ? !access.op->getParentOfType<tile::ParallelOp>()
                               : loop && loop.getExtents() == place.shape() &&
                                     llvm::equal(access.indices, loop.getBody()->getArguments());
}

/// Walks backwards, since a buffer is live where some path leads to a read of it.
class Pressure {
public:
  int64_t peak = 0;
  DenseMap<Operation*, Live> carried;

  void walk(Block& block, Live& live) {
    for (Operation& op : llvm::reverse(block)) {
      if (auto branch = dyn_cast<scf::IfOp>(op)) {
        Live otherwise = live;
        walk(*branch.thenBlock(), live);
        if (branch.elseBlock())
          walk(*branch.elseBlock(), otherwise);
        live.insert_range(otherwise);
      } else if (isa<scf::ForOp, scf::WhileOp>(op)) {
        walkLoop(&op, live);
      } else if (auto produce = dyn_cast<tile::ProduceOp>(op)) {
        walk(*produce.getBody(), live);
      } else if (auto role = dyn_cast<tile::RoleOp>(op)) {
        Live own;
        walk(*role.getBody(), own);
      } else if (auto group = dyn_cast<tile::GroupOp>(op)) {
        Live own = live;
        walk(*group.getBody(), own);
        live.insert_range(own);
      } else {
        visit(&op, live);
      }
    }
  }

private:
  // What a loop carries round is kept between visits, so that nested loops do not take exponential time.
  void walkLoop(Operation* loop, Live& live) {
    for (size_t before = SIZE_MAX; before != carried[loop].size();) {
      carried[loop].insert_range(live);
      before = carried[loop].size();
      live = carried[loop];
      for (Region& region : llvm::reverse(loop->getRegions()))
        walk(region.front(), live);
      carried[loop].insert_range(live);
    }
    live = carried[loop];
  }

  void visit(Operation* op, Live& live) {
    if (auto alloc = dyn_cast<tile::AllocOp>(op))
      live.erase(alloc);
    auto gemm = dyn_cast<tile::GemmOp>(op);
    Live during = live;
    const SmallVector<tile::Access> accesses = tile::accessesWithin(op);
    for (const tile::Access& access : llvm::reverse(accesses)) {
      const Place place(access.buffer);
      const bool ignoresOld =
          gemm && access.buffer == gemm.getC() && matchPattern(gemm.getAccumulate(), m_Zero());
      if (place.isMemory() || place.alloc().getType().getRank() == 0)
        continue;
      if (gemm || op->isAncestor(place.alloc()))
        during.insert(place.root);
      if (overwrites(access) || op->isAncestor(place.alloc()))
        live.erase(place.root);
      else if (!access.writes() && !ignoresOld)
        live.insert(place.root);
    }
    peak = std::max({peak, sizeOf(during), sizeOf(live)});
  }

  static int64_t sizeOf(const Live& live) {
    int64_t registers = 0;
    for (const Value buffer : live)
      registers += registersOf(buffer.getDefiningOp<tile::AllocOp>());
    return registers;
  }
};

} // namespace

int64_t registerPressure(Operation* scope) {
  Pressure pressure;
  Live live;
  pressure.walk(scope->getRegion(0).front(), live);
  return pressure.peak;
}

DenseMap<Operation*, DenseSet<Value>> liveAroundLoops(Operation* scope) {
  Pressure pressure;
  Live live;
  pressure.walk(scope->getRegion(0).front(), live);
  return std::move(pressure.carried);
}

} // namespace tlc
