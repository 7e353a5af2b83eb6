// The functions of <tlc/Ops.h>, which only name their arguments.
#include "tlc/Ops.h"

#include <algorithm>

namespace tlc::ops {
namespace {

using namespace std::string_view_literals;

Call callWith(std::string_view operation, const Settings& settings, std::vector<NamedValue> arguments) {
  arguments.reserve(arguments.size() + 1 + settings.overrides.size());
  arguments.push_back({"target", settings.target});
  for (const auto& [name, value] : settings.overrides)
    arguments.push_back({name, value});
  return call(operation, arguments);
}

template <typename Held>
Value valueOf(const std::optional<Held>& held) {
  return held ? Value(*held) : Value();
}

Value valueOf(const std::optional<Function>& function) { return function ? Value(&*function) : Value(); }

Value valueOf(const std::vector<Value>& items) { return List{items.data(), items.size()}; }

std::vector<Value> valuesOf(std::span<const std::int64_t> numbers) {
  return {numbers.begin(), numbers.end()};
}

Call convolve(std::string_view operation, std::int64_t rank, const ConvOptions& options,
              const Settings& settings, std::vector<NamedValue> arguments) {
  const auto eachOrAll = [](const std::vector<Value>& items) {
    return items.empty() ? Value() : items.size() == 1 ? items.front() : valueOf(items);
  };
  const std::vector<Value> stride = valuesOf(options.stride), dilation = valuesOf(options.dilation);
  // A pair on its own would be read as one entry for each of two dimensions.
  std::vector<std::vector<Value>> pairs(options.padding.size());
  std::ranges::transform(options.padding, pairs.begin(), valuesOf);
  std::vector<Value> padding;
  for (const std::vector<Value>& pair : pairs)
    padding.insert(padding.end(), pairs.size() == 1 ? std::clamp<std::int64_t>(rank, 1, 3) : 1,
                   valueOf(pair));
  arguments.insert(arguments.end(), {{"stride", eachOrAll(stride)},
                                     {"padding", padding.empty() ? Value() : valueOf(padding)},
                                     {"dilation", eachOrAll(dilation)},
                                     {"groups", options.groups},
                                     {"out_dtype", options.outDtype}});
  return callWith(operation, settings, std::move(arguments));
}

std::vector<NamedValue> withFields(const QuantizedTensors& quantized, std::vector<NamedValue> arguments) {
  arguments.insert(arguments.end(), {{"quantized.dtype", quantized.dtype},
                                     {"quantized.columns", quantized.columns},
                                     {"quantized.codes", quantized.codes},
                                     {"quantized.scales", quantized.scales},
                                     {"quantized.zeros", valueOf(quantized.zeros)},
                                     {"quantized.order", valueOf(quantized.order)},
                                     {"quantized.interleaved", quantized.interleaved},
                                     {"quantized.offsets", valueOf(quantized.offsets)},
                                     {"quantized.group_length", valueOf(quantized.groupLength)},
                                     {"quantized.tensor_scale", valueOf(quantized.tensorScale)}});
  return arguments;
}

std::vector<NamedValue> withOperands(const Scaled& a, const Scaled& w, std::vector<NamedValue> arguments) {
  const auto formatOf = [](const Scaled& operand) {
    return operand.format.empty() ? Value() : Value(operand.format);
  };
  arguments.insert(arguments.end(), {{"a", a.codes},
                                     {"a_scales", a.scales},
                                     {"a_format", formatOf(a)},
                                     {"a_tensor_scale", valueOf(a.tensorScale)},
                                     {"w", w.codes},
                                     {"w_scales", w.scales},
                                     {"w_format", formatOf(w)},
                                     {"w_tensor_scale", valueOf(w.tensorScale)}});
  return arguments;
}

/// An option that is left as it was is not passed, since only some of the ops take it.
Call attend(std::string_view operation, const AttentionOptions& options, const Settings& settings,
            std::vector<NamedValue> arguments, const AttentionGradient* gradient = nullptr) {
  const auto flag = [](bool isSet) { return isSet ? Value(true) : Value(); };
  const std::vector<Value> window = valuesOf(options.window);
  arguments.insert(arguments.end(),
                   {{"causal", options.bottomRight ? Value("bottom_right") : valueOf(options.causal)},
                    {"scale", valueOf(options.scale)},
                    {"window", valueOf(window)},
                    {"softcap", valueOf(options.softcap)},
                    {"bias", valueOf(options.bias)},
                    {"dropout", valueOf(options.dropout)},
                    {"seed", options.seed},
                    {"score", valueOf(options.score)},
                    {"mask", valueOf(options.mask)},
                    {"extras", valueOf(options.extras)},
                    {"k_scale", valueOf(options.kScale)},
                    {"v_scale", valueOf(options.vScale)}});
  if (gradient)
    arguments.insert(arguments.end(), {{"d_result", gradient->dResult},
                                       {"result", gradient->result},
                                       {"lse", gradient->lse},
                                       {"d_lse", valueOf(gradient->dLse)},
                                       {"deterministic", gradient->deterministic},
                                       {"return_bias", flag(gradient->returnBias)}});
  else
    arguments.insert(arguments.end(), {{"sinks", valueOf(options.sinks)}, {"return_lse", options.returnLse}});
  std::erase_if(arguments,
                [](const NamedValue& one) { return std::holds_alternative<std::monostate>(one.value); });
  return callWith(operation, settings, std::move(arguments));
}

} // namespace

Call matmul(const DLTensor& a, const DLTensor& b, const MatmulOptions& options, const Settings& settings) {
  return callWith("matmul", settings,
                  {{"a", a},
                   {"b", b},
                   {"transpose_a", options.transposeA},
                   {"transpose_b", options.transposeB},
                   {"out_dtype", options.outDtype},
                   {"promote", options.promote},
                   {"bias", valueOf(options.bias)},
                   {"activation", options.activation},
                   {"epilogue", valueOf(options.epilogue)},
                   {"extras", valueOf(options.extras)}});
}

Call sparseCompress(const DLTensor& a, const Settings& settings) {
  return callWith("sparse_compress", settings, {{"a", a}});
}

Call sparseMatmul(const DLTensor& values, const DLTensor& metadata, const DLTensor& b,
                  const SparseMatmulOptions& options, const Settings& settings) {
  return callWith("sparse_matmul", settings,
                  {{"values", values},
                   {"metadata", metadata},
                   {"b", b},
                   {"transpose_b", options.transposeB},
                   {"out_dtype", options.outDtype}});
}

Call quantize(const DLTensor& w, std::string_view dtype, const QuantizeOptions& options,
              const Settings& settings) {
  const Value groupSize = options.groupSize == QuantizeOptions::kPerChannel  ? Value("channel"sv)
                          : options.groupSize == QuantizeOptions::kPerTensor ? Value("tensor"sv)
                                                                             : Value(options.groupSize);
  return callWith("quantize", settings,
                  {{"w", w},
                   {"dtype", dtype},
                   {"group_size", groupSize},
                   {"zero_point", options.zeroPoint},
                   {"round_up", options.roundUp}});
}

Call ternarize(const DLTensor& w, const Settings& settings) {
  return callWith("ternarize", settings, {{"w", w}});
}

Call interleave(const QuantizedTensors& quantized, const Settings& settings) {
  return callWith("interleave", settings, withFields(quantized, {}));
}

Call quantizedMatmul(const DLTensor& x, const QuantizedTensors& quantized,
                     const std::optional<DLTensor>& bias, const Settings& settings) {
  return callWith("quantized_matmul", settings, withFields(quantized, {{"x", x}, {"bias", valueOf(bias)}}));
}

Call groupedQuantizedMatmul(const DLTensor& x, const QuantizedTensors& quantized, const DLTensor& ends,
                            const std::optional<DLTensor>& bias, const Settings& settings) {
  return callWith("grouped_quantized_matmul", settings,
                  withFields(quantized, {{"x", x}, {"ends", ends}, {"bias", valueOf(bias)}}));
}

Call intMatmul(const DLTensor& a, const DLTensor& w, std::string_view aDtype, std::string_view wDtype,
               std::optional<std::int64_t> k, const Settings& settings) {
  return callWith("int_matmul", settings,
                  {{"a", a}, {"w", w}, {"a_dtype", aDtype}, {"w_dtype", wDtype}, {"k", valueOf(k)}});
}

Call bitnetLinear(const DLTensor& x, const QuantizedTensors& quantized, const BitnetOptions& options,
                  const Settings& settings) {
  return callWith(
      "bitnet_linear", settings,
      withFields(quantized,
                 {{"x", x}, {"bias", valueOf(options.bias)}, {"activation_bits", options.activationBits}}));
}

Call groupedMatmul(const DLTensor& a, const DLTensor& w, const DLTensor& ends, const std::string& outDtype,
                   const Settings& settings) {
  return callWith("grouped_matmul", settings, {{"a", a}, {"w", w}, {"ends", ends}, {"out_dtype", outDtype}});
}

Call groupedMatmulBackwardData(const DLTensor& dy, const DLTensor& w, const DLTensor& ends,
                               const std::string& outDtype, const Settings& settings) {
  return callWith("grouped_matmul_backward_data", settings,
                  {{"dy", dy}, {"w", w}, {"ends", ends}, {"out_dtype", outDtype}});
}

Call groupedMatmulBackwardWeight(const DLTensor& dy, const DLTensor& a, const DLTensor& ends,
                                 const std::string& outDtype, const Settings& settings) {
  return callWith("grouped_matmul_backward_weight", settings,
                  {{"dy", dy}, {"a", a}, {"ends", ends}, {"out_dtype", outDtype}});
}

Call route(const DLTensor& logits, const RouteOptions& options, const Settings& settings) {
  return callWith("route", settings,
                  {{"logits", logits}, {"top", options.top}, {"renormalize", options.renormalize}});
}

Call routeBackward(const DLTensor& dweights, const DLTensor& logits, const DLTensor& indices,
                   bool renormalize, const Settings& settings) {
  return callWith(
      "route_backward", settings,
      {{"dweights", dweights}, {"logits", logits}, {"indices", indices}, {"renormalize", renormalize}});
}

Call applyExperts(const DLTensor& x, const Experts& experts, const DLTensor& indices, const DLTensor& weights,
                  const Settings& settings) {
  return callWith("apply_experts", settings,
                  {{"x", x},
                   {"gate", experts.gate},
                   {"up", experts.up},
                   {"down", experts.down},
                   {"indices", indices},
                   {"weights", weights},
                   {"activation", experts.activation}});
}

Call applyExpertsBackward(const DLTensor& dy, const DLTensor& x, const Experts& experts,
                          const DLTensor& indices, const DLTensor& weights, const Settings& settings) {
  return callWith("apply_experts_backward", settings,
                  {{"dy", dy},
                   {"x", x},
                   {"gate", experts.gate},
                   {"up", experts.up},
                   {"down", experts.down},
                   {"indices", indices},
                   {"weights", weights},
                   {"activation", experts.activation}});
}

Call moe(const DLTensor& x, const Experts& experts, const DLTensor& logits, const RouteOptions& options,
         const Settings& settings) {
  return callWith("moe", settings,
                  {{"x", x},
                   {"gate", experts.gate},
                   {"up", experts.up},
                   {"down", experts.down},
                   {"logits", logits},
                   {"top", options.top},
                   {"renormalize", options.renormalize},
                   {"activation", experts.activation}});
}

Call quantizeFp8(const DLTensor& x, std::int64_t blockRows, const std::string& outDtype,
                 const Settings& settings) {
  return callWith("quantize_fp8", settings, {{"x", x}, {"block_rows", blockRows}, {"out_dtype", outDtype}});
}

Call quantizeBlocks(const DLTensor& x, std::string_view format, const BlockOptions& options,
                    const Settings& settings) {
  return callWith("quantize_blocks", settings,
                  {{"x", x},
                   {"format", format},
                   {"round_up", options.roundUp},
                   {"tensor_scale", valueOf(options.tensorScale)}});
}

Call scaledMatmul(const Scaled& a, const Scaled& w, const std::string& outDtype, const Settings& settings) {
  return callWith("scaled_matmul", settings, withOperands(a, w, {{"out_dtype", outDtype}}));
}

Call groupedScaledMatmul(const Scaled& a, const Scaled& w, const DLTensor& ends, const std::string& outDtype,
                         const Settings& settings) {
  return callWith("grouped_scaled_matmul", settings,
                  withOperands(a, w, {{"ends", ends}, {"out_dtype", outDtype}}));
}

Call attention(const DLTensor& q, const DLTensor& k, const DLTensor& v, const AttentionOptions& options,
               const Settings& settings) {
  return attend("attention", options, settings, {{"q", q}, {"k", k}, {"v", v}});
}

Call attentionBackward(const AttentionGradient& gradient, const DLTensor& q, const DLTensor& k,
                       const DLTensor& v, const AttentionOptions& options, const Settings& settings) {
  return attend("attention_backward", options, settings, {{"q", q}, {"k", k}, {"v", v}}, &gradient);
}

Call varlenAttention(const DLTensor& q, const DLTensor& k, const DLTensor& v, const DLTensor& qStarts,
                     const DLTensor& kStarts, const AttentionOptions& options, const Settings& settings) {
  return attend("varlen_attention", options, settings,
                {{"q", q}, {"k", k}, {"v", v}, {"q_starts", qStarts}, {"k_starts", kStarts}});
}

Call varlenAttentionBackward(const AttentionGradient& gradient, const DLTensor& q, const DLTensor& k,
                             const DLTensor& v, const DLTensor& qStarts, const DLTensor& kStarts,
                             const AttentionOptions& options, const Settings& settings) {
  return attend("varlen_attention_backward", options, settings,
                {{"q", q}, {"k", k}, {"v", v}, {"q_starts", qStarts}, {"k_starts", kStarts}}, &gradient);
}

Call pagedAttention(const DLTensor& q, const DLTensor& kPages, const DLTensor& vPages, const DLTensor& table,
                    const DLTensor& lengths, const AttentionOptions& options, const Settings& settings) {
  return attend("paged_attention", options, settings,
                {{"q", q}, {"k_pages", kPages}, {"v_pages", vPages}, {"table", table}, {"lengths", lengths}});
}

Call mlaDecode(const DLTensor& q, const DLTensor& cache, const DLTensor& table, const DLTensor& lengths,
               std::int64_t valueDim, const AttentionOptions& options, const Settings& settings) {
  return attend(
      "mla_decode", options, settings,
      {{"q", q}, {"cache", cache}, {"table", table}, {"lengths", lengths}, {"value_dim", valueDim}});
}

Call softmax(const DLTensor& x, const Settings& settings) {
  return callWith("softmax", settings, {{"x", x}});
}

Call rmsNorm(const DLTensor& x, const DLTensor& weight, double eps, const Settings& settings) {
  return callWith("rms_norm", settings, {{"x", x}, {"weight", weight}, {"eps", eps}});
}

Call layerNorm(const DLTensor& x, const DLTensor& weight, const DLTensor& bias, double eps,
               const Settings& settings) {
  return callWith("layer_norm", settings, {{"x", x}, {"weight", weight}, {"bias", bias}, {"eps", eps}});
}

Call addRmsNorm(const DLTensor& x, const DLTensor& residual, const DLTensor& weight, double eps,
                const Settings& settings) {
  return callWith("add_rms_norm", settings,
                  {{"x", x}, {"residual", residual}, {"weight", weight}, {"eps", eps}});
}

Call addLayerNorm(const DLTensor& x, const DLTensor& residual, const DLTensor& weight, const DLTensor& bias,
                  double eps, const Settings& settings) {
  return callWith("add_layer_norm", settings,
                  {{"x", x}, {"residual", residual}, {"weight", weight}, {"bias", bias}, {"eps", eps}});
}

Call softmaxBackward(const DLTensor& dy, const DLTensor& y, const Settings& settings) {
  return callWith("softmax_backward", settings, {{"dy", dy}, {"y", y}});
}

Call rmsNormBackward(const DLTensor& dy, const DLTensor& x, const DLTensor& weight, double eps,
                     const std::optional<DLTensor>& dresidual, const Settings& settings) {
  return callWith(
      "rms_norm_backward", settings,
      {{"dy", dy}, {"x", x}, {"weight", weight}, {"eps", eps}, {"dresidual", valueOf(dresidual)}});
}

Call layerNormBackward(const DLTensor& dy, const DLTensor& x, const DLTensor& weight, double eps,
                       const std::optional<DLTensor>& dresidual, const Settings& settings) {
  return callWith(
      "layer_norm_backward", settings,
      {{"dy", dy}, {"x", x}, {"weight", weight}, {"eps", eps}, {"dresidual", valueOf(dresidual)}});
}

Call swiglu(const DLTensor& gate, const DLTensor& up, const Settings& settings) {
  return callWith("swiglu", settings, {{"gate", gate}, {"up", up}});
}

Call swigluBackward(const DLTensor& dy, const DLTensor& gate, const DLTensor& up, const Settings& settings) {
  return callWith("swiglu_backward", settings, {{"dy", dy}, {"gate", gate}, {"up", up}});
}

Call rotary(const DLTensor& q, const DLTensor& k, const DLTensor& cos, const DLTensor& sin,
            const RotaryOptions& options, const Settings& settings) {
  return callWith("rotary", settings,
                  {{"q", q},
                   {"k", k},
                   {"cos", cos},
                   {"sin", sin},
                   {"interleaved", options.interleaved},
                   {"head_axis", options.headAxis}});
}

Call rotaryBackward(const DLTensor& dq, const DLTensor& dk, const DLTensor& cos, const DLTensor& sin,
                    const RotaryOptions& options, const Settings& settings) {
  return callWith("rotary_backward", settings,
                  {{"dq", dq},
                   {"dk", dk},
                   {"cos", cos},
                   {"sin", sin},
                   {"interleaved", options.interleaved},
                   {"head_axis", options.headAxis}});
}

Call crossEntropy(const DLTensor& logits, const DLTensor& labels, const LossOptions& options,
                  const Settings& settings) {
  return callWith("cross_entropy", settings,
                  {{"logits", logits},
                   {"labels", labels},
                   {"ignore_index", options.ignoreIndex},
                   {"reduction", options.reduction}});
}

Call crossEntropyBackward(const DLTensor& dloss, const DLTensor& logits, const DLTensor& labels,
                          const DLTensor& lse, const LossOptions& options, const Settings& settings) {
  return callWith("cross_entropy_backward", settings,
                  {{"dloss", dloss},
                   {"logits", logits},
                   {"labels", labels},
                   {"lse", lse},
                   {"ignore_index", options.ignoreIndex},
                   {"reduction", options.reduction}});
}

Call linearCrossEntropy(const DLTensor& x, const DLTensor& weight, const DLTensor& labels,
                        const LossOptions& options, const Settings& settings) {
  return callWith("linear_cross_entropy", settings,
                  {{"x", x},
                   {"weight", weight},
                   {"labels", labels},
                   {"ignore_index", options.ignoreIndex},
                   {"reduction", options.reduction}});
}

Call linearCrossEntropyBackward(const DLTensor& dloss, const DLTensor& x, const DLTensor& weight,
                                const DLTensor& labels, const DLTensor& lse, const LossOptions& options,
                                bool weightGradient, const Settings& settings) {
  return callWith("linear_cross_entropy_backward", settings,
                  {{"dloss", dloss},
                   {"x", x},
                   {"weight", weight},
                   {"labels", labels},
                   {"lse", lse},
                   {"ignore_index", options.ignoreIndex},
                   {"reduction", options.reduction},
                   {"weight_gradient", weightGradient}});
}

Call conv(const DLTensor& x, const DLTensor& w, const ConvOptions& options, const Settings& settings) {
  return convolve("conv", w.ndim - 2, options, settings, {{"x", x}, {"w", w}});
}

Call convBackwardData(const DLTensor& dy, const DLTensor& w, const std::vector<std::int64_t>& inputShape,
                      const ConvOptions& options, const Settings& settings) {
  return convolve("conv_backward_data", w.ndim - 2, options, settings,
                  {{"dy", dy}, {"w", w}, {"input_shape", valueOf(valuesOf(inputShape))}});
}

Call convBackwardWeight(const DLTensor& dy, const DLTensor& x, const std::vector<std::int64_t>& filterShape,
                        const ConvOptions& options, bool deterministic, const Settings& settings) {
  return convolve("conv_backward_weight", std::ssize(filterShape), options, settings,
                  {{"dy", dy},
                   {"x", x},
                   {"filter_shape", valueOf(valuesOf(filterShape))},
                   {"deterministic", deterministic}});
}

} // namespace tlc::ops
