// The plan of matmul: views that its kernel loads fast, and then tiles.
#include "ops/products/Matmul.h"

#include "ops/products/MatmulTiles.h"
#include "ops/products/ProductTypes.h"

#include "llvm/ADT/STLExtras.h"

#include <numeric>

namespace tlc::ops {
namespace {

/// The share of a matrix's rows that do not start on a cache line.
double straddlingShare(const Operand& matrix) {
  constexpr std::int64_t kLineBytes = 128;
  const std::int64_t apart = std::gcd(matrix.stride(-2) * matrix.elementBytes(), kLineBytes);
  return matrix.hasAlignedRows() ? 1 - static_cast<double>(apart) / kLineBytes : 0;
}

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

struct Choice {
  Tile tile;
  Staging staging;
  Division division;
};

Choice choose(const Arguments& in, const Product& product, const Machine& machine) {
  const auto isGiven = [&](std::string_view name) { return in.has(name); };
  const std::string_view sizes[] = {"block_M", "block_N", "block_K", "threads",
                                    "splits",  "paired",  "cluster", "swapped"};
  if (llvm::none_of(sizes, isGiven)) {
    const auto [tile, division, cycles] = chooseTile(product, machine);
    return {tile, stagingOf(product, tile, machine), division};
  }
  const auto given = [&](std::string_view name, int otherwise) {
    return static_cast<int>(in.integer(name).value_or(otherwise));
  };
  Tile tile = choosePlainTile(product, machine).tile;
  Staging staging = stagingOf(product, tile, machine);
  const bool isResized = in.has("block_M") || in.has("block_N");
  tile = {given("block_M", tile.rows), given("block_N", tile.columns), in.flag("swapped"),
          in.flag("paired") ? 2 : 1};
  if (in.has("cluster")) {
    const std::span<const Value> cluster = in.list("cluster");
    const auto side = [&](std::size_t index) { return std::get_if<std::int64_t>(&cluster[index]); };
    if (cluster.size() != 2 || !side(0) || !side(1) || *side(0) > 8 / *side(1))
      in.refuseValue("cluster", "the tiles down and across, at most 8 in all");
    tile.down = static_cast<int>(*side(0)), tile.across = static_cast<int>(*side(1));
  }
  if (isResized) // As many threads as a plain tile of that size has.
    staging.threads = std::int64_t{tile.rows} * tile.columns >= 128 * 128 ? 256 : 128;
  staging.threads = given("threads", staging.threads);
  staging.depth = given("block_K", staging.depth);
  return {tile, staging,
          in.has("splits") ? divideEvenly(product, tile, staging.depth, given("splits", 1))
                           : estimate(product, tile, staging.depth, Splitting::Streamed, machine).division};
}

/// `choice` and `inputs` hold the epilogue.
void multiply(Factor a, Factor b, const Operand& result, KernelChoice choice, Inputs inputs,
              const Arguments& in, Recipe& recipe) {
  const bool promote = in.flag("promote");
  const std::string dtype = a.tensor.dtype, outType = result.dtype;
  const Shape leading(result.shape.begin(), result.shape.end() - 2);
  Shape batch = simplifyBatch(leading, a, b);
  orient(a), orient(b);
  if (!in.has("epilogue")) // It is told the row within a matrix.
    stackRows(batch, a, b);
  const Machine machine = recipe.machine().forProducts(dtype);
  Product product{.batch = productOf(batch),
                  .m = a.rows(),
                  .n = b.columns(),
                  .k = a.columns(),
                  .bits = bitsOf(dtype),
                  .resultBits = bitsOf(outType),
                  .promotes = promote,
                  .loadsRowsOfA = !a.transposed,
                  .loadsRowsOfB = b.transposed};
  // Loading an element at a time costs more than a copy into aligned rows, unless each is loaded only once.
  constexpr std::int64_t kFewestUses = 65;
  for (Factor* factor : {&a, &b})
    if (machine.hasBulkCopy && (factor == &a ? product.n : product.m) >= kFewestUses)
      factor->tensor = recipe.aligned(factor->tensor);
  if (machine.hasBulkCopy)
    product.straddlingA = straddlingShare(a.tensor), product.straddlingB = straddlingShare(b.tensor);
  const auto [tile, staging, division] = choose(in, product, machine);

  choice.defines.insert({{"transpose_a", a.transposed},
                         {"transpose_b", b.transposed},
                         {"repeats_a", a.repeats},
                         {"repeats_b", b.repeats},
                         {"block_M", tile.rows},
                         {"block_N", tile.columns},
                         {"block_K", staging.depth},
                         {"stages", in.integer("stages").value_or(staging.stages)},
                         {"threads", staging.threads},
                         {"cluster", std::vector{tile.down, tile.across}},
                         {"deep", tile.deep},
                         {"start_early", !tile.startsLate},
                         {"swapped", tile.swapped},
                         {"splits_k", division.splitsK()},
                         {"keeps_whole", division.splitsK() && division.whole > 0},
                         {"promote", promote},
                         {"dtype", dtype},
                         {"out_type", outType}});
  // Without TMA, each load checks its bounds, unless the sizes are known. A layer's weight keeps its sizes.
  // Short loops are left as they are, since ptxas would unroll them until it spills.
  constexpr std::int64_t kLongLoop = 1024;
  if (!machine.hasBulkCopy && product.batch == 1 && product.loadsRowsOfA && product.k >= kLongLoop &&
      tile.rows >= 128)
    choice.defines["layer"] = std::vector{product.n, product.k};
  inputs.insert({{"A", a.tensor},
                 {"B", b.tensor},
                 {"workers", division.workers},
                 {"whole", division.whole},
                 {"share", division.share},
                 {"span", division.span}});
  batch.insert(batch.end(), {product.m, product.n});
  const Operand c = recipe.reshaped(result, batch);
  if (c.hasAlignedRows() || !machine.hasBulkCopy || product.m < kFewestUses)
    return recipe.run(choice, inputs, {c});
  // Likewise storing an element at a time.
  constexpr std::int64_t kRowMultiple = 64;
  batch.back() = roundUp(product.n, kRowMultiple);
  const Operand padded = recipe.temporary(batch, outType);
  choice.defines["row_multiple"] = kRowMultiple;
  recipe.run(choice, inputs, {padded});
  recipe.copy(padded.narrowed(-1, product.n), c);
}

void plan(const Arguments& in, Recipe& recipe) {
  const bool transposeA = in.flag("transpose_a"), transposeB = in.flag("transpose_b");
  in.flag("promote"); // It is checked even if there is nothing to compute.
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
  if (result.elements() > 0)
    multiply(a, b, result, choice, inputs, in, recipe);
}

} // namespace

void planMatmul(const Operand& a, const Operand& b, const Operand& result, const Arguments& in,
                Recipe& recipe, const std::optional<Epilogue>& epilogue) {
  KernelChoice choice{.module = "matmul", .kernel = "gemm"};
  Inputs inputs;
  if (epilogue) {
    choice.defines["epilogue"].text = epilogue->function.expression;
    choice.defines["extra_types"] = passTuple("Extras", epilogue->extras, inputs);
    choice.modules = epilogue->function.modules;
    choice.fastMath = epilogue->fastMath;
  }
  if (result.elements() > 0)
    multiply({a}, {b}, result, choice, inputs, in, recipe);
}

Operation matmulOperation() {
  using enum Override::Kind;
  return {"matmul",
          {"a", "b", "out_type"},
          {"transpose_a", "transpose_b", "out_dtype", "promote", "bias", "activation", "epilogue", "extras"},
          productOverrides({{"splits"}, {"paired", Flag}, {"cluster", Sizes}, {"swapped", Flag}}),
          plan};
}

} // namespace tlc::ops
