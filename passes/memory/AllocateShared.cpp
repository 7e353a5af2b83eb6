// Gives each shared buffer and ring its offset. Buffers that are never live together share their bytes.
#include "dialects/tile/SharedLayout.h"
#include "passes/Passes.h"
#include "passes/analysis/Rings.h"
#include "passes/memory/PackBuffers.h"
#include "passes/tmem/Twins.h"

using namespace mlir;

namespace tlc {
namespace {

/// Each slot of a ring has a full and an empty mbarrier.
constexpr int64_t kRingSlotBytes = 2 * kMbarrierBytes;

Demand demandOf(tile::AllocOp buffer) {
  const tile::SharedLayout layout(buffer);
  return {layout.totalBytes(), layout.alignment()};
}

/// The hardware starts blocks without regard to tensor memory, and one that waits for its columns could keep
/// a cluster from ever going on. With this much shared memory, no more blocks fit than have columns.
int64_t bytesThatLimitBlocks(tile::TmemOp tmem, const Target& target) {
  const int64_t tooMany = target.tmemColumns / tmem.getColumnsAttr().getInt() + 1;
  const int64_t reserved = target.sharedBytesPerMultiprocessor - target.sharedBytesPerBlock;
  return target.sharedBytesPerMultiprocessor / tooMany + 1 - reserved;
}

} // namespace

LogicalResult allocateShared(tile::KernelOp kernel, const PassContext& context) {
  int64_t total = packBuffers(kernel, tile::Space::Shared, demandOf,
                              [](tile::AllocOp buffer, int64_t offset) { buffer.setOffset(offset); });
  for (tile::RingOp ring : kernel.getOps<tile::RingOp>()) {
    ring.setOffset(total);
    total += kRingSlotBytes * ring.getSlotsAttr().getInt();
  }
  for (tile::MbarriersOp array : kernel.getOps<tile::MbarriersOp>()) {
    array.setOffset(total);
    total += kMbarrierBytes * std::ssize(array.getArrivals());
  }
  for (tile::TmemOp tmem : kernel.getOps<tile::TmemOp>()) {
    tmem.setOffset(total);
    total += kMbarrierBytes * kProductsInFlight + kTmemCellBytes;
    if (std::cmp_less_equal(tmem.getColumns(), context.target.tmemColumns))
      total = std::max(total, bytesThatLimitBlocks(tmem, context.target));
  }
  kernel.setSharedBytes(total);
  return success();
}

} // namespace tlc
