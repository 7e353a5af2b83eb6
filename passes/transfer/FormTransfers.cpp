// Takes the stores and atomics out of a loop over a product's result, where each thread holds only two
// neighbours of a row. The loop leaves their values in a fragment, which then goes out as a whole:
//
//     for i, j:                             for i, j: value[i, j] = f(total[i, j])
//       if first + i < end:          ->     copy value to Y[first, 0] below [end - first, ...]
//         Y[first + i, j] = f(total[i, j])
//
// Rows that are scattered, or masked in another way, pass through shared memory to a second loop. A loop that
// only sends a shared tile to a box, as a tile atomic does, becomes a copy too, for TMA.
#include "passes/Passes.h"
#include "passes/analysis/FragmentUses.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/Runs.h"
#include "passes/analysis/Stores.h"
#include "passes/analysis/Uniformity.h"
#include "passes/analysis/Vectors.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

/// The loop's layout, if that is a matrix instruction's.
std::optional<tile::Layout> matrixLayoutOf(tile::ParallelOp parallel) {
  Facts facts;
  const TileLoop loop = *TileLoop::of(parallel, facts);
  for (const FragmentUse& use : loop.uses)
    if (std::optional<tile::Layout> layout = use.loopLayout(loop.extents);
        layout && loop.extents.size() == 2 && use.spans(loop.extents) && isInMatrixBlocks(*layout))
      return layout;
  return std::nullopt;
}

/// One store or atomic into a tensor.
class Transfer {
public:
  /// If it `isTransposed`, the tensor's rows run along the loop's first variable.
  Transfer(tile::ParallelOp loop, const tile::Access& access, const Uniformity& threads,
           bool isTransposed = false)
      : loop_(loop), access_(access), threads_(threads), place_(access.buffer),
        iterations_(Uniformity::onIteration(loop, loop.getBody()->getArguments())),
        variables_(loop.getBody()->getArguments()), extents_(loop.getExtents()) {
    if (isTransposed)
      std::ranges::reverse(variables_), std::ranges::reverse(extents_);
  }

  ArrayRef<int64_t> extents() const { return extents_; }

  /// Why it must stay in its loop, in a user's words; empty if it may leave.
  std::string obstacle() {
    if (auto atomic = dyn_cast<tile::AtomicOp>(access_.op);
        atomic && (!atomic.use_empty() || atomic.getKind() >= tile::AtomicKind::Exchange ||
                   atomic.getOrder() != tile::MemoryOrder::Relaxed))
      return "the atomic is ordered, or its result is used";
    const SmallVector<tile::Access> all = tile::accessesWithin(loop_);
    const auto* own = llvm::find_if(all, [&](const tile::Access& other) { return other.op == access_.op; });
    if (std::any_of(own + 1, all.end(), [&](const tile::Access& later) {
          return memoryOf(later.buffer) == memoryOf(access_.buffer);
        }))
      return "the loop touches `" + place_.name().str() + "` again after it";
    for (Operation* op = access_.op; op->getParentOp() != loop_; op = op->getParentOp()) {
      auto branch = dyn_cast<scf::IfOp>(op->getParentOp());
      if (!branch)
        return "it stands in an inner loop";
      addCondition(branch.getCondition(), op->getBlock() == branch.thenBlock());
    }
    Runs runs(loop_, column());
    const auto canRepeat = [&](Operation* op) {
      auto load = dyn_cast<tile::LoadOp>(op);
      return runs.canRepeat(op) && (!load || Place(load.getBuffer()).tensor() || load.getIndices().empty() ||
                                    (op->getParentOp() == loop_ && Place(load.getBuffer()).isMemory()));
    };
    if (!llvm::all_of(computationOf(inputs(), loop_), canRepeat))
      return "its place, or whether it happens, depends on a fragment or on what the loop writes";
    const Uniformity columns = Uniformity::onIteration(loop_, column());
    if (llvm::any_of(conditions_,
                     [&](const auto& mask) { return columns.varies(mask.first) && !boundOf(mask); }))
      return "its mask differs along a row, and is not an upper bound";
    const int64_t width = kVectorBytes / place_.elementBytes();
    if (Facts facts;
        widestRun(access_, facts) != width || runs.contiguity(LinearForm(access_.indices.back())) < width ||
        llvm::any_of(access_.indices.drop_back(), [&](Value index) { return runs.constancy(index) < width; }))
      return "the last index is not known to run over neighbours in `" + place_.name().str() +
             "` from a 16-byte boundary";
    return "";
  }

  /// Whether the elements form a box whose only masks are upper bounds.
  bool isBox() {
    for (auto [dimension, index] : llvm::enumerate(access_.indices)) {
      LinearForm form(index);
      for (const auto [position, variable] : llvm::enumerate(variables_))
        if (const int64_t factor = form.take(variable); factor == 1 && position == dimensions_.size())
          dimensions_.push_back(static_cast<int64_t>(dimension));
        else if (factor != 0)
          return false;
      if (!isInvariant(form))
        return false;
    }
    return dimensions_.size() == 2 && dimensions_[0] != dimensions_[1] &&
           llvm::all_of(conditions_, [&](const auto& condition) {
             return isInvariant(condition.first) || boundOf(condition);
           });
  }

  /// Leaves the value in a new fragment, in place of the store.
  Value detach(const tile::Layout& layout) {
    if (const Value fragment = storedAsItIs(layout))
      return fragment;
    Builder builder(access_.op->getLoc(), loop_);
    tile::AllocOp values =
        allocate(builder, tile::Space::Fragment, extents_, place_.elementType(), place_.name() + "_values");
    values.setLayoutAttr(tile::LayoutAttr::get(builder.getContext(), layout));
    // A mask that guards nothing else need not guard arithmetic, and the fragment is then written whole.
    while (isa<scf::IfOp>(access_.op->getParentOp()) && guardsOnlyArithmetic(*access_.op->getBlock()))
      for (Operation* branch = access_.op->getParentOp();
           Operation& op : llvm::make_early_inc_range(access_.op->getBlock()->without_terminator()))
        op.moveBefore(branch);
    builder.setInsertionPoint(access_.op);
    tile::StoreOp::create(builder, access_.op->getOperand(0), values, variables_);
    return values;
  }

  void copyBox(Builder& builder, Value values) {
    const IRMapping first = iterationAt(builder, {Index(builder, 0), Index(builder, 0)});
    const auto atFirst = [&](Value value) { return first.lookupOrDefault(value); };
    Values bounds = {Index(builder, extents_[0]), Index(builder, extents_[1])};
    for (const auto& condition : conditions_) {
      if (std::optional<Bound> bound = boundOf(condition)) {
        Index limit(builder, bound->limit.constant);
        for (auto [term, factor] : bound->limit.terms)
          limit = Index(builder, atFirst(term)) * factor + limit;
        bounds[bound->dimension] = limit.min(bounds[bound->dimension]);
      } else {
        bounds[0] =
            arith::SelectOp::create(builder, holds(builder, atFirst(condition.first), condition.second),
                                    bounds[0], Index(builder, 0));
      }
    }
    auto atomic = dyn_cast<tile::AtomicOp>(access_.op);
    const Value box = tile::SliceOp::create(
        builder, access_.buffer, llvm::map_to_vector(access_.indices, atFirst), dimensions_, extents_);
    tile::CopyOp::create(builder, values, box, conditions_.empty() ? Values() : bounds,
                         atomic ? atomic.getKindAttr() : nullptr);
  }

  void scatter(Builder& builder, Value values) {
    stageInPieces(
        builder, values, place_, /*staysInFlight=*/false, [&](Value piece, ArrayRef<int64_t> corner) {
          parallelLoop(builder, Place(piece).shape(), [&](ValueRange at) {
            IRMapping mapping = iterationAt(builder, {at[0], Index(builder, at[1]) + corner[1]});
            mapping.map(access_.op->getOperand(0), tile::LoadOp::create(builder, piece, at));
            Value happens = boolean(builder, true);
            for (auto [condition, wanted] : conditions_)
              happens = both(builder, happens, holds(builder, mapping.lookupOrDefault(condition), wanted));
            when(builder, happens, [&] { builder.clone(*access_.op, mapping); });
          });
        });
  }

private:
  /// The variable of `dimension` must be less than `limit`.
  struct Bound {
    size_t dimension = 0;
    LinearForm limit;
  };

  /// The fragment whose own elements are stored, or null.
  Value storedAsItIs(const tile::Layout& layout) {
    auto load = access_.op->getOperand(0).getDefiningOp<tile::LoadOp>();
    if (!load || !llvm::equal(load.getIndices(), variables_))
      return {};
    const Place place(load.getBuffer());
    const bool isSame = place.space() == tile::Space::Fragment && place.isEntire() &&
                        place.shape() == extents() && place.elementType() == place_.elementType() &&
                        place.layout().threads == layout.threads && !loop_->isAncestor(place.alloc()) &&
                        !anyWrites(accessesByRoot(loop_).lookup(place.root));
    return isSame ? place.buffer : nullptr;
  }

  Value column() { return variables_.back(); }

  void addCondition(Value condition, bool wanted) {
    // Python's `a and b` is `b if a else a`.
    Operation* op = condition.getDefiningOp();
    if (wanted && (isa_and_present<arith::AndIOp>(op) ||
                   (isa_and_present<arith::SelectOp>(op) && op->getOperand(2) == op->getOperand(0))))
      for (const Value part : op->getOperands().take_front(2))
        addCondition(part, true);
    else
      conditions_.emplace_back(condition, wanted);
  }

  Values inputs() const {
    Values values(access_.indices);
    llvm::append_range(values, llvm::make_first_range(conditions_));
    return values;
  }

  bool isInvariant(Value value) const { return !iterations_.varies(value) && !threads_.varies(value); }
  bool isInvariant(const LinearForm& form) const {
    return llvm::all_of(form.terms,
                        [&](const auto& term) { return term.second == 0 || isInvariant(term.first); });
  }

  std::optional<Bound> boundOf(std::pair<Value, bool> condition) {
    using enum arith::CmpIPredicate;
    auto compare = condition.first.getDefiningOp<arith::CmpIOp>();
    if (!compare || !compare.getLhs().getType().isIndex())
      return std::nullopt;
    const arith::CmpIPredicate predicate =
        condition.second ? compare.getPredicate() : arith::invertPredicate(compare.getPredicate());
    if (!llvm::is_contained({slt, sle, sgt, sge}, predicate))
      return std::nullopt;
    // The condition is `0 < room`.
    const bool isLess = predicate == slt || predicate == sle;
    LinearForm room(compare->getOperand(isLess ? 1 : 0));
    room.add(compare->getOperand(isLess ? 0 : 1), -1);
    room.constant += predicate == sle || predicate == sge ? 1 : 0;
    for (const auto [dimension, variable] : llvm::enumerate(variables_))
      if (LinearForm limit = room; limit.take(variable) == -1 && isInvariant(limit))
        return Bound{dimension, limit};
    return std::nullopt;
  }

  bool guardsOnlyArithmetic(Block& block) const {
    Facts facts;
    return block.getParentOp()->getNumResults() == 0 &&
           llvm::all_of(block.without_terminator(), [&](Operation& op) {
             auto load = dyn_cast<tile::LoadOp>(op);
             return &op == access_.op || isArithmetic(&op) ||
                    (load && (Place(load.getBuffer()).tensor()
                                  ? memoryOf(load.getBuffer()) != memoryOf(access_.buffer) &&
                                        !Place(load.getBuffer()).tensor().getWritten()
                                  : Place(load.getBuffer()).space() == tile::Space::Fragment &&
                                        areInBounds(load.getBuffer(), load.getIndices(), facts)));
           });
  }

  static Value holds(Builder& builder, Value condition, bool wanted) {
    return builder.createOrFold<arith::XOrIOp>(condition, boolean(builder, !wanted));
  }

  IRMapping iterationAt(Builder& builder, const Values& indices) {
    IRMapping mapping;
    mapping.map(variables_, indices);
    for (Operation* op : computationOf(inputs(), loop_))
      builder.clone(*op, mapping);
    return mapping;
  }

  tile::ParallelOp loop_;
  tile::Access access_;
  const Uniformity& threads_;
  Place place_;
  Uniformity iterations_;
  Values variables_;
  SmallVector<int64_t> extents_;
  SmallVector<std::pair<Value, bool>> conditions_; ///< Each with the value that it must have.
  SmallVector<int64_t> dimensions_;
};

/// Whether the store is a box whose rows run along the loop's first variable. With few elements a thread,
/// storing them directly is faster.
bool leavesTransposed(tile::ParallelOp loop, const tile::Layout& layout, const tile::Access& access,
                      const Uniformity& threads) {
  constexpr int64_t kFewestRegisters = 16;
  Transfer transfer(loop, access, threads, /*isTransposed=*/true);
  return layout.registerCount() >= kFewestRegisters && transfer.obstacle().empty() && transfer.isBox();
}

void formAll(tile::ParallelOp loop, const tile::Layout& layout, const Uniformity& threads) {
  // The last first: it is then gone from the loop, and each earlier one is placed before it.
  const SmallVector<tile::Access> accesses = tile::accessesWithin(loop);
  for (const tile::Access& access : llvm::reverse(accesses)) {
    if (!access.writes() || !Place(access.buffer).tensor() || access.fieldBits > 0 || access.indices.empty())
      continue;
    const bool isTransposed = leavesTransposed(loop, layout, access, threads);
    const tile::Layout held = isTransposed ? layout.transposed() : layout;
    Transfer transfer(loop, access, threads, isTransposed);
    std::string obstacle = transfer.obstacle();
    const bool isBox = obstacle.empty() && transfer.isBox();
    if (obstacle.empty() && !hasRoomToStage(loop, held, transfer.extents(), Place(access.buffer)))
      obstacle = "shared memory has no room to gather rows";
    if (!obstacle.empty()) {
      emitRemark(access.op->getLoc()) << "stores straight from registers: " << obstacle;
      continue;
    }
    const Value values = transfer.detach(held);
    Builder builder(access.op->getLoc(), loop);
    builder.setInsertionPointAfter(loop);
    isBox ? transfer.copyBox(builder, values) : transfer.scatter(builder, values);
    access.op->erase();
  }
}

/// The whole shared matrix whose elements the access sends to a tensor as they are, or null.
Value sharedSourceOf(const tile::Access& write, tile::ParallelOp loop) {
  const Place destination(write.buffer);
  if (!destination.tensor() || write.fieldBits > 0 || write.indices.empty())
    return nullptr;
  auto load = write.op->getOperand(0).getDefiningOp<tile::LoadOp>();
  if (!load || tile::accessesWithin(load).front().fieldBits > 0 ||
      !llvm::equal(load.getIndices(), loop.getBody()->getArguments()))
    return nullptr;
  const Place source(load.getBuffer());
  const bool isMatrix = source.space() == tile::Space::Shared && !source.isView && source.shape().size() == 2;
  return isMatrix && source.shape() == loop.getExtents() && source.elementType() == destination.elementType()
             ? load.getBuffer()
             : Value();
}

void formSharedCopies(tile::KernelOp kernel) {
  SmallVector<std::tuple<tile::ParallelOp, tile::Access, Value>> candidates;
  const AccessesByRoot accesses = accessesByRoot(kernel);
  kernel.walk([&](tile::ParallelOp loop) {
    const auto writes =
        llvm::filter_to_vector(tile::accessesWithin(loop), std::mem_fn(&tile::Access::writes));
    if (writes.size() != 1 || holds(loop, llvm::IsaPred<tile::PrintOp, tile::AssertOp, tile::CallOp>))
      return;
    if (const Value source = sharedSourceOf(writes[0], loop);
        source && !loop->isAncestor(source.getDefiningOp()) &&
        obstacleToBulkStores(accesses.find(tile::rootOf(writes[0].buffer))->second).empty())
      candidates.emplace_back(loop, writes[0], source);
  });
  if (candidates.empty())
    return;
  const Uniformity threads = Uniformity::onThread(kernel);
  SmallVector<tile::ParallelOp> replaced;
  for (auto [loop, write, source] : candidates)
    if (Transfer transfer(loop, write, threads); transfer.obstacle().empty() && transfer.isBox()) {
      Builder builder(write.op->getLoc(), loop);
      transfer.copyBox(builder, source);
      replaced.push_back(loop);
    }
  for (tile::ParallelOp loop : replaced)
    loop.erase();
}

} // namespace

LogicalResult formTransfers(tile::KernelOp kernel, const PassContext& context) {
  if (context.target.hasBulkCopy)
    formSharedCopies(kernel);
  SmallVector<std::pair<tile::ParallelOp, tile::Layout>> loops;
  kernel.walk([&](tile::ParallelOp loop) {
    if (const std::optional<tile::Layout> layout = matrixLayoutOf(loop))
      loops.emplace_back(loop, *layout);
  });
  if (loops.empty())
    return success();
  const Uniformity threads = Uniformity::onThread(kernel);
  for (const auto& [loop, layout] : loops)
    formAll(loop, layout, threads);
  eraseDeadCode(kernel);
  return success();
}

} // namespace tlc
