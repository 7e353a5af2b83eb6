// The decorators that mark kernels.
#include "compiler/frontend/evaluator/Scope.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/library/Library.h"
#include "compiler/frontend/tilelang/TileLang.h"
#include "compiler/frontend/values/Containers.h"
#include "compiler/frontend/values/Text.h"

namespace tlc::frontend {
namespace {

/// A decorator is called with the function first, and then its own arguments.
Function& decorated(Call& call) {
  auto* function = call["function"].as<Function>();
  if (!function)
    fail("{} decorates a function, not {}", call.name(), describe(call["function"]));
  return *function;
}

using tilelang::remarkIgnored;

Values noneOrMore(Value value) { return value.is<None>() ? Values{} : oneOrSeveral(value); }

/// `tlc.jit` marks a function. Called with only its options, it gives a decorator that does.
Value jit(Call& call) {
  Context& context = call.context;
  std::vector<std::int64_t> outputs;
  for (const Value index : noneOrMore(call["out_idx"]))
    outputs.push_back(toConstant(context, index, call.describeArgument("out_idx")));
  const bool fastMath =
      asksForFastMath(context, call["pass_configs"], call["compile_flags"]) || call.flag("fast_math");
  const auto mark = [outputs, fastMath](Call& marking) -> Value {
    Function& function = decorated(marking);
    function.role = std::max(function.role, Function::Role::Jit);
    function.fastMath |= fastMath;
    llvm::append_range(function.outputs, outputs);
    return &function;
  };
  if (call.has("function"))
    return mark(call);
  const Builtin* decorator = context.make(Builtin("tlc.jit", "function", mark));
  return decorator;
}

} // namespace

bool asksForFastMath(Context& context, Value passConfigs, Value compileFlags) {
  bool asks = false;
  for (const Value key : !passConfigs.is<None>() ? itemsOf(context, passConfigs) : Values{}) {
    const std::string name = key.is<Namespace>() ? key.as<Namespace>()->path : toText(context, key);
    if (llvm::StringRef(name).ends_with_insensitive("enable_fast_math"))
      asks |= constantOf(getItem(context, passConfigs, key)).value_or(0) != 0;
    else
      remarkIgnored(context, fmt::format("'{}' in pass_configs", name.substr(name.rfind('.') + 1)));
  }
  for (const Value flag : noneOrMore(compileFlags)) {
    const std::string text = toText(context, flag);
    if (llvm::StringRef(text).contains("-use_fast_math"))
      asks = true;
    else
      remarkIgnored(context, fmt::format("'{}' in compile_flags", text));
  }
  return asks;
}

void addDecorators(Library& library) {
  library.add("tlc.", "jit",
              "function? out_idx? * fast_math? pass_configs? compile_flags? target?@ prefer?@ "
              "differentiable?@ ~target_host ~execution_backend ~verbose ~debug_root_path",
              jit);
  library.addWord("prim_func", "function", [](Call& call) {
    decorated(call).role = Function::Role::PrimFunc;
    return call["function"];
  });
  library.addWord("macro", "function", [](Call& call) {
    decorated(call).role = Function::Role::Macro;
    return call["function"];
  });
  library.add("tlc.", "autotune autotuner.autotune", "function ~", [](Call& call) {
    call.context.remark("@autotune is ignored here: parameters come from their defaults and from -D");
    return call["function"];
  });
  library.add("",
              "functools.cache functools.lru_cache functools.wraps abc.abstractmethod enum.unique "
              "typing.final typing.override",
              "function ~", [](Call& call) { return call["function"]; });
}

} // namespace tlc::frontend
