// Instructions that have never run on hardware check themselves. The GPU is played by a simulator in which a
// test may break some.
#include "runtime/launch/Executable.h"
#include "tests/runtime/Folder.h"

#include "llvm/ADT/STLExtras.h"

#include <gmock/gmock.h>

#include <chrono>

namespace {

std::time_t secondsAhead = 0;

} // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): it replaces the C library's
extern "C" std::time_t time(std::time_t* /*unused*/) noexcept {
  return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()) + secondsAhead;
}

namespace tlc::test {
namespace {

using testing::ElementsAre;
using testing::ExitedWithCode;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kOnes = R"(
import tlc
import tlc.language as T

@tlc.jit
def ones(C: T.Tensor((128, 128), T.float32), dtype=T.int8):
    with T.Kernel(1, threads=256):
        a = T.alloc_shared((128, 64), dtype)
        c = T.alloc_fragment((128, 128), T.int32 if dtype == T.int8 else T.float32)
        T.fill(a, 1)
        T.gemm(a, a, c, transpose_B=True, clear_accum=True)
        T.copy(c, C)
)";

const std::string kDeep = "mfma.m16n16k64.int32.int8";
const std::string kShallow = "mfma.m16n16k32.int32.int8";

struct FaultyGpu : runtime::HostDevice {
  struct Module : runtime::Module {
    void launch(const runtime::ResolvedLaunch& launch) override {
      simulated->launch(launch);
      gpu->launches.push_back(name + " by " + instruction);
      if (llvm::is_contained(gpu->broken, instruction))
        gpu->fault(reinterpret_cast<float*>(launch.regions.back().begin));
    }

    FaultyGpu* gpu = nullptr;
    std::string name, instruction;
    std::unique_ptr<runtime::Module> simulated;
  };

  std::string description() const override { return "the GPU"; }
  std::string identity() const override { return driver; }
  bool isCapturing(Stream /*stream*/) override { return capturing; }
  std::unique_ptr<runtime::Module> load(const CompiledVariant& variant) override {
    auto module = std::make_unique<Module>();
    module->gpu = this;
    module->name = variant.manifest.signature.name;
    module->instruction = variant.instructions.empty() ? "fma" : variant.instructions.front();
    module->simulated = runtime::createSimulator({})->load(variant);
    return module;
  }

  std::string driver = testing::UnitTest::GetInstance()->current_test_info()->name();
  std::vector<std::string> broken;
  std::function<void(float*)> fault = [](float* result) { result[3] += 1; };
  bool capturing = false;
  std::vector<std::string> launches;
};

class SelfCheck : public InFolder {
protected:
  SelfCheck() { setenv("TLC_CACHE_DIR", folder_.c_str(), 1); }
  ~SelfCheck() override { unsetenv("TLC_CACHE_DIR"); }

  /// Compiles the program anew, and gives what its first call launches.
  std::vector<std::string> firstCall(const std::string& target = "gfx950",
                                     const std::string& dtype = "int8") {
    const Program program = compile(
        kOnes, {.defines = {{"dtype", dtype}}, .target = target, .onWarning = [&](const Diagnostic& warning) {
                  warnings_.push_back(warning.message);
                }});
    std::vector<float> result(std::size_t{128} * 128);
    std::array<std::int64_t, 2> shape{128, 128};
    const std::array<Argument, 1> inputs{
        DLTensor{result.data(), {kDLCPU, 0}, 2, dataTypeOf("float32"), shape.data()}};
    runtime::Executable executable({&runtime::VariantSource::of(program), [](auto*) {}}, gpu_);
    runtime::Binding binding =
        runtime::Binding::ofCall(executable.signature(), inputs, std::span<const DLTensor>());
    executable.launch(binding, nullptr);
    EXPECT_THAT(result, testing::Each(64));
    // A probe may have several kernels.
    gpu_->launches.erase(llvm::unique(gpu_->launches), gpu_->launches.end());
    return std::exchange(gpu_->launches, {});
  }

  std::shared_ptr<FaultyGpu> gpu_ = std::make_shared<FaultyGpu>();
  std::vector<std::string> warnings_;
};

TEST_F(SelfCheck, RunsOnceForEachDriver) {
  const auto checked = ElementsAre("probe by fma", "probe by " + kDeep, "ones by " + kDeep);
  EXPECT_THAT(firstCall(), checked);
  EXPECT_THAT(firstCall(), ElementsAre("ones by " + kDeep));
  gpu_->driver += " after an update";
  EXPECT_THAT(firstCall(), checked);
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(SelfCheck, SparesInstructionsThatHaveRunOnHardware) {
  EXPECT_THAT(firstCall("sm_120f"), ElementsAre("ones by mma.m16n8k32.int32.int8"));
}

TEST_F(SelfCheck, AMismatchFallsBackToARowThatChecksItselfToo) {
  gpu_->broken = {kDeep};
  EXPECT_THAT(firstCall(), ElementsAre("probe by fma", "probe by " + kDeep, "probe by fma",
                                       "probe by " + kShallow, "ones by " + kShallow));
  EXPECT_THAT(warnings_, ElementsAre(testing::AllOf(HasSubstr("the GPU does without " + kDeep),
                                                    HasSubstr("1 of 65536 elements differ, and (0, 3) is"))));
}

TEST_F(SelfCheck, TensorMemoryFallsBackToMma) {
  const std::string newer = "tcgen05.m128k16.float32.float16", older = "mma.m16n8k16.float32.float16";
  gpu_->broken = {newer};
  EXPECT_THAT(firstCall("sm_100f", "float16"),
              ElementsAre("probe by " + older, "probe by " + newer, "ones by " + older));
}

TEST_F(SelfCheck, ALaterProcessRemembersFailedLaunches) {
  gpu_->broken = {kDeep, kShallow};
  gpu_->fault = [](float*) { throw Error("an illegal instruction"); };
  EXPECT_EXIT((firstCall(), _exit(0)), ExitedWithCode(0), "");
  EXPECT_THAT(firstCall(), ElementsAre("ones by fma"));
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("an illegal instruction"), HasSubstr("without " + kShallow)));
}

TEST_F(SelfCheck, ACheckThatEndedItsProcessIsNotRepeated) {
  gpu_->broken = {kDeep};
  gpu_->fault = [](float*) { _exit(7); };
  EXPECT_EXIT(firstCall(), ExitedWithCode(7), "");
  secondsAhead += 60;
  EXPECT_THAT(firstCall(), ElementsAre("probe by fma", "probe by " + kShallow, "ones by " + kShallow));
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("never ended in an earlier process")));
}

TEST_F(SelfCheck, ACaptureCannotRunOneAndLeavesNoVerdict) {
  gpu_->capturing = true;
  EXPECT_THAT(firstCall(), ElementsAre("ones by fma"));
  EXPECT_THAT(warnings_, testing::Each(HasSubstr("make one call before the capture")));
  gpu_->capturing = false;
  EXPECT_EQ(firstCall().back(), "ones by " + kDeep);
}

} // namespace
} // namespace tlc::test
