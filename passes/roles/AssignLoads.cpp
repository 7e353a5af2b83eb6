#include "passes/roles/AssignLoads.h"

#include "passes/analysis/BulkCopy.h"
#include "passes/analysis/Conflicts.h"
#include "passes/analysis/ProgramSlice.h"
#include "passes/analysis/Registers.h"
#include "passes/gemm/GemmTiling.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace tlc {
namespace {

SmallVector<TileLoad> loadsOf(const StagedBuffer& staged) {
  SmallVector<TileLoad> loads;
  for (const Fill& fill : staged.fills)
    llvm::append_range(loads, fill.loads);
  return loads;
}

/// The outermost op around `op`, up to the kernel, that passes the test together with all those within it.
Operation* outermost(Operation* op, function_ref<bool(Operation*)> test) {
  while (!isa<tile::KernelOp>(op) && test(op->getParentOp()))
    op = op->getParentOp();
  return op;
}

/// What it takes for the producer to fill one buffer.
struct Needs {
  std::string obstacle;
  SmallVector<Value> rings; ///< The buffers of those that it reads.
  SmallVector<std::pair<Operation*, bool>> loans;
};

class Assigner {
public:
  Assigner(tile::KernelOp kernel, const Target& target)
      : kernel_(kernel), staging_(kernel), noProducer_(obstacleToProducer(kernel, target)) {}

  Assignment run() {
    for (const StagedBuffer& staged : staging_.all())
      if (accepts(staged, noProducer_.empty() ? obstacleToFilling(staged) : noProducer_))
        chosen_.push_back(staged);
    // What is dropped may have been another's table, which must then be lent.
    for (size_t before = SIZE_MAX; std::exchange(before, chosen_.size()) != chosen_.size();)
      chosen_ = llvm::filter_to_vector(
          chosen_, [&](const StagedBuffer& staged) { return accepts(staged, needsOf(staged).obstacle); });
    if (llvm::none_of(chosen_, [&](const StagedBuffer& staged) { return callsForProducer(staged); })) {
      for (const StagedBuffer& staged : chosen_)
        accepts(staged, obstacleToTma(staged.fills.front().last()));
      return {};
    }

    Assignment assignment;
    DenseSet<Value> tables;
    for (const StagedBuffer& staged : chosen_)
      if (!isTicket(staged))
        tables.insert_range(needsOf(staged).rings);
    for (StagedBuffer staged : chosen_) {
      if (isTicket(staged) && !tables.contains(staged.buffer))
        continue;
      if (tables.contains(staged.buffer) && slotsOf(staged) > 0 && !isTicket(staged))
        emitRemark(staged.fills.front().last().location())
            << "the producer waits until this tile has landed, since later loads depend on it";
      assignment.buffers.push_back(staged);
      for (auto [statement, byTma] : needsOf(staged).loans)
        assignment.loans[statement] |= byTma;
    }
    return assignment;
  }

private:
  static bool isTicket(const StagedBuffer& staged) { return staged.fills.front().last().isTicket(); }

  static bool accepts(const StagedBuffer& staged, const std::string& obstacle) {
    if (!obstacle.empty() && slotsOf(staged) > 0 && !isTicket(staged))
      emitRemark(staged.fills.front().last().location()) << "loads without TMA: " << obstacle;
    return obstacle.empty();
  }

  /// Loads outside pipelines use a producer that is there anyway. So does cp.async, unless its barrier and
  /// wait would stall asynchronous products.
  bool callsForProducer(const StagedBuffer& staged) const {
    return slotsOf(staged) > 0 && !isTicket(staged) &&
           (obstacleToTma(staged.fills.front().last()).empty() || holds(kernel_, isAsynchronousProduct));
  }

  std::string obstacleToFilling(const StagedBuffer& staged) const {
    for (const Fill& fill : staged.fills)
      for (const TileLoad& load : fill.loads) {
        if (load.isTicket() != isTicket(staged) || (load.isTicket() && !mayDrawEarly(load)))
          return "an atomic writes it";
        if (load.isTicket())
          continue;
        Facts facts;
        if (std::string why = obstacleToTma(load);
            !why.empty() &&
            (slotsOf(staged) < 2 || Place(load.source).windows() || !load.obstacleToAsyncCopy(facts).empty()))
          return why;
        // Only the wait before the first reader keeps a later write behind the load.
        for (const tile::Access& write : staging_.writesTo(load.source))
          if (Operation* op = load.op->getBlock()->findAncestorOpInBlock(*write.op);
              op && load.op->isBeforeInBlock(op) && op->isBeforeInBlock(fill.firstReader))
            return "`" + Place(load.source).name().str() + "` may be written" + onLineOf(write.op) +
                   ", before the tile is first used";
      }
    return "";
  }

  /// Nothing may tell that the atomic ran before the statements above it.
  bool mayDrawEarly(const TileLoad& ticket) const {
    return llvm::all_of(tile::accessesWithin(kernel_), [&](const tile::Access& access) {
      if (!Place(access.buffer).tensor() || (access.writes() && ticket.op->isAncestor(access.op)))
        return !mayOverlap(tile::rootOf(access.buffer));
      return tile::rootOf(access.buffer) != tile::rootOf(ticket.source) && !synchronizes(access.op) &&
             (access.writes() || staging_.isReadOnly(access.buffer));
    });
  }

  Needs needsOf(const StagedBuffer& staged) const {
    Needs needs;
    ProgramSlice slice(kernel_);
    for (const TileLoad& load : loadsOf(staged)) {
      llvm::SetVector<Value> inputs;
      getUsedValuesDefinedAbove(load.op->getRegions(), inputs);
      slice.add(load.op->getNumRegions() > 0 ? ValueRange(inputs.getArrayRef()) : load.op->getOperands());
      slice.addControlOf(load.op);
      load.op->walk([&](tile::LoadOp read) {
        if (read != load.element)
          addRead(read, needs);
      });
      if (!load.isTicket())
        addSource(load, needs);
      if (llvm::is_contained(llvm::make_first_range(needs.loans), load.op))
        needs.obstacle = "it would not run ahead";
    }
    for (Operation* op : slice.statements())
      if (auto read = dyn_cast<tile::LoadOp>(op))
        addRead(read, needs);
      else if (!canBeRepeated(op))
        needs.obstacle = dependsOn(op);
    if (needs.obstacle.empty() && slotsOf(staged) == 0 && !needs.loans.empty())
      needs.obstacle = "it would not run ahead";
    return needs;
  }

  static bool canBeRepeated(Operation* op) {
    if (auto store = dyn_cast<tile::StoreOp>(op))
      return Place(store.getBuffer()).space() == tile::Space::Local;
    return isa<scf::SCFDialect>(op->getDialect()) || isa<tile::AllocOp>(op) ||
           (isArithmetic(op) && !isa<tile::ThreadIdOp>(op));
  }

  static std::string dependsOn(Operation* op) {
    return "its place, or whether it runs, depends on what the kernel computes" + onLineOf(op);
  }

  void addSource(const TileLoad& load, Needs& needs) const {
    if (!staging_.writeBefore(load, kernel_))
      return;
    if (Operation* loop = pipelineAround(load.op); loop && staging_.writeBefore(load, loop))
      needs.obstacle = staging_.obstacleToReadingAhead(load, loop);
    needs.loans.emplace_back(
        outermost(load.op, [&](Operation* scope) { return !staging_.writeBefore(load, scope); }),
        obstacleToTma(load).empty());
  }

  void addRead(tile::LoadOp read, Needs& needs) const {
    const Place place(read.getBuffer());
    if (place.space() == tile::Space::Local || staging_.isReadOnly(place.root))
      return;
    if (llvm::any_of(chosen_, [&](const StagedBuffer& staged) { return staged.buffer == place.alloc(); }))
      return needs.rings.push_back(place.root);
    // The producer may be ahead of the consumers or behind them, so writes in either order count.
    const tile::Access access = tile::accessesWithin(read).front();
    Conflicts conflicts(staging_.threads());
    const SmallVector<tile::Access> writes = staging_.writesTo(place.root);
    Operation* loan = outermost(read, [&](Operation* scope) {
      return llvm::none_of(writes, [&](const tile::Access& write) {
        return conflicts.mayFollow(write, access, scope) || conflicts.mayFollow(access, write, scope);
      });
    });
    if (!place.isMemory() || pipelineAround(loan) || staging_.threads().divergenceAround(loan))
      needs.obstacle = dependsOn(read);
    else if (loan != kernel_)
      needs.loans.emplace_back(loan, false);
  }

  tile::KernelOp kernel_;
  StagedBuffers staging_;
  std::string noProducer_;
  SmallVector<StagedBuffer> chosen_;
};

} // namespace

Assignment assignLoads(tile::KernelOp kernel, const Target& target) { return Assigner(kernel, target).run(); }

std::string obstacleToTma(const TileLoad& load) {
  Facts facts;
  auto copy = dyn_cast<tile::CopyOp>(load.op);
  return copy ? BulkCopy(copy).obstacle(facts) : "it gathers its elements";
}

int64_t slotsOf(const StagedBuffer& staged) {
  int64_t slots = 0;
  for (const Fill& fill : staged.fills)
    slots = std::max(slots, stagesOf(pipelineAround(fill.last().op)));
  return slots;
}

} // namespace tlc
