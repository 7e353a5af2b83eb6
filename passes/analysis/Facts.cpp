#include "passes/analysis/Facts.h"

#include "dialects/simt/Simt.h"
#include "dialects/tile/Tile.h"

#include <numeric>

using namespace mlir;

namespace tlc {
namespace {

__extension__ using Wide = __int128;

constexpr int64_t kMaxPositiveStride = (int64_t{1} << 36) - 1;
/// No loop lives to make more trips than this, and no grid to run more blocks, so a small multiple of
/// either's counter does not wrap.
constexpr Wide kMostTrips = Wide{1} << 48;

int widthOf(Type type) { return type.isIndex() ? 64 : static_cast<int>(type.getIntOrFloatBitWidth()); }

Fact anyOf(Type type) { return Fact::anyOf(type); }

/// A result that may wrap keeps only the powers of two in its divisor.
Fact wrapped(Type type, Wide min, Wide max, Wide divisor) {
  Fact any = anyOf(type);
  const int64_t small = divisor > INT64_MAX ? 1 : static_cast<int64_t>(divisor);
  if (min >= any.min && max <= any.max)
    return {static_cast<int64_t>(min), static_cast<int64_t>(max), small};
  any.divisor = std::gcd(small, int64_t{1} << (std::min(widthOf(type), 32) - 1));
  return any;
}

Fact product(Type type, Fact a, Fact b) {
  const auto [min, max] =
      std::minmax({Wide{a.min} * b.min, Wide{a.min} * b.max, Wide{a.max} * b.min, Wide{a.max} * b.max});
  return wrapped(type, min, max, Wide{a.divisor} * b.divisor);
}

/// A divisor of 0 gives 0.
Fact quotient(Type type, Fact a, Fact b, bool roundsUp) {
  if (b.min < 0 || b.max == 0)
    return anyOf(type);
  auto divide = [&](int64_t x, int64_t y) {
    y = std::max<int64_t>(y, 1);
    return roundsUp ? llvm::divideCeilSigned(x, y) : llvm::divideFloorSigned(x, y);
  };
  Fact result{std::min(divide(a.min, b.min), divide(a.min, b.max)),
              std::max(divide(a.max, b.min), divide(a.max, b.max))};
  if (b.min == 0)
    return {std::min<int64_t>(result.min, 0), std::max<int64_t>(result.max, 0)};
  if (b.constant() && a.isMultipleOf(b.min))
    result.divisor = a.divisor / b.min;
  return result;
}

Fact remainder(Type type, Fact a, Fact b) {
  if (b.min < 0 || b.max == 0)
    return anyOf(type);
  if (a.constant() && b.constant())
    return Fact::exactly(llvm::mod(a.min, b.min));
  if (b.constant() && a.isMultipleOf(b.min))
    return Fact::exactly(0);
  return {0, a.min >= 0 ? std::min(a.max, b.max - 1) : b.max - 1, std::gcd(a.divisor, b.divisor)};
}

Fact bitwise(Operation* op, Fact a, Fact b) {
  const bool masks = isa<arith::AndIOp>(op);
  if (a.constant() && b.constant())
    return Fact::exactly(masks ? a.min & b.min : isa<arith::OrIOp>(op) ? a.min | b.min : a.min ^ b.min);
  const int64_t lowestBit = std::gcd(std::gcd(a.divisor, b.divisor), int64_t{1} << 30);
  if (masks && (a.min >= 0 || b.min >= 0))
    return {0, std::min(a.min >= 0 ? a.max : INT64_MAX, b.min >= 0 ? b.max : INT64_MAX), lowestBit};
  if (a.min < 0 || b.min < 0)
    return anyOf(op->getResult(0).getType());
  return {0, static_cast<int64_t>(llvm::NextPowerOf2(a.max | b.max) - 1), lowestBit};
}

Fact comparison(arith::CmpIOp op, Fact a, Fact b) {
  using enum arith::CmpIPredicate;
  const arith::CmpIPredicate predicate = op.getPredicate();
  const bool isUnsigned = llvm::is_contained({ult, ule, ugt, uge}, predicate);
  if (op.getLhs().getType().isInteger(1) || (isUnsigned && (a.min < 0 || b.min < 0)))
    return {0, 1};
  auto holds = [&](int64_t x, int64_t y) {
    return arith::applyCmpPredicate(predicate, APInt(64, x, true), APInt(64, y, true));
  };
  const bool overlap = a.min <= b.max && b.min <= a.max;
  if ((predicate == eq || predicate == ne) && overlap && !(a.constant() && b.constant()))
    return {0, 1};
  return holds(a.min, b.max) == holds(a.max, b.min) ? Fact::exactly(holds(a.min, b.max) ? 1 : 0) : Fact{0, 1};
}

Fact ofBinary(Operation* op, Fact a, Fact b) {
  const Type type = op->getResult(0).getType();
  const int64_t common = std::gcd(a.divisor, b.divisor);
  const bool natural = a.min >= 0 && b.min >= 0;
  const bool shifts = b.constant() && b.isWithin(0, widthOf(type) - 2);
  const Fact power = Fact::exactly(shifts ? int64_t{1} << b.min : 1);
  return llvm::TypeSwitch<Operation*, Fact>(op)
      .Case([&](arith::AddIOp) { return wrapped(type, Wide{a.min} + b.min, Wide{a.max} + b.max, common); })
      .Case([&](arith::SubIOp) { return wrapped(type, Wide{a.min} - b.max, Wide{a.max} - b.min, common); })
      .Case([&](arith::MulIOp) { return product(type, a, b); })
      .Case([&](arith::FloorDivSIOp) { return quotient(type, a, b, false); })
      .Case([&](arith::CeilDivSIOp) { return quotient(type, a, b, true); })
      .Case([&](tile::ModOp) { return remainder(type, a, b); })
      .Case<arith::DivUIOp, arith::DivSIOp>(
          [&](auto) { return natural ? quotient(type, a, b, false) : anyOf(type); })
      .Case([&](arith::RemSIOp) { return natural ? remainder(type, a, b) : anyOf(type); })
      .Case([&](arith::RemUIOp) { return natural ? remainder(type, a, b) : remainder(type, anyOf(type), b); })
      .Case([&](arith::ShLIOp) { return shifts ? product(type, a, power) : anyOf(type); })
      .Case([&](arith::ShRSIOp) { return shifts ? quotient(type, a, power, false) : anyOf(type); })
      .Case([&](arith::ShRUIOp) { return shifts && natural ? quotient(type, a, power, false) : anyOf(type); })
      .Case([&](arith::MinSIOp) { return Fact{std::min(a.min, b.min), std::min(a.max, b.max), common}; })
      .Case([&](arith::MinUIOp) {
        return natural ? Fact{std::min(a.min, b.min), std::min(a.max, b.max), common} : anyOf(type);
      })
      .Case([&](arith::MaxSIOp) { return Fact{std::max(a.min, b.min), std::max(a.max, b.max), common}; })
      .Case<arith::AndIOp, arith::OrIOp, arith::XOrIOp>([&](auto) { return bitwise(op, a, b); })
      .Case([&](arith::CmpIOp compare) { return comparison(compare, a, b); })
      .Default([&](auto) { return anyOf(type); });
}

Fact below(Fact count) { return {0, std::max<int64_t>(count.max, 1) - 1}; }

} // namespace

Fact Fact::exactly(int64_t value) { return {value, value, value == INT64_MIN ? 1 : std::abs(value)}; }

Fact Fact::anyOf(Type type) {
  const int width = widthOf(type);
  return width == 1 ? Fact{0, 1} : Fact{llvm::minIntN(width), llvm::maxIntN(width)};
}

Fact Fact::orElse(Fact other) const {
  return {std::min(min, other.min), std::max(max, other.max), std::gcd(divisor, other.divisor)};
}

Fact Facts::of(Value value) {
  if (!value.getType().isIntOrIndex())
    return {};
  if (auto found = known_.find(value); found != known_.end())
    return found->second;
  auto argument = dyn_cast<BlockArgument>(value);
  Fact fact = argument                                      ? ofArgument(argument)
              : value.getDefiningOp()->getNumResults() == 1 ? ofResult(value.getDefiningOp())
                                                            : anyOf(value.getType());
  if (fact.constant())
    fact = Fact::exactly(fact.min);
  return known_[value] = fact;
}

Fact Facts::ofArgument(BlockArgument argument) {
  const unsigned position = argument.getArgNumber();
  return llvm::TypeSwitch<Operation*, Fact>(argument.getOwner()->getParentOp())
      .Case([&](tile::KernelOp kernel) {
        return Fact{
            0, static_cast<int64_t>(std::min<Wide>(below(of(kernel.getGrid()[position])).max, kMostTrips))};
      })
      .Case([&](simt::KernelOp kernel) { return of(kernel.getInputs()[position]); })
      .Case([&](tile::ParallelOp loop) { return Fact{0, loop.getExtents()[position] - 1}; })
      .Case([&](scf::ForOp loop) {
        if (argument != loop.getInductionVar())
          return anyOf(argument.getType());
        const Fact start = of(loop.getLowerBound());
        const int64_t divisor = std::max<int64_t>(std::gcd(start.divisor, of(loop.getStep()).divisor), 1);
        const Wide reach = start.max + kMostTrips * std::max<int64_t>(of(loop.getStep()).max, 1);
        const auto stop = static_cast<int64_t>(std::min<Wide>(of(loop.getUpperBound()).max, reach));
        const int64_t last = std::max(stop, INT64_MIN / 2) - 1;
        return Fact{start.min, std::max(start.min, last - llvm::mod(last, divisor)), divisor};
      })
      .Default([&](auto) { return anyOf(argument.getType()); });
}

Fact Facts::ofResult(Operation* op) {
  const Type type = op->getResult(0).getType();
  if (APInt bits; matchPattern(op, m_ConstantInt(&bits)))
    return Fact::exactly(type.isInteger(1) ? static_cast<int64_t>(bits.getZExtValue()) : bits.getSExtValue());
  auto blocks = [&] { return of(op->getParentOfType<simt::KernelOp>().getBlocks()).max; };
  return llvm::TypeSwitch<Operation*, Fact>(op)
      .Case([](tile::SizeOp size) {
        const auto divisor = static_cast<int64_t>(size.getDivisor());
        return Fact{static_cast<int64_t>(size.getLeast()),
                    static_cast<int64_t>(size.getMost()) / divisor * divisor, divisor};
      })
      .Case([](tile::StrideOp stride) {
        const auto divisor = static_cast<int64_t>(stride.getDivisor());
        return stride.getPositive() ? Fact{1, kMaxPositiveStride, divisor} : Fact{.divisor = divisor};
      })
      .Case([&](tile::ThreadIdOp) { return Fact{0, tile::threadsAround(op) - 1}; })
      .Case([&](simt::ThreadIdOp) {
        return Fact{0, op->getParentOfType<simt::KernelOp>().getThreadsAttr().getInt() - 1};
      })
      .Case([&](tile::LoadOp load) {
        auto variable = load.getBuffer().getDefiningOp<tile::AllocOp>();
        const std::optional<ArrayRef<int64_t>> held = variable ? variable.getHolds() : std::nullopt;
        return held ? Fact{(*held)[0], (*held)[1], (*held)[2]} : anyOf(type);
      })
      .Case([](tile::BlockCountOp) { return Fact{1, INT32_MAX}; })
      .Case([&](simt::BlockCountOp) { return Fact{1, std::clamp<int64_t>(blocks(), 1, INT32_MAX)}; })
      .Case([&](simt::BlockIdOp) { return Fact{0, std::clamp<int64_t>(blocks(), 1, INT32_MAX) - 1}; })
      .Case([&](simt::UniformOp uniform) { return of(uniform.getValue()); })
      .Case([&](simt::QuotientOp quotient) { return Fact{0, of(quotient.getDividend()).max}; })
      .Case([&](simt::RemainderOp rest) {
        return remainder(type, of(rest.getDividend()), of(rest.getDivisor()));
      })
      .Case([&](arith::SelectOp select) {
        if (const std::optional<int64_t> known = of(select.getCondition()).constant())
          return of(*known != 0 ? select.getTrueValue() : select.getFalseValue());
        return of(select.getTrueValue()).orElse(of(select.getFalseValue()));
      })
      .Case<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp>([&](auto cast) {
        const Fact source = of(cast.getIn());
        return cast.getIn().getType().isInteger(1) ? anyOf(type)
                                                   : wrapped(type, source.min, source.max, source.divisor);
      })
      .Case([&](arith::ExtUIOp cast) {
        const Fact source = of(cast.getIn());
        return source.min >= 0
                   ? source
                   : Fact{0, static_cast<int64_t>(llvm::maxUIntN(widthOf(cast.getIn().getType())))};
      })
      .Default([&](auto) {
        if (op->getNumOperands() != 2 ||
            !llvm::all_of(op->getOperandTypes(), std::mem_fn(&Type::isIntOrIndex)))
          return anyOf(type);
        return ofBinary(op, of(op->getOperand(0)), of(op->getOperand(1)));
      });
}

} // namespace tlc
