"""Tile statements that only a group of a block's threads runs, and what such a group is refused."""

import contextlib

import numpy as np
import pytest

import tlc
from harness import assert_close, nans
from programs import compile_body, launch, messages, source, whole


@pytest.mark.parametrize(
    "header",
    [
        "if 128 <= t < 256",
        "if t // 128 == 1",
        "if T.get_warp_group_idx(32, 4) == 1 and block == 0",
        "if T.shfl_sync(T.get_warp_idx_sync(32), 0) // 4 == 1",
        "with T.ws(1)",
        "with T.ws(1, 2)",
        "with T.ws(-1)",
        "if t >= 352",
        "if t == 37",
        "if t < 16",
        "if 67 <= t < 74",
        "if T.shuffle_elect(0)",
    ],
)
def test_a_group_works_between_statements_of_the_block(run, header):
    x, y = whole(8, 40), nans(8, "f4")
    body = f"""
    t = T.get_thread_binding()
    s, sums = T.alloc_shared((8, 40), T.float32), T.alloc_shared(8, T.float32)
    f, g = T.alloc_fragment((8, 40), T.float32), T.alloc_fragment(8, T.float32)
    T.copy(X, s)
    {header}:
        for i, j in T.Parallel(8, 40):
            f[i, j] = s[7 - i, j]
        T.reduce_sum(f, g)
        T.copy(g, sums)
    T.copy(sums, Y)
    """
    launch(run, body, threads=384, X=x, Y=y)
    assert_close(y, x.sum(1)[::-1], 0)


def test_a_groups_own_barrier_does_not_hold_back_the_block(run):
    x, y = whole(2, 256), nans((2, 256), "f4")
    body = """
    s, t = T.alloc_shared(256, T.float32), T.alloc_shared(256, T.float32)
    T.copy(X[0, :], s)
    if T.get_thread_binding() < 64:
        T.copy(s, t)
        for i in T.Parallel(256):
            Y[0, i] = t[255 - i]
    T.copy(X[1, :], s)
    for i in T.Parallel(256):
        Y[1, i] = s[255 - i]
    """
    launch(run, body, threads=128, X=x, Y=y)
    assert_close(y, x[:, ::-1], 0)


def test_each_arm_has_its_own_fragments_and_variables(run):
    x, y = whole(3, 4, 48), nans((3, 4), "f4")
    body = """
    f, g = T.alloc_fragment((4, 48), T.float32), T.alloc_fragment(4, T.float32)
    turns = T.alloc_var(T.int32)
    def work(row):
        for _ in T.serial(turns):
            T.copy(X[row, :, :], f)
            T.reduce_sum(f, g, clear=False)
        T.copy(g, Y[row, :])
    T.fill(g, 1)
    if T.get_thread_binding() < 64:
        turns = 1
        work(0)
    elif T.get_thread_binding() < 96:
        turns = 2
        work(1)
    else:
        turns = 3
        work(2)
    """
    launch(run, body, threads=224, X=x, Y=y)
    assert_close(y, 1 + x.sum(2) * [[1], [2], [3]], 0)


def test_groups_without_barriers_run_in_turn(run):
    x, y = whole(3, 200), nans((3, 200), "f4")
    body = """
    s = T.alloc_shared(200, T.float32)
    for k in T.serial(3):
        with T.ws(1):
            T.copy(X[k, :], s)
        with T.ws(0):
            T.copy(s, Y[k, :])
    """
    launch(run, body, threads=256, X=x, Y=y)
    assert_close(y, x, 0)


def test_a_group_reads_a_fragment_of_the_block(run):
    x, y = whole(16, 64), nans(16, "f4")
    body = """
    f, g = T.alloc_fragment((16, 64), T.float32), T.alloc_fragment(16, T.float32)
    T.copy(X, f)
    T.reduce_max(f, g)
    if T.get_thread_binding() < 32:
        T.copy(g, Y)
    """
    launch(run, body, X=x, Y=y)
    assert_close(y, x.max(1), 0)
    assert "`g` reaches these threads through shared memory" in messages(run)


def test_each_group_has_its_own_pipeline(run):
    a, b, c = whole(128, 160, dtype="f2"), whole(160, 64, dtype="f2"), nans((128, 64), "f4")
    body = """
    for group in 0, 1:
        with T.ws(group):
            a, b = T.alloc_shared((64, 32), T.float16), T.alloc_shared((32, 64), T.float16)
            c = T.alloc_fragment((64, 64), T.float32)
            T.clear(c)
            for k in T.Pipelined(5, num_stages=3):
                T.copy(A[group * 64, k * 32], a)
                T.copy(B[k * 32, 0], b)
                T.gemm(a, b, c)
            T.copy(c, C[group * 64, 0])
    """
    launch(run, body, threads=256, A=a, B=b, C=c)
    assert_close(c, a.astype("f8") @ b, 0)
    assert "by cp.async" in messages(run)


AGREED = """
s, f = T.alloc_shared(128, T.float32), T.alloc_fragment(128, T.float32)
left = T.alloc_var(T.int32, Counts[T.get_thread_binding()])
T.clear(f)
{header}:
    T.copy(X, s)
    for i in T.Parallel(128):
        f[i] += s[127 - i]
    left -= 1
T.copy(f, Y)
"""


@pytest.mark.parametrize(
    ("header", "trips"),
    [("if left > 0", 1), ("for k in T.serial(T.shfl_sync(left, 0))", 3), ("while left", 3)],
)
def test_tilelangs_threads_are_taken_to_agree_on_what_they_load(run, header, trips):
    tensors = {"Counts": np.full(128, 3, "i4"), "X": whole(128), "Y": nans(128, "f4")}
    text = source(AGREED.format(header=header), **tensors).replace("tlc.language", "tilelang.language")
    run(text, *tensors.values(), sanitize=True)
    assert_close(tensors["Y"], trips * tensors["X"][::-1], 0)
    if not run.on_gpu:
        tensors["Counts"][64:] = 0
        with pytest.raises(tlc.Error, match="the threads disagree here"):
            run(text, *tensors.values())


@pytest.mark.parametrize("stop", ["256", "size"])
def test_tilelangs_barriers_stand_in_loops_from_the_threads_index(run, stop):
    x, y = whole(256), nans(256, "f4")
    body = f"""
    t, s = T.get_thread_binding(), T.alloc_shared(128, T.float32)
    for i in T.serial(t, {stop}, 128):
        s[t] = X[i]
        T.sync_threads()
        Y[i] = s[127 - t]
    """
    text = source(body, X=x, Y=y, size=256).replace("tlc.language", "tilelang.language")
    run(text, x, y, 256, sanitize=True)
    assert_close(y, x.reshape(2, 128)[:, ::-1].ravel(), 0)
    assert ("check that they agree" in messages(run)) == (stop == "size")


@pytest.mark.parametrize(("value", "is_race"), [("t // 8", False), ("t", True)])
def test_threads_that_store_one_value_may_read_it_back(value, is_race):
    body = f"""
    s, t = T.alloc_shared(8, T.int32), T.get_thread_binding()
    T.clear(s)
    if t % 2 == 0:
        for turn in T.serial(t % 3 + 1):
            s[t // 8] = {value}
            Y[t] = s[t // 8]
    """
    y = np.zeros(64, "i4")
    kernel = tlc.compile("import tilelang\n" + source(body, threads=64, Y=y), target="sm_90a")
    expectation = pytest.raises(tlc.Error, match="data race") if is_race else contextlib.nullcontext()
    with tlc.launch_options(sanitize=True), expectation:
        kernel(y)
    assert is_race or (y[::2] == np.arange(0, 64, 2) // 8).all()


def test_the_sanitizer_reports_a_race_between_the_arms_of_a_branch():
    body = """
    s = T.alloc_shared(64, T.float32)
    T.clear(s)
    if T.get_thread_binding() < 64:
        T.copy(X, s)
    else:
        T.copy(s, Y)
    """
    tensors = {"X": whole(64, low=1), "Y": nans(64, "f4")}
    with tlc.launch_options(sanitize=True), pytest.raises(tlc.Error, match="data race"):
        compile_body("sm_80", body, 128, **tensors)(*tensors.values())


@pytest.mark.parametrize(
    ("target", "body", "error"),
    [
        ("gfx942", "T.barrier_arrive(T.alloc_barrier(256))", "gfx942 has no mbarriers"),
        ("sm_80", "T.mbarrier_expect_tx(T.alloc_barrier(1), 16)", "sm_80 has no mbarriers that count bytes"),
        ("gfx942", "T.named_barrier_arrive(1, 256)", "gfx942 has no barriers for a part of a block"),
        ("gfx942", "with T.ws(0): T.fill(s, 1); X[0] = s[T.get_thread_binding() ^ 65]", "a barrier among"),
        ("sm_80", "if T.get_thread_binding() < 40: T.clear(s)", "must reach this statement together"),
        ("sm_80", "with T.ws(2): pass", "has no warpgroup 2"),
        ("sm_80", "T.sync_threads(16, 128)", "must be from 0 to 15"),
        ("sm_80", "T.sync_threads(1, 100)", "multiple of 32"),
        ("sm_80", "T.inc_max_nreg(100)", "multiple of 8"),
        ("sm_80", "T.alloc_barrier([1, 0])", "1 to 1048575 arrivals"),
        ("sm_80", "T.barrier_wait(T.alloc_barrier([1, 1]), 0)", "must be one mbarrier"),
        ("sm_80", "T.barrier_arrive(T.alloc_barrier([1, 1])[2])", "none at index 2"),
        ("sm_80", "T.barrier_arrive(s)", "must come from T.alloc_barrier"),
        ("sm_80", "X[0] = T.alloc_barrier(1)[0]", "no value to read or write"),
        ("sm_80", "T.tma_copy(X, s)", "needs the 'barrier'"),
        ("sm_80", "T.async_copy(s, X)", "loads from a tensor into shared memory"),
        ("sm_80", "for i in T.Parallel(4): T.sync_warp()", "cannot stand in T.Parallel"),
        ("sm_80", "with T.ws(0): T.clear(f)\nwith T.ws(1): T.copy(f, X)", "other threads hold `f`"),
    ],
)
def test_what_has_no_meaning_is_refused_at_its_line(target, body, error):
    body = f"s, f = T.alloc_shared(128, T.float32), T.alloc_fragment(128, T.float32)\n{body}"
    with pytest.raises(tlc.Error, match=rf":\d+:\d+: error: .*{error}"):
        _ = compile_body(target, body, 256, X=whole(128)).program


def test_a_group_is_warned_if_it_starts_from_a_fragment_that_another_filled():
    body = """
    f = T.alloc_fragment(128, T.float32)
    if T.get_thread_binding() < 128:
        T.copy(X, f)
    else:
        for i in T.Parallel(128):
            f[i] += 1
        T.copy(f, Y)
    """
    with pytest.warns(tlc.CompileWarning, match="this group reads its own `f` before it writes it"):
        compile_body("sm_90a", body, 256, X=whole(128), Y=nans(128, "f4"))
