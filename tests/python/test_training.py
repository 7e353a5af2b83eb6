"""The ops of docs/training.md, under the sanitizer."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tlc
import training_oracle as training
from arrays import wide
from harness import assert_close, normal
from training_oracle import IGNORED, labels_for

ops = tlc.ops


@pytest.fixture
def once():
    """For what does not depend on the target."""

    def call(op, *arguments, **keywords):
        with tlc.launch_options(sanitize=True, poison_outputs=True):
            return op(*arguments, **keywords)

    return call


@pytest.mark.parametrize("centers", [False, True])
def test_the_norms_oracle_is_a_derivative(centers):
    dy, x, direction = normal(3, 4, 9, dtype=np.float64)
    weight = normal(9, dtype=np.float64)
    slope = training.slope_along(
        lambda x: (training.normalized(x, 0.1, centers)[0] * weight * dy).sum(), x, direction
    )
    assert (training.norm_gradients(dy, x, weight, 0.1, centers)[0] * direction).sum() == pytest.approx(slope)


@pytest.mark.parametrize("shape", [(2, 9, 77), (2, 20001)])
def test_softmax_backward(call, shape):
    y = training.softmax(normal(*shape, dtype=np.float64)).astype(bfloat16)
    training.check_softmax_backward(call, normal(*shape, dtype=bfloat16), y)


@pytest.mark.parametrize(("centers", "count", "width"), [(False, 300, 64), (True, 13, 576), (True, 5, 9001)])
def test_norm_backward(call, centers, count, width):
    """Two blocks take several turns each. The longest rows need a cluster, or are read again."""
    dy, x, dresidual = normal(3, count, width, dtype=bfloat16)
    weight = normal(width, dtype=np.float32)
    training.check_norm_backward(call, centers, dy, x, weight, 0.0, dresidual if centers else None, blocks=2)


def test_norm_backward_of_views_and_extreme_rows(once):
    x = (normal(2, 3, 80, dtype=np.float32) + 100)[..., 1:41]
    dy = np.broadcast_to(normal(40), x.shape)
    for size in 1e-30, 1e30:
        training.check_norm_backward(once, True, dy, x * np.float32(size), normal(40), eps=0.0)


def test_the_weights_gradient_does_not_depend_on_timing(run):
    dy, x = normal(2, 300, 64, dtype=bfloat16)
    weight = normal(64, dtype=np.float32)
    first, second = (
        run.call(ops.rms_norm_backward, dy, x, weight, sanitize=True, seed=seed)[1] for seed in (1, 2)
    )
    assert_close(first, second, 0)


@pytest.mark.parametrize(
    ("centers", "width", "residual_type"), [(False, 576, np.float32), (True, 7001, bfloat16)]
)
def test_add_norm(call, centers, width, residual_type):
    training.check_add_norm(
        call, centers, normal(2, 2, width, dtype=bfloat16), normal(2, 2, width, dtype=residual_type)
    )


@pytest.mark.parametrize(("width", "dtype"), [(2056, bfloat16), (37, np.float32)])
def test_swiglu_of_a_fused_projection(once, width, dtype):
    training.check_swiglu(once, *np.split(normal(2, 3, 2 * width, dtype=dtype), 2, -1))


@pytest.mark.parametrize(
    ("interleaved", "head_axis", "angles"),
    [(False, 1, (2, 5, 64)), (True, 2, (5, 32)), (False, 2, (1, 5, 6))],
)
def test_rotary_of_a_fused_projection(once, interleaved, head_axis, angles):
    q, k, _ = (x.swapaxes(2, head_axis) for x in np.split(normal(2, 5, 7, 64, dtype=bfloat16), [3, 5], 2))
    training.check_rotary(once, q, k, *normal(2, *angles, dtype=np.float32), interleaved, head_axis)


@pytest.mark.parametrize(
    ("shape", "classes", "ignored", "reduction"),
    [((2, 150), 10, 3, "mean"), ((4,), 17001, IGNORED, "sum"), ((2, 2), 17001, IGNORED, "none")],
)
def test_cross_entropy(once, shape, classes, ignored, reduction):
    logits = normal(*shape, classes, dtype=bfloat16) * bfloat16(4)
    if classes > 10:
        logits[..., 8000:16500] = -np.inf  # A whole block's.
    labels = labels_for(shape, classes, ignored=ignored)
    labels[(labels >= 8000) & (labels < 16500)] = 1
    training.check_cross_entropy(once, logits, labels, ignored, reduction)


def test_odd_rows_of_logits_move_in_vectors():
    logits, labels, lse = np.zeros((4, 50257), bfloat16), np.zeros(4, np.int64), np.zeros(4, np.float32)
    forward = ops.cross_entropy.programs(logits, labels)[0]
    backward = ops.cross_entropy_backward.programs(lse[:1], logits, labels, lse)[-1]
    for program in forward, backward:
        assert any("reads `Logits` 16 bytes" in remark.message for remark in program.diagnostics)


def test_labels_that_are_no_class(once):
    logits, labels = normal(4, 10, dtype=bfloat16), np.array([10, -1, 2**40, IGNORED])
    logits[3] = np.nan
    loss, lse = once(ops.cross_entropy, logits, labels, reduction="none")
    dlogits = once(ops.cross_entropy_backward, np.ones(4, np.float32), logits, labels, lse, reduction="none")
    want = np.array([np.nan, np.nan, np.nan, 0])
    assert_close(loss, want, 0)
    assert_close(dlogits, want[:, None].repeat(10, 1), 0)


def test_linear_cross_entropy(call):
    """Three whole chunks, and a short one."""
    x, weight = normal(2, 35, 64, dtype=bfloat16), (normal(203, 64) / 4).astype(bfloat16)
    training.check_linear_cross_entropy(call, x, weight, labels_for((2, 35), 203), chunk=64)


def test_linear_cross_entropy_of_odd_views(once):
    x, weight = normal(5, 21)[:, 1:20], (normal(19, 24) / 4).T[::-1]
    training.check_linear_cross_entropy(once, x, weight, labels_for(5, 24, np.int32), "none", chunk=8)


def test_a_frozen_layer(once):
    x, weight, labels = normal(3, 64), normal(32, 64) / 8, labels_for(3, 32)
    arguments = (
        np.ones((), np.float32),
        x,
        weight,
        labels,
        once(ops.linear_cross_entropy, x, weight, labels)[1],
    )
    dx = once(ops.linear_cross_entropy_backward, *arguments, weight_gradient=False)
    assert_close(dx, once(ops.linear_cross_entropy_backward, *arguments)[0], 0)


def test_the_layer_takes_its_classes_in_sixteen_chunks():
    x, weight, labels = normal(2, 8), normal(8192, 8), labels_for(2, 8192)
    with tlc.record_launches() as programs:
        ops.linear_cross_entropy(x, weight, labels)
    assert sum("summarize" in program.source for program in programs) == 16


def test_no_tokens(once):
    x, weight, labels = normal(0, 64), normal(32, 64), np.zeros(0, np.int64)
    assert_close(once(ops.rms_norm_backward, x, x, weight[0])[1], np.zeros(64), 0)
    assert once(ops.swiglu, x, x).shape == (0, 64)
    loss, lse = once(ops.linear_cross_entropy, x, weight, labels)
    assert np.isnan(loss)
    dweight = once(ops.linear_cross_entropy_backward, np.ones((), np.float32), x, weight, labels, lse)[1]
    assert_close(dweight, np.zeros((32, 64)), 0)


def test_a_new_token_count_compiles_nothing():
    def sources(count):
        x, heads, labels = (
            np.zeros((count, 1024), np.float16),
            np.zeros((1, 4, count, 64), np.float16),
            np.zeros(count, np.int64),
        )
        lse, angles = np.zeros(count, np.float32), heads[0, 0]
        calls = [
            (ops.softmax_backward, x, x),
            (ops.layer_norm_backward, x, x, x[0]),
            (ops.add_rms_norm, x, x, x[0]),
            (ops.swiglu_backward, x, x, x),
            (ops.rotary, heads, heads, angles, angles),
            (ops.cross_entropy, x, labels),
            (ops.cross_entropy_backward, lse[:1], x, labels, lse),
        ]
        return [program.source for op, *arguments in calls for program in op.programs(*arguments)]

    assert sources(1001) == sources(3003)


X, LABELS, HEADS = np.ones((4, 8), np.float16), np.zeros(4, np.int64), np.ones((1, 2, 4, 8), np.float16)
LSE = np.ones(4, np.float32)


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        (ops.softmax_backward, (X[:3], X), r"one shape, but y is \(4, 8\) and dy is \(3, 8\)"),
        (ops.rms_norm_backward, (X, X, X[0, :7]), "one weight for each column"),
        (ops.rms_norm_backward, (X, X, X[0], 0.1, wide(X)), "dresidual is float64"),
        (ops.add_rms_norm, (X, X[0], X[0]), r"residual is \(8,\)"),
        (ops.swiglu, (X, X.T), r"up is \(8, 4\)"),
        (ops.rotary, (HEADS, HEADS[:, :, :3], X, X), "differ only in their count"),
        (ops.rotary, (HEADS, HEADS, X[:3], X[:3]), r"needs angles \[length, columns\]"),
        (ops.rotary, (HEADS, HEADS, X[:, :7], X[:, :7]), "an even count of angles"),
        (ops.rotary, (HEADS, HEADS, X, X, False, 3), "head_axis must be 1 or 2"),
        (ops.cross_entropy, (X, LABELS[:3]), r"labels of shape \(4,\)"),
        (ops.cross_entropy, (X, LSE), "labels is float32"),
        (ops.cross_entropy, (X, LABELS, 0, "max"), "reduction must be 'mean', 'sum' or 'none'"),
        (ops.cross_entropy_backward, (LSE, X, LABELS, LSE), "one gradient for the mean"),
        (ops.linear_cross_entropy, (X, X.T, LABELS), r"a weight \[classes, 8\]"),
    ],
)
def test_refusals(op, arguments, message):
    with pytest.raises(tlc.Error, match=message):
        op(*arguments)
