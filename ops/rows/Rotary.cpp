// The plans of rotary embedding and its gradient.
#include "ops/Recipe.h"

namespace tlc::ops {
namespace {

template <bool IsBackward>
void plan(const Arguments& in, Recipe& recipe) {
  const std::string_view names[] = {IsBackward ? "dq" : "q", IsBackward ? "dk" : "k"};
  const std::string dtype = in.commonDtype(kFloats, names),
                    angleType = in.commonDtype(kFloats, {"cos", "sin"});
  const std::int64_t headAxis = in.integer("head_axis").value_or(1);
  if (headAxis != 1 && headAxis != 2)
    in.refuseValue("head_axis", "1 or 2");
  const auto byToken = [&](const Operand& x) {
    return headAxis == 1 ? x.permuted(std::array{0, 2, 1, 3}) : x;
  };

  const Operand q = in.tensor(names[0]), k = in.tensor(names[1]);
  const int tokenAxis = headAxis == 1 ? 2 : 1;
  if (q.rank() != 4 || k.rank() != 4 || q.size(0) != k.size(0) || q.size(tokenAxis) != k.size(tokenAxis) ||
      q.size(3) != k.size(3) || q.size(headAxis == 1 ? 1 : 2) == 0 || k.size(headAxis == 1 ? 1 : 2) == 0)
    refuse(
        "{} needs two tensors [batch, {}, dim] that have heads and differ only in their count, but {} and {}",
        in.operation(), headAxis == 1 ? "heads, length" : "length, heads", q.describe(), k.describe());
  const std::int64_t batch = q.size(0), length = q.size(tokenAxis), dim = q.size(3);

  const Operand cos = in.tensor("cos"), sin = in.tensorLike("sin", cos);
  const std::int64_t items = cos.rank() == 3 ? cos.size(0) : 1;
  if (cos.rank() < 2 || cos.rank() > 3 || (items != 1 && items != batch) || cos.size(-2) != length)
    refuse("{} needs angles [length, columns] or [batch, length, columns], but {} and {}", in.operation(),
           q.describe(), cos.describe());
  const std::int64_t turned = cos.size(-1);
  if (turned == 0 || turned % 2 != 0 || turned > dim)
    refuse(
        "{} turns pairs of a head's {} columns, so it needs an even count of angles from 2 to that, but {}",
        in.operation(), dim, cos.describe());

  const Shape angles{items, length, turned};
  const Defines defines{{"interleaved", in.flag("interleaved")},
                        {"backward", IsBackward},
                        {"dtype", dtype},
                        {"angle_type", angleType},
                        {"heads", byToken(q).size(2)},
                        {"key_heads", byToken(k).size(2)},
                        {"dim", dim},
                        {"turned", turned}};
  recipe.run({"rotary", "rotary", defines},
             {{"Q", byToken(q)},
              {"K", byToken(k)},
              {"Cos", recipe.reshaped(cos, angles)},
              {"Sin", recipe.reshaped(sin, angles)}},
             {byToken(recipe.result(q.shape, dtype)), byToken(recipe.result(k.shape, dtype))});
}

} // namespace

Operation rotaryOperation() {
  return {"rotary", {"q", "k", "cos", "sin"}, {"interleaved", "head_axis"}, {}, plan<false>};
}

Operation rotaryBackwardOperation() {
  return {"rotary_backward", {"dq", "dk", "cos", "sin"}, {"interleaved", "head_axis"}, {}, plan<true>};
}

} // namespace tlc::ops
