// The shipped kernels as functions, which pick their own tiles. docs/ops.md says what each computes.
//
//     const tlc::ops::Call product = tlc::ops::matmul(a, b, {.activation = "relu"});
//     product.launch(c, stream); // c has the type `product.outputs()[0]`.
#pragma once

#include "tlc/Call.h"
#include "tlc/Quantized.h"

#include <array>
#include <optional>

namespace tlc::ops {

/// What every op takes.
struct Settings {
  std::string target;                            ///< Empty for the best that the tensors' device runs.
  std::map<std::string, std::int64_t> overrides; ///< Of the op's own choices, such as {"block_M", 64}.
};

struct MatmulOptions {
  bool transposeA = false;
  bool transposeB = false;
  std::string outDtype;
  bool promote = false;
  std::optional<DLTensor> bias;
  std::string activation;
  std::optional<Function> epilogue; ///< `f(value, row, column, *extras)`, after the activation.
  std::vector<Value> extras;        ///< Tensors and numbers.
};

TLC_API Call matmul(const DLTensor& a, const DLTensor& b, const MatmulOptions& options = {},
                    const Settings& settings = {});

/// Its outputs are the values and the metadata.
TLC_API Call sparseCompress(const DLTensor& a, const Settings& settings = {});

struct SparseMatmulOptions {
  bool transposeB = false;
  std::string outDtype;
};

TLC_API Call sparseMatmul(const DLTensor& values, const DLTensor& metadata, const DLTensor& b,
                          const SparseMatmulOptions& options = {}, const Settings& settings = {});

/// The fields of a `tlc::Quantized`, for weights that lie on any device.
struct QuantizedTensors {
  std::string dtype;
  std::int64_t columns = 0;
  DLTensor codes;
  DLTensor scales;
  std::optional<DLTensor> zeros;
  std::optional<DLTensor> order;
  bool interleaved = false;
  std::optional<DLTensor> offsets;
  std::optional<std::int64_t> groupLength;
  std::optional<DLTensor> tensorScale;
};

// These three give the bytes and the errors of the host's functions in <tlc/Quantized.h>. A launch waits for
// them where an error may depend on the values.

/// Its outputs are the codes and the scales, then any zero points, then with one bit the offsets. NVFP4's
/// third is the tensor scale.
TLC_API Call quantize(const DLTensor& w, std::string_view dtype, const QuantizeOptions& options = {},
                      const Settings& settings = {});
/// Its outputs are the codes, of int2, and the scales.
TLC_API Call ternarize(const DLTensor& w, const Settings& settings = {});
/// Its output is the new codes.
TLC_API Call interleave(const QuantizedTensors& quantized, const Settings& settings = {});

TLC_API Call quantizedMatmul(const DLTensor& x, const QuantizedTensors& quantized,
                             const std::optional<DLTensor>& bias = {}, const Settings& settings = {});

/// The same for groups of x's rows, as in `groupedMatmul`. The weights are block-scaled, and their rows are
/// those of one group after another. The bias is [groups, N].
TLC_API Call groupedQuantizedMatmul(const DLTensor& x, const QuantizedTensors& quantized,
                                    const DLTensor& ends, const std::optional<DLTensor>& bias = {},
                                    const Settings& settings = {});

TLC_API Call intMatmul(const DLTensor& a, const DLTensor& w, std::string_view aDtype, std::string_view wDtype,
                       std::optional<std::int64_t> k = {}, const Settings& settings = {});

struct BitnetOptions {
  std::optional<DLTensor> bias;
  std::int64_t activationBits = 8;
};

TLC_API Call bitnetLinear(const DLTensor& x, const QuantizedTensors& quantized,
                          const BitnetOptions& options = {}, const Settings& settings = {});

/// Rows `ends[g - 1]` to `ends[g]` of a [M, K] are multiplied by w[g], of w [groups, K, N]. docs/experts.md
/// describes this function and those down to `groupedScaledMatmul`.
TLC_API Call groupedMatmul(const DLTensor& a, const DLTensor& w, const DLTensor& ends,
                           const std::string& outDtype = {}, const Settings& settings = {});
/// The gradient of a.
TLC_API Call groupedMatmulBackwardData(const DLTensor& dy, const DLTensor& w, const DLTensor& ends,
                                       const std::string& outDtype = {}, const Settings& settings = {});
/// The gradient of w.
TLC_API Call groupedMatmulBackwardWeight(const DLTensor& dy, const DLTensor& a, const DLTensor& ends,
                                         const std::string& outDtype = {}, const Settings& settings = {});

struct RouteOptions {
  std::int64_t top = 2;
  bool renormalize = true;
};

/// Its outputs are the indices and the weights of each token's experts.
TLC_API Call route(const DLTensor& logits, const RouteOptions& options = {}, const Settings& settings = {});
/// From the gradient of `route`'s weights, that of its logits.
TLC_API Call routeBackward(const DLTensor& dweights, const DLTensor& logits, const DLTensor& indices,
                           bool renormalize = true, const Settings& settings = {});

struct Experts {
  DLTensor gate; ///< [experts, model, hidden], like `up`.
  DLTensor up;
  DLTensor down; ///< [experts, hidden, model].
  std::string activation = "silu";
};

TLC_API Call applyExperts(const DLTensor& x, const Experts& experts, const DLTensor& indices,
                          const DLTensor& weights, const Settings& settings = {});
/// Its outputs are the gradients of `x`, of the experts' gate, up and down, and of `weights`.
TLC_API Call applyExpertsBackward(const DLTensor& dy, const DLTensor& x, const Experts& experts,
                                  const DLTensor& indices, const DLTensor& weights,
                                  const Settings& settings = {});
/// `route`, and then `applyExperts`.
TLC_API Call moe(const DLTensor& x, const Experts& experts, const DLTensor& logits,
                 const RouteOptions& options = {}, const Settings& settings = {});

/// Its outputs are the codes, and a scale for each block of 128 columns and `blockRows` rows: 1 or 128.
TLC_API Call quantizeFp8(const DLTensor& x, std::int64_t blockRows = 1, const std::string& outDtype = {},
                         const Settings& settings = {});

struct BlockOptions {
  bool roundUp = false;                ///< An MX format's scales, so that no element is clipped.
  std::optional<DLTensor> tensorScale; ///< NVFP4's, if it is not to follow from x.
};

/// Its outputs are the codes and the scales of a block-scaled format such as "mxfp4", and then NVFP4's tensor
/// scale.
TLC_API Call quantizeBlocks(const DLTensor& x, std::string_view format, const BlockOptions& options = {},
                            const Settings& settings = {});

/// What `quantizeFp8` or `quantizeBlocks` gives.
struct Scaled {
  DLTensor codes;
  DLTensor scales;
  std::optional<DLTensor> tensorScale = std::nullopt;
  std::string format = {}; ///< Needed only if the types and shapes fit several.
};

TLC_API Call scaledMatmul(const Scaled& a, const Scaled& w, const std::string& outDtype = {},
                          const Settings& settings = {});
TLC_API Call groupedScaledMatmul(const Scaled& a, const Scaled& w, const DLTensor& ends,
                                 const std::string& outDtype = {}, const Settings& settings = {});

/// docs/attention.md says which ops take which.
struct AttentionOptions {
  std::optional<bool> causal; ///< By default, only over pages.
  std::optional<double> scale;
  bool bottomRight = false;                      ///< Causal, with the last query at the last key.
  std::array<std::int64_t, 2> window = {-1, -1}; ///< The keys seen before and after a query's own. -1 is all.
  std::optional<double> softcap;
  std::optional<DLTensor> sinks;
  std::optional<DLTensor> bias;
  std::optional<double> dropout;
  Value seed;
  std::optional<Function> score; ///< `f(score, batch, head, query, key, *extras)`
  std::optional<Function> mask;  ///< `f(batch, head, query, key, *extras)`
  std::vector<Value> extras;
  bool returnLse = false;
  std::optional<double> kScale; ///< Of a cache of 8-bit floats.
  std::optional<double> vScale;
};

/// What a backward pass takes besides the forward pass's arguments.
struct AttentionGradient {
  DLTensor dResult;
  DLTensor result;
  DLTensor lse;
  std::optional<DLTensor> dLse;
  bool deterministic = false;
  bool returnBias = false;
};

TLC_API Call attention(const DLTensor& q, const DLTensor& k, const DLTensor& v,
                       const AttentionOptions& options = {}, const Settings& settings = {});
TLC_API Call attentionBackward(const AttentionGradient& gradient, const DLTensor& q, const DLTensor& k,
                               const DLTensor& v, const AttentionOptions& options = {},
                               const Settings& settings = {});
TLC_API Call varlenAttention(const DLTensor& q, const DLTensor& k, const DLTensor& v, const DLTensor& qStarts,
                             const DLTensor& kStarts, const AttentionOptions& options = {},
                             const Settings& settings = {});
TLC_API Call varlenAttentionBackward(const AttentionGradient& gradient, const DLTensor& q, const DLTensor& k,
                                     const DLTensor& v, const DLTensor& qStarts, const DLTensor& kStarts,
                                     const AttentionOptions& options = {}, const Settings& settings = {});
TLC_API Call pagedAttention(const DLTensor& q, const DLTensor& kPages, const DLTensor& vPages,
                            const DLTensor& table, const DLTensor& lengths,
                            const AttentionOptions& options = {}, const Settings& settings = {});
TLC_API Call mlaDecode(const DLTensor& q, const DLTensor& cache, const DLTensor& table,
                       const DLTensor& lengths, std::int64_t valueDim = 512,
                       const AttentionOptions& options = {}, const Settings& settings = {});

TLC_API Call softmax(const DLTensor& x, const Settings& settings = {});
TLC_API Call rmsNorm(const DLTensor& x, const DLTensor& weight, double eps = 1e-6,
                     const Settings& settings = {});
TLC_API Call layerNorm(const DLTensor& x, const DLTensor& weight, const DLTensor& bias, double eps = 1e-5,
                       const Settings& settings = {});

/// The outputs of these two are the norm of x + residual, and that sum.
TLC_API Call addRmsNorm(const DLTensor& x, const DLTensor& residual, const DLTensor& weight,
                        double eps = 1e-6, const Settings& settings = {});
TLC_API Call addLayerNorm(const DLTensor& x, const DLTensor& residual, const DLTensor& weight,
                          const DLTensor& bias, double eps = 1e-5, const Settings& settings = {});

/// docs/training.md describes the ops from here to the losses. A gradient's op has an output for each
/// operand.
TLC_API Call softmaxBackward(const DLTensor& dy, const DLTensor& y, const Settings& settings = {});
TLC_API Call rmsNormBackward(const DLTensor& dy, const DLTensor& x, const DLTensor& weight, double eps = 1e-6,
                             const std::optional<DLTensor>& dresidual = {}, const Settings& settings = {});
TLC_API Call layerNormBackward(const DLTensor& dy, const DLTensor& x, const DLTensor& weight,
                               double eps = 1e-5, const std::optional<DLTensor>& dresidual = {},
                               const Settings& settings = {});

TLC_API Call swiglu(const DLTensor& gate, const DLTensor& up, const Settings& settings = {});
TLC_API Call swigluBackward(const DLTensor& dy, const DLTensor& gate, const DLTensor& up,
                            const Settings& settings = {});

struct RotaryOptions {
  bool interleaved = false;
  std::int64_t headAxis = 1; ///< 1 for [batch, heads, length, dim], and 2 for [batch, length, heads, dim].
};

TLC_API Call rotary(const DLTensor& q, const DLTensor& k, const DLTensor& cos, const DLTensor& sin,
                    const RotaryOptions& options = {}, const Settings& settings = {});
TLC_API Call rotaryBackward(const DLTensor& dq, const DLTensor& dk, const DLTensor& cos, const DLTensor& sin,
                            const RotaryOptions& options = {}, const Settings& settings = {});

struct LossOptions {
  std::int64_t ignoreIndex = -100;
  std::string reduction = "mean"; ///< Or "sum" or "none".
};

/// Its outputs are the loss and `lse`, which the gradient takes.
TLC_API Call crossEntropy(const DLTensor& logits, const DLTensor& labels, const LossOptions& options = {},
                          const Settings& settings = {});
TLC_API Call crossEntropyBackward(const DLTensor& dloss, const DLTensor& logits, const DLTensor& labels,
                                  const DLTensor& lse, const LossOptions& options = {},
                                  const Settings& settings = {});
/// The same for the logits x weight^T, of which it stores only a range of classes at a time.
TLC_API Call linearCrossEntropy(const DLTensor& x, const DLTensor& weight, const DLTensor& labels,
                                const LossOptions& options = {}, const Settings& settings = {});
TLC_API Call linearCrossEntropyBackward(const DLTensor& dloss, const DLTensor& x, const DLTensor& weight,
                                        const DLTensor& labels, const DLTensor& lse,
                                        const LossOptions& options = {}, bool weightGradient = true,
                                        const Settings& settings = {});

/// A list is empty for the default, has one entry for all the spatial dimensions, or one for each.
struct ConvOptions {
  std::vector<std::int64_t> stride;
  std::vector<std::array<std::int64_t, 2>> padding; ///< Before and after the image.
  std::vector<std::int64_t> dilation;
  std::int64_t groups = 1;
  std::string outDtype;
};

/// x [N, *space, G * C] and w [G * K, *filter, C] give [N, *places, G * K].
TLC_API Call conv(const DLTensor& x, const DLTensor& w, const ConvOptions& options = {},
                  const Settings& settings = {});
/// The gradient of x, whose spatial sizes are `inputShape`.
TLC_API Call convBackwardData(const DLTensor& dy, const DLTensor& w,
                              const std::vector<std::int64_t>& inputShape, const ConvOptions& options = {},
                              const Settings& settings = {});
/// The gradient of w, whose spatial sizes are `filterShape`. Unless it is `deterministic`, blocks may add
/// their parts in any order.
TLC_API Call convBackwardWeight(const DLTensor& dy, const DLTensor& x,
                                const std::vector<std::int64_t>& filterShape, const ConvOptions& options = {},
                                bool deterministic = true, const Settings& settings = {});

} // namespace tlc::ops
