// A statement that does nothing but bring a tensor's elements into shared memory: a copy, or a gather.
//
//     for i, j in T.Parallel(64, 32):
//         tile[i, j] = X[Rows[first + i], j] if first + i < count else 0
#pragma once

#include "passes/analysis/Place.h"

namespace tlc {

/// The least that one cp.async moves.
inline constexpr int64_t kMinAsyncBytes = 4;

struct TileLoad {
  mlir::Operation* op = nullptr;
  mlir::Value source;
  mlir::Value destination;
  /// The load within a gather. It is null for a copy, which has no `conditions` either.
  tile::LoadOp element;
  /// The element is stored where each of these has the value beside it, and 0 elsewhere.
  llvm::SmallVector<std::pair<mlir::Value, bool>, 1> conditions;

  static std::optional<TileLoad> of(mlir::Operation* op);

  /// A statement in which one thread draws a number for the whole block, and which only a producer can run
  /// ahead:
  ///
  ///     if thread == 0: ticket[0] = T.atomic_add(Counter[0], 1, return_prev=True)
  static std::optional<TileLoad> ticketOf(mlir::Operation* op);

  bool isTicket() const { return mlir::isa<mlir::scf::IfOp>(op); }
  bool isGather() const { return element != nullptr; }
  mlir::Location location() const { return op->getLoc(); }

  /// All that decides which elements it reads.
  Values inputs() const;

  /// How many neighbours it can read at once.
  int64_t width(Facts& facts) const;

  /// The same for cp.async, which also writes them at once.
  int64_t asyncWidth(Facts& facts) const;
  /// Why cp.async cannot carry it out, in a user's words; empty if it can.
  std::string obstacleToAsyncCopy(Facts& facts) const;
  /// Has cp.async carry it out.
  void makeAsync() const;
};

} // namespace tlc
