// Reads the options, evaluates the kernel, and turns failures into diagnostics.
#include "compiler/frontend/Frontend.h"

#include "compiler/frontend/evaluator/Entry.h"

namespace tlc::frontend {
namespace {

void checkDefinesAreKnown(Context& context, const SourceFile& file) {
  std::vector<std::string> known(context.usedDefines.begin(), context.usedDefines.end());
  llvm::append_range(known, llvm::make_first_range(file.binders));
  for (const auto& [name, value] : context.defines)
    if (!llvm::is_contained(known, name))
      failAt({}, "-D {}: {} has no parameter, size or constant of that name{}", name,
             context.program.getName().str(), suggest(name, known));
}

void warnOfSkippedErrors(Context& context, const SourceFile& file) {
  for (const Statement* statement : file.tree.statements)
    if (statement->kind == Statement::Kind::Invalid) {
      context.here = *statement->failure.location;
      context.warn(statement->failure.message + "; the kernel does not reach this, so it is skipped");
    }
}

void reportOtherWords(Context& context, Interpreter& interpreter, const UnknownWord& first) {
  try {
    context.recover();
    for (const Failure& failure : interpreter.findUnknownWords(first))
      context.report(failure);
  } catch (const LimitExceeded&) { // NOLINT(bugprone-empty-catch): the first word has been reported.
  }
}

bool evaluate(Context& context, SourceFiles& files) {
  std::optional<Interpreter> opened;
  try {
    Interpreter& interpreter = opened.emplace(context, files);
    const Statement& kernel = chooseKernel(context, interpreter);
    readDefines(context, interpreter, files, kernel);
    buildKernel(context, interpreter, kernel);
    if (!context.isSurvey) {
      checkDefinesAreKnown(context, files.main());
      warnOfSkippedErrors(context, files.main());
    }
    return true;
  } catch (const UnknownWord& first) {
    context.report(first);
    reportOtherWords(context, *opened, first);
    return false;
  } catch (const Failure& failure) {
    context.report(failure);
    return false;
  }
}

} // namespace

mlir::OwningOpRef<mlir::ModuleOp> buildProgram(llvm::SourceMgr& sources, const Options& options,
                                               mlir::MLIRContext& context) {
  context.loadDialect<tile::TileDialect>();
  SourceFiles files(sources);

  // `T.const` sizes are used before the annotations that give them values. Each survey learns some more.
  std::map<std::string, std::int64_t> constants;
  for (bool mayLearn = !options.arguments.empty() || !options.positionalArguments.empty(); mayLearn;) {
    Context survey(context, sources, options);
    survey.isSurvey = true;
    survey.inferredConstants = constants;
    if (!evaluate(survey, files))
      return nullptr;
    mayLearn = survey.inferredConstants.size() > constants.size();
    constants = survey.inferredConstants;
  }

  Context evaluation(context, sources, options);
  evaluation.inferredConstants = std::move(constants);
  return evaluate(evaluation, files) ? std::move(evaluation.module) : nullptr;
}

} // namespace tlc::frontend
