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
                                     {"quantized.group_length", valueOf(quantized.groupLength)}});
  return arguments;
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
                  {{"w", w}, {"dtype", dtype}, {"group_size", groupSize}, {"zero_point", options.zeroPoint}});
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

Call attention(const DLTensor& q, const DLTensor& k, const DLTensor& v, const AttentionOptions& options,
               const Settings& settings) {
  return callWith(
      "attention", settings,
      {{"q", q}, {"k", k}, {"v", v}, {"causal", options.causal}, {"scale", valueOf(options.scale)}});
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
