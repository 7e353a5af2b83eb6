#include "passes/roles/LongBlocksFirst.h"

#include "passes/analysis/Conflicts.h"
#include "passes/analysis/StagedBuffers.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

/// A panel holds about so many blocks for each multiprocessor. More would crowd the L2 cache.
constexpr int64_t kRoundsOfPanel = 2;
constexpr int64_t kThinnestPanel = 2, kUsualPanel = 4, kThickestPanel = 8;

/// Whether a value may rise, and whether it may fall, as one of the block's indices rises.
struct Trend {
  bool rises = false, falls = false;

  Trend operator+(Trend other) const { return {rises || other.rises, falls || other.falls}; }
  Trend operator-() const { return {falls, rises}; }
  bool isFlat() const { return !rises && !falls; }
};

/// Only speed depends on the answers, so what is loaded through no changing index counts as flat, and factors
/// that are not known to be negative as positive.
class Trends {
public:
  explicit Trends(Value index) { known_[index] = {.rises = true}; }

  Trend of(Value value) {
    if (const auto found = known_.find(value); found != known_.end())
      return found->second;
    Operation* op = value.getDefiningOp();
    const Trend trend = op ? ofResult(op) : Trend();
    return known_[value] = trend;
  }

private:
  Trend ofResult(Operation* op) {
    Trend all;
    for (const Value operand : op->getOperands())
      all = all + of(operand);
    if (all.isFlat() || isa<arith::AddIOp, arith::MinSIOp, arith::MaxSIOp, arith::IndexCastOp>(op))
      return all;
    if (isa<arith::SubIOp>(op))
      return of(op->getOperand(0)) + -of(op->getOperand(1));
    const bool isQuotient = isa<arith::DivUIOp, arith::FloorDivSIOp, arith::CeilDivSIOp, arith::ShRSIOp>(op);
    if (!isa<arith::MulIOp>(op) && !(isQuotient && of(op->getOperand(1)).isFlat()))
      return {true, true};
    const auto isNegative = [](Value factor) { return getConstantIntValue(factor).value_or(0) < 0; };
    return llvm::any_of(op->getOperands(), isNegative) ? -all : all;
  }

  DenseMap<Value, Trend> known_;
};

Trend trendOfTrips(tile::KernelOp kernel, Value index) {
  Trends trends(index);
  Trend trips;
  kernel.walk([&](scf::ForOp loop) {
    if (stagesOf(loop) > 0)
      trips = trips + trends.of(loop.getUpperBound()) + -trends.of(loop.getLowerBound());
  });
  return trips;
}

void reverse(tile::KernelOp kernel, BlockArgument index) {
  const auto uses = llvm::to_vector(llvm::make_pointer_range(index.getUses()));
  Builder builder = Builder::atBlockBegin(kernel.getLoc(), kernel.getBody());
  const Value reversed = (Index(builder, kernel.getGrid()[index.getArgNumber()]) - 1 - Value(index)).max(0);
  for (OpOperand* use : uses)
    use->set(reversed);
}

} // namespace

void startLongBlocksFirst(tile::KernelOp kernel, const Target& target) {
  // Blocks that wait for each other may count on the order in which they usually start.
  if (kernel.getPanel() || kernel.getCluster() || kernel.getCooperative() || holds(kernel, synchronizes))
    return;
  for (const BlockArgument index : kernel.getBody()->getArguments()) {
    const Trend trips = trendOfTrips(kernel, index);
    const bool needsPanels = index.getArgNumber() == 0 && kernel.getGrid().size() > 1;
    if (trips.rises == trips.falls || !(trips.rises || needsPanels))
      continue;
    InFlightDiagnostic remark = emitRemark(kernel.getLoc()) << "starts its long blocks first";
    if (trips.rises)
      reverse(kernel, index);
    if (needsPanels) {
      const int64_t length = getConstantIntValue(kernel.getGrid().front()).value_or(0);
      const int64_t panel = length > 0 ? std::clamp(kRoundsOfPanel * target.multiprocessors / length,
                                                    kThinnestPanel, kThickestPanel)
                                       : kUsualPanel;
      kernel.setPanel(panel);
      remark << ", in panels of " << panel << " rows; T.use_swizzle chooses another order";
    }
  }
}

} // namespace tlc
