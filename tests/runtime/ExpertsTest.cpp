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

} // namespace
