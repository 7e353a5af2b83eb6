// Gives a parallel loop the axes of its buffers, which is the form that copies and gathers are known by.
// Threads and the elements of a vector follow the last axis, so that should run along the rows in memory.
//
//     parallel p: S[p // 64, p % 64] = ...
//     parallel i, j, n: S[i, 8 * j + n] = ...      ->      parallel i, j: S[i, j] = ...
//     parallel j, i: S[i, j] = ...
#include "passes/Passes.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/RowWalk.h"
#include "passes/analysis/Uniformity.h"
#include "passes/prepare/Simplify.h"
#include "passes/support/Build.h"

using namespace mlir;

namespace tlc {
namespace {

/// Puts new axes in the place of `count` old ones, whose variables are computed from the new by `compute`.
void replaceAxes(tile::ParallelOp loop, unsigned first, unsigned count, ArrayRef<int64_t> fresh,
                 function_ref<Values(Builder&, ValueRange)> compute) {
  Block& body = *loop.getBody();
  const Values old(body.getArguments().slice(first, count));
  Values variables;
  for (const unsigned axis : llvm::seq<unsigned>(fresh.size()))
    variables.push_back(body.insertArgument(first + count + axis, old[0].getType(), old[0].getLoc()));
  Builder builder = Builder::atBlockBegin(loop.getLoc(), &body);
  for (auto [variable, value] : llvm::zip_equal(old, compute(builder, variables)))
    Value(variable).replaceAllUsesWith(value);
  body.eraseArguments(first, count);
  SmallVector<int64_t> extents(loop.getExtents().take_front(first));
  llvm::append_range(extents, fresh);
  llvm::append_range(extents, loop.getExtents().drop_front(first + count));
  loop.setExtents(extents);
  simplifyArithmetic(loop);
  eraseDeadCode(loop);
}

/// Splits an axis whose quotient and remainder are neighbouring subscripts of a tile. Returns whether it did.
bool splitAxis(tile::ParallelOp loop) {
  for (const tile::Access& access : tile::accessesWithin(loop))
    for (auto [outer, inner] :
         llvm::zip(access.indices, llvm::drop_begin(access.indices, !access.indices.empty()))) {
      auto row = outer.getDefiningOp<arith::DivUIOp>();
      auto column = inner.getDefiningOp<arith::RemUIOp>();
      const tile::Space space = Place(access.buffer).space();
      if (!row || !column || !llvm::equal(row->getOperands(), column->getOperands()) ||
          (space != tile::Space::Shared && space != tile::Space::Fragment))
        continue;
      auto flat = dyn_cast<BlockArgument>(row.getLhs());
      const int64_t width = getConstantIntValue(row.getRhs()).value_or(0);
      if (!flat || flat.getOwner() != loop.getBody() || width < 2 ||
          loop.getExtents()[flat.getArgNumber()] % width != 0)
        continue;
      replaceAxes(
          loop, flat.getArgNumber(), 1, {loop.getExtents()[flat.getArgNumber()] / width, width},
          [&](Builder& builder, ValueRange at) { return Values{Index(builder, at[0]) * width + at[1]}; });
      return true;
    }
  return false;
}

/// Joins the last two axes, if every subscript that has the inner one counts through both as through one.
void joinAxes(tile::ParallelOp loop) {
  const unsigned first = loop.getExtents().size() - 2;
  const Value outer = loop.getBody()->getArgument(first), inner = loop.getBody()->getArgument(first + 1);
  const int64_t width = loop.getExtents().back();
  const Uniformity columns = Uniformity::onIteration(loop, inner);
  SmallVector<std::pair<Value, LinearForm>> subscripts;
  for (const tile::Access& access : tile::accessesWithin(loop))
    for (const Value index : access.indices) {
      if (!columns.varies(index))
        continue;
      LinearForm rest(index);
      if (rest.take(inner) != 1 || rest.take(outer) != width ||
          llvm::any_of(rest.terms, [&](const auto& term) { return columns.varies(term.first); }))
        return;
      subscripts.emplace_back(index, rest);
    }
  if (subscripts.empty())
    return;
  replaceAxes(loop, first, 2, loop.getExtents()[first] * width, [&](Builder& builder, ValueRange at) {
    for (auto& [index, rest] : subscripts) {
      Builder here = builderAt(index.getDefiningOp());
      index.replaceAllUsesWith(rest.build(here) + at[0]);
    }
    return Values{Index(builder, at[0]) / width, Index(builder, at[0]) % width};
  });
}

/// Whether memory gains by it, and no buffer loses: a transposition is right for one side either way. A row
/// or a column that is broadcast has no say.
bool isBetterLast(tile::ParallelOp loop, Value variable) {
  const Value last = loop.getBody()->getArguments().back();
  const SmallVector<tile::Access> accesses = tile::accessesWithin(loop);
  const auto crosses = [&](Value along, Value across, auto counts) {
    return llvm::any_of(accesses, [&](const tile::Access& access) {
      return counts(Place(access.buffer)) && runsAlong(access, along) &&
             Uniformity::onIteration(loop, across).anyVaries(access.indices);
    });
  };
  return crosses(variable, last, std::mem_fn(&Place::isMemory)) &&
         !crosses(last, variable, [](const Place& place) { return place.space() != tile::Space::Local; });
}

void makeLast(tile::ParallelOp loop, BlockArgument variable) {
  const unsigned axis = variable.getArgNumber();
  SmallVector<int64_t> extents(loop.getExtents());
  std::rotate(extents.begin() + axis, extents.begin() + axis + 1, extents.end());
  loop.setExtents(extents);
  variable.replaceAllUsesWith(loop.getBody()->addArgument(variable.getType(), variable.getLoc()));
  loop.getBody()->eraseArgument(axis);
  emitRemark(loop.getLoc()) << "spreads neighbouring threads along its axis " << axis
                            << ", which runs along the rows in memory";
}

} // namespace

LogicalResult arrangeAxes(tile::KernelOp kernel, const PassContext& /*context*/) {
  kernel.walk([](tile::ParallelOp loop) {
    if (loop.getLayout() || loop.getExtents().empty())
      return;
    while (splitAxis(loop)) // Once more for each further dimension of the tile.
      continue;
    const auto others = loop.getBody()->getArguments().drop_back();
    if (const auto* better = llvm::find_if(others, [&](Value other) { return isBetterLast(loop, other); });
        better != others.end())
      makeLast(loop, *better);
    if (loop.getExtents().size() > 1)
      joinAxes(loop);
  });
  return success();
}

} // namespace tlc
