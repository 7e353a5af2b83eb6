// Keeps the vendors' compilers from unrolling a loop over tiles. AMD's then runs out of registers, and around
// a ring NVIDIA's takes twice as long for no gain.
#include "dialects/simt/Simt.h"
#include "passes/Passes.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {

LogicalResult keepLoopsRolled(tile::ProgramOp program, const PassContext& context) {
  const auto startsTile = [&](Operation* op) {
    return context.target.vendor == Vendor::Amd ? isa<simt::BarrierOp>(op) : isa<simt::MbarrierWaitOp>(op);
  };
  program.walk([&](scf::ForOp loop) {
    if (!loop->hasAttr(tile::kUnrollAttribute) && holds(loop, startsTile))
      loop->setAttr(tile::kRolledAttribute, UnitAttr::get(loop.getContext()));
  });
  return success();
}

} // namespace tlc
