// Finds, in a set of accesses, those that another may conflict with, without looking at each.
//
// Accesses are numbered so that those to one buffer are neighbours, and among them those to one element. A
// set has a bit for each number, so a search steps over whole buffers and elements at once.
#pragma once

#include "dialects/tile/Access.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/DenseMap.h"

namespace tlc {

/// A state for `ForwardWalk`. An `AccessIndex` gives the bits their meaning.
struct AccessSet : llvm::BitVector {
  bool join(const AccessSet& other) {
    const bool grows = other.test(*this);
    *this |= other;
    return grows;
  }
};

class AccessIndex {
public:
  using Test = llvm::function_ref<bool(const tile::Access&)>;

  /// Shared memory must have been allocated.
  explicit AccessIndex(llvm::ArrayRef<const tile::Access*> accesses);

  void insert(AccessSet& set, const tile::Access& access) const;
  void removeIf(AccessSet& set, Test test) const;

  /// A member that passes the test, or null. Members that cannot conflict with `other` may be left untried.
  const tile::Access* findConflict(const AccessSet& set, const tile::Access& other, Test test) const;

private:
  struct Entry {
    const tile::Access* access = nullptr;
    size_t position = 0; ///< In the program.
    /// The accesses of one family have one root, and either all of them write or none does.
    unsigned family = 0;
    /// Elements in one lattice have the same buffer, and subscripts that are spaced alike. Two in different
    /// cells never meet. The lattice of a tile is its root, with one cell.
    unsigned lattice = 0, cell = 0;

    auto key() const { return std::pair(family, cell); }
  };

  /// The first number whose key is not below this one.
  unsigned startOf(unsigned family, unsigned cell) const;

  std::vector<Entry> entries_; ///< Sorted by key.
  llvm::DenseMap<const tile::Access*, unsigned> numbers_;
};

} // namespace tlc
