// Labels each statement of a pipelined loop with its stage and its place in the steady loop. Loads run as far
// ahead as their buffers allow, and the search orders the rest. `expand-stages` then does as the labels say.
#include "passes/Passes.h"
#include "passes/analysis/Liveness.h"
#include "passes/analysis/Registers.h"
#include "passes/analysis/StagedBuffers.h"
#include "passes/schedule/Labels.h"
#include "passes/schedule/Predictions.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

/// A scalar that is loaded early takes a register or two more while it is on its way, and a producer has few.
constexpr size_t kMostEarlyScalars = 8;

bool isAsyncLoad(Operation* op) {
  auto copy = dyn_cast<tile::CopyOp>(op);
  auto gather = dyn_cast<tile::ParallelOp>(op);
  return copy ? copy.getKind() == tile::CopyKind::Async : gather && gather.getAsyncWidth();
}

class LoopScheduler {
public:
  LoopScheduler(scf::ForOp loop, const Target& target) : loop_(loop), target_(target) {
    for (const auto& [root, accesses] : accessesByRoot(loop))
      if (Operation* alloc = root.getDefiningOp();
          alloc->hasAttr(label::kPrefetched) && accesses.size() == 2 &&
          alloc->getBlock() == loop->getBlock() && standsAlone(statementOf(accesses[0].op)))
        prefetches_[statementOf(accesses[1].op)].push_back(statementOf(accesses[0].op));
    DenseSet<Operation*> prefetched;
    for (const auto& [reader, loads] : prefetches_)
      prefetched.insert_range(loads);
    for (Operation& op : loop.getBody()->without_terminator())
      if (isAsyncLoad(&op))
        asyncLoads_.push_back(&op);
      else if (!canBeRepeated(&op) && !prefetched.contains(&op))
        statements_.push_back(&op);
  }

  void keepOrder() { label(statements_, {}, /*isChanged=*/false); }

  void schedule(const DenseSet<Value>& live, int64_t registers, std::mt19937_64* random) {
    std::optional<LoopGraph> graph = LoopGraph::of(loop_, statements_, live, target_);
    if (!graph) {
      emitRemark(loop_.getLoc()) << "keeps its order: it has more than " << kMostNodes
                                 << " statements, or too many buffers";
      return keepOrder();
    }
    // Peeling doubles the code of inner loops. A slot of cp.async is refilled at the top of the next
    // iteration, and a carried product must keep its one loop.
    const bool mayPeel = asyncLoads_.empty() && !holds(loop_, [&](Operation* op) {
                           auto gemm = dyn_cast<tile::GemmOp>(op);
                           return gemm ? gemm.getCarried() : op != loop_ && stagesOf(op) > 0;
                         });
    Choice choice;
    if (random) {
      choice.schedule = drawSchedule(*graph, mayPeel, *random);
      choice.prediction = replay(*graph, choice.schedule);
    } else {
      choice = findSchedule(*graph, registers, mayPeel);
    }
    choice.prediction.cycles = std::max(choice.prediction.cycles, asyncLoadCycles());
    explainSchedule(loop_, *graph, choice, registers, mayPeel);

    const Schedule& schedule = choice.schedule;
    for (auto [index, buffer] : llvm::enumerate(graph->buffers))
      if (schedule.versions[index])
        versioned_.push_back(buffer.root);
    DenseSet<Operation*> late;
    for (auto [index, statement] : llvm::enumerate(statements_))
      if (schedule.late[index])
        late.insert(statement);
    label(llvm::map_to_vector(schedule.order, [&](int node) { return statements_[node]; }), late,
          schedule.late.any() || schedule.versions.any() || !llvm::is_sorted(schedule.order));
  }

private:
  Operation* statementOf(Operation* op) { return loop_.getBody()->findAncestorOpInBlock(*op); }

  /// Whether a load needs nothing that the iteration leaves on the chip, such as a converted layout.
  bool standsAlone(Operation* load) {
    return llvm::all_of(tile::accessesWithin(load), [&](const tile::Access& access) {
      return access.writes() || Place(access.buffer).tensor() || isConstant(access.buffer);
    });
  }

  /// Arithmetic, allocations, and loads of what the loop leaves alone.
  bool canBeRepeated(Operation* op) {
    if (auto load = dyn_cast<tile::LoadOp>(op))
      return isConstant(load.getBuffer());
    return isa<tile::AllocOp>(op) || isArithmetic(op);
  }

  bool isConstant(Value buffer) {
    if (!staging_)
      staging_.emplace(loop_->getParentOfType<tile::KernelOp>());
    return staging_->isConstantIn(buffer, loop_);
  }

  Values asyncBuffers() const {
    llvm::SetVector<Value> buffers;
    for (Operation* load : asyncLoads_)
      buffers.insert(tile::rootOf(tile::accessesWithin(load).back().buffer));
    return {buffers.begin(), buffers.end()};
  }

  double asyncLoadCycles() {
    double cycles = 0;
    for (const Value buffer : asyncBuffers())
      cycles += cyclesToLoad(buffer, target_);
    return cycles == 0 ? 0
                       : std::max(cycles, (cycles + target_.rates.globalLatency) /
                                              static_cast<double>(stagesOf(loop_) - 1));
  }

  void add(Operation* op, int64_t stage) { order_.emplace_back(op, stage); }

  /// One barrier publishes this iteration's slots, and frees those that the last iteration read. A group is
  /// committed even past the end of the loop, so that the wait's count is always right.
  void addAsyncLoads() {
    const int64_t stages = stagesOf(loop_);
    Builder builder = Builder::atBlockBegin(loop_.getLoc(), loop_.getBody());
    add(tile::WaitOp::create(builder, tile::Queue::AsyncCopy, stages - 2, asyncBuffers()), 0);
    add(tile::BarrierOp::create(builder), 0);
    for (Operation* load : asyncLoads_)
      add(load, 1 - stages);
    add(tile::CommitOp::create(builder), 1 - stages);
  }

  /// An element of a tensor is loaded an iteration before its first use. Outside the tensor it is 0, so that
  /// needs no test for the end of the loop.
  void addEarlyScalars() {
    const Uniformity iterations = Uniformity::onValues(loop_, loop_.getInductionVar());
    const DenseMap<Operation*, int64_t> stages(order_.begin(), order_.end());
    DenseMap<Operation*, int64_t> neededAt; // The earliest stage that uses the result.
    size_t count = 0;
    for (Operation& op : llvm::reverse(loop_.getBody()->without_terminator())) {
      const auto found = stages.find(&op);
      if (found == stages.end() && !neededAt.contains(&op))
        continue;
      int64_t stage = found != stages.end() ? found->second : neededAt[&op];
      if (auto load = dyn_cast<tile::LoadOp>(op); load && found == stages.end() &&
                                                  Place(load.getBuffer()).tensor() &&
                                                  iterations.anyVaries(load.getIndices()) &&
                                                  count < kMostEarlyScalars && dependsOnlyOnTensors(load)) {
        order_.insert(order_.begin(), {load, --stage});
        ++count;
        emitRemark(load.getLoc()) << "reads `" << Place(load.getBuffer()).name() << "` one iteration ahead";
      }
      for (const Value input : inputsOf(&op))
        if (Operation* source = input.getDefiningOp()) {
          int64_t& needed = neededAt.try_emplace(source, stage).first->second;
          needed = std::min(needed, stage);
        }
    }
  }

  bool dependsOnlyOnTensors(tile::LoadOp load) {
    return llvm::all_of(computationOf(load->getOperands(), loop_), [&](Operation* op) {
      auto inner = dyn_cast<tile::LoadOp>(op);
      return canBeRepeated(op) && (!inner || Place(inner.getBuffer()).tensor());
    });
  }

  void label(ArrayRef<Operation*> order, const DenseSet<Operation*>& late, bool isChanged) {
    if (!asyncLoads_.empty())
      addAsyncLoads();
    for (Operation* op : order) {
      add(op, late.contains(op) ? 1 : 0);
      for (Operation* load : prefetches_.lookup(op))
        add(load, late.contains(op) ? 0 : -1);
    }
    if (stagesOf(loop_) > 1)
      addEarlyScalars();
    if (!isChanged && order_.size() == order.size())
      return;
    OpBuilder builder(loop_);
    for (auto [position, entry] : llvm::enumerate(order_)) {
      entry.first->setAttr(label::kOrder, builder.getI64IntegerAttr(static_cast<int64_t>(position)));
      entry.first->setAttr(label::kStage, builder.getI64IntegerAttr(entry.second));
    }
    // Another loop may use the same fragment without versions.
    for (const Value fragment : versioned_) {
      Operation* own = OpBuilder::atBlockBegin(loop_.getBody()).clone(*fragment.getDefiningOp());
      own->setAttr(label::kVersioned, builder.getUnitAttr());
      redirect(loop_, fragment, own->getResult(0));
    }
  }

  scf::ForOp loop_;
  const Target& target_;
  std::optional<StagedBuffers> staging_;
  SmallVector<Operation*> statements_, asyncLoads_;
  DenseMap<Operation*, SmallVector<Operation*, 1>>
      prefetches_; ///< For each reader, the loads that may follow it.
  Values versioned_;
  SmallVector<std::pair<Operation*, int64_t>> order_; ///< Each with its stage.
};

} // namespace

LogicalResult scheduleLoops(tile::KernelOp kernel, const PassContext& context) {
  SmallVector<scf::ForOp> loops;
  kernel.walk([&](scf::ForOp loop) {
    if (stagesOf(loop) > 0 && !loop->getParentOfType<tile::ParallelOp>())
      loops.push_back(loop);
  });
  const auto roles = llvm::to_vector(kernel.getOps<tile::RoleOp>());
  Operation* users = roles.empty() ? kernel.getOperation() : roles.front();
  if (!loops.empty()) {
    auto live = liveAroundLoops(users);
    const int64_t registers = fragmentLimit(kernel, context.target);
    std::mt19937_64 random(context.options.scheduleSeed);
    for (const scf::ForOp loop : loops)
      if (LoopScheduler scheduler(loop, context.target); users->isAncestor(loop))
        scheduler.schedule(live[loop], registers, context.options.scheduleSeed != 0 ? &random : nullptr);
      else
        scheduler.keepOrder();
    kernel->setAttr(label::kCycles, OpBuilder(kernel).getF64FloatAttr(predictCycles(users, context.target)));
  }
  return success();
}

} // namespace tlc
