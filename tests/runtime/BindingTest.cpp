// Arguments against signatures: sizes, errors, and the variant that they select.
#include "runtime/launch/Binding.h"
#include "runtime/program/VariantKey.h"
#include "tests/runtime/Signatures.h"

namespace tlc::test {
namespace {

using runtime::Binding;
using runtime::VariantKey;
using testing::ElementsAre;

class Matmul : public testing::Test {
protected:
  Binding bind(const Argument& a, const Argument& b, std::optional<DLTensor> c = std::nullopt) {
    const std::vector<Argument> inputs = {a, b};
    return Binding::ofCall(signature_, inputs,
                           c ? std::optional(std::span<const DLTensor>(&*c, 1)) : std::nullopt);
  }

  Assumptions assume(const DLTensor& a, const DLTensor& b, std::optional<DLTensor> c = std::nullopt) {
    return VariantKey::of(bind(a, b, c), VariantKey::fastest(signature_)).assumptions(signature_);
  }

  TensorAssumption assumeOfA(const DLTensor& a) { return assume(a, tensor_({a.shape[1], 16})).tensors["A"]; }

  Signature signature_ = matmulSignature();
  Tensors tensor_;
};

DLTensor shifted(DLTensor tensor, std::uint64_t bytes) {
  tensor.byte_offset = bytes;
  return tensor;
}

TEST_F(Matmul, InfersOutputsFromSizes) {
  EXPECT_EQ(bind(tensor_({3, 5}), tensor_({5, 7})).typeOf(2), (TensorType{{3, 7}, "float16"}));
}

TEST_F(Matmul, NamesTheArgumentThatIsWrong) {
  const DLTensor a = tensor_({3, 5});
  EXPECT_THAT([&] { bind(a, tensor_({4, 7})); },
              refuses("argument 'B' has shape (4, 7), but the kernel takes (K, N), where K is 5 (from 'A')"));
  EXPECT_THAT([&] { bind(a, tensor_({5})); },
              refuses("argument 'B' has shape (5,), but the kernel takes (K, N)"));
  EXPECT_THAT([&] { bind(a, tensor_({5, -1})); }, refuses("argument 'B' has shape (5, -1)"));
  EXPECT_THAT([&] { bind(a, tensor_({5, 7}), tensor_({7, 3})); }, refuses("argument 'C' has shape (7, 3)"));
  EXPECT_THAT([&] { bind(a, tensor_({5, 7}, {}, "float32")); },
              refuses("argument 'B' has dtype float32, but the kernel takes float16"));
  EXPECT_THAT([&] { bind(a, 1.0); }, refuses("argument 'B' is a number, but the kernel takes a tensor"));
  EXPECT_THAT([&] { bind(a, shifted(tensor_({5, 7}), 1)); }, refuses("not a multiple of its element size"));
  EXPECT_THAT([&] { bind(a, Tensors({kDLCUDA, 1})({5, 7})); },
              refuses("argument 'B' is on GPU 1, but 'A' is on the host"));
  EXPECT_THAT([&] { Binding::ofCall(signature_, {}, {}); },
              refuses("matmul takes 2 inputs (A, B), but got 0"));
}

TEST_F(Matmul, TakesPackedElementsOnlyAsWholeBytes) {
  signature_.parameters[1].dtype = signature_.parameters[2].dtype = "float4_e2m1fn";
  DLTensor b = tensor_({5, 7}, {}, "float4_e2m1fn");
  EXPECT_THAT([&] { bind(tensor_({3, 5}), b); }, refuses("takes float4_e2m1fn, packed into uint8"));
  b.dtype.lanes = 2;
  const Binding binding = bind(tensor_({3, 5}), b);
  EXPECT_EQ(binding.size(1), 14);
  EXPECT_EQ(binding.tensor(1).spanBytes(), 35);
  EXPECT_EQ(binding.typeOf(2), (TensorType{{3, 7}, "uint8"}));
}

TEST_F(Matmul, AssumesAsMuchOfAPackedSizeAsAlignsItsRows) {
  signature_.parameters[0].dtype = "int2";
  EXPECT_EQ(assume(tensor_({3, 32}, {}, "uint8"), tensor_({128, 16})).sizes["K"].divisor, 64);
  EXPECT_EQ(assume(tensor_({3, 2}, {}, "uint8"), tensor_({6, 16})).sizes["K"].divisor, 2);
}

TEST_F(Matmul, TakesCarriersOnlyOnTheHost) {
  signature_.parameters[0].dtype = "bfloat16";
  EXPECT_EQ(bind(tensor_({3, 5}, {}, "uint16"), tensor_({5, 7})).typeOf(0).dtype, "bfloat16");
  Tensors onGpu({kDLCUDA, 0});
  EXPECT_THAT([&] { bind(onGpu({3, 5}, {}, "uint16"), onGpu({5, 7})); },
              refuses("has dtype uint16, but the kernel takes bfloat16"));
}

TEST_F(Matmul, ComputesShapesFromSizesAndScalars) {
  signature_.parameters[1] = {"extra", Parameter::Kind::Scalar, "int8"};
  signature_.parameters[2].shape[1] = combine(Expression::Kind::Add, {size(2), scalar(1)});
  EXPECT_THAT(bind(tensor_({3, 5}), std::int64_t{-2}).typeOf(2).shape, ElementsAre(3, 3));
  EXPECT_THAT(
      [&] { bind(tensor_({3, 5}), std::int64_t{-6}); },
      refuses("'C' would have the negative size (K + extra), where K is 5 (from 'A') and extra is -6"));
  EXPECT_THAT([&] { bind(tensor_({3, 5}), std::int64_t{200}); },
              refuses("argument 'extra' is a scalar of type int8: 200 does not fit in int8"));
}

TEST_F(Matmul, BindsByName) {
  EXPECT_THAT(Binding::ofNames(signature_, {{"C", tensor_({3, 7})}}, {{"K", 5}}).typeOf(1).shape,
              ElementsAre(5, 7));
  EXPECT_THAT([&] { Binding::ofNames(signature_, {{"C", tensor_({3, 7})}}, {}); },
              refuses("size K is not known"));
  EXPECT_THAT([&] { Binding::ofNames(signature_, {{"D", 1.0}}, {}); },
              refuses("matmul has no parameter 'D'; it has A, B, C"));
  EXPECT_THAT([&] { Binding::ofNames(signature_, {}, {{"K", -1}}); }, refuses("size K is -1"));
}

TEST_F(Matmul, ChecksDeclaredStrides) {
  signature_.sizes.emplace_back("pitch");
  signature_.parameters[0].strides = {constant(1), size(3)};
  const DLTensor b = tensor_({5, 7});
  EXPECT_EQ(bind(tensor_({3, 5}, {1, 8}), b).size(3), 8);
  EXPECT_EQ(assume(tensor_({3, 5}, {1, 8}), b).sizes["pitch"].divisor, 8);
  EXPECT_THAT([&] { bind(tensor_({3, 5}), b); },
              refuses("argument 'A' has strides (5, 1), but the kernel declares (1, pitch)"));
  EXPECT_THAT([&] { bind(tensor_({3, 5}, {1, -8}), b); },
              refuses("the declared stride pitch cannot be negative"));
  EXPECT_THAT(Binding::ofNames(signature_, {{"A", tensor_({3, 5})}, {"B", b}}, {}).typeOf(0).strides,
              ElementsAre(1, 3));
}

TEST_F(Matmul, OrdinaryArgumentsSelectTheFastestVariant) {
  EXPECT_EQ(VariantKey::of(bind(tensor_({77, 64}), tensor_({64, 48}), tensor_({77, 48})),
                           VariantKey::fastest(signature_)),
            VariantKey::fastest(signature_));
}

TEST_F(Matmul, DerivesDivisorsOfAllButLeadingSizes) {
  Assumptions assumptions = assume(tensor_({1LL << 31, 24}), tensor_({24, 7}));
  EXPECT_EQ(assumptions.sizes["M"], (SizeAssumption{1, true}));
  EXPECT_EQ(assumptions.sizes["K"], (SizeAssumption{8, false}));
  EXPECT_EQ(assumptions.sizes["N"], (SizeAssumption{1, false}));
}

TEST_F(Matmul, ClassifiesStridesAndAlignment) {
  using enum StrideKind;
  const std::pair<DLTensor, TensorAssumption> rows[] = {
      {tensor_({4, 6}, {6, 1}), {Contiguous, true}},  {shifted(tensor_({4, 6}), 8), {Contiguous, false}},
      {tensor_({1, 6}, {-3, 1}), {Contiguous, true}}, {tensor_({4, 1}, {1, 99}), {Contiguous, true}},
      {tensor_({0, 6}, {1, 5}), {Contiguous, false}}, {tensor_({4, 6}, {8, 1}), {Rows, true}},
      {tensor_({4, 6}, {12, 1}), {Rows, false}},      {tensor_({4, 1}, {8, 99}), {Rows, true}},
      {tensor_({4, 6}, {1, 4}), {Any, true}},         {tensor_({4, 6}, {0, 1}), {Any, true}},
      {tensor_({4, 6}, {-8, 1}), {Any, true}},        {tensor_({4, 6}, {1LL << 36, 1}), {Any, true, true}}};
  for (const auto& row : rows)
    EXPECT_EQ(assumeOfA(row.first), row.second) << "row " << &row - rows;
}

TEST_F(Matmul, OverlapCountsOnlyWithAWrittenTensor) {
  const DLTensor square = tensor_({16, 16});
  EXPECT_FALSE(assume(square, square, tensor_({16, 16})).overlapping);
  EXPECT_FALSE(assume(square, square, shifted(square, 512)).overlapping);
  EXPECT_TRUE(assume(square, square, shifted(square, 510)).overlapping);
  EXPECT_TRUE(assume(square, square, tensor_({16, 16}, {0, 1})).overlapping);

  DLTensor upsideDown = tensor_({16, 16}, {-16, 1});
  upsideDown.data = square.data;
  EXPECT_TRUE(assume(square, square, shifted(upsideDown, 990)).overlapping);
  EXPECT_FALSE(assume(square, square, shifted(upsideDown, 992)).overlapping);
}

} // namespace
} // namespace tlc::test
