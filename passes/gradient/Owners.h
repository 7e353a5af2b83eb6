// Keeps sums that blocks share in registers for as long as can be, since atomics on tensors are slow.
#pragma once

#include "dialects/target/Target.h"
#include "passes/gradient/Notes.h"
#include "passes/gradient/Statements.h"

namespace tlc::gradient {

/// The addition's indices and buffer.
Values placeOf(tile::AtomicOp add);
/// Whether the values are the same wherever in the kernel they are computed.
bool canRecompute(mlir::ValueRange values, tile::KernelOp kernel);
/// The additions to tensors that have no loop between them and `scope`, and can be made at any later time.
llvm::SmallVector<tile::AtomicOp> additionsIn(mlir::Operation* scope, tile::KernelOp kernel);
/// The dimensions of the grid along which all blocks add to the same place.
llvm::SmallVector<unsigned> sharersOf(tile::AtomicOp add, tile::KernelOp kernel);

/// Where every block of a row of the grid adds a product to the same tile in each iteration, as for both
/// operands of a GEMM, that part of the loop becomes a kernel of its own. Its grid has the iterations, and
/// its loop the blocks, so that each tile has one owner. With `mayShare`, a grid too small for the GPU shares
/// each sum among several.
void exchangeLoopAndGrid(tile::KernelOp kernel, const Target& target, bool mayShare, Notes& notes);

/// Leaves so many blocks along a dimension of the grid, and gives the loop in which they do the work of all.
mlir::scf::ForOp takeTurns(tile::KernelOp kernel, size_t dimension, int64_t blocks);

/// Where all the blocks along the grid add to the same elements, as for a norm's weights, `blocks` of them
/// take turns at the work.
void foldGrid(tile::KernelOp kernel, int64_t blocks);

/// An atomic addition whose place does not change in a loop is made once, after it.
void addAfterLoops(tile::KernelOp kernel);

} // namespace tlc::gradient
