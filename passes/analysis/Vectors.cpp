#include "passes/analysis/Vectors.h"

#include "dialects/target/Target.h"
#include "passes/analysis/Runs.h"
#include "passes/analysis/StagedBuffers.h"

#include <numeric>

using namespace mlir;

namespace tlc {
namespace {

/// A test and a second path are not worth it for a pair of narrow elements.
constexpr int64_t kFewestChecked = 4;

Value variableOf(Operation* loop) { return loop->getRegion(0).getArguments().back(); }

/// How many elements one instruction may update, if the access is an atomic; else 0, which all widths divide.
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

/// How far `to` lies after `from` along their row, if they touch one row in the same iteration.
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

bool mayConflict(const tile::Access& a, const tile::Access& b) {
  return a.op != b.op && (a.writes() || b.writes()) && memoryOf(a.buffer) == memoryOf(b.buffer);
}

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

/// Every access of the loop, as a member of one vector of width 1.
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

/// The widest vectors whose addresses should pass the test of alignment.
int64_t alignedWidth(const VectorAccess& vector, Value variable, Facts& facts) {
  const tile::Access& access = vector.first();
  const Place place(access.buffer);
  if (access.indices.empty() || access.fieldBits > 0)
    return 1;
  LinearForm start(access.indices.back());
  const int64_t widest = place.tensor() ? widestCheckedRun(access, facts) : widestRun(access, facts);
  if (start.take(variable) != vector.memberCount() || widest == 1)
    return 1;
  if (const std::optional<int64_t> rotated = rotatedRunOf(access.op))
    return std::gcd(widest, *rotated);
  // An offset that the program is given, or loads, is more often aligned than not.
  if (place.tensor() && !access.writes())
    start.terms.remove_if(
        [](const auto& term) { return isa_and_present<arith::IndexCastOp>(term.first.getDefiningOp()); });
  const int64_t width = std::gcd(widest, start.fact(facts).divisor);
  return place.tensor() ? std::gcd(width, rowAlignment(place, access.indices, facts)) : width;
}

/// The same for the rows of a copy's or a fill's operand.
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

/// Whether each store along a tensor's rows can be a vector of a run. Single elements that lie a run apart
/// from thread to thread are stored several times slower than neighbouring ones.
bool storesAreAligned(Operation* scope, int64_t run, Facts& facts) {
  const auto isAligned = [&](const tile::Access& access, int64_t width) {
    const Place place(access.buffer);
    return !access.writes() || !place.tensor() || access.fieldBits > 0 ||
           width >= std::min(run, kVectorBytes / place.elementBytes());
  };
  const auto check = [&](Operation* op) {
    if (isa<tile::CopyOp, tile::FillOp>(op))
      return llvm::all_of(tile::accessesWithin(op), [&](const tile::Access& access) {
        return !Place(access.buffer).endsLikeWhole(1) || isAligned(access, alignedWidth(access, facts));
      });
    if (auto loop = dyn_cast<tile::ParallelOp>(op); !loop || loop.getExtents().empty())
      return true;
    return llvm::all_of(groupsOf(op), [&](const VectorAccess& vector) {
      const ValueRange indices = vector.first().indices;
      return indices.empty() || LinearForm(indices.back()).take(variableOf(op)) == 0 ||
             isAligned(vector.first(), alignedWidth(vector, variableOf(op), facts));
    });
  };
  return !scope->walk([&](Operation* op) { return WalkResult(success(check(op))); }).wasInterrupted();
}

class Widener {
public:
  Widener(Operation* loop, int64_t run) : loop_(loop), run_(run), runs_(loop, variableOf(loop)) {}

  void widen(VectorAccess& vector) {
    if (!llvm::all_of(vector.members, [&](const tile::Access& member) { return canLeaveItsPlace(member); }))
      return;
    vector.setWidth(provedWidth(vector));
    VectorAccess checked{.members = vector.members, .isChecked = true};
    checked.setWidth(std::gcd(alignedWidth(vector, variableOf(loop_), facts_), run_ * vector.memberCount()));
    const bool isWorthIt = checked.width >= kFewestChecked ||
                           checked.width * Place(vector.first().buffer).elementBytes() == kVectorBytes;
    if (checked.width > vector.width && isWorthIt && findBounds(checked) &&
        (vector.width == 1 || vector.first().writes() || !restsOnAGuess(checked)))
      vector = checked;
  }

  /// Gives the single loads of a run one test of their bounds. Each would otherwise be a branch, and be
  /// waited for.
  void shareTest(VectorAccess& vector, int64_t span) {
    const tile::Access& access = vector.first();
    if (vector.movesTogether() || access.writes() || vector.memberCount() > 1 || access.fieldBits > 0 ||
        !Place(access.buffer).tensor() || Place(access.buffer).windows() || !canLeaveItsPlace(access) ||
        LinearForm(access.indices.back()).take(variableOf(loop_)) != 1)
      return;
    if (VectorAccess checked{.members = vector.members, .span = span, .isChecked = true}; findBounds(checked))
      vector = checked;
  }

private:
  bool canLeaveItsPlace(const tile::Access& access) {
    if (access.indices.empty() || widestAtomic(access) == 1)
      return false;
    // The vector is built before the loop, where the sizes of a view from inside it do not exist.
    if (auto view = access.buffer.getDefiningOp<tile::ViewOp>();
        view && llvm::any_of(view.getSizes(), [&](Value size) {
          return loop_->isAncestor(size.getParentBlock()->getParentOp());
        }))
      return false;
    for (Operation* parent = access.op->getParentOp(); parent != loop_; parent = parent->getParentOp())
      if (!isa<scf::IfOp>(parent))
        return false;
    Values needed(access.indices);
    llvm::append_range(needed, llvm::make_first_range(masksOf(access.op, loop_)));
    return llvm::all_of(computationOf(needed, loop_), [&](Operation* op) { return runs_.canRepeat(op); });
  }

  int64_t provedWidth(const VectorAccess& vector) {
    const tile::Access& access = vector.first();
    const SmallVector<Mask> masks = masksOf(access.op, loop_);
    if (llvm::any_of(vector.members,
                     [&](const tile::Access& member) { return masksOf(member.op, loop_) != masks; }))
      return 1;
    const Runs::Progression row = runs_.progression(LinearForm(access.indices.back()), vector.memberCount());
    int64_t span = std::gcd(run_, row.length);
    Values steady(access.indices.drop_back());
    llvm::append_range(steady, llvm::make_first_range(masks));
    for (const Value value : steady)
      span = std::gcd(span, runs_.constancy(value));
    const int64_t width =
        std::gcd(std::gcd(std::gcd(widestRun(access, facts_), widestAtomic(access)), row.divisor),
                 span * vector.memberCount());
    return width * access.fieldBits % 8 != 0 ? 1 : width;
  }

  /// Whether its alignment is only hoped for, of an offset that nothing is known of.
  bool restsOnAGuess(const VectorAccess& vector) {
    LinearForm start(vector.first().indices.back());
    start.take(variableOf(loop_));
    return !rotatedRunOf(vector.first().op) && !start.fact(facts_).isMultipleOf(vector.width);
  }

  /// Whether a look at its first and last iterations can tell that the vector's run is whole.
  bool findBounds(VectorAccess& vector) {
    LinearForm start(vector.first().indices.back());
    start.take(variableOf(loop_));
    Values steady(vector.first().indices.drop_back());
    llvm::append_range(steady, llvm::make_first_range(start.terms));
    for (const tile::Access& member : vector.members)
      llvm::append_range(steady, llvm::make_first_range(masksOf(member.op, loop_)));
    const std::optional<Values> bounds = runs_.boundsToSteady(steady, vector.span);
    llvm::append_range(steady, vector.first().indices);
    if (!bounds ||
        !llvm::all_of(computationOf(steady, loop_), [&](Operation* op) { return isSafeUnmasked(op); }))
      return false;
    vector.bounds = *bounds;
    return true;
  }

  /// The test of a run computes indices and inner masks before it knows the outer masks.
  bool isSafeUnmasked(Operation* op) {
    auto load = dyn_cast<tile::LoadOp>(op);
    if (!load || op->getParentOp() == loop_)
      return true;
    const Place place(load.getBuffer());
    if (place.isMemory())
      return place.tensor() && !place.tensor().getWritten() && !mayOverlap(place.root);
    return llvm::all_of(llvm::zip(load.getIndices(), place.shape()), [&](auto pair) {
      return facts_.of(std::get<0>(pair)).isWithin(0, std::get<1>(pair) - 1);
    });
  }

  Operation* loop_;
  int64_t run_;
  Runs runs_;
  Facts facts_;
};

/// Narrows the vectors that would change the order of two accesses to one element.
void keepOrder(MutableArrayRef<VectorAccess> vectors, Operation* loop) {
  const SmallVector<tile::Access> accesses = tile::accessesWithin(loop);
  DenseMap<Operation*, VectorAccess*> vectorOf;
  for (VectorAccess& vector : vectors)
    for (const tile::Access& member : vector.members)
      vectorOf[member.op] = &vector;
  // The iterations of a serial loop may depend on each other; those of a parallel one do not.
  const bool isSerial = !isa<tile::ParallelOp>(loop);
  const auto narrow = [](VectorAccess* vector) {
    return std::exchange(*vector, {vector->members}).movesTogether();
  };
  for (bool changed = true; std::exchange(changed, false);)
    for (auto [position, earlier] : llvm::enumerate(accesses))
      for (const tile::Access& later : llvm::drop_begin(accesses, position + 1)) {
        VectorAccess *first = vectorOf[earlier.op], *second = vectorOf[later.op];
        if (first == second || (!first->movesTogether() && !second->movesTogether()) ||
            !mayConflict(earlier, later) || (!isSerial && distance(earlier, later).value_or(0) != 0))
          continue;
        if (isSerial || !later.writes())
          changed |= narrow(second);
        // Vectors are stored in the order of their first members.
        if (isSerial || (earlier.writes() && (!second->movesTogether() || second < first)))
          changed |= narrow(first);
      }
}

} // namespace

void VectorAccess::setWidth(int64_t elements) {
  width = elements;
  span = width / std::gcd(width, memberCount());
}

SmallVector<Mask> masksOf(Operation* op, Operation* loop) {
  SmallVector<Mask> masks;
  for (; op->getParentOp() != loop; op = op->getParentOp())
    if (auto branch = dyn_cast<scf::IfOp>(op->getParentOp()))
      masks.insert(masks.begin(), {branch.getCondition(), op->getBlock() == branch.thenBlock()});
  return masks;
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

tile::Layout coalescedLayout(Operation* op, ArrayRef<int64_t> extents, Facts& facts) {
  const int64_t threads = tile::threadsAround(op);
  const SmallVector<tile::Access> accesses = tile::accessesWithin(op);
  int64_t run = 1, checkedRun = 1;
  if (!isa<tile::ParallelOp>(op)) {
    for (const tile::Access& access : accesses) {
      run = std::max(run, Place(access.buffer).rowVectorWidth(facts));
      checkedRun = std::max(checkedRun, alignedWidth(access, facts));
    }
  } else if (!extents.empty()) {
    for (const VectorAccess& vector : groupsOf(op)) {
      const tile::Access& access = vector.first();
      if (access.indices.empty() ||
          LinearForm(access.indices.back()).take(variableOf(op)) != vector.memberCount())
        continue;
      const auto spanOf = [&](int64_t width) { return width / std::gcd(width, vector.memberCount()); };
      // A word of packed elements is enough: they take far more room once they are decoded.
      const int64_t limit =
          llvm::isPowerOf2_32(access.fieldBits) ? 32 / access.fieldBits : widestAtomic(access);
      run = std::max(run, std::gcd(spanOf(std::gcd(widestRun(access, facts), limit)), extents.back()));
      if (Place(access.buffer).tensor())
        checkedRun = std::max(checkedRun, spanOf(alignedWidth(vector, variableOf(op), facts)));
    }
  }
  // A fragment takes this layout to the statements that store it.
  const bool usesFragments = llvm::any_of(accesses, [](const tile::Access& access) {
    return Place(access.buffer).space() == tile::Space::Fragment;
  });
  Operation* kernel = op->getParentOfType<tile::KernelOp>();
  if (checkedRun > run &&
      (extents.back() % checkedRun == 0 || extents.back() >= kFewestRunsInRaggedRow * checkedRun) &&
      storesAreAligned(usesFragments && kernel ? kernel : op, checkedRun, facts))
    run = checkedRun;
  while (run > 1 && run * threads > ShapedType::getNumElements(extents)) // Busy threads matter more.
    run /= 2;
  return tile::Layout::coalesced(extents, threads, run);
}

SmallVector<VectorAccess> findVectorAccesses(Operation* loop, int64_t run) {
  // Nothing may move past an atomic that orders the accesses around it.
  if (loop->getRegion(0).getNumArguments() == 0 ||
      loop->walk([](tile::AtomicOp atomic) {
            return WalkResult(success(atomic.getOrder() == tile::MemoryOrder::Relaxed));
          })
          .wasInterrupted())
    return {};
  SmallVector<VectorAccess> vectors = groupsOf(loop);
  Widener widener(loop, run);
  for (VectorAccess& vector : vectors)
    if (Place(vector.first().buffer).isMemory() && run * vector.memberCount() > 1)
      widener.widen(vector);
  int64_t checkedSpan = 1;
  for (const VectorAccess& vector : vectors)
    checkedSpan = std::max(checkedSpan, vector.isChecked ? vector.span : 1);
  if (checkedSpan > 1)
    for (VectorAccess& vector : vectors)
      widener.shareTest(vector, checkedSpan);
  keepOrder(vectors, loop);
  llvm::erase_if(vectors, [](const VectorAccess& vector) { return !vector.movesTogether(); });
  return vectors;
}

} // namespace tlc
