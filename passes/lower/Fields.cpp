// Single elements that are narrower than a byte, as accesses to the one or two bytes that they lie in.
#include "dialects/tile/Scalars.h"
#include "passes/analysis/Runs.h"
#include "passes/lower/Lowering.h"
#include "passes/support/PackedFloats.h"

using namespace mlir;

namespace tlc::lower {
namespace {

constexpr int64_t kByteValues = 256;

/// Calls `visit` with the indices of each byte that the field touches, and that byte's place value.
void forEachByte(Builder& builder, const tile::Access& access, Value shift, Value firstByte,
                 function_ref<void(ValueRange, int64_t, Value)> visit) {
  const int64_t bits = access.fieldBits;
  for (const int64_t byte : llvm::seq<int64_t>(8 % bits == 0 || access.indices.empty() ? 1 : 2)) {
    Values at(access.indices);
    if (!at.empty())
      at.back() = Index(builder, firstByte) + byte;
    visit(at, byte == 0 ? 1 : kByteValues,
          byte == 0 ? boolean(builder, true) : Index(builder, shift) >= 9 - bits);
  }
}

Value masked(Builder& builder, Value value, Value mask) {
  return arith::AndIOp::create(builder, value, mask);
}

Value loadAtomically(Lowering& lowering, Builder& builder, const Place& place, ValueRange at) {
  const Type type = place.buffer.getType().getScalarType();
  const Value unused = zeroOf(builder, type);
  if (place.space() == tile::Space::Shared)
    return simt::AtomicSharedOp::create(builder, type, "load", "relaxed", place.elementType(),
                                        Lowering::sharedOffset(builder, place, at), unused, Value());
  return orZero(builder, lowering.isInside(builder, place, at), type, [&] {
    return simt::AtomicGlobalOp::create(builder, type, "load", "relaxed",
                                        lowering.globalAddress(builder, place, at), unused, Value());
  });
}

/// While a field `isContended`, other threads may be storing to its neighbours in the same byte.
void splitField(Lowering& lowering, const tile::Access& access, bool isContended) {
  Builder builder = builderAt(access.op);
  const Type index = builder.getIndexType();
  const Type byte = Place(access.buffer).elementType();
  auto convert = [&](Value value, Type from, Type to) {
    return tile::convertScalar(builder, builder.getLoc(), value, from, to);
  };
  const Index bit =
      access.indices.empty() ? Index(builder, 0) : Index(builder, access.indices.back()) * access.fieldBits;
  const Value firstByte = arith::FloorDivSIOp::create(builder, bit, Index(builder, 8));
  const Value shift = tile::ModOp::create(builder, bit, Index(builder, 8));
  const Index ones(builder, (1 << access.fieldBits) - 1);

  if (auto load = dyn_cast<tile::LoadOp>(access.op)) {
    Index bytes(builder, 0);
    forEachByte(builder, access, shift, firstByte, [&](ValueRange at, int64_t weight, Value isTouched) {
      const Value value = orZero(builder, isTouched, load.getType(), [&] {
        return isContended ? loadAtomically(lowering, builder, Place(access.buffer), at)
                           : loadAs(builder, byte, access.buffer, at);
      });
      bytes = bytes + Index(builder, convert(value, byte, index)) * weight;
    });
    load.replaceAllUsesWith(convert(arith::ShRSIOp::create(builder, bytes, shift), index, *load.getField()));
  } else {
    // Other threads may be changing the byte's other fields, so this one changes by an atomic addition.
    const Value value =
        masked(builder, convert(cast<tile::StoreOp>(access.op).getValue(), byte, index), ones);
    const Index mask(builder, arith::ShLIOp::create(builder, ones, shift));
    const Index wanted(builder, arith::ShLIOp::create(builder, value, shift));
    forEachByte(builder, access, shift, firstByte, [&](ValueRange at, int64_t weight, Value isTouched) {
      auto add = [&](Value amount) {
        return convert(tile::AtomicOp::create(builder, tile::AtomicKind::Add, tile::MemoryOrder::Relaxed,
                                              convert(amount, index, byte), access.buffer, at),
                       byte, index);
      };
      when(builder, isTouched, [&] {
        const Value old = add(Index(builder, 0));
        add(wanted / weight - masked(builder, old, mask / weight));
      });
    });
  }
  access.op->erase();
}

} // namespace

void splitFields(Lowering& lowering) {
  expandFloat4Conversions(lowering.kernel);
  lowering.facts = {};
  // A barrier parts any two statements that may meet in a shared byte, so only the accesses between one
  // barrier and the next can contend. Nothing orders the blocks that share a tensor.
  using Period = std::pair<Value, int>;
  SmallVector<std::pair<Operation*, Period>> fields;
  DenseSet<Period> withStores;
  int barriers = 0;
  lowering.kernel.walk([&](Operation* op) {
    barriers += isa<tile::BarrierOp>(op);
    if (!isa<tile::LoadOp, tile::StoreOp>(op))
      return;
    const tile::Access access = tile::accessesWithin(op).front();
    if (access.fieldBits == 0)
      return;
    const Place place(access.buffer);
    fields.emplace_back(op, Period(memoryOf(access.buffer), place.tensor() ? 0 : barriers));
    if (access.writes() && place.isMemory())
      withStores.insert(fields.back().second);
  });
  for (const auto& [op, period] : fields) {
    splitField(lowering, tile::accessesWithin(op).front(), withStores.contains(period));
    lowering.facts = {};
  }
}

} // namespace tlc::lower
