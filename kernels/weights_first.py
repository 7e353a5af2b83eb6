"""The frame of a product of tokens [M, K] and packed weights [N, K].

The weights are the first operand of the matrix instructions, so they are decoded straight into registers, and
a tile can be as few as 8 tokens wide. The result is transposed on its way out.
"""

import tlc.language as T

from .splits import finish_rows


def product(Y, K, sum_type, add_tile, finish, block_M, block_N, block_K, splits, stages, threads):
    """Stores `finish(sum, token, channel)` in Y.

    `add_tile(total, token, channel, k)` adds the tile with that corner to `total` [block_N, block_M].
    """
    M, N = Y.shape
    # With too few tiles to fill the GPU, K is split too. Summing the parts afterwards is repeatable.
    Parts = T.alloc_global((splits, M, N), sum_type) if splits > 1 else None
    steps = T.ceildiv(T.ceildiv(K, block_K), splits)

    with T.Kernel(T.ceildiv(N, block_N), T.ceildiv(M, block_M), splits, threads=threads) as (x, y, z):
        T.use_swizzle(8)
        token, channel = y * block_M, x * block_N
        total = T.alloc_fragment((block_N, block_M), sum_type)
        T.clear(total)
        for step in T.Pipelined(steps, num_stages=stages):
            add_tile(total, token, channel, (z * steps + step) * block_K)
        for i, j in T.Parallel(block_N, block_M):
            if splits > 1:
                Parts[z, token + j, channel + i] = total[i, j]
            else:
                Y[token + j, channel + i] = finish(total[i, j], token + j, channel + i)

    if splits > 1:
        finish_rows(Parts, Y, finish)


def multiply(weights, tokens, first, total, clear=False):
    """Adds the weights times the transpose of as many of the tokens' columns, from `first` on."""
    piece = tokens[:, first : first + weights.shape[1]]
    T.gemm(weights, piece, total, transpose_B=True, policy=T.GemmWarpPolicy.FullRow, clear_accum=clear)
