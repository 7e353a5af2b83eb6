// The thread's place in layouts, and the kernel's arguments.
#include "passes/lower/Lowering.h"

#include "dialects/tile/Scalars.h"

using namespace mlir;

namespace tlc::lower {

Lowering::Lowering(simt::KernelOp kernel, const Target& target)
    : kernel(kernel), target(target), prologue(Builder::atBlockBegin(kernel.getLoc(), kernel.getBody())) {
  const Value thread = named(simt::ThreadIdOp::create(prologue, prologue.getI32Type()), "thread");
  thread_ = arith::IndexCastOp::create(prologue, prologue.getIndexType(), thread);
  const Value block = named(simt::BlockIdOp::create(prologue, prologue.getI32Type()), "block");
  block_ = arith::IndexCastOp::create(prologue, prologue.getIndexType(), block);
  prologue.setInsertionPoint(Value(Index(prologue, 0)).getDefiningOp()); // An anchor that nothing else moves.
}

tile::RoleOp Lowering::roleAt(Builder& builder) {
  Operation* parent = builder.getInsertionBlock()->getParentOp();
  return isa<tile::RoleOp>(parent) ? cast<tile::RoleOp>(parent) : parent->getParentOfType<tile::RoleOp>();
}

// A remainder tells the later passes the range, which a difference would not.
Value Lowering::withinTeam(Builder& builder, Value index, int64_t unit) {
  Operation* team = builder.getInsertionBlock()->getParentOp();
  team = isa<tile::GroupOp, tile::RoleOp>(team) ? team : teamAround(team);
  auto group = dyn_cast_or_null<tile::GroupOp>(team);
  auto role = dyn_cast_or_null<tile::RoleOp>(team);
  int64_t first = group ? threadsIn(group).first / unit : 0;
  for (Operation* op = role; op && isa_and_present<tile::RoleOp>(op = op->getPrevNode());)
    first += tile::threadsAround(op) / unit;
  if (first == 0 && !group)
    return index;
  Value& own = inTeam_[{team, index}];
  if (const int64_t count = tile::threadsAround(team) / unit; !own)
    own = (role ? role.getOneThread() : count <= 1)
              ? Index(prologue, 0)
              : (Index(prologue, index) + llvm::mod(-first, count)) % count;
  return own;
}

Index Lowering::thread(Builder& builder) { return {builder, withinTeam(builder, thread_, 1)}; }

Index Lowering::wave(Builder& builder) {
  if (!wave_) {
    const Value own =
        arith::IndexCastOp::create(prologue, prologue.getI32Type(), thread(prologue) / target.waveSize);
    wave_ = arith::IndexCastOp::create(prologue, prologue.getIndexType(),
                                       named(simt::UniformOp::create(prologue, own.getType(), own), "wave"));
  }
  return {builder, withinTeam(builder, wave_, target.waveSize)};
}

Index Lowering::threadDigit(Builder& builder, int64_t weight, int64_t extent) {
  const Value own = thread(builder);
  Value& digit = digits_[{own, weight, extent}];
  if (!digit)
    digit =
        named(Index(prologue, own) / weight % extent, weight * extent <= target.waveSize ? "lane" : "group");
  return {builder, digit};
}

Values Lowering::threadCoordinates(Builder& builder, ArrayRef<tile::Digit> digits, size_t rank) {
  Values coordinates(rank, Index(builder, 0));
  int64_t weight = 1;
  for (const tile::Digit& digit : digits) {
    if (!digit.isReplicated())
      coordinates[digit.dimension] =
          threadDigit(builder, weight, digit.extent) * digit.stride + coordinates[digit.dimension];
    weight *= digit.extent;
  }
  return coordinates;
}

Value Lowering::isPrimary(Builder& builder, const tile::Layout& layout) {
  Value primary = boolean(builder, true);
  int64_t weight = 1;
  for (const tile::Digit& digit : layout.threads) {
    if (digit.isReplicated())
      primary = both(builder, primary, threadDigit(builder, weight, digit.extent).equals(0));
    weight *= digit.extent;
  }
  return primary;
}

void Lowering::forEachRegister(Builder& builder, ArrayRef<tile::Digit> digits, ValueRange origin,
                               Unroll unroll, function_ref<void(ValueRange)> build) {
  if (digits.empty())
    return build(origin);
  const tile::Digit digit = digits.back();
  repeat(builder, digit.extent, unroll, [&](Index step) {
    Values coordinates(origin);
    coordinates[digit.dimension] = Index(builder, origin[digit.dimension]) + step * digit.stride;
    forEachRegister(builder, digits.drop_back(), coordinates, unroll, build);
  });
}

void Lowering::forEachRun(Builder& builder, const tile::Layout& layout, ArrayRef<int64_t> extents,
                          int64_t width, Unroll unroll, function_ref<void(ValueRange)> build) {
  tile::Digits digits = layout.registers;
  if (width > 1)
    digits[0] = {digits[0].extent / width, digits[0].dimension, width};
  const Values origin = threadCoordinates(builder, layout.threads, extents.size());
  forEachRegister(builder, digits, origin, unroll, [&](ValueRange at) {
    Value isWithin = boolean(builder, true);
    for (auto [dimension, extent] : llvm::enumerate(extents))
      if (layout.cover(static_cast<int>(dimension)) > extent)
        isWithin = both(builder, isWithin, Index(builder, at[dimension]) < extent);
    when(builder, isWithin, [&] { build(at); });
  });
}

Value Lowering::argumentFor(Value input, Type type) {
  Value& argument = arguments_[input];
  if (!argument) {
    kernel.getInputsMutable().append(input);
    argument = kernel.getBody()->addArgument(type, input.getLoc());
  }
  return argument;
}

Value declareRegisters(Builder& builder, const Twine& name, int64_t count, Type elementType) {
  return simt::RegistersOp::create(builder, simt::PointerType::get(builder.getContext(), elementType),
                                   name.str(), count);
}

Value getRegister(Builder& builder, Value array, Value position) {
  return simt::GetOp::create(builder,
                             tile::scalarTypeOf(cast<simt::PointerType>(array.getType()).getElementType()),
                             array, position);
}

} // namespace tlc::lower
