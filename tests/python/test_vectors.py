"""Elementwise code moves 16 bytes a thread wherever the addresses allow."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tlc.ops
from harness import assert_close, normal
from programs import check, messages, whole, whole_halves

WIDE = "`{}` 16 bytes at a time"
ROTATES = "rotates the columns"


def is_wide(run, *names):
    return all(WIDE.format(name) in messages(run) for name in names)


INTERLEAVED = {
    "pairs": """
        for j in T.Parallel(1024):
            Y[2 * j] = X[2 * j] - X[2 * j + 1]
            Y[2 * j + 1] = X[2 * j] + 2 * X[2 * j + 1]""",
    "bits": """
        for j in T.Parallel(1024):
            Y[j << 1] = X[j << 1 | 1]
            Y[j << 1 | 1] = X[j << 1]""",
    "backwards": """
        for j in T.Parallel(512):
            for k in (3, 1, 2, 0):
                Y[4 * j + k] = X[4 * j + 3 - k] + k""",
    "triples": """
        for j in T.Parallel(1024):
            for k in range(3):
                Y[3 * j + k] = X[3 * j + k] * (k + 1)""",
    "vectorized": """
        for j in T.Parallel(512):
            for k in T.vectorized(4):
                Y[4 * j + k] = X[4 * j + k] + k""",
    "in place": """
        for j in T.Parallel(512):
            for k in T.unroll(4):
                Y[4 * j + k] += X[4 * j + k]""",
    "each masked": """
        for j in T.Parallel(512):
            for k in range(4):
                if 4 * j + k < n:
                    Y[4 * j + k] = X[4 * j + k] + 1""",
}


@pytest.mark.parametrize("size", [3072, 2043])
@pytest.mark.parametrize("name", INTERLEAVED)
def test_interleaved_accesses_share_vectors(run, name, size):
    check(run, INTERLEAVED[name], X=whole_halves(size), Y=whole_halves(size), n=1501)
    assert is_wide(run, "X", "Y")


@pytest.mark.parametrize(
    "body",
    [
        "Y[2 * j] = X[j]\n    Y[2 * j + 1] = Y[2 * j] + 1",
        "Y[2 * j + 1] = X[j]\n    Y[2 * j + Picks[j]] = 7\n    Y[2 * j] = 5",
        "Y[2 * j + 1] = X[j]\n    Y[2 * j] = Y[2 * j + Picks[j]]",
        "Y[2 * j + 1] = 1\n    Y[2 * j + 1] = X[j]\n    Y[2 * j] = 2\n    Y[2 * j] = 3",
    ],
)
def test_interleaved_accesses_keep_their_order(run, body):
    picks = whole(1024, dtype=np.int32, low=0, high=1)
    check(
        run,
        f"for j in T.Parallel(1024):\n    {body}",
        X=whole_halves(1024),
        Y=whole_halves(2048),
        Picks=picks,
    )


@pytest.mark.parametrize(
    "mask", ["j < n", "j >= n", "n <= j and j < 2 * n + 3", "not (j > n and j < n + 3)", "2 * n - j > 0"]
)
def test_masks_are_tested_at_run_time(run, mask):
    for n in -1, 3, 64, 701:
        body = f"for j in T.Parallel(2048):\n    if {mask}:\n        Y[j] = X[j] + 1"
        check(run, body, X=whole_halves(2001), Y=whole_halves(2003), n=n)
    assert is_wide(run, "X", "Y")


def test_a_mask_that_may_change_twice_in_a_run_is_not_judged_by_its_ends(run):
    body = "for j in T.Parallel(2048):\n    if j != n:\n        Y[j] = X[j] + 1"
    check(run, body, X=whole_halves(2048), Y=whole_halves(2048), n=11)
    assert "writes `Y` 2 bytes at a time: its place or its mask may change" in messages(run)


@pytest.mark.parametrize("store", ["Y[j] = X[Start[0] + j]", "Y[Start[0] + j] = X[Start[0] + j]"])
def test_offsets_that_were_loaded(run, store):
    for start in -13, 0, 5, 16, 1500:
        body = f"for j in T.Parallel(1024):\n    {store}"
        check(run, body, X=whole_halves(2048), Y=whole_halves(2048), Start=np.int32([start]))
    assert is_wide(run, "X", "Y")


def test_a_long_loop_loads_in_batches(run):
    body = "for i, j in T.Parallel(37, 256):\n    Y[i, j] = X[i, j]"
    check(run, body, threads=32, X=whole(35, 256), Y=whole_halves(36, 256))
    assert "loads 4 runs of 8 iterations before it computes" in messages(run)


ODD_ROWS = {
    "a loop": """
        for i, j in T.Parallel(3, 1101):
            Y[3 * block + i, j] = X[3 * block + i, j] + j % 5""",
    "a copy": """
        for part in range(3):
            T.copy(X[3 * block : 3 * block + 3, part * 512 : part * 512 + 512], Y[3 * block, part * 512])""",
    "a fragment": """
        x, total = T.alloc_fragment((3, 4201), T.float32), T.alloc_fragment((3,), T.float32)
        T.copy(X[3 * block, 0], x)
        T.reduce_sum(x, total, dim=1)
        for i, j in T.Parallel(3, 4201):
            Y[3 * block + i, j] = x[i, j] * W[j] + total[i] % 64""",
    "row after row": """
        x, w = T.alloc_fragment((1101,), T.float32), T.alloc_shared((1101,), T.float32)
        for turn in range(3):
            T.copy(X[3 * block + turn, :], x)
            T.copy(W, w)
            for j in T.Parallel(1101):
                x[j] = x[j] * w[j] if j < 700 + turn else 1
            T.copy(x, Y[3 * block + turn, :])""",
}


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8])
@pytest.mark.parametrize("name", ODD_ROWS)
def test_odd_rows_are_rotated(run, name, dtype):
    width, threads = (4201, 256) if name == "a fragment" else (1101, 64)
    x, y = whole(8, width, dtype=dtype, low=-1, high=1), whole(8, width, dtype=dtype)
    check(run, ODD_ROWS[name], grid=3, threads=threads, X=x, Y=y, W=whole(width))
    assert ROTATES in messages(run)
    assert is_wide(run, "X", "Y")


@pytest.mark.parametrize("width", [2051, 4098, 20001])
def test_softmax_and_norms_of_odd_rows(run, width):
    x, weight = normal(9, width), normal(width)
    wide = x.astype(np.float64)
    terms = np.exp(wide - wide.max(1, keepdims=True))
    assert_close(run.call(tlc.ops.softmax, x, sanitize=True), terms / terms.sum(1, keepdims=True), 2e-3)
    assert is_wide(run, "X", "Y")
    want = (wide - wide.mean(1, keepdims=True)) / wide.std(1, keepdims=True) * weight + weight
    assert_close(run.call(tlc.ops.layer_norm, x, weight, weight, sanitize=True), want, 2e-3)
    assert is_wide(run, "X", "Y")


NOT_ROTATED = {
    "is kept from one row to another": """
        x = T.alloc_fragment((1101,), T.float32)
        for row in range(8):
            if row == 0:
                T.clear(x)
            for j in T.Parallel(1101):
                x[j] += X[row, j]
                Y[row, j] = x[j]""",
    "is not indexed by row": """
        w = T.alloc_fragment((1101,), T.float32)
        T.copy(W, w)
        for i, j in T.Parallel(8, 1101):
            Y[i, j] = X[i, j] * w[j]""",
    "is used in some other way": """
        x = T.alloc_fragment((1101,), T.float32)
        T.copy(X[3, :], x)
        for j in T.Parallel(1101):
            Y[3, j] = x[1100 - j]""",
    "start elsewhere": """
        for j in T.Parallel(1101):
            Y[1, j] = W[j]
            X[2, j] = W[j]""",
    "use a wider tile": """
        for i, j in T.Parallel(8, 64):
            Y[i, j] = X[i, j]""",
}


@pytest.mark.parametrize("reason", NOT_ROTATED)
def test_rows_that_cannot_be_rotated_say_why(run, reason):
    check(
        run, NOT_ROTATED[reason], threads=64, X=whole_halves(8, 1101), Y=whole_halves(8, 1101), W=whole(1101)
    )
    assert reason in messages(run)
    assert ROTATES not in messages(run)


@pytest.mark.parametrize("width", [512, 509])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])
@pytest.mark.parametrize(
    "body",
    [
        "for i, j in T.Parallel(4, 512):\n    T.atomic_add(Y[Rows[i], j], X[i, j])",
        "x = T.alloc_fragment((4, 512), Y.dtype)\nT.copy(X, x)\nT.atomic_add(Y[1, 0], x)",
    ],
)
def test_atomic_additions_are_vectors(run, body, dtype, width):
    x, y = whole(4, 512, dtype=dtype), whole(5, width, dtype=dtype)
    check(run, body, grid=3, threads=64, X=x, Y=y, Rows=np.int32([2, 9, 2, 1]))
    if run.target == "sm_90a":
        assert "adds to `Y` 16 bytes at a time" in messages(run)
    elif run.target.startswith("sm_") and dtype == np.float16 and width == 512:
        assert "adds to `Y` 4 bytes at a time" in messages(run)


@pytest.mark.parametrize(
    "statement",
    ["X[j] = T.atomic_add(Y[j], X[j], return_prev=True)", "T.atomic_add(Y[j], X[j], memory_order='release')"],
)
def test_an_atomic_that_is_ordered_or_read_stays_alone(run, statement):
    check(run, f"for j in T.Parallel(1024):\n    {statement}", X=whole(1024), Y=whole(1024))
    assert "add_global_vector" not in run.program.source


def test_a_view_that_is_taken_inside_the_loop(run):
    """The sum of the parts of this gradient does so."""
    x = np.ones((1, 32, 1), np.float16)
    assert run.call(tlc.ops.conv_backward_weight, x, x, (3,), padding=1).ravel().tolist() == [31, 32, 31]
