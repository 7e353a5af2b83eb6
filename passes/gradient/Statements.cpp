#include "passes/gradient/Statements.h"

#include "passes/analysis/LinearForm.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace tlc::gradient {
namespace {

bool isRead(const tile::Access& access) {
  if (auto gemm = dyn_cast<tile::GemmOp>(access.op); gemm && matchPattern(gemm.getAccumulate(), m_Zero()))
    if (access.buffer == gemm.getC() && access.buffer != gemm.getA() && access.buffer != gemm.getB())
      return false;
  return access.effect == tile::Effect::Read ||
         (access.effect == tile::Effect::Atomic && !access.op->use_empty());
}

Roots outerRoots(Operation* op, function_ref<bool(const tile::Access&)> test) {
  Roots roots;
  for (const tile::Access& access : tile::accessesWithin(op))
    if (const Value root = tile::rootOf(access.buffer); test(access) && !isInside(op, root))
      roots.insert(root);
  return roots;
}

/// The box that a tile statement sets, or null.
Value boxSetBy(Operation* op) {
  if (auto copy = dyn_cast<tile::CopyOp>(op))
    return copy.getBounds().empty() && !copy.getCombine() ? copy.getDestination() : Value();
  if (!isa<tile::FillOp, tile::GemmOp, tile::ReduceOp, tile::ScanOp>(op))
    return {};
  return tile::accessesWithin(op).back().buffer;
}

/// Counts the elements that boxes at constant places have set, such as the pages of a tile.
class Coverage {
public:
  /// Whether the whole buffer is now set.
  bool add(const Place& place) {
    const std::optional<SmallVector<int64_t>> corner = getConstantIntValues(getAsOpFoldResult(place.offsets));
    if (place.isView || !corner || corner->empty())
      return false;
    Box box{*corner, *corner};
    for (int64_t& end : box.second)
      ++end;
    for (auto [dimension, extent] : llvm::zip_equal(place.dimensions, place.shape()))
      box.second[dimension] += extent - 1;
    const auto meets = [&](const Box& other) {
      return llvm::all_of(llvm::seq(corner->size()), [&](size_t d) {
        return box.first[d] < other.second[d] && other.first[d] < box.second[d];
      });
    };
    if (llvm::any_of(boxes_, meets))
      return false;
    boxes_.push_back(box);
    count_ += place.buffer.getType().getElementCount();
    return count_ == place.whole.getType().getElementCount();
  }

private:
  using Box = std::pair<SmallVector<int64_t>, SmallVector<int64_t>>;
  SmallVector<Box> boxes_;
  int64_t count_ = 0;
};

void addChain(Value value, Operation* scope, SetVector<Operation*>& chain, const IRMapping* known = nullptr) {
  Operation* op = value.getDefiningOp();
  if (!op || !scope->isProperAncestor(op) || chain.contains(op) || (known && known->contains(value)))
    return;
  for (const Value input : inputsOf(op))
    addChain(input, scope, chain, known);
  chain.insert(op);
}

} // namespace

void refuse(Location location, const Twine& message) {
  emitError(location) << message;
  throw Refusal();
}

bool isGlobal(Value buffer) {
  return cast<tile::BufferType>(buffer.getType()).getSpace() == tile::Space::Global;
}

bool isControl(Operation* op) { return isa<scf::ForOp, scf::WhileOp, scf::IfOp>(op); }

bool isSequential(Operation* op) {
  if (auto atomic = dyn_cast<tile::AtomicOp>(op))
    return atomic.getOrder() == tile::MemoryOrder::Relaxed && atomic.getKind() != tile::AtomicKind::Load &&
           atomic.getKind() != tile::AtomicKind::Cas;
  return !isa<tile::TileDialect>(op->getDialect()) ||
         isa<tile::KernelOp, tile::AllocOp, tile::ViewOp, tile::WindowsOp, tile::SliceOp, tile::LoadOp,
             tile::StoreOp, tile::ParallelOp, tile::CopyOp, tile::FillOp, tile::GemmOp, tile::ReduceOp,
             tile::ClusterReduceOp, tile::ScanOp, tile::ModOp, tile::ThreadIdOp, tile::PrintOp,
             tile::AssertOp, tile::CallOp, tile::CustomGradientOp, tile::GradientsOp>(op);
}

bool isForEffect(Operation* op) {
  return isa<tile::PrintOp, tile::AssertOp>(op) ||
         (isa<tile::CallOp>(op) && op->use_empty() && writesOf(op).empty());
}

Ops statementsOf(Block& block) {
  return llvm::filter_to_vector(llvm::make_pointer_range(block),
                                [](Operation* op) { return !op->hasTrait<OpTrait::IsTerminator>(); });
}

Builder builderAfter(Operation* op) { return {op->getLoc(), op->getBlock(), std::next(op->getIterator())}; }

Builder builderAtEnd(Block& block, Location location) {
  const bool isClosed = !block.empty() && block.back().hasTrait<OpTrait::IsTerminator>();
  return {location, &block, isClosed ? block.back().getIterator() : block.end()};
}

Roots readsOf(Operation* op) { return outerRoots(op, isRead); }

Roots writesOf(Operation* op) { return outerRoots(op, std::mem_fn(&tile::Access::writes)); }

Roots killsOf(Operation* op) {
  Roots kills;
  if (op->hasAttr(kRestoreAttribute))
    return kills;
  if (const Value box = boxSetBy(op); box && Place(box).isEntire())
    kills.insert(tile::rootOf(box));
  if (auto store = dyn_cast<tile::StoreOp>(op))
    if (Place(store.getBuffer()).isEntire() && store.getBuffer().getType().getElementCount() == 1)
      kills.insert(store.getBuffer());
  if (auto loop = dyn_cast<tile::ParallelOp>(op))
    for (tile::StoreOp store : loop.getOps<tile::StoreOp>())
      if (spansBuffer(loop, store.getBuffer(), store.getIndices()) && !isInside(loop, store.getBuffer()))
        kills.insert(store.getBuffer());
  if (auto branch = dyn_cast<scf::IfOp>(op); branch && branch.elseBlock()) {
    Roots first;
    for (Operation& inner : *branch.thenBlock())
      first.set_union(killsOf(&inner));
    for (Operation& inner : *branch.elseBlock())
      for (const Value root : killsOf(&inner))
        if (first.contains(root))
          kills.insert(root);
  }
  return kills;
}

Roots exposedIn(ArrayRef<Operation*> statements) {
  Roots exposed, killed;
  DenseMap<Value, Coverage> parts;
  for (Operation* op : statements) {
    Roots reads;
    if (isControl(op)) {
      for (Region& region : op->getRegions())
        for (Block& block : region)
          reads.set_union(exposedIn(statementsOf(block)));
    } else {
      reads = readsOf(op);
    }
    for (const Value root : reads)
      if (!killed.contains(root) && !isInside(op, root))
        exposed.insert(root);
    killed.set_union(killsOf(op));
    if (const Value box = boxSetBy(op); box && !isGlobal(box) && parts[tile::rootOf(box)].add(Place(box)))
      killed.insert(tile::rootOf(box));
  }
  return exposed;
}

bool spansBuffer(tile::ParallelOp loop, Value buffer, ValueRange indices) {
  const Place place(buffer);
  if (!place.isEntire() ||
      place.buffer.getType().getElementCount() != ShapedType::getNumElements(loop.getExtents()))
    return false;
  DenseSet<Value> seen;
  return llvm::all_of(llvm::zip_equal(indices, place.shape()), [&](auto pair) {
    const auto [index, size] = pair;
    const auto argument = dyn_cast<BlockArgument>(index);
    if (argument && argument.getOwner() == loop.getBody())
      return loop.getExtents()[argument.getArgNumber()] == size && (size == 1 || seen.insert(index).second);
    return size == 1 && isZeroInteger(index);
  });
}

bool areEqual(ValueRange first, ValueRange second) {
  return llvm::equal(first, second, [](Value one, Value other) {
    LinearForm difference(one);
    difference.add(other, -1);
    return difference.terms.empty() && difference.constant == 0;
  });
}

Ops chainOf(ValueRange values, Operation* scope) {
  SetVector<Operation*> chain;
  for (const Value value : values)
    addChain(value, scope, chain);
  return Ops(chain.getArrayRef());
}

bool dependsOn(ValueRange values, Value source, Operation* scope) {
  return llvm::is_contained(values, source) || llvm::any_of(chainOf(values, scope), [&](Operation* op) {
           return llvm::is_contained(inputsOf(op), source);
         });
}

Values recompute(Builder& builder, ValueRange values, Operation* scope, IRMapping& mapping) {
  SetVector<Operation*> chain;
  for (const Value value : values)
    addChain(value, scope, chain, &mapping);
  for (Operation* op : chain)
    builder.clone(*op, mapping);
  return llvm::map_to_vector(values, [&](Value value) { return mapping.lookupOrDefault(value); });
}

Value allocateFragment(Builder& builder, ArrayRef<int64_t> shape, Type type, const Twine& name) {
  if (!shape.empty())
    return allocate(builder, tile::Space::Fragment, shape, type, name);
  const Value one = allocate(builder, tile::Space::Fragment, {1}, type, name);
  return tile::SliceOp::create(builder, one, Value(Index(builder, 0)), shape, shape);
}

tile::ParallelOp forEach(Builder& builder, ArrayRef<int64_t> shape, function_ref<void(ValueRange)> build) {
  return shape.empty() ? parallelLoop(builder, {1}, [&](ValueRange) { build({}); })
                       : parallelLoop(builder, shape, build);
}

Value reduceAway(Builder& builder, tile::Reduction kind, Value buffer, size_t dimension) {
  const Place place(buffer);
  SmallVector<int64_t> shape(place.shape());
  shape.erase(shape.begin() + dimension);
  const Value result = allocateFragment(builder, shape, place.elementType(), place.name());
  tile::ReduceOp::create(builder, kind, buffer, result, dimension);
  return result;
}

Value allocateLike(Builder& builder, Value root, const Twine& suffix) {
  const Place place(root);
  return allocate(builder, place.space(), place.shape(), place.elementType(), place.name() + suffix);
}

void unrollIfShort(scf::ForOp loop, int64_t most) {
  const std::optional<int64_t> first = getConstantIntValue(loop.getLowerBound()),
                               end = getConstantIntValue(loop.getUpperBound()),
                               step = getConstantIntValue(loop.getStep());
  if (!first || !end || !step || llvm::divideCeilSigned(*end - *first, *step) > most)
    return;
  unrollFully(loop);
}

void tidy(Operation* scope) {
  auto program = isa<tile::ProgramOp>(scope) ? scope : scope->getParentOfType<tile::ProgramOp>();
  (void)applyPatternsGreedily(program, FrozenRewritePatternSet(),
                              GreedyRewriteConfig().setUseTopDownTraversal().setRegionSimplificationLevel(
                                  GreedySimplifyRegionLevel::Disabled));
  IRRewriter rewriter(scope->getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, program);
}

} // namespace tlc::gradient
