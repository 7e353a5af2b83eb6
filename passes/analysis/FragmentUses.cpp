#include "passes/analysis/FragmentUses.h"

#include "passes/analysis/LinearForm.h"

using namespace mlir;
using tlc::tile::Digit;
using tlc::tile::Digits;

namespace tlc {
namespace {

/// No tile is this large, and products of two such numbers do not overflow.
constexpr int64_t kMaxFactor = int64_t{1} << 24;

/// The digits of one of the loop's variables that a chain of quotients and remainders keeps.
std::optional<SubscriptTerm> digitsOfVariable(Value value, tile::ParallelOp loop) {
  if (auto variable = dyn_cast<BlockArgument>(value))
    return variable.getOwner() == loop.getBody()
               ? std::optional(SubscriptTerm{.axis = static_cast<int>(variable.getArgNumber())})
               : std::nullopt;
  Operation* op = value.getDefiningOp();
  const bool shifts = isa<arith::ShRSIOp, arith::ShRUIOp>(op);
  const bool divides = shifts || isa<arith::DivUIOp, arith::FloorDivSIOp>(op);
  if (!divides && !isa<arith::RemUIOp, tile::ModOp, arith::AndIOp>(op))
    return std::nullopt;
  int64_t radix = getConstantIntValue(op->getOperand(1)).value_or(-1);
  if (shifts)
    radix = radix >= 0 && radix < 32 ? int64_t{1} << radix : 0;
  else if (isa<arith::AndIOp>(op))
    radix = llvm::isMask_64(radix) && radix > 0 && radix < kMaxFactor ? radix + 1 : 0;
  std::optional<SubscriptTerm> term = digitsOfVariable(op->getOperand(0), loop);
  if (!term || radix < 1 || radix > kMaxFactor / term->low || term->high % (term->low * radix) != 0)
    return std::nullopt;
  (divides ? term->low : term->high) = term->low * radix;
  return term;
}

/// Splits the rest of a subscript into multiples of `scale` and what lies below it, and gives a divisor of
/// the number of those multiples. Nothing if the lower part may carry into them.
std::optional<int64_t> divisorAbove(const LinearForm& rest, int64_t scale, Facts& facts) {
  LinearForm above;
  LinearForm below;
  above.constant = llvm::divideFloorSigned(rest.constant, scale);
  below.constant = llvm::mod(rest.constant, scale);
  for (auto [value, coefficient] : rest.terms)
    if (coefficient % scale == 0)
      above.terms[value] = coefficient / scale;
    else
      below.terms[value] = coefficient;
  return below.fact(facts).isWithin(0, scale - 1) ? std::optional(above.fact(facts).divisor) : std::nullopt;
}

bool overlap(const SubscriptTerm& a, const SubscriptTerm& b) {
  const auto endsBefore = [](const SubscriptTerm& x, const SubscriptTerm& y) {
    return x.high != 0 && x.high <= y.low;
  };
  return (a.axis == b.axis && !endsBefore(a, b) && !endsBefore(b, a)) ||
         (a.dimension == b.dimension && a.scale == b.scale);
}

FragmentUse useOfElement(const tile::Access& access, tile::ParallelOp loop, Facts& facts) {
  FragmentUse use{.fragment = Place(access.buffer).alloc(), .effect = access.effect};
  for (auto [dimension, index] : llvm::enumerate(access.indices)) {
    const LinearForm form(index);
    SmallVector<SubscriptTerm> found;
    for (auto [value, scale] : form.terms) {
      std::optional<SubscriptTerm> term = digitsOfVariable(value, loop);
      LinearForm rest = form;
      rest.take(value);
      const std::optional<int64_t> divisor =
          term && scale > 0 && scale <= kMaxFactor ? divisorAbove(rest, scale, facts) : std::nullopt;
      if (divisor)
        found.push_back({term->axis, static_cast<int>(dimension), term->low, term->high, scale, *divisor});
      else
        use.hasConstantOffsets = false;
    }
    llvm::sort(found, [](const auto& a, const auto& b) {
      return std::tie(a.axis, a.scale) > std::tie(b.axis, b.scale);
    });
    for (const SubscriptTerm& term : found)
      if (llvm::none_of(use.terms, [&](const SubscriptTerm& other) { return overlap(term, other); }))
        use.terms.push_back(term);
      else
        use.hasConstantOffsets = false;
  }
  return use;
}

/// The operand runs along all of the loop's dimensions but `skipped`.
FragmentUse useOfTile(const tile::Access& access, std::optional<size_t> skipped, Facts& facts) {
  const Place place(access.buffer);
  // A reduction gives its result to every thread that took part, as if they read it.
  FragmentUse use{.fragment = place.alloc(), .effect = skipped ? tile::Effect::Read : access.effect};
  for (auto [position, dimension] : llvm::enumerate(place.dimensions))
    use.terms.push_back(
        {.axis = static_cast<int>(position + (skipped && position >= *skipped ? 1 : 0)),
         .dimension = static_cast<int>(dimension),
         .offsetDivisor = place.offsets.empty() ? 0 : facts.of(place.offsets[dimension]).divisor});
  use.hasConstantOffsets =
      llvm::all_of(place.offsets, [](Value offset) { return matchPattern(offset, m_Constant()); });
  return use;
}

/// Makes two of the digit that steps across `stride`, if they can count the same.
void splitAt(Digits& digits, int dimension, int64_t stride) {
  for (auto* digit = digits.begin(); digit != digits.end(); ++digit) {
    if (digit->dimension != dimension || stride <= digit->stride || stride % digit->stride != 0)
      continue;
    if (const int64_t lower = stride / digit->stride; lower < digit->extent && digit->extent % lower == 0) {
      const Digit upper{std::exchange(digit->extent, lower) / lower, dimension, stride};
      digits.insert(digit + 1, upper);
      return;
    }
  }
}

/// A loop's thread digits, as a fragment's subscripts show them.
struct Image {
  Digits threads;
  bool hidesDigit = false;    ///< Threads with different iterations hold the same elements.
  bool obscuresDigit = false; ///< Some of those threads use different ones of them.

  Image(ArrayRef<SubscriptTerm> terms, const tile::Layout& loop) {
    Digits digits = loop.threads;
    for (const SubscriptTerm& term : terms)
      for (const int64_t boundary : {term.low, term.high})
        splitAt(digits, term.axis, boundary);
    threads = llvm::map_to_vector(digits, [](const Digit& digit) { return Digit{digit.extent}; });
    for (const SubscriptTerm& term : terms)
      for (auto [digit, image] : llvm::zip_equal(digits, threads)) {
        const int64_t end = digit.stride * digit.extent;
        if (digit.dimension != term.axis || term.low % end == 0 ||
            (term.high != 0 && digit.stride % term.high == 0))
          continue;
        if (digit.stride % term.low == 0 && term.high % end == 0 &&
            term.offsetDivisor % periodOf(term, digits) == 0)
          image = {digit.extent, term.dimension, digit.stride / term.low * term.scale};
        else
          obscuresDigit = true;
      }
    for (auto [digit, image] : llvm::zip_equal(digits, threads))
      hidesDigit |= image.isReplicated() && !digit.isReplicated();
    threads = tile::normalize(threads);
  }

  /// A step of this many in the term's value stays in the same thread.
  static int64_t periodOf(const SubscriptTerm& term, ArrayRef<Digit> digits) {
    int64_t period = 1;
    for (const Digit& digit : digits)
      if (const int64_t end = digit.stride * digit.extent;
          digit.dimension == term.axis && term.high % end == 0)
        period = std::max(period, end / term.low);
    return period;
  }
};

} // namespace

std::optional<Digits> FragmentUse::threadsFor(const tile::Layout& loop) const {
  const Image image(terms, loop);
  // A write would reach only one of the replicas.
  if (effect == tile::Effect::Atomic || (effect == tile::Effect::Write && image.hidesDigit))
    return std::nullopt;
  return image.threads;
}

bool FragmentUse::namesRegisters(const tile::Layout& loop) const {
  return hasConstantOffsets && !Image(terms, loop).obscuresDigit;
}

bool FragmentUse::fits(const tile::Layout& loop) const {
  const tile::Layout& own = Place(tile::AllocOp(fragment)).layout();
  // A reader is also served by a fragment that is whole in every thread along a dimension.
  FragmentUse relaxed = *this;
  llvm::erase_if(relaxed.terms,
                 [&](const SubscriptTerm& term) { return own.threadPeriod(term.dimension) == 1; });
  return relaxed.threadsFor(loop) == own.threads;
}

std::optional<tile::Layout> FragmentUse::loopLayout(ArrayRef<int64_t> extents) const {
  Digits threads = Place(tile::AllocOp(fragment)).layout().threads;
  for (const SubscriptTerm& term : terms)
    splitAt(threads, term.dimension, term.scale);
  for (Digit& digit : threads) {
    if (digit.isReplicated())
      continue;
    const SubscriptTerm* owner = nullptr;
    for (const SubscriptTerm& term : terms)
      if (term.dimension == digit.dimension && digit.stride % term.scale == 0 &&
          (!owner || term.scale > owner->scale))
        owner = &term;
    if (!owner)
      return std::nullopt;
    digit = {digit.extent, owner->axis, digit.stride / owner->scale * owner->low};
  }
  const tile::Layout layout = tile::Layout::fromThreads(threads, extents);
  return layout.covers(extents) && fits(layout) ? std::optional(layout) : std::nullopt;
}

bool FragmentUse::spans(ArrayRef<int64_t> extents) const {
  return llvm::all_of(llvm::enumerate(extents), [&](auto axis) {
    for (int64_t told = 1; told != 0 && told < axis.value();) {
      const auto* next = llvm::find_if(terms, [&](const SubscriptTerm& term) {
        return std::cmp_equal(term.axis, axis.index()) && term.low == told && term.high != told;
      });
      if (next == terms.end())
        return false;
      told = next->high;
    }
    return true;
  });
}

std::optional<TileLoop> TileLoop::of(Operation* op, Facts& facts) {
  if (!isa<tile::ParallelOp, tile::CopyOp, tile::FillOp, tile::ReduceOp, tile::ScanOp>(op))
    return std::nullopt;
  auto parallel = dyn_cast<tile::ParallelOp>(op);
  auto reduce = dyn_cast<tile::ReduceOp>(op);
  TileLoop loop{op, parallel ? parallel.getExtents() : Place(op->getOperand(0)).shape()};
  for (const tile::Access& access : tile::accessesWithin(op)) {
    if (Place(access.buffer).space() != tile::Space::Fragment)
      continue;
    const bool isResult = reduce && access.buffer == reduce.getDestination();
    loop.uses.push_back(
        parallel ? useOfElement(access, parallel, facts)
                 : useOfTile(access, isResult ? std::optional(reduce.getDimension()) : std::nullopt, facts));
  }
  return loop;
}

} // namespace tlc
