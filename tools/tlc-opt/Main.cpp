// tlc-opt: runs any of the passes on IR, as in `tlc-opt --target=sm_80 --dispatch-gemms kernel.mlir`.
#include "compiler/emit/Emit.h"
#include "dialects/simt/Simt.h"
#include "passes/Passes.h"
#include "passes/gradient/Differentiate.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/CommandLine.h"

using namespace mlir;

namespace {

using Action = std::function<LogicalResult(ModuleOp, const tlc::PassContext&)>;

struct Flags {
  llvm::cl::opt<std::string> target{"target", llvm::cl::desc("The GPU to compile for"),
                                    llvm::cl::init("sm_90a")};
  llvm::cl::opt<std::string> prefer{"prefer",
                                    llvm::cl::desc("The only family of matrix instructions to use")};
  llvm::cl::opt<bool> trace{"trace", llvm::cl::desc("Make the kernels record clock stamps")};
};

class NamedPass : public PassWrapper<NamedPass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(NamedPass)

  NamedPass(StringRef name, Action action, const Flags& flags)
      : name_(name), action_(std::move(action)), flags_(flags) {}

  StringRef getArgument() const override { return name_; }

  void runOnOperation() override {
    const tlc::Target* target = tlc::findTarget(flags_.target);
    const tlc::PipelineOptions options{.target = flags_.target,
                                       .preferredFamily = flags_.prefer,
                                       .verifyEachPass = true,
                                       .trace =
                                           flags_.trace ? std::optional(tlc::TraceOptions()) : std::nullopt};
    if (!target)
      emitError(getOperation().getLoc()) << "unknown target " << flags_.target;
    if (!target || failed(action_(getOperation(), {*target, options})))
      signalPassFailure();
  }

  void getDependentDialects(DialectRegistry& registry) const override {
    registry.insert<tlc::tile::TileDialect, tlc::simt::SimtDialect>();
  }

private:
  StringRef name_;
  Action action_;
  const Flags& flags_;
};

Action onPrograms(const std::function<tlc::ProgramPass>& pass) {
  return [=](ModuleOp module, const tlc::PassContext& context) {
    return success(llvm::all_of(module.getOps<tlc::tile::ProgramOp>(), [&](tlc::tile::ProgramOp program) {
      return succeeded(pass(program, context));
    }));
  };
}

LogicalResult printSource(tlc::tile::ProgramOp program, const tlc::PassContext& /*context*/) {
  const FailureOr<std::string> source = tlc::emit::printSource(program);
  llvm::outs() << source.value_or("");
  return source;
}

} // namespace

int main(int argc, char** argv) {
  const Flags flags;
  auto offer = [&](StringRef name, const Action& action) {
    registerPass([=, &flags] { return std::make_unique<NamedPass>(name, action, flags); });
  };
  for (const tlc::Pass& pass : tlc::allPasses())
    offer(pass.name, onPrograms(std::bind_front(&tlc::Pass::run, pass)));
  offer("differentiate", onPrograms([](tlc::tile::ProgramOp program, const tlc::PassContext& context) {
          return tlc::differentiate(program, {}, context);
        }));
  offer("print-source", onPrograms(printSource));
  offer("pipeline", [](ModuleOp module, const tlc::PassContext& context) {
    return tlc::runPipeline(module, context.options);
  });

  DialectRegistry registry;
  registry.insert<tlc::tile::TileDialect, tlc::simt::SimtDialect, arith::ArithDialect, math::MathDialect,
                  scf::SCFDialect>();
  return asMainReturnCode(MlirOptMain(argc, argv, "Runs tlc's passes\n", registry));
}
