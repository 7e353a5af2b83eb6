#include "passes/analysis/Vectors.h"

#include "passes/analysis/Place.h"
#include "passes/analysis/RowWalk.h"
#include "passes/analysis/Runs.h"
#include "passes/support/Queries.h"

#include <numeric>

using namespace mlir;

namespace tlc {
namespace {

/// A test and a second path are not worth it for a pair of narrow elements.
constexpr int64_t kFewestChecked = 4;

bool mayConflict(const tile::Access& a, const tile::Access& b) {
  return a.op != b.op && (a.writes() || b.writes()) && memoryOf(a.buffer) == memoryOf(b.buffer);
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

  std::string obstacleTo(VectorAccess vector) {
    const tile::Access& access = vector.first();
    if (widestAtomic(access) == 1)
      return "the target has no vector form of this atomic, or it is ordered, or its result is used";
    if (widestCheckedRun(access, facts_) == 1)
      return "the tensor is not known to start on a 16-byte boundary, with contiguous rows";
    if (auto serial = access.op->getParentOfType<LoopLikeOpInterface>();
        serial && loop_->isProperAncestor(serial))
      return "it stands in a serial loop; put that outside T.Parallel, with a fragment for what it carries";
    if (alignedWidth(vector, variableOf(loop_), facts_) == 1)
      return "its runs are not known to cover neighbours from an aligned address";
    if (run_ * vector.memberCount() == 1)
      return "a thread has no two neighbours of a row; use a wider tile or fewer threads, or transpose in "
             "shared memory";
    widen(vector);
    if (vector.movesTogether())
      return "the loop orders it against another access, perhaps to the same element";
    return "its place or its mask may change from one element to the next, other than at a bound such as `j "
           "< n`";
  }

private:
  bool canLeaveItsPlace(const tile::Access& access) {
    if (access.indices.empty() || widestAtomic(access) == 1)
      return false;
    // A vector is built outside the loop's body, where a view or a slot from inside it does not exist.
    if (isInside(loop_, access.buffer))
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
    const RowWalk walk(vector.first().indices.back(), variableOf(loop_));
    return !rotatedRunOf(vector.first().op) && !llvm::all_of(walk.offsets, [&](const LinearForm& offset) {
      return offset.fact(facts_).isMultipleOf(vector.width);
    });
  }

  /// Whether a look at its first and last iterations can tell that the vector's run is whole.
  bool findBounds(VectorAccess& vector) {
    const RowWalk walk(vector.first().indices.back(), variableOf(loop_));
    Values steady(vector.first().indices.drop_back());
    llvm::append_range(steady, walk.inputs);
    for (const tile::Access& member : vector.members)
      llvm::append_range(steady, llvm::make_first_range(masksOf(member.op, loop_)));
    const std::optional<RunBounds> bounds = runs_.boundsToSteady(steady, vector.span);
    llvm::append_range(steady, vector.first().indices);
    if (!bounds ||
        !llvm::all_of(computationOf(steady, loop_), [&](Operation* op) { return isSafeUnmasked(op); }))
      return false;
    vector.bounds = *bounds;
    if (!walk.isEven)
      vector.bounds.push_back({vector.first().indices.back(), RunBound::CountsUp});
    return true;
  }

  /// The test of a run computes indices and inner masks before it knows the outer masks.
  bool isSafeUnmasked(Operation* op) {
    auto load = dyn_cast<tile::LoadOp>(op);
    if (!load || op->getParentOp() == loop_)
      return true;
    const Place place(load.getBuffer());
    if (place.isMemory())
      return place.isConstantTensor();
    return areInBounds(load.getBuffer(), load.getIndices(), facts_);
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

SmallVector<Mask> masksOf(Operation* op, Operation* loop) {
  SmallVector<Mask> masks;
  for (; op->getParentOp() != loop; op = op->getParentOp())
    if (auto branch = dyn_cast<scf::IfOp>(op->getParentOp()))
      masks.insert(masks.begin(), {branch.getCondition(), op->getBlock() == branch.thenBlock()});
  return masks;
}

SmallVector<VectorAccess> findVectorAccesses(Operation* loop, int64_t run) {
  // Nothing may move past an atomic that orders the accesses around it, or past one whose elements are
  // unknown.
  if (loop->getRegion(0).getNumArguments() == 0 ||
      llvm::any_of(tile::accessesWithin(loop), [](const tile::Access& access) {
        auto atomic = dyn_cast<tile::AtomicOp>(access.op);
        return atomic ? atomic.getOrder() != tile::MemoryOrder::Relaxed
                      : isa<tile::CallOp, tile::AsyncVectorOp>(access.op);
      }))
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

std::string obstacleToVectors(const tile::Access& access, Operation* loop, int64_t run) {
  if (access.indices.empty() || loop->getRegion(0).getNumArguments() == 0 ||
      RowWalk(access.indices.back(), variableOf(loop)).step == 0)
    return "";
  for (const VectorAccess& vector : groupsOf(loop))
    if (vector.has(access.op))
      return Widener(loop, run).obstacleTo(vector);
  return "";
}

} // namespace tlc
