// Decides which loads a producer runs. It repeats the statements that lead to them, so it must be able to
// read all that those read: its own variables, tensors, the rings that it fills, and what the consumers lend
// it.
#pragma once

#include "dialects/target/Target.h"
#include "passes/analysis/StagedBuffers.h"

#include "llvm/ADT/SetVector.h"

namespace tlc {

struct Assignment {
  /// They become rings.
  llvm::SmallVector<StagedBuffer> buffers;
  /// In these statements the producer reads what the consumers wrote before them. Each is paired with whether
  /// that includes a tensor that TMA loads.
  llvm::MapVector<mlir::Operation*, bool> loans;
};

/// Leaves a remark on each pipelined load that stays with the consumers.
Assignment assignLoads(tile::KernelOp kernel, const Target& target);

/// Why TMA cannot carry out the load, in a user's words; empty if it can.
std::string obstacleToTma(const TileLoad& load);

/// The most stages of any loop that fills the buffer.
int64_t slotsOf(const StagedBuffer& staged);

} // namespace tlc
