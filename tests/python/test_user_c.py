"""C in a kernel."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tlc
from harness import assert_close, nans
from programs import launch, source, whole

FUNCTIONS = """
#include <cuda_fp16.h>
__device__ __forceinline__ float blend(float x, half weight, int steps) { return x * weight + steps; }
TL_DEVICE half twice(half x) { return __hadd(x, x); }
TL_DEVICE uint32_t top_bit(uint32_t x) { return x >> 31; }
template <int count, class From, class To>
__device__ void reverse(From* from, To* to) {
  for (int i = 0; i < count; ++i)
    to[i] = float(from[count - 1 - i]);
}
TL_DEVICE void scale_pair(void* pair) {
  __nv_bfloat162& own = *static_cast<__nv_bfloat162*>(pair);
  own = __hmul2(own, __floats2bfloat162_rn(2, 3));
}
"""
IMPORT = f"T.import_source({FUNCTIONS!r})"


def test_numbers_go_in_and_out(run):
    x, y = whole(200), nans((4, 200), "f4")
    body = """
    f = T.alloc_fragment(200, T.float32)
    T.copy(X, f)
    for i in T.Parallel(200):
        Y[0, i] = T.call_extern("float32", "blend", f[i], T.float16(0.5), i)
        Y[1, i] = T.call_pure_extern(T.float16, "twice", T.float16(f[i]))
        Y[2, i] = T.call_extern("top_bit", T.reinterpret(f[i], T.uint32), dtype=T.uint32)
        Y[3, i] = T.call_extern("int32", "__popc", i)
    """
    launch(run, [IMPORT, body], X=x, Y=y)
    assert_close(y, [x / 2 + np.arange(200), 2 * x, x < 0, [i.bit_count() for i in range(200)]], 0)


def test_pointers_reach_each_space(run):
    x, y = whole(128, 8, dtype="f2"), nans((128, 8), "f4")
    body = """
    t, s, own = T.get_thread_binding(), T.alloc_shared((128, 8), T.int32), T.alloc_local(8, T.bfloat16)
    T.call_extern("handle", "reverse<8>", T.access_ptr(X[t, 0], "r", 8), T.access_ptr(s, "w", offset=t * 8))
    T.call_extern("void", "reverse<8>", T.address_of(s[127 - t, 0]), own.data)
    T.call_extern("handle", "scale_pair", T.address_of(own[2]))
    T.call_extern("handle", "reverse<8>", T.access_ptr(own, 1), T.access_ptr(Y[t, :], "w"))
    """
    launch(run, [IMPORT, body], X=x, Y=y)
    assert_close(y, (x[::-1] * [1, 1, 2, 3, 1, 1, 1, 1])[:, ::-1], 0)


def test_a_parallel_loop_passes_pointers_into_a_pipelined_tile(run):
    x, y = whole(5, 64, 8, dtype=bfloat16), nans((5, 64, 8), "f4")
    body = f"""
    with T.Kernel(1, prelude={FUNCTIONS!r}):
        s = T.alloc_shared((64, 8), T.bfloat16)
        for k in T.Pipelined(5, num_stages=2):
            T.copy(X[k, :, :], s)
            for i, j in T.Parallel(64, 2):
                T.call_extern("handle", "reverse<4>", T.access_ptr(s[i, 4 * j]), T.address_of(Y[k, i, 4 * j]))
    """
    launch(run, body, X=x, Y=y)
    assert_close(y, x.reshape(-1, 4)[:, ::-1].reshape(y.shape), 0)


def test_c_uses_its_threads_place_and_its_neighbours(run):
    text = """
    __device__ float exchange(float x, float* all, int* count) {
      all[threadIdx.x] = __fmaf_rn(x, 2, __shfl_xor_sync(~0u, x, 1));
      atomicAdd(count, __popc(__ballot_sync(~0u, x > 0)));
      __syncthreads();
      const float2 pair = __half22float2(__float2half2_rn(all[blockDim.x - 1 - threadIdx.x]));
      return pair.y + __shfl_down_sync(~0u, x, 2, 4);
    }"""
    x, y, count, t = whole(128), nans(128, "f4"), np.zeros(1, "i4"), np.arange(128)
    body = f"""
    T.import_source({text!r})
    t, s = T.get_thread_binding(), T.alloc_shared(128, T.float32)
    Y[t] = T.call_extern("float32", "exchange", X[t], s.access_ptr("rw"), Count.data)
    """
    launch(run, body, X=x, Y=y, Count=count)
    assert_close(y, (2 * x + x[t ^ 1])[::-1] + x[np.where(t % 4 < 2, t + 2, t)], 0)
    assert count[0] == 32 * (x > 0).sum()


def test_functions_of_tilelangs_headers_are_words(run):
    x, y, t = whole(128), np.zeros((3, 128), "f4"), np.arange(128)
    body = """
    t = T.get_thread_binding()
    Y[0, t] = T.call_extern("float32", "tl::shfl_xor_sync", 0xFFFFFFFF, X[t], 3)
    T.call_extern("handle", "tl::__sync_thread_partial<1, 128>")
    Y[1, t] = T.call_extern("float32", "tl::pow_of_int<3>", X[t])
    T.call_extern("handle", "AtomicAdd", T.address_of(Y[2, t // 2 * 2]), X[t])
    """
    launch(run, body, X=x, Y=y)
    assert_close(y, [x[t ^ 3], x**3, (x + x[t ^ 1]) * (t % 2 == 0)], 0)
    assert "user_c" not in run.program.source


def test_c_that_reads_the_blocks_index_is_warned_of():
    kernel = tlc.compile(source("T.import_source('__device__ int y() { return blockIdx.y; }')"))
    assert any("this C reads blockIdx" in one.message for one in kernel.diagnostics)


def test_the_simulator_quotes_the_line_of_c_that_it_cannot_compile():
    text = "__device__ int now() {\n  return clock64();\n}"
    y = nans(1, "i4")
    kernel = tlc.compile(source(f"T.import_source({text!r}); Y[0] = T.call_extern('int32', 'now')", Y=y))
    with pytest.raises(
        tlc.Error, match=r"this kernel's C:\n.*clock64.*\n +return clock64\(\);\nIf only a GPU"
    ):
        kernel(y)


def test_the_simulator_refuses_inline_assembly_and_says_why():
    text = '__device__ int lane() { int n; asm volatile("mov.u32 %0, %%laneid;" : "=r"(n)); return n; }'
    y = nans(1, "i4")
    kernel = tlc.compile(source(f"T.import_source({text!r}); Y[0] = T.call_extern('int32', 'lane')", Y=y))
    assert "%%laneid" in kernel.program.source
    with pytest.raises(tlc.Error, match="its C has inline assembly.*__CUDA_ARCH__"):
        kernel(y)


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("T.call_extern('handle', 'f', T.address_of(T.alloc_fragment(4, T.int32)[0]))", "has no address"),
        ("T.call_extern('handle', 'f', T.alloc_local(4, T.uint4))", "T.view of it as uint8"),
        ("T.call_extern('handle', 'tl::st_bulk_shared<0>')", "TileLang's own headers"),
        ("T.call_extern('f')", "the name of a C function"),
        ("T.access_ptr(Y, 'x')", "must be one of r, w, rw"),
    ],
)
def test_what_c_cannot_be_given_is_refused(body, error):
    with pytest.raises(tlc.Error, match=rf":\d+:\d+: error: .*{error}"):
        _ = tlc.compile(source(body, Y=whole(4)), target="sm_80").program
