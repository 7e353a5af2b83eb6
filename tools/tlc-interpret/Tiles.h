// Operations on whole tiles, which take effect once for the block.
#pragma once

#include "tools/tlc-interpret/Memory.h"

namespace tlc::interpreter {

/// A box within a buffer; its dimension i runs along `dimensions[i]` of the buffer.
struct Tile {
  Buffer buffer;
  Point corner, dimensions, shape;

  static Tile whole(const Buffer& buffer);
};

/// Each operation reads its operands and then writes its result.
class TileOperations {
public:
  /// Takes the accessor's step, and the next one.
  TileOperations(const Accessor& accessor, bool mustBeExact)
      : accessor_(accessor), mustBeExact_(mustBeExact) {}

  struct Product {
    bool transposeA = false, transposeB = false, accumulates = true;
    const Tile* metadata = nullptr; ///< With it, A is 2:4 sparse.
    bool transposeMetadata = false;
    const Tile *scaleA = nullptr, *scaleB = nullptr;
    bool isTf32 = false;
  };
  struct Reduction {
    Fold kind = Fold::Sum;
    bool ofMagnitudes = false, accumulates = false;
  };

  void copy(const Tile& source, const Tile& destination);
  void fill(const Tile& destination, Word value);
  void gemm(const Tile& a, const Tile& b, const Tile& c, Product product);
  void reduce(const Tile& source, const Tile& destination, int dimension, Reduction reduction);
  void scan(const Tile& source, const Tile& destination, int dimension, bool isReversed);
  /// Folds tiles' elements, place by place.
  std::vector<Word> combine(const std::vector<std::vector<Word>>& parts, Fold kind, Type type) const;

  /// In row-major order.
  std::vector<Word> read(const Tile& tile, Type type);
  void write(const Tile& tile, const std::vector<Word>& words);

private:
  /// The rows of a product's left matrix, with the zeros that a sparse one leaves out.
  std::vector<std::vector<Word>> leftRows(const Tile& a, Type type, const Product& product);
  /// Multiplies each block of each line of doubles by its scale.
  void applyScales(std::vector<std::vector<Word>>& lines, const Tile* scales);
  /// The running folds of `terms`.
  std::vector<Word> accumulate(Fold kind, Type type, std::vector<Word> terms) const;

  Accessor accessor_;
  bool mustBeExact_;
};

} // namespace tlc::interpreter
