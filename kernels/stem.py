"""Convolution of an image with so few channels that a pixel is less than a vector: a network's first layer.

The pixels that a tile of the output reads arrive in shared memory as one patch, whose rows are pixels and
channels together. Each thread picks its part of the windows from there, straight into the registers from
which it multiplies them. X is [N, *space] with its channels folded into the last side, and all sizes but the
channels are bound at launch. `parts` blocks share the tiles.
"""

import math

import tlc
import tlc.language as T

from .images import nth_tile, open_sizes, share_of_tiles
from .places import output_space, unravel
from .splits import count_of, sum_type


def padded(count, multiple):
    return T.ceildiv(count, multiple) * multiple


def spaces_of(window, C):
    """The sizes of an image of X, and the output's space."""
    *heights, line = open_sizes("input", len(window[0]))
    return [*heights, line], output_space([*heights, line // C], *window)


def sweep(X, places, window, C, tile, part, parts, stages, visit):
    """Runs `visit(n, corner, element)` for each of the block's tiles.

    `element(pixel, column)` is that of the tile's windows.
    """
    kernel, stride, dilation, pad = window
    dimensions, vector = list(range(len(tile))), 128 // X.dtype.bits
    assert tile[-1] * stride[-1] * C % vector == 0, "a tile's rows must be whole vectors"
    *heights, width = [(tile[d] - 1) * stride[d] + (kernel[d] - 1) * dilation[d] + 1 for d in dimensions]
    # A patch starts on a vector, as TMA needs. An odd number of them puts its rows in different banks.
    lead = -pad[-1][0] * C % vector
    patch = T.alloc_shared((*heights, (T.ceildiv(lead + width * C, vector) | 1) * vector), X.dtype)
    counts = [T.ceildiv(places[d], tile[d]) for d in dimensions]

    def element(pixel, column):
        place, (*tap, c) = unravel(pixel, tile), unravel(column, [*kernel, C])
        *rows, last = [place[d] * stride[d] + tap[d] * dilation[d] for d in dimensions]
        return patch[(*rows, lead + last * C + c)]

    for index in T.Pipelined(share_of_tiles(X.shape[0], counts, part, parts), num_stages=stages):
        n, *at = nth_tile(index, counts, part, parts)
        rows = [at[d] * tile[d] * stride[d] - pad[d][0] for d in dimensions[:-1]]
        T.copy(X[(n, *rows, at[-1] * (tile[-1] * stride[-1] * C) - (pad[-1][0] * C + lead))], patch)
        visit(n, [at[d] * tile[d] for d in dimensions], element)


def place_of(corner, pixel, tile):
    return [first + offset for first, offset in zip(corner, unravel(pixel, tile), strict=True)]


@tlc.jit
def forward(
    X,
    W,
    parts: T.int32,
    kernel=(7, 7),
    stride=(2, 2),
    dilation=(1, 1),
    pad=((3, 3), (3, 3)),
    C=3,
    K=64,
    tile=(8, 16),
    block_N=64,
    stages=4,
    threads=128,
    dtype=T.float16,
    out_type=T.float16,
):
    N, length = T.dynamic("N"), math.prod(kernel) * C
    lines, places = spaces_of((kernel, stride, dilation, pad), C)
    X: T.Tensor((N, *lines), dtype)
    W: T.Tensor((K, length), dtype)
    Y = T.empty((N, *places, K), out_type)
    pixels, depth = math.prod(tile), padded(length, 256 // T.dtype(dtype).bits)

    with T.Kernel(T.ceildiv(K, block_N), count_of(parts), threads=threads) as (x, part):
        weights = T.alloc_shared((block_N, depth), dtype)
        windows = T.alloc_fragment((pixels, depth), dtype)
        total = T.alloc_fragment((pixels, block_N), sum_type(dtype))
        T.copy(W[x * block_N, 0], weights)

        def visit(n, corner, element):
            for i, j in T.Parallel(pixels, depth):
                value = element(i, T.min(j, length - 1))
                windows[i, j] = value if j < length else 0
            T.gemm(
                windows, weights, total, transpose_B=True, policy=T.GemmWarpPolicy.FullRow, clear_accum=True
            )
            for i, k in T.Parallel(pixels, block_N):
                Y[(n, *place_of(corner, i, tile), x * block_N + k)] = total[i, k]

        sweep(X, places, (kernel, stride, dilation, pad), C, tile, part, count_of(parts), stages, visit)
    return Y


@tlc.jit
def backward_weight(
    dY,
    X,
    parts: T.int32,
    kernel=(7, 7),
    stride=(2, 2),
    dilation=(1, 1),
    pad=((3, 3), (3, 3)),
    C=3,
    K=64,
    tile=(8, 16),
    block_M=192,
    block_N=64,
    stages=4,
    threads=384,
    dtype=T.float16,
    out_type=T.float32,
):
    """Returns each block's part, for `splits.total`. The windows must be A, so its product is transposed."""
    N, length = T.dynamic("N"), math.prod(kernel) * C
    lines, places = spaces_of((kernel, stride, dilation, pad), C)
    dY: T.Tensor((N, *places, K), dtype)
    X: T.Tensor((N, *lines), dtype)
    Parts = T.empty((count_of(parts), K, length), out_type)
    pixels = math.prod(tile)

    with T.Kernel(T.ceildiv(K, block_N), T.ceildiv(length, block_M), count_of(parts), threads=threads) as (
        x,
        y,
        part,
    ):
        gradients = T.alloc_shared((pixels, block_N), dtype)
        windows = T.alloc_fragment((block_M, pixels), dtype)
        total = T.alloc_fragment((block_M, block_N), sum_type(dtype))
        T.clear(total)

        def visit(n, corner, element):
            for i in list(range(0, pixels, tile[-1])):
                T.copy(dY[(n, *place_of(corner, i, tile), x * block_N)], gradients[i : i + tile[-1], :])
            for j, i in T.Parallel(block_M, pixels):
                windows[j, i] = element(i, T.min(y * block_M + j, length - 1))
            # A gradient of 0 past the output's edge must meet no input, which might be NaN or infinite.
            room = [
                T.int32(T.min(size - first, most))
                for size, first, most in zip(places, corner, tile, strict=True)
            ]
            if any(left < size for left, size in zip(room, tile, strict=True)):
                for j, i in T.Parallel(block_M, pixels):
                    is_inside = all(at < left for at, left in zip(unravel(i, tile), room, strict=True))
                    windows[j, i] = windows[j, i] if is_inside else 0
            T.gemm(windows, gradients, total, policy=T.GemmWarpPolicy.FullRow)

        sweep(X, places, (kernel, stride, dilation, pad), C, tile, part, count_of(parts), stages, visit)
        for j, k in T.Parallel(block_M, block_N):
            Parts[part, x * block_N + k, y * block_M + j] = total[j, k]
    return Parts
