// The plans of products with block-scaled weights, dense or grouped.
//
// Where the target's instructions apply both operands' scales, they do. Otherwise the tokens are 16-bit
// floats, or are decoded to those once, and only the weights are decoded for each tile.
#include "dialects/target/Target.h"
#include "ops/products/Grouped.h"
#include "ops/products/ProductTypes.h"
#include "ops/quantized/BlockFormats.h"
#include "ops/quantized/QuantizedTiles.h"

#include "llvm/ADT/STLExtras.h"

#include <numeric>

namespace tlc::ops {
namespace {

using packing::BlockFormat;

/// Tokens [M, K], or weights [groups, N, K].
struct Matrix {
  const BlockFormat* format = nullptr; ///< Null for 16-bit floats.
  Operand codes;
  Operand scales;                     ///< With a row for each of the codes'.
  std::optional<Operand> tensorScale; ///< With an element for each row.

  std::int64_t columns() const { return format ? scales.size(-1) * format->block : codes.size(-1); }
};

struct BlockProduct {
  Matrix a, w;
  std::optional<Operand> ends, bias;
  Operand result;

  GroupedProduct sizes() const {
    return {GroupedProduct::Kind::Plain, w.codes.size(0), result.size(0), w.columns(), result.size(1)};
  }
};

bool fits(const BlockFormat& format, const Operand& codes, const Operand& scales) {
  return (codes.dtype == "uint8" || codes.dtype == format.elementType) &&
         (scales.dtype == "uint8" || scales.dtype == format.scaleType) &&
         codes.size(-1) == scales.size(-1) * format.blockBytes();
}

const BlockFormat& formatOf(const Arguments& in, std::string_view option, const Operand& codes,
                            const Operand& scales) {
  const std::string_view name = in.text(option);
  if (!name.empty() && !packing::findBlockFormat(name))
    in.refuseValue(option, "one of " + packing::blockFormatNames());
  std::vector<std::string_view> fitting;
  for (const BlockFormat& format : packing::kBlockFormats)
    if ((name.empty() || name == format.name) && fits(format, codes, scales))
      fitting.push_back(format.name);
  if (fitting.empty())
    refuse("{}'s {} has {} bytes of {} along K, and {} has {} scales of {}, which {}", in.operation(),
           codes.name, codes.size(-1), codes.dtype, scales.name, scales.size(-1), scales.dtype,
           name.empty() ? "fits none of " + packing::blockFormatNames()
                        : fmt::format("does not fit {}", name));
  if (fitting.size() > 1)
    refuse("{}'s {} may be {}; give {}", in.operation(), codes.name, fmt::join(fitting, " or "), option);
  return *packing::findBlockFormat(fitting.front());
}

/// One number, one for each group, or one for each row of each.
Operand forEachRow(const Arguments& in, Operand scale, const Shape& rows, Recipe& recipe) {
  if (scale.dtype == "float32" && scale.elements() == productOf(rows))
    return recipe.reshaped(scale, rows);
  if (scale.dtype != "float32" || (scale.elements() != 1 && scale.elements() != rows.front()))
    refuse("{}'s {} must be one float32, or one for each {}, but it is {} of shape {}", in.operation(),
           scale.name,
           rows.size() > 1 && rows.front() > 1 ? "group or column"
           : rows.size() > 1                   ? "column"
                                               : "row",
           scale.dtype, spell(scale.shape));
  scale = recipe.reshaped(scale, {scale.elements()});
  scale.strides = {scale.size(0) > 1 ? scale.stride(0) : 0};
  scale.strides.resize(rows.size(), 0);
  scale.shape = rows;
  return scale;
}

/// From codes and scales whose rows run along K.
Matrix matrixOf(const Arguments& in, const std::string& name, Operand codes, const Operand& scales,
                Recipe& recipe) {
  if (codes.dtype == "float4_e2m1fnx2") // PyTorch's pairs, whose shape counts bytes too.
    codes.dtype = "float4_e2m1fn";
  const BlockFormat& format = formatOf(in, name + "_format", codes, scales);
  codes.dtype = format.bits == 8 ? format.elementType : "uint8";
  Matrix matrix{&format, codes, *scales.viewedAs(format.scaleType)};
  if (const std::string option = name + "_tensor_scale"; in.has(option))
    matrix.tensorScale =
        forEachRow(in, in.tensor(option), {codes.shape.begin(), codes.shape.end() - 1}, recipe);
  return matrix;
}

/// The operand, or a copy of it if its rows are not contiguous.
Operand withDenseRows(const Operand& operand, Recipe& recipe) {
  return operand.hasDenseRows() ? operand : withRowsAlongK(operand, recipe);
}

bool hasInstruction(const BlockFormat& a, const BlockFormat& w, const Machine& machine) {
  return llvm::any_of(findTarget(machine.target)->instructions, [&](const MatrixInstruction& instruction) {
    return llvm::all_of(std::array{a, w}, [&](const BlockFormat& format) {
      // The compiler widens 4-bit elements to e4m3, which holds them all.
      const auto takes = [&](llvm::StringRef type) {
        return llvm::is_contained(instruction.operandTypes, type);
      };
      return instruction.scaleType == llvm::StringRef(format.scaleType) &&
             instruction.scaleBlock == format.block &&
             (takes(format.elementType) || (format.bits == 4 && takes("float8_e4m3fn")));
    });
  });
}

void planNative(const Arguments& in, const BlockProduct& product, Recipe& recipe) {
  const auto& [a, w, ends, bias, result] = product;
  const GroupedProduct sizes = product.sizes();
  const bool isSmall = sizes.rows <= 64 * sizes.groups && !recipe.machine().hasAsyncProducts;
  const GroupedTiling tiling =
      tilingWith(sizes, {isSmall ? 64 : 128, 128}, {128, 3, isSmall ? 128 : 256}, in, recipe.machine());
  Inputs inputs = ends ? listTiles(*ends, sizes.rows, tiling, recipe) : Inputs{{"workers", tiling.workers}};
  inputs.insert({{"A", withRowsAlongK(a.codes, recipe)},
                 {"ScalesA", recipe.aligned(withDenseRows(a.scales, recipe))},
                 {"W", withRowsAlongK(w.codes, recipe)},
                 {"ScalesW", recipe.aligned(withDenseRows(w.scales, recipe))}});
  if (a.tensorScale)
    inputs["TensorScaleA"] = *a.tensorScale;
  if (w.tensorScale)
    inputs["TensorScaleW"] = *w.tensorScale;
  Defines defines = tiling.added({{"N", sizes.n},
                                  {"K", sizes.k},
                                  {"a_format", a.format->name},
                                  {"w_format", w.format->name},
                                  {"scales_a", a.tensorScale.has_value()},
                                  {"scales_w", w.tensorScale.has_value()},
                                  {"grouped", ends.has_value()},
                                  {"out_type", result.dtype}});
  defines.erase("swapped");
  recipe.run({"block_formats", "scaled_matmul", defines}, inputs, {result});
}

/// As the tile model sees `tokens` of it.
Product modelOf(const BlockProduct& product, std::int64_t tokens) {
  constexpr double kOfNibbles = 6, kOfOthers = 10;
  const int bits = product.w.format->bits;
  return {.m = tokens,
          .n = product.result.size(1),
          .k = product.w.columns(),
          .codeBits = bits,
          .decoding = bits == 4 ? kOfNibbles : kOfOthers};
}

void runDense(const Arguments& in, const BlockProduct& product, KernelChoice choice, Inputs inputs,
              Recipe& recipe) {
  const Machine& machine = recipe.machine();
  Product model = modelOf(product, classOfTokens(product.result.size(0)));
  PackedPlan plan = choosePackedPlan(model, packedTiles(model, machine), machine);
  if (model.codeBits < 8)
    cutByWarps(model, machine, plan);
  model.m = product.result.size(0);
  runPacked(in, recipe, model, plan, std::move(choice), std::move(inputs), product.result);
}

void runGrouped(const Arguments& in, const BlockProduct& product, KernelChoice choice, Inputs inputs,
                Recipe& recipe) {
  const Machine& machine = recipe.machine();
  const GroupedProduct sizes = product.sizes();
  // Groups are uneven, and each further tile of one decodes its weights again.
  const std::int64_t usual = 3 * ceilDiv(sizes.rows, std::min(sizes.groups, sizes.rows)) / 2;
  const int rows = usual <= 16 ? 16 : usual <= 32 ? 32 : usual <= 64 ? 64 : 128;
  const Tile tile{rows, machine.hasAsyncProducts || rows > 64 ? 128 : 64, true};
  const PackedPlan plan = stagedPlan(modelOf(product, rows), tile, machine);
  const GroupedTiling tiling =
      tilingWith(sizes, tile, {plan.depth, plan.stages, 2 * tile.columns}, in, machine);
  inputs.merge(listTiles(*product.ends, sizes.rows, tiling, recipe));
  choice.defines = tiling.added(std::move(choice.defines));
  choice.defines.erase("swapped");
  choice.defines.insert({{"N", sizes.n},
                         {"K", sizes.k},
                         {"grouped", true},
                         {"depth", std::gcd(plan.piece, tiling.staging.depth)}});
  recipe.run(choice, inputs, {product.result});
}

void planDecoded(const Arguments& in, const BlockProduct& product, Recipe& recipe) {
  const auto& [a, w, ends, bias, result] = product;
  Operand codes = withDenseRows(w.codes, recipe);
  if (w.format->bits < 8)
    codes = *(codes.viewedAs("int32") ? codes : recipe.aligned(codes)).viewedAs("int32");
  Inputs inputs{{"X", a.format ? withDenseRows(a.codes, recipe) : a.codes},
                {"ScalesX", a.scales},
                {"Codes", codes},
                {"Scales", withDenseRows(w.scales.transposed(), recipe)},
                {"one", std::int64_t{1}}};
  for (const auto& [name, operand] :
       {std::pair("TensorScaleX", a.tensorScale), {"TensorScale", w.tensorScale}, {"Bias", bias}})
    if (operand)
      inputs[name] = *operand;
  const Defines defines{{"format", w.format->name},
                        {"x_format", a.format ? Literal(a.format->name) : Literal()},
                        {"scales_x", a.tensorScale.has_value()},
                        {"scales_w", w.tensorScale.has_value()},
                        {"bias_type", bias ? Literal(bias->dtype) : Literal()},
                        {"dtype", a.format ? "bfloat16" : a.codes.dtype},
                        {"out_type", result.dtype}};
  (ends ? runGrouped : runDense)(in, product, {"block_weights", "block_matmul", defines}, inputs, recipe);
}

void planGroupedLayer(const Arguments& in, Recipe& recipe) {
  const Operand ends = endsOf(in, std::nullopt);
  if (ends.size(0) == 0 || in.tensor("x").rank() != 2)
    refuse("{} needs x [M, K] and at least one group, but {} and {}", in.operation(),
           in.tensor("x").describe(), ends.describe());
  const QuantizedLayer layer(in, recipe, kHalves, ends.size(0));
  if (!layer.weights.format)
    in.refuseValue("quantized.dtype", "one of " + packing::blockFormatNames());
  planBlockLayer(in, layer, ends, recipe);
}

} // namespace

void planBlockLayer(const Arguments& in, const QuantizedLayer& layer, const std::optional<Operand>& ends,
                    Recipe& recipe) {
  if (layer.result.elements() == 0)
    return;
  const QuantizedWeights& weights = layer.weights;
  const BlockFormat& format = *weights.format;
  const Shape rows = {ends ? ends->size(0) : 1, layer.result.size(1)};
  const auto byGroup = [&](const std::optional<Operand>& part) {
    return part ? std::optional(recipe.reshaped(*part, rows)) : std::nullopt;
  };
  const auto stacked = [&](const Operand& part, std::string_view dtype) {
    return *recipe.reshaped(part, {rows[0], rows[1], part.size(1)}).viewedAs(dtype);
  };
  const Matrix w{&format, stacked(weights.codes, format.bits == 8 ? format.elementType : "uint8"),
                 stacked(weights.scales.transposed(), format.scaleType), byGroup(weights.tensorScale)};
  planDecoded(in, {{.codes = layer.tokens}, w, ends, byGroup(layer.bias), layer.result}, recipe);
}

void planBlockProduct(const Arguments& in, bool grouped, Recipe& recipe) {
  const Operand a = in.tensor("a"), aScales = in.tensor("a_scales"), w = in.tensor("w"),
                wScales = in.tensor("w_scales");
  const int rank = grouped ? 3 : 2;
  if (a.rank() != 2 || aScales.rank() != 2 || a.size(0) != aScales.size(0) || w.rank() != rank ||
      wScales.rank() != rank || w.size(-1) != wScales.size(-1) || (grouped && w.size(0) != wScales.size(0)) ||
      a.size(1) == 0 || w.size(0) == 0)
    refuse("{0} needs a [M, bytes], a_scales [M, blocks], w [{1}bytes, N] and w_scales [{1}blocks, N], with "
           "at least "
           "one block, but {2}, {3}, {4} and {5}",
           in.operation(), grouped ? "groups, " : "", a.describe(), aScales.describe(), w.describe(),
           wScales.describe());
  BlockProduct product{matrixOf(in, "a", a, aScales, recipe),
                       matrixOf(in, "w", asStored(w), asStored(wScales), recipe)};
  if (product.a.columns() != product.w.columns())
    refuse("{}'s inner sizes differ: a holds {} elements of {} along K, and w {} of {}", in.operation(),
           product.a.columns(), product.a.format->name, product.w.columns(), product.w.format->name);
  if (grouped)
    product.ends = endsOf(in, w.size(0));
  product.result = recipe.result({a.size(0), w.size(-1)}, in.resultDtype("out_dtype", "bfloat16"));
  if (product.result.elements() == 0)
    return;
  const bool isNative =
      in.flag("native", hasInstruction(*product.a.format, *product.w.format, recipe.machine()));
  (isNative ? planNative : planDecoded)(in, product, recipe);
}

Operation groupedQuantizedMatmulOperation() {
  return {"grouped_quantized_matmul",
          QuantizedWeights::after({"x", "ends"}),
          {"bias"},
          groupedOverrides(),
          planGroupedLayer};
}

} // namespace tlc::ops
