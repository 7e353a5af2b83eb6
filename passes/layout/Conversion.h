// What it takes for a fragment to serve a loop of some layout.
#pragma once

#include "dialects/target/Target.h"
#include "passes/analysis/FragmentUses.h"

namespace tlc {

struct Conversion {
  /// From the cheapest.
  enum class Way : std::uint8_t {
    Renaming, ///< Each thread holds its elements already, if in other registers.
    Shuffles,
    Shared,
  };

  Conversion(const TileLoop& loop, const tile::Layout& layout, tile::AllocOp fragment, const Target& target);

  /// Has the loop work on a copy of the fragment, and says so in a remark.
  void apply(const Target& target) const;

  mlir::Operation* statement;
  tile::AllocOp fragment;
  Way way = Way::Renaming;
  int64_t cost = 0; ///< In loop iterations of one thread.

private:
  void shuffle() const;
  bool storeMatrices() const;

  std::optional<tile::Layout> wanted_; ///< The one that would suit every use in the loop.
  bool comesIn_ = false;
  bool goesOut_ = false;
  int64_t shuffles_ = 0;
  std::string cause_; ///< Of the way through shared memory, in a user's words.
};

/// The statements from `first` to `last` use a copy of the fragment in shared memory.
void stage(tile::AllocOp fragment, mlir::Operation* first, mlir::Operation* last, const Target& target,
           llvm::StringRef cause);

} // namespace tlc
