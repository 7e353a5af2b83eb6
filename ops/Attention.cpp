// The plan of attention.
#include "ops/Recipe.h"

#include <cmath>

namespace tlc::ops {
namespace {

constexpr std::int64_t kFewQueries = 128;

struct Tiles {
  int queries = 0;
  int keys = 0;
  int threads = 0;
};

/// They spill no registers, and without wgmma take at most 64 KiB.
Tiles tilesOf(std::int64_t queries, std::int64_t dim, const Machine& machine) {
  if (dim > 320)
    return {dim > 384 ? 16 : 32, 16, 256};
  if (machine.hasAsyncProducts && (queries <= 64 || dim > 256))
    return {64, dim <= 128 ? 128 : 64, 128};
  if (machine.hasAsyncProducts)
    return dim <= 64 ? Tiles{192, 128, 384} : Tiles{128, dim <= 128 ? 128 : 64, 256};
  if (machine.family == "wmma")
    return dim <= 128 ? Tiles{128, 32, 256} : Tiles{64, 16, 256};
  return {64, dim <= 128 ? 64 : 16, 4 * machine.waveSize};
}

/// A power of two, so that a growing cache of keys compiles few programs.
int splitsOf(std::int64_t blocks, std::int64_t keys, int processors) {
  // What starting and ending a block, and merging parts, cost; as the number of keys that take as long.
  constexpr std::int64_t kBlockKeys = 400, kMergeKeys = 600;
  const auto cost = [&](int splits) {
    return ceilDiv(blocks * splits, processors) * (keys / splits + kBlockKeys) +
           (splits > 1 ? kMergeKeys : 0);
  };
  return blocks >= 2 * processors ? 1 : std::ranges::min({1, 2, 4, 8, 16, 32, 64}, {}, cost);
}

void plan(const Arguments& in, Recipe& recipe) {
  const bool causal = in.flag("causal");
  const std::optional<double> scale = in.real("scale");
  const std::string dtype = in.commonDtype(kHalves, {"q", "k", "v"});
  const Operand q = in.tensor("q"), k = in.tensor("k"), v = in.tensor("v");
  if (q.rank() != 4 || k.rank() != 4 || k.shape != v.shape || k.size(0) != q.size(0) ||
      k.size(3) != q.size(3) || k.size(1) == 0 || q.size(3) == 0 || q.size(1) % k.size(1) != 0)
    refuse("attention needs [batch, heads, length, dim], with q's heads a multiple of k's, but {}, {} and {}",
           q.describe(), k.describe(), v.describe());
  const std::int64_t batch = q.size(0), dim = q.size(3);
  std::int64_t heads = q.size(1), queries = q.size(2);
  if (!causal && queries < kFewQueries) // Heads that share their keys then share a tile too.
    queries *= heads / k.size(1), heads = k.size(1);

  const Machine& machine = recipe.machine();
  const Tiles tiles = tilesOf(queries, dim, machine);
  const std::int64_t blocks = batch * heads * ceilDiv(queries, tiles.queries);
  const int splits = causal ? 1 : splitsOf(blocks, k.size(2), machine.processors);
  // Few queries are bound by memory, which is fastest with 64 KiB in flight on nearly every multiprocessor.
  // With wider heads, two such blocks would leave each thread too few registers for one wgmma.
  const bool streams = machine.hasAsyncProducts && tiles.queries == 64 && dim >= 128 && dim <= 192 &&
                       10 * blocks * splits >= 9 * machine.processors;
  const Defines defines{
      {"heads", heads},           {"key_heads", k.size(1)},   {"dim", dim},
      {"dtype", dtype},           {"causal", causal},         {"scale", scale.value_or(1 / std::sqrt(dim))},
      {"block_Q", tiles.queries}, {"block_K", tiles.keys},    {"threads", tiles.threads},
      {"splits", splits},         {"stages", streams ? 1 : 2}};
  const Shape shape{batch, heads, queries, dim};
  recipe.run(
      {.module = "attention", .kernel = "attention", .defines = in.overridden(defines), .fastMath = true},
      {{"Q", recipe.reshaped(q, shape)}, {"K", k}, {"V", v}},
      {recipe.reshaped(recipe.result(q.shape, dtype), shape)});
}

} // namespace

Operation attentionOperation() {
  return {"attention",
          {"q", "k", "v"},
          {"causal", "scale"},
          {{"block_Q"},
           {"block_K"},
           {"splits"},
           {"stages", Override::Kind::Count},
           {"threads"},
           {"atom"},
           {"workers", Override::Kind::Count}},
          plan};
}

} // namespace tlc::ops
