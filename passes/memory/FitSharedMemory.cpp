#include "passes/memory/FitSharedMemory.h"

#include "dialects/tile/SharedLayout.h"
#include "passes/analysis/StagedBuffers.h"
#include "passes/schedule/Labels.h"

using namespace mlir;

namespace tlc {
namespace {

/// More stages would hide no more latency, and each costs an attempt.
constexpr int64_t kMaxStages = 16;

/// What giving up staged stores or loads for another stage must gain in predicted time.
constexpr double kLeastGain = 1.03;

/// What a block takes to start and to fill its rings, which a persistent one hides.
constexpr double kStartCycles = 2500;

struct Allowance {
  int64_t stages = 0;
  bool stagesStores = true;
  bool stagesLoads = true;
  bool persists = true;
};

void restrict(tile::KernelOp kernel, Allowance allowance) {
  kernel.setDirectStores(!allowance.stagesStores);
  if (!allowance.persists)
    kernel->setAttr(label::kOneTile, UnitAttr::get(kernel.getContext()));
  if (!allowance.stagesLoads)
    kernel->setAttr(label::kDirectLoads, UnitAttr::get(kernel.getContext()));
  kernel.walk([&](scf::ForOp loop) {
    if (stagesOf(loop) <= allowance.stages)
      return;
    emitRemark(loop.getLoc()) << "uses " << std::max<int64_t>(allowance.stages, 1) << " of its "
                              << stagesOf(loop) << " stages: "
                              << (allowance.stages == kMaxStages ? "no loop has more"
                                                                 : "shared memory holds no more");
    loop->setAttr(tile::kStagesAttribute, OpBuilder(loop).getI64IntegerAttr(allowance.stages));
  });
}

/// A schedule that gives sums a second version may need too many columns.
bool fitsTmem(tile::KernelOp kernel, const Target& target) {
  return llvm::all_of(kernel.getOps<tile::TmemOp>(), [&](tile::TmemOp tmem) {
    return std::cmp_less_equal(tmem.getColumns(), target.tmemColumns);
  });
}

LogicalResult reportOverflow(tile::KernelOp kernel, const Target& target) {
  if (!fitsTmem(kernel, target))
    return emitError(kernel.getLoc()) << "the kernel needs more than " << target.tmemColumns
                                      << " columns of tensor memory; use smaller tiles, or prefer mma";
  tile::AllocOp largest;
  auto bytes = [](tile::AllocOp alloc) { return tile::SharedLayout(alloc).totalBytes(); };
  kernel.walk([&](tile::AllocOp alloc) {
    if (alloc.getOffset() && (!largest || bytes(alloc) > bytes(largest)))
      largest = alloc;
  });
  return emitError(largest.getLoc()) << "the kernel needs " << *kernel.getSharedBytes()
                                     << " bytes of shared memory, and the limit on " << target.name << " is "
                                     << target.sharedBytesPerBlock << "; `" << largest.getName() << "` takes "
                                     << bytes(largest) << ", so use smaller tiles";
}

/// A scheduled copy of the kernel, with the remarks that it would leave.
struct Attempt {
  OwningOpRef<tile::KernelOp> kernel;
  int64_t stages = 0;
  std::vector<Diagnostic> diagnostics;
  bool hasFailed = false;

  double cycles() const {
    auto predicted = kernel.get()->getAttrOfType<FloatAttr>(label::kCycles);
    return predicted ? predicted.getValueAsDouble() + (kernel.get().getPersistent() ? 0 : kStartCycles) : 0;
  }
};

class Fitter {
public:
  Fitter(tile::KernelOp kernel, const Target& target, function_ref<LogicalResult(tile::KernelOp)> schedule)
      : kernel_(kernel), target_(target), schedule_(schedule) {}

  /// Stages, staged loads and stores, and persistence compete by their predicted time. A second stage beats
  /// them all.
  std::optional<Attempt> run() {
    int64_t most = 0;
    kernel_.walk([&](scf::ForOp loop) { most = std::max(most, std::min(stagesOf(loop), kMaxStages)); });
    const int64_t least = std::min<int64_t>(most, 2);
    std::optional<Attempt> best = firstThatFits({most}, least);
    for (const Allowance other : {Allowance{most, true, false},
                                  {most, true, true, false},
                                  {most, false},
                                  {most, false, false, false}}) {
      if ((best && best->hasFailed) ||
          (other.stagesStores && !(other.persists ? hasStagedLoads_ : mayPersist_)))
        continue;
      std::optional<Attempt> next = firstThatFits(other, best ? best->stages + 1 : least);
      if (next && (!best || (!next->hasFailed && next->cycles() * kLeastGain < best->cycles())))
        best = std::move(next);
    }
    return best ? std::move(best) : firstThatFits({least - 1, false, false, false}, 0);
  }

  /// The latest copy of the kernel that did not fit.
  OwningOpRef<tile::KernelOp> overflowing;

private:
  std::optional<Attempt> firstThatFits(Allowance allowance, int64_t least) {
    while (allowance.stages >= least) {
      Attempt attempt{cast<tile::KernelOp>(OpBuilder(kernel_).clone(*kernel_)), allowance.stages};
      {
        const ScopedDiagnosticHandler hold(
            kernel_.getContext(), [&](Diagnostic& held) { attempt.diagnostics.push_back(std::move(held)); });
        restrict(*attempt.kernel, allowance);
        attempt.hasFailed = failed(schedule_(*attempt.kernel));
      }
      hasStagedLoads_ |= attempt.kernel.get()->hasAttr(label::kStagedLoads);
      mayPersist_ |= attempt.kernel->getPersistent();
      const int64_t excess =
          attempt.hasFailed ? 0 : attempt.kernel->getSharedBytesAttr().getInt() - target_.sharedBytesPerBlock;
      if (excess <= 0 && (attempt.hasFailed || fitsTmem(*attempt.kernel, target_)))
        return attempt;
      allowance.stages -=
          allowance.stages > 2
              ? std::min(stagesToDrop(*attempt.kernel, std::max<int64_t>(excess, 1)), allowance.stages - 2)
              : 1;
      overflowing = std::move(attempt.kernel);
    }
    return std::nullopt;
  }

  /// The fewest stages whose slots could add up to `excess` bytes.
  static int64_t stagesToDrop(tile::KernelOp kernel, int64_t excess) {
    int64_t bytes = 1;
    kernel.walk([&](tile::AllocOp alloc) {
      bytes += alloc.getSlots() > 1 ? tile::SharedLayout(alloc).slotBytes() + kMostPadding : 0;
    });
    return llvm::divideCeilSigned(excess, bytes);
  }

  static constexpr int64_t kMostPadding = 1024;
  tile::KernelOp kernel_;
  const Target& target_;
  function_ref<LogicalResult(tile::KernelOp)> schedule_;
  bool hasStagedLoads_ = false, mayPersist_ = false;
};

} // namespace

LogicalResult fitSharedMemory(tile::KernelOp kernel, const Target& target,
                              function_ref<LogicalResult(tile::KernelOp)> schedule) {
  Fitter fitter(kernel, target, schedule);
  std::optional<Attempt> best = fitter.run();
  if (!best)
    return reportOverflow(*fitter.overflowing, target);
  for (Diagnostic& diagnostic : best->diagnostics)
    kernel.getContext()->getDiagEngine().emit(std::move(diagnostic));
  (void)best->kernel.release();
  kernel.erase();
  return failure(best->hasFailed);
}

} // namespace tlc
