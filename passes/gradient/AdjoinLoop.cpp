// The adjoint of a flat loop. Each iteration reads the cotangents of its stores, repeats its arithmetic, goes
// back through it, and adds to the adjoints of what it loaded. Iterations that loaded the same element sum
// their terms first.
#include "dialects/tile/Partials.h"
#include "dialects/tile/Scalars.h"
#include "passes/gradient/Adjoints.h"
#include "passes/gradient/Footprints.h"

using namespace mlir;

namespace tlc::gradient {
namespace {

/// The op itself, or the access that it guards.
Operation* unguarded(Operation* op) {
  if (!isa<scf::IfOp>(op))
    return op;
  Operation* inner = op;
  op->walk([&](tile::AccessInterface access) { inner = access; });
  return inner;
}

Value isInBounds(Builder& builder, Value buffer, ValueRange indices) {
  Facts facts;
  Value holds = boolean(builder, true);
  for (auto [index, size] : llvm::zip_equal(indices, Place(buffer).shape()))
    if (!isGlobal(buffer) && !facts.of(index).isWithin(0, size - 1)) {
      const Value isNatural = Index(builder, index) >= 0;
      holds = both(builder, holds, both(builder, isNatural, Index(builder, index) < size));
    }
  return holds;
}

class LoopAdjoint {
public:
  LoopAdjoint(tile::ParallelOp loop, Adjoints& adjoints)
      : loop_(loop), adjoints_(adjoints), before_(builderAt(loop)),
        inside_(builderAtEnd(*loop.getBody(), loop.getLoc())), after_(builderAfter(loop)) {}

  void run() {
    const Ops ops = statementsOf(*loop_.getBody());
    for (Operation* op : llvm::reverse(ops))
      if (!writesOf(op).empty())
        takeCotangent(op);
    for (Operation* op : llvm::reverse(ops))
      if (const Value cotangent = op->getNumResults() == 1 ? cotangents_.lookup(op->getResult(0)) : Value())
        passBack(unguarded(op), cotangent);
    SmallVector<Term> later;
    for (const Term& term : terms_)
      isDirect(term) ? addDirectly(term) : later.push_back(term);
    for (const Term& term : later)
      addAfterwards(term);
    for (Operation* op : ops)
      if (op->use_empty() && !writesOf(op).empty())
        op->erase();
  }

private:
  /// What goes to the adjoint of one element, or comes from it.
  struct Term {
    Value buffer;
    Values indices;
    Value value;

    bool isAt(const Term& other) const { return buffer == other.buffer && areEqual(indices, other.indices); }
  };

  Value widen(Value value, Type type) {
    return tile::convertScalar(inside_, inside_.getLoc(), value, value.getType(), type);
  }

  void give(Value value, Value cotangent) {
    if (!adjoints_.activity.isActive(value) || !isa<FloatType>(value.getType()))
      return;
    cotangent = widen(cotangent, adjointTypeOf(value.getType()));
    Value& sum = cotangents_[value];
    sum = sum ? arith::AddFOp::create(inside_, sum, cotangent) : cotangent;
  }

  void takeCotangent(Operation* statement) {
    Operation* op = unguarded(statement);
    if (llvm::all_of(writesOf(op), [&](Value root) { return adjoints_.isZero(root); }))
      return;
    inside_.setLoc(op->getLoc());
    auto atomic = dyn_cast<tile::AtomicOp>(op);
    if (!isa<tile::StoreOp>(op) && !(atomic && atomic.getKind() == tile::AtomicKind::Add))
      refuse(op->getLoc(),
             atomic ? "only T.atomic_add has a gradient; give other atomics T.stop_gradient of their value"
                    : "C has no gradient; call it in a helper with T.custom_gradient");
    const tile::Access access = tile::accessesWithin(op).front();
    const Value adjoint = adjoints_.of(inside_, access.buffer);
    const Type type = Place(adjoint).elementType();
    const bool kills = !atomic && op == statement && spansBuffer(loop_, access.buffer, access.indices);
    const bool clears = !atomic && !kills && (!isGlobal(adjoint) || adjoints_.isOverwritten(access.buffer));
    Value test = boolean(inside_, true);
    if (auto branch = dyn_cast<scf::IfOp>(statement))
      test = op->getBlock() == branch.thenBlock()
                 ? Value(branch.getCondition())
                 : arith::XOrIOp::create(inside_, branch.getCondition(), test);
    const Value cotangent = orZero(inside_, test, type, [&]() -> Value {
      // Of all that store to one element, only one may have its cotangent.
      if (clears && (isGlobal(adjoint) || !isInjective(loop_, access.indices)))
        return tile::AtomicOp::create(inside_, tile::AtomicKind::Exchange, tile::MemoryOrder::Relaxed,
                                      zeroOf(inside_, type), adjoint, access.indices);
      const Value loaded = tile::LoadOp::create(inside_, adjoint, access.indices);
      if (clears)
        tile::StoreOp::create(inside_, zeroOf(inside_, type), adjoint, access.indices);
      return loaded;
    });
    if (kills)
      adjoints_.setZero(access.buffer);
    taken_.push_back({access.buffer, access.indices, kills ? cotangent : Value()});
    give(op->getOperand(0), cotangent);
  }

  /// Where the cotangent is 0, so is the result, even if the op gave infinity or NaN there: that is the case
  /// in the arm that a select drops, and in the rows that a tile has past its tensor's edge.
  Value unlessZero(Value cotangent, Value term) {
    const Value isZero = arith::CmpFOp::create(inside_, arith::CmpFPredicate::OEQ, cotangent,
                                               zeroOf(inside_, cotangent.getType()));
    return arith::SelectOp::create(inside_, isZero, zeroOf(inside_, term.getType()), term);
  }

  void passBack(Operation* op, Value cotangent) {
    inside_.setLoc(op->getLoc());
    const auto isActive = [&](Value value) { return adjoints_.activity.isActive(value); };
    if (auto load = dyn_cast<tile::LoadOp>(op))
      return collect(load, cotangent);
    if (auto rule = dyn_cast<tile::CustomGradientOp>(op))
      return followRule(rule, cotangent);
    if (auto select = dyn_cast<arith::SelectOp>(op)) {
      const Value zero = zeroOf(inside_, cotangent.getType());
      give(select.getTrueValue(), arith::SelectOp::create(inside_, select.getCondition(), cotangent, zero));
      return give(select.getFalseValue(),
                  arith::SelectOp::create(inside_, select.getCondition(), zero, cotangent));
    }
    if (isa<arith::ExtFOp, arith::TruncFOp>(op))
      return give(op->getOperand(0), cotangent);
    if (tile::isStep(op) || isa<arith::SIToFPOp, arith::UIToFPOp>(op)) {
      emitWarning(op->getLoc())
          << "no gradient passes through this whole number; to say so, write T.stop_gradient(x), or to "
             "let it through, x + T.stop_gradient(rounded - x)";
      return;
    }
    if (!isMemoryEffectFree(op) || !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<FloatType>))
      refuse(op->getLoc(),
             Twine(isa<tile::CallOp>(op)     ? "C has"
                   : isa<tile::AtomicOp>(op) ? "the result of an atomic has"
                                             : "bits have") +
                 " no gradient; put this in a helper with T.custom_gradient, or give it T.stop_gradient(x)");
    const Type type = cotangent.getType();
    const Values operands =
        llvm::map_to_vector(op->getOperands(), [&](Value operand) { return widen(operand, type); });
    for (OpOperand& operand : op->getOpOperands()) {
      if (!isActive(operand.get()))
        continue;
      const Value partial =
          tile::partialOf(inside_, op, operand.getOperandNumber(), operands, widen(op->getResult(0), type));
      if (!partial)
        refuse(op->getLoc(),
               op->getName().stripDialect() + " has no gradient; put it in a helper with T.custom_gradient");
      const Value term = inside_.createOrFold<arith::MulFOp>(cotangent, partial);
      APFloat constant(0.0);
      give(operand.get(), matchPattern(partial, m_ConstantFloat(&constant)) && constant.isFinite()
                              ? term
                              : unlessZero(cotangent, term));
    }
  }

  void followRule(tile::CustomGradientOp rule, Value cotangent) {
    for (auto [input, gradient] : llvm::zip_equal(rule.getInputs(), applyRule(inside_, rule, cotangent))) {
      if (!isa<tile::BufferType>(input.getType()))
        give(input, unlessZero(cotangent, gradient));
      else if (adjoints_.has(input))
        refuse(rule.getLoc(),
               "a helper with a rule that takes a tile must return a tile; give its number one element");
    }
  }

  void collect(tile::LoadOp load, Value cotangent) {
    if (!adjoints_.has(load.getBuffer()))
      refuse(load.getLoc(), "this reads the bits of `" + Place(load.getBuffer()).name() +
                                "` as a float, and bits have no gradient; convert with T.cast");
    const Term term{load.getBuffer(), load.getIndices(), cotangent};
    auto* same = llvm::find_if(terms_, [&](const Term& other) { return other.isAt(term); });
    if (same == terms_.end())
      terms_.push_back(term);
    else
      same->value = arith::AddFOp::create(inside_, same->value, cotangent);
  }

  /// The dimensions along which all iterations have the same element.
  SmallVector<size_t> ignoredBy(const Term& term) {
    Values place(term.indices);
    place.push_back(term.buffer);
    return llvm::filter_to_vector(llvm::seq(loop_.getExtents().size()), [&](size_t dimension) {
      return loop_.getExtents()[dimension] > 1 &&
             !dependsOn(place, loop_.getBody()->getArgument(dimension), loop_);
    });
  }

  /// Whether no other iteration touches this element of the adjoint.
  bool isDirect(const Term& term) {
    if (isGlobal(term.buffer))
      return ignoredBy(term).empty();
    return isInjective(loop_, term.indices) &&
           llvm::all_of(llvm::concat<const Term>(terms_, taken_), [&](const Term& other) {
             return adjoints_.originOf(other.buffer) != adjoints_.originOf(term.buffer) ||
                    (Place(other.buffer).isEntire() == Place(term.buffer).isEntire() &&
                     (Place(term.buffer).isEntire() || other.buffer == term.buffer) &&
                     areEqual(other.indices, term.indices));
           });
  }

  void add(Builder& inside, Builder& before, tile::ParallelOp loop, const Term& term) {
    const bool assigns = adjoints_.isZero(term.buffer) && spansBuffer(loop, term.buffer, term.indices);
    assigns ? adjoints_.setWritten(term.buffer) : adjoints_.materialize(before, term.buffer);
    const Value adjoint = adjoints_.of(inside, term.buffer);
    when(inside, isInBounds(inside, term.buffer, term.indices), [&] {
      if (isGlobal(adjoint) || !isInjective(loop, term.indices)) {
        tile::AtomicOp::create(inside, tile::AtomicKind::Add, tile::MemoryOrder::Relaxed, term.value, adjoint,
                               term.indices);
        return;
      }
      const Value sum =
          assigns ? term.value
                  : arith::AddFOp::create(inside, tile::LoadOp::create(inside, adjoint, term.indices),
                                          term.value);
      tile::StoreOp::create(inside, sum, adjoint, term.indices);
    });
  }

  void addDirectly(const Term& term) {
    // In `x[i] += y[i]`, the adjoint of x stays as it is.
    if (adjoints_.isZero(term.buffer) && llvm::any_of(taken_, [&](const Term& taken) {
          return taken.value == term.value &&
                 adjoints_.originOf(taken.buffer) == adjoints_.originOf(term.buffer);
        }))
      return adjoints_.setWritten(term.buffer);
    add(inside_, before_, loop_, term);
  }

  void addAfterwards(const Term& term) {
    const Type type = term.value.getType();
    Value sums = allocateFragment(before_, loop_.getExtents(), type, "d_" + Place(term.buffer).name());
    storeFrom(inside_, type, term.value, sums, loop_.getBody()->getArguments());
    Values kept(loop_.getBody()->getArguments());
    for (const size_t dimension : llvm::reverse(ignoredBy(term))) {
      sums = reduceAway(after_, tile::Reduction::Sum, sums, dimension);
      kept.erase(kept.begin() + dimension);
    }
    auto loop = forEach(after_, Place(sums).shape(), [](ValueRange) {});
    Builder inside = builderAtEnd(*loop.getBody(), loop.getLoc()), before = builderAt(loop);
    const ValueRange at = loop.getBody()->getArguments().take_front(kept.size());
    IRMapping mapping;
    mapping.map(kept, at);
    const Value buffer = recompute(inside, term.buffer, loop_, mapping).front();
    const Values indices = recompute(inside, term.indices, loop_, mapping);
    add(inside, before, loop, {buffer, indices, loadAs(inside, type, sums, at)});
  }

  tile::ParallelOp loop_;
  Adjoints& adjoints_;
  Builder before_, inside_, after_;
  DenseMap<Value, Value> cotangents_;
  SmallVector<Term> taken_, terms_;
};

} // namespace

void adjoinLoop(tile::ParallelOp loop, Adjoints& adjoints) { LoopAdjoint(loop, adjoints).run(); }

} // namespace tlc::gradient
