// The decorators that mark kernels, and the calls that only steer TileLang's passes.
#include "compiler/frontend/evaluator/Scope.h"
#include "compiler/frontend/ir/Regions.h"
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

Values oneOrSeveral(Value value) {
  return value.is<Sequence>() ? value.as<Sequence>()->items : value.is<None>() ? Values{} : Values{value};
}

Value jit(Call& call) {
  Context& context = call.context;
  Function& function = decorated(call);
  function.role = std::max(function.role, Function::Role::Jit);
  function.fastMath |= call.flag("fast_math");
  for (const Value index : oneOrSeveral(call["out_idx"]))
    function.outputs.push_back(toConstant(context, index, call.describeArgument("out_idx")));

  for (const Value key : call.has("pass_configs") ? itemsOf(context, call["pass_configs"]) : Values{}) {
    const std::string name = key.is<Namespace>() ? key.as<Namespace>()->path : toText(context, key);
    if (llvm::StringRef(name).ends_with_insensitive("enable_fast_math"))
      function.fastMath |= constantOf(getItem(context, call["pass_configs"], key)).value_or(0) != 0;
    else
      remarkIgnored(context, fmt::format("'{}' in pass_configs", name.substr(name.rfind('.') + 1)));
  }
  for (const Value flag : oneOrSeveral(call["compile_flags"])) {
    const std::string text = toText(context, flag);
    if (llvm::StringRef(text).contains("-use_fast_math"))
      function.fastMath = true;
    else
      remarkIgnored(context, fmt::format("'{}' in compile_flags", text));
  }
  return &function;
}

/// Layouts are often made by code that is not in the language, so only the keys are looked at.
Value annotateLayout(Call& call) {
  Values buffers;
  if (const Expression* dict = call.source("layout_map"); dict && dict->kind == Expression::Kind::Dict) {
    for (const Expression* entry : dict->operands)
      if (entry->kind == Expression::Kind::Pair)
        buffers.push_back(call.evaluator.evaluate(*entry->operands[0]));
  } else {
    buffers = itemsOf(call.context, call["layout_map"]);
  }
  for (const Value buffer : buffers)
    if (spaceOf(*toRegion(buffer, "a key of T.annotate_layout").buffer) == tile::Space::Global)
      fail("T.annotate_layout would change the meaning of {}; declare it as a T.StridedTensor",
           describe(buffer));
  remarkIgnored(call.context, call.name());
  return {};
}

} // namespace

void addDecorators(Library& library) {
  library.add("tlc.", "jit",
              "function out_idx? * fast_math? pass_configs? compile_flags? target?@ prefer?@ ~target_host "
              "~execution_backend ~verbose ~debug_root_path",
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
  library.add("", "functools.cache functools.lru_cache", "function ~",
              [](Call& call) { return call["function"]; });

  library.addWord("annotate_layout", "layout_map@", annotateLayout);
}

} // namespace tlc::frontend
