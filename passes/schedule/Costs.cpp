#include "passes/schedule/Costs.h"

#include "passes/analysis/Registers.h"
#include "passes/analysis/Stores.h"
#include "passes/analysis/Uniformity.h"
#include "passes/gemm/GemmTiling.h"

using namespace mlir;

namespace tlc {
namespace {

/// A warp that has its scheduler to itself stalls on its own results.
constexpr double kAloneSlowdown = 2;
constexpr double kQueuedInstructions = 4;
/// The cycles of a copy to shared memory, with the fence that follows it.
constexpr double kStoreLatency = 120;
/// What a thread waits to start a TMA store; an addition holds it until most of the bytes have left.
constexpr double kBulkLatency = 80;
constexpr double kShuffleLatency = 25;
constexpr double kSharedLatency = 30;
/// Most branches in a loop over tiles mask an edge.
constexpr double kBranchShare = 0.25;
constexpr double kUnknownTrips = 32;
/// What does not change along a row is computed about once in so many elements.
constexpr double kRowShare = 1.0 / 16;
/// Two neighbours a thread fill a fraction of each sector, and were measured to store this much slower.
constexpr double kScatteredSlowdown = 5;
constexpr double kPolynomialInstructions = 20;

/// Whether the device's library computes the function, and no instruction does.
bool isPolynomial(Operation* op) {
  return isa<math::ErfOp, math::PowFOp, math::Log1pOp, math::ExpM1Op, math::TanOp>(op);
}

/// How often the whole grid runs the op, if that is known.
std::optional<double> runsOf(Operation* op) {
  const std::optional<int64_t> blocks =
      getConstantIntValue(op->getParentOfType<tile::KernelOp>().getGrid().front());
  double runs = static_cast<double>(blocks.value_or(0));
  while ((op = op->getParentOfType<LoopLikeOpInterface>())) {
    auto loop = dyn_cast<scf::ForOp>(op);
    if (!loop || !(loop.getStaticTripCount() || loop.getStep().getDefiningOp<tile::BlockCountOp>()))
      return std::nullopt;
    runs *= tripsOf(loop);
  }
  return blocks ? std::optional(runs) : std::nullopt;
}

class CostModel {
public:
  CostModel(Operation* op, const Target& target)
      : target_(target), threads_(static_cast<double>(std::min(tile::threadsAround(op), kWarpgroup))) {}

  Cost of(Operation* op) {
    Cost cost;
    if (auto gemm = dyn_cast<tile::GemmOp>(op))
      return ofProduct(gemm);
    if (auto loop = dyn_cast<tile::ParallelOp>(op))
      return ofLoop(loop);
    if (isa<tile::CopyOp, tile::WaveReduceOp, tile::ScanOp>(op))
      return ofExchange(op);
    for (Region& region : op->getRegions())
      for (Operation& inner : region.getOps())
        cost.add(of(&inner), isa<scf::IfOp>(op)             ? shareOf(op)
                             : isa<LoopLikeOpInterface>(op) ? tripsOf(op)
                                                            : 1);
    if (op->getNumRegions() == 0)
      cost = ofScalar(op);
    if (auto load = dyn_cast<tile::LoadOp>(op))
      cost.latency = latencyOf(load);
    return cost;
  }

private:
  /// A branch around a product skips work, and is mostly taken.
  static double shareOf(Operation* branch) {
    return branch->walk([](tile::GemmOp) { return WalkResult::interrupt(); }).wasInterrupted() ? 1
                                                                                               : kBranchShare;
  }

  Cost instructions(double count) const {
    Cost cost;
    cost.load[Unit::Arithmetic] = count * threads_ / target_.rates.operations;
    return cost;
  }

  void move(Cost& cost, const Place& place, double elementsEach) const {
    const double bytes = elementsEach * threads_ * place.buffer.getType().getElementBits() / 8;
    if (place.space() == tile::Space::Shared)
      cost.load[Unit::Shared] += bytes / target_.rates.sharedBytes;
    else if (place.space() == tile::Space::Global)
      cost.load[Unit::Global] += bytes / target_.rates.globalBytes;
  }

  double latencyOf(tile::LoadOp load) const {
    const Place place(load.getBuffer());
    return place.tensor() ? target_.rates.globalLatency : place.isMemory() ? kSharedLatency : 0;
  }

  Cost ofProduct(tile::GemmOp gemm) const {
    const GemmTiling tiling = GemmTiling::of(gemm, target_);
    const Place a(gemm.getA());
    const auto groups = static_cast<double>(groupsAround(gemm));
    const auto m = static_cast<double>(gemm.getM()), n = static_cast<double>(gemm.getN());
    const double depth = static_cast<double>(gemm.getK() * a.elementBytes()) / (gemm.getMetadata() ? 2 : 1);
    // Each group reads its own rows of A, and its columns of B once for each step along M.
    const double rowsRead =
        (a.isMemory() ? m * static_cast<double>(tiling.columnGroups) : 0) +
        n * static_cast<double>(tiling.rowGroups * (gemm.getAsynchronous() ? tiling.rowSteps() : 1));
    Cost cost;
    cost.load[Unit::Shared] = rowsRead * depth / target_.rates.sharedBytes / groups;
    cost.load[Unit::Matrix] = m * n * depth / 2 / target_.rates.multiplyAdds / groups;
    const int64_t count =
        gemm.getK() / tiling.instruction->k * tiling.rowSteps() * (tiling.span() / tiling.width());
    cost.queued = std::min(kQueuedInstructions / static_cast<double>(count), 1.0);
    return cost;
  }

  Cost ofLoop(tile::ParallelOp loop) {
    const tile::Layout& layout = loop.getLayoutAttr().getValue();
    const Uniformity columns = Uniformity::onIteration(
        loop, loop.getBody()->getArguments().take_back(loop.getExtents().empty() ? 0 : 1));
    Cost cost;
    loop.getBody()->walk([&](Operation* op) {
      auto times = static_cast<double>(layout.registerCount());
      for (Operation* outer = op->getParentOp(); outer != loop; outer = outer->getParentOp())
        times *= isa<LoopLikeOpInterface>(outer) ? tripsOf(outer) : 1;
      Cost each = ofScalar(op);
      // Lanes that read one element share its bytes.
      if (auto load = dyn_cast<tile::LoadOp>(op); load && load.getIndices().size() < loop.getExtents().size())
        each.load[Unit::Shared] *= kRowShare;
      if (isa<tile::StoreOp, tile::AtomicOp>(op) && isInMatrixBlocks(layout))
        each.load[Unit::Global] *= kScatteredSlowdown;
      cost.add(each, columns.anyVaries(op->getOperands()) ? times : std::max(times * kRowShare, 1.0));
      if (auto load = dyn_cast<tile::LoadOp>(op))
        cost.latency = std::max(cost.latency, latencyOf(load));
      else if (auto store = dyn_cast<tile::StoreOp>(op);
               store && Place(store.getBuffer()).space() == tile::Space::Shared)
        cost.latency = std::max(cost.latency, kStoreLatency);
    });
    return cost;
  }

  /// Statements that move a fragment between lanes, or to shared memory, and TMA's copies.
  Cost ofExchange(Operation* op) const {
    const Place source(op->getOperand(0));
    if (source.space() != tile::Space::Fragment) {
      Cost cost{.latency = kBulkLatency};
      if (auto copy = dyn_cast<tile::CopyOp>(op); copy && copy.getCombine())
        cost.latency +=
            static_cast<double>(source.buffer.getType().getElementCount() * source.elementBytes()) /
            target_.rates.globalBytes;
      return cost;
    }
    const double elements =
        static_cast<double>(source.layout().registerCount() * source.buffer.getType().getElementCount()) /
        static_cast<double>(source.whole.getType().getElementCount());
    Cost cost = instructions(elements);
    move(cost, Place(op->getOperand(1)), elements);
    cost.latency = isa<tile::CopyOp>(op) ? kStoreLatency : 2 * kShuffleLatency;
    return cost;
  }

  Cost ofScalar(Operation* op) const {
    if (isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(op)) {
      const Place place(tile::accessesWithin(op).front().buffer);
      Cost cost = instructions(place.isMemory() ? 0.5 : 0);
      move(cost, place, 1);
      return cost;
    }
    // Subscripts fold into constants once the loops are unrolled, and a product fuses with its sum.
    if (op->getNumResults() != 1 || op->getNumOperands() == 0 || !op->getResult(0).getType().isIntOrFloat() ||
        (isa<arith::MulFOp>(op) && op->hasOneUse() && isa<arith::AddFOp, arith::SubFOp>(*op->user_begin())))
      return {};
    Cost cost = instructions(isa<arith::TruncFOp>(op) ? 0.5 : isPolynomial(op) ? kPolynomialInstructions : 1);
    if (isa<arith::DivFOp>(op) ||
        (isa<math::MathDialect>(op->getDialect()) && !isa<math::AbsFOp, math::AbsIOp, math::FmaOp>(op)))
      cost.load[Unit::Special] = threads_ / target_.rates.specialFunctions;
    return cost;
  }

  const Target& target_;
  double threads_;
};

} // namespace

void Cost::add(const Cost& other, double times) {
  for (auto [own, more] : llvm::zip_equal(load, other.load))
    own += more * times;
  latency += other.latency * times;
}

double Cost::duration() const {
  return std::max(*llvm::max_element(load), load[Unit::Arithmetic] * kAloneSlowdown) + latency;
}

int64_t groupsAround(Operation* op) { return llvm::divideCeilSigned(tile::threadsAround(op), kWarpgroup); }

double tripsOf(Operation* loop) {
  auto counted = dyn_cast<scf::ForOp>(loop);
  if (!counted || counted.getStep().getDefiningOp<tile::BlockCountOp>())
    return 1;
  const std::optional<APInt> trips = counted.getStaticTripCount();
  return trips ? static_cast<double>(trips->getSExtValue()) : kUnknownTrips;
}

// What all the blocks load several times mostly comes from the L2 cache, and is taken to where that is not
// known.
double cyclesToLoad(Value buffer, const Target& target) {
  const auto elements = static_cast<double>(Place(buffer).buffer.getType().getElementCount());
  double rate = target.rates.globalBytes;
  for (Operation* user : buffer.getUsers())
    for (Operation* op :
         isa<tile::SlotOp>(user) ? llvm::to_vector(user->getUsers()) : SmallVector<Operation*>{user})
      if (auto load = dyn_cast<tile::CopyOp>(op); load && Place(load.getSource()).tensor())
        if (const std::optional<double> loads = runsOf(load);
            loads && !ShapedType::isDynamicShape(Place(load.getSource()).whole.getType().getShape()))
          rate = std::clamp<double>(
              *loads * elements /
                  static_cast<double>(Place(load.getSource()).whole.getType().getElementCount()) *
                  target.rates.memoryBytes,
              target.rates.memoryBytes, target.rates.globalBytes);
  return elements * static_cast<double>(Place(buffer).elementBytes()) / rate;
}

Cost costOf(Operation* op, const Target& target) { return CostModel(op, target).of(op); }

} // namespace tlc
