#include "passes/gemm/Operands.h"

#include "dialects/tile/Scalars.h"
#include "passes/support/Build.h"

#include <numeric>

using namespace mlir;

namespace tlc::gemm {
namespace {

/// Makes K the last dimension.
void transpose(Builder& builder, const Operand& operand, Value destination,
               const std::optional<OrderOfK>& order) {
  const auto move = [&](Value outer, Value k, Value place) {
    storeFrom(builder, operand.type, loadAs(builder, operand.type, operand.buffer, {k, outer}), destination,
              {outer, place});
  };
  if (!Place(operand.buffer).isMemory()) {
    parallelLoop(builder, Place(destination).shape(), [&](ValueRange at) {
      move(at[0], at[1], order ? order->placeOf(Index(builder, at[1])) : at[1]);
    });
    return;
  }
  // Neighbouring threads read along a row, and each writes a vector to a row of its own. Neither meets a bank
  // conflict.
  const int64_t run =
      std::gcd(operand.innerSize(), kVectorBytes * 8 / Place(destination).buffer.getType().getElementBits());
  parallelLoop(builder, {operand.innerSize() / run, operand.outerSize(), run}, [&](ValueRange at) {
    const Index place = Index(builder, at[0]) * run + at[2];
    move(at[1], order ? order->columnAt(place) : place, place);
  });
}

} // namespace

bool claim(Value buffer, const tile::Layout& layout) {
  const Place place(buffer);
  if (place.space() != tile::Space::Fragment || !place.offsets.empty())
    return false;
  if (!place.alloc().getLayout())
    place.alloc().setLayoutAttr(tile::LayoutAttr::get(buffer.getContext(), layout));
  return place.layout() == layout;
}

void copyOperand(Builder& builder, Operand& operand, tile::Space space, bool isKMajor,
                 const std::optional<OrderOfK>& order) {
  const Place place(operand.buffer);
  const Operand copy{nullptr, isKMajor};
  const SmallVector<int64_t> shape = copy.shape(operand.outerSize(), operand.paddedSize());
  const Value buffer = allocate(builder, space, shape, operand.type, place.name() + "_operand");
  if (operand.paddedSize() != operand.innerSize())
    tile::FillOp::create(builder, buffer, zeroOf(builder, tile::scalarTypeOf(operand.type)));
  const Value filled = boxOf(builder, buffer, {0, 0}, copy.shape(operand.outerSize(), operand.innerSize()));
  if (isKMajor == operand.isKMajor)
    tile::CopyOp::create(builder, operand.buffer, filled);
  else
    transpose(builder, operand, filled, order);

  emitRemark(builder.getLoc()) << "`" << place.name() << "` is first "
                               << (isKMajor != operand.isKMajor ? "transposed" : "copied") << " into a "
                               << (space == tile::Space::Shared ? "shared buffer" : "fragment") << " of "
                               << shape[0] << " x " << shape[1] << " " << tile::dtypeName(operand.type)
                               << (operand.type != place.elementType() ? ", widened," : "")
                               << " for the product"
                               << (order ? ", with K in the order in which an accumulator holds A" : "");
  operand.buffer = buffer;
  operand.isKMajor = isKMajor;
}

Value accumulator(Builder& builder, tile::GemmOp gemm, Type type, const tile::Layout* layout) {
  const Place c(gemm.getC());
  const bool isOperand = c.root == tile::rootOf(gemm.getA()) || c.root == tile::rootOf(gemm.getB());
  if (c.elementType() == type && !isOperand &&
      (layout ? claim(c.buffer, *layout) : c.space() == tile::Space::Fragment))
    return c.buffer;
  emitRemark(gemm.getLoc()) << "`" << c.name()
                            << "` is copied into an accumulator and back around the product";
  const Value sum = allocate(builder, tile::Space::Fragment, c.shape(), type, c.name() + "_sum");
  if (layout)
    claim(sum, *layout);
  if (!matchPattern(gemm.getAccumulate(), m_Zero()))
    tile::CopyOp::create(builder, c.buffer, sum);
  Builder after = builderAt(gemm);
  after.setInsertionPointAfter(gemm);
  tile::CopyOp::create(after, sum, c.buffer);
  return sum;
}

void clearUnlessAccumulating(Builder& builder, tile::GemmOp gemm, Value sum) {
  const Value always = boolean(builder, true);
  if (!matchPattern(gemm.getAccumulate(), m_One()))
    when(builder, builder.createOrFold<arith::XOrIOp>(gemm.getAccumulate(), always), [&] {
      tile::FillOp::create(builder, sum, zeroOf(builder, Place(sum).buffer.getType().getScalarType()));
    });
  gemm.getAccumulateMutable().assign(always);
}

} // namespace tlc::gemm
