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


def test_ops_run_under_jit_with_their_gradients():
    @jax.custom_vjp
    def norm(x, weight):
        return tlc.ops.rms_norm(x, weight)

    norm.defvjp(lambda *saved: (norm(*saved), saved), lambda saved, dy: tlc.ops.rms_norm_backward(dy, *saved))

    def plain(x, weight):
        return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weight

    x, weight = normal(9, 40, dtype=np.float32), normal(40, dtype=np.float32)
    ours, theirs = (jax.jit(jax.grad(lambda *xs, f=f: (f(*xs) ** 3).sum(), (0, 1))) for f in (norm, plain))
    for got, want in zip(ours(x, weight), theirs(x, weight), strict=True):
        assert_close(np.asarray(got), np.asarray(want), 1e-5)


def test_an_op_takes_functions_records_and_constant_arrays():
    x, w, shift = normal(5, 64), normal(16, 64), normal(32, dtype=np.float32)[::2]
    weights = tlc.quantization.quantize(w, "uint4", 32)

    @jax.jit
    def step(x, gain):
        def epilogue(value, row, column, shift):
            return value * gain[row] + shift[column]

        return tlc.ops.matmul(x, w.T, epilogue=epilogue, extras=(shift,)), tlc.ops.quantized_matmul(
            x, weights
        )

    gain = normal(5, dtype=np.float32)
    plain, packed = step(x, gain)
    assert_close(np.asarray(plain), np.float32(x) @ w.T * gain[:, None] + shift, 2e-3)
    assert_close(np.asarray(packed), tlc.ops.quantized_matmul(x, weights), 0)


def test_what_an_op_cannot_trace_is_refused():
    x = np.ones((2, 8), np.float32)
    with pytest.raises(tlc.Error, match="'eps' must be static"):
        jax.jit(tlc.ops.rms_norm)(x, x[0], 1e-5)
    with pytest.raises(tlc.Error, match="'softmax' writes 'out'"):
        jax.jit(lambda x: tlc.ops.softmax(x, out=x))(x)


@pytest.mark.parametrize("function", [lambda x: scaled_and_summed(x, 7.0)[1], tlc.ops.softmax])
def test_a_repeated_eager_call_is_queued_and_does_not_wait(function, monkeypatch):
    if jax.default_backend() == "cpu":
        monkeypatch.setattr(
            "tlc._runtime.traceable._is_on_one_gpu", lambda array: isinstance(array, jax.Array)
        )
    x = jax.numpy.asarray(normal(11, 24, dtype=np.float32))
    first = function(x)
    monkeypatch.delattr("tlc._runtime.frameworks.Framework.finish")  # It is what waits.
    assert (function(x) == first).all()
