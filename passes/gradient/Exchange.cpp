// A GEMM's gradient by A, as it is first derived, and with the loop and the grid exchanged:
//
//     for each block (row, column):          for each block (row, k):
//       for k:                                 for column:
//         dA[row, k] += dC @ B[k, column].T      sum += dC[row, column] @ B[k, column].T
//                                              dA[row, k] += sum
#include "passes/analysis/LinearForm.h"
#include "passes/gradient/Cleanup.h"
#include "passes/gradient/Host.h"
#include "passes/gradient/Owners.h"
#include "passes/gradient/Widen.h"

using namespace mlir;

namespace tlc::gradient {
namespace {

/// A block that takes part in a sum makes at least so many steps of it.
constexpr int64_t kLeastTurns = 4;

/// 1 if the value never falls as `source` rises, -1 if it never rises, and 0 if it stays.
std::optional<int> trendOf(Value value, Value source, tile::KernelOp kernel) {
  int trend = 0;
  const auto merge = [&](std::optional<int> other) {
    const bool agrees = other && *other * trend >= 0;
    trend = agrees && *other != 0 ? *other : trend;
    return agrees;
  };
  for (auto [term, coefficient] : LinearForm(value).terms) {
    if (!dependsOn(term, source, kernel))
      continue;
    const int sign = coefficient > 0 ? 1 : -1;
    Operation* op = term.getDefiningOp();
    const bool divides = isa_and_present<arith::FloorDivSIOp, arith::CeilDivSIOp>(op) &&
                         getConstantIntValue(op->getOperand(1)) > 0;
    if (term == source ? !merge(sign) : !divides && !isa_and_present<arith::MinSIOp, arith::MaxSIOp>(op))
      return std::nullopt;
    for (const Value operand : term == source ? ValueRange() : op->getOperands())
      if (const std::optional<int> inner = trendOf(operand, source, kernel); !inner || !merge(*inner * sign))
        return std::nullopt;
  }
  return trend;
}

class Exchange {
public:
  Exchange(tile::KernelOp kernel, scf::ForOp loop, ArrayRef<unsigned> sharers)
      : kernel_(kernel), loop_(loop), sharers_(sharers) {}

  /// Makes a copy of the kernel that does nothing but these additions.
  bool extract(ArrayRef<tile::AtomicOp> additions, const Roots& written, DenseMap<Value, Stash>& handed,
               Notes& notes) {
    IRMapping copies;
    part_ = cast<tile::KernelOp>(builderAfter(kernel_).clone(*kernel_, copies));
    partLoop_ = cast<scf::ForOp>(copies.lookup(loop_.getOperation()));
    Roots tensors;
    DenseSet<Operation*> kept;
    for (tile::AtomicOp add : additions) {
      tensors.insert(tile::rootOf(add.getBuffer()));
      kept.insert(copies.lookup(add.getOperation()));
    }
    part_.walk([&](tile::AtomicOp add) {
      if (isGlobal(add.getBuffer()) && add->use_empty() && !kept.contains(add))
        add.erase();
    });

    part_.walk([&](tile::CopyOp copy) { // An earlier part's handing over.
      if (isGlobal(copy.getDestination()) && !written.contains(tile::rootOf(copy.getDestination())))
        copy.erase();
    });
    const AccessesByRoot accesses = accessesByRoot(kernel_);
    Builder saving = builderAt(loop_), restoring = builderAt(partLoop_), host = hostBuilder(kernel_);
    for (const Value root : readsOf(loop_)) {
      const auto isLoad = [&](const tile::Access& access) {
        Operation* statement = kernel_.getBody()->findAncestorOpInBlock(*access.op);
        return !access.writes() ||
               (!isControl(statement) && llvm::all_of(readsOf(statement), [&](Value source) {
                 return isGlobal(source) && !written.contains(source);
               }));
      };
      if (isGlobal(root) || writesOf(loop_).contains(root) || llvm::all_of(accesses.lookup(root), isLoad))
        continue;
      if (!handed.contains(root)) {
        const Stash& stash = handed.try_emplace(root, kernel_, root, Index(host, 1), "_handed").first->second;
        stash.put(saving, root, Index(saving, 0));
        notes.push_back({stash.name(), loop_.getLoc(),
                         "`" + Place(root).name().str() +
                             "` goes through memory to the blocks that own this loop's sums"});
      }
      handed.at(root).get(restoring, copies.lookup(root), Index(restoring, 0));
    }
    prune(part_, tensors.getArrayRef());
    const bool isSeparate =
        writesOf(part_).size() == tensors.size() && writesOf(partLoop_).size() == tensors.size() &&
        llvm::none_of(readsOf(part_), [&](Value root) { return written.contains(root); }) &&
        holds(partLoop_, llvm::IsaPred<tile::GemmOp>);
    if (!isSeparate)
      part_.erase();
    return isSeparate;
  }

  void exchange(const Target& target, bool mayShare) {
    const int64_t multiprocessors = target.multiprocessors;
    Builder host = hostBuilder(kernel_);
    const Value least = hostBound(part_, partLoop_.getLowerBound(), Side::Least);
    const auto range = [&] {
      return Index(host, hostBound(part_, partLoop_.getUpperBound(), Side::Most)) - least;
    };
    Values grid = {range()};
    Index count(host, 1);
    for (auto [dimension, extent] : llvm::enumerate(part_.getGrid())) {
      if (llvm::is_contained(sharers_, dimension))
        count = count * Index(host, extent).max(0);
      else
        grid.push_back(extent);
    }
    widenIterations(partLoop_, blocksOf(grid, multiprocessors) / multiprocessors,
                    target.sharedBytesPerBlock / 2);
    grid[0] = range();
    const int64_t mostParts = getConstantIntValue(Value(count)).value_or(INT32_MAX) / kLeastTurns;
    const int64_t parts =
        mayShare
            ? std::max<int64_t>(1, std::min(multiprocessors / blocksOf(grid, multiprocessors), mostParts))
            : 1;
    grid.push_back(Index(host, parts));
    Builder outside = builderAt(part_);
    owner_ = tile::KernelOp::create(outside, grid, part_.getThreads());
    owner_->setDiscardableAttrs(part_->getDiscardableAttrDictionary());
    Builder builder = builderAtEnd(*owner_.getBody(), loop_.getLoc());
    index_ = Index(builder, owner_.getBody()->getArgument(0)) + least;

    const auto [first, end] = findRange(builder, count);
    const Index part(builder, owner_.getBody()->getArguments().back()), length = Index(builder, end) - first;
    const Value from = parts > 1 ? length * part / parts + first : first;
    const Value to = parts > 1 ? length * (part + 1) / parts + first : end;
    auto turns = scf::ForOp::create(builder, from, to, Index(builder, 1));
    turns->setDiscardableAttrs(loop_->getDiscardableAttrDictionary());
    builder.setInsertionPointToStart(turns.getBody());
    IRMapping mapping = mapBlock(builder, turns.getInductionVar());
    when(builder, isInterval() ? boolean(builder, true) : takesPart(builder, mapping), [&] {
      for (Operation& op : llvm::make_range(part_.getBody()->begin(), partLoop_->getIterator()))
        builder.clone(op, mapping);
      for (Operation* op : statementsOf(*partLoop_.getBody()))
        builder.clone(*op, mapping);
    });
    part_.erase();
  }

private:
  /// A size that only the launch tells counts as large.
  static int64_t blocksOf(ValueRange grid, int64_t multiprocessors) {
    double blocks = 1;
    for (const Value extent : grid)
      blocks *= static_cast<double>(getConstantIntValue(extent).value_or(multiprocessors));
    return static_cast<int64_t>(std::clamp<double>(blocks, 1, INT32_MAX));
  }

  /// From the old block's indices and its loop's, to those of the new kernel in one of its turns.
  IRMapping mapBlock(Builder& builder, Value turn) {
    IRMapping mapping;
    mapping.map(partLoop_.getInductionVar(), index_);
    unsigned next = 1;
    Index rest(builder, turn);
    for (auto [dimension, index, extent] :
         llvm::enumerate(part_.getBody()->getArguments(), part_.getGrid())) {
      if (!llvm::is_contained(sharers_, dimension)) {
        mapping.map(index, owner_.getBody()->getArgument(next++));
      } else {
        mapping.map(index, Value(dimension == sharers_.back() ? rest : rest % extent));
        rest = rest / extent;
      }
    }
    return mapping;
  }

  Value takesPart(Builder& builder, IRMapping mapping) {
    const Values bounds =
        recompute(builder, {partLoop_.getLowerBound(), partLoop_.getUpperBound()}, part_, mapping);
    const Value hasStarted = Index(builder, index_) >= bounds[0];
    return both(builder, hasStarted, Index(builder, index_) < bounds[1]);
  }

  bool boundsDependOn(unsigned dimension) {
    return dependsOn(partLoop_->getOperands(), part_.getBody()->getArgument(dimension), part_);
  }

  /// Whether the blocks whose loops reach an index are neighbours, as under a causal mask.
  bool isInterval() {
    return llvm::all_of(sharers_, [&](unsigned dimension) {
      return !boundsDependOn(dimension) ||
             (dimension == sharers_.back() && llvm::all_of(partLoop_->getOperands(), [&](Value bound) {
                return trendOf(bound, part_.getBody()->getArgument(dimension), part_).has_value();
              }));
    });
  }

  /// The first turn in which the old block's loop reaches this index, and the one after the last.
  std::pair<Value, Value> findRange(Builder& builder, Value count) {
    const Value zero = Index(builder, 0);
    if (llvm::none_of(sharers_, [&](unsigned dimension) { return boundsDependOn(dimension); })) {
      if (llvm::none_of(partLoop_->getOperands(), [&](Value bound) { return isInside(part_, bound); }))
        return {zero, count};
      return {zero,
              arith::SelectOp::create(builder, takesPart(builder, mapBlock(builder, zero)), count, zero)};
    }
    const Type type = builder.getIndexType();
    const Value first = allocate(builder, tile::Space::Local, {}, builder.getI32Type(), "first_turn");
    const Value end = allocate(builder, tile::Space::Local, {}, builder.getI32Type(), "end_turn");
    storeFrom(builder, type, count, first, {});
    storeFrom(builder, type, zero, end, {});
    auto scan = scf::ForOp::create(builder, zero, count, Index(builder, 1));
    scan->setAttr(tile::kRolledAttribute, builder.getUnitAttr());
    Builder inside = builderAtEnd(*scan.getBody(), builder.getLoc());
    const Index turn(inside, scan.getInductionVar());
    when(inside, takesPart(inside, mapBlock(inside, turn)), [&] {
      storeFrom(inside, type, turn.min(loadAs(inside, type, first, {})), first, {});
      storeFrom(inside, type, turn + 1, end, {});
    });
    const Index from = Index(builder, loadAs(builder, type, first, {})).max(0);
    return {from, from.max(Index(builder, loadAs(builder, type, end, {})).min(count))};
  }

  tile::KernelOp kernel_, part_, owner_;
  scf::ForOp loop_, partLoop_;
  ArrayRef<unsigned> sharers_;
  Value index_;
};

} // namespace

void exchangeLoopAndGrid(tile::KernelOp kernel, const Target& target, bool mayShare, Notes& notes) {
  if (kernel.getCluster())
    return;
  for (scf::ForOp loop : llvm::to_vector(kernel.getOps<scf::ForOp>())) {
    if (!isOneInteger(loop.getStep()) || !canRecompute(loop->getOperands(), kernel))
      continue;
    const Value least = hostBound(kernel, loop.getLowerBound(), Side::Least),
                most = hostBound(kernel, loop.getUpperBound(), Side::Most);
    std::map<SmallVector<unsigned>, SmallVector<tile::AtomicOp>> groups;
    for (const tile::AtomicOp add : additionsIn(loop, kernel))
      if (least && most && dependsOn(placeOf(add), loop.getInductionVar(), kernel) &&
          !sharersOf(add, kernel).empty())
        groups[sharersOf(add, kernel)].push_back(add);
    const Roots written = writesOf(kernel);
    DenseMap<Value, Stash> handed;
    for (auto& [sharers, additions] : groups) {
      Exchange exchange(kernel, loop, sharers);
      if (!exchange.extract(additions, written, handed, notes))
        continue;
      exchange.exchange(target, mayShare);
      for (tile::AtomicOp add : additions) {
        emitRemark(add.getLoc()) << "the gradient of this gets a kernel of its own, in which each block sums "
                                    "one tile of it in registers";
        add.erase();
      }
    }
  }
}

} // namespace tlc::gradient
