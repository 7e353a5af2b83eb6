// Gives a kernel's function its parameters, runs it, and makes the program's signature.
#include "compiler/frontend/evaluator/ArgumentSizes.h"
#include "compiler/frontend/evaluator/Entry.h"
#include "compiler/frontend/ir/Program.h"
#include "compiler/frontend/ir/Regions.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/values/Containers.h"
#include "dialects/tile/Scalars.h"

#include "llvm/Support/SaveAndRestore.h"

namespace tlc::frontend {
namespace {

/// A parameter that is passed at launch.
struct LaunchParameter {
  mlir::Operation* op;
  const Buffer* tensor; ///< Null for a scalar.
  Location location;
};

/// By the name of the function's parameter, which may be a tuple of them.
using Declared = std::map<std::string, std::vector<LaunchParameter>>;

/// Other annotations, such as `Optional[int]`, may be any Python, and mean nothing here.
bool mayDeclare(const Expression& annotation) {
  using Kind = Expression::Kind;
  if (annotation.kind == Kind::Subscript)
    return annotation.operands[0]->text.ends_with("Tensor") || annotation.operands[0]->text == "Buffer";
  return annotation.kind == Kind::Call || annotation.kind == Kind::Attribute ||
         annotation.kind == Kind::Name || annotation.kind == Kind::Conditional ||
         (annotation.kind == Kind::String && findDtypeName(annotation.text) == annotation.text);
}

class KernelBuilder {
public:
  KernelBuilder(Context& context, Interpreter& interpreter) : context_(context), interpreter_(interpreter) {}

  void build(const Statement& definition) {
    context_.here = definition.location;
    context_.program.setName(definition.name);
    context_.program->setLoc(context_.location());

    Value result = interpreter_.valueOfDefinition(definition);
    if (!result.is<Function>())
      fail("the decorators of {} give {}, not a function", definition.name, describe(result));
    // A factory gives the function that holds the kernels.
    for (int depth = 0; result.is<Function>(); ++depth) {
      if (depth == limits::kRecursion)
        exceedLimit("recursion", limits::kRecursion, "calls in progress");
      result = runFunction(*result.as<Function>());
    }
    context_.here = definition.location;
    markOutputs();
    matchArguments();
    if (!context_.isSurvey)
      finish(definition, result);
  }

private:
  Value runFunction(Function& function) {
    const Statement& definition = *function.definition;
    context_.here = definition.location;
    if (function.fastMath)
      context_.program.setFastMath(true);
    if (outputs_.empty())
      outputs_ = function.outputs;
    Scope& scope = interpreter_.newScope(*function.closure);
    // As in TileLang, a top-level @T.prim_func sees the constants as they are where it stands.
    const bool isEager = function.role == Function::Role::PrimFunc && function.closure->position;
    const llvm::SaveAndRestore view(scope.module->position, isEager ? *function.closure->position : SIZE_MAX);

    Declared declared;
    std::size_t tensorCount = 0;
    for (const auto [position, parameter] : llvm::enumerate(definition.parameters)) {
      context_.here = parameter.location;
      std::optional<Value> value;
      if (parameter.annotation && !definition.mentionsKernel && mayDeclare(*parameter.annotation))
        value = declare(parameter.name, interpreter_.evaluateIn(scope, *parameter.annotation), declared);
      if (!value)
        value = compileTimeValue(function, position, tensorCount);
      // In a @T.prim_func, `scale: float` with no value is passed at launch.
      if (const Expression* type = parameter.annotation;
          value->is<Missing>() && function.role == Function::Role::PrimFunc && type &&
          type->kind == Expression::Kind::Name && llvm::is_contained({"bool", "float", "int"}, type->text))
        value = declare(parameter.name, context_.string(type->text), declared);
      tensorCount += value->is<Buffer>() || value->is<Missing>();
      scope.bindings[parameter.name] = {*value, nullptr};
    }

    const Value result = interpreter_.runKernelBody(
        function, scope, [&](const Expression& name, const Expression& annotation) {
          if (!std::ranges::count(definition.parameters, name.text, &Parameter::name)) {
            if (annotation.kind == Expression::Kind::Call)
              fail("'{}' is not a parameter of {}; make an output with T.empty", name.text, definition.name);
          } else if (const auto value = declare(name.text, interpreter_.evaluate(annotation), declared)) {
            scope.bindings[name.text] = {*value, nullptr};
          }
        });

    for (const Parameter& parameter : definition.parameters) {
      if (const auto found = declared.find(parameter.name); found != declared.end())
        llvm::append_range(parameters_, found->second);
      else if (scope.bindings[parameter.name].value.is<Missing>() && !result.is<Function>() &&
               !definition.mentionsKernel && !context_.isSurvey)
        failAt(parameter.location,
               "the parameter '{0}' needs an annotation such as T.Tensor(shape, dtype), or a value from -D "
               "{0}=...",
               parameter.name);
    }
    return result;
  }

  Value compileTimeValue(Function& function, std::size_t position, std::size_t tensorCount) {
    const Parameter& parameter = function.definition->parameters[position];
    if (parameter.kind >= Parameter::Kind::Rest)
      return parameter.kind == Parameter::Kind::Rest ? context_.tuple({}) : makeDict(context_);
    context_.usedDefines.insert(parameter.name);
    if (const auto define = context_.defines.find(parameter.name); define != context_.defines.end())
      return define->second;
    const bool isFactory = function.definition->mentionsKernel;
    if (isFactory || !context_.options.arguments.contains(parameter.name))
      if (const std::optional<Value> value = interpreter_.defaultOf(function, position))
        return *value;
    return context_.make(
        Missing{parameter.name, isFactory ? nullptr : argumentFor(parameter.name, tensorCount)});
  }

  /// Nothing, unless the annotation is a tensor type, a dtype, or a tuple of those.
  std::optional<Value> declare(const std::string& name, Value annotation, Declared& declared) {
    const auto isType = [](Value value) { return value.is<TensorType>() || value.is<std::string>(); };
    const auto* types = annotation.as<Sequence>();
    if (types ? !llvm::all_of(types->items, isType) : !isType(annotation))
      return std::nullopt;
    if (context_.within.launch || declared.contains(name))
      fail("the parameter '{}' must be annotated once, before T.Kernel", name);
    std::vector<LaunchParameter>& parameters = declared[name];
    if (!types)
      return declareOne(name, annotation, parameters);
    Values items;
    for (const Value type : types->items)
      items.push_back(declareOne(fmt::format("{}_{}", name, items.size()), type, parameters));
    return context_.tuple(items);
  }

  Value declareOne(const std::string& name, Value annotation, std::vector<LaunchParameter>& parameters) {
    if (const auto* type = annotation.as<TensorType>()) {
      Buffer* tensor = declareTensor(context_, tile::TensorKind::Argument, *type);
      nameBuffer(*tensor, name);
      parameters.push_back({tensor->handle.getDefiningOp(), tensor, context_.here});
      return tensor;
    }
    context_.usedDefines.insert(name);
    const mlir::Type type = toDtype(context_, annotation);
    if (tile::isPacked(type))
      fail("the scalar parameter '{}' cannot have the packed type {}; pass a wider one, and T.cast it", name,
           typeName(type));
    auto scalar = context_.create<tile::ScalarOp>(tile::scalarTypeOf(type), name, type.isUnsignedInteger());
    parameters.push_back({scalar, nullptr, context_.here});
    return Scalar{scalar, type};
  }

  const ArgumentType* argumentFor(const std::string& name, std::size_t position) const {
    const Options& options = context_.options;
    if (const auto named = options.arguments.find(name); named != options.arguments.end())
      return &named->second;
    return position < options.positionalArguments.size() ? &options.positionalArguments[position] : nullptr;
  }

  void markOutputs() {
    const std::int64_t count = std::ssize(parameters_);
    for (const std::int64_t index : outputs_) {
      const bool isInRange = index >= -count && index < count;
      auto tensor =
          isInRange ? llvm::dyn_cast<tile::TensorOp>(parameters_[(index + count) % count].op) : nullptr;
      if (tensor) {
        tensor.setKind(tile::TensorKind::Output);
        returned_.push_back(tensor);
      } else if (!context_.isSurvey) {
        fail("out_idx has {}, which is not the position of a tensor among the {} parameters", index, count);
      }
    }
  }

  /// A survey takes `T.const` sizes from the arguments; the evaluation proper checks the shapes that follow.
  void matchArguments() {
    if (context_.unboundConstants.empty() && context_.inferredConstants.empty())
      return;
    ConstantSizes sizes(context_);
    std::size_t position = 0;
    for (const auto& [op, tensor, location] : parameters_) {
      if (!tensor || llvm::cast<tile::TensorOp>(op).getKind() != tile::TensorKind::Argument)
        continue;
      if (const ArgumentType* argument = argumentFor(tensor->name, position++))
        sizes.match(*tensor, *argument, location);
    }
    sizes.publish();
  }

  void finish(const Statement& definition, Value result) {
    if (context_.program.getBody()->getOps<tile::KernelOp>().empty())
      fail("{} {}", definition.name,
           definition.mentionsKernel && parameters_.empty() ? "does not return its @T.prim_func"
                                                            : "has no 'with T.Kernel(...)' block");
    for (const Value item : result.is<None>() ? Values{} : oneOrSeveral(result)) {
      auto tensor = item.is<Buffer>() ? item.as<Buffer>()->handle.getDefiningOp<tile::TensorOp>() : nullptr;
      if (!tensor || tensor.getKind() == tile::TensorKind::Scratch)
        fail("{} can return only its arguments and what T.empty made, not {}", definition.name,
             describe(item));
      if (outputs_.empty() || !llvm::is_contained(returned_, tensor))
        returned_.push_back(tensor);
    }
    fixPackedSizes(context_);
    finishProgram(context_,
                  llvm::map_to_vector(parameters_, [](const auto& parameter) { return parameter.op; }),
                  returned_);
  }

  Context& context_;
  Interpreter& interpreter_;
  std::vector<LaunchParameter> parameters_;
  std::vector<std::int64_t> outputs_;
  std::vector<tile::TensorOp> returned_;
};

} // namespace

void buildKernel(Context& context, Interpreter& interpreter, const Statement& definition) {
  KernelBuilder(context, interpreter).build(definition);
}

} // namespace tlc::frontend
