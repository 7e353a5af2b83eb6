// The words that steer differentiation. They compute the same whether or not a gradient is asked for.
#include "compiler/frontend/ir/Matching.h"
#include "compiler/frontend/ir/Program.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/library/Library.h"

namespace tlc::frontend {
namespace {

using tile::Space;

bool holdsFloats(Context& context, Value value) {
  if (isTile(value))
    return isFloat(dtypeOf(*toRegion(value, "a tile").buffer));
  return isRunTime(value) && isFloat(exactType(context, value));
}

/// A rule is not differentiated itself, so it may call its own helper.
bool keepsRules(Context& context) {
  return context.options.keepsGradientRules && context.within.launch &&
         !context.builder.getInsertionBlock()->getParent()->getParentOfType<tile::CustomGradientOp>();
}

/// The op that gives `value` unchanged. As it is made, it stops the gradient.
tile::CustomGradientOp mark(Context& context, mlir::Value value) {
  const mlir::Type result = llvm::isa<tile::BufferType>(value.getType()) ? nullptr : value.getType();
  return context.create<tile::CustomGradientOp>(result, inScope(context, value), mlir::ValueRange());
}

/// The result has no `origin`, or `T.copy` would read the element again and so pass its gradient on.
Scalar stopNumber(Context& context, const Scalar& number) {
  return {keepsRules(context) ? mark(context, number.value).getResult() : number.value, number.type};
}

Buffer* copyOf(Context& context, const Region& tile, Space space) {
  Buffer* copy = allocate(context, shapeOf(tile), dtypeOf(*tile.buffer), space);
  copy->isTensorFloat = tile.buffer->isTensorFloat;
  copyRegion(context, tile, toRegion(copy, "a copy"));
  return copy;
}

Value stopGradient(Call& call) {
  Context& context = call.context;
  if (!isTile(call["x"])) {
    if (!isNumber(call["x"]))
      fail("{} takes a number or a tile, not {}", call.name(), describe(call["x"]));
    return holdsFloats(context, call["x"]) ? stopNumber(context, *read(context, call["x"]).as<Scalar>())
                                           : read(context, call["x"]);
  }
  context.requireKernel(call.name());
  const Region tile = call.region("x");
  const bool perThread = isPerThread(context, tile);
  Buffer* copy = copyOf(context, tile, perThread ? Space::Local : Space::Fragment);
  if (!keepsRules(context) || !holdsFloats(context, copy))
    return copy;
  if (perThread)
    forEachElement(context, toRegion(copy, "a copy"), [&](const Region& element) {
      store(context, element, stopNumber(context, load(context, element)));
    });
  else
    mark(context, copy->handle);
  return copy;
}

/// The ops that a function builds in the current block, from the time when this is made.
class BuiltOps {
public:
  explicit BuiltOps(Context& context) : context_(context), block_(context.builder.getInsertionBlock()) {
    if (context.builder.getInsertionPoint() != block_->begin())
      before_ = &*std::prev(context.builder.getInsertionPoint());
  }

  /// They include nested ops, but not the rules of other helpers.
  void collect(std::string_view builder) {
    if (context_.builder.getInsertionBlock() != block_)
      fail("{} cannot end the kernel", builder);
    const auto first = before_ ? std::next(before_->getIterator()) : block_->begin();
    for (mlir::Operation& top : llvm::make_range(first, context_.builder.getInsertionPoint()))
      top.walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
        ops_.insert(op);
        return llvm::isa<tile::CustomGradientOp>(op) ? mlir::WalkResult::skip() : mlir::WalkResult::advance();
      });
  }

  llvm::ArrayRef<mlir::Operation*> ops() const { return ops_.getArrayRef(); }

  bool made(mlir::Value value) const {
    mlir::Operation* op = value.getDefiningOp();
    return ops_.contains(op ? op : value.getParentBlock()->getParentOp());
  }

  /// Its accesses to buffers that were there before.
  llvm::SmallVector<tile::Access> outerAccesses() const {
    llvm::SmallVector<tile::Access> accesses;
    for (mlir::Operation* op : ops_)
      if (auto accessor = llvm::dyn_cast<tile::AccessInterface>(op))
        accessor.getAccesses(accesses);
    llvm::erase_if(accesses, [&](const tile::Access& access) { return made(tile::rootOf(access.buffer)); });
    return accesses;
  }

private:
  Context& context_;
  mlir::Block* block_;
  mlir::Operation* before_ = nullptr;
  llvm::SetVector<mlir::Operation*> ops_;
};

bool isFloatBuffer(mlir::Value buffer) {
  return isFloat(llvm::cast<tile::BufferType>(buffer.getType()).getElementType());
}

std::string nameOf(mlir::Value buffer) {
  mlir::Operation* op = tile::rootOf(buffer).getDefiningOp();
  const auto name = op ? op->getAttrOfType<mlir::StringAttr>("name") : nullptr;
  return name ? fmt::format("'{}'", name.str()) : "a buffer";
}

/// One call of a helper that has a rule.
class RuledCall {
public:
  RuledCall(Call& call, Value rule) : call_(call), context_(call.context), rule_(rule) {}

  Value run(Value helper) {
    for (const Value argument : call_.rest)
      notePassed(argument);
    BuiltOps built(context_);
    const Location place = context_.here;
    Value result = read(context_, call_.evaluator.invoke(helper, call_.others()));
    context_.here = place;
    if (!context_.within.launch || (passed_.empty() && !isRunTime(result) && !isTile(result)))
      return result;

    result = ownResult(result, built);
    checkIsFunctionOfArguments(built);
    if (!keepsRules(context_))
      return result;
    const auto* number = result.as<Scalar>();
    tile::CustomGradientOp op = buildRule(number ? number->value : result.as<Buffer>()->handle, result);
    return number ? Scalar{op.getResult(), number->type} : result;
  }

private:
  void notePassed(Value argument) {
    if (const auto* sequence = argument.as<Sequence>()) {
      for (const Value item : sequence->items)
        notePassed(item);
    } else if (const auto* number = argument.as<Scalar>()) {
      passed_.insert(number->value);
      // Folding may look through a conversion, to what it converted.
      if (mlir::Operation* op = number->value.getDefiningOp(); op && mlir::isMemoryEffectFree(op))
        passed_.insert_range(op->getOperands());
    } else if (isTile(argument) || argument.is<Variable>()) {
      passed_.insert(tile::rootOf(toRegion(argument, "an argument").buffer->handle));
    }
  }

  /// A number, or a whole buffer that only this call has seen.
  Value ownResult(Value result, BuiltOps& built) {
    if (result.is<double>())
      result = cast(context_, result, context_.builder.getF32Type());
    if (!holdsFloats(context_, result))
      fail("a helper with a gradient rule must return one float or one tile of floats, not {}",
           describe(result));
    built.collect("a helper with a gradient rule");
    if (const auto* number = result.as<Scalar>())
      return Scalar{number->value, number->type};
    const Region tile = toRegion(result, "the result");
    if (isPerThread(context_, tile))
      fail(
          "a helper with a gradient rule cannot return a tile that each thread has for itself; give the rule "
          "to a helper that returns one number");
    const auto* buffer = result.as<Buffer>();
    if (buffer && buffer->handle.getDefiningOp<tile::AllocOp>() && built.made(buffer->handle))
      return result;
    result = copyOf(context_, tile, Space::Fragment);
    built.collect("a helper with a gradient rule");
    return result;
  }

  /// The rule stands for all that the helper does, so any other way in or out would lose its gradient.
  void checkIsFunctionOfArguments(const BuiltOps& built) {
    constexpr const char* kAdvice =
        "pass it as a positional argument, and let the rule give its gradient or None";
    for (const tile::Access& access : built.outerAccesses()) {
      const bool isPassed = passed_.contains(tile::rootOf(access.buffer));
      if (access.writes() && (isPassed || isFloatBuffer(access.buffer)))
        context_.reject(access.op,
                        fmt::format("a helper with a gradient rule cannot write {}, which is not its own; "
                                    "allocate the result in the helper, and return it",
                                    nameOf(access.buffer)));
      if (!isPassed && isFloatBuffer(access.buffer))
        context_.reject(access.op, fmt::format("this helper has a gradient rule, which does not cover {}; {}",
                                               nameOf(access.buffer), kAdvice));
    }
    for (mlir::Operation* op : built.ops())
      for (const mlir::Value operand : op->getOperands())
        if (isFloat(operand.getType()) && !built.made(operand) && !passed_.contains(operand) &&
            mayHaveGradient(operand))
          context_.reject(
              op,
              fmt::format("this helper has a gradient rule, which does not cover a number from outside; {}",
                          kAdvice));
  }

  /// Constants and scalar parameters have none.
  static bool mayHaveGradient(mlir::Value number) {
    return !mlir::matchPattern(number, mlir::m_Constant()) &&
           number.getParentRegion()->getParentOfType<tile::KernelOp>();
  }

  tile::CustomGradientOp buildRule(mlir::Value value, Value result) {
    op_ = mark(context_, value);
    mlir::Block& body = op_.getRule().emplaceBlock();
    {
      const OpenBlock open(context_, "gradient rule");
      context_.enter(&body);
      BuiltOps built(context_);
      Arguments arguments = call_.others();
      arguments.insert(arguments.begin(), {"", cotangentOf(result, body)});
      const Location place = context_.here;
      const Value gradients = call_.evaluator.invoke(rule_, std::move(arguments));
      context_.here = place;
      built.collect("a gradient rule");
      for (const tile::Access& access : built.outerAccesses())
        if (access.writes())
          context_.reject(access.op, fmt::format("a gradient rule cannot write {}, which is not its own; "
                                                 "allocate the gradient in the rule, and return it",
                                                 nameOf(access.buffer)));
      const auto* sequence = gradients.as<Sequence>();
      const bool isBare = call_.rest.size() == 1 &&
                          (!sequence || (call_.rest[0].is<Sequence>() && sequence->items.size() != 1));
      pairAll(call_.rest, isBare ? context_.tuple({gradients}) : gradients);
      context_.create<tile::GradientsOp>(gradients_);
    }
    op_.getInputsMutable().assign(inputs_);
    if (!inputs_.empty())
      return op_;
    context_.discard(op_);
    return mark(context_, value);
  }

  /// The cotangent of a tile is a copy, so that the rule may overwrite it.
  Value cotangentOf(Value result, mlir::Block& body) {
    const auto* buffer = result.as<Buffer>();
    const mlir::Type given = buffer ? dtypeOf(*buffer) : result.as<Scalar>()->type;
    const mlir::Type type = given.isF64() ? given : context_.builder.getF32Type();
    if (!buffer)
      return Scalar{body.addArgument(type, context_.location()), type};
    const mlir::Value argument =
        body.addArgument(bufferType(buffer->shape, type, Space::Fragment), context_.location());
    Buffer* cotangent = allocate(context_, buffer->shape, type, Space::Fragment);
    nameBuffer(*cotangent, "cotangent");
    context_.create<tile::CopyOp>(argument, cotangent->handle, mlir::ValueRange());
    return cotangent;
  }

  void pairAll(const Values& arguments, Value gradients) {
    const auto* sequence = gradients.as<Sequence>();
    if (!sequence || sequence->items.size() != arguments.size())
      fail("the rule must give a gradient or None for each of {} arguments, but it gives {}",
           arguments.size(), sequence ? fmt::to_string(sequence->items.size()) : describe(gradients));
    for (const auto [argument, gradient] : llvm::zip(arguments, sequence->items))
      if (gradient.is<None>())
        continue;
      else if (const auto* items = argument.as<Sequence>())
        pairAll(items->items, gradient);
      else if (holdsFloats(context_, argument) && isTile(argument))
        pairTiles(toRegion(argument, "an argument"), gradient);
      else if (holdsFloats(context_, argument))
        pairNumbers(argument, gradient);
  }

  void pairNumbers(Value argument, Value gradient) {
    if (!isNumber(gradient))
      fail("the gradient of a number must be a number or None, but the rule gives {}", describe(gradient));
    gradients_.push_back(cast(context_, gradient, exactType(context_, argument)).value);
    const mlir::OpBuilder::InsertionGuard place(context_.builder);
    context_.builder.setInsertionPoint(op_);
    inputs_.push_back(read(context_, argument).as<Scalar>()->value);
  }

  void pairTiles(const Region& argument, Value gradient) {
    const std::string wanted =
        fmt::format("the gradient of {} must be None, or a fragment or shared buffer "
                    "of the shape {}",
                    describeBuffer(*argument.buffer), describeShape(shapeOf(argument)));
    if (!isTile(gradient) || !holdsFloats(context_, gradient))
      fail("{}, but the rule gives {}", wanted, describe(gradient));
    const Region tile = toRegion(gradient, "a gradient");
    if (spaceOf(*tile.buffer) == Space::Global || !areSameShape(shapeOf(tile), shapeOf(argument)))
      fail("{}, but the rule gives {} of the shape {}", wanted, describe(gradient),
           describeShape(shapeOf(tile)));
    gradients_.push_back(sliceOf(context_, tile, dimensionsOf(tile)));
    const mlir::OpBuilder::InsertionGuard place(context_.builder);
    context_.builder.setInsertionPoint(op_);
    inputs_.push_back(sliceOf(context_, argument, dimensionsOf(argument)));
  }

  Call& call_;
  Context& context_;
  Value rule_;
  llvm::DenseSet<mlir::Value> passed_; ///< The numbers among the arguments, and the roots of the tiles.
  tile::CustomGradientOp op_;
  llvm::SmallVector<mlir::Value> inputs_, gradients_;
};

Value withRule(Call& call, Value helper, Value rule) {
  for (const Value function : {helper, rule})
    if (isNumber(function) || isTile(function) || function.is<None>())
      fail("T.custom_gradient(rule) takes a function and decorates another, not {}", describe(function));
  const Builtin* ruled = call.context.make(Builtin(
      "a helper with a gradient rule", "* **", [=](Call& use) { return RuledCall(use, rule).run(helper); }));
  return ruled;
}

/// As a decorator, it is given the helper first. Given the rule alone, it gives a decorator.
Value customGradient(Call& call) {
  if (call.has("function") && call.has("rule"))
    return withRule(call, call["function"], call["rule"]);
  const Value rule = call.get("rule", call["function"]);
  const Builtin* decorator =
      call.context.make(Builtin("tlc.language.custom_gradient", "function", [rule](Call& marking) {
        return withRule(marking, marking["function"], rule);
      }));
  return decorator;
}

} // namespace

void addGradients(Library& library) {
  library.addWord("stop_gradient", "x", stopGradient);
  library.addWord("custom_gradient", "function? rule?", customGradient);
}

} // namespace tlc::frontend
