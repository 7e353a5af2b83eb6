// What the lowerings of one kernel's ops share: the thread's place in layouts, and the addresses of elements.
#pragma once

#include "dialects/simt/Simt.h"
#include "dialects/target/Target.h"
#include "passes/analysis/BulkCopy.h"
#include "passes/analysis/Groups.h"
#include "passes/analysis/Rings.h"
#include "passes/analysis/Vectors.h"
#include "passes/support/Build.h"

#include <map>

namespace tlc::lower {

/// As a wait's `pending`: it waits for nothing, and only pins its buffers' registers.
inline constexpr int64_t kNoWait = INT32_MAX;

class Lowering {
public:
  Lowering(simt::KernelOp kernel, const Target& target);

  simt::KernelOp kernel;
  const Target& target;
  /// Inserts at the start of the kernel, for what is computed once.
  Builder prologue;
  Facts facts;
  /// The array behind each fragment and local buffer, and the turn counter of each ring.
  llvm::DenseMap<mlir::Value, mlir::Value> registers;
  llvm::DenseSet<mlir::OpOperand*> invariantOperands;
  llvm::DenseMap<mlir::Value, RingEnds> rings;

  std::map<ThreadRange, int64_t> groupBarriers;

  struct Tmem {
    mlir::Operation* owner = nullptr; ///< The role, or the kernel, that moves values to and from it.
    mlir::Value address;
    mlir::Value started; ///< The array that counts the owner's products, if it has any.
    int64_t offset = 0;  ///< Of their mbarriers.
  } tmem;

  // Threads and waves are those of the group or role in which the builder stands, or else of the block.
  static tile::RoleOp roleAt(Builder& builder);
  static int64_t threads(Builder& builder) {
    return tile::threadsAround(builder.getInsertionBlock()->getParentOp());
  }
  Index thread(Builder& builder);
  Index block(Builder& builder) const { return {builder, block_}; }
  Index lane(Builder& builder) { return threadDigit(builder, 1, target.waveSize); }
  /// In a form that the assembler knows to be the same across the wave.
  Index wave(Builder& builder);
  Index threadDigit(Builder& builder, int64_t weight, int64_t extent);

  /// What the thread's digits add to each coordinate.
  Values threadCoordinates(Builder& builder, llvm::ArrayRef<tile::Digit> digits, size_t rank);
  /// Whether the thread is the first of its replicas.
  mlir::Value isPrimary(Builder& builder, const tile::Layout& layout);

  /// Loops over the register digits. `build` gets `origin` plus what they add.
  static void forEachRegister(Builder& builder, llvm::ArrayRef<tile::Digit> digits, mlir::ValueRange origin,
                              Unroll unroll, llvm::function_ref<void(mlir::ValueRange)> build);
  /// Loops over the first elements of this thread's runs of `width` within `extents`.
  void forEachRun(Builder& builder, const tile::Layout& layout, llvm::ArrayRef<int64_t> extents,
                  int64_t width, Unroll unroll, llvm::function_ref<void(mlir::ValueRange)> build);

  // Indices are those of `place.whole`.
  mlir::Value isInside(Builder& builder, const Place& place, mlir::ValueRange indices);
  mlir::Value globalAddress(Builder& builder, const Place& place, mlir::ValueRange indices);
  static Index sharedOffset(Builder& builder, const Place& place, mlir::ValueRange indices);
  /// Before the swizzle, which TMA and wgmma apply themselves.
  static Index unswizzledOffset(Builder& builder, const Place& place, mlir::ValueRange indices);
  /// The array and the position in it of an element that this thread holds.
  std::pair<mlir::Value, Index> registerOf(Builder& builder, const Place& place, mlir::ValueRange indices);
  /// The same from just the part of the indices that register digits make.
  mlir::Value registersFrom(Builder& builder, const Place& place, mlir::ValueRange registerCoordinates);

  /// A new argument of the kernel, or the one that `input` already has.
  mlir::Value argumentFor(mlir::Value input, mlir::Type type);
  mlir::Value tensorMap(const BulkCopy& copy);

private:
  /// From a thread or a wave of the block to one of the group or role; `unit` is how many threads it stands
  /// for.
  mlir::Value withinTeam(Builder& builder, mlir::Value index, int64_t unit);

  mlir::Value thread_;
  mlir::Value block_;
  mlir::Value wave_;
  llvm::DenseMap<std::pair<mlir::Operation*, mlir::Value>, mlir::Value> inTeam_;
  llvm::DenseMap<std::tuple<mlir::Value, int64_t, int64_t>, mlir::Value> digits_;
  llvm::DenseMap<mlir::Value, mlir::Value> arguments_;
  std::map<std::tuple<void*, std::vector<int64_t>, int64_t, int64_t>, mlir::Value> tensorMaps_;
};

mlir::Value declareRegisters(Builder& builder, const llvm::Twine& name, int64_t count,
                             mlir::Type elementType);
mlir::Value getRegister(Builder& builder, mlir::Value array, mlir::Value position);

// Each of these replaces the op by the thread's own loops, whose bodies still hold `tile` accesses.
void distribute(Lowering& lowering, tile::ParallelOp loop);
void distribute(Lowering& lowering, tile::WaveReduceOp reduce);
void distribute(Lowering& lowering, tile::CopyOp matrixStore);
void distributeAsync(Lowering& lowering, tile::ParallelOp gather);

/// Before a TMA store, has the threads store the tiles that TMA cannot: those cut short, or at a negative
/// corner.
void addStoreByThreads(Lowering& lowering, tile::CopyOp store);

/// Calls its argument once for each run of a batch, with the run's number and its first iteration.
using Batch = llvm::function_ref<void(llvm::function_ref<void(Index, mlir::ValueRange)>)>;

/// Builds `count` runs of `length` iterations of a loop, with one access for each vector. The loads of all
/// runs come first.
void buildRuns(Lowering& lowering, Builder& builder, mlir::Operation* loop,
               llvm::ArrayRef<VectorAccess> vectors, int64_t length, int64_t count, Batch batch);
/// The same for one run.
void buildRun(Lowering& lowering, Builder& builder, mlir::Operation* loop,
              llvm::ArrayRef<VectorAccess> vectors, int64_t length, mlir::ValueRange first);
/// The longest of the vectors' spans, or 1.
int64_t spanOf(llvm::ArrayRef<VectorAccess> vectors);
/// Remarks on the width of an access.
void explain(const VectorAccess& vector, llvm::StringRef obstacle = {});
/// Gives vector accesses to a thread's own unrolled loop, if it can have any.
void widen(Lowering& lowering, mlir::scf::ForOp loop);

/// Computes values of a loop's body once more, for the iteration that `mapping` gives.
Values recompute(Builder& builder, mlir::Operation* loop, mlir::ValueRange values, mlir::IRMapping mapping);

/// Replaces the loads and stores of single packed elements by accesses to bytes.
void splitFields(Lowering& lowering);

// Each of these builds the op's replacement before it. The caller erases the op.
void lower(Lowering& lowering, Builder& builder, tile::LoadOp load);
void lower(Lowering& lowering, Builder& builder, tile::StoreOp store);
void lower(Lowering& lowering, Builder& builder, tile::AtomicOp atomic);
void lower(Lowering& lowering, Builder& builder, tile::CopyOp copy);
void lower(Lowering& lowering, Builder& builder, tile::GemmOp gemm);
void lower(Lowering& lowering, Builder& builder, tile::WaitOp wait);
void lower(Lowering& lowering, Builder& builder, tile::RingOp ring);
void lower(Lowering& lowering, Builder& builder, tile::ProduceOp produce);
void lower(Lowering& lowering, Builder& builder, tile::ConsumeOp consume);
void lower(Lowering& lowering, Builder& builder, tile::ReleaseOp release);
void lower(Lowering& lowering, Builder& builder, tile::LendOp lend);
void lower(Lowering& lowering, Builder& builder, tile::ReclaimOp reclaim);
void lower(Lowering& lowering, Builder& builder, tile::ClusterGatherOp gather);
void lower(Lowering& lowering, Builder& builder, tile::ClusterBarrierOp barrier);
void lower(Lowering& lowering, Builder& builder, tile::ClusterCopyOp copy);
void lower(Lowering& lowering, Builder& builder, tile::BarrierOp barrier);
void lower(Lowering& lowering, Builder& builder, tile::OrderWaitOp take);
void lower(Lowering& lowering, Builder& builder, tile::OrderArriveOp pass);
void lower(Lowering& lowering, Builder& builder, tile::AsyncVectorOp vector);
void lower(Lowering& lowering, Builder& builder, tile::MbarriersOp array);
void lower(Lowering& lowering, Builder& builder, tile::MbarrierArriveOp arrival);
void lower(Lowering& lowering, Builder& builder, tile::MbarrierExpectOp expect);
void lower(Lowering& lowering, Builder& builder, tile::MbarrierWaitOp wait);
void lower(Lowering& lowering, Builder& builder, tile::MbarrierLoadOp load);
void lower(Lowering& lowering, Builder& builder, tile::NamedBarrierOp barrier);
void lower(Lowering& lowering, Builder& builder, tile::WaveBarrierOp barrier);
void lower(Lowering& lowering, Builder& builder, tile::ShuffleOp shuffle);
void lower(Lowering& lowering, Builder& builder, tile::MatchOp match);
void lower(Lowering& lowering, Builder& builder, tile::CallOp call);

/// Gives a named barrier to each range of threads that needs one, or fails.
mlir::LogicalResult numberGroupBarriers(Lowering& lowering);
void meetGroup(Lowering& lowering, Builder& builder, ThreadRange range);
/// Moves the groups' bodies into the arms of branches on the wave or the thread.
void lowerGroups(Lowering& lowering);

/// What each thread of the kernel starts with.
int64_t registersAtLaunch(Lowering& lowering);
void changeRegisters(Builder& builder, int64_t from, int64_t to);

/// Initialises the mbarriers of the cluster's gathers, and has the blocks meet before the first.
void openInboxes(Lowering& lowering);

/// What a role that fills rings must see finished before it ends.
void finishFilling(Lowering& lowering, tile::RoleOp role);

/// Moves the roles' bodies into the arms of a branch on the wave. It comes last, as the others ask for their
/// role.
void lowerRoles(Lowering& lowering);

/// Moves the statements of the op's one block to the builder's place.
void moveBody(mlir::Operation* from, Builder& builder);

/// Starts a bulk copy. A load reports to the mbarrier at `barrier`, also in the cluster's blocks that are the
/// bits of `blocks`.
void issueBulkCopy(Lowering& lowering, Builder& builder, tile::CopyOp copy, mlir::Value barrier,
                   mlir::Value blocks = {});

bool isAsynchronousAccumulator(mlir::Value root);

/// The 16-bit fragments that the loop makes from an accumulator. They must be pinned at once: if their pairs
/// are packed in a later basic block, ptxas converts them next to the running product, and then serialises
/// it.
Values narrowedResults(tile::ParallelOp loop);
/// The same for results that are used one by one, whose conversions ptxas would pair by itself.
void touchLoneResults(simt::KernelOp kernel);

/// Keeps the compiler from moving uses of a fragment across the start or the end of an asynchronous product.
void pinRegisters(Lowering& lowering, Builder& builder, mlir::Value buffer);

} // namespace tlc::lower
