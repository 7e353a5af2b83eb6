"""Blocks of a cluster that wait for each other, and reach into each other's shared memory."""

import numpy as np
import pytest

import tlc
import tlc.language as T
from harness import assert_close, nans
from programs import launch, source, whole


@pytest.fixture
def target():
    return "sm_90a"


def test_a_block_knows_its_place(run):
    y = nans((4, 6, 5), "i4")
    body = """
    with T.ClusterKernel(6, 4, cluster_dims=(3, 2, 1), threads=32) as (x, y):
        T.cluster_sync()
        sizes = T.get_cluster_size(), T.get_cluster_extent()
        for place, fact in enumerate([T.block_rank_in_cluster(), *T.get_cluster_ids()[:2], *sizes]):
            Y[y, x, place] = fact
    """
    launch(run, body, Y=y)
    assert_close(y, [[[y % 2 * 3 + x % 3, x // 3, y // 2, 6, 2] for x in range(6)] for y in range(4)], 0)


@pytest.mark.parametrize("columns", [64, 7])
@pytest.mark.parametrize("meet", ["T.cluster_sync()", "T.cluster_arrive(); T.cluster_wait()"])
def test_tiles_go_round_the_cluster(run, columns, meet):
    x, y = whole(8, 5, columns, dtype="f2"), nans((8, 5, columns))
    body = f"""
    with T.ClusterKernel(8, cluster_dims=4) as block:
        own, inbox = [T.alloc_shared((5, {columns}), T.float16) for _ in (0, 1)]
        T.copy(X[block, :, :], own)
        for turn in T.serial(3):
            T.copy_cluster(own, inbox, dst_block=(T.block_rank_in_cluster() + 1) % 4)
            {meet}
            T.copy(inbox, own)
            {meet}
        T.copy(own, Y[block, :, :])
    """
    launch(run, body, X=x, Y=y)
    assert_close(y, np.roll(x.reshape(2, 4, -1), 3, 1).reshape(x.shape), 0)


@tlc.jit
def ranks(Y):
    Y: T.Tensor((4,), T.int32)
    with T.ClusterKernel(4, cluster_dims=2) as block:
        Y[block] = T.block_rank_in_cluster()


def test_a_python_function_launches_a_cluster():
    y = nans(4, "i4")
    ranks(y)
    assert_close(y, [0, 1, 0, 1], 0)


SENT = """
with T.ClusterKernel(4, cluster_dims=2) as block:
    own, inbox = T.alloc_shared(256, T.float32), T.alloc_shared((2, 256), T.float32)
    landed = T.alloc_cluster_barrier(1)
    T.copy(X[block, :], own)
    if block % 2 == 1:
        T.copy_cluster(own, inbox[1, :], dst_block=0, remote_barrier=landed)
    else:
        T.barrier_wait(landed, 0)
        for i in T.Parallel(256):
            Y[block // 2, i] = own[i] + inbox[1, i]
"""


def test_a_copy_arrives_at_the_other_blocks_mbarrier(run):
    x, y = whole(4, 256), nans((2, 256), "f4")
    launch(run, SENT, X=x, Y=y)
    assert_close(y, x[::2] + x[1::2], 0)


def test_the_sanitizer_sees_a_copy_that_nobody_waits_for():
    tensors = {"X": whole(4, 256), "Y": nans((2, 256), "f4")}
    kernel = tlc.compile(
        source(SENT.replace("T.barrier_wait(landed, 0)", "pass"), **tensors), target="sm_90a"
    )
    with tlc.launch_options(sanitize=True), pytest.raises(tlc.Error, match="data race|does not wait for"):
        kernel(*tensors.values())


@pytest.mark.parametrize(
    "load",
    [
        "T.tma_copy(X[block, k, :, :], s, barrier=full, cluster_mask=0b0110); "
        "T.barrier_arrive(full); T.barrier_wait(full, k % 2)",
        "T.copy_cluster(X[block, k, :, :], s, cluster_mask=0b0110)",
    ],
    ids=["tma_copy", "copy_cluster"],
)
def test_the_blocks_of_a_mask_get_what_the_first_loads(run, load):
    x, y = whole(4, 3, 16, 64, dtype="f2"), nans((4, 3, 16, 64))
    body = f"""
    with T.ClusterKernel(4, cluster_dims=4) as block:
        s, f = T.alloc_shared((16, 64), T.float16), T.alloc_fragment((16, 64), T.float16)
        full, free = T.alloc_barrier(128), T.alloc_cluster_barrier(4 * 128)
        for k in T.serial(3):
            T.barrier_wait(free, (k + 1) % 2)
            {load}
            T.copy(s, f)
            for rank in T.unroll(4):
                T.mbarrier_arrive(free, cta_id=rank)
            T.copy(f, Y[block, k, :, :])
    """
    launch(run, body, X=x, Y=y)
    assert_close(y, x[[0, 1, 1, 3]], 0)


@pytest.mark.parametrize(
    ("target", "launched", "statement", "error"),
    [
        ("sm_80", "4, cluster=2", "T.cluster_sync()", "sm_80 has no clusters"),
        ("sm_90a", "3, cluster=2", "T.cluster_sync()", "must divide the grid"),
        ("sm_90a", "4", "T.copy_cluster(s, s, dst_block=0)", "needs a cluster of several blocks"),
        ("sm_90a", "4, cluster=2", "T.copy_cluster(s, s, dst_block=2)", "has none of rank 2"),
        (
            "sm_90a",
            "4, cluster=2",
            "T.copy_cluster(X, s, dst_block=1)",
            "between shared buffers of one dtype",
        ),
        ("sm_90a", "4, cluster=2", "T.copy_cluster(X, s, cluster_mask=4)", "cannot be 0b100"),
        ("sm_90a", "4, cluster=2", "T.copy_cluster(X, s)", "either 'dst_block' or 'cluster_mask'"),
    ],
)
def test_what_has_no_meaning_is_refused_at_its_line(target, launched, statement, error):
    body = f"with T.Kernel({launched}):\n    s = T.alloc_shared(64, T.float32)\n    {statement}"
    with pytest.raises(tlc.Error, match=rf":6:\d+: error: .*{error}"):
        _ = tlc.compile(source(body, X=whole(64)), target=target).program
