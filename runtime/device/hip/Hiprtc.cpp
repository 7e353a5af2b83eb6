// Chooses hipRTC's options, and reads its report.
#include "runtime/device/hip/Hiprtc.h"

#include "runtime/device/gpu/Rtc.h"
#include "runtime/device/hip/FindRocm.h"
#include "tlc/Device.h"

#include "llvm/ADT/StringExtras.h"

#include <fmt/core.h>

namespace tlc {
namespace runtime::hip {
namespace {

struct Hiprtc : gpu::Rtc {
  static const Hiprtc& get() {
    static const Hiprtc hiprtc{{"hipRTC", "hiprtc", templates::Backend::Hip, findHiprtc()}};
    return hiprtc;
  }

  Output binary = findOutput("Code", false);
};

/// Spilled scalar registers are left out: they go to lanes of vector registers, not to memory.
void readResource(llvm::StringRef name, llvm::StringRef value, KernelResources& kernel) {
  constexpr int kRegisterBytes = 4;
  int number = 0;
  llvm::to_integer(value, number, 10);
  if (name == "VGPRs" || name == "AGPRs")
    kernel.registers += number;
  else if (name == "ScratchSize [bytes/lane]")
    kernel.stackBytes = number;
  else if (name == "VGPRs Spill")
    kernel.spillStoreBytes = kernel.spillLoadBytes = number * kRegisterBytes;
}

/// A hipRTC that does not know gfx950 crashes when it is given that name, and `hiprtcVersion` does not tell
/// its release. So its clang is asked, for a target that all releases know.
void checkKnowsTarget(const Hiprtc& hiprtc, const Manifest& manifest) {
  const auto hasClang20 = [&] {
    gpu::compile(hiprtc, "static_assert(__clang_major__ >= 20);", manifest,
                 {"--offload-arch=gfx90a", "-std=c++20"}, {});
  };
  if (manifest.target == "gfx950" && !succeeds(hasClang20))
    throw Error(
        fmt::format("hipRTC ({}) cannot compile for {}, which needs ROCm 7.0; set TLC_HIPRTC to a later one",
                    hiprtc.path, manifest.target));
}

} // namespace

ResourceReport parseResourceReport(std::string_view log) {
  ResourceReport report{.log = std::string(log)};
  for (const llvm::StringRef line : llvm::split(log, '\n')) {
    const auto [name, value] = line.split("remark: ").second.split(" [-Rpass").first.trim().split(": ");
    if (name == "Function Name")
      report.kernels.push_back({.entry = value.str()});
    else if (const llvm::StringRef warning = line.split("warning: ").second; !warning.empty())
      report.warnings.push_back(warning.str());
    else if (!report.kernels.empty())
      readResource(name, value, report.kernels.back());
  }
  return report;
}

Assembly assemble(const std::string& source, const Manifest& manifest) {
  const Hiprtc& hiprtc = Hiprtc::get();
  checkKnowsTarget(hiprtc, manifest);
  const std::string architecture = "--offload-arch=" + manifest.target;
  const std::vector<std::string> results =
      gpu::compile(hiprtc, source, manifest,
                   {architecture.c_str(), "-std=c++20", "-fno-strict-aliasing", "-fno-caret-diagnostics",
                    "-Rpass-analysis=kernel-resource-usage"},
                   {hiprtc.binary, hiprtc.log});
  return {.binary = results.at(0), .resources = parseResourceReport(results.at(1))};
}

std::string describeHiprtc() { return Hiprtc::get().path; }

} // namespace runtime::hip

bool hasHiprtc() { return runtime::succeeds(runtime::hip::Hiprtc::get); }

} // namespace tlc
