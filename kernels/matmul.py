"""A batch of matrix products, with a bias, an activation or any other epilogue."""

import math

import tlc
import tlc.language as T

from .extras import extra_types_of
from .splits import sum_type
from .stream_k import PANEL_ROWS, add_parts_of, for_each_piece, place_of, span_of

ACTIVATIONS = {
    "relu": lambda x: T.if_then_else(x < 0, 0, x),
    "silu": lambda x: x * T.sigmoid(x),
    "gelu": lambda x: 0.5 * x * (1 + T.erf(x * math.sqrt(0.5))),
    "gelu_tanh": lambda x: 0.5 * x + 0.5 * x * T.tanh(x * (TANH_SLOPE + 0.044715 * TANH_SLOPE * (x * x))),
}
TANH_SLOPE = math.sqrt(2 / math.pi)


def oriented(transposed, rows, columns):
    return (columns, rows) if transposed else (rows, columns)


def kept(items, repeats):
    """An operand lacks the dimensions of the batch along which it repeats."""
    return [item for item, is_repeated in list(zip(items, repeats, strict=True)) if not is_repeated]


def product(operands, C, Bias, finish, tile, division, swapped, promote, start_early=True):
    """Stores `finish(sum + bias, row, column)`.

    An operand is a tensor, whether it is transposed, and where in the batch it repeats.
    """
    (A, transpose_a, repeats_a), (B, transpose_b, repeats_b) = operands
    block_M, block_N, block_K, stages, threads, (down, across, deep) = tile
    *batch, M, N = *C.shape[:-1], B.shape[-2 if transpose_b else -1]
    # A cluster works on `down` by `across` neighbouring tiles, and fetches what they share once.
    # Or its `deep` blocks each take a part of one tile's steps, and it adds their sums.
    rows, columns = T.ceildiv(M, down * block_M), T.ceildiv(N, across * block_N)
    tiles, steps = math.prod(batch) * rows * columns, T.ceildiv(A.shape[-2 if transpose_a else -1], block_K)
    workers, whole, share, span = division
    wholes, sums, part_rows = 0 if whole is None else whole, sum_type(A.dtype), T.min(M, block_M)
    if share is not None:
        assert (tiles - wholes + 1) * span < 2**31, "too many steps to split K; use larger tiles"
        Parts = T.alloc_global((workers + tiles - wholes, down * across, part_rows, block_N), sums)

    def box_of(tile, x, y):
        item, row, column = place_of(tile, batch, rows, columns, PANEL_ROWS // down)
        return (
            item,
            span_of(row * down + y, rows * down, block_M, M, 64 if transpose_a else 1),
            span_of(column * across + x, columns * across, block_N, N, 16 if transpose_b else 64),
        )

    cluster = (across, down, deep) if down * across * deep > 1 else None
    launch = T.Kernel(across, down, deep * workers, threads=threads, cluster=cluster, start_early=start_early)
    with launch as (x, y, worker):
        a = T.alloc_shared(oriented(transpose_a, block_M, block_K), A.dtype)
        b = T.alloc_shared(oriented(transpose_b, block_K, block_N), B.dtype)
        # An instruction has 64 rows but as few as 8 columns, so few rows of C are best computed as columns.
        total = T.alloc_fragment(oriented(swapped, block_M, block_N), sums)
        # Hopper's 8-bit float products keep few bits of a running sum; `promote` restarts it at every step.
        latest = T.alloc_fragment(total.shape, sums) if promote else total
        bias = None if Bias is None else T.alloc_shared((block_N,), Bias.dtype)

        def store(item, row, row_end, column, column_end):
            if bias is not None:
                T.copy(Bias[column], bias)
            for p, q in T.Parallel(*total.shape):
                i, j = oriented(swapped, p, q)
                value = total[p, q] if bias is None else total[p, q] + bias[j]
                if row + i < row_end and column + j < column_end:
                    C[(*item, row + i, column + j)] = finish(value, row + i, column + j)

        def multiply(tile, first, end, is_whole, part):
            item, (row, row_end), (column, column_end) = box_of(tile, x, y)
            T.clear(total)
            for step in T.Pipelined(first, end, num_stages=stages):
                T.copy(A[(*kept(item, repeats_a), *oriented(transpose_a, row, step * block_K))], a)
                T.copy(B[(*kept(item, repeats_b), *oriented(transpose_b, step * block_K, column))], b)
                if swapped:
                    T.gemm(b, a, latest, not transpose_b, not transpose_a, clear_accum=promote)
                else:
                    T.gemm(a, b, latest, transpose_a, transpose_b, clear_accum=promote)
                if promote:
                    for p, q in T.Parallel(*total.shape):
                        total[p, q] += latest[p, q]
            if deep > 1:
                T.cluster_reduce(total)
            if is_whole:
                if deep == 1 or worker % deep == 0:
                    store(item, row, row_end, column, column_end)
            else:
                for p, q in T.Parallel(*total.shape):
                    Parts[(part, y * across + x, *oriented(swapped, p, q))] = total[p, q]

        if deep > 1:
            first, end = (T.int32(steps * (worker % deep + n) // deep) for n in (0, 1))
            multiply(worker // deep, first, end, True, None)
        else:
            for_each_piece(worker, division, tiles, steps, multiply)

    if share is not None:
        height = max(512 // block_N, 1)
        with T.Kernel(T.ceildiv(part_rows, height), down * across, tiles - wholes, threads=128) as (
            band,
            block,
            cut,
        ):
            item, (row, row_end), (column, column_end) = box_of(wholes + cut, block % across, block // across)
            total = T.alloc_fragment((height, block_N), sums)
            add_parts_of(cut, division, total, lambda part, i, j: Parts[part, block, band * height + i, j])
            for i, j in T.Parallel(height, block_N):
                value = total[i, j] if Bias is None else total[i, j] + Bias[column + j]
                at = row + band * height + i, column + j
                if at[0] < row_end and at[1] < column_end:
                    C[(*item, *at)] = finish(value, *at)


@tlc.jit
def gemm(
    A,
    B,
    workers: T.int32,
    whole=None,
    share=None,
    span=None,
    Bias=None,
    Extras=(),
    transpose_a=False,
    transpose_b=False,
    repeats_a=(),
    repeats_b=(),
    block_M=128,
    block_N=256,
    block_K=64,
    stages=4,
    threads=256,
    cluster=(1, 1),
    swapped=False,
    splits_k=False,
    keeps_whole=False,
    promote=False,
    dtype=T.float16,
    out_type=T.float16,
    bias_type=None,
    activation=None,
    epilogue=None,
    extra_types=(),
    row_multiple=1,
    layer=None,
    deep=1,
    start_early=True,
):
    """All sizes are bound at launch, like the division of stream_k.py, unless `layer` gives N and K.

    C's rows are padded to a `row_multiple`.
    """
    batch = [T.dynamic(f"batch{dimension}") for dimension in range(len(repeats_a))]
    M, (N, K) = T.dynamic("M"), layer or (T.dynamic("N"), T.dynamic("K"))
    A: T.Tensor((*kept(batch, repeats_a), *oriented(transpose_a, M, K)), dtype)
    B: T.Tensor((*kept(batch, repeats_b), *oriented(transpose_b, K, N)), dtype)
    if keeps_whole:
        whole: T.int32
    if splits_k:
        share: T.int32
        span: T.int32
    if bias_type:
        Bias: T.Tensor((N,), bias_type)
    Extras: extra_types_of("extra", extra_types)
    C = T.empty((*batch, M, T.ceildiv(N, row_multiple) * row_multiple), out_type)

    def finish(value, row, column):
        activated = ACTIVATIONS[activation](value) if activation else value
        return epilogue(activated, row, column, *Extras) if epilogue else activated

    operands = (A, transpose_a, repeats_a), (B, transpose_b, repeats_b)
    tile = block_M, block_N, block_K, stages, threads, (*cluster, deep)
    product(operands, C, Bias, finish, tile, (workers, whole, share, span), swapped, promote, start_early)
    return C


@tlc.jit
def matmul(
    A,
    B,
    transpose_a=False,
    transpose_b=False,
    shared_a=False,
    shared_b=False,
    block_M=128,
    block_N=256,
    block_K=64,
    splits=1,
    promote=False,
    stages=4,
    threads=256,
    dtype=T.float16,
    out_type=T.float16,
    Bias=None,
    bias_type=None,
    activation=None,
    paired=False,
    broadcast=None,
):
    """The same with one dimension of batch, and no plan to divide the work. A shared operand's batch is 1.

    `broadcast` has the batch dimensions of A, B and C, if an operand repeats along only some of them.
    """
    batch, M = broadcast[2] if broadcast else [T.dynamic("batch")], T.dynamic("M")
    repeats = (
        [[size == 1 for size in sizes] for sizes in broadcast[:2]] if broadcast else [[shared_a], [shared_b]]
    )
    N, K = T.const("N, K")
    A: T.Tensor((math.prod(kept(batch, repeats[0])), *oriented(transpose_a, M, K)), dtype)
    B: T.Tensor((math.prod(kept(batch, repeats[1])), *oriented(transpose_b, K, N)), dtype)
    if bias_type:
        Bias: T.Tensor((N,), bias_type)
    C = T.empty((math.prod(batch), M, N), out_type)

    def operand(X, transposed, repeats):
        return (
            T.reshape(X, (*kept(batch, repeats), *X.shape[1:])) if broadcast or repeats[0] else X,
            transposed,
            repeats,
        )

    down = 2 if paired else 1
    tiles = C.shape[0] * T.ceildiv(M, down * block_M) * T.ceildiv(N, block_N)
    share = max(T.ceildiv(K, block_K * splits), 1)
    product(
        (operand(A, transpose_a, repeats[0]), operand(B, transpose_b, repeats[1])),
        T.reshape(C, (*batch, M, N)) if broadcast else C,
        Bias,
        lambda value, row, column: ACTIVATIONS[activation](value) if activation else value,
        (block_M, block_N, block_K, stages, threads, (down, 1, 1)),
        (tiles * splits, None, share if splits > 1 else None, share * splits),
        False,
        promote,
    )
    return C
