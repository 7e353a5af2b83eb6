// A GPU's memory.
#include "runtime/device/gpu/Gpu.h"

#include "runtime/storage/Files.h"

#include <fmt/core.h>

namespace tlc::runtime::gpu {

std::string Gpu::identityWith(const std::string& driverFile, const std::string& compilerFile) const {
  return fmt::format("{} {} {} {}", model_.name, model_.architecture, identityOf(driverFile),
                     identityOf(compilerFile));
}

void* Gpu::allocate(std::size_t bytes, Stream stream) {
  const Scope scope(*this);
  void* address = nullptr;
  if (const Status status = allocator().allocate(&address, bytes, stream))
    driver_.check(status, fmt::format("allocate {} bytes on {}", bytes, description()));
  return address;
}

void Gpu::release(void* address, Stream stream) noexcept {
  try {
    const Scope scope(*this);
    allocator().release(address, stream);
  } catch (const Error&) { // NOLINT(bugprone-empty-catch): the GPU has failed, which other calls report
  }
}

void Gpu::upload(void* destination, const void* source, std::size_t bytes) {
  const Scope scope(*this);
  driver_.check(driver_.upload(destination, source, bytes), "copy to the GPU");
  // A copy from pageable memory returns once it is staged, which is before it has arrived.
  synchronize(nullptr);
}

void Gpu::download(void* destination, const void* source, std::size_t bytes) {
  const Scope scope(*this);
  driver_.check(driver_.download(destination, source, bytes), "copy from the GPU");
}

bool Gpu::isCapturing(Stream stream) {
  const Scope scope(*this);
  Status (*const query)(StreamHandle, int* status) =
      driver_.find("cuStreamIsCapturing", "hipStreamIsCapturing");
  int status = 0;
  driver_.check(query(stream, &status), "ask whether the stream is being captured into a graph");
  return status != 0;
}

void Gpu::synchronize(Stream stream) {
  const Scope scope(*this);
  driver_.check(driver_.synchronize(stream), "finish the GPU's work");
}

void Gpu::encode(const TensorMap& /*map*/, EncodedMap& /*encoded*/) const {
  throw Error(description() + " has no tensor maps");
}

Allocator& Gpu::allocator() {
  return *allocator_.get([&] {
    const RelaxedCaptureScope relaxed(driver_);
    return createAllocator();
  });
}

} // namespace tlc::runtime::gpu
