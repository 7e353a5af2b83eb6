// Picks a matrix instruction for each product from the target's table, and falls back on multiply-adds.
#include "passes/analysis/Groups.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/Registers.h"
#include "passes/gemm/Dispatch.h"
#include "passes/gemm/GemmTiling.h"
#include "passes/layout/Spaces.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"
#include "passes/tmem/Twins.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace tlc {
namespace {

constexpr StringLiteral kScalarFamily = "fma";

void explainLack(InFlightDiagnostic diagnostic, tile::GemmOp gemm, StringRef family, const Target& target) {
  auto typeOf = [](Value operand) { return tile::dtypeName(Place(operand).elementType()); };
  diagnostic << target.name << " has no " << family << " instruction for a " << gemm.getM() << " x "
             << gemm.getN() << " product of " << typeOf(gemm.getA()) << " and " << typeOf(gemm.getB())
             << " into " << typeOf(gemm.getC()) << " on " << tile::threadsAround(gemm) << " threads";
}

LogicalResult dispatch(tile::GemmOp gemm, tile::WarpPolicy policy, const PassContext& context) {
  std::optional<gemm::Choice> choice = gemm::chooseInstruction(gemm, policy, context);
  if (!choice && gemm.isScaled()) {
    gemm::decodeScales(gemm, policy, context);
    choice = gemm::chooseInstruction(gemm, policy, context);
  }
  if (!choice && gemm.getMetadata()) {
    gemm::expandSparse(gemm);
    choice = gemm::chooseInstruction(gemm, policy, context);
  }
  if (choice) {
    if (const MatrixInstruction& best = context.target.instructions.front();
        best.usesTmem && !choice->tiling.instruction->usesTmem && context.options.preferredFamily.empty())
      emitRemark(gemm.getLoc()) << "does without " << best.family
                                << ", which takes dense floats of at most 32 bits into float32, "
                                << "and multiples of " << best.m << " rows, " << best.n
                                << " columns a group and " << best.threads << " threads";
    gemm::useInstruction(gemm, *choice);
    return success();
  }
  const StringRef family = context.options.preferredFamily;
  if (family == kScalarFamily) {
    emitRemark(gemm.getLoc()) << "runs as fma, as was asked";
  } else if (family.empty()) {
    explainLack(emitRemark(gemm.getLoc()) << "runs as fma, which is slow: ", gemm, "matrix", context.target);
  } else {
    explainLack(emitError(gemm.getLoc()), gemm, family, context.target);
    return failure();
  }
  gemm::useScalars(gemm);
  return success();
}

/// An operand that must be transposed would otherwise be stored, loaded and stored again.
void avoidSecondStores(tile::GemmOp gemm, const PassContext& context) {
  const std::optional<gemm::Choice> choice = gemm::chooseInstruction(gemm, gemm.getPolicy(), context);
  if (choice && choice->tiling.instruction->needsKMajor && !gemm.getTransposeB() &&
      holdInRegisters(gemm.getB()))
    emitRemark(gemm.getLoc())
        << "`" << Place(gemm.getB()).name()
        << "` stays in registers until it is stored in the order that the product needs";
}

int64_t countUnwaited(tile::KernelOp kernel, bool onlyAsynchronous) {
  int64_t count = 0;
  kernel.walk([&](tile::GemmOp gemm) {
    count += gemm.getUnwaited() && (gemm.getAsynchronous() || !onlyAsynchronous);
  });
  return count;
}

/// The hardware counts only asynchronous products. Where the user counted others too, the same number would
/// leave older products running.
void waitForAll(tile::WaitOp wait) {
  if (wait.getPending() > 0)
    emitRemark(wait.getLoc()) << "waits for every product, since not every T.gemm_async runs asynchronously";
  wait.setPending(0);
}

LogicalResult dispatchAll(tile::KernelOp kernel, const PassContext& context) {
  // Chained products and row reductions need no communication when each group holds whole rows.
  SmallVector<tile::GemmOp> gemms;
  bool wantsRows = false;
  kernel.walk([&](Operation* op) {
    auto gemm = dyn_cast<tile::GemmOp>(op);
    wantsRows |= gemm ? Place(gemm.getA()).space() == tile::Space::Fragment : isa<tile::ReduceOp>(op);
    if (gemm)
      gemms.push_back(gemm);
  });
  for (const tile::GemmOp gemm : gemms)
    avoidSecondStores(gemm, context);
  const int64_t counted = countUnwaited(kernel, /*onlyAsynchronous=*/false);
  for (tile::GemmOp gemm : gemms) {
    const bool overrides = wantsRows && gemm.getPolicy() == tile::WarpPolicy::Square;
    if (failed(dispatch(gemm, overrides ? tile::WarpPolicy::FullRow : gemm.getPolicy(), context)))
      return failure();
  }

  // The user's waits are for nothing where every product finishes by itself.
  const auto hasProducts = [&](tile::WaitOp wait) {
    const ThreadRange own = threadsAt(wait);
    return own.first % kWarpgroup == 0 && own.count % kWarpgroup == 0 && holds(kernel, [&](Operation* op) {
             return isAsynchronousProduct(op) && threadsAt(op).meets(own);
           });
  };
  const bool isMiscounted = countUnwaited(kernel, /*onlyAsynchronous=*/true) < counted;
  kernel.walk([&](tile::WaitOp wait) {
    if (wait.getQueue() == tile::Queue::Gemm && !hasProducts(wait))
      wait.erase();
    else if (wait.getQueue() == tile::Queue::Gemm && isMiscounted)
      waitForAll(wait);
  });
  return success();
}

/// Why the kernel's products cannot use tensor memory, in a user's words; empty if they can, or if none
/// would.
std::string obstacleToTmem(tile::KernelOp kernel, const PassContext& context) {
  // Only placing the operands shows how many twins they need.
  const OwningOpRef<tile::KernelOp> trial = cast<tile::KernelOp>(OpBuilder(kernel).clone(*kernel));
  const ScopedDiagnosticHandler silence(kernel.getContext(), [](mlir::Diagnostic&) {});
  const SmallVector<TmemOperand> uses = succeeded(dispatchAll(*trial, context))
                                            ? usesNeedingTwins(*trial, context.target)
                                            : SmallVector<TmemOperand>();
  if (uses.empty())
    return "";
  if (kernel->hasAttr(tile::kByHandAttribute) || holds(kernel, llvm::IsaPred<tile::GroupOp>))
    return "it has groups of threads, barriers or copies by hand";
  const auto roles = kernel.getOps<tile::RoleOp>();
  Operation* team = teamAround(uses.front().use().getOwner());
  if (llvm::any_of(uses, [&](const TmemOperand& use) { return teamAround(use.use().getOwner()) != team; }) ||
      (!team && !roles.empty()) ||
      llvm::any_of(roles, [](tile::RoleOp role) { return role.getThreads() % kWarpgroup != 0; }))
    return "its products must stand in one role, and roles must be whole warpgroups";
  if (const int64_t columns = columnsOfTwins(uses); columns > context.target.tmemColumns)
    return llvm::formatv("its sums and operands would take {0} columns, and there are {1}; use smaller tiles",
                         columns, context.target.tmemColumns);
  return "";
}

} // namespace

LogicalResult dispatchGemms(tile::KernelOp kernel, const PassContext& context) {
  const bool hasChoice = context.target.tmemColumns > 0 && holds(kernel, llvm::IsaPred<tile::GemmOp>);
  const std::string obstacle = hasChoice ? obstacleToTmem(kernel, context) : "";
  if (obstacle.empty())
    return dispatchAll(kernel, context);
  if (!context.options.preferredFamily.empty())
    return emitError(kernel.getLoc())
           << "the kernel cannot use " << context.options.preferredFamily << ": " << obstacle;
  emitRemark(kernel.getLoc()) << "does without tensor memory: " << obstacle;
  Target rest = context.target;
  llvm::erase_if(rest.instructions,
                 [](const MatrixInstruction& instruction) { return instruction.usesTmem; });
  return dispatchAll(kernel, {rest, context.options});
}

} // namespace tlc
