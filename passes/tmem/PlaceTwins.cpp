// Moves the sums of products, and their other operands in registers, to twins in tensor memory. A value is
// copied between a fragment and its twin only where a statement needs it on the other side:
//
//     clear total                         for k:
//     for k:                                gemm a, b into twin, accumulating unless it is the first
//       gemm a, b into total      ->      copy twin to total
//     store total                         store total
#include "passes/Passes.h"
#include "passes/analysis/Liveness.h"
#include "passes/analysis/Place.h"
#include "passes/layout/Spaces.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"
#include "passes/tmem/Twins.h"

using namespace mlir;

namespace tlc {
namespace {

using LiveAroundLoops = DenseMap<Operation*, DenseSet<Value>>;

/// Where the value is. It is always in one place at least. It starts out undefined, so zeros will do.
struct Residence {
  bool inRegisters = true;
  bool inTmem = false;
  bool isZero = true;
  PendingZeros zeros; ///< If set, the twin may still stand for zeros that it does not hold.
};

const Residence kInRegisters{.isZero = false};
const Residence kInTmem{.inRegisters = false, .inTmem = true, .isZero = false};

class TwinCopier {
public:
  TwinCopier(tile::AllocOp fragment, Value twin, const LiveAroundLoops& live)
      : fragment_(fragment), twin_(twin), live_(live) {}

  void walk(Block& block, Residence& value) {
    for (Operation* op : llvm::to_vector(llvm::make_pointer_range(block))) {
      const AccessesByRoot accesses = accessesByRoot(op);
      const bool usesRegisters = accesses.contains(fragment_), usesTmem = accesses.contains(twin_);
      if (isa<tile::RoleOp, tile::ProduceOp>(op) && usesTmem)
        walk(op->getRegion(0).front(), value);
      else if (usesRegisters && usesTmem && op->getNumRegions() > 0)
        isa<scf::IfOp>(op) ? walkBranch(cast<scf::IfOp>(op), value) : walkLoop(op, value);
      else if (usesTmem)
        visitProducts(op, accesses.lookup(twin_), value);
      else if (usesRegisters)
        visitRegisters(op, accesses.lookup(fragment_), value);
    }
  }

private:
  /// Whether the op is a loop that neither needs the value, nor leaves one that is needed.
  bool isDeadAround(Operation* op) {
    const auto found = live_.find(op);
    auto loop = dyn_cast<scf::WhileOp>(op);
    const auto touches = [&](Operation& inner) {
      const AccessesByRoot accesses = accessesByRoot(&inner);
      return accesses.contains(fragment_) || accesses.contains(twin_);
    };
    return found != live_.end() && !found->second.contains(fragment_) &&
           !(loop && llvm::any_of(*loop.getBeforeBody(), touches));
  }

  /// Copies the value to where `wanted` has it.
  void bring(Builder builder, Residence& value, const Residence& wanted) {
    if (wanted.inRegisters && !value.inRegisters) {
      if (value.zeros)
        value.zeros.load(builder, twin_);
      else
        tile::CopyOp::create(builder, twin_, fragment_);
      value = {.inTmem = !value.zeros, .isZero = false};
    }
    if (wanted.inTmem && value.zeros)
      std::exchange(value.zeros, {}).store(builder, twin_);
    else if (wanted.inTmem && !value.inTmem)
      tile::CopyOp::create(builder, fragment_, twin_);
    value.inTmem |= wanted.inTmem;
  }

  void visitRegisters(Operation* op, ArrayRef<tile::Access> accesses, Residence& value) {
    if (isDeadAround(op)) {
      value = {};
      return;
    }
    if (!overwrites(op, Place(fragment_)))
      bring(builderAt(op), value, kInRegisters);
    if (anyWrites(accesses))
      value = {.isZero = clears(op, fragment_)};
  }

  /// `op` is a product, or holds products and nothing else that touches the value.
  void visitProducts(Operation* op, ArrayRef<tile::Access> accesses, Residence& value) {
    if (!anyWrites(accesses))
      return bring(builderAt(op), value, kInTmem);
    Builder builder = builderAt(op);
    auto product = dyn_cast<tile::GemmOp>(op);
    if (isDeadAround(op))
      value = {};
    if (product && (value.isZero || matchPattern(product.getAccumulate(), m_Zero()))) {
      product.getAccumulateMutable().assign(boolean(builder, false));
      value = kInTmem;
      return;
    }
    const PendingZeros zeros = value.isZero ? PendingZeros(builder, fragment_) : value.zeros;
    if (!zeros)
      bring(builder, value, kInTmem);
    for (const tile::Access& access : accesses)
      if (zeros && access.writes())
        zeros.overwriteBy(cast<tile::GemmOp>(access.op));
    value = kInTmem;
    value.zeros = product ? PendingZeros() : zeros;
  }

  static Builder atEnd(Block& block) { return builderAt(block.getTerminator()); }

  void walkBranch(scf::IfOp branch, Residence& value) {
    Residence otherwise = value;
    walk(*branch.thenBlock(), value);
    if (branch.elseBlock())
      walk(*branch.elseBlock(), otherwise);
    // A store waits for no product, as a load would.
    Residence joined{.inRegisters = value.inRegisters && otherwise.inRegisters,
                     .isZero = value.isZero && otherwise.isZero};
    joined.inTmem = !joined.inRegisters || (value.inTmem && otherwise.inTmem);
    if (!branch.elseBlock() && joined.inTmem && (!otherwise.inTmem || otherwise.zeros)) {
      Builder builder = Builder::atBlockEnd(branch.getLoc(), &branch.getElseRegion().emplaceBlock());
      scf::YieldOp::create(builder);
    }
    bring(atEnd(*branch.thenBlock()), value, joined);
    if (branch.elseBlock())
      bring(atEnd(*branch.elseBlock()), otherwise, joined);
    value = joined;
  }

  /// The value goes round the loop where the loop's last write leaves it.
  void walkLoop(Operation* loop, Residence& value) {
    const bool isDead = isDeadAround(loop);
    Residence carried = isDead ? Residence() : kInRegisters;
    for (const tile::Access& access : tile::accessesWithin(loop))
      if (const Value root = tile::rootOf(access.buffer);
          !isDead && access.writes() && (root == twin_ || root == fragment_))
        carried = root == twin_ ? kInTmem : kInRegisters;
    if (!isDead)
      bring(builderAt(loop), value, carried);
    for (Region& region : loop->getRegions()) {
      value = carried;
      walk(region.front(), value);
      if (!isDead)
        bring(atEnd(region.front()), value, carried);
    }
    value = carried;
  }

  tile::AllocOp fragment_;
  Value twin_;
  const LiveAroundLoops& live_;
};

} // namespace

LogicalResult placeTwins(tile::KernelOp kernel, const PassContext& context) {
  llvm::MapVector<std::pair<Value, TmemOperand::Kind>, SmallVector<OpOperand*>> twins;
  for (const TmemOperand& operand : usesNeedingTwins(kernel, context.target))
    twins[{operand.buffer(), operand.kind()}].push_back(&operand.use());
  if (twins.empty())
    return success();
  const LiveAroundLoops live = liveAroundLoops(kernel);
  // Sums come first, since one product's sums may be another's A, which is then a use of the registers.
  for (const auto& [key, uses] : twins) {
    const tile::AllocOp fragment = Place(key.first).alloc();
    Builder builder = builderAt(fragment);
    const Value twin = createTwin(builder, fragment);
    for (OpOperand* use : uses)
      use->set(twin);
    Residence value;
    TwinCopier(fragment, twin, live).walk(*fragment->getBlock(), value);
  }
  return success();
}

} // namespace tlc
