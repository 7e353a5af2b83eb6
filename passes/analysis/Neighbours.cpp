#include "passes/analysis/Neighbours.h"

#include "dialects/target/Target.h"
#include "passes/analysis/RowWalk.h"

#include <numeric>

using namespace mlir;

namespace tlc {
namespace {

/// The accesses that with `first` cover neighbours, iteration after iteration. Empty if some are missing.
SmallVector<tile::Access, 1> interleavedFrom(const tile::Access& first, ArrayRef<tile::Access> all,
                                             Value variable) {
  const int64_t step = first.indices.empty() ? 0 : LinearForm(first.indices.back()).take(variable);
  SmallVector<tile::Access, 1> members;
  while (step > 1 && std::cmp_less(members.size(), step)) {
    const auto* next = llvm::find_if(all, [&](const tile::Access& other) {
      return other.effect == first.effect && distance(first, other) == static_cast<int64_t>(members.size());
    });
    if (next == all.end())
      return {};
    members.push_back(*next);
  }
  return members;
}

/// What divides the offset into a tensor of the row at these indices.
int64_t rowAlignment(const Place& place, ValueRange indices, Facts& facts) {
  const int64_t most = kVectorBytes / place.elementBytes();
  int64_t alignment = most, dense = 1;
  for (size_t dimension = indices.size() - 1; dimension-- > 0;) {
    dense = std::gcd(most, dense * std::gcd(most, facts.of(place.sizes()[dimension + 1]).divisor));
    const int64_t stride = place.isView ? dense : facts.of(place.tensor().getStrides()[dimension]).divisor;
    alignment =
        std::gcd(alignment, std::gcd(most, stride) * std::gcd(most, facts.of(indices[dimension]).divisor));
  }
  return alignment;
}

} // namespace

void VectorAccess::setWidth(int64_t elements) {
  width = elements;
  span = width / std::gcd(width, memberCount());
}

Value variableOf(Operation* loop) { return loop->getRegion(0).getArguments().back(); }

std::optional<int64_t> distance(const tile::Access& from, const tile::Access& to) {
  if (from.buffer != to.buffer || from.fieldBits > 0 || to.fieldBits > 0 || from.indices.empty() ||
      from.indices.size() != to.indices.size())
    return std::nullopt;
  int64_t along = 0;
  for (auto [a, b] : llvm::zip_equal(from.indices, to.indices)) {
    LinearForm difference(b);
    difference.add(a, -1);
    if (along != 0 || !difference.terms.empty())
      return std::nullopt;
    along = difference.constant;
  }
  return along;
}

SmallVector<VectorAccess> groupsOf(Operation* loop) {
  const SmallVector<tile::Access> accesses = tile::accessesWithin(loop);
  SmallVector<tile::Access> left = accesses;
  SmallVector<VectorAccess> interleaved;
  for (const tile::Access& access : accesses) {
    const auto members = interleavedFrom(access, left, variableOf(loop));
    for (const tile::Access& member : members)
      llvm::erase_if(left, [&](const tile::Access& other) { return other.op == member.op; });
    if (!members.empty())
      interleaved.push_back({members});
  }
  SmallVector<VectorAccess> groups;
  for (const tile::Access& access : accesses) {
    const auto* group =
        llvm::find_if(interleaved, [&](const VectorAccess& one) { return one.first().op == access.op; });
    if (group != interleaved.end())
      groups.push_back(*group);
    else if (llvm::any_of(left, [&](const tile::Access& other) { return other.op == access.op; }))
      groups.push_back({{access}});
  }
  return groups;
}

int64_t widestAtomic(const tile::Access& access) {
  auto atomic = dyn_cast<tile::AtomicOp>(access.op);
  if (!atomic)
    return 0;
  const Place place(access.buffer);
  const Type type = place.elementType();
  const Target* target = findTarget(atomic->getParentOfType<tile::ProgramOp>().getTarget().value_or(""));
  if (!target || !place.tensor() || !atomic.use_empty() || atomic.getKind() != tile::AtomicKind::Add ||
      atomic.getOrder() != tile::MemoryOrder::Relaxed)
    return 1;
  if (target->hasVectorAtomics && isa<Float16Type, BFloat16Type, Float32Type>(type))
    return kVectorBytes / place.elementBytes();
  return target->hasHalfPairAtomics && type.isF16() ? 2 : 1;
}

int64_t widestRun(const tile::Access& access, Facts& facts) {
  const Place place(access.buffer);
  if (access.fieldBits == 0)
    return place.vectorWidth(facts);
  return place.isMemory() && 8 % access.fieldBits == 0 ? place.vectorWidth(facts) * 8 / access.fieldBits : 1;
}

int64_t widestCheckedRun(const tile::Access& access, Facts& facts) {
  const Place place(access.buffer);
  if (!place.tensor() || !place.tensor().getAligned() || place.windows() || access.fieldBits > 0 ||
      place.whole.getType().getRank() == 0 ||
      (!place.isView && facts.of(place.tensor().getStrides().back()).constant() != 1))
    return 1;
  return std::gcd(kVectorBytes / place.elementBytes(), widestAtomic(access));
}

std::optional<int64_t> rotatedRunOf(Operation* access) {
  const auto run = access ? access->getAttrOfType<IntegerAttr>(kAlignedRunAttribute) : nullptr;
  return run ? std::optional(run.getInt()) : std::nullopt;
}

int64_t alignedWidth(const VectorAccess& vector, Value variable, Facts& facts) {
  const tile::Access& access = vector.first();
  const Place place(access.buffer);
  if (access.indices.empty() || access.fieldBits > 0)
    return 1;
  RowWalk walk(access.indices.back(), variable);
  int64_t width = place.tensor() ? widestCheckedRun(access, facts) : widestRun(access, facts);
  if (walk.step != vector.memberCount() || width == 1)
    return 1;
  if (const std::optional<int64_t> rotated = rotatedRunOf(access.op))
    return std::gcd(width, *rotated);
  for (LinearForm& offset : walk.offsets) {
    // An offset that the program is given, or loads, is more often aligned than not.
    if (place.tensor() && !access.writes())
      offset.terms.remove_if(
          [](const auto& term) { return isa_and_present<arith::IndexCastOp>(term.first.getDefiningOp()); });
    width = std::gcd(width, offset.fact(facts).divisor);
  }
  return place.tensor() ? std::gcd(width, rowAlignment(place, access.indices, facts)) : width;
}

int64_t alignedWidth(const tile::Access& access, Facts& facts) {
  const Place place(access.buffer);
  const int64_t widest = widestCheckedRun(access, facts);
  if (widest == 1 || !place.endsLikeWhole(1))
    return 1;
  const bool isOneRow = place.buffer.getType().getElementCount() == place.shape().back();
  if (place.offsets.empty())
    return isOneRow ? widest : place.vectorWidth(facts);
  return std::gcd(isOneRow ? rowAlignment(place, place.offsets, facts) : place.vectorWidth(facts),
                  facts.of(place.offsets.back()).divisor);
}

} // namespace tlc
