"""The frame of a product of tokens [M, K] and packed weights [N, K].

The weights are the first operand of the matrix instructions, so they are decoded straight into registers, and
a tile can be as few as 8 tokens wide. The result is transposed on its way out.

With too few tiles to fill the GPU, blocks share a tile's sum along K. Each way adds in a fixed order:

    splits              Equal parts, which a second kernel adds.
    splits, clustered   Equal parts, which a cluster adds by itself. That suits small tiles.
    a division          Any parts, chosen at launch, as stream_k.py describes.

`paired` blocks fetch their tokens once. By default the compiler decides that. If tiles are `shifted`, the
last ends with the last token.
"""

import tlc.language as T

from .stream_k import add_parts_of, for_each_piece, place_of, span_of

PANEL_TOKENS = 2048  # So many stay in the L2 cache while the weights pass.


def product(Y, K, sum_type, add_tile, finish, tile, sharing):
    """Stores `finish(sum, token, channel)` in Y.

    `add_tile(total, token, channel, k)` adds the tile with that corner to `total` [block_N, block_M].
    """
    block_M, block_N, block_K, stages, threads, shifted = tile
    splits, clustered, division, paired = sharing
    M, N = Y.shape
    across = 2 if paired else 1
    rows, columns = T.ceildiv(M, block_M), T.ceildiv(N, across * block_N)
    steps, panel = T.ceildiv(K, block_K), min(max(PANEL_TOKENS // block_M, 1), 8)
    share = T.ceildiv(steps, splits)

    def sum_of_steps(token, channel, first, count):
        total = T.alloc_fragment((block_N, block_M), sum_type)
        T.clear(total)
        for step in T.Pipelined(count, num_stages=stages):
            add_tile(total, token, channel, (first + step) * block_K)
        return total

    def tokens_of(row):
        return span_of(row, rows, block_M, M, 1) if shifted else (row * block_M, None)

    def store(total, token, end, channel):
        for i, j in T.Parallel(block_N, block_M):
            if end is None or token + j < end:
                Y[token + j, channel + i] = finish(total[i, j], token + j, channel + i)

    if not division and (splits == 1 or clustered):
        cluster = None if paired is None and splits == 1 else (across, 1, splits)
        with T.Kernel(columns * across, rows, splits, threads=threads, cluster=cluster) as (x, y, z):
            T.use_swizzle(panel)
            token, end = tokens_of(y)
            total = sum_of_steps(token, x * block_N, z * share, share)
            if splits > 1:
                T.cluster_reduce(total)
            if z == 0:
                store(total, token, end, x * block_N)
        return

    tiles, part_rows = rows * columns, T.min(M, block_M)
    division = division or (tiles * splits, 0, share, share * splits)
    workers, whole = division[:2]
    Parts = T.alloc_global((workers + tiles - whole, across, part_rows, block_N), sum_type)

    def box_of(tile, x):
        _, row, column = place_of(tile, [], rows, columns, panel)
        return *tokens_of(row), (column * across + x) * block_N

    with T.Kernel(across, workers, threads=threads, cluster=(across, 1)) as (x, worker):

        def add_piece(tile, first_step, end_step, is_whole, part):
            token, end, channel = box_of(tile, x)
            total = sum_of_steps(token, channel, first_step, end_step - first_step)
            if is_whole:
                store(total, token, end, channel)
            else:
                for i, j in T.Parallel(block_N, block_M):
                    Parts[part, x, j, i] = total[i, j]

        for_each_piece(worker, division, tiles, steps, add_piece)

    height = max(512 // block_N, 1)
    with T.Kernel(T.ceildiv(part_rows, height), across, tiles - whole, threads=128) as (band, x, cut):
        token, end, channel = box_of(whole + cut, x)
        total = T.alloc_fragment((height, block_N), sum_type)
        add_parts_of(cut, division, total, lambda part, j, i: Parts[part, x, band * height + j, i])
        for j, i in T.Parallel(height, block_N):
            at = token + band * height + j, channel + i
            if at[0] < (T.min(end, token + block_M) if shifted else token + block_M):
                Y[at] = finish(total[j, i], *at)


def multiply(weights, tokens, first, total, clear=False):
    """Adds the weights times the transpose of as many of the tokens' columns, from `first` on."""
    piece = tokens[:, first : first + weights.shape[1]]
    T.gemm(weights, piece, total, transpose_B=True, policy=T.GemmWarpPolicy.FullRow, clear_accum=clear)
