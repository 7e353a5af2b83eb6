#include "passes/analysis/Stores.h"

#include "dialects/tile/SharedLayout.h"
#include "passes/analysis/Groups.h"
#include "passes/support/Build.h"

#include <numeric>

using namespace mlir;

namespace tlc {
namespace {

/// Beyond this many, comparing each pair is not worth its time.
constexpr size_t kMaxStoresInFlight = 32;
constexpr StringLiteral kPieceAttribute = "tile.piece";
constexpr int64_t kMaxPieceBytes = 64 * 1024;

/// As wide as a swizzle atom, if the threads' columns allow.
int64_t pieceWidth(const tile::Layout& layout, int64_t columns, const Place& destination) {
  const int64_t atom = std::gcd(columns, tile::SharedLayout::kMaxAtomBytes / destination.elementBytes());
  const int64_t width = std::lcm(atom, std::lcm(layout.threadPeriod(1), 16));
  return columns % width == 0 ? width : columns;
}

} // namespace

bool isInMatrixBlocks(const tile::Layout& layout) {
  return layout.threads.size() >= 2 && layout.threads[0] == tile::Digit{4, 1, 2} &&
         layout.threads[1] == tile::Digit{8, 0, 1};
}

bool isMatrix(const Place& source, Facts& facts) {
  return source.space() == tile::Space::Fragment && source.shape().size() == 2 &&
         source.whole.getType().getRank() == 2 && isInMatrixBlocks(source.layout()) &&
         source.startsAtMultiple(facts, 0, source.layout().threadPeriod(0)) &&
         source.startsAtMultiple(facts, 1, source.layout().threadPeriod(1));
}

std::optional<tile::Layout> matrixStoreLayout(tile::CopyOp copy, Facts& facts) {
  const Place source(copy.getSource());
  const Place destination(copy.getDestination());
  if (source.space() != tile::Space::Fragment || destination.space() != tile::Space::Shared ||
      source.whole.getType().getRank() != 2 || source.shape().size() != 2 ||
      destination.elementBytes() != 2 || destination.rowVectorWidth(facts) != 8 ||
      !isInMatrixBlocks(source.layout()) || source.layout().hasReplicas())
    return std::nullopt;
  for (const int dimension : {0, 1})
    if (!source.startsAtMultiple(facts, dimension, source.layout().threadPeriod(dimension)))
      return std::nullopt;
  if (llvm::any_of(ArrayRef(source.layout().threads).drop_front(2),
                   [](const tile::Digit& digit) { return digit.stride % 16 != 0; }))
    return std::nullopt;
  const tile::Layout layout =
      tile::Layout::fromThreads(source.layout().threads, source.shape(), {{2, 1, 1}, {2, 0, 8}, {2, 1, 8}});
  const bool isExact = layout.cover(0) == source.shape()[0] && layout.cover(1) == source.shape()[1];
  return isExact ? std::optional(layout) : std::nullopt;
}

bool hasRoomToStage(Operation* op, const tile::Layout& layout, ArrayRef<int64_t> shape,
                    const Place& destination) {
  return !op->getParentOfType<tile::KernelOp>().getDirectStores() &&
         shape[0] * pieceWidth(layout, shape[1], destination) * destination.elementBytes() <= kMaxPieceBytes;
}

void stageInPieces(Builder& builder, Value fragment, const Place& destination, bool staysInFlight,
                   function_ref<void(Value, int64_t)> send) {
  const Place source(fragment);
  const int64_t width = pieceWidth(source.layout(), source.shape()[1], destination);
  const SmallVector<int64_t> shape = {source.shape()[0], width};
  const int64_t pieces = source.shape()[1] / width;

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
    tile::CopyOp::create(builder, boxOf(builder, fragment, {0, piece * width}, shape), buffers[piece % 2]);
    send(buffers[piece % 2], piece * width);
  }
  emitRemark(builder.getLoc()) << "goes through shared memory, " << width << " columns at a time";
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
