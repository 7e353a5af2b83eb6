// Reads a convolution out of its op's arguments. Each error names the argument.
#include "ops/convolution/Convolution.h"
#include "ops/products/ProductTypes.h"

#include <limits>

namespace tlc::ops {
namespace {

constexpr std::string_view kTypes[] = {"float16", "bfloat16", "float32", "int8"};
constexpr std::string_view kSides[] = {"depth", "height", "width"};

class Reader {
public:
  Reader(const Arguments& in, Convolution& conv, int rank) : in_(in), conv_(conv), rank_(rank) {
    conv.groups = in.has("groups") ? number("groups", in["groups"], 1) : 1;
  }

  template <typename... Values>
  [[noreturn]] void fail(fmt::format_string<Values...> problem, Values&&... values) const {
    refuse("{}: {}", in_.operation(), fmt::format(problem, std::forward<Values>(values)...));
  }

  Shape sizes(std::string_view name, const Value& otherwise = {}) const {
    Shape found;
    for (const Value& entry : entries(name, otherwise))
      found.push_back(number(name, entry, 1));
    return found;
  }

  /// Gives its space, and sets the batch and the channels of a group.
  Shape image(const Operand& image, std::int64_t& channels) const {
    if (image.rank() != rank_ + 2 && (image.rank() != rank_ + 3 || image.size(-2) != conv_.groups))
      fail("{0} must be [batch, {1}, channels] or [batch, {1}, {2} groups, channels], but it is {3}",
           image.name, fmt::join(Names(kSides).take_back(rank_), ", "), conv_.groups, spell(image.shape));
    channels =
        image.rank() == rank_ + 3 ? image.size(-1) : perGroup("channels of " + image.name, image.size(-1));
    conv_.batch = image.size(0);
    return {image.shape.begin() + 1, image.shape.begin() + 1 + rank_};
  }

  std::int64_t perGroup(std::string_view what, std::int64_t count) const {
    if (count % conv_.groups != 0 || count == 0)
      fail("the {} {} cannot be shared equally between {} groups", count, what, conv_.groups);
    return count / conv_.groups;
  }

  /// Reads how the windows slide, and works out the output's space.
  void slide() const {
    for (const Value& entry : entries("padding", std::int64_t{0})) {
      const auto* pair = std::get_if<List>(&entry);
      if (pair && pair->count != 2)
        fail("an entry of padding is a number or a (left, right) pair, not {}", spell(entry));
      conv_.before.push_back(number("padding", pair ? pair->items[0] : entry, 0));
      conv_.after.push_back(number("padding", pair ? pair->items[1] : entry, 0));
    }
    conv_.stride = sizes("stride", std::int64_t{1});
    conv_.dilation = sizes("dilation", std::int64_t{1});
    for (int d = 0; d < rank_; ++d) {
      const std::int64_t padded = conv_.space[d] + conv_.before[d] + conv_.after[d];
      if (conv_.space[d] == 0 || conv_.kernel[d] == 0 || conv_.channels == 0 || conv_.filters == 0 ||
          (padded - 1) / conv_.dilation[d] < conv_.kernel[d] - 1)
        fail("the output is empty: a filter of {} and {} channels, with dilation {}, does not fit in an "
             "input of {} "
             "with padding {}",
             spell(conv_.kernel), conv_.channels, spell(conv_.dilation), spell(conv_.space),
             in_.has("padding") ? spell(in_["padding"]) : "0");
      conv_.places.push_back((padded - conv_.span(d)) / conv_.stride[d] + 1);
    }
  }

  void expectPlaces(const Shape& ofGradient) const {
    if (ofGradient != conv_.places)
      fail("an input of {} and a filter of {} give an output of {}, but dy has {}", spell(conv_.space),
           spell(conv_.kernel), spell(conv_.places), spell(ofGradient));
  }

private:
  /// One value serves every dimension.
  std::vector<Value> entries(std::string_view name, const Value& otherwise) const {
    const Value& given = in_.has(name) ? in_[name] : otherwise;
    const auto* list = std::get_if<List>(&given);
    if (list ? std::cmp_not_equal(list->count, rank_) : std::holds_alternative<std::string_view>(given))
      fail("{} needs an entry for each of {} dimensions, or one number for all, but it is {}", name, rank_,
           spell(given));
    return list ? std::vector(list->items, list->items + list->count) : std::vector(rank_, given);
  }

  std::int64_t number(std::string_view name, const Value& value, std::int64_t least) const {
    const auto* truth = std::get_if<bool>(&value);
    const auto* whole = std::get_if<std::int64_t>(&value);
    const std::int64_t found = whole ? *whole : truth ? *truth : -1;
    if (found < least)
      fail("{} takes integers of at least {}, not {}", name, least, spell(value));
    if (found > (name == "input_shape" ? std::int64_t{1} << 48 : std::numeric_limits<std::int32_t>::max()))
      fail("{} is too large: {}", name, found);
    return found;
  }

  const Arguments& in_;
  Convolution& conv_;
  int rank_;
};

Shape joined(Shape sizes, std::int64_t last) {
  sizes.push_back(last);
  return sizes;
}

Shape joined(std::int64_t first, Shape middle, std::int64_t last) {
  middle.insert(middle.begin(), first);
  return joined(std::move(middle), last);
}

Reader readFilter(const Arguments& in, Convolution& conv) {
  conv.w = in.tensor("w");
  if (conv.w.rank() < 3 || conv.w.rank() > 5)
    refuse("{}: w must be [filters, 1 to 3 dimensions, channels], but it is {}", in.operation(),
           spell(conv.w.shape));
  conv.kernel.assign(conv.w.shape.begin() + 1, conv.w.shape.end() - 1);
  return {in, conv, conv.rank()};
}

void readForward(const Arguments& in, Convolution& conv) {
  const Reader reader = readFilter(in, conv);
  conv.x = in.tensor("x");
  conv.space = reader.image(conv.x, conv.channels);
  if (conv.w.size(-1) != conv.channels)
    reader.fail("x has {} channels in each of {} groups, but {}", conv.channels, conv.groups,
                conv.w.describe());
  conv.filters = reader.perGroup("filters of w", conv.w.size(0));
  reader.slide();
}

void readBackwardData(const Arguments& in, Convolution& conv) {
  const Reader reader = readFilter(in, conv);
  conv.y = in.tensor("dy");
  const Shape places = reader.image(conv.y, conv.filters);
  if (conv.w.size(0) != conv.groups * conv.filters)
    reader.fail("dy has {} channels, but w has {} filters", conv.groups * conv.filters, conv.w.size(0));
  conv.space = reader.sizes("input_shape");
  conv.channels = conv.w.size(-1);
  reader.slide();
  reader.expectPlaces(places);
}

void readBackwardWeight(const Arguments& in, Convolution& conv) {
  conv.y = in.tensor("dy");
  conv.x = in.tensor("x");
  const auto* sides = std::get_if<List>(&in["filter_shape"]);
  const std::int64_t rank = sides ? static_cast<std::int64_t>(sides->count) : conv.x.rank() - 2;
  if (rank < 1 || rank > 3)
    refuse("{} takes 1 to 3 dimensions, but filter_shape is {} and {}", in.operation(),
           spell(in["filter_shape"]), conv.x.describe());
  const Reader reader(in, conv, static_cast<int>(rank));
  const Shape places = reader.image(conv.y, conv.filters);
  conv.space = reader.image(conv.x, conv.channels);
  if (conv.y.size(0) != conv.batch)
    reader.fail("dy has a batch of {}, but x has {}", conv.y.size(0), conv.batch);
  conv.kernel = reader.sizes("filter_shape");
  reader.slide();
  reader.expectPlaces(places);
}

} // namespace

Convolution Convolution::of(Pass pass, const Arguments& in, Recipe& recipe) {
  Convolution conv{.pass = pass};
  const std::string outType = resultType(
      in, in.commonDtype(kTypes, {pass == Pass::Forward ? "x" : "dy", conv.writesImage() ? "w" : "x"}));
  // Release 0.1 took an `out` in the shape that its kernel had for it.
  switch (pass) {
  case Pass::Forward:
    readForward(in, conv);
    conv.y = recipe.result(joined(conv.batch, conv.places, conv.groups * conv.filters), outType);
    recipe.alsoTake(conv.y, {conv.batch * productOf(conv.places), conv.groups, conv.filters});
    break;
  case Pass::BackwardData:
    readBackwardData(in, conv);
    conv.x = recipe.result(joined(conv.batch, conv.space, conv.groups * conv.channels), outType);
    recipe.alsoTake(conv.x, joined(conv.batch, joined(conv.space, conv.groups), conv.channels));
    break;
  case Pass::BackwardWeight:
    readBackwardWeight(in, conv);
    conv.w = recipe.result(joined(conv.groups * conv.filters, conv.kernel, conv.channels), outType);
    recipe.alsoTake(conv.w, {conv.groups, conv.filters, conv.taps() * conv.channels});
    recipe.alsoTake(conv.w, {conv.groups * conv.filters, conv.taps(), conv.channels});
    break;
  }
  for (const std::string_view name : {"cell", "cells"})
    if (in.has(name) && std::cmp_not_equal(in.list(name).size(), conv.rank()))
      in.refuseValue(name, fmt::format("an integer for each of {} dimensions", conv.rank()));
  return conv;
}

Defines Convolution::defines() const {
  std::vector<Shape> pad;
  for (const auto [left, right] : llvm::zip(before, after))
    pad.push_back({left, right});
  return {{"kernel", kernel}, {"stride", stride}, {"dilation", dilation}, {"pad", pad},
          {"C", channels},    {"K", filters},     {"dtype", dtype()},     {"out_type", result().dtype}};
}

Defines Convolution::groupedDefines() const {
  Defines all = defines();
  all.insert({{"space", {}}, {"G", groups}});
  if (pass == Pass::BackwardData) {
    Shape unreached;
    for (int d = 0; d < rank(); ++d)
      unreached.push_back((space[d] + before[d] + after[d] - span(d)) % stride[d]);
    all["output_padding"] = unreached;
  }
  return all;
}

} // namespace tlc::ops
