"""Atomics on elements and tiles run as often as the program says."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from harness import nans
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
