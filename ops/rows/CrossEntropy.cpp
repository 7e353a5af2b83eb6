// The plans of cross-entropy and its gradient, of given logits or of a linear layer's.
//
// The layer's logits are made a chunk of classes at a time, and made again for the gradient. Chunks of tokens
// could do without that, but would have to keep the weight's whole gradient in float32.
#include "ops/products/Matmul.h"
#include "ops/rows/Rows.h"

#include "llvm/ADT/STLExtras.h"

#include <algorithm>
#include <bit>

namespace tlc::ops {
namespace {

constexpr std::string_view kReductions[] = {"mean", "sum", "none"};
constexpr std::string_view kLabelTypes[] = {"int64", "int32"};
/// The gradient compares labels in 32 bits.
constexpr std::int64_t kMostClasses = (std::int64_t{1} << 31) - 1;
/// The logits that a block holds in its registers.
constexpr std::int64_t kBlockElements = 8192;

/// Of a block that takes logits of this width.
std::int64_t columnsFor(std::int64_t width) {
  return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::min(width, kBlockElements)));
}

/// The steps of kernels/losses.py, for the labels and the options of one call.
class Loss {
public:
  /// `tokens` has a row for each label.
  Loss(const Arguments& in, Recipe& recipe, const Operand& tokens, std::int64_t classes)
      : in_(in), recipe_(recipe), shape_(tokens.shape.begin(), tokens.shape.end() - 1),
        count_(productOf(shape_)), reduction_(in.has("reduction") ? in.text("reduction") : "mean"),
        labelType_(in.commonDtype(kLabelTypes, {"labels"})) {
    if (!llvm::is_contained(kReductions, reduction_))
      in.refuseValue("reduction", "'mean', 'sum' or 'none'");
    if (classes > kMostClasses)
      refuse("{} takes at most {} classes, not {}", in.operation(), kMostClasses, classes);
    inputs_ = {{"Labels", perToken("labels")},
               {"classes", classes},
               {"ignore_index", in.integer("ignore_index").value_or(-100)}};
  }

  /// Makes room for the summaries of chunks of up to `width` classes.
  void expect(std::int64_t chunks, std::int64_t width) {
    columns_ = columnsFor(width);
    inputs_["Summaries"] = recipe_.temporary({count_, chunks * ceilDiv(width, columns_)}, "float32");
    inputs_["Picked"] = recipe_.temporary({count_, 1}, "float32");
  }

  void summarize(const Operand& logits, std::int64_t firstClass) {
    inputs_["first_class"] = firstClass;
    inputs_["first_summary"] = summaries_;
    runOnLogits("summarize", logits, {});
    summaries_ += ceilDiv(logits.size(1), columns_);
  }

  /// Gives the op its results.
  void finish() {
    const bool isReduced = reduction_ != "none";
    const Operand loss = recipe_.result(isReduced ? Shape() : shape_, "float32");
    const Operand lse = recipe_.reshaped(recipe_.result(shape_, "float32"), {count_});
    const Operand losses =
        isReduced ? recipe_.temporary({count_}, "float32") : recipe_.reshaped(loss, {count_});
    inputs_["Summaries"] = std::get<Operand>(inputs_["Summaries"]).narrowed(1, summaries_);
    inputs_["Losses"] = losses;
    run("losses", {}, {losses, lse});
    if (isReduced)
      run("total_loss", {{"reduction", reduction_}}, {recipe_.reshaped(loss, {1})});
  }

  /// The first step of a gradient.
  void findGains() {
    in_.commonDtype({"float32"}, {"dloss", "lse"});
    const Operand dloss = in_.tensor("dloss"), gains = recipe_.temporary({count_}, "float32");
    if (reduction_ != "none" && dloss.elements() != 1)
      refuse("{} needs one gradient for the {} of the losses, but {}", in_.operation(), reduction_,
             dloss.describe());
    inputs_["dLoss"] = reduction_ == "none" ? perToken("dloss") : recipe_.reshaped(dloss, {1});
    inputs_["Lse"] = perToken("lse");
    inputs_["Gains"] = gains;
    run("token_gains", {{"reduction", reduction_}}, {gains});
  }

  void differentiate(const Operand& logits, const Operand& dlogits) {
    columns_ = columnsFor(logits.size(1));
    runOnLogits("logit_gradients", logits, {dlogits});
  }

  /// The same, as a product makes the logits.
  Epilogue differentiation(std::int64_t firstClass) const {
    return {shippedFunction("losses", "logit_gradient"),
            {inputs_.at("Labels"), inputs_.at("Lse"), inputs_.at("Gains"), firstClass},
            /*fastMath=*/true};
  }

private:
  Operand perToken(std::string_view name) {
    const Operand given = in_.tensor(name);
    if (given.shape != shape_)
      refuse("{} needs {} of shape {}, one for each token, but {}", in_.operation(), name, spell(shape_),
             given.describe());
    return recipe_.reshaped(given, {count_});
  }

  void run(std::string_view kernel, Defines defines, std::vector<Operand> outputs, bool fastMath = false) {
    defines["label_type"] = labelType_;
    recipe_.run({"losses", kernel, std::move(defines), fastMath}, inputs_, std::move(outputs));
  }

  void runOnLogits(std::string_view kernel, const Operand& logits, std::vector<Operand> outputs) {
    inputs_["Logits"] = logits;
    constexpr std::int64_t kNarrowest = 32;
    Defines defines{{"dtype", logits.dtype},
                    {"rows", kBlockElements / std::max(columns_, kNarrowest)},
                    {"columns", columns_}};
    // Rows that start off a vector's boundary move in whole vectors only if the compiler knows their length.
    if (logits.size(1) * logits.elementBytes() % Operand::kAlignment != 0)
      defines["width"] = logits.size(1);
    run(kernel, defines, std::move(outputs), /*fastMath=*/true);
  }

  const Arguments& in_;
  Recipe& recipe_;
  Shape shape_; ///< Of the labels.
  std::int64_t count_;
  std::string_view reduction_;
  std::string labelType_;
  Inputs inputs_;
  std::int64_t columns_ = 0, summaries_ = 0;
};

void planLoss(const Arguments& in, Recipe& recipe) {
  in.commonDtype(kFloats, {"logits"});
  const Operand logits = rowsOf(in, "logits");
  Loss loss(in, recipe, logits, logits.size(-1));
  loss.expect(1, logits.size(-1));
  loss.summarize(asMatrix(recipe, logits), 0);
  loss.finish();
}

void planGradient(const Arguments& in, Recipe& recipe) {
  const std::string dtype = in.commonDtype(kFloats, {"logits"});
  const Operand logits = rowsOf(in, "logits");
  Loss loss(in, recipe, logits, logits.size(-1));
  loss.findGains();
  loss.differentiate(asMatrix(recipe, logits), asMatrix(recipe, recipe.result(logits.shape, dtype)));
}

/// The linear layer. Its operands are aligned here, once, or else the product of each chunk would copy them.
struct Layer {
  Layer(const Arguments& in, Recipe& recipe) : given(rowsOf(in, "x")), weight(in.tensor("weight")) {
    in.commonDtype(kFloats, {"x", "weight"});
    if (weight.rank() != 2 || weight.size(0) == 0 || weight.size(1) != given.size(-1))
      refuse("{} needs a weight [classes, {}] with at least one class, but {} and {}", in.operation(),
             given.size(-1), given.describe(), weight.describe());
    x = recipe.aligned(asMatrix(recipe, given));
    if (!weight.transposed().hasAlignedRows())
      weight = recipe.aligned(weight);
    constexpr std::int64_t kUsualChunks = 16, kWidestTile = 256, kAlignedRun = 8;
    const std::int64_t usual = roundUp(ceilDiv(classes(), kUsualChunks), kWidestTile);
    chunk = roundUp(std::min(in.integer("chunk").value_or(usual), classes()), kAlignedRun);
  }

  std::int64_t classes() const { return weight.size(0); }
  /// Of the chunk that starts with this class.
  std::int64_t width(std::int64_t first) const { return std::min(chunk, classes() - first); }

  Operand given, x, weight;
  std::int64_t chunk = 0;
};

void planLinearLoss(const Arguments& in, Recipe& recipe) {
  const Layer layer(in, recipe);
  Loss loss(in, recipe, layer.given, layer.classes());
  loss.expect(ceilDiv(layer.classes(), layer.chunk), layer.chunk);
  const Operand room = recipe.temporary({layer.x.size(0), layer.chunk}, "float32");
  for (std::int64_t first = 0; first < layer.classes(); first += layer.chunk) {
    const Operand logits = room.narrowed(1, layer.width(first));
    planMatmul(layer.x, layer.weight.sliced(0, first, logits.size(1)).transposed(), logits, in, recipe);
    loss.summarize(logits, first);
  }
  loss.finish();
}

void planLinearGradient(const Arguments& in, Recipe& recipe) {
  const Layer layer(in, recipe);
  const Operand& x = layer.x;
  Loss loss(in, recipe, layer.given, layer.classes());
  loss.findGains();
  const Operand dx = recipe.reshaped(recipe.result(layer.given.shape, x.dtype), x.shape);
  std::optional<Operand> dweight;
  if (in.flag("weight_gradient", true))
    dweight = recipe.result(layer.weight.shape, x.dtype);

  const Operand room = recipe.temporary({x.size(0), layer.chunk}, x.dtype);
  // The chunks' terms of dx are summed here, and the last product rounds the sums.
  const Shape padded{layer.chunk < layer.classes() ? x.size(0) : 0, roundUp(x.size(1), 4)};
  const Operand sums = recipe.temporary(padded, "float32").narrowed(1, x.size(1));
  const Epilogue accumulation{shippedFunction("losses", "accumulate"), {sums}};
  for (std::int64_t first = 0; first < layer.classes(); first += layer.chunk) {
    const std::int64_t width = layer.width(first);
    const Operand weight = layer.weight.sliced(0, first, width), dlogits = room.narrowed(1, width);
    planMatmul(x, weight.transposed(), dlogits, in, recipe, loss.differentiation(first));
    planMatmul(dlogits, weight, first + width == layer.classes() ? dx : sums, in, recipe,
               first == 0 ? std::nullopt : std::optional(accumulation));
    if (dweight)
      planMatmul(dlogits.transposed(), x, dweight->sliced(0, first, width), in, recipe);
  }
}

} // namespace

Operation crossEntropyOperation() {
  return {"cross_entropy", {"logits", "labels"}, {"ignore_index", "reduction"}, {}, planLoss};
}

Operation crossEntropyBackwardOperation() {
  return {"cross_entropy_backward",
          {"dloss", "logits", "labels", "lse"},
          {"ignore_index", "reduction"},
          {},
          planGradient};
}

Operation linearCrossEntropyOperation() {
  return {"linear_cross_entropy",
          {"x", "weight", "labels"},
          {"ignore_index", "reduction"},
          {{"chunk"}},
          planLinearLoss};
}

Operation linearCrossEntropyBackwardOperation() {
  return {"linear_cross_entropy_backward",
          {"dloss", "x", "weight", "labels", "lse"},
          {"ignore_index", "reduction", "weight_gradient"},
          {{"chunk"}},
          planLinearGradient};
}

} // namespace tlc::ops
