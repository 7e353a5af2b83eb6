/* Calls the shipped ops from C. The tensors are the host's, so the simulator runs them. */
#include <tlc/c_api.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The bits of float16 numbers. */
enum { QUARTER = 0x3400, ONE = 0x3c00, TWO = 0x4000, THREE = 0x4200, MOST_ELEMENTS = 8192 };

static void check(tlc_error* error) {
  if (!error)
    return;
  fprintf(stderr, "%s\n", tlc_error_message(error));
  tlc_error_free(error);
  exit(1);
}

static DLTensor filled(uint16_t* data, uint16_t bits, int rank, int64_t* shape) {
  for (int index = 0; index < MOST_ELEMENTS; ++index)
    data[index] = bits;
  return (DLTensor){data, {kDLCPU, 0}, rank, {kDLFloat, 16, 1}, shape, NULL, 0};
}

static void run_and_print(const char* op, const tlc_op_argument* arguments, size_t count) {
  static uint16_t data[MOST_ELEMENTS];
  int64_t shape[4], strides[4];
  DLTensor result = {data, {kDLCPU, 0}, 4, {0}, shape, strides, 0};
  tlc_call* call = NULL;
  check(tlc_op_prepare(op, arguments, count, &call));
  check(tlc_call_infer_output(call, 0, &result));
  check(tlc_call_launch(call, &result, 1, NULL));
  tlc_call_free(call);
  printf("%s %#x\n", op, data[0]);
}

int main(void) {
  static uint16_t first[MOST_ELEMENTS], second[MOST_ELEMENTS];
  const DLTensor a = filled(first, TWO, 2, (int64_t[]){16, 128});
  const DLTensor w = filled(second, QUARTER, 2, (int64_t[]){64, 128});
  const tlc_op_argument product[] = {{"a", TLC_OP_TENSOR, {.as_tensor = &a}},
                                     {"b", TLC_OP_TENSOR, {.as_tensor = &w}},
                                     {"transpose_b", TLC_OP_BOOL, {.as_bool = true}}};
  run_and_print("matmul", product, 3);

  /* Each code is 10, which is 2 above the middle one, and each scale is a quarter. */
  static uint8_t nibbles[64 * 64];
  memset(nibbles, 0xaa, sizeof nibbles);
  const DLTensor codes = {nibbles, {kDLCPU, 0}, 2, {kDLUInt, 8, 1}, (int64_t[]){64, 64}, NULL, 0};
  const DLTensor scales = filled(second, QUARTER, 2, (int64_t[]){1, 64});
  const tlc_op_argument layer[] = {{"x", TLC_OP_TENSOR, {.as_tensor = &a}},
                                   {"quantized.dtype", TLC_OP_TEXT, {.as_text = "uint4"}},
                                   {"quantized.columns", TLC_OP_INT, {.as_int = 128}},
                                   {"quantized.codes", TLC_OP_TENSOR, {.as_tensor = &codes}},
                                   {"quantized.scales", TLC_OP_TENSOR, {.as_tensor = &scales}}};
  run_and_print("quantized_matmul", layer, 5);

  int64_t heads[] = {1, 2, 24, 64};
  const DLTensor q = filled(first, ONE, 4, heads), v = filled(second, THREE, 4, heads);
  const tlc_op_argument attention[] = {{"q", TLC_OP_TENSOR, {.as_tensor = &q}},
                                       {"k", TLC_OP_TENSOR, {.as_tensor = &q}},
                                       {"v", TLC_OP_TENSOR, {.as_tensor = &v}},
                                       {"causal", TLC_OP_BOOL, {.as_bool = true}}};
  run_and_print("attention", attention, 4);
}
