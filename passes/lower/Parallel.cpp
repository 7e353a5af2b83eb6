// Gives each thread its iterations of a parallel loop, in runs that share their accesses to memory.
#include "passes/analysis/Place.h"
#include "passes/lower/Banks.h"
#include "passes/lower/Lowering.h"
#include "passes/lower/Pairs.h"
#include "passes/support/Queries.h"

#include <numeric>

using namespace mlir;

namespace tlc::lower {
namespace {

/// A loop over memory alone is unrolled up to this many runs, so that their loads are in flight together.
constexpr int64_t kMaxUnrolledRuns = 16;

/// Registers need constant subscripts. But a thread's share of more elements than this is in memory anyway,
/// and unrolling it would only keep the vendor's compiler busy for minutes.
constexpr int64_t kMaxElementsInRegisters = 1024;

/// What a thread loads before it computes on any of it. It takes about 32 KiB in flight on each
/// multiprocessor to cover the latency of memory.
constexpr int64_t kBatchBytes = 128;

/// With fewer elements of a row, a thread saves less by skipping them than the branch costs.
constexpr int64_t kFewestSkipped = 16;

void leaveEffectsTo(tile::ParallelOp loop, Value primary) {
  SmallVector<Operation*> effects;
  for (const tile::Access& access : tile::accessesWithin(loop))
    if (access.writes() && Place(access.buffer).isMemory())
      effects.push_back(access.op);
  loop.walk([&](tile::PrintOp print) { effects.push_back(print); });
  for (Operation* op : effects)
    guard(op, primary);
}

void explainAccesses(tile::ParallelOp loop, ArrayRef<VectorAccess> vectors, int64_t run) {
  for (const tile::Access& access : tile::accessesWithin(loop)) {
    if (access.op->getParentOp()->hasAttr(tile::kUnrollAttribute)) // That loop may still be widened.
      continue;
    const auto* vector = llvm::find_if(vectors, [&](const VectorAccess& one) { return one.has(access.op); });
    if (vector == vectors.end() || vector->width == 1)
      explain({{access}}, Place(access.buffer).tensor() ? obstacleToVectors(access, loop, run) : "");
    else if (vector->first().op == access.op)
      explain(*vector);
  }
}

/// How many neighbours in a row a thread takes together. A long row that ends within such a run is made
/// longer, under a mask that the vectors then test.
int64_t settleRun(tile::ParallelOp loop) {
  SmallVector<int64_t> extents(loop.getExtents());
  if (extents.empty())
    return 1;
  const int64_t held = loop.getLayoutAttr().getValue().runLength(static_cast<int>(extents.size()) - 1);
  const int64_t length = extents.back(), run = std::gcd(held, kVectorBytes);
  Facts facts;
  if (length % run == 0 || run < 4 || length < kFewestRunsInRaggedRow * run ||
      llvm::none_of(
          tile::accessesWithin(loop),
          [&](const tile::Access& access) { return widestCheckedRun(access, facts) > 1; }))
    return std::gcd(held, length);
  Block& body = *loop.getBody();
  Builder builder = Builder::atBlockBegin(loop.getLoc(), &body);
  auto branch = scf::IfOp::create(builder, Index(builder, body.getArguments().back()) < length,
                                  /*withElseRegion=*/false);
  branch.thenBlock()->getOperations().splice(branch.thenBlock()->begin(), body.getOperations(),
                                             std::next(branch->getIterator()), body.end());
  extents.back() = llvm::divideCeilSigned(length, run) * run;
  loop.setExtents(extents);
  return run;
}

/// NVRTC does not take the range of the thread's index from the launch bounds. Once it knows it, the tests of
/// all runs but those at a row's ends fold away.
void revealThreadRange(simt::KernelOp kernel) {
  for (simt::ThreadIdOp thread : kernel.getOps<simt::ThreadIdOp>()) {
    if (thread->hasOneUse() && isa<arith::AndIOp>(*thread->user_begin()))
      continue;
    Builder builder(thread.getLoc(), thread->getNextNode());
    const auto mask = static_cast<int32_t>(llvm::PowerOf2Ceil(kernel.getThreads()) - 1);
    auto masked = arith::AndIOp::create(builder, thread,
                                        arith::ConstantOp::create(builder, builder.getI32IntegerAttr(mask)));
    thread.getResult().replaceAllUsesExcept(masked, masked);
  }
}

/// How many runs have their loads issued together. The assembler does that by itself in straight code, but it
/// moves no load across a branch or into an earlier iteration.
int64_t batchOf(tile::ParallelOp loop, ArrayRef<VectorAccess> vectors, int64_t runs, Unroll unroll) {
  int64_t bytes = 0;
  bool loadsTensor = false, branches = unroll == Unroll::No;
  for (const VectorAccess& vector : vectors) {
    const tile::Access& access = vector.first();
    const Place place(access.buffer);
    branches |= vector.isChecked || (!access.writes() && place.tensor() && access.op->getParentOp() != loop);
    if (access.writes())
      continue;
    const bool takesRegisterEach = access.fieldBits > 0 || vector.width == 1;
    bytes += spanOf(vectors) * vector.memberCount() *
             std::max<int64_t>(place.elementBytes(), takesRegisterEach ? 4 : 1);
    // Single elements beside vectors are mostly weights, which a cache holds.
    loadsTensor |= place.tensor() && vector.width > 1;
  }
  if (!loadsTensor || !branches)
    return 1;
  const int64_t batches = llvm::divideCeilSigned(runs, std::max<int64_t>(kBatchBytes / bytes, 1));
  return llvm::divideCeilSigned(runs, batches);
}

/// The first iteration of the thread's run with this number.
Values startOfRun(Builder& builder, const tile::Layout& layout, Values at, int64_t length, Index run) {
  int64_t weight = 1;
  const Index position = run * length;
  for (const tile::Digit& digit : layout.registers) {
    at[digit.dimension] =
        Index(builder, at[digit.dimension]) + position / weight % digit.extent * digit.stride;
    weight *= digit.extent;
  }
  return at;
}

void buildBatches(Lowering& lowering, Builder& builder, tile::ParallelOp loop, ArrayRef<VectorAccess> vectors,
                  int64_t count, Unroll unroll) {
  const tile::Layout& layout = loop.getLayoutAttr().getValue();
  const int64_t length = spanOf(vectors), runs = layout.registerCount() / length;
  emitRemark(loop.getLoc()) << "loads " << count << " runs of " << length << " iterations before it computes";
  const Values origin = lowering.threadCoordinates(builder, layout.threads, loop.getExtents().size());
  repeat(builder, llvm::divideCeilSigned(runs, count), unroll, [&](Index batch) {
    buildRuns(lowering, builder, loop, vectors, length, count,
              [&](function_ref<void(Index, ValueRange)> build) {
                repeat(builder, count, Unroll::Yes, [&](Index member) {
                  const Index run = batch * count + member;
                  const Values first = startOfRun(builder, layout, origin, length, run);
                  Value exists = run < runs;
                  for (auto [dimension, extent] : llvm::enumerate(loop.getExtents()))
                    if (layout.cover(static_cast<int>(dimension)) > extent)
                      exists = both(builder, exists, Index(builder, first[dimension]) < extent);
                  when(builder, exists, [&] { build(member, first); });
                });
              });
  });
}

/// The condition under which a loop over registers does anything, if each row reads its own from a fragment;
/// or null.
Value conditionOfRows(tile::ParallelOp loop) {
  const auto statements =
      llvm::filter_to_vector(llvm::make_pointer_range(*loop.getBody()),
                             [](Operation* op) { return !isa<tile::LoadOp>(op) && !isArithmetic(op); });
  auto branch = statements.size() == 1 ? dyn_cast<scf::IfOp>(statements.front()) : nullptr;
  const auto isInFragment = [](const tile::Access& access) {
    return Place(access.buffer).space() == tile::Space::Fragment;
  };
  if (!branch || branch.elseBlock() || loop.getExtents().size() != 2 ||
      !llvm::all_of(tile::accessesWithin(loop), isInFragment))
    return nullptr;
  const SmallVector<Operation*> steps = computationOf(branch.getCondition(), loop);
  const auto needsColumn = [&](Operation* op) {
    return llvm::is_contained(op->getOperands(), loop.getBody()->getArgument(1));
  };
  return llvm::any_of(steps, llvm::IsaPred<tile::LoadOp>) && llvm::none_of(steps, needsColumn)
             ? branch.getCondition()
             : nullptr;
}

/// Whether the thread has anything to do. In long rows, the vendor's compiler turns a test of each element
/// into a choice between two results, and so skips nothing.
Value hasWork(Lowering& lowering, Builder& builder, tile::ParallelOp loop) {
  const tile::Layout& layout = loop.getLayoutAttr().getValue();
  const tile::Digits rows =
      llvm::filter_to_vector(layout.registers, [](const tile::Digit& digit) { return digit.dimension == 0; });
  const Value condition = conditionOfRows(loop);
  if (!condition || layout.registerCount() < kFewestSkipped * tile::countOf(rows) ||
      layout.cover(0) > loop.getExtents()[0])
    return boolean(builder, true);
  emitRemark(loop.getLoc()) << "a thread skips this loop if the condition holds for none of its rows";
  const Index first(builder, lowering.threadCoordinates(builder, layout.threads, 2)[0]);
  Value any = boolean(builder, false);
  for (const int64_t row : llvm::seq(tile::countOf(rows))) {
    IRMapping iteration;
    iteration.map(loop.getBody()->getArgument(0), Value(first + tile::coordinatesOf(rows, row, 2)[0]));
    any = builder.createOrFold<arith::OrIOp>(any, recompute(builder, loop, condition, iteration).front());
  }
  return any;
}

} // namespace

void distribute(Lowering& lowering, tile::ParallelOp loop) {
  Builder builder = builderAt(loop);
  const tile::Layout& layout = loop.getLayoutAttr().getValue();
  int64_t largestFragment = 0;
  bool writesFragments = false;
  for (const tile::Access& access : tile::accessesWithin(loop))
    if (Place(access.buffer).space() == tile::Space::Fragment) {
      largestFragment = std::max(largestFragment, Place(access.buffer).layout().registerCount());
      writesFragments |= access.writes();
    }
  const Value primary = lowering.isPrimary(builder, layout);
  if (writesFragments && layout.hasReplicas())
    leaveEffectsTo(loop, primary);

  const int64_t run = settleRun(loop);
  const SmallVector<VectorAccess> vectors = findVectorAccesses(loop, run);
  const int64_t length = std::max<int64_t>(spanOf(vectors), run % 2 == 0 && computesInPairs(loop) ? 2 : 1);
  const int64_t runs = layout.registerCount() / length;
  explainAccesses(loop, vectors, run);
  explainPairs(loop, run);
  if (llvm::any_of(vectors, std::mem_fn(&VectorAccess::isChecked)))
    revealThreadRange(lowering.kernel);

  const Unroll unroll{largestFragment > 0 ? largestFragment <= kMaxElementsInRegisters
                                          : runs <= kMaxUnrolledRuns};
  when(builder, writesFragments ? hasWork(lowering, builder, loop) : primary, [&] {
    if (storesIntoSameBanks(loop, vectors))
      return storeAcrossBanks(lowering, builder, loop);
    if (const int64_t count = batchOf(loop, vectors, runs, unroll); count > 1)
      return buildBatches(lowering, builder, loop, vectors, count, unroll);
    lowering.forEachRun(builder, layout, loop.getExtents(), length, unroll,
                        [&](ValueRange first) { buildRun(lowering, builder, loop, vectors, length, first); });
  });
  loop.erase();
}

} // namespace tlc::lower
