"""Copies a view with any strides, for an op whose kernel needs another layout."""

import math

import tlc
import tlc.language as T

from .places import unravel

BLOCK_ELEMENTS = 4096


@tlc.jit
def copy_rows(X, width: T.int64, rank=2, block_N=1024, dtype=T.float16):
    """The result's rows have `width` elements, of which those past X's are zeros."""
    shape = [T.dynamic(f"size{dimension}") for dimension in range(rank)]
    X: T.Tensor(shape, dtype)
    Y = T.empty((*shape[:-1], width), dtype)
    block_M = BLOCK_ELEMENTS // block_N if rank > 1 else 1
    with T.Kernel(T.ceildiv(width, block_N), T.ceildiv(math.prod(shape[:-1]), block_M), threads=256) as (
        x,
        y,
    ):
        for i, j in T.Parallel(block_M, block_N):
            row = unravel(y * block_M + i, shape[:-1]) if rank > 1 else []
            place = *row, x * block_N + j
            Y[place] = X[place]
    return Y


@tlc.jit
def transpose(X, rank=2, block_M=64, block_N=64, dtype=T.float16):
    """Exchanges the last two dimensions. Through shared memory, both tensors move in whole rows."""
    *batch, height, width = (T.dynamic(f"size{dimension}") for dimension in range(rank))
    X: T.Tensor((*batch, height, width), dtype)
    Y = T.empty((*batch, width, height), dtype)
    with T.Kernel(T.ceildiv(width, block_N), T.ceildiv(height, block_M), math.prod(batch)) as (x, y, z):
        place = unravel(z, batch) if batch else []
        # A spare word at the end of each row spreads a column over the banks.
        tile = T.alloc_shared((block_M, block_N + max(32 // X.dtype.bits, 1)), dtype)
        T.copy(X[(*place, y * block_M, x * block_N)], tile[:, :block_N])
        for i, j in T.Parallel(block_N, block_M):
            Y[(*place, x * block_N + i, y * block_M + j)] = tile[j, i]
    return Y
