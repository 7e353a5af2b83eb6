// Carries a state through a kernel along every path: both arms of branches, back edges and loops that never
// run.
#pragma once

#include "dialects/tile/Tile.h"

namespace tlc {

/// A state that holds whatever any path has brought.
template <typename Element>
struct PathSet : llvm::SetVector<Element> {
  bool join(const PathSet& other) { return this->set_union(other); }
};

/// `State` starts empty, and its `bool join(const State&)` says whether it grew. A statement may be visited
/// several times, and the hooks may insert ops before the one they are given.
template <typename State>
class ForwardWalk {
public:
  virtual ~ForwardWalk() = default;

  void run(tile::KernelOp kernel) {
    heads_.clear();
    State state;
    walk(*kernel.getBody(), state);
  }

protected:
  /// Any statement but a loop, branch, role, group or `ring.produce`. A parallel loop is one statement.
  virtual void visit(mlir::Operation* op, State& state) = 0;
  virtual void enter(mlir::Operation* /*control*/, State& /*state*/) {}
  virtual void leave(mlir::Block& /*block*/, State& /*state*/) {}
  /// Whether some threads may run one arm while others run the other. The arms then count as running in turn.
  virtual bool takesBothArms(mlir::scf::IfOp /*branch*/) { return false; }

private:
  void walk(mlir::Block& block, State& state) {
    for (mlir::Operation& op : block) {
      if (auto role = mlir::dyn_cast<tile::RoleOp>(op)) {
        State own = state; // Rings alone order one role against another.
        walk(*role.getBody(), own);
      } else if (auto group = mlir::dyn_cast<tile::GroupOp>(op)) {
        enter(&op, state);
        State own = state; // Like a branch that only some threads take.
        walk(*group.getBody(), own);
        state.join(own);
      } else if (auto produce = mlir::dyn_cast<tile::ProduceOp>(op)) {
        walk(*produce.getBody(), state);
      } else if (auto branch = mlir::dyn_cast<mlir::scf::IfOp>(op)) {
        enter(&op, state);
        State otherwise = state;
        walk(*branch.thenBlock(), state);
        if (takesBothArms(branch))
          otherwise = state;
        if (branch.elseBlock())
          walk(*branch.elseBlock(), otherwise);
        state.join(otherwise);
      } else if (mlir::isa<mlir::scf::ForOp, mlir::scf::WhileOp>(op)) {
        enter(&op, state);
        walkLoop(&op, state);
      } else {
        visit(&op, state);
      }
    }
    leave(block, state);
  }

  // A loop's state is kept between visits, so that nested loops do not take exponential time.
  void walkLoop(mlir::Operation* loop, State& state) {
    heads_[loop].join(state);
    for (bool grew = true; grew;) {
      State inside = state = heads_[loop];
      for (mlir::Region& region : loop->getRegions()) {
        state = inside; // The exit lies before the last region: a `while` leaves after its condition.
        walk(region.front(), inside);
      }
      grew = heads_[loop].join(inside);
    }
  }

  llvm::DenseMap<mlir::Operation*, State> heads_;
};

} // namespace tlc
