// The copies that TMA carries out, and their descriptors.
#include "dialects/tile/SharedLayout.h"
#include "passes/lower/Lowering.h"
#include "passes/support/Windows.h"

using namespace mlir;

namespace tlc::lower {
namespace {

/// TMA takes 32-bit coordinates. One that is further out is moved in, and stays outside the tensor and
/// aligned.
Value clampCoordinate(Lowering& lowering, Index coordinate, bool isInnermost) {
  if (lowering.facts.of(coordinate).fitsInt32())
    return coordinate;
  return coordinate.max(INT32_MIN / 2).min(isInnermost ? INT32_MAX / kVectorBytes * kVectorBytes : INT32_MAX);
}

/// The image's channels, of all its groups together.
int64_t channelsOf(tile::WindowsOp windows) {
  return ShapedType::getNumElements(
      windows.getImage().getType().getShape().take_back(windows.getKeptRank() + 1));
}

/// Innermost first. What lies outside the windows is read from beyond the last channel, which gives zeros.
Values pixelCoordinates(Builder& builder, tile::WindowsOp windows, ValueRange indices) {
  const WindowElement element(builder, windows, indices);
  const int64_t inGroup = windows.getImage().getType().getShape().back();
  Index channel(builder, element.channel);
  Value isInside = both(builder, element.mayBeInside, channel < inGroup);
  if (!element.kept.empty()) {
    const Index group(builder, element.kept.front());
    isInside = both(builder, isInside, group >= 0);
    isInside = both(builder, isInside, group < windows.getImage().getType().getShape().drop_back().back());
    channel = group * inGroup + channel;
  }
  Values coordinates = {
      builder.createOrFold<arith::SelectOp>(isInside, channel, Index(builder, channelsOf(windows)))};
  llvm::append_range(coordinates, llvm::reverse(element.origins));
  coordinates.push_back(element.batch);
  llvm::append_range(coordinates, llvm::reverse(element.offsets));
  return coordinates;
}

/// Innermost first.
SmallVector<int64_t> tensorBoxOf(const BulkCopy& copy) {
  const SmallVector<int64_t> box = copy.box();
  if (tile::WindowsOp windows = copy.global.windows()) {
    SmallVector<int64_t> pixels = {box[1], box[0]};
    pixels.append(windows.getKernel().size(), 1);
    return pixels;
  }
  SmallVector<int64_t> tensorBox(copy.global.whole.getType().getRank(), 1);
  for (auto [dimension, extent] : llvm::zip_equal(copy.global.dimensions, box))
    tensorBox[dimension] = extent;
  tensorBox.back() /= copy.packing;
  return llvm::to_vector(llvm::reverse(tensorBox));
}

/// From a multiple of 16 bytes in the tensor's elements to the same in TMA's.
Value packed(Builder& builder, Value count, const BulkCopy& copy) {
  return builder.createOrFold<arith::FloorDivSIOp>(count, Index(builder, copy.packing));
}

Value describe(Builder& host, const BulkCopy& copy, ArrayRef<int64_t> box, int64_t swizzleBytes) {
  Values sizes = llvm::to_vector(llvm::reverse(copy.memory.sizes()));
  Values strides = copy.memory.strides(host);
  std::ranges::reverse(strides);
  for (Value& count :
       llvm::concat<Value>(MutableArrayRef(sizes).take_front(), MutableArrayRef(strides).drop_front()))
    count = packed(host, count, copy);
  DenseI64ArrayAttr bounds;
  if (tile::WindowsOp windows = copy.global.windows()) {
    sizes.erase(sizes.begin(), sizes.begin() + windows.getKeptRank());
    strides.erase(strides.begin(), strides.begin() + windows.getKeptRank());
    sizes.front() = Index(host, channelsOf(windows));
    SmallVector<int64_t> numbers;
    for (size_t d = windows.getKernel().size(); d-- > 0;) {
      const int64_t lower = -windows.getBefore()[d];
      const int64_t upper = windows.getAfter()[d] - (windows.getKernel()[d] - 1) * windows.getDilations()[d];
      numbers.append({lower, upper, windows.getStrides()[d]});
      // The driver refuses an image in which no window fits. No pixel of such a one is read.
      Value& size = sizes[windows.getKernel().size() - d];
      if (lower > upper)
        size = Index(host, size).max(lower - upper + 1);
    }
    bounds = host.getDenseI64ArrayAttr(numbers);
  }
  return simt::TensorMapOp::create(host, simt::TensorMapType::get(host.getContext()), copy.global.root, sizes,
                                   ArrayRef(strides).drop_front(), box,
                                   copy.global.elementBytes() * copy.packing, swizzleBytes, bounds);
}

} // namespace

Value Lowering::tensorMap(const BulkCopy& copy) {
  const SmallVector<int64_t> box = tensorBoxOf(copy);
  const int64_t swizzleBytes = tile::SharedLayout(copy.shared.alloc()).swizzleBytes();
  Value& map =
      tensorMaps_[{copy.global.whole.getAsOpaquePointer(), ArrayRef(box).vec(), swizzleBytes, copy.packing}];
  if (map)
    return map;
  Builder host(NameLoc::get(prologue.getStringAttr(copy.global.name() + "_map"), kernel.getLoc()), kernel);
  const Value described = describe(host, copy, box, swizzleBytes);
  map = argumentFor(described, described.getType());
  when(prologue, thread(prologue).equals(0), [&] { simt::PrefetchTensorMapOp::create(prologue, map); });
  return map;
}

void issueBulkCopy(Lowering& lowering, Builder& builder, tile::CopyOp copy, Value barrier, Value blocks) {
  const BulkCopy bulk(copy);
  tile::Digits boxes;
  for (auto [dimension, extent] : llvm::enumerate(bulk.box()))
    boxes.push_back({bulk.shared.shape()[dimension] / extent, static_cast<int>(dimension), extent});
  const Value map = lowering.tensorMap(bulk);
  const tile::WindowsOp windows = bulk.global.windows();
  Values origin(boxes.size(), Index(builder, 0));
  if (bulk.parts > 1) {
    const int64_t stride = copy.getMulticast()->front();
    const Index rank = lowering.block(builder) % lowering.kernel.getClusterAttr().getInt();
    Index part = rank / stride % bulk.parts;
    int64_t first = 0; // The ranks that share the load with rank 0.
    for (const int64_t other : llvm::seq(bulk.parts))
      first |= int64_t{1} << other * stride;
    blocks = Index(builder, first);
    if (std::cmp_less(bulk.parts, lowering.kernel.getCluster()))
      blocks = arith::ShLIOp::create(builder, blocks, rank - part * stride);
    int64_t left = bulk.parts;
    for (tile::Digit& digit : boxes) {
      const int64_t cuts = std::gcd(digit.extent, left);
      digit.extent /= cuts;
      origin[digit.dimension] = part % cuts * (digit.extent * digit.stride);
      part = part / cuts;
      left /= cuts;
    }
  }
  if (const int64_t rows = bulk.shared.warpRows(); rows > 0) {
    const int64_t down = bulk.shared.shape().front() / rows;
    const int64_t across = Lowering::threads(builder) / lowering.target.waveSize / down;
    boxes.front().extent = rows / boxes.front().stride;
    origin.front() = lowering.wave(builder) % down * rows;
    boxes.back().extent /= across;
    origin.back() = lowering.wave(builder) / down % across * (bulk.shared.shape().back() / across);
  }
  Lowering::forEachRegister(builder, boxes, origin, Unroll::Yes, [&](ValueRange at) {
    const Value offset = Lowering::unswizzledOffset(builder, bulk.shared, bulk.shared.indicesOf(builder, at));
    Values indices = bulk.global.indicesOf(builder, at);
    indices.back() = packed(builder, indices.back(), bulk);
    Values coordinates;
    for (const Value index :
         windows ? pixelCoordinates(builder, windows, indices) : Values(llvm::reverse(indices)))
      coordinates.push_back(clampCoordinate(lowering, Index(builder, index), coordinates.empty()));
    if (windows)
      simt::TmaLoadPixelsOp::create(builder, offset, map, barrier, coordinates);
    else if (blocks)
      simt::TmaMulticastOp::create(builder, blocks, offset, map, barrier, coordinates);
    else if (barrier)
      simt::TmaLoadOp::create(builder, offset, map, barrier, coordinates);
    else if (copy.getCombine())
      simt::TmaAddOp::create(builder, bulk.global.elementType(), map, offset, coordinates);
    else
      simt::TmaStoreOp::create(builder, map, offset, coordinates);
  });
}

} // namespace tlc::lower
