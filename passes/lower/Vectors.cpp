// Neighbouring iterations of a loop, with one access to memory for them all.
#include "passes/analysis/Place.h"
#include "passes/lower/Lowering.h"
#include "passes/lower/Pairs.h"
#include "passes/support/PackedFloats.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc::lower {
namespace {

/// How many of its buffer's own elements a vector holds.
int64_t unitsOf(const VectorAccess& vector) {
  return vector.first().fieldBits > 0 ? vector.width * vector.first().fieldBits / 8 : vector.width;
}

/// The ops that convert a packed element to a float, if that is all that becomes of it.
SmallVector<Operation*> floatConversionOf(Operation* op) {
  auto load = dyn_cast<tile::LoadOp>(op);
  if (!load || !load.getField() || !load->hasOneUse())
    return {};
  Operation* user = *load->user_begin();
  const bool keepsSign =
      isa<arith::SIToFPOp>(user) || (isa<arith::UIToFPOp>(user) && load.getField()->isUnsignedInteger());
  SmallVector<Operation*> steps = keepsSign ? SmallVector{user} : float4ConversionOf(load);
  if (!steps.empty() && !isa<Float16Type, BFloat16Type, Float32Type>(steps.back()->getResult(0).getType()))
    steps.clear();
  return steps;
}

Type heldType(const tile::Access& access) {
  const tile::BufferType type = Place(access.buffer).buffer.getType();
  if (const SmallVector<Operation*> conversion = floatConversionOf(access.op); !conversion.empty())
    return conversion.back()->getResult(0).getType();
  return access.fieldBits > 0 ? type.getScalarType() : type.getElementType();
}

/// The same index and range, of which the vendor's optimiser knows no more. It would otherwise lift the
/// addresses of a path that is seldom taken out of loops, and keep them in registers.
Value makeOpaque(Builder& builder, Value index, Facts& facts) {
  const Fact range = facts.of(index);
  if (!range.isWithin(0, INT32_MAX))
    return index;
  const Type word = builder.getI32Type();
  const Value opaque =
      simt::OpaqueOp::create(builder, word, arith::IndexCastOp::create(builder, word, index));
  return arith::AndIOp::create(builder, arith::IndexCastOp::create(builder, builder.getIndexType(), opaque),
                               Index(builder, llvm::NextPowerOf2(range.max) - 1));
}

/// A mask that is left around nothing but arithmetic on a run's registers costs a choice for each element,
/// and the stores test it again anyway.
void dropIdleMask(scf::IfOp branch, ValueRange held) {
  const auto isIdle = [&](Operation& op) {
    return isa<simt::GetOp, simt::SetOp>(op) ? llvm::is_contained(held, op.getOperand(0)) : isArithmetic(&op);
  };
  if (branch.elseBlock() || !llvm::all_of(branch.thenBlock()->without_terminator(), isIdle))
    return;
  for (Operation& op : llvm::make_early_inc_range(branch.thenBlock()->without_terminator()))
    op.moveBefore(branch);
  branch.erase();
}

class RunBuilder {
public:
  RunBuilder(Lowering& lowering, Builder& builder, Operation* loop, ArrayRef<VectorAccess> vectors,
             int64_t length)
      : lowering_(lowering), builder_(builder), loop_(loop), body_(loop->getRegion(0).front()),
        vectors_(vectors), length_(length) {}

  void build(ValueRange first) {
    Values held;
    for (const VectorAccess& vector : vectors_) {
      held.push_back(declare(vector, 1));
      if (!vector.first().writes())
        transfer(vector, first, held.back(), Part::Whole);
    }
    load(first, held, Part::Broken);
    computeAndStore(first, held);
  }

  void build(int64_t count, Batch batch) {
    const Values arrays =
        llvm::map_to_vector(vectors_, [&](const VectorAccess& vector) { return declare(vector, count); });
    const auto heldFor = [&](Index run) {
      Values held;
      for (auto [vector, array] : llvm::zip_equal(vectors_, arrays))
        held.push_back(simt::AtOp::create(builder_, array, run * (length_ * vector.memberCount())));
      return held;
    };
    // Narrow elements are packed into words as they arrive, so nothing that follows them is in flight with
    // them.
    batch([&](Index run, ValueRange first) { load(first, heldFor(run), Part::Whole); });
    batch([&](Index run, ValueRange first) { load(first, heldFor(run), Part::Broken); });
    batch([&](Index run, ValueRange first) { computeAndStore(first, heldFor(run)); });
  }

private:
  /// The spans that move as vectors, or those that fail their test.
  enum class Part : bool { Whole, Broken };

  void load(ValueRange first, ValueRange held, Part part) {
    for (auto [vector, array] : llvm::zip_equal(vectors_, held))
      if (!vector.first().writes())
        transfer(vector, first, array, part);
  }

  Value declare(const VectorAccess& vector, int64_t runs) {
    return declareRegisters(builder_, Place(vector.first().buffer).name() + "_run",
                            runs * length_ * vector.memberCount(), heldType(vector.first()));
  }

  void computeAndStore(ValueRange first, ValueRange held) {
    if (length_ % 2 == 0 && computesInPairs(loop_)) {
      repeat(builder_, length_ / 2, Unroll::Yes, [&](Index pair) {
        const Index evenStep = pair * 2, oddStep = evenStep + 1;
        IRMapping even = iteration(first, evenStep), odd = iteration(first, oddStep);
        clonePair(builder_, body_, even, odd);
        useRegisters(even, evenStep, held);
        useRegisters(odd, oddStep, held);
      });
    } else {
      repeat(builder_, length_, Unroll::Yes, [&](Index step) {
        IRMapping mapping = iteration(first, step);
        for (Operation& op : body_.without_terminator())
          builder_.clone(op, mapping);
        useRegisters(mapping, step, held);
      });
    }
    for (auto [vector, array] : llvm::zip_equal(vectors_, held))
      if (vector.first().writes())
        for (const Part part : {Part::Whole, Part::Broken})
          transfer(vector, first, array, part);
  }

  /// Turns the vectors' members in one iteration's copy of the body into accesses to their registers.
  void useRegisters(const IRMapping& mapping, Value step, ValueRange held) {
    for (auto [vector, array] : llvm::zip_equal(vectors_, held))
      for (auto [number, member] : llvm::enumerate(vector.members)) {
        Builder here = builderAt(mapping.lookup(member.op));
        useRegister(here, member, mapping.lookup(member.op), array,
                    Index(here, step) * vector.memberCount() + number);
      }
    if (llvm::any_of(vectors_, std::mem_fn(&VectorAccess::isChecked)))
      body_.walk([&](scf::IfOp branch) {
        dropIdleMask(cast<scf::IfOp>(mapping.lookup(branch.getOperation())), held);
      });
  }

  /// Replaces `copy`, which is the member in one iteration.
  static void useRegister(Builder& builder, const tile::Access& member, Operation* copy, Value array,
                          Value position) {
    if (member.writes()) {
      simt::SetOp::create(builder, array, position, copy->getOperand(0));
    } else if (const SmallVector<Operation*> conversion = floatConversionOf(copy); !conversion.empty()) {
      conversion.back()->getResult(0).replaceAllUsesWith(getRegister(builder, array, position));
      for (Operation* step : llvm::reverse(conversion))
        step->erase();
    } else {
      copy->getResult(0).replaceAllUsesWith(getRegister(builder, array, position));
    }
    copy->erase();
  }

  IRMapping iteration(ValueRange first, Value step) {
    Values at(first);
    if (!at.empty())
      at.back() = Index(builder_, at.back()) + step;
    IRMapping mapping;
    mapping.map(body_.getArguments(), at);
    return mapping;
  }

  Value holds(const Mask& mask, const IRMapping& mapping) {
    const Value condition = recompute(builder_, loop_, mask.first, mapping).front();
    return builder_.createOrFold<arith::XOrIOp>(condition, boolean(builder_, !mask.second));
  }

  void under(ArrayRef<Mask> masks, const IRMapping& mapping, function_ref<void()> build) {
    if (masks.empty())
      return build();
    when(builder_, holds(masks.front(), mapping), [&] { under(masks.drop_front(), mapping, build); });
  }

  void transfer(const VectorAccess& vector, ValueRange first, Value array, Part part) {
    if (part == Part::Broken && !vector.isChecked)
      return;
    builder_.setLoc(vector.first().op->getLoc());
    repeat(builder_, length_ / vector.span, Unroll::Yes, [&](Index number) {
      const Index start = number * vector.span;
      const IRMapping mapping = iteration(first, start);
      const auto place = [&] { return recompute(builder_, loop_, vector.first().indices, mapping); };
      if (!vector.isChecked)
        return under(masksOf(vector.first().op, loop_), mapping,
                     [&] { moveSpan(vector, place(), start, array); });
      const Values at = place();
      const Value whole = isWhole(vector, first, start, at);
      if (part == Part::Whole)
        when(builder_, whole, [&] { moveSpan(vector, at, start, array); });
      else
        when(builder_, builder_.createOrFold<arith::XOrIOp>(whole, boolean(builder_, true)),
             [&] { moveElements(vector, first, start, array); });
    });
    builder_.setLoc(loop_->getLoc());
  }

  void moveElements(const VectorAccess& vector, ValueRange first, Index start, Value array) {
    Values from(first);
    from.back() = makeOpaque(builder_, Index(builder_, first.back()) + start, lowering_.facts);
    repeat(builder_, vector.span, Unroll::Yes, [&](Index step) {
      const IRMapping mapping = iteration(from, step);
      for (auto [number, member] : llvm::enumerate(vector.members))
        moveElement(member, mapping, array, (start + step) * vector.memberCount() + number);
    });
  }

  /// Whether all elements of the span from `at` on are wanted, contiguous, inside and aligned.
  Value isWhole(const VectorAccess& vector, ValueRange first, Index start, const Values& at) {
    const IRMapping mapping = iteration(first, start);
    Value whole = boolean(builder_, true);
    const auto require = [&](Value condition) { whole = both(builder_, whole, condition); };
    for (const tile::Access& member : vector.members)
      for (const Mask& mask : masksOf(member.op, loop_))
        require(holds(mask, mapping));
    const Values bounds = llvm::map_to_vector<6>(vector.bounds, std::mem_fn(&RunBound::value));
    const Values atStart = recompute(builder_, loop_, bounds, mapping);
    const Values atEnd = recompute(builder_, loop_, bounds, iteration(first, start + (vector.span - 1)));
    for (auto [bound, early, late] : llvm::zip_equal(vector.bounds, atStart, atEnd))
      require(passes(bound.test, {builder_, early}, {builder_, late}, vector.span));
    const Place place(vector.first().buffer);
    if (!place.tensor()) // A shared vector's alignment is proved, and it has no bounds to test.
      return whole;
    Values end = at;
    end.back() = Index(builder_, at.back()) + (vector.span * vector.memberCount() - 1);
    require(lowering_.isInside(builder_, place, at));
    require(lowering_.isInside(builder_, place, end));
    Index offset(builder_, 0);
    for (auto [index, stride] : llvm::zip_equal(at, place.strides(builder_)))
      offset = offset + Index(builder_, index) * stride;
    require(Index(builder_, tile::ModOp::create(builder_, offset, Index(builder_, vector.width))).equals(0));
    return whole;
  }

  Value passes(RunBound::Test test, Index early, Index late, int64_t span) {
    if (test == RunBound::KeepsSign) {
      const Index differing = early ^ late;
      return differing >= zeroOf(builder_, Value(early).getType());
    }
    return (test == RunBound::CountsUp ? early + (span - 1) : early).equals(late);
  }

  void moveElement(const tile::Access& member, const IRMapping& mapping, Value array, Value position) {
    under(masksOf(member.op, loop_), mapping, [&] {
      const Values at = recompute(builder_, loop_, member.indices, mapping);
      Operation* copy = builder_.clone(*member.op);
      copy->setOperands(copy->getNumOperands() - at.size(), at.size(), at);
      if (member.writes()) {
        Builder here = builderAt(copy);
        copy->setOperand(0, getRegister(here, array, position));
      } else {
        simt::SetOp::create(builder_, array, position, copy->getResult(0));
      }
    });
  }

  /// Moves the vectors of the iterations from `start` on, whose first element is `at`.
  void moveSpan(const VectorAccess& vector, const Values& at, Index start, Value array) {
    repeat(builder_, vector.span * vector.memberCount() / vector.width, Unroll::Yes, [&](Index part) {
      Values from = at;
      from.back() = Index(builder_, at.back()) + part * vector.width;
      const Value registers =
          simt::AtOp::create(builder_, array, start * vector.memberCount() + part * vector.width);
      if (vector.first().fieldBits > 0)
        movePacked(vector, from, registers);
      else
        move(vector, from, registers);
    });
  }

  void movePacked(const VectorAccess& vector, Values at, Value registers) {
    const tile::Access& access = vector.first();
    const Type byte = Place(access.buffer).elementType();
    const Value bytes = declareRegisters(builder_, "bytes", unitsOf(vector), byte);
    at.back() = arith::FloorDivSIOp::create(builder_, at.back(), Index(builder_, 8 / access.fieldBits));
    if (access.writes())
      simt::PackOp::create(builder_, access.fieldBits, vector.width, bytes, registers);
    if (const Index first(builder_, 0); unitsOf(vector) > 1)
      move({{access}, unitsOf(vector)}, at, bytes);
    else if (access.writes())
      storeFrom(builder_, byte, getRegister(builder_, bytes, first), access.buffer, at);
    else
      simt::SetOp::create(builder_, bytes, first, loadAs(builder_, byte, access.buffer, at));
    if (!floatConversionOf(access.op).empty() && !float4ConversionOf(access.op).empty())
      simt::UnpackFloat4Op::create(builder_, vector.width, registers, bytes);
    else if (auto load = dyn_cast<tile::LoadOp>(access.op))
      simt::UnpackOp::create(builder_, access.fieldBits, !load.getField()->isUnsignedInteger(), vector.width,
                             registers, bytes);
  }

  void move(const VectorAccess& vector, ValueRange at, Value registers) {
    const Place place(vector.first().buffer);
    if (place.space() == tile::Space::Shared) {
      const Value offset = Lowering::sharedOffset(builder_, place, at);
      if (vector.first().writes())
        simt::StoreSharedVectorOp::create(builder_, vector.width, offset, registers);
      else
        simt::LoadSharedVectorOp::create(builder_, vector.width, registers, offset);
      return;
    }
    const Value inside = vector.isChecked ? boolean(builder_, true) : lowering_.isInside(builder_, place, at);
    if (!vector.first().writes() && !matchPattern(inside, m_One()))
      repeat(builder_, vector.width, Unroll::Yes, [&](Index step) {
        simt::SetOp::create(builder_, registers, step,
                            zeroOf(builder_, place.buffer.getType().getScalarType()));
      });
    when(builder_, inside, [&] {
      const Value address = lowering_.globalAddress(builder_, place, at);
      if (vector.width == 1)
        simt::SetOp::create(
            builder_, registers, Index(builder_, 0),
            simt::LoadGlobalOp::create(builder_, place.buffer.getType().getScalarType(), address));
      else if (vector.first().effect == tile::Effect::Atomic)
        simt::AddGlobalVectorOp::create(builder_, vector.width, address, registers);
      else if (vector.first().writes())
        simt::StoreGlobalVectorOp::create(builder_, vector.width, address, registers);
      else
        simt::LoadGlobalVectorOp::create(builder_, vector.width, registers, address);
    });
  }

  Lowering& lowering_;
  Builder& builder_;
  Operation* loop_;
  Block& body_;
  ArrayRef<VectorAccess> vectors_;
  int64_t length_;
};

/// Anything else, such as a barrier, might not let accesses move past it.
bool holdsOnlyElementAccesses(scf::ForOp loop) {
  return !loop.getBody()
              ->walk([](Operation* op) {
                const bool isPlain =
                    isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp, scf::IfOp>(op) || isArithmetic(op);
                return isPlain ? WalkResult::advance() : WalkResult::interrupt();
              })
              .wasInterrupted();
}

} // namespace

void buildRuns(Lowering& lowering, Builder& builder, Operation* loop, ArrayRef<VectorAccess> vectors,
               int64_t length, int64_t count, Batch batch) {
  RunBuilder(lowering, builder, loop, vectors, length).build(count, batch);
}

void buildRun(Lowering& lowering, Builder& builder, Operation* loop, ArrayRef<VectorAccess> vectors,
              int64_t length, ValueRange first) {
  RunBuilder(lowering, builder, loop, vectors, length).build(first);
}

int64_t spanOf(ArrayRef<VectorAccess> vectors) {
  int64_t span = 1;
  for (const VectorAccess& vector : vectors)
    span = std::max(span, vector.span);
  return span;
}

void explain(const VectorAccess& vector, StringRef obstacle) {
  const tile::Access& access = vector.first();
  const Place place(access.buffer);
  const bool adds = access.effect == tile::Effect::Atomic && vector.width > 1;
  const StringRef verb = adds ? "adds to `" : access.writes() ? "writes `" : "reads `";
  if (access.fieldBits > 0 && vector.width == 1) {
    emitRemark(access.op->getLoc()) << verb << place.name() << "` one packed element at a time"
                                    << (access.writes() ? ", by atomics" : "");
  } else if (place.tensor()) {
    InFlightDiagnostic remark = emitRemark(access.op->getLoc());
    const int64_t bytes = unitsOf(vector) * place.elementBytes();
    remark << verb << place.name() << "` " << bytes << (bytes == 1 ? " byte" : " bytes") << " at a time";
    if (!obstacle.empty())
      remark << ": " << obstacle;
    else if (vector.isChecked)
      remark << ", wherever a run is whole and aligned";
  }
}

void widen(Lowering& lowering, scf::ForOp loop) {
  const int64_t count = getConstantIntValue(loop.getUpperBound()).value_or(0);
  if (!loop->hasAttr(tile::kUnrollAttribute) || count < 2 || !isZeroInteger(loop.getLowerBound()) ||
      !isOneInteger(loop.getStep()) || !holdsOnlyElementAccesses(loop))
    return;
  const SmallVector<VectorAccess> vectors = findVectorAccesses(loop, count);
  if (vectors.empty())
    return;
  for (const VectorAccess& vector : vectors)
    if (vector.width > 1)
      explain(vector);
  const int64_t length = spanOf(vectors);
  Builder builder = builderAt(loop);
  repeat(builder, count / length, Unroll::Yes,
         [&](Index run) { buildRun(lowering, builder, loop, vectors, length, Value(run * length)); });
  loop.erase();
}

Values recompute(Builder& builder, Operation* loop, ValueRange values, IRMapping mapping) {
  for (Operation* op : computationOf(values, loop))
    builder.clone(*op, mapping);
  return llvm::map_to_vector(values, [&](Value value) { return mapping.lookupOrDefault(value); });
}

} // namespace tlc::lower
