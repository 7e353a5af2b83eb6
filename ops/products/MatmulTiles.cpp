// Lists the tiles that fit a machine, and picks a portfolio of them for each layer.
#include "ops/products/MatmulTiles.h"

#include "dialects/target/Target.h"
#include "ops/Operand.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <cmath>
#include <map>
#include <mutex>
#include <numeric>

namespace tlc::ops {
namespace {

constexpr int kInstructionRows = 64;
constexpr int kWarpgroup = 128;
/// Rows up to here are counted as a layer's tokens, which share a portfolio.
constexpr std::int64_t kMostTokens = 4096;
constexpr std::size_t kMostPrograms = 24; ///< Of a layer.
constexpr std::size_t kMostPortfolios = 1024;

bool usesWgmma(const Product& product, const Machine& machine) {
  return machine.hasAsyncProducts && product.bits < 32;
}

/// Of instructions with so many rows and columns. One group that has two rows of them beats two that take
/// turns.
int warpgroupsOf(int rows, int columns, bool promotes) {
  const bool fitsOne = rows == 2 * kInstructionRows && columns >= 48 && columns <= 176 && !promotes;
  return fitsOne ? 1 : rows == 4 * kInstructionRows ? 2 : rows / kInstructionRows;
}

bool fitsRegisters(int rows, int columns, bool promotes) {
  constexpr std::array kMostSums{0, 176, 176, 96}; // Of a thread, by the number of warpgroups.
  const int groups = warpgroupsOf(rows, columns, promotes);
  return rows * columns / (groups * kWarpgroup) * (promotes ? 2 : 1) <=
         kMostSums.at(groups) + (promotes && groups < 3 ? 16 : 0);
}

/// Whether shared memory holds several stages of the largest tiles, and their loads can keep up.
bool isRoomy(const Product& product, const Machine& machine) {
  return machine.sharedBytes >= 144 * 1024 && (product.bits == 16 || machine.hasBulkCopy);
}

/// The K of the deepest plain instruction for operands of so many bits, which is also the fastest.
int deepestStep(int bits, const Machine& machine) {
  int deepest = 0;
  for (const MatrixInstruction& row : findTarget(machine.target)->instructions)
    if (!row.isSparse && row.scaleBlock == 0 && bitsOf(row.operandTypes.front()) == bits)
      deepest = std::max(deepest, row.k);
  return deepest;
}

std::vector<Tile> plainTiles(const Product& product, const Machine& machine) {
  if (product.bits == 64)
    return {{64, 64}};
  std::vector<Tile> tiles = {{128, 128}, {64, 128}, {64, 64}};
  // Loads that pass through registers leave too few for the largest sums.
  if (isRoomy(product, machine) && !product.promotes && findTarget(machine.target)->hasAsyncCopy)
    tiles.push_back({128, 256});
  if (usesWgmma(product, machine))
    std::erase_if(tiles, [&](const Tile& tile) { return tile.rows % machine.instructionRows != 0; });
  return tiles;
}

/// The ways in which the blocks of a tile's size can work together.
void addClusters(Tile tile, const Product& product, std::vector<Tile>& tiles) {
  constexpr int kSwizzleRows = 8, kLargestInLargeCluster = 176 * 128;
  constexpr int kMostReceivedSums = 64 * 128; // They take shared memory from the stages.
  tiles.emplace_back(tile).startsLate = true;
  for (const int deep : {2, 3, 4})
    if (tile.rows * tile.columns * deep <= kMostReceivedSums)
      tiles.emplace_back(tile).deep = deep;
  for (const int down : {1, 2, 4})
    for (const int across : {1, 2, 4}) {
      tile.down = down, tile.across = across;
      // Each block fetches whole groups of rows of what it shares, and few tokens are not worth sharing.
      const bool canShare = (across == 1 || (tile.rows % (kSwizzleRows * across) == 0 && tile.rows >= 48)) &&
                            tile.columns % (kSwizzleRows * down) == 0;
      const int mostBlocks = product.batch == 1 && tile.rows * tile.columns <= kLargestInLargeCluster ? 8 : 2;
      if (canShare && tile.blocks() <= mostBlocks)
        tiles.push_back(tile);
    }
}

std::vector<Tile> allTiles(const Product& product, const Machine& machine) {
  // wgmma cannot transpose bytes, so their tiles pass through registers.
  if (!usesWgmma(product, machine) ||
      (product.bits == 8 && !(product.loadsRowsOfA && product.loadsRowsOfB))) {
    std::vector<Tile> tiles = plainTiles(product, machine);
    if (product.bits == 16 && product.loadsRowsOfA)
      tiles.insert(tiles.end(), {{16, 128}, {32, 128}});
    return tiles;
  }
  std::vector<Tile> tiles;
  const int step = machine.instructionRows;
  for (const bool swapped : {false, true})
    for (int rows = step; rows <= roundUp((swapped ? 4 : 3) * kInstructionRows, step); rows += step)
      for (int columns = swapped ? 8 : 32; columns <= 256;
           columns += swapped && (product.bits == 16 || columns < 16) ? 8 : 16) {
        // An operand whose rows run across K is loaded in halves of cache lines.
        const bool isFine = swapped ? product.loadsRowsOfA : product.loadsRowsOfB;
        // A swapped tile that could as well be unswapped stores more slowly.
        const bool isNew = !swapped || columns % step != 0;
        if ((isFine || columns % 32 == 0) && isNew && columns % machine.instructionColumns == 0 &&
            fitsRegisters(rows, columns, product.promotes))
          addClusters(swapped ? Tile{columns, rows, true} : Tile{rows, columns}, product, tiles);
      }
  return tiles;
}

std::vector<Estimate> estimatesOf(const Product& product, llvm::ArrayRef<Tile> tiles,
                                  const Machine& machine) {
  std::vector<Estimate> all;
  for (const Tile& tile : tiles)
    if (product.m > std::int64_t{tile.rows} * (tile.down - 1) &&
        product.n > std::int64_t{tile.columns} * (tile.across - 1))
      llvm::append_range(all, estimates(product, tile, stagingOf(product, tile, machine).depth,
                                        Splitting::Streamed, machine));
  return all;
}

/// What tells one of a layer's programs from another.
using ProgramKey = std::tuple<Tile, bool, bool>;

ProgramKey keyOf(const Estimate& estimate) {
  return {estimate.tile, estimate.division.splitsK(), estimate.division.whole > 0};
}

/// For token counts that are spread evenly in their logarithm, how much slower each program is than the best,
/// to a high power: one count that is much slower weighs more than several that are a little.
using Losses = std::vector<double>;
constexpr std::size_t kSamplesPerOctave = 12, kSamples = 9 * kSamplesPerOctave + 1; // Down to 8 tokens.
constexpr double kCannot = 1e6;

std::map<ProgramKey, Losses> lossesOf(Product layer, const Machine& machine) {
  constexpr double kPower = 12;
  const std::vector<Tile> tiles = allTiles(layer, machine);
  std::map<ProgramKey, Losses> losses;
  for (std::size_t sample = 0; sample < kSamples; ++sample) {
    layer.m = std::llround(kMostTokens / std::exp2(static_cast<double>(sample) / kSamplesPerOctave));
    const std::vector<Estimate> all = estimatesOf(layer, tiles, machine);
    const double least = std::ranges::min(all, {}, &Estimate::cycles).cycles;
    for (const Estimate& one : all) {
      double& loss = losses.try_emplace(keyOf(one), kSamples, kCannot).first->second[sample];
      loss = std::min(loss, std::pow(one.cycles / least, kPower));
    }
  }
  return losses;
}

/// Gives each place in turn the program that best complements the others. The first can run all counts.
std::vector<ProgramKey> selectPortfolio(const Product& layer, const Machine& machine) {
  constexpr int kRounds = 3;
  constexpr double kLeastGain = 0.01;
  const std::map<ProgramKey, Losses> losses = lossesOf(layer, machine);
  // Two programs may go to copy rows that are not aligned.
  const bool isAligned =
      std::gcd(layer.n, layer.k) * std::min(layer.bits, layer.resultBits) % (8 * Operand::kAlignment) == 0;
  std::vector<std::optional<ProgramKey>> places(kMostPrograms - (isAligned ? 0 : 2));
  for (std::size_t turn = 0; turn < kRounds * places.size(); ++turn) {
    std::optional<ProgramKey>& place = places[turn % places.size()];
    place.reset();
    Losses reached(kSamples, 2 * kCannot);
    for (const std::optional<ProgramKey>& other : places)
      if (other)
        for (auto [before, after] : llvm::zip(reached, losses.at(*other)))
          before = std::min(before, after);
    double most = &place == places.data() ? -1 : kLeastGain;
    for (const auto& [key, own] : losses) {
      const auto& [tile, splits, keepsWhole] = key;
      if (&place == places.data() && (splits || tile.blocks() > 1))
        continue;
      double gain = 0;
      for (const auto [before, after] : llvm::zip(reached, own))
        gain += std::max(before - after, 0.0);
      if (gain > most)
        most = gain, place = key;
    }
  }
  std::vector<ProgramKey> portfolio;
  for (const std::optional<ProgramKey>& place : places)
    if (place)
      portfolio.push_back(*place);
  return portfolio;
}

std::vector<ProgramKey> portfolioOf(Product layer, const Machine& machine) {
  static std::map<std::tuple<Product, std::string, int, bool>, std::vector<ProgramKey>> portfolios;
  static std::mutex mutex;
  layer.m = 0;
  const std::scoped_lock lock(mutex);
  if (portfolios.size() >= kMostPortfolios)
    portfolios.clear();
  std::vector<ProgramKey>& portfolio =
      portfolios[{layer, machine.target, machine.processors, machine.hasAsyncProducts}];
  if (portfolio.empty())
    portfolio = selectPortfolio(layer, machine);
  return portfolio;
}

} // namespace

Staging stagingOf(const Product& product, const Tile& tile, const Machine& machine) {
  const int perimeter = tile.rows + tile.columns;
  if (!usesWgmma(product, machine)) {
    // With steps of 64 bytes, several stages fit in the smallest shared memory.
    const int bytes = isRoomy(product, machine) ? 128 : 64;
    return {.depth = std::max({bytes * 8 / product.bits, 16, deepestStep(product.bits, machine)}),
            .stages = std::min(4, 192 * 1024 / (perimeter * bytes)),
            .threads = std::max(2 * tile.rows, kWarpgroup)};
  }
  // Small tiles need long steps to hide each wait. The compiler drops the stages that do not fit.
  const int bytes = perimeter <= 88 ? 512 : perimeter <= 176 ? 256 : 128;
  const auto [rows, columns] = tile.ofInstructions();
  return {.depth = bytes * 8 / product.bits,
          .stages = stagesOf(tile, bytes, machine),
          .threads = kWarpgroup * std::max(warpgroupsOf(rows, columns, product.promotes), 1)};
}

Estimate chooseTile(const Product& product, const Machine& machine) {
  if (product.batch > 1 || !product.loadsRowsOfA || product.m > kMostTokens)
    return std::ranges::min(estimatesOf(product, allTiles(product, machine), machine), {}, &Estimate::cycles);
  const std::vector<ProgramKey> portfolio = portfolioOf(product, machine);
  std::vector<Estimate> all = estimatesOf(
      product, llvm::map_to_vector(portfolio, [](const auto& key) { return std::get<Tile>(key); }), machine);
  std::erase_if(all, [&](const Estimate& one) { return !llvm::is_contained(portfolio, keyOf(one)); });
  return std::ranges::min(all, {}, &Estimate::cycles);
}

Estimate choosePlainTile(const Product& product, const Machine& machine) {
  return std::ranges::min(estimatesOf(product, plainTiles(product, machine), machine), {}, &Estimate::cycles);
}

} // namespace tlc::ops
