#include "passes/analysis/StagedBuffers.h"

#include "passes/analysis/Conflicts.h"
#include "passes/support/Queries.h"

#include "passes/support/Build.h"

using namespace mlir;

namespace tlc {
namespace {

/// Whether the loads bring each element of their buffer once. They must be cut along one dimension, at
/// constants.
bool coverBuffer(ArrayRef<TileLoad> loads) {
  if (loads.size() == 1)
    return Place(loads[0].destination).isEntire();
  const ArrayRef<int64_t> shape = Place(loads[0].destination).whole.getType().getShape();
  return llvm::any_of(llvm::seq(shape.size()), [&](size_t cut) {
    SmallVector<std::pair<int64_t, int64_t>> parts;
    for (const TileLoad& load : loads) {
      const Place part(load.destination);
      const auto* along = llvm::find(part.dimensions, static_cast<int64_t>(cut));
      const int64_t length =
          along == part.dimensions.end() ? 1 : part.shape()[along - part.dimensions.begin()];
      if (part.isView || part.offsets.empty() ||
          !llvm::all_of(part.offsets, [](Value at) { return getConstantIntValue(at).has_value(); }) ||
          part.buffer.getType().getElementCount() * shape[cut] !=
              length * part.whole.getType().getElementCount())
        return false;
      parts.emplace_back(*getConstantIntValue(part.offsets[cut]), length);
    }
    llvm::sort(parts);
    int64_t end = 0;
    return llvm::all_of(parts,
                        [&](auto part) { return std::exchange(end, end + part.second) == part.first; }) &&
           end == shape[cut];
  });
}

} // namespace

void Fill::redirectReaders(Value slot) const {
  if (firstReader == last().op)
    return;
  for (Operation& op : llvm::make_range(firstReader->getIterator(), std::next(lastReader->getIterator())))
    redirect(&op, tile::rootOf(slot), slot);
}

StagedBuffers::StagedBuffers(tile::KernelOp kernel) : threads_(Uniformity::onThread(kernel)) {
  const AccessesByRoot accesses = accessesByRoot(kernel);
  for (const auto& [root, list] : accesses)
    for (const tile::Access& access : list)
      if (access.writes() && Place(root).isMemory()) {
        writes_.push_back(access);
        if (Place(root).tensor())
          writtenTensors_.insert(root);
      }
  for (const auto& [root, list] : accesses) {
    if (Place(root).space() != tile::Space::Shared)
      continue;
    StagedBuffer staged{Place(root).alloc()};
    if (std::string why = findFills(list, staged); why.empty())
      buffers_.push_back(staged);
    else
      obstacles_[root] = why;
  }
}

std::string StagedBuffers::findFills(ArrayRef<tile::Access> accesses, StagedBuffer& staged) const {
  const std::string name = quoted(staged.buffer);
  std::string readElsewhere = name + " is read before the load, or outside the block that holds it";
  std::string writtenOtherwise =
      name + " is written by something other than loads from global memory that cover it once";
  bool isComplete = true;
  for (const tile::Access& access : accesses) {
    Fill* fill = staged.fills.empty() ? nullptr : &staged.fills.back();
    if (!access.writes()) {
      Operation* reader = fill ? fill->last().op->getBlock()->findAncestorOpInBlock(*access.op) : nullptr;
      if (!reader || !isComplete)
        return reader ? writtenOtherwise : readElsewhere;
      fill->firstReader = fill->firstReader == fill->last().op ? reader : fill->firstReader;
      fill->lastReader = reader;
      continue;
    }
    Operation* statement = isa<tile::StoreOp>(access.op) ? access.op->getParentOp() : access.op;
    const std::optional<TileLoad> load =
        isa<scf::IfOp>(statement) ? TileLoad::ticketOf(statement) : TileLoad::of(statement);
    if (!load || (!isComplete && load->op->getBlock() != fill->last().op->getBlock()))
      return writtenOtherwise;
    if (fill && fill->lastReader->isAncestor(load->op))
      return readElsewhere;
    if (isComplete)
      fill = &staged.fills.emplace_back();
    fill->loads.push_back(*load);
    fill->firstReader = fill->lastReader = load->op;
    isComplete = coverBuffer(fill->loads);
  }
  return isComplete ? "" : writtenOtherwise;
}

bool StagedBuffers::isReadOnly(Value buffer) const {
  const Value root = tile::rootOf(buffer);
  return Place(root).tensor() &&
         (mayOverlap(root) ? writtenTensors_.empty() : !writtenTensors_.contains(root));
}

bool StagedBuffers::isConstantIn(Value buffer, Operation* loop) const {
  const Place place(buffer);
  if (!place.tensor() && (!place.slot || !isInside(loop, place.slot)))
    return !anyWrites(accessesByRoot(loop).lookup(place.root)) &&
           (place.slot || llvm::none_of(writesTo(buffer), [&](const tile::Access& write) {
              auto role = write.op->getParentOfType<tile::RoleOp>();
              return role && !role->isAncestor(loop);
            }));
  return isReadOnly(buffer);
}

bool StagedBuffers::canRunAhead(ValueRange values, Operation* loop) const {
  return llvm::all_of(computationOf(values, loop), [&](Operation* op) {
    if (auto load = dyn_cast<tile::LoadOp>(op))
      return Place(load.getBuffer()).space() != tile::Space::Fragment && isConstantIn(load.getBuffer(), loop);
    return isArithmetic(op) && !isa<tile::ThreadIdOp>(op);
  });
}

SmallVector<tile::Access> StagedBuffers::writesTo(Value buffer) const {
  const Value root = tile::rootOf(buffer);
  if (isReadOnly(root))
    return {};
  return llvm::filter_to_vector(writes_, [&](const tile::Access& write) {
    const Value written = tile::rootOf(write.buffer);
    return written == root || (mayOverlap(root) && mayOverlap(written)) ||
           (Place(root).tensor() && synchronizes(write.op));
  });
}

Operation* StagedBuffers::writeBefore(const TileLoad& load, Operation* scope) const {
  const SmallVector<tile::Access> writes = writesTo(load.source);
  const tile::Access read =
      tile::accessesWithin(load.isGather() ? tile::LoadOp(load.element) : load.op).front();
  const tile::Access* write = Conflicts(threads_).findFollowed(writes, read, scope);
  return write ? write->op : nullptr;
}

std::string StagedBuffers::obstacleToReadingAhead(const TileLoad& load, Operation* loop) const {
  Operation* write = writeBefore(load, loop);
  if (!write)
    return "";
  const std::string source = quoted(load.source);
  if (synchronizes(write))
    return "the atomic" + onLineOf(write) + " may wait for another block's stores to " + source;
  return "the loop may first write the same elements of " + source + onLineOf(write);
}

int64_t stagesOf(Operation* op) {
  auto stages = op ? op->getAttrOfType<IntegerAttr>(tile::kStagesAttribute) : nullptr;
  return stages ? stages.getInt() : 0;
}

scf::ForOp pipelineAround(Operation* op) {
  auto loop = op->getParentOfType<scf::ForOp>();
  return !loop || stagesOf(loop) > 0 ? loop : pipelineAround(loop);
}

SmallVector<TileLoad> pipelinedLoads(tile::KernelOp kernel) {
  SmallVector<TileLoad> loads;
  kernel.walk([&](Operation* op) {
    if (const std::optional<TileLoad> load = TileLoad::of(op); load && stagesOf(pipelineAround(op)) > 1)
      loads.push_back(*load);
  });
  return loads;
}

} // namespace tlc
