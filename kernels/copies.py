"""Copies a view with any strides, for an op whose kernel needs another layout."""

import math

import tlc
import tlc.language as T

from .places import unravel

BLOCK_ELEMENTS = 4096
SQUARE = 64


@tlc.jit
def copy_rows(X, width: T.int64, rank=2, block_N=1024, dtype=T.float16):
    """The result's rows have `width` elements, of which those past X's are zeros."""
    shape = [T.dynamic(f"size{dimension}") for dimension in range(rank)]
    X: T.Tensor(shape, dtype)
    Y = T.empty((*shape[:-1], width), dtype)
    block_M = BLOCK_ELEMENTS // block_N
    with T.Kernel(T.ceildiv(width, block_N), T.ceildiv(math.prod(shape[:-1]), block_M), threads=256) as (
        x,
        y,
    ):
        for i, j in T.Parallel(block_M, block_N):
            place = *unravel(y * block_M + i, shape[:-1]), x * block_N + j
            Y[place] = X[place]
    return Y


@tlc.jit
def transpose(X, rank=2, dtype=T.float16):
    """Exchanges the last two dimensions. Through shared memory, both tensors move in whole rows."""
    *batch, height, width = (T.dynamic(f"size{dimension}") for dimension in range(rank))
    X: T.Tensor((*batch, height, width), dtype)
    Y = T.empty((*batch, width, height), dtype)
    with T.Kernel(T.ceildiv(width, SQUARE), T.ceildiv(height, SQUARE), math.prod(batch)) as (x, y, z):
        place = unravel(z, batch) if batch else []
        tile = T.alloc_shared((SQUARE, SQUARE), dtype)
        T.copy(X[(*place, y * SQUARE, x * SQUARE)], tile)
        for i, j in T.Parallel(SQUARE, SQUARE):
            Y[(*place, x * SQUARE + i, y * SQUARE + j)] = tile[j, i]
    return Y
