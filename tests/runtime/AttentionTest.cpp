// The attention of <tlc/Ops.h>, on the simulator. All scores are 0, so a query takes the mean of what it
// sees.
#include "tlc/Ops.h"

#include <gmock/gmock.h>

namespace {

using testing::ElementsAre;

constexpr std::uint16_t kOne = 0x3C00, kOneAndAHalf = 0x3E00, kTwo = 0x4000, kThree = 0x4200, kFour = 0x4400;

template <typename Element>
struct Array {
  std::vector<std::int64_t> shape;
  std::vector<Element> values;

  operator DLTensor() {
    return {values.data(),
            {kDLCPU, 0},
            static_cast<int>(shape.size()),
            tlc::dataTypeOf(sizeof(Element) == 2 ? "float16" : "int32"),
            shape.data()};
  }
};

TEST(Attention, TakesAWindowAndACorner) {
  Array<std::uint16_t> q{{1, 1, 2, 1}, {0, 0}}, v{{1, 1, 3, 1}, {kOne, kTwo, kFour}}, result = q;
  tlc::ops::attention(q, v, v, {.causal = true}).launch(result);
  EXPECT_THAT(result.values, ElementsAre(kOne, kOneAndAHalf));
  tlc::ops::attention(q, v, v, {.bottomRight = true, .window = {1, 0}}).launch(result);
  EXPECT_THAT(result.values, ElementsAre(kOneAndAHalf, kThree));
}

TEST(Attention, ReadsPackedSequencesAndPages) {
  Array<std::uint16_t> q{{2, 1, 1}, {0, 0}}, v{{3, 1, 1}, {kOne, kTwo, kFour}}, result = q;
  Array<std::int32_t> ofQueries{{3}, {0, 1, 2}}, ofKeys{{3}, {0, 1, 3}};
  tlc::ops::varlenAttention(q, v, v, ofQueries, ofKeys).launch(result);
  EXPECT_THAT(result.values, ElementsAre(kOne, kThree));
  v.shape.push_back(1);
  Array<std::int32_t> table{{2, 2}, {2, 0, 1, 0}}, lengths{{2}, {1, 2}};
  tlc::ops::pagedAttention(q, v, v, table, lengths).launch(result);
  EXPECT_THAT(result.values, ElementsAre(kFour, kOneAndAHalf));
}

} // namespace
