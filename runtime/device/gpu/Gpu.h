// A GPU of either vendor. A subclass supplies what the two drivers do differently.
#pragma once

#include "runtime/device/Device.h"
#include "runtime/device/gpu/Allocator.h"
#include "runtime/device/gpu/Driver.h"
#include "runtime/device/gpu/Model.h"
#include "runtime/program/Variants.h"

namespace tlc::runtime::gpu {

/// `CUtensorMap`.
struct alignas(128) EncodedMap {
  std::array<std::uint64_t, 16> opaque;
};

/// The arguments of a driver's launch.
struct Grid {
  FunctionHandle function;
  unsigned blocks;
  unsigned threads;
  unsigned sharedBytes;
  bool startsEarly;
  Stream stream;
  void** parameters;
};

/// False under `TLC_DEPENDENT_LAUNCH=0`, which keeps kernels from overlapping their neighbours in a stream.
bool wantsDependentLaunch();

class Gpu : public Device {
public:
  std::string description() const final { return model_.description(place_.device_id); }
  DLDevice place() const final { return place_; }
  int multiprocessors() const final { return model_.multiprocessors; }
  bool runs(std::string_view target) const final { return model_.runs(target); }

  /// The code is never unloaded: a graph may replay it after the module is gone.
  std::unique_ptr<Module> load(const CompiledVariant& variant) final;
  double measure(const std::function<void()>& work, Stream stream) final;

  void* allocate(std::size_t bytes, Stream stream) final;
  void release(void* address, Stream stream) noexcept final;
  void upload(void* destination, const void* source, std::size_t bytes) final;
  void download(void* destination, const void* source, std::size_t bytes) final;
  void synchronize(Stream stream) final;
  bool isCapturing(Stream stream) final;

protected:
  Gpu(const Driver& driver, DLDevice place, Model model)
      : driver_(driver), place_(place), model_(std::move(model)) {}

  /// For `identity`, from the files of the driver and the compiler.
  std::string identityWith(const std::string& driverFile, const std::string& compilerFile) const;

  /// Makes this the calling thread's GPU. If it was not, gives what `leave` needs to restore the caller's.
  virtual std::optional<int> enter() = 0;
  virtual void leave(int previous) noexcept = 0;

  virtual std::unique_ptr<Allocator> createAllocator() const = 0;

  /// Gives what the driver loads.
  virtual std::string imageOf(const CompiledVariant& variant) const { return variant.assembly().binary; }
  virtual Status allowSharedBytes(FunctionHandle /*function*/, int /*bytes*/) const { return 0; }
  virtual void encode(const TensorMap& map, EncodedMap& encoded) const;
  virtual Status start(const Grid& grid) const;

private:
  class LoadedModule;

  class Scope {
  public:
    explicit Scope(Gpu& gpu) : gpu_(gpu), previous_(gpu.enter()) {}
    ~Scope() {
      if (previous_)
        gpu_.leave(*previous_);
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

  private:
    Gpu& gpu_;
    std::optional<int> previous_;
  };

  Allocator& allocator();

  const Driver& driver_;
  DLDevice place_;
  Model model_;
  Lazy<std::unique_ptr<Allocator>> allocator_;
};

} // namespace tlc::runtime::gpu
