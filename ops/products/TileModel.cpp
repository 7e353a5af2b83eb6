// Times are in cycles of one multiprocessor. The rates are the target's; the costs below were fitted on an
// H100.
#include "ops/products/TileModel.h"

#include "ops/Operand.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tlc::ops {
namespace {

constexpr double kLaunchCycles = 3050, kLateStartCycles = 860;
/// A kernel that needs at most half of the multiprocessors sets itself up beside one like it.
constexpr double kHiddenSetUpCycles = 400;
constexpr double kClusterCycles = 170;
constexpr double kClusterSumCycles = 0.07; ///< For each byte that a block receives.
constexpr double kSecondKernelCycles = 3450;
/// Products read shared memory too, so loads fill it at this part of its rate.
constexpr double kFillingShare = 0.7;
/// What a load costs the cache, beside its usual rate: if it is a block's own, and if a cluster's two or four
/// share it.
constexpr double kOwnLoad = 1.5, kLoadOfTwo = 1.05, kLoadOfFour = 0.38;
/// So many multiprocessors lie so near each other that their requests for one line are merged.
constexpr double kNeighbours = 8;
/// The same on average, where it is not known which blocks are neighbours.
constexpr double kUsualLoad = 0.88, kUsualSplitLoad = 1.05;
/// Blocks that are placed in their order have more neighbours with their part of B, and fewer with that of A.
constexpr double kOrderedLoadOfA = 1.37, kOrderedLoadOfB = 0.43;
/// A round that fills this much of the machine gains nothing by starting late.
constexpr double kOrderedAnyway = 0.94;
constexpr double kPanelRows = 16; ///< As in kernels/stream_k.py.
/// TMA asks for one cache line at a time. That limits it only where a row of a box straddles two.
constexpr double kRequestCycles = 2;
constexpr int kLineBytes = 128;
/// Reading an instruction's first operand costs as much as this many more columns.
constexpr double kOperandColumns = 9;
/// A step whose operand is decoded first has a gap that no other work fills.
constexpr double kDecodedStepCycles = 100;
constexpr double kStoredBytesPerCycle = 40;
/// Rows that are not whole cache lines take this much longer to store.
constexpr double kNarrowStores = 1.7;
/// Parts are written and then read, and a result's bytes cost as much as this many of an operand's.
constexpr double kPartTraffic = 1.7, kResultTraffic = 1.7;
/// Asynchronous products hold two stages, so with three the loads are only one ahead.
constexpr double kThreeStages = 1.09;
/// A long run is limited by power, so the multiprocessors that its last round leaves idle speed up the
/// others.
constexpr double kIdleRegained = 0.3, kPowerLimitedCycles = 100000;
constexpr std::int64_t kShortestPart = 256; ///< Along K.
/// A large cluster lies within one group of multiprocessors, and each of the 8 groups may have 2 left over.
constexpr int kStrandedProcessors = 16;

/// Counting those of a cluster as one.
std::int64_t countOf(const Product& product, const Tile& tile) {
  return product.batch * ceilDiv(product.m, std::int64_t{tile.rows} * tile.down) *
         ceilDiv(product.n, std::int64_t{tile.columns} * tile.across);
}

/// That run at once.
std::int64_t clustersOf(const Tile& tile, const Machine& machine) {
  return std::max((machine.processors - (tile.blocks() > 2 ? kStrandedProcessors : 0)) / tile.blocks(), 1);
}

class Model {
public:
  Model(const Product& product, const Tile& tile, int depth, const Machine& machine)
      : product_(product), tile_(tile), machine_(machine), depth_(depth) {}

  Estimate estimate(const Division& division) const {
    const std::int64_t clusters = clustersOf(tile_, machine_),
                       steps = ceilDiv(ceilDiv(product_.k, depth_), tile_.deep);
    const double step = stepCycles(division);
    const double sums = static_cast<double>(std::min<std::int64_t>(tile_.rows, product_.m)) * tile_.columns;
    const bool isNarrow = !tile_.swapped && tile_.columns * product_.resultBits % 1024 != 0;
    const double store =
        sums * product_.resultBits / 8 / kStoredBytesPerCycle * (isNarrow ? kNarrowStores : 1);
    const double bandwidth = machine_.rates.memoryBytes * machine_.processors;
    const double whole = static_cast<double>(steps) * step + store;
    const auto rounds = static_cast<double>(ceilDiv(division.whole, clusters));
    const double idle = rounds - static_cast<double>(division.whole) / static_cast<double>(clusters);
    double working =
        (rounds - idle * kIdleRegained * std::min(rounds * whole / kPowerLimitedCycles, 1.0)) * whole;
    double adding = tile_.deep > 1 ? kClusterSumCycles * tile_.deep * tile_.rows * tile_.columns * 4 : 0;
    if (division.splitsK()) {
      const bool isEven = division.span % division.share == 0;
      const std::int64_t cut = countOf(product_, tile_) - division.whole;
      const std::int64_t parts = ceilDiv(cut * division.span, division.share) + (isEven ? 0 : cut);
      working +=
          static_cast<double>(division.share) * step + (isEven ? 1 : 2) * sums * 4 / kStoredBytesPerCycle;
      adding = kSecondKernelCycles +
               kPartTraffic * static_cast<double>(parts * tile_.blocks()) * sums * 4 / bandwidth;
    }
    double fixed = kLaunchCycles + (tile_.blocks() > 1 ? kClusterCycles : 0);
    if (tile_.startsLate)
      fixed += kLateStartCycles;
    else if (machine_.hasAsyncProducts && 2 * division.workers * tile_.blocks() <= machine_.processors)
      fixed -= kHiddenSetUpCycles;
    return {tile_, division, sideBySide({working, traffic() / bandwidth}) + adding + fixed};
  }

private:
  /// What a byte of A, and one of B, costs the cache that all the running blocks share.
  std::pair<double, double> loadCosts(const Division& division) const {
    const auto running = static_cast<double>(std::min(division.workers, clustersOf(tile_, machine_)));
    const double busy = running * tile_.blocks() / machine_.processors;
    if (!product_.runsInPanels) {
      const double usual = busy * (division.whole == 0 ? kUsualSplitLoad : kUsualLoad);
      return {usual, usual};
    }
    const auto count = [](std::int64_t extent, std::int64_t size) {
      return static_cast<double>(std::max<std::int64_t>(ceilDiv(extent, size), 1));
    };
    const double rows = count(product_.m, std::int64_t{tile_.rows} * tile_.down),
                 columns = count(product_.n, std::int64_t{tile_.columns} * tile_.across);
    // The running clusters cover a box of tiles in each of some items of the batch, or parts of the sum.
    const double panel = std::min(rows, kPanelRows / tile_.down);
    const double boxes = std::max(running / (rows * columns), 1.0) * tile_.deep;
    const double others = std::max(kNeighbours * busy / tile_.blocks() - 1, 0.0);
    const auto cost = [&](int sharers, double extentOfBox) {
      const double alone = sharers == 1 ? kOwnLoad : sharers == 2 ? kLoadOfTwo : kLoadOfFour;
      return busy * alone / (1 + others / (boxes * extentOfBox));
    };
    const bool isOrdered = tile_.startsLate && rows > 1 && busy < kOrderedAnyway;
    return {cost(tile_.across, std::clamp(running / columns, panel, rows)) *
                (isOrdered ? kOrderedLoadOfA : 1),
            cost(tile_.down, std::clamp(running / panel, 1.0, columns)) * (isOrdered ? kOrderedLoadOfB : 1)};
  }

  double stepCycles(const Division& division) const {
    const Rates& rates = machine_.rates;
    const double bytes = depth_ * product_.bits / 8.0, bytesOfB = depth_ * bitsOfB() / 8.0;
    const double stage = tile_.rows * bytes + tile_.columns * bytesOfB;
    const double multiplyAdds = product_.bits <= 16 ? rates.multiplyAdds * 16.0 / product_.bits
                                                    : rates.operations * 32.0 / product_.bits;
    const auto [costOfA, costOfB] = loadCosts(division);
    const double fromCache = tile_.rows * bytes * costOfA + tile_.columns * bytesOfB * costOfB;
    // An operand whose rows run across K comes in half lines, unless the tile spans whole ones.
    const auto straddling = [&](bool loadsRows, int extent, double ofRows) {
      return loadsRows || !machine_.hasBulkCopy || extent * product_.bits % (8 * kLineBytes) == 0 ? ofRows
                                                                                                  : 1;
    };
    const double straddlingA = straddling(product_.loadsRowsOfA, tile_.rows, product_.straddlingA),
                 straddlingB = straddling(product_.loadsRowsOfB, tile_.columns, product_.straddlingB);
    const double lines = (tile_.rows * bytes * (1 + straddlingA) / tile_.across +
                          tile_.columns * bytesOfB * (1 + straddlingB) / tile_.down) /
                         kLineBytes;
    const double requests = straddlingA + straddlingB > 0 ? lines * kRequestCycles : 0;
    const auto [rows, columns] = tile_.ofInstructions();
    const int stages = stagesOf(tile_, static_cast<int>(stage) / (rows + columns), machine_);
    const double cycles = sideBySide({rows * (columns + kOperandColumns) * depth_ / multiplyAdds,
                                      std::max(stage / (kFillingShare * rates.sharedBytes), requests),
                                      fromCache / rates.globalBytes, 2.0 * rates.globalLatency / (stages - 1),
                                      product_.decoding * rows * depth_ / rates.operations});
    if (product_.codeBits > 0)
      return cycles + kDecodedStepCycles;
    return cycles * (machine_.hasAsyncProducts && product_.bits < 32 && stages <= 3 ? kThreeStages : 1);
  }

  int bitsOfB() const { return product_.codeBits > 0 ? product_.codeBits : product_.bits; }

  double traffic() const {
    const auto [batch, m, n, k] = std::array{product_.batch, product_.m, product_.n, product_.k};
    const double operands =
        product_.bytes > 0
            ? static_cast<double>(product_.bytes)
            : static_cast<double>(batch * (m * product_.bits + n * bitsOfB())) * static_cast<double>(k) / 8;
    return operands + kResultTraffic * static_cast<double>(batch * m * n) * product_.resultBits / 8;
  }

  const Product& product_;
  const Tile& tile_;
  const Machine& machine_;
  int depth_;
};

} // namespace

double sideBySide(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times)
    sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

int stagesOf(const Tile& tile, int stepBytes, const Machine& machine) {
  constexpr int kMostStages = 12;
  const auto [rows, columns] = tile.ofInstructions();
  const int staged = (columns > 64 ? 2 : 1) * kLineBytes * rows; // The result leaves in pieces.
  return std::clamp((machine.sharedBytes - staged) / std::max((rows + columns) * stepBytes, 1), 2,
                    kMostStages);
}

Division divideEvenly(const Product& product, const Tile& tile, int depth, std::int64_t parts) {
  const std::int64_t tiles = countOf(product, tile), steps = ceilDiv(product.k, depth);
  if (parts == 1 || steps == 0)
    return {.workers = tiles, .whole = tiles};
  const std::int64_t share = ceilDiv(steps, parts), span = roundUp(steps, share);
  return {.workers = tiles * (span / share), .share = share, .span = span};
}

std::vector<Estimate> estimates(const Product& product, const Tile& tile, int depth, Splitting splitting,
                                const Machine& machine) {
  const Model model(product, tile, depth, machine);
  const std::int64_t tiles = countOf(product, tile), steps = ceilDiv(product.k, depth),
                     clusters = clustersOf(tile, machine);
  if (tile.deep > 1 ? tiles > clusters || product.k < tile.deep * kShortestPart
                    : tile.blocks() > 2 && tiles > clusters)
    return {};
  std::vector<Estimate> all = {model.estimate({.workers = tiles, .whole = tiles})};
  // Only the tiles that would leave a round unfilled are cut: in equal parts, or else in equal shares.
  const std::int64_t cut = tiles % clusters;
  if (splitting == Splitting::None || tile.deep > 1 || tile.startsLate || cut == 0 || steps == 0 ||
      (splitting == Splitting::Even && cut != tiles))
    return all;
  const auto cutInto = [&](std::int64_t share, std::int64_t span) {
    if (share * depth >= kShortestPart && share < steps)
      all.push_back(
          model.estimate({cut == tiles ? ceilDiv(cut * span, share) : clusters, tiles - cut, share, span}));
  };
  for (std::int64_t parts = std::min(clusters / cut, product.k / kShortestPart); parts > 1;
       parts = parts * 2 / 3)
    cutInto(ceilDiv(steps, parts), roundUp(steps, ceilDiv(steps, parts)));
  if (splitting == Splitting::Streamed)
    cutInto(ceilDiv(cut * steps, clusters), steps);
  return all;
}

Estimate estimate(const Product& product, const Tile& tile, int depth, Splitting splitting,
                  const Machine& machine) {
  const std::vector<Estimate> all = estimates(product, tile, depth, splitting, machine);
  return all.empty()
             ? Estimate{tile, divideEvenly(product, tile, depth, 1), std::numeric_limits<double>::infinity()}
             : std::ranges::min(all, {}, &Estimate::cycles);
}

} // namespace tlc::ops
