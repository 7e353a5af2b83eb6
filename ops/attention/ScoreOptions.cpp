// Checks the options of attention's scores, and spells them for its kernels.
#include "ops/attention/ScoreOptions.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <cmath>

namespace tlc::ops {
namespace {

constexpr std::int64_t kWidestWindow = std::int64_t{1} << 40;
constexpr std::string_view kBiasTypes[] = {"float16", "bfloat16", "float32", "bool"};

} // namespace

std::vector<std::string_view> scoreOptionNames(std::initializer_list<std::string_view> others) {
  std::vector<std::string_view> names = {"causal", "scale", "window", "softcap", "score", "mask", "extras"};
  names.insert(names.end(), others);
  return names;
}

bool choosesTiles(const Arguments& in) {
  return in.has("block_Q") || in.has("block_K") || in.has("threads") || in.has("stages");
}

ScoreOptions::ScoreOptions(const Arguments& in, const Shape& scores, std::int64_t dim, bool isCausalByDefault)
    : in_(in) {
  readWindow(isCausalByDefault);
  // Keys in 8 bits have a scale of their own.
  const double scale = in.real("scale").value_or(1 / std::sqrt(dim)) * in.real("k_scale").value_or(1);
  inputs["scale"] = scale;
  options_["is_scale_ordinary"] = scale > 1e-20 && scale < 1e20;
  if (const double softcap = in.real("softcap").value_or(0); softcap > 0)
    options_["softcap"] = softcap;
  else if (softcap < 0)
    in.refuseValue("softcap", "positive, or 0 for none");

  for (const std::string_view parameter : {"Starts", "Bias", "Sinks", "Seed", "dLse"})
    addTuple(parameter, {});
  readBias(scores);
  readDropout();
  if (in.has("sinks")) {
    in.commonDtype(kFloats, {"sinks"});
    if (const Operand sinks = in.tensor("sinks"); sinks.shape != Shape{scores[1]})
      refuse("{} needs a sink for each of {} heads, but {}", in.operation(), scores[1], sinks.describe());
    addTuple("Sinks", {in.tensor("sinks")});
  }
  for (const char* name : {"score", "mask"})
    if (const Function* function = in.function(name)) {
      choice_.defines[name].text = function->expression;
      choice_.modules.insert(function->modules.begin(), function->modules.end());
    }
  if (!in.has("score") && !in.has("mask") && !in.list("extras").empty())
    refuse("{}'s extras are for a score or a mask function, but there is none", in.operation());
  types_["Extras"] = in.extras("extras", "Extras", inputs);
  isHeavy_ =
      in.has("bias") || options_.contains("dropout") || (in.has("score") && !in.list("extras").empty());
  isElaborate_ = isHeavy_ || in.has("score") || in.has("mask") || options_.contains("softcap");
}

void ScoreOptions::readWindow(bool isCausalByDefault) {
  const auto* corner = std::get_if<std::string_view>(&in_["causal"]);
  if (corner && *corner != "top_left" && *corner != "bottom_right")
    in_.refuseValue("causal", "True or False, 'top_left' or 'bottom_right'");
  options_["ends_meet"] = corner ? *corner == "bottom_right" : isCausalByDefault;
  const std::span<const Value> window = in_.list("window");
  const auto sideOf = [&](const Value& value) -> std::optional<std::int64_t> {
    const auto* keys = std::get_if<std::int64_t>(&value);
    if (window.size() != 2 || (keys ? *keys < -1 : !std::holds_alternative<std::monostate>(value)))
      in_.refuseValue("window", "(left, right), each a count of keys, or None or -1 for all");
    return keys && *keys >= 0 && *keys < kWidestWindow ? std::optional(*keys) : std::nullopt;
  };
  if (!window.empty())
    left_ = sideOf(window.front()), right_ = sideOf(window.back());
  if (corner || in_.flag("causal", isCausalByDefault))
    right_ = 0;
  for (const auto& [name, side] : {std::pair("left", left_), {"right", right_}})
    if (side)
      options_[name] = *side;
}

void ScoreOptions::readBias(const Shape& scores) {
  if (!in_.has("bias"))
    return;
  in_.commonDtype(kBiasTypes, {"bias"});
  Operand bias = in_.tensor("bias");
  const auto fits = [](const auto& sizes) {
    return std::get<0>(sizes) == 1 || std::get<0>(sizes) == std::get<1>(sizes);
  };
  if (bias.rank() > 4 || !llvm::all_of(llvm::zip(llvm::reverse(bias.shape), llvm::reverse(scores)), fits))
    refuse("{}'s bias must broadcast to {}, but {}", in_.operation(), spell(scores), bias.describe());
  bias.strides.insert(bias.strides.begin(), 4 - bias.rank(), 0);
  bias.shape.insert(bias.shape.begin(), 4 - bias.rank(), 1);
  std::vector<bool> repeats;
  for (const int dimension : llvm::seq(4)) {
    // Each element of an expanded view has a gradient of its own.
    if (bias.stride(dimension) == 0 && bias.size(dimension) > 1 && !in_.flag("return_bias"))
      bias = bias.narrowed(dimension, 1);
    repeats.push_back(bias.size(dimension) == 1);
  }
  options_["bias_repeats"] = repeats;
  addTuple("Bias", {bias});
}

void ScoreOptions::readDropout() {
  const double dropout = in_.real("dropout").value_or(0);
  if (dropout < 0 || dropout >= 1)
    in_.refuseValue("dropout", "at least 0 and less than 1");
  if (dropout == 0)
    return;
  options_["dropout"] = dropout;
  if (!in_.has("seed"))
    refuse("{}'s dropout needs a seed, which its backward pass must be given too", in_.operation());
  if (!std::holds_alternative<DLTensor>(in_["seed"]))
    return addTuple("Seed", {in_.integer("seed").value_or(0)});
  const Operand seed = in_.tensor("seed");
  if (seed.dtype != "int64" || seed.rank() != 0)
    refuse("{}'s seed must be an integer, or an int64 tensor of no dimensions, but it is {} of shape {}",
           in_.operation(), seed.dtype, spell(seed.shape));
  addTuple("Seed", {seed});
}

void ScoreOptions::addTuple(std::string_view parameter, const std::vector<Input>& items) {
  types_[std::string(parameter)] = passTuple(parameter, items, inputs);
}

void ScoreOptions::skipMaskedTiles(const Machine& machine) {
  if (!in_.has("mask"))
    return;
  const Program probe =
      programOf({.module = "block_mask",
                 .kernel = "probe",
                 .defines = {{"mask", choice_.defines.at("mask")}, {"extra_types", types_.at("Extras")}},
                 .modules = choice_.modules},
                machine);
  choice_.defines["mask_varies"] =
      std::vector{probe.signature().inputs[0].read, probe.signature().inputs[1].read};
}

KernelChoice ScoreOptions::kernel(std::string_view module, std::string_view name, Defines defines) const {
  KernelChoice choice = choice_;
  choice.module = module;
  choice.kernel = name;
  choice.defines.merge(defines);
  choice.defines["options"] = options_;
  choice.defines["types"] = types_;
  return choice;
}

} // namespace tlc::ops
