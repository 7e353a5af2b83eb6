// Turns values into run-time scalars, and chooses between them.
#include "compiler/frontend/ir/Scalars.h"

#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Fractions.h"
#include "compiler/frontend/ir/Regions.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/values/Classes.h"
#include "compiler/frontend/values/Containers.h"
#include "dialects/tile/Scalars.h"

namespace tlc::frontend {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;

llvm::APInt toBits(Integer integer) {
  const std::array words{static_cast<std::uint64_t>(integer), static_cast<std::uint64_t>(integer >> 64)};
  return {128, words};
}

/// A literal is rounded once, straight to its type, and by the same rules as on the device.
mlir::TypedAttr convertLiteral(Value number, mlir::Type type) {
  constexpr auto kRounding = llvm::APFloat::rmNearestTiesToEven;
  const std::optional<Integer> integer = integerOf(number);
  bool isExact = false;
  if (auto floatType = llvm::dyn_cast<mlir::FloatType>(type)) {
    llvm::APFloat real(*realOf(number));
    real.convert(floatType.getFloatSemantics(), kRounding, &isExact);
    if (integer)
      real.convertFromAPInt(toBits(*integer), true, kRounding);
    if (saturates(type) && !real.isFinite() && !std::isnan(*realOf(number)))
      real = llvm::APFloat::getLargest(floatType.getFloatSemantics(), *realOf(number) < 0);
    return mlir::FloatAttr::get(type, real);
  }
  if (integer && (*integer < INT64_MIN || *integer > UINT64_MAX))
    fail("{} does not fit in 64 bits", *integer);
  llvm::APSInt bits(widthOf(type), isUnsigned(type));
  if (isBool(type))
    bits = *realOf(number) != 0;
  else if (integer)
    bits = toBits(*integer).trunc(widthOf(type));
  else
    llvm::APFloat(*realOf(number)).convertToInteger(bits, llvm::APFloat::rmTowardZero, &isExact);
  return mlir::IntegerAttr::get(tile::scalarTypeOf(type), bits);
}

/// Where the device saturates, MLIR's folders overflow. So they get no number that is out of range.
Value withinRange(Context& context, const Scalar& number, mlir::FloatType type) {
  if (mlir::FloatAttr constant; mlir::matchPattern(number.value, mlir::m_Constant(&constant)))
    return constant.getValueAsDouble();
  if (isFloat(number.type))
    return number;
  const double largest = llvm::APFloat::getLargest(type.getFloatSemantics()).convertToDouble();
  const Scalar real = cast(context, number, context.builder.getF32Type());
  return minimum(context, maximum(context, real, -largest), largest);
}

/// Reading a global tensor is safe anywhere, and so is reading a variable.
bool isSafeToSpeculate(mlir::Block& block) {
  return llvm::all_of(block.without_terminator(), [](mlir::Operation& op) {
    auto load = llvm::dyn_cast<tile::LoadOp>(op);
    return load ? load.getIndices().empty() || load.getBuffer().getType().getSpace() == tile::Space::Global
                : op.getNumRegions() == 0 && mlir::isMemoryEffectFree(&op);
  });
}

/// The numbers of an arm's result, which may be a tuple of them.
Values numbersOf(Context& context, Value result) {
  Values numbers = result.is<None>() ? Values{} : oneOrSeveral(result);
  for (Value& number : numbers) {
    if (!isNumber(number))
      fail("a run-time condition can choose only between numbers, not {}; use an 'if' statement",
           describe(number));
    number = read(context, number);
  }
  return numbers;
}

std::optional<std::string> launchSizeBehind(mlir::Value value) {
  llvm::SetVector<mlir::Value> sources;
  sources.insert(value);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    mlir::Operation* op = sources[i].getDefiningOp();
    if (auto size = llvm::dyn_cast_or_null<tile::SizeOp>(op))
      return size.getName().str();
    if (op && !llvm::isa<tile::LoadOp>(op))
      sources.insert_range(op->getOperands());
  }
  return std::nullopt;
}

} // namespace

Value read(Context& context, Value value) {
  const auto* variable = value.as<Variable>();
  return variable ? load(context, *variable->element) : value;
}

mlir::Value inScope(Context& context, mlir::Value value) {
  if (!value.getParentRegion()->isAncestor(context.builder.getInsertionBlock()->getParent()))
    fail("this uses a value from a kernel, loop or branch that has ended; keep it in a T.alloc_var, or in a "
         "tensor between kernels");
  return value;
}

Scalar cast(Context& context, Value number, mlir::Type type) {
  const mlir::Type from = exactType(context, number);
  number = read(context, number);
  if (const Fraction* fraction = fractionOf(number); fraction && (isFloat(type) || isBool(type)))
    return *choose(
                context, fraction->applies, [&] { return cast(context, fraction->real, type); },
                [&] { return cast(context, wholePartOf(number), type); })
                .as<Scalar>();
  // The device's own conversion narrows a literal further, so the two cannot disagree.
  if (!number.is<Scalar>() && (tile::isPacked(type) || tile::isExponent(type)))
    return cast(context, cast(context, number, isFloat(from) ? context.builder.getF64Type() : from), type);
  if (number.is<Scalar>() && from != type && saturates(type) && !tile::isExponent(type))
    number = withinRange(context, *number.as<Scalar>(), llvm::cast<mlir::FloatType>(type));
  const auto* scalar = number.as<Scalar>();
  if (!scalar)
    return {.value = context.create<arith::ConstantOp>(convertLiteral(number, type)),
            .type = type,
            .isLiteral = true};
  mlir::Value value = inScope(context, scalar->value);
  if (from != type)
    value = tile::convertScalar(context.builder, context.location(), value, scalar->type, type);
  return {.value = value, .type = type, .isLiteral = scalar->isLiteral};
}

mlir::Value toIndex(Context& context, Value integer) {
  return cast(context, toSize(context, integer, "an index"), context.builder.getIndexType()).value;
}

Value toSize(Context& context, Value integer, std::string_view what) {
  if (!isNumber(integer) || isFloat(naturalType(context, integer)))
    fail("{} must be an integer, not {}{}", what, describe(integer),
         isNumber(integer) ? "; divide with '//', or convert with T.cast" : "");
  if (const auto constant = integerOf(integer)) {
    if (*constant < INT64_MIN || *constant > INT64_MAX)
      fail("{} does not fit in 64 bits", *constant);
    return *constant;
  }
  return cast(context, integer, context.builder.getIndexType());
}

Scalar indexScalar(mlir::Value value) { return {value, value.getType()}; }

Value truthOf(Context& context, Value value) {
  if (classOf(value))
    for (const char* method : {"__bool__", "__len__"})
      if (const std::optional<Value> answer = context.callMethod(value, method, {})) {
        if (classOf(*answer))
          fail("{} must give a number, not {}", method, describe(*answer));
        return truthOf(context, *answer);
      }
  value = plainOf(value);
  if (const auto constant = constantOf(value); constant && !context.within.launch)
    return *constant != 0;
  if (isRunTime(value))
    return isBool(naturalType(context, value)) ? read(context, value)
                                               : applyBinary(context, Operator::NotEqual, value, false);
  if (const auto real = realOf(value))
    return *real != 0;
  if (value.is<std::string>() || value.is<Sequence>() || value.is<Dict>() || value.is<Loop>())
    return lengthOf(context, value) > 0;
  if (value.is<Namespace>() || value.is<Module>() || isTile(value))
    fail("a condition cannot be {}", describe(value));
  return !value.is<None>();
}

std::optional<Integer> constantOf(Value value) {
  const auto* scalar = value.as<Scalar>();
  llvm::APInt bits;
  if (!scalar || !mlir::matchPattern(scalar->value, mlir::m_ConstantInt(&bits)))
    return integerOf(value);
  return isUnsigned(scalar->type) ? Integer{bits.getZExtValue()} : Integer{bits.getSExtValue()};
}

std::int64_t toConstant(Context& context, Value value, std::string_view what) {
  const std::optional<Integer> constant = constantOf(toSize(context, value, what));
  if (!constant)
    failAsRunTime(context, value, what);
  return static_cast<std::int64_t>(*constant);
}

void failAsRunTime(Context& context, Value value, std::string_view what) {
  const auto* scalar = value.as<Scalar>();
  const std::optional<std::string> size = scalar ? launchSizeBehind(scalar->value) : std::nullopt;
  if (!size)
    failUnlessUnrolled("{} must be known at compile time, but this is {}", what, describe(value));
  context.needsArguments = context.unboundConstants.contains(*size);
  if (context.needsArguments)
    fail("{0} must be known at compile time, but the size '{1}' has no value; pass the arguments, or -D "
         "{1}=...",
         what, *size);
  fail("{} must be known at compile time, but '{}' is a T.dynamic size; T.const would specialise the kernel",
       what, *size);
}

Value choose(Context& context, Value condition, llvm::function_ref<Value()> whenTrue,
             llvm::function_ref<Value()> whenFalse) {
  condition = truthOf(context, condition);
  if (const auto* known = condition.as<bool>())
    return *known ? whenTrue() : whenFalse();

  // The types of the results are known only afterwards, so the arms start in a branch that has none.
  const Location location = context.here;
  const mlir::Value test = inScope(context, condition.as<Scalar>()->value);
  auto draft = context.create<scf::IfOp>(test, true);
  const std::array blocks{draft.thenBlock(), draft.elseBlock()};
  std::array<Value, 2> results;
  std::array<Values, 2> numbers;
  for (const int arm : {0, 1}) {
    const OpenBlock open(context, "branch");
    context.enter(blocks[arm]);
    results[arm] = arm == 0 ? whenTrue() : whenFalse();
    context.here = location;
    // Only T.thread_return leaves the builder under a guard, and that guard would end with the arm.
    if (context.builder.getInsertionBlock() != blocks[arm])
      fail("a conditional expression cannot end the kernel; use an 'if' statement");
    numbers[arm] = numbersOf(context, results[arm]);
  }
  if (numbers[0].size() != numbers[1].size() || results[0].is<Sequence>() != results[1].is<Sequence>())
    fail("a run-time condition cannot choose between {} and {} of another form", describe(results[0]),
         describe(results[1]));

  // A fraction leaves its arm as two more numbers.
  const std::size_t count = numbers[0].size();
  std::vector<std::size_t> fractional;
  for (std::size_t i = 0; i < count; ++i) {
    if ((!fractionOf(numbers[0][i]) && !fractionOf(numbers[1][i])) ||
        isFloat(commonType(context, numbers[0][i], numbers[1][i])))
      continue;
    fractional.push_back(i);
    for (Values& arm : numbers) {
      const Fraction* fraction = fractionOf(arm[i]);
      llvm::append_range(arm, fraction ? Values{fraction->applies, fraction->real} : Values{false, 0.0});
    }
  }

  llvm::SmallVector<mlir::Type> types;
  std::array<llvm::SmallVector<mlir::Value>, 2> yields;
  for (const auto [first, second] : llvm::zip(numbers[0], numbers[1])) {
    types.push_back(commonType(context, first, second));
    for (const int arm : {0, 1}) {
      const mlir::OpBuilder::InsertionGuard place(context.builder);
      context.builder.setInsertionPoint(blocks[arm]->getTerminator());
      yields[arm].push_back(cast(context, arm == 0 ? first : second, types.back()).value);
    }
  }

  Values merged;
  if (isSafeToSpeculate(*blocks[0]) && isSafeToSpeculate(*blocks[1])) {
    for (mlir::Block* block : blocks)
      while (&block->front() != block->getTerminator())
        block->front().moveBefore(draft);
    for (const auto [first, second, type] : llvm::zip(yields[0], yields[1], types))
      merged.emplace_back(Scalar{context.fold<arith::SelectOp>(test, first, second), type});
  } else {
    auto branch = context.create<scf::IfOp>(mlir::TypeRange(mlir::ValueRange(yields[0])), test, false, false);
    for (const int arm : {0, 1}) {
      blocks[arm]->getTerminator()->setOperands(yields[arm]);
      branch->getRegion(arm).takeBody(draft->getRegion(arm));
    }
    for (const auto [result, type] : llvm::zip(branch.getResults(), types))
      merged.emplace_back(Scalar{result, type});
  }
  draft.erase();
  for (const auto [position, i] : llvm::enumerate(fractional))
    merged[i] =
        withFraction(context, merged[i], merged[count + 2 * position], merged[count + 2 * position + 1]);
  merged.resize(count);
  return results[0].is<Sequence>() ? context.tuple(merged) : merged.empty() ? Value() : merged[0];
}

void enterGuard(Context& context, Value condition) {
  const mlir::Value test = cast(context, condition, context.builder.getI1Type()).value;
  context.enter(context.create<scf::IfOp>(test, false).thenBlock());
}

void checkAtRunTime(Context& context, Value condition, const std::string& message) {
  const mlir::Value test = cast(context, truthOf(context, condition), context.builder.getI1Type()).value;
  context.create<tile::AssertOp>(test, message);
}

void nameValue(mlir::Value value, llvm::StringRef name) {
  if (llvm::isa<mlir::NameLoc>(value.getLoc()) || mlir::matchPattern(value, mlir::m_Constant()))
    return;
  value.setLoc(mlir::NameLoc::get(mlir::StringAttr::get(value.getContext(), name), value.getLoc()));
}

OpenBlock::OpenBlock(Context& context, std::string_view kind, std::optional<std::int64_t> since)
    : context_(context), place_(context.builder), outside_(context.within),
      block_(context.make(
          RunTimeBlock{kind, context.here, context.within.block, since.value_or(context.clock())})) {
  context.within.block = block_;
}

OpenBlock::~OpenBlock() {
  block_->isOpen = false;
  context_.within = outside_;
}

} // namespace tlc::frontend
