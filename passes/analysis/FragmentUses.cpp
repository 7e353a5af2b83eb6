#include "passes/analysis/FragmentUses.h"

#include "passes/analysis/LinearForm.h"

#include <numeric>

using namespace mlir;
using tlc::tile::Digit;

namespace tlc {
namespace {

FragmentUse unrelatedUse(const tile::Access& access, size_t rank) {
  return {Place(access.buffer).alloc(), SmallVector<int>(rank, Digit::kReplicated),
          SmallVector<int64_t>(rank, 0), access.effect};
}

FragmentUse useOfElement(const tile::Access& access, tile::ParallelOp loop, Facts& facts) {
  FragmentUse use = unrelatedUse(access, loop.getExtents().size());
  for (auto [dimension, index] : llvm::enumerate(access.indices)) {
    const LinearForm form(index);
    for (const BlockArgument variable : llvm::reverse(loop.getBody()->getArguments())) {
      const unsigned position = variable.getArgNumber();
      LinearForm offset = form;
      if (offset.take(variable) != 1 || use.follower[position] != Digit::kReplicated)
        continue;
      use.follower[position] = static_cast<int>(dimension);
      use.offsetDivisor[position] = offset.fact(facts).divisor;
      break;
    }
  }
  return use;
}

/// The operand runs along all of the loop's dimensions but `skipped`.
FragmentUse useOfTile(const tile::Access& access, size_t rank, std::optional<size_t> skipped, Facts& facts) {
  FragmentUse use = unrelatedUse(access, rank);
  const Place place(access.buffer);
  for (auto [position, dimension] : llvm::enumerate(place.dimensions)) {
    const size_t followed = position + (skipped && position >= *skipped ? 1 : 0);
    use.follower[followed] = static_cast<int>(dimension);
    use.offsetDivisor[followed] = place.offsets.empty() ? 0 : facts.of(place.offsets[dimension]).divisor;
  }
  if (skipped) // A reduction gives its result to every thread that took part, as if they read it.
    use.effect = tile::Effect::Read;
  return use;
}

} // namespace

std::optional<tile::Digits> FragmentUse::threadsFor(const tile::Layout& loop) const {
  if (effect == tile::Effect::Atomic)
    return std::nullopt;
  SmallVector<int> kept = follower;
  for (auto [dimension, target] : llvm::enumerate(kept)) {
    const int64_t period = loop.threadPeriod(static_cast<int>(dimension));
    if (offsetDivisor[dimension] % period != 0)
      target = Digit::kReplicated;
    // A write would reach only one of the replicas.
    if (effect == tile::Effect::Write && target == Digit::kReplicated && period > 1)
      return std::nullopt;
  }
  return tile::rename(loop.threads, kept);
}

bool FragmentUse::fits(const tile::Layout& loop) const {
  const tile::Layout& own = Place(tile::AllocOp(fragment)).layout();
  // A reader is also served by a fragment that is whole in every thread along a dimension.
  FragmentUse relaxed = *this;
  for (int& dimension : relaxed.follower)
    if (dimension != Digit::kReplicated && own.threadPeriod(dimension) == 1)
      dimension = Digit::kReplicated;
  return relaxed.threadsFor(loop) == own.threads;
}

std::optional<tile::Layout> FragmentUse::loopLayout(ArrayRef<int64_t> extents) const {
  const Place place{tile::AllocOp(fragment)};
  SmallVector<int> followed(place.shape().size(), Digit::kReplicated);
  for (auto [position, dimension] : llvm::enumerate(follower))
    if (dimension != Digit::kReplicated)
      followed[dimension] = static_cast<int>(position);
  tile::Layout layout = tile::Layout::fromThreads(tile::rename(place.layout().threads, followed), extents);
  return fits(layout) ? std::optional(layout) : std::nullopt;
}

bool FragmentUse::spans(ArrayRef<int64_t> extents) const {
  return llvm::all_of(llvm::seq(extents.size()),
                      [&](size_t i) { return extents[i] == 1 || follower[i] != Digit::kReplicated; });
}

std::optional<TileLoop> TileLoop::of(Operation* op, Facts& facts) {
  if (!isa<tile::ParallelOp, tile::CopyOp, tile::FillOp, tile::ReduceOp>(op))
    return std::nullopt;
  auto parallel = dyn_cast<tile::ParallelOp>(op);
  auto reduce = dyn_cast<tile::ReduceOp>(op);
  TileLoop loop{op, parallel ? parallel.getExtents() : Place(op->getOperand(0)).shape()};
  for (const tile::Access& access : tile::accessesWithin(op)) {
    if (Place(access.buffer).space() != tile::Space::Fragment)
      continue;
    const bool isResult = reduce && access.buffer == reduce.getDestination();
    loop.uses.push_back(parallel ? useOfElement(access, parallel, facts)
                                 : useOfTile(access, loop.extents.size(),
                                             isResult ? std::optional(reduce.getDimension()) : std::nullopt,
                                             facts));
  }
  return loop;
}

} // namespace tlc
