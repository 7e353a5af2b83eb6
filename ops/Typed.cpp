// The functions of <tlc/Ops.h>, which only name their arguments.
#include "tlc/Ops.h"

namespace tlc::ops {
namespace {

Call callWith(std::string_view operation, const Settings& settings, std::vector<NamedValue> arguments) {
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

} // namespace tlc::ops
