// The options that all of attention's ops share, which kernels/scores.py applies.
#pragma once

#include "ops/Recipe.h"

namespace tlc::ops {

/// The names of those that suit any layout of the sequences.
std::vector<std::string_view> scoreOptionNames(std::initializer_list<std::string_view> others);

/// Whether the caller overrides the plan's tiles.
bool choosesTiles(const Arguments& in);

class ScoreOptions {
public:
  /// `scores` is [batch, heads, queries, keys]; only a bias needs more of it than the heads.
  ScoreOptions(const Arguments& in, const Shape& scores, std::int64_t dim, bool isCausalByDefault = false);

  /// Whether tiles of queries differ much in how many keys they see.
  bool isCausal() const { return right_.has_value() && !left_; }
  /// The most keys that a query sees of so many.
  std::int64_t reach(std::int64_t keys) const {
    return left_ && right_ ? std::min(*left_ + *right_ + 1, keys) : keys;
  }
  /// Whether each score takes more than a comparison, and so more registers.
  bool isElaborate() const { return isElaborate_; }
  /// Whether it also loads something, or draws a random number, which takes many more.
  bool isHeavy() const { return isHeavy_; }
  /// Whether some tiles may see fewer keys than others.
  bool isUneven() const { return left_ || right_ || in_.has("mask"); }

  /// Gives the kernel's tuple `parameter` these tensors and numbers.
  void addTuple(std::string_view parameter, const std::vector<Input>& items);
  /// Has the kernel visit only the tiles that the mask leaves something of.
  void skipMaskedTiles(const Machine& machine);
  /// With the options among its defines.
  KernelChoice kernel(std::string_view module, std::string_view name, Defines defines) const;

  Inputs inputs;

private:
  void readWindow(bool isCausalByDefault);
  void readBias(const Shape& scores);
  void readDropout();

  const Arguments& in_;
  std::optional<std::int64_t> left_;
  std::optional<std::int64_t> right_;
  bool isElaborate_ = false;
  bool isHeavy_ = false;
  Defines options_;
  Defines types_;
  KernelChoice choice_{.fastMath = true};
};

} // namespace tlc::ops
