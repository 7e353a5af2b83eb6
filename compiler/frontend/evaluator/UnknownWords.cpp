// Someone who ports a file wants to know all that tlc lacks, not one word for each attempt.
#include "compiler/frontend/evaluator/Interpreter.h"
#include "compiler/frontend/library/Library.h"

namespace tlc::frontend {

std::vector<Failure> Interpreter::findUnknownWords(const UnknownWord& first) {
  std::vector<Failure> unknown;
  std::set<std::string> seen{first.message};
  for (Module* module : llvm::to_vector(llvm::make_second_range(modules_))) {
    if (!module->file || module->file->path.empty())
      continue;
    const SourceFile& file = *module->file;
    const auto namesModule = [&](const std::string& name) {
      const auto binders = file.binders.find(name);
      return binders != file.binders.end() &&
             (name == "T" || file.tree.statements[binders->second.back()]->kind == Statement::Kind::Import);
    };
    for (const Expression& use : file.tree.expressionNodes) {
      if (use.kind != Expression::Kind::Attribute || use.operands[0]->kind != Expression::Kind::Name ||
          !namesModule(use.operands[0]->text))
        continue;
      std::optional<Value> space;
      context_.attempt<Failure>([&] { space = findGlobal(*module, use.operands[0]->text); });
      if (!space || !space->is<Namespace>())
        continue;
      const auto failure = context_.attempt<UnknownWord>([&] { getAttribute(context_, *space, use.text); });
      if (failure && seen.insert(failure->message).second)
        unknown.push_back({failure->message, use.location});
    }
  }
  return unknown;
}

} // namespace tlc::frontend
