// The plans of an expert layer: routing, a sort by expert, two grouped products, and a weighted sum;
// and those of its gradients.
#include "ops/products/Grouped.h"
#include "ops/products/ProductTypes.h"

#include "llvm/ADT/STLExtras.h"

namespace tlc::ops {
namespace {

/// A token's logits stay in registers, and the sort has a counter for each expert in shared memory.
constexpr std::int64_t kMostExperts = 4096;

/// Each is [tokens, top].
struct Choices {
  Operand indices;
  Operand weights;
};

using Allocate = Operand (Recipe::*)(const Shape&, std::string_view);

void checkExpertCount(const Arguments& in, std::int64_t experts) {
  if (experts < 1 || experts > kMostExperts)
    refuse("{} takes 1 to {} experts, not {}", in.operation(), kMostExperts, experts);
}

Operand logitsOf(const Arguments& in) {
  in.commonDtype(kFloats, {"logits"});
  Operand logits = in.tensor("logits");
  if (logits.rank() != 2)
    refuse("{} needs logits [tokens, experts], but {}", in.operation(), logits.describe());
  checkExpertCount(in, logits.size(1));
  return logits;
}

/// The indices, and the argument that holds their weights or the gradients of those.
Choices choicesOf(const Arguments& in, std::string_view name, std::int64_t tokens) {
  in.commonDtype(kIndexTypes, {"indices"});
  in.commonDtype(kFloats, {name});
  const Operand indices = in.tensor("indices"), weights = in.tensor(name);
  if (indices.rank() != 2 || indices.size(0) != tokens || indices.size(1) == 0 ||
      weights.shape != indices.shape)
    refuse("{} needs indices and {} [{} tokens, top], with a top of at least 1, but {} and {}",
           in.operation(), name, tokens, indices.describe(), weights.describe());
  return {indices, weights};
}

Defines routingDefines(const Arguments& in, const Operand& logits, std::int64_t top) {
  return {{"experts", logits.size(1)},
          {"top", top},
          {"renormalize", in.flag("renormalize", true)},
          {"rows", logits.size(1) <= 512 ? 4 : 1},
          {"dtype", logits.dtype}};
}

Choices route(const Arguments& in, Recipe& recipe, Allocate allocate) {
  const Operand logits = logitsOf(in);
  const std::int64_t experts = logits.size(1), top = in.integer("top").value_or(2);
  if (top < 1 || top > experts)
    refuse("{}'s top must be from 1 to its {} experts, not {}", in.operation(), experts, top);
  const Shape shape{logits.size(0), top};
  Choices choices{(recipe.*allocate)(shape, "int32"), (recipe.*allocate)(shape, "float32")};
  recipe.run({"routing", "route", routingDefines(in, logits, top)}, {{"Logits", logits}},
             {choices.indices, choices.weights});
  return choices;
}

void planRouteGradient(const Arguments& in, Recipe& recipe) {
  const Operand logits = logitsOf(in);
  const auto [indices, dweights] = choicesOf(in, "dweights", logits.size(0));
  Defines defines = routingDefines(in, logits, indices.size(1));
  defines.insert({{"index_type", indices.dtype}, {"weight_type", dweights.dtype}});
  recipe.run({"expert_gradients", "route_backward", defines},
             {{"dWeights", dweights}, {"Logits", logits}, {"Indices", indices}},
             {recipe.result(logits.shape, logits.dtype)});
}

/// Of a block that takes part of one row.
std::uint64_t columnsFor(std::int64_t width) {
  constexpr std::int64_t kWidest = 2048;
  return std::bit_ceil<std::uint64_t>(std::min(width, kWidest));
}

class Layer {
public:
  Layer(const Arguments& in, Recipe& recipe)
      : in_(in), recipe_(recipe), dtype_(in.commonDtype(kFloats, {"x", "gate", "up", "down"})),
        activation_(in.has("activation") ? in.text("activation") : "silu"), x_(in.tensor("x")),
        gate_(in.tensor("gate")), up_(in.tensor("up")), down_(in.tensor("down")) {
    if (x_.rank() != 2 || gate_.rank() != 3 || gate_.size(1) != x_.size(1) || up_.shape != gate_.shape ||
        down_.shape != gate_.transposed().shape)
      refuse("{} needs x [tokens, model], gate and up [experts, model, hidden], and down [experts, hidden, "
             "model], but {}, {}, {} and {}",
             in.operation(), x_.describe(), gate_.describe(), up_.describe(), down_.describe());
    checkExpertCount(in, experts());
    if (!llvm::is_contained(kActivations, activation_))
      refuse("unknown activation '{}'; choose one of {}", activation_, fmt::join(kActivations, ", "));
  }

  std::int64_t tokens() const { return x_.size(0); }
  std::int64_t experts() const { return gate_.size(0); }

  void apply(const Choices& choices) {
    const Operand result = recipe_.result(x_.shape, dtype_);
    if (result.elements() == 0)
      return;
    const Sorted sorted = sort(choices.indices, /*isStable=*/false);
    const Operand rows = recipe_.temporary({sorted.tokens.size(0), x_.size(1)}, dtype_);
    planGroupedMatmul(gatedProduct(sorted), down_, sorted.ends, rows, in_, recipe_);
    const Defines defines{{"top", choices.indices.size(1)},
                          {"N", x_.size(1)},
                          {"block_N", columnsFor(x_.size(1))},
                          {"dtype", dtype_},
                          {"weight_type", choices.weights.dtype}};
    recipe_.run({"routing", "combine", defines},
                {{"Y", rows}, {"Places", sorted.places}, {"Weights", choices.weights}}, {result});
  }

  /// The forward pass keeps nothing, so its first two products are taken again.
  void differentiate(const Choices& choices) {
    in_.commonDtype(kFloats, {"dy", "x"});
    const Operand dy = in_.tensorLike("dy", x_), dx = recipe_.result(x_.shape, dtype_),
                  dgate = recipe_.result(gate_.shape, dtype_), dup = recipe_.result(up_.shape, dtype_),
                  ddown = recipe_.result(down_.shape, dtype_),
                  dweights = recipe_.result(choices.weights.shape, choices.weights.dtype);
    // The weights' gradients are sums over rows, whose order must repeat.
    const Sorted sorted = sort(choices.indices, /*isStable=*/true);
    const auto times = [&](const Operand& rows, const Operand& w) {
      Operand result = recipe_.temporary({rows.size(0), w.size(2)}, dtype_);
      planGroupedMatmul(rows, w, sorted.ends, result, in_, recipe_);
      return result;
    };
    const Operand xs = gathered(x_, sorted), dys = gathered(dy, sorted);
    const Operand gated = times(xs, gate_), lifted = times(xs, up_), hidden = times(dys, down_.transposed());
    const Defines defines{
        {"top", choices.indices.size(1)}, {"N", hidden.size(1)}, {"block_N", columnsFor(hidden.size(1))},
        {"activation", activation_},      {"dtype", dtype_},     {"weight_type", dweights.dtype}};
    recipe_.run({"expert_gradients", "through_gate", defines, /*fastMath=*/bitsOf(dtype_) == 16},
                {{"Gated", gated},
                 {"Lifted", lifted},
                 {"Hidden", hidden},
                 {"Places", sorted.places},
                 {"Weights", choices.weights}},
                {dweights});
    planGroupedWeightGradient(xs, gated, sorted.ends, dgate, in_, recipe_);
    planGroupedWeightGradient(xs, lifted, sorted.ends, dup, in_, recipe_);
    planGroupedWeightGradient(hidden, dys, sorted.ends, ddown, in_, recipe_);
    // The gathered rows have served, and make room for the two terms of dx.
    planGroupedMatmul(gated, gate_.transposed(), sorted.ends, xs, in_, recipe_);
    planGroupedMatmul(lifted, up_.transposed(), sorted.ends, dys, in_, recipe_);
    recipe_.run({"expert_gradients",
                 "add_rows",
                 {{"top", choices.indices.size(1)},
                  {"N", dx.size(1)},
                  {"block_N", columnsFor(dx.size(1))},
                  {"dtype", dtype_}}},
                {{"A", xs}, {"B", dys}, {"Places", sorted.places}}, {dx});
  }

private:
  /// The outputs of `sort_pairs` in kernels/routing.py.
  struct Sorted {
    Operand ends;
    Operand tokens;
    Operand places;
  };

  Sorted sort(const Operand& indices, bool isStable) {
    // Every block adds up the counts of all the others, so they should be few.
    constexpr std::int64_t kPairsPerBlock = 1024, kMostBlocks = 64;
    Sorted sorted{recipe_.temporary({experts()}, "int32"), recipe_.temporary({indices.elements()}, "int32"),
                  recipe_.temporary(indices.shape, "int32")};
    recipe_.run({"routing",
                 "sort_pairs",
                 {{"experts", experts()},
                  {"top", indices.size(1)},
                  {"stable", isStable},
                  {"index_type", indices.dtype}}},
                {{"Indices", indices},
                 {"blocks", std::min(ceilDiv(indices.elements(), kPairsPerBlock), kMostBlocks)}},
                {sorted.ends, sorted.tokens, sorted.places});
    return sorted;
  }

  Operand gathered(const Operand& byToken, const Sorted& sorted) {
    Operand rows = recipe_.temporary({sorted.tokens.size(0), byToken.size(1)}, dtype_);
    recipe_.run({"expert_gradients",
                 "gather_rows",
                 {{"N", rows.size(1)}, {"block_N", columnsFor(rows.size(1))}, {"dtype", dtype_}}},
                {{"X", byToken}, {"Tokens", sorted.tokens}}, {rows});
    return rows;
  }

  Operand gatedProduct(const Sorted& sorted) {
    const GroupedProduct product{GroupedProduct::Kind::Gated,
                                 experts(),
                                 sorted.tokens.size(0),
                                 gate_.size(1),
                                 gate_.size(2),
                                 bitsOf(dtype_)};
    Operand hidden = recipe_.temporary({product.rows, product.n}, dtype_);
    if (hidden.elements() == 0)
      return hidden;
    const GroupedTiling tiling = chooseTiling(product, in_, recipe_.machine());
    const bool transposed = liesTransposed(gate_);
    Inputs inputs = listTiles(sorted.ends, product.rows, tiling, recipe_);
    inputs["A"] = loadable(x_, recipe_);
    inputs["Rows"] = sorted.tokens;
    inputs["Gate"] = loadable(transposed ? gate_.transposed() : gate_, recipe_);
    inputs["Up"] = loadable(transposed ? up_.transposed() : up_, recipe_);
    const Defines defines{{"K", product.k},
                          {"N", product.n},
                          {"activation", activation_},
                          {"transpose_w", transposed},
                          {"dtype", dtype_}};
    // Approximate functions err by no more than a 16-bit result's rounding.
    recipe_.run({.module = "grouped",
                 .kernel = "gated_matmul",
                 .defines = tiling.added(defines),
                 .fastMath = product.bits == 16},
                inputs, {hidden});
    return hidden;
  }

  const Arguments& in_;
  Recipe& recipe_;
  std::string dtype_;
  std::string_view activation_;
  Operand x_, gate_, up_, down_;
};

void planApply(const Arguments& in, Recipe& recipe) {
  Layer layer(in, recipe);
  layer.apply(choicesOf(in, "weights", layer.tokens()));
}

void planGradient(const Arguments& in, Recipe& recipe) {
  Layer layer(in, recipe);
  layer.differentiate(choicesOf(in, "weights", layer.tokens()));
}

void planMoe(const Arguments& in, Recipe& recipe) {
  Layer layer(in, recipe);
  if (const Operand logits = in.tensor("logits"); logits.shape != Shape{layer.tokens(), layer.experts()})
    refuse("moe needs logits for {} tokens and {} experts, but {}", layer.tokens(), layer.experts(),
           logits.describe());
  layer.apply(route(in, recipe, &Recipe::temporary));
}

} // namespace

Operation routeOperation() {
  return {"route", {"logits"}, {"top", "renormalize"}, {}, [](const Arguments& in, Recipe& recipe) {
            route(in, recipe, &Recipe::result);
          }};
}

Operation routeBackwardOperation() {
  return {"route_backward", {"dweights", "logits", "indices"}, {"renormalize"}, {}, planRouteGradient};
}

Operation applyExpertsOperation() {
  return {"apply_experts",
          {"x", "gate", "up", "down", "indices", "weights"},
          {"activation"},
          groupedOverrides(),
          planApply};
}

Operation applyExpertsBackwardOperation() {
  return {"apply_experts_backward",
          {"dy", "x", "gate", "up", "down", "indices", "weights"},
          {"activation"},
          groupedOverrides(),
          planGradient};
}

Operation moeOperation() {
  return {"moe",
          {"x", "gate", "up", "down", "logits"},
          {"top", "renormalize", "activation"},
          groupedOverrides(),
          planMoe};
}

} // namespace tlc::ops
