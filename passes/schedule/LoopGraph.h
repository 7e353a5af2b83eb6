// The dependences between the statements of a loop's body. A branch or an inner loop is one statement.
//
// Two statements depend on each other if one writes a buffer that the other touches, or uses its result. That
// holds from one iteration to the next as well, unless the buffer has versions: the slots of a ring, or a
// second fragment.
#pragma once

#include "passes/schedule/Costs.h"

#include <bitset>

namespace tlc {

/// Whether the product may still run when its loop goes round. ptxas serialises every product if it then
/// finds anything but a product that touches the accumulator in that loop.
bool mayOutliveTrip(tile::GemmOp product, mlir::Operation* loop);

/// A loop with more statements or buffers keeps its order.
inline constexpr size_t kMostNodes = 96;
using Nodes = std::bitset<kMostNodes>;
using Buffers = std::bitset<128>;

struct Node {
  enum class Kind : std::uint8_t { Work, Product, Wait, Release };

  mlir::Operation* op = nullptr;
  Kind kind = Kind::Work;
  Cost cost;
  Buffers reads, writes;
  Buffers accumulator; ///< The hardware keeps products into the same one in order.
  Nodes earlier;       ///< Those of the same iteration that it depends on.
  bool mayOutliveTrip = false;
  int ring = -1; ///< Of a wait or a release.
  llvm::SmallVector<int, 4> fragments;
};

class LoopGraph {
public:
  struct Buffer {
    mlir::Value root;
    int64_t registers = 0;
    bool isCarried = false; ///< It is live from one iteration to the next.
    int users = 0;
  };
  /// A ring at which each iteration takes exactly one turn.
  struct Ring {
    mlir::Value ring;
    int64_t slots = 0;
    double fillCycles = 0;
  };

  /// `statements` are in program order, and `live` is what the loop carries round or past itself.
  static std::optional<LoopGraph> of(mlir::scf::ForOp loop, llvm::ArrayRef<mlir::Operation*> statements,
                                     const llvm::DenseSet<mlir::Value>& live, const Target& target);

  llvm::SmallVector<Node, 0> nodes;
  llvm::SmallVector<Buffer> buffers;
  llvm::SmallVector<Ring> rings;
  Buffers versionable; ///< Fragments that no iteration takes from the one before.
  Buffers operands;    ///< Fragments that products read, and do not write.
  Buffers exchanged;   ///< Shared memory through which the threads pass values, between barriers.
  int64_t carriedRegisters = 0;
  int64_t groups = 1;
  double loadLatency = 0;

  int size() const { return static_cast<int>(nodes.size()); }
  /// The buffers over which the two conflict in neighbouring iterations.
  Buffers carriedConflicts(int first, int second, const Buffers& versions) const;
  /// Whether the node must wait for the end of a product that started so many iterations before its own.
  bool waitsFor(int node, int product, int distance, const Buffers& versions) const;

private:
  friend class GraphBuilder;
  Buffers conflicts(int first, int second) const;

  Buffers slotted_;
  Buffers onChip_; ///< What a running product can hold.
};

} // namespace tlc
