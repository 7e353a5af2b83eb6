// Builds each labelled loop's prologue, steady loop and epilogue, for any number of iterations. In step t, a
// statement of stage s runs for iteration t - s. With a load at stage -1 and a product at stage 1:
//
//     load 0
//     load 1; work 0
//     for t from 1:  load t + 1; product t - 1; work t
//     product of the last
//
// What runs early is predicated, and so is a late release. Anything else that runs late is peeled, since
// ptxas serialises products in branches. Versions of shared memory are slots, and those of fragments come
// from unrolling.
#include "passes/Passes.h"
#include "passes/analysis/StagedBuffers.h"
#include "passes/gemm/GemmTiling.h"
#include "passes/schedule/Labels.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

#include <map>

using namespace mlir;

namespace tlc {
namespace {

bool isLabelled(Operation* op) { return op->hasAttr(label::kOrder); }
int64_t stageOf(Operation* op) { return op->getAttrOfType<IntegerAttr>(label::kStage).getInt(); }

struct Step {
  Value position; ///< The loop's variable in the iteration that stage 0 runs.
  Value number;   ///< Of that iteration, from 0.
  int64_t firstStage = INT64_MIN, lastStage = INT64_MAX;
  int64_t parity = 0; ///< Of that number, where fragments have versions.
  bool isSteady = false;
};

class Expander {
public:
  explicit Expander(scf::ForOp loop)
      : loop_(loop), builder_(builderAt(loop)), lower_(builder_, loop.getLowerBound()),
        upper_(builder_, loop.getUpperBound()), stride_(builder_, loop.getStep()),
        statements_(llvm::filter_to_vector(llvm::make_pointer_range(*loop.getBody()), isLabelled)) {
    llvm::sort(statements_, [](Operation* a, Operation* b) {
      return a->getAttrOfType<IntegerAttr>(label::kOrder).getInt() <
             b->getAttrOfType<IntegerAttr>(label::kOrder).getInt();
    });
    prepareBuffers();
    for (Operation* statement : statements_) {
      DenseSet<Operation*> seen;
      prepareVariables(statement, stageOf(statement), seen);
    }
    isPeeled_ = !versions_.empty() || llvm::any_of(statements_, [](Operation* op) {
      return stageOf(op) > 0 && !isa<tile::ReleaseOp>(op);
    });
    // The assembler weaves a carried product into the loads only if no branch parts them.
    repeatsLastLoads_ =
        llvm::any_of(loop.getOps<tile::GemmOp>(), std::mem_fn(&tile::GemmOp::getCarried)) &&
        llvm::none_of(statements_, [](Operation* op) { return stageOf(op) < 0 && readsWrittenTensor(op); });
  }

  void expand() {
    int64_t first = 0;
    for (Operation* statement : statements_)
      first = std::min(first, stageOf(statement));
    for (int64_t number = first; number < 0; ++number)
      emit({stride_ * number + lower_, Index(builder_, number), INT64_MIN, number});
    if (isPeeled_)
      when(builder_, lower_ < upper_, [&] { emitPeeled(); });
    else
      emitPredicated();
    if (repeatsLastLoads_ && !slotted_.empty())
      tile::WaitOp::create(builder_, tile::Queue::AsyncCopy, 0, slotted_.getArrayRef());
    loop_.erase();
  }

private:
  static bool readsWrittenTensor(Operation* op) {
    return llvm::any_of(tile::accessesWithin(op), [](const tile::Access& access) {
      const Place place(access.buffer);
      return place.tensor() && (place.tensor().getWritten() || mayOverlap(place.root));
    });
  }

  /// What is used in several stages, or by a product that may outlive its step, is allocated before the loop.
  void prepareBuffers() {
    DenseMap<Value, int64_t> stages;
    for (Operation* statement : statements_)
      for (const tile::Access& access : tile::accessesWithin(statement)) {
        const Place place(access.buffer);
        Operation* alloc = place.root.getDefiningOp();
        if (stageOf(statement) < 0 && access.writes() && place.space() == tile::Space::Shared)
          slotted_.insert(place.root);
        if (alloc->getParentOp() == loop_ &&
            (stages.try_emplace(place.root, stageOf(statement)).first->second != stageOf(statement) ||
             isAsynchronousProduct(statement) || alloc->hasAttr(label::kVersioned)))
          alloc->moveBefore(loop_);
        else
          continue;
        if (alloc->removeAttr(label::kVersioned))
          versions_[place.root] = builder_.clone(*alloc)->getResult(0);
      }
  }

  /// A result that a later stage uses passes through one variable for each step in between.
  void prepareVariables(Operation* op, int64_t stage, DenseSet<Operation*>& seen) {
    for (const Value input : inputsOf(op)) {
      Operation* source = input.getDefiningOp();
      if (!source || source->getParentOp() != loop_)
        continue;
      if (!isLabelled(source)) {
        if (seen.insert(source).second)
          prepareVariables(source, stage, seen);
        continue;
      }
      while (std::cmp_less(variables_.lookup(input).size(), stage - stageOf(source))) {
        tile::AllocOp variable = allocate(builder_, tile::Space::Local, {}, input.getType(), "carried");
        if (const Fact fact = Facts().of(input); input.getType().isIntOrIndex())
          variable.setHolds(ArrayRef{fact.min, fact.max, fact.divisor});
        tile::StoreOp::create(builder_, zeroOf(builder_, input.getType()), variable, ValueRange());
        variables_[input].push_back(variable);
      }
    }
  }

  void emitLoop(Value from, Value to, int64_t unrolled) {
    auto steady = scf::ForOp::create(builder_, from, to, stride_ * unrolled);
    steady->setDiscardableAttrs(loop_->getDiscardableAttrDictionary());
    steady.getInductionVar().setLoc(loop_.getInductionVar().getLoc());
    builder_.setInsertionPoint(steady.getBody()->getTerminator());
    for (const int64_t turn : llvm::seq(unrolled)) {
      const Index position = stride_ * turn + steady.getInductionVar();
      emit({.position = position,
            .number = (position - lower_) / stride_,
            .parity = 1 + turn,
            .isSteady = true});
    }
    builder_.setInsertionPointAfter(steady);
  }

  void emitPredicated() {
    emitLoop(lower_, upper_, 1);
    if (llvm::any_of(statements_, [](Operation* op) { return stageOf(op) > 0; }))
      when(builder_, lower_ < upper_, [&] { emit({upper_, nullptr, 1}); });
  }

  void emitPeeled() {
    emit({lower_, Index(builder_, 0), INT64_MIN, 0});
    const Index last = (upper_ - lower_ - 1) / stride_;
    const auto stepAt = [&](Index number, int64_t firstStage, int64_t parity) {
      emit({number * stride_ + lower_, number, firstStage, INT64_MAX, parity});
    };
    if (versions_.empty()) {
      emitLoop(lower_ + stride_, upper_, 1);
      return stepAt(last + 1, 1, 0);
    }
    emitLoop(lower_ + stride_, upper_ - stride_, 2);
    auto isOdd = scf::IfOp::create(builder_, (last % 2).equals(1), /*withElseRegion=*/true);
    builder_.setInsertionPointToStart(isOdd.thenBlock());
    stepAt(last, INT64_MIN, 1);
    stepAt(last + 1, 1, 0);
    builder_.setInsertionPointToStart(isOdd.elseBlock());
    stepAt(last + 1, 1, 1);
    builder_.setInsertionPointAfter(isOdd);
  }

  void emit(const Step& step) {
    std::map<int64_t, IRMapping> iterations; // One for each stage.
    DenseSet<Value> waitedFor;
    ArrayRef<Operation*> left = statements_;
    while (!left.empty()) {
      const int64_t stage = stageOf(left.front());
      const ArrayRef<Operation*> run = left.take_while([&](Operation* op) {
        return stageOf(op) == stage && isPredicated(op, step) == isPredicated(left.front(), step);
      });
      left = left.drop_front(run.size());
      if (stage < step.firstStage || stage > step.lastStage)
        continue;
      IRMapping& shared = iterations[stage];
      if (!shared.contains(loop_.getInductionVar()))
        shared.map(loop_.getInductionVar(), positionOf(step, stage));
      const auto emitRun = [&](IRMapping& mapping) {
        for (Operation* statement : run) {
          Operation* clone = emitStatement(statement, step, mapping);
          if (auto wait = dyn_cast<tile::ConsumeOp>(clone); wait && stage == 0)
            waitedFor.insert(wait.getRing());
          if (auto release = dyn_cast<tile::ReleaseOp>(clone);
              release && stage > 0 && waitedFor.contains(release.getRing()))
            release->setAttr(label::kKeepsLatest, builder_.getUnitAttr());
        }
      };
      if (!isPredicated(run.front(), step)) {
        emitRun(shared);
        continue;
      }
      IRMapping own = shared; // What is computed in the branch is not known after it.
      when(builder_,
           stage < 0 ? Index(builder_, own.lookup(loop_.getInductionVar())) < upper_ : lower_ < step.position,
           [&] { emitRun(own); });
    }
    for (const auto& [result, variables] : variables_) {
      for (size_t next = variables.size(); next-- > 1;)
        tile::StoreOp::create(builder_, tile::LoadOp::create(builder_, variables[next - 1], ValueRange()),
                              variables[next], ValueRange());
      if (const Value value = iterations[stageOf(result.getDefiningOp())].lookupOrNull(result))
        tile::StoreOp::create(builder_, value, variables.front(), ValueRange());
    }
  }

  Value positionOf(const Step& step, int64_t stage) {
    const Index position = stride_ * -stage + step.position;
    if (stage >= 0 || !repeatsLastLoads_ || !step.isSteady)
      return position;
    return (Index(builder_, step.number) - stage).min((upper_ - lower_ - 1).max(0) / stride_) * stride_ +
           lower_;
  }

  bool isPredicated(Operation* statement, const Step& step) const {
    if (stageOf(statement) > 0)
      return !isPeeled_ && step.isSteady;
    return stageOf(statement) < 0 && !isa<tile::LoadOp, tile::CommitOp>(statement) &&
           !(repeatsLastLoads_ && step.isSteady);
  }

  Operation* emitStatement(Operation* statement, const Step& step, IRMapping& mapping) {
    const int64_t stage = stageOf(statement);
    for (const Value input : inputsOf(statement))
      supply(input, stage, mapping);
    Operation* clone = builder_.clone(*statement, mapping);
    clone->removeAttr(label::kOrder);
    clone->removeAttr(label::kStage);
    for (const auto& [root, accesses] : accessesByRoot(clone)) {
      Builder before = builderAt(clone);
      if (slotted_.contains(root) && !isa<tile::WaitOp>(clone))
        redirect(clone, root,
                 tile::SlotOp::create(before, root, (Index(before, step.number) - stage) % stagesOf(loop_)));
      else if (const Value odd = versions_.lookup(root); odd && (step.parity - stage) % 2 != 0)
        redirect(clone, root, odd);
    }
    return clone;
  }

  /// Makes a value of the body available to a statement of that stage.
  void supply(Value value, int64_t stage, IRMapping& mapping) {
    Operation* source = value.getDefiningOp();
    if (!source || source->getParentOp() != loop_ || mapping.contains(value))
      return;
    if (!isLabelled(source)) {
      for (const Value operand : source->getOperands())
        supply(operand, stage, mapping);
      builder_.clone(*source, mapping);
      return;
    }
    Value carried =
        tile::LoadOp::create(builder_, variables_[value][stage - stageOf(source) - 1], ValueRange());
    if (auto wait =
            dyn_cast<tile::ConsumeOp>(source)) // The remainder changes nothing, but bounds the offsets.
      carried =
          Index(builder_, carried) % wait.getRing().getDefiningOp<tile::RingOp>().getSlotsAttr().getInt();
    mapping.map(value, carried);
  }

  scf::ForOp loop_;
  Builder builder_;
  Index lower_, upper_, stride_;
  SmallVector<Operation*> statements_; ///< In the order of the steady loop.
  llvm::SetVector<Value> slotted_;
  DenseMap<Value, Value> versions_; ///< For odd iterations.
  llvm::MapVector<Value, Values> variables_;
  bool isPeeled_ = false;
  bool repeatsLastLoads_ = false;
};

/// Outer loops first, since an inner loop's prologue would stand in theirs without labels.
void expandWithin(Operation* scope) {
  for (Region& region : scope->getRegions())
    for (Block& block : region) {
      for (scf::ForOp loop : llvm::to_vector(block.getOps<scf::ForOp>()))
        if (llvm::any_of(llvm::make_pointer_range(*loop.getBody()), isLabelled))
          Expander(loop).expand();
      for (Operation& op : block)
        expandWithin(&op);
    }
}

} // namespace

LogicalResult expandStages(tile::KernelOp kernel, const PassContext& /*context*/) {
  expandWithin(kernel);
  return success();
}

} // namespace tlc
