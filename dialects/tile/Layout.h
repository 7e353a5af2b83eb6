// How a tile's elements are spread over threads and their registers.
//
// A thread's index and a register's index are each read as a mixed-radix number, least significant digit
// first. Each digit steps along one dimension of the tile, or along none, which makes replicas. The
// accumulator of a 16x8 mma:
//
//     registers: 2 -> column * 1, 2 -> row * 8
//     threads:   4 -> column * 2, 8 -> row * 1
//
// so register 3 of thread 5 holds row 8 + 1, column 1 + 2. The digits of one dimension, ordered by stride,
// leave no gaps. They may cover more than the tile; what lies beyond it is masked.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/SmallVector.h"

#include <cstdint>

namespace tlc::tile {

struct Digit {
  static constexpr int kReplicated = -1;

  std::int64_t extent = 1;
  int dimension = kReplicated;
  std::int64_t stride = 0;

  bool isReplicated() const { return dimension == kReplicated; }
  bool operator==(const Digit&) const = default;
};

using Digits = llvm::SmallVector<Digit, 4>;

/// Drops digits of extent 1 and merges neighbours that count on from each other.
Digits normalize(llvm::ArrayRef<Digit> digits);

/// The digits with dimension d renamed to `dimensions[d]`, which may be `Digit::kReplicated`.
Digits rename(llvm::ArrayRef<Digit> digits, llvm::ArrayRef<int> dimensions);

/// How many values the digits count through.
std::int64_t countOf(llvm::ArrayRef<Digit> digits);

/// The coordinates, of a tile of the given rank, that `index` stands for.
llvm::SmallVector<std::int64_t> coordinatesOf(llvm::ArrayRef<Digit> digits, std::int64_t index, int rank);

struct Layout {
  Digits registers;
  Digits threads;

  /// Adds registers for all that the given digits leave of `shape`, the last dimension fastest.
  static Layout fromThreads(llvm::ArrayRef<Digit> threads, llvm::ArrayRef<std::int64_t> shape,
                            llvm::ArrayRef<Digit> firstRegisters = {});

  /// Neighbouring threads take neighbouring runs of up to `run` elements of the last dimension. With
  /// `keepColumns`, as few as possible share a column.
  static Layout coalesced(llvm::ArrayRef<std::int64_t> shape, std::int64_t threadCount, std::int64_t run,
                          bool keepColumns = false);

  std::int64_t registerCount() const { return countOf(registers); }
  std::int64_t threadCount() const { return countOf(threads); }
  bool hasReplicas() const;

  /// Of a matrix.
  Layout transposed() const { return {rename(registers, {1, 0}), rename(threads, {1, 0})}; }

  /// How far the digits reach along a dimension.
  std::int64_t cover(int dimension) const;

  /// A step of this many elements along a dimension stays in the same thread.
  std::int64_t threadPeriod(int dimension) const;

  /// How many neighbours along a dimension the first registers hold.
  std::int64_t runLength(int dimension) const;

  /// Whether every element of `shape` has exactly one owner, replicas aside.
  bool covers(llvm::ArrayRef<std::int64_t> shape) const;

  bool operator==(const Layout&) const = default;
};

llvm::hash_code hash_value(const Digit& digit);
llvm::hash_code hash_value(const Layout& layout);

} // namespace tlc::tile
