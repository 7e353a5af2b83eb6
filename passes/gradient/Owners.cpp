#include "passes/gradient/Owners.h"

#include "passes/gradient/Host.h"

using namespace mlir;

namespace tlc::gradient {
namespace {

/// Atomics on fewer elements than this cost a block little.
constexpr int64_t kLeastFolded = 256;

/// If products alone make the term, they can go on adding to it from one iteration to the next.
Value accumulatorOf(tile::AtomicOp add, scf::ForOp loop) {
  auto load = add.getValue().getDefiningOp<tile::LoadOp>();
  auto parallel = cast<tile::ParallelOp>(add->getParentOp());
  if (!load || !llvm::equal(load.getIndices(), parallel.getBody()->getArguments()) ||
      !spansBuffer(parallel, load.getBuffer(), load.getIndices()) || !isInside(loop, load.getBuffer()) ||
      !load->hasOneUse())
    return {};
  const SmallVector<tile::Access> accesses = accessesByRoot(loop).lookup(load.getBuffer());
  const auto isPart = [&](const tile::Access& access) {
    auto gemm = dyn_cast<tile::GemmOp>(access.op);
    return gemm && gemm->getBlock() == parallel->getBlock() && gemm.getC() == load.getBuffer() &&
           gemm.getA() != gemm.getC() && gemm.getB() != gemm.getC() &&
           (gemm == accesses.front().op ? matchPattern(gemm.getAccumulate(), m_Zero())
                                        : matchPattern(gemm.getAccumulate(), m_One()));
  };
  return accesses.size() > 1 && accesses.back().op == load && llvm::all_of(llvm::drop_end(accesses), isPart)
             ? load.getBuffer()
             : Value();
}

void addAfter(scf::ForOp loop, tile::AtomicOp add) {
  auto parallel = cast<tile::ParallelOp>(add->getParentOp());
  Builder before = builderAt(loop), inside = builderAt(add), after = builderAfter(loop);
  const Type type = add.getValue().getType();
  Value sum = accumulatorOf(add, loop);
  if (sum) {
    sum.getDefiningOp()->moveBefore(loop);
    for (Operation* user : sum.getUsers())
      if (auto gemm = dyn_cast<tile::GemmOp>(user))
        gemm.getAccumulateMutable().assign(boolean(before, true));
  } else {
    sum = allocateFragment(before, parallel.getExtents(), type, Place(add.getBuffer()).name() + "_part");
    const ValueRange at = parallel.getBody()->getArguments();
    storeFrom(inside, type, arith::AddFOp::create(inside, loadAs(inside, type, sum, at), add.getValue()), sum,
              at);
  }
  tile::FillOp::create(before, sum, zeroOf(before, type));
  after.setLoc(add.getLoc());
  forEach(after, parallel.getExtents(), [&](ValueRange at) {
    IRMapping mapping;
    mapping.map(parallel.getBody()->getArguments(), at);
    recompute(after, placeOf(add), loop, mapping);
    mapping.map(add.getValue(), loadAs(after, type, sum, at));
    after.clone(*add, mapping);
  });
  add.erase();
}

} // namespace

Values placeOf(tile::AtomicOp add) {
  Values place(add.getIndices());
  place.push_back(add.getBuffer());
  return place;
}

bool canRecompute(ValueRange values, tile::KernelOp kernel) {
  const Roots written = writesOf(kernel);
  return llvm::all_of(chainOf(values, kernel), [&](Operation* op) {
    return (isMemoryEffectFree(op) || isa<tile::LoadOp, scf::IfOp>(op)) && writesOf(op).empty() &&
           llvm::all_of(readsOf(op), [&](Value root) { return isGlobal(root) && !written.contains(root); });
  });
}

SmallVector<tile::AtomicOp> additionsIn(Operation* scope, tile::KernelOp kernel) {
  SmallVector<tile::AtomicOp> additions;
  const Roots read = readsOf(kernel);
  scope->walk([&](tile::AtomicOp add) {
    Operation* around = add->getParentOp()->getParentOp();
    while (isa<scf::IfOp>(around))
      around = around->getParentOp();
    if (around == scope && isa<tile::ParallelOp>(add->getParentOp()) &&
        add.getKind() == tile::AtomicKind::Add && isGlobal(add.getBuffer()) &&
        !read.contains(tile::rootOf(add.getBuffer())) && canRecompute(placeOf(add), kernel))
      additions.push_back(add);
  });
  return additions;
}

SmallVector<unsigned> sharersOf(tile::AtomicOp add, tile::KernelOp kernel) {
  return llvm::filter_to_vector(llvm::seq<unsigned>(kernel.getGrid().size()), [&](unsigned dimension) {
    return !isOneInteger(kernel.getGrid()[dimension]) &&
           !dependsOn(placeOf(add), kernel.getBody()->getArgument(dimension), kernel);
  });
}

scf::ForOp takeTurns(tile::KernelOp kernel, size_t dimension, int64_t blocks) {
  const Ops statements = statementsOf(*kernel.getBody());
  Builder host = hostBuilder(kernel), builder = builderAtEnd(*kernel.getBody(), kernel.getLoc());
  const Value extent = kernel.getGrid()[dimension];
  Value index = kernel.getBody()->getArgument(dimension);
  auto turns = scf::ForOp::create(builder, index, extent, Index(host, blocks));
  for (Operation* op : statements)
    op->moveBefore(turns.getBody()->getTerminator());
  index.replaceAllUsesExcept(turns.getInductionVar(), turns);
  kernel.getGridMutable()[dimension].set(Index(host, extent).min(blocks));
  kernel.removePanelAttr();
  return turns;
}

void foldGrid(tile::KernelOp kernel, int64_t blocks) {
  if (kernel.getCluster() || holds(kernel, llvm::IsaPred<tile::GemmOp>))
    return;
  for (const tile::AtomicOp add : additionsIn(kernel, kernel)) {
    const SmallVector<unsigned> sharers = sharersOf(add, kernel);
    if (sharers.empty() ||
        ShapedType::getNumElements(cast<tile::ParallelOp>(add->getParentOp()).getExtents()) < kLeastFolded)
      continue;
    const Value extent = kernel.getGrid()[sharers.back()];
    if (getConstantIntValue(extent).value_or(INT64_MAX) <= blocks)
      continue;
    takeTurns(kernel, sharers.back(), blocks)
        ->setAttr(tile::kStagesAttribute, OpBuilder(kernel).getI64IntegerAttr(2));
    return;
  }
}

void addAfterLoops(tile::KernelOp kernel) {
  kernel.walk([&](scf::ForOp loop) {
    for (const tile::AtomicOp add : additionsIn(loop, kernel))
      if (!dependsOn(placeOf(add), loop.getInductionVar(), kernel))
        addAfter(loop, add);
  });
}

} // namespace tlc::gradient
