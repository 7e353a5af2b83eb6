#include "passes/schedule/Search.h"

namespace tlc {
namespace {

using Kind = Node::Kind;

// What a schedule must gain to be worth its risk, and the code that peeling and unrolling add.
constexpr double kReorderingGain = 1.01;
constexpr double kPeelingGain = 1.03;
constexpr double kUnrollingGain = 1.07;
/// Near the end of the registers, the count may be wrong, and a spill serialises every product.
constexpr double kCrowdedShare = 0.9;
constexpr double kCrowdingGain = 1.07;
/// So many more registers than the source's order takes, as for a few rows' maxima, add nothing to that risk.
constexpr int64_t kFewRegisters = 8;
/// Loads arrive in bursts, and products that follow each other with no gap catch up after one. With this many
/// slots, holding one longer costs nothing.
constexpr int64_t kDeepRing = 4;
constexpr double kCatchingUpGain = 0.98;
constexpr size_t kMostTails = 16;

/// A role that holds a slot into the next iteration needs another for the producer to fill, or both wait for
/// ever.
bool isLegal(const LoopGraph& graph, const Schedule& schedule, bool mayPeel) {
  return (mayPeel || !schedule.isPeeled(graph)) && llvm::none_of(llvm::seq(graph.size()), [&](int node) {
           return schedule.late[node] && graph.nodes[node].ring >= 0 &&
                  graph.rings[graph.nodes[node].ring].slots < 2;
         });
}

/// For each node, those that must stand before it in the steady loop.
llvm::SmallVector<Nodes> predecessorsOf(const LoopGraph& graph, const Schedule& schedule) {
  llvm::SmallVector<Nodes> before(graph.size());
  for (const int node : llvm::seq(graph.size()))
    for (const int other : llvm::seq(graph.size()))
      before[node][other] =
          schedule.stageOf(node) == schedule.stageOf(other)
              ? graph.nodes[node].earlier[other]
              : schedule.late[other] && graph.carriedConflicts(other, node, schedule.versions).any();
  return before;
}

/// What goes first among the statements that can start at once, after releases and before the longest path.
enum class Priority : std::uint8_t { Products, None, Frugal };

/// Builds an order by running it: of the statements that can start soonest, it takes the one on the longest
/// path.
class ListScheduler {
public:
  ListScheduler(const LoopGraph& graph, const Schedule& schedule, int64_t registers, Priority priority)
      : graph_(graph), schedule_(schedule), registers_(registers), priority_(priority),
        before_(predecessorsOf(graph, schedule)), heights_(graph.size()), group_(graph, schedule.versions) {
    // The late nodes of the iteration before may precede the early ones, but never follow them.
    for (const bool isLate : {false, true})
      for (int node = graph.size(); node-- > 0;) {
        if (schedule.late[node] != isLate)
          continue;
        heights_[node] += graph.nodes[node].cost.duration();
        for (const int other : llvm::seq(graph.size()))
          if (before_[node][other])
            heights_[other] = std::max(heights_[other], heights_[node]);
      }
    Nodes beforeWaits, beforeOthers;
    for (const int node : llvm::seq(graph.size())) {
      waits_[node] = graph.nodes[node].kind == Kind::Wait;
      (waits_[node] ? beforeWaits : beforeOthers) |= before_[node];
    }
    waits_ &= beforeOthers & ~beforeWaits;
    for (const int node : llvm::seq(graph.size()))
      if (!schedule.late[node])
        group_.run(node, 0, units_);
  }

  /// Each call starts from the products that the step before left running.
  llvm::SmallVector<int> nextStep() {
    group_.endStep(step_++);
    done_.reset();
    llvm::SmallVector<int> order;
    while (std::cmp_less(order.size(), graph_.size())) {
      const int next = choose();
      for (const int wait : llvm::seq(graph_.size()))
        if (before_[next][wait] && !done_[wait])
          place(wait, order);
      place(next, order);
    }
    return order;
  }

private:
  int iterationOf(int node) const { return step_ - schedule_.stageOf(node); }

  void place(int node, llvm::SmallVectorImpl<int>& order) {
    group_.run(node, iterationOf(node), units_);
    done_.set(node);
    order.push_back(node);
  }

  /// A wait that only other statements need is not chosen, but comes just before the first of them.
  bool isReady(int node) const {
    const Nodes missing = before_[node] & ~done_;
    return !done_[node] && !waits_[node] && (missing & ~waits_).none() &&
           (missing.none() || llvm::none_of(llvm::seq(graph_.size()), [&](int wait) {
              return missing[wait] && (before_[wait] & ~done_).any();
            }));
  }

  int urgencyOf(int node) const {
    const Kind kind = graph_.nodes[node].kind;
    const bool isUrgent =
        priority_ == Priority::Products
            ? kind == Kind::Product
            : priority_ == Priority::Frugal && kind == Kind::Work && group_.frees(node, iterationOf(node));
    return kind == Kind::Release ? 0 : isUrgent ? 1 : 2;
  }

  int choose() const {
    llvm::SmallVector<std::tuple<double, int, double, int>> ready;
    for (const int node : llvm::seq(graph_.size()))
      if (isReady(node))
        ready.emplace_back(group_.readyAt(node, iterationOf(node)), urgencyOf(node), -heights_[node], node);
    llvm::sort(ready);
    for (const auto& [start, urgency, height, node] : ready) {
      Warpgroup trial = group_;
      Units units = units_;
      trial.peakRegisters = 0;
      trial.run(node, iterationOf(node), units);
      if (trial.peakRegisters <= registers_)
        return node;
    }
    return std::get<3>(ready.front());
  }

  const LoopGraph& graph_;
  const Schedule& schedule_;
  int64_t registers_;
  Priority priority_;
  llvm::SmallVector<Nodes> before_;
  llvm::SmallVector<double> heights_;
  Nodes waits_, done_;
  Warpgroup group_;
  Units units_{};
  int step_ = 0;
};

/// The nodes that `isSeed` picks, with all that depend on them. A wait goes with them if only they need it.
Nodes tailOf(const LoopGraph& graph, llvm::function_ref<bool(int)> isSeed) {
  Nodes tail;
  for (const int node : llvm::seq(graph.size()))
    tail[node] = isSeed(node) || (graph.nodes[node].earlier & tail).any();
  for (const int wait : llvm::seq(graph.size()))
    if (graph.nodes[wait].kind == Kind::Wait && llvm::all_of(llvm::seq(graph.size()), [&](int node) {
          return tail[node] || !graph.nodes[node].earlier[wait];
        }))
      tail.set(wait);
  return tail;
}

/// Nothing, and then for each product from the last: its releases, what uses its result, the product itself,
/// and the statement that prepares it.
llvm::SmallVector<Nodes> tailsOf(const LoopGraph& graph) {
  llvm::SmallVector<Nodes> tails = {Nodes()};
  const auto add = [&](llvm::function_ref<bool(int)> isSeed) {
    if (const Nodes tail = tailOf(graph, isSeed);
        !llvm::is_contained(tails, tail) && std::cmp_less(tail.count(), graph.size()))
      tails.push_back(tail);
  };
  for (int product = graph.size(); product-- > 0 && tails.size() < kMostTails;) {
    if (graph.nodes[product].kind != Kind::Product)
      continue;
    int preparing = product - 1;
    while (preparing >= 0 && (graph.nodes[preparing].ring >= 0 || !graph.nodes[product].earlier[preparing]))
      --preparing;
    add([&](int node) { return node > product && graph.nodes[node].kind == Kind::Release; });
    add([&](int node) { return graph.nodes[node].earlier[product] && graph.nodes[node].ring < 0; });
    add([&](int node) { return graph.nodes[node].earlier[product]; });
    add([&](int node) { return node == product; });
    add([&](int node) { return node == preparing; });
  }
  return tails;
}

/// No versions, and then those of what products write, or of what they read.
llvm::SmallVector<Buffers> versionsOf(const LoopGraph& graph) {
  Buffers results;
  for (const Node& node : graph.nodes)
    results |= node.accumulator & graph.versionable;
  llvm::SmallVector<Buffers> choices = {Buffers()};
  for (const Buffers& versions : {results, graph.operands})
    if (versions.any())
      choices.push_back(versions);
  return choices;
}

/// The source's order, with those releases at the end that would need a wait or a fence of their own.
Schedule withLateReleases(const LoopGraph& graph) {
  Nodes moved;
  for (const int node : llvm::seq(graph.size()))
    moved[node] =
        graph.nodes[node].kind == Kind::Release && llvm::none_of(llvm::seq(graph.size()), [&](int other) {
          const bool isAwaited =
              graph.nodes[other].kind == Kind::Product && !graph.nodes[other].mayOutliveTrip;
          return graph.nodes[other].earlier[node] || (isAwaited && other == node - 1);
        });
  Schedule schedule = sourceOrder(graph);
  llvm::sort(schedule.order,
             [&](int a, int b) { return std::pair(moved.test(a), a) < std::pair(moved.test(b), b); });
  return schedule;
}

} // namespace

Schedule sourceOrder(const LoopGraph& graph) { return {llvm::to_vector(llvm::seq(graph.size()))}; }

Choice findSchedule(const LoopGraph& graph, int64_t registers, bool mayPeel) {
  Choice best{sourceOrder(graph), replay(graph, sourceOrder(graph))};
  if (llvm::none_of(graph.nodes, [](const Node& node) { return node.kind == Kind::Product; }))
    return best;
  const llvm::SmallVector<Nodes> tails = tailsOf(graph);
  const bool onlyMultiplies = llvm::none_of(
      graph.nodes, [](const Node& node) { return node.kind == Kind::Work && !node.fragments.empty(); });
  const bool catchesUp =
      onlyMultiplies && !graph.rings.empty() &&
      llvm::is_contained(llvm::map_range(graph.nodes, std::mem_fn(&Node::kind)), Kind::Wait) &&
      llvm::all_of(graph.rings, [](const auto& ring) { return ring.slots >= kDeepRing; });
  const double roomy = std::max(kCrowdedShare * static_cast<double>(registers),
                                static_cast<double>(best.prediction.registers + kFewRegisters));
  double bestScore = best.prediction.cycles;
  // The search below finds little for a loop that is already short of registers, but this costs none.
  if (best.prediction.registers > registers && !onlyMultiplies) {
    Choice relaxed{withLateReleases(graph), replay(graph, withLateReleases(graph))};
    if (relaxed.prediction.cycles < bestScore && relaxed.prediction.registers <= best.prediction.registers) {
      bestScore = relaxed.prediction.cycles;
      best = std::move(relaxed);
    }
  }
  for (const Buffers& versions : versionsOf(graph))
    for (const Nodes& tail : tails) {
      Schedule schedule{{}, tail, versions};
      if (!isLegal(graph, schedule, mayPeel))
        continue;
      const double gain = versions.any()             ? kUnrollingGain
                          : schedule.isPeeled(graph) ? kPeelingGain
                          : catchesUp && tail.any()  ? kCatchingUpGain
                          : onlyMultiplies           ? 1
                                                     : kReorderingGain;
      llvm::SmallVector<llvm::SmallVector<int>> orders;
      for (const Priority priority : {Priority::Products, Priority::None, Priority::Frugal}) {
        if (registers == kAnyRegisters && priority != Priority::Products)
          break;
        ListScheduler scheduler(graph, schedule, registers, priority);
        for ([[maybe_unused]] const int step : {1, 2})
          if (const llvm::SmallVector<int> order = scheduler.nextStep(); !llvm::is_contained(orders, order))
            orders.push_back(order);
      }
      for (const llvm::SmallVector<int>& order : orders) {
        schedule.order = order;
        Prediction prediction = replay(graph, schedule);
        const double score = prediction.cycles * gain *
                             (static_cast<double>(prediction.registers) > roomy ? kCrowdingGain : 1);
        if (score >= bestScore)
          continue;
        // A loop of products alone computes no addresses while they run.
        if (prediction.registers <=
            (onlyMultiplies ? std::max(registers, best.prediction.registers) : registers)) {
          bestScore = score;
          best.schedule = schedule;
          best.prediction = std::move(prediction);
        }
      }
    }
  return best;
}

Schedule drawSchedule(const LoopGraph& graph, bool mayPeel, std::mt19937_64& random) {
  if (graph.nodes.empty())
    return {};
  Schedule schedule{{}, tailOf(graph, [&](int) { return random() % graph.size() < 1; })};
  if (random() % 2 == 0)
    schedule.versions = graph.versionable & (Buffers(random()) << 64 | Buffers(random()));
  if (!isLegal(graph, schedule, mayPeel))
    schedule = {};
  const llvm::SmallVector<Nodes> before = predecessorsOf(graph, schedule);
  for (Nodes done; std::cmp_less(done.count(), graph.size());) {
    const auto ready = llvm::filter_to_vector(
        llvm::seq(graph.size()), [&](int node) { return !done[node] && (before[node] & ~done).none(); });
    schedule.order.push_back(ready[random() % ready.size()]);
    done.set(schedule.order.back());
  }
  return schedule;
}

} // namespace tlc
