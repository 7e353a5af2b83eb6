"""T.Pipelined means the serial loop, whatever its body does and however often it runs."""

import numpy as np
import pytest

from harness import nans
from programs import check, messages, whole

# `a` and `b` are 64 x 16 and 16 x 32, `c` accumulates, A and B hold 8 tiles, and `n` is 5 at run time.
LOAD_A = "T.copy(A[0, k * 16], a)"
LOAD_B = "T.copy(B[k * 16, 0], b)"
STEP = f"{LOAD_A}; {LOAD_B}; T.gemm(a, b, c)"

LOOPS = {
    "fewer tiles than stages": f"for k in T.Pipelined(3, num_stages=5): {STEP}",
    "a start": f"for k in T.Pipelined(n - 3, n + 2, num_stages=3): {STEP}",
    "a negative start": f"for k in T.Pipelined(-2, n, num_stages=3): {STEP}",
    "a start past the stop": f"for k in T.Pipelined(n, 2, num_stages=3): {STEP}",
    "a bound read from memory": f"for k in T.Pipelined(Order[block], num_stages=3): {STEP}",
    "used, then refilled": f"""
        T.copy(A[0, 112], a)
        for k in T.Pipelined(n, num_stages=3):
            {LOAD_B}
            T.gemm(a, b, c)
            {LOAD_A}
    """,
    "the last tile is used after the loop": f"""
        for k in T.Pipelined(n, num_stages=3): {STEP}
        T.gemm(a, b, c)
    """,
    "a tile survives a loop that never runs": f"""
        k = 6
        {STEP}
        for k in T.Pipelined(n - 5, num_stages=2): {STEP}
        T.gemm(a, b, c)
    """,
    "loaded before and inside": f"""
        k = 7
        {STEP}
        for k in T.Pipelined(n, num_stages=3): {STEP}
        k = 6
        {STEP}
    """,
    "two loops with different stages": f"""
        for k in T.Pipelined(n, num_stages=2): {STEP}
        for k in T.Pipelined(1, 8, num_stages=4): {STEP}
    """,
    "two loads of one buffer": f"""
        for k in T.Pipelined(n, num_stages=2):
            {STEP}
            T.copy(A[0, 112 - k * 16], a)
            T.gemm(a, b, c)
    """,
    "a load that nothing reads": f"""
        for k in T.Pipelined(n, num_stages=2):
            T.copy(A[0, 112], a)
            {STEP}
    """,
    "nested pipelines": f"""
        for outer in T.Pipelined(3, num_stages=2):
            T.copy(A[0, outer * 16], a)
            for k in T.Pipelined(outer * 2, num_stages=3):
                {LOAD_B}
                T.gemm(a, b, c)
    """,
    "a serial loop inside": f"""
        for outer in T.Pipelined(2, num_stages=2):
            for k in range(outer * 3, outer * 3 + 3): {STEP}
    """,
    "a pipeline in a while": f"""
        left = T.alloc_var(T.int32, init=3)
        while left > 0:
            for k in T.Pipelined(left, num_stages=2): {STEP}
            left -= 1
    """,
    "skipped tiles": f"""
        for k in T.Pipelined(8, num_stages=3):
            if Order[k] % 3 != block:
                {STEP}
    """,
    "a load in either arm": f"""
        for k in T.Pipelined(n, num_stages=2):
            if k % 2:
                {LOAD_A}
            else:
                T.copy(A[0, 112], a)
            {LOAD_B}
            T.gemm(a, b, c)
    """,
    "a tile kept for two iterations": f"""
        for k in T.Pipelined(n, num_stages=2):
            if k % 2 == 0:
                {LOAD_A}
            {LOAD_B}
            T.gemm(a, b, c)
    """,
    "a skipped use": f"""
        for k in T.Pipelined(8, num_stages=3):
            {LOAD_A}; {LOAD_B}
            if Order[k] > 3:
                continue
            T.gemm(a, b, c)
    """,
    "a break": f"""
        for k in T.Pipelined(8, num_stages=3):
            {STEP}
            if k == n - block:
                break
    """,
    "a break on what was loaded": f"""
        for k in T.Pipelined(8, num_stages=3):
            {LOAD_A}; {LOAD_B}
            if k > 1 and a[3, 3] >= 0:
                break
            T.gemm(a, b, c)
    """,
    "a page table": f"""
        for page in T.Pipelined(n, num_stages=3):
            k = Order[page + block]
            {STEP}
    """,
    "a page table in shared memory": f"""
        pages = T.alloc_shared(8, T.int32)
        T.copy(Order, pages)
        for page in T.Pipelined(n, num_stages=3):
            k = pages[page]
            pages[page + 1] = 7 - pages[page + 1]
            {STEP}
    """,
    "a place kept in a variable": f"""
        k = T.alloc_var(T.int32, init=block)
        for _ in T.Pipelined(n, num_stages=3):
            {STEP}
            k = Order[k]
    """,
    "gathered rows": f"""
        for k in T.Pipelined(n, num_stages=2):
            for i, j in T.Parallel(16, 32):
                b[i, j] = B[Order[k] * 16 + 15 - i, j]
            {LOAD_A}
            T.gemm(a, b, c)
    """,
    "a tile loaded in halves": f"""
        for k in T.Pipelined(n, num_stages=2):
            T.copy(A[32:64, k * 16 : k * 16 + 16], a[0:32, :])
            T.copy(A[0:32, k * 16 : k * 16 + 16], a[32:64, :])
            {LOAD_B}
            T.gemm(a, b, c)
    """,
    "a tile changed in place": f"""
        for k in T.Pipelined(n, num_stages=2):
            {LOAD_A}; {LOAD_B}
            for i, j in T.Parallel(16, 32):
                b[i, j] *= k
            T.gemm(a, b, c)
    """,
    "a tile that threads read too": f"""
        for k in T.Pipelined(n, num_stages=2):
            {STEP}
            for i, j in T.Parallel(64, 32):
                c[i, j] += a[63 - i, j % 16]
    """,
    "corners off the 16-byte grid": """
        for k in T.Pipelined(n, num_stages=3):
            T.copy(A[k - 2, k * 3 - 4], a)
            T.copy(B[k * 29 - 7, k * 2], b)
            T.gemm(a, b, c)
    """,
    "allocations inside": f"""
        for k in T.Pipelined(n, num_stages=3):
            p = T.alloc_shared((64, 16), T.float16)
            q = T.alloc_fragment((64, 32), T.float32)
            T.copy(A[0, k * 16], p)
            {LOAD_B}
            T.gemm(p, b, q, clear_accum=True)
            for i, j in T.Parallel(64, 32):
                c[i, j] += q[i, j] * k
    """,
    "a store in each iteration": f"""
        for k in T.Pipelined(n, num_stages=3):
            {STEP}
            T.copy(c[0:16, :], Own[block, k * 16, 0])
            T.copy(b, Own[block, k * 16 + 8, 0])
    """,
    "each iteration loads what the last one stored": f"""
        for k in T.Pipelined(n, num_stages=3):
            {LOAD_A}
            T.copy(Own[block, k * 16, 0], b)
            T.gemm(a, b, c)
            T.copy(a[0:16, :], Own[block, k * 16 + 16, 8])
    """,
    "a load behind an atomic": f"""
        for k in T.Pipelined(n, num_stages=3):
            {LOAD_A}
            T.copy(Own[block, k * 16, 0], b)
            T.gemm(a, b, c)
            T.atomic_add(Own[block, k * 16 + 16, 0], b)
    """,
    "a tile reused for the result": f"""
        for k in T.Pipelined(n, num_stages=3): {STEP}
        T.copy(c[:, 16:32], a)
        T.copy(a, Own[block, 0, 0])
    """,
    "a view of a loaded tile": f"""
        wide = T.reshape(a, (32, 32))
        for k in T.Pipelined(n, num_stages=3):
            {LOAD_A}
            T.gemm(a, wide[16:32, :], c)
    """,
}

TILES = """
    a = T.alloc_shared((64, 16), T.float16)
    b = T.alloc_shared((16, 32), T.float16)
    c = T.alloc_fragment((64, 32), T.float32)
    T.clear(c)
"""


def loop(run, statements, grid=2):
    a, b, own = (whole(*shape, dtype=np.float16) for shape in [(64, 128), (128, 32), (grid, 128, 32)])
    order = np.int32([7, 0, 5, 2, 6, 1, 3, 4])
    body = TILES, statements, "T.copy(c, C[block, 0, 0])"
    check(run, body, grid, A=a, B=b, C=nans((grid, 64, 32), np.float32), Own=own, Order=order, n=5)


@pytest.mark.parametrize("name", LOOPS)
def test_loops(run, name):
    loop(run, LOOPS[name])


def test_a_loop_that_cannot_run_ahead_says_why(run):
    loop(run, LOOPS["a load behind an atomic"], grid=1)
    assert "is not pipelined: the loop may first write the same elements of `Own`" in messages(run)


def test_a_load_that_runs_ahead_into_a_layout_that_does_not_suit_it(run):
    """The odd slice gives each row of `best` to one thread, and a conversion of the load would be cheaper."""
    body = """
        best = T.alloc_fragment((64, 64), T.float32)
        T.clear(best[:, 25:57])
        for k in T.Pipelined(4, num_stages=2):
            row, column = Rows[k], Rows[k + 1]
            for i, j in T.Parallel(64, 32):
                best[i, 25 + j] = 2 * best[i, 25 + j] + X[row + i, column * 32 + j]
        T.copy(best[:, 25:57], Y)
    """
    rows = np.array([1, 0, 1, 1, 0], np.int32)
    check(run, body, X=whole(66, 64, dtype=np.int8), Rows=rows, Y=nans((64, 32), np.float32))
    assert "`X_next` changes its layout" not in messages(run)


def test_stages_are_a_ceiling(run):
    body = """
        x = T.alloc_shared((64, 256), T.float32)
        for k in T.Pipelined(4, num_stages=8):
            T.copy(X[k * 64, 0], x)
            for j in T.Parallel(256):
                Y[k, j] = x[j % 64, 255 - j]
    """
    check(run, body, X=whole(256, 256), Y=nans((4, 256), np.float32))
    assert "of its 8 stages" in messages(run)


def test_a_block_that_takes_many_tiles_starts_each_afresh(run):
    body = """
        with T.Kernel(23, 13) as (x, y):
            T.use_swizzle(5)
            tile = T.alloc_shared((4, 8), T.float32)
            total = T.alloc_fragment((4, 8), T.float32)
            row = T.alloc_fragment(8, T.float32)
            result = T.alloc_shared((4, 8), T.float32)
            count = T.alloc_var(T.int32)
            T.clear(total)
            for k in T.Pipelined(3, num_stages=2):
                T.copy(X[x + k, y * 8], tile)
                count += 1
                for i, j in T.Parallel(4, 8):
                    total[i, j] += tile[3 - i, j] * count
            T.reduce_max(total, row, dim=0)
            for i, j in T.Parallel(4, 8):
                result[i, j] = total[i, j] - row[j]
            T.copy(result, Y[x * 4, y * 8])
    """
    check(run, body, X=whole(25, 104), Y=nans((90, 104), np.float32))


@pytest.mark.parametrize(("blocks", "group"), [(1, 8), (4, 2), (7, 1)])
def test_a_persistent_product(run, blocks, group):
    statements = f"""
        for y, x in T.Persistent([2, 3], {blocks}, block, group_size={group}):
            T.clear(c)
            for k in T.Pipelined(3, num_stages=2):
                T.copy(A[y * 64, k * 16], a)
                T.copy(B[k * 16, x * 32], b)
                T.gemm(a, b, c)
            T.copy(c, C[y * 64, x * 32])
    """
    a, b = whole(100, 40, dtype=np.float16), whole(40, 88, dtype=np.float16)
    check(run, (TILES, statements), blocks, A=a, B=b, C=nans((100, 88)))
