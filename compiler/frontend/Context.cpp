// Keeps an evaluation within its limits, and reports on it.
#include "compiler/frontend/Context.h"

#include "tlc/Error.h"

namespace tlc::frontend {
namespace {

/// What things cost in time and memory, beside an expression.
constexpr std::int64_t kStepsPerObject = 4;
constexpr std::int64_t kStepsPerDiagnostic = 100;
constexpr std::int64_t kStepsPerFailure = 1000;
constexpr std::int64_t kBytesPerStep = 16;

} // namespace

void exceedLimit(std::string_view limit, std::int64_t amount, std::string_view unit) {
  throw LimitExceeded{{fmt::format("this exceeds the {} limit of {} {}", limit, amount, unit), std::nullopt}};
}

Context::Context(mlir::MLIRContext& mlir, llvm::SourceMgr& sources, const Options& options)
    : sources(sources), options(options), builder(&mlir),
      module(mlir::ModuleOp::create(builder.getUnknownLoc())) {
  builder.setInsertionPointToEnd(module->getBody());
  mlir::OperationState state(location(), tile::ProgramOp::getOperationName());
  state.addRegion()->emplaceBlock();
  program = llvm::cast<tile::ProgramOp>(builder.create(state));
  builder.setInsertionPointToEnd(program.getBody());
}

Value Context::string(std::string text) {
  checkListSize(text.size());
  spend(kStepsPerObject + static_cast<std::int64_t>(text.size()) / kBytesPerStep);
  return make(std::move(text));
}

Value Context::sequence(Sequence::Kind kind, Values items) {
  checkListSize(items.size());
  spend(kStepsPerObject + static_cast<std::int64_t>(items.size()));
  return make(Sequence{kind, std::move(items), within.block});
}

void Context::spend(std::int64_t steps) {
  steps_ += steps;
  if (steps_ > limits::kEvaluationSteps)
    exceedLimit("evaluation steps", limits::kEvaluationSteps, "steps");
}

void Context::countOperations(Integer count) {
  if (operations_ + count > limits::kUnrolledSize)
    exceedLimit("unrolled size", limits::kUnrolledSize, "operations");
  operations_ += static_cast<std::int64_t>(count);
}

void Context::checkListSize(Integer size) {
  if (size > limits::kListSize)
    exceedLimit("list size", limits::kListSize, "items");
}

mlir::Location Context::locate(Location place) {
  if (place.file == 0)
    return builder.getUnknownLoc();
  const mlir::Location position = mlir::FileLineColLoc::get(
      builder.getContext(), sources.getMemoryBuffer(place.file)->getBufferIdentifier(), place.line,
      place.column);
  return callers.empty() ? position : mlir::CallSiteLoc::get(position, callers.back());
}

void Context::notify(mlir::DiagnosticSeverity severity, const std::string& message) {
  if (isSurvey || !notified_.emplace(here.file, here.line, here.column, message).second)
    return;
  spend(kStepsPerDiagnostic);
  builder.getContext()->getDiagEngine().emit(location(), severity) << message;
}

void Context::report(const Failure& failure) {
  mlir::InFlightDiagnostic error =
      mlir::emitError(rejected_.value_or(locate(failure.location.value_or(here))), failure.message);
  if (needsArguments)
    error.attachNote(builder.getUnknownLoc()) << kNeedsArguments;
}

void Context::reject(mlir::Operation* op, const std::string& message) {
  rejected_ = op->getLoc();
  fail("{}", message);
}

void Context::recover() {
  callers.clear();
  needsArguments = false;
  spend(kStepsPerFailure);
}

void Context::enter(mlir::Block* block) {
  int depth = 0;
  for (mlir::Operation* op = block->getParentOp(); op; op = op->getParentOp())
    if (++depth > limits::kNesting)
      exceedLimit("nesting", limits::kNesting, "levels");
  builder.setInsertionPointToStart(block);
}

void Context::leaveKernel() {
  if (within.kernel)
    builder.setInsertionPoint(within.kernel);
}

void Context::discard(mlir::Operation* draft) {
  draft->dropAllReferences();
  draft->remove();
  make(mlir::OwningOpRef<mlir::Operation*>(draft));
}

void Context::requireKernel(std::string_view construct) const {
  if (!within.launch)
    fail("{} must stand inside 'with T.Kernel(...)'", construct);
}

} // namespace tlc::frontend
