// What the plans of grouped products share.
#pragma once

#include "ops/Recipe.h"
#include "ops/products/GroupedTiles.h"

namespace tlc::ops {

inline constexpr std::string_view kIndexTypes[] = {"int32", "int64"};

/// Refuses any other `ends` than a vector of integers, with one for each of the `groups` if that is given.
Operand endsOf(const Arguments& in, std::optional<std::int64_t> groups);

/// Adds the step that lists the tiles, and gives its tables by the names that the kernels have for them.
Inputs listTiles(const Operand& ends, std::int64_t rows, const GroupedTiling& tiling, Recipe& recipe);

/// Whether the kernel should take weights [groups, K, N] as [groups, N, K].
bool liesTransposed(const Operand& w);

/// The operand, or a copy of it if that lets TMA load it.
Operand loadable(const Operand& operand, Recipe& recipe);

/// Weights [K, N] or [groups, K, N], as [groups, N, K].
Operand asStored(const Operand& weights);

/// Matrix instructions cannot transpose bytes, so a matrix whose rows do not run along K is copied.
Operand withRowsAlongK(const Operand& stored, Recipe& recipe);

/// result [M, N] = a [M, K] times each group's w [groups, K, N].
void planGroupedMatmul(const Operand& a, const Operand& w, const Operand& ends, const Operand& result,
                       const Arguments& in, Recipe& recipe);

/// result [groups, K, N] = each group's rows of a [M, K], transposed, times its rows of dy [M, N].
void planGroupedWeightGradient(const Operand& a, const Operand& dy, const Operand& ends,
                               const Operand& result, const Arguments& in, Recipe& recipe);

} // namespace tlc::ops
