// What the words that work on single threads have in common.
#pragma once

#include "compiler/frontend/tilelang/TileLang.h"

namespace tlc::frontend::tilelang {

inline constexpr std::int64_t kWarp = 32, kWarpgroup = 128;

/// Fails outside a kernel, and in `T.Parallel`, whose iterations belong to no particular thread.
void requireThreads(Call& call);

/// The same for an exchange between lanes, but TileLang's files may have that in `T.Parallel` too.
void requireLanes(Call& call);

/// The lanes of a warp on the target.
std::int64_t waveSize(Context& context);

/// Reduces by shuffles over `count` lanes, a power of 2, that lie `stride` apart. Each gets the result.
Value reduceLanes(Context& context, Value number, std::int64_t count, std::int64_t stride,
                  llvm::function_ref<Value(Value, Value)> combine);

/// The rank of a block in the cluster, whose blocks then wait for each other.
mlir::Value rankArgument(Call& call, std::string_view parameter);
/// The same for several, as the bits of a constant.
std::int64_t ranksArgument(Call& call, std::string_view parameter);

/// One of the mbarriers from `T.alloc_barrier`.
struct Mbarrier {
  mlir::Value array, index;
};

Mbarrier mbarrierArgument(Call& call, std::string_view parameter);

/// The element that a pointer, a buffer or a part of one starts at.
Region elementAt(Value pointer, std::string_view what);

} // namespace tlc::frontend::tilelang
