// Matrices of weights that are held as narrow numbers and scales: making, importing and storing them.
#pragma once

#include "tlc/Packing.h"

#include <optional>

namespace tlc {

/// A matrix [N, K], whose rows are cut into groups:
///
///     w[n, order[k]] = (codes[n, k] - zeros[group, n]) * scales[group, n] + offsets[group, n]
///
/// `dtype` may also name a block-scaled format: "mxfp8", "mxfp8_e5m2", "mxfp6", "mxfp6_e3m2", "mxfp4" or
/// "nvfp4". Then the codes and the scales are uint8, the bytes of that format's floats, and
///
///     w[n, k] = codes[n, k] * scales[group, n] * tensorScale[n]
struct Quantized {
  std::string dtype;        ///< Of the codes: "int2", "int4", "int8", or "uint1" to "uint7".
  std::int64_t columns = 0; ///< K.
  Array codes;              ///< uint8 [N, ceil(K * bits / 8)], as `pack` gives, or int8 [N, K].
  Array scales;             ///< [groups, N], of float16, bfloat16 or float32.
  /// int8 [groups, N]. Without them, zero is the middle code: 8 for uint4, and 0 for int4.
  std::optional<Array> zeros = std::nullopt;
  /// int32 [K]. Without it, the columns are in their own order.
  std::optional<Array> order = std::nullopt;
  bool interleaved = false; ///< See `interleave`.
  /// Of the shape and type of `scales`. Without them, nothing is added.
  std::optional<Array> offsets = std::nullopt;
  /// Of every group but the last, which may be shorter. Without it, the groups are of equal length.
  std::optional<std::int64_t> groupLength = std::nullopt;
  /// float32 [N], of NVFP4 alone. Each row has a copy, so that the rows of several matrices can be stacked.
  std::optional<Array> tensorScale = std::nullopt;
};

/// Throws unless the parts of `weights` fit together. Every function that takes them does this.
TLC_API void validate(const Quantized& weights);

struct QuantizeOptions {
  static constexpr std::int64_t kPerChannel = -1; ///< A group is a row.
  static constexpr std::int64_t kPerTensor = -2;  ///< And all rows have the same scale.

  std::int64_t groupSize = 128;
  bool zeroPoint = false; ///< Spreads the codes from a group's least value to its greatest.
  bool roundUp = false; ///< An MX format's scales, so that no weight is clipped. OCP's rule rounds them down.
};

/// Rounds each weight to the nearest code. Scales have the type of `weights`, or float32 if that is wider.
/// With one bit, a weight becomes the mean magnitude of its group, with its own sign; or with `zeroPoint`,
/// the nearer of two means: of the weights below the group's mean, and of those above.
/// A block-scaled format has its own size of groups.
TLC_API Quantized quantize(const Array& weights, std::string_view dtype, const QuantizeOptions& options = {});

/// BitNet's weights: -1, 0 or 1 as int2, times the mean magnitude of the whole matrix.
TLC_API Quantized ternarize(const Array& weights);

/// float32 [N, K].
TLC_API Array dequantize(const Quantized& weights);

/// The same weights of 2 or 4 bits, in the order in which the threads of a matrix instruction want them. The
/// codes become int32, and each row is padded to a multiple of 16 bytes. Block-scaled weights stay as they
/// are.
TLC_API Quantized interleave(Quantized weights);

struct GptqOptions {
  int bits = 4;
  int version = 1; ///< The first stores each zero point less one.
  /// That of the checkpoint's configuration, where -1 means a whole row. Without it, `g_idx` tells; without
  /// both it is K / groups, which is wrong if the last group is short.
  std::optional<std::int64_t> groupSize = std::nullopt;
};

/// The tensors of a GPTQ layer. `groupIndices` is its `g_idx`, which act-order layers need.
/// Weights of 8 bits become int8: 128 is taken from each code and each zero point.
TLC_API Quantized importGptq(const Array& qweight, const Array& qzeros, const Array& scales,
                             const std::optional<Array>& groupIndices, const GptqOptions& options = {});

/// The tensors of a 4-bit AWQ layer, in its GEMM format.
TLC_API Quantized importAwq(const Array& qweight, const Array& qzeros, const Array& scales);

/// The tensors of a Hugging Face BitNet layer. `linearClass` is the one in its configuration: "bitlinear"
/// divides by the scale, and "autobitlinear" multiplies.
TLC_API Quantized importBitNet(const Array& weight, const Array& weightScale, std::string_view linearClass);

/// Bytes of uint4 codes. `scales` and `zeroPoints` each have one element, N, or [N, groups].
TLC_API Quantized importTorchao(const Array& packed, const Array& scales, const Array& zeroPoints,
                                BitOrder order);
/// The same with `BitOrder::High`, which is right only for the UInt4Tensor that torchao has removed.
TLC_API Quantized importTorchao(const Array& packed, const Array& scales, const Array& zeroPoints);

// These three also take stacks of experts, whose rows then follow each other.

/// gpt-oss's MXFP4 `*_blocks` [..., N, K / 32, 16] and `*_scales` [..., N, K / 32].
TLC_API Quantized importGptOss(const Array& blocks, const Array& scales);
/// An NVFP4 layer of NVIDIA's Model Optimizer.
TLC_API Quantized importModelOpt(const Array& weight, const Array& weightScale, const Array& weightScale2);
/// A layer of compressed-tensors: the `weight_packed` of NVFP4, which has a global scale, or of MXFP4; or the
/// `weight` of MXFP8.
TLC_API Quantized importCompressedTensors(const Array& weight, const Array& weightScale,
                                          const std::optional<Array>& weightGlobalScale = std::nullopt);

/// A safetensors file, with a format version and a checksum. It appears whole or not at all.
TLC_API void saveQuantized(const Quantized& weights, const std::string& path);
TLC_API Quantized loadQuantized(const std::string& path);

} // namespace tlc
