// Lets a kernel start, and set up its shared memory, while the one before it in the stream is ending.
#include "dialects/simt/Simt.h"
#include "passes/Passes.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

/// A long loop that loads, and counts in shared memory.
bool isHistogram(Operation* op) {
  constexpr int64_t kFewestTrips = 8;
  auto loop = dyn_cast<scf::ForOp>(op);
  const std::optional<APInt> trips = loop ? loop.getStaticTripCount() : std::nullopt;
  return trips && trips->sge(kFewestTrips) && !op->hasAttr(tile::kUnrollAttribute) &&
         holds(op, llvm::IsaPred<simt::AtomicSharedOp>) && holds(op, llvm::IsaPred<simt::LoadGlobalOp>);
}

/// A kernel that starts early cannot promise NVRTC that its tensors are constant, or their loads would move
/// above the wait. Without that promise, a load stays below the stores before it, and in a
/// loop below the shared atomics of the iteration before, so that a histogram has one load in flight.
Operation* loadAfterStore(Operation* op, bool hasStored = false) {
  const auto isStore = llvm::IsaPred<simt::StoreGlobalOp, simt::StoreGlobalVectorOp, simt::AtomicGlobalOp,
                                     simt::AddGlobalVectorOp>;
  if (hasStored && isa<simt::LoadGlobalOp, simt::LoadGlobalVectorOp>(op))
    return op;
  hasStored |= (op->hasAttr(tile::kUnrollAttribute) && holds(op, isStore)) || isHistogram(op);
  bool hasStoredWithin = hasStored;
  for (Region& region : op->getRegions()) {
    if (isa<scf::IfOp>(op)) // A thread takes only one arm, such as that of its role.
      hasStoredWithin = hasStored;
    for (Operation& inner : region.getOps()) {
      if (Operation* load = loadAfterStore(&inner, hasStoredWithin))
        return load;
      hasStoredWithin = hasStoredWithin || holds(&inner, isStore);
    }
  }
  return nullptr;
}

/// Whatever is not known to stay within the block waits for the previous launch.
bool staysInBlock(Operation& outer, bool mayWait) {
  const auto check = [&](Operation* op) {
    const bool isLocal =
        isMemoryEffectFree(op) || (mayWait && isa<simt::MbarrierWaitOp>(op)) ||
        isa<scf::ForOp, scf::IfOp, simt::RegistersOp, simt::GetOp, simt::SetOp, simt::UniformOp,
            simt::PrefetchTensorMapOp, simt::MbarrierInitOp, simt::FenceProxyAsyncOp, simt::BarrierOp,
            simt::MeetClusterOp, simt::ClusterArriveOp, simt::ClusterWaitOp, simt::AllowNextLaunchOp,
            simt::ReleaseRegistersOp, simt::ClaimRegistersOp, simt::CommentOp>(op);
    return isLocal ? WalkResult::advance() : WalkResult::interrupt();
  };
  return !outer.walk(check).wasInterrupted();
}

bool isSetUp(Operation& op) { return staysInBlock(op, /*mayWait=*/false); }

/// A role that mostly loads can work out its first addresses before it waits, even in its loop over tiles.
void awaitLate(Block& block) {
  const auto first = llvm::find_if_not(block.without_terminator(), isSetUp);
  if (first == block.without_terminator().end())
    return;
  const auto isRolled = [](scf::ForOp loop) { return !loop->hasAttr(tile::kUnrollAttribute); };
  const bool isOuterLoop =
      isa<scf::ForOp>(*first) && llvm::any_of(first->getRegion(0).getOps<scf::ForOp>(), isRolled);
  const auto needsNoWait = [](Operation& op) { return staysInBlock(op, /*mayWait=*/true); };
  if ((isa<scf::IfOp>(*first) || isOuterLoop) && std::all_of(std::next(first), block.end(), needsNoWait)) {
    for (Region& region : first->getRegions())
      for (Block& inner : region)
        awaitLate(inner);
    return;
  }
  Builder builder = builderAt(&*first);
  simt::AwaitPreviousLaunchOp::create(builder);
}

/// The branch that parts the first waves from the others, if the kernel does nothing else.
scf::IfOp roleBranchOf(Block& body) {
  const auto first = llvm::find_if_not(body, isSetUp);
  auto branch = first == body.end() ? scf::IfOp() : dyn_cast<scf::IfOp>(*first);
  auto test = branch ? branch.getCondition().getDefiningOp<arith::CmpIOp>() : arith::CmpIOp();
  if (!test || !branch.elseBlock() || !std::all_of(std::next(first), body.end(), isSetUp))
    return {};
  const bool isLess =
      test.getPredicate() == arith::CmpIPredicate::slt || test.getPredicate() == arith::CmpIPredicate::ult;
  auto wave = test.getLhs().getDefiningOp<simt::UniformOp>();
  auto quotient = wave ? wave->getOperand(0).getDefiningOp<arith::DivUIOp>() : arith::DivUIOp();
  return isLess && quotient && quotient.getLhs().getDefiningOp<simt::ThreadIdOp>() &&
                 getConstantIntValue(test.getRhs()) > 0
             ? branch
             : scf::IfOp();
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
    if (kernel.getStartsLate()) {
      emitRemark(kernel.getLoc()) << "starts once the previous kernel has ended, as start_early=False asks";
    } else if (Operation* load = loadAfterStore(kernel)) {
      emitRemark(load->getLoc())
          << "keeps the kernel from starting while the previous one ends: this load follows a "
             "store, and could then not move above it; load before the first store to lift that";
    } else {
      builder.setInsertionPoint(&body, llvm::find_if_not(body, isSetUp));
      // The first role always waits, so the kernel cannot end before the previous one.
      if (scf::IfOp roles = roleBranchOf(body)) {
        awaitLate(*roles.elseBlock());
        builder.setInsertionPoint(&*llvm::find_if_not(*roles.thenBlock(), llvm::IsaPred<simt::CommentOp>));
      }
      simt::AwaitPreviousLaunchOp::create(builder);
    }
    // Another library's kernel may take tensor memory before it waits, and this one would then never get any.
    kernel.walk([&](simt::Tcgen05AllocOp alloc) {
      builder.setInsertionPointAfter(&*std::find_if(body.findAncestorOpInBlock(*alloc)->getIterator(),
                                                    body.end(), llvm::IsaPred<simt::BarrierOp>));
    });
    if (kernel == kernels.back())
      simt::AllowNextLaunchOp::create(builder);
  }
  return success();
}

} // namespace tlc
