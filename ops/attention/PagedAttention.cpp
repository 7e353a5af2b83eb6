// The plans of attention over a cache in pages, and of multi-head latent attention.
#include "ops/attention/ScoreOptions.h"

#include <bit>

namespace tlc::ops {
namespace {

constexpr std::string_view kIndexTypes[] = {"int32", "int64"};
constexpr std::string_view kCacheTypes[] = {"float16",     "bfloat16",        "float8_e4m3fn",
                                            "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"};
constexpr std::int64_t kWidestKeys = 576, kLatentChannels = 512;
constexpr std::int64_t kShortestSplit = 256, kMostSplits = 32;
/// A block with this many keys spends little of its time on starting and on its partial result.
constexpr std::int64_t kLongSplit = 1024;
constexpr std::int64_t kRoleTile = 64;

Operand withDimension(Operand operand, int dimension) {
  operand.shape.insert(operand.shape.begin() + dimension, 1);
  operand.strides.insert(operand.strides.begin() + dimension, 0);
  return operand;
}

/// `rows` are a sequence's queries, times the heads that share their keys.
Defines tilesOf(std::int64_t rows, std::int64_t groups, std::int64_t mostKeys, std::int64_t keyBytes,
                std::int64_t valueDim, const Machine& machine) {
  const bool isWide = valueDim > 256;
  const int queries = rows > 32 && machine.hasAsyncProducts ? 64 : 16;
  // Two stages, and the queries, leave room for a second block where they can.
  const std::int64_t room =
      isWide ? machine.sharedBytes - queries * 2 * kWidestKeys - 8192 : machine.sharedBytes * 2 / 5;
  const auto keys = std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(room / (2 * keyBytes), 16, 64));
  // The lengths are on the device, so the table's width stands for them. Many short blocks even out the rest.
  const auto splitsFor = [&](std::int64_t rounds, std::int64_t shortest) {
    const std::int64_t blocks = std::max<std::int64_t>(groups * ceilDiv(rows, queries), 1);
    return std::min(ceilDiv((isWide ? 1 : rounds) * machine.processors, blocks), mostKeys / shortest);
  };
  const auto splits = std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(
      std::max(splitsFor(8, kShortestSplit), splitsFor(32, kLongSplit)), 1, kMostSplits));
  return {{"block_Q", queries},
          {"block_K", keys},
          {"threads", isWide ? 256 : 128},
          {"splits", splits},
          {"stages", 2}};
}

/// `k` is [pages, page, heads, dim]. Without `v`, the values are its first `valueDim` channels.
void planPages(const Arguments& in, Recipe& recipe, const Operand& k, const std::optional<Operand>& v,
               std::int64_t valueDim) {
  const std::string dtype = in.commonDtype(kHalves, {"q"});
  const Operand given = in.tensor("q"), table = in.tensor("table"), lengths = in.tensor("lengths");
  if (bitsOf(k.dtype) == 16 && k.dtype != dtype)
    refuse("{} needs a cache of q's type or of 8-bit floats, but q is {} and {} is {}", in.operation(), dtype,
           k.name, k.dtype);
  if ((given.rank() != 3 && given.rank() != 4) || given.size(-1) != k.size(3) ||
      k.size(1) * k.size(2) * k.size(3) == 0 || given.size(-2) % k.size(2) != 0 || k.size(3) > kWidestKeys ||
      valueDim < 1 || valueDim > kLatentChannels)
    refuse("{} needs q as [batch, heads, dim] or [batch, queries, heads, dim], with heads a multiple of the "
           "cache's, keys of up to {} "
           "and values of up to {}, but {} and {}",
           in.operation(), kWidestKeys, kLatentChannels, given.describe(), in.tensor(k.name).describe());
  const Operand q = given.rank() == 3 ? withDimension(given, 1) : given;
  if (table.rank() != 2 || table.size(0) != q.size(0) || lengths.shape != Shape{q.size(0)})
    refuse("{} needs a row of pages and a length for each of {} sequences, but {} and {}", in.operation(),
           q.size(0), table.describe(), lengths.describe());

  ScoreOptions options(in, {q.size(0), q.size(2), q.size(1), 0}, q.size(3), /*isCausalByDefault=*/true);
  options.inputs.insert({{"Q", q},
                         {"K", k},
                         {"Table", table},
                         {"Lengths", lengths},
                         {"value_scale", in.real(v ? "v_scale" : "k_scale").value_or(1)}});
  if (v)
    options.inputs["V"] = *v;
  const Shape perQuery(given.shape.begin(), given.shape.end() - 1);
  std::vector outputs = {recipe.reshaped(recipe.result(given.narrowed(-1, valueDim).shape, dtype),
                                         q.narrowed(-1, valueDim).shape)};
  if (in.flag("return_lse"))
    outputs.push_back(recipe.reshaped(recipe.result(perQuery, "float32"), {q.size(0), q.size(1), q.size(2)}));

  const std::int64_t keyBytes = 2 * (roundUp(k.size(3), 16) + (v ? roundUp(valueDim, 16) : 0));
  Defines defines =
      in.overridden(tilesOf(q.size(1) * q.size(2) / k.size(2), q.size(0) * k.size(2),
                            options.reach(table.size(1) * k.size(1)), keyBytes, valueDim, recipe.machine()));
  defines.insert({{"heads", q.size(2)},
                  {"key_heads", k.size(2)},
                  {"page", k.size(1)},
                  {"dim", q.size(3)},
                  {"value_dim", valueDim},
                  {"dtype", dtype},
                  {"cache_type", k.dtype},
                  {"table_type", in.commonDtype(kIndexTypes, {"table"})},
                  {"length_type", in.commonDtype(kIndexTypes, {"lengths"})},
                  {"returns_lse", in.flag("return_lse")},
                  {"values_are_keys", !v}});
  if (!v)
    defines["V"].text = "None";
  // kernels/latent.py has tiles of its own.
  defines["roles"] = !v && valueDim == kLatentChannels && k.dtype == dtype && k.size(1) % kRoleTile == 0 &&
                     q.size(2) % kRoleTile == 0 && recipe.machine().hasAsyncProductsInRegisters &&
                     !choosesTiles(in);
  recipe.run(options.kernel("paged", "paged_attention", defines), options.inputs, outputs);
}

void planPaged(const Arguments& in, Recipe& recipe) {
  in.commonDtype(kCacheTypes, {"k_pages", "v_pages"});
  const Operand k = in.tensor("k_pages"), v = in.tensor("v_pages");
  if (k.rank() != 4 || v.rank() != 4 || !std::equal(k.shape.begin(), k.shape.end() - 1, v.shape.begin()))
    refuse("paged_attention needs [pages, page, heads, dim], but {} and {}", k.describe(), v.describe());
  planPages(in, recipe, k, v, v.size(3));
}

void planLatent(const Arguments& in, Recipe& recipe) {
  in.commonDtype(kCacheTypes, {"cache"});
  const Operand cache = in.tensor("cache");
  if (cache.rank() != 3 && (cache.rank() != 4 || cache.size(2) != 1))
    refuse("mla_decode needs [pages, page, dim], but {}", cache.describe());
  const std::int64_t valueDim = in.integer("value_dim").value_or(kLatentChannels);
  if (valueDim % 16 != 0 || valueDim > cache.size(-1))
    refuse("mla_decode's value_dim must be a multiple of 16 and at most the cache's {} channels, not {}",
           cache.size(-1), valueDim);
  planPages(in, recipe, cache.rank() == 3 ? withDimension(cache, 2) : cache, std::nullopt, valueDim);
}

std::vector<Override> tileOverrides() {
  return {{"block_Q"}, {"block_K"}, {"splits"}, {"stages", Override::Kind::Count}, {"threads"}};
}

} // namespace

Operation pagedAttentionOperation() {
  return {"paged_attention",
          {"q", "k_pages", "v_pages", "table", "lengths"},
          scoreOptionNames({"sinks", "k_scale", "v_scale", "return_lse"}),
          tileOverrides(),
          planPaged};
}

Operation mlaDecodeOperation() {
  return {"mla_decode",
          {"q", "cache", "table", "lengths"},
          scoreOptionNames({"value_dim", "k_scale", "return_lse"}),
          tileOverrides(),
          planLatent};
}

} // namespace tlc::ops
