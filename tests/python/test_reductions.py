"""Reductions and scans on any dimension, type, space and thread count."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tlc
import tlc.language as T
from harness import nans
from programs import check, launch, messages, whole


def reduction(run, kind, x, dim, threads=128, into=None, spaces="fragment fragment", keep=False, clear=True):
    y = whole(*x.sum(axis=dim, keepdims=keep or x.ndim == 1).shape, dtype=into or x.dtype, low=0)
    source, destination = spaces.split()
    body = f"""
        x = T.alloc_{source}(X.shape, X.dtype)
        y = T.alloc_{destination}(Y.shape, Y.dtype)
        T.copy(X, x)
        T.copy(Y, y)
        T.reduce_{kind}(x, y, dim={dim}, clear={clear})
        T.copy(y, Y)
    """
    check(run, body, threads=threads, X=x, Y=y)


@pytest.mark.parametrize("kind", ["sum", "max", "min", "abssum", "absmax", "bitand", "bitor", "bitxor"])
def test_kinds_give_padding_their_identity(run, kind):
    low, high = {"max": (-90, -10), "min": (10, 90)}.get(kind, (-90, 90))
    x = whole(5, 37, dtype=np.int32, low=low, high=high)
    reduction(run, kind, x | 0x55 if kind == "bitand" else x, dim=1, threads=96)


@pytest.mark.parametrize(
    ("shape", "dim", "threads"),
    [
        ((1,), 0, 32),
        ((48,), 0, 48),
        ((7,), 0, 256),
        ((1000,), -1, 160),
        ((4096,), 0, 1024),
        ((1, 229), 1, 128),
        ((229, 1), 1, 128),
        ((1, 64), 0, 128),
        ((3, 5), 0, 1),
        ((6, 24), 1, 33),
        ((24, 6), 0, 100),
        ((64, 64), 0, 128),
        ((2, 768), 1, 384),
        ((300, 3), 1, 64),
        ((4, 6, 20), 0, 64),
        ((4, 6, 20), 1, 96),
        ((4, 6, 20), -1, 512),
        ((2, 3, 5, 8), -2, 128),
    ],
    ids=str,
)
def test_each_element_is_summed_once(run, shape, dim, threads):
    reduction(run, "sum", whole(*shape, low=1, high=99), dim, threads, clear=threads % 64 == 0)


@pytest.mark.parametrize("spaces", ["shared shared", "shared fragment", "fragment shared"])
@pytest.mark.parametrize(("dim", "keep", "clear"), [(0, True, False), (1, False, False), (1, True, True)])
def test_spaces_and_kept_axes(run, spaces, dim, keep, clear):
    reduction(run, "sum", whole(12, 40), dim, spaces=spaces, keep=keep, clear=clear)


@pytest.mark.parametrize(
    ("kind", "dtype", "into", "low", "high"),
    [
        ("sum", np.float16, np.float32, 1000, 2000),
        ("sum", np.float16, np.float16, -3, 3),
        ("max", bfloat16, bfloat16, -100, -1),
        ("absmax", np.float16, np.float16, -100, 50),
        ("sum", np.float64, np.float64, 2**40, 2**41),
        ("sum", np.int8, np.int32, 100, 127),
        ("sum", np.int8, np.int8, 100, 127),
        ("abssum", np.int8, np.int32, -128, -120),
        ("min", np.int16, np.int16, -30000, 30000),
        ("max", np.uint8, np.uint8, 0, 255),
        ("absmax", np.uint8, np.uint8, 0, 255),
        ("min", np.uint32, np.uint32, 0, 2**32 - 1),
        ("sum", np.uint8, np.float32, 128, 255),
        ("sum", np.int64, np.int64, 2**40, 2**41),
        ("sum", np.bool_, np.int32, 0, 1),
        ("bitor", np.bool_, np.bool_, 0, 1),
        ("max", np.bool_, np.bool_, 0, 1),
        ("min", np.bool_, np.bool_, 0, 1),
    ],
)
@pytest.mark.parametrize("target", ["sm_90a"])
def test_types(run, kind, dtype, into, low, high):
    reduction(run, kind, whole(3, 70, dtype=dtype, low=low, high=high), dim=1, into=into)


def test_the_maximum_of_minus_infinity(run):
    reduction(run, "max", np.full((3, 50), -np.inf, np.float32), dim=1)


@pytest.mark.parametrize(
    ("dim", "threads", "policy"),
    [(0, 128, "Square"), (1, 128, "FullCol"), (0, 256, "FullRow"), (1, 256, "Square"), (1, 224, "Square")],
)
def test_an_accumulator_is_reduced_and_the_result_broadcast(run, dim, threads, policy):
    body = f"""
        a = T.alloc_shared((64, 16), T.float16)
        b = T.alloc_shared((16, 40), T.float16)
        c = T.alloc_fragment((64, 40), T.float32)
        line = T.alloc_fragment(c.shape[{1 - dim}], T.float32)
        all = T.alloc_fragment(1, T.float32)
        T.copy(A, a)
        T.copy(B, b)
        T.gemm(a, b, c, clear_accum=True, policy=T.GemmWarpPolicy.{policy})
        T.reduce_sum(c, line, dim={dim})
        T.reduce_sum(line, all, dim=0)
        for i, j in T.Parallel(64, 40):
            C[i, j] = c[i, j] - line[{"ji"[dim]}] + all[0]
    """
    a, b = whole(64, 16, dtype=np.float16), whole(16, 40, dtype=np.float16)
    check(run, body, threads=threads, A=a, B=b, C=nans((64, 40), np.float32))


STATEMENTS = {
    "both axes into one": """
        T.reduce_sum(x, line, dim=0)
        T.reduce_max(x, line, dim=1, clear=False)
    """,
    "a slice of columns": "T.reduce_sum(x[:, 3:20], line, dim=1)",
    "a slice at a run-time corner": "T.reduce_sum(x[n : n + 5, :], line, dim=0)",
    "into a slice": "T.reduce_sum(x[2:10, :], line[5:13], dim=1)",
    "a row into an element": "T.reduce_sum(x[n, :], line[7:8], dim=0)",
    "into a row of its own source": "T.reduce_sum(x, x[0, :], dim=0, clear=False)",
    "in a loop": """
        for k in range(n):
            T.reduce_max(x, line, dim=0)
            for i, j in T.Parallel(24, 24):
                x[i, j] += line[i] * k - line[j]
    """,
    "as a condition": """
        top = T.alloc_fragment(1, T.float32)
        T.reduce_max(line, top, dim=0)
        while top[0] < 6:
            for i in T.Parallel(24):
                line[i] += i % 3
            T.reduce_max(line, top, dim=0)
    """,
    "a scan of a slice": "T.cumsum(x[2:9, 3:20], dim=1)",
    "a scan between overlapping slices": "T.cumsum(x[0:8, :], x[4:12, :], dim=0, reverse=True)",
    "a scan of a reduction": """
        T.reduce_sum(x, line, dim=1)
        T.cumsum(line)
    """,
}


@pytest.mark.parametrize("space", ["fragment", "shared"])
@pytest.mark.parametrize("name", STATEMENTS)
@pytest.mark.parametrize("target", ["sm_90a"])
def test_reductions_among_other_statements(run, name, space):
    before = f"""
        x = T.alloc_{space}((24, 24), T.float32)
        line = T.alloc_{space}(24, T.float32)
        T.copy(X, x)
        T.copy(Line, line)
    """
    check(
        run,
        (before, STATEMENTS[name], "T.copy(x, X)\nT.copy(line, Line)"),
        X=whole(24, 24),
        Line=whole(24),
        n=3,
    )


@pytest.mark.parametrize(
    ("shape", "dim", "reverse", "space", "threads", "dtype"),
    [
        ((1,), 0, False, "shared", 32, np.float32),
        ((100,), 0, False, "shared", 128, np.int32),
        ((1025,), -1, True, "fragment", 96, np.int64),
        ((7, 33), 1, False, "fragment", 48, np.float16),
        ((33, 7), 0, True, "shared", 64, np.float32),
        ((3, 9, 4), 1, True, "fragment", 256, np.float64),
    ],
    ids=str,
)
def test_scans_in_place(run, shape, dim, reverse, space, threads, dtype):
    body = f"""
        x = T.alloc_{space}(X.shape, X.dtype)
        T.copy(X, x)
        T.cumsum(x, dim={dim}, reverse={reverse})
        T.copy(x, X)
    """
    check(run, body, threads=threads, X=whole(*shape, dtype=dtype))


def test_a_scan_sums_in_the_type_of_its_destination(run):
    body = """
        x = T.alloc_shared(200, T.uint8)
        y = T.alloc_fragment(200, T.int32)
        T.copy(X, x)
        T.cumsum(x, y)
        T.copy(y, Y)
        T.copy(x, X)
    """
    check(run, body, X=whole(200, dtype=np.uint8, low=100, high=255), Y=nans(200, np.int32))


def test_a_scan_keeps_infinities_and_nan_behind_it(run):
    body = """
        x = T.alloc_shared(70, T.float32)
        T.copy(X, x)
        T.cumsum(x)
        T.copy(x, X)
    """
    x = whole(70)
    x[[20, 50]] = np.inf, np.nan
    want = np.cumsum(x)
    launch(run, body, X=x)
    np.testing.assert_array_equal(x, want)


@pytest.mark.parametrize(
    ("kind", "dim", "steps"), [("sum", 1, 3), ("abssum", 0, 3), ("min", 1, 3), ("absmax", 1, 0)]
)
def test_a_loop_that_only_folds_joins_its_threads_once(run, kind, dim, steps):
    x, y = whole(3, 37, 200), whole((200, 37)[dim], low=-9, high=9)
    body = f"""
        x, y = T.alloc_fragment((37, 200), X.dtype), T.alloc_fragment(Y.shape, Y.dtype)
        T.copy(Y, y)
        for k in range(steps):
            T.copy(X[k, :, :], x)
            T.reduce_{kind}(x, y, dim={dim}, clear=False)
        T.copy(y, Y)
    """
    check(run, body, X=x, Y=y, steps=steps)
    assert "each thread keeps its own part" in messages(run)


def test_a_running_sum_that_is_rescaled_joins_its_threads_once(run):
    @tlc.jit(fast_math=True)
    def running(X: T.Tensor((3, 5, 200), T.float32), Y: T.Tensor((5,), T.float32)):
        with T.Kernel(1, threads=128):
            x = T.alloc_fragment((5, 200), T.float32)
            total, latest = T.alloc_fragment((5,), T.float32), T.alloc_fragment((5,), T.float32)
            T.copy(Y, total)
            for k in range(3):
                T.copy(X[k, :, :], x)
                T.reduce_sum(x, latest, dim=1)
                for i in T.Parallel(5):
                    total[i] = total[i] * X[k, i, 0] + latest[i]
            T.copy(total, Y)

    x, y = whole(3, 5, 200), whole(5)
    wanted = y.copy()
    for tile in x:
        wanted = wanted * tile[:, 0] + tile.sum(1)
    run(running, x, y, sanitize=True)
    np.testing.assert_array_equal(y, wanted)
    assert "each thread keeps its own part" in messages(run)
