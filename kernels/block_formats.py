"""The block-scaled formats, OCP's MX family and NVFP4: rounding to them, and their own product.

runtime/packing/BlockFormats.cpp must give the same bytes.
"""

import tlc
import tlc.language as T

from .grouped import cluster_of, for_each_tile
from .quantize import clear_faults, report_weight

# The elements, the length of a block, and its scale.
FORMATS = {
    "mxfp8": (T.float8_e4m3fn, 32, T.float8_e8m0fnu),
    "mxfp8_e5m2": (T.float8_e5m2, 32, T.float8_e8m0fnu),
    "mxfp6": (T.float6_e2m3fn, 32, T.float8_e8m0fnu),
    "mxfp6_e3m2": (T.float6_e3m2fn, 32, T.float8_e8m0fnu),
    "mxfp4": (T.float4_e2m1fn, 32, T.float8_e8m0fnu),
    "nvfp4": (T.float4_e2m1fn, 16, T.float8_e4m3fn),
}
# With these floors, the product of NVFP4's two scales is a normal number.
LEAST_BLOCK_SCALE, LEAST_TENSOR_SCALE = 2.0**-6, 2.0**-120
ROWS, COLUMNS = 16, 256  # Of a tile that is rounded.
INFINITE = 0x7F800000


def magnitude_bits(x):
    """They are in the order of the magnitudes, with infinity and NaN at the end."""
    return T.reinterpret(T.float32(x), T.int32) & 0x7FFFFFFF


def greatest_magnitude(X):
    """Gives a tensor that holds its bits. It is finite, so that one NaN spoils no other block."""
    Peak = T.alloc_global((1,), T.int32)
    with T.Kernel(1, threads=32):
        Peak[0] = 0
    with T.Kernel(T.ceildiv(X.shape[1], 1024), T.ceildiv(X.shape[0], ROWS), threads=256) as (x, y):
        bits, peak = T.alloc_fragment((ROWS, 1024), T.int32), T.alloc_fragment((ROWS,), T.int32)
        whole = T.alloc_fragment((1,), T.int32)
        for i, j in T.Parallel(ROWS, 1024):
            size = magnitude_bits(X[y * ROWS + i, x * 1024 + j])
            bits[i, j] = size if size < INFINITE else 0
        T.reduce_max(bits, peak)
        T.reduce_max(peak, whole)
        T.atomic_max(Peak, whole)
    return Peak


def exponent_of(peak, element, round_up):
    """OCP's rule gives the peak the largest element's exponent, which may clip it. Rounding up does not."""
    largest = magnitude_bits(T.max_value(element))
    steps = (peak - largest + 0x7FFFFF) >> 23 if round_up else (peak >> 23) - (largest >> 23)
    return T.max(steps + 127, 0)


@tlc.jit
def encode(X, Given=None, format="mxfp4", round_up=False, is_given=False, as_weights=False, dtype=T.bfloat16):
    """A block with an infinity or a NaN gets a scale of NaN. `TensorScale` is empty for the MX formats.

    NVFP4's is `Given`, or else follows from the greatest magnitude. Results `as_weights` lie as the parts
    of a `Quantized` do, and `Faults` is then that of quantize.py.
    """
    M, K = T.dynamic("M, K")
    element, block, scale_type = FORMATS[format]
    is_mx, blocks = scale_type == T.float8_e8m0fnu, K // block
    X: T.Tensor((M, K), dtype)
    if is_given:
        Given: T.Tensor((1,), T.float32)
    Codes = T.empty((M, blocks, 24), T.uint8) if element.bits == 6 else T.empty((M, blocks, block), element)
    Scales = T.empty((blocks, M) if as_weights else (M, blocks), scale_type)
    TensorScale = T.empty((0 if is_mx else M if as_weights else 1,), T.float32)
    Faults = T.empty((3 if as_weights else 0,), T.int64)
    largest, across = T.float32(T.max_value(element)), COLUMNS // block
    Peak = None if is_mx or is_given else greatest_magnitude(X)
    if as_weights:
        clear_faults(Faults)

    def at_least(x, least):
        """NaN stays."""
        return least if x < least else x

    with T.Kernel(T.ceildiv(blocks, across), T.ceildiv(M, ROWS), threads=128) as (x, y):
        values = T.alloc_fragment((ROWS, across, block), T.float32)
        bits, peaks = T.alloc_fragment(values.shape, T.int32), T.alloc_fragment((ROWS, across), T.int32)
        # Several threads hold each peak, and in a fragment all of them would pack its 6-bit block.
        scales = (T.alloc_shared if element.bits == 6 else T.alloc_fragment)(peaks.shape, T.float32)
        for i, b, j in T.Parallel(*values.shape):
            values[i, b, j] = X[y * ROWS + i, (x * across + b) * block + j]
            bits[i, b, j] = magnitude_bits(values[i, b, j])
        T.reduce_max(bits, peaks)
        if as_weights:
            for i, b, j in T.Parallel(*values.shape):
                if bits[i, b, j] >= INFINITE:
                    T.atomic_min(Faults[0], (y * ROWS + i) * K + (x * across + b) * block + j)
        if not is_mx:
            reach = largest * T.max_value(scale_type)
            whole = (
                Given[0]
                if is_given
                else at_least(T.reinterpret(Peak[0], T.float32) / reach, LEAST_TENSOR_SCALE)
            )
            if x == 0:
                for i in T.Parallel(ROWS):
                    TensorScale[y * ROWS + i] = whole

        for i, b in T.Parallel(ROWS, across):
            if is_mx:
                code = exponent_of(peaks[i, b], element, round_up)
                scale = T.reinterpret(T.uint8(code), scale_type)
                scales[i, b] = T.reinterpret((254 - code) << 23, T.float32)  # The reciprocal.
            else:
                ratio = T.reinterpret(peaks[i, b], T.float32) / largest / whole
                scale = T.cast(at_least(ratio, LEAST_BLOCK_SCALE), scale_type)
                scales[i, b] = T.float32(scale) * whole
            at = (x * across + b, y * ROWS + i) if as_weights else (y * ROWS + i, x * across + b)
            Scales[at] = T.float32(scale) if peaks[i, b] < INFINITE else T.float32("nan")

        def ratio_of(value, scale):
            return value * scale if is_mx else value / scale

        if element.bits == 6:  # They straddle bytes, so one thread packs a block in its registers.
            for i, b in T.Parallel(ROWS, across):
                codes = T.alloc_local((block,), element)
                for j in T.unroll(block):
                    codes[j] = ratio_of(X[y * ROWS + i, (x * across + b) * block + j], scales[i, b])
                for byte in T.unroll(Codes.shape[2]):
                    Codes[y * ROWS + i, x * across + b, byte] = T.view(codes, (Codes.shape[2],), T.uint8)[
                        byte
                    ]
        else:
            for i, b, j in T.Parallel(*values.shape):
                Codes[y * ROWS + i, x * across + b, j] = ratio_of(values[i, b, j], scales[i, b])
    if as_weights:
        report_weight(X, Faults)
    return Codes, Scales, TensorScale, Faults


@tlc.jit
def scaled_matmul(
    A,
    ScalesA,
    W,
    ScalesW,
    workers: T.int32,
    TensorScaleA=None,
    TensorScaleW=None,
    Starts=None,
    Tiles=None,
    Count=None,
    a_format="mxfp4",
    w_format="mxfp4",
    scales_a=False,
    scales_w=False,
    grouped=False,
    block_M=128,
    block_N=128,
    block_K=128,
    stages=3,
    threads=256,
    across=1,
    out_type=T.bfloat16,
):
    """For targets whose matrix instructions apply the scales. Unless it is `grouped`, W has one group."""
    M, groups, most = T.dynamic("M, groups, most")
    N, K = T.const("N, K")
    (a_type, a_block, a_scale_type), (w_type, w_block, w_scale_type) = FORMATS[a_format], FORMATS[w_format]
    assert block_K % max(a_block, w_block) == 0, f"block_K must be a multiple of {max(a_block, w_block)}"
    A: T.Tensor((M, K), a_type)
    ScalesA: T.Tensor((M, K // a_block), a_scale_type)
    W: T.Tensor((groups, N, K), w_type)
    ScalesW: T.Tensor((groups, N, K // w_block), w_scale_type)
    if scales_a:
        TensorScaleA: T.Tensor((M,), T.float32)
    if scales_w:
        TensorScaleW: T.Tensor((groups, N), T.float32)
    if grouped:
        Starts: T.Tensor((groups + 1,), T.int32)
        Tiles: T.Tensor((most, 3), T.int32)
        Count: T.Tensor((1,), T.int32)
    C = T.empty((M, N), out_type)

    with T.Kernel(across, workers, threads=threads, cluster=cluster_of(across)) as (x, worker):
        a, w = T.alloc_shared((block_M, block_K), a_type), T.alloc_shared((block_N, block_K), w_type)
        a_scales = T.alloc_shared((block_M, block_K // a_block), a_scale_type)
        w_scales = T.alloc_shared((block_N, block_K // w_block), w_scale_type)
        total = T.alloc_fragment((block_M, block_N), T.float32)

        def compute(group, y, first, end, column):
            T.clear(total)
            for step in T.Pipelined(T.ceildiv(K, block_K), num_stages=stages):
                T.copy(A[first, step * block_K], a)
                T.copy(W[group, column, step * block_K], w)
                T.copy(ScalesA[first, step * (block_K // a_block)], a_scales)
                T.copy(ScalesW[group, column, step * (block_K // w_block)], w_scales)
                T.gemm_scaled(a, w, total, a_scales, w_scales, transpose_B=True)
            for i, j in T.Parallel(block_M, block_N):
                if first + i < end:
                    result = total[i, j] * TensorScaleA[first + i] if scales_a else total[i, j]
                    C[first + i, column + j] = (
                        result * TensorScaleW[group, column + j] if scales_w else result
                    )

        place = x, across, worker, workers
        for_each_tile(C, (Starts, Tiles, Count), block_M, block_N, place, compute)
    return C
