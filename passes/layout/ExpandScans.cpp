// A line that several waves share is cut into segments. Each wave scans its own; their totals are scanned in
// turn, in shared memory; and each segment adds the sum of those before it.
#include "passes/layout/ExpandScans.h"

#include "passes/analysis/Place.h"
#include "passes/analysis/WaveScan.h"
#include "passes/support/Build.h"
#include "passes/support/Reductions.h"

using namespace mlir;

namespace tlc {
namespace {

/// With shorter segments, their totals are not much less to exchange than the whole tile.
constexpr int64_t kShortestSegment = 8;
/// Along rows, longer runs would put a wave's accesses into the same banks.
constexpr int64_t kLongestRowRun = 4;

/// The source's own layout if that keeps neighbours in one wave, and otherwise one that gives each thread a
/// run.
tile::Layout layoutFor(tile::ScanOp scan, const Target& target) {
  const Place source(scan.getSource());
  const auto dimension = static_cast<int>(scan.getDimension());
  const int64_t length = source.shape()[dimension];
  if (source.space() == tile::Space::Fragment && source.offsets.empty() &&
      WaveScan(source.layout(), dimension, target.waveSize).length >= std::min(length, kShortestSegment))
    return source.layout();

  const int64_t threads = tile::threadsAround(scan);
  const bool isAlongRows = std::cmp_equal(dimension + 1, source.shape().size());
  const int64_t share = llvm::divideCeilSigned(source.buffer.getType().getElementCount(), threads);
  const int64_t run = std::max<int64_t>(2, isAlongRows ? (length > 2 * target.waveSize ? kLongestRowRun : 2)
                                                       : std::min(share, length));
  SmallVector<int64_t> runs(source.shape());
  runs[dimension] = llvm::divideCeilSigned(length, run);
  tile::Digits digits = tile::Layout::coalesced(runs, threads, 1).threads;
  for (tile::Digit& digit : digits)
    if (digit.dimension == dimension)
      digit.stride *= run;
  return tile::Layout::fromThreads(digits, source.shape());
}

/// The thread digits for a tile in which `dimension` has become two: the segment, and the place in it.
tile::Digits cutIntoSegments(ArrayRef<tile::Digit> threads, int dimension, int64_t length) {
  tile::Digits cut;
  for (tile::Digit digit : threads) {
    if (digit.dimension == dimension) {
      const int64_t within = std::clamp<int64_t>(length / digit.stride, 1, digit.extent);
      cut.push_back({within, dimension + 1, digit.stride});
      digit = {digit.extent / within, dimension, digit.stride * within / length};
    } else if (digit.dimension > dimension) {
      ++digit.dimension;
    }
    cut.push_back(digit);
  }
  return tile::normalize(cut);
}

Value fragmentFor(Builder& builder, const Place& destination, ArrayRef<int64_t> shape,
                  ArrayRef<tile::Digit> threads) {
  tile::AllocOp sums = allocate(builder, tile::Space::Fragment, shape, destination.elementType(),
                                destination.name() + "_sums");
  sums.setLayoutAttr(tile::LayoutAttr::get(builder.getContext(), tile::Layout::fromThreads(threads, shape)));
  return sums;
}

void scanInSegments(tile::ScanOp scan, const tile::Layout& layout, int64_t length, const Target& target) {
  Builder builder = builderAt(scan);
  const Place destination(scan.getDestination());
  const Type type = destination.elementType();
  const auto dimension = static_cast<int>(scan.getDimension());
  const bool reverse = scan.getReverse();
  SmallVector<int64_t> shape(destination.shape());
  const int64_t segments = shape[dimension] = llvm::divideCeilSigned(shape[dimension], length);
  const Value totals = allocate(builder, tile::Space::Shared, shape, type, destination.name() + "_totals");
  shape.insert(shape.begin() + dimension + 1, length);
  const Value sums =
      fragmentFor(builder, destination, shape, cutIntoSegments(layout.threads, dimension, length));
  const auto inSums = [&](ValueRange at) {
    Values cut(at);
    cut[dimension] = Index(builder, at[dimension]) % length;
    cut.insert(cut.begin() + dimension, Index(builder, at[dimension]) / length);
    return cut;
  };

  if (segments * length > destination.shape()[dimension])
    tile::FillOp::create(builder, sums, zeroOf(builder, destination.buffer.getType().getScalarType()));
  parallelLoop(builder, destination.shape(), [&](ValueRange at) {
    storeFrom(builder, type, loadAs(builder, type, scan.getSource(), at), sums, inSums(at));
  });
  tile::ScanOp::create(builder, sums, sums, dimension + 1, reverse);
  parallelLoop(builder, shape, [&](ValueRange at) {
    Values segment(at);
    segment.erase(segment.begin() + dimension + 1);
    when(builder, Index(builder, at[dimension + 1]).equals(reverse ? 0 : length - 1),
         [&] { storeFrom(builder, type, loadAs(builder, type, sums, at), totals, segment); });
  });
  // Of two segments, the one total that is needed is its own running sum.
  if (segments > 2)
    expandScan(tile::ScanOp::create(builder, totals, totals, dimension, reverse), target);
  parallelLoop(builder, destination.shape(), [&](ValueRange at) {
    const Value own = loadAs(builder, type, sums, inSums(at));
    const Index segment = Index(builder, at[dimension]) / length;
    Values earlier(at);
    earlier[dimension] = reverse ? segment + 1 : segment - 1;
    const Value before = orZero(builder, reverse ? segment < segments - 1 : segment >= 1, own.getType(),
                                [&] { return loadAs(builder, type, totals, earlier); });
    storeFrom(builder, type, combine(builder, tile::Reduction::Sum, type, before, own), destination.buffer,
              at);
  });
}

} // namespace

void expandScan(tile::ScanOp scan, const Target& target) {
  const Place destination(scan.getDestination());
  const tile::Layout layout = layoutFor(scan, target);
  const WaveScan wave(layout, static_cast<int>(scan.getDimension()), target.waveSize);
  const int64_t segments = llvm::divideCeilSigned(destination.shape()[scan.getDimension()], wave.length);
  InFlightDiagnostic remark = emitRemark(scan.getLoc())
                              << "scans in registers, then by "
                              << llvm::count_if(wave.steps,
                                                [](const WaveScan::Step& step) { return step.laneMask != 0; })
                              << " shuffles";
  if (segments > 1) {
    (remark << ", then through shared memory across " << segments << " segments").report();
    scanInSegments(scan, layout, wave.length, target);
  } else {
    Builder builder = builderAt(scan);
    const Value sums = fragmentFor(builder, destination, destination.shape(), layout.threads);
    tile::CopyOp::create(builder, scan.getSource(), sums);
    tile::ScanOp::create(builder, sums, sums, scan.getDimension(), scan.getReverse());
    tile::CopyOp::create(builder, sums, destination.buffer);
  }
  scan.erase();
}

} // namespace tlc
