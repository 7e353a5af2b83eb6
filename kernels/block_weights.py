"""Tokens times weights of a block-scaled format, which are decoded in registers as they lie in a checkpoint.

Four threads share a row of a matrix instruction's operand. Of packed weights, each thread takes a quarter of
a piece's columns, which is a few words and one or two scales. Nibbles n and n + 4 of a word become the two
halves of a register, and so do neighbours of 6 bits. A first kernel puts the tokens' columns in that order.
"""

import tlc
import tlc.language as T

from .block_formats import FORMATS
from .grouped import cluster_of, for_each_tile
from .weights_first import multiply, product

# The bits of the mantissa, and the exponent's bias. A packed float's sign and magnitude, moved into those of
# a 16-bit float, give its value shrunk by the difference of the biases.
FIELDS = {
    T.float4_e2m1fn: (1, 1),
    T.float6_e2m3fn: (3, 1),
    T.float6_e3m2fn: (2, 3),
    T.float16: (10, 15),
    T.bfloat16: (7, 127),
}


def locate(k, depth):
    """The word of a piece, and the pair of nibbles in it, that hold column k of its operand."""
    return k // 2 % 4 * (depth // 32) + k // 32, k // 8 % 4


def source_column(k, depth, element):
    """Of column k of a piece's operand."""
    word, pair = locate(k, depth)
    return word * 8 + (pair + k % 2 * 4 if element.bits == 4 else pair * 2 + k % 2)


def shrunk_nibbles(word, pair, dtype, one):
    """A nibble's sign and its magnitude move by different distances. Two pairs make that move together.

    The `leader` lands in place, and the other lies `gap` nibbles below it, where none of their bits meet.
    """
    low, gap = (6, 1) if dtype == T.bfloat16 else (9, 2)
    leader, magnitudes = pair | gap, T.uint32(0x70007 << low)
    of_both = (magnitudes | magnitudes >> 4 * gap) * one
    moved = word >> 12 - low if leader == 3 else word << low - 4 * gap
    both = moved & of_both | word << T.uint32(12 - 4 * leader) & ~of_both
    return both << T.uint32(4 * (leader - pair)) & (magnitudes | T.uint32(0x80008000))


def shrunk_sixes(twelve, element, dtype):
    """From the lowest 12 bits."""
    codes = twelve & 0x3F | twelve << 10 & 0x3F0000
    return codes << 10 & T.uint32(0x80008000) | (codes & 0x1F001F) << FIELDS[dtype][0] - FIELDS[element][0]


def headroom_of(format, dtype):
    """NVFP4's weights are left so many times too small, so that one factor both widens and scales them."""
    return 1.0 if format != "nvfp4" else 2.0**8 if dtype == T.bfloat16 else 2.0**7


def scaled(shrunk, scale, format):
    """No factor overflows, and only the last product can round."""
    dtype, element = shrunk.dtype, FORMATS[format][0]
    full = 2.0 ** (FIELDS[dtype][1] - FIELDS[element][1])
    if format == "nvfp4":
        return shrunk * T.cast(T.float32(scale) * (full / headroom_of(format, dtype)), dtype)
    if dtype == T.bfloat16:
        return shrunk * T.cast(full, dtype) * T.cast(scale, dtype)
    if element.bits == 6:
        return T.float32(shrunk) * full * scale
    # These two factors reach every scale under which a float16 weight is neither 0 nor infinite.
    is_large = T.float32(scale) > 1
    first, second = 2 * full if is_large else full / 32, T.float32(scale) * (0.5 if is_large else 32.0)
    return shrunk * T.cast(first, dtype) * T.cast(second, dtype)


def arranged_tokens(value_at, M, K, depth, dtype):
    """Gives `value_at(token, k)` as a matrix, with zeros up to whole pieces."""
    pieces = T.ceildiv(K, depth)
    Tokens = T.alloc_global((M, pieces * depth), dtype)
    with T.Kernel(pieces, T.ceildiv(M, 16), threads=128) as (piece, y):
        for i, j in T.Parallel(16, depth):
            Tokens[y * 16 + i, piece * depth + j] = value_at(y * 16 + i, piece * depth + j)
    return Tokens


@tlc.jit
def block_matmul(
    X,
    Codes,
    Scales,
    one: T.uint32,
    ScalesX=None,
    TensorScaleX=None,
    TensorScale=None,
    Bias=None,
    Starts=None,
    Tiles=None,
    Count=None,
    format="mxfp4",
    x_format=None,
    scales_x=False,
    scales_w=False,
    bias_type=None,
    dtype=T.bfloat16,
    out_type=T.bfloat16,
    block_M=16,
    block_N=64,
    block_K=256,
    depth=128,
    stages=4,
    threads=128,
    grouped=False,
    across=1,
    splits=1,
    clustered=False,
    paired=None,
    shifted=False,
    streamed=False,
    workers=None,
    whole=None,
    share=None,
    span=None,
):
    """Unless it is `grouped`, the weights have one group. Tokens of an `x_format` first become `dtype`.

    `one` is 1. It hides a mask from NVRTC, which would otherwise move each pair of nibbles by itself.
    """
    M, groups, most = T.dynamic("M, groups, most")
    N, K = T.const("N, K")
    element, block, scale_type = FORMATS[format]
    as_words = element.bits < 8

    def stored(columns):
        return columns // 8 if element.bits == 4 else columns // 16 * 3 if as_words else columns

    assert block_K % depth == 0, "depth must divide block_K"
    least = 64 if element.bits == 6 else 32  # It gives each of four threads whole words.
    assert depth % least == 0, f"block_K and depth must be multiples of {least}"
    X: T.Tensor((M, K), FORMATS[x_format][0] if x_format else dtype)
    Codes: T.Tensor((groups, N, stored(K)), T.int32 if as_words else element)
    Scales: T.Tensor((groups, K // block, N), scale_type)
    if x_format:
        _, x_block, x_scale_type = FORMATS[x_format]
        ScalesX: T.Tensor((M, K // x_block), x_scale_type)
    if scales_x:
        TensorScaleX: T.Tensor((M,), T.float32)
    if scales_w:
        TensorScale: T.Tensor((groups, N), T.float32)
    if bias_type:
        Bias: T.Tensor((groups, N), bias_type)
    if grouped:
        Starts: T.Tensor((groups + 1,), T.int32)
        Tiles: T.Tensor((most, 3), T.int32)
        Count: T.Tensor((1,), T.int32)
    if grouped or streamed:
        workers: T.int32
    if streamed:
        whole: T.int32
        share: T.int32
        span: T.int32
    Y = T.empty((M, N), out_type)

    def token_at(token, k):
        column = k // depth * depth + source_column(k % depth, depth, element) if as_words else k
        return (
            T.float32(X[token, column]) * ScalesX[token, column // x_block] if x_format else X[token, column]
        )

    Tokens = arranged_tokens(token_at, M, K, depth, dtype) if as_words or x_format else X

    def add_tile(total, token, channel, k, group=0):
        x = T.alloc_shared((block_M, block_K), dtype)
        codes = T.alloc_shared((block_N, stored(block_K)), Codes.dtype)
        scales = T.alloc_shared((block_K // block, block_N), scale_type)
        T.copy(Codes[group, channel, stored(k)], codes)
        T.copy(Scales[group, k // block, channel], scales)
        T.copy(Tokens[token, k], x)

        def half_of(pair, j):
            register = T.alloc_local((1,), T.uint32)
            register[0] = pair
            return T.view(register, (2,), dtype)[j % 2]

        def decode_nibbles(weights, first):
            words = T.alloc_fragment((block_N, depth // 8), T.int32)
            T.copy(codes[0, first // 8], words)
            for i, j in T.Parallel(block_N, depth):
                word, pair = locate(j, depth)
                shrunk = half_of(shrunk_nibbles(T.uint32(words[i, word]), pair, dtype, one), j)
                weights[i, j] = scaled(shrunk, scales[first // block + word * 8 // block, i], format)

        def decode_sixes(weights, first):
            for i, j in T.Parallel(block_N, depth):
                start, bit = stored(first) + j // 2 % 4 * stored(depth // 4), j // 8 * 12
                low, high = (T.uint64(T.uint32(codes[i, start + at // 32])) for at in (bit, bit + 11))
                twelve = T.uint32((high << 32 | low) >> T.uint64(bit % 32))
                scale = scales[first // block + locate(j, depth)[0] * 8 // block, i]
                weights[i, j] = scaled(half_of(shrunk_sixes(twelve, element, dtype), j), scale, format)

        # Each piece has registers of its own, so that one is decoded while the last is being multiplied.
        for first in list(range(0, block_K, depth)):
            weights = T.alloc_fragment((block_N, depth), dtype)
            if as_words:
                (decode_nibbles if element.bits == 4 else decode_sixes)(weights, first)
            else:
                for i, j in T.Parallel(block_N, depth):
                    weights[i, j] = T.float32(codes[i, first + j]) * scales[first // block + j // block, i]
            multiply(weights, x, first, total)

    def finish(total, token, channel, group=0):
        result = total * headroom_of(format, dtype)
        result = result * TensorScale[group, channel] if scales_w else result
        result = result * TensorScaleX[token] if scales_x else result
        return result + Bias[group, channel] if bias_type else result

    def compute(group, y, first, end, channel):
        total = T.alloc_fragment((block_N, block_M), T.float32)
        T.clear(total)
        for step in T.Pipelined(T.ceildiv(K, block_K), num_stages=stages):
            add_tile(total, first, channel, step * block_K, group)
        for i, j in T.Parallel(block_N, block_M):
            if first + j < end:
                Y[first + j, channel + i] = finish(total[i, j], first + j, channel + i, group)

    if grouped:
        with T.Kernel(across, workers, threads=threads, cluster=cluster_of(across)) as (x, worker):
            place = x, across, worker, workers
            for_each_tile(Y, (Starts, Tiles, Count), block_M, block_N, place, compute)
    else:
        tile = block_M, block_N, block_K, stages, threads, shifted
        sharing = splits, clustered, streamed and (workers, whole, share, span), paired
        product(Y, K, T.float32, add_tile, finish, tile, sharing)
    return Y
