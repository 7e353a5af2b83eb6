// Follows the forms of Shifts.h through a kernel. A maximum that reaches an output, an index or a branch is
// no longer taken for a variable, and the kernel is gone through again without it.
#include "passes/gradient/Shifts.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace tlc::gradient {
namespace {

using enum Form::Kind;

constexpr int kMostRounds = 6;

SmallVector<int, 2> longDimensions(ArrayRef<int64_t> shape) {
  return llvm::filter_to_vector<2>(llvm::seq<int>(0, static_cast<int>(shape.size())),
                                   [&](int d) { return shape[d] > 1; });
}

/// An inactive loop has not been made flat, but one that only maps some buffers to others is.
bool isPlain(tile::ParallelOp loop) {
  const Roots written = writesOf(loop);
  return !holds(loop, [](Operation* op) { return isControl(op) || isa<tile::AllocOp>(op); }) &&
         llvm::none_of(readsOf(loop), [&](Value root) { return written.contains(root); });
}

class Walk {
public:
  Walk(Shifts& result, const Activity& activity) : result_(result), activity_(activity) {}

  void visit(Block& block, Forms& buffers) {
    for (Operation* op : statementsOf(block)) {
      if (isControl(op))
        visitControl(op, buffers);
      else if (auto loop = dyn_cast<tile::ParallelOp>(op);
               loop && (activity_.isWrittenBy(loop) || isPlain(loop)))
        visitFlat(loop, buffers);
      else
        visitStatement(op, buffers);
    }
  }

  SetVector<int> escaped;

private:
  int variableOf(Operation* op, Value buffer = {}) {
    const auto* found = llvm::find_if(
        result_.variables, [&](const Variable& one) { return one.op == op && one.buffer == buffer; });
    const auto number = static_cast<int>(found - result_.variables.begin());
    if (found == result_.variables.end())
      result_.variables.push_back({op, buffer});
    return number;
  }

  Form formOfVariable(int variable, ArrayRef<int64_t> shape) {
    return {Sum, {{variable, longDimensions(shape)}}, true};
  }

  void escape(const Form& form) {
    for (const Shift& shift : form.shifts)
      escaped.insert(shift.variable);
  }

  Form formOf(Value number) {
    if (const auto found = result_.numbers.find(number); found != result_.numbers.end())
      return found->second;
    return matchPattern(number, m_Constant()) ? forms::of(number.getDefiningOp(), {}, activity_) : Form();
  }

  /// Over the dimensions of the operand, which may be a slice.
  Form read(Value buffer, const Forms& buffers) {
    const Place place(buffer);
    return forms::moved(buffers.lookup(place.root), [&](int dimension) {
      const auto* found = llvm::find(place.dimensions, dimension);
      const auto own = static_cast<int>(found - place.dimensions.begin());
      return !place.isView && found != place.dimensions.end() &&
                     place.shape()[own] == place.whole.getType().getShape()[dimension]
                 ? own
                 : -1;
    });
  }

  void write(Value buffer, const Form& form, bool isWhole, Forms& buffers) {
    if (isGlobal(buffer))
      return escape(form);
    const Value root = tile::rootOf(buffer);
    buffers[root] = isWhole ? form : forms::either(buffers.lookup(root), form);
  }

  void writeBox(Value buffer, const Form& form, Forms& buffers) {
    const Place place(buffer);
    const Form placed = forms::moved(form, [&](int own) {
      const auto dimension = static_cast<int>(place.dimensions[own]);
      return !place.isView && place.shape()[own] == place.whole.getType().getShape()[dimension] ? dimension
                                                                                                : -1;
    });
    write(buffer, placed, place.isEntire(), buffers);
  }

  void visitStatement(Operation* op, Forms& buffers) {
    const SmallVector<Form> inputs =
        llvm::map_to_vector(inputsOf(op), [&](Value input) { return formOf(input); });
    if (isArithmetic(op) && op->getNumResults() == 1 && !isa<tile::BufferType>(op->getResult(0).getType())) {
      const Form form = forms::of(
          op, llvm::map_to_vector(op->getOperands(), [&](Value x) { return formOf(x); }), activity_);
      result_.numbers[op->getResult(0)] = form;
      return;
    }
    if (auto stop = dyn_cast<tile::CustomGradientOp>(op);
        stop && stop.getResult() && stop.getRule().empty() && inputs[0].isBare) {
      result_.numbers[stop.getResult()] = inputs[0];
      return;
    }
    escape(forms::unknown(inputs));
    if (auto fill = dyn_cast<tile::FillOp>(op))
      return writeBox(fill.getBuffer(), formOf(fill.getValue()), buffers);
    if (auto copy = dyn_cast<tile::CopyOp>(op); copy && copy.getBounds().empty() && !copy.getCombine() &&
                                                isa<FloatType>(Place(copy.getDestination()).elementType()))
      return writeBox(copy.getDestination(), read(copy.getSource(), buffers), buffers);
    if (auto reduce = dyn_cast<tile::ReduceOp>(op))
      return writeBox(reduce.getDestination(), formOf(reduce, buffers), buffers);
    if (auto gemm = dyn_cast<tile::GemmOp>(op))
      return writeBox(gemm.getC(), formOf(gemm, buffers), buffers);
    const Form form =
        forms::unknown(llvm::map_to_vector(readsOf(op), [&](Value root) { return buffers.lookup(root); }));
    for (const Value result : op->getResults())
      result_.numbers[result] = form;
    const Roots kills = killsOf(op);
    for (const Value root : writesOf(op))
      write(root, form, kills.contains(root), buffers);
  }

  Form formOf(tile::ReduceOp reduce, const Forms& buffers) {
    if (result_.maxima.contains(reduce))
      return formOfVariable(variableOf(reduce), Place(reduce.getDestination()).shape());
    const auto along = static_cast<int>(reduce.getDimension());
    const Form folded = forms::moved(read(reduce.getSource(), buffers),
                                     [&](int d) { return d == along ? -1 : d - (d > along); });
    const Form old = reduce.getAccumulate() ? read(reduce.getDestination(), buffers) : Form{.constant = 0};
    if (reduce.getKind() != tile::Reduction::Sum || folded.kind != Product)
      return forms::unknown({folded, old});
    return forms::add(old, {Product, folded.shifts});
  }

  Form formOf(tile::GemmOp gemm, const Forms& buffers) {
    const int m = gemm.getTransposeA() ? 1 : 0, n = gemm.getTransposeB() ? 0 : 1;
    Form product =
        forms::multiply(forms::moved(read(gemm.getA(), buffers), [&](int d) { return d == m ? 0 : -1; }),
                        forms::moved(read(gemm.getB(), buffers), [&](int d) { return d == n ? 1 : -1; }));
    product.isBare = false;
    return matchPattern(gemm.getAccumulate(), m_Zero())
               ? product
               : forms::either(product, forms::add(read(gemm.getC(), buffers), product));
  }

  void visitFlat(tile::ParallelOp loop, Forms& buffers) {
    const Forms before = buffers;
    const ValueRange arguments = loop.getBody()->getArguments();
    const auto positionIn = [](ValueRange values, Value value) {
      return llvm::is_contained(values, value) ? static_cast<int>(llvm::find(values, value) - values.begin())
                                               : -1;
    };
    loop.getBody()->walk<WalkOrder::PreOrder>([&](Operation* op) {
      const SmallVector<Form> operands =
          llvm::map_to_vector(op->getOperands(), [&](Value x) { return formOf(x); });
      if (auto load = dyn_cast<tile::LoadOp>(op)) {
        escape(forms::unknown(operands));
        const Form form = forms::moved(read(load.getBuffer(), before),
                                       [&](int d) { return positionIn(arguments, load.getIndices()[d]); });
        // What a guard gives in place of a load is never used.
        result_
            .numbers[isa<scf::IfOp>(op->getParentOp()) ? op->getParentOp()->getResult(0) : op->getResult(0)] =
            form;
      } else if (auto store = dyn_cast<tile::StoreOp>(op)) {
        escape(forms::unknown(ArrayRef(operands).drop_front()));
        const Form form = forms::moved(operands[0], [&](int d) {
          return Place(store.getBuffer()).isView ? -1 : positionIn(store.getIndices(), arguments[d]);
        });
        write(store.getBuffer(), form,
              op->getParentOp() == loop && spansBuffer(loop, store.getBuffer(), store.getIndices()), buffers);
      } else if (result_.maxima.contains(op)) {
        result_.numbers[op->getResult(0)] = formOfVariable(variableOf(op), loop.getExtents());
      } else if (isa<scf::IfOp>(op)) {
        escape(operands[0]);
      } else if (!isa<scf::YieldOp>(op)) {
        visitStatement(op, buffers);
      }
      return isa<scf::IfOp>(op) ? WalkResult::advance() : WalkResult::skip();
    });
  }

  /// The variable that the buffer holds, or -1.
  int heldBy(Value root, const Forms& buffers) {
    const Form form = buffers.lookup(root);
    return form.shifts.size() == 1 && form == formOfVariable(form.shifts[0].variable, Place(root).shape())
               ? form.shifts[0].variable
               : -1;
  }

  /// A maximum that is carried gets one name on both paths, so that what it scales has one form too.
  Forms join(Operation* control, std::array<Forms, 2> paths) {
    const Roots written = writesOf(control), exposed = exposedIn(control);
    std::array<SetVector<int>, 2>
        unset; // On such a path, a free value can be read as a product with any of these.
    DenseMap<Value, Form> carried;
    for (const Value root : written) {
      const SmallVector<int, 2> sources = {heldBy(root, paths[0]), heldBy(root, paths[1])};
      if (!exposed.contains(root) || sources[0] == sources[1] || llvm::any_of(llvm::seq(2), [&](int side) {
            return sources[side] < 0 && !paths[side].lookup(root).isFree();
          }))
        continue;
      const int variable = variableOf(control, root);
      result_.variables[variable].sources = sources;
      carried[root] = formOfVariable(variable, Place(root).shape());
      for (const int side : llvm::seq(2)) {
        if (sources[side] < 0)
          unset[side].insert(variable);
        for (const Value other : written)
          rename(paths[side][other], sources[side], variable);
      }
    }
    Forms joined = paths[0];
    for (const Value root : written) {
      const std::array forms{paths[0].lookup(root), paths[1].lookup(root)};
      Form form = carried.lookup_or(root, forms::either(forms[0], forms[1]));
      for (const int side : llvm::seq(2))
        if (const Form& other = forms[1 - side];
            forms[side].isFree() && exposed.contains(root) && other.kind == Product &&
            llvm::all_of(other.shifts,
                         [&](const Shift& shift) { return unset[side].contains(shift.variable); }))
          form = {Product, other.shifts};
      const bool isStale = !isa<scf::IfOp>(control) && llvm::any_of(form.shifts, [&](const Shift& shift) {
        return control->isProperAncestor(result_.variables[shift.variable].op) ||
               llvm::any_of(shift.factors, [&](Value factor) { return isInside(control, factor); });
      });
      joined[root] = isStale ? forms::unknown(form) : form;
    }
    return joined;
  }

  /// A form that still has the new name from an earlier iteration means another value by it.
  static void rename(Form& form, int from, int to) {
    if (from != to && llvm::any_of(form.shifts, [&](const Shift& shift) { return shift.variable == to; }))
      form = forms::unknown(form);
    for (Shift& shift : form.shifts)
      if (shift.variable == from && form.kind != Unknown)
        shift.variable = to;
  }

  Forms after(Region& region, Forms buffers) {
    for (Block& block : region) {
      visit(block, buffers);
      for (const Value operand : block.getTerminator()->getOperands())
        escape(formOf(operand));
    }
    return buffers;
  }

  void visitControl(Operation* op, Forms& buffers) {
    for (const Value operand : op->getOperands())
      escape(formOf(operand));
    if (isa<scf::IfOp>(op)) {
      buffers = join(op, {after(op->getRegion(0), buffers), after(op->getRegion(1), buffers)});
      return;
    }
    const Forms entry = buffers;
    for (int round = 0;; ++round) {
      Forms next = buffers;
      for (Region& region : op->getRegions())
        next = after(region, next);
      next = join(op, {entry, next});
      const bool isStable =
          llvm::all_of(next, [&](const auto& one) { return buffers.lookup(one.first) == one.second; });
      buffers = next;
      if (isStable)
        break;
      if (round == kMostRounds)
        return escaped.insert_range(llvm::seq<int>(0, static_cast<int>(result_.variables.size())));
    }
    result_.loops[op] = {entry, buffers};
  }

  Shifts& result_;
  const Activity& activity_;
};

} // namespace

Shifts::Shifts(tile::KernelOp kernel, const Activity& activity) {
  kernel.walk([&](Operation* op) {
    auto reduce = dyn_cast<tile::ReduceOp>(op);
    const bool isMaximum =
        reduce ? reduce.getKind() == tile::Reduction::Max && activity.isActive(reduce.getSource())
               : isa<arith::MaxNumFOp, arith::MaximumFOp>(op) && isa<tile::ParallelOp>(op->getParentOp()) &&
                     activity.isActive(op->getResult(0));
    // One with a constant is a floor, such as relu, and steadies nothing.
    if (isMaximum && (reduce || !matchPattern(op->getOperand(1), m_Constant())))
      maxima.insert(op);
  });
  while (!maxima.empty()) {
    variables.clear();
    numbers.clear();
    loops.clear();
    Walk walk(*this, activity);
    Forms buffers;
    walk.visit(*kernel.getBody(), buffers);
    if (walk.escaped.empty())
      return;
    const size_t before = maxima.size();
    for (size_t next = 0; next < walk.escaped.size(); ++next) {
      const Variable& variable = variables[walk.escaped[next]];
      maxima.remove(variable.op);
      walk.escaped.insert_range(
          llvm::make_filter_range(variable.sources, [](int source) { return source >= 0; }));
    }
    if (maxima.size() == before)
      maxima.clear();
  }
  variables.clear();
}

} // namespace tlc::gradient
