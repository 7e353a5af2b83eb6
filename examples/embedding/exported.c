/* Launches what `tlc export axpy.py` wrote, with the CUDA driver and nothing else. */
#include "axpy.h"

#include <stdio.h>
#include <stdlib.h>

/* As in cuda.h, which this example does without. */
int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void** context, int device);
int cuCtxPushCurrent_v2(void* context);
int cuMemAlloc_v2(void** address, size_t bytes);
int cuMemcpyHtoD_v2(void* to, const void* from, size_t bytes);
int cuMemcpyDtoH_v2(void* to, const void* from, size_t bytes);

static void check(int status) {
  if (status != 0) {
    fprintf(stderr, "the driver gave the status %d\n", status);
    exit(1);
  }
}

static void* on_gpu(const void* values, size_t bytes) {
  void* address = NULL;
  check(cuMemAlloc_v2(&address, bytes));
  check(cuMemcpyHtoD_v2(address, values, bytes));
  return address;
}

int main(void) {
  void* context = NULL;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxPushCurrent_v2(context));

  float values[] = {1, 2, 3};
  void *x = on_gpu(values, sizeof values), *y = on_gpu(values, sizeof values);
  axpy_module module;
  check(axpy_load(&module));
  check(axpy_launch(&module, 10, x, y, 3, NULL));
  check(cuMemcpyDtoH_v2(values, y, sizeof values));
  check(axpy_unload(&module));
  printf("%g %g %g\n", values[0], values[1], values[2]);
}
