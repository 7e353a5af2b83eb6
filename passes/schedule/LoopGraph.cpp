#include "passes/schedule/LoopGraph.h"

#include "passes/analysis/Conflicts.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/Registers.h"
#include "passes/gemm/GemmTiling.h"
#include "passes/schedule/Labels.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

// The first buffers stand for orders that no access expresses.
constexpr size_t kEverything = 0; ///< Every statement reads it, so none crosses one that writes it.
constexpr size_t kBarrier = 1;    ///< What other threads can see does not cross a barrier.
constexpr size_t kArguments = 2;  ///< All tensors that may overlap.
constexpr size_t kFirstBuffer = 3;

/// Whether the op does something that its accesses do not say. An op that is not known counts as one that
/// does.
bool hasHiddenEffects(Operation* op) {
  if (isa<tile::AccessInterface>(op))
    return isa<tile::ReleaseOp, tile::WaitOp>(op) || synchronizes(op);
  return !isa<tile::AllocOp, tile::ParallelOp, tile::BarrierOp>(op) &&
         !isa<scf::SCFDialect>(op->getDialect()) && !isMemoryEffectFree(op);
}

/// Leaves out the accesses to the slots of rings.
AccessesByRoot accessesOfOtherRoles(Operation* op) {
  AccessesByRoot accesses;
  for (const tile::RoleOp role : op->getParentOfType<tile::KernelOp>().getOps<tile::RoleOp>())
    if (!role->isAncestor(op))
      for (const tile::Access& access : tile::accessesWithin(role))
        if (!Place(access.buffer).slot && !isa<tile::ReleaseOp>(access.op))
          accesses[tile::rootOf(access.buffer)].push_back(access);
  return accesses;
}

} // namespace

bool mayOutliveTrip(tile::GemmOp product, Operation* loop) {
  return llvm::all_of(accessesByRoot(loop).lookup(tile::rootOf(product.getC())),
                      [&](const tile::Access& access) {
                        auto other = dyn_cast<tile::GemmOp>(access.op);
                        return isa<tile::WaitOp>(access.op) || (other && other.getC() == access.buffer);
                      });
}

class GraphBuilder {
public:
  GraphBuilder(scf::ForOp loop, const DenseSet<Value>& live, const Target& target)
      : loop_(loop), live_(live), target_(target) {
    graph_.buffers.resize(kFirstBuffer);
    graph_.groups = groupsAround(loop);
    graph_.loadLatency = target.rates.globalLatency;
    for (const Value buffer : live)
      graph_.carriedRegisters += registersOf(buffer.getDefiningOp<tile::AllocOp>());
  }

  std::optional<LoopGraph> build(ArrayRef<Operation*> statements) {
    const AccessesByRoot accesses = accessesByRoot(loop_), others = accessesOfOtherRoles(loop_);
    if (statements.size() > kMostNodes || kFirstBuffer + accesses.size() > Buffers().size())
      return std::nullopt;
    for (const auto& [root, list] : accesses)
      addBuffer(root, list);
    const auto isWritten = [&](Value root) { // By this kernel, and not only by an earlier one.
      return anyWrites(accessesByRoot(loop_->getParentOfType<tile::KernelOp>()).lookup(root));
    };
    for (const Value root : llvm::make_first_range(others))
      if (mayOverlap(root) || (accesses.contains(root) && isWritten(root)))
        isHandedOver_.set(mayOverlap(root) ? kArguments : indices_[root]);
    for (Operation* op : statements)
      if (auto release = dyn_cast<tile::ReleaseOp>(op))
        addRing(release);
    for (Operation* op : statements)
      addNode(op);
    return std::move(graph_);
  }

private:
  void addBuffer(Value root, ArrayRef<tile::Access> accesses) {
    const Place place(root);
    const size_t index = indices_[root] = mayOverlap(root) ? kArguments : graph_.buffers.size();
    graph_.buffers.push_back({root,
                              place.isMemory() || place.shape().empty() ? 0 : registersOf(place.alloc()),
                              live_.contains(root)});
    const bool isWritten = anyWrites(accesses);
    graph_.onChip_[index] = !place.tensor();
    graph_.exchanged[index] = place.space() == tile::Space::Shared && place.warpRows() == 0 && isWritten;
    graph_.versionable[index] = place.space() == tile::Space::Fragment && !place.shape().empty() &&
                                !live_.contains(root) && !place.alloc()->hasAttr(label::kPrefetched);
    isVisible_[index] = place.tensor() ? place.tensor().getWritten() || mayOverlap(root) : place.isMemory();
  }

  void addRing(tile::ReleaseOp release) {
    const auto users = llvm::filter_to_vector(release.getRing().getUsers(),
                                              [&](Operation* user) { return loop_->isAncestor(user); });
    const auto isOwnWait = [&](Operation* user) {
      return isa<tile::ConsumeOp>(user) && user->getParentOp() == loop_ && user->isBeforeInBlock(release);
    };
    if (users.size() != 2 || llvm::none_of(users, isOwnWait))
      return;
    LoopGraph::Ring ring{release.getRing(),
                         release.getRing().getDefiningOp<tile::RingOp>().getSlotsAttr().getInt()};
    for (const Value buffer : release.getBuffers()) {
      ring.fillCycles += cyclesToLoad(buffer, target_);
      graph_.slotted_.set(indices_[buffer]);
    }
    graph_.exchanged &= ~graph_.slotted_;
    isVisible_ &= ~graph_.slotted_;
    graph_.rings.push_back(ring);
  }

  void addNode(Operation* op) {
    const int index = positions_[op] = graph_.size();
    Node& node = graph_.nodes.emplace_back(Node{.op = op, .cost = costOf(op, target_)});
    for (const tile::Access& access : tile::accessesWithin(op))
      (access.writes() ? node.writes : node.reads).set(indices_[tile::rootOf(access.buffer)]);
    addRenamed(node);
    for (const size_t buffer : llvm::seq(graph_.buffers.size()))
      if ((node.reads[buffer] || node.writes[buffer]) && graph_.buffers[buffer].registers > 0 &&
          !graph_.buffers[buffer].isCarried) {
        node.fragments.push_back(static_cast<int>(buffer));
        ++graph_.buffers[buffer].users;
      }
    classify(node);
    node.reads[kBarrier] = ((node.reads | node.writes) & isVisible_).any() || node.writes[kEverything];
    node.writes[kBarrier] = holds(op, llvm::IsaPred<tile::BarrierOp>);
    node.reads.set(kEverything);

    for (Operation* source : computationOf(inputsOf(op), loop_))
      if (positions_.contains(source))
        node.earlier.set(positions_[source]);
    for (const int other : llvm::seq(index))
      if (graph_.conflicts(other, index).any() || (node.ring >= 0 && node.ring == graph_.nodes[other].ring))
        node.earlier.set(other);
  }

  /// A plain copy between fragments becomes a second name for the same registers. If a product overwrote them
  /// while that name is in use, ptxas would move them aside too late, and serialise.
  void addRenamed(Node& node) {
    for (auto [copy, original] : renamed_)
      node.reads[original] = node.reads[original] || node.reads[copy];
    node.op->walk([&](tile::StoreOp store) {
      auto load = store.getValue().getDefiningOp<tile::LoadOp>();
      if (load && Place(store.getBuffer()).space() == tile::Space::Fragment &&
          isAccumulator(tile::rootOf(load.getBuffer())))
        renamed_.emplace_back(indices_[tile::rootOf(store.getBuffer())],
                              indices_[tile::rootOf(load.getBuffer())]);
    });
  }

  bool isAccumulator(Value root) {
    return llvm::any_of(loop_.getOps<tile::GemmOp>(),
                        [&](tile::GemmOp gemm) { return tile::rootOf(gemm.getC()) == root; });
  }

  void classify(Node& node) {
    const auto* ring = llvm::find_if(graph_.rings, [&](const LoopGraph::Ring& one) {
      return isa<tile::ConsumeOp, tile::ReleaseOp>(node.op) && one.ring == node.op->getOperand(0);
    });
    if (ring != graph_.rings.end()) {
      node.ring = static_cast<int>(ring - graph_.rings.begin());
      node.kind = isa<tile::ConsumeOp>(node.op) ? Node::Kind::Wait : Node::Kind::Release;
      node.writes |= isHandedOver_ & isVisible_;
    } else if (isAsynchronousProduct(node.op)) {
      node.kind = Node::Kind::Product;
      node.mayOutliveTrip = mayOutliveTrip(cast<tile::GemmOp>(node.op), loop_);
      graph_.operands |= node.reads & ~node.writes & graph_.versionable;
      node.accumulator.set(indices_[tile::rootOf(cast<tile::GemmOp>(node.op).getC())]);
    } else {
      node.writes[kEverything] = holds(node.op, hasHiddenEffects);
    }
  }

  scf::ForOp loop_;
  const DenseSet<Value>& live_;
  const Target& target_;
  LoopGraph graph_;
  DenseMap<Value, size_t> indices_;
  DenseMap<Operation*, int> positions_;
  SmallVector<std::pair<size_t, size_t>> renamed_;
  Buffers isVisible_;    ///< To other threads, and may change.
  Buffers isHandedOver_; ///< Another role touches it, and only waits and releases order that.
};

std::optional<LoopGraph> LoopGraph::of(scf::ForOp loop, ArrayRef<Operation*> statements,
                                       const DenseSet<Value>& live, const Target& target) {
  return GraphBuilder(loop, live, target).build(statements);
}

Buffers LoopGraph::conflicts(int first, int second) const {
  const Node &a = nodes[first], &b = nodes[second];
  return (a.writes & (b.reads | b.writes)) | (b.writes & a.reads);
}

Buffers LoopGraph::carriedConflicts(int first, int second, const Buffers& versions) const {
  return conflicts(first, second) & ~slotted_ & ~versions;
}

bool LoopGraph::waitsFor(int node, int product, int distance, const Buffers& versions) const {
  Buffers held = conflicts(node, product) & onChip_ & ~(nodes[node].accumulator & nodes[product].accumulator);
  if (distance % 2 != 0)
    held &= ~versions;
  return (distance != 0 ? held & ~slotted_ : held).any();
}

} // namespace tlc
