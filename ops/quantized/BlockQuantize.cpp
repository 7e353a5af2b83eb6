// The plans that round weights and activations to the block-scaled formats.
#include "ops/quantized/BlockFormats.h"

namespace tlc::ops {
namespace {

using packing::BlockFormat;

struct Encoded {
  Operand codes, scales, tensorScale, faults;
};

void encode(const Operand& x, const BlockFormat& format, Defines defines, Inputs inputs, const Encoded& to,
            Recipe& recipe) {
  defines.insert({{"format", format.name}, {"dtype", x.dtype}});
  inputs["X"] = x;
  const Operand codes = format.bits == 8 ? *to.codes.viewedAs(format.elementType) : to.codes;
  recipe.run({"block_formats", "encode", defines}, inputs,
             {*codes.viewed({x.size(0), x.size(1) / format.block, format.blockBytes()}),
              *to.scales.viewedAs(format.scaleType), to.tensorScale, to.faults});
}

Operand tensorScaleResult(const BlockFormat& format, std::int64_t count, Recipe& recipe) {
  return format.hasTensorScale() ? recipe.result({count}, "float32") : recipe.temporary({0}, "float32");
}

void planActivations(const Arguments& in, Recipe& recipe) {
  in.commonDtype(kFloats, {"x"});
  const BlockFormat* format = packing::findBlockFormat(in.text("format"));
  if (!format)
    in.refuseValue("format", "one of " + packing::blockFormatNames());
  const Operand x = in.tensor("x");
  if (x.rank() == 0 || (x.elements() == 0 && format->hasTensorScale()))
    refuse("quantize_blocks needs rows to round, but {}", x.describe());
  packing::checkOptions(*format, x.size(-1), {.roundUp = in.flag("round_up")});
  Inputs inputs;
  if (in.has("tensor_scale")) {
    const Operand given = in.tensor("tensor_scale");
    if (!format->hasTensorScale() || given.dtype != "float32" || given.elements() != 1)
      refuse("quantize_blocks's tensor_scale is one float32, and only for nvfp4, but it is {} of shape {} "
             "for {}",
             given.dtype, spell(given.shape), format->name);
    inputs["Given"] = *given.viewed({1});
  }

  const std::int64_t blocks = x.size(-1) / format->block;
  const auto result = [&](std::int64_t length, std::string_view dtype) {
    Shape shape = x.shape;
    shape.back() = length;
    return *recipe.result(shape, dtype).viewed({productOf(std::span(shape).first(x.rank() - 1)), length});
  };
  const Encoded to{result(blocks * format->blockBytes(), format->bits == 8 ? format->elementType : "uint8"),
                   result(blocks, format->scaleType), tensorScaleResult(*format, 1, recipe),
                   recipe.temporary({0}, "int64")};
  if (x.elements() > 0)
    encode(recipe.reshaped(x, {to.codes.size(0), x.size(-1)}), *format,
           {{"round_up", in.flag("round_up")}, {"is_given", in.has("tensor_scale")}}, inputs, to, recipe);
}

} // namespace

void planQuantizeWeights(const Operand& w, const BlockFormat& format, bool roundsUp, const Operand& faults,
                         Recipe& recipe) {
  const std::int64_t rows = w.size(0), blocks = w.size(1) / format.block;
  const Encoded to{recipe.result({rows, blocks * format.blockBytes()}, "uint8"),
                   recipe.result({blocks, rows}, "uint8"), tensorScaleResult(format, rows, recipe), faults};
  encode(w, format, {{"round_up", roundsUp}, {"as_weights", true}}, {}, to, recipe);
}

Operation quantizeBlocksOperation() {
  return {"quantize_blocks", {"x", "format"}, {"round_up", "tensor_scale"}, {}, planActivations};
}

} // namespace tlc::ops
