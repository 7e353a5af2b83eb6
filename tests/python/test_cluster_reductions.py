"""T.cluster_reduce, through distributed shared memory and through its fallback."""

import functools
import itertools

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tlc
from harness import Runner, assert_close, nans, normal
from programs import launch, messages, source, whole

FOLDS = {
    "sum": np.add,
    "max": np.fmax,
    "min": np.fmin,
    "bitand": np.bitwise_and,
    "bitor": np.bitwise_or,
    "bitxor": np.bitwise_xor,
}


def folded(x, cluster, op="sum"):
    """The grid's indices come first. Each tile is folded with its cluster's, in the order of ranks."""
    result = np.empty_like(x)
    for corner in itertools.product(*(range(0, n, size) for n, size in zip(x.shape, cluster, strict=False))):
        box = tuple(slice(start, start + size) for start, size in zip(corner, cluster, strict=True))
        ranked = x[box].transpose(*reversed(range(len(cluster))), *range(len(cluster), x.ndim))
        result[box] = functools.reduce(FOLDS[op], ranked.reshape(-1, *x.shape[len(cluster) :]))
    return result


def reduce_tiles(run, x, cluster, op="sum", threads=64, space="fragment"):
    rank = len(cluster)
    indices = ", ".join("xyz"[:rank])
    box = indices + ", :" * (x.ndim - rank)
    body = f"""
        with T.Kernel(*{x.shape[:rank]}, threads={threads}, cluster={cluster}) as ({indices},):
            tile = T.alloc_{space}({x.shape[rank:]}, X.dtype)
            T.copy(X[{box}], tile)
            T.cluster_reduce(tile, "{op}")
            T.copy(tile, Y[{box}])
    """
    launch(run, body, X=x, Y=(y := nans(x.shape, x.dtype)))
    assert_close(y, folded(x, cluster, op), 0)


@pytest.mark.parametrize("op", FOLDS)
def test_kinds(run, op):
    reduce_tiles(run, whole(8, 5, dtype=np.int32, low=-90, high=90), (4,), op)


@pytest.mark.parametrize(
    ("dtype", "op"),
    [(np.float16, "sum"), (bfloat16, "max"), (np.float64, "sum"), (np.int8, "sum"), (np.uint16, "max")],
)
def test_types(run, dtype, op):
    reduce_tiles(run, whole(3, 7, low=-9, high=9, dtype=np.int64).astype(dtype), (3,), op)


@pytest.mark.parametrize(
    ("shape", "cluster", "threads", "space"),
    [
        ((8, 1), (8,), 128, "fragment"),
        ((5, 16, 24), (2,), 192, "shared"),
        ((2, 300), (8,), 64, "fragment"),
        ((3, 5, 4), (2, 4), 64, "fragment"),
        ((3, 2, 3, 6), (2, 1, 2), 64, "shared"),
        ((3, 9), (1,), 33, "fragment"),
    ],
)
def test_floats_are_added_in_the_order_of_ranks_and_only_within_the_grid(run, shape, cluster, threads, space):
    reduce_tiles(run, normal(*shape, dtype=np.float32), cluster, threads=threads, space=space)


@pytest.mark.parametrize("seed", [0, 1])
def test_loops_with_a_dynamic_grid_and_trip_counts_that_differ_between_clusters(run, seed):
    x, y = whole(7, 6, 10), np.zeros((7, 6, 10), np.float32)
    body = """
        with T.Kernel(blocks, threads=64, cluster=3) as x:
            tile = T.alloc_fragment((10,), T.float32)
            for step in T.Pipelined(6 - x // 3, num_stages=2):
                T.copy(X[x, step, :], tile)
                T.cluster_reduce(tile)
                if step % 3 != 1:
                    for i in T.Parallel(10):
                        tile[i] += x
                    T.cluster_reduce(tile, op="max")
                T.copy(tile, Y[x, step, :])
    """
    run(source(body, X=x, Y=y, blocks=7), x, y, 7, sanitize=True, seed=seed)
    want = folded(x, (3,))
    want[:, np.arange(6) % 3 != 1] += np.array([2, 2, 2, 5, 5, 5, 6])[:, None, None]
    want[3:, 5:], want[6:, 4:] = 0, 0
    assert_close(y, want, 0)
    assert messages(run, "warning") == ""


@pytest.mark.parametrize("splits", [4, 3])
def test_a_product_that_is_split_along_k(run, splits):
    a, b, c = (
        whole(128, 192 * splits, dtype=np.float16),
        whole(192 * splits, 32, dtype=np.float16),
        nans((128, 32)),
    )
    body = f"""
        with T.Kernel({splits}, 2, cluster=4) as (split, y):
            a = T.alloc_shared((64, 64), T.float16)
            b = T.alloc_shared((64, 32), T.float16)
            total = T.alloc_fragment((64, 32), T.float32)
            T.clear(total)
            for k in T.Pipelined(3, num_stages=2):
                T.copy(A[y * 64, (split * 3 + k) * 64], a)
                T.copy(B[(split * 3 + k) * 64, 0], b)
                T.gemm(a, b, total)
            T.cluster_reduce(total)
            if split == 0:
                T.copy(total, C[y * 64, 0])
    """
    launch(run, body, A=a, B=b, C=c)
    assert_close(c, a.astype(np.float32) @ b.astype(np.float32), 0)
    assert ("tma_load" in run.program.source) == (run.target == "sm_90a")


def test_in_a_role(run):
    if run.target != "sm_90a":
        pytest.skip("needs clusters")
    x, y = whole(3, 4, 64), nans((3, 4, 64), np.float32)
    body = """
        with T.Kernel(3, cluster=2) as x:
            row = T.alloc_shared((64,), T.float32)
            ring = T.alloc_ring(row, slots=2)
            with T.producer():
                for step in range(4):
                    with T.produce(ring):
                        T.copy(X[x, step, :], row)
            with T.consumer():
                tile = T.alloc_fragment((64,), T.float32)
                for step in range(4):
                    T.ring_wait(ring)
                    T.copy(row, tile)
                    T.ring_release(ring)
                    T.cluster_reduce(tile)
                    T.copy(tile, Y[x, step, :])
    """
    launch(run, body, X=x, Y=y)
    assert_close(y, folded(x, (2,)), 0)


def test_beside_groups_of_threads(run):
    x, y = whole(3, 2, 64), nans((3, 2, 64), np.float32)
    body = """
        with T.Kernel(3, threads=128, cluster=2) as x:
            tile = T.alloc_shared((2, 64), T.float32)
            if T.get_thread_binding() < 64:
                T.copy(X[x, 0, :], tile[0, :])
            else:
                T.copy(X[x, 1, :], tile[1, :])
            T.cluster_reduce(tile)
            T.copy(tile, Y[x, :, :])
    """
    launch(run, body, X=x, Y=y)
    assert_close(y, folded(x, (2,)), 0)


def kernel_with(statement, options="cluster=2"):
    body = f"""
        with T.Kernel(2, {options}) as x:
            tile = T.alloc_fragment((4,), T.float32)
            T.clear(tile)
            {statement}
            T.copy(tile, Y[x, :])
    """
    return source(body, Y=nans((2, 4), np.float32))


@pytest.mark.parametrize(
    ("statement", "options", "message"),
    [
        ("T.cluster_reduce(tile)", "threads=64", r"needs T.Kernel\(..., cluster=\)"),
        ("T.cluster_reduce(tile)", "threads=48, cluster=2", "needs a multiple of 32 threads, not 48"),
        ("T.cluster_reduce(tile, 'mean')", "cluster=2", "must be one of sum, max"),
        ("T.cluster_reduce(tile, 'bitor')", "cluster=2", "takes integers"),
        ("T.cluster_reduce(Y)", "cluster=2", "must be a shared buffer or a fragment"),
        ("if T.get_thread_binding() % 2: T.cluster_reduce(tile)", "cluster=2", "depends on the thread"),
    ],
)
def test_mistakes(statement, options, message):
    with pytest.raises(tlc.Error, match=message):
        tlc.compile(kernel_with(statement, options), target="sm_90a")


def test_a_block_that_stays_away_draws_a_warning_and_a_report():
    with pytest.warns(tlc.CompileWarning, match="may reach this unequally often"):
        kernel = tlc.compile(kernel_with("if x == 0: T.cluster_reduce(tile)"), target="sm_90a")
    with pytest.raises(tlc.Error, match=r"deadlock"), tlc.launch_options(sanitize=True):
        kernel(nans((2, 4), np.float32))


@pytest.mark.parametrize("other", ["sm_75", "sm_120", "gfx942", "gfx1100"])
def test_other_targets(other):
    run = Runner(other, on_gpu=False)
    reduce_tiles(run, normal(7, 40, dtype=np.float32), (4,), threads=128)
    assert f"since {other} has no clusters" in messages(run)
