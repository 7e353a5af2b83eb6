// Has each thread keep its own part of a reduction that a loop only folds into, so that the shuffles and the
// barrier come once, after the loop:
//
//     for k:                                  for k:
//         mass[i] *= decay[i]                     parts[i, thread] *= decay[i]
//         mass[i] += sum(score[i, :])             parts[i, thread] += sum(the thread's score[i, :])
//                                             mass[i] = sum(parts[i, :])
#include "passes/Passes.h"
#include "passes/analysis/Place.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"
#include "passes/support/Reductions.h"

using namespace mlir;

namespace tlc {
namespace {

bool hasFastMath(Operation* op) { return op->getParentOfType<tile::ProgramOp>().getFastMath(); }

/// Whether a parallel loop in that block visits each element of the access's fragment once, by this access.
bool coversFragment(const tile::Access& access, Block* block) {
  auto parallel = dyn_cast<tile::ParallelOp>(access.op->getParentOp());
  const Place place(access.buffer);
  return parallel && parallel->getBlock() == block && place.space() == tile::Space::Fragment &&
         place.buffer == place.root && parallel.getExtents() == place.shape() &&
         llvm::equal(access.indices, parallel.getBody()->getArguments());
}

template <typename Op>
Op onlyUserOf(Operation* op) {
  return op && op->hasOneUse() ? dyn_cast<Op>(*op->user_begin()) : nullptr;
}

/// A sum whose only use is `total[i] = total[i] * factor + sum[i]` is folded into the scaled total instead.
void reduceIntoTotal(tile::ReduceOp reduce, tile::KernelOp kernel) {
  if (reduce.getAccumulate() || reduce.getKind() != tile::Reduction::Sum || !hasFastMath(reduce))
    return;
  const SmallVector<tile::Access> uses = accessesByRoot(kernel).lookup(reduce.getDestination());
  if (uses.size() != 2 || uses[0].op != reduce || !isa<tile::LoadOp>(uses[1].op) ||
      !coversFragment(uses[1], reduce->getBlock()))
    return;
  auto sum = onlyUserOf<arith::AddFOp>(uses[1].op);
  auto store = onlyUserOf<tile::StoreOp>(sum);
  Operation* statement = uses[1].op->getParentOp();
  if (!store || store->getParentOp() != statement)
    return;
  const SmallVector<tile::Access> ofTotal = accessesByRoot(statement).lookup(store.getBuffer());
  const auto changesSource = [&](Operation& op) {
    return anyWrites(accessesByRoot(&op).lookup(tile::rootOf(reduce.getSource())));
  };
  if (ofTotal.size() != 2 || !onlyUserOf<arith::MulFOp>(ofTotal.front().op) || ofTotal.back().op != store ||
      !coversFragment(ofTotal.back(), reduce->getBlock()) ||
      llvm::any_of(llvm::make_range(reduce->getIterator(), std::next(statement->getIterator())),
                   changesSource))
    return;
  store.getValueMutable().assign(sum->getOperand(sum.getLhs() == uses[1].op->getResult(0) ? 1 : 0));
  sum.erase();
  uses[1].op->erase();
  reduce->moveAfter(statement);
  reduce.getDestinationMutable().assign(store.getBuffer());
  reduce.setAccumulate(true);
}

/// `total[i] *= factor`, in each iteration of a parallel loop.
struct Scaling {
  tile::LoadOp load;
  arith::MulFOp product;
  tile::StoreOp store;
};

std::optional<Scaling> scalingOf(const tile::Access& read, const tile::Access& write, scf::ForOp loop) {
  auto load = dyn_cast<tile::LoadOp>(read.op);
  auto product = onlyUserOf<arith::MulFOp>(load);
  auto store = onlyUserOf<tile::StoreOp>(product);
  if (store != write.op || !coversFragment(read, loop.getBody()) || !coversFragment(write, loop.getBody()))
    return std::nullopt;
  return Scaling{load, product, store};
}

/// Nothing if the loop does anything else to the result. A factor is distributed over a sum only under fast
/// math, since an infinite one would make NaN of a part that is 0.
std::optional<SmallVector<Scaling>> scalingsOf(tile::ReduceOp reduce, scf::ForOp loop) {
  SmallVector<tile::Access> others = accessesByRoot(loop).lookup(reduce.getDestination());
  llvm::erase_if(others, [&](const tile::Access& access) { return access.op == reduce; });
  const bool distributes = reduce.getKind() == tile::Reduction::Sum && hasFastMath(reduce);
  if (others.size() % 2 != 0 || (!others.empty() && !distributes))
    return std::nullopt;
  SmallVector<Scaling> scalings;
  for (size_t next = 0; next < others.size(); next += 2) {
    const std::optional<Scaling> scaling = scalingOf(others[next], others[next + 1], loop);
    if (!scaling)
      return std::nullopt;
    scalings.push_back(*scaling);
  }
  return scalings;
}

/// How the parts of a reduction, which are no longer its elements, are folded.
tile::Reduction ofParts(tile::Reduction kind) {
  return kind == tile::Reduction::AbsSum   ? tile::Reduction::Sum
         : kind == tile::Reduction::AbsMax ? tile::Reduction::Max
                                           : kind;
}

class Deferral {
public:
  explicit Deferral(tile::ReduceOp reduce)
      : reduce_(reduce), total_(reduce.getDestination()), dimension_(static_cast<int>(reduce.getDimension())),
        shape_(Place(reduce.getSource()).shape()), threads_(Place(reduce.getSource()).layout().threads) {
    shape_[dimension_] = 1;
    for (tile::Digit& digit : threads_)
      if (digit.dimension == dimension_) {
        digit.stride = shape_[dimension_];
        shape_[dimension_] *= digit.extent;
      }
  }

  bool joinsThreads() const { return shape_[dimension_] > 1; }

  void apply(scf::ForOp loop, ArrayRef<Scaling> scalings) {
    Builder builder(reduce_.getLoc(), loop);
    const Type type = total_.elementType();
    const tile::Reduction kind = ofParts(reduce_.getKind());
    parts_ = allocateParts(builder, "_own");
    update(builder, [&](ValueRange at) -> Value {
      return arith::SelectOp::create(builder, Index(builder, at[dimension_]).equals(0),
                                     loadAs(builder, type, total_.root, lineOf(at)),
                                     identityOf(builder, kind, type));
    });
    for (const Scaling& scaling : scalings)
      scaleParts(scaling);

    builder.setInsertionPoint(reduce_);
    const Value latest = allocateParts(builder, "_partial");
    tile::WaveReduceOp::create(builder, reduce_.getKind(), reduce_.getSource(), latest, dimension_);
    update(builder, [&](ValueRange at) {
      return combine(builder, kind, type, loadAs(builder, type, parts_, at),
                     loadAs(builder, type, latest, at));
    });

    emitRemark(reduce_.getLoc()) << "each thread keeps its own part until the loop ends";
    reduce_->moveAfter(loop);
    reduce_.getSourceMutable().assign(parts_);
    reduce_.setKind(kind);
    reduce_.setAccumulate(false);
  }

private:
  Value allocateParts(Builder& builder, StringRef suffix) const {
    tile::AllocOp parts =
        allocate(builder, tile::Space::Fragment, shape_, total_.elementType(), total_.name() + suffix);
    parts.setLayoutAttr(
        tile::LayoutAttr::get(builder.getContext(), tile::Layout::fromThreads(threads_, shape_)));
    return parts;
  }

  Values lineOf(ValueRange at) const {
    Values indices(at);
    indices.erase(indices.begin() + dimension_);
    return indices;
  }

  void update(Builder& builder, function_ref<Value(ValueRange)> compute) const {
    parallelLoop(builder, shape_,
                 [&](ValueRange at) { storeFrom(builder, total_.elementType(), compute(at), parts_, at); });
  }

  /// The factors pass through a fragment, since the loop that computes them has no index for the parts.
  void scaleParts(Scaling scaling) const {
    Operation* statement = scaling.store->getParentOp();
    Builder builder(scaling.store.getLoc(), statement);
    const Type type = total_.elementType();
    tile::AllocOp factors =
        allocate(builder, tile::Space::Fragment, total_.shape(), type, total_.name() + "_factor");
    factors.setLayoutAttr(total_.alloc().getLayoutAttr());
    const Value factor = scaling.product->getOperand(scaling.product.getLhs() == scaling.load ? 1 : 0);
    builder.setInsertionPoint(scaling.store);
    storeFrom(builder, type, factor, factors, scaling.store.getIndices());
    scaling.store.erase();
    scaling.product.erase();
    scaling.load.erase();
    builder.setInsertionPointAfter(statement);
    update(builder, [&](ValueRange at) -> Value {
      return arith::MulFOp::create(builder, loadAs(builder, type, parts_, at),
                                   loadAs(builder, type, factors, lineOf(at)));
    });
  }

  tile::ReduceOp reduce_;
  Place total_;
  int dimension_;
  SmallVector<int64_t> shape_; ///< Of the parts: along the dimension, one for each thread.
  tile::Digits threads_;
  Value parts_;
};

} // namespace

LogicalResult deferReductions(tile::KernelOp kernel, const PassContext& /*context*/) {
  SmallVector<tile::ReduceOp> reductions;
  kernel.walk([&](tile::ReduceOp reduce) { reductions.push_back(reduce); });
  for (tile::ReduceOp reduce : reductions) {
    auto loop = dyn_cast<scf::ForOp>(reduce->getParentOp());
    if (!loop)
      continue;
    reduceIntoTotal(reduce, kernel);
    const Place total(reduce.getDestination());
    // Narrow floats would be rounded in each part.
    if (!reduce.getAccumulate() || total.space() != tile::Space::Fragment || total.buffer != total.root ||
        !loop.isDefinedOutsideOfLoop(total.root) || total.root == tile::rootOf(reduce.getSource()) ||
        (isa<FloatType>(total.elementType()) && total.elementBytes() < 4))
      continue;
    Deferral deferral(reduce);
    if (const auto scalings = scalingsOf(reduce, loop); scalings && deferral.joinsThreads())
      deferral.apply(loop, *scalings);
  }
  return success();
}

} // namespace tlc
