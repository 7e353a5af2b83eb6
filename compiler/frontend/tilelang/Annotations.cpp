// Annotations that change what a tensor's elements mean within one kernel. Tile statements then move that
// tensor element by element, and when the kernel ends, each of those accesses is rewritten.
#include "compiler/frontend/ir/Analysis.h"
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Loops.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/tilelang/TileLang.h"
#include "compiler/frontend/values/Containers.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

namespace tlc::frontend::tilelang {
namespace {

namespace arith = mlir::arith;

/// `rewrite` gets each load, store or atomic, with the builder just before it.
std::function<void()> rewriting(Call& call, Buffer* tensor,
                                std::function<void(mlir::Operation*, const Values& indices)> rewrite) {
  Context& context = call.context;
  context.requireKernel(call.name());
  tensor->isMovedByElements = true;
  context.remark(
      fmt::format("{} moves element by element in this kernel, never by TMA or cp.async, because of {}",
                  describeBuffer(*tensor), call.name()));
  return [&context, tensor, rewrite = std::move(rewrite), place = context.here, word = call.name()] {
    const llvm::SaveAndRestore atAnnotation(context.here, place);
    tensor->isMovedByElements = false;
    for (mlir::Operation* user : llvm::to_vector(tensor->handle.getUsers())) {
      if (!context.within.kernel->isAncestor(user))
        continue;
      if (!llvm::isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(user))
        context.reject(
            user,
            fmt::format("{} has a {}, which must come before this statement, and which views do not follow",
                        describeBuffer(*tensor), word));
      context.builder.setInsertionPoint(user);
      rewrite(user, indicesOf(user));
    }
  };
}

Value isInside(Context& context, const Buffer& tensor, const Values& indices) {
  Value inside = true;
  for (const auto [index, size] : llvm::zip(indices, tensor.shape)) {
    const Interval range = intervalOf(context, index);
    if (range.lowest.value_or(-1) < 0)
      inside = applyBinary(context, Operator::BitAnd, inside,
                           applyBinary(context, Operator::GreaterEqual, index, 0));
    if (!range.highest || *range.highest >= integerOf(size).value_or(0))
      inside =
          applyBinary(context, Operator::BitAnd, inside, applyBinary(context, Operator::Less, index, size));
  }
  return inside;
}

Value annotateSafeValue(Call& call) {
  Context& context = call.context;
  for (const Value key : itemsOf(context, call["safe_value_map"])) {
    auto* tensor = key.as<Buffer>();
    if (!tensor)
      fail("a key of {} must be a buffer, not {}", call.name(), describe(key));
    const Value padding = getItem(context, call["safe_value_map"], key);
    if (spaceOf(*tensor) != tile::Space::Global)
      fail("only a tensor can be read outside its bounds, so give {} the tensor that {} is loaded from",
           call.name(), describe(key));
    if (constantOf(padding) == 0 || realOf(padding) == 0)
      continue;
    const auto pad = [&context, tensor, padding](mlir::Operation* access, const Values& indices) {
      auto load = llvm::dyn_cast<tile::LoadOp>(access);
      if (!load)
        return;
      context.builder.setInsertionPointAfter(load);
      const Scalar inside = cast(context, isInside(context, *tensor, indices), context.builder.getI1Type());
      auto padded =
          context.create<arith::SelectOp>(inside.value, load, cast(context, padding, dtypeOf(*tensor)).value);
      load.getResult().replaceAllUsesExcept(padded, padded);
    };
    // A layout, if there is one too, then moves the padded loads.
    context.notes.finishers.insert(context.notes.finishers.begin(), rewriting(call, tensor, pad));
  }
  return {};
}

class TensorLayout {
public:
  TensorLayout(Call& call, Buffer* tensor, Value function)
      : context_(call.context), evaluator_(call.evaluator), tensor_(tensor), function_(function) {
    const mlir::OpBuilder::InsertionGuard place(context_.builder);
    context_.leaveKernel();
    view_ = call.callWord("view", {{"", tensor}, {"", context_.tuple(storedShape())}}).as<Buffer>();
  }

  void operator()(mlir::Operation* access, const Values& indices) const {
    Values stored = apply(indices);
    // An element outside the tensor must stay outside.
    stored[0] =
        choose(context_, isInside(context_, *tensor_, indices), [&] { return stored[0]; }, [] { return -1; });
    const auto subscripts =
        llvm::map_to_vector(stored, [&](Value index) { return toIndex(context_, index); });
    llvm::TypeSwitch<mlir::Operation*>(access).Case<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(
        [&](auto op) {
          op.getBufferMutable().assign(view_->handle);
          op.getIndicesMutable().assign(subscripts);
        });
  }

private:
  Values apply(const Values& indices) const {
    Values stored = oneOrSeveral(evaluator_.invoke(function_, positional(indices)));
    if (stored.empty())
      fail("the function of a T.Layout must give at least one index");
    for (Value& index : stored)
      index = toSize(context_, index, "what the function of a T.Layout gives");
    return stored;
  }

  /// Each new index is as large as its greatest value makes it. A loop over the tensor is drafted to find
  /// that.
  Values storedShape() {
    Values stored;
    auto draft =
        context_.create<mlir::scf::IfOp>(cast(context_, true, context_.builder.getI1Type()).value, false);
    {
      const mlir::OpBuilder::InsertionGuard place(context_.builder);
      context_.enter(draft.thenBlock());
      Values indices;
      for (const Value size : tensor_->shape) {
        indices.push_back(enterSerial(context_, 0, size, 1).indices[0]);
        sizes_[indices.back().as<Scalar>()->value] = size;
      }
      stored = apply(indices);
    }
    for (Value& index : stored)
      index = add(context_, greatest(index, draft), 1);
    context_.discard(draft);
    return stored;
  }

  Value greatest(Value index, mlir::Operation* draft) {
    context_.spend(1);
    if (const std::optional<Integer> constant = constantOf(index))
      return *constant;
    const mlir::Value value = index.as<Scalar>()->value;
    if (sizes_.contains(value))
      return subtract(context_, sizes_[value], 1);
    mlir::Operation* op = value.getDefiningOp();
    if (!draft->isAncestor(op))
      return index;
    if (op->getNumOperands() == 2) {
      const Value a = greatest(indexScalar(op->getOperand(0)), draft),
                  b = greatest(indexScalar(op->getOperand(1)), draft);
      const bool isFixed = !dependsOnIndices(op->getOperand(1));
      if (llvm::isa<arith::AddIOp, arith::MulIOp, arith::ShLIOp>(op))
        return applyBinary(context_,
                           llvm::isa<arith::AddIOp>(op)   ? Operator::Add
                           : llvm::isa<arith::MulIOp>(op) ? Operator::Multiply
                                                          : Operator::ShiftLeft,
                           a, b);
      if (llvm::isa<arith::SubIOp>(op))
        return isFixed ? subtract(context_, a, b) : a;
      if (llvm::isa<arith::FloorDivSIOp, arith::ShRSIOp>(op) && isFixed)
        return applyBinary(
            context_, llvm::isa<arith::ShRSIOp>(op) ? Operator::ShiftRight : Operator::FloorDivide, a, b);
      if (llvm::isa<tile::ModOp, arith::AndIOp>(op)) {
        const Value most = llvm::isa<tile::ModOp>(op) ? subtract(context_, b, 1) : b;
        return isRunTime(a) ? most : minimum(context_, a, most);
      }
      if (llvm::isa<arith::XOrIOp, arith::OrIOp>(op) && isStatic({a, b}))
        return llvm::NextPowerOf2(static_cast<std::uint64_t>(std::max(*integerOf(a), *integerOf(b)))) - 1;
    }
    fail("the function of a tensor's T.Layout may use only + - * // % and bitwise operators, so that the "
         "range of each index is known");
  }

  bool dependsOnIndices(mlir::Value value) {
    context_.spend(1);
    mlir::Operation* op = value.getDefiningOp();
    return sizes_.contains(value) || (op && llvm::any_of(op->getOperands(), [&](mlir::Value operand) {
                                        return dependsOnIndices(operand);
                                      }));
  }

  Context& context_;
  Evaluator& evaluator_;
  Buffer* tensor_;
  Value function_;
  const Buffer* view_ = nullptr;
  llvm::DenseMap<mlir::Value, Value> sizes_; ///< For each index of the draft.
};

/// Layouts of other buffers are often made by code that is not in the language, so they are not evaluated.
Value annotateLayout(Call& call) {
  Context& context = call.context;
  const auto annotate = [&](Value key, llvm::function_ref<Value()> evaluate) {
    Buffer* buffer = toRegion(key, "a key of T.annotate_layout").buffer;
    if (spaceOf(*buffer) != tile::Space::Global)
      return remarkIgnored(context, call.name() + " of " + describeBuffer(*buffer));
    const auto* layout = evaluate().as<Namespace>();
    if (!layout || layout->arguments.empty())
      fail("the layout of {} must be a T.Layout(shape, function)", describe(key));
    if (const Values shape = itemsOf(context, layout->arguments[0]);
        !llvm::all_of(shape, isNumber) || !areSameShape(shape, buffer->shape))
      fail("this T.Layout has the shape {}, but {} has the shape {}", describeShape(shape), describe(key),
           describeShape(buffer->shape));
    context.requireKernel(call.name());
    context.notes.finishers.push_back(
        rewriting(call, buffer, TensorLayout(call, buffer, layout->arguments[1])));
  };
  if (const Expression* dict = call.source("layout_map"); dict && dict->kind == Expression::Kind::Dict) {
    for (const Expression* entry : dict->operands)
      if (entry->kind == Expression::Kind::Pair)
        annotate(call.evaluator.evaluate(*entry->operands[0]),
                 [&] { return call.evaluator.evaluate(*entry->operands[1]); });
  } else {
    for (const Value key : itemsOf(context, call["layout_map"]))
      annotate(key, [&] { return getItem(context, call["layout_map"], key); });
  }
  return {};
}

} // namespace

Values indicesOf(mlir::Operation* access) {
  Values indices;
  for (const auto accesses = tile::accessesWithin(access); const mlir::Value index : accesses[0].indices)
    indices.emplace_back(indexScalar(index));
  return indices;
}

void addAnnotations(Library& library) {
  library.addWord("annotate_safe_value", "safe_value_map", annotateSafeValue);
  library.addWord("annotate_layout", "layout_map@", annotateLayout);
  library.add("", "tlc.language.Layout tilelang.Layout", "shape forward_fn", [](Call& call) {
    return call.context.make(Namespace{"tlc.layout.Layout", {call["shape"], call["forward_fn"]}});
  });
  for (const bool areFlags : {false, true})
    library.addWord(areFlags ? "annotate_compile_flags" : "annotate_pass_configs", "settings",
                    [areFlags](Call& call) {
                      if (areFlags ? asksForFastMath(call.context, {}, call["settings"])
                                   : asksForFastMath(call.context, call["settings"], {}))
                        call.context.program.setFastMath(true);
                      return Value();
                    });
}

} // namespace tlc::frontend::tilelang
