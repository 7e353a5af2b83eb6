"""Extremes with their places, sorting, and reductions and scans with a function."""

import numpy as np
import pytest

import tlc
from harness import assert_close, nans
from programs import launch, source, whole


def with_ties(*shape):
    x = whole(*shape, low=-9, high=9)
    for special in np.nan, np.inf, -np.inf:
        x[whole(*shape, low=0, high=12) == 0] = special
    return x


def order(x, axis, descending):
    """Stable, and with NaN last."""
    return np.argsort(-x if descending else x, axis, kind="stable")


def test_argmax_and_argmin_take_the_first_and_pass_over_nan(run):
    body = """
        x, column = T.alloc_fragment((6, 100), T.float32), T.alloc_shared(100, T.int32)
        rows, best = T.alloc_fragment(6, T.int32), T.alloc_fragment(6, T.float32)
        columns, single = T.alloc_shared((1, 100), T.int16), T.alloc_fragment(1, T.int64)
        T.copy(X, x)
        T.argmax(x, rows, values=best)
        T.argmin(x, columns, dim=0)
        T.copy(columns, column)
        T.argmax(column, single)
        T.copy(rows, Places[0:6])
        T.copy(columns, Places[6:106])
        T.copy(single, Places[106:107])
        T.copy(best, Best)
    """
    x, places, best = with_ties(6, 100), nans(107, np.int32), nans(6, np.float32)
    x[1], x[2] = np.nan, np.minimum(x[2], 3)
    launch(run, body, X=x, Places=places, Best=best)
    columns = order(x, 0, False)[0]
    assert_close(places, [*order(x, 1, True)[:, 0], *columns, columns.argmax()], 0)
    assert_close(best, np.fmax.reduce(x, 1), 0)


@pytest.mark.parametrize(
    ("shape", "dim", "count", "largest"), [((4, 70), 1, 5, True), ((3, 2), 0, 3, False), ((90,), 0, 20, True)]
)
def test_topk(run, shape, dim, count, largest):
    kept = (*shape[:dim], count, *shape[dim + 1 :])
    body = f"""
        x, values = T.alloc_fragment({shape}, X.dtype), T.alloc_fragment({kept}, X.dtype)
        places = T.alloc_shared({kept}, T.int32)
        T.copy(X, x)
        T.topk(x, values, places, dim={dim}, largest={largest})
        T.copy(values, Values)
        T.copy(places, Places)
    """
    x = with_ties(*shape) if largest else np.array([[127, 5], [127, -128], [3, 5]], np.int8)
    values, places = nans(kept, x.dtype), nans(kept, np.int32)
    launch(run, body, X=x, Values=values, Places=places)
    wanted = order(x, dim, largest).take(range(count), dim)
    assert_close(places, wanted, 0)
    assert_close(values, np.take_along_axis(x, wanted, dim), 0)


def test_sort_is_stable_at_any_length(run):
    body = """
        x, y = T.alloc_fragment((5, 37), T.float16), T.alloc_shared((5, 37), T.float16)
        places = T.alloc_fragment((5, 37), T.int32)
        T.copy(X, x)
        T.sort(x, y, descending=True, indices=places)
        T.sort(x, dim=0)
        T.sort(y[0:1, :], dim=0)
        T.copy(y, Y[0, :, :])
        T.copy(x, Y[1, :, :])
        T.copy(places, Places)
    """
    x, y, places = with_ties(5, 37).astype(np.float16), nans((2, 5, 37)), nans((5, 37), np.int32)
    launch(run, body, threads=64, X=x, Y=y, Places=places)
    assert_close(places, order(x, 1, True), 0)
    assert_close(y, [-np.sort(-x, 1), np.sort(x, 0)], 0)


def test_scans_and_reductions_keep_the_order_of_their_operands(run):
    body = """
        def compose(first, second):
            return first[0] * second[0], first[1] * second[0] + second[1]

        a, b = T.alloc_fragment((3, 83), T.int32), T.alloc_shared((3, 83), T.int32)
        y, z = T.alloc_fragment((3, 83), T.int32), T.alloc_fragment((3, 83), T.int32)
        factor, term = T.alloc_fragment(3, T.int32), T.alloc_fragment((3, 1), T.int32)
        column = T.alloc_fragment(83, T.int32)
        T.copy(A, a)
        T.copy(B, b)
        T.scan((a, b), (y, z), compose, dim=1)
        T.copy(z, Y[0, :, :])
        T.cumprod(a, y, dim=-1, reverse=True)
        T.copy(y, Y[1, :, :])
        T.cummax(b, y, dim=1)
        T.copy(y, Y[2, :, :])
        T.fill(factor, 1)
        T.fill(term, 7)
        T.reduce((a, b), (factor, term), compose, clear=False)
        T.copy(term, Totals[0:3])
        T.reduce(b, column, lambda u, v: u if u != 0 else v, dim=0)
        T.copy(column, Totals[3:86])
        T.reduce(b, factor, "absmax", 1, True)
        T.copy(factor, Totals[86:89])
        T.cummin(b)
        T.copy(b, Y[3, :, :])
    """
    a, b = (
        whole(3, 83, dtype=np.int32, low=0, high=1) * 2 - 1,
        whole(3, 83, dtype=np.int32) * np.arange(83, dtype=np.int32),
    )
    y, totals = nans((4, 3, 83), np.int32), nans(89, np.int32)
    launch(run, body, threads=64, A=a, B=b, Y=y, Totals=totals)
    states = b.copy()
    for j in range(1, 83):
        states[:, j] += states[:, j - 1] * a[:, j]
    assert_close(
        y,
        [states, a[:, ::-1].cumprod(1)[:, ::-1], np.maximum.accumulate(b, 1), np.minimum.accumulate(b, 0)],
        0,
    )
    assert_close(
        totals, [*states[:, -1] + 7 * a.prod(1), *b[(b != 0).argmax(0), range(83)], *abs(b).max(1)], 0
    )


def test_extremes_can_propagate_nan(run):
    body = """
        x, y = T.alloc_fragment((8, 20), T.float16), T.alloc_fragment((3, 8), T.float16)
        T.copy(X[0, 0], x)
        T.reduce_max(x, y[0, :], nan_propagate=True)
        T.reduce_absmax(x, y[1, :], nan_propagate=True)
        T.reduce_min(x, y[2, :], nan_propagate=True)
        T.copy(X[0, 20], x)
        T.reduce_min(x, y[2, :], clear=False, nan_propagate=True)
        T.copy(y, Y)
    """
    x, y = whole(8, 40, dtype=np.float16, low=-90, high=90), nans((3, 8))
    x[1, 3] = x[2, 39] = x[3] = np.nan
    launch(run, body, X=x, Y=y)
    assert_close(y, [x[:, :20].max(1), abs(x[:, :20]).max(1), x.min(1)], 0)


def test_a_thread_s_own_extremes_can_propagate_nan(run):
    body = """
        row = T.get_thread_binding()
        x, y = T.alloc_local((2, 5), T.float32), T.alloc_local((2,), T.float32)
        T.copy(X[row, :, :5], x)
        T.reduce_absmax(x, y, nan_propagate=True)
        T.copy(X[row, :, 5:], x)
        T.reduce_max(x, y, clear=False, nan_propagate=True)
        T.copy(y, Y[row, :])
    """
    x, y = whole(128, 2, 10, dtype=np.float32, low=-90, high=90), nans((128, 2))
    x[1, 0, 3] = x[2, 1, 9] = x[3] = np.nan
    launch(run, body, X=x, Y=y)
    assert_close(y, np.maximum(abs(x[..., :5]).max(2), x[..., 5:].max(2)), 0)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("T.argmax(x, x)", r"T.argmax of the fragment 'x' gives the shape \(4,\), but the fragment 'x' has"),
        ("T.argmin(x, T.alloc_fragment(4, 'float'))", "'dst' of T.argmin must hold integers"),
        ("T.topk(x, T.alloc_fragment((4, 9), 'float'))", "with 1 to 8 elements along dimension 1"),
        ("T.scan((x, x), (x, x), lambda a, b: a[0])", "must give a tuple of 2 numbers"),
        ("T.reduce(x, x, 'mean')", "is a function, or a name such as 'sum'"),
        ("for i in T.Parallel(4):\n  T.sort(x)", "T.sort is done by the whole block"),
    ],
)
def test_errors_point_at_the_call(statement, message):
    with pytest.raises(tlc.Error, match=message) as caught:
        tlc.compile(source(f"x = T.alloc_fragment((4, 8), T.float32)\n{statement}"))
    assert caught.value.diagnostics[0].location.line in (6, 7)
