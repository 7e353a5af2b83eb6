#include "passes/layout/Spaces.h"

#include "passes/gemm/GemmTiling.h"
#include "passes/layout/Conversion.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

/// What an operand may take in each thread, beside the values that it is made from.
constexpr int64_t kMaxOperandBytes = 256;

bool readsFragment(Operation* statement) {
  return llvm::any_of(tile::accessesWithin(statement), [](const tile::Access& access) {
    return !access.writes() && Place(access.buffer).space() == tile::Space::Fragment;
  });
}

/// Whether the statement takes the fragment's values from another one, whose threads are in other waves.
bool fillsAcrossWaves(Operation* statement, tile::AllocOp fragment, const Target& target) {
  Facts facts;
  const std::optional<TileLoop> loop = TileLoop::of(statement, facts);
  return loop && llvm::any_of(loop->uses, [&](const FragmentUse& use) {
           const std::optional<tile::Layout> layout = use.fragment != fragment && use.spans(loop->extents)
                                                          ? use.loopLayout(loop->extents)
                                                          : std::nullopt;
           return layout && Conversion(*loop, *layout, fragment, target).way == Conversion::Way::Shared;
         });
}

/// Whether a product could read the fragment by descriptor just as well.
bool takesAsA(tile::GemmOp gemm, const Place& fragment, const Target& target) {
  if (!gemm.getAsynchronous() || gemm.getA() != fragment.buffer || gemm.getC() == fragment.buffer)
    return false;
  const GemmTiling tiling = GemmTiling::of(gemm, target);
  const tile::Layout plain = tiling.layoutOfA(gemm.getK());
  return gemm.getTransposeA() ? !tiling.instruction->needsKMajor && fragment.layout() == plain.transposed()
                              : fragment.layout() == plain;
}

} // namespace

bool overwrites(Operation* statement, const Place& buffer) {
  const SmallVector<tile::Access> accesses = accessesByRoot(statement).lookup(buffer.root);
  if (accesses.size() != 1 || accesses[0].effect != tile::Effect::Write || accesses[0].buffer != buffer.root)
    return false;
  if (auto copy = dyn_cast<tile::CopyOp>(statement))
    return copy.getBounds().empty();
  auto loop = dyn_cast<tile::ParallelOp>(statement);
  return loop && loop.getExtents() == buffer.shape() && accesses[0].op->getParentOp() == loop &&
         llvm::equal(accesses[0].indices, loop.getBody()->getArguments());
}

bool holdInRegisters(Value operand) {
  const Place place(operand);
  if (place.space() != tile::Space::Shared || operand != place.root || place.alloc().getSlots() ||
      place.elementBytes() == 0 || isViewed(place.alloc()))
    return false;
  // Each product closely follows the statement that fills the buffer, so the registers are soon free again.
  Operation* writer = nullptr;
  for (const tile::Access& access : accessesByRoot(place.alloc()->getParentOp()).lookup(operand)) {
    Operation* statement = statementOf(access);
    auto gemm = dyn_cast<tile::GemmOp>(statement);
    if (overwrites(statement, place) && readsFragment(statement))
      writer = statement;
    else if (!gemm || gemm.getMetadata() || gemm.isScaled() || access.writes() || access.buffer != operand ||
             !writer || writer->getBlock() != gemm->getBlock() ||
             place.buffer.getType().getElementCount() * place.elementBytes() >
                 kMaxOperandBytes * tile::threadsAround(gemm))
      return false;
  }
  moveTo(operand, tile::Space::Fragment);
  return true;
}

void leaveOperandsInShared(tile::KernelOp kernel, const Target& target) {
  for (const auto& [root, accesses] : accessesByRoot(kernel)) {
    const Place place(root);
    if (place.space() != tile::Space::Fragment)
      continue;
    const auto* product =
        llvm::find_if(accesses, [](const tile::Access& access) { return isAsynchronousProduct(access.op); });
    const auto allowsIt = [&](const tile::Access& access) {
      auto gemm = dyn_cast<tile::GemmOp>(access.op);
      return gemm ? access.buffer == root && takesAsA(gemm, place, target)
                  : !isa<tile::ReduceOp>(access.op) && access.effect != tile::Effect::Atomic;
    };
    // An operand that is made once for many iterations is better off in registers.
    const auto callsForIt = [&](const tile::Access& access) {
      Operation* statement = statementOf(access);
      return access.writes() && statement->getBlock() == product->op->getBlock() &&
             fillsAcrossWaves(statement, place.alloc(), target);
    };
    if (product == accesses.end() || !llvm::all_of(accesses, allowsIt) || llvm::none_of(accesses, callsForIt))
      continue;
    emitRemark(product->op->getLoc())
        << "reads `" << place.name()
        << "` from shared memory: its elements are made in other warps than need them";
    place.alloc().removeLayoutAttr();
    moveTo(root, tile::Space::Shared);
  }
}

} // namespace tlc
