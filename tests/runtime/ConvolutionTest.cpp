// The convolutions of <tlc/Ops.h>, on the simulator.
#include "tlc/Ops.h"

#include <gmock/gmock.h>

#include <functional>
#include <numeric>

namespace {

using testing::ElementsAre;

struct Floats {
  std::vector<std::int64_t> shape;
  std::vector<float> values;

  operator DLTensor() {
    return {
        values.data(), {kDLCPU, 0}, static_cast<int>(shape.size()), tlc::dataTypeOf("float32"), shape.data()};
  }
};

Floats resultOf(const tlc::ops::Call& call) {
  Floats result{call.outputs().at(0).shape};
  result.values.resize(
      std::reduce(result.shape.begin(), result.shape.end(), std::int64_t{1}, std::multiplies()));
  call.launch(result);
  return result;
}

TEST(Convolution, HasThreePasses) {
  // With the padding, the windows are (0, 1), (2, 3) and (4, 5).
  Floats x{{1, 5, 1}, {1, 2, 3, 4, 5}}, w{{1, 2, 1}, {10, 1}}, dy{{1, 3, 1}, {1, 2, 3}};
  const tlc::ops::ConvOptions options{.stride = {2}, .padding = {{1, 0}}};
  EXPECT_THAT(resultOf(tlc::ops::conv(x, w, options)).values, ElementsAre(1, 23, 45));
  EXPECT_THAT(resultOf(tlc::ops::convBackwardData(dy, w, {5}, options)).values, ElementsAre(1, 20, 2, 30, 3));
  EXPECT_THAT(resultOf(tlc::ops::convBackwardWeight(dy, x, {2}, options)).values, ElementsAre(16, 22));
}

TEST(Convolution, OneEntryServesEveryDimension) {
  Floats x{{1, 4, 6, 1}, std::vector<float>(24)}, w{{1, 1, 1, 1}, {1}};
  EXPECT_THAT(tlc::ops::conv(x, w, {.stride = {2}, .padding = {{1, 2}}}).outputs().at(0).shape,
              ElementsAre(1, 4, 5, 1));
  EXPECT_THAT(
      [&] { (void)tlc::ops::conv(x, w, {.dilation = {1, 1, 1}}); },
      testing::ThrowsMessage<tlc::Error>(testing::HasSubstr("conv: dilation needs an entry for each of 2")));
}

} // namespace
