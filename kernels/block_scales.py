"""Rounds matrices to 8-bit floats, with a scale for each block."""

import tlc
import tlc.language as T

from .grouped import SCALE_BLOCK

LEAST_SCALE = 2.0**-126  # The least normal float32, so that a block of zeros is not divided by zero.


@tlc.jit
def quantize_blocks(X, square=False, dtype=T.bfloat16, out_type=T.float8_e4m3fn):
    """A block is 1x128, or 128x128 if it is `square`. Its greatest magnitude becomes the type's greatest."""
    batch, M, K = T.dynamic("batch, M, K")
    X: T.Tensor((batch, M, K), dtype)
    Codes = T.empty((batch, M, K), out_type)
    Scales = T.empty(
        (batch, T.ceildiv(M, SCALE_BLOCK) if square else M, T.ceildiv(K, SCALE_BLOCK)), T.float32
    )
    rows = SCALE_BLOCK if square else 32

    with T.Kernel(T.ceildiv(K, SCALE_BLOCK), T.ceildiv(M, rows), batch, threads=256) as (x, y, item):
        values = T.alloc_fragment((rows, SCALE_BLOCK), T.float32)
        peaks = T.alloc_fragment((rows,), T.float32)
        T.copy(X[item, y * rows, x * SCALE_BLOCK], values)
        T.reduce_absmax(values, peaks, nan_propagate=True)
        if square:
            peak = T.alloc_fragment((1,), T.float32)
            T.reduce_max(peaks, peak, nan_propagate=True)

        def scale_of(i):
            scale = (peak[0] if square else peaks[i]) / T.float32(T.max_value(out_type))
            return LEAST_SCALE if scale < LEAST_SCALE else scale

        for i, j in T.Parallel(rows, SCALE_BLOCK):
            Codes[item, y * rows + i, x * SCALE_BLOCK + j] = values[i, j] / scale_of(i)
        for i in T.Parallel(1 if square else rows):
            Scales[item, y if square else y * rows + i, x] = scale_of(i)
    return Codes, Scales


@tlc.jit
def scales_by_tile(Scales, slots: T.int32, Tiles=None, Count=None, height=128, grouped=False):
    """Transposes the scales of A's rows, and gives each tile `height` slots.

    A group may start at any row, but TMA loads only from 16-byte boundaries, and without it a product's
    scaling would not hide behind the next product.
    """
    M, most = T.dynamic("M, most")
    steps = T.const("steps")
    Scales: T.Tensor((M, steps), T.float32)
    if grouped:
        Tiles: T.Tensor((most, 3), T.int32)
        Count: T.Tensor((1,), T.int32)
    Slots = T.empty((steps, slots), T.float32)

    with T.Kernel(T.ceildiv(steps, 8), slots // height, threads=128) as (x, y):
        first = (Tiles[y, 1] if y < Count[0] else M) if grouped else y * height
        for j, i in T.Parallel(8, height):
            Slots[x * 8 + j, y * height + i] = Scales[first + i, x * 8 + j]
    return Slots
