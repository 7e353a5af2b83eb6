// Follows the documentation of cuTensorMapEncodeTiled, cuTensorMapEncodeIm2col and cp.async.bulk.tensor.
#include "runtime/simulator/copies/TensorMaps.h"

#include "runtime/simulator/Fault.h"
#include "runtime/simulator/Memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace tlc::simulator {
namespace {

using Point = std::array<std::int64_t, runtime::TensorMap::kMaxRank>;

void require(bool holds, const char* rule, std::integral auto value) {
  if (!holds)
    throw Fault(0, fmt::format("illegal tensor map: {}, not {}", rule, value));
}

/// Of a corner of the pixels' bounds, and of a tap's offset.
int pixelBits(const runtime::TensorMap& map) { return 16 / static_cast<int>(map.pixels.size()); }

std::int64_t lastPixel(const runtime::TensorMap& map, int dimension) {
  return std::int64_t(map.sizes[dimension]) - 1 + map.pixels[dimension - 1].upper;
}

void validatePixels(const runtime::TensorMap& map) {
  require(std::ssize(map.pixels) == map.rank - 2, "im2col needs two dimensions besides its pixels'",
          map.rank);
  const int limit = 1 << (pixelBits(map) - 1);
  for (int d = 1; d < map.rank - 1; ++d) {
    const PixelBounds& bounds = map.pixels[d - 1];
    for (const int corner : {bounds.lower, bounds.upper})
      require(corner >= -limit && corner < limit, "a corner must fit in 16, 8 or 5 bits", corner);
    require(bounds.step >= 1 && bounds.step <= 8, "a step must be 1 to 8", bounds.step);
    require(lastPixel(map, d) >= bounds.lower, "the last pixel must not precede the first",
            lastPixel(map, d));
  }
}

void validateCorner(int line, const runtime::TensorMap& map, std::span<const long long> corner) {
  if (std::ssize(corner) != map.rank + std::ssize(map.pixels))
    throw Fault(line,
                fmt::format("a tensor map of rank {} is given {} coordinates", map.rank, corner.size()));
  for (const long long coordinate : corner)
    if (!std::in_range<std::int32_t>(coordinate))
      throw Fault(line, fmt::format("the TMA coordinate {} does not fit in 32 bits", coordinate));
  if (corner[0] * map.elementBytes % kChunkBytes != 0)
    throw Fault(
        line,
        fmt::format("misaligned address: the innermost TMA coordinate, {}, is not a multiple of 16 bytes",
                    corner[0]));
  for (int d = 1; d <= std::ssize(map.pixels); ++d) {
    if (corner[d] < map.pixels[d - 1].lower || corner[d] > lastPixel(map, d))
      throw Fault(line, fmt::format("the first pixel, at {}, lies outside its bounds", corner[d]));
    if (const long long offset = corner[map.rank + d - 1]; offset < 0 || offset >= 1 << pixelBits(map))
      throw Fault(line, fmt::format("the im2col offset {} does not fit in {} bits", offset, pixelBits(map)));
  }
}

/// Moves on to where the box's next row comes from.
void advance(const runtime::TensorMap& map, std::span<const long long> corner, Point& at) {
  const bool isTiled = map.pixels.empty();
  int d = 1;
  for (; d < map.rank - 1; ++d) {
    at[d] += isTiled ? 1 : map.pixels[d - 1].step;
    if (isTiled ? at[d] < corner[d] + map.box[d] : at[d] <= lastPixel(map, d))
      return;
    at[d] = isTiled ? corner[d] : map.pixels[d - 1].lower;
  }
  ++at[d];
}

} // namespace

void validate(const runtime::TensorMap& map) {
  require(map.rank >= 1 && map.rank <= runtime::TensorMap::kMaxRank, "the rank must be 1 to 5", map.rank);
  require(std::has_single_bit<unsigned>(map.elementBytes) && map.elementBytes <= 8,
          "an element must have 1, 2, 4 or 8 bytes", map.elementBytes);
  require(std::uintptr_t(map.address) % kChunkBytes == 0, "the address must be 0 modulo 16",
          std::uintptr_t(map.address) % kChunkBytes);
  for (int d = 0; d < map.rank; ++d) {
    require(map.sizes[d] >= 1 && map.sizes[d] <= 1ULL << 32, "a size must be 1 to 2^32", map.sizes[d]);
    require(map.box[d] >= 1 && map.box[d] <= 256, "a side of the box must be 1 to 256", map.box[d]);
    require(d == 0 || (map.strideBytes[d] % kChunkBytes == 0 && map.strideBytes[d] < 1ULL << 40),
            "a stride must be a multiple of 16 bytes below 2^40", map.strideBytes[d]);
  }
  if (!map.pixels.empty())
    validatePixels(map);
  const int rowBytes = map.box[0] * map.elementBytes, span = map.swizzleBytes;
  require(rowBytes % kChunkBytes == 0, "a row of the box must be a multiple of 16 bytes", rowBytes);
  require(span == 0 || span == 32 || span == 64 || span == 128, "a swizzle must span 32, 64 or 128 bytes",
          span);
  // The driver accepts a narrower row too, but where the hardware puts it is not documented.
  require(span == 0 || rowBytes == span, "a row of the box must have as many bytes as its swizzle", rowBytes);
}

std::vector<BoxChunk> chunksOfBox(int line, const runtime::TensorMap& map, std::span<const long long> corner,
                                  std::int64_t offset) {
  validateCorner(line, map, corner);
  std::int64_t rows = 1;
  for (int d = 1; d < map.rank; ++d)
    rows *= map.box[d];
  const std::int64_t rowBytes = map.box[0] * map.elementBytes,
                     tensorRowBytes = map.sizes[0] * map.elementBytes;
  // No GPU has this much shared memory, and the list would take long to make.
  if (rows * rowBytes >= 1 << 20)
    throw Fault(line, fmt::format("out of bounds: a TMA box of {} bytes", rows * rowBytes));

  std::vector<BoxChunk> chunks;
  chunks.reserve(rows * rowBytes / kChunkBytes);
  Point at{};
  std::ranges::copy(corner.first(map.rank), at.begin());
  for (std::int64_t row = 0; row < rows; ++row, advance(map, corner, at)) {
    auto rowAddress = std::uint64_t(map.address);
    bool inside = true;
    for (int d = 1; d < map.rank; ++d) {
      const std::int64_t coordinate = at[d] + (d <= std::ssize(map.pixels) ? corner[map.rank + d - 1] : 0);
      inside &= coordinate >= 0 && std::cmp_less(coordinate, map.sizes[d]);
      rowAddress += coordinate * map.strideBytes[d];
    }
    for (std::int64_t byte = 0; byte < rowBytes; byte += kChunkBytes) {
      const std::int64_t column = corner[0] * map.elementBytes + byte;
      const int bytes =
          inside && column >= 0 ? std::clamp<std::int64_t>(tensorRowBytes - column, 0, kChunkBytes) : 0;
      chunks.push_back({swizzle(offset + row * rowBytes + byte, map.swizzleBytes),
                        std::int64_t(rowAddress + column), bytes});
    }
  }
  return chunks;
}

} // namespace tlc::simulator
