// Conversions between layouts that stay within a wave.
#include "dialects/tile/Scalars.h"
#include "passes/analysis/WaveExchange.h"
#include "passes/lower/Shuffles.h"
#include "passes/support/Bits.h"

using namespace mlir;
using tlc::tile::Digit;

namespace tlc::lower {
namespace {

/// The words of one group in this thread. Bit b of a word's position stands for `bits[b]`.
struct Group {
  tile::Digits bits;
  Values words;

  void take(Lowering& lowering, Builder& builder, const WaveExchange::Step& step) {
    const Value isLow = lowering.threadDigit(builder, step.laneMask, 2).equals(0);
    const auto choose = [&](Value forLow, Value forHigh) -> Value {
      return forLow == forHigh ? forLow : arith::SelectOp::create(builder, isLow, forLow, forHigh);
    };
    const size_t partner =
        step.enters.isReplicated() ? 0 : size_t{1} << (llvm::find(bits, step.enters) - bits.begin());
    Values first;
    Values second;
    for (size_t position = 0; position < words.size(); ++position) {
      if ((position & partner) != 0)
        continue;
      const Value low = words[position];
      const Value high = words[position | partner];
      if (step.leaves.isReplicated()) {
        first.push_back(choose(low, high));
        continue;
      }
      const Value received =
          simt::ShuffleXorOp::create(builder, low.getType(), step.laneMask, choose(high, low));
      first.push_back(choose(low, received));
      second.push_back(choose(received, high));
    }
    llvm::erase(bits, step.enters);
    if (!step.leaves.isReplicated())
      bits.push_back(step.leaves);
    words = first;
    words.append(second);
  }
};

/// `origin` plus the coordinates that `index` stands for.
Values offset(Builder& builder, ValueRange origin, ArrayRef<Digit> digits, int64_t index) {
  Values at(origin);
  for (auto [coordinate, step] :
       llvm::zip_equal(at, tile::coordinatesOf(digits, index, static_cast<int>(at.size()))))
    coordinate = Index(builder, coordinate) + step;
  return at;
}

} // namespace

void exchange(Lowering& lowering, tile::CopyOp copy) {
  Builder builder = builderAt(copy);
  const Place source(copy.getSource());
  const Place destination(copy.getDestination());
  const tile::BufferType type = source.buffer.getType();
  const size_t rank = source.shape().size();
  const WaveExchange plan =
      *WaveExchange::between(source.layout(), destination.layout(), static_cast<int>(rank),
                             type.getElementBits(), lowering.target.waveSize);
  // A bool is held as one bit, and travels as a byte.
  const Type carried = type.getElementType().isInteger(1) ? builder.getI8Type() : type.getElementType();
  const int64_t perWord = tile::countOf(plan.inWord);
  const Type wordType =
      perWord == 1 ? tile::scalarTypeOf(carried) : builder.getIntegerType(perWord * type.getElementBits());

  const Values zeros(rank, Index(builder, 0));
  Lowering::forEachRegister(builder, plan.groups, zeros, Unroll::Yes, [&](ValueRange corner) {
    const auto originIn = [&](const Place& place) {
      Values origin = lowering.threadCoordinates(builder, place.layout().threads, rank);
      for (auto [coordinate, start] : llvm::zip_equal(origin, corner))
        coordinate = Index(builder, coordinate) + start;
      return origin;
    };
    Group group{plan.inGroup};
    const Values from = originIn(source);
    for (const int64_t position : llvm::seq(tile::countOf(group.bits))) {
      const Values word = offset(builder, from, group.bits, position);
      const Values elements = llvm::map_to_vector(llvm::seq(perWord), [&](int64_t element) {
        return loadAs(builder, carried, source.buffer, offset(builder, word, plan.inWord, element));
      });
      group.words.push_back(joinBits(builder, elements, wordType));
    }
    for (const WaveExchange::Step& step : plan.steps)
      group.take(lowering, builder, step);
    const Values to = originIn(destination);
    for (const int64_t position : llvm::seq(tile::countOf(group.bits))) {
      const Values word = offset(builder, to, group.bits, position);
      const Values elements = splitBits(builder, group.words[position], tile::scalarTypeOf(carried));
      for (const int64_t element : llvm::seq(perWord))
        storeFrom(builder, carried, elements[element], destination.buffer,
                  offset(builder, word, plan.inWord, element));
    }
  });
  copy.erase();
}

} // namespace tlc::lower
