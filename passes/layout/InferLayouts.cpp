// Gives every fragment a layout. Those of matrix instructions spread through the loops that use them; what is
// left starts from the coalesced layout of its largest loop. Conflicts are left for `resolve-layouts`.
#include "passes/Passes.h"
#include "passes/analysis/Coalescing.h"
#include "passes/analysis/FragmentUses.h"
#include "passes/analysis/Registers.h"
#include "passes/layout/Spaces.h"

#include <deque>

using namespace mlir;

namespace tlc {
namespace {

/// Far past what a thread has. Below it, the assembler spills to memory and the result is only slow.
constexpr int64_t kRegisterLimit = 2048;

/// A fragment this small in each thread may be replicated freely.
constexpr int64_t kSmallFragment = 32;

class Inference {
public:
  explicit Inference(tile::KernelOp kernel) {
    kernel.walk([&](Operation* op) {
      if (std::optional<TileLoop> loop = TileLoop::of(op, facts_); loop && !loop->uses.empty())
        loops_.push_back(*loop);
    });
    for (const TileLoop& loop : loops_) {
      for (const FragmentUse& use : loop.uses)
        users_[use.fragment].push_back(&loop);
      worklist_.push_back(&loop);
    }
  }

  void run() {
    propagate();
    // Threads that share a column exchange a whole row of partial results; those that share a row, one each.
    DenseSet<ArrayRef<int64_t>> reducedByColumn;
    for (const TileLoop& loop : loops_)
      if (auto reduce = dyn_cast<tile::ReduceOp>(loop.op);
          reduce && reduce.getDimension() + 1 < loop.extents.size())
        reducedByColumn.insert(loop.extents);
    SmallVector<std::pair<const TileLoop*, tile::Layout>> seeds;
    for (const TileLoop& loop : loops_)
      seeds.emplace_back(
          &loop, coalescedLayout(loop.op, loop.extents, facts_, reducedByColumn.contains(loop.extents)));
    llvm::sort(seeds, [](const auto& a, const auto& b) {
      return std::pair(weight(b), a.first) < std::pair(weight(a), b.first);
    });
    for (const auto& [loop, layout] : seeds) {
      spread(*loop, layout);
      propagate();
    }
  }

private:
  static std::pair<int64_t, int64_t> weight(const std::pair<const TileLoop*, tile::Layout>& seed) {
    const ArrayRef<int64_t> extents = seed.first->extents;
    return {ShapedType::getNumElements(extents), seed.second.runLength(static_cast<int>(extents.size()) - 1)};
  }

  void propagate() {
    for (; !worklist_.empty(); worklist_.pop_front()) {
      const TileLoop& loop = *worklist_.front();
      for (FragmentUse use : loop.uses)
        if (use.fragment.getLayout() && use.spans(loop.extents))
          if (const std::optional<tile::Layout> layout = use.loopLayout(loop.extents))
            spread(loop, *layout);
    }
  }

  void spread(const TileLoop& loop, const tile::Layout& loopLayout) {
    for (FragmentUse use : loop.uses) {
      const std::optional<tile::Digits> threads = use.threadsFor(loopLayout);
      if (use.fragment.getLayout() || !threads)
        continue;
      const tile::BufferType type = use.fragment.getType();
      const tile::Layout layout = tile::Layout::fromThreads(*threads, type.getShape());
      const int64_t fairShare = llvm::divideCeilSigned(type.getElementCount(), tile::threadsAround(loop.op));
      if (layout.registerCount() > std::max({kSmallFragment, 2 * fairShare, loopLayout.registerCount()}))
        continue;
      use.fragment.setLayoutAttr(tile::LayoutAttr::get(type.getContext(), layout));
      llvm::append_range(worklist_, users_[use.fragment]);
    }
  }

  Facts facts_;
  std::vector<TileLoop> loops_;
  DenseMap<Operation*, SmallVector<const TileLoop*>> users_;
  std::deque<const TileLoop*> worklist_;
};

/// For a fragment that no loop had a layout for.
tile::Layout fallbackLayout(tile::BufferType type, int64_t threads) {
  return type.getElementCount() <= kSmallFragment ? tile::Layout::fromThreads({{threads}}, type.getShape())
                                                  : tile::Layout::coalesced(type.getShape(), threads, 1);
}

LogicalResult checkRegisters(tile::AllocOp alloc, const Target& target) {
  const int64_t registers = registersOf(alloc);
  if (registers > kRegisterLimit)
    return emitError(alloc.getLoc()) << "`" << alloc.getName() << "` takes " << registers
                                     << " registers a thread, and the limit is " << kRegisterLimit
                                     << "; use a smaller tile or more threads";
  if (registers > target.registersPerThread)
    emitWarning(alloc.getLoc()) << "`" << alloc.getName() << "` takes " << registers << " of a thread's "
                                << target.registersPerThread
                                << " registers, so it spills to memory; use a smaller tile or more threads";
  return success();
}

} // namespace

LogicalResult inferLayouts(tile::KernelOp kernel, const PassContext& context) {
  Inference(kernel).run();
  kernel.walk([](tile::AllocOp alloc) {
    if (const tile::BufferType type = alloc.getType();
        type.getSpace() == tile::Space::Fragment && !alloc.getLayout())
      alloc.setLayoutAttr(
          tile::LayoutAttr::get(type.getContext(), fallbackLayout(type, tile::threadsAround(alloc))));
  });
  leaveOperandsInShared(kernel, context.target);
  const WalkResult result = kernel.walk([&](tile::AllocOp alloc) -> WalkResult {
    return alloc.getType().getSpace() == tile::Space::Shared ? success()
                                                             : checkRegisters(alloc, context.target);
  });
  return failure(result.wasInterrupted());
}

} // namespace tlc
