// Buffers that know which of their bits are written, and who is using them.
#pragma once

#include "tools/tlc-interpret/Scalars.h"

#include <map>
#include <memory>
#include <optional>
#include <vector>

namespace tlc::interpreter {

using Point = std::vector<std::int64_t>;

/// Who makes an access. Nothing orders the lanes of one step, or the blocks and roles of one launch.
struct Accessor {
  int launch = 0;
  int block = 0;
  int step = 0;
  int lane = 0; ///< A thread, an iteration of a parallel loop, or an element of a tile operation.
};

/// The uses that a byte or a bit has had in a period without order. It may be shared while all are of one
/// kind.
struct Claim {
  int period = -1;
  int owner = 0;
  std::uint8_t uses = 0;
  bool isShared = false;

  bool admits(int now, int user, std::uint8_t use, bool mustBeAlone);
};

struct Claims {
  Claim amongLanes, amongBlocks;
};

inline constexpr std::uint8_t kAllBits = 0xff;

struct Byte {
  std::uint8_t value = 0;
  std::uint8_t written = 0; ///< A mask of bits.
  /// One for the byte, or eight once a packed element has been accessed in it; none before its first access.
  std::uint8_t claimCount = 0;
  int firstClaim = 0; ///< In its storage's list.
};

struct Storage {
  enum class Owner : std::uint8_t { Grid, Block, Lane };

  Owner owner = Owner::Block;
  std::int64_t size = 0;   ///< In bytes.
  std::vector<Byte> bytes; ///< A local buffer holds `size` of them for each lane, or once if all agree.
  std::vector<Claims> claims;
  /// By offset, a bound on every partial sum of the atomic additions, in whatever order they come.
  std::map<std::int64_t, double> partialSums;
};

/// Maps the elements of a matrix of sliding windows to those of its image.
struct Windows {
  Point image; ///< Its shape.
  Point places, kernel, strides, dilations, before;

  /// The result lies outside the image where the window covers padding.
  Point pixelOf(const Point& at) const;
};

/// Storage under a shape and an element type. Every access throws `Undefined` if the language gives it no
/// meaning.
struct Buffer {
  std::string name;
  std::shared_ptr<Storage> storage;
  Type type;
  Point shape;
  /// In bytes, like the origin. The last stride of a packed buffer is that between the bytes of a row.
  Point strides;
  std::int64_t origin = 0;
  /// With these, the strides and the origin are the image's.
  std::optional<Windows> windows;

  Word load(const Point& at, const Accessor& accessor) const;
  void store(const Point& at, const Accessor& accessor, Word value) const;

  struct Atomic {
    enum class Kind : std::uint8_t { Fold, Exchange, Cas, Load };

    Kind kind = Kind::Fold;
    Fold fold = Fold::Sum;
    bool usesPrevious = false;
    bool mustBeExact = false;
  };
  Word update(const Point& at, const Accessor& accessor, Word value, Word expected, Atomic atomic) const;

private:
  class Field;

  /// Empty outside a tensor.
  Field locate(const Point& at, const Accessor& accessor) const;
  void claim(const Field& field, const Point& at, const Accessor& accessor, std::uint8_t use,
             bool mustBeAlone) const;
  Word read(const Field& field, const Point& at) const;
  [[noreturn]] void fail(const Point& at, const char* problem) const;
};

std::int64_t countOf(const Point& shape);

/// The shape in what is addressed: elements, or for a packed type the bytes of each row.
Point storedShape(Point shape, Type type);

/// In bytes.
Point rowMajorStrides(const Point& shape, Type type);

/// The magnitude of a term of a float sum, or infinity unless it is a whole number.
double wholeMagnitude(double term);

/// A float sum is the same in any order if its terms are whole and their magnitudes add up to little enough.
void requireExactSum(Type type, double magnitudes);

} // namespace tlc::interpreter
