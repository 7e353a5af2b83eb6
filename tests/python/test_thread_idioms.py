"""TileLang's words for single threads in their less usual places, against NumPy."""

import numpy as np
import pytest

import tlc
from harness import assert_close, nans
from programs import launch, messages, whole


@pytest.mark.parametrize("target", ["sm_90a", "sm_80"])
def test_lanes_narrow_copies_and_exits(run):
    body = """
        t = T.get_thread_binding()
        s = T.alloc_shared((32, 3), T.int8)
        T.ptx_cp_async(s[t, 0], X[t, 0], 3, t % 2 == 0)
        T.ptx_commit_group()
        T.ptx_wait_group(0)
        T.cluster_sync()
        for k in T.serial(3):
            Y[k, t] = s[31 - t, k]
        for k in T.serial(2):
            if t < 4 + k:
                Y[3 + k, t] = T.activemask()
        Y[5, t] = T.ldg32(T.access_ptr(Words[t % 2, 3], "r", ignore_last_ndim=1))
        def leave():
            T.thread_return()
            Y[6, t] = 1
        leave()
        Y[6, t] = 2
    """
    x, y, t = whole(32, 3, dtype=np.int8), np.zeros((7, 32), np.int32), np.arange(32)
    words = np.arange(8, dtype=np.uint32).reshape(2, 4)
    launch(run, body, threads=32, X=x, Words=words, Y=y)
    copied = (x * (t % 2 == 0)[:, None])[::-1].T
    assert_close(y, [*copied, (t < 4) * 15, (t < 5) * 31, t % 2 * 4, 0 * t], 0)


@pytest.mark.parametrize("target", ["sm_90a", "sm_80"])
def test_the_first_thread_of_each_scope_starts_a_load(run):
    body = """
        s, full = T.alloc_shared((16, 64), T.float16), T.alloc_barrier(128)
        T.tma_copy(X, s, barrier=full, leader_scope_threads=128)
        T.barrier_arrive(full)
        T.barrier_wait(full, 0)
        T.copy(s, Y)
    """
    x, y = whole(16, 64, dtype=np.float16), nans((16, 64))
    launch(run, body, X=x, Y=y)
    assert_close(y, x, 0)


def test_what_is_carried_across_a_grid_barrier(run):
    """Each thread keeps its own value, also one that a branch, a loop or a view gave it."""
    body = """
        t = T.get_thread_binding()
        s = T.alloc_shared(32, T.int32)
        T.copy(X, s)
        chosen, shifted = s[t] if block == 0 else 9, t * 2 + block
        counted, viewed = T.alloc_var(T.int32), T.alloc_local(2, T.int32)
        while counted < t % 3:
            counted += 1
        T.view(viewed, 1, T.int64)[0] = t
        T.sync_grid()
        unread = T.reshape(s, (4, 8))
        Y[block, t] = chosen + 10 * counted + 100 * viewed[0] + 10000 * shifted + unread.shape[1] * 4
    """
    x, y, t = whole(32, dtype=np.int32), nans((2, 32), np.int32), np.arange(32)
    launch(run, body, grid=2, threads=32, X=x, Y=y)
    rest = 10 * (t % 3) + 100 * t + 20000 * t + 32
    assert_close(y, [x + rest, 9 + rest + 10000], 0)


@pytest.mark.parametrize("target", ["sm_90a"])
def test_a_grid_of_run_time_size_is_checked_against_its_cluster(run):
    body = """
        with T.Kernel(n, cluster=2) as block:
            T.cluster_sync()
            Y[block] = 1
    """
    launch(run, body, Y=(y := np.zeros(4, np.int32)), n=2)
    assert y.tolist() == [1, 1, 0, 0]
    with pytest.raises(tlc.Error, match="clusters of 2 blocks that wait for each other must divide the grid"):
        launch(run, body, Y=y, n=3)


def test_reducers_whose_updates_need_no_parts_or_an_atomic(run):
    body = """
        own, uneven, mixed = (T.alloc_reducer(shape, T.int32, op="min") for shape in (16, 4, (8, 4)))
        long = T.alloc_reducer(1, T.int32, op="max")
        for reducer in own, uneven, mixed, long:
            T.reducer_init(reducer)
        for i in T.Parallel(16):
            T.reducer_update(own[i], X[i])
            T.reducer_update(uneven[i // 5], X[i])
            T.reducer_update(mixed[i // 2, i % 4], X[i])
        for i in T.Parallel(6400):
            T.reducer_update(long[0], X[i])
        for reducer, result in (own, Own), (uneven, Uneven), (mixed, Mixed), (long, Long):
            T.finalize_reducer(reducer, result)
    """
    x, i = whole(6400, dtype=np.int32, low=-9999, high=9999), np.arange(16)
    own, uneven, mixed, long = (nans(shape, np.int32) for shape in (16, 4, (8, 4), 1))
    launch(run, body, threads=32, X=x, Own=own, Uneven=uneven, Mixed=mixed, Long=long)
    assert_close(own, x[:16], 0)
    assert_close(uneven, np.minimum.reduceat(x[:16], [0, 5, 10, 15]), 0)
    assert_close(mixed[i // 2, i % 4], x[:16], 0)
    assert_close(long, [x.max()], 0)
    assert "its loop gives each thread more than 192 iterations" in messages(run)
