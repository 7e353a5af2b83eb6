// Keeps ptxas from joining two signed minima or maxima into Hopper's instruction with three operands.
//
// It loses the negation of b in `max(max(-a, -b), c)`. NVRTC writes such negations by itself, when it
// strength-reduces an address in which `min(min(a - 1, b - 1), c)` has a part.
#include "dialects/simt/Simt.h"
#include "passes/Passes.h"
#include "passes/support/Index.h"

using namespace mlir;

namespace tlc {
namespace {

/// Whether the op may come to stand next to another of its kind, if only once loops are unrolled.
bool mayBeInChain(Operation* extreme) {
  const auto isAlike = [&](Operation* other) { return other && other->getName() == extreme->getName(); };
  return llvm::any_of(extreme->getOperands(),
                      [&](Value operand) { return isAlike(operand.getDefiningOp()); }) ||
         llvm::any_of(extreme->getUsers(),
                      [&](Operation* user) { return isAlike(user) || isa<simt::SetOp, scf::YieldOp>(user); });
}

} // namespace

LogicalResult guardExtremes(tile::ProgramOp program, const PassContext& /*context*/) {
  SmallVector<Value> guarded;
  for (simt::KernelOp kernel : program.getOps<simt::KernelOp>())
    kernel.walk([&](Operation* op) {
      const auto isConstant = [](Value operand) { return matchPattern(operand, m_Constant()); };
      if (isa<arith::MinSIOp, arith::MaxSIOp>(op) && op->getResult(0).getType().isInteger(32) &&
          llvm::none_of(op->getOperands(), isConstant) && mayBeInChain(op))
        guarded.push_back(op->getResult(0));
    });
  for (Value extreme : guarded) {
    Builder builder(extreme.getLoc(), extreme.getDefiningOp()->getNextNode());
    auto apart = simt::UnfusedOp::create(builder, extreme.getType(), extreme);
    extreme.replaceAllUsesExcept(apart, apart);
  }
  return success();
}

} // namespace tlc
