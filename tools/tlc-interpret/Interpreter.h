// Runs a `tile.program` as the front end builds it, by the language's definition and nothing else.
#pragma once

#include "dialects/tile/Tile.h"
#include "tools/tlc-interpret/Lanes.h"
#include "tools/tlc-interpret/Rings.h"
#include "tools/tlc-interpret/Tasks.h"
#include "tools/tlc-interpret/Tiles.h"

#include <optional>
#include <set>
#include <unordered_map>

namespace tlc::interpreter {

/// Where a tensor lies in a memory that it may share with others. All is in bytes.
struct Placement {
  std::string memory;
  std::int64_t origin = 0;
  Point strides;
};

struct Arguments {
  std::map<std::string, std::string> numbers; ///< Sizes and scalars, as literals.
  /// Bytes. A tensor without a placement is row-major, and fills the memory of its own name.
  std::map<std::string, std::string> memories;
  std::map<std::string, Placement> placements;
  /// Tensors that blocks draw tickets from, with the promise that it does not matter which block gets which.
  std::set<std::string> counters;
};

class Interpreter {
public:
  Interpreter(Arguments& arguments, bool mustBeExact) : arguments_(arguments), mustBeExact_(mustBeExact) {}

  /// Leaves every memory but scratch in the arguments. Throws `Undefined`, or another `std::runtime_error`.
  void run(tile::ProgramOp program);

  /// The op that threw.
  mlir::Operation* current() const { return current_; }

private:
  /// By their array, which is null for named ones, and their index.
  using Barriers = std::map<std::pair<mlir::Operation*, Word>, Barrier>;
  /// What each value stands for. A group of threads that runs by itself has its own.
  struct Frame {
    std::unordered_map<void*, Words> words;
    std::unordered_map<void*, Tile> tiles;
  };

  // Interpreter.cpp
  void run(mlir::Block& block, const Lanes& lanes);
  void run(mlir::Operation* op, const Lanes& lanes);
  void run(tile::ParallelOp loop, const Lanes& lanes);
  void run(mlir::scf::IfOp branch, const Lanes& lanes);
  void run(mlir::scf::ForOp loop, const Lanes& lanes);
  void run(mlir::scf::WhileOp loop, const Lanes& lanes);
  void runScalar(mlir::Operation* op, const Lanes& lanes);
  Words parameter(llvm::StringRef name, mlir::Type type) const;

  // Clusters.cpp
  struct Member;
  void run(tile::KernelOp kernel, const Lanes& lanes);
  void runBlock(tile::KernelOp kernel, const Point& indices);
  void runCluster(tile::KernelOp kernel, const std::vector<Point>& blocks);
  void run(tile::ClusterReduceOp reduce, const Lanes& lanes);

  // Roles.cpp
  void runRoles(tile::KernelOp kernel);
  void run(tile::ProduceOp produce, const Lanes& lanes);

  // ByHand.cpp
  bool startGroups(mlir::scf::IfOp branch, const Lanes& taking, const Lanes& others);
  void letOthersRun(llvm::function_ref<void()> wait);
  bool runByHand(mlir::Operation* op, const Lanes& lanes);
  void run(tile::MbarrierWaitOp wait, const Lanes& lanes);
  void run(tile::NamedBarrierOp named, const Lanes& lanes);
  void run(tile::AsyncVectorOp vector, const Lanes& lanes);
  Barrier& mbarrierOf(mlir::Value array, mlir::Value index, int lane);

  // BufferOps.cpp
  bool runBufferOp(mlir::Operation* op, const Lanes& lanes);
  bool runTileOp(mlir::Operation* op);
  void bind(tile::TensorOp tensor);
  std::shared_ptr<Storage> memoryNamed(const std::string& name);
  /// The bits that a store of the scalar leaves in the buffer.
  Words asElements(mlir::Value scalar, const Buffer& buffer, const Lanes& lanes);
  void allocate(mlir::Value buffer, llvm::StringRef name, const Point& shape, const Lanes& lanes);

  static Fold foldOf(tile::Reduction kind);
  static Type typeOf(mlir::Type type);
  Words& words(mlir::Value value) { return frame_->words[value.getAsOpaquePointer()]; }
  Tile& tileOf(mlir::Value value) { return frame_->tiles[value.getAsOpaquePointer()]; }
  Values values(mlir::ValueRange range);
  /// Of values that all threads must agree on.
  Point common(mlir::ValueRange range);
  /// Outside a parallel loop, each access is finished before the next.
  const Accessor& nextAccess();

  Arguments& arguments_;
  bool mustBeExact_;
  Frame outermost_;
  Frame* frame_ = &outermost_;
  Barriers barriers_;
  Tasks tasks_;
  std::map<std::string, std::shared_ptr<Storage>> memories_;
  std::map<const Storage*, std::int64_t> ranges_;
  Rings rings_;
  Accessor accessor_;
  int blocks_ = 0; ///< That have started. A role counts as one.
  Member* member_ = nullptr;
  bool inParallel_ = false;
  mlir::Operation* current_ = nullptr;
};

} // namespace tlc::interpreter
