#include "dialects/tile/Partials.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;

namespace tlc::tile {
namespace {

/// A float in the IR, with operators.
struct Real {
  OpBuilder& builder;
  Location location;
  Value value;

  template <typename Op, typename... Operands>
  Real make(Operands... operands) const {
    return {builder, location, Op::create(builder, location, operands...)};
  }
  Real constant(double number) const {
    return make<arith::ConstantOp>(builder.getFloatAttr(value.getType(), number));
  }
  template <typename Op>
  Real apply() const {
    return make<Op>(value);
  }

  Real operator+(const Real& other) const { return make<arith::AddFOp>(value, other.value); }
  Real operator-(const Real& other) const { return make<arith::SubFOp>(value, other.value); }
  Real operator*(const Real& other) const { return make<arith::MulFOp>(value, other.value); }
  Real operator/(const Real& other) const { return make<arith::DivFOp>(value, other.value); }
  Real operator*(double number) const { return *this * constant(number); }
  Real operator-() const { return apply<arith::NegFOp>(); }
  Real ifElse(arith::CmpFPredicate predicate, const Real& other, const Real& yes, const Real& no) const {
    return make<arith::SelectOp>(make<arith::CmpFOp>(predicate, value, other.value).value, yes.value,
                                 no.value);
  }
  Real sign() const {
    const Real zero = constant(0);
    return ifElse(arith::CmpFPredicate::OGT, zero, constant(1),
                  ifElse(arith::CmpFPredicate::OLT, zero, constant(-1), zero));
  }
};

} // namespace

bool isStep(Operation* op) {
  return isa<math::FloorOp, math::CeilOp, math::TruncOp, math::RoundOp, math::RoundEvenOp>(op);
}

Value partialOf(OpBuilder& builder, Operation* op, unsigned by, ValueRange operands, Value result) {
  using enum arith::CmpFPredicate;
  using namespace std::numbers;
  const auto real = [&](Value value) { return Real{builder, op->getLoc(), value}; };
  const Real x = real(operands.front()), z = real(operands.back()), y = real(result);
  const Real zero = y.constant(0), one = y.constant(1);
  const auto inverseRoot = [](const Real& of) { return of.apply<math::RsqrtOp>(); };
  const std::optional<Real> partial =
      llvm::TypeSwitch<Operation*, std::optional<Real>>(op)
          .Case<arith::AddFOp>([&](auto) { return one; })
          .Case<arith::SubFOp>([&](auto) { return y.constant(by == 0 ? 1 : -1); })
          .Case<arith::NegFOp>([&](auto) { return y.constant(-1); })
          .Case<arith::MulFOp>([&](auto) { return by == 0 ? z : x; })
          .Case<arith::DivFOp>([&](auto) { return (by == 0 ? one : -y) / z; })
          .Case<arith::RemFOp>([&](auto) { return by == 0 ? one : ((y - x) / z).apply<math::RoundEvenOp>(); })
          .Case<math::FmaOp>([&](auto) { return by == 2 ? one : real(operands[1 - by]); })
          // Equal operands share it. With that, smooth sums of maxima and absolute values are right at 0 too.
          .Case<arith::MaxNumFOp, arith::MinNumFOp, arith::MaximumFOp, arith::MinimumFOp>([&](auto) {
            return x.ifElse(OEQ, z, y.constant(0.5), y.ifElse(OEQ, by == 0 ? x : z, one, zero));
          })
          .Case<math::AbsFOp>([&](auto) { return x.sign(); })
          .Case<math::CopySignOp>([&](auto) { return by == 0 ? x.sign() * y.sign() : zero; })
          .Case<math::ExpOp>([&](auto) { return y; })
          .Case<math::ExpM1Op>([&](auto) { return y + one; })
          .Case<math::Exp2Op>([&](auto) { return y * ln2; })
          .Case<math::LogOp>([&](auto) { return one / x; })
          .Case<math::Log1pOp>([&](auto) { return one / (x + one); })
          .Case<math::Log2Op>([&](auto) { return y.constant(log2e) / x; })
          .Case<math::Log10Op>([&](auto) { return y.constant(log10e) / x; })
          .Case<math::SqrtOp>([&](auto) { return y.constant(0.5) / y; })
          .Case<math::RsqrtOp>([&](auto) { return y * y * y * -0.5; })
          .Case<math::ErfOp>([&](auto) { return (-x * x).apply<math::ExpOp>() * (2 * inv_sqrtpi); })
          .Case<math::SinOp>([&](auto) { return x.apply<math::CosOp>(); })
          .Case<math::CosOp>([&](auto) { return -x.apply<math::SinOp>(); })
          .Case<math::TanOp>([&](auto) { return one + y * y; })
          .Case<math::SinhOp>([&](auto) { return x.apply<math::CoshOp>(); })
          .Case<math::CoshOp>([&](auto) { return x.apply<math::SinhOp>(); })
          .Case<math::TanhOp>([&](auto) { return one - y * y; })
          .Case<math::AsinOp>([&](auto) { return inverseRoot(one - x * x); })
          .Case<math::AcosOp>([&](auto) { return -inverseRoot(one - x * x); })
          .Case<math::AtanOp>([&](auto) { return one / (one + x * x); })
          .Case<math::Atan2Op>([&](auto) { return (by == 0 ? z : -x) / (x * x + z * z); })
          .Case<math::AsinhOp>([&](auto) { return inverseRoot(x * x + one); })
          .Case<math::AcoshOp>([&](auto) { return inverseRoot(x * x - one); })
          .Case<math::AtanhOp>([&](auto) { return one / (one - x * x); })
          .Case<math::PowFOp>([&](auto) {
            return by == 0 ? z.ifElse(OEQ, zero, zero, z * x.make<math::PowFOp>(x.value, (z - one).value))
                           : x.ifElse(OEQ, zero, zero, y * x.apply<math::LogOp>());
          })
          .Default([](Operation*) { return std::nullopt; });
  return partial ? partial->value : Value();
}

} // namespace tlc::tile
