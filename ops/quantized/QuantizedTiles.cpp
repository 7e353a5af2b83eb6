// A tile's rows are tokens, and its columns the weights' rows, of which a warpgroup decodes 64.
#include "ops/quantized/QuantizedTiles.h"

#include "llvm/ADT/STLExtras.h"

#include <numeric>

namespace tlc::ops {
namespace {

constexpr int kTokenClasses[] = {8, 16, 32, 48, 64, 96, 128};
constexpr int kNarrow = 64, kWide = 128;

void applyOverrides(const Arguments& in, const Product& product, const Machine& machine, PackedPlan& plan) {
  const auto given = [&](std::string_view name, int own) {
    return static_cast<int>(in.integer(name).value_or(own));
  };
  plan.tile = {given("block_M", plan.tile.rows), given("block_N", plan.tile.columns), true};
  plan.depth = given("block_K", in.has("depth") ? std::lcm(plan.depth, given("depth", 1)) : plan.depth);
  plan.piece = given("depth", std::gcd(plan.piece, plan.depth));
  plan.stages = given("stages", plan.stages);
  plan.division = in.has("splits")
                      ? divideEvenly(product, plan.tile, plan.depth, *in.integer("splits"))
                      : estimate(product, plan.tile, plan.depth, Splitting::Even, machine).division;
}

} // namespace

std::vector<Override> packedOverrides(std::initializer_list<Override> others) {
  std::vector<Override> overrides =
      productOverrides({{"depth"}, {"splits"}, {"by_words", Override::Kind::Flag}});
  overrides.insert(overrides.end(), others);
  return overrides;
}

bool overridesTiles(const Arguments& in) {
  return llvm::any_of(productOverrides({{"depth"}, {"splits"}}),
                      [&](const Override& one) { return in.has(one.name); });
}

std::int64_t classOfTokens(std::int64_t tokens) {
  return tokens > kSomeTokens ? tokens : *llvm::lower_bound(kTokenClasses, tokens);
}

std::vector<Tile> packedTiles(const Product& product, const Machine& machine) {
  const auto tokens = static_cast<int>(std::min(product.m, kSomeTokens));
  std::vector<Tile> tiles;
  if (!machine.hasAsyncProducts) {
    tiles = tokens <= kFewTokens ? std::vector<Tile>{{tokens, kNarrow}}
                                 : std::vector<Tile>{{64, kNarrow}, {128, kWide}};
  } else if (product.m <= kSomeTokens) {
    const int rows = product.bits == 8 ? std::max(tokens, 16) : tokens;
    tiles = {{rows, kNarrow}, {rows, kWide}};
    for (const int fewer : {32, 64})
      if (fewer < rows)
        tiles.push_back({fewer, kNarrow});
  } else {
    if (machine.instructionRows <= kNarrow)
      tiles = {{64, kNarrow}, {128, kNarrow}};
    for (int rows = 128; rows <= 256; rows += 32)
      tiles.push_back({.rows = rows, .columns = kWide, .across = rows > 128 && product.n > kWide ? 2 : 1});
  }
  for (Tile& tile : tiles)
    tile.swapped = true;
  return tiles;
}

/// Warpgroups wait for each step and for each piece, so both are as long as shared memory and registers
/// allow.
PackedPlan stagedPlan(const Product& product, const Tile& tile, const Machine& machine) {
  const int line = 128 * 8 / product.bits; // The elements of a token in a cache line.
  if (!machine.hasAsyncProducts)
    return {.tile = tile, .depth = tile.rows <= kFewTokens ? 2 * line : line, .piece = line, .stages = 4};
  const bool streamsBytes = product.bits == 8 && tile.rows <= kFewTokens && tile.columns == kWide;
  const int depth = streamsBytes ? 8 * line : tile.rows <= 64 ? 4 * line : tile.rows <= 128 ? 2 * line : 128;
  return {.tile = tile, .depth = depth, .piece = 128, .stages = tile.rows <= 64 || tile.rows > 128 ? 4 : 5};
}

void cutByWarps(const Product& product, const Machine& machine, PackedPlan& plan) {
  constexpr int kWarpRows = 16, kMostRows = 128;
  if (!machine.hasAsyncProducts || product.m > 16 || product.n < kMostRows * machine.processors)
    return;
  const auto rows = static_cast<int>(roundUp(ceilDiv(product.n, 2 * machine.processors), kWarpRows));
  plan = {.tile = {static_cast<int>(product.m), std::min(rows, kMostRows), true},
          .depth = plan.piece == 128 ? 512 : 256,
          .piece = plan.piece,
          .stages = 2,
          .family = "mma"};
}

PackedPlan choosePackedPlan(const Product& product, llvm::ArrayRef<Tile> tiles, const Machine& machine) {
  std::vector<PackedPlan> plans;
  for (const Tile& tile : tiles) {
    PackedPlan plan = stagedPlan(product, tile, machine);
    const int deepest = machine.hasClusters && product.m <= kSomeTokens ? 4 : 1;
    for (; plan.tile.deep <= deepest; plan.tile.deep *= 2)
      for (const Estimate& one : estimates(product, plan.tile, plan.depth, Splitting::Streamed, machine)) {
        plan.division = one.division;
        plan.cycles = one.cycles + (one.division.splitsK() ? kExtraLaunchCycles : 0);
        plans.push_back(plan);
      }
  }
  return std::ranges::min(plans, {}, &PackedPlan::cycles);
}

void runPacked(const Arguments& in, Recipe& recipe, const Product& product, PackedPlan plan,
               KernelChoice choice, Inputs inputs, const Operand& result) {
  const std::int64_t threads = in.integer("threads").value_or(2 * plan.tile.columns);
  if (overridesTiles(in))
    applyOverrides(in, product, recipe.machine(), plan);
  choice.preferredFamily = plan.family;
  choice.defines.insert({{"N", product.n},
                         {"K", product.k},
                         {"block_M", plan.tile.rows},
                         {"block_N", plan.tile.columns},
                         {"block_K", plan.depth},
                         {"depth", plan.piece},
                         {"stages", plan.stages},
                         {"threads", threads},
                         {"shifted", !overridesTiles(in) && !in.has("by_words") &&
                                         product.m > std::min<std::int64_t>(plan.tile.rows, kSomeTokens)},
                         {"paired", plan.tile.across > 1},
                         {"splits", plan.tile.deep},
                         {"clustered", plan.tile.deep > 1},
                         {"streamed", plan.division.splitsK()}});
  inputs.insert({{"workers", plan.division.workers},
                 {"whole", plan.division.whole},
                 {"share", plan.division.share},
                 {"span", plan.division.span}});
  recipe.run(choice, inputs, {result});
}

} // namespace tlc::ops
