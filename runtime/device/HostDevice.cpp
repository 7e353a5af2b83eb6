// Host memory as a device's memory.
#include "runtime/device/Device.h"
#include "tlc/Error.h"

#include <fmt/core.h>

#include <cstring>
#include <new>

namespace tlc::runtime {

constexpr std::align_val_t kAlignment{256};

double HostDevice::measure(const std::function<void()>& /*work*/, Stream /*stream*/) {
  throw Error("the simulator says nothing about speed; timing needs a GPU");
}

void* HostDevice::allocate(std::size_t bytes, Stream /*stream*/) {
  void* address = operator new(bytes, kAlignment, std::nothrow);
  if (address == nullptr)
    throw Error(fmt::format("out of memory: cannot allocate {} bytes", bytes));
  // NaN, so that a result shows if it depends on scratch that nothing wrote.
  return std::memset(address, 0xFF, bytes);
}

void HostDevice::release(void* address, Stream /*stream*/) noexcept { operator delete(address, kAlignment); }

void HostDevice::upload(void* destination, const void* source, std::size_t bytes) {
  std::memcpy(destination, source, bytes);
}

void HostDevice::download(void* destination, const void* source, std::size_t bytes) {
  std::memcpy(destination, source, bytes);
}

} // namespace tlc::runtime
