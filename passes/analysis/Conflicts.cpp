#include "passes/analysis/Conflicts.h"

#include "passes/analysis/LinearForm.h"
#include "passes/analysis/Place.h"
#include "passes/support/Queries.h"

#include <numeric>

using namespace mlir;

namespace tlc {
namespace {

/// What an access covers of one dimension.
struct Span {
  LinearForm start;
  int64_t extent = 1;
};

/// Empty if it covers the whole buffer.
SmallVector<Span> boxOf(const tile::Access& access) {
  const Place place(access.buffer);
  SmallVector<Span> box;
  for (const Value corner : access.indices.empty() ? place.offsets : access.indices)
    box.push_back({LinearForm(corner)});
  if (!place.offsets.empty())
    for (auto [dimension, extent] : llvm::zip_equal(place.dimensions, place.shape()))
      box[dimension].extent = extent;
  return box;
}

/// Whether the spans are apart when `second` starts at least `lead` further on than its form says, or at
/// least as far back if `lead` is negative.
bool areApart(Span first, Span second, int64_t lead, Facts& facts) {
  const int64_t distance = std::exchange(second.start.constant, 0) - std::exchange(first.start.constant, 0);
  const Fact a = first.start.fact(facts), b = second.start.fact(facts);
  const int64_t period = std::gcd(std::gcd(a.divisor, b.divisor), lead);
  if (period > 0 && llvm::mod(distance, period) >= first.extent &&
      llvm::mod(-distance, period) >= second.extent)
    return true;
  if (a.min == INT64_MIN || b.min == INT64_MIN)
    return false;
  return (lead >= 0 && b.min - a.max + distance + lead >= first.extent) ||
         (lead <= 0 && a.min - b.max - distance - lead >= second.extent);
}

/// `align` drops what the two corners have in common, and gives the lead of the second.
bool boxesMayMeet(const tile::Access& first, const tile::Access& second, Facts& facts,
                  function_ref<int64_t(LinearForm&, LinearForm&)> align) {
  const Place a(first.buffer), b(second.buffer);
  if (a.root != b.root)
    return mayOverlap(a.root) && mayOverlap(b.root);
  // Windows overlap each other, and packed elements share bytes.
  if (a.whole != b.whole || a.windows() || a.hasChangingShape() || first.fieldBits > 0 ||
      second.fieldBits > 0)
    return true;
  for (auto [x, y] : llvm::zip(boxOf(first), boxOf(second)))
    if (const int64_t lead = align(x.start, y.start); areApart(x, y, lead, facts))
      return false;
  return true;
}

/// Whether it comes from outside the loop, through a few steps of arithmetic at most.
bool isInvariant(Value value, Operation* loop, int depth = 4) {
  if (!isInside(loop, value))
    return true;
  Operation* op = value.getDefiningOp();
  return op && depth > 0 && isArithmetic(op) && llvm::all_of(op->getOperands(), [&](Value operand) {
           return isInvariant(operand, loop, depth - 1);
         });
}

/// The kind of an atomic whose result nothing uses, if atomics of that kind commute.
std::optional<tile::AtomicKind> commutingKindOf(Operation* op) {
  if (auto copy = dyn_cast<tile::CopyOp>(op))
    return copy.getCombine();
  auto atomic = dyn_cast<tile::AtomicOp>(op);
  return atomic && atomic.use_empty() && atomic.getKind() < tile::AtomicKind::Exchange
             ? std::optional(atomic.getKind())
             : std::nullopt;
}

} // namespace

bool comesFirst(Operation* first, Operation* second) {
  for (Operation* op = first; op->getBlock(); op = op->getParentOp())
    if (Operation* other = op->getBlock()->findAncestorOpInBlock(*second))
      // Threads may take the two arms of a branch in either order.
      return op == other ? first != second : op->isBeforeInBlock(other);
  return true;
}

bool synchronizes(Operation* op) {
  auto atomic = dyn_cast<tile::AtomicOp>(op);
  return atomic && Place(atomic.getBuffer()).tensor() &&
         (!atomic.use_empty() || atomic.getOrder() != tile::MemoryOrder::Relaxed);
}

bool commute(const tile::Access& first, const tile::Access& second) {
  auto earlier = dyn_cast<tile::AtomicOp>(first.op), later = dyn_cast<tile::AtomicOp>(second.op);
  if (earlier && later && earlier.getKind() == tile::AtomicKind::Load && later.getKind() == earlier.getKind())
    return true;
  return first.effect == tile::Effect::Atomic && second.effect == tile::Effect::Atomic &&
         commutingKindOf(first.op) && commutingKindOf(first.op) == commutingKindOf(second.op) &&
         (!later || later.getOrder() == tile::MemoryOrder::Relaxed);
}

bool conflict(Operation* first, Operation* second) {
  const SmallVector<tile::Access> others = tile::accessesWithin(second);
  return llvm::any_of(tile::accessesWithin(first), [&](const tile::Access& a) {
    return llvm::any_of(others, [&](const tile::Access& b) {
      const Value x = tile::rootOf(a.buffer), y = tile::rootOf(b.buffer);
      return (a.writes() || b.writes()) && (x == y || (mayOverlap(x) && mayOverlap(y)));
    });
  });
}

bool Conflicts::mayMeet(const tile::Access& first, const tile::Access& second) {
  return boxesMayMeet(first, second, facts_, [](LinearForm&, LinearForm&) { return 0; });
}

bool Conflicts::mayMeetAcross(const tile::Access& first, const tile::Access& second, Operation* loop) {
  if ((synchronizes(first.op) && Place(second.buffer).tensor()) ||
      (synchronizes(second.op) && Place(first.buffer).tensor()))
    return true;
  auto counted = dyn_cast_or_null<scf::ForOp>(loop);
  const int64_t step = counted ? getConstantIntValue(counted.getStep()).value_or(0) : 0;
  return boxesMayMeet(first, second, facts_, [&](LinearForm& a, LinearForm& b) {
    int64_t lead = 0;
    for (auto [term, factor] : LinearForm(a).terms) {
      const bool counts =
          step > 0 && llvm::isInt<32>(step) && llvm::isInt<20>(factor) && term == counted.getInductionVar();
      if (b.terms.lookup(term) != factor || threads_.varies(term) ||
          (loop && !counts && !isInvariant(term, loop)))
        continue;
      lead = counts ? factor * step : lead;
      a.take(term);
      b.take(term);
    }
    return lead;
  });
}

bool Conflicts::mayFollow(const tile::Access& first, const tile::Access& second, Operation* scope) {
  if ((!first.writes() && !second.writes()) || commute(first, second) || !scope->isAncestor(first.op) ||
      !scope->isAncestor(second.op))
    return false;
  if (comesFirst(first.op, second.op) && mayMeetAcross(first, second, nullptr))
    return true;
  for (Operation* op = first.op; op != scope;)
    if (op = op->getParentOp(); isa<LoopLikeOpInterface, tile::ParallelOp>(op) && op->isAncestor(second.op) &&
                                mayMeetAcross(first, second, op))
      return true;
  return false;
}

const tile::Access* Conflicts::findFollowed(ArrayRef<tile::Access> earlier, const tile::Access& second,
                                            Operation* scope) {
  const auto* found =
      llvm::find_if(earlier, [&](const tile::Access& first) { return mayFollow(first, second, scope); });
  return found == earlier.end() ? nullptr : found;
}

} // namespace tlc
