// Lets a kernel start, and set up its shared memory, while the one before it in the stream is ending.
#include "dialects/simt/Simt.h"
#include "passes/Passes.h"
#include "passes/support/Build.h"

using namespace mlir;

namespace tlc {
namespace {

/// A kernel that starts early cannot promise NVRTC that its tensors are constant, or their loads would move
/// above the wait. Without that promise, a load stays below the stores before it.
bool loadsAfterStoring(simt::KernelOp kernel) {
  bool hasStored = false;
  const auto isStore = llvm::IsaPred<simt::StoreGlobalOp, simt::StoreGlobalVectorOp, simt::AtomicGlobalOp,
                                     simt::AddGlobalVectorOp>;
  return kernel
      .walk<WalkOrder::PreOrder>([&](Operation* op) {
        hasStored |= isStore(op) || (op->hasAttr(tile::kUnrollAttribute) && holds(op, isStore));
        return WalkResult(failure(hasStored && isa<simt::LoadGlobalOp, simt::LoadGlobalVectorOp>(op)));
      })
      .wasInterrupted();
}

/// Whatever is not known to stay within the block waits for the previous launch.
bool isSetUp(Operation& outer) {
  const auto check = [](Operation* op) {
    const bool isLocal =
        isMemoryEffectFree(op) ||
        isa<scf::ForOp, scf::IfOp, simt::RegistersOp, simt::GetOp, simt::SetOp, simt::UniformOp,
            simt::PrefetchTensorMapOp, simt::MbarrierInitOp, simt::FenceProxyAsyncOp, simt::BarrierOp,
            simt::MeetClusterOp, simt::ClusterArriveOp, simt::ClusterWaitOp, simt::AllowNextLaunchOp>(op);
    return isLocal ? WalkResult::advance() : WalkResult::interrupt();
  };
  return !outer.walk(check).wasInterrupted();
}

} // namespace

LogicalResult overlapLaunches(tile::ProgramOp program, const PassContext& context) {
  if (!context.target.hasDependentLaunch)
    return success();
  const auto kernels = llvm::to_vector(program.getOps<simt::KernelOp>());
  for (simt::KernelOp kernel : kernels) {
    Block& body = kernel.getBodyRegion().front();
    Builder builder = Builder::atBlockBegin(kernel.getLoc(), &body);
    // The program's own next kernel is known to wait, so it may set itself up even behind this one's wait.
    if (kernel != kernels.back())
      simt::AllowNextLaunchOp::create(builder);
    if (!loadsAfterStoring(kernel)) {
      builder.setInsertionPoint(&body, llvm::find_if_not(body, isSetUp));
      simt::AwaitPreviousLaunchOp::create(builder);
    }
    if (kernel == kernels.back())
      simt::AllowNextLaunchOp::create(builder);
  }
  return success();
}

} // namespace tlc
