// The driver is declared by hand, so that a launcher compiles without the vendor's headers.
#include "runtime/export/Support.h"

namespace tlc::runtime {
namespace {

constexpr const char* kCuda = R"c(
int cuModuleLoadData(void** module, const void* image);
int cuModuleUnload(void* module);
int cuModuleGetFunction(void** function, void* module, const char* name);
int cuCtxGetDevice(int* device);
int cuDeviceGetAttribute(int* value, int attribute, int device);
int cuFuncSetAttribute(void* function, int attribute, int value);
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, void* function, int threads, size_t shared);
int cuMemAllocAsync(void** address, size_t bytes, void* stream);
int cuMemFreeAsync(void* address, void* stream);
int cuMemAlloc_v2(void** address, size_t bytes);
int cuMemFree_v2(void* address);
int cuStreamSynchronize(void* stream);
int cuLaunchKernel(void* function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned shared,
                   void* stream, void** arguments, void** extra);
int cuTensorMapEncodeTiled(void* map, int type, uint32_t rank, void* address, const uint64_t* sizes,
                           const uint64_t* strides, const uint32_t* box, const uint32_t* steps, int interleave,
                           int swizzle, int promotion, int fill);
int cuTensorMapEncodeIm2col(void* map, int type, uint32_t rank, void* address, const uint64_t* sizes,
                            const uint64_t* strides, const int* lower, const int* upper, uint32_t channels,
                            uint32_t pixels, const uint32_t* steps, int interleave, int swizzle, int promotion,
                            int fill);

#define load_module cuModuleLoadData
#define unload_module cuModuleUnload
#define get_function cuModuleGetFunction
#define get_device cuCtxGetDevice
#define count_multiprocessors(count, device) cuDeviceGetAttribute(count, 16, device)
#define allow_shared_bytes(function, bytes) cuFuncSetAttribute(function, 8, bytes)
#define count_resident_blocks cuOccupancyMaxActiveBlocksPerMultiprocessor
#define allocate_in_pool cuMemAllocAsync
#define free_in_pool cuMemFreeAsync
#define allocate_plainly cuMemAlloc_v2
#define free_plainly cuMemFree_v2
#define synchronize cuStreamSynchronize
#define launch_kernel cuLaunchKernel
#define most_blocks(threads) INT32_MAX

typedef struct {
  _Alignas(128) uint64_t opaque[16];
} tensor_map;
)c";

constexpr const char* kHip = R"c(
int hipModuleLoadData(void** module, const void* image);
int hipModuleUnload(void* module);
int hipModuleGetFunction(void** function, void* module, const char* name);
int hipGetDevice(int* device);
int hipDeviceGetAttribute(int* value, int attribute, int device);
int hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, void* function, int threads, size_t shared);
int hipMallocAsync(void** address, size_t bytes, void* stream);
int hipFreeAsync(void* address, void* stream);
int hipMalloc(void** address, size_t bytes);
int hipFree(void* address);
int hipStreamSynchronize(void* stream);
int hipModuleLaunchKernel(void* function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                          unsigned shared, void* stream, void** arguments, void** extra);

#define load_module hipModuleLoadData
#define unload_module hipModuleUnload
#define get_function hipModuleGetFunction
#define get_device hipGetDevice
#define count_multiprocessors(count, device) hipDeviceGetAttribute(count, 63, device)
#define allow_shared_bytes(function, bytes) 0
#define count_resident_blocks hipModuleOccupancyMaxActiveBlocksPerMultiprocessor
#define allocate_in_pool hipMallocAsync
#define free_in_pool hipFreeAsync
#define allocate_plainly hipMalloc
#define free_plainly hipFree
#define synchronize hipStreamSynchronize
#define launch_kernel hipModuleLaunchKernel
#define most_blocks(threads) min64(INT32_MAX, UINT32_MAX / (threads))
)c";

constexpr const char* kCommon = R"c(
#define HELPER static inline __attribute__((unused))
#define TRY(call) (status = status ? status : (call))
#define REQUIRE(condition) TRY((condition) ? 0 : 1)

/* A GPU may have no memory pools; both drivers then give 801. A call with scratch then waits for its end. */
HELPER int allocate(void** address, size_t bytes, void* stream) {
  const int status = allocate_in_pool(address, bytes, stream);
  return status == 801 ? allocate_plainly(address, bytes) : status;
}
HELPER void release(void* address, void* stream) {
  if (free_in_pool(address, stream) != 0 && synchronize(stream) == 0)
    free_plainly(address);
}

/* A result beyond 64 bits sets `overflow`. Division rounds as in Python, and by 0 gives 0. */
HELPER int64_t add(int* overflow, int64_t a, int64_t b) { return *overflow |= __builtin_add_overflow(a, b, &a), a; }
HELPER int64_t sub(int* overflow, int64_t a, int64_t b) { return *overflow |= __builtin_sub_overflow(a, b, &a), a; }
HELPER int64_t mul(int* overflow, int64_t a, int64_t b) { return *overflow |= __builtin_mul_overflow(a, b, &a), a; }
HELPER int64_t modulo(int64_t a, int64_t b) {
  if (b == 0 || b == -1)
    return 0;
  return a % b != 0 && (a % b < 0) != (b < 0) ? a % b + b : a % b;
}
HELPER int64_t floor_divide(int* overflow, int64_t a, int64_t b) {
  return b == 0 || b == -1 ? mul(overflow, a, b) : a / b - (a % b != modulo(a, b));
}
HELPER int64_t ceil_divide(int* overflow, int64_t a, int64_t b) {
  return floor_divide(overflow, a, b) + (modulo(a, b) != 0);
}
HELPER int64_t min64(int64_t a, int64_t b) { return a < b ? a : b; }
HELPER int64_t max64(int64_t a, int64_t b) { return a < b ? b : a; }
HELPER int64_t shift_left(int64_t a, uint64_t count) { return count < 64 ? (int64_t)((uint64_t)a << count) : 0; }
HELPER int64_t shift_right(int64_t a, uint64_t count) { return a >> (count < 63 ? count : 63); }

/* A real number travels as the bits of a double. */
HELPER double real(int64_t bits) { return (union { int64_t bits; double real; }){.bits = bits}.real; }
HELPER int64_t bits(double real) { return (union { int64_t bits; double real; }){.real = real}.bits; }

typedef struct {
  void* data;
  int64_t bytes;   /* From the lowest element to past the highest. */
  uintptr_t begin; /* The lowest element. */
  int repeats;     /* A stride of 0 puts several elements in one place. */
} tensor;

/* Makes `strides` row-major unless they are declared. */
HELPER tensor describe(int* invalid, const void* data, int element_bytes, int rank, const int64_t* shape,
                       int64_t* strides, int declared) {
  tensor t = {(void*)data, element_bytes, (uintptr_t)data, 0};
  int empty = 0;
  for (int d = rank - 1; d >= 0; --d) {
    if (!declared)
      strides[d] = d == rank - 1 ? 1 : mul(invalid, strides[d + 1], shape[d + 1]);
    *invalid |= shape[d] < 0;
    empty |= shape[d] <= 0;
  }
  for (int d = 0; d < rank && !empty; ++d) {
    const int64_t reach = mul(invalid, mul(invalid, shape[d] - 1, strides[d]), element_bytes);
    t.bytes = reach < 0 ? sub(invalid, t.bytes, reach) : add(invalid, t.bytes, reach);
    t.begin += reach < 0 ? (uintptr_t)reach : 0;
    t.repeats |= shape[d] > 1 && strides[d] == 0;
  }
  t.bytes = empty ? 0 : t.bytes;
  return t;
}

HELPER int is_valid(tensor t, int element_bytes) {
  return t.bytes == 0 || (t.data && (uintptr_t)t.data % element_bytes == 0);
}
HELPER int is_aligned(tensor t) { return t.bytes != 0 && (uintptr_t)t.data % 16 == 0; }
HELPER int overlap(tensor a, tensor b) {
  return a.bytes != 0 && b.bytes != 0 && a.begin < b.begin + b.bytes && b.begin < a.begin + a.bytes;
}

/* `limit` is the most blocks to start. */
HELPER int find_kernel(void** function, int64_t* limit, void* module, const char* name, int threads, int shared,
                       int persistent, int cluster) {
  int status = 0, device = 0, multiprocessors = 0, resident = 0;
  TRY(get_function(function, module, name));
  TRY(allow_shared_bytes(*function, shared));
  *limit = most_blocks(threads);
  if (persistent) {
    TRY(get_device(&device));
    TRY(count_multiprocessors(&multiprocessors, device));
    TRY(count_resident_blocks(&resident, *function, threads, shared));
    *limit = max64(resident * multiprocessors / cluster, 1) * cluster;
  }
  return status;
}
)c";

} // namespace

std::string launcherSupport(bool isCuda) { return std::string(isCuda ? kCuda : kHip) + kCommon; }

} // namespace tlc::runtime
