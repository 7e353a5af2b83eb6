"""`T.slope` through branches and gradient rules, against derivatives that are worked out by hand."""

import numpy as np

import tlc
import tlc.language as T
from harness import assert_close, nans
from programs import launch, whole


def test_a_slope_follows_the_arm_that_is_taken(run):
    """An arm that reads shared memory is a real branch, and not a choice between two results."""
    body = """
        c = T.alloc_shared(32, T.float32)
        T.copy(C, c)
        def pair(x):
            scale, count = (x * x * c[i], 2) if x > 0 else (3 * x, 5)
            return scale * count
        for i in T.Parallel(32):
            Y[0, i] = T.slope(lambda x: x * x * c[i] if x > 0 else x, X[i])
            Y[1, i] = T.slope(lambda x: x * ((c[i] * x if x > 1 else c[0]) if x > 0 else 7), X[i])
            Y[2, i] = T.slope(lambda x: x * (c[i] if x > 0 else 2), X[i])
            Y[3, i] = T.slope(pair, X[i])
    """
    x, c, y = np.arange(-16, 16, dtype=np.float32) / 2, whole(32), nans((4, 32), np.float32)
    launch(run, body, X=x, C=c, Y=y)
    wanted = [
        np.where(x > 0, 2 * x * c, 1),
        np.select([x > 1, x > 0], [2 * x * c, c[0]], 7),
        np.where(x > 0, c, 2),
        np.where(x > 0, 4 * x * c, 15),
    ]
    assert_close(y, wanted, 0)


@tlc.jit
def weighted(X, Y):
    X: T.Tensor(32, T.float32)
    Y: T.Tensor(32, T.float32)
    Z = T.empty(32, T.float32)
    with T.Kernel(1):
        for i in T.Parallel(32):
            Z[i] = Y[i] * T.slope(lambda x: x * T.stop_gradient(x), X[i]) * half() * one(Y[i])
    return Z


half = T.custom_gradient(lambda cotangent: ())(lambda: 0.5)
one = T.custom_gradient(lambda cotangent, y: None)(lambda y: 1.0)


def test_gradient_rules_do_not_change_a_slope(run):
    x, y, cotangent = whole(3, 32)
    assert_close(run(weighted, x, y), x * y, 0)
    assert_close(run(tlc.vjp(weighted, "Y"), x, y, cotangent), x * cotangent, 0)
