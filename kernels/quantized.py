"""Tokens of 16-bit floats times weights that are narrow integers, with a scale for each group along K.

Many tokens are multiplied by scaled weights; a few by the codes, and each group's sum is then scaled.
"""

import tlc
import tlc.language as T

from .weights_first import multiply, product
from .words import codes_tensor, decode_words, decoded, locate, run_of, source_column


def offset_of(code_type):
    """Flipping its sign bit adds this to a code."""
    return 0 if "uint" in code_type else 1 << (code_type.bits - 1)


def middle_of(code_type):
    """The code of zero, without a zero point."""
    return (1 << (code_type.bits - 1)) - offset_of(code_type)


def code_in_words(words, i, k, code_type, dtype):
    word, bit = locate(k, code_type, dtype)
    field = T.int32(T.uint32(words[i, word]) >> T.uint32(bit)) & ((1 << code_type.bits) - 1)
    return (field ^ offset_of(code_type)) - offset_of(code_type)


def scaled(code, zero, scale, exact):
    """If the scale has at most 11 bits, both products are `exact`, and one multiply-add does."""
    return code * scale - zero * scale if exact else (code - zero) * scale


def interleaved_weight(codes, i, k, scale, zero, code_type, one, exact):
    """The code is masked into the mantissa of a power of two that makes its lowest bit worth 1."""
    word, bit = locate(k, code_type, T.float16)
    # The top 12 bits of the mantissa take several codes, with one shift for them all.
    place = 11 + bit % 12
    window = T.uint32(T.uint64(T.uint32(codes[i, word])) << 11 >> T.uint64(bit // 12 * 12))
    origin = T.uint32((150 - place) << 23 | offset_of(code_type) << place) * one
    biased = T.reinterpret(window & T.uint32(((1 << code_type.bits) - 1) << place) ^ origin, T.float32)
    return scaled(biased, T.reinterpret(origin, T.float32) + zero, scale, exact)


def biased_pair(word, bit, code_type, dtype, one):
    """Two floats, each a code plus its offset plus 2**bits. A larger power would cost the sums digits."""
    bits = code_type.bits
    mantissa, exponent = (10, 15) if dtype == T.float16 else (7, 127)
    place = mantissa - bits
    origin = T.uint32(((exponent + bits) << mantissa | offset_of(code_type) << place) * 0x10001) * one
    fields = T.uint32(T.uint64(word) << place >> bit)
    return fields & T.uint32((((1 << bits) - 1) << place) * 0x10001) ^ origin


def groups_in_tile(block_K, group, groups):
    if groups == 1 or group % block_K == 0:
        return 1
    return block_K // group if block_K % group == 0 else block_K // group + 2


def gather_tokens(X, column_of, depth, block_M, with_sums):
    """Gives X with `column_of(k)` as its column k, and the sums of each `depth` of those, tile by tile."""
    M, K = X.shape
    pieces = T.ceildiv(K, depth)
    Tokens = T.alloc_global((M, pieces * depth), X.dtype)
    Sums = T.alloc_global((T.ceildiv(M, block_M), pieces, block_M), T.float32) if with_sums else None
    with T.Kernel(pieces, T.ceildiv(M, block_M), threads=256) as (piece, y):
        x = T.alloc_fragment((block_M, depth), T.float32)
        for i, j in T.Parallel(block_M, depth):
            x[i, j] = X[y * block_M + i, column_of(piece * depth + j)]
        T.copy(x, Tokens[y * block_M, piece * depth])
        if with_sums:
            sums = T.alloc_fragment((block_M,), T.float32)
            T.reduce_sum(x, sums, dim=1)
            T.copy(sums, Sums[y, piece, 0])
    return Tokens, Sums


@tlc.jit
def quantized_matmul(
    X,
    Codes,
    Scales,
    Zeros,
    Order,
    one: T.uint32,
    zero_point=False,
    reordered=False,
    interleaved=False,
    by_words=False,
    block_M=16,
    block_N=64,
    block_K=256,
    depth=64,
    splits=1,
    stages=4,
    threads=128,
    dtype=T.float16,
    code_type=T.uint4,
    scale_type=T.float16,
    Offsets=None,
    has_offsets=False,
    group_length=None,
    gathered=False,
    Bias=None,
    bias_type=None,
    clustered=False,
    paired=None,
    shifted=False,
    streamed=False,
    workers=None,
    whole=None,
    share=None,
    span=None,
):
    """`Zeros` is empty without `zero_point`, and `Order` unless `reordered`.

    With a `group_length`, the last group may be short.

    Plain codes that are `gathered` come as words, and a first kernel puts the tokens in the order that
    decoding those gives. `by_words` does that too, and scales each group's sum and not its weights.

    `one` is 1. An instruction holds only one constant, so this keeps a second in a register.
    """
    M = T.dynamic("M")
    N, K, groups = T.const("N, K, groups")
    as_words = interleaved or by_words or gathered
    per_element = 32 // code_type.bits if as_words else 1
    run = run_of(code_type)
    X: T.Tensor((M, K), dtype)
    Codes: T.Tensor(*codes_tensor(N, T.ceildiv(K, run) * run if interleaved else K, code_type, as_words))
    Scales: T.Tensor((groups, N), scale_type)
    Zeros: T.Tensor((groups if zero_point else 0, N), T.int8)
    Order: T.Tensor((K if reordered else 0,), T.int32)
    if has_offsets:
        Offsets: T.Tensor((groups, N), scale_type)
    if bias_type:
        Bias: T.Tensor((N,), bias_type)
    if streamed:
        workers: T.int32
        whole: T.int32
        share: T.int32
        span: T.int32
    Y = T.empty((M, N), dtype)
    group = T.ceildiv(K, groups) if group_length is None else group_length
    is_cut = K % groups == 0 if group_length is None else group > 0 and T.ceildiv(K, group) == groups
    assert is_cut, f"a group size of {group} does not cut {K} columns into {groups} groups"
    assert block_K % depth == 0, "depth must divide block_K"
    assert not as_words or depth % run == 0, "depth must cover whole runs of four words"
    assert not by_words or groups == 1 or group % depth == 0, "depth must divide the group size"
    assert not (by_words and shifted), "sums by words belong to tiles that are not shifted"
    assert not gathered or group % run == K % run == 0, "gathered groups must be whole runs of four words"

    # Columns past K that have a real scale decode to weights, which may overflow; and inf * 0 is NaN.
    covered = T.ceildiv(K, block_K * splits) * block_K * splits
    scales_padding = covered > K and (groups == 1 or K % group != 0)

    def column_of(k):
        column = source_column(k, code_type, dtype) if as_words and not interleaved else k
        return (Order[column] if column < K else K) if reordered else column

    def biased(word, bit):
        return biased_pair(word, bit, code_type, dtype, one)

    rounds_once = scale_type == dtype and not has_offsets and code_type != T.uint8
    code_bias = (1 << code_type.bits) + offset_of(code_type)
    Tokens, Sums = (
        gather_tokens(X, column_of, depth, block_M, by_words)
        if reordered or by_words or gathered
        else (X, None)
    )

    def add_tile(total, token, channel, k):
        x = T.alloc_shared((block_M, block_K), dtype)
        codes = T.alloc_shared((block_N, block_K // per_element), Codes.dtype)
        scales = T.alloc_shared((groups_in_tile(block_K, group, groups), block_N), scale_type)
        T.copy(Codes[channel, k // per_element], codes)
        T.copy(Scales[0 if groups == 1 else k // group, channel], scales)
        if zero_point:
            zeros = T.alloc_shared(scales.shape, T.int8)
            T.copy(Zeros[0 if groups == 1 else k // group, channel], zeros)
        if has_offsets:
            offsets = T.alloc_shared(scales.shape, scale_type)
            T.copy(Offsets[0 if groups == 1 else k // group, channel], offsets)
        T.copy(Tokens[token, k], x)
        if by_words:
            sums = T.alloc_shared((block_K // depth, block_M), T.float32)
            T.copy(Sums[token // block_M, k // depth, 0], sums)

        def group_of(column):
            into_group = 0 if block_K % group == 0 else k % group
            return 0 if scales.shape[0] == 1 else (into_group + column) // group

        def scale_and_zero(i, column):
            g = group_of(column)
            return scales[g, i], T.float32(zeros[g, i] if zero_point else middle_of(code_type))

        def weight_in_own_type(i, column):
            """The difference is exact, so the product is all that rounds. Both take two weights at a time."""
            scale, zero = scale_and_zero(i, column)
            if as_words:
                return (
                    decoded(codes, i, column, code_type, dtype, biased) - T.cast(zero + code_bias, dtype)
                ) * scale
            return (T.cast(codes[i, column], dtype) - T.cast(zero, dtype)) * scale

        def weight_in_float32(i, column):
            scale, zero = scale_and_zero(i, column)
            exact = scale_type.bits == 16
            if as_words:
                weight = interleaved_weight(codes, i, column, T.float32(scale), zero, code_type, one, exact)
            else:
                weight = scaled(T.cast(codes[i, column], T.float32), zero, T.float32(scale), exact)
            return weight + offsets[group_of(column), i] if has_offsets else weight

        def add_scaled_weights(first):
            weights = T.alloc_fragment((block_N, depth), dtype)
            weight = weight_in_own_type if rounds_once else weight_in_float32
            for i, j in T.Parallel(block_N, depth):
                weights[i, j] = weight(i, first + j)
            if scales_padding and k + first + depth > K:
                for i, j in T.Parallel(block_N, depth):
                    if j >= T.int32(K - k - first):
                        weights[i, j] = 0
            multiply(weights, x, first, total)

        def product_of_codes(first):
            weights = T.alloc_fragment((block_N, depth), dtype)
            part = T.alloc_fragment(total.shape, T.float32)
            decode_words(codes, first, weights, code_type, biased)
            multiply(weights, x, first, part, clear=True)
            return part

        def add_scaled_part(first, part):
            for i, j in T.Parallel(block_N, block_M):
                scale, zero = scale_and_zero(i, first)
                total[i, j] += (part[i, j] - (zero + code_bias) * sums[first // depth, j]) * scale
                if has_offsets:
                    total[i, j] += sums[first // depth, j] * offsets[group_of(first), i]

        # Each piece has registers of its own, so that one is decoded while the last is being multiplied.
        pieces = list(range(0, block_K, depth))
        if by_words:
            for first, part in [(first, product_of_codes(first)) for first in pieces]:
                add_scaled_part(first, part)
        else:
            for first in pieces:
                add_scaled_weights(first)

    def weight_at(channel, k):
        """Of column k of `Tokens`, straight from the words."""
        g = 0 if groups == 1 else k // group
        zero = T.int32(Zeros[g, channel]) if zero_point else middle_of(code_type)
        weight = T.float32(code_in_words(Codes, channel, k, code_type, dtype) - zero) * T.float32(
            Scales[g, channel]
        )
        return weight + Offsets[g, channel] if has_offsets else weight

    def summed_again(total, token, channel):
        """Taking the codes' bias off an infinite sum gives NaN, so such a sum is taken again without one."""
        result = T.alloc_var(T.float32, init=total)
        if not abs(total) < T.infinity(T.float32):
            result = 0
            for k in range(Tokens.shape[1]):
                result += Tokens[token, k] * weight_at(channel, k)
        return result

    def finish(total, token, channel):
        result = summed_again(total, token, channel) if by_words else total
        return result + Bias[channel] if bias_type else result

    tile = block_M, block_N, block_K, stages, threads, shifted
    sharing = splits, clustered, streamed and (workers, whole, share, span), paired
    product(Y, K, T.float32, add_tile, finish, tile, sharing)
    return Y
