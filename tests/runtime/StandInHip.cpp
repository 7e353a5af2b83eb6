// A libamdhip64.so.6 that records calls, and enforces rules that hip_runtime_api.h documents.
#include "tests/runtime/StandInMemory.h"

#include <elf.h>
#include <unistd.h>

#include <cstring>
#include <list>

namespace tlc::test {
namespace {

DriverLog record;

enum Status {
  Ok = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  InvalidDevice = 101,
  NoBinary = 209,
  NotFound = 500
};

struct Module {
  int device = 0;
  std::string image;
};

struct Function {
  int device = 0;
  std::string entry;
};

constexpr int kGpus = 2;
constexpr unsigned kSharedBytes = 64 << 10;
constexpr int kAmdGpu = 224; // EM_AMDGPU, which older C libraries lack.
constexpr unsigned kMachineGfx942 = 0x4c;

pid_t initializer = 0; ///< The process that called hipInit. Its forked children cannot use the runtime.
std::list<Module> modules;
std::list<Function> functions;

Status require(bool condition, Status otherwise = InvalidValue) { return condition ? Ok : otherwise; }

} // namespace

DriverLog& driverLog() { return record; }

// NOLINTBEGIN(readability-identifier-naming): the runtime's names
#pragma GCC visibility push(default)
extern "C" {

Status hipInit(unsigned flags) {
  initializer = initializer == 0 ? getpid() : initializer;
  return require(flags == 0 && initializer == getpid());
}
Status hipDrvGetErrorName(int status, const char** name) {
  return status == OutOfMemory ? (*name = "hipErrorOutOfMemory", Ok) : InvalidValue;
}
Status hipDrvGetErrorString(int status, const char** text) {
  return status == OutOfMemory ? (*text = "out of memory", Ok) : InvalidValue;
}

Status hipGetDeviceCount(int* count) { return *count = kGpus, Ok; }
Status hipGetDevice(int* device) { return *device = record.device, Ok; }
Status hipSetDevice(int device) { return record.device = device, require(device < kGpus, InvalidDevice); }
Status hipDeviceGetAttribute(int* value, int attribute, int) {
  return *value = 304, require(attribute == 63);
}

// At the offsets of name, multiProcessorCount and gcnArchName.
Status hipGetDevicePropertiesR0600(char* properties, int device) {
  const int multiprocessors = 304;
  std::memset(properties, 0x55, 1472);
  std::strncpy(properties, "Stand-in", 256);
  std::memcpy(properties + 388, &multiprocessors, sizeof multiprocessors);
  std::strncpy(properties + 1160, device == 0 ? "gfx1036" : "gfx942:sramecc+:xnack-", 256);
  return Ok;
}

int hipThreadExchangeStreamCaptureMode(int* mode) { return memory::exchangeCaptureMode(mode); }
int hipStreamGetCaptureInfo_v2(void* stream, int* status, std::uint64_t* id, void*, void*, void*) {
  return stream ? memory::captureInfo(stream, status, id) : InvalidValue;
}
int hipStreamWaitEvent(void* stream, memory::Event* event, unsigned) { return memory::await(stream, event); }
Status hipStreamSynchronize(void*) { return ++record.synchronizations, Ok; }

int hipMalloc(unsigned long long* address, std::size_t bytes) { return memory::allocate(address, bytes); }
int hipFree(unsigned long long address) { return memory::release(address); }
// This GPU has no memory pools: hipErrorNotSupported.
int hipMallocAsync(unsigned long long*, std::size_t, void*) { return 801; }
int hipFreeAsync(unsigned long long, void*) { return 801; }
Status hipMemcpyHtoD(unsigned long long to, const void*, std::size_t bytes) {
  return require(record.allocations.contains(to) && bytes <= record.allocations[to]);
}
Status hipMemcpyDtoH(void* to, unsigned long long from, std::size_t bytes) {
  return hipMemcpyHtoD(from, to, bytes);
}
Status hipMemsetD8Async(unsigned long long to, unsigned char, std::size_t bytes, void*) {
  return hipMemcpyHtoD(to, nullptr, bytes);
}

Status hipEventCreateWithFlags(memory::Event** event, unsigned flags) {
  return *event = new memory::Event(), require(flags == 0 || flags == 2);
}
Status hipEventDestroy(memory::Event* event) { return delete event, Ok; }
int hipEventRecord(memory::Event* event, void* stream) { return memory::record(event, stream); }
int hipEventQuery(memory::Event* event) { return memory::query(event); }
int hipEventSynchronize(memory::Event* event) { return memory::synchronize(event); }
Status hipEventElapsedTime(float* time, memory::Event* start, memory::Event* end) {
  return *time = end->time - start->time, Ok;
}

Status hipModuleLoadData(Module** module, const Elf64_Ehdr* image) {
  if (image->e_machine != kAmdGpu || (image->e_flags & 0xff) != kMachineGfx942 || record.device != 1)
    return NoBinary;
  record.images.emplace_back(reinterpret_cast<const char*>(image), image->e_shoff);
  *module = &modules.emplace_back(Module{record.device, record.images.back()});
  return Ok;
}
Status hipModuleUnload(Module*) { return Ok; }
// A kernel is found by the symbol of its descriptor.
Status hipModuleGetFunction(Function** function, Module* module, const char* entry) {
  *function = &functions.emplace_back(Function{module->device, entry});
  return require(module->image.find(entry + std::string(".kd")) != std::string::npos, NotFound);
}
Status hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Function*, int threads,
                                                          std::size_t sharedBytes) {
  *blocks = sharedBytes == 0 ? 2048 / threads : static_cast<int>(kSharedBytes / sharedBytes);
  return Ok;
}

Status hipModuleLaunchKernel(Function* function, unsigned x, unsigned y, unsigned z, unsigned threadsX,
                             unsigned threadsY, unsigned threadsZ, unsigned sharedBytes, void* stream,
                             std::uint32_t** parameters, void** extra) {
  if (function->device != record.device)
    return InvalidDevice;
  record.recordLaunch({function->entry, record.device, x, threadsX, sharedBytes, stream}, parameters);
  const bool fits = x != 0 && std::uint64_t{x} * threadsX >> 32 == 0 && sharedBytes <= kSharedBytes;
  return require(fits && y * z * threadsY * threadsZ == 1 && !extra);
}

} // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

} // namespace tlc::test
