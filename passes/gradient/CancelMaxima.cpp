#include "passes/gradient/CancelMaxima.h"

#include "dialects/tile/Scalars.h"

#include <cmath>

using namespace mlir;

namespace tlc::gradient {
namespace {

/// The element of a variable's buffer whose long dimensions have these indices.
Value loadVariable(Builder& builder, Type type, Value buffer, ArrayRef<int> dimensions, ValueRange at) {
  const int* next = dimensions.begin();
  const Values indices = llvm::map_to_vector(Place(buffer).shape(), [&](int64_t size) -> Value {
    return size > 1 ? at[*next++] : Index(builder, 0);
  });
  return loadAs(builder, type, buffer, indices);
}

Value constant(Builder& builder, Type type, double number) {
  return arith::ConstantOp::create(builder, builder.getFloatAttr(type, number));
}

/// The maximum that one buffer carries through one loop.
class RunningMaximum {
public:
  RunningMaximum(const Shifts& shifts, int variable)
      : shifts_(shifts), variable_(variable), loop_(shifts.variables[variable].op),
        peak_(shifts.variables[variable].buffer) {}

  /// Finds the variables that flow into this one. It fails if the loop may set the maximum to anything else,
  /// or carries a sum with it.
  bool findFamily() {
    family.insert(variable_);
    family.insert(shifts_.variables[variable_].sources[1]);
    for (size_t next = 1; next < family.size(); ++next) {
      if (family[next] < 0 || !loop_->isProperAncestor(shifts_.variables[family[next]].op))
        return false;
      family.insert_range(shifts_.variables[family[next]].sources);
    }
    return llvm::none_of(shifts_.loops.at(loop_).second, [&](const auto& one) {
      return one.first != peak_ && one.second.kind == Form::Kind::Sum && mentions(one.second);
    });
  }

  void fix(const Saves& saves) {
    Builder builder = builderAt(loop_), after = builderAfter(loop_);
    const Value last = findLast(builder, saves), steady = allocateLike(builder, peak_, "_final");
    const Type type = Place(peak_).elementType();
    forEach(builder, Place(peak_).shape(), [&](ValueRange at) {
      const Value value = loadAs(builder, type, last, at);
      const Value isFinite = arith::CmpFOp::create(builder, arith::CmpFPredicate::OGT, value,
                                                   constant(builder, type, -INFINITY));
      auto finite = arith::SelectOp::create(builder, isFinite, value, zeroOf(builder, type));
      finite->setAttr(kSteadyAttribute, builder.getUnitAttr());
      storeFrom(builder, type, finite, steady, at);
    });
    const auto& [entry, header] = shifts_.loops.at(loop_);
    for (const auto& [root, form] : header)
      if (form.kind == Form::Kind::Product && mentions(form) && !entry.lookup(root).isZero())
        rescale(builder, root, form, steady);
    foldDifferences();
    const Value working = allocateLike(builder, peak_, "");
    for (const int member : family)
      replace(shifts_.variables[member], steady);
    redirect(loop_, peak_, working);
    tile::CopyOp::create(after, last, peak_);
  }

  SetVector<int> family;

private:
  bool mentions(const Form& form) const {
    return llvm::any_of(form.shifts, [&](const Shift& shift) { return shift.variable == variable_; });
  }

  /// The forward kernel's value, or else that of a copy of the loop.
  Value findLast(Builder& builder, const Saves& saves) {
    if (tile::CopyOp restore = saves.restoreOf(loop_, peak_)) {
      const Value last = allocateLike(builder, peak_, "_last");
      IRMapping mapping;
      for (Operation* op : chainOf(restore.getSource(), loop_->getParentOp()))
        if (op->getBlock() == loop_->getBlock() && loop_->isBeforeInBlock(op))
          builder.clone(*op, mapping);
      tile::CopyOp::create(builder, mapping.lookup(restore.getSource()), last)
          ->setAttr(kSteadyAttribute, builder.getUnitAttr());
      return last;
    }
    llvm::MapVector<Value, Value> copies;
    for (const Value root : writesOf(loop_))
      if (!isGlobal(root))
        tile::CopyOp::create(builder, root, copies[root] = allocateLike(builder, root, "_ahead"));
    Operation* ahead = builder.clone(*loop_);
    ahead->setAttr(kRestoreAttribute, builder.getUnitAttr());
    for (const auto& [root, copy] : copies)
      redirect(ahead, root, copy);
    const Value last = allocateLike(builder, peak_, "_last");
    tile::CopyOp::create(builder, copies[peak_], last)->setAttr(kSteadyAttribute, builder.getUnitAttr());
    return last;
  }

  /// What the loop starts from was scaled by the maximum at that time.
  void rescale(Builder& builder, Value root, const Form& form, Value steady) {
    const Type type = Place(root).elementType().isF64() ? builder.getF64Type() : builder.getF32Type();
    forEach(builder, Place(root).shape(), [&](ValueRange at) {
      Value value = loadAs(builder, type, root, at);
      for (const Shift& shift : form.shifts) {
        if (shift.variable != variable_)
          continue;
        const Value now = loadVariable(builder, type, steady, shift.dimensions, at);
        Value exponent =
            arith::SubFOp::create(builder, now, loadVariable(builder, type, peak_, shift.dimensions, at));
        exponent = arith::MulFOp::create(builder, exponent, constant(builder, type, shift.coefficient));
        for (const Value factor : shift.factors)
          exponent = arith::MulFOp::create(
              builder, exponent,
              tile::convertScalar(builder, builder.getLoc(), factor, factor.getType(), type));
        value = arith::MulFOp::create(builder, value, math::ExpOp::create(builder, exponent));
      }
      storeFrom(builder, type, value, root, at);
    });
  }

  /// With one value for the whole family, `exp(old - new)` is 1.
  void foldDifferences() {
    loop_->walk([&](Operation* op) {
      const Form form = op->getNumResults() == 1 ? shifts_.numbers.lookup(op->getResult(0)) : Form();
      Form total;
      for (Shift shift : form.shifts) {
        shift.variable = family.contains(shift.variable) ? variable_ : shift.variable;
        total = forms::add(total, {Form::Kind::Sum, {shift}});
      }
      if (form.isBare && total.isFree()) {
        Builder builder = builderAt(op);
        op->getResult(0).replaceAllUsesWith(
            constant(builder, op->getResult(0).getType(), form.kind == Form::Kind::Sum ? 0 : 1));
      }
    });
  }

  void replace(const Variable& member, Value steady) {
    if (isa<scf::IfOp>(member.op))
      return;
    if (member.buffer) { // A loop then carries nothing in it.
      Builder start = Builder::atBlockBegin(member.op->getLoc(), &member.op->getRegions().back().front());
      return spread(start, steady, member.buffer);
    }
    if (auto reduce = dyn_cast<tile::ReduceOp>(member.op)) {
      Builder after = builderAfter(reduce);
      return spread(after, steady, reduce.getDestination());
    }
    Builder builder = builderAt(member.op);
    Value result = member.op->getResult(0);
    result.replaceAllUsesWith(loadVariable(builder, result.getType(), steady,
                                           shifts_.numbers.at(result).shifts[0].dimensions,
                                           member.op->getBlock()->getArguments()));
  }

  /// The two shapes may differ in dimensions of size 1.
  static void spread(Builder& builder, Value steady, Value destination) {
    const Place place(destination);
    const auto dimensions = llvm::filter_to_vector(llvm::seq<int>(0, place.buffer.getType().getRank()),
                                                   [&](int d) { return place.shape()[d] > 1; });
    const Value source = allocateFragment(builder, place.shape(), place.elementType(), place.name());
    forEach(builder, place.shape(), [&](ValueRange at) {
      storeFrom(builder, place.elementType(),
                loadVariable(builder, place.elementType(), steady, dimensions, at), source, at);
    });
    tile::CopyOp::create(builder, source, destination);
  }

  const Shifts& shifts_;
  int variable_;
  Operation* loop_;
  Value peak_;
};

} // namespace

void cancelMaxima(const Shifts& shifts, const Saves& saves) {
  for (Operation* maximum : shifts.maxima) {
    maximum->setAttr(kSteadyAttribute, UnitAttr::get(maximum->getContext()));
    emitRemark(maximum->getLoc()) << "this maximum cancels out, so no gradient passes through it";
  }
  // Outer loops are joined after inner ones, so their variables come later.
  DenseSet<int> fixed;
  for (int variable = static_cast<int>(shifts.variables.size()); variable-- > 0;) {
    if (!shifts.loops.contains(shifts.variables[variable].op) || fixed.contains(variable))
      continue;
    RunningMaximum maximum(shifts, variable);
    if (!maximum.findFamily())
      continue;
    maximum.fix(saves);
    fixed.insert_range(maximum.family);
  }
}

} // namespace tlc::gradient
