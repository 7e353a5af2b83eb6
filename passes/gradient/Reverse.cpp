// The adjoint of a block is its statements again, then their adjoints from the last to the first. The adjoint
// of a branch or loop is another around the adjoint of its body, which works on buffers of its own.
//
// An iteration starts from the state that the forward loop put on a tape. Where the host cannot bound the
// number of iterations, state s goes to the slot of its lowest set bit. The slots then always hold the binary
// prefixes of the present iteration, and the next state is replayed from the nearest: n log n steps in log n
// slots.
#include "passes/gradient/Reverse.h"

#include "passes/gradient/Footprints.h"
#include "passes/gradient/Host.h"

using namespace mlir;

namespace tlc::gradient {
namespace {

constexpr int64_t kCheckpoints = 33;

/// Fragments serve unless atomics are needed, or a shared buffer is indexed by what only the run tells.
tile::Space spaceOfAdjoint(Value root, ArrayRef<tile::Access> accesses) {
  const bool isShared = Place(root).space() == tile::Space::Shared;
  const auto needsMemory = [&](const tile::Access& access) {
    const Place place(access.buffer);
    auto loop = access.op->getParentOfType<tile::ParallelOp>();
    if (isShared &&
        !llvm::all_of(place.offsets, [](Value offset) { return matchPattern(offset, m_Constant()); }))
      return true;
    if (!loop || access.indices.empty())
      return false;
    const auto isFixed = [&](Value value) {
      return isInside(loop, value) || matchPattern(value, m_Constant());
    };
    const bool isStatic = llvm::all_of(access.indices, isFixed) &&
                          llvm::all_of(chainOf(access.indices, loop), [&](Operation* op) {
                            return isMemoryEffectFree(op) && llvm::all_of(inputsOf(op), isFixed);
                          });
    return (isShared && !isStatic) || !isInjective(loop, access.indices, /*amongUsed=*/!access.writes());
  };
  return llvm::any_of(accesses, needsMemory) || (isShared && isViewed(Place(root).alloc()))
             ? tile::Space::Shared
             : tile::Space::Fragment;
}

/// The values that a block's buffers had before each of its statements.
class Snapshots {
public:
  Snapshots(const Ops& statements, Adjoints& adjoints) : statements_(statements), adjoints_(adjoints) {
    for (auto [position, op] : llvm::enumerate(statements))
      for (const Value root : writesOf(op))
        writers_[root].push_back(position);
  }

  Value before(size_t position, Value root) {
    const SmallVector<size_t>& writers = writers_[root];
    const auto* next = llvm::lower_bound(writers, position);
    if (next == writers.end() || isGlobal(root))
      return root;
    Value& snapshot = snapshots_[{*next, root}];
    if (!snapshot) {
      Builder builder = builderAt(statements_[*next]);
      snapshot = allocateLike(builder, root, "_before");
      tile::CopyOp::create(builder, root, snapshot);
      adjoints_.alias(snapshot, root);
    }
    return snapshot;
  }

private:
  const Ops& statements_;
  Adjoints& adjoints_;
  DenseMap<Value, SmallVector<size_t>> writers_;
  DenseMap<std::pair<size_t, Value>, Value> snapshots_;
};

using Before = function_ref<Value(Value root)>;

class Reversal {
public:
  Reversal(tile::KernelOp kernel, Adjoints& adjoints, Notes& notes)
      : kernel_(kernel), adjoints_(adjoints), notes_(notes) {}

  /// `builder` stands after the statements. `own` are the buffers whose adjoints start and end with them.
  void reverse(Builder& builder, const Ops& statements, Values own = {}) {
    AccessesByRoot accesses;
    for (Operation* op : statements) {
      if (isa<tile::AllocOp>(op))
        own.push_back(op->getResult(0));
      for (const tile::Access& access : tile::accessesWithin(op))
        accesses[tile::rootOf(access.buffer)].push_back(access);
    }
    for (const Value root : own)
      if (adjoints_.activity.isActive(root) && isa<FloatType>(Place(root).elementType()))
        adjoints_.declare(builder, root, spaceOfAdjoint(root, accesses.lookup(root)));
    Snapshots snapshots(statements, adjoints_);
    for (size_t position = statements.size(); position-- > 0;) {
      Operation* op = statements[position];
      if (op->hasAttr(kRestoreAttribute) ||
          llvm::all_of(writesOf(op), [&](Value root) { return adjoints_.isZero(root); }))
        continue;
      builder.setLoc(op->getLoc());
      const auto before = [&](Value root) { return snapshots.before(position, root); };
      if (auto branch = dyn_cast<scf::IfOp>(op)) {
        reverseBranch(builder, branch, before);
      } else if (isControl(op)) {
        reverseLoop(builder, op, before);
      } else {
        IRMapping mapping;
        Operation* copy = clone(builder, op, mapping).front();
        for (const Value root : readsOf(op))
          redirect(copy, root, before(root));
        adjoinTileStatement(copy, adjoints_);
      }
    }
  }

private:
  /// From each buffer outside a reversed body to the one that stands for it within.
  using Substitutes = llvm::MapVector<Value, Value>;

  Ops clone(Builder& builder, ArrayRef<Operation*> ops, IRMapping& mapping) {
    const Ops copies = llvm::map_to_vector(ops, [&](Operation* op) { return builder.clone(*op, mapping); });
    for (const auto& [from, to] : mapping.getValueMap())
      if (adjoints_.activity.isActive(from) && to == tile::rootOf(to))
        adjoints_.activity.add(to);
    return copies;
  }

  Ops cloneOn(Builder& builder, const Ops& body, IRMapping mapping, const Substitutes& substitutes) {
    const Ops copies = clone(builder, body, mapping);
    for (Operation* copy : copies)
      for (const auto& [root, substitute] : substitutes)
        if (substitute != root)
          redirect(copy, root, substitute);
    return copies;
  }

  /// The adjoints that pass through a control op. They must be in memory wherever its paths join.
  Values enter(Builder& builder, Operation* control, Before before, Substitutes& substitutes) {
    const Roots exposed = exposedIn(control), written = writesOf(control);
    Values passing;
    for (const auto& [root, accesses] : accessesByRoot(control)) {
      if (isGlobal(root) || isInside(control, root))
        continue;
      substitutes[root] = written.contains(root) ? Value() : before(root);
      if (adjoints_.has(root) && (exposed.contains(root) || !adjoints_.isZero(root))) {
        adjoints_.materialize(builder, root);
        passing.push_back(root);
      }
    }
    return passing;
  }

  /// Gives the body its own copy of each buffer that it writes. The result has those with adjoints of their
  /// own.
  Values allocateWritten(Builder& builder, Substitutes& substitutes, ArrayRef<Value> passing) {
    Values own;
    for (auto& [root, substitute] : substitutes) {
      if (substitute)
        continue;
      substitute = allocateLike(builder, root, "");
      if (llvm::is_contained(passing, root)) {
        adjoints_.alias(substitute, root);
      } else if (adjoints_.activity.isActive(root)) {
        adjoints_.activity.add(substitute);
        own.push_back(substitute);
      }
    }
    return own;
  }

  void leave(Builder& builder, ArrayRef<Value> passing) {
    for (const Value root : passing)
      adjoints_.materialize(builder, root);
  }

  void reverseBranch(Builder& outside, scf::IfOp branch, Before before) {
    Substitutes common;
    const Values passing = enter(outside, branch, before, common);
    auto reversed = scf::IfOp::create(outside, branch.getCondition(), branch.elseBlock() != nullptr);
    for (auto [arm, into] : llvm::zip_equal(branch->getRegions(), reversed->getRegions())) {
      if (arm.empty())
        continue;
      Builder builder = builderAtEnd(into.front(), branch.getLoc());
      const Ops body = statementsOf(arm.front());
      Substitutes substitutes = common;
      const Values own = allocateWritten(builder, substitutes, passing);
      for (const Value root : exposedIn(body))
        if (common.contains(root) && !common[root])
          tile::CopyOp::create(builder, before(root), substitutes[root]);
      reverse(builder, cloneOn(builder, body, {}, substitutes), own);
      leave(builder, passing);
    }
  }

  /// Makes a `while` count its iterations. Gives the number of the present one, and how many there were.
  static std::pair<Value, Value> countTrips(scf::WhileOp loop) {
    Builder before = builderAt(loop), after = builderAfter(loop);
    Builder inside = Builder::atBlockBegin(loop.getLoc(), loop.getAfterBody());
    const Type index = before.getIndexType();
    const Value counter = allocate(before, tile::Space::Local, {}, before.getI64Type(), "trips");
    storeFrom(before, index, Index(before, 0), counter, {});
    const Value trip = loadAs(inside, index, counter, {});
    storeFrom(inside, index, Index(inside, trip) + 1, counter, {});
    return {trip, loadAs(after, index, counter, {})};
  }

  static Value checkpointOf(Builder& builder, Value trip) {
    const Value lowest = arith::AndIOp::create(builder, trip, Index(builder, 0) - trip);
    const Value zeros = math::CountLeadingZerosOp::create(
        builder, arith::IndexCastOp::create(builder, builder.getI64Type(), lowest));
    return (Index(builder, 64) - Value(arith::IndexCastOp::create(builder, builder.getIndexType(), zeros)))
        .min(kCheckpoints - 1);
  }

  void reverseLoop(Builder& outside, Operation* loop, Before before) {
    Substitutes substitutes;
    const Values passing = enter(outside, loop, before, substitutes);
    auto counted = dyn_cast<scf::ForOp>(loop);
    Block& block = loop->getRegions().back().front();
    const Ops body = statementsOf(block);
    const Value most = mostTrips(loop);
    llvm::MapVector<Value, Stash> tapes;
    for (const Value root : exposedIn(body))
      if (substitutes.contains(root) && !substitutes[root]) {
        Builder host = hostBuilder(loop);
        const Stash tape(kernel_, root, most ? most : Index(host, kCheckpoints), "_tape");
        tapes.insert({root, tape});
        notes_.push_back(
            {tape.name(), loop->getLoc(),
             ("the gradient needs the `" + Place(root).name() +
              "` of each iteration, so it runs this loop again and keeps " +
              (most ? "them on a tape"
                    : "checkpoints, from which it replays, since the loop's length is not known at launch"))
                 .str()});
      }

    // The forward loop fills the tapes.
    Builder start = builderAt(body.front());
    const auto [trip, trips] =
        counted ? std::pair<Value, Value>(tripOf(start, counted, counted.getInductionVar()),
                                          tripsOf(outside, counted))
                : countTrips(cast<scf::WhileOp>(loop));
    for (const auto& [root, tape] : tapes)
      tape.put(start, root, most ? trip : checkpointOf(start, trip));

    const Value zero = Index(outside, 0), one = Index(outside, 1);
    const Value first = counted ? counted.getLowerBound() : zero, step = counted ? counted.getStep() : one;
    const Value mirror = (Index(outside, trips) - 1) * step + first + first;
    auto reversed = scf::ForOp::create(outside, first, counted ? counted.getUpperBound() : trips, step);
    reversed->setDiscardableAttrs(loop->getDiscardableAttrDictionary());
    Builder builder = builderAtEnd(*reversed.getBody(), loop->getLoc());
    auto index = arith::SubIOp::create(builder, mirror, reversed.getInductionVar());
    index->setAttr(kMirrorAttribute, builder.getUnitAttr());
    const auto at = [&](Value value) {
      IRMapping mapping;
      if (counted)
        mapping.map(counted.getInductionVar(), value);
      return mapping;
    };

    const Values own = allocateWritten(builder, substitutes, passing);
    const Index wanted = tripOf(builder, reversed, index);
    const Value from = most ? Value(wanted) : arith::AndIOp::create(builder, wanted, wanted + 1);
    for (const auto& [root, tape] : tapes)
      tape.get(builder, substitutes[root], most ? from : checkpointOf(builder, from));
    if (!most && !tapes.empty()) {
      auto replay = scf::ForOp::create(builder, from, wanted, one);
      Builder again = builderAtEnd(*replay.getBody(), loop->getLoc());
      const Index replayed(again, replay.getInductionVar());
      cloneOn(again, body, at(replayed * step + first), substitutes);
      for (const auto& [root, tape] : tapes)
        tape.put(again, substitutes[root], checkpointOf(again, replayed + 1));
    }
    reverse(builder, cloneOn(builder, body, at(index), substitutes), own);
    leave(builder, passing);
  }

  tile::KernelOp kernel_;
  Adjoints& adjoints_;
  Notes& notes_;
};

} // namespace

void reverse(tile::KernelOp kernel, Adjoints& adjoints, Notes& notes) {
  const Ops statements = statementsOf(*kernel.getBody());
  Builder builder = builderAtEnd(*kernel.getBody(), kernel.getLoc());
  Reversal(kernel, adjoints, notes).reverse(builder, statements);
}

} // namespace tlc::gradient
