"""Strided, misaligned, transposed and overlapping arguments, sizes bound at launch, and several kernels."""

import numpy as np
import pytest

import tlc
from harness import assert_close, nans
from programs import check, launch, whole, whole_halves

MATMUL = """
import tlc
import tlc.language as T

@tlc.jit
def matmul(A, B, C, dynamic=False):
    M, N, K = T.dynamic("M, N, K") if dynamic else T.const("M, N, K")
    A: T.Tensor((M, K), T.float16)
    B: T.Tensor((K, N), T.float16)
    C: T.Tensor((M, N), T.float16)
    with T.Kernel(T.ceildiv(N, 32), T.ceildiv(M, 64)) as (x, y):
        a = T.alloc_shared((64, 32), T.float16)
        b = T.alloc_shared((32, 32), T.float16)
        c = T.alloc_fragment((64, 32), T.float32)
        T.clear(c)
        for k in T.Pipelined(T.ceildiv(K, 32), num_stages=2):
            T.copy(A[y * 64, k * 32], a)
            T.copy(B[k * 32, x * 32], b)
            T.gemm(a, b, c)
        T.copy(c, C[y * 64, x * 32])
"""

# Each cuts a view of the given size out of a 256 x 256 array.
VIEWS = {
    "a wider pitch": lambda x, m, n: x[:m, :n],
    "an odd pitch": lambda x, m, n: x.ravel()[: m * (n + 1)].reshape(m, n + 1)[:, :n],
    "misaligned": lambda x, m, n: x.ravel()[1 : 1 + m * n].reshape(m, n),
    "aligned to 8 bytes": lambda x, m, n: x[:m, 4 : 4 + n],
    "transposed": lambda x, m, n: x.ravel()[: m * n].reshape(n, m).T,
    "every other element": lambda x, m, n: x[: 2 * m : 2, : 2 * n : 2],
    "reversed": lambda x, m, n: x[:m, :n][::-1, ::-1],
    "reversed rows": lambda x, m, n: x[:m, :n][::-1],
}


@pytest.mark.parametrize("name", VIEWS)
def test_views_are_read_and_written_in_place(run, name):
    view = VIEWS[name]
    a, b = view(whole_halves(256, 256), 72, 80), view(whole_halves(256, 256), 80, 40)
    around, want = nans((256, 256)), nans((256, 256))
    view(want, 72, 40)[:] = a @ b
    run(MATMUL, a, b, view(around, 72, 40), sanitize=True)
    assert_close(around, want, 0)


def test_broadcast_and_sliding_inputs(run):
    a = np.broadcast_to(whole_halves(64), (40, 64))
    b = np.lib.stride_tricks.sliding_window_view(whole_halves(536), 32)[::8]
    c = nans((40, 32))
    run(MATMUL, a, b, c, sanitize=True)
    assert_close(c, a @ b, 0)


def test_sizes_bound_at_launch(run):
    for m, n, k in [(64, 32, 64), (65, 40, 100), (1, 1, 1), (3, 8, 0), (0, 8, 8)]:
        a, b, c = whole_halves(m, k), whole_halves(k, n), nans((m, n))
        run(MATMUL, a, b, c, defines={"dynamic": True}, sanitize=True)
        assert_close(c, a @ b, 0)


@pytest.mark.parametrize(("m", "n", "k"), [(3, 8, 0), (0, 8, 8), (1, 8, 8)])
def test_constant_sizes_of_zero_and_one(run, m, n, k):
    a, b, c = whole_halves(m, k), whole_halves(k, n), nans((m, n))
    run(MATMUL, a, b, c, sanitize=True)
    assert_close(c, a @ b, 0)


def test_declared_strides(run):
    text = """
import tlc.language as T
pitch = T.dynamic("pitch")
@T.prim_func
def main(X: T.StridedTensor((20, 24), (pitch, 1), T.float32),
         Y: T.StridedTensor((20, 24), (1, 40), T.float32)):
    with T.Kernel(1):
        x = T.alloc_shared((8, 32), T.float32)
        for k in T.Pipelined(3, num_stages=2):
            T.copy(X[k * 8, 0], x)
            T.copy(x, Y[k * 8, 0])
"""
    for pitch in (32, 27):
        x, y = whole(20, pitch)[:, :24], nans((24, 40), np.float32)[:, :20].T
        run(text, x, y, sanitize=True)
        assert_close(y, x, 0)
    with pytest.raises(tlc.Error, match=r"\bY\b"):
        run(text, x, nans((20, 24), np.float32))


def test_a_block_sees_its_stores_through_an_overlapping_argument(run):
    body = """
        x = T.alloc_shared(64, T.float32)
        for k in T.Pipelined(4, num_stages=3):
            T.copy(X[k * 64], x)
            for i in T.Parallel(64):
                Y[k * 64 + i] = x[63 - i] + 1
    """
    memory = whole(320)
    want = memory.copy()
    for k in range(0, 256, 64):
        want[k + 64 : k + 128] = want[k : k + 64][::-1] + 1
    launch(run, body, X=memory[:256], Y=memory[64:])
    assert_close(memory, want, 0)


def test_one_array_as_input_and_output(run):
    x = whole(1000)
    want = x * 2 + 1
    launch(run, "for i in T.Parallel(512): Y[block * 512 + i] = X[block * 512 + i] * 2 + 1", 2, X=x, Y=x)
    assert_close(x, want, 0)


def test_a_view_of_a_tensor(run):
    body = """
        flat = T.reshape(X, (6, 40))
        halves = T.view(Y, (12, 40), T.uint16)
        x = T.alloc_shared((4, 48), T.float32)
        T.copy(flat[3, 0], x)
        for i, j in T.Parallel(4, 48):
            halves[i, j] = x[i, j]
    """
    check(run, body, X=whole(12, 20, low=0), Y=whole(12, 20, dtype=np.int32))


def test_tiles_of_a_tensor_of_higher_rank(run):
    body = """
        with T.Kernel(3, 2) as (head, item):
            x = T.alloc_shared((16, 32), T.float16)
            y = T.alloc_fragment((16, 32), T.float32)
            for k in T.Pipelined(3, num_stages=2):
                T.copy(X[item, k * 16 : k * 16 + 16, head, :], x)
                T.copy(x, y)
                T.copy(y, Y[item, head, k * 16 : k * 16 + 16, :])
                T.copy(x, Z[k * 16 : k * 16 + 16, item, :, head])
    """
    check(run, body, X=whole_halves(2, 41, 3, 32), Y=nans((2, 3, 41, 32)), Z=nans((41, 2, 32, 3)))


def test_kernels_run_in_order_through_scratch(run):
    body = """
        parts = T.alloc_global((5, 64), T.float32)
        with T.Kernel(5, threads=96) as block:
            x = T.alloc_shared((10, 64), T.float32)
            sums = T.alloc_shared(64, T.float32)
            T.copy(X[block * 10, 0], x)
            T.reduce_sum(x, sums, dim=0)
            T.copy(sums, parts[block, :])
        with T.Kernel(n - 3):
            T.clear(parts)
        for turn in range(2):
            with T.Kernel(2, threads=128) as block:
                part = T.alloc_shared(32, T.float32)
                for k in T.Pipelined(5, num_stages=2):
                    T.copy(parts[k, block * 32], part)
                    for j in T.Parallel(32):
                        Y[block * 32 + j] += part[j] * (turn + 1)
    """
    check(run, body, X=whole(47, 64), Y=whole(64), n=3)


def test_a_grid_past_the_hardwares_second_dimension(run):
    y = np.zeros(70_000, np.int32)
    text = """
import tlc.language as T
@T.prim_func
def main(Y: T.Tensor(70_000, T.int32)):
    with T.Kernel(1, 70_000, threads=1) as (x, y):
        Y[y] += y
"""
    run(text, y)
    assert_close(y, np.arange(70_000), 0)


@pytest.mark.parametrize("order", ["row", "column"])
@pytest.mark.parametrize("target", ["sm_90a"])
def test_a_swizzled_grid_visits_each_block_once(run, order):
    body = f"""
        with T.Kernel(n, 7, 2, threads=32) as (x, y, z):
            T.use_swizzle(3, order="{order}")
            Y[z, y, x] += 1
    """
    check(run, body, Y=whole(2, 8, 6), n=5)


@pytest.mark.parametrize("target", ["sm_90a"])
def test_the_way_a_file_is_saved_changes_nothing(run, tmp_path):
    a, b = whole_halves(20, 40), whole_halves(40, 24)
    variants = {
        "plain": MATMUL,
        "crlf": MATMUL.replace("\n", "\r\n"),
        "mark": "\ufeff" + MATMUL,
        "tabs": MATMUL.replace("    ", "\t"),
        "accents": MATMUL.replace("T.clear(c)", "T.clear(c)  # à zéro, 清零 \\"),
        "all": "\ufeff" + MATMUL.replace("    ", "\t").replace("\n", "  # größer\r\n").rstrip(),
    }
    for name, text in variants.items():
        path, c = tmp_path / f"{name}.py", nans((20, 24))
        path.write_bytes(text.encode())
        run(path, a, b, c)
        assert_close(c, a @ b, 0)
