// What is particular to an AMD GPU, through the HIP runtime.
#include "runtime/device/hip/Gpu.h"

#include "runtime/device/gpu/Gpu.h"
#include "runtime/device/hip/FindRocm.h"
#include "runtime/device/hip/Hiprtc.h"

#include <fmt/core.h>

#include <algorithm>

namespace tlc::runtime::hip {
namespace {

using gpu::Status;

/// `hipDeviceProp_tR0600`, the only way to a GPU's architecture. The symbol's suffix fixes this layout.
struct alignas(8) Properties {
  std::array<char, 256> name;
  std::array<char, 132> unused1;
  int multiprocessors;
  std::array<char, 768> unused2;
  std::array<char, 256> architecture; ///< Features may follow, as in "gfx90a:sramecc+:xnack-".
  std::array<char, 56> unused3;
};
static_assert(sizeof(Properties) == 1472);

std::atomic<bool> isStarted = false;

struct Runtime : gpu::Driver {
  static const Runtime& get() {
    static const Runtime* runtime = [] {
      const Runtime loaded{{gpu::Api::Hip, findRuntime()}};
      loaded.check(loaded.init(0), "start AMD's HIP runtime");
      isStarted = true;
      // Not freed, since other static objects may release memory at exit.
      return new Runtime(loaded);
    }();
    return *runtime;
  }

  Status (*properties)(Properties*, int index) = library["hipGetDevicePropertiesR0600"];
  Status (*currentDevice)(int*) = library["hipGetDevice"];
  Status (*setDevice)(int) = library["hipSetDevice"];
};

gpu::Model modelOf(int index) {
  Properties properties{};
  Runtime::get().check(Runtime::get().properties(&properties, index), "query the GPU");
  const std::string_view withFeatures = properties.architecture.data();
  const std::string architecture(withFeatures.substr(0, withFeatures.find(':')));
  return {fmt::format("{}, {}", properties.name.data(), architecture), architecture,
          properties.multiprocessors};
}

class AmdGpu final : public gpu::Gpu {
public:
  explicit AmdGpu(int index) : Gpu(Runtime::get(), {kDLROCM, index}, modelOf(index)) {}

  std::string identity() const override { return identityWith(driverFile(), describeHiprtc()); }

  // A dispatch counts the threads of its grid in 32 bits.
  std::int64_t maxBlocks(int threads) const override {
    return std::min<std::int64_t>(Gpu::maxBlocks(threads),
                                  std::numeric_limits<std::uint32_t>::max() / threads);
  }

protected:
  std::optional<int> enter() override {
    int current = 0;
    hip_.check(hip_.currentDevice(&current), "get the thread's GPU");
    if (current == place().device_id)
      return std::nullopt;
    hip_.check(hip_.setDevice(place().device_id), "select the GPU");
    return current;
  }

  void leave(int previous) noexcept override { hip_.setDevice(previous); }

  // HIP has memory pools too, but releases up to ROCm 7.2 are reported to lose the contents of their blocks.
  std::unique_ptr<gpu::Allocator> createAllocator() const override {
    return gpu::createCachingAllocator(hip_);
  }

private:
  const Runtime& hip_ = Runtime::get();
};

} // namespace

std::vector<gpu::Model> listGpus() { return Runtime::get().listGpus(modelOf); }

bool isDriverStarted() { return isStarted; }

std::string driverFile() { return fileHolding(findRuntime()["hipInit"].address); }

std::shared_ptr<Device> openGpu(int index) {
  static Memo<int, std::shared_ptr<Device>> gpus;
  return gpus.get(index, [&] {
    Runtime::get().checkIndex(index);
    return std::make_shared<AmdGpu>(index);
  });
}

} // namespace tlc::runtime::hip
