#include "passes/analysis/WaveExchange.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

using tlc::tile::Digit;
using tlc::tile::Digits;

namespace tlc {
namespace {

constexpr int kWordBits = 32;

/// Takes the least significant digits off, as single bits, until they count to `most` or an odd one comes.
Digits takeBits(Digits& digits, int64_t most) {
  Digits bits;
  for (; most > 1 && !digits.empty() && digits[0].extent % 2 == 0; most /= 2) {
    bits.push_back({2, digits[0].dimension, digits[0].stride});
    digits[0] = {digits[0].extent / 2, digits[0].dimension, digits[0].stride * 2};
    digits = tile::normalize(digits);
  }
  return bits;
}

/// The lane bit to set next. One whose coordinate waits in the registers comes first, since that frees
/// registers, and then one that is to become a replica.
std::optional<size_t> nextLane(llvm::ArrayRef<Digit> lanes, llvm::ArrayRef<Digit> wanted,
                               llvm::ArrayRef<Digit> registers) {
  const auto rank = [&](size_t bit) {
    return lanes[bit] == wanted[bit]                    ? 4
           : llvm::is_contained(registers, wanted[bit]) ? 0
           : wanted[bit].isReplicated()                 ? 1
           : !lanes[bit].isReplicated()                 ? 2
                                                        : 3;
  };
  const auto bits = llvm::to_vector(llvm::seq(lanes.size()));
  const auto* best = llvm::min_element(bits, [&](size_t a, size_t b) { return rank(a) < rank(b); });
  return lanes == wanted ? std::nullopt : std::optional(*best);
}

} // namespace

std::optional<WaveExchange> WaveExchange::between(const tile::Layout& from, const tile::Layout& to, int rank,
                                                  int elementBits, int64_t waveSize) {
  Digits waves = from.threads;
  Digits wantedWaves = to.threads;
  Digits lanes = takeBits(waves, waveSize);
  const Digits wanted = takeBits(wantedWaves, waveSize);
  llvm::SmallVector<int64_t> shape;
  for (int dimension = 0; dimension < rank; ++dimension)
    if (shape.emplace_back(from.cover(dimension)) != to.cover(dimension))
      return std::nullopt;
  if (from.threadCount() % waveSize != 0 || lanes.size() != wanted.size() || waves != wantedWaves)
    return std::nullopt;

  WaveExchange exchange;
  for (const Digit& bit : wanted)
    if (!bit.isReplicated() && !llvm::is_contained(lanes, bit))
      exchange.inGroup.push_back(bit);
  Digits taken = from.threads;
  taken.append(exchange.inGroup);
  const tile::Layout rest = tile::Layout::fromThreads(taken, shape);
  if (!rest.covers(shape) || rest.registerCount() * tile::countOf(exchange.inGroup) != from.registerCount())
    return std::nullopt;
  exchange.groups = rest.registers;
  exchange.inWord = takeBits(exchange.groups, kWordBits / elementBits);

  Digits registers = exchange.inGroup;
  while (const std::optional<size_t> bit = nextLane(lanes, wanted, registers)) {
    Step step{int64_t{1} << *bit, lanes[*bit], {2}};
    // A bit that another lane still holds is brought in later. Meanwhile this lane makes room for its own.
    if (llvm::is_contained(registers, wanted[*bit]))
      step.enters = wanted[*bit];
    llvm::erase(registers, step.enters);
    if (!step.leaves.isReplicated()) {
      exchange.shuffles += tile::countOf(registers);
      registers.push_back(step.leaves);
    }
    lanes[*bit] = step.enters;
    exchange.steps.push_back(step);
  }
  exchange.shuffles *= tile::countOf(exchange.groups) * std::max(1, elementBits / kWordBits);
  return exchange;
}

} // namespace tlc
