// The grouped products and the expert layer of <tlc/Ops.h>, on the simulator.
#include "tlc/Ops.h"

#include <gmock/gmock.h>

namespace {

using testing::ElementsAre;
using testing::FloatNear;

template <typename Element>
struct Array {
  std::vector<std::int64_t> shape;
  std::vector<Element> values;

  operator DLTensor() {
    const char* dtype = std::is_same_v<Element, float> ? "float32"
                        : sizeof(Element) == 4         ? "int32"
                                                       : "float8_e4m3fn";
    return {values.data(), {kDLCPU, 0}, static_cast<int>(shape.size()), tlc::dataTypeOf(dtype), shape.data()};
  }
};

TEST(Experts, GroupedProductsHaveBothGradients) {
  Array<float> a{{3, 1}, {1, 2, 3}}, w{{2, 1, 1}, {10, 100}}, result = a;
  Array<std::int32_t> ends{{2}, {2, 3}};
  tlc::ops::groupedMatmul(a, w, ends).launch(result);
  EXPECT_THAT(result.values, ElementsAre(10, 20, 300));
  tlc::ops::groupedMatmulBackwardWeight(result, a, ends).launch(w);
  EXPECT_THAT(w.values, ElementsAre(50, 900));
  tlc::ops::groupedMatmulBackwardData(a, w, ends).launch(result);
  EXPECT_THAT(result.values, ElementsAre(50, 100, 2700));
}

TEST(Experts, ALayerTakesLogitsOrChoices) {
  Array<float> x{{1, 1}, {1}}, gate{{2, 1, 1}, {2, -1}}, up{{2, 1, 1}, {3, 3}}, down{{2, 1, 1}, {5, 5}};
  Array<float> logits{{1, 2}, {0, 0}}, weights = x, result = x;
  Array<std::int32_t> indices{{1, 1}, {-1}};
  const tlc::ops::Experts experts{gate, up, down, "relu"};
  tlc::ops::moe(x, experts, logits, {.top = 1, .renormalize = false}).launch(result);
  EXPECT_THAT(result.values, ElementsAre(15));
  tlc::ops::route(logits, {.top = 1}).launch(std::array<DLTensor, 2>{indices, weights});
  tlc::ops::applyExperts(x, experts, indices, weights).launch(result);
  EXPECT_THAT(result.values, ElementsAre(30));
}

TEST(Experts, ALayerHasItsGradients) {
  Array<float> x{{1, 1}, {1}}, gate{{1, 1, 1}, {2}}, up{{1, 1, 1}, {3}}, down{{1, 1, 1}, {5}};
  Array<float> dx = x, dgate = gate, dup = up, ddown = down, dweights = x, logits{{1, 2}, {0, 0}},
               dlogits = logits;
  Array<std::int32_t> indices{{1, 1}, {0}};
  tlc::ops::applyExpertsBackward(x, x, {gate, up, down, "relu"}, indices, x)
      .launch(std::array<DLTensor, 5>{dx, dgate, dup, ddown, dweights});
  EXPECT_THAT((std::array{dx.values[0], dgate.values[0], dup.values[0], ddown.values[0], dweights.values[0]}),
              ElementsAre(60, 15, 10, 6, 30));
  tlc::ops::routeBackward(dweights, logits, indices, /*renormalize=*/false).launch(dlogits);
  EXPECT_THAT(dlogits.values, ElementsAre(FloatNear(7.5, 1e-5), FloatNear(-7.5, 1e-5)));
}

TEST(Experts, ScaledProductsUndoTheQuantizer) {
  Array<float> x{{1, 1}, {3}}, scales = x, result = x;
  Array<std::uint8_t> codes{{1, 1}, {0}};
  tlc::ops::quantizeFp8(x).launch(std::array<DLTensor, 2>{codes, scales});
  tlc::ops::scaledMatmul({codes, scales}, {codes, scales}, "float32").launch(result);
  EXPECT_THAT(result.values, ElementsAre(FloatNear(9, 1e-5)));
  Array<std::uint8_t> w{{1, 1, 1}, codes.values};
  Array<float> wScales{{1, 1, 1}, {2 * scales.values[0]}};
  Array<std::int32_t> ends{{1}, {1}};
  tlc::ops::groupedScaledMatmul({codes, scales}, {w, wScales}, ends, "float32").launch(result);
  EXPECT_THAT(result.values, ElementsAre(FloatNear(18, 1e-5)));
}

DLTensor typed(DLTensor tensor, const char* dtype) {
  tensor.dtype = tlc::dataTypeOf(dtype);
  return tensor;
}

TEST(Experts, BlockScaledProductsTakeTensorScales) {
  Array<float> x{{1, 16}, std::vector(16, 3.0F)}, whole{{1}, {0}}, result{{1, 1}, {0}};
  Array<std::uint8_t> bytes{{1, 8}, std::vector<std::uint8_t>(8)}, scales{{1, 1}, {0}};
  const DLTensor codes = typed(bytes, "uint8");
  tlc::ops::quantizeBlocks(x, "nvfp4").launch(std::array<DLTensor, 3>{codes, scales, whole});
  Array<std::uint8_t> column{{8, 1}, bytes.values};
  tlc::ops::scaledMatmul({codes, scales, whole}, {typed(column, "uint8"), scales, whole, "nvfp4"}, "float32")
      .launch(result);
  EXPECT_THAT(result.values, ElementsAre(FloatNear(144, 1e-3)));
}

TEST(Experts, EachGroupHasItsOwnQuantizedWeights) {
  tlc::Array w({2, 32}, "float32"), x({2, 32}, "bfloat16"), y({2, 1}, "bfloat16");
  for (int index = 0; index < 64; ++index) {
    w.set(index, index < 32 ? 0.5 : -3);
    x.set(index, 1);
  }
  tlc::Quantized weights = tlc::quantize(w, "mxfp4");
  Array<std::int32_t> ends{{2}, {1, 2}};
  tlc::ops::groupedQuantizedMatmul(x.view(), {weights.dtype, 32, weights.codes.view(), weights.scales.view()},
                                   ends)
      .launch(y.view());
  EXPECT_THAT((std::array{y.at(0), y.at(1)}), ElementsAre(16, -96));
}

} // namespace
