"""TVM's vectors, and the loads and stores of 4 to 32 bytes, against NumPy."""

import numpy as np
import pytest

import tlc
from harness import assert_close, nans
from programs import launch, source, whole

THREAD = "t = T.get_thread_binding()"


@pytest.mark.parametrize("bits", [32, 64, 128, 256])
def test_words_are_loaded_and_stored_where_the_predicate_holds(run, bits):
    count = bits // 16
    x, y = whole(128, count, dtype="f2", low=1), np.full((128, count), 9, "f2")
    body = f"T.stg{bits}(Y[t, :], T.ldg{bits}(X[127 - t, 0], pred=t % 2 == 0), pred=t < 100)"
    launch(run, [THREAD, body], X=x, Y=y)
    t = np.arange(128)[:, None]
    assert_close(y, np.where(t < 100, x[::-1] * (t % 2 == 0), 9), 0)
    assert f"load_global_vector<{min(count, 8)}>" in run.program.source
    assert f"store_global_vector<{min(count, 8)}>" in run.program.source


def test_words_pass_through_shared_memory_as_their_bits(run):
    x, y = whole(512), nans((128, 2), "u4")
    body = """
    s = T.alloc_shared(512, T.float32)
    T.sts128(s[4 * t], T.ldg128(X[4 * t]))
    pair = T.lds64(s[510 - 4 * t])
    Y[t, 0], Y[t, 1] = T.extract_lane(pair, 1), T.lds32(s[t])
    """
    launch(run, [THREAD, body], X=x, Y=y)
    assert_close(y, np.c_[x[::-4], x[:128]].view("u4"), 0)


def test_arithmetic_goes_lane_by_lane(run):
    x = whole(128, 4, dtype="f2")
    a, b = x[:, :2], x[:, 2:]
    wanted = {
        "T.add2(a, b)": a + b,
        "T.sub2(a, b)": a - b,
        "T.mul2(a, T.Broadcast(T.float16(2), 2))": 2 * a,
        "T.fma2(a, b, a)": a * b + a,
        "T.max2(a, T.abs2(b))": np.maximum(a, abs(b)),
        "T.min2(X[t, 0:2], b)": np.minimum(a, b),
        "1 - a * b / 2": 1 - a * b / 2,
        "T.Shuffle([a, b], [3, 0])": x[:, [3, 0]],
        "T.cast(a, T.int32x2) << 1": 2 * a,
        "(a.astype('float32x2') + T.Ramp(t, 3, 2))": a + np.arange(128)[:, None] + [0, 3],
        "T.reinterpret(T.reinterpret(b, T.uint32), T.float16x2)": b,
    }
    y = nans((len(wanted), 128, 2), "f4")
    stores = [f"Y[{row}, t, 0:2] = {text}" for row, text in enumerate(wanted)]
    launch(run, [THREAD, "a, b = X[t, T.Ramp(0, 1, 2)], X[t, T.Ramp(2, 1, 2)]", *stores], X=x, Y=y)
    assert_close(y, [*wanted.values()], 0)


def test_buffers_hold_vectors(run):
    x, y = whole(128, 4), nans((128, 12), "f4")
    body = """
    s, own = T.alloc_shared(128, T.float32x4), T.alloc_local((2,), "float32x4")
    s[t] = T.view(X, (128,), T.float32x4)[t]
    own[0], own[1] = s[127 - t], 5
    Y[t, T.Ramp(0, 2, 4)] = own[0] + own[1]
    Y[t, T.Ramp(1, 2, 4)] = 7
    Y[t, 8:12] = X[t, :]
    """
    launch(run, [THREAD, body], X=x, Y=y)
    assert_close(y, np.c_[np.dstack([x[::-1] + 5, x * 0 + 7]).reshape(128, 8), x], 0)


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("T.Ramp(0, 1, 2) + T.Ramp(0, 1, 4)", "different numbers of lanes"),
        ("X[0:3] = T.Broadcast(1, 2)", "stored in a slice of as many elements"),
        ("X[0] = X[1:3]", "an element cannot hold a slice"),
        ("T.ldg32(T.alloc_shared(4, T.float64))", "32 bits"),
        ("T.reinterpret(X[0], T.float16x4)", "does not have the size"),
    ],
)
def test_what_has_no_meaning_is_refused_at_its_line(body, error):
    with pytest.raises(tlc.Error, match=rf":5:\d+: error: .*{error}"):
        tlc.compile(source(body, X=whole(8)))
