// Plays a few iterations of a schedule on a model of the multiprocessor. Each warpgroup runs its statements
// in order, and blocks at waits and barriers; the units serve the warpgroups in turn.
#pragma once

#include "passes/schedule/LoopGraph.h"

namespace tlc {

struct Schedule {
  llvm::SmallVector<int> order; ///< Of the nodes in the steady loop.
  Nodes late;                   ///< They run one iteration late, and so does all that depends on them.
  Buffers versions;

  int stageOf(int node) const { return late[node] ? 1 : 0; }
  /// Whether more than releases run late, or fragments have versions.
  bool isPeeled(const LoopGraph& graph) const;
};

/// When each unit is next free.
using Units = std::array<double, kUnits>;

class Warpgroup {
public:
  Warpgroup(const LoopGraph& graph, const Buffers& versions) : graph_(&graph), versions_(versions) {}

  double now = 0;
  int64_t peakRegisters = 0;

  /// When the products that the node needs will have ended.
  double readyAt(int node, int iteration) const;
  /// Whether the node is the last to use some fragment.
  bool frees(int node, int iteration) const;
  /// Gives the time at which the node's work starts, and that at which it ends.
  std::pair<double, double> run(int node, int iteration, Units& units);

  /// At the end of a step. Versions make two steps one trip of the loop.
  void endStep(int step);

private:
  struct Running {
    int node, iteration;
    double end;
  };
  /// One iteration's contents of a fragment.
  struct Life {
    int buffer, iteration, usersLeft;
  };

  size_t productsNeededBy(int node, int iteration) const;
  void retire(size_t products);
  void begin(int node, int iteration);
  void end(int node, int iteration);
  void countRegisters();

  const LoopGraph* graph_;
  Buffers versions_;
  llvm::SmallVector<Running, 8> running_;
  llvm::SmallVector<Life, 16> lives_;
  /// Since no product last ran: the fragments of those that started, and each set of live ones with its
  /// registers.
  Buffers multiplied_;
  llvm::SmallVector<std::pair<Buffers, int64_t>, 8> moments_;
};

struct Span {
  int node = 0;
  int group = 0;
  double begin = 0, end = 0;
};

struct Prediction {
  double cycles = 0;     ///< Of one iteration.
  int64_t registers = 0; ///< That a thread's fragments take at their peak.
  /// Of two iterations, from cycle 0. A wait's span is the time in which its slot is filled.
  llvm::SmallVector<Span, 0> spans;
};

/// For how long each unit is busy in one iteration of all warpgroups.
Units loadsOf(const LoopGraph& graph);

/// With `extraSlots`, as if every ring had so many more.
Prediction replay(const LoopGraph& graph, const Schedule& schedule, int64_t extraSlots = 0);

} // namespace tlc
