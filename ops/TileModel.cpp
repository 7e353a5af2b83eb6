// Times are in cycles of one multiprocessor. The rates are the target's, and the fixed costs an H100's.
#include "ops/TileModel.h"

#include "ops/Operand.h"

#include <algorithm>
#include <cmath>

namespace tlc::ops {
namespace {

constexpr double kTileCycles = 3500;
constexpr double kClusterCycles = 1200;
constexpr double kKernelCycles = 5100;
constexpr std::int64_t kShortestPart = 256; ///< Along K.

/// The longest, and more the nearer the other comes to it.
double sideBySide(double first, double second) {
  return std::sqrt(std::sqrt(std::pow(first, 4) + std::pow(second, 4)));
}

std::int64_t countOf(const Product& product, const Tile& tile) {
  return product.batch * ceilDiv(product.m, tile.rows * tile.down) *
         ceilDiv(product.n, tile.columns * tile.across);
}

std::int64_t clustersOf(const Tile& tile, const Machine& machine) {
  return std::max(machine.processors / (tile.down * tile.across), 1);
}

double stepCycles(const Product& product, const Tile& tile, int depth, const Machine& machine) {
  const double bytes = depth * product.bits / 8.0;
  const double matrix = tile.rows * tile.columns * bytes / 2 / machine.rates.multiplyAdds;
  const double shared = (tile.rows / 64.0 * (64 + tile.columns) + tile.rows + tile.columns) * bytes / 110;
  const double loading = (1.0 * tile.rows / tile.across + 1.0 * tile.columns / tile.down) * bytes *
                         (product.straddlesLines ? 2 : 1) / machine.rates.globalBytes;
  return sideBySide(sideBySide(matrix, shared), loading);
}

double cyclesOf(const Product& product, const Tile& tile, int depth, const Division& division,
                const Machine& machine) {
  const double step = stepCycles(product, tile, depth, machine), sums = tile.rows * tile.columns;
  const std::int64_t clusters = clustersOf(tile, machine), cut = countOf(product, tile) - division.whole;
  double working = static_cast<double>(ceilDiv(division.whole, clusters)) *
                   (static_cast<double>(ceilDiv(product.k, depth)) * step + sums * 2 / 14 + kTileCycles);
  const double bandwidth = machine.rates.memoryBytes * machine.processors;
  double adding = 0;
  if (division.splitsK()) {
    const int pieces = division.span % division.share == 0 ? 1 : 2;
    const std::int64_t sharers = ceilDiv(cut * division.span, division.share);
    working += static_cast<double>(ceilDiv(sharers, clusters)) *
               (static_cast<double>(division.share) * step + pieces * (sums * 4 / 14 + kTileCycles));
    adding = kKernelCycles +
             4 * sums * static_cast<double>(sharers * pieces * tile.down * tile.across) / bandwidth;
  }
  const double reading = static_cast<double>(product.batch * (product.m + product.n)) *
                         static_cast<double>(product.k) * product.bits / 8 / bandwidth;
  return sideBySide(working, reading) + adding + (tile.down * tile.across > 1 ? kClusterCycles : 0);
}

} // namespace

std::vector<Tile> tilesFor(const Product& product, const Machine& machine) {
  if (product.bits == 64)
    return {{64, 64}};
  std::vector<Tile> tiles = {{128, 128}, {64, 128}, {64, 64}};
  if (!machine.hasAsyncProducts || product.bits == 32) {
    if (machine.sharedBytes >= 144 * 1024 && product.bits == 16 && !product.promotes)
      tiles.push_back({128, 256});
    return tiles;
  }
  tiles.insert(tiles.end(), {{128, 192}, {64, 192}, {128, 64}});
  if (!product.promotes)
    tiles.insert(tiles.end(), {{128, 256}, {192, 128}, {192, 96}, {64, 256}});
  for (const Tile tile : std::vector(tiles))
    if (product.m > tile.rows)
      tiles.push_back({.rows = tile.rows, .columns = tile.columns, .down = 2});
  return tiles;
}

Staging stagingOf(const Product& product, const Tile& tile, const Machine& machine) {
  // With 64 bytes, several stages fit in the smallest shared memory. Small tiles need long steps to hide each
  // wait.
  int bytes = 64, stages = 4;
  if (machine.hasAsyncProducts && product.bits < 32) {
    bytes = tile.rows + tile.columns <= 192 ? 256 : 128;
    stages = bytes == 256 ? 4 : 6;
  } else if (machine.sharedBytes >= 144 * 1024 && product.bits == 16) {
    bytes = 128;
  }
  return {.depth = std::max(bytes * 8 / product.bits, 16),
          .stages = std::min(stages, 192 * 1024 / ((tile.rows + tile.columns) * bytes)),
          .threads = 2 * (tile.swapped ? tile.columns : tile.rows)};
}

Division divideEvenly(const Product& product, const Tile& tile, int depth, std::int64_t parts,
                      const Machine& /*machine*/) {
  const std::int64_t tiles = countOf(product, tile), steps = ceilDiv(product.k, depth);
  if (parts == 1 || steps == 0)
    return {.workers = tiles, .whole = tiles};
  const std::int64_t share = ceilDiv(steps, parts), span = roundUp(steps, share);
  return {.workers = tiles * (span / share), .share = share, .span = span};
}

Estimate estimate(const Product& product, const Tile& tile, int depth, Splitting splitting,
                  const Machine& machine) {
  const auto timed = [&](const Division& division) {
    return Estimate{tile, division, cyclesOf(product, tile, depth, division, machine)};
  };
  Estimate best = timed(divideEvenly(product, tile, depth, 1, machine));
  const auto consider = [&](const Division& division) {
    if (division.share * depth >= kShortestPart)
      best = std::ranges::min(best, timed(division), {}, &Estimate::cycles);
  };
  const std::int64_t tiles = countOf(product, tile), clusters = clustersOf(tile, machine);
  const std::int64_t steps = ceilDiv(product.k, depth), cut = tiles % clusters;
  if (splitting == Splitting::None || cut == 0 || steps == 0 ||
      (splitting == Splitting::Even && cut != tiles))
    return best;
  // Only the tiles that would leave a round unfilled are cut: in equal parts, or else in equal shares.
  const auto cutInto = [&](std::int64_t share, std::int64_t span) {
    consider({cut == tiles ? ceilDiv(cut * span, share) : clusters, tiles - cut, share, span});
  };
  for (std::int64_t parts = clusters / cut; parts > 1; parts = parts * 2 / 3)
    cutInto(ceilDiv(steps, parts), roundUp(steps, ceilDiv(steps, parts)));
  if (splitting == Splitting::Streamed)
    cutInto(ceilDiv(cut * steps, clusters), steps);
  return best;
}

} // namespace tlc::ops
