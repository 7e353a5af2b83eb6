"""A GEMM with a bias and a ReLU, tuned and profiled through TileLang's API. It runs under either compiler."""

import argparse
import itertools

import tilelang
import tilelang.language as T
import torch
from tilelang.autotuner import AutoTuner, set_autotune_inputs
from tilelang.carver.arch import driver
from tilelang.profiler import do_bench

FAST = {tilelang.PassConfigKey.TL_ENABLE_FAST_MATH: True}


def reference(a, b, bias):
    return torch.relu(a.float() @ b.float() + bias.float()).to(a.dtype)


def configurations(m, n, k, dtype=T.float16):
    choices = itertools.product([64, 128], [128], [2, 3])
    return [{"tile_m": tile_m, "tile_n": tile_n, "stages": stages} for tile_m, tile_n, stages in choices]


def dense_layer(m, n, k, dtype=T.float16, tile_m=64, tile_n=64, stages=2):
    tile_k = 128 // getattr(torch, dtype).itemsize

    @T.prim_func
    def layer(
        A: T.Tensor((m, k), dtype),
        B: T.Tensor((k, n), dtype),
        Bias: T.Tensor((n,), dtype),
        Y: T.Tensor((m, n), dtype),
    ):
        with T.Kernel(T.ceildiv(n, tile_n), T.ceildiv(m, tile_m), threads=128) as (x, y):
            a = T.alloc_shared((tile_m, tile_k), dtype)
            b = T.alloc_shared((tile_k, tile_n), dtype)
            total = T.alloc_fragment((tile_m, tile_n), T.float32)
            T.clear(total)
            for step in T.Pipelined(T.ceildiv(k, tile_k), num_stages=stages):
                T.copy(A[y * tile_m, step * tile_k], a)
                T.copy(B[step * tile_k, x * tile_n], b)
                T.gemm(a, b, total)
            for i, j in T.Parallel(tile_m, tile_n):
                total[i, j] = T.max(total[i, j] + Bias[x * tile_n + j], 0)
            T.copy(total, Y[y * tile_m, x * tile_n])

    return layer


tuned_layer = tilelang.autotune(configs=configurations, warmup=2, rep=5, ref_prog=reference)(
    tilelang.jit(out_idx=[-1], pass_configs=FAST)(dense_layer)
)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--size", type=int, default=2048)
    size = parser.parse_args().size
    print("multiprocessors:", driver.get_num_sms())

    kernel = tuned_layer(size, size, size)
    profiler = kernel.get_profiler(tensor_supply_type=tilelang.TensorSupplyType.Normal)
    profiler.assert_allclose(reference, rtol=1e-2, atol=1e-2)
    print(f"decorator: {kernel.config}, {kernel.latency:.4f} ms; the reference {kernel.ref_latency:.4f} ms")
    for backend in "event", "cudagraph":
        print(f"{backend}: {profiler.do_bench(warmup=2, rep=5, backend=backend):.4f} ms")

    device = "cuda" if torch.cuda.is_available() else "cpu"
    inputs = [torch.randn(shape, device=device).half() for shape in [(size, size), (size, size), (size,)]]

    def candidate(tile_m=None, tile_n=None, stages=None):
        return dense_layer(size, size, size, T.float16, tile_m, tile_n, stages)

    tuner = AutoTuner.from_kernel(kernel=candidate, configs=configurations(size, size, size))
    tuner = tuner.set_compile_args(out_idx=[3], target="auto", pass_configs=FAST).set_profile_args(
        ref_prog=reference
    )
    with set_autotune_inputs(inputs):
        result = tuner.run(warmup=2, rep=5)
    torch.testing.assert_close(result.kernel(*inputs), reference(*inputs), rtol=1e-2, atol=0.1)
    print(f"tuner: {result.config}, {do_bench(lambda: result.kernel(*inputs), warmup=2, rep=5):.4f} ms")
    print("source:", len(result.kernel.get_kernel_source().splitlines()), "lines")


if __name__ == "__main__":
    main()
