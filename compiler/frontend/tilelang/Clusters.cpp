// Clusters by hand: a block's place in its cluster, the cluster's barrier, and copies between its blocks.
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Matching.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/tilelang/Threads.h"
#include "dialects/tile/Ordering.h"

namespace tlc::frontend::tilelang {
namespace {

std::int64_t blocksOfCluster(Context& context) {
  return mlir::ShapedType::getNumElements(context.within.launch->cluster);
}

/// Marks that the blocks of a cluster wait for each other. Without this mark, the passes may drop the cluster
/// or pad it with idle blocks.
void makeCooperative(Call& call) {
  Context& context = call.context;
  requireThreads(call);
  if (blocksOfCluster(context) == 1)
    fail("{} needs a cluster of several blocks; ask for one with T.ClusterKernel(cluster_dims=)",
         call.name());
  if (context.within.kernel.getCooperative())
    return;
  context.within.kernel.setCooperative(true);
  const Launch& launch = *context.within.launch;
  const mlir::OpBuilder::InsertionGuard place(context.builder);
  context.leaveKernel();
  for (const auto [extent, count] : llvm::zip(launch.grid, launch.cluster)) {
    const std::string problem =
        fmt::format("clusters of {} blocks that wait for each other must divide the grid", count);
    if (const Value fits = applyBinary(context, Operator::Equal, modulo(context, extent, count), 0);
        isRunTime(fits))
      checkAtRunTime(context, fits, problem);
    else if (integerOf(fits) == 0)
      fail("{}", problem);
  }
}

Value meetCluster(Call& call, bool arrives, bool waits) {
  requireThreads(call);
  if (blocksOfCluster(call.context) > 1) {
    makeCooperative(call);
    call.context.create<tile::ClusterBarrierOp>(arrives, waits);
  } else if (waits) {
    call.context.create<tile::BarrierOp>();
  }
  return {};
}

Value copyToBlock(Call& call) {
  Context& context = call.context;
  const mlir::Value rank = rankArgument(call, "dst_block");
  const Match match = matchRegions(context, call.region("src"), call.region("dst"));
  const Buffer &source = *match.source.buffer, &destination = *match.destination.buffer;
  if (spaceOf(source) != tile::Space::Shared || spaceOf(destination) != tile::Space::Shared ||
      dtypeOf(source) != dtypeOf(destination) || widthOf(dtypeOf(source)) < 8)
    fail("{} moves whole bytes between shared buffers of one dtype, not from {} of {} to {} of {}",
         call.name(), describeBuffer(source), typeName(dtypeOf(source)), describeBuffer(destination),
         typeName(dtypeOf(destination)));
  if (match.sourceAxes.empty() && (source.shape.empty() || destination.shape.empty()))
    fail("{} needs buffers of at least one dimension", call.name());
  const auto tileOf = [&](const Region& region, const Axes& axes) {
    return sliceOf(context, region, axes.empty() ? Axes{0} : axes);
  };
  const mlir::Value from = tileOf(match.source, match.sourceAxes);
  context.create<tile::ClusterCopyOp>(from, tileOf(match.destination, match.destinationAxes), rank);
  if (call.has("remote_barrier")) {
    const auto [array, index] = mbarrierArgument(call, "remote_barrier");
    context.create<tile::BarrierOp>();
    context.create<tile::MbarrierArriveOp>(array, index, false, false, rank)
        ->setAttr(tile::kOnceAttribute, context.builder.getUnitAttr());
  }
  return {};
}

Value copyInCluster(Call& call) {
  if (call.has("dst_block") == call.has("cluster_mask"))
    fail("{} takes either 'dst_block' or 'cluster_mask'", call.name());
  return call.has("dst_block")
             ? copyToBlock(call)
             : call.callWritten("clusters", "multicast",
                                {call["src"], call["dst"], ranksArgument(call, "cluster_mask")});
}

} // namespace

mlir::Value rankArgument(Call& call, std::string_view parameter) {
  makeCooperative(call);
  const Value rank = toSize(call.context, call[parameter], call.describeArgument(parameter));
  if (const auto known = constantOf(rank); known && (*known < 0 || *known >= blocksOfCluster(call.context)))
    fail("a cluster of {} blocks has none of rank {}", blocksOfCluster(call.context), *known);
  return toIndex(call.context, rank);
}

std::int64_t ranksArgument(Call& call, std::string_view parameter) {
  makeCooperative(call);
  const std::int64_t ranks = call.integer(parameter), count = blocksOfCluster(call.context);
  if (ranks < 1 || ranks >> count != 0)
    fail("{} has a bit for each of the cluster's {} blocks, so it cannot be {:#b}",
         call.describeArgument(parameter), count, ranks);
  return ranks;
}

void addClusters(Library& library) {
  library.addWord("get_cluster_dims", "", [](Call& call) {
    call.context.requireKernel(call.name());
    const std::vector<std::int64_t>& cluster = call.context.within.launch->cluster;
    Values counts(cluster.begin(), cluster.end());
    counts.resize(3, 1);
    return call.context.list(counts);
  });
  library.addWord("cluster_sync", "", [](Call& call) { return meetCluster(call, true, true); });
  library.addWord("cluster_arrive cluster_arrive_relaxed", "",
                  [](Call& call) { return meetCluster(call, true, false); });
  library.addWord("cluster_wait", "", [](Call& call) { return meetCluster(call, false, true); });
  library.addWord("copy_cluster",
                  "src dst dst_block? cluster_mask? remote_barrier? ~eviction_policy ~coalesced_width "
                  "~annotations ~loop_layout",
                  copyInCluster);
}

} // namespace tlc::frontend::tilelang
