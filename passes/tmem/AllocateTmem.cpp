// Gives each twin its columns of tensor memory, and has the kernel take as many as they need.
#include "passes/Passes.h"
#include "passes/memory/PackBuffers.h"
#include "passes/tmem/Twins.h"

using namespace mlir;

namespace tlc {

LogicalResult allocateTmem(tile::KernelOp kernel, const PassContext& /*context*/) {
  const int64_t used = packBuffers(
      kernel, tile::Space::Tmem, [](tile::AllocOp twin) { return Demand{columnsOf(twin), 1}; },
      [](tile::AllocOp twin, int64_t column) { twin.setColumn(column); });
  if (used == 0)
    return success();
  // As late as can be, since what comes before may run while the previous launch still holds its columns.
  const auto roles = kernel.getOps<tile::RoleOp>();
  Builder builder = builderAt(roles.empty() ? &kernel.getBody()->front() : *roles.begin());
  builder.setLoc(kernel.getLoc());
  tile::TmemOp::create(builder, llvm::PowerOf2Ceil(used), nullptr);
  return success();
}

} // namespace tlc
