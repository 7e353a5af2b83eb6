// What is particular to an NVIDIA GPU: its context, its tensor maps and its dependent launches.
#include "runtime/device/cuda/Gpu.h"

#include "runtime/device/cuda/Driver.h"
#include "runtime/device/cuda/Image.h"
#include "runtime/device/cuda/Nvrtc.h"
#include "runtime/device/cuda/PoolAllocator.h"

namespace tlc::runtime::cuda {
namespace {

MapSwizzle swizzleOf(int bytes) {
  switch (bytes) {
  case 32: return MapSwizzle::Bytes32;
  case 64: return MapSwizzle::Bytes64;
  case 128: return MapSwizzle::Bytes128;
  default: return MapSwizzle::None;
  }
}

std::string nameOf(int device) {
  std::array<char, 256> name{};
  Driver::get().check(Driver::get().deviceName(name.data(), name.size() - 1, device), "query the GPU");
  return name.data();
}

int attributeOf(int device, DeviceAttribute which) {
  int value = 0;
  Driver::get().check(Driver::get().deviceAttribute(&value, which, device), "query the GPU");
  return value;
}

int deviceAt(int index) {
  int device = 0;
  Driver::get().check(Driver::get().device(&device, index), "open the GPU");
  return device;
}

int capabilityOf(int device) {
  return attributeOf(device, DeviceAttribute::CapabilityMajor) * 10 +
         attributeOf(device, DeviceAttribute::CapabilityMinor);
}

gpu::Model modelOf(int index) {
  const int device = deviceAt(index);
  return {nameOf(device), "sm_" + std::to_string(capabilityOf(device)),
          attributeOf(device, DeviceAttribute::Multiprocessors)};
}

class NvidiaGpu final : public gpu::Gpu {
public:
  explicit NvidiaGpu(int index)
      : Gpu(Driver::get(), {kDLCUDA, index}, modelOf(index)), device_(deviceAt(index)) {}

  std::string identity() const override { return identityWith(driverFile(), nvrtcFile()); }

protected:
  // The driver keeps a stack of contexts, so there is nothing to remember.
  std::optional<int> enter() override {
    ContextHandle current = nullptr;
    cuda_.check(cuda_.currentContext(&current), "get the CUDA context");
    if (current == context())
      return std::nullopt;
    cuda_.check(cuda_.pushContext(context()), "enter the GPU's context");
    return 0;
  }

  void leave(int /*previous*/) noexcept override {
    ContextHandle popped = nullptr;
    cuda_.popContext(&popped);
  }

  // A virtual GPU may have no memory pools.
  std::unique_ptr<gpu::Allocator> createAllocator() const override {
    return attributeOf(device_, DeviceAttribute::MemoryPools) != 0
               ? createPoolAllocator(cuda_, place().device_id)
               : gpu::createCachingAllocator(cuda_);
  }

  std::string imageOf(const CompiledVariant& variant) const override {
    return imageFor(variant, capabilityOf(device_), release_);
  }

  // Without this a block gets at most 48 KiB.
  Status allowSharedBytes(gpu::FunctionHandle function, int bytes) const override {
    return cuda_.setFunctionAttribute(function, FunctionAttribute::MaxDynamicSharedBytes, bytes);
  }

  void encode(const TensorMap& map, gpu::EncodedMap& encoded) const override {
    std::array<std::uint32_t, TensorMap::kMaxRank> steps = {1, 1, 1, 1, 1};
    std::array<int, TensorMap::kMaxRank> lower{}, upper{};
    for (std::size_t d = 0; d < map.pixels.size(); ++d) {
      lower.at(d) = map.pixels[d].lower;
      upper.at(d) = map.pixels[d].upper;
      steps.at(d + 1) = map.pixels[d].step;
    }
    const auto encodeBy = [&](auto function, auto... box) {
      return function(&encoded, map.elementCode, map.rank, map.address, map.sizes.data(),
                      map.strideBytes.data() + 1, box..., steps.data(), MapInterleave::None,
                      swizzleOf(map.swizzleBytes), MapPromotion::Bytes256, MapFill::Zeros);
    };
    cuda_.check(map.pixels.empty()
                    ? encodeBy(cuda_.encodeMap, map.box.data())
                    : encodeBy(cuda_.encodePixelMap, lower.data(), upper.data(), map.box[0], map.box[1]),
                "describe a tensor to the GPU's copy engine");
  }

  Status start(const gpu::Grid& grid) const override {
    // Before CUDA 12.3, a graph cannot capture a dependent launch.
    if (!grid.startsEarly || release_ < Release{12, 3})
      return Gpu::start(grid);
    const LaunchAttribute early;
    const LaunchConfig config{
        {grid.blocks, 1, 1}, {grid.threads, 1, 1}, grid.sharedBytes, grid.stream, &early, 1};
    return cuda_.launchWith(&config, grid.function, grid.parameters, nullptr);
  }

private:
  /// A context costs time and memory, which compiling for the GPU should not.
  ContextHandle context() {
    return context_.get([&] {
      ContextHandle primary = nullptr;
      cuda_.check(cuda_.retainPrimaryContext(&primary, device_), "create the GPU's context");
      return primary;
    });
  }

  const Driver& cuda_ = Driver::get();
  int device_;
  Release release_ = driverRelease().value_or(Release{});
  Lazy<ContextHandle> context_;
};

} // namespace

std::vector<gpu::Model> listGpus() { return Driver::get().listGpus(modelOf); }

std::shared_ptr<Device> openGpu(int index) {
  static Memo<int, std::shared_ptr<Device>> gpus;
  return gpus.get(index, [&] {
    Driver::get().checkIndex(index);
    return std::make_shared<NvidiaGpu>(index);
  });
}

} // namespace tlc::runtime::cuda
