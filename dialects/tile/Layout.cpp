#include "dialects/tile/Layout.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <tuple>

namespace tlc::tile {
namespace {

Digits alongDimension(llvm::ArrayRef<Digit> first, llvm::ArrayRef<Digit> second, int dimension) {
  Digits digits;
  for (const Digit& digit : llvm::concat<const Digit>(first, second))
    if (digit.dimension == dimension)
      digits.push_back(digit);
  llvm::sort(digits, [](const Digit& a, const Digit& b) { return a.stride < b.stride; });
  return digits;
}

/// Shares threads out among dimensions of `units` each. The first dimension takes those that are left.
llvm::SmallVector<int64_t> shareThreads(llvm::ArrayRef<int64_t> units, int64_t threads, int64_t run,
                                        bool keepColumns) {
  constexpr int64_t kSegment = 32; // Neighbouring elements that make a memory transaction worth its cost.
  const size_t last = units.size() - 1;
  llvm::SmallVector<int64_t> best;
  std::tuple<int64_t, int64_t> bestCost;
  for (int64_t across = 1; across <= threads; ++across) {
    if (threads % across != 0 || (last == 0 && across != threads))
      continue;
    llvm::SmallVector<int64_t> shares(units.size(), 1);
    shares[last] = across;
    int64_t left = threads / across;
    for (size_t dimension = last; dimension-- > 0; left /= shares[dimension]) {
      int64_t share = dimension == 0 ? left : std::min(left, units[dimension]);
      while (left % share != 0)
        --share;
      shares[dimension] = share;
    }
    int64_t steps = across < units[last] && across * run < kSegment ? 2 : 1;
    for (auto [count, share] : llvm::zip(units, shares))
      steps *= llvm::divideCeilSigned(count, share);
    // Among equals, a row that fills one wave is best: it coalesces, and shuffles alone reduce it.
    const std::tuple cost(steps,
                          std::abs((keepColumns ? units[last] : std::min(units[last], kSegment)) - across));
    if (best.empty() || cost < bestCost)
      std::tie(best, bestCost) = std::tie(shares, cost);
  }
  return best;
}

} // namespace

Digits normalize(llvm::ArrayRef<Digit> digits) {
  Digits merged;
  for (Digit digit : digits) {
    if (digit.extent == 1)
      continue;
    if (digit.isReplicated())
      digit.stride = 0;
    if (!merged.empty() && merged.back().dimension == digit.dimension &&
        merged.back().stride * merged.back().extent == digit.stride)
      merged.back().extent *= digit.extent;
    else
      merged.push_back(digit);
  }
  return merged;
}

Digits rename(llvm::ArrayRef<Digit> digits, llvm::ArrayRef<int> dimensions) {
  Digits renamed(digits);
  for (Digit& digit : renamed)
    if (!digit.isReplicated())
      digit.dimension = dimensions[digit.dimension];
  return normalize(renamed);
}

int64_t countOf(llvm::ArrayRef<Digit> digits) {
  int64_t count = 1;
  for (const Digit& digit : digits)
    count *= digit.extent;
  return count;
}

llvm::SmallVector<int64_t> coordinatesOf(llvm::ArrayRef<Digit> digits, int64_t index, int rank) {
  llvm::SmallVector<int64_t> coordinates(rank, 0);
  for (const Digit& digit : digits) {
    if (!digit.isReplicated())
      coordinates[digit.dimension] += index % digit.extent * digit.stride;
    index /= digit.extent;
  }
  return coordinates;
}

Layout Layout::fromThreads(llvm::ArrayRef<Digit> threads, llvm::ArrayRef<int64_t> shape,
                           llvm::ArrayRef<Digit> firstRegisters) {
  Digits registers(firstRegisters);
  for (int dimension = static_cast<int>(shape.size()); dimension-- > 0;) {
    int64_t covered = 1;
    for (const Digit& digit : alongDimension(normalize(threads), firstRegisters, dimension)) {
      registers.push_back({digit.stride / covered, dimension, covered});
      covered = digit.stride * digit.extent;
    }
    registers.push_back({llvm::divideCeilSigned(shape[dimension], covered), dimension, covered});
  }
  return {normalize(registers), normalize(threads)};
}

Layout Layout::coalesced(llvm::ArrayRef<int64_t> shape, int64_t threadCount, int64_t run, bool keepColumns) {
  if (shape.empty())
    return fromThreads({{threadCount}}, shape);
  llvm::SmallVector<int64_t> units(shape);
  units.back() = llvm::divideCeilSigned(units.back(), run);
  const llvm::SmallVector<int64_t> shares = shareThreads(units, threadCount, run, keepColumns);
  Digits threads;
  for (int dimension = static_cast<int>(shape.size()); dimension-- > 0; run = 1)
    threads.push_back({shares[dimension], dimension, run});
  return fromThreads(threads, shape);
}

bool Layout::hasReplicas() const {
  return llvm::any_of(threads, [](const Digit& digit) { return digit.isReplicated(); });
}

int64_t Layout::cover(int dimension) const { return countOf(alongDimension(registers, threads, dimension)); }

int64_t Layout::threadPeriod(int dimension) const {
  const Digits digits = alongDimension(threads, {}, dimension);
  return digits.empty() ? 1 : digits.back().stride * digits.back().extent;
}

int64_t Layout::runLength(int dimension) const {
  const bool runs = !registers.empty() && registers[0].dimension == dimension && registers[0].stride == 1;
  return runs ? registers[0].extent : 1;
}

bool Layout::covers(llvm::ArrayRef<int64_t> shape) const {
  const int rank = static_cast<int>(shape.size());
  if (llvm::any_of(registers, [](const Digit& digit) { return digit.isReplicated(); }) ||
      llvm::any_of(llvm::concat<const Digit>(registers, threads),
                   [&](const Digit& digit) { return digit.dimension >= rank || digit.extent < 1; }))
    return false;
  for (int dimension = 0; dimension < rank; ++dimension) {
    int64_t covered = 1;
    for (const Digit& digit : alongDimension(registers, threads, dimension)) {
      if (digit.stride != covered)
        return false;
      covered *= digit.extent;
    }
    if (covered < shape[dimension])
      return false;
  }
  return true;
}

llvm::hash_code hash_value(const Digit& digit) {
  return llvm::hash_combine(digit.extent, digit.dimension, digit.stride);
}

llvm::hash_code hash_value(const Layout& layout) {
  return llvm::hash_combine(llvm::hash_combine_range(layout.registers),
                            llvm::hash_combine_range(layout.threads));
}

} // namespace tlc::tile
