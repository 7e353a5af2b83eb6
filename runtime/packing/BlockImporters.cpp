// Takes the block-scaled weights of other tools' checkpoints. Their codes lie as tlc's do, so only the scales
// move.
#include "runtime/packing/BlockFormats.h"
#include "runtime/packing/Codes.h"
#include "tlc/Error.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace tlc {
namespace {

using packing::BlockFormat;
using packing::expectShape;
using packing::expectType;
using packing::findBlockFormat;

struct Named {
  std::string_view name;
  const Array& array;
};

/// `scales` are [..., N, blocks], and `codes` hold the bytes of so many blocks.
Quantized assemble(const BlockFormat& format, const Array& codes, const Array& scales) {
  const std::int64_t blocks = scales.shape().back(), rows = scales.size() / blocks;
  Quantized weights{.dtype = std::string(format.name),
                    .columns = blocks * format.block,
                    .codes = Array({rows, blocks * format.blockBytes()}, "uint8"),
                    .scales = Array({blocks, rows}, "uint8")};
  llvm::copy(codes.bytes(), weights.codes.bytes().begin());
  for (std::int64_t row = 0; row < rows; ++row)
    for (std::int64_t block = 0; block < blocks; ++block)
      weights.scales.bytes()[block * rows + row] = scales.bytes()[row * blocks + block];
  return weights;
}

void checkScales(const BlockFormat& format, const Named& scales) {
  expectType(scales.name, scales.array, {format.scaleType, "uint8"});
  if (scales.array.shape().size() < 2 || scales.array.size() == 0)
    throw Error(fmt::format("{} must be [..., N, K / {}] and not empty, but its shape is {}", scales.name,
                            format.block, packing::spell(scales.array.shape())));
}

Quantized importRows(const BlockFormat& format, const Named& codes, const Named& scales) {
  checkScales(format, scales);
  expectType(codes.name, codes.array, {format.bits == 8 ? format.elementType : "uint8"});
  Shape shape = scales.array.shape();
  shape.back() *= format.blockBytes();
  expectShape(codes.name, codes.array, shape);
  return assemble(format, codes.array, scales.array);
}

/// There is one for all of a stack's matrices, or one for each.
Quantized importNvfp4(const Named& codes, const Named& scales, const Named& tensorScale, bool divides) {
  Quantized weights = importRows(*findBlockFormat("nvfp4"), codes, scales);
  expectType(tensorScale.name, tensorScale.array, packing::kScaleTypes);
  const std::int64_t rows = weights.codes.shape()[0], matrices = rows / scales.array.shape().end()[-2],
                     count = tensorScale.array.size();
  if (count != 1 && count != matrices)
    throw Error(fmt::format("{} must be one number{}, but its shape is {}", tensorScale.name,
                            matrices > 1 ? fmt::format(", or one for each of {} matrices", matrices) : "",
                            packing::spell(tensorScale.array.shape())));
  weights.tensorScale = Array({rows}, "float32");
  for (std::int64_t row = 0; row < rows; ++row) {
    const double scale = tensorScale.array.at(row / (rows / count));
    if (!(scale > 0) || std::isinf(scale))
      throw Error(fmt::format("{} must be positive and finite, but it has {}", tensorScale.name, scale));
    weights.tensorScale->set(row, divides ? 1 / scale : scale);
  }
  // Blackwell's instructions take these as unsigned.
  if (llvm::any_of(scales.array.bytes(), [](auto byte) { return static_cast<std::uint8_t>(byte) > 0x80; }))
    throw Error(fmt::format("{} has a negative scale, which NVFP4 does not allow", scales.name));
  return weights;
}

} // namespace

Quantized importGptOss(const Array& blocks, const Array& scales) {
  const BlockFormat& format = *findBlockFormat("mxfp4");
  checkScales(format, {"scales", scales});
  expectType("blocks", blocks, {"uint8"});
  Shape shape = scales.shape();
  shape.push_back(format.blockBytes());
  expectShape("blocks", blocks, shape);
  return assemble(format, blocks, scales);
}

Quantized importModelOpt(const Array& weight, const Array& weightScale, const Array& weightScale2) {
  return importNvfp4({"weight", weight}, {"weight_scale", weightScale}, {"weight_scale_2", weightScale2},
                     /*divides=*/false);
}

Quantized importCompressedTensors(const Array& weight, const Array& weightScale,
                                  const std::optional<Array>& weightGlobalScale) {
  const Named codes{"weight", weight}, scales{"weight_scale", weightScale};
  if (weightGlobalScale)
    return importNvfp4(codes, scales, {"weight_global_scale", *weightGlobalScale}, /*divides=*/true);
  if (weightScale.dtype() == "float8_e4m3fn")
    throw Error("weight_scale is float8_e4m3fn, so the weights are NVFP4 and need their weight_global_scale");
  return importRows(*findBlockFormat(weight.dtype() == "float8_e4m3fn" ? "mxfp8" : "mxfp4"), codes, scales);
}

} // namespace tlc
