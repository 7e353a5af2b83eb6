"""NaN, infinities, and tiny and huge values in the shipped kernels, against NumPy in float64."""

import ml_dtypes
import numpy as np
import pytest

from arrays import softmax, wide
from harness import assert_close, normal
from test_ops import ACTIVATIONS, HALVES
from test_quantized_ops import ROUNDING, random_weights, with_weights
from tlc import ops

BF16 = ml_dtypes.bfloat16


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def attention(q, k, v, scale, causal=False):
    """As in PyTorch, a query whose scores are all minus infinity gives zeros."""
    scores = wide(q) @ wide(k).swapaxes(2, 3) * scale
    if causal:
        scores = np.where(np.tri(*scores.shape[2:], dtype=bool), scores, -np.inf)
    return np.where(np.isneginf(scores).all(-1, keepdims=True), 0, softmax(scores)) @ wide(v)


@pytest.mark.parametrize(
    ("queries", "options"),
    [(2, {}), (2, {"splits": 4}), (150, {"causal": True}), (2, {"scale": 3.0})],
)
def test_attention_with_scores_that_are_not_finite(run, queries, options):
    q, k, v = (normal(1, 6, length, 16) for length in (queries, 300, 300))
    q[..., 0] = 1
    for head, keys in enumerate([slice(140), slice(130, None), slice(None)]):
        k[0, head, keys, 0] = -np.inf
    k[0, 3, 100, 0], k[0, 4, :140, 0], q[0, 5, 1, 3] = np.inf, np.nan, np.nan
    expected = attention(q, k, v, options.get("scale", 0.25), "causal" in options)
    assert_close(run.call(ops.attention, q, k, v, **options), expected, HALVES[np.float16])


@pytest.mark.parametrize("splits", [1, 2])
@pytest.mark.parametrize(("dtype", "size"), [(np.float16, 30000), (BF16, 1e17)])
def test_attention_with_huge_scores(run, dtype, size, splits):
    """The best keys tie, and the splits hold different numbers of them."""
    q, k, v = (
        np.zeros((1, 1, 4, 16), dtype),
        np.zeros((1, 1, 300, 16), dtype),
        normal(1, 1, 300, 16, dtype=dtype),
    )
    q[..., 0], k[..., 0] = np.array([1, -1, 0.37, 0.011]) * size, size
    k[0, 0, ::7, 0] = size / 2
    got = run.call(ops.attention, q, k, v, splits=splits)
    assert_close(got, attention(q, k, v, 0.25), HALVES[dtype])


def extreme_rows(width, dtype):
    x = normal(9, width, dtype=np.float64)
    x[0, -1], x[1, 1], x[2, : width - 2], x[3], x[4] = np.nan, np.inf, -np.inf, -np.inf, np.nan
    limits = ml_dtypes.finfo(dtype)
    x[5] *= float(limits.max) / 8
    x[6] *= float(limits.smallest_normal) * 64
    x[7] = float(limits.max) * 0.9
    return x.astype(dtype)


def assert_rows_close(got, wanted, tolerance):
    for row, wanted_row in zip(got, wanted, strict=True):
        assert_close(row, wanted_row, tolerance)


ROWS = pytest.mark.parametrize(
    ("dtype", "tolerance", "options"),
    [(np.float16, 1e-3, {}), (BF16, 8e-3, {}), (np.float32, 1e-5, {"chunk": 64})],
)


@ROWS
def test_softmax(run, dtype, tolerance, options):
    x = extreme_rows(229, dtype)
    assert_rows_close(run.call(ops.softmax, x, **options), softmax(wide(x)), tolerance)


@ROWS
@pytest.mark.parametrize("eps", [0.0, 1e-5])
def test_norms(run, dtype, tolerance, options, eps):
    x, weight = extreme_rows(229, dtype), normal(229, dtype=dtype)

    def normalized(x):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + eps) * wide(weight)

    assert_rows_close(run.call(ops.rms_norm, x, weight, eps, **options), normalized(wide(x)), tolerance)
    got = run.call(ops.layer_norm, x, weight, np.zeros(229, dtype), eps, **options)
    assert_rows_close(got, normalized(wide(x) - wide(x).mean(-1, keepdims=True)), tolerance)


@pytest.mark.parametrize("splits", [1, 2])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations(run, activation, splits):
    a = np.array([[np.nan], [np.inf], [-np.inf], [1e38], [-1e38], [-200], [1e-30], [0]], BF16)
    got = run.call(ops.matmul, a, np.ones((1, 1), BF16), activation=activation, splits=splits)
    assert_rows_close(got, ACTIVATIONS[activation](wide(a)).astype(np.float32), 8e-3)


@pytest.mark.parametrize("dtype", [np.float16, BF16, ml_dtypes.float8_e5m2])
def test_sparse_compress_keeps_every_nonzero(run, dtype):
    tiny = float(ml_dtypes.finfo(dtype).smallest_subnormal)
    a = np.array([[-0.0, 0, np.nan, tiny, 0, -np.inf, 0, np.inf]], dtype)
    values, _ = run.call(ops.sparse_compress, a)
    assert_close(values.view(dtype), [[np.nan, tiny, -np.inf, np.inf]], 0)


@pytest.mark.parametrize(
    ("code", "dtype", "group", "zero_point", "interleaved", "splits"),
    [
        ("uint4", np.float16, 128, False, False, 1),
        ("int4", BF16, 64, True, True, 2),
        ("int2", BF16, 320, False, False, 1),
    ],
)
def test_few_tokens_times_quantized_weights(run, code, dtype, group, zero_point, interleaved, splits):
    weights, w = random_weights(code, 40, 320, group, zero_point)
    x = normal(5, 320, dtype=dtype)
    x[0, 77], x[1, 319], x[2, 3], x[3, 130] = np.inf, -np.inf, np.nan, ml_dtypes.finfo(dtype).max / 16
    product = with_weights(ops.quantized_matmul, weights.interleave() if interleaved else weights)
    wanted = (wide(x)[:, None] * w).sum(-1)
    assert {np.inf, -np.inf} <= set(wanted[0])
    assert_rows_close(run.call(product, x, splits=splits), wanted, ROUNDING[dtype])
