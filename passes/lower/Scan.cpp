// The part of a scan that stays within a wave.
//
// A line is cut into blocks, at first of one element. Each element holds the running sum within its block,
// and each thread knows the totals of its blocks. A step joins the blocks that differ in one digit: a later
// block adds the totals of those before it, which it finds in registers or gets by one shuffle.
#include "passes/analysis/WaveScan.h"
#include "passes/lower/Shuffles.h"
#include "passes/support/Reductions.h"

using namespace mlir;

namespace tlc::lower {
namespace {

/// A thread's elements of one line, in the order in which they are summed.
class Line {
public:
  Line(Builder& builder, Type type, int64_t count)
      : builder_(builder), type_(type), sums_(declareRegisters(builder, "sums", count, type)),
        totals_(declareRegisters(builder, "totals", count, type)), blocks_(count) {}

  Value get(Value position) { return getRegister(builder_, sums_, position); }

  void set(Value position, Value element) {
    for (const Value array : {sums_, totals_})
      simt::SetOp::create(builder_, array, position, element);
  }

  void joinRegisters(int64_t extent) {
    repeat(builder_, blocks_ / extent, Unroll::Yes, [&](Index joined) {
      simt::SetOp::create(builder_, totals_, joined, getRegister(builder_, totals_, joined * extent));
      repeat(builder_, extent - 1, Unroll::Yes, [&](Index earlier) {
        const Index block = joined * extent + earlier + 1;
        const Value before = getRegister(builder_, totals_, joined);
        addTo(block, before, boolean(builder_, true));
        simt::SetOp::create(builder_, totals_, joined, add(before, getRegister(builder_, totals_, block)));
      });
    });
    blocks_ /= extent;
    blockSize_ *= extent;
  }

  void joinLanes(int64_t mask, Value isLater) {
    repeat(builder_, blocks_, Unroll::Yes, [&](Index block) {
      const Value own = getRegister(builder_, totals_, block);
      const Value other = simt::ShuffleXorOp::create(builder_, own.getType(), mask, own);
      addTo(block, other, isLater);
      simt::SetOp::create(builder_, totals_, block, add(own, other));
    });
  }

private:
  Value add(Value a, Value b) { return combine(builder_, tile::Reduction::Sum, type_, a, b); }

  void addTo(Index block, Value amount, Value condition) {
    repeat(builder_, blockSize_, Unroll::Yes, [&](Index element) {
      const Index position = block * blockSize_ + element;
      const Value sum = get(position);
      simt::SetOp::create(builder_, sums_, position,
                          builder_.createOrFold<arith::SelectOp>(condition, add(amount, sum), sum));
    });
  }

  Builder& builder_;
  Type type_;
  Value sums_;
  Value totals_;
  int64_t blocks_;
  int64_t blockSize_ = 1;
};

} // namespace

void distribute(Lowering& lowering, tile::ScanOp scan) {
  Builder builder = builderAt(scan);
  const Place place(scan.getDestination());
  const Type type = place.elementType();
  const auto dimension = static_cast<int>(scan.getDimension());
  const WaveScan wave(place.layout(), dimension, lowering.target.waveSize);
  tile::Digits along;
  for (const WaveScan::Step& step : wave.steps)
    if (step.laneMask == 0)
      along.push_back(step.digit);
  const int64_t count = tile::countOf(along);
  const tile::Digits lines = llvm::filter_to_vector(
      place.layout().registers, [&](const tile::Digit& digit) { return digit.dimension != dimension; });

  // Lines past the tile's end are summed too, in registers that nothing reads: every lane must join a
  // shuffle.
  const Values origin = lowering.threadCoordinates(builder, place.layout().threads, place.shape().size());
  Lowering::forEachRegister(builder, lines, origin, Unroll::Yes, [&](ValueRange first) {
    const auto forEachElement = [&](function_ref<void(Value, ValueRange)> build) {
      repeat(builder, count, Unroll::Yes, [&](Index position) {
        Values at(first);
        Index left = position;
        for (const tile::Digit& digit : along) {
          at[dimension] = left % digit.extent * digit.stride + at[dimension];
          left = left / digit.extent;
        }
        build(scan.getReverse() ? Index(builder, count - 1) - position : position, at);
      });
    };
    Line line(builder, type, count);
    forEachElement([&](Value position, ValueRange at) {
      const Value element = loadAs(builder, type, place.buffer, at);
      line.set(position,
               arith::SelectOp::create(builder, Index(builder, at[dimension]) < place.shape()[dimension],
                                       element, zeroOf(builder, element.getType())));
    });
    for (const WaveScan::Step& step : wave.steps)
      if (step.laneMask == 0)
        line.joinRegisters(step.digit.extent);
      else
        line.joinLanes(step.laneMask,
                       lowering.threadDigit(builder, step.laneMask, 2).equals(scan.getReverse() ? 0 : 1));
    forEachElement([&](Value position, ValueRange at) {
      storeFrom(builder, type, line.get(position), place.buffer, at);
    });
  });
  scan.erase();
}

} // namespace tlc::lower
