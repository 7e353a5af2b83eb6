#include "passes/analysis/BulkCopy.h"

#include "dialects/tile/SharedLayout.h"

using namespace mlir;
using tlc::tile::SharedLayout;

namespace tlc {
namespace {

constexpr int kMaxRank = 5;
constexpr int64_t kMaxBoxExtent = 256;
constexpr int64_t kWidestElement = 8;
constexpr int64_t kBoxAlignment = 128;
constexpr int64_t kMaxWindowStride = 8;
/// The bits that TMA's im2col mode has for each corner of a window's bounds, and for its taps' offsets. The
/// window's dimensions share them.
constexpr unsigned kWindowBits = 16;

Value operandIn(tile::CopyOp copy, tile::Space space) {
  return copy.getSource().getType().getSpace() == space ? copy.getSource() : copy.getDestination();
}

/// The largest piece of `extent` that a box can span and after which the next box starts aligned; 0 if none.
int64_t pieceOf(int64_t extent, int64_t step, int64_t bytesEach) {
  for (int64_t piece = std::min(extent, kMaxBoxExtent); piece > 0; --piece)
    if (piece == extent ||
        (extent % piece == 0 && piece % step == 0 && piece * bytesEach % kBoxAlignment == 0))
      return piece;
  return 0;
}

/// Whether a part of a shared matrix starts and ends where the pattern of its swizzle does.
bool isWholeAtoms(const Place& part, Facts& facts) {
  const SharedLayout layout(part.alloc());
  if (part.isView || layout.isPlain() || !part.endsLikeWhole(2))
    return false;
  const int rank = static_cast<int>(part.shape().size());
  const auto isMultiple = [&](int dimension, int64_t factor) {
    return part.shape()[dimension] % factor == 0 && part.startsAtMultiple(facts, dimension, factor);
  };
  return isMultiple(rank - 2, SharedLayout::kSwizzleRows) && isMultiple(rank - 1, layout.atomColumns()) &&
         layout.rows() % SharedLayout::kSwizzleRows == 0;
}

} // namespace

BulkCopy::BulkCopy(tile::CopyOp copy)
    : global(operandIn(copy, tile::Space::Global)), shared(operandIn(copy, tile::Space::Shared)),
      memory(global.windows() ? Place(global.windows().getImage()) : global),
      parts(copy.getMulticast() ? copy.getMulticast()->back() : 1),
      isLoad(copy.getDestination() == shared.buffer) {
  const int64_t columns = SharedLayout(shared.alloc()).atomColumns();
  if (columns > kMaxBoxExtent && columns * shared.elementBytes() % kVectorBytes == 0 && !copy.getCombine() &&
      !global.windows())
    packing = kWidestElement / shared.elementBytes();
}

SmallVector<int64_t> BulkCopy::largestBox() const {
  const SharedLayout layout(shared.alloc());
  SmallVector<int64_t> box(shared.shape().size(), 1);
  box.back() = pieceOf(layout.atomColumns() / packing, 1, layout.elementBytes() * packing) * packing;
  if (shared.endsLikeWhole(2) && box.back() == layout.atomColumns())
    box[box.size() - 2] = pieceOf(shared.shape().drop_back().back(),
                                  layout.isPlain() ? 1 : SharedLayout::kSwizzleRows, layout.atomBytes());
  return box;
}

int64_t BulkCopy::cutsFor(int64_t count) const {
  return count / std::gcd(count, shared.buffer.getType().getElementCount() /
                                     ShapedType::getNumElements(largestBox()));
}

SmallVector<int64_t> BulkCopy::box() const {
  SmallVector<int64_t> box = largestBox();
  if (parts > 1 && cutsFor(parts) > 1)
    box[box.size() - 2] /= cutsFor(parts);
  // In a plain buffer whole matrices follow each other, so one box may span several.
  if (parts == 1 && box.size() > 2 && shared.isEntire() && SharedLayout(shared.alloc()).isPlain())
    for (size_t whole = box.size() - 2;
         whole > 0 && ArrayRef(box).drop_front(whole) == shared.shape().drop_front(whole); --whole)
      box[whole - 1] =
          pieceOf(shared.shape()[whole - 1], 1, ShapedType::getNumElements(box) * shared.elementBytes());
  box.front() = std::gcd(box.front(), shared.warpRows());
  return box;
}

bool BulkCopy::canBeCutInto(int64_t count) const {
  const SmallVector<int64_t> box = largestBox();
  return !global.windows() &&
         (cutsFor(count) == 1 ||
          (box.size() >= 2 && box[box.size() - 2] % (cutsFor(count) * SharedLayout::kSwizzleRows) == 0));
}

std::string BulkCopy::obstacle(Facts& facts) const {
  const std::string tensor = quoted(global.root);
  if (global.elementType() != shared.elementType())
    return "it converts its elements";
  if (!shared.endsLikeWhole(1) || (!shared.isEntire() && !isWholeAtoms(shared, facts)))
    return "it covers a part of `" + shared.name().str() +
           "` that is not whole groups of 8 rows by 128 bytes";
  if (memory.whole.getType().getRank() - (global.windows() ? global.windows().getKeptRank() : 0) > kMaxRank)
    return tensor + " has more than 5 dimensions";
  if (llvm::any_of(memory.sizes(),
                   [](Value size) { return !isa<tile::ProgramOp>(size.getParentBlock()->getParentOp()); }))
    return "the sizes of this view of " + tensor + " are computed inside the kernel";
  if (!global.tensor().getAligned())
    return tensor + " is empty, or does not start on a 16-byte boundary";
  // A load fills the rest of a row's last 16 bytes with zeros.
  if (isLoad && packing == 1 ? !global.startsRowsAligned(facts)
                             : global.rowVectorWidth(facts) * global.elementBytes() != kVectorBytes)
    return "the rows of " + tensor +
           " are not known to be contiguous and to start and end on 16-byte boundaries";
  if ((global.tensor().getWide() &&
       llvm::any_of(memory.sizes(), [&](Value size) { return !facts.of(size).fitsInt32(); })) ||
      (!global.tensor().getContiguous() &&
       llvm::any_of(global.tensor().getStrides(), [&](Value stride) { return facts.of(stride).min < 0; })))
    return tensor + " may have a size past 2^31, or a negative stride";

  const SmallVector<int64_t> extents = box();
  const int64_t count = ShapedType::getNumElements(extents);
  const bool nextIsAligned =
      !SharedLayout(shared.alloc()).isPlain() || count * shared.elementBytes() % kBoxAlignment == 0;
  if (count == 0 || (ArrayRef(extents) != shared.shape() && !nextIsAligned))
    return "the tile cannot be cut into boxes of at most 256 that start on 128-byte boundaries";
  return global.windows() ? obstacleToWindows(facts) : "";
}

std::string BulkCopy::obstacleToWindows(Facts& facts) const {
  tile::WindowsOp windows = global.windows();
  const ArrayRef<int64_t> image = memory.whole.getType().getShape();
  const int64_t channels = image.back();
  const int64_t columns = box().back();
  if (global.dimensions.size() != 2 || global.dimensions.front() != 0 || global.offsets.empty() ||
      facts.of(global.offsets.front()).min < 0 || facts.of(global.offsets.back()).min < 0)
    return "the tile is not a part of the windows' rows and channels, from a corner known not to be negative";
  if (llvm::any_of(image.take_back(windows.getKeptRank() + 1), ShapedType::isDynamic))
    return "the number of the image's channels is bound at launch";

  // The kept dimension and the channels are one to TMA.
  const int64_t groups = windows.getKeptRank() == 0 ? 1 : image.drop_back().back();
  if (windows.getKeptRank() > 1 ||
      (groups > 1 && !memory.isView &&
       facts.of(memory.tensor().getStrides().drop_back().back()).constant() != channels))
    return "the channels of a pixel are not known to be neighbours";
  if ((windows.isFlat() || groups > 1) &&
      (channels % columns != 0 || !global.startsAtMultiple(facts, 1, columns)))
    return "a piece of " + std::to_string(columns) + " columns may reach past the channels of one tap";

  const unsigned bits = kWindowBits / windows.getKernel().size();
  for (const size_t d : llvm::seq(windows.getKernel().size())) {
    const int64_t reach = (windows.getKernel()[d] - 1) * windows.getDilations()[d];
    if (windows.getStrides()[d] > kMaxWindowStride || !llvm::isUIntN(bits, reach) ||
        !llvm::isIntN(bits, -windows.getBefore()[d]) || !llvm::isIntN(bits, windows.getAfter()[d] - reach))
      return "a stride is past 8, or a window or its padding does not fit in " + std::to_string(bits) +
             " bits";
  }
  return "";
}

} // namespace tlc
