// Runs neighbouring blocks that load the same tiles as a cluster. Each then fetches a part of such a tile for
// all that need it, which spares the L2 cache.
#include "passes/Passes.h"
#include "passes/analysis/BulkCopy.h"
#include "passes/analysis/Conflicts.h"
#include "passes/analysis/ProgramSlice.h"
#include "passes/analysis/Rings.h"
#include "passes/analysis/StagedBuffers.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

/// A cluster starts half a microsecond later, in which a block would have loaded a twentieth of this.
constexpr int64_t kFewestBytes = 1 << 20;
/// Blocks that wait for each other must spare more than one part in so many of their loads.
constexpr int64_t kSmallestShare = 4;

int64_t bytesOf(ArrayRef<tile::CopyOp> loads) {
  int64_t bytes = 0;
  for (const tile::CopyOp load : loads)
    bytes += BulkCopy(load).bytes();
  return bytes;
}

/// Whether the kernel is known to keep the multiprocessors loading for long.
bool runsLong(tile::KernelOp kernel, ArrayRef<tile::CopyOp> loads, const Target& target, Facts& facts) {
  double rounds = 1.0 / target.multiprocessors;
  for (const Value extent : kernel.getGrid())
    rounds *= static_cast<double>(std::max<int64_t>(facts.of(extent).min, 1));
  double bytes = 0;
  for (const tile::CopyOp load : loads) {
    scf::ForOp loop = pipelineAround(load);
    const double steps = (static_cast<double>(facts.of(loop.getUpperBound()).min) -
                          static_cast<double>(facts.of(loop.getLowerBound()).max)) /
                         static_cast<double>(facts.of(loop.getStep()).max);
    bytes += std::max(steps, 1.0) * static_cast<double>(BulkCopy(load).bytes());
  }
  return std::max(rounds, 1.0) * bytes >= kFewestBytes;
}

/// Why no blocks of the kernel can share their loads, in a user's words; empty if some may.
std::string obstacleToSharing(tile::KernelOp kernel, const Target& target) {
  if (!target.hasMulticast)
    return target.name.str() + " has no multicast";
  if (!kernel.getOps<tile::RoleOp>().empty())
    return "its roles are written by hand";
  if (kernel.getOps<tile::RingOp>().empty())
    return "it has no producer";
  ProgramSlice needed(kernel);
  kernel.walk([&](Operation* op) {
    if (op->hasAttr(tile::kProducerAttribute))
      needed.addStatement(op);
  });
  if (llvm::any_of(needed.statements(), llvm::IsaPred<tile::ConsumeOp>))
    return "its producer waits for a ticket, or for what the block itself has written or loaded";
  // A block that only pads the grid gets no answer from its atomics.
  if (holds(kernel, synchronizes))
    return "its blocks may wait for each other through an atomic";
  return "";
}

class Clusters {
public:
  Clusters(tile::KernelOp kernel, const Target& target) : kernel_(kernel), target_(target) {
    kernel.walk([&](tile::CopyOp copy) {
      if (isa<tile::ProduceOp>(copy->getParentOp()) && copy.getKind() == tile::CopyKind::Bulk &&
          pipelineAround(copy))
        loads_.push_back(copy);
    });
  }

  /// A pair along the dimension in which most is shared, if that is worth it. Otherwise says why not.
  SmallVector<int64_t> choose() {
    SmallVector<int64_t> cluster(kernel_.getGrid().size(), 1);
    Facts facts;
    const bool isLong = runsLong(kernel_, loads_, target_, facts);
    std::string obstacle =
        "no neighbours have more than a quarter of their loads in common, and take the same turns";
    int64_t best = bytesOf(loads_) / kSmallestShare;
    for (auto [dimension, extent] : llvm::enumerate(kernel_.getGrid())) {
      const int64_t common = bytesOf(commonAlong(dimension, 2));
      if (common <= best)
        continue;
      // A size that is bound at launch is even because its author has rounded it up, for this.
      if (const Fact count = facts.of(extent); !count.isMultipleOf(2)) {
        obstacle = "the grid is not known to be even; T.Kernel(cluster=) would pad it";
      } else if (count.constant() && !isLong) {
        obstacle = "a multiprocessor is not known to load 1 MiB, which would repay a cluster's slower start";
      } else {
        best = common;
        std::ranges::fill(cluster, 1);
        cluster[dimension] = 2;
      }
    }
    if (!llvm::is_contained(cluster, 2))
      emitRemark(kernel_.getLoc()) << "blocks share no loads: " << obstacle;
    return cluster;
  }

  /// Drops the dimensions along which nothing is shared. A load is shared along one only.
  void form(SmallVector<int64_t> cluster) {
    int64_t stride = 1;
    for (auto [dimension, count] : llvm::enumerate(cluster)) {
      const SmallVector<tile::CopyOp> common =
          count > 1 ? commonAlong(dimension, count) : SmallVector<tile::CopyOp>();
      if (count > 1 && common.empty()) {
        emitRemark(kernel_.getLoc()) << "has no cluster along dimension " << dimension
                                     << ": its blocks take different turns, or "
                                     << "have no tile in common that TMA can cut into " << count << " parts";
        count = 1;
      }
      for (tile::CopyOp load : common) {
        load.setMulticast(ArrayRef{stride, count});
        load->getParentOfType<tile::ProduceOp>().getRing().getDefiningOp<tile::RingOp>().setMulticast(true);
        emitRemark(load.getLoc()) << "is shared by a cluster of " << count
                                  << " blocks, which each fetch a part of it";
      }
      stride *= count;
    }
    if (stride > 1)
      kernel_.setCluster(cluster);
  }

private:
  SmallVector<tile::CopyOp> commonAlong(size_t dimension, int64_t count) {
    const Value index = kernel_.getBody()->getArgument(dimension);
    if (!blocksLoadInStep(kernel_, index))
      return {};
    return llvm::filter_to_vector(loads_, [&](tile::CopyOp load) {
      ProgramSlice place(kernel_);
      place.add(load.getSource());
      return !load.getMulticast() && BulkCopy(load).canBeCutInto(count) && !place.uses(index);
    });
  }

  tile::KernelOp kernel_;
  const Target& target_;
  SmallVector<tile::CopyOp> loads_;
};

} // namespace

LogicalResult formClusters(tile::KernelOp kernel, const PassContext& context) {
  if (kernel.getCooperative()) {
    if (!kernel.getOps<tile::RingOp>().empty())
      emitRemark(kernel.getLoc()) << "blocks share no loads: their cluster is for T.cluster_reduce";
    return success();
  }
  const std::optional<ArrayRef<int64_t>> asked = kernel.getCluster();
  kernel.removeClusterAttr();
  if (const std::string obstacle = obstacleToSharing(kernel, context.target); !obstacle.empty()) {
    if (asked || !kernel.getOps<tile::RingOp>().empty())
      emitRemark(kernel.getLoc()) << "blocks share no loads: " << obstacle;
    return success();
  }
  Clusters clusters(kernel, context.target);
  clusters.form(asked ? llvm::to_vector(*asked) : clusters.choose());
  return success();
}

} // namespace tlc
