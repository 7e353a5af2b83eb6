// The plans of 8-bit floats with a scale for each block: their quantizer, and dense and grouped products.
// Products whose scales are bytes go on to BlockProducts.cpp.
#include "ops/products/Grouped.h"
#include "ops/products/ProductTypes.h"
#include "ops/quantized/BlockFormats.h"

#include "llvm/ADT/STLExtras.h"

namespace tlc::ops {
namespace {

constexpr std::string_view kQuarters[] = {"float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz",
                                          "float8_e5m2fnuz"};

Shape scalesShape(Shape shape, std::int64_t blockRows) {
  shape.end()[-2] = ceilDiv(shape.end()[-2], blockRows);
  shape.back() = ceilDiv(shape.back(), kScaleBlock);
  return shape;
}

void planQuantize(const Arguments& in, Recipe& recipe) {
  const std::string dtype = in.commonDtype(kFloats, {"x"}), outType = in.dtype("out_dtype", kQuarters[0]);
  const std::int64_t blockRows = in.integer("block_rows").value_or(1);
  const Operand x = in.tensor("x");
  if (blockRows != 1 && blockRows != kScaleBlock)
    in.refuseValue("block_rows", "1 or 128");
  if (!llvm::is_contained(kQuarters, outType))
    in.refuseValue("out_dtype", "an 8-bit float");
  if (x.rank() < 2)
    refuse("quantize_fp8 needs a matrix or a batch of them, but {}", x.describe());
  const Operand codes = recipe.result(x.shape, outType),
                scales = recipe.result(scalesShape(x.shape, blockRows), "float32");
  if (x.elements() == 0)
    return;
  const auto batched = [&](const Operand& operand) {
    return recipe.reshaped(operand, {operand.elements() / operand.size(-2) / operand.size(-1),
                                     operand.size(-2), operand.size(-1)});
  };
  recipe.run({"block_scales",
              "quantize_blocks",
              {{"square", blockRows > 1}, {"dtype", dtype}, {"out_type", outType}}},
             {{"X", batched(x)}}, {batched(codes), batched(scales)});
}

Operand scalesOf(const Arguments& in, std::string_view name, const Operand& codes, std::int64_t blockRows) {
  Operand scales = in.tensor(name);
  if (const Shape wanted = scalesShape(codes.shape, blockRows);
      scales.shape != wanted || scales.dtype != "float32")
    refuse("{}'s {} must be float32 of shape {}, one for each {}x{} of {}, but it is {} of shape {}",
           in.operation(), name, spell(wanted), blockRows, kScaleBlock, codes.name, scales.dtype,
           spell(scales.shape));
  return scales;
}

/// `tables` are those of `listTiles`, if the rows are `grouped`.
Operand scalesByTile(const Operand& scales, bool grouped, const GroupedTiling& tiling, Inputs tables,
                     Recipe& recipe) {
  if (const Operand columns = scales.transposed(); !grouped && scales.size(1) > 1 && columns.hasAlignedRows())
    return columns;
  Operand slots = recipe.temporary({scales.size(1), tiling.rowTiles * tiling.tile.rows}, "float32");
  tables.insert({{"Scales", scales}, {"slots", slots.size(1)}});
  recipe.run({"block_scales",
              "scales_by_tile",
              {{"steps", scales.size(1)}, {"height", tiling.tile.rows}, {"grouped", grouped}}},
             tables, {slots});
  return slots;
}

template <bool grouped>
void planProduct(const Arguments& in, Recipe& recipe) {
  if (in.tensor("a_scales").elementBytes() == 1)
    return planBlockProduct(in, grouped, recipe);
  for (const std::string_view option : {"a_format", "w_format", "a_tensor_scale", "w_tensor_scale", "native"})
    if (in.has(option))
      in.refuseValue(option, "left out, unless the scales are those of an MX format or NVFP4");
  const std::string dtype = in.commonDtype(kQuarters, {"a", "w"});
  const Operand a = in.tensor("a"), w = in.tensor("w");
  if (a.rank() != 2 || w.rank() != (grouped ? 3 : 2) || a.size(1) != w.size(-2))
    refuse("{} needs a [M, K] and w [{}K, N], but {} and {}", in.operation(), grouped ? "groups, " : "",
           a.describe(), w.describe());
  const Operand aScales = scalesOf(in, "a_scales", a, 1), wScales = scalesOf(in, "w_scales", w, kScaleBlock);
  const GroupedProduct product{
      GroupedProduct::Kind::Scaled, grouped ? w.size(0) : 1, a.size(0), a.size(1), w.size(-1), 8};
  const Operand ends = grouped ? endsOf(in, product.groups) : Operand();
  const Operand result = recipe.result({product.rows, product.n}, resultType(in, dtype));
  if (result.elements() == 0)
    return;
  const GroupedTiling tiling = chooseTiling(product, in, recipe.machine());
  Inputs inputs =
      grouped ? listTiles(ends, product.rows, tiling, recipe) : Inputs{{"workers", tiling.workers}};
  inputs["ScalesA"] = scalesByTile(aScales, grouped, tiling, inputs, recipe);
  inputs["ScalesW"] = asStored(wScales);
  inputs["A"] = loadable(a, recipe);
  inputs["W"] = withRowsAlongK(asStored(w), recipe);
  const Defines defines = tiling.added({{"K", product.k},
                                        {"N", product.n},
                                        {"grouped", grouped},
                                        {"dtype", dtype},
                                        {"out_type", result.dtype}});
  recipe.run({"grouped", "scaled_matmul", defines}, inputs, {result});
}

template <bool grouped>
Operation productOperation(std::string_view name, std::vector<std::string_view> operands) {
  std::vector<Override> overrides = groupedOverrides();
  overrides.push_back({"native", Override::Kind::Flag});
  return {name,
          std::move(operands),
          {"out_dtype", "a_format", "w_format", "a_tensor_scale", "w_tensor_scale"},
          overrides,
          planProduct<grouped>};
}

} // namespace

Operation quantizeFp8Operation() {
  return {"quantize_fp8", {"x"}, {"block_rows", "out_dtype"}, {}, planQuantize};
}

Operation scaledMatmulOperation() {
  return productOperation<false>("scaled_matmul", {"a", "a_scales", "w", "w_scales"});
}

Operation groupedScaledMatmulOperation() {
  return productOperation<true>("grouped_scaled_matmul", {"a", "a_scales", "w", "w_scales", "ends"});
}

} // namespace tlc::ops
