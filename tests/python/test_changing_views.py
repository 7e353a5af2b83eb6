"""Views whose rows change their length as the kernel runs, so that equal indices mean different elements."""

import numpy as np
import pytest

from harness import assert_close
from programs import check, launch, whole

RESHAPED = {
    "a load waits for the store of the step before": """
        s = T.alloc_shared(64, T.float32)
        for k in T.Pipelined(3, num_stages=3):
            rows = T.reshape(X, (2 << k, 512 >> k))
            T.copy(rows[1, 0:64], s)
            T.copy(s, Y[k, :])
            rows[0, 1 + (256 >> k)] = 9
    """,
    "different rows meet": """
        for k in range(3):
            rows = T.reshape(X, (2 << k, 512 >> k))
            for j in T.Parallel(64):
                Y[k, j] = rows[1, 63 - j]
            for j in T.Parallel(64):
                rows[0, (256 >> k) + j] = j
    """,
    "an element changes its thread": """
        for k in range(3):
            rows = T.reshape(X, (32 >> k, 32 << k))
            for i, j in T.Parallel(4, 32):
                rows[i, j] += 1
    """,
}


@pytest.mark.parametrize("name", RESHAPED)
def test_a_view_whose_shape_changes_from_step_to_step(run, name):
    check(run, RESHAPED[name], X=whole(1024), Y=whole(3, 64))


def test_accesses_to_a_view_that_their_loop_sizes_keep_their_order(run):
    body = """
    for i, j in T.Parallel(2, 256):
        rows = T.reshape(X, (Rows[i], 1024 // Rows[i]))
        rows[1, j] += Y[i, j]
        Y[i, j] = X[512 - 256 * i + j]
    """
    x, y = whole(1024), whole(2, 256)
    want = y + np.stack([x[512:768], x[256:512]])
    launch(run, body, threads=32, X=x, Rows=np.array([2, 4]), Y=y)
    assert_close(y, want, 0)
