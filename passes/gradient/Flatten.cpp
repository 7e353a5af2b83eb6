// Makes parallel loops flat. A branch becomes selects and guarded accesses. A serial loop moves outside, with
// flat loops before it, in it and after it, and what lives from one to the next is held in a fragment.
#include "dialects/tile/Scalars.h"
#include "passes/analysis/LinearForm.h"
#include "passes/gradient/Normalize.h"
#include "passes/support/Windows.h"
#include "passes/transfer/ExpandCopies.h"

using namespace mlir;

namespace tlc::gradient {
namespace {

constexpr int64_t kMostUnrolled = 4;

/// One store after the branch shows that the element's old value is not needed. Its select uses values from
/// within the arms, which only a loop that is about to be flattened may do.
void mergeStores(scf::IfOp branch) {
  if (!branch.elseBlock())
    return;
  const auto lastStore = [](Block* arm, Value buffer) -> tile::StoreOp {
    for (Operation& op : llvm::reverse(*arm))
      if (llvm::any_of(tile::accessesWithin(&op), [&](const tile::Access& access) {
            return tile::rootOf(access.buffer) == tile::rootOf(buffer);
          }))
        return dyn_cast<tile::StoreOp>(op);
    return {};
  };
  for (tile::StoreOp first : llvm::to_vector(branch.thenBlock()->getOps<tile::StoreOp>())) {
    tile::StoreOp second = lastStore(branch.elseBlock(), first.getBuffer());
    if (lastStore(branch.thenBlock(), first.getBuffer()) != first || !second ||
        second.getBuffer() != first.getBuffer() || !areEqual(first.getIndices(), second.getIndices()))
      continue;
    Builder builder = builderAfter(branch);
    const Value value =
        arith::SelectOp::create(builder, branch.getCondition(), first.getValue(), second.getValue());
    tile::StoreOp::create(builder, value, first.getBuffer(), first.getIndices());
    first.erase();
    second.erase();
  }
}

bool areApart(ValueRange first, ValueRange second) {
  return llvm::any_of(llvm::zip_equal(first, second), [](auto pair) {
    LinearForm difference(std::get<0>(pair));
    difference.add(std::get<1>(pair), -1);
    return difference.terms.empty() && difference.constant != 0;
  });
}

/// The buffers that the loop writes, and in which its iterations do not each keep to an element of their own.
/// There an access that a branch would have skipped could race.
Roots contestedIn(tile::ParallelOp loop) {
  Roots contested = writesOf(loop);
  const AccessesByRoot accesses = accessesByRoot(loop);
  contested.remove_if([&](Value root) {
    const SmallVector<tile::Access> own = accesses.lookup(root);
    return llvm::all_of(own, [&](const tile::Access& access) {
      return isa<tile::LoadOp, tile::StoreOp>(access.op) &&
             spansBuffer(loop, access.buffer, access.indices) &&
             areEqual(access.indices, own.front().indices);
    });
  });
  return contested;
}

class Flattening {
public:
  Flattening(tile::ParallelOp loop, const Roots& changing)
      : old_(loop), changing_(changing), contested_(contestedIn(loop)), outer_(builderAt(loop)),
        inner_(builderAt(loop)) {
    declarations_ = Value(Index(outer_, 0)).getDefiningOp();
  }

  void emit(Block& block) {
    for (Operation* op : statementsOf(block)) {
      inner_.setLoc(op->getLoc());
      if (auto branch = dyn_cast<scf::IfOp>(op))
        emitBranch(branch);
      else if (auto loop = dyn_cast<scf::ForOp>(op))
        emitLoop(loop);
      else if (auto loop = dyn_cast<scf::WhileOp>(op))
        emitLoop(loop);
      else if (auto alloc = dyn_cast<tile::AllocOp>(op))
        locals_[alloc] = {
            declare(alloc.getType().getElementType(), alloc.getName(), alloc.getType().getShape()),
            conditions_.size()};
      else if (auto load = dyn_cast<tile::LoadOp>(op))
        emitLoad(load);
      else if (auto store = dyn_cast<tile::StoreOp>(op))
        emitStore(store);
      else if (!isMemoryEffectFree(op))
        emitOther(op);
    }
  }

private:
  using Lazy = std::function<Value()>;
  struct Element {
    Value buffer;
    Values indices;
  };
  struct Stored {
    Element element;
    Operation* op;
    Value value; ///< Null if a later load cannot use it.
  };

  /// With a place for each iteration.
  Value declare(Type type, const Twine& name, ArrayRef<int64_t> shape = {}) {
    Builder builder = builderAt(declarations_);
    SmallVector<int64_t> extents(old_.getExtents());
    llvm::append_range(extents, shape);
    return allocate(builder, tile::Space::Fragment, extents, type.isIndex() ? builder.getI64Type() : type,
                    name);
  }

  ValueRange open() {
    if (!open_) {
      open_ = tile::ParallelOp::create(outer_, old_.getExtents());
      inner_.setInsertionPointToEnd(open_.getBody());
      here_.map(old_.getBody()->getArguments(), open_.getBody()->getArguments());
    }
    return open_.getBody()->getArguments();
  }

  void close() {
    open_ = {};
    here_.clear();
    stored_.clear();
  }

  /// An old value in the open loop. Arithmetic is built where it is needed.
  Value get(Value old) {
    open();
    if (!isInside(old_, old) || here_.contains(old))
      return here_.lookupOrDefault(old);
    const Value value = build(old);
    here_.map(old, value);
    return value;
  }

  Value build(Value old) {
    if (const auto found = lazy_.find(old); found != lazy_.end())
      return Lazy(found->second)();
    if (uniform_.contains(old))
      return uniform_.lookup(old);
    if (auto branch = old.getDefiningOp<scf::IfOp>()) {
      const unsigned number = cast<OpResult>(old).getResultNumber();
      const Value test = get(branch.getCondition()), first = get(branch.thenYield().getOperand(number));
      const Value second = get(branch.elseYield().getOperand(number));
      return arith::SelectOp::create(inner_, test, first, second);
    }
    if (locals_.contains(tile::rootOf(old)))
      refuse(old.getLoc(),
             "a local buffer within T.Parallel has a gradient only where it is indexed; use its elements");
    return cloneHere(old.getDefiningOp())->getResult(cast<OpResult>(old).getResultNumber());
  }

  Operation* cloneHere(Operation* op) {
    for (const Value input : inputsOf(op))
      get(input);
    open();
    return inner_.clone(*op, here_);
  }

  /// The value cannot be computed again, so a later loop gets it through a fragment.
  void define(Value old, Value value) {
    here_.map(old, value);
    lazy_[old] = [this, value, loop = open_, fragment = std::make_shared<Value>()]() mutable {
      if (!*fragment) {
        *fragment = declare(value.getType(), "held");
        Builder end = builderAtEnd(*loop.getBody(), value.getLoc());
        storeFrom(end, value.getType(), value, *fragment, loop.getBody()->getArguments());
      }
      return loadAs(inner_, value.getType(), *fragment, open());
    };
  }

  /// What holds where the present statement runs, from the branch at this depth on.
  Value predicate(size_t depth = 0) {
    open();
    Value all = boolean(inner_, true);
    for (const Lazy& condition : SmallVector<Lazy>(llvm::drop_begin(conditions_, depth)))
      all = both(inner_, condition(), all);
    return all;
  }

  Element elementOf(Value buffer, ValueRange indices) {
    Element element =
        locals_.contains(buffer) ? Element{locals_[buffer].first, Values(open())} : Element{get(buffer), {}};
    for (const Value index : indices)
      element.indices.push_back(get(index));
    return element;
  }

  bool isInBounds(const Element& element) {
    const Place place(element.buffer);
    if (place.tensor()) // Other tensors may have unwritten parts.
      return place.tensor().getKind() == tile::TensorKind::Argument && !changing_.contains(place.root);
    Facts facts;
    return areInBounds(element.buffer, element.indices, facts);
  }

  /// The last store of the open loop that may have written the element.
  Stored* lastStoreTo(const Element& element) {
    for (Stored& stored : llvm::reverse(stored_))
      if (tile::rootOf(stored.element.buffer) == tile::rootOf(element.buffer) &&
          (stored.element.buffer != element.buffer || !areApart(stored.element.indices, element.indices)))
        return &stored;
    return nullptr;
  }

  static bool gives(const Stored& stored, const Element& element) {
    return stored.value && stored.element.buffer == element.buffer &&
           areEqual(stored.element.indices, element.indices);
  }

  Value read(Value buffer, ValueRange indices) {
    Element element = elementOf(buffer, indices);
    if (const Stored* stored = lastStoreTo(element)) {
      if (gives(*stored, element))
        return stored->value;
      close();
      element = elementOf(buffer, indices);
    }
    const Value test = isInBounds(element) && !contested_.contains(tile::rootOf(buffer))
                           ? boolean(inner_, true)
                           : predicate();
    return orZero(inner_, test, cast<tile::BufferType>(buffer.getType()).getScalarType(),
                  [&] { return tile::LoadOp::create(inner_, element.buffer, element.indices); });
  }

  void emitLoad(tile::LoadOp load) {
    const bool standsAlone = changing_.contains(tile::rootOf(load.getBuffer()));
    if (standsAlone)
      close();
    const Value value = read(load.getBuffer(), load.getIndices());
    define(load, value);
    if (standsAlone)
      close();
  }

  void emitStore(tile::StoreOp store) {
    const size_t depth = locals_.lookup(store.getBuffer()).second;
    Element element = elementOf(store.getBuffer(), store.getIndices());
    const bool isOwn = locals_.contains(store.getBuffer())
                           ? isInBounds(element)
                           : !contested_.contains(tile::rootOf(store.getBuffer()));
    if (!isOwn && !conditions_.empty()) {
      const Value value = get(store.getValue());
      when(inner_, predicate(), [&] {
        stored_.push_back(
            {element, tile::StoreOp::create(inner_, value, element.buffer, element.indices), {}});
      });
      return;
    }
    const Value kept = depth < conditions_.size() ? read(store.getBuffer(), store.getIndices()) : Value();
    element = elementOf(store.getBuffer(), store.getIndices());
    Value value = get(store.getValue());
    if (kept)
      value = arith::SelectOp::create(inner_, predicate(depth), value, kept);
    if (Stored* earlier = lastStoreTo(element); earlier && gives(*earlier, element)) {
      earlier->op->erase();
      stored_.erase(earlier);
    }
    // A tensor drops a store beyond its edge, and a narrow type rounds it.
    const bool isExact = !isGlobal(element.buffer) && !tile::isPacked(Place(element.buffer).elementType());
    stored_.push_back({element, tile::StoreOp::create(inner_, value, element.buffer, element.indices),
                       isExact ? value : Value()});
  }

  void emitOther(Operation* op) {
    if (isa<tile::CustomGradientOp>(op) && readsOf(op).empty())
      return;
    const bool standsAlone = !readsOf(op).empty();
    if (standsAlone)
      close();
    for (const Value input : inputsOf(op))
      get(input);
    const Value test = predicate();
    Value result;
    if (isa<tile::CustomGradientOp>(op))
      result = cloneHere(op)->getResult(0);
    else if (!op->use_empty())
      result = orZero(inner_, test, op->getResult(0).getType(), [&] { return cloneHere(op)->getResult(0); });
    else
      when(inner_, test, [&] { cloneHere(op); });
    if (auto atomic = dyn_cast<tile::AtomicOp>(op))
      stored_.push_back({elementOf(atomic.getBuffer(), atomic.getIndices()), nullptr, {}});
    if (!op->use_empty())
      define(op->getResult(0), result);
    if (standsAlone)
      close();
  }

  void emitUnder(const Lazy& condition, Block& block) {
    conditions_.push_back(condition);
    emit(block);
    conditions_.pop_back();
  }

  void emitBranch(scf::IfOp branch) {
    const Value test = branch.getCondition();
    emitUnder([=, this] { return get(test); }, *branch.thenBlock());
    if (branch.elseBlock())
      emitUnder(
          [=, this]() -> Value {
            const Value holds = get(test);
            return arith::XOrIOp::create(inner_, holds, boolean(inner_, true));
          },
          *branch.elseBlock());
  }

  bool isUniform(ValueRange values) {
    const auto isKnown = [&](Value value) {
      return !isa<BlockArgument>(value) || !isInside(old_, value) || uniform_.contains(value);
    };
    return llvm::all_of(values, isKnown) && llvm::all_of(chainOf(values, old_), [&](Operation* op) {
             return isArithmetic(op) && llvm::all_of(op->getOperands(), isKnown);
           });
  }

  /// The greatest of the iterations' values, for the block. It closes the loop.
  Value greatest(Value value, Value fragment) {
    storeFrom(inner_, value.getType(), value, fragment, open());
    close();
    for (size_t dimension = old_.getExtents().size(); dimension-- > 0;)
      fragment = reduceAway(outer_, tile::Reduction::Max, fragment, dimension);
    return loadAs(outer_, value.getType(), fragment, {});
  }

  void emitLoop(scf::ForOp loop) {
    const Value index = loop.getInductionVar();
    if (isUniform(loop->getOperands())) {
      close();
      IRMapping mapping = uniform_;
      const Values bounds = recompute(outer_, loop->getOperands(), old_, mapping);
      return within(scf::ForOp::create(outer_, bounds[0], bounds[1], bounds[2]), [&](Value outerIndex) {
        uniform_.map(index, outerIndex);
        emit(*loop.getBody());
      });
    }
    const Value first = get(loop.getLowerBound()), end = get(loop.getUpperBound()),
                step = get(loop.getStep());
    const Value trips = arith::CeilDivSIOp::create(inner_, Index(inner_, end) - first, step);
    const Value test = predicate(), none = Index(inner_, 0);
    const Value most =
        greatest(arith::SelectOp::create(inner_, test, trips, none), declare(trips.getType(), "trips"));
    const Value zero = Index(outer_, 0), one = Index(outer_, 1);
    within(scf::ForOp::create(outer_, zero, most, one), [&](Value trip) {
      lazy_[index] = [=, this]() mutable -> Value {
        const Value from = get(loop.getLowerBound());
        return Index(inner_, get(loop.getStep())) * trip + from;
      };
      emitUnder(
          [=, this]() mutable {
            const Value at = get(index);
            return Index(inner_, at) < get(loop.getUpperBound());
          },
          *loop.getBody());
    });
  }

  void within(scf::ForOp loop, function_ref<void(Value)> build) {
    outer_.setInsertionPointToStart(loop.getBody());
    build(loop.getInductionVar());
    close();
    outer_.setInsertionPointAfter(loop);
  }

  /// The block goes on while any iteration does. The test writes nothing, so it may be made twice.
  void emitLoop(scf::WhileOp loop) {
    const Type word = outer_.getI32Type();
    const Value going = declare(word, "going");
    Builder declaring = builderAt(declarations_);
    const Value any = allocate(declaring, tile::Space::Local, {}, word, "any");
    const auto test = [&] {
      emit(*loop.getBeforeBody());
      const Value holds = get(loop.getConditionOp().getCondition());
      const Value most =
          greatest(arith::ExtUIOp::create(inner_, word, both(inner_, holds, predicate())), going);
      tile::StoreOp::create(outer_, most, any, ValueRange());
    };
    test();
    auto outer = scf::WhileOp::create(outer_, TypeRange(), ValueRange());
    outer_.createBlock(&outer.getBefore());
    const Value flag = tile::LoadOp::create(outer_, any, ValueRange());
    scf::ConditionOp::create(outer_, arith::TruncIOp::create(outer_, outer_.getI1Type(), flag), ValueRange());
    outer_.createBlock(&outer.getAfter());
    outer_.setInsertionPoint(scf::YieldOp::create(outer_));
    conditions_.emplace_back([=, this] { return loadAs(inner_, inner_.getI1Type(), going, open()); });
    emit(*loop.getAfterBody());
    close();
    test();
    conditions_.pop_back();
    outer_.setInsertionPointAfter(outer);
  }

  tile::ParallelOp old_, open_;
  const Roots& changing_;
  Roots contested_;
  Builder outer_, inner_;
  Operation* declarations_;
  IRMapping here_;    ///< To values of the open loop.
  IRMapping uniform_; ///< From the indices of serial loops to those of the block's.
  DenseMap<Value, Lazy> lazy_;
  DenseMap<Value, std::pair<Value, size_t>>
      locals_; ///< Each one's fragment, and the depth of its declaration.
  SmallVector<Lazy> conditions_;
  SmallVector<Stored> stored_;
};

} // namespace

void flatten(tile::ParallelOp loop, const Roots& changing) {
  loop.walk([](Operation* op) {
    if (isa<tile::CopyOp, tile::FillOp>(op))
      expandSerially(op);
  });
  loop.walk(loadFromImage);
  loop.walk([](scf::ForOp inner) { unrollIfShort(inner, kMostUnrolled); });
  loop.walk([](scf::IfOp branch) {
    if (!branch->getParentOfType<tile::CustomGradientOp>())
      mergeStores(branch);
  });
  Flattening(loop, changing).emit(*loop.getBody());
  loop->dropAllReferences();
  loop.erase();
}

} // namespace tlc::gradient
