// The order of the passes.
#include "passes/Pipeline.h"

#include "dialects/simt/Simt.h"
#include "passes/Passes.h"
#include "passes/memory/FitSharedMemory.h"

#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace tlc {
namespace {

const Pass kDistribute[] = {
    {"expand-cluster-reductions", expandClusterReductions}, // Its scratch tensors need strides too.
    {"apply-assumptions", applyAssumptions},
    {"check-accesses", checkAccesses}, // Before folding hides what the user wrote.
    {"check-variables", checkVariables},
    {"forward-variables", forwardVariables},
    {"bound-variables", boundVariables},
    {"lift-indices", liftIndices}, // Leaves unused arithmetic for `simplify` to remove.
    {"unroll-loads", unrollLoads}, // Simplifying then makes their places constants.
    {"unroll-neighbours", unrollNeighbours},
    {"simplify", simplify},
    {"merge-branches", mergeBranches},
    {"fold-windows", foldWindows},
    {"form-groups", formGroups},
    {"agree-on-control", agreeOnControl},
    {"assign-fragments", assignFragments},
    {"merge-groups", mergeGroups},
    {"isolate-groups", isolateGroups}, // Common subexpressions would now merge two groups' thread indices.
    {"bind-lanes", bindLanes},
    {"settle-hand-sync", settleHandSync},
    {"expand-per-thread-copies", expandPerThreadCopies},
    {"absorb-loops", absorbLoops}, // A thread's own copies are loops by now.
    {"arrange-axes", arrangeAxes},
    {"hoist-loops", hoistLoops}, // The last axis is now the one along the rows.
    {"prepare-fragments", prepareFragments},
    {"dispatch-gemms", dispatchGemms}, // Matrix instructions anchor the layouts.
    {"unpack-buffers", unpackBuffers},
    {"rotate-rows", rotateRows}, // Aligned runs then decide the layouts.
    {"infer-layouts", inferLayouts},
    {"defer-reductions", deferReductions},
    {"expand-reductions", expandReductions},
};

/// These run again, with fewer stages, on a kernel that does not fit in shared memory.
const Pass kSchedule[] = {
    {"extract-loads", extractLoads},
    {"form-transfers", formTransfers},
    {"stage-stores", stageStores},
    {"swizzle-shared", swizzleShared}, // TMA's boxes follow from the swizzle.
    {"check-hand-copies", checkHandCopies},
    {"choose-stores", chooseStores},
    {"store-by-warp", storeByWarp},
    {"bind-slots", bindSlots},
    {"form-rings", formRings},
    {"expand-windows", expandWindows}, // Those that TMA does not load become gathers.
    {"carry-operands", carryOperands},
    {"stage-loads", stageLoads}, // Takes the loads that rings left.
    {"expand-copies", expandCopies},
    {"resolve-layouts", resolveLayouts},
    {"swizzle-shared", swizzleShared}, // For the scratch of conversions.
    {"form-clusters", formClusters},
    {"linearize-grid", linearizeGrid},
    {"split-roles", splitRoles},
    {"hoist-indices", hoistIndices},   // In the layout of the role that gathers.
    {"schedule-loops", scheduleLoops}, // Each role's loops by themselves.
    {"split-issuer", splitIssuer},     // The consumer's loops have then given the kernel its predicted time.
    {"expand-stages", expandStages},
    {"overlap-epilogues", overlapEpilogues},
    {"place-twins", placeTwins},
    {"place-waits", placeWaits}, // A buffer is live until its wait.
    {"allocate-tmem", allocateTmem},
    {"allocate-shared", allocateShared},
};

const Pass kSynchronize[] = {
    {"budget-registers", budgetRegisters},
    {"insert-barriers", insertBarriers}, // After reuse, which makes hazards of its own.
    {"split-branches", splitBranches},
    {"inject-fences", injectFences}, // A fence goes before its barrier.
    {"stagger-warpgroups", staggerWarpgroups},
};

const Pass kLower[] = {
    {"stamp-lines", stampLines}, // After all choices, so that tracing changes none of them.
    {"lower-to-simt", lowerToSimt},
    {"simplify", simplify}, // For the arithmetic of layouts.
    {"split-offsets", splitOffsets},
    {"invert-divisors", invertDivisors},
    {"narrow-indices", narrowIndices},
    {"guard-shifts", guardShifts}, // After all arithmetic is final.
    {"guard-extremes", guardExtremes},
    {"overlap-launches", overlapLaunches},
    {"keep-loops-rolled", keepLoopsRolled},
};

/// `changed` is the program, or the copy of a kernel that is being scheduled.
LogicalResult inspectAfter(const Pass& pass, Operation* changed, const PassContext& context) {
  if (pass.name == context.options.afterPass) {
    std::string text;
    llvm::raw_string_ostream(text) << *changed << "\n";
    context.options.onIr(text);
  }
  if (context.options.verifyEachPass && failed(verify(changed)))
    return emitError(changed->getLoc()) << "internal error: " << pass.name << " left invalid IR";
  return success();
}

LogicalResult runAll(ArrayRef<Pass> passes, tile::ProgramOp program, const PassContext& context) {
  return success(llvm::all_of(passes, [&](const Pass& pass) {
    return succeeded(pass.run(program, context)) && succeeded(inspectAfter(pass, program, context));
  }));
}

LogicalResult scheduleKernel(tile::KernelOp kernel, const PassContext& context) {
  if (context.options.onInstruction)
    kernel.walk([&](tile::GemmOp gemm) { context.options.onInstruction(gemm.getInstruction()->str()); });
  return fitSharedMemory(kernel, context.target, [&](tile::KernelOp attempt) {
    return success(llvm::all_of(kSchedule, [&](const Pass& pass) {
      return succeeded(pass.onKernel(attempt, context)) && succeeded(inspectAfter(pass, attempt, context));
    }));
  });
}

} // namespace

LogicalResult Pass::run(tile::ProgramOp program, const PassContext& context) const {
  if (onProgram)
    return onProgram(program, context);
  return success(llvm::all_of(llvm::to_vector(program.getOps<tile::KernelOp>()),
                              [&](tile::KernelOp kernel) { return succeeded(onKernel(kernel, context)); }));
}

SmallVector<Pass> allPasses() {
  return llvm::to_vector_of<Pass>(llvm::concat<const Pass>(kDistribute, kSchedule, kSynchronize, kLower));
}

void loadDialects(MLIRContext& context) { context.loadDialect<tile::TileDialect, simt::SimtDialect>(); }

LogicalResult addScratchTensors(ModuleOp module, const PipelineOptions& options) {
  return expandClusterReductions(*module.getOps<tile::ProgramOp>().begin(),
                                 {*findTarget(options.target), options});
}

LogicalResult runPipeline(ModuleOp module, const PipelineOptions& options) {
  const Target target = findTarget(options.target)->without(options.withoutInstructions);
  const PassContext context{target, options};
  if (const auto names = llvm::map_to_vector(allPasses(), std::mem_fn(&Pass::name));
      !options.afterPass.empty() && !llvm::is_contained(names, options.afterPass))
    return emitError(module.getLoc())
           << "there is no pass '" << options.afterPass << "'; the passes are " << llvm::join(names, ", ");
  for (const tile::ProgramOp program : module.getOps<tile::ProgramOp>())
    if (failed(runAll(kDistribute, program, context)) ||
        failed(Pass("schedule", scheduleKernel).run(program, context)) ||
        failed(runAll(kSynchronize, program, context)) ||
        (options.stop == PipelineOptions::Stop::Lowered && failed(runAll(kLower, program, context))))
      return failure();
  return success();
}

} // namespace tlc
