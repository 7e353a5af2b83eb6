// The public `Device`, a handle on one of the back ends.
#include "runtime/device/Device.h"
#include "runtime/device/cuda/Gpu.h"
#include "runtime/device/gpu/Survey.h"
#include "runtime/device/hip/Gpu.h"
#include "runtime/support/DataTypes.h"
#include "runtime/support/Memo.h"
#include "tlc/Error.h"

#include <fmt/core.h>

#include <utility>

namespace tlc {
namespace {

std::shared_ptr<runtime::Device> openGpu(DLDevice place) {
  return place.device_type == kDLROCM ? runtime::hip::openGpu(place.device_id)
                                      : runtime::cuda::openGpu(place.device_id);
}

/// A GPU whose driver is started only when it is given work, so that compiling for it leaves `fork` usable.
class DeferredGpu final : public runtime::Device {
public:
  DeferredGpu(DLDevice place, runtime::gpu::Model model) : place_(place), model_(std::move(model)) {}

  std::string description() const override { return model_.description(place_.device_id); }
  DLDevice place() const override { return place_; }
  int multiprocessors() const override { return model_.multiprocessors; }
  bool runs(std::string_view target) const override { return model_.runs(target); }

  std::string identity() const override { return gpu().identity(); }
  std::int64_t maxBlocks(int threads) const override { return gpu().maxBlocks(threads); }
  std::unique_ptr<runtime::Module> load(const CompiledVariant& variant) override {
    return gpu().load(variant);
  }
  double measure(const std::function<void()>& work, Stream stream) override {
    return gpu().measure(work, stream);
  }
  void* allocate(std::size_t bytes, Stream stream) override { return gpu().allocate(bytes, stream); }
  void release(void* address, Stream stream) noexcept override { gpu().release(address, stream); }
  void upload(void* to, const void* from, std::size_t bytes) override { gpu().upload(to, from, bytes); }
  void download(void* to, const void* from, std::size_t bytes) override { gpu().download(to, from, bytes); }
  void synchronize(Stream stream) override { gpu().synchronize(stream); }
  bool isCapturing(Stream stream) override { return gpu().isCapturing(stream); }

private:
  runtime::Device& gpu() const {
    return *gpu_.get([&] { return openGpu(place_); });
  }

  DLDevice place_;
  runtime::gpu::Model model_;
  mutable runtime::Lazy<std::shared_ptr<runtime::Device>> gpu_;
};

/// The GPUs of the first vendor that has any.
struct Gpus {
  Gpus() {
    tryVendor(kDLCUDA);
    if (models.empty())
      tryVendor(kDLROCM);
  }

  void tryVendor(DLDeviceType vendor) {
    try {
      type = vendor;
      models = runtime::gpu::surveyGpus(vendor);
    } catch (const Error& error) {
      problems.push_back({error.diagnostics().front().message});
    }
  }

  DLDeviceType type = kDLCUDA;
  std::vector<runtime::gpu::Model> models;
  std::vector<Diagnostic::Note> problems;
};

} // namespace

Device Device::simulator(const SimulatorOptions& options) {
  return Device(runtime::createSimulator(options));
}

Device Device::gpu(int index) {
  const Gpus gpus;
  if (gpus.models.empty())
    throw Error(std::vector{Diagnostic{.message = "there is no GPU to run on; the simulator needs none",
                                       .notes = gpus.problems}});
  if (index < 0 || std::cmp_greater_equal(index, gpus.models.size()))
    throw Error(fmt::format("there is no GPU {}: this machine has {}", index, gpus.models.size()));
  return Device(std::make_shared<DeferredGpu>(DLDevice{gpus.type, index}, gpus.models[index]));
}

Device Device::automatic(const SimulatorOptions& options) {
  return gpuCount() > 0 ? gpu() : simulator(options);
}

std::shared_ptr<runtime::Device> runtime::deviceHolding(DLDevice place) {
  if (isHostMemory(place))
    return createSimulator({});
  if (isCudaMemory(place) || place.device_type == kDLROCM)
    return openGpu(place);
  throw Error(fmt::format("tensors must be in host, CUDA or ROCm memory, not on DLPack device type {}",
                          static_cast<int>(place.device_type)));
}

Device Device::holding(DLDevice place) { return Device(runtime::deviceHolding(place)); }

int Device::gpuCount() { return static_cast<int>(Gpus().models.size()); }

bool Device::isSimulator() const { return runtime::isHostMemory(place()); }

std::string Device::description() const { return device_->description(); }

DLDevice Device::place() const { return device_->place(); }

int Device::multiprocessors() const { return device_->multiprocessors(); }

bool Device::runs(const std::string& target) const { return device_->runs(target); }

std::shared_ptr<void> Device::allocate(std::size_t bytes) const {
  if (bytes == 0)
    return nullptr;
  std::shared_ptr<void> memory(device_->allocate(bytes, nullptr),
                               [device = device_](void* address) { device->release(address, nullptr); });
  // Allocation is in stream order, and the caller may use any stream.
  device_->synchronize(nullptr);
  return memory;
}

void Device::upload(void* destination, std::span<const std::byte> source) const {
  if (!source.empty())
    device_->upload(destination, source.data(), source.size());
}

void Device::download(std::span<std::byte> destination, const void* source) const {
  if (!destination.empty())
    device_->download(destination.data(), source, destination.size());
}

void Device::synchronize(Stream stream) const { device_->synchronize(stream); }

} // namespace tlc
