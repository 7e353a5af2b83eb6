// Refuses programs that provably overrun a buffer, or whose parallel iterations provably clash.
#include "passes/Passes.h"
#include "passes/analysis/LinearForm.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/Uniformity.h"
#include "passes/support/Queries.h"

#include <map>

using namespace mlir;

namespace tlc {
namespace {

using Point = SmallVector<int64_t>;

bool runsKnownCourse(Operation* op, Facts& facts) {
  if (!isa<scf::ForOp, tile::ParallelOp, tile::KernelOp>(op) ||
      !llvm::all_of(op->getOperands(), [&](Value bound) { return facts.of(bound).constant().has_value(); }))
    return false;
  auto loop = dyn_cast<scf::ForOp>(op);
  if (!loop)
    return true;
  const int64_t start = facts.of(loop.getLowerBound()).min;
  return start < facts.of(loop.getUpperBound()).min && start % facts.of(loop.getStep()).min == 0;
}

/// Whether `op` certainly runs with the least and the greatest value that the facts allow the index.
bool reachesItsRange(Operation* op, const LinearForm& index, Facts& facts) {
  for (Operation* parent = op->getParentOp(); !isa<tile::KernelOp>(parent); parent = parent->getParentOp())
    if (!runsKnownCourse(parent, facts))
      return false;
  return llvm::all_of(index.terms, [&](std::pair<Value, int64_t> term) {
    Operation* definition = term.first.getDefiningOp();
    return definition ? isa<tile::ThreadIdOp>(definition)
                      : runsKnownCourse(term.first.getParentBlock()->getParentOp(), facts);
  });
}

LogicalResult checkBounds(const tile::Access& access, Facts& facts) {
  const Place place(access.buffer);
  for (auto [dimension, index] : llvm::enumerate(place.offsets.empty() ? access.indices : place.offsets)) {
    const LinearForm form(index);
    const Fact range = form.fact(facts);
    if (place.tensor()) {
      if (range.max < 0 && !access.indices.empty())
        emitWarning(access.op->getLoc()) << "this index is always negative, so it lies outside `"
                                         << place.name() << "`; only a negative constant counts from the end";
      continue;
    }
    const auto* along = llvm::find(place.dimensions, static_cast<int64_t>(dimension));
    const bool isBox = !place.offsets.empty() && along != place.dimensions.end();
    const int64_t size = place.whole.getType().getShape()[dimension];
    const int64_t beyond = isBox ? place.shape()[along - place.dimensions.begin()] - 1 : 0;
    if (!range.isWithin(0, size - 1 - beyond) &&
        (form.terms.empty() || reachesItsRange(access.op, form, facts)))
      return emitError(access.op->getLoc()) << "index " << (range.min < 0 ? range.min : range.max + beyond)
                                            << " is out of bounds for dimension " << dimension << " of `"
                                            << place.name() << "`, which runs from 0 to " << size - 1;
  }
  return success();
}

/// Tries a few iterations along each axis: neighbours, powers of two and the last one.
class ClashFinder {
public:
  explicit ClashFinder(tile::ParallelOp loop)
      : loop_(loop), iteration_(Uniformity::onIteration(loop, loop.getBody()->getArguments())) {}

  LogicalResult run() {
    for (const auto& [root, accesses] : accessesByRoot(loop_)) {
      if (Place(root).space() == tile::Space::Local || !anyWrites(accesses))
        continue;
      std::map<Element, SmallVector<Touch>> touches;
      for (const Point& point : samples()) {
        Facts facts;
        for (auto [variable, value] : llvm::zip(loop_.getBody()->getArguments(), point))
          facts.pin(variable, value);
        for (const tile::Access& access : accesses)
          if (const std::optional<Element> element = elementOf(access, facts))
            if (failed(record({access, point}, touches[*element])))
              return failure();
      }
    }
    return success();
  }

private:
  /// The buffer, then for each index its constant part and the terms that all iterations share.
  using Element = std::vector<std::pair<const void*, int64_t>>;

  struct Touch {
    tile::Access access;
    Point point;
  };

  SmallVector<Point> samples() {
    SmallVector<Point> points(1, Point(loop_.getExtents().size(), 0));
    for (auto [axis, extent] : llvm::enumerate(loop_.getExtents()))
      for (int64_t at = 1; at < extent; at = at == extent - 1 ? extent : std::min(at * 2, extent - 1)) {
        Point point = points.front();
        point[axis] = at;
        points.push_back(point);
      }
    return points;
  }

  /// Nothing, unless this iteration certainly makes the access whenever any other does.
  std::optional<Element> elementOf(const tile::Access& access, Facts& facts) {
    if (!isa<tile::LoadOp, tile::StoreOp>(access.op) ||
        iteration_.anyVaries(Place(access.buffer).innerSizesOfView()))
      return std::nullopt;
    for (Operation* op = access.op; op->getParentOp() != loop_; op = op->getParentOp()) {
      auto branch = dyn_cast<scf::IfOp>(op->getParentOp());
      if (branch
              ? facts.of(branch.getCondition()).constant() != (op->getBlock() == branch.thenBlock() ? 1 : 0)
              : iteration_.diverges(op->getParentOp()))
        return std::nullopt;
    }
    Element element = {{access.buffer.getAsOpaquePointer(), 0}};
    for (auto [index, size] : llvm::zip(access.indices, Place(access.buffer).shape())) {
      LinearForm form(index);
      for (auto [value, coefficient] : form.terms) {
        if (const auto known = facts.of(value).constant())
          form.constant += *known * coefficient;
        else if (iteration_.varies(value))
          return std::nullopt;
        else
          element.emplace_back(value.getAsOpaquePointer(), coefficient);
      }
      const Fact range = facts.of(index);
      if (range.max < 0 || (!ShapedType::isDynamic(size) && range.min >= size))
        return std::nullopt;
      element.emplace_back(nullptr, form.constant);
    }
    return element;
  }

  /// Two iterations that store the same value do not depend on each other.
  bool agree(const Touch& first, const Touch& second) {
    if (first.access.op != second.access.op)
      return false;
    Values differing;
    for (const BlockArgument variable : loop_.getBody()->getArguments())
      if (first.point[variable.getArgNumber()] != second.point[variable.getArgNumber()])
        differing.push_back(variable);
    return !Uniformity::onIteration(loop_, differing).varies(cast<tile::StoreOp>(first.access.op).getValue());
  }

  LogicalResult record(const Touch& touch, SmallVector<Touch>& earlier) {
    for (const Touch& other : earlier) {
      if (other.point == touch.point || !(other.access.writes() || touch.access.writes()) ||
          agree(other, touch))
        continue;
      const bool bothWrite = other.access.writes() && touch.access.writes();
      return emitError((touch.access.writes() ? touch : other).access.op->getLoc())
             << "iterations (" << other.point << ") and (" << touch.point
             << ") of T.Parallel clash: " << (bothWrite ? "both write" : "one reads and one writes")
             << " the same element of `" << Place(touch.access.buffer).name()
             << "`; use a reduction, an atomic or T.serial";
    }
    earlier.push_back(touch);
    return success();
  }

  tile::ParallelOp loop_;
  Uniformity iteration_;
};

/// A load or a plain store comes to the same however many threads make it.
bool mayBeRepeated(tile::AtomicOp atomic) {
  return atomic.getKind() == tile::AtomicKind::Load ||
         (atomic.getKind() == tile::AtomicKind::Exchange && atomic.use_empty());
}

} // namespace

LogicalResult checkAccesses(tile::KernelOp kernel, const PassContext& /*context*/) {
  Facts facts;
  const Uniformity threads = Uniformity::onThread(kernel);
  for (const tile::Access& access : tile::accessesWithin(kernel)) {
    if (failed(checkBounds(access, facts)))
      return failure();
    if (const Place place(access.buffer); access.writes() && place.windows())
      return emitError(access.op->getLoc()) << "the windows of `" << place.name() << "` can only be read";
    if (auto atomic = dyn_cast<tile::AtomicOp>(access.op); atomic && !mayBeRepeated(atomic) &&
                                                           threads.isUniform(access.op) &&
                                                           tile::threadsAround(access.op) > 1)
      emitWarning(access.op->getLoc())
          << "this atomic runs once for each of the block's " << tile::threadsAround(access.op)
          << " threads; to run it once, put it under a test of the thread's index";
  }
  return failure(kernel.walk([](tile::ParallelOp loop) { return WalkResult(ClashFinder(loop).run()); })
                     .wasInterrupted());
}

} // namespace tlc
