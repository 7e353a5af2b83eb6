// Describes a grouped product to the model as a batch, and tries a few tiles on it.
#include "ops/products/GroupedTiles.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace tlc::ops {
namespace {

using Kind = GroupedProduct::Kind;

/// The tables hold 32-bit numbers, to which a kernel adds a tile's height or the count of workers.
constexpr std::int64_t kMostRows = std::int64_t{1} << 30;

/// A gated product's tiles are given with the columns of both its weights.
std::vector<Tile> candidates(const GroupedProduct& product, const Machine& machine) {
  const bool isScaled = product.kind == Kind::Scaled, isGradient = product.kind == Kind::WeightGradient;
  if (!machine.hasAsyncProducts || product.bits == 32) {
    std::vector<Tile> tiles = {{64, 64}};
    if (product.bits == 16)
      tiles.insert(tiles.end(), {{128, 128}, {isGradient ? 64 : 16, 128}});
    return tiles;
  }
  // Scaling needs registers for further sums. Blocks cannot share a gather, and pairs of a plain product's
  // wide tiles were measured to lose 1% on an H100.
  std::vector<Tile> tiles = {
      {.rows = 128, .columns = isScaled ? 128 : 256, .across = isScaled || isGradient ? 2 : 1},
      {128, 128},
      {64, 128}};
  std::erase_if(tiles, [&](const Tile& tile) { return tile.rows % machine.instructionRows != 0; });
  if (!isGradient)
    tiles.insert(tiles.end(), {{32, 128, true}, {16, 128, true}});
  return tiles;
}

/// Each item of the batch is one row of tiles.
Product asBatch(const GroupedProduct& product, const Tile& tile) {
  const std::int64_t groups = std::max<std::int64_t>(product.groups, 1),
                     used = std::min(groups, product.rows);
  if (product.kind == Kind::WeightGradient)
    return {.batch = groups,
            .m = product.k,
            .n = product.n,
            .k = ceilDiv(product.rows, groups),
            .bits = product.bits};
  const std::int64_t n = product.kind == Kind::Gated ? 2 * product.n : product.n;
  // On average, half of a group's last tile is empty.
  const std::int64_t batch = std::max(used, ceilDiv(product.rows, tile.rows) + used / 2);
  return {.batch = batch,
          .m = ceilDiv(product.rows, batch),
          .n = n,
          .k = product.k,
          .bits = product.bits,
          .promotes = product.kind == Kind::Scaled,
          .bytes = productOf(std::array{product.rows + used * n, product.k}) * product.bits / 8};
}

Staging stagingFor(const GroupedProduct& product, const Tile& tile, const Machine& machine) {
  Staging staging = stagingOf(asBatch(product, tile), tile, machine);
  if (product.kind == Kind::Scaled) {
    // The scales need room too. A dense product's operands are mostly in the cache, and on an H100 its full
    // tiles lose up to 8% with more than four stages.
    const int mostStages = product.groups == 1 && tile.rows >= 128 ? 4 : 8;
    // With wmma, and on Turing, which loads through registers, the operands of a whole block of scales would
    // not fit in them.
    const bool isCramped = machine.waveSize == 32 && machine.sharedBytes <= 64 * 1024;
    staging.depth = isCramped ? kScaleBlock / 4 : kScaleBlock;
    staging.stages =
        machine.hasAsyncProducts ? std::min(stagesOf(tile, kScaleBlock, machine), mostStages) : 2;
  }
  if (product.kind == Kind::Gated && tile.swapped) // Each weight has the rows of just one instruction.
    staging.threads = 128;
  return staging;
}

} // namespace

Defines GroupedTiling::added(Defines defines) const {
  defines.insert({{"block_M", tile.rows},
                  {"block_N", tile.columns},
                  {"block_K", staging.depth},
                  {"stages", staging.stages},
                  {"threads", staging.threads},
                  {"across", tile.across},
                  {"swapped", tile.swapped}});
  return defines;
}

GroupedTiling chooseTiling(const GroupedProduct& product, const Arguments& in, const Machine& machine) {
  const auto all = llvm::map_to_vector(candidates(product, machine), [&](const Tile& tile) {
    return estimate(asBatch(product, tile), tile, stagingFor(product, tile, machine).depth, Splitting::None,
                    machine);
  });
  Tile tile = std::ranges::min(all, {}, &Estimate::cycles).tile;
  const Staging staging = stagingFor(product, tile, machine);
  if (product.kind == Kind::Gated)
    tile.columns /= 2;
  return tilingWith(product, tile, staging, in, machine);
}

GroupedTiling tilingWith(const GroupedProduct& product, Tile tile, Staging staging, const Arguments& in,
                         const Machine& machine) {
  const auto given = [&](std::string_view name, int otherwise) {
    return static_cast<int>(in.integer(name).value_or(otherwise));
  };
  if (in.has("block_M") || in.has("block_N")) {
    tile = {given("block_M", 128), given("block_N", 128)};
    staging.threads = std::int64_t{tile.rows} * tile.columns >= 128 * 128 ? 256 : 128;
  }
  tile.across = in.flag("paired", tile.across > 1) ? 2 : 1;
  staging = {given("block_K", staging.depth), given("stages", staging.stages),
             given("threads", staging.threads)};

  const std::int64_t rowTiles =
      product.kind == Kind::WeightGradient
          ? product.groups * ceilDiv(product.k, tile.rows)
          : ceilDiv(product.rows, tile.rows) +
                std::max<std::int64_t>(std::min(product.groups, product.rows) - 1, 0);
  const std::int64_t tiles =
      productOf(std::array{rowTiles, ceilDiv(product.n, std::int64_t{tile.columns} * tile.across)});
  if (std::max(tiles, product.rows + tile.rows) > kMostRows)
    refuse("{} has {} rows and up to {} tiles, but takes at most {} of each", in.operation(), product.rows,
           tiles, kMostRows);
  // A producer loads the next tile while this one ends. Without one, it is better to have many short blocks.
  const bool staysResident = machine.hasAsyncProducts && product.bits < 32;
  const std::int64_t workers =
      staysResident ? std::min<std::int64_t>(tiles, std::max(machine.processors / tile.across, 1)) : tiles;
  return {tile, staging, rowTiles, in.integer("workers").value_or(workers)};
}

std::vector<Override> groupedOverrides() {
  return productOverrides({{"paired", Override::Kind::Flag}, {"workers"}});
}

} // namespace tlc::ops
