// The plan of kernels/stem.py, for an image with a few channels. Its tiles depend on no size of the image.
#include "ops/convolution/Convolution.h"

namespace tlc::ops {
namespace {

constexpr std::int64_t kMostChannels = 8;
constexpr std::int64_t kMostColumns = 256; ///< Of the windows, which a tile keeps in registers.
constexpr std::int64_t kMostPatchBytes = 16 * 1024;
constexpr std::int64_t kLine = 16;    ///< The pixels in a line of a tile.
constexpr std::int64_t kProduct = 64; ///< The rows that a warpgroup multiplies.

Shape tileOf(std::int64_t pixels, int rank) {
  Shape tile(rank, 1);
  tile.back() = rank == 1 ? pixels : kLine;
  tile[std::max(rank - 2, 0)] *= pixels / tile.back();
  return tile;
}

} // namespace

bool planStem(const Convolution& conv, const Arguments& in, Recipe& recipe) {
  const Machine& machine = recipe.machine();
  const std::int64_t length = conv.taps() * conv.channels;
  if (conv.pass == Convolution::Pass::BackwardData || conv.groups > 1 || conv.channels > kMostChannels ||
      length > kMostColumns || conv.taps() == 1 || bitsOf(conv.dtype()) != 16 || !conv.hasMergedGroups())
    return false;

  const bool isForward = conv.writesImage();
  const std::int64_t widest = machine.hasAsyncProducts ? 128 : 64;
  const std::int64_t columns = conv.filters <= widest ? roundUp(conv.filters, 16) : 64;
  const bool isLarge = machine.hasAsyncProducts && (!isForward || (length <= kProduct && columns <= 96));
  const Shape tile = tileOf(isLarge ? 2 * kProduct : kProduct, conv.rank());
  std::int64_t tiles = conv.batch, patchBytes = conv.channels * conv.x.elementBytes();
  for (int d = 0; d < conv.rank(); ++d) {
    tiles *= ceilDiv(conv.places[d], tile[d]);
    patchBytes = std::min(patchBytes, kMostPatchBytes + 1) *
                 std::min((tile[d] - 1) * conv.stride[d] + conv.span(d), kMostPatchBytes + 1);
  }
  if (patchBytes > kMostPatchBytes)
    return false;

  const std::int64_t rows = isForward ? kProduct : std::min(roundUp(length, kProduct), 3 * kProduct);
  KernelChoice choice{"stem", isForward ? "forward" : "backward_weight", conv.defines()};
  choice.defines.insert({{"tile", tile},
                         {"block_N", columns},
                         {"stages", in.integer("stages").value_or(4)},
                         {"threads", in.integer("threads").value_or(rows / 16 * machine.waveSize)}});
  // Two blocks of one warpgroup fit on a multiprocessor, and one picks its windows while the other stores.
  const std::int64_t blocks = ceilDiv(conv.filters, columns) * (isForward ? 1 : ceilDiv(length, rows));
  const std::int64_t parts =
      partsOf(in, std::min(tiles, (rows == kProduct ? 2 : 1) * machine.processors / blocks));

  Shape lines(conv.x.shape.begin(), conv.x.shape.end() - 1);
  lines.back() *= conv.channels;
  Inputs inputs{{"X", recipe.reshaped(conv.x, lines)}, {"parts", parts}};
  if (isForward) {
    inputs["W"] = recipe.reshaped(conv.w, {conv.filters, length});
    recipe.run(choice, inputs, {conv.y});
  } else {
    inputs["dY"] = conv.y;
    choice.defines["block_M"] = rows;
    runInParts(conv, choice, inputs, parts, {conv.filters, length}, recipe);
  }
  return true;
}

} // namespace tlc::ops
