"""Products in which each group of rows has weights of its own. The tables come from groups.py.

Only the device knows how many tiles there are, so each of `workers` clusters takes every so many. A
cluster's blocks lie side by side, since the tile below may belong to another group.
"""

import tlc
import tlc.language as T

from .matmul import ACTIVATIONS, oriented
from .stream_k import place_of

PANEL_ROWS = 16
PANEL_BYTES = 8 * 2**20  # Of 8-bit rows of A that stay in the cache, while the weights stream by.
SCALE_BLOCK = 128


def cluster_of(across):
    return (across, 1) if across > 1 else None


def for_each_tile(C, tables, block_M, block_N, place, visit):
    """Calls `visit(group, y, first, end, column)` for this block's tiles, and zeros any further rows.

    With no tables, all rows are one group.
    """
    (x, across, worker, workers), (Starts, Tiles, Count), (M, N) = place, tables, C.shape
    filled = M if Starts is None else Starts[Starts.shape[0] - 1]
    rows = T.ceildiv(M, block_M) if Tiles is None else Count[0]
    columns = T.ceildiv(N, across * block_N)
    for index in T.serial(worker, rows * columns, workers):
        _, y, z = place_of(index, [], rows, columns, PANEL_ROWS)
        group, first, end = (0, y * block_M, M) if Tiles is None else (Tiles[y, 0], Tiles[y, 1], Tiles[y, 2])
        visit(group, y, first, end, (z * across + x) * block_N)
    if Starts is not None:
        for row in T.serial(filled + worker * across + x, M, workers * across):
            for j in T.Parallel(N):
                C[row, j] = 0


def product(A, Weights, C, tables, tile, workers, transpose_w, finish, Rows=None, scale=None):
    """Stores `finish` of A's products with each of `Weights`, and zeros after the last group.

    Row i takes A's row `Rows[i]`. The sum of each step is multiplied by `scale(group, step, slot, column)`,
    where a row's slot counts all the `block_M` rows of each tile before its own.
    """
    block_M, block_N, block_K, stages, threads, across, swapped = tile
    # Without groups the compiler can deal the tiles itself, and then overlaps each one's end with the next.
    is_grouped = tables[0] is not None
    grid = (
        (across, workers) if is_grouped else (T.ceildiv(C.shape[1], block_N), T.ceildiv(C.shape[0], block_M))
    )

    with T.Kernel(*grid, threads=threads, cluster=cluster_of(across)) as (x, worker):
        a = T.alloc_shared((block_M, block_K), A.dtype)
        weights = [T.alloc_shared(oriented(transpose_w, block_K, block_N), A.dtype) for _ in Weights]
        # An instruction has 64 rows but as few as 8 columns, so few rows of C are best computed as columns.
        shape = oriented(swapped, block_M, block_N)
        totals = [T.alloc_fragment(shape, T.float32) for _ in Weights]
        sums = [T.alloc_fragment(shape, T.float32) for _ in Weights] if scale else totals

        def load(group, first, column, k):
            if Rows is None:
                T.copy(A[first, k], a)
            else:
                for i, j in T.Parallel(block_M, block_K):
                    a[i, j] = A[Rows[first + i], k + j]
            for W, w in list(zip(Weights, weights, strict=True)):
                T.copy(W[(group, *oriented(transpose_w, k, column))], w)

        def multiply(group, y, column, step):
            for w, latest, total in list(zip(weights, sums, totals, strict=True)):
                if swapped:
                    T.gemm(w, a, latest, not transpose_w, True, clear_accum=scale is not None)
                else:
                    T.gemm(a, w, latest, False, transpose_w, clear_accum=scale is not None)
                if scale:
                    for p, q in T.Parallel(*shape):
                        i, j = oriented(swapped, p, q)
                        total[p, q] += latest[p, q] * scale(group, step, y * block_M + i, column + j)

        def compute(group, y, first, end, column):
            for total in totals:
                T.clear(total)
            for step in T.Pipelined(T.ceildiv(A.shape[1], block_K), num_stages=stages):
                load(group, first, column, step * block_K)
                multiply(group, y, column, step)
            for p, q in T.Parallel(*shape):
                i, j = oriented(swapped, p, q)
                if not is_grouped or first + i < end:
                    C[first + i, column + j] = finish(*[total[p, q] for total in totals])

        if is_grouped:
            for_each_tile(C, tables, block_M, block_N, (x, across, worker, workers), compute)
        else:
            T.use_swizzle(
                min(max(PANEL_BYTES // max(block_M * A.shape[1], 1), PANEL_ROWS // 2), 2 * PANEL_ROWS)
            )
            compute(0, worker, worker * block_M, None, x * block_N)


@tlc.jit
def grouped_matmul(
    A,
    W,
    Starts,
    Tiles,
    Count,
    workers: T.int32,
    transpose_w=False,
    block_M=128,
    block_N=256,
    block_K=64,
    stages=4,
    threads=256,
    across=1,
    swapped=False,
    dtype=T.bfloat16,
    out_type=T.bfloat16,
):
    M, groups, most = T.dynamic("M, groups, most")
    N, K = T.const("N, K")
    A: T.Tensor((M, K), dtype)
    W: T.Tensor((groups, *oriented(transpose_w, K, N)), dtype)
    Starts: T.Tensor((groups + 1,), T.int32)
    Tiles: T.Tensor((most, 3), T.int32)
    Count: T.Tensor((1,), T.int32)
    C = T.empty((M, N), out_type)
    tile = block_M, block_N, block_K, stages, threads, across, swapped
    product(A, [W], C, (Starts, Tiles, Count), tile, workers, transpose_w, lambda x: x)
    return C


@tlc.jit
def gated_matmul(
    A,
    Rows,
    Gate,
    Up,
    Starts,
    Tiles,
    Count,
    workers: T.int32,
    activation="silu",
    transpose_w=False,
    block_M=128,
    block_N=128,
    block_K=64,
    stages=4,
    threads=256,
    across=1,
    swapped=False,
    dtype=T.bfloat16,
):
    """activation(a Gate) * (a Up), where a is the `Rows` of A."""
    tokens, M, groups, most = T.dynamic("tokens, M, groups, most")
    N, K = T.const("N, K")
    A: T.Tensor((tokens, K), dtype)
    Rows: T.Tensor((M,), T.int32)
    Gate: T.Tensor((groups, *oriented(transpose_w, K, N)), dtype)
    Up: T.Tensor((groups, *oriented(transpose_w, K, N)), dtype)
    Starts: T.Tensor((groups + 1,), T.int32)
    Tiles: T.Tensor((most, 3), T.int32)
    Count: T.Tensor((1,), T.int32)
    C = T.empty((M, N), dtype)

    def gated(gate, up):
        return ACTIVATIONS[activation](gate) * up

    tile = block_M, block_N, block_K, stages, threads, across, swapped
    product(A, [Gate, Up], C, (Starts, Tiles, Count), tile, workers, transpose_w, gated, Rows)
    return C


@tlc.jit
def scaled_matmul(
    A,
    W,
    ScalesA,
    ScalesW,
    workers: T.int32,
    Starts=None,
    Tiles=None,
    Count=None,
    grouped=False,
    block_M=128,
    block_N=128,
    block_K=SCALE_BLOCK,
    stages=4,
    threads=256,
    across=1,
    swapped=False,
    dtype=T.float8_e4m3fn,
    out_type=T.bfloat16,
):
    """8-bit floats with a scale for each 1x128 of A, as `scales_by_tile` gives them, and each 128x128 of W.

    Unless it is `grouped`, W has one group.
    """
    M, slots, groups, most = T.dynamic("M, slots, groups, most")
    N, K = T.const("N, K")
    assert SCALE_BLOCK % block_K == 0, "a step along K must lie within one block of scales"
    blocks = T.ceildiv(K, SCALE_BLOCK)
    A: T.Tensor((M, K), dtype)
    W: T.Tensor((groups, N, K), dtype)
    ScalesA: T.Tensor((blocks, slots), T.float32)
    ScalesW: T.Tensor((groups, T.ceildiv(N, SCALE_BLOCK), blocks), T.float32)
    if grouped:
        Starts: T.Tensor((groups + 1,), T.int32)
        Tiles: T.Tensor((most, 3), T.int32)
        Count: T.Tensor((1,), T.int32)
    C = T.empty((M, N), out_type)

    def scale(group, step, slot, column):
        block = step // (SCALE_BLOCK // block_K)
        return ScalesA[block, slot] * ScalesW[group, column // SCALE_BLOCK, block]

    tile = block_M, block_N, block_K, stages, threads, across, swapped
    product(A, [W], C, (Starts, Tiles, Count), tile, workers, True, lambda x: x, scale=scale)
    return C


def window_of(first, end, Windows, height):
    """The corner of a tile of `height` rows that holds only those from `first` to `end`, and zeros.

    `Windows[w, i]` is row `w + i` of a matrix. What lies outside a window loads as zeros, so the tile
    hangs over the top of the window that starts at `first`. Near the matrix's end there is no such window,
    and it hangs over the bottom of the one that ends at `end`.
    """
    windows, size = Windows.shape[:2]
    fits = first < windows
    return first if fits else end - size, end - first - height if fits else size - (end - first)


@tlc.jit
def weight_gradient(
    A,
    DY,
    Starts,
    workers: T.int32,
    block_M=128,
    block_N=256,
    block_K=64,
    stages=4,
    threads=256,
    across=1,
    dtype=T.bfloat16,
    out_type=T.bfloat16,
):
    """A^T DY over each group's rows. Other groups' rows are never loaded, since 0 times their NaN is NaN.

    A and DY come as overlapping windows of at most `block_K` rows, and at most half of all, rounded up.
    """
    windows, size, bounds = T.dynamic("windows, size, bounds")
    M, N = T.const("M, N")
    A: T.Tensor((windows, size, M), dtype)
    DY: T.Tensor((windows, size, N), dtype)
    Starts: T.Tensor((bounds,), T.int32)
    DW = T.empty((bounds - 1, M, N), out_type)
    rows, columns = T.ceildiv(M, block_M), T.ceildiv(N, across * block_N)

    with T.Kernel(across, workers, threads=threads, cluster=cluster_of(across)) as (x, worker):
        a = T.alloc_shared((block_K, block_M), dtype)
        dy = T.alloc_shared((block_K, block_N), dtype)
        total = T.alloc_fragment((block_M, block_N), T.float32)
        for index in T.serial(worker, (bounds - 1) * rows * columns, workers):
            (group,), y, place = place_of(index, [bounds - 1], rows, columns, PANEL_ROWS)
            row, column = y * block_M, (place * across + x) * block_N
            start, end = Starts[group], Starts[group + 1]
            T.clear(total)
            for step in T.Pipelined(T.ceildiv(end - start, T.int32(size)), num_stages=stages):
                first = start + step * size
                corner = window_of(first, T.min(first + size, end), A, block_K)
                T.copy(A[(*corner, row)], a)
                T.copy(DY[(*corner, column)], dy)
                T.gemm(a, dy, total, transpose_A=True)
            T.copy(total, DW[group, row, column])
    return DW
