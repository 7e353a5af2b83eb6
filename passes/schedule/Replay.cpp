#include "passes/schedule/Replay.h"

#include <cmath>

namespace tlc {
namespace {

/// What it takes to issue a product, a wait for a slot, or a release.
constexpr double kIssueCycles = 40;
/// From a product's last multiplication to the end of the wait for it.
constexpr double kProductLatency = 70;
constexpr double kBarrierCycles = 40;
constexpr int kMeasuredSteps = 4;
/// Warpgroups do not fill each other's gaps as neatly as the replay has them. They were measured to lose
/// about this much when each alone would take all of the time.
constexpr double kImperfection = 0.2;

/// The nodes before which `insert-barriers` will have the warpgroups meet.
Nodes findBarriers(const LoopGraph& graph, const Schedule& schedule) {
  Nodes barriers;
  Buffers read, written;
  for (const int index : llvm::concat<const int>(schedule.order, schedule.order)) {
    const Node& node = graph.nodes[index];
    barriers[index] = mlir::isa<tile::BarrierOp>(node.op) ||
                      (((node.writes & (read | written)) | (node.reads & written)) & graph.exchanged).any();
    read = (barriers[index] ? Buffers() : read) | node.reads;
    written = (barriers[index] ? Buffers() : written) | node.writes;
  }
  return barriers;
}

class Replay {
public:
  /// Without `extraSlots`, one warpgroup runs alone, and its loads are always there.
  Replay(const LoopGraph& graph, const Schedule& schedule, std::optional<int64_t> extraSlots)
      : graph_(graph), schedule_(schedule), extraSlots_(extraSlots), barriers_(findBarriers(graph, schedule)),
        groups_(extraSlots ? graph.groups : 1, Warpgroup(graph, schedule.versions)),
        positions_(groups_.size()), turns_(graph.rings.size()) {
    for (const LoopGraph::Ring& ring : graph.rings)
      steps_ = std::max(steps_, kMeasuredSteps + 2 +
                                    static_cast<int>(extraSlots ? std::min<int64_t>(ring.slots, 6) : 0));
    for (llvm::SmallVector<Turn, 0>& turns : turns_)
      turns.resize(steps_);
  }

  Prediction run() {
    while (const std::optional<size_t> group = nextGroup())
      advance(*group);
    const double last = stepEnds_[steps_ - 1];
    for (Span& span : spans_) {
      span.begin -= stepEnds_[steps_ - 3];
      span.end -= stepEnds_[steps_ - 3];
    }
    return {(last - stepEnds_[steps_ - 1 - kMeasuredSteps]) / kMeasuredSteps, groups_.front().peakRegisters,
            std::move(spans_)};
  }

private:
  struct Turn {
    size_t releases = 0;
    double freedAt = 0;
    std::optional<double> fullAt;
  };

  /// The node at a position of the unrolled schedule, and its iteration.
  std::pair<int, int> at(int position) const {
    const int node = schedule_.order[position % graph_.size()];
    return {node, position / graph_.size() - schedule_.stageOf(node)};
  }

  /// The turn whose release lets this one's slot be filled, or null.
  const Turn* previousTurn(int ring, int iteration) const {
    const int64_t earlier = iteration - graph_.rings[ring].slots - *extraSlots_;
    return earlier < 0 ? nullptr : &turns_[ring][earlier];
  }

  bool isBlocked(size_t group) const {
    const auto [node, iteration] = at(positions_[group]);
    if (barriers_[node] && *llvm::min_element(positions_) < positions_[group])
      return true;
    const Turn* previous = graph_.nodes[node].kind == Node::Kind::Wait && extraSlots_ && iteration >= 0
                               ? previousTurn(graph_.nodes[node].ring, iteration)
                               : nullptr;
    return previous && previous->releases < groups_.size();
  }

  std::optional<size_t> nextGroup() const {
    std::optional<size_t> next;
    double earliest = 0;
    for (const size_t group : llvm::seq(groups_.size())) {
      if (positions_[group] == steps_ * graph_.size() || isBlocked(group))
        continue;
      const auto [node, iteration] = at(positions_[group]);
      if (const double ready = groups_[group].readyAt(node, iteration); !next || ready < earliest)
        std::tie(next, earliest) = std::tie(group, ready);
    }
    return next;
  }

  void advance(size_t group) {
    const int position = positions_[group];
    const auto [node, iteration] = at(position);
    if (barriers_[node] && *llvm::max_element(positions_) == position)
      meet(node, iteration);
    const bool isShown = position / graph_.size() >= steps_ - 2;
    Warpgroup& own = groups_[group];
    if (const int ring = graph_.nodes[node].ring; iteration >= 0) {
      if (graph_.nodes[node].kind == Node::Kind::Wait && extraSlots_)
        own.now = std::max(own.now, fill(node, iteration, isShown));
      const auto [begin, end] = own.run(node, iteration, units_);
      if (graph_.nodes[node].kind == Node::Kind::Release) {
        ++turns_[ring][iteration].releases;
        turns_[ring][iteration].freedAt = std::max(turns_[ring][iteration].freedAt, end);
      } else if (isShown && ring < 0) {
        spans_.push_back({node, static_cast<int>(group), begin, end});
      }
    }
    if (++positions_[group] % graph_.size() != 0)
      return;
    own.endStep(position / graph_.size());
    if (group == 0)
      stepEnds_.push_back(own.now);
  }

  void meet(int node, int iteration) {
    double last = 0;
    for (const Warpgroup& group : groups_)
      last = std::max(last, group.readyAt(node, iteration));
    for (Warpgroup& group : groups_)
      group.now = last + kBarrierCycles;
  }

  double fill(int wait, int iteration, bool isShown) {
    const int ring = graph_.nodes[wait].ring;
    Turn& turn = turns_[ring][iteration];
    if (!turn.fullAt) {
      const Turn* previous = previousTurn(ring, iteration);
      const double begin = std::max(previous ? previous->freedAt : 0, loadsEnd_);
      loadsEnd_ = begin + graph_.rings[ring].fillCycles;
      turn.fullAt = loadsEnd_ + graph_.loadLatency;
      if (isShown)
        spans_.push_back({wait, 0, begin, *turn.fullAt});
    }
    return *turn.fullAt;
  }

  const LoopGraph& graph_;
  const Schedule& schedule_;
  std::optional<int64_t> extraSlots_;
  Nodes barriers_;
  int steps_ = kMeasuredSteps + 2;
  llvm::SmallVector<Warpgroup, 2> groups_;
  llvm::SmallVector<int> positions_;
  llvm::SmallVector<llvm::SmallVector<Turn, 0>> turns_;
  Units units_{};
  double loadsEnd_ = 0;
  llvm::SmallVector<double> stepEnds_;
  llvm::SmallVector<Span, 0> spans_;
};

} // namespace

bool Schedule::isPeeled(const LoopGraph& graph) const {
  return versions.any() || llvm::any_of(llvm::seq(graph.size()), [&](int node) {
           return late[node] && graph.nodes[node].kind != Node::Kind::Release;
         });
}

// Products end in the order in which they start.
size_t Warpgroup::productsNeededBy(int node, int iteration) const {
  size_t count = running_.size();
  while (count > 0 && !graph_->waitsFor(node, running_[count - 1].node,
                                        iteration - running_[count - 1].iteration, versions_))
    --count;
  return count;
}

double Warpgroup::readyAt(int node, int iteration) const {
  const size_t count = productsNeededBy(node, iteration);
  return count == 0 ? now : std::max(now, running_[count - 1].end);
}

bool Warpgroup::frees(int node, int iteration) const {
  return llvm::any_of(lives_, [&](const Life& life) {
    return life.iteration == iteration && life.usersLeft == 1 &&
           llvm::is_contained(graph_->nodes[node].fragments, life.buffer);
  });
}

void Warpgroup::retire(size_t products) {
  for (const Running& product : llvm::ArrayRef(running_).take_front(products)) {
    now = std::max(now, product.end);
    end(product.node, product.iteration);
  }
  running_.erase(running_.begin(), running_.begin() + products);
  if (running_.empty()) {
    multiplied_.reset();
    moments_.clear();
  }
}

void Warpgroup::endStep(int step) {
  size_t count = versions_.any() && step % 2 != 0 ? 0 : running_.size();
  while (count > 0 && graph_->nodes[running_[count - 1].node].mayOutliveTrip)
    --count;
  retire(count);
}

std::pair<double, double> Warpgroup::run(int node, int iteration, Units& units) {
  retire(productsNeededBy(node, iteration));

  const Cost& cost = graph_->nodes[node].cost;
  const bool isProduct = graph_->nodes[node].kind == Node::Kind::Product;
  const double start = isProduct ? std::max(now, units[Unit::Matrix]) : now;
  double finish = start + cost.duration();
  for (auto [unit, load] : llvm::enumerate(cost.load))
    // Shared memory serves products and threads in small turns, so neither waits for all of the other's
    // reads.
    if (load > 0 && unit != Unit::Shared) {
      units[unit] = std::max(units[unit], start) + (isProduct ? cost.duration() : load);
      finish = std::max(finish, units[unit] + cost.latency);
    }
  begin(node, iteration);
  // While a product runs, ptxas does not build another's operand in the registers of its inputs.
  if (!running_.empty() && (graph_->nodes[node].writes & graph_->operands).any())
    countRegisters();
  if (isProduct)
    running_.push_back({node, iteration, finish + kProductLatency});
  else
    end(node, iteration); // Its result takes the registers of the inputs that die in it.
  now = isProduct                       ? std::max(now + kIssueCycles, finish - cost.queued * cost.duration())
        : graph_->nodes[node].ring >= 0 ? now + kIssueCycles
                                        : finish;
  if (isProduct)
    multiplied_ |= graph_->nodes[node].reads | graph_->nodes[node].writes;
  countRegisters();
  return {start, finish};
}

void Warpgroup::begin(int node, int iteration) {
  for (const int buffer : graph_->nodes[node].fragments)
    if (llvm::none_of(lives_,
                      [&](const Life& life) { return life.buffer == buffer && life.iteration == iteration; }))
      lives_.push_back({buffer, iteration, graph_->buffers[buffer].users});
}

void Warpgroup::end(int node, int iteration) {
  for (Life& life : lives_)
    life.usersLeft -=
        life.iteration == iteration && llvm::is_contained(graph_->nodes[node].fragments, life.buffer);
  llvm::erase_if(lives_, [](const Life& life) { return life.usersLeft == 0; });
}

// Until a wait leaves no product running, ptxas gives the fragments of those that start registers of their
// own. It does so for both versions of a fragment.
void Warpgroup::countRegisters() {
  const auto registersOf = [&](size_t buffer) {
    return graph_->buffers[buffer].registers * (versions_[buffer] ? 2 : 1);
  };
  std::pair<Buffers, int64_t> moment(Buffers(), graph_->carriedRegisters);
  for (const Life& life : lives_)
    if (!moment.first[life.buffer]) {
      moment.first.set(life.buffer);
      moment.second += registersOf(life.buffer);
    }
  if (!llvm::is_contained(moments_, moment))
    moments_.push_back(moment);
  for (auto [live, registers] : moments_) {
    if (const Buffers reserved = multiplied_ & graph_->versionable & ~live; reserved.any())
      for (const size_t buffer : llvm::seq(graph_->buffers.size()))
        registers += reserved[buffer] ? registersOf(buffer) : 0;
    peakRegisters = std::max(peakRegisters, registers);
  }
}

Units loadsOf(const LoopGraph& graph) {
  Cost total;
  for (const Node& node : graph.nodes)
    total.add(node.cost, static_cast<double>(graph.groups));
  for (const LoopGraph::Ring& ring : graph.rings)
    total.load[Unit::Global] += ring.fillCycles;
  return total.load;
}

Prediction replay(const LoopGraph& graph, const Schedule& schedule, int64_t extraSlots) {
  if (graph.nodes.empty())
    return {};
  Prediction prediction = Replay(graph, schedule, extraSlots).run();
  const Units loads = loadsOf(graph);
  prediction.cycles = std::max({prediction.cycles, *llvm::max_element(loads), 1.0});
  if (graph.groups > 1) {
    const double alone = Replay(graph, schedule, std::nullopt).run().cycles;
    prediction.cycles *= 1 + kImperfection * std::pow(std::min(alone / prediction.cycles, 1.0), 3);
  }
  return prediction;
}

} // namespace tlc
