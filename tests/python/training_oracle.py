"""Checks of the ops of docs/training.md against NumPy in float64. `call` runs an op."""

import numpy as np
from ml_dtypes import bfloat16

import tlc
from arrays import softmax, wide
from harness import assert_close, normal, random

# One rounding of the result, or float32's errors in a sum.
TOLERANCES = {np.dtype(bfloat16): 4e-3, np.dtype(np.float16): 1e-3, np.dtype(np.float32): 1e-5}
IGNORED = -100


def assert_all_close(results, wanted, dtypes, roundings=1):
    for got, want, dtype in zip(results, wanted, dtypes, strict=True):
        assert got.dtype == dtype
        assert_close(got, want, roundings * TOLERANCES[got.dtype])


def slope_along(function, x, direction, step=1e-6):
    return (function(x + step * direction) - function(x - step * direction)) / (2 * step)


def check_softmax_backward(call, dy, y):
    want = wide(y) * (wide(dy) - (wide(dy) * wide(y)).sum(-1, keepdims=True))
    assert_all_close([call(tlc.ops.softmax_backward, dy, y)], [want], [y.dtype])


def normalized(x, eps, centers):
    """And the factor of each row."""
    deviation = x - x.mean(-1, keepdims=True) * centers
    slope = 1 / np.sqrt((deviation**2).mean(-1, keepdims=True) + eps)
    return deviation * slope, slope


def norm_gradients(dy, x, weight, eps, centers):
    (unit, slope), g, rows = normalized(x, eps, centers), dy * weight, tuple(range(x.ndim - 1))
    dx = (g - unit * (g * unit).mean(-1, keepdims=True) - g.mean(-1, keepdims=True) * centers) * slope
    return [dx, (dy * unit).sum(rows), dy.sum(rows)][: 2 + centers]


def check_norm_backward(call, centers, dy, x, weight, eps=1e-5, dresidual=None, **options):
    op = tlc.ops.layer_norm_backward if centers else tlc.ops.rms_norm_backward
    wanted = norm_gradients(wide(dy), wide(x), wide(weight), eps, centers)
    wanted[0] += 0 if dresidual is None else wide(dresidual)
    results = call(op, dy, x, weight, eps, dresidual, **options)
    assert_all_close(results, wanted, [x.dtype, *[weight.dtype] * (1 + centers)])
    return results


def check_add_norm(call, centers, x, residual, **options):
    vectors = [normal(x.shape[-1], dtype=x.dtype) for _ in range(1 + centers)]
    y, total = call(
        tlc.ops.add_layer_norm if centers else tlc.ops.add_rms_norm, x, residual, *vectors, 1e-5, **options
    )
    assert_close(total, (x.astype(np.float32) + residual.astype(np.float32)).astype(residual.dtype), 0)
    want = normalized(wide(total), 1e-5, centers)[0] * wide(vectors[0]) + sum(map(wide, vectors[1:]))
    assert_all_close([y], [want], [x.dtype])


def check_swiglu(call, gate, up):
    def silu(x):
        return x / (1 + np.exp(-x))

    dy = normal(*gate.shape, dtype=gate.dtype)
    results = call(tlc.ops.swiglu, gate, up), *call(tlc.ops.swiglu_backward, dy, gate, up)
    opened, slope = silu(wide(gate)), slope_along(silu, wide(gate), 1)
    assert_all_close(
        results, [opened * wide(up), wide(dy) * wide(up) * slope, wide(dy) * opened], [gate.dtype] * 3
    )


def check_rotary(call, q, k, cos, sin, interleaved=False, head_axis=1):
    turned = cos.shape[-1]
    pair = [[0, 1], [-1, 0]]
    quarter_turn = np.kron(np.eye(turned // 2), pair) if interleaved else np.kron(pair, np.eye(turned // 2))
    c, s = (np.expand_dims(wide(angles), head_axis - 4) for angles in (cos, sin))
    for op, turn in [
        (tlc.ops.rotary, lambda x: x * c + x @ quarter_turn * s),
        (tlc.ops.rotary_backward, lambda dy: dy * c + dy * s @ quarter_turn.T),
    ]:
        wanted = [np.concatenate([turn(wide(x)[..., :turned]), wide(x)[..., turned:]], -1) for x in (q, k)]
        assert_all_close(call(op, q, k, cos, sin, interleaved, head_axis), wanted, [q.dtype] * 2)


def labels_for(shape, classes, dtype=np.int64, ignored=IGNORED):
    """The first and the last class are among them, and so is an ignored token."""
    labels = random().integers(0, classes, shape).astype(dtype)
    labels.flat[:3] = [classes - 1, ignored, 0][: labels.size]
    return labels


def loss_and_gradient(logits, labels, ignored, reduction):
    """The loss, the lse, a gradient of the loss, and the logits' gradient for it."""
    kept, chosen = labels != ignored, labels[..., None] == np.arange(logits.shape[-1])
    lse = np.logaddexp.reduce(logits, -1)
    losses = (lse - np.where(chosen, logits, 0).sum(-1)) * kept
    divisor = kept.sum() if reduction == "mean" else 1
    loss = losses if reduction == "none" else losses.sum() / divisor
    dloss = np.asarray(random().uniform(50, 100, np.shape(loss)), np.float32)
    return loss, lse, dloss, (softmax(logits) - chosen) * (dloss * kept / divisor)[..., None]


def check_cross_entropy(call, logits, labels, ignored=IGNORED, reduction="mean"):
    *wanted, dloss, dlogits = loss_and_gradient(wide(logits), labels, ignored, reduction)
    loss, lse = call(tlc.ops.cross_entropy, logits, labels, ignored, reduction)
    got = call(tlc.ops.cross_entropy_backward, dloss, logits, labels, lse, ignored, reduction)
    assert_all_close([loss, lse, got], [*wanted, dlogits], [np.float32, np.float32, logits.dtype])


def check_linear_cross_entropy(call, x, weight, labels, reduction="mean", **options):
    *wanted, dloss, dlogits = loss_and_gradient(wide(x) @ wide(weight).T, labels, IGNORED, reduction)
    loss, lse = call(tlc.ops.linear_cross_entropy, x, weight, labels, IGNORED, reduction, **options)
    assert_all_close([loss, lse], wanted, [np.float32] * 2)
    results = call(
        tlc.ops.linear_cross_entropy_backward, dloss, x, weight, labels, lse, IGNORED, reduction, **options
    )
    # The logits' gradient is rounded before it is multiplied, so each term may err by as much as a result.
    rows = dlogits.reshape(-1, len(weight))
    factors = (rows, wide(weight)), (rows.T, wide(x).reshape(len(rows), -1))
    for got, like, (a, b) in zip(results, (x, weight), factors, strict=True):
        assert (got.shape, got.dtype) == (like.shape, like.dtype)
        errors = abs(wide(got).reshape(len(a), -1) - a @ b)
        assert (errors <= 2 * TOLERANCES[x.dtype] * (abs(a) @ abs(b)) + 1e-6).all()


def check_one_of_each(call):
    x, dy, weight = normal(3, 2000), normal(3, 2000), normal(2000)
    check_softmax_backward(call, dy, softmax(wide(x)).astype(np.float32))
    for centers in False, True:
        check_norm_backward(call, centers, dy, x, weight)
        check_add_norm(call, centers, x, dy)
    check_swiglu(call, x, dy)
    check_rotary(call, normal(1, 2, 3, 64), normal(1, 1, 3, 64), normal(3, 64), normal(3, 64))
    check_cross_entropy(call, x, labels_for(3, 2000))
    check_linear_cross_entropy(call, normal(3, 64), normal(32, 64) / 8, labels_for(3, 32), chunk=16)
