#include "passes/support/Windows.h"

#include "passes/analysis/Place.h"
#include "passes/support/Build.h"

using namespace mlir;

namespace tlc {
namespace {

/// Removes the least significant digit of `number`, and gives it.
Index takeDigit(Builder& builder, Value& number, Value radix) {
  const Index digit(builder, builder.createOrFold<tile::ModOp>(number, radix));
  number = builder.createOrFold<arith::FloorDivSIOp>(number, radix);
  return digit;
}

} // namespace

WindowElement::WindowElement(Builder& builder, tile::WindowsOp windows, ValueRange indices)
    : batch(indices.front()), origins(windows.getKernel().size()), offsets(origins.size()),
      kept(indices.slice(1, windows.getKeptRank())), channel(indices.back()) {
  Value tap = indices[windows.getKeptRank() + 1];
  if (windows.isFlat())
    channel = takeDigit(builder, tap, Place(windows.getImage()).sizes().back());
  const Value isNatural = Index(builder, tap) >= 0;
  mayBeInside =
      both(builder, isNatural, Index(builder, tap) < ShapedType::getNumElements(windows.getKernel()));
  for (size_t d = origins.size(); d-- > 0;) {
    const Value places = windows.getPlaces()[d];
    mayBeInside = both(builder, mayBeInside, Index(builder, places) >= 1);
    origins[d] = takeDigit(builder, batch, places) * windows.getStrides()[d] - windows.getBefore()[d];
    offsets[d] = takeDigit(builder, tap, Index(builder, windows.getKernel()[d])) * windows.getDilations()[d];
  }
}

Values WindowElement::imageIndices(Builder& builder) const {
  Values indices = {batch};
  for (auto [origin, offset] : llvm::zip_equal(origins, offsets))
    indices.push_back(Index(builder, origin) + offset);
  llvm::append_range(indices, kept);
  indices.push_back(channel);
  return indices;
}

void loadFromImage(tile::LoadOp load) {
  tile::WindowsOp windows = Place(load.getBuffer()).windows();
  if (!windows)
    return;
  Builder builder = builderAt(load);
  const WindowElement element(builder, windows, load.getIndices());
  const Value pixel = tile::LoadOp::create(builder, windows.getImage(), element.imageIndices(builder));
  load.replaceAllUsesWith(
      builder.createOrFold<arith::SelectOp>(element.mayBeInside, pixel, zeroOf(builder, load.getType())));
  load.erase();
}

} // namespace tlc
