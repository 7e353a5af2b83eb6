#include "tools/tlc-interpret/Memory.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

namespace tlc::interpreter {
namespace {

constexpr std::uint8_t kRead = 1, kWrite = 2, kFirstAtomic = 4;

/// Takes the last digit off a position.
std::int64_t popDigit(std::int64_t& position, std::int64_t extent) {
  return std::exchange(position, position / extent) % extent;
}

bool contains(const Point& shape, const Point& at) {
  for (std::size_t i = 0; i < shape.size(); ++i)
    if (at[i] < 0 || at[i] >= shape[i])
      return false;
  return true;
}

/// Gives a byte at least `count` claims, each of which starts as the one that it had.
void refineClaims(Storage& storage, Byte& byte, std::uint8_t count) {
  if (byte.claimCount >= count)
    return;
  const Claims old = byte.claimCount == 0 ? Claims() : storage.claims[byte.firstClaim];
  byte.firstClaim = static_cast<int>(storage.claims.size());
  byte.claimCount = count;
  storage.claims.insert(storage.claims.end(), count, old);
}

} // namespace

/// The bits of one element.
class Buffer::Field {
public:
  Byte* first = nullptr;
  std::int64_t step = 1; ///< From one of its bytes to the next.
  int shift = 0;         ///< Where it starts in the first byte.
  int bits = 0;

  /// Visits each byte with its number, and the mask of the element's bits in it.
  template <typename Visit>
  void forEachByte(const Visit& visit) const {
    for (int i = 0; 8 * i < shift + bits; ++i)
      visit(first[i * step], i, part(~Word{0} >> (64 - bits), i));
  }

  Word value() const {
    Word word = 0;
    forEachByte(
        [&](const Byte& byte, int i, std::uint8_t mask) { word |= Word(byte.value & mask) << 8 * i; });
    return word >> shift;
  }

  void write(Word word) const {
    forEachByte([&](Byte& byte, int i, std::uint8_t mask) {
      byte.value = (byte.value & ~mask) | (part(word, i) & mask);
      byte.written |= mask;
    });
  }

private:
  std::uint8_t part(Word word, int i) const { return static_cast<std::uint8_t>(word << shift >> 8 * i); }
};

bool Claim::admits(int now, int user, std::uint8_t use, bool mustBeAlone) {
  if (period != now)
    *this = {now, user};
  isShared |= user != owner;
  uses |= use;
  return !isShared || (std::has_single_bit(uses) && !mustBeAlone);
}

Point Windows::pixelOf(const Point& at) const {
  const std::size_t kept = image.size() - kernel.size() - 2;
  const bool isFlat = at.size() == kept + 2;
  std::int64_t row = at.front(), tap = at[kept + 1];
  Point pixel(image.size());
  pixel.back() = isFlat ? popDigit(tap, image.back()) : at.back();
  for (std::size_t i = 0; i < kept; ++i)
    pixel[1 + kernel.size() + i] = at[1 + i];
  for (std::size_t d = kernel.size(); d-- > 0;)
    pixel[1 + d] =
        popDigit(row, places[d]) * strides[d] + popDigit(tap, kernel[d]) * dilations[d] - before[d];
  pixel.front() = row;
  return pixel;
}

void Buffer::fail(const Point& at, const char* problem) const {
  throw Undefined(fmt::format("{}[{}] {}", name, fmt::join(at, ", "), problem));
}

Buffer::Field Buffer::locate(const Point& at, const Accessor& accessor) const {
  if (!contains(shape, at)) {
    if (storage->owner != Storage::Owner::Grid)
      fail(at, "is out of bounds");
    return {};
  }
  const Point pixel = windows ? windows->pixelOf(at) : Point();
  if (windows && !contains(windows->image, pixel))
    return {};

  const bool isPerLane = std::ssize(storage->bytes) > storage->size;
  const Point& element = windows ? pixel : at;
  std::int64_t offset = origin + (isPerLane ? accessor.lane * storage->size : 0);
  Field field{.bits = type.isPacked ? type.bits : 8 * type.bytes()};
  for (std::size_t i = 0; i < element.size(); ++i) {
    std::int64_t index = element[i];
    if (type.isPacked && i + 1 == element.size()) {
      index *= type.bits;
      field.shift = static_cast<int>(popDigit(index, 8));
      field.step = strides[i];
    }
    offset += index * strides[i];
  }
  field.first = &storage->bytes[offset];
  return field;
}

void Buffer::claim(const Field& field, const Point& at, const Accessor& accessor, std::uint8_t use,
                   bool mustBeAlone) const {
  if (storage->owner == Storage::Owner::Lane)
    return;
  field.forEachByte([&](Byte& byte, int /*number*/, std::uint8_t mask) {
    refineClaims(*storage, byte, type.isPacked ? 8 : 1);
    for (int bit = 0; bit < byte.claimCount; ++bit) {
      if ((mask >> bit & 1) == 0)
        continue;
      Claims& claims = storage->claims[byte.firstClaim + bit];
      if (!claims.amongLanes.admits(accessor.step, accessor.lane, use, mustBeAlone))
        fail(at, "has a clash between two threads or iterations");
      if (!claims.amongBlocks.admits(accessor.launch, accessor.block, use, mustBeAlone))
        fail(at, "has a clash between two blocks or roles");
    }
  });
}

Word Buffer::read(const Field& field, const Point& at) const {
  field.forEachByte([&](const Byte& byte, int /*number*/, std::uint8_t mask) {
    if ((byte.written & mask) != mask)
      fail(at, "is read before it is written");
  });
  return field.value();
}

Word Buffer::load(const Point& at, const Accessor& accessor) const {
  const Field field = locate(at, accessor);
  claim(field, at, accessor, kRead, false);
  return read(field, at);
}

void Buffer::store(const Point& at, const Accessor& accessor, Word value) const {
  const Field field = locate(at, accessor);
  // Stores of one value give the same result in any order.
  claim(field, at, accessor, kWrite, field.value() != value);
  field.write(value);
}

Word Buffer::update(const Point& at, const Accessor& accessor, Word value, Word expected,
                    Atomic atomic) const {
  // These depend on their order as a load and a store do.
  if (atomic.kind != Atomic::Kind::Fold) {
    const Word previous = atomic.usesPrevious || atomic.kind == Atomic::Kind::Cas ? load(at, accessor) : 0;
    if (atomic.kind == Atomic::Kind::Exchange || (atomic.kind == Atomic::Kind::Cas && previous == expected))
      store(at, accessor, value);
    return previous;
  }
  const Field field = locate(at, accessor);
  const int use = kFirstAtomic << static_cast<int>(atomic.fold) | (atomic.usesPrevious ? kRead : 0);
  claim(field, at, accessor, use, false);
  const Word previous = read(field, at);
  if (atomic.mustBeExact && atomic.fold == Fold::Sum && type.format && field.first) {
    double& bound = storage->partialSums[field.first - storage->bytes.data()];
    bound = std::max(bound, wholeMagnitude(type.toReal(previous))) + wholeMagnitude(type.toReal(value));
    requireExactSum(type, bound);
  }
  field.write(fold(atomic.fold, type, previous, value));
  return previous;
}

std::int64_t countOf(const Point& shape) {
  return std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

Point storedShape(Point shape, Type type) {
  if (type.isPacked && !shape.empty())
    shape.back() = (shape.back() * type.bits + 7) / 8;
  return shape;
}

Point rowMajorStrides(const Point& shape, Type type) {
  Point strides = storedShape(shape, type);
  std::exclusive_scan(strides.rbegin(), strides.rend(), strides.rbegin(), std::int64_t{type.bytes()},
                      std::multiplies());
  return strides;
}

double wholeMagnitude(double term) { return term == std::trunc(term) ? std::fabs(term) : INFINITY; }

void requireExactSum(Type type, double magnitudes) {
  if (magnitudes > type.wholeLimit())
    throw Undefined("this sum may be rounded, so it depends on the order of its terms");
}

} // namespace tlc::interpreter
