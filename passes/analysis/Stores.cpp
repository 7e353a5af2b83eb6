#include "passes/analysis/Stores.h"

#include "dialects/tile/SharedLayout.h"
#include "passes/analysis/Groups.h"
#include "passes/support/Build.h"

#include <numeric>

using namespace mlir;

namespace tlc {
namespace {

/// With more accesses to one tensor than this, comparing each pair is not worth its time.
constexpr size_t kMaxStoresInFlight = 32;
constexpr StringLiteral kPieceAttribute = "tile.piece";
constexpr int64_t kMaxPieceBytes = 64 * 1024;

/// As wide as a swizzle atom, if the threads' columns allow. A transposed result is cut across its rows
/// instead.
std::array<int64_t, 2> pieceShape(const tile::Layout& layout, ArrayRef<int64_t> shape,
                                  const Place& destination) {
  const int64_t widest = tile::SharedLayout::kMaxAtomBytes / destination.elementBytes();
  if (!isInMatrixBlocks(layout))
    return {std::min(std::lcm(layout.threadPeriod(0), widest), shape[0]), shape[1]};
  const int64_t atom = std::gcd(shape[1], widest);
  const int64_t width = std::lcm(atom, std::lcm(layout.threadPeriod(1), 16));
  return {shape[0], shape[1] % width == 0 ? width : shape[1]};
}

bool keepsItsThreads(const Place& source, Facts& facts) {
  return source.startsAtMultiple(facts, 0, source.layout().threadPeriod(0)) &&
         source.startsAtMultiple(facts, 1, source.layout().threadPeriod(1));
}

bool isPlanarFragment(const Place& source) {
  return source.space() == tile::Space::Fragment && source.shape().size() == 2 &&
         source.whole.getType().getRank() == 2;
}

} // namespace

bool isInMatrixBlocks(const tile::Layout& layout) {
  return layout.threads.size() >= 2 && layout.threads[0] == tile::Digit{4, 1, 2} &&
         layout.threads[1] == tile::Digit{8, 0, 1};
}

bool isMatrix(const Place& source, Facts& facts) {
  return isPlanarFragment(source) && isInMatrixBlocks(source.layout()) && keepsItsThreads(source, facts);
}

bool isTransposedMatrix(const Place& source, Facts& facts) {
  return isPlanarFragment(source) && isInMatrixBlocks(source.layout().transposed()) &&
         keepsItsThreads(source, facts);
}

std::optional<MatrixStore> matrixStoreOf(tile::CopyOp copy, Facts& facts) {
  const Place source(copy.getSource());
  const Place destination(copy.getDestination());
  const bool isTransposed = isTransposedMatrix(source, facts);
  if (!(isTransposed || isMatrix(source, facts)) || destination.space() != tile::Space::Shared ||
      destination.elementBytes() != 2 || destination.rowVectorWidth(facts) != 8 ||
      source.layout().hasReplicas())
    return std::nullopt;
  const tile::Digits threads = (isTransposed ? source.layout().transposed() : source.layout()).threads;
  const std::array shape{source.shape()[isTransposed], source.shape()[!isTransposed]};
  const MatrixStore store{tile::Digits(llvm::drop_begin(threads, 2)), shape, shape[1] % 16 == 0 ? 16 : 8,
                          isTransposed};
  if (llvm::any_of(store.waves, [](const tile::Digit& digit) { return digit.stride % 16 != 0; }))
    return std::nullopt;
  const tile::Layout layout = tile::Layout::fromThreads(
      threads, shape, tile::normalize({{2, 1, 1}, {2, 0, 8}, {store.blockColumns / 8, 1, 8}}));
  return layout.cover(0) == shape[0] && layout.cover(1) == shape[1] ? std::optional(store) : std::nullopt;
}

bool hasRoomToStage(Operation* op, const tile::Layout& layout, ArrayRef<int64_t> shape,
                    const Place& destination) {
  const auto [rows, columns] = pieceShape(layout, shape, destination);
  return !op->getParentOfType<tile::KernelOp>().getDirectStores() &&
         rows * columns * destination.elementBytes() <= kMaxPieceBytes;
}

void stageInPieces(Builder& builder, Value fragment, const Place& destination, bool staysInFlight,
                   function_ref<void(Value, ArrayRef<int64_t>)> send) {
  const Place source(fragment);
  const std::array shape = pieceShape(source.layout(), source.shape(), destination);
  const int cut = isInMatrixBlocks(source.layout()) ? 1 : 0;
  const int64_t pieces = llvm::divideCeilSigned(source.shape()[cut], shape[cut]);

  const auto type =
      tile::BufferType::get(builder.getContext(), shape, destination.elementType(), tile::Space::Shared);
  Values buffers;
  // A buffer that drains in the background outlives the statement, and serves its threads' other stores too.
  Builder outside = builder;
  if (staysInFlight) {
    Operation* scope = teamAround(&*builder.getInsertionBlock()->begin());
    Block& body = (scope ? scope : source.alloc()->getParentOfType<tile::KernelOp>())->getRegion(0).front();
    outside.setInsertionPointToStart(&body);
    for (tile::AllocOp other : body.getOps<tile::AllocOp>())
      if (other->hasAttr(kPieceAttribute) && other.getType() == type)
        buffers.push_back(other);
  }
  while (std::cmp_less(buffers.size(), std::min<int64_t>(pieces, 2))) {
    buffers.push_back(
        allocate(outside, tile::Space::Shared, shape, destination.elementType(), source.name() + "_piece"));
    if (staysInFlight)
      buffers.back().getDefiningOp()->setAttr(kPieceAttribute, builder.getUnitAttr());
  }
  for (int64_t piece = 0; piece < pieces; ++piece) {
    std::array<int64_t, 2> corner{}, extents = shape;
    corner[cut] = piece * shape[cut];
    extents[cut] = std::min(shape[cut], source.shape()[cut] - corner[cut]);
    const Value buffer =
        extents == shape ? buffers[piece % 2] : boxOf(builder, buffers[piece % 2], {0, 0}, extents);
    tile::CopyOp::create(builder, boxOf(builder, fragment, corner, extents), buffer);
    send(buffer, corner);
  }
  emitRemark(builder.getLoc()) << "goes through shared memory, " << shape[cut]
                               << (cut == 1 ? " columns" : " rows") << " at a time";
}

std::string obstacleToBulkStores(ArrayRef<tile::Access> accesses) {
  const Place place(accesses.front().buffer);
  if (mayOverlap(place.root))
    return "the call's arguments overlap";
  if (accesses.size() > kMaxStoresInFlight)
    return "the kernel touches `" + place.name().str() + "` in more than " +
           std::to_string(kMaxStoresInFlight) + " places";
  return "";
}

} // namespace tlc
