// The passes, in the order in which Pipeline.cpp runs them. Each works on one kernel, unless it takes the
// program.
#pragma once

#include "dialects/target/Target.h"
#include "dialects/tile/Tile.h"
#include "passes/Pipeline.h"

namespace tlc {

struct PassContext {
  const Target& target;
  const PipelineOptions& options;
};

using ProgramPass = mlir::LogicalResult(tile::ProgramOp, const PassContext&);
using KernelPass = mlir::LogicalResult(tile::KernelOp, const PassContext&);

ProgramPass expandClusterReductions;
ProgramPass applyAssumptions;
KernelPass checkAccesses;
KernelPass checkVariables;
KernelPass forwardVariables;
KernelPass boundVariables;
KernelPass liftIndices;
KernelPass unrollLoads;
KernelPass unrollNeighbours;
ProgramPass simplify;
ProgramPass mergeBranches;
ProgramPass foldWindows;
KernelPass formGroups;
KernelPass agreeOnControl;
KernelPass assignFragments;
KernelPass mergeGroups;
KernelPass isolateGroups;
KernelPass bindLanes;
KernelPass settleHandSync;
KernelPass expandPerThreadCopies;
KernelPass absorbLoops;
KernelPass arrangeAxes;
KernelPass hoistLoops;
KernelPass prepareFragments;
KernelPass dispatchGemms;
ProgramPass unpackBuffers;
KernelPass rotateRows;
KernelPass inferLayouts;
KernelPass deferReductions;
KernelPass expandReductions;

KernelPass extractLoads;
KernelPass formTransfers;
KernelPass stageStores;
KernelPass swizzleShared;
KernelPass checkHandCopies;
KernelPass chooseStores;
KernelPass storeByWarp;
KernelPass bindSlots;
KernelPass formRings;
KernelPass expandWindows;
KernelPass carryOperands;
KernelPass stageLoads;
KernelPass expandCopies;
KernelPass resolveLayouts;
KernelPass formClusters;
KernelPass linearizeGrid;
KernelPass splitRoles;
KernelPass hoistIndices;
KernelPass scheduleLoops;
KernelPass splitIssuer;
KernelPass expandStages;
KernelPass overlapEpilogues;
KernelPass placeTwins;
KernelPass placeWaits;
KernelPass allocateTmem;
KernelPass allocateShared;

KernelPass budgetRegisters;
KernelPass insertBarriers;
KernelPass splitBranches;
KernelPass injectFences;
KernelPass staggerWarpgroups;

ProgramPass stampLines;
KernelPass lowerToSimt;
ProgramPass splitOffsets;
ProgramPass invertDivisors;
ProgramPass narrowIndices;
ProgramPass guardShifts;
ProgramPass guardExtremes;
ProgramPass overlapLaunches;
ProgramPass keepLoopsRolled;

struct Pass {
  llvm::StringRef name;
  KernelPass* onKernel = nullptr;
  ProgramPass* onProgram = nullptr;

  Pass(llvm::StringRef name, KernelPass* pass) : name(name), onKernel(pass) {}
  Pass(llvm::StringRef name, ProgramPass* pass) : name(name), onProgram(pass) {}

  mlir::LogicalResult run(tile::ProgramOp program, const PassContext& context) const;
};

/// A pass that runs twice is listed twice.
llvm::SmallVector<Pass> allPasses();

} // namespace tlc
