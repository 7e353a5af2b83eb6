#include "passes/analysis/RowGroups.h"

#include "passes/analysis/Uniformity.h"

#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;

namespace tlc {
namespace {

/// The statement's accesses to the block's own buffers that differ from column to column.
SmallVector<tile::Access> tileAccessesOf(Operation* statement) {
  SmallVector<tile::Access> accesses = tile::accessesWithin(statement);
  llvm::erase_if(accesses, [](const tile::Access& access) { return !Place(access.buffer).alloc(); });
  if (auto loop = dyn_cast<tile::ParallelOp>(statement)) {
    const Uniformity columns = Uniformity::onIteration(loop, loop.getBody()->getArguments().back());
    llvm::erase_if(accesses, [&](const tile::Access& access) { return !columns.anyVaries(access.indices); });
  } else if (auto reduce = dyn_cast<tile::ReduceOp>(statement)) {
    llvm::erase_if(accesses, [&](const tile::Access& access) { return access.buffer != reduce.getSource(); });
  }
  return accesses;
}

/// Whether column j of the statement is column j of the whole tile, and no other index depends on j.
bool followsColumns(const tile::Access& access, Operation* statement) {
  const Place place(access.buffer);
  if (access.buffer != place.root || access.fieldBits > 0 || place.space() == tile::Space::Local ||
      place.alloc().getLayout() || place.shape().back() != extentsOf(statement).back())
    return false;
  if (auto reduce = dyn_cast<tile::ReduceOp>(statement))
    return reduce.getDimension() + 1 == place.shape().size();
  auto loop = dyn_cast<tile::ParallelOp>(statement);
  if (!loop)
    return true;
  const Value column = loop.getBody()->getArguments().back();
  return access.indices.back() == column &&
         !Uniformity::onIteration(loop, column).anyVaries(access.indices.drop_back());
}

} // namespace

ArrayRef<int64_t> extentsOf(Operation* statement) {
  auto loop = dyn_cast<tile::ParallelOp>(statement);
  return loop ? loop.getExtents() : Place(statement->getOperand(0)).shape();
}

std::string RowGroup::obstacle() const {
  DenseSet<std::pair<Operation*, Value>> followers;
  for (Operation* statement : statements)
    for (const tile::Access& access : tileAccessesOf(statement))
      if (followsColumns(access, statement))
        followers.insert({access.op, access.buffer});
  for (const Value tile : tiles)
    if (llvm::any_of(tile.getUsers(), [&](Operation* user) { return !followers.contains({user, tile}); }))
      return "`" + Place(tile).name().str() +
             "` is used in some other way than whole, or with a loop's last variable as its last index";
  return "";
}

bool RowGroup::startsAfresh(Value tile) const {
  const auto usersOfTile = llvm::filter_to_vector(
      statements, [&](Operation* statement) { return accessesByRoot(statement).contains(tile); });
  Operation* first = usersOfTile.front();
  const tile::Access access = accessesByRoot(first).lookup(tile).front();
  if (access.effect != tile::Effect::Write || !llvm::all_of(usersOfTile, [&](Operation* user) {
        return first->getBlock()->findAncestorOpInBlock(*user);
      }))
    return false;
  if (auto loop = dyn_cast<tile::ParallelOp>(first))
    return access.op->getParentOp() == loop && loop.getExtents() == Place(tile).shape() &&
           llvm::equal(access.indices, loop.getBody()->getArguments());
  auto copy = dyn_cast<tile::CopyOp>(first);
  return !copy || copy.getBounds().empty();
}

SmallVector<RowGroup> rowGroupsOf(tile::KernelOp kernel) {
  llvm::MapVector<Operation*, Values> tilesOf;
  llvm::EquivalenceClasses<Operation*> linked;
  kernel.walk([&](Operation* op) {
    if (!isa<tile::ParallelOp, tile::CopyOp, tile::FillOp, tile::ReduceOp>(op) || extentsOf(op).empty())
      return;
    linked.insert(op);
    Values& tiles = tilesOf[op];
    for (const tile::Access& access : tileAccessesOf(op)) {
      tiles.push_back(tile::rootOf(access.buffer));
      linked.unionSets(op, tiles.back().getDefiningOp());
    }
  });
  llvm::MapVector<Operation*, RowGroup> groups;
  for (const auto& [statement, tiles] : tilesOf) {
    RowGroup& group = groups[linked.getLeaderValue(statement)];
    group.statements.push_back(statement);
    group.tiles.insert_range(tiles);
  }
  return llvm::to_vector_of<RowGroup>(llvm::make_second_range(groups));
}

} // namespace tlc
