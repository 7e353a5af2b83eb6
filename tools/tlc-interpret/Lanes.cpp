#include "tools/tlc-interpret/Lanes.h"

#include <algorithm>
#include <numeric>

namespace tlc::interpreter {

Lanes::Lanes(int count) : count_(count), active_(count) { std::iota(active_.begin(), active_.end(), 0); }

bool Lanes::has(int lane) const { return std::ranges::binary_search(active_, lane); }

bool Lanes::meets(const Lanes& other) const {
  return std::ranges::any_of(active_, [&](int lane) { return other.has(lane); });
}

Lanes Lanes::where(const Words& condition, bool wanted) const {
  Lanes some = *this;
  std::erase_if(some.active_, [&](int lane) { return (condition[lane] != 0) != wanted; });
  return some;
}

Words Lanes::gather(const std::function<Word(int)>& valueOf) const {
  std::vector<Word> words(count_);
  for (const int lane : active_)
    words[lane] = valueOf(lane);
  const Word first = words[active_.front()];
  const bool agree = std::ranges::all_of(active_, [&](int lane) { return words[lane] == first; });
  return agree ? Words::uniform(first) : Words{std::move(words)};
}

Words Lanes::digit(std::int64_t stride, std::int64_t extent) const {
  return gather([&](int lane) { return lane / stride % extent; });
}

Words Lanes::apply(ScalarFunction function, Operands signature, const Values& operands) const {
  const auto valueOf = [&](int lane) {
    for (std::size_t i = 0; i < operands.size(); ++i)
      signature.words[i] = (*operands[i])[lane];
    return signature.result.wrap(function(signature));
  };
  return std::ranges::all_of(operands, &Words::isUniform) ? Words::uniform(valueOf(0)) : gather(valueOf);
}

Words Lanes::convert(const Words& value, Type from, Type to) const {
  return gather([&](int lane) { return interpreter::convert(value[lane], from, to); });
}

Words Lanes::access(const Values& indices, Accessor accessor,
                    const std::function<Word(const Point&, const Accessor&)>& touch) const {
  Point at(indices.size());
  return gather([&](int lane) {
    for (std::size_t i = 0; i < indices.size(); ++i)
      at[i] = static_cast<std::int64_t>((*indices[i])[lane]);
    accessor.lane = lane;
    return touch(at, accessor);
  });
}

Words Lanes::load(const Buffer& buffer, const Values& indices, Accessor accessor) const {
  return access(indices, accessor, [&](const Point& at, const Accessor& by) { return buffer.load(at, by); });
}

void Lanes::store(const Buffer& buffer, const Values& indices, Accessor accessor, const Words& value) const {
  access(indices, accessor, [&](const Point& at, const Accessor& by) {
    buffer.store(at, by, value[by.lane]);
    return Word{0};
  });
}

Words Lanes::update(const Buffer& buffer, const Values& indices, Accessor accessor, const Words& value,
                    const Words& expected, Buffer::Atomic atomic) const {
  return access(indices, accessor, [&](const Point& at, const Accessor& by) {
    return buffer.update(at, by, value[by.lane], expected[by.lane], atomic);
  });
}

std::vector<Byte> Lanes::consensus(const Storage& local) const {
  const auto copyOf = [&](int lane) { return local.bytes.begin() + lane * local.size; };
  std::vector<Byte> common(copyOf(active_.front()), copyOf(active_.front() + 1));
  for (const int lane : active_)
    for (std::int64_t i = 0; i < local.size; ++i)
      common[i].written &= copyOf(lane)[i].written & ~(copyOf(lane)[i].value ^ common[i].value);
  return common;
}

} // namespace tlc::interpreter
