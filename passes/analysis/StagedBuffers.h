// Shared buffers that only pass tiles of global memory on to their readers, so that loads may run ahead.
#pragma once

#include "passes/analysis/Place.h"
#include "passes/analysis/TileLoad.h"
#include "passes/analysis/Uniformity.h"

namespace tlc {

/// The loads that together overwrite a buffer, and the statements of their own block that read what they
/// brought.
struct Fill {
  llvm::SmallVector<TileLoad, 1> loads;
  mlir::Operation* firstReader = nullptr;
  mlir::Operation* lastReader = nullptr; ///< Both are the last load if there is none.

  const TileLoad& last() const { return loads.back(); }
  /// Makes the readers use a slot of the buffer.
  void redirectReaders(mlir::Value slot) const;
};

struct StagedBuffer {
  tile::AllocOp buffer;
  llvm::SmallVector<Fill> fills;
};

class StagedBuffers {
public:
  explicit StagedBuffers(tile::KernelOp kernel);

  llvm::ArrayRef<StagedBuffer> all() const { return buffers_; }

  /// Why a buffer is not staged, in a user's words; empty if it is one.
  std::string obstacle(mlir::Value buffer) const { return obstacles_.lookup(buffer); }

  /// Whether the buffer is a tensor whose memory the kernel leaves alone.
  bool isReadOnly(mlir::Value buffer) const;
  /// Whether neither the loop, nor anything that runs beside it, may change the buffer.
  bool isConstantIn(mlir::Value buffer, mlir::Operation* loop) const;

  /// Whether the values can be computed for a later iteration, from tensors and from buffers that the loop
  /// does not write.
  bool canRunAhead(mlir::ValueRange values, mlir::Operation* loop) const;

  /// The kernel's writes that could change what is read from the buffer.
  llvm::SmallVector<tile::Access> writesTo(mlir::Value buffer) const;
  /// A write within `scope` whose result the load may read, or null.
  mlir::Operation* writeBefore(const TileLoad& load, mlir::Operation* scope) const;
  /// Why the load cannot start before its iteration of `loop`, in a user's words; empty if its source allows
  /// that.
  std::string obstacleToReadingAhead(const TileLoad& load, mlir::Operation* loop) const;
  const Uniformity& threads() const { return threads_; }

private:
  std::string findFills(llvm::ArrayRef<tile::Access> accesses, StagedBuffer& staged) const;

  llvm::SmallVector<StagedBuffer> buffers_;
  llvm::DenseMap<mlir::Value, std::string> obstacles_;
  Uniformity threads_;
  llvm::SmallVector<tile::Access> writes_; ///< To shared and global memory.
  llvm::DenseSet<mlir::Value> writtenTensors_;
};

/// How many iterations of a loop may have their loads in flight; 0 for any other op.
int64_t stagesOf(mlir::Operation* op);

/// The innermost loop around `op` that has stages, or null.
mlir::scf::ForOp pipelineAround(mlir::Operation* op);

/// The loads that stand in a loop of several stages, and that no pass has taken yet.
llvm::SmallVector<TileLoad> pipelinedLoads(tile::KernelOp kernel);

} // namespace tlc
