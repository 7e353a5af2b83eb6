// Turns a division by a number that is known at launch into a multiplication, by an inverse that the host
// computes. A GPU has no instruction that divides integers.
#include "dialects/simt/Simt.h"
#include "passes/Passes.h"
#include "passes/analysis/Facts.h"
#include "passes/prepare/Simplify.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

constexpr int64_t kInverseScale = int64_t{1} << 62;

class Inverter {
public:
  explicit Inverter(simt::KernelOp kernel) : kernel_(kernel) {}

  /// A cheaper value for the result of an unsigned division or remainder, or null.
  Value replacementFor(Operation* op) {
    const Value dividend = op->getOperand(0);
    const Value divisor = op->getOperand(1);
    if (!divisor.getType().isIndex() || !facts_.of(dividend).isWithin(0, INT32_MAX) ||
        facts_.of(divisor).constant() || facts_.of(divisor).min < 0)
      return {};
    const auto [inverse, isNew] = inverses_.try_emplace(divisor);
    if (isNew)
      inverse->second = passInverse(divisor);
    if (!inverse->second)
      return {};
    Builder builder = builderAt(op);
    Value result = simt::QuotientOp::create(builder, builder.getI32Type(), dividend, inverse->second);
    if (isa<arith::RemUIOp>(op))
      result = simt::RemainderOp::create(builder, builder.getI32Type(), dividend, divisor, result);
    result.setLoc(op->getLoc());
    return arith::IndexCastOp::create(builder, builder.getIndexType(), result);
  }

private:
  /// A new argument of the kernel; null unless the host can compute it.
  Value passInverse(Value divisor) {
    const SmallVector<Operation*> steps = computationOf(divisor, kernel_);
    IRMapping onHost;
    onHost.map(kernel_.getBody()->getArguments(), kernel_.getInputs());
    auto isKnown = [&](Value value) {
      return value.getType().isIndex() && (value.getDefiningOp() || onHost.contains(value));
    };
    if (!isKnown(divisor) || !llvm::all_of(steps, [&](Operation* step) {
          return (isa<arith::ArithDialect>(step->getDialect()) || isa<tile::ModOp>(step)) &&
                 llvm::all_of(step->getOperands(), isKnown);
        }))
      return {};
    Builder host = builderAt(kernel_);
    for (Operation* step : steps)
      host.clone(*step, onHost);
    const Value inverse = named(Index(host, kInverseScale) / onHost.lookup(divisor) + 1, "inverse");
    kernel_.getInputsMutable().append(inverse);
    return kernel_.getBody()->addArgument(inverse.getType(), inverse.getLoc());
  }

  simt::KernelOp kernel_;
  Facts facts_;
  DenseMap<Value, Value> inverses_;
};

} // namespace

LogicalResult invertDivisors(tile::ProgramOp program, const PassContext& /*context*/) {
  bool hasChanged = false;
  for (simt::KernelOp kernel : program.getOps<simt::KernelOp>()) {
    Inverter inverter(kernel);
    SmallVector<std::pair<Value, Value>> replacements;
    kernel.walk([&](Operation* op) {
      if (const Value cheaper =
              isa<arith::DivUIOp, arith::RemUIOp>(op) ? inverter.replacementFor(op) : Value())
        replacements.emplace_back(op->getResult(0), cheaper);
    });
    for (auto [old, cheaper] : replacements)
      old.replaceAllUsesWith(cheaper);
    hasChanged |= !replacements.empty();
  }
  if (hasChanged)
    cleanUp(program);
  return success();
}

} // namespace tlc
