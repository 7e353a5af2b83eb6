"""What passes between the groups or roles of one block, and what they are refused."""

import numpy as np
import pytest

import tlc
from harness import assert_close, nans
from programs import compile_body, launch, messages, whole, whole_halves

START = """
    t = T.get_thread_binding()
    s, f = T.alloc_shared((8, 32), T.float32), T.alloc_fragment((8, 32), T.float32)
"""


@pytest.fixture
def target():
    return "sm_90a"


def reversed_rows(x):
    return x[::-1]


def with_a_corner(x):
    x = x.copy()
    x[2, 3] = 9
    return x


# Each body sets Y from X, which are 8 x 32, on 256 threads.
GROUPS = {
    "one thread writes the block's fragment": (
        """
        T.copy(X, f)
        if t == 5:
            T.fill(f[2:3, 3:4], 9)
        T.copy(f, Y)
        """,
        with_a_corner,
    ),
    "one group reads a fragment, and then one that overlaps it writes": (
        """
        T.copy(X, f)
        if t >= 128:
            T.copy(f, s)
        if t < 192:
            for i, j in T.Parallel(8, 32): f[i, j] += s[7 - i, j]
        T.copy(f, Y)
        """,
        lambda x: x + x[::-1],
    ),
    "all threads take an arm, or none": (
        """
        if t % 2 + (t + 1) % 2 == 1:
            T.copy(X, s)
        else:
            T.clear(s)
        T.copy(s, Y)
        """,
        np.asarray,
    ),
    "an index from before the group": (
        """
        row = t // 32
        Y[row, t % 32] = 0
        if t >= 128:
            T.copy(X, s)
            for half in range(2):
                Y[row - 4 * half, t % 32] = s[7 - row + 4 * half, t % 32]
        """,
        reversed_rows,
    ),
    "a group follows itself": (
        """
        for k in range(2):
            if t < 128:
                T.copy(X[4 * k, 0], s[:4, :])
            if t < 128:
                for i, j in T.Parallel(4, 32):
                    Y[7 - 4 * k - i, j] = s[i, j]
        """,
        reversed_rows,
    ),
    "a group that signals follows one that does not": (
        """
        done = T.alloc_barrier(64)
        if t < 128:
            T.copy(X, s)
        if t >= 192:
            T.copy(s, Y)
            T.barrier_arrive(done)
        """,
        np.asarray,
    ),
    "a variable that only a group sets": (
        """
        row = T.alloc_var(T.int32)
        if t < 128:
            T.copy(X, s)
            row = 4
        Y[t // 32, t % 32] = s[(t // 32) % 4 + row, t % 32]
        """,
        lambda x: np.roll(x, 4, 0),
    ),
    "groups that overlap in part": (
        """
        full, g = T.alloc_barrier(128), T.alloc_fragment((8, 32), T.float32)
        if t < 128:
            T.copy(X, s)
            T.barrier_arrive(full)
        if 64 <= t < 192:
            T.barrier_wait(full, 0)
            T.copy(s, g)
            T.copy(g, Y)
        """,
        np.asarray,
    ),
    "a value from between two groups is used after them": (
        """
        full, count = T.alloc_barrier(128), T.alloc_var(T.int32)
        if t < 128:
            T.copy(X, s)
            T.barrier_arrive(full)
        count += 7
        last = count
        g = T.alloc_fragment((8, 32), T.float32)
        if t >= 128:
            T.barrier_wait(full, 0)
            T.copy(s, g)
            T.copy(g, s)
        for i, j in T.Parallel(8, 32):
            Y[i, j] = s[last - i, j]
        """,
        reversed_rows,
    ),
    "a buffer that is declared in the loop around two groups": (
        """
        full, free = T.alloc_barrier(128), T.alloc_barrier(128)
        for k in range(2):
            half = T.alloc_shared((4, 32), T.float32)
            if t < 128:
                T.barrier_wait(free, 1 - k)
                T.copy(X[4 * k, 0], half)
                T.barrier_arrive(full)
            else:
                T.barrier_wait(full, k)
                T.copy(half, Y[4 * k, 0])
                T.barrier_arrive(free)
        """,
        np.asarray,
    ),
    "two groups store to the same elements": (
        """
        full, other = T.alloc_barrier(128), T.alloc_shared((8, 32), T.float32)
        if t < 128:
            T.clear(other)
            T.copy(other, Y)
            T.barrier_arrive(full)
        else:
            T.copy(X, s)
            T.barrier_wait(full, 0)
            T.copy(s, Y)
        """,
        np.asarray,
    ),
    "TMA loads what TMA has stored": (
        """
        full, other = T.alloc_barrier(256), T.alloc_shared((8, 32), T.float32)
        T.copy(X, s)
        T.copy(s, Y)
        T.tma_copy(Y, other, barrier=full)
        T.barrier_arrive(full)
        T.barrier_wait(full, 0)
        for i, j in T.Parallel(8, 32):
            Y[i, j] = other[7 - i, j]
        """,
        reversed_rows,
    ),
    "a thread that the data chooses starts a load which TMA cannot make": (
        """
        full = T.alloc_barrier(256)
        if t == T.cast(T.abs(X[0, 0]), T.int32):
            T.tma_copy(X[0, 1], s, barrier=full)
        T.barrier_arrive(full)
        T.barrier_wait(full, 0)
        T.copy(s, Y)
        """,
        lambda x: np.pad(x[:, 1:], ((0, 0), (0, 1))),
    ),
    "some lanes free a buffer for another group's TMA": (
        """
        full, free = T.alloc_barrier(128), T.alloc_barrier(4)
        if t < 128:
            T.clear(s)
            if t % 32 == 0:
                T.barrier_arrive(free)
        else:
            T.barrier_wait(free, 0)
            T.tma_copy(X, s, barrier=full)
            T.barrier_arrive(full)
            T.barrier_wait(full, 0)
            T.copy(s, Y)
        """,
        np.asarray,
    ),
}


@pytest.mark.parametrize("name", GROUPS)
def test_groups(run, name):
    body, plain = GROUPS[name]
    x, y = whole(8, 32), nans((8, 32), "f4")
    launch(run, (START, body), threads=256, X=x, Y=y)
    assert_close(y, plain(x), 0)


ROLES = "with T.role():\n    {}\nwith T.role():\n    T.sync_threads()".format
ERRORS = {
    "`f` is held by several groups of threads, each with its own values": """
        if t < 128: T.clear(f)
        else: T.fill(f, 1)
        T.copy(f, X)
    """,
    "the kernel may use all 16 named barriers": """
        if t < 128:
            T.named_barrier_arrive(n, 256)
            T.copy(X, s)
            for i, j in T.Parallel(8, 32): X[i, j] = s[7 - i, j]
    """,
    "roles meet only at rings": ROLES("T.named_barrier_arrive(1, 256)"),
    "only TMA can load for several blocks, but the rows of `X`": """
        with T.Kernel(2, cluster=2):
            s, full = T.alloc_shared((8, 32), T.float32), T.alloc_barrier(1)
            T.tma_copy(X[0, 1], s, barrier=full, cluster_mask=3)
    """,
}


@pytest.mark.parametrize(("message", "body"), ERRORS.items(), ids=ERRORS)
def test_errors(target, message, body):
    body = body if "Kernel(" in body or "role" in body else (START, body)
    with pytest.raises(tlc.Error, match=rf":\d+:\d+: error: .*{message}"):
        compile_body(target, body, 256, X=whole(8, 32), n=1).source()


def two_groups(first="pass", before="pass", after="pass"):
    """The first group holds 160 registers a thread, of the 128 that each has at launch."""
    return f"""
    t, large = T.get_thread_binding(), T.alloc_fragment((160, 128), T.float32)
    small = T.alloc_fragment(512, T.float32)
    {before}
    if t < 128:
        {first}
        T.copy(X, large)
        T.copy(large, Y)
    else:
        T.clear(Z)
    {after}
    """


@pytest.mark.parametrize(
    ("parts", "remark"),
    [
        ({}, "threads from 0 on have 248 registers each"),
        (
            {"before": "T.copy(X[0, :], small[:128])", "after": "T.copy(small[:128], Z)"},
            "`small` is live outside",
        ),
        ({"before": "T.inc_max_nreg(200)"}, "is ignored: only a group of threads has a budget of registers"),
    ],
    ids=["by need", "a fragment of the block", "a request of the block"],
)
def test_groups_share_their_registers(run, parts, remark):
    x, y = whole(160, 128), nans((160, 128), "f4")
    launch(run, two_groups(**parts), threads=512, X=x, Y=y, Z=nans(128, "f4"))
    assert_close(y, x, 0)
    assert remark in messages(run)


CLUSTER = """
    with T.Kernel(2, cluster=2) as b:
        with T.role():
            f = T.alloc_fragment(32, T.float32)
            T.copy(X[b, :], f)
            T.cluster_reduce(f)
            T.copy(f, Y[b, :])
        with T.role():
            T.copy(X[b, :], Y[b + 2, :])
"""


def test_a_role_without_rings_reduces_across_its_cluster(run):
    x, y = whole(2, 32), nans((4, 32), "f4")
    launch(run, CLUSTER, X=x, Y=y)
    assert_close(y, [x.sum(0), x.sum(0), *x], 0)
    with pytest.raises(tlc.Error, match="T.cluster_reduce in a role needs clusters, which sm_120f lacks"):
        compile_body("sm_120f", CLUSTER, 128, X=x, Y=y).source()


def test_a_role_may_change_a_tile_that_it_has_just_loaded(run):
    body = """
    s = T.alloc_shared((8, 32), T.float32)
    ring = T.alloc_ring(s, slots=2)
    with T.role():
        for k in range(3):
            with T.produce(ring):
                T.copy(X[k * 8, 0], s)
                for i, j in T.Parallel(8, 32):
                    s[i, j] *= 2
    with T.role():
        for k in range(3):
            T.ring_wait(ring)
            T.copy(s, Y[k * 8, 0])
            T.ring_release(ring)
    """
    x, y = whole(24, 32), nans((24, 32), "f4")
    launch(run, body, X=x, Y=y)
    assert_close(y, 2 * x, 0)
    assert "this T.produce touches its buffer again" in messages(run)


def test_a_ring_that_is_never_filled(run):
    body = """
    s = T.alloc_shared((8, 32), T.float32)
    ring = T.alloc_ring(s, slots=2)
    with T.role():
        if block > 0:
            with T.produce(ring):
                T.copy(X, s)
    with T.role():
        for k in range(n):
            T.ring_wait(ring)
            T.copy(s, Y)
            T.ring_release(ring)
        T.copy(X, Y)
    """
    x, y = whole(8, 32), nans((8, 32), "f4")
    launch(run, body, X=x, Y=y, n=0)
    assert_close(y, x, 0)


MULTIPLY = """
    total = T.alloc_fragment((128, 16), T.float32)
    with T.role():
        a, b = T.alloc_shared((128, 16), T.float16), T.alloc_shared((16, 16), T.float16)
        T.copy(A, a)
        T.copy(B, b)
        T.gemm(a, b, total, clear_accum=True)
        T.copy(total, C[{}, :, :])
""".format


@pytest.mark.parametrize("target", ["sm_100f"])
@pytest.mark.parametrize("multiplies_too", [False, True])
def test_only_one_role_may_use_tensor_memory(run, multiplies_too):
    body = (MULTIPLY(0) if multiplies_too else "with T.role(): T.clear(C[0, :, :])", MULTIPLY(1))
    tensors = {"A": whole_halves(128, 16), "B": whole_halves(16, 16), "C": nans((2, 128, 16), "f4")}
    launch(run, body, **tensors)
    want = tensors["A"] @ tensors["B"]
    assert_close(tensors["C"], [want * multiplies_too, want], 0)
    assert ("its products must stand in one role" in messages(run)) == multiplies_too
    assert ("tcgen05_mma" in run.program.source) != multiplies_too
    if multiplies_too:
        with pytest.raises(
            tlc.Error, match="the kernel cannot use tcgen05: its products must stand in one role"
        ):
            launch(run, body, prefer="tcgen05", **tensors)


@pytest.mark.parametrize("target", ["sm_100f"])
def test_a_role_multiplies_while_it_fills_a_slot(run):
    body = """
    s = T.alloc_shared((128, 16), T.float32)
    ring = T.alloc_ring(s, slots=2)
    with T.role():
        a, b = T.alloc_shared((128, 16), T.float16), T.alloc_shared((16, 16), T.float16)
        total = T.alloc_fragment((128, 16), T.float32)
        T.copy(A, a)
        T.copy(B, b)
        T.clear(total)
        for k in range(3):
            with T.produce(ring):
                T.gemm(a, b, total)
                T.copy(total, s)
    with T.role():
        for k in range(3):
            T.ring_wait(ring)
            T.copy(s, C[k, :, :])
            T.ring_release(ring)
    """
    a, b, c = whole_halves(128, 16), whole_halves(16, 16), nans((3, 128, 16), "f4")
    launch(run, body, A=a, B=b, C=c)
    assert_close(c, [count * (a @ b) for count in (1, 2, 3)], 0)
    assert "tcgen05_mma" in run.program.source
