// Drives the front end, the pipeline and the printer, and collects what they report.
#include "compiler/Compiler.h"

#include "compiler/DescribeLayouts.h"
#include "compiler/DescribeTiming.h"
#include "compiler/LargeStack.h"
#include "compiler/SourceLines.h"
#include "compiler/check/SelfCheck.h"
#include "compiler/emit/Emit.h"
#include "compiler/frontend/Frontend.h"
#include "compiler/frontend/ir/Types.h"
#include "passes/Pipeline.h"
#include "passes/gradient/Differentiate.h"

#include "mlir/IR/Verifier.h"

#include <fmt/core.h>

#include <cstdlib>
#include <set>

namespace tlc::compiler {
namespace {

using Module = mlir::OwningOpRef<mlir::ModuleOp>;

tile::ProgramOp programOf(const Module& module) { return *module.get().getOps<tile::ProgramOp>().begin(); }

frontend::Options frontendOptions(const CompileOptions& options) {
  frontend::Options result{.kernel = options.kernel,
                           .defines = options.defines,
                           .multiprocessors = options.multiprocessors,
                           .target = options.target,
                           .keepsGradientRules = options.gradient.has_value()};
  for (const auto& [name, type] : options.arguments)
    result.arguments[name] = {type.shape, type.dtype};
  for (const TensorType& type : options.positionalArguments)
    result.positionalArguments.push_back({type.shape, type.dtype});
  for (const auto& [name, module] : options.modules)
    result.modules[name] = {module.text, module.fileName};
  return result;
}

PipelineOptions pipelineOptions(const CompileOptions& options) {
  std::uint64_t scheduleSeed = 0;
  llvm::StringRef(std::getenv("TLC_SCHEDULE_SEED")).getAsInteger(10, scheduleSeed);
  return {.target = options.target,
          .preferredFamily = options.preferredFamily,
          .fastMath = options.fastMath,
          .verifyEachPass = llvm::StringRef(std::getenv("TLC_VERIFY")) == "1",
          .scheduleSeed = scheduleSeed,
          .afterPass = options.afterPass,
          .onIr = options.onIr};
}

bool isError(const mlir::Diagnostic& diagnostic) {
  return diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error;
}

/// A diagnostic may refer to strings that are gone once its handler has returned.
mlir::Diagnostic owningCopy(const mlir::Diagnostic& diagnostic) {
  mlir::Diagnostic copy(diagnostic.getLocation(), diagnostic.getSeverity());
  copy << llvm::Twine(diagnostic.str());
  for (const mlir::Diagnostic& note : diagnostic.getNotes())
    copy.attachNote(note.getLocation()) << llvm::Twine(note.str());
  return copy;
}

/// Adds what the passes found to be read and written. The rest of `lowered` is not what the caller sees:
/// there, a packed tensor has become one of bytes.
Signature withAccesses(Signature signature, const Signature& lowered) {
  for (auto [parameter, accessed] : llvm::zip(signature.parameters, lowered.parameters)) {
    parameter.read |= accessed.read;
    parameter.written |= accessed.written;
  }
  // Tracing adds a parameter at the end.
  llvm::append_range(signature.parameters, llvm::drop_begin(lowered.parameters, signature.parameters.size()));
  return signature;
}

/// For a caller that takes no warnings, as the ops do not. Each is printed once.
void printWarning(const Diagnostic& warning) {
  static std::set<std::string> printed;
  static std::mutex mutex;
  if (const std::scoped_lock lock(mutex); printed.insert(warning.message).second)
    fmt::print(stderr, "tlc: warning: {}\n", warning.message);
}

using Names = std::vector<std::string>;

class MlirCompiler final : public runtime::VariantSource {
public:
  MlirCompiler(const std::string& source, const CompileOptions& options, const std::string& fileName,
               const std::optional<Names>& probeWithout = {})
      : fileName_(fileName), options_(pipelineOptions(options)), onWarning_(options.onWarning),
        isProbe_(probeWithout) {
    options_.withoutInstructions = probeWithout.value_or(Names());
    sources_.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(source, fileName), {});
    context_.printOpOnDiagnostic(false);
    loadDialects(context_);
    inputDiagnostics_ = run([&] { return buildInput(options); });
    options_.fastMath |= programOf(input_).getFastMath();

    // Only the passes know what is read and written, and the guard against overlap depends on it.
    signature_ = variant(runtime::VariantKey::fastest(signature_))->manifest.signature;
  }

  const Signature& signature() const override { return signature_; }
  const std::string& target() const override { return options_.target; }
  std::string lineText(const std::string& file, int line) const override {
    return lines_.text(file, line).str();
  }

  std::shared_ptr<const CompiledVariant> variant(const runtime::VariantKey& key) override {
    return variants_.get(key, [&] {
      const auto compiled = compileVariant(key.assumptions(signature_), options_.withoutInstructions);
      for (const Diagnostic& diagnostic : compiled->diagnostics)
        if (onWarning_ && diagnostic.severity == Diagnostic::Severity::Warning)
          onWarning_(diagnostic);
      return compiled;
    });
  }

  // This repeats, since the instructions that replace one that fails its self-check may fail theirs.
  std::shared_ptr<const CompiledVariant> variantOn(const std::shared_ptr<runtime::Device>& device,
                                                   Stream stream, const runtime::VariantKey& key) override {
    std::shared_ptr<const CompiledVariant> chosen = variant(key);
    while (const std::optional<std::string> failed =
               isProbe_ ? std::nullopt : findFailing(*chosen, device, stream)) {
      Names without = chosen->withoutInstructions;
      without.push_back(*failed);
      chosen = fallbacks_.get({key, without},
                              [&] { return compileVariant(key.assumptions(signature_), without); });
    }
    return chosen;
  }

  bool offers(const runtime::VariantKey& key) override {
    try {
      compileVariant(key.assumptions(signature_), options_.withoutInstructions);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  runtime::Variants compiled() override { return variants_.values(); }

  std::string printIr(const Assumptions& assumptions, Stage stage) override {
    std::string text;
    runUpTo(stage, assumptions, [&](tile::ProgramOp program) {
      llvm::raw_string_ostream stream(text);
      program->getParentOp()->print(stream);
      return mlir::success();
    });
    return text;
  }

  std::vector<FragmentLayout> describeLayouts(const Assumptions& assumptions) override {
    std::vector<FragmentLayout> layouts;
    runUpTo(Stage::Tile, assumptions, [&](tile::ProgramOp program) {
      layouts = compiler::describeLayouts(program, lines_);
      return mlir::success();
    });
    return layouts;
  }

  std::vector<LoopSchedule> describeSchedules(const Assumptions& assumptions) override {
    std::vector<LoopSchedule> schedules;
    runUpTo(Stage::Tile, assumptions, [&](tile::ProgramOp program) {
      schedules = compiler::describeSchedules(program, lines_);
      return mlir::success();
    });
    return schedules;
  }

  std::shared_ptr<const CompiledVariant> withStamps(const CompiledVariant& variant,
                                                    const TraceOptions& options) override {
    return stamped_.get({&variant, options}, [&] {
      return compileVariant(variant.manifest.assumptions, variant.withoutInstructions, options);
    });
  }

private:
  /// The first of the variant's instructions that the device must do without, of which it warns.
  std::optional<std::string> findFailing(const CompiledVariant& compiled,
                                         const std::shared_ptr<runtime::Device>& device,
                                         Stream stream) const {
    const Target& table = *findTarget(target());
    for (const std::string& name : compiled.instructions)
      if (const std::string obstacle =
              obstacleToInstruction(device, stream, table, *table.findInstruction(name));
          !obstacle.empty()) {
        (onWarning_ ? onWarning_
                    : printWarning)({.severity = Diagnostic::Severity::Warning,
                                     .message = fmt::format("{} does without {}, and is slower: {}",
                                                            device->description(), name, obstacle)});
        return name;
      }
    return std::nullopt;
  }

  /// Gives the warnings and remarks of one use of the context, or throws its errors.
  std::vector<Diagnostic> run(llvm::function_ref<mlir::LogicalResult()> work) {
    const std::scoped_lock lock(contextMutex_);
    return runOnLargeStack([&] {
      std::vector<mlir::Diagnostic> errors;
      std::vector<mlir::Diagnostic> others;
      const mlir::ScopedDiagnosticHandler handler(&context_, [&](mlir::Diagnostic& diagnostic) {
        (isError(diagnostic) ? errors : others).push_back(owningCopy(diagnostic));
      });
      const mlir::LogicalResult result = work();
      if (!errors.empty())
        throw Error(lines_.convert(errors));
      if (mlir::failed(result))
        throw Error("internal error: compiling " + fileName_ + " failed without a message");
      return lines_.convert(others);
    });
  }

  mlir::LogicalResult buildInput(const CompileOptions& options) {
    input_ = frontend::buildProgram(sources_, frontendOptions(options), context_);
    lines_ = SourceLines(sources_);
    if (!input_ ||
        (options.gradient && mlir::failed(differentiate(programOf(input_), *options.gradient,
                                                        {*findTarget(options_.target), options_}))) ||
        (options_.verifyEachPass && mlir::failed(mlir::verify(*input_))) ||
        mlir::failed(addScratchTensors(*input_, options_)))
      return mlir::failure();
    mlir::FailureOr<Signature> signature = emit::describeSignature(programOf(input_));
    if (mlir::failed(signature))
      return mlir::failure();
    signature_ = std::move(*signature);
    signature_.checks =
        emit::describeChecks(programOf(input_), [&](mlir::Location at) { return lines_.locate(at); });
    return mlir::success();
  }

  /// Hands `use` a copy of the program at that stage.
  std::vector<Diagnostic> runUpTo(Stage stage, const Assumptions& assumptions,
                                  llvm::function_ref<mlir::LogicalResult(tile::ProgramOp)> use) {
    return runUpTo(stage, assumptions, use, options_);
  }

  std::vector<Diagnostic> runUpTo(Stage stage, const Assumptions& assumptions,
                                  llvm::function_ref<mlir::LogicalResult(tile::ProgramOp)> use,
                                  PipelineOptions options) {
    options.assumptions = assumptions;
    options.stop = stage == Stage::Tile ? PipelineOptions::Stop::Scheduled : PipelineOptions::Stop::Lowered;
    return run([&] {
      const Module module(input_->clone());
      if (stage != Stage::Input && mlir::failed(runPipeline(*module, options)))
        return mlir::failure();
      return use(programOf(module));
    });
  }

  std::shared_ptr<const CompiledVariant> compileVariant(const Assumptions& assumptions,
                                                        const Names& withoutInstructions,
                                                        std::optional<TraceOptions> trace = {}) {
    auto compiled = std::make_shared<CompiledVariant>();
    PipelineOptions options = options_;
    options.trace = trace;
    options.withoutInstructions = compiled->withoutInstructions = withoutInstructions;
    options.onInstruction = [&](const std::string& name) {
      if (!llvm::is_contained(compiled->instructions, name))
        compiled->instructions.push_back(name);
    };
    const std::vector<Diagnostic> diagnostics = runUpTo(
        Stage::Simt, assumptions,
        [&](tile::ProgramOp program) {
          mlir::FailureOr<std::string> source = emit::printSource(program);
          mlir::FailureOr<Signature> signature = emit::describeSignature(program);
          mlir::FailureOr<std::vector<Launch>> launches = emit::describeLaunches(program);
          if (mlir::failed(source) || mlir::failed(signature) || mlir::failed(launches))
            return mlir::failure();
          compiled->source = std::move(*source);
          compiled->manifest = {options_.target,   fileName_,
                                options_.fastMath, withAccesses(signature_, *signature),
                                assumptions,       std::move(*launches)};
          if (trace)
            compiled->stamps = describeStamps(program, *trace, compiled->manifest.launches, lines_);
          return mlir::success();
        },
        std::move(options));
    compiled->diagnostics = inputDiagnostics_;
    llvm::append_range(compiled->diagnostics, diagnostics);
    return compiled;
  }

  std::string fileName_;
  PipelineOptions options_;
  std::function<void(const Diagnostic&)> onWarning_;
  bool isProbe_;
  llvm::SourceMgr sources_;
  SourceLines lines_;
  std::mutex contextMutex_;
  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  Module input_;
  std::vector<Diagnostic> inputDiagnostics_;
  Signature signature_; ///< Of the input, whose shapes no assumption has simplified.
  runtime::Memo<runtime::VariantKey, std::shared_ptr<const CompiledVariant>> variants_;
  runtime::Memo<std::pair<runtime::VariantKey, Names>, std::shared_ptr<const CompiledVariant>> fallbacks_;
  runtime::Memo<std::pair<const CompiledVariant*, TraceOptions>, std::shared_ptr<const CompiledVariant>>
      stamped_;
};

} // namespace

std::shared_ptr<runtime::VariantSource>
createCompiler(const std::string& source, const CompileOptions& options, const std::string& fileName) {
  return std::make_shared<MlirCompiler>(source, options, fileName);
}

std::shared_ptr<runtime::VariantSource>
createUncheckedCompiler(const std::string& source, const CompileOptions& options, const std::string& fileName,
                        std::vector<std::string> withoutInstructions) {
  return std::make_shared<MlirCompiler>(source, options, fileName, std::move(withoutInstructions));
}

std::optional<std::string_view> findDtypeName(std::string_view spelling) {
  return frontend::findDtypeName(spelling);
}

} // namespace tlc::compiler
