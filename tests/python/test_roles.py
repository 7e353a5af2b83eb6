"""Kernels with any number of roles, written by hand with `T.role`."""

import textwrap

import numpy as np
import pytest

import tlc
from harness import assert_close, nans
from mutants import assert_each_is_needed
from programs import launch, messages, source, whole


@pytest.fixture
def target():
    return "sm_90a"


# One role makes the weights, and two of unequal size each multiply them with their own columns of V.
CHAIN = """
    q, k = T.alloc_shared((64, 32), T.float16), T.alloc_shared((64, 32), T.float16)
    v, p = T.alloc_shared((64, 192), T.float16), T.alloc_shared((64, 64), T.float16)
    queries, keys = T.alloc_ring(q, slots=1), T.alloc_ring(k, slots=2)
    values, weights = T.alloc_ring(v, slots=2), T.alloc_ring(p, slots=2)

    def weigh(first, width):
        total = T.alloc_fragment((64, width), T.float32)
        T.clear(total)
        for _ in range(5):
            T.ring_wait(weights)
            T.ring_wait(values)
            T.gemm(p, v[:, first : first + width], total)
            T.ring_release(weights)
            T.ring_release(values)
        T.copy(total, Y[0, first])

    with {}:
        with T.produce(queries):
            T.copy(Q, q)
        for step in range(5):
            with T.produce(keys):
                T.copy(K[step * 64, 0], k)
            with T.produce(values):
                T.copy(V[step * 64, 0], v)
    with T.role(threads=128):
        score = T.alloc_fragment((64, 64), T.float32)
        T.ring_wait(queries)
        for _ in range(5):
            T.ring_wait(keys)
            T.gemm(q, k, score, transpose_B=True, clear_accum=True)
            T.ring_release(keys)
            with T.produce(weights):
                for i, j in T.Parallel(64, 64):
                    p[i, j] = T.max(score[i, j], 0)
    with T.role(threads=256):
        weigh(0, 128)
    with T.role():
        weigh(128, 64)
"""


def chain_operands():
    shapes = {"Q": (64, 32), "K": (320, 32), "V": (320, 192)}
    return {name: whole(*shape, dtype=np.float16) for name, shape in shapes.items()} | {
        "Y": nans((64, 192), np.float32)
    }


@pytest.mark.parametrize("loader", ["T.producer()", "T.role(threads=32)", "T.role(threads=128)"])
def test_roles_pass_tiles_on(run, loader):
    arguments = chain_operands()
    launch(run, CHAIN.format(loader), **arguments)
    q, k, v = (arguments[name].astype(np.float32) for name in "QKV")
    assert_close(arguments["Y"], np.maximum(q @ k.T, 0) @ v, 0)
    assert run.program.source.count("tlc::tma_load") == 3


def test_the_sanitizer_misses_no_deleted_hand_off():
    arguments = chain_operands()
    # The one turn of the queries finds its slot free, and so may a role that waits for two rings.
    calls = {"fence_proxy_async": 1, "mbarrier_wait": 2}
    assert_each_is_needed(source(CHAIN.format("T.producer()"), **arguments), arguments, calls)


def test_each_role_has_its_own_threads_and_barrier(run):
    body = """
        def work(row, threads):
            own = T.alloc_shared((threads,), T.int32)
            sums, parts = T.alloc_fragment((1,), T.int32), T.alloc_fragment((threads,), T.int32)
            thread = T.get_thread_binding()
            own[thread] = thread * (row + 1)
            Y[row, thread] = own[threads - 1 - thread]
            T.copy(own, parts)
            T.reduce_sum(parts, sums, dim=0)
            Y[row, 399] = sums[0]

        for row, threads in enumerate((96, 128, 384, 64)):
            with T.role(threads=threads):
                work(row, threads)
    """
    y = np.zeros((4, 400), np.int32)
    launch(run, body, Y=y)
    for row, threads in enumerate((96, 128, 384, 64)):
        own = np.arange(threads) * (row + 1)
        assert_close(y[row], np.r_[own[::-1], [0] * (399 - threads), own.sum()], 0)


def test_a_role_gathers_into_a_ring(run):
    body = """
        x, total = T.alloc_shared((16, 32), T.float32), T.alloc_fragment((16, 32), T.float32)
        ring = T.alloc_ring(x, slots=3)
        with T.role(threads=64):
            for step in range(7):
                with T.produce(ring):
                    for i, j in T.Parallel(16, 32):
                        x[i, j] = X[Rows[step, i], j]
        with T.consumer():
            T.clear(total)
            for step in range(7):
                T.ring_wait(ring)
                for i, j in T.Parallel(16, 32):
                    total[i, j] += x[i, j]
                T.ring_release(ring)
            T.copy(total, Y)
    """
    x, rows, y = whole(50, 32), whole(7, 16, dtype=np.int32, low=0, high=49), nans((16, 32), np.float32)
    launch(run, body, X=x, Rows=rows, Y=y)
    assert_close(y, x[rows].sum(0), 0)
    assert "loads by cp.async" in messages(run)


def test_roles_share_the_registers_by_their_needs():
    body = """
        for width in (256, 64):
            with T.role():
                a, total = T.alloc_shared((width, 64), T.float16), T.alloc_fragment((64, width), T.float32)
                T.copy(A[0, 0], a)
                T.gemm(a[0:64, :], a, total, transpose_B=True, clear_accum=True)
                T.copy(total, Y[width, 0])
        with T.role():
            Y[0, 0] = 1
    """
    text = source(body, A=whole(256, 64, dtype=np.float16), Y=whole(320, 256))
    remarks = [one.message for one in tlc.compile(text, target="sm_90a").diagnostics]
    (shares,) = (remark for remark in remarks if remark.startswith("registers a thread"))
    wide, narrow, idle = (int(part.split()[-1]) for part in shares.split(","))
    assert wide > 168 > narrow > idle
    assert wide + narrow + idle <= 504


BUFFERS = """
    s, f = T.alloc_shared((8, 32), T.float32), T.alloc_fragment((8, 32), T.float32)
    r = T.alloc_shared((8, 32), T.float32)
"""
RING = "ring = T.alloc_ring(r, slots=2)\n"
FILL = "with T.role():\n    with T.produce(ring):\n        T.fill(r, 1)\n"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("with T.role(): T.fill(s, 1)\nwith T.role(): T.copy(s, Y)", "uses 's' too.*put it in a ring"),
        ("with T.role(): T.fill(f, 1)\nwith T.role(): T.copy(f, Y)", "uses 'f' too.*give each role its own"),
        ("with T.role(threads=48): pass", "a multiple of 32, not 48"),
        ("with T.role(threads=0): pass", "at least 1"),
        ("with T.role(threads=1024): pass\nwith T.role(): pass", "1,?024 threads in all the roles"),
        ("for _ in (0,) * 8:\n    with T.role(): pass", "roles"),
        ("t = T.get_thread_binding()\nwith T.role(): Y[0, t] = 1", "inside the role"),
        (RING + FILL + FILL + "with T.role(): T.ring_wait(ring)", "another role fills this ring too"),
        (RING + FILL + "with T.role(): T.ring_wait(ring)\nwith T.role(): T.copy(r, Y)", "after T.ring_wait"),
        (RING + "with T.role():\n    with T.produce(ring): pass\n    T.ring_wait(ring)", "does not fill"),
    ],
)
def test_misuse_is_refused(body, message):
    with pytest.raises(tlc.Error, match=message):
        tlc.compile(source([BUFFERS, body], Y=whole(8, 32)), target="sm_90a").source  # noqa: B018


def passing(fill, dtype="float16", steps=3, filler="T.role(threads=96)"):
    """The role that fills the ring is not the block's first."""
    return f"""
        a, spare = T.alloc_shared((48, 8), T.{dtype}), T.alloc_shared((48, 8), T.int2)
        rows = T.alloc_fragment(48, T.int32)
        ring = T.alloc_ring(a, slots=2)
        with T.role():
            for step in range({steps}):
                T.ring_wait(ring)
                T.copy(a, Y[step, 0, 0])
                T.ring_release(ring)
        with {filler}:
            for step in range({steps}):
                with T.produce(ring):
{textwrap.indent(textwrap.dedent(fill), " " * 20)}
    """


def test_a_gather_by_a_fragment_is_waited_for(run):
    fill = """
        T.copy(Rows[step, :], rows)
        for i, j in T.Parallel(48, 8):
            a[i, j] = X[rows[i], j]
    """
    x, y = whole(48, 8, dtype=np.float16), nans((3, 48, 8), np.float16)
    rows = whole(3, 48, dtype=np.int32, low=0, high=47)
    launch(run, passing(fill), X=x, Rows=rows, Y=y)
    assert_close(y, x[rows], 0)
    assert "its place depends on a fragment" in messages(run)


@pytest.mark.parametrize("buffer", ["a", "spare"])
def test_any_role_stores_packed_elements(run, buffer):
    fill = f"""
        for i, j in T.Parallel(48, 8):
            {buffer}[i, 3 * j % 8] = X[step, i, j]
        if {buffer == "spare"}: T.copy(spare, a)
    """
    x, y = whole(3, 48, 8, dtype=np.int32, low=-2, high=1), whole(3, 48, 8, dtype=np.int32)
    launch(run, passing(fill, dtype="int4"), X=x, Y=y)
    assert_close(y[:, :, 3 * np.arange(8) % 8], x, 0)


@pytest.mark.parametrize("filler", ["T.role()", "T.producer()"])
def test_a_ring_may_take_no_turn(run, filler):
    y = np.ones((3, 48, 8), np.float16)
    launch(run, passing("T.copy(X, a)", steps=0, filler=filler), X=whole(48, 8, dtype=np.float16), Y=y)
    assert (y == 1).all()


def test_an_empty_tensor_needs_a_role(run):
    x, y = np.zeros((0, 8), np.float16), nans((3, 48, 8), np.float16)
    with pytest.raises(tlc.Error, match=r"`X` is empty, .* T.role\(\) in place of T.producer\(\)"):
        launch(run, passing("T.copy(X[0, 0], a)", filler="T.producer()"), X=x, Y=y)
    launch(run, passing("T.copy(X[0, 0], a)"), X=x, Y=y)
    assert (y == 0).all()


def test_the_ring_orders_the_fills_of_its_slots(run):
    fill = """
        for i, j in T.Parallel(48, 8):
            a[(i + step) % 48, j] = X[i, j] + step
    """
    x, y = whole(48, 8, dtype=np.float16), nans((5, 48, 8), np.float16)
    launch(run, passing(fill, steps=5), X=x, Y=y)
    assert_close(y, np.stack([np.roll(x, step, 0) + step for step in range(5)]), 0)
    assert "barrier: `a` is written" not in messages(run)
