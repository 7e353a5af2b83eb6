"""Atomics on elements and tiles run as often as the program says."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from harness import assert_close, nans
from programs import check, launch, messages, whole


@pytest.mark.parametrize("kind", ["add", "max", "min"])
@pytest.mark.parametrize(
    "dtype", [np.int32, np.uint32, np.int64, np.uint64, np.float16, bfloat16, np.float32, np.float64]
)
@pytest.mark.parametrize("target", ["sm_90a"])
def test_kinds_and_types(run, kind, dtype):
    body = f"""
        part = T.alloc_shared(7, X.dtype)
        T.copy(X[block * 50], part)
        for i in T.Parallel(50):
            T.atomic_{kind}(part[i % 7], X[block * 50 + i])
        T.atomic_{kind}(Y, part)
    """
    unsigned = np.dtype(dtype).kind == "u"
    x = whole(150, dtype=dtype, low=0 if unsigned else -3, high=2**32 - 1 if unsigned else 3)
    check(run, body, grid=3, threads=64, X=x, Y=x[:7].copy())


STATEMENTS = {
    "a tile over the edge": "T.atomic_add(Y[block * 8 + 3, 5], x)",
    "a tile before the start": "T.atomic_max(Y[block * 3 - 4, block * 5 - 9], x)",
    "a slice": "T.atomic_add(Y[2:6, 8:16], x[4:8, 0:8])",
    "a tensor as the value": "T.atomic_add(Y[0:12, 0:20], X)",
    "a scalar on a tile": "T.atomic_add(Y[1:5, :], 2)",
    "a replicated tile": """
        rows = T.alloc_fragment(12, T.float32)
        T.reduce_sum(x, rows, dim=1)
        T.atomic_add(Y[0:12, 3], rows)
        for i in T.Parallel(12):
            T.atomic_add(Y[4, i], rows[i])
    """,
    "an index outside the tensor": """
        for i, j in T.Parallel(12, 20):
            T.atomic_add(Y[i * 3 - 5, j * 2 - 7], x[i, j])
    """,
    "all on one element": """
        for i, j in T.Parallel(12, 20):
            T.atomic_add(Y[0, 0], 1)
    """,
    "under a guard": """
        for i, j in T.Parallel(12, 20):
            if x[i, j] > 0:
                T.atomic_add(Y[i, 0], x[i, j], memory_order="release")
    """,
}


@pytest.mark.parametrize("name", STATEMENTS)
def test_statements(run, name):
    body = "x = T.alloc_fragment((12, 20), T.float32)\nT.copy(X, x)", STATEMENTS[name]
    check(run, body, grid=3, X=whole(12, 20, dtype=np.float16), Y=whole(25, 24))
    assert not messages(run, "warning")


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_split_k(run, dtype):
    body = """
        a = T.alloc_shared((64, 16), T.float16)
        b = T.alloc_shared((16, 32), T.float16)
        c = T.alloc_fragment((64, 32), T.float32)
        T.clear(c)
        for k in T.Pipelined(2, num_stages=2):
            T.copy(A[0, block * 32 + k * 16], a)
            T.copy(B[block * 32 + k * 16, 0], b)
            T.gemm(a, b, c)
        T.atomic_add(C[0, 0], c)
    """
    a, b = whole(50, 88, dtype=np.float16), whole(88, 27, dtype=np.float16)
    check(run, body, grid=3, threads=256, A=a, B=b, C=whole(50, 27, dtype=dtype))


def test_a_ticket_used_twice_is_drawn_once(run):
    body = """
        for i in T.Parallel(100):
            ticket = T.atomic_add(Count[0], 1, return_prev=True)
            Owner[ticket] = block * 100 + i
            Ticket[block * 100 + i] = ticket
    """
    count, owner, ticket = np.zeros(1, np.int32), nans(200, np.int32), nans(200, np.int32)
    launch(run, body, grid=2, threads=64, Count=count, Owner=owner, Ticket=ticket)
    assert count == 200
    np.testing.assert_array_equal(owner[ticket], np.arange(200))


def test_every_replica_of_a_fragment_gets_the_same_ticket(run):
    body = """
        x = T.alloc_fragment((8, 64), T.int32)
        sizes = T.alloc_fragment(8, T.int32)
        starts = T.alloc_fragment(8, T.int32)
        T.fill(x, 1)
        T.reduce_sum(x, sizes, dim=1)
        for i in T.Parallel(8):
            starts[i] = T.atomic_add(Count[0], sizes[i], return_prev=True)
        for i, j in T.Parallel(8, 64):
            Y[i, j] = starts[i] + j * x[i, j]
    """
    count, y = np.zeros(1, np.int32), nans((8, 64), np.int32)
    launch(run, body, Count=count, Y=y)
    assert count == 512
    np.testing.assert_array_equal(y[np.argsort(y[:, 0])].ravel(), np.arange(512))


def test_a_scalar_atomic_runs_once_in_each_thread(run):
    body = """
        T.atomic_add(Y[0], 1)
        if T.get_thread_binding() == 0:
            T.atomic_add(Y[1], 1)
        T.atomic_add(Y[2], T.get_thread_binding())
    """
    y = np.zeros(3, np.int32)
    launch(run, body, grid=2, threads=48, Y=y)
    assert y.tolist() == [96, 2, 48 * 47]


def test_a_producer_does_not_join_in_a_scalar_atomic(run):
    body = """
        x = T.alloc_shared((16, 64), T.float16)
        for k in T.Pipelined(3, num_stages=2):
            T.copy(X[k * 16, 0], x)
            T.atomic_add(Y[0], x[1, 2])
    """
    x, y = whole(48, 64, dtype=np.float16), np.zeros(1, np.float32)
    launch(run, body, X=x, Y=y)
    assert y == 128 * x[1::16, 2].sum()


def test_blocks_draw_work_from_a_queue(run):
    body = """
        job = T.alloc_shared(1, T.int32)
        x = T.alloc_shared((8, 64), T.float32)
        while True:
            if T.get_thread_binding() == 0:
                job[0] = T.atomic_add(Next[0], 1, return_prev=True)
            if job[0] >= 7:
                break
            T.copy(X[job[0] * 8, 0], x)
            for i, j in T.Parallel(8, 64):
                Y[job[0] * 8 + i, j] += x[7 - i, j]
    """
    x, y, next_job = whole(56, 64), np.zeros((56, 64), np.float32), np.zeros(1, np.int32)
    launch(run, body, grid=3, X=x, Y=y, Next=next_job)
    assert next_job == 10
    np.testing.assert_array_equal(y, x.reshape(7, 8, 64)[:, ::-1].reshape(56, 64))


@pytest.mark.parametrize("order", ["relaxed", "acquire", "release", "acq_rel", "seq_cst"])
@pytest.mark.parametrize("target", ["sm_90a"])
def test_a_tile_atomic_keeps_its_memory_order(run, order):
    body = f"""
        x = T.alloc_fragment(1024, T.float32)
        T.copy(X, x)
        T.atomic_add(Y, x, memory_order="{order}")
    """
    check(run, body, grid=2, X=whole(1024), Y=whole(1024))
    wanted = "add_global_vector" if order == "relaxed" else f"atomic::{order.replace('_', '')}"
    assert wanted in run.program.source


@pytest.mark.parametrize("space", ["Y", "T.alloc_shared(Y.shape, Y.dtype)"])
@pytest.mark.parametrize("dtype", ["i4", "u8", "f2", "f4"])
def test_swaps_give_the_previous_value(run, space, dtype):
    x, y, old = whole(2, 128, dtype=dtype, low=0), nans((2, 128), dtype), nans((3, 128), dtype)
    body = f"""
    t, cells = T.get_thread_binding(), {space}
    T.copy(X, cells)
    Old[0, t] = T.atomic_cas(cells[0, t], 1, 7)
    Old[1, t] = T.atomic_exchange(cells[1, t], t, memory_order="acq_rel")
    Old[2, t] = T.atomic_load(cells[0, 127 - t])
    T.atomic_store(cells[1, t], cells[1, t] + 1, memory_order="relaxed")
    T.copy(cells, Y)
    """
    launch(run, body, X=x, Y=y, Old=old)
    swapped = np.where(x[0] == 1, 7, x[0])
    assert_close(y, [swapped, np.arange(1, 129)], 0)
    assert_close(old, [x[0], x[1], swapped[::-1]], 0)


def test_one_thread_of_all_wins_a_swap(run):
    lock, winners = np.full(1, -1, "i4"), np.zeros((3, 128), "i4")
    body = "t = T.get_thread_binding(); Won[block, t] = T.atomic_cas(Lock[0], -1, block * 128 + t) == -1"
    launch(run, body, grid=3, Lock=lock, Won=winners)
    assert np.flatnonzero(winners).tolist() == lock.tolist()


def test_bitwise_atomics(run):
    x, y = whole(200, 4, dtype="i4", low=0, high=2**20) | 64, np.array([[-1] * 4, [0] * 4, [0] * 4], "i4")
    body = """
    for i, j in T.Parallel(200, 4):
        T.atomic_and(Y[0, j], X[i, j])
        T.atomic_or(Y[1, j], X[i, j])
        T.atomic_xor(Y[2, j], X[i, j])
    """
    launch(run, body, X=x, Y=y)
    assert_close(y, [fold.reduce(x) for fold in (np.bitwise_and, np.bitwise_or, np.bitwise_xor)], 0)


def test_a_flag_hands_a_tile_from_one_warp_to_another(run):
    x, y, flag = whole(64), nans(64, "f4"), np.zeros(1, "i4")
    body = """
    t, s = T.get_thread_binding(), T.alloc_shared(64, T.float32)
    if t == 64:
        for i in T.serial(64):
            s[i] = X[i]
        T.atomic_store(Flag[0], 1, memory_order="release")
    if t < 64:
        while T.atomic_load(Flag[0], memory_order="acquire") == 0:
            pass
        Y[t] = s[t]
    """
    launch(run, body, X=x, Y=y, Flag=flag)
    assert_close(y, x, 0)


@pytest.mark.parametrize(("count", "dtype"), [(2, "f2"), (2, "f4"), (4, "f4")])
def test_neighbours_are_added_together(run, count, dtype):
    x, rows, y = whole(12, 32, dtype=dtype), whole(12, dtype="i4", low=0), np.zeros((4, 32), dtype)
    want = y.copy()
    np.add.at(want, rows, x)
    body = f"""
    for i, j in T.Parallel(12, 32 // {count}):
        T.atomic_addx{count}(Y[Rows[i], j * {count}], X[i, j * {count}])
    """
    launch(run, body, X=x, Rows=rows, Y=y)
    assert_close(y, want, 0)
    assert run.target != "sm_90a" or "add_global_vector" in run.program.source
