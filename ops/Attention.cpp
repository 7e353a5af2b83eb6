// The plan of attention.
#include "ops/AttentionTiles.h"
#include "ops/Recipe.h"

#include <cmath>

namespace tlc::ops {
namespace {

constexpr std::int64_t kFewQueries = 128;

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

  AttentionTiles tiles =
      chooseTiles({batch, heads, k.size(1), queries, k.size(2), dim, causal}, recipe.machine());
  // The number of workers and the padding suit only the plan's own tiles.
  if (in.has("block_Q") || in.has("block_K") || in.has("threads") || in.has("stages"))
    tiles = {.queries = tiles.queries, .keys = tiles.keys, .threads = tiles.threads, .splits = tiles.splits};
  const Defines defines{
      {"heads", heads},           {"key_heads", k.size(1)}, {"dim", dim},
      {"dtype", dtype},           {"causal", causal},       {"scale", scale.value_or(1 / std::sqrt(dim))},
      {"block_Q", tiles.queries}, {"block_K", tiles.keys},  {"threads", tiles.threads},
      {"splits", tiles.splits},   {"atom", tiles.atom},     {"workers", tiles.workers},
      {"tickets", tiles.tickets}, {"stages", tiles.stages}};
  const auto loadable = [&](const Operand& view) {
    return view.hasDenseRows() ? view : recipe.aligned(view);
  };
  const Shape shape{batch, heads, queries, dim};
  recipe.run(
      {.module = "attention", .kernel = "attention", .defines = in.overridden(defines), .fastMath = true},
      {{"Q", loadable(recipe.reshaped(q, shape))}, {"K", loadable(k)}, {"V", loadable(v)}},
      {recipe.reshaped(recipe.result(q.shape, dtype), shape)});
}

} // namespace

Operation attentionOperation() {
  return {"attention",
          {"q", "k", "v"},
          {"causal", "scale"},
          {{"block_Q"}, {"block_K"}, {"splits"}, {"stages", Override::Kind::Count}, {"threads"}},
          plan};
}

} // namespace tlc::ops
