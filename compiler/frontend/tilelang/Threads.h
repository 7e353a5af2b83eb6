// What the words that work on single threads have in common.
#pragma once

#include "compiler/frontend/tilelang/TileLang.h"

namespace tlc::frontend::tilelang {

/// Fails outside a kernel, and in `T.Parallel`, whose iterations belong to no particular thread.
void requireThreads(Call& call);

/// One of the mbarriers from `T.alloc_barrier`.
struct Mbarrier {
  mlir::Value array, index;
};

Mbarrier mbarrierArgument(Call& call, std::string_view parameter);

/// The element that a pointer, a buffer or a part of one starts at.
Region elementAt(Value pointer, std::string_view what);

} // namespace tlc::frontend::tilelang
