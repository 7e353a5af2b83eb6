// Keeps two kinds of shift away from NVIDIA's compilers, which miscompile them.
//
// A right shift of a masked loop counter: where NVRTC can prove the mask's high bits needless, it drops the
// mask but still takes the shift for exact, and then turns `(v & 63) >> 3` into `v` if v is odd.
//
// A left shift of 64 bits by 31: ptxas may make it a product with 0x80000000, which it sign-extends.
#include "dialects/simt/Simt.h"
#include "passes/Passes.h"
#include "passes/prepare/Simplify.h"
#include "passes/support/Index.h"

using namespace mlir;

namespace tlc {
namespace {

std::optional<APInt> constantOperand(Operation* op) {
  APInt value;
  return op->getNumOperands() == 2 && matchPattern(op->getOperand(1), m_ConstantInt(&value))
             ? std::optional(value)
             : std::nullopt;
}

/// By how many bits the op shifts right, if it does so by a constant.
std::optional<unsigned> shiftOf(Operation* op) {
  const std::optional<APInt> constant = constantOperand(op);
  if (constant && isa<arith::ShRUIOp, arith::ShRSIOp>(op) && constant->ult(constant->getBitWidth()))
    return constant->getZExtValue();
  if (constant && constant->isStrictlyPositive() && constant->isPowerOf2() &&
      isa<arith::DivUIOp, arith::DivSIOp, arith::FloorDivSIOp, arith::CeilDivSIOp, arith::CeilDivUIOp>(op))
    return constant->logBase2();
  return std::nullopt;
}

/// The bits that the op keeps, if it is a mask by any name.
std::optional<APInt> maskOf(Operation* op) {
  const std::optional<APInt> constant = op ? constantOperand(op) : std::nullopt;
  if (constant && isa<arith::RemUIOp, tile::ModOp>(op) && constant->isStrictlyPositive() &&
      constant->isPowerOf2())
    return *constant - 1;
  return isa_and_present<arith::AndIOp>(op) ? constant : std::nullopt;
}

/// NVRTC also makes masks of narrowing casts, and of products that wrap.
bool clearsBits(Operation* op) {
  auto flagged = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op);
  const bool wraps = flagged && !flagged.hasNoSignedWrap() && !op->getResult(0).getType().isIndex();
  return maskOf(op) || isa<arith::TruncIOp, arith::RemSIOp>(op) ||
         (wraps && isa<arith::MulIOp, arith::ShLIOp>(op));
}

Value makeOpaque(Builder& builder, Value value) {
  return simt::OpaqueOp::create(builder, value.getType(), value);
}

Value arrayOf(Value address) {
  while (isa_and_present<simt::AtOp, simt::CastOp>(address.getDefiningOp()))
    address = address.getDefiningOp()->getOperand(0);
  return address;
}

/// The integers that are computed from the seeds, through arithmetic and registers.
DenseSet<Value> derivedFrom(Values pending) {
  DenseSet<Value> derived;
  while (!pending.empty()) {
    const Value value = pending.pop_back_val();
    if (!isa<IntegerType, IndexType, simt::PointerType>(value.getType()) || value.getType().isInteger(1) ||
        !derived.insert(value).second)
      continue;
    for (OpOperand& use : value.getUses()) {
      Operation* user = use.getOwner();
      if (auto set = dyn_cast<simt::SetOp>(user); set && set.getValue() == value)
        pending.push_back(arrayOf(set.getArray()));
      else if (isa<scf::YieldOp>(user))
        pending.push_back(user->getParentOp()->getResult(use.getOperandNumber()));
      else if (isa<simt::GetOp, simt::AtOp, simt::CastOp>(user) ? use.getOperandNumber() == 0
                                                                : user->getNumRegions() == 0 && isPure(user))
        llvm::append_range(pending, user->getResults());
    }
  }
  return derived;
}

/// The variables of loops, and the registers that a loop steps.
DenseSet<Value> countersOf(simt::KernelOp kernel) {
  Values seeds;
  kernel.walk([&](scf::ForOp loop) { seeds.push_back(loop.getInductionVar()); });
  kernel.walk([&](simt::SetOp set) {
    if (set->getParentOfType<LoopLikeOpInterface>() &&
        isa_and_present<arith::AddIOp, arith::SubIOp>(set.getValue().getDefiningOp()))
      seeds.push_back(set.getValue());
  });
  return derivedFrom(std::move(seeds));
}

/// `(v & m) >> k` is `(v >> k) & (m >> k)`, which is compiled rightly and costs the same.
void shiftBeforeMasking(Operation* shift, unsigned count, DenseSet<Value>& counters) {
  Operation* masking = shift->getOperand(0).getDefiningOp();
  const std::optional<APInt> mask = maskOf(masking);
  if (!mask || mask->isNegative() || isa<arith::CeilDivSIOp, arith::CeilDivUIOp>(shift))
    return;
  Builder builder = builderAt(shift);
  const auto constant = [&](const APInt& value) -> Value {
    return arith::ConstantOp::create(builder, builder.getIntegerAttr(shift->getResult(0).getType(), value));
  };
  auto shifted =
      arith::ShRUIOp::create(builder, masking->getOperand(0), constant({mask->getBitWidth(), count}));
  const Value masked = arith::AndIOp::create(builder, shifted, constant(mask->lshr(count)));
  shift->getResult(0).replaceAllUsesWith(masked);
  counters.insert_range(Values{shifted, masked});
  shiftBeforeMasking(shifted, count, counters);
}

void guardMaskedCounters(simt::KernelOp kernel) {
  DenseSet<Value> counters = countersOf(kernel);
  kernel.walk([&](Operation* op) {
    if (const std::optional<unsigned> count = shiftOf(op); count && counters.contains(op->getOperand(0)))
      shiftBeforeMasking(op, *count, counters);
  });

  // Where other arithmetic lies between the two, the shift's operand is made opaque to the compiler.
  Values masks;
  kernel.walk([&](Operation* op) {
    if (op->getNumResults() == 1 && counters.contains(op->getResult(0)) && clearsBits(op))
      masks.push_back(op->getResult(0));
  });
  const DenseSet<Value> masked = derivedFrom(std::move(masks));
  kernel.walk([&](Operation* op) {
    if (Builder builder = builderAt(op); shiftOf(op) && masked.contains(op->getOperand(0)))
      op->setOperand(0, makeOpaque(builder, op->getOperand(0)));
  });
}

unsigned widthOf(Value value) {
  return value.getType().isIndex() ? 64 : value.getType().getIntOrFloatBitWidth();
}

/// Whether the value is a right shift of 64 bits, perhaps with arithmetic on constants after it.
bool isWideShift(Value value) {
  Operation* op = value.getDefiningOp();
  if (!op || !isa<arith::ArithDialect>(op->getDialect()) || !value.getType().isIntOrIndex() ||
      widthOf(value) != 64)
    return false;
  return shiftOf(op) ||
         ((constantOperand(op) || isa<arith::IndexCastOp>(op)) && isWideShift(op->getOperand(0)));
}

bool shiftsLeftBy31(Operation* op) {
  const std::optional<APInt> constant =
      isa<arith::MulIOp, arith::ShLIOp>(op) ? constantOperand(op) : std::nullopt;
  return constant && constant->getBitWidth() == 64 &&
         (isa<arith::MulIOp>(op) ? constant->abs() == uint64_t{1} << 31 : *constant == 31);
}

/// Puts the product together from its two halves.
void shiftInHalves(Operation* op) {
  Builder builder = builderAt(op);
  const Type type = op->getResult(0).getType();
  const auto constant = [&](int64_t value) -> Value {
    return arith::ConstantOp::create(builder, builder.getIntegerAttr(type, value));
  };
  Value x = op->getOperand(0);
  if (constantOperand(op)->isNegative())
    x = arith::SubIOp::create(builder, constant(0), x);
  const Value high = makeOpaque(builder, arith::ShRUIOp::create(builder, x, constant(1)));
  const Value isOdd = arith::CmpIOp::create(builder, arith::CmpIPredicate::ne,
                                            arith::AndIOp::create(builder, x, constant(1)), constant(0));
  const Value low =
      arith::SelectOp::create(builder, isOdd, makeOpaque(builder, constant(int64_t{1} << 31)), constant(0));
  op->getResult(0).replaceAllUsesWith(
      arith::OrIOp::create(builder, arith::ShLIOp::create(builder, high, constant(32)), low));
}

void guardWideShifts(simt::KernelOp kernel) {
  kernel.walk([&](Operation* op) {
    if (shiftsLeftBy31(op))
      return shiftInHalves(op);
    // NVRTC writes `i64(i32(v >> 1))` as `v << 31 >> 32`.
    if (isa<arith::TruncIOp, arith::IndexCastOp>(op) && widthOf(op->getResult(0)) < 64 &&
        widthOf(op->getResult(0)) > 1 && isWideShift(op->getOperand(0))) {
      Builder builder = builderAt(op);
      op->getResult(0).replaceAllUsesWith(makeOpaque(builder, builder.clone(*op)->getResult(0)));
    }
  });
}

} // namespace

LogicalResult guardShifts(tile::ProgramOp program, const PassContext& /*context*/) {
  for (const simt::KernelOp kernel : program.getOps<simt::KernelOp>()) {
    guardMaskedCounters(kernel);
    guardWideShifts(kernel);
  }
  cleanUp(program);
  return success();
}

} // namespace tlc
