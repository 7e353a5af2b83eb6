"""The shipped kernels against NumPy."""

import math

import ml_dtypes
import numpy as np
import pytest

import tlc
from arrays import softmax, wide
from harness import assert_close, normal
from programs import whole

HALVES = {np.float16: 2e-3, ml_dtypes.bfloat16: 1.6e-2}


pytestmark = pytest.mark.usefixtures("sanitized")


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("transpose_b", [False, True])
def test_matmul_takes_any_transposes(run, transpose_a, transpose_b):
    a, b = normal(2, 136, 72), normal(2, 72, 200)
    stored = [
        np.ascontiguousarray(x.swapaxes(1, 2)) if t else x for x, t in ((a, transpose_a), (b, transpose_b))
    ]
    c = run.call(tlc.ops.matmul, *stored, transpose_a=transpose_a, transpose_b=transpose_b)
    assert_close(c, wide(a) @ wide(b), 1e-3)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((3, 5, 33), (33, 7)),
        ((40, 64), (2, 3, 64, 24)),
        ((1, 1), (1, 1)),
        ((0, 8), (8, 8)),
        ((8, 0), (0, 8)),
        ((1, 1, 3, 8), (2, 8, 4)),
        ((2, 3, 8), (1, 2, 8, 4)),
        ((2, 1, 3, 8), (3, 8, 4)),
        ((2, 1, 3, 8), (0, 8, 4)),
        ((3, 8), (0, 8, 4)),
    ],
)
def test_matmul_takes_any_shape(run, a_shape, b_shape):
    a, b = normal(*a_shape), normal(*b_shape)
    assert_close(run.call(tlc.ops.matmul, a, b), wide(a) @ wide(b), 1e-3)


def test_matmul_splits_k(run):
    a, b = normal(24, 1000, dtype=ml_dtypes.bfloat16), normal(1000, 72, dtype=ml_dtypes.bfloat16)
    c = run.call(tlc.ops.matmul, a, b, out_dtype="float32", splits=3)
    assert c.dtype == np.float32
    assert_close(c, wide(a) @ wide(b), 1e-5)


ACTIVATIONS = {
    None: lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / 2**0.5)),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
}


@pytest.mark.parametrize(("out_dtype", "splits", "tolerance"), [(None, 1, 1e-3), ("float32", 2, 1e-5)])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_matmul_fuses_a_bias_and_an_activation(run, activation, out_dtype, splits, tolerance):
    a, b, bias = normal(2, 70, 136), normal(136, 200) / 8, normal(200)
    c = run.call(tlc.ops.matmul, a, b, bias=bias, activation=activation, out_dtype=out_dtype, splits=splits)
    assert_close(c, ACTIVATIONS[activation](wide(a) @ wide(b) + bias), tolerance)


def test_matmul_of_integers_takes_a_bias_exactly(run):
    a, b, bias = (
        whole(30, 64, dtype=np.int8),
        whole(64, 33, dtype=np.int8),
        whole(33, dtype=np.int32) * (2**24 + 1),
    )
    c = run.call(tlc.ops.matmul, a, b, bias=bias, activation="relu")
    assert_close(c, np.maximum(a.astype(np.int32) @ b + bias, 0), 0)


def test_relu_keeps_nan(run):
    a = np.array([[np.nan], [-1], [2]], np.float16)
    assert_close(
        run.call(tlc.ops.matmul, a, np.ones((1, 1), np.float16), activation="relu"), [[np.nan], [0], [2]], 0
    )


def test_matmul_of_float32_is_exact_float32(run):
    a, b = normal(70, 50, dtype=np.float32), normal(50, 30, dtype=np.float32)
    assert_close(run.call(tlc.ops.matmul, a, b), wide(a) @ wide(b), 2e-6)


@pytest.mark.parametrize("target", ["sm_75", "sm_89", "sm_90a", "gfx1200", "gfx942"])
@pytest.mark.parametrize(
    ("dtype", "result", "options"),
    [
        (ml_dtypes.float8_e4m3fn, ml_dtypes.bfloat16, {"transpose_b": True}),
        (ml_dtypes.float8_e5m2, np.float32, {"transpose_b": True, "promote": True, "out_dtype": "float32"}),
        (ml_dtypes.float8_e4m3fnuz, ml_dtypes.bfloat16, {}),
        (np.int8, np.int32, {"transpose_b": True, "splits": 2}),
        (np.uint8, np.int32, {}),
        (np.float64, np.float64, {"splits": 2}),
    ],
)
def test_matmul_takes_other_types(run, dtype, result, options):
    a, b = whole(70, 272, dtype=dtype), whole(272, 48, dtype=dtype)
    c = run.call(tlc.ops.matmul, a, np.ascontiguousarray(b.T) if "transpose_b" in options else b, **options)
    assert c.dtype == result
    assert_close(c, (wide(a) @ wide(b)).astype(result), 0)


ROW_SHAPES = [(5, 1), (2, 3, 229), (3, 1000), (3, 8192), (2, 33001)]


@pytest.mark.parametrize("shape", ROW_SHAPES)
def test_softmax(run, shape):
    x = normal(*shape, dtype=np.float32) * 3 - 100
    assert_close(run.call(tlc.ops.softmax, x), softmax(wide(x)), 1e-5)


@pytest.mark.parametrize("shape", ROW_SHAPES)
def test_rms_norm(run, shape):
    x, weight = normal(*shape), normal(shape[-1], dtype=np.float32)
    expected = wide(x) / np.sqrt((wide(x) ** 2).mean(-1, keepdims=True) + 0.25) * weight
    assert_close(run.call(tlc.ops.rms_norm, x, weight, 0.25), expected, 1e-3)


@pytest.mark.parametrize("shape", ROW_SHAPES)
def test_layer_norm_with_a_large_mean(run, shape):
    x, weight, bias = normal(*shape) + np.float16(300), normal(shape[-1]), normal(shape[-1])
    centered = wide(x) - wide(x).mean(-1, keepdims=True)
    expected = centered / np.sqrt(centered.var(-1, keepdims=True) + 1e-5) * weight + bias
    assert_close(run.call(tlc.ops.layer_norm, x, weight, bias, 1e-5), expected, 1e-3)


@pytest.mark.parametrize(
    ("dim", "queries", "keys", "causal", "dtype", "scale"),
    [
        (64, 200, 333, False, np.float16, None),
        (64, 333, 333, True, ml_dtypes.bfloat16, None),
        (96, 130, 70, True, np.float16, -0.2),
        (128, 1, 400, False, ml_dtypes.bfloat16, None),
        (128, 260, 300, True, np.float16, None),
        (256, 129, 129, True, np.float16, None),
        (20, 9, 11, False, np.float16, 0.0),
        (20, 9, 11, True, np.float16, 1e-50),
    ],
)
def test_attention(run, dim, queries, keys, causal, dtype, scale):
    q = normal(2, 2, queries, dim, dtype=dtype)
    k, v = normal(2, 1, keys, dim, dtype=dtype), normal(2, 1, keys, dim, dtype=dtype)
    scores = wide(q) @ wide(k).swapaxes(2, 3) * (dim**-0.5 if scale is None else scale)
    if causal:
        scores = np.where(np.tri(queries, keys, dtype=bool), scores, -np.inf)
    out = run.call(tlc.ops.attention, q, k, v, causal=causal, scale=scale)
    assert_close(out, softmax(scores) @ wide(v), HALVES[dtype])


@pytest.mark.parametrize("dim", [264, 512])
def test_attention_with_wide_heads(run, dim):
    q, k, v = normal(1, 1, 130, dim), normal(1, 1, 40, dim), normal(1, 1, 40, dim)
    expected = softmax(wide(q) @ wide(k).swapaxes(2, 3) * dim**-0.5) @ wide(v)
    assert_close(run.call(tlc.ops.attention, q, k, v), expected, HALVES[np.float16])


@pytest.mark.nvrtc
@pytest.mark.parametrize("dim", [128, 192, 200, 256])
def test_attention_assembles_when_decoding_fills_the_gpu(dim):
    (program,) = tlc.ops.attention.programs(
        normal(132, 8, 1, dim), *normal(2, 132, 1, 16, dim), target="sm_90a"
    )
    assert (program.resources.spilled_bytes, program.resources.warnings) == (0, ())


@pytest.mark.gpu
@pytest.mark.parametrize("run", ["gpu"], indirect=True)
def test_attention_decodes_a_batch_with_heads_of_256(run):
    q, k, v = normal(32, 8, 1, 256), *normal(2, 32, 1, 2048, 256)
    expected = softmax(wide(q) @ wide(k).swapaxes(2, 3) / 16) @ wide(v)
    assert_close(run.call(tlc.ops.attention, q, k, v), expected, HALVES[np.float16])


@pytest.mark.parametrize(
    ("batch", "heads", "length", "dim", "causal"),
    [(3, 2, 197, 72, False), (2, 2, 77, 40, False), (1, 2, 150, 160, False), (9, 8, 200, 64, True)],
)
@pytest.mark.parametrize("target", ["sm_90a", "sm_80"])
def test_attention_on_views_of_tokens_and_heads(run, batch, heads, length, dim, causal):
    q, k, v = normal(3, batch, length, heads, dim).swapaxes(2, 3)
    scores = wide(q) @ wide(k).swapaxes(2, 3) * dim**-0.5
    expected = softmax(np.where(np.tri(length, dtype=bool) | (not causal), scores, -np.inf)) @ wide(v)
    assert_close(run.call(tlc.ops.attention, q, k, v, causal=causal), expected, HALVES[np.float16])
    assert run.target != "sm_90a" or run.program.source.count("tlc::tma_load(") >= 3


def test_attention_gives_neighbouring_heads_the_same_keys(run):
    q, k, v = normal(1, 6, 8, 64), normal(1, 3, 8, 64), normal(1, 3, 8, 64)
    expected = softmax(wide(q) @ wide(k).repeat(2, 1).swapaxes(2, 3) / 8) @ wide(v).repeat(2, 1)
    assert_close(run.call(tlc.ops.attention, q, k, v), expected, HALVES[np.float16])


@pytest.mark.parametrize(("queries", "keys", "splits"), [(1, 1100, 4), (3, 200, 8), (150, 700, 2), (1, 0, 2)])
def test_attention_splits_its_keys(run, queries, keys, splits):
    """Some splits get no keys, and the scores of others are far below the rest."""
    q, k, v = normal(2, 4, queries, 64), normal(2, 2, keys, 64), normal(2, 2, keys, 64)
    k[0, :, : keys // 3] *= 30
    scores = wide(q) @ wide(k).repeat(2, 1).swapaxes(2, 3) / 8
    expected = softmax(scores) @ wide(v).repeat(2, 1) if keys else np.zeros(q.shape)
    assert_close(run.call(tlc.ops.attention, q, k, v, splits=splits), expected, HALVES[np.float16])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tlc.ops.matmul(normal(4, 5), normal(6, 7)), "inner sizes 5 and 6 differ"),
        (lambda: tlc.ops.matmul(normal(2, 4, 5), normal(3, 5, 7)), "batches differ"),
        (lambda: tlc.ops.matmul(normal(5), normal(5, 7)), "needs matrices"),
        (lambda: tlc.ops.matmul(normal(4, 4), np.ones((4, 4))), "a is float16, b is float64"),
        (lambda: tlc.ops.matmul(normal(4, 4), normal(4, 4), activation="elu"), "choose one of relu, silu"),
        (lambda: tlc.ops.matmul(normal(4, 4), normal(4, 4), bias=normal(5)), "a bias for each of 4 columns"),
        (lambda: tlc.ops.matmul(*whole(2, 4, 4, dtype=np.int8), activation="gelu"), "no activation but relu"),
        (lambda: tlc.ops.attention(*normal(3, 1, 1, 8, 64), splits=0), "splits must be .* at least 1, not 0"),
        (lambda: tlc.ops.attention(*normal(3, 1, 1, 8, 64), scale=math.nan), "scale must be finite"),
        (lambda: tlc.ops.attention(*normal(3, 1, 1, 8, 64), block_M=64), "no keyword 'block_M'; .* block_Q"),
        (lambda: tlc.ops.attention(*normal(3, 1, 1, 8, 64), scale=1e39), "scale must be finite as a float32"),
        (lambda: tlc.ops.attention(*normal(3, 1, 1, 8, 64), scale="1"), "scale must be finite"),
        (lambda: tlc.ops.attention(*normal(3, 1, 1, 8, 64), causal="False"), "causal must be True or False"),
        (lambda: tlc.ops.attention(*normal(4, 1, 1, 8, 64)), "causal must be True or False"),
        (lambda: tlc.ops.attention(*normal(3, 1, 1, 8, 64), casual=True), "'casual'; did you mean 'causal'"),
        (lambda: tlc.ops.matmul(*normal(2, 4, 4), transpose_B=True), "did you mean 'transpose_b'"),
        (lambda: tlc.ops.matmul(*normal(2, 4, 4), transpose_b="no"), "transpose_b must be True or False"),
        (lambda: tlc.ops.conv(*normal(2, 1, 4, 4), strides=2), "conv takes .* did you mean 'stride'"),
        (lambda: tlc.ops.conv_backward_weight(*normal(2, 1, 4, 4), 1, deterministic="no"), "True or False"),
        (lambda: tlc.ops.rms_norm(normal(4, 8), normal(8), epsilon=1), "its options are eps, target"),
        (lambda: tlc.ops.rms_norm(normal(4, 8), normal(8), eps=1e39), "eps must be finite"),
        (lambda: tlc.ops.matmul(*normal(2, 4, 4), splits=-1), "splits must be"),
        (lambda: tlc.ops.matmul(*normal(2, 4, 4), block_K=16.5), "block_K must be an integer"),
        (lambda: tlc.ops.matmul(*normal(2, 4, 4), stages=-1), "stages must be an integer of at least 0"),
        (lambda: tlc.ops.matmul(*normal(2, 4, 4), paired="no"), "True or False"),
        (lambda: tlc.ops.matmul(*normal(2, 4, 4), shared_a=True), "no keyword 'shared_a'"),
        (lambda: tlc.ops.sparse_matmul(*normal(3, 4, 4), block_N=0), "block_N must be"),
        (lambda: tlc.ops.softmax(normal(4, 8), chunk=-4), "chunk must be"),
        (lambda: tlc.ops.rms_norm(normal(4, 8), normal(8), rows=0), "rows must be"),
        (lambda: tlc.ops.softmax(normal(4, 0)), "at least one element"),
        (lambda: tlc.ops.attention(normal(1, 3, 8, 64), *[normal(1, 2, 8, 64)] * 2), "multiple of k's"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(tlc.Error, match=message):
        call()


@pytest.mark.gpu
@pytest.mark.parametrize("tiles", [{}, {"splits": 2}, {"paired": True}])
def test_a_product_that_starts_early_waits_for_its_operand(tiles):
    """Each product permutes the columns of the last, into memory that the one before that read."""
    import torch

    size, count = 512, 200
    start, step = (
        torch.randn(size, size, device="cuda").half(),
        torch.eye(size, device="cuda").half().roll(1, 1),
    )

    def chain():
        x = start
        for _ in range(count):
            x = tlc.ops.matmul(x, step, **tiles)
        return x

    eager, graph = chain(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = chain()
    graph.replay()
    assert torch.equal(eager, start.roll(count, 1))
    assert torch.equal(captured, eager)
