// A model of the time that a tiled product takes, and the rule for splitting its sums between blocks.
#pragma once

#include "ops/Machine.h"

#include <cstdint>
#include <vector>

namespace tlc::ops {

/// A batch of C[m, n] = A[m, k] B[k, n].
struct Product {
  std::int64_t batch = 1;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  int bits = 16; ///< Of an operand.
  int resultBits = 16;
  bool promotes = false;    ///< It keeps a second set of sums.
  bool loadsRowsOfA = true; ///< K runs along the rows of A as it is stored.
  bool loadsRowsOfB = true;
  std::int64_t bytes = 0; ///< Of both operands in memory, if that is not what their sizes say.
  int codeBits = 0;       ///< If B is packed, and decoded into the registers of a swapped tile.
  double decoding = 0;    ///< The operations that an element of it then takes.
  double straddlingA = 0; ///< The share of its stored rows whose loads each touch two cache lines.
  double straddlingB = 0;
  bool runsInPanels = true; ///< Its blocks go down panels of tiles, so the model knows which are neighbours.

  auto operator<=>(const Product&) const = default;
};

struct Tile {
  int rows = 0;
  int columns = 0;
  bool swapped = false; ///< The matrix instructions compute its transpose.
  int down = 1;         ///< The tiles of a cluster, which fetch what they share once.
  int across = 1;
  int deep = 1;            ///< Or the blocks of a cluster that share one tile's sum, and add their parts.
  bool startsLate = false; ///< It waits for an idle GPU, which then places neighbouring blocks side by side.

  int blocks() const { return down * across * deep; }
  /// The rows and columns that the matrix instructions see.
  std::pair<int, int> ofInstructions() const {
    return swapped ? std::pair(columns, rows) : std::pair(rows, columns);
  }
  auto operator<=>(const Tile&) const = default;
};

/// How clusters share the work. kernels/stream_k.py explains the fields.
struct Division {
  std::int64_t workers = 0;
  std::int64_t whole = 0;
  std::int64_t share = 0; ///< 0 if all tiles are whole.
  std::int64_t span = 0;

  bool splitsK() const { return share > 0; }
  /// Of an even split.
  std::int64_t parts() const { return splitsK() ? span / share : 1; }
};

/// What a kernel can do.
enum class Splitting : std::uint8_t {
  None,
  Even,     ///< Every tile's sum in the same number of parts.
  Streamed, ///< Any division.
};

struct Estimate {
  Tile tile;
  Division division;
  double cycles = 0;
};

/// The longest of some times that pass side by side, and more the nearer the others come to it.
double sideBySide(std::initializer_list<double> times);

/// As many as shared memory holds.
int stagesOf(const Tile& tile, int stepBytes, const Machine& machine);

/// With steps of `depth` along K, and every tile in so many `parts`.
Division divideEvenly(const Product& product, const Tile& tile, int depth, std::int64_t parts);
/// For each division that is worth a thought. There is none if the tile needs all its blocks to run at once,
/// and the machine cannot.
std::vector<Estimate> estimates(const Product& product, const Tile& tile, int depth, Splitting splitting,
                                const Machine& machine);
/// The best of them, or else no split.
Estimate estimate(const Product& product, const Tile& tile, int depth, Splitting splitting,
                  const Machine& machine);

} // namespace tlc::ops
