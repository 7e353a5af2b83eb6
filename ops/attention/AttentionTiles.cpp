// A model of attention's time, in cycles of one multiprocessor. Its costs were fitted on an H100.
#include "ops/attention/AttentionTiles.h"

#include "ops/Operand.h"
#include "ops/products/TileModel.h"

#include <algorithm>
#include <cmath>

namespace tlc::ops {
namespace {

constexpr int kGroupQueries = 64;
constexpr double kScoreCycles = 0.089, kSoftmaxCycles = 110, kStepCycles = 140;
/// The part of a warpgroup's softmax that its own products do not hide.
constexpr double kExposedSoftmax = 0.68;
/// Two warpgroups that take turns lose this much to waiting for each other.
constexpr double kTurnTaking = 1.12;
constexpr double kTileCycles = 1600, kColumnCycles = 14;
/// For each cache line that TMA asks for. A head that is not whole lines takes longer.
constexpr double kLineCycles = 2.8, kPartialLines = 1.75;
/// A query is loaded, and its result stored.
constexpr double kLinesOfAQuery = 2.75;
constexpr double kMergeCycles = 3900;
constexpr std::int64_t kResidentMerges = 16;
/// How much of a tile the last worker is still busy with when the others are done.
constexpr double kImbalance = 0.32;
/// As kernels/attention.py has it.
constexpr std::int64_t kCachedBytes = 16 << 20;
/// Clearing the counter of tickets takes a microsecond.
constexpr double kFewestTicketedCycles = 60000;

class Model {
public:
  Model(const AttentionShape& shape, const Machine& machine)
      : shape_(shape), machine_(machine), width_(roundUp(shape.dim, 16)) {}

  /// Blocks of one warpgroup fit twice, if their shared memory does.
  int residentBlocks(const AttentionTiles& tiles) const {
    const std::int64_t rowBytes = 2 * roundUp(width_, tiles.atom),
                       staged = std::min<std::int64_t>(2 * width_, 256);
    const std::int64_t bytes =
        (tiles.queries + 2 * tiles.stages * tiles.keys) * rowBytes + tiles.queries * staged;
    return tiles.queries == kGroupQueries && width_ <= 128 &&
                   2 * (bytes + 2048) <= machine_.sharedBytesPerProcessor
               ? 2
               : 1;
  }

  std::int64_t count(const AttentionTiles& tiles) const {
    return shape_.batch * shape_.heads * ceilDiv(shape_.queries, tiles.queries) * tiles.splits;
  }

  double cycles(const AttentionTiles& tiles) const {
    const auto resident =
        std::clamp<std::int64_t>(ceilDiv(count(tiles), machine_.processors), 1, residentBlocks(tiles));
    const std::int64_t slots = resident * machine_.processors;
    const auto longest = static_cast<double>(ceilDiv(ceilDiv(shape_.keys, tiles.keys), tiles.splits));
    double working = static_cast<double>(ceilDiv(count(tiles), slots)) * tileCycles(tiles, resident, longest);
    if (shape_.causal)
      working = std::max(tileCycles(tiles, resident, longest),
                         (static_cast<double>(count(tiles)) / static_cast<double>(slots) + kImbalance) *
                             tileCycles(tiles, resident, meanCausalSteps(tiles)));
    const auto bytes =
        static_cast<double>(cachedBytes() + 4 * shape_.batch * shape_.heads * shape_.queries * shape_.dim);
    return sideBySide({working, bytes / (machine_.rates.memoryBytes * machine_.processors)}) +
           (tiles.splits > 1 ? mergeCycles() : 0);
  }

  std::int64_t cachedBytes() const { return 4 * shape_.batch * shape_.keyHeads * shape_.keys * shape_.dim; }

private:
  /// A block merges one query, so many queries take several waves of blocks.
  double mergeCycles() const {
    const std::int64_t waves =
        ceilDiv(shape_.batch * shape_.heads * shape_.queries, kResidentMerges * machine_.processors);
    return kMergeCycles + static_cast<double>(waves - 1) * 2 * machine_.rates.globalLatency;
  }

  double meanCausalSteps(const AttentionTiles& tiles) const {
    const std::int64_t count = std::max<std::int64_t>(ceilDiv(shape_.queries, tiles.queries), 1);
    const std::int64_t stride = ceilDiv(count, 256); // A sample tells enough of a long sequence.
    double steps = 0;
    for (std::int64_t tile = count; tile > 0; tile -= stride)
      steps += static_cast<double>(ceilDiv(std::min(tile * tiles.queries, shape_.keys), tiles.keys));
    return steps / static_cast<double>(ceilDiv(count, stride));
  }

  double tileCycles(const AttentionTiles& tiles, std::int64_t resident, double steps) const {
    const double groups = std::max(1.0 * tiles.queries / kGroupQueries, 1.0),
                 together = groups * static_cast<double>(resident);
    const auto width = static_cast<double>(width_);
    const double products = 2.0 * kGroupQueries * tiles.keys * width / machine_.rates.multiplyAdds;
    const double softmax = kScoreCycles * kGroupQueries * tiles.keys + kSoftmaxCycles;
    const double step = sideBySide({products + kExposedSoftmax * softmax + kStepCycles, together * products,
                                    together * softmax}) *
                        (groups == 2 ? kTurnTaking : 1);
    const double rows =
        2 * steps * tiles.keys +
        kLinesOfAQuery * static_cast<double>(std::min<std::int64_t>(tiles.queries, shape_.queries));
    const double lines = rows * std::ceil(width / 64) * (shape_.dim % 32 == 0 ? 1 : kPartialLines);
    return sideBySide({steps * step + kTileCycles + kColumnCycles * width * groups,
                       static_cast<double>(resident) * lines * kLineCycles});
  }

  const AttentionShape& shape_;
  const Machine& machine_;
  std::int64_t width_;
};

/// They spill no registers.
std::vector<AttentionTiles> wgmmaTiles(const AttentionShape& shape, const Machine& machine) {
  const std::int64_t width = roundUp(shape.dim, 16);
  // A cache that grows by a key at a time would meet every size, and compile them all.
  const bool isFine = !shape.causal && !shape.isRagged && !shape.isElaborate && shape.queries > kGroupQueries;
  std::vector<AttentionTiles> all;
  for (const int queries : {64, 128, 192})
    for (const int keys : {64, 80, 96, 112, 128}) {
      const bool fits = queries == 192 ? width <= 96 && keys + width <= 192
                                       : keys <= (width <= 128   ? 128
                                                  : width <= 160 ? 96
                                                                 : 64);
      const bool leavesRoom =
          !shape.isElaborate || (queries < 192 && (keys == 64 || width <= 64 || !shape.isHeavy));
      // Few queries are bound by memory, so any instruction will do for them.
      const bool suitsInstruction = queries % machine.instructionRows == 0 || shape.queries <= kGroupQueries;
      if (fits && leavesRoom && suitsInstruction && (keys % 64 == 0 || isFine || width > 128) &&
          (queries == 64 || shape.queries > queries - kGroupQueries))
        all.push_back(
            {.queries = queries, .keys = keys, .threads = 2 * queries, .atom = width < 32 ? 16 : 64});
    }
  return all;
}

/// They spill no registers, and without wgmma take at most 64 KiB.
AttentionTiles onlyTiles(std::int64_t dim, const Machine& machine) {
  if (dim > 320)
    return {dim > 384 ? 16 : 32, 16, 256};
  if (machine.hasAsyncProducts)
    return {64, 64, 128};
  if (machine.family == "wmma")
    return dim <= 128 ? AttentionTiles{128, 32, 256} : AttentionTiles{64, 16, 256};
  return {64, dim <= 128 ? 64 : 16, 4 * machine.waveSize};
}

} // namespace

AttentionTiles chooseTiles(const AttentionShape& shape, const Machine& machine) {
  const bool hasChoice = machine.hasAsyncProducts && shape.dim <= 256;
  const Model model(shape, machine);
  std::vector<AttentionTiles> all;
  // Powers of two, so that a growing cache of keys compiles few programs.
  for (AttentionTiles tiles :
       hasChoice ? wgmmaTiles(shape, machine) : std::vector{onlyTiles(shape.dim, machine)})
    for (; tiles.splits <= (shape.causal || shape.isRagged ? 1 : 64); tiles.splits *= 2)
      if (tiles.splits == 1 ||
          (tiles.splits <= ceilDiv(shape.keys, tiles.keys) && model.count(tiles) <= 6 * machine.processors))
        all.push_back(tiles);
  AttentionTiles best =
      std::ranges::min(all, {}, [&](const AttentionTiles& tiles) { return model.cycles(tiles); });
  if (hasChoice && shape.causal && !shape.isRagged) {
    best.workers = machine.processors * model.residentBlocks(best);
    // Dealing is even only while the tiles go from long to short, which they do anew for each cacheful of
    // heads.
    best.tickets = model.cachedBytes() > kCachedBytes && model.cycles(best) > kFewestTicketedCycles;
  } else if (hasChoice && shape.isUneven && best.splits == 1 && shape.queries > kGroupQueries &&
             model.cycles(best) > kFewestTicketedCycles) {
    best.workers = machine.processors * model.residentBlocks(best);
    best.tickets = true;
  }
  // A long stream of keys is fastest with 64 KiB in flight on nearly every multiprocessor.
  if (hasChoice && shape.queries <= kGroupQueries && !shape.causal && !shape.isElaborate &&
      shape.dim <= 128 && shape.keys / best.splits >= 2048 &&
      10 * model.count(best) >= 9 * machine.processors)
    best.keys = 128, best.stages = 1;
  return best;
}

AttentionTiles chooseBackwardTiles(const AttentionShape& shape, const Machine& machine) {
  const std::int64_t dim = shape.dim;
  // A thread holds its part of the keys' two gradients, and of three tiles of scores.
  if (machine.hasAsyncProducts) {
    const int keys = dim <= 128 ? 128 : 64;
    const bool inRegisters = machine.hasAsyncProductsInRegisters;
    const bool isCrowded = dim > 128 || (dim > 64 && (inRegisters ? shape.isHeavy : shape.isElaborate));
    const int queries = isCrowded                                                    ? 32
                        : inRegisters && dim > 48 && dim <= 64 && !shape.isElaborate ? 128
                                                                                     : 64;
    // A resident block loads its next keys while it stores. Wider heads leave no room for that.
    const bool takesTickets = inRegisters && dim <= 128 &&
                              shape.batch * shape.keyHeads * ceilDiv(shape.keys, keys) > machine.processors;
    return {.queries = queries,
            .keys = keys,
            .threads = 256,
            .atom = dim < 32 ? 16 : 64,
            .workers = takesTickets ? machine.processors : 0};
  }
  const bool isRoomy = machine.sharedBytes >= 96 * 1024;
  // RDNA's operands take twice the registers.
  const bool isCramped = !isRoomy && machine.waveSize == 32;
  return {.queries = dim <= 64 && !isCramped ? 32 : 16,
          .keys = dim <= 128 && !isCramped ? 64 : 32,
          .threads = 256,
          .stages = isRoomy || dim <= 64 ? 2 : 1};
}

} // namespace tlc::ops
