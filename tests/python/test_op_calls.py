"""How `tlc.ops` takes its arguments from Python, and what a call costs."""

import inspect
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tlc
import tlc.language as T
from arrays import read_only, wide
from harness import assert_close, nans, normal


def python_frames_of(call):
    frames = []
    sys.setprofile(lambda frame, event, _: frames.append(frame.f_code.co_name) if event == "call" else None)
    try:
        call()
    finally:
        sys.setprofile(None)
    return frames[1:]


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_a_repeated_call_runs_no_python_even_with_a_new_token_count(framework):
    convert = pytest.importorskip("torch").from_numpy if framework == "torch" else np.asarray
    x, fewer, w, q = map(convert, (normal(5, 64), normal(4, 64), normal(64, 64), normal(1, 1, 8, 64)))
    calls = [
        lambda x: tlc.ops.matmul(x, w.T, bias=w[0], activation="relu", out_dtype=np.float32),
        lambda x: tlc.ops.rms_norm(x, w[0], eps=1e-5),
        lambda x: tlc.ops.attention(q, q, q, causal=True),
    ]
    with tlc._runtime.options.using(tlc._runtime.options.PLAIN):
        for call in calls:
            call(x)
            assert python_frames_of(lambda call=call: call(fewer)) == ["<lambda>"]


def test_an_op_is_like_a_function():
    assert list(inspect.signature(tlc.ops.rms_norm).parameters) == [
        "x",
        "weight",
        "eps",
        "target",
        "parameters",
    ]
    assert tlc.ops.softmax.__doc__ == "Over the last dimension."
    assert pickle.loads(pickle.dumps(tlc.ops.matmul)) is tlc.ops.matmul
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'b'"):
        tlc.ops.matmul(normal(4, 4))
    a = normal(8, 8)
    assert_close(tlc.ops.matmul(b=a, a=a.T), wide(a).T @ wide(a), 1e-3)


def test_numbers_and_dtypes_of_other_types():
    x, weight = normal(3, 32), normal(32)
    expected = tlc.ops.rms_norm(x, weight, 0.25)
    for eps in np.float32(0.25), np.array(0.25):
        assert np.array_equal(tlc.ops.rms_norm(x, weight, eps), expected)
    for dtype in T.float32, np.dtype("float32"), "float":
        assert tlc.ops.matmul(x, x, np.False_, np.int64(1), dtype).dtype == np.float32


def test_threads_share_their_programs():
    w, xs = normal(64, 64), [normal(tokens, 64) for tokens in range(1, 9)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(xs, pool.map(lambda x: tlc.ops.matmul(x, w), xs), strict=True):
            assert_close(y, wide(x) @ wide(w), 1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"a": [[1.0]]}, r"matmul's a must be a tensor that supports DLPack, not \(\(1.0,\),\)"),
        ({"b": None}, "matmul's b must be a tensor"),
        (
            {"out": nans((8, 4))},
            r"out must be float16 of shape \(8, 8\), but it is float16 of shape \(8, 4\)",
        ),
        ({"out": nans((8, 8), np.float32)}, "out must be float16 .* it is float32"),
        ({"out": read_only(nans((8, 8)))}, "writes 'out', but that tensor is read-only"),
        ({"out_dtype": "float17"}, "out_dtype must be a dtype, not 'float17'"),
        ({"target": "sm_1"}, "unknown target 'sm_1'"),
        ({"target": 90}, "target must be a string, not 90"),
        ({"extras": (1,)}, "extras are for an epilogue"),
        ({"epilogue": "relu"}, "epilogue must be a function, not 'relu'"),
        ({"epilogue": lambda v, i, j, x: v, "extras": ("x",)}, r"extras\[0\] must be a tensor"),
        ({"cluster": (4, 4)}, "cluster must be the tiles down and across, at most 8"),
        ({"block_M": 2**70}, "block_M must be an integer of at least 1, not 1180591620717411303424"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(tlc.Error, match=message):
        tlc.ops.matmul(**{"a": normal(8, 8), "b": normal(8, 8)} | options)


@tlc.jit
def weighted_sum(Terms, count=2):
    Terms: (*[T.Tensor((8,), T.float32)] * count, T.float32)
    Y = T.empty((8,), T.float32)
    with T.Kernel(1):
        for i in T.Parallel(8):
            Y[i] = sum(X[i] for X in Terms[:count]) * Terms[count]
    return Y


def test_a_parameter_may_be_a_tuple_of_tensors_and_scalars():
    x, y, z = normal(3, 8, dtype=np.float32)
    assert_close(weighted_sum((x, y, 2.0)), (x + y) * 2, 0)
    assert_close(weighted_sum([x, y, z, 0.5], count=3), (x + y + z) / 2, 0)
    with pytest.raises(tlc.Error, match="missing item 2 of its argument 'Terms'"):
        weighted_sum((x, y))


def test_a_vector_may_be_written_over_its_operand():
    x = np.linspace(-1, 1, 3000, dtype=np.float32)
    want = np.exp(x) / np.exp(x).sum()
    with tlc.launch_options(sanitize=True):
        tlc.ops.softmax(x, out=x[::-1])
    np.testing.assert_allclose(x[::-1], want, rtol=1e-5)


def test_out_may_overlap_an_operand():
    x, w = normal(2, 128, 128)
    want = x.astype(np.float64) @ w
    assert_close(tlc.ops.matmul(x, w, out=x), want, 1e-3)
    exponentials = np.exp(w.astype(np.float64))
    assert_close(tlc.ops.softmax(w, out=w.T), exponentials / exponentials.sum(1, keepdims=True), 2e-3)


def test_out_may_be_any_view_of_distinct_elements():
    a, b, room = normal(3, 5, 24), normal(24, 40), np.zeros((3, 8, 40), np.float16)
    tlc.ops.matmul(a, b, out=room[:, :5])
    assert_close(room, np.pad(a.astype(np.float64) @ b, ((0, 0), (0, 3), (0, 0))), 1e-3)
    with pytest.raises(tlc.Error, match="matmul's out has a stride of 0"):
        tlc.ops.matmul(a[0], b, out=np.lib.stride_tricks.as_strided(room, (5, 40), (0, 2)))
