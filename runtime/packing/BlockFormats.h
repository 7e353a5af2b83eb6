// The block-scaled formats: OCP's MX family, and NVFP4.
#pragma once

#include "tlc/Quantized.h"

#include <string_view>

namespace tlc::packing {

/// Each `block` elements along a row share a scale of one byte.
struct BlockFormat {
  std::string_view name;
  std::string_view elementType;
  int bits = 0;
  int block = 32;
  std::string_view scaleType = "float8_e8m0fnu";

  int blockBytes() const { return block * bits / 8; }
  /// A scale that is no power of two has little range, so a float32 of the whole tensor makes up for it.
  bool hasTensorScale() const { return scaleType != "float8_e8m0fnu"; }
};

inline constexpr BlockFormat kBlockFormats[] = {
    {"mxfp8", "float8_e4m3fn", 8}, {"mxfp8_e5m2", "float8_e5m2", 8},
    {"mxfp6", "float6_e2m3fn", 6}, {"mxfp6_e3m2", "float6_e3m2fn", 6},
    {"mxfp4", "float4_e2m1fn", 4}, {"nvfp4", "float4_e2m1fn", 4, 16, "float8_e4m3fn"}};

/// Null for any other name.
const BlockFormat* findBlockFormat(std::string_view name);
/// For an error.
std::string blockFormatNames();

/// Throws unless rows of so many columns can be quantized with these options.
void checkOptions(const BlockFormat& format, std::int64_t columns, const QuantizeOptions& options);

/// The weights are a matrix of finite floats. kernels/block_formats.py must give the same bytes.
Quantized quantizeBlocks(const Array& weights, const BlockFormat& format, const QuantizeOptions& options);
Array dequantizeBlocks(const Quantized& weights, const BlockFormat& format);

} // namespace tlc::packing
