// The plans of grouped_matmul and its gradients.
#include "ops/products/Grouped.h"

#include "ops/products/ProductTypes.h"

namespace tlc::ops {
namespace {

/// The data gradient is the same product, with each group's weights transposed.
void planProduct(std::string_view rowsName, bool transposes, const Arguments& in, Recipe& recipe) {
  const std::string dtype = in.commonDtype(kFloats, {rowsName, "w"});
  const Operand a = in.tensor(rowsName), given = in.tensor("w");
  if (a.rank() != 2 || given.rank() != 3 || a.size(1) != given.size(transposes ? 2 : 1))
    refuse("{} needs {} [M, {}] and w [groups, K, N], but {} and {}", in.operation(), rowsName,
           transposes ? "N" : "K", a.describe(), given.describe());
  const Operand w = transposes ? given.transposed() : given, ends = endsOf(in, w.size(0));
  planGroupedMatmul(a, w, ends, recipe.result({a.size(0), w.size(2)}, resultType(in, dtype)), in, recipe);
}

/// Element [w, i, j] of the view is [w + i, j] of the matrix. kernels/grouped.py says what that is for.
Operand windowsOf(Operand matrix, std::int64_t height) {
  const std::int64_t rows = matrix.size(0), size = std::clamp<std::int64_t>(ceilDiv(rows, 2), 1, height);
  matrix.shape = {rows - size + 1, size, matrix.size(1)};
  matrix.strides = {matrix.stride(0), matrix.stride(0), matrix.stride(1)};
  return matrix;
}

void planWeightGradient(const Arguments& in, Recipe& recipe) {
  const std::string dtype = in.commonDtype(kFloats, {"dy", "a"});
  const Operand dy = in.tensor("dy"), a = in.tensor("a"), ends = endsOf(in, std::nullopt);
  if (dy.rank() != 2 || a.rank() != 2 || dy.size(0) != a.size(0))
    refuse("{} needs dy [M, N] and a [M, K], but {} and {}", in.operation(), dy.describe(), a.describe());
  const Operand result = recipe.result({ends.size(0), a.size(1), dy.size(1)}, resultType(in, dtype));
  planGroupedWeightGradient(a, dy, ends, result, in, recipe);
}

} // namespace

Operand endsOf(const Arguments& in, std::optional<std::int64_t> groups) {
  in.commonDtype(kIndexTypes, {"ends"});
  Operand ends = in.tensor("ends");
  if (ends.rank() != 1 || ends.size(0) != groups.value_or(ends.size(0)))
    refuse("{} needs an end for each {}, but {}", in.operation(),
           groups ? fmt::format("of {} groups", *groups) : "group", ends.describe());
  return ends;
}

Inputs listTiles(const Operand& ends, std::int64_t rows, const GroupedTiling& tiling, Recipe& recipe) {
  const Operand starts = recipe.temporary({ends.size(0) + 1}, "int32"),
                tiles = recipe.temporary({tiling.rowTiles, 3}, "int32"),
                count = recipe.temporary({1}, "int32");
  recipe.run(
      {"groups", "list_tiles", {{"end_type", ends.dtype}}},
      {{"Ends", ends}, {"rows", rows}, {"height", std::int64_t{tiling.tile.rows}}, {"most", tiling.rowTiles}},
      {starts, tiles, count});
  return {{"Starts", starts}, {"Tiles", tiles}, {"Count", count}, {"workers", tiling.workers}};
}

bool liesTransposed(const Operand& w) {
  const auto worth = [](const Operand& view) { return view.hasAlignedRows() + view.hasDenseRows(); };
  return worth(w.transposed()) > worth(w);
}

Operand loadable(const Operand& operand, Recipe& recipe) {
  return recipe.machine().hasBulkCopy ? recipe.aligned(operand) : operand;
}

Operand asStored(const Operand& weights) {
  Operand stored = weights.transposed();
  if (stored.rank() == 2) {
    stored.strides.insert(stored.strides.begin(), stored.size(0) * stored.stride(0));
    stored.shape.insert(stored.shape.begin(), 1);
  }
  return stored;
}

Operand withRowsAlongK(const Operand& stored, Recipe& recipe) {
  if (!liesTransposed(stored) || stored.hasDenseRows())
    return loadable(stored, recipe);
  const Operand copy = recipe.temporary(stored.shape, stored.dtype);
  recipe.run({"copies", "transpose", {{"rank", stored.rank()}, {"dtype", stored.dtype}}},
             {{"X", stored.transposed()}}, {copy});
  return loadable(copy, recipe);
}

void planGroupedMatmul(const Operand& a, const Operand& w, const Operand& ends, const Operand& result,
                       const Arguments& in, Recipe& recipe) {
  if (result.elements() == 0)
    return;
  const GroupedProduct product{
      GroupedProduct::Kind::Plain, w.size(0), a.size(0), w.size(1), w.size(2), bitsOf(a.dtype)};
  const GroupedTiling tiling = chooseTiling(product, in, recipe.machine());
  const bool transposed = liesTransposed(w);
  Inputs inputs = listTiles(ends, product.rows, tiling, recipe);
  inputs["A"] = loadable(a, recipe);
  inputs["W"] = loadable(transposed ? w.transposed() : w, recipe);
  recipe.run({"grouped", "grouped_matmul",
              tiling.added({{"K", product.k},
                            {"N", product.n},
                            {"transpose_w", transposed},
                            {"dtype", a.dtype},
                            {"out_type", result.dtype}})},
             inputs, {result});
}

void planGroupedWeightGradient(const Operand& a, const Operand& dy, const Operand& ends,
                               const Operand& result, const Arguments& in, Recipe& recipe) {
  const GroupedProduct product{
      GroupedProduct::Kind::WeightGradient, ends.size(0), a.size(0), a.size(1), dy.size(1), bitsOf(a.dtype)};
  if (result.elements() == 0)
    return;
  const GroupedTiling tiling = chooseTiling(product, in, recipe.machine());
  // Only the groups' starts are wanted, so the table of tiles gets no room.
  Inputs inputs = listTiles(ends, product.rows, {.tile = tiling.tile, .workers = tiling.workers}, recipe);
  inputs["A"] = windowsOf(loadable(a, recipe), tiling.staging.depth);
  inputs["DY"] = windowsOf(loadable(dy, recipe), tiling.staging.depth);
  Defines defines =
      tiling.added({{"M", product.k}, {"N", product.n}, {"dtype", a.dtype}, {"out_type", result.dtype}});
  defines.erase("swapped");
  recipe.run({"grouped", "weight_gradient", defines}, inputs, {result});
}

Operation groupedMatmulOperation() {
  return {"grouped_matmul",
          {"a", "w", "ends"},
          {"out_dtype"},
          groupedOverrides(),
          [](const Arguments& in, Recipe& recipe) { planProduct("a", false, in, recipe); }};
}

Operation groupedMatmulBackwardDataOperation() {
  return {"grouped_matmul_backward_data",
          {"dy", "w", "ends"},
          {"out_dtype"},
          groupedOverrides(),
          [](const Arguments& in, Recipe& recipe) { planProduct("dy", true, in, recipe); }};
}

Operation groupedMatmulBackwardWeightOperation() {
  return {"grouped_matmul_backward_weight",
          {"dy", "a", "ends"},
          {"out_dtype"},
          groupedOverrides(),
          planWeightGradient};
}

} // namespace tlc::ops
