// Statements that must agree on the order of a row's columns, since they pass rows to each other in tiles.
//
// If each of them indexes those tiles by its last variable alone, the tiles may hold the columns in any
// order.
#pragma once

#include "passes/analysis/Place.h"

#include "llvm/ADT/SetVector.h"

namespace tlc {

struct RowGroup {
  /// Parallel loops, copies, fills and reductions, in program order.
  llvm::SmallVector<mlir::Operation*> statements;
  llvm::SetVector<mlir::Value> tiles; ///< Fragments and shared buffers.

  /// Why the columns must keep their order, in a user's words; empty if they need not.
  std::string obstacle() const;
  /// Whether nothing that the tile held before the first statement that uses it is ever read.
  bool startsAfresh(mlir::Value tile) const;
};

/// Of a parallel loop, or of a copy, fill or reduction seen as one.
llvm::ArrayRef<int64_t> extentsOf(mlir::Operation* statement);

llvm::SmallVector<RowGroup> rowGroupsOf(tile::KernelOp kernel);

} // namespace tlc
