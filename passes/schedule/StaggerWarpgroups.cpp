// Has the consumer's warpgroups start their overlapped products in turn, through an order barrier. One then
// multiplies while the others work on their results.
#include "passes/Passes.h"
#include "passes/analysis/Registers.h"
#include "passes/gemm/GemmTiling.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

/// Two warpgroups soon alternate at the matrix units unaided, so only three or more need an order barrier.
constexpr int64_t kFewestWarpgroups = 3;

/// The first and the last of the products that a loop starts together and waits for apart.
std::optional<std::pair<Operation*, Operation*>> overlappedProducts(scf::ForOp loop) {
  SmallVector<Operation*> products;
  for (Operation& op : *loop.getBody()) {
    if (auto wait = dyn_cast<tile::WaitOp>(op);
        wait && wait.getQueue() == tile::Queue::Gemm && !products.empty()) {
      if (wait.getPending() == 0 || wait.getPending() >= products.size())
        break;
      return std::pair(products.front(), products.back());
    }
    if (isAsynchronousProduct(&op))
      products.push_back(&op);
    // The warpgroup whose turn it is would wait there for those who wait for it.
    else if (!products.empty() && holds(&op, llvm::IsaPred<tile::BarrierOp>))
      break;
  }
  return std::nullopt;
}

} // namespace

LogicalResult staggerWarpgroups(tile::KernelOp kernel, const PassContext& /*context*/) {
  // In tensor memory, one thread starts the products of all warpgroups.
  if (kernel.getOps<tile::RoleOp>().empty() || !kernel.getOps<tile::TmemOp>().empty())
    return success();
  tile::RoleOp consumer = *kernel.getOps<tile::RoleOp>().begin();
  if (consumer.getThreads() < kFewestWarpgroups * kWarpgroup)
    return success();
  bool isStaggered = false;
  consumer.walk([&](scf::ForOp loop) {
    const auto products = overlappedProducts(loop);
    if (!products || cast<tile::GemmOp>(products->first).getUnwaited())
      return;
    Builder builder = builderAt(products->first);
    tile::OrderWaitOp::create(builder, false);
    builder.setInsertionPointAfter(products->second);
    tile::OrderArriveOp::create(builder, false);
    emitRemark(loop.getLoc()) << "the warpgroups take turns at the matrix units";
    isStaggered = true;
  });
  if (isStaggered) {
    Builder builder = Builder::atBlockBegin(consumer.getLoc(), consumer.getBody());
    tile::OrderArriveOp::create(builder, /*only_last=*/true);
    builder.setInsertionPointToEnd(consumer.getBody());
    tile::OrderWaitOp::create(builder, /*only_first=*/true);
  }
  return success();
}

} // namespace tlc
