// The addresses of elements in each space, and accesses to single elements.
#include "dialects/tile/SharedLayout.h"
#include "passes/analysis/LinearForm.h"
#include "passes/lower/Lowering.h"
#include "passes/support/Build.h"
#include "passes/support/Reductions.h"

using namespace mlir;
using tlc::tile::SharedLayout;

namespace tlc::lower {
namespace {

Value withElements(Builder& builder, Value pointer, Type elementType) {
  const Type type = simt::PointerType::get(builder.getContext(), elementType);
  return pointer.getType() == type ? pointer : simt::CastOp::create(builder, type, pointer);
}

Index positionIn(Builder& builder, const tile::Layout& layout, ValueRange registerCoordinates) {
  Index position(builder, 0);
  for (const tile::Digit& digit : llvm::reverse(layout.registers))
    position = position * digit.extent +
               Index(builder, registerCoordinates[digit.dimension]) / digit.stride % digit.extent;
  return position;
}

Index offsetInShared(Builder& builder, const Place& place, ValueRange indices, bool swizzles) {
  const SharedLayout layout(place.alloc());
  const ArrayRef<int64_t> shape = place.whole.getType().getShape();
  Index offset(builder, *place.alloc().getOffset());
  if (place.slot)
    offset = Index(builder, place.slot) * layout.slotBytes() + offset;
  if (layout.isPlain())
    return offset + rowMajor(builder, shape, indices) * place.elementBytes();

  const Index row(builder, indices.drop_back().back());
  const Index column(builder, indices.back());
  offset = offset + rowMajor(builder, shape.drop_back(2), indices.drop_back(2)) * layout.matrixBytes();
  offset = offset + column / layout.atomColumns() * layout.atomStride();
  offset = offset + row * layout.atomBytes();
  if (!swizzles || layout.swizzleBytes() == 0)
    return offset + column % layout.atomColumns() * place.elementBytes();

  const int64_t chunkColumns = SharedLayout::kChunkBytes / place.elementBytes();
  const int64_t chunks = layout.atomBytes() / SharedLayout::kChunkBytes;
  const Index phase = row / (SharedLayout::kMaxAtomBytes / layout.atomBytes()) % chunks;
  offset = offset + ((column / chunkColumns % chunks) ^ phase) * SharedLayout::kChunkBytes;
  return offset + column % chunkColumns * place.elementBytes();
}

} // namespace

Value Lowering::isInside(Builder& builder, const Place& place, ValueRange indices) {
  Value inside = boolean(builder, true);
  for (auto [index, size] : llvm::zip_equal(indices, place.sizes())) {
    if (facts.of(index).min < 0)
      inside = both(builder, inside, Index(builder, index) >= 0);
    if (facts.of(index).max >= facts.of(size).min)
      inside = both(builder, inside, Index(builder, index) < size);
  }
  return inside;
}

Value Lowering::globalAddress(Builder& builder, const Place& place, ValueRange indices) {
  Index position(builder, 0);
  for (auto [dimension, index] : llvm::enumerate(indices))
    position = place.isView ? position * place.sizes()[dimension] + index
                            : position + Index(builder, index) * place.tensor().getStrides()[dimension];
  const Value base =
      argumentFor(place.root, simt::PointerType::get(builder.getContext(), Place(place.root).elementType()));
  return simt::AtOp::create(builder, withElements(builder, base, place.elementType()), position);
}

Index Lowering::sharedOffset(Builder& builder, const Place& place, ValueRange indices) {
  return offsetInShared(builder, place, indices, true);
}

Index Lowering::unswizzledOffset(Builder& builder, const Place& place, ValueRange indices) {
  return offsetInShared(builder, place, indices, false);
}

std::pair<Value, Index> Lowering::registerOf(Builder& builder, const Place& place, ValueRange indices) {
  const Value array = withElements(builder, registers[place.root], place.elementType());
  if (place.space() == tile::Space::Local)
    return {array, rowMajor(builder, place.whole.getType().getShape(), indices)};
  Values coordinates = threadCoordinates(builder, place.layout().threads, indices.size());
  for (auto [coordinate, index] : llvm::zip_equal(coordinates, indices)) {
    // The register's digits are the same with the thread's part as without. Where that part does not cancel,
    // as in `j / 2`, the divisions that pick those digits remove it.
    LinearForm withoutThread(index);
    const size_t terms = withoutThread.terms.size();
    withoutThread.add(coordinate, -1);
    const bool cancels = withoutThread.terms.size() + LinearForm(coordinate).terms.size() == terms;
    coordinate = cancels ? withoutThread.build(builder) : index;
  }
  return {array, positionIn(builder, place.layout(), coordinates)};
}

Value Lowering::registersFrom(Builder& builder, const Place& place, ValueRange registerCoordinates) {
  return simt::AtOp::create(builder, registers[place.root],
                            positionIn(builder, place.layout(), registerCoordinates));
}

void lower(Lowering& lowering, Builder& builder, tile::LoadOp load) {
  const Place place(load.getBuffer());
  const ValueRange at = load.getIndices();
  if (place.space() == tile::Space::Global) {
    load.replaceAllUsesWith(orZero(builder, lowering.isInside(builder, place, at), load.getType(), [&] {
      return simt::LoadGlobalOp::create(builder, load.getType(), lowering.globalAddress(builder, place, at));
    }));
  } else if (place.space() == tile::Space::Shared) {
    load.replaceAllUsesWith(simt::LoadSharedOp::create(builder, load.getType(), place.elementType(),
                                                       Lowering::sharedOffset(builder, place, at))
                                .getResult());
  } else {
    const auto [array, position] = lowering.registerOf(builder, place, at);
    load.replaceAllUsesWith(getRegister(builder, array, position));
  }
}

void lower(Lowering& lowering, Builder& builder, tile::StoreOp store) {
  const Place place(store.getBuffer());
  const ValueRange at = store.getIndices();
  if (place.space() == tile::Space::Global) {
    when(builder, lowering.isInside(builder, place, at), [&] {
      simt::StoreGlobalOp::create(builder, lowering.globalAddress(builder, place, at), store.getValue());
    });
  } else if (place.space() == tile::Space::Shared) {
    simt::StoreSharedOp::create(builder, place.elementType(), Lowering::sharedOffset(builder, place, at),
                                store.getValue());
  } else {
    const auto [array, position] = lowering.registerOf(builder, place, at);
    simt::SetOp::create(builder, array, position, store.getValue());
  }
}

void lower(Lowering& lowering, Builder& builder, tile::AtomicOp atomic) {
  const Place place(atomic.getBuffer());
  const ValueRange at = atomic.getIndices();
  const StringRef kind = tile::stringifyAtomicKind(atomic.getKind());
  const StringRef order = tile::stringifyMemoryOrder(atomic.getOrder());
  Value previous;
  if (place.space() == tile::Space::Global) {
    previous = orZero(builder, lowering.isInside(builder, place, at), atomic.getType(), [&] {
      return simt::AtomicGlobalOp::create(builder, atomic.getType(), kind, order,
                                          lowering.globalAddress(builder, place, at), atomic.getValue(),
                                          atomic.getExpected());
    });
  } else if (place.space() == tile::Space::Shared) {
    previous = simt::AtomicSharedOp::create(builder, atomic.getType(), kind, order, place.elementType(),
                                            Lowering::sharedOffset(builder, place, at), atomic.getValue(),
                                            atomic.getExpected());
  } else {
    // `resolve-layouts` has moved the fragments with atomics to shared memory, which leaves the additions
    // that store a field of a packed local buffer.
    assert(atomic.getKind() == tile::AtomicKind::Add);
    const auto [array, position] = lowering.registerOf(builder, place, at);
    previous = getRegister(builder, array, position);
    simt::SetOp::create(
        builder, array, position,
        combine(builder, tile::Reduction::Sum, place.elementType(), previous, atomic.getValue()));
  }
  atomic.replaceAllUsesWith(previous);
}

} // namespace tlc::lower
