// When two accesses to memory need ordering. Barriers and proxy fences both rest on this.
#pragma once

#include "passes/analysis/Conflicts.h"
#include "passes/analysis/Owners.h"
#include "passes/analysis/Uniformity.h"

namespace tlc {

/// A kernel's accesses to shared and tensor memory, and to the tensors that it may write. Each is stored
/// once, so a pointer identifies it.
class ContendedAccesses {
public:
  explicit ContendedAccesses(tile::KernelOp kernel);

  /// In program order.
  llvm::SmallVector<const tile::Access*> within(mlir::Operation* op) const;

private:
  llvm::DenseMap<mlir::Operation*, llvm::SmallVector<tile::Access, 1>> accesses_;
};

/// Whether they may touch the same bytes, after shared memory has been allocated, and one of them writes.
bool conflict(const tile::Access& first, const tile::Access& second);

/// "`a` is written on line 12", for remarks.
std::string describe(const tile::Access& access);

class Hazards {
public:
  explicit Hazards(tile::KernelOp kernel);

  const Uniformity& threads() const { return threads_; }

  /// Whether one thread's `later` access must wait, before `statement`, for another thread's `earlier` one.
  bool crossesThreads(const tile::Access& earlier, const tile::Access& later, mlir::Operation* statement);

  /// Where both accesses stand in a branch that just one whole wave takes, a barrier of that wave orders
  /// them. Gives the statement that it must stand before, or null.
  mlir::Operation* placeForWaveBarrier(const tile::Access& earlier, const tile::Access& later,
                                       mlir::Operation* statement, int64_t waveSize);

private:
  bool areLeftUnordered(const tile::Access& first, const tile::Access& second);
  bool singlesOutWave(mlir::scf::IfOp branch, int64_t waveSize);
  bool singlesOutThread(mlir::Value condition) const;
  bool runInOneThread(mlir::Operation* first, mlir::Operation* second) const;
  mlir::Operation* divergentLoopAround(mlir::Operation* op) const;

  Uniformity threads_;
  Owners owners_;
  Conflicts conflicts_{threads_};
  llvm::DenseMap<mlir::Operation*, bool> singlesOutWave_;
  /// What depends on the contents of memory. Only a kernel with `kLooseOrderAttribute` has it.
  std::optional<Uniformity> data_;
};

} // namespace tlc
