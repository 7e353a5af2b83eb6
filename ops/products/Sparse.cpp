// The plans of 2:4 sparse compression and products.
#include "ops/Recipe.h"
#include "ops/products/ProductTypes.h"

namespace tlc::ops {
namespace {

/// A nibble for each four columns is a bit for each.
TensorType metadataType(std::int64_t rows, std::int64_t columns, std::string_view dtype) {
  const std::string word = bitsOf(dtype) == 8 ? "int32" : "int16";
  return {{rows, ceilDiv(columns, bitsOf(word))}, word};
}

void planCompress(const Arguments& in, Recipe& recipe) {
  const std::string dtype = in.commonDtype(kSparseTypes, {"a"});
  const Operand a = in.tensor("a");
  if (a.rank() != 2)
    refuse("sparse_compress needs a matrix, but {}", a.describe());
  const TensorType metadata = metadataType(a.size(0), a.size(1), dtype);
  const Operand crowded = recipe.temporary({1}, "int64");
  recipe.run({"sparse", "sparse_compress", {{"dtype", dtype}}}, {{"A", a}},
             {recipe.result({a.size(0), 2 * ceilDiv(a.size(1), 4)}, dtype),
              recipe.result(metadata.shape, metadata.dtype), crowded});
  recipe.verify(crowded, [elements = a.elements(), columns = a.size(1)](std::int64_t index) {
    if (index < elements)
      refuse("a is not 2:4 sparse: at row {}, column {}, a group of four has more than two nonzeros",
             index / columns, index % columns);
  });
}

void planProduct(const Arguments& in, Recipe& recipe) {
  bool transposeB = in.flag("transpose_b");
  const std::string dtype = in.commonDtype(kSparseTypes, {"values", "b"});
  const Operand values = in.tensor("values"), metadata = in.tensor("metadata");
  Operand b = in.tensor("b");
  if (values.rank() != 2 || b.rank() != 2)
    refuse("sparse_matmul needs matrices, but {} and {}", values.describe(), b.describe());
  const std::int64_t m = values.size(0), k = b.size(transposeB ? 1 : 0), n = b.size(transposeB ? 0 : 1);
  if (values.size(1) != 2 * ceilDiv(k, 4))
    refuse("sparse_matmul needs {} values a row for an inner size of {}, but {} and {}", 2 * ceilDiv(k, 4), k,
           values.describe(), b.describe());
  if (const TensorType wanted = metadataType(m, k, dtype);
      metadata.shape != wanted.shape || metadata.dtype != wanted.dtype)
    refuse("sparse_matmul's metadata must be {} of shape {}, but it is {} of shape {}", wanted.dtype,
           spell(wanted.shape), metadata.dtype, spell(metadata.shape));
  if (!b.hasDenseRows() && b.transposed().hasDenseRows())
    b = b.transposed(), transposeB = !transposeB;

  const Machine machine = recipe.machine().forProducts(dtype, /*isSparse=*/true);
  const bool isTall = machine.hasAsyncProducts && m > 128;
  const std::string outType = resultType(in, dtype);
  const Defines defines{
      {"M", m},
      {"K", k},
      {"transpose_b", transposeB},
      {"dtype", dtype},
      {"out_type", outType},
      {"block_M", isTall                     ? 256
                  : machine.family == "wmma" ? 64
                                             : 128},
      {"block_K", (machine.hasAsyncProducts ? 256 : 128) * 8 / bitsOf(dtype)},
      // With tall tiles, a third would cost the kernel its persistence, which is worth more.
      {"stages", isTall ? 2 : 3}};
  recipe.run({"sparse", "sparse_matmul", in.overridden(defines)},
             {{"Values", values}, {"Metadata", metadata}, {"B", b}}, {recipe.result({m, n}, outType)});
}

} // namespace

Operation sparseCompressOperation() { return {"sparse_compress", {"a"}, {}, {}, planCompress}; }

Operation sparseMatmulOperation() {
  return {"sparse_matmul",
          {"values", "metadata", "b", "out_type"},
          {"transpose_b", "out_dtype"},
          productOverrides(),
          planProduct};
}

} // namespace tlc::ops
