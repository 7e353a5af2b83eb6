"""Sums and products of 16-bit floats take two elements in an instruction, and round as they would alone."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from harness import assert_close, normal, random
from programs import launch, messages, whole

PAIRS = "two at a time"


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
@pytest.mark.parametrize("size", [2048, 2043])
def test_each_half_rounds_alone(run, dtype, size):
    # Any bits at all: subnormal numbers, infinities and NaN too.
    x, y = (random().integers(0, 2**16, size, np.uint16).view(dtype) for _ in range(2))
    x[::3], y[::3] = normal(2, len(x[::3]), dtype=dtype)
    x[:4], y[:4] = [0.0, -0.0, 0.0, -0.0], [0.0, 0.0, -0.0, -0.0]
    results = {name: np.zeros(size, dtype) for name in ("Sum", "Difference", "Product", "Chain")}
    body = """
        for j in T.Parallel(2048):
            Sum[j], Difference[j], Product[j] = X[j] + Y[j], X[j] - Y[j], X[j] * Y[j]
            Chain[j] = X[j] * Y[j] + X[j]"""
    launch(run, body, X=x, Y=y, **results)
    assert PAIRS in messages(run)
    with np.errstate(all="ignore"):
        for got, want in zip(results.values(), (x + y, x - y, x * y, x * y + x), strict=True):
            is_number = ~np.isnan(want.astype(np.float32))
            assert np.isnan(got[~is_number].astype(np.float32)).all()
            assert got[is_number].tobytes() == want[is_number].tobytes()


def test_a_fragment_is_updated_in_place(run):
    x, scales, y = normal(16, 64), normal(16), np.zeros((16, 64), np.float16)
    body = """
        x = T.alloc_fragment((16, 64), T.float16)
        T.copy(X, x)
        for i, j in T.Parallel(16, 64):
            x[i, j] = x[i, j] * Scales[i]
            x[i, j] = x[i, j] - Scales[i]
        T.copy(x, Y)"""
    launch(run, body, X=x, Scales=scales, Y=y)
    assert PAIRS in messages(run)
    assert_close(y, x * scales[:, None] - scales[:, None], 0)


def test_a_variable_that_sums_loses_no_term(run):
    x, total = whole(1024, dtype=np.float16), np.zeros(1, np.float32)
    body = """
        part = T.alloc_var(T.float16)
        for j in T.Parallel(1024):
            part += X[j]
        T.atomic_add(Total[0], T.float32(part))"""
    launch(run, body, X=x, Total=total)
    assert "one by one: an iteration may touch what its neighbour writes to `part`" in messages(run)
    assert total[0] == x.astype(np.float32).sum()
