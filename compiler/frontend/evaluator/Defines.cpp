// Reads the values of -D: literals, dtypes, members of modules, lambdas, and objects.
#include "compiler/frontend/evaluator/Entry.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/syntax/Parser.h"

namespace tlc::frontend {
namespace {

using Kind = Expression::Kind;

/// Whether the expression is made of literals, dtypes and what `isLeaf` accepts.
bool isMadeOf(const Expression& expression, llvm::function_ref<bool(const Expression&)> isLeaf) {
  const std::string name = dottedName(expression);
  if (name == "inf" || name == "nan" || findDtypeName(name.starts_with("T.") ? name.substr(2) : name))
    return true;
  if (!llvm::is_contained({Kind::None, Kind::Bool, Kind::Int, Kind::Float, Kind::String, Kind::Unary,
                           Kind::Tuple, Kind::List, Kind::Dict, Kind::Pair},
                          expression.kind))
    return isLeaf(expression);
  return llvm::all_of(expression.operands, [&](const Expression* part) { return isMadeOf(*part, isLeaf); });
}

bool isLiteral(const Expression& expression) {
  return isMadeOf(expression, [](const Expression&) { return false; });
}

class DefineReader {
public:
  DefineReader(Context& context, Interpreter& interpreter, SourceFiles& files)
      : context_(context), interpreter_(interpreter), files_(files), main_(interpreter.mainModule()) {}

  void read(const Statement& kernel) {
    // Code comes last, since what it refers to may depend on a constant that a literal replaces.
    for (const bool wantsLiteral : {true, false})
      for (const auto& [name, text] : context_.options.defines) {
        const Expression& expression = parse(name, text);
        if (isLiteral(expression) != wantsLiteral)
          continue;
        const Value value = context_.defines[name] =
            wantsLiteral ? evaluateLiteral(name, text, expression) : evaluateCode(name, text);
        if (name != kernel.name && !std::ranges::count(kernel.parameters, name, &Parameter::name))
          interpreter_.overrides.emplace(name, value);
      }
  }

private:
  const Expression& parse(const std::string& name, const std::string& text) {
    if (text.empty())
      refuse(name, text);
    try {
      return *Parser::parseFragment(text, {}, tree_);
    } catch (const Failure& failure) {
      failAt({}, "-D {}={:.80}: {}", name, text, failure.message);
    }
  }

  /// A scope in which the numbers and dtypes that the expression names need no `T.`.
  Scope& scopeFor(const Expression& expression) {
    Scope& scope = *context_.make(Scope{.module = &main_, .isCompileTime = true});
    scope.bindings["T"] = {context_.make(Namespace{"tlc.language"})};
    bindNames(expression, scope, false);
    return scope;
  }

  void bindNames(const Expression& expression, Scope& scope, bool isInLambda) {
    const std::string& name = expression.text;
    if (expression.kind == Kind::Name && !isInLambda) {
      if (name == "inf" || name == "nan")
        scope.bindings[name] = {name == "inf" ? std::numeric_limits<double>::infinity()
                                              : std::numeric_limits<double>::quiet_NaN()};
      else if (const auto dtype = findDtypeName(name))
        scope.bindings[name] = {context_.string(std::string(*dtype))};
    }
    if (expression.kind == Kind::Attribute && expression.operands[0]->kind == Kind::Name)
      if (const std::optional<Value> module = moduleNamed(expression.operands[0]->text))
        scope.bindings.try_emplace(expression.operands[0]->text, *module);
    const bool isLambda = expression.kind == Kind::Lambda;
    for (const Expression* part :
         isLambda ? expression.function->body.front()->operands : expression.operands)
      if (part)
        bindNames(*part, scope, isInLambda || isLambda);
  }

  /// What `import name` would give, unless the kernel's file has its own use for the name.
  std::optional<Value> moduleNamed(const std::string& name) {
    if (main_.file->binders.contains(name))
      return std::nullopt;
    const Value module = interpreter_.importModule(name, main_);
    return module.is<Module>() || name == "math" || name == "tlc" ? std::optional(module) : std::nullopt;
  }

  Value evaluateLiteral(const std::string& name, const std::string& text, const Expression& expression) {
    try {
      return interpreter_.evaluateIn(scopeFor(expression), expression);
    } catch (const Failure& failure) {
      failAt({}, "-D {}={:.80}: {}", name, text, failure.message);
    }
  }

  /// The text becomes a file, so that errors in a lambda can point into it.
  Value evaluateCode(const std::string& name, const std::string& text) {
    const SourceFile& file = files_.load("-D " + name, fmt::format("({}\n)", text), "<-D " + name + ">");
    const Suite& statements = file.tree.statements;
    if (statements.size() != 1 || statements[0]->kind != Statement::Kind::Expression)
      refuse(name, text);
    const Expression& expression = *statements[0]->operands[0];
    // A bare name is refused even if it has a meaning: most likely the shell took a string's quotes.
    if (!isCode(expression))
      refuse(name, text);
    return interpreter_.evaluateIn(scopeFor(expression), expression);
  }

  /// A call, such as `Tiling(width=64)`, makes an object with one of the file's classes or functions.
  bool isCode(const Expression& expression) {
    return isMadeOf(expression, [&](const Expression& leaf) {
      if (leaf.kind != Kind::Call)
        return leaf.kind == Kind::Lambda || isMember(leaf);
      return (isMember(*leaf.operands[0]) || main_.file->binders.contains(dottedName(*leaf.operands[0]))) &&
             llvm::all_of(llvm::drop_begin(leaf.operands), [&](const Expression* argument) {
               return isCode(argument->kind == Kind::Keyword ? *argument->operands[0] : *argument);
             });
    });
  }

  bool isMember(const Expression& expression) {
    const std::string path = dottedName(expression);
    const std::string root = path.substr(0, path.find('.'));
    return root != path && (root == "T" || main_.file->binders.contains(root) || moduleNamed(root));
  }

  [[noreturn]] void refuse(const std::string& name, const std::string& text) const {
    std::string advice = suggest(text, dtypeSpellings());
    if (main_.file->binders.contains(text))
      advice = fmt::format("; a string needs quotes, and the file's own '{0}' is spelt __main__.{0}", text);
    else if (advice.empty() && text.find('.') != std::string::npos)
      advice = "; a string needs quotes, and a function is a lambda, or MODULE.NAME for a file beside the "
               "kernel's";
    failAt({}, "-D {}={:.80}: the value is neither a Python literal nor a dtype{}", name, text,
           advice.empty() ? "; a string needs quotes" : advice);
  }

  Context& context_;
  Interpreter& interpreter_;
  SourceFiles& files_;
  Module& main_;
  SyntaxTree& tree_ = *context_.make(SyntaxTree{});
};

} // namespace

void readDefines(Context& context, Interpreter& interpreter, SourceFiles& files, const Statement& kernel) {
  DefineReader(context, interpreter, files).read(kernel);
}

} // namespace tlc::frontend
