// Scalar code, run in lockstep by a block's threads or by the iterations of a parallel loop.
#pragma once

#include "tools/tlc-interpret/Memory.h"

#include <functional>

namespace tlc::interpreter {

/// A value: one word if all active lanes agree on it, else one for each lane.
struct Words {
  std::vector<Word> words;

  static Words uniform(Word word) { return {{word}}; }
  bool isUniform() const { return words.size() == 1; }
  Word operator[](int lane) const { return words[isUniform() ? 0 : lane]; }
};

using Values = std::vector<const Words*>;

/// The lanes that have reached a statement. At least one is active whenever a statement runs.
class Lanes {
public:
  explicit Lanes(int count);

  int count() const { return count_; }
  bool none() const { return active_.empty(); }
  const std::vector<int>& active() const { return active_; }
  bool has(int lane) const;
  bool meets(const Lanes& other) const;
  Lanes where(const Words& condition, bool wanted = true) const;

  Words gather(const std::function<Word(int lane)>& valueOf) const;
  /// Each lane's number, divided by `stride`, modulo `extent`.
  Words digit(std::int64_t stride, std::int64_t extent) const;
  Words apply(ScalarFunction function, Operands signature, const Values& operands) const;
  Words convert(const Words& value, Type from, Type to) const;
  Words load(const Buffer& buffer, const Values& indices, Accessor accessor) const;
  void store(const Buffer& buffer, const Values& indices, Accessor accessor, const Words& value) const;
  Words update(const Buffer& buffer, const Values& indices, Accessor accessor, const Words& value,
               const Words& expected, Buffer::Atomic atomic) const;

  /// One copy of a local buffer, in which only the bits that these lanes agree on are written.
  std::vector<Byte> consensus(const Storage& local) const;

private:
  Words access(const Values& indices, Accessor accessor,
               const std::function<Word(const Point&, const Accessor&)>& touch) const;

  int count_;
  std::vector<int> active_;
};

} // namespace tlc::interpreter
