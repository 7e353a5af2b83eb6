// The plans of attention's two passes, over a batch of sequences or over packed ones.
#include "ops/attention/AttentionTiles.h"
#include "ops/attention/ScoreOptions.h"

#include "llvm/ADT/STLExtras.h"

namespace tlc::ops {
namespace {

constexpr std::int64_t kFewQueries = 128;
constexpr std::int64_t kWidestBackward = 256;
constexpr std::string_view kOffsetTypes[] = {"int32", "int64"};

/// The checked q, k and v of a call. Packed sequences count as a batch of one.
struct Operands {
  explicit Operands(const Arguments& in)
      : isPacked(in.operation().starts_with("varlen")), dtype(in.commonDtype(kHalves, {"q", "k", "v"})),
        q(in.tensor("q")), k(in.tensor("k")), v(in.tensor("v")) {
    const int rank = isPacked ? 3 : 4;
    if (q.rank() != rank || k.rank() != rank || v.rank() != rank ||
        !std::equal(k.shape.begin(), k.shape.end() - 1, v.shape.begin()) ||
        (!isPacked && k.size(0) != q.size(0)) || k.size(-1) != q.size(-1) || k.size(1) == 0 ||
        q.size(-1) == 0 || v.size(-1) == 0 || q.size(1) % k.size(1) != 0)
      refuse("{} needs [{}, dim], with q's heads a multiple of k's, but {}, {} and {}", in.operation(),
             isPacked ? "tokens, heads" : "batch, heads, length", q.describe(), k.describe(), v.describe());
  }

  Shape scores() const {
    return isPacked ? Shape{1, q.size(1), q.size(0), k.size(0)}
                    : Shape{q.size(0), q.size(1), q.size(2), k.size(2)};
  }
  Shape perQuery() const {
    return isPacked ? Shape{q.size(1), q.size(0)} : Shape{q.size(0), q.size(1), q.size(2)};
  }
  Shape result() const { return q.narrowed(-1, v.size(-1)).shape; }
  Defines defines() const {
    return {{"heads", q.size(1)},
            {"key_heads", k.size(1)},
            {"dim", q.size(-1)},
            {"value_dim", v.size(-1)},
            {"dtype", dtype}};
  }

  bool isPacked;
  std::string dtype;
  Operand q, k, v;
};

Operand withDenseRows(Recipe& recipe, const Operand& view) {
  return view.hasDenseRows() ? view : recipe.aligned(view);
}

/// Gives the number of sequences.
std::int64_t addSequences(const Arguments& in, const Operands& operands, Recipe& recipe,
                          ScoreOptions& options) {
  options.inputs.insert({{"K", withDenseRows(recipe, operands.k)}, {"V", withDenseRows(recipe, operands.v)}});
  if (!operands.isPacked)
    return operands.q.size(0);
  in.commonDtype(kOffsetTypes, {"q_starts", "k_starts"});
  const Operand ofQueries = in.tensor("q_starts"), ofKeys = in.tensor("k_starts");
  if (ofQueries.rank() != 1 || ofQueries.size(0) == 0 || ofKeys.shape != ofQueries.shape)
    refuse("{} needs the start of each sequence, and then the last one's end, but {} and {}", in.operation(),
           ofQueries.describe(), ofKeys.describe());
  options.addTuple("Starts", {ofQueries, ofKeys});
  return ofQueries.size(0) - 1;
}

void planForward(const Arguments& in, Recipe& recipe) {
  Operands operands(in);
  const Shape scores = operands.scores();
  ScoreOptions options(in, scores, operands.q.size(-1));
  const std::int64_t sequences = addSequences(in, operands, recipe, options);
  std::vector outputs = {recipe.result(operands.result(), operands.dtype)};
  if (in.flag("return_lse"))
    outputs.push_back(recipe.result(operands.perQuery(), "float32"));

  // With few queries, the heads that share their keys share a tile too.
  const bool seesNearlyAll = !options.isCausal() || 2 * scores[2] <= scores[3];
  const std::int64_t stacked = !operands.isPacked && scores[2] > 0 && scores[2] < kFewQueries && seesNearlyAll
                                   ? scores[1] / operands.k.size(1)
                                   : 1;
  if (stacked > 1) {
    const auto stack = [&](const Operand& view) {
      Shape shape = view.shape;
      shape[1] /= stacked, shape[2] *= stacked;
      return recipe.reshaped(view, shape);
    };
    operands.q = stack(operands.q);
    std::ranges::transform(outputs, outputs.begin(), stack);
  } else if (!operands.isPacked) {
    options.skipMaskedTiles(recipe.machine());
  }

  // Packed sequences are taken to be of equal length.
  const std::int64_t parts = operands.isPacked ? std::max<std::int64_t>(sequences, 1) : 1;
  AttentionTiles tiles = chooseTiles({.batch = scores[0] * parts,
                                      .heads = scores[1] / stacked,
                                      .keyHeads = operands.k.size(1),
                                      .queries = scores[2] * stacked / parts,
                                      .keys = options.reach(scores[3] / parts),
                                      .dim = std::max(operands.q.size(-1), operands.v.size(-1)),
                                      .causal = options.isCausal() && !seesNearlyAll,
                                      .isRagged = operands.isPacked,
                                      .isElaborate = options.isElaborate(),
                                      .isHeavy = options.isHeavy(),
                                      .isUneven = options.isUneven() || operands.isPacked},
                                     recipe.machine());
  // The number of workers and the padding suit only the plan's own tiles.
  if (choosesTiles(in))
    tiles = {.queries = tiles.queries, .keys = tiles.keys, .threads = tiles.threads, .splits = tiles.splits};
  Defines defines = operands.defines();
  defines["returns_lse"] = in.flag("return_lse");
  defines["tiles"] = in.overridden({{"block_Q", tiles.queries},
                                    {"block_K", tiles.keys},
                                    {"threads", tiles.threads},
                                    {"splits", tiles.splits},
                                    {"atom", tiles.atom},
                                    {"workers", tiles.workers},
                                    {"tickets", tiles.tickets},
                                    {"stages", tiles.stages},
                                    {"stacked", stacked}});
  options.inputs["Q"] = withDenseRows(recipe, operands.q);
  recipe.run(options.kernel("attention", "attention_forward", defines), options.inputs, outputs);
}

Operand tensorLike(const Arguments& in, std::string_view name, const Shape& shape, std::string_view dtype) {
  const Operand operand = in.tensor(name);
  if (operand.shape != shape || operand.dtype != dtype)
    refuse("{}'s {} must be {} of shape {}, but it is {} of shape {}", in.operation(), name, dtype,
           spell(shape), operand.dtype, spell(operand.shape));
  return operand;
}

void planBackward(const Arguments& in, Recipe& recipe) {
  const Operands operands(in);
  const std::int64_t dim = std::max(operands.q.size(-1), operands.v.size(-1));
  if (dim > kWidestBackward)
    refuse("{} takes heads of up to {}, but {} and {}", in.operation(), kWidestBackward,
           operands.q.describe(), operands.v.describe());
  ScoreOptions options(in, operands.scores(), operands.q.size(-1));
  addSequences(in, operands, recipe, options);
  if (!operands.isPacked)
    options.skipMaskedTiles(recipe.machine());
  options.inputs.insert(
      {{"Q", withDenseRows(recipe, operands.q)},
       {"dOut", withDenseRows(recipe, tensorLike(in, "d_result", operands.result(), operands.dtype))},
       {"Out", tensorLike(in, "result", operands.result(), operands.dtype)},
       {"Lse", tensorLike(in, "lse", operands.perQuery(), "float32")}});
  if (in.has("d_lse"))
    options.addTuple("dLse", {tensorLike(in, "d_lse", operands.perQuery(), "float32")});

  std::vector<Operand> outputs;
  for (const Operand* operand : {&operands.q, &operands.k, &operands.v})
    outputs.push_back(recipe.result(operand->shape, operands.dtype));
  const bool isDeterministic = in.flag("deterministic");
  if (in.flag("return_bias")) {
    in.commonDtype(kFloats, {"bias"});
    const Shape& shape = std::get<Operand>(options.inputs.at("Bias_0")).shape;
    if (isDeterministic && shape != operands.scores())
      refuse("{} adds the gradient of a bias that is broadcast in any order, so it cannot be deterministic; "
             "expand bias to {}",
             in.operation(), spell(operands.scores()));
    outputs.push_back(recipe.reshaped(recipe.result(in.tensor("bias").shape, "float32"), shape));
  }

  const Shape scores = operands.scores();
  AttentionTiles tiles = chooseBackwardTiles({.batch = scores[0],
                                              .keyHeads = operands.k.size(1),
                                              .keys = scores[3],
                                              .dim = dim,
                                              .isElaborate = options.isElaborate() || isDeterministic,
                                              .isHeavy = options.isHeavy()},
                                             recipe.machine());
  if (choosesTiles(in))
    tiles.workers = 0;
  Defines defines = operands.defines();
  defines["deterministic"] = isDeterministic;
  defines["returns_bias"] = in.flag("return_bias");
  defines["tiles"] = in.overridden({{"block_Q", tiles.queries},
                                    {"block_K", tiles.keys},
                                    {"threads", tiles.threads},
                                    {"stages", tiles.stages},
                                    {"atom", tiles.atom},
                                    {"workers", tiles.workers}});
  recipe.run(options.kernel("attention_backward", "attention_backward", defines), options.inputs, outputs);
}

std::vector<Override> tileOverrides(std::initializer_list<Override> others = {}) {
  std::vector<Override> overrides = {
      {"block_Q"}, {"block_K"}, {"stages", Override::Kind::Count}, {"threads"}};
  overrides.insert(overrides.end(), others);
  return overrides;
}

} // namespace

Operation attentionOperation() {
  return {"attention",
          {"q", "k", "v"},
          scoreOptionNames({"sinks", "bias", "dropout", "seed", "return_lse"}),
          tileOverrides({{"splits"}}),
          planForward};
}

Operation varlenAttentionOperation() {
  return {"varlen_attention",
          {"q", "k", "v", "q_starts", "k_starts"},
          scoreOptionNames({"sinks", "dropout", "seed", "return_lse"}),
          tileOverrides(),
          planForward};
}

Operation attentionBackwardOperation() {
  return {"attention_backward",
          {"d_result", "q", "k", "v", "result", "lse"},
          scoreOptionNames({"bias", "dropout", "seed", "d_lse", "deterministic", "return_bias"}),
          tileOverrides(),
          planBackward};
}

Operation varlenAttentionBackwardOperation() {
  return {"varlen_attention_backward",
          {"d_result", "q", "k", "v", "result", "lse", "q_starts", "k_starts"},
          scoreOptionNames({"dropout", "seed", "d_lse", "deterministic"}),
          tileOverrides(),
          planBackward};
}

} // namespace tlc::ops
