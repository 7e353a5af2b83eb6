// What the runtime asks of a back end. Failures, sanitizer findings included, are thrown as `tlc::Error`.
#pragma once

#include "runtime/program/Manifest.h"
#include "tlc/Device.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>

namespace tlc {
struct CompiledVariant;
}

namespace tlc::runtime {

/// The memory of one tensor parameter, scratch included.
struct Region {
  std::string_view name;
  std::byte* begin = nullptr; ///< Of the lowest element; with negative strides that is not the first one.
  std::byte* end = nullptr;   ///< Past the highest element.
};

/// A scalar or 64-bit integer argument: the first `bytes` bytes of `bits`, little-endian. A bool takes one.
struct ScalarValue {
  std::uint64_t bits = 0;
  int bytes = 0;
};

/// A tiled TMA descriptor that fills with zeros out of bounds. Lists run from the innermost dimension
/// outwards.
struct TensorMap {
  static constexpr int kMaxRank = 5;

  void* address = nullptr;
  int elementBytes = 0;
  int elementCode = 0; ///< CUDA's `CUtensorMapDataType`.
  int rank = 0;
  std::array<std::uint64_t, kMaxRank> sizes{};
  std::array<std::uint64_t, kMaxRank> strideBytes{}; ///< Of every dimension: the first is `elementBytes`.
  std::array<std::uint32_t, kMaxRank> box{};
  int swizzleBytes = 0;
  std::span<const PixelBounds> pixels; ///< The manifest's; empty in tiled mode.
};

using ResolvedArgument = std::variant<void*, ScalarValue, TensorMap>;

/// One `Launch` of a manifest, with values for everything.
struct ResolvedLaunch {
  std::size_t index = 0; ///< In `Manifest::launches`.
  /// At least 1; within `Device::maxBlocks` unless the launch is persistent, when fewer may be started.
  std::int64_t blocks = 0;
  std::span<const ResolvedArgument> arguments; ///< One for each of `Launch::arguments`.
  std::span<const Region> regions; ///< For the simulator, one for each parameter; a scalar's is empty.
  Stream stream = nullptr;
  bool endsCall =
      true; ///< No launch of the same call follows, though one with an empty grid may have been skipped.
};

/// One variant of a program on one device. Several threads may launch it at once.
class Module {
public:
  virtual ~Module() = default;

  virtual void launch(const ResolvedLaunch& launch) = 0;
};

/// Thread-safe, and outlives its modules.
class Device {
public:
  virtual ~Device() = default;

  virtual std::string description() const = 0;
  /// Names the model of GPU, its driver and the vendor's compiler. The simulator has none.
  virtual std::string identity() const { return ""; }
  virtual DLDevice place() const = 0;
  /// 0 for a device that stands in for any GPU.
  virtual int multiprocessors() const = 0;
  virtual bool runs(std::string_view target) const = 0;
  /// In one grid.
  virtual std::int64_t maxBlocks(int /*threads*/) const { return std::numeric_limits<std::int32_t>::max(); }

  /// The module copies what it needs of the variant.
  virtual std::unique_ptr<Module> load(const CompiledVariant& variant) = 0;
  /// The median microseconds of what `work` queues on the stream.
  virtual double measure(const std::function<void()>& work, Stream stream) = 0;

  /// Uninitialised memory on a 256-byte boundary, in stream order; `bytes` is not 0.
  virtual void* allocate(std::size_t bytes, Stream stream) = 0;
  virtual void release(void* address, Stream stream) noexcept = 0;
  virtual void upload(void* destination, const void* source, std::size_t bytes) = 0;
  virtual void download(void* destination, const void* source, std::size_t bytes) = 0;
  virtual void synchronize(Stream stream) = 0;
  /// Whether work on the stream goes into a graph instead of running.
  virtual bool isCapturing(Stream /*stream*/) { return false; }
};

/// A device whose memory is the host's and whose launches finish before they return. All it lacks is `load`.
class HostDevice : public Device {
public:
  std::string description() const override { return "the simulator"; }
  DLDevice place() const override { return {kDLCPU, 0}; }
  int multiprocessors() const override { return 0; }
  bool runs(std::string_view /*target*/) const override { return true; }
  double measure(const std::function<void()>& work, Stream stream) override;

  void* allocate(std::size_t bytes, Stream stream) override;
  void release(void* address, Stream stream) noexcept override;
  void upload(void* destination, const void* source, std::size_t bytes) override;
  void download(void* destination, const void* source, std::size_t bytes) override;
  void synchronize(Stream /*stream*/) override {}
};

/// The one that runs tensors which lie at `place`.
std::shared_ptr<Device> deviceHolding(DLDevice place);

/// Defined in runtime/simulator/. Its diagnostics need only a file and a line: the caller adds the line's
/// text.
std::shared_ptr<Device> createSimulator(const SimulatorOptions& options);

} // namespace tlc::runtime
