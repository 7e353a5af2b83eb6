"""What the lanes of a warp exchange, against NumPy."""

import numpy as np
import pytest

from harness import assert_close, nans
from programs import launch, source, whole

THREAD = np.arange(128)


def each_thread(run, x, *expressions, dtype=None):
    """A row for each expression of `t`, the thread's index, and `x`, its element."""
    y = nans((len(expressions), 128), dtype or x.dtype)
    lines = [f"Y[{row}, t] = {expression}" for row, expression in enumerate(expressions)]
    launch(run, ["t = T.get_thread_binding(); x = X[t]", *lines], X=x, Y=y)
    return y


def wave_of(run):
    return 64 if run.target.startswith("gfx9") else 32


@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "i8"])
def test_shuffles(run, dtype):
    t, x = THREAD, whole(128, dtype=dtype, low=-99, high=99)
    sources = {
        "T.shfl_sync(x, 3)": t // 32 * 32 + 3,
        "T.shfl_sync(x, t + 1, width=8, mask=0xFFFFFFFF)": t // 8 * 8 + (t + 1) % 8,
        "T.shfl_xor(x, 5)": t ^ 5,
        "T.shfl_down(x, delta=2, width=16)": np.where(t % 16 < 14, t + 2, t),
        "T.shfl_up(x, 3, 4)": np.where(t % 4 == 3, t - 3, t),
        "T.tvm_warp_shuffle(0xFFFFFFFF, x, 1, 16, 32)": t // 16 * 16 + 1,
        "T.tvm_warp_shuffle_up(0xFFFFFFFF, x, 1, 32, 32)": np.where(t % 32 > 0, t - 1, t),
        "T.tvm_warp_shuffle_down(0xFFFFFFFF, x, 1, 32, 32)": np.where(t % 32 < 31, t + 1, t),
        "T.tvm_warp_shuffle_xor(0xFFFFFFFF, x, 16, 32, 32)": t ^ 16,
        "T.shfl_xor(x, 1, mask=0xFF) if t % 32 < 8 else x": np.where(t % 32 < 8, t ^ 1, t),
    }
    assert_close(each_thread(run, x, *sources), x[np.array([*sources.values()])], 0)


def test_places(run):
    t, wave = THREAD, wave_of(run)
    wanted = {
        "T.get_lane_idx()": t % wave,
        "T.get_lane_idx(warp_size=16)": t % 16,
        "T.get_warp_idx()": t // wave,
        "T.get_warp_idx_sync(64)": t // 64,
        "T.get_warp_group_idx(32, warps_per_group=2)": t // 64,
        "T.shuffle_elect(64)": t % 64 == 0,
    }
    assert_close(each_thread(run, whole(128, dtype="i4"), *wanted), [*wanted.values()], 0)


def test_each_lane_gets_its_warps_reduction(run):
    x = whole(128, dtype="i4", low=-999, high=999) | 4
    folds = {
        "sum": np.add,
        "max": np.maximum,
        "min": np.minimum,
        "bitand": np.bitwise_and,
        "bitor": np.bitwise_or,
    }
    wanted = [
        fold.reduce(x.reshape(-1, wave_of(run)), axis=1).repeat(wave_of(run)) for fold in folds.values()
    ]
    assert_close(each_thread(run, x, *(f"T.warp_reduce_{name}(x)" for name in folds)), wanted, 0)


def test_votes(run):
    x, wave = whole(128, dtype="i4"), wave_of(run)
    x[:wave] = 1
    warps = x.reshape(-1, wave)
    bits = np.uint64(1) << np.arange(wave, dtype="u8")
    wanted = {
        "T.ballot(x > 0)": ((warps > 0) @ bits).repeat(wave),
        "T.ballot_sync(x, mask=0xFFFFFFFF)": ((warps != 0) @ bits).repeat(wave),
        "T.any_sync(x < 0)": (warps < 0).any(1).repeat(wave),
        "T.all_sync(x > 0)": (warps > 0).all(1).repeat(wave),
        "T.syncthreads_count(x > 0)": np.full(128, (x > 0).sum()),
        "T.syncthreads_or(t == 77)": np.ones(128),
        "T.syncthreads_and(t != 77)": np.zeros(128),
    }
    if run.target.startswith("sm"):
        wanted["T.match_any_sync(x)"] = ((warps[:, :, None] == warps[:, None, :]) @ bits).ravel()
        wanted["T.match_all_sync(T.float16(x))"] = (THREAD < 32) * 0xFFFFFFFF
    assert_close(each_thread(run, x, *wanted, dtype="u8"), [row.astype("u8") for row in wanted.values()], 0)


@pytest.mark.parametrize(
    ("threads", "over", "axes"),
    [((32, 4), "tx", 1), ((8, 16), "ty", 0), ((64, 2), "tx, ty", (0, 1)), ((6, 5), "tx", 1)],
)
def test_a_reduction_over_threads_with_the_users_function(run, threads, over, axes):
    x = whole(*threads[::-1], low=-99, high=99)
    y = np.zeros_like(x)
    body = f"""
    tx, ty, top = T.get_thread_binding(0), T.get_thread_binding(1), T.alloc_local(1, T.float32)
    larger = T.comm_reducer(lambda a, b: T.max(a, b), [T.float32(-50)])
    with T.attr(larger, "reduce_scope", T.reinterpret(T.uint64(0), dtype="handle")):
        x = X[ty, tx]
        T.evaluate(T.tvm_thread_allreduce(T.uint32(1), x, x < 40, top[0], {over}, dtype="handle"))
    Y[ty, tx] = top[0]
    """
    launch(run, body, threads=threads, X=x, Y=y)
    assert_close(y, np.broadcast_to(np.where(x < 40, x, -50).max(axes, keepdims=True), x.shape), 0)


def test_a_warp_orders_its_own_loop_with_sync_warp(run):
    x, y = whole(7, 32), nans((7, 32), "f4")
    body = """
    s, lane, warp = T.alloc_shared((4, 32), T.float32), T.get_lane_idx(32), T.get_warp_idx(32)
    for row in T.serial(warp, 7, 4):
        s[warp, lane] = X[row, lane]
        T.sync_warp()
        Y[row, lane] = s[warp, 31 - lane]
        T.sync_warp(0xFFFFFFFF)
    """
    if wave_of(run) != 32:
        pytest.skip("its warps have 32 lanes")
    launch(run, body, X=x, Y=y)
    assert_close(y, x[:, ::-1], 0)


def test_a_tilelang_kernel_compacts_without_a_barrier_for_each_step(run):
    x, kept, count = whole(4, 128, dtype="i4"), np.zeros(512, "i4"), np.zeros(1, "i4")
    body = """
    for k in T.serial(4):
        if X[k, T.get_thread_binding()] > 0:
            Kept[T.atomic_add(Count[0], 1, return_prev=True)] = X[k, T.get_thread_binding()]
    """
    text = source(body, X=x, Kept=kept, Count=count).replace("tlc.", "tilelang.")
    run(text, x, kept, count, sanitize=True)
    assert_close(np.sort(kept[: count[0]]), np.sort(x[x > 0]), 0)
    assert "tlc::barrier" not in run.program.source


def test_the_active_lanes_are_those_that_took_the_branches(run):
    if wave_of(run) != 32:
        pytest.skip("a mask has 32 lanes")
    x, y = whole(128), np.zeros((2, 128), "u8")
    body = """
    t = T.get_thread_binding()
    Y[0, t] = T.activemask()
    if X[t] > 0:
        pass
    elif t % 2:
        Y[1, t] = T.activemask()
    """
    launch(run, body, X=x, Y=y)
    takes = (x <= 0) & (THREAD % 2 == 1)
    masks = (takes.reshape(4, 32) << np.arange(32)).sum(1).repeat(32)
    assert_close(y, np.array([[2**32 - 1] * 128, masks * takes], "u8"), 0)


def test_tilelangs_parallel_iterations_are_lanes_in_order(run):
    x, y = whole(5, 64), nans((5, 64), "f4")
    body = """
    for i, j in T.Parallel(5, 64):
        Y[i, j] = T.shfl_xor(X[i, j], 1)
    """
    run(source(body, X=x, Y=y).replace("tlc.language", "tilelang.language"), x, y, sanitize=True)
    assert_close(y, x[:, np.arange(64) ^ 1], 0)


def test_one_warp_orders_its_own_accesses(run):
    x, y, wave = whole(128), nans(128, "f4"), wave_of(run)
    body = f"""
    t, s = T.get_thread_binding(), T.alloc_shared(128, T.float32)
    T.copy(X, s)
    if t // {wave} == 1:
        for step in T.serial(3):
            other = s[t ^ 1]
            if t % 2 == step % 2:
                s[t] += other
    T.copy(s, Y)
    """
    launch(run, body, X=x, Y=y)
    for step in range(3):
        takers = np.arange(wave + step % 2, 2 * wave, 2)
        x[takers] += x[takers ^ 1]
    assert_close(y, x, 0)
