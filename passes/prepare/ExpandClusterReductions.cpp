// Spells out `tile.cluster_reduce`: each block sends its tile to all blocks of its cluster, and folds what
// it gets in the order of their ranks. The tiles travel through distributed shared memory, or on a target
// without clusters through a scratch tensor.
//
// One in a loop has two slots. A block can be only one turn ahead of another, since it needs that one's tile
// to go on, so nothing has to tell it that a slot is free.
#include "passes/Passes.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/ProgramSlice.h"
#include "passes/analysis/Registers.h"
#include "passes/analysis/Uniformity.h"
#include "passes/support/Build.h"
#include "passes/support/Reductions.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace tlc {
namespace {

constexpr int64_t kWordBits = 32;
constexpr int64_t kClearingThreads = 256;

LogicalResult checkThatAllArrive(tile::KernelOp kernel, tile::ClusterReduceOp reduce,
                                 const Uniformity& threads) {
  if (Operation* control = threads.divergenceAround(reduce)) {
    InFlightDiagnostic error =
        emitError(reduce.getLoc())
        << "T.cluster_reduce is done by whole blocks, so it cannot stand where control "
           "depends on the thread";
    error.attachNote(control->getLoc()) << "threads part here";
    return error;
  }
  ProgramSlice control(kernel);
  control.addControlOf(reduce);
  for (auto [index, size] : llvm::zip(kernel.getBody()->getArguments(), *kernel.getCluster())) {
    const auto tellsBlocksApart = [&](Operation* user) {
      const std::optional<int64_t> divisor = isa<arith::FloorDivSIOp, arith::DivSIOp, arith::DivUIOp>(user)
                                                 ? getConstantIntValue(user->getOperand(1))
                                                 : std::nullopt;
      return control.contains(user) && divisor.value_or(1) % size != 0;
    };
    if (llvm::any_of(index.getUsers(), tellsBlocksApart))
      emitWarning(reduce.getLoc())
          << "the blocks of a cluster may reach this unequally often, and would then "
          << "hang: the control around it depends on the block's index along dimension "
          << index.getArgNumber() << "; use that index // " << size;
  }
  return success();
}

/// Nothing narrower than a word can be sent.
Type wordTypeOf(const Place& tile) {
  const Type type = tile.elementType();
  if (tile.buffer.getType().getElementBits() >= kWordBits)
    return type;
  Builder builder = builderAt(tile.root.getDefiningOp());
  return isa<FloatType>(type) ? Type(builder.getF32Type()) : builder.getI32Type();
}

class Expansion {
public:
  Expansion(tile::KernelOp kernel, const Target& target)
      : kernel_(kernel), target_(target), cluster_(*kernel.getCluster()), extents_(kernel.getGrid()),
        start_(Builder::atBlockBegin(kernel.getLoc(), kernel.getBody())) {}

  void run(ArrayRef<tile::ClusterReduceOp> reductions) {
    kernel_.setCooperative(true);
    const SmallVector<Operation*> statements = llvm::to_vector(llvm::make_pointer_range(*kernel_.getBody()));
    const SmallVector<SmallVector<OpOperand*>> uses =
        llvm::map_to_vector(kernel_.getBody()->getArguments(), [](BlockArgument index) {
          return llvm::to_vector(llvm::make_pointer_range(index.getUses()));
        });
    padGrid();
    const Values indices = target_.hasMulticast ? Values(kernel_.getBody()->getArguments())
                                                : drawIndices(std::ssize(reductions));
    findMembers(indices);
    Value isInGrid = boolean(start_, true);
    for (auto [index, extent, size, ofIndex] : llvm::zip_equal(indices, extents_, cluster_, uses)) {
      if (size > 1)
        isInGrid = both(start_, isInGrid, isBelow(index, extent, size));
      // The bounds change nothing, but let masks be proved needless.
      const Value bounded = Index(start_, index).min(Index(start_, extent) - 1).max(0);
      for (OpOperand* use : ofIndex)
        use->set(bounded);
    }
    for (auto [number, reduce] : llvm::enumerate(reductions))
      expand(reduce, static_cast<int64_t>(number));
    if (!matchPattern(isInGrid, m_One()))
      skipUnless(isInGrid, statements.front());
    if (!target_.hasMulticast) {
      kernel_.getBody()->eraseArguments(1, cluster_.size() - 1);
      kernel_.getGridMutable().assign(blocks_);
      kernel_.setCluster(ArrayRef{size_});
      kernel_.removePanelAttr();
    }
  }

private:
  /// Whether an index of the padded grid lies in the user's grid.
  Value isBelow(Value index, Value extent, int64_t size) {
    return getConstantIntValue(extent).value_or(1) % size == 0 ? boolean(start_, true)
                                                               : Index(start_, index) < extent;
  }

  void padGrid() {
    Builder host = builderAt(kernel_);
    Values padded;
    blocks_ = Index(host, 1);
    for (auto [extent, size] : llvm::zip_equal(extents_, cluster_)) {
      padded.push_back((Index(host, extent).max(0) + (size - 1)) / size * size);
      blocks_ = Index(host, blocks_) * padded.back();
    }
    kernel_.getGridMutable().assign(padded);
  }

  Value addScratch(StringRef purpose, Value size, Type type) {
    llvm::StringSet<> taken;
    for (Operation& op : *kernel_->getBlock())
      if (auto name = op.getAttrOfType<StringAttr>("name"))
        taken.insert(name);
    std::string name = purpose.str();
    for (int number = 2; taken.contains(name); ++number)
      name = (purpose + "_" + Twine(number)).str();
    Builder host = builderAt(kernel_);
    const auto buffer =
        tile::BufferType::get(host.getContext(), {getConstantIntValue(size).value_or(ShapedType::kDynamic)},
                              type, tile::Space::Global);
    return tile::TensorOp::create(host, buffer, tile::TensorKind::Scratch, name, size, ValueRange());
  }

  /// Blocks take their places in the order in which they start. So at most one cluster lacks members at a
  /// time, and all the others can finish and make room for them.
  Values drawIndices(int64_t reductions) {
    Builder host = builderAt(kernel_);
    const Type word = host.getI32Type();
    const Index count = Index(host, blocks_) / size_ * reductions + 1;
    counters_ = addScratch("cluster_counters", count, word);
    auto clearing = tile::KernelOp::create(host, Value((count + (kClearingThreads - 1)) / kClearingThreads),
                                           kClearingThreads);
    Builder inside = Builder::atBlockBegin(kernel_.getLoc(), clearing.getBody());
    parallelLoop(inside, {kClearingThreads}, [&](ValueRange at) {
      const Value index = Index(inside, clearing.getBody()->getArgument(0)) * kClearingThreads + at[0];
      storeFrom(inside, word, zeroOf(inside, word), counters_, index);
    });

    const Value drawn = allocate(start_, tile::Space::Shared, {}, word, "ticket");
    when(start_, isFirstThread(start_), [&] {
      storeFrom(start_, word, countAt(start_, Index(start_, 0), 1, tile::MemoryOrder::Relaxed), drawn, {});
    });
    ticket_ = named(Index(start_, loadAs(start_, start_.getIndexType(), drawn, {})).max(0), "ticket");
    Index rank = Index(start_, ticket_) % size_, cluster = Index(start_, ticket_) / size_;
    Values indices;
    for (auto [padded, size] : llvm::zip_equal(kernel_.getGrid(), cluster_)) {
      const Index clusters = (Index(start_, padded) / size).max(1);
      indices.push_back(cluster % clusters * size + rank % size);
      cluster = cluster / clusters;
      rank = rank / size;
    }
    return indices;
  }

  static Value isFirstThread(Builder& builder) {
    return Index(builder, tile::ThreadIdOp::create(builder, builder.getIndexType())).equals(0);
  }

  /// Gives the counter's earlier value.
  Value countAt(Builder& builder, Value index, int amount, tile::MemoryOrder order) const {
    return tile::AtomicOp::create(builder, builder.getI32Type(), tile::AtomicKind::Add, order,
                                  arith::ConstantIntOp::create(builder, amount, kWordBits), counters_, index);
  }

  /// Which ranks of this block's cluster lie in the grid. Rank 0 always does.
  void findMembers(ValueRange indices) {
    for (int64_t rank = 0; rank < size_; ++rank) {
      Value isMember = boolean(start_, true);
      int64_t rest = rank;
      for (auto [index, extent, size] : llvm::zip_equal(indices, extents_, cluster_)) {
        if (rest % size > 0)
          isMember =
              both(start_, isMember, isBelow(Index(start_, index) / size * size + rest % size, extent, size));
        rest /= size;
      }
      members_.push_back(isMember);
    }
  }

  Index sumOverMembers(Builder& builder, function_ref<int64_t(int64_t)> ofRank) const {
    Index sum(builder, 0);
    for (auto [rank, isMember] : llvm::enumerate(members_))
      sum = sum + builder.createOrFold<arith::SelectOp>(
                      isMember, Index(builder, ofRank(static_cast<int64_t>(rank))), Index(builder, 0));
    return sum;
  }

  /// A block that only fills up its cluster does nothing.
  void skipUnless(Value isInGrid, Operation* first) {
    const auto wrap = [&](Block& block, Block::iterator from) {
      Builder builder(kernel_.getLoc(), &block, from);
      auto branch = scf::IfOp::create(builder, isInGrid, /*withElseRegion=*/false);
      branch.thenBlock()->getOperations().splice(branch.thenBlock()->begin(), block.getOperations(), from,
                                                 block.end());
    };
    if (kernel_.getOps<tile::RoleOp>().empty())
      return wrap(*kernel_.getBody(), first->getIterator());
    for (tile::RoleOp role : kernel_.getOps<tile::RoleOp>())
      wrap(*role.getBody(), role.getBody()->begin());
  }

  /// How often the reduction has run before.
  Index countTurns(Builder& builder, tile::ClusterReduceOp reduce) {
    Operation* loop = reduce;
    while (Operation* outer = loop->getParentOfType<LoopLikeOpInterface>())
      loop = outer;
    if (loop == reduce)
      return {builder, 0};
    const Type word = builder.getI32Type();
    auto role = reduce->getParentOfType<tile::RoleOp>();
    Builder before = role ? Builder::atBlockBegin(reduce.getLoc(), role.getBody()) : start_;
    const Value turns = allocate(before, tile::Space::Local, {}, word, "turns");
    storeFrom(before, word, zeroOf(before, word), turns, {});
    const Index turn(builder, loadAs(builder, builder.getIndexType(), turns, {}));
    storeFrom(builder, builder.getIndexType(), turn + 1, turns, {});
    return turn;
  }

  void expand(tile::ClusterReduceOp reduce, int64_t number) {
    Builder builder = builderAt(reduce);
    const Place tile(reduce.getBuffer());
    const Type type = tile.elementType(), word = wordTypeOf(tile);
    const int64_t count = tile.buffer.getType().getElementCount();
    const int64_t slots = reduce->getParentOfType<LoopLikeOpInterface>() ? 2 : 1;
    const Index turn = countTurns(builder, reduce);
    const auto send = [&](Value buffer, Index offset) {
      parallelLoop(builder, tile.shape(), [&](ValueRange at) {
        storeFrom(builder, word, loadAs(builder, word, tile.buffer, at), buffer,
                  Value(offset + rowMajor(builder, tile.shape(), at)));
      });
    };

    Value inbox;
    Index first = turn % slots * (size_ * count); // Where the tile of rank 0 arrives.
    InFlightDiagnostic remark = emitRemark(reduce.getLoc())
                                << "reduces across " << size_ << " blocks, through ";
    if (target_.hasMulticast) {
      const int64_t bytes = word.getIntOrFloatBitWidth() / 8,
                    header = tile::ClusterGatherOp::kHeaderBytes / bytes;
      const Value outbox = allocate(builder, tile::Space::Shared, {count}, word, tile.name() + "_outbox");
      inbox = allocate(start_, tile::Space::Shared, {header + slots * size_ * count}, word,
                       tile.name() + "_inbox");
      send(outbox, Index(builder, 0));
      tile::ClusterGatherOp::create(builder, outbox, inbox, turn,
                                    sumOverMembers(builder, [](int64_t rank) { return 1 << rank; }), slots);
      first = first + header;
      remark << slots * size_ * count * bytes << " bytes of shared memory in each";
    } else {
      Builder host = builderAt(kernel_);
      inbox = addScratch("cluster_tiles", Index(host, blocks_) * (slots * count), word);
      const Index cluster = Index(builder, ticket_) / size_;
      first = first + cluster * (slots * size_ * count);
      send(inbox, first + Index(builder, ticket_) % size_ * count);
      awaitMembers(builder, Index(builder, blocks_) / size_ * number + cluster + 1, turn);
      remark << "global memory, since " << target_.name << " has no clusters; that adds a launch and "
             << "microseconds, so prefer cluster=1 unless there are too few blocks without";
    }

    parallelLoop(builder, tile.shape(), [&](ValueRange at) {
      const Index own = first + rowMajor(builder, tile.shape(), at);
      const Value total = allocate(builder, tile::Space::Local, {}, word, "total");
      storeFrom(builder, word, loadAs(builder, word, inbox, Value(own)), total, {});
      for (int64_t rank = 1; rank < size_; ++rank)
        when(builder, members_[rank], [&] {
          const Value earlier = loadAs(builder, word, total, {});
          const Value part = loadAs(builder, word, inbox, Value(own + rank * count));
          storeFrom(builder, word, combine(builder, reduce.getKind(), word, earlier, part), total, {});
        });
      storeFrom(builder, type, loadAs(builder, type, total, {}), tile.buffer, at);
    });
  }

  /// Each block adds 1 to the counter in each turn.
  void awaitMembers(Builder& builder, Value counter, Index turn) const {
    const Index wanted = (turn + 1) * sumOverMembers(builder, [](int64_t) { return 1; });
    tile::BarrierOp::create(builder);
    when(builder, isFirstThread(builder), [&] {
      countAt(builder, counter, 1, tile::MemoryOrder::Release);
      scf::WhileOp::create(
          builder, TypeRange(), ValueRange(),
          [&](OpBuilder& inner, Location location, ValueRange) {
            Builder test(location, inner);
            const Value arrived = arith::IndexCastOp::create(
                test, test.getIndexType(), countAt(test, counter, 0, tile::MemoryOrder::Acquire));
            scf::ConditionOp::create(test, Index(test, arrived) < wanted, ValueRange());
          },
          [](OpBuilder& inner, Location location, ValueRange) { scf::YieldOp::create(inner, location); });
    });
    tile::BarrierOp::create(builder);
  }

  tile::KernelOp kernel_;
  const Target& target_;
  const SmallVector<int64_t> cluster_;
  const int64_t size_ = ShapedType::getNumElements(cluster_);
  const Values extents_; ///< Of the grid, before it is padded.
  Builder start_;        ///< Inserts before the user's first statement.
  Value blocks_;
  Values members_;
  Value counters_; ///< Without clusters: that of the tickets, then one for each reduction and cluster.
  Value ticket_;
};

LogicalResult expandIn(tile::KernelOp kernel, const Target& target) {
  SmallVector<tile::ClusterReduceOp> reductions;
  kernel.walk([&](tile::ClusterReduceOp reduce) { reductions.push_back(reduce); });
  if (reductions.empty())
    return success();
  if (ShapedType::getNumElements(kernel.getCluster().value_or(ArrayRef<int64_t>())) > 1) {
    const Uniformity threads = Uniformity::onThread(kernel);
    for (const tile::ClusterReduceOp reduce : reductions)
      if (failed(checkThatAllArrive(kernel, reduce, threads)))
        return failure();
    if (blockThreads(kernel) % target.waveSize != 0)
      return emitError(kernel.getLoc()) << "T.cluster_reduce needs a multiple of " << target.waveSize
                                        << " threads, not " << blockThreads(kernel);
    if (!target.hasMulticast && !kernel.getOps<tile::RoleOp>().empty())
      return emitError(reductions.front().getLoc())
             << "T.cluster_reduce in a role needs clusters, which " << target.name << " lacks";
    Expansion(kernel, target).run(reductions);
  } else {
    kernel.removeClusterAttr();
  }
  for (tile::ClusterReduceOp reduce : reductions)
    reduce.erase();
  return success();
}

} // namespace

LogicalResult expandClusterReductions(tile::ProgramOp program, const PassContext& context) {
  return success(llvm::all_of(llvm::to_vector(program.getOps<tile::KernelOp>()), [&](tile::KernelOp kernel) {
    return succeeded(expandIn(kernel, context.target));
  }));
}

} // namespace tlc
