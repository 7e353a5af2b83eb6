// The plan of matmul: views that its kernel loads fast, and then tiles.
#include "ops/ProductTypes.h"
#include "ops/Recipe.h"
#include "ops/TileModel.h"

#include "llvm/ADT/STLExtras.h"

namespace tlc::ops {
namespace {

constexpr std::string_view kActivations[] = {"relu", "silu", "gelu", "gelu_tanh"};

/// A or B, as the kernel takes it.
struct Factor {
  Operand tensor;
  bool transposed = false;
  std::vector<bool> repeats; ///< Along each dimension of the batch. The tensor lacks those.

  std::int64_t rows() const { return tensor.size(transposed ? -1 : -2); }
  std::int64_t columns() const { return tensor.size(transposed ? -2 : -1); }
  /// 0 if it repeats along that dimension of a batch with so many.
  std::int64_t batchStride(std::size_t dimension, std::size_t rank) const {
    const int own = static_cast<int>(dimension) - static_cast<int>(rank) + tensor.rank() - 2;
    return own < 0 || tensor.size(own) == 1 ? 0 : tensor.stride(own);
  }
};

Shape broadcastBatch(const Operand& a, const Operand& b) {
  Shape batch(std::max(a.rank(), b.rank()) - 2, 1);
  for (const Operand* operand : {&a, &b})
    for (const auto [size, own] :
         llvm::zip(llvm::reverse(batch), llvm::reverse(llvm::drop_end(operand->shape, 2)))) {
      if (size != own && size != 1 && own != 1)
        refuse("matmul's batches differ: {} and {}", a.describe(), b.describe());
      size = own == 1 ? size : own;
    }
  return batch;
}

/// Joins the dimensions of the batch that both factors step through evenly, and gives what is left of it.
Shape simplifyBatch(const Shape& batch, Factor& a, Factor& b) {
  Shape sizes;
  std::array<Shape, 2> strides;
  for (const auto [dimension, size] : llvm::enumerate(batch)) {
    if (size == 1)
      continue;
    const std::array steps{a.batchStride(dimension, batch.size()), b.batchStride(dimension, batch.size())};
    if (sizes.empty() || strides[0].back() != steps[0] * size || strides[1].back() != steps[1] * size)
      sizes.push_back(1), strides[0].push_back(0), strides[1].push_back(0);
    sizes.back() *= size;
    strides[0].back() = steps[0], strides[1].back() = steps[1];
  }
  for (const auto [side, factor] : llvm::enumerate(std::array{&a, &b})) {
    Operand& tensor = factor->tensor;
    tensor.shape.erase(tensor.shape.begin(), tensor.shape.end() - 2);
    tensor.strides.erase(tensor.strides.begin(), tensor.strides.end() - 2);
    for (const auto [dimension, size] : llvm::enumerate(sizes)) {
      // The kernel takes each size of the batch from a factor.
      factor->repeats.push_back(strides[side][dimension] == 0 && (side == 1 || strides[1][dimension] != 0));
      if (factor->repeats.back())
        continue;
      tensor.shape.insert(tensor.shape.end() - 2, size);
      tensor.strides.insert(tensor.strides.end() - 2, strides[side][dimension]);
    }
  }
  return sizes;
}

/// With one B for the whole batch, the matrices of A can be stacked, which fills tiles better.
void stackRows(Shape& batch, Factor& a, Factor& b) {
  if (batch.empty() || a.transposed || llvm::is_contained(b.repeats, false))
    return;
  if (const std::optional<Operand> stacked = a.tensor.viewed({productOf(batch) * a.rows(), a.columns()})) {
    a = {*stacked};
    b.repeats.clear();
    batch.clear();
  }
}

/// A transposed view is a tensor with dense rows, and a flag.
void orient(Factor& factor) {
  const Operand flipped = factor.tensor.transposed();
  const auto worth = [](const Operand& view) { return view.hasAlignedRows() + view.hasDenseRows(); };
  if (worth(flipped) > worth(factor.tensor))
    factor.tensor = flipped, factor.transposed = !factor.transposed;
}

void addEpilogue(const Arguments& in, std::string_view dtype, std::int64_t columns, KernelChoice& choice,
                 Inputs& inputs) {
  if (const std::string_view activation = in.text("activation"); !activation.empty()) {
    if (!llvm::is_contained(kActivations, activation))
      refuse("unknown activation '{}'; choose one of {}", activation, fmt::join(kActivations, ", "));
    if (isInteger(dtype) && activation != "relu")
      refuse("a product of integers takes no activation but relu, not '{}'", activation);
    choice.defines["activation"] = activation;
  }
  if (in.has("bias")) {
    const std::string_view exact = isInteger(dtype) ? "int32" : "float64";
    choice.defines["bias_type"] =
        in.commonDtype(isInteger(dtype) || dtype == exact ? Names(exact) : Names(kFloats), {"bias"});
    if (const Operand bias = in.tensor("bias"); bias.shape != Shape{columns})
      refuse("matmul needs a bias for each of {} columns, but {}", columns, bias.describe());
    inputs["Bias"] = in.tensor("bias");
  }
  const Function* epilogue = in.function("epilogue");
  if (!epilogue && !in.list("extras").empty())
    refuse("matmul's extras are for an epilogue, but there is none");
  if (!epilogue)
    return;
  choice.defines["epilogue"].text = epilogue->expression;
  choice.modules = epilogue->modules;
  choice.defines["extra_types"] = in.extras("extras", "Extras", inputs);
}

Estimate chooseTile(const Product& product, const Machine& machine) {
  std::vector<Estimate> estimates;
  for (const Tile& tile : tilesFor(product, machine))
    estimates.push_back(
        estimate(product, tile, stagingOf(product, tile, machine).depth, Splitting::Streamed, machine));
  return std::ranges::min(estimates, {}, &Estimate::cycles);
}

void plan(const Arguments& in, Recipe& recipe) {
  const bool transposeA = in.flag("transpose_a"), transposeB = in.flag("transpose_b"),
             promote = in.flag("promote");
  const std::string dtype = in.commonDtype(kDenseTypes, {"a", "b"}), outType = resultType(in, dtype);
  Factor a{in.tensor("a"), transposeA}, b{in.tensor("b"), transposeB};
  if (a.tensor.rank() < 2 || b.tensor.rank() < 2)
    refuse("matmul needs matrices, but {} and {}", a.tensor.describe(), b.tensor.describe());
  if (a.columns() != b.rows())
    refuse("matmul's inner sizes {} and {} differ: {} and {}", a.columns(), b.rows(), a.tensor.describe(),
           b.tensor.describe());
  const Shape leading = broadcastBatch(a.tensor, b.tensor);
  Shape shape = leading;
  shape.insert(shape.end(), {a.rows(), b.columns()});
  const Operand result = recipe.result(shape, outType);

  // Approximate functions err by no more than a 16-bit result's rounding.
  KernelChoice choice{.module = "matmul",
                      .kernel = "gemm",
                      .fastMath = !in.text("activation").empty() && !in.has("epilogue") &&
                                  llvm::is_contained(kHalves, outType)};
  Inputs inputs;
  addEpilogue(in, dtype, b.columns(), choice, inputs);
  if (result.elements() == 0)
    return;

  Shape batch = simplifyBatch(leading, a, b);
  orient(a), orient(b);
  if (!in.has("epilogue")) // It is told the row within a matrix.
    stackRows(batch, a, b);
  const Machine& machine = recipe.machine();
  const Product product{.batch = productOf(batch),
                        .m = a.rows(),
                        .n = b.columns(),
                        .k = a.columns(),
                        .bits = bitsOf(dtype),
                        .resultBits = bitsOf(outType),
                        .promotes = promote,
                        .straddlesLines = a.tensor.stride(-2) * a.tensor.elementBytes() % 128 != 0,
                        .loadsRowsOfA = !a.transposed,
                        .loadsRowsOfB = b.transposed};
  auto [tile, division, cycles] = chooseTile(product, machine);
  Staging staging = stagingOf(product, tile, machine);
  tile.swapped = in.flag("swapped", tile.swapped);
  tile.rows = in.integer("block_M").value_or(tile.rows);
  tile.columns = in.integer("block_N").value_or(tile.columns);
  if (in.has("paired"))
    tile.down = in.flag("paired") ? 2 : 1, tile.across = 1;
  if (const auto cluster = in.list("cluster"); cluster.size() == 2)
    tile.down = std::get<std::int64_t>(cluster[0]), tile.across = std::get<std::int64_t>(cluster[1]);
  staging.depth = in.integer("block_K").value_or(staging.depth);
  division = in.has("splits") ? divideEvenly(product, tile, staging.depth, *in.integer("splits"), machine)
                              : estimate(product, tile, staging.depth, Splitting::Streamed, machine).division;

  choice.defines.insert({{"transpose_a", a.transposed},
                         {"transpose_b", b.transposed},
                         {"repeats_a", a.repeats},
                         {"repeats_b", b.repeats},
                         {"block_M", tile.rows},
                         {"block_N", tile.columns},
                         {"block_K", staging.depth},
                         {"stages", in.integer("stages").value_or(staging.stages)},
                         {"threads", in.integer("threads").value_or(staging.threads)},
                         {"cluster", std::vector{tile.down, tile.across}},
                         {"swapped", tile.swapped},
                         {"splits_k", division.splitsK()},
                         {"promote", promote},
                         {"dtype", dtype},
                         {"out_type", outType}});
  inputs.insert({{"A", a.tensor},
                 {"B", b.tensor},
                 {"workers", division.workers},
                 {"whole", division.whole},
                 {"share", division.share},
                 {"span", division.span}});
  batch.insert(batch.end(), {product.m, product.n});
  recipe.run(choice, inputs, {recipe.reshaped(result, batch)});
}

} // namespace

Operation matmulOperation() {
  using enum Override::Kind;
  return {"matmul",
          {"a", "b", "out_type"},
          {"transpose_a", "transpose_b", "out_dtype", "promote", "bias", "activation", "epilogue", "extras"},
          productOverrides({{"splits"}, {"paired", Flag}, {"cluster", Sizes}, {"swapped", Flag}}),
          plan};
}

} // namespace tlc::ops
