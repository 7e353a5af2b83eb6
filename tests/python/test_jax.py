"""Kernels inside `jax.jit`, on whichever device JAX has."""

import os

import numpy as np
import pytest

import tlc
import tlc.language as T
from harness import assert_close, normal

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax")


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)], autouse=True)
def platform(request):
    if jax.default_backend() != request.param:
        pytest.skip(f"JAX runs on the {jax.default_backend()}")


@tlc.jit
def scaled_and_summed(X, gain: T.float32, block=32):
    M, N = T.dynamic("M"), T.const("N")
    X: T.Tensor((M, N), T.float32)
    Y = T.empty((M, N), T.bfloat16)
    Sums = T.empty((M,), T.float32)
    with T.Kernel(T.ceildiv(M, block)) as b:
        x, sums = T.alloc_fragment((block, N), T.float32), T.alloc_fragment((block,), T.float32)
        T.copy(X[b * block, 0], x)
        T.reduce_sum(x, sums, dim=1)
        T.copy(sums, Sums[b * block])
        for i, j in T.Parallel(block, N):
            Y[b * block + i, j] = gain * x[i, j]
    return Y, Sums


@pytest.mark.parametrize(
    "kernel", [scaled_and_summed, tlc.compile(scaled_and_summed)], ids=["function", "compiled"]
)
def test_a_kernel_runs_between_other_work(kernel):
    @jax.jit
    def step(x):
        (doubled, sums), (halved, _) = kernel(x.T + 1, 2.0), kernel(x.T, 0.5)
        return doubled.astype("float32"), halved.astype("float32"), -sums

    for rows in 40, 7:
        x = normal(24, rows, dtype=np.float32)
        for got, want in zip(step(x), (2 * (x.T + 1), x.T / 2, -(x + 1).sum(0)), strict=True):
            assert_close(np.asarray(got), want, 4e-3)


def test_a_kernel_is_mapped_and_has_a_custom_gradient():
    @jax.custom_vjp
    def tripled(x):
        return scaled_and_summed(x, 3.0)[0].astype("float32")

    tripled.defvjp(lambda x: (tripled(x), None), lambda _, dy: (tripled(dy),))
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4) % 8
    assert_close(np.asarray(jax.jit(jax.vmap(jax.grad(lambda x: (tripled(x) ** 2).sum())))(x)), 18 * x, 0)


def test_errors_are_raised_by_the_trace_or_the_run():
    @tlc.jit
    def cleared(X: T.Tensor((8,), T.float32)):
        with T.Kernel(1):
            T.clear(X)

    with pytest.raises(tlc.Error, match="writes 'X', but JAX's arrays are immutable"):
        jax.jit(cleared)(np.ones(8, np.float32))
    with pytest.raises(tlc.Error, match="'X'"):
        jax.jit(lambda x: scaled_and_summed(x, 1.0))(np.ones((2, 4), np.int32))
    unknown = jax.ffi.ffi_call("tlc_launch", jax.ShapeDtypeStruct((1,), "float32"))
    with pytest.raises(Exception, match="was not traced in this process"):
        unknown(np.ones(1, np.float32), key=np.int64(0)).block_until_ready()
