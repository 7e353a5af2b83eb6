"""However its subscripts, masks and stores are spelt, an elementwise loop moves 16 bytes a thread."""

import itertools
import re

import numpy as np
import pytest

from harness import assert_close, nans
from programs import check, launch, messages, whole_halves

SIZE = 4096
AT = np.arange(SIZE)
LOOP = "for i in T.Parallel(2048):\n    "


def launch_wide(run, body, **arguments):
    launch(run, body, grid=2, threads=256, **arguments)
    widths = set(re.findall(r"`([XYZ])` (\d+) bytes at a time", messages(run)))
    assert widths == {(name, "16") for name in arguments if name in "XYZ"}


PLACES = {
    "int64": "j = T.int64(block) * 2048 + i",
    "int32": "j = T.int32(block) * 2048 + T.int32(i)",
    "uint32": "j = T.uint32(block * 2048 + i)",
    "loaded int64": "j = Starts[block] + i",
    "loaded int64 row": "j = Starts[block] // 2048 * 2048 + T.int64(i)",
    "bits": "j = block << 11 | i",
    "variable": "j = T.alloc_var(T.int32, init=block * 2048)\n    j += i",
}


@pytest.mark.parametrize("name", PLACES)
def test_a_place(run, name):
    x, y = whole_halves(SIZE), whole_halves(SIZE)
    want = np.where(AT < 3001, 2 * x, y)
    body = f"{LOOP}{PLACES[name]}\n    if j < n:\n        Y[j] = 2 * X[j]"
    launch_wide(run, body, X=x, Y=y, Starts=np.array([0, 2048]), n=3001)
    assert_close(y, want, 0)


SOURCES = {
    "T.min(j, n)": lambda n: np.minimum(AT, n),
    "T.clamp(j - 8, 0, n)": lambda n: np.clip(AT - 8, 0, n),
    "j % n": lambda n: AT % n,
    "(j + n) % 4096": lambda n: (AT + n) % SIZE,
    "j ^ 64": lambda n: AT ^ 64,
}


@pytest.mark.parametrize("n", [1000, 1003, 5])
@pytest.mark.parametrize("subscript", SOURCES)
def test_a_subscript_that_wraps_or_stops(run, subscript, n):
    x, y = whole_halves(SIZE), nans(SIZE, np.float16)
    launch_wide(run, f"{LOOP}j = block * 2048 + i\n    Y[j] = X[{subscript}]", X=x, Y=y, n=n)
    assert_close(y, x[SOURCES[subscript](n)], 0)


@pytest.mark.parametrize(
    "place", ["j // 512, j % 512", "T.truncdiv(j, 512), T.truncmod(j, 512)", "j >> 9, j & 511"]
)
def test_a_flat_index_into_rows(run, place):
    x, y = whole_halves(8, 512), nans((8, 512), np.float16)
    launch_wide(run, f"{LOOP}j = block * 2048 + i\n    Y[{place}] = X[{place}] + 1", X=x, Y=y)
    assert_close(y, x + 1, 0)


@pytest.mark.parametrize("n", [512, 500, 3])
def test_a_flat_index_into_rows_of_unknown_length(run, n):
    x, y = whole_halves(SIZE // n + 1, 512), nans(SIZE, np.float16)
    launch_wide(run, f"{LOOP}j = block * 2048 + i\n    Y[j] = X[j // n, j % n]", X=x, Y=y, n=n)
    assert_close(y, x[AT // n, AT % n], 0)


NESTS = {
    "columns first": "for j, i in T.Parallel(512, 4):",
    "a row for each thread": "for i in T.Parallel(4):\n  for j in range(512):",
    "row after row": "for i in range(4):\n  for j in T.Parallel(512):",
    "short runs": "for i, p, q in T.Parallel(4, 256, 2):\n    j = 2 * p + q",
}


@pytest.mark.parametrize("name", NESTS)
def test_a_nest_of_loops(run, name):
    body = f"{NESTS[name]}\n    Y[4 * block + i, j] = X[4 * block + i, j] * Scales[i]"
    x, y, scales = whole_halves(8, 512), nans((8, 512), np.float16), whole_halves(4)
    launch_wide(run, body, X=x, Y=y, Scales=scales)
    assert_close(y, x * np.tile(scales, 2)[:, None], 0)


@pytest.mark.parametrize(
    "body",
    [
        "for i in T.Parallel(8):\n  for j in range(64):\n    Y[i, j] = Y[i, T.max(j - 1, 0)] + X[i, j]",
        "for i in T.Parallel(8):\n  for j in range(64):\n    Y[i, j // 2] += X[i, j]",
        "for i in T.Parallel(8):\n  for j in range(64):\n    Y[i, j] = X[i, j]\n  Y[i, 5] = 9",
        "for i in range(8):\n  for j in T.Parallel(56):\n    Y[0, i + j] += X[i, j]",
        "for i in range(8):\n  for j in T.Parallel(64):\n    Y[i // 2, j] = X[i, j]",
        "for i in range(7):\n  T.copy(Y[i, :], Y[i + 1, :])",
    ],
)
def test_a_serial_loop_whose_order_matters_keeps_it(run, body):
    check(run, body, X=whole_halves(8, 64), Y=whole_halves(8, 64))
    assert "is spread over the threads" not in messages(run)


@pytest.mark.parametrize("mask", ["True", "j < 4001"])
@pytest.mark.parametrize("trips", ["5", "n"])
def test_a_serial_loop_down_the_columns(run, trips, mask):
    body = f"""
        for i in T.Parallel(2048):
            j = block * 2048 + i
            if {mask}:
                state, weight = T.alloc_var(T.float32, init=1), X[0, j]
                for k in range({trips}):
                    state = X[k, j] * weight - state
                    Y[k, j] = state
                Z[j] = state + weight
    """
    x, y, z = whole_halves(5, SIZE), whole_halves(5, SIZE), whole_halves(SIZE)
    states = np.array(
        list(itertools.accumulate(x * x[0], lambda state, term: term - state, initial=np.ones(SIZE)))
    )
    wanted = (SIZE if mask == "True" else 4001) > AT
    want = np.where(wanted, [*states[1:], states[-1] + x[0]], [*y, z])
    launch_wide(run, body, X=x, Y=y, Z=z, n=5)
    assert_close(np.vstack([y, z]), want, 0)


def test_a_serial_loop_that_needs_an_overwritten_element_stays_inside(run):
    body = """
        for j in T.Parallel(1024):
            weight = Y[j]
            for k in range(5):
                Y[j] += X[k, j] * weight
    """
    check(run, body, X=whole_halves(5, 1024), Y=whole_halves(1024))
    assert "it stands in a serial loop" in messages(run)


BRANCHES = {
    "by data": (
        "if X[j] < 0: Y[j] = Z[j]\n    elif X[j] < 2: Y[j] = 7\n    else: Y[j] = X[j]",
        lambda x, y, z: np.select([x < 0, x < 2], [z, 7], x),
    ),
    "expression": ("Y[j] = Z[j] if X[j] > 0 else 0", lambda x, y, z: np.where(x > 0, z, 0)),
    "by a bound": (
        "if j < n:\n        Y[j] = X[j]\n    else:\n        Y[j] = Z[j]",
        lambda x, y, z: np.where(AT < 3001, x, z),
    ),
    "continue": (
        "if j >= n:\n        continue\n    Y[j] = X[j] + Z[j]",
        lambda x, y, z: np.where(AT < 3001, x + z, y),
    ),
}


@pytest.mark.parametrize("name", BRANCHES)
def test_branches(run, name):
    statements, reference = BRANCHES[name]
    x, y, z = whole_halves(3, SIZE)
    want = reference(x, y, z)
    launch_wide(run, f"{LOOP}j = block * 2048 + i\n    {statements}", X=x, Y=y, Z=z, n=3001)
    assert_close(y, want, 0)


def test_a_store_that_its_arm_reads_back_stays_there(run):
    body = """
        for j in T.Parallel(4096):
            if X[j] < 0:
                Y[j] = 5
                Z[j] = Y[j] + 1
            else:
                Z[j] = Y[j]
                Y[j] = 6
    """
    x, y, z = whole_halves(3, SIZE)
    want = np.where(x < 0, [[5], [6]], [np.full(SIZE, 6), y])
    launch(run, body, X=x, Y=y, Z=z)
    assert_close(np.stack([y, z]), want, 0)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_mask_whose_sum_wraps_within_a_run(run, dtype):
    """It holds at both ends of that run, and not in between."""
    most = np.iinfo(dtype).max
    bounds = np.array([most - 1003, most - 1], dtype)
    x, y = whole_halves(SIZE), whole_halves(SIZE)
    want = np.where(bounds[0] + AT.astype(dtype) < bounds[1], x, y)
    body = f"""
        start, end = Bounds[0], Bounds[1]
        for j in T.Parallel(4096):
            if start + T.{bounds.dtype}(j) < end:
                Y[j] = X[j]
    """
    launch(run, body, X=x, Y=y, Bounds=bounds)
    assert "`Y` 16 bytes at a time" in messages(run)
    assert_close(y, want, 0)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_narrow_subscript_still_wraps(run, dtype):
    x, y = whole_halves(SIZE), nans(SIZE, np.float16)
    launch(run, f"for i in T.Parallel(4096):\n    j = T.{dtype.__name__}(i)\n    Y[i] = X[j + 128]", X=x, Y=y)
    assert_close(y, x[AT.astype(dtype).astype(int) + 128], 0)
