// Chooses NVRTC's architecture and options.
#include "runtime/device/cuda/Nvrtc.h"

#include "runtime/device/cuda/Architecture.h"
#include "runtime/device/cuda/Driver.h"
#include "runtime/device/gpu/Rtc.h"
#include "tlc/Device.h"

#include "llvm/ADT/StringRef.h"

#include <fmt/core.h>

#include <algorithm>

namespace tlc {
namespace runtime::cuda {
namespace {

constexpr Release kFirstWithFamilies{12, 9};

struct Nvrtc : gpu::Rtc {
  static const Nvrtc& get() {
    static const Nvrtc nvrtc{{"NVRTC", "nvrtc", templates::Backend::Cuda, findNvrtc()}};
    return nvrtc;
  }

  int (*version)(int* major, int* minor) = find("Version");
  int (*architectureCount)(int*) = find("GetNumSupportedArchs");
  int (*architectures)(int*) = find("GetSupportedArchs");
  Output ptx = findOutput("PTX", true);
  Output binary = findOutput("CUBIN", false);

  Release release() const {
    Release numbers;
    check(version(&numbers.major, &numbers.minor));
    return numbers;
  }

  /// In rising order.
  std::vector<int> capabilities() const {
    int count = 0;
    check(architectureCount(&count));
    std::vector<int> known(count);
    check(architectures(known.data()));
    return known;
  }

  bool knows(int capability) const { return std::ranges::binary_search(capabilities(), capability); }

  /// In place of a capability that is newer than NVRTC, the first of the latest generation before it. The
  /// others of a generation include Tegra's, whose code is not meant for other GPUs.
  int nearestKnown(int capability) const {
    int nearest = capability;
    if (!knows(capability))
      for (const int known : capabilities())
        if (known < capability && known % 10 == 0)
          nearest = known;
    return nearest;
  }
};

bool isNvrtcNamed() { return !pathInEnvironment("TLC_NVRTC").empty(); }

enum class Image : std::uint8_t { Binary, Ptx };

Architecture architectureOf(const Manifest& manifest) {
  return Architecture::of(manifest.target).value_or(Architecture{});
}

std::vector<std::string> compile(const std::string& source, const Manifest& manifest,
                                 Architecture architecture, Image image,
                                 const std::vector<gpu::Rtc::Output>& outputs,
                                 std::vector<const char*> options = {}) {
  const Nvrtc& nvrtc = Nvrtc::get();
  if (architecture.isFamily() && nvrtc.release() < kFirstWithFamilies)
    throw Error(
        fmt::format("NVRTC {} cannot compile for {}, which needs NVRTC {}; set TLC_NVRTC to a later one, "
                    "or compile for sm_{}",
                    nvrtc.release().text(), manifest.target, kFirstWithFamilies.text(),
                    architectureOf(manifest).capability));
  if (!nvrtc.knows(architecture.capability))
    throw Error(fmt::format(
        "NVRTC {} cannot compile for {}, which needs NVRTC 12; set TLC_NVRTC to such a libnvrtc.so",
        nvrtc.release().text(), manifest.target));
  const std::string name = fmt::format("--gpu-architecture={}_{}{}", image == Image::Ptx ? "compute" : "sm",
                                       architecture.capability, architecture.suffix);
  // Fast math needs no switch: the source names the approximate instructions itself.
  options.insert(options.end(), {name.c_str(), "--std=c++20"});
  // NVRTC's own cache is the driver's, which it would start. A hit there also skips ptxas and its report.
  if (nvrtc.release() >= Release{12, 9})
    options.push_back("--no-cache");
  if (!gpu::wantsDependentLaunch())
    options.push_back("-DTLC_NO_DEPENDENT_LAUNCH");
  try {
    return gpu::compile(nvrtc, source, manifest, options, outputs);
  } catch (const Error& error) {
    // The device headers assert the release that an instruction needs, since ptxas would not name it.
    const llvm::StringRef assertion =
        llvm::StringRef(error.what()).split("static assertion failed with \"").second.split('"').first;
    if (!assertion.contains("needs NVRTC"))
      throw;
    throw Error(fmt::format("cannot compile {} for {}: {}, and {} is {}; set TLC_NVRTC to a later one",
                            manifest.signature.name, manifest.target, assertion.str(), nvrtc.path,
                            nvrtc.release().text()));
  }
}

} // namespace

std::string compileForLater(const std::string& source, const Manifest& manifest, int capability,
                            Release driver) {
  const Nvrtc& nvrtc = Nvrtc::get();
  const int target = architectureOf(manifest).capability;
  // The instructions of a target that NVRTC has dropped still assemble for later GPUs.
  const bool hasTargetsPtx = target >= nvrtc.capabilities().front() && driver.loadsPtxOf(nvrtc.release());
  const Architecture architecture{nvrtc.nearestKnown(hasTargetsPtx ? target : capability)};
  if (!hasTargetsPtx && architecture.binaryRunsOn(capability))
    return compile(source, manifest, architecture, Image::Binary, {nvrtc.binary}).at(0);
  return compile(source, manifest, architecture, Image::Ptx, {nvrtc.ptx}).at(0);
}

void checkNvrtcSuits(Release driver) {
  const Nvrtc& nvrtc = Nvrtc::get();
  if (driver.loadsBinariesOf(nvrtc.release()))
    return;
  const char* remedy = driver.major < 12 ? ""
                       : isNvrtcNamed()  ? ", or set TLC_NVRTC to a libnvrtc.so.12"
                                         : ", or `pip install nvidia-cuda-nvrtc-cu12`";
  throw Error(
      fmt::format("the driver is for CUDA {}, and cannot load the code of NVRTC {} ({}); update the driver{}",
                  driver.text(), nvrtc.release().text(), nvrtc.path, remedy));
}

bool supportsFamilyTargets() {
  return (!hasNvrtc() || Nvrtc::get().release() >= kFirstWithFamilies) &&
         driverRelease().value_or(kFirstWithFamilies) >= kFirstWithFamilies;
}

std::string nvrtcFile() { return Nvrtc::get().path; }

std::string describeNvrtc() {
  const Nvrtc& nvrtc = Nvrtc::get();
  const std::optional<Release> driver = driverRelease();
  if (driver)
    checkNvrtcSuits(*driver);
  const std::string reason =
      isNvrtcNamed() ? "TLC_NVRTC names it"
      : driver ? "the first that was found whose code the driver, for CUDA " + driver->text() + ", can load"
               : "the first that was found; there is no driver to suit";
  return fmt::format("{}, {}: {}", nvrtc.release().text(), nvrtc.path, reason);
}

Assembly assemble(const std::string& source, const Manifest& manifest) {
  const Nvrtc& nvrtc = Nvrtc::get();
  const Architecture target = architectureOf(manifest);
  const Architecture architecture{nvrtc.nearestKnown(target.capability), target.suffix};
  const std::vector<std::string> results =
      compile(source, manifest, architecture, Image::Binary, {nvrtc.ptx, nvrtc.binary, nvrtc.log},
              {"--ptxas-options=-v"});
  Assembly assembly{results.at(0), results.at(1), parseResourceReport(results.at(2))};
  if (!architecture.binaryRunsOn(target.capability)) {
    assembly.binary = assembly.ptx + '\0';
    assembly.resources.warnings.push_back(
        fmt::format("NVRTC {} is older than {}, so the binary is PTX for the driver to assemble, and these "
                    "figures are for sm_{}",
                    nvrtc.release().text(), manifest.target, architecture.capability));
  }
  return assembly;
}

} // namespace runtime::cuda

bool hasNvrtc() { return runtime::succeeds(runtime::cuda::Nvrtc::get); }

} // namespace tlc
