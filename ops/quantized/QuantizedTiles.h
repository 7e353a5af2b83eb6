// The tiles of a product whose weights are packed: the parameters of kernels/weights_first.py.
#pragma once

#include "ops/Recipe.h"
#include "ops/products/TileModel.h"

namespace tlc::ops {

/// So few tokens that the time is that of reading the weights.
inline constexpr std::int64_t kFewTokens = 32;
/// Up to here, token counts fall into a few classes, and each has one plan.
inline constexpr std::int64_t kSomeTokens = 128;
/// What one more launch counts for, beside its work. It mostly costs the host, which few tokens wait for.
inline constexpr double kExtraLaunchCycles = 1500;

struct PackedPlan {
  Tile tile;
  int depth = 0; ///< Of a step along K.
  int piece = 0; ///< The part of a step that is decoded at a time.
  int stages = 0;
  Division division;
  std::string_view family; ///< Of matrix instructions, unless the best will do.
  double cycles = 0;
};

/// The overrides of all such products, and then `others`.
std::vector<Override> packedOverrides(std::initializer_list<Override> others = {});
bool overridesTiles(const Arguments& in);

/// The most tokens that share a plan with so many.
std::int64_t classOfTokens(std::int64_t tokens);

/// For many tokens, the last is the largest. They give one layer at most 21 programs for all its token
/// counts: one for each class, and beyond those two for each tile.
std::vector<Tile> packedTiles(const Product& product, const Machine& machine);
/// The steps, pieces and stages that suit a tile.
PackedPlan stagedPlan(const Product& product, const Tile& tile, const Machine& machine);
/// For a few tokens of a large layer that is decoded by words: two blocks on each multiprocessor take all the
/// weights at once, which wgmma cannot cut so evenly.
void cutByWarps(const Product& product, const Machine& machine, PackedPlan& plan);
PackedPlan choosePackedPlan(const Product& product, llvm::ArrayRef<Tile> tiles, const Machine& machine);

/// Adds the step that `plan` and the caller's overrides make of `choice`.
void runPacked(const Arguments& in, Recipe& recipe, const Product& product, PackedPlan plan,
               KernelChoice choice, Inputs inputs, const Operand& result);

} // namespace tlc::ops
