"""Exact products of packed integers, and BitNet's linear layer, which is one between two scalings."""

import math

import tlc
import tlc.language as T

from .weights_first import multiply, product
from .words import codes_tensor, decode_words, run_of, source_column


def integer_product(A, W, Y, finish, code_type, depth, tile, sharing):
    """If W is the words that hold the codes, A must be in the order that decoding them gives."""
    block_M, block_N, block_K = tile[:3]
    by_words = W.dtype != code_type
    assert block_K % depth == 0, "depth must divide block_K"
    assert not by_words or block_K % run_of(code_type) == 0, "block_K must cover whole runs of four words"
    per_element = 32 // code_type.bits if by_words else 1
    # A signed code goes to the top of its byte, which extends its sign. The sum is shifted back.
    place = 8 - code_type.bits if by_words and "uint" not in code_type else 0

    def decode(word, bit):
        return T.uint32(T.uint64(word) << place >> bit) & T.uint32(
            (((1 << code_type.bits) - 1) << place) * 0x01010101
        )

    def add_tile(total, token, channel, k):
        a = T.alloc_shared((block_M, block_K), A.dtype)
        w = T.alloc_shared((block_N, block_K // per_element), W.dtype)
        T.copy(W[channel, k // per_element], w)
        T.copy(A[token, k], a)
        for first in list(range(0, block_K, depth)):
            if by_words:
                weights = T.alloc_fragment((block_N, depth), T.int8)
                decode_words(w, first, weights, code_type, decode)
            multiply(weights if by_words else w[:, first : first + depth], a, first, total)

    product(Y, A.shape[1], T.int32, add_tile, lambda total, *at: finish(total >> place, *at), tile, sharing)


def scratch_tokens(M, K, dtype):
    """Rows are padded to whole runs of the narrowest codes."""
    run = run_of(T.uint1)
    return T.alloc_global((M, T.ceildiv(K, run) * run), dtype)


def column_of(k, code_type, by_words):
    return source_column(k, code_type, T.int8) if by_words else k


def widened(A, code_type, by_words):
    """Once for all the blocks that read it."""
    Wide = scratch_tokens(*A.shape, T.uint8 if A.dtype == T.uint8 else T.int8)
    chunk = 512 if by_words else 2048
    with T.Kernel(T.ceildiv(Wide.shape[1], chunk), A.shape[0], threads=128) as (x, token):
        for j in T.Parallel(chunk):
            Wide[token, x * chunk + j] = A[token, column_of(x * chunk + j, code_type, by_words)]
    return Wide


@tlc.jit
def int_matmul(
    A,
    W,
    widen=True,
    by_words=False,
    block_M=16,
    block_N=64,
    block_K=512,
    depth=128,
    splits=1,
    stages=4,
    threads=128,
    a_type=T.int4,
    w_type=T.int2,
    clustered=False,
    paired=None,
    shifted=False,
    streamed=False,
    workers=None,
    whole=None,
    share=None,
    span=None,
):
    M = T.dynamic("M")
    N, K = T.const("N, K")
    A: T.Tensor((M, K), a_type)
    W: T.Tensor(*codes_tensor(N, K, w_type, by_words))
    if streamed:
        workers: T.int32
        whole: T.int32
        share: T.int32
        span: T.int32
    C = T.empty((M, N), T.int32)
    tile = block_M, block_N, block_K, stages, threads, shifted
    sharing = splits, clustered, streamed and (workers, whole, share, span), paired
    Tokens = widened(A, w_type, by_words) if widen or by_words else A
    integer_product(Tokens, W, C, lambda total, token, channel: total, w_type, depth, tile, sharing)
    return C


def quantized_tokens(X, bits, dtype, column):
    """Gives the codes, and what one step of them is worth in each token."""
    M, K = X.shape
    Codes = scratch_tokens(M, K, dtype)
    Steps = T.alloc_global((M,), T.float32)
    chunk = min(Codes.shape[1], 8192)
    highest = (1 << (bits - 1)) - 1

    with T.Kernel(M, threads=256) as token:
        x = T.alloc_fragment((chunk,), T.float32)
        size = T.alloc_fragment((1,), T.float32)
        T.clear(size)
        for start in T.serial(0, K, chunk):
            T.copy(X[token, start], x)
            # A maximum would ignore a NaN.
            for j in T.Parallel(chunk):
                x[j] = math.inf if T.isnan(x[j]) else x[j]
            (T.reduce_absmax if bits == 8 else T.reduce_abssum)(x, size, dim=0, clear=False)
        # b1.58 maps the greatest magnitude to 127, and a4.8 the mean one to the root of 7.
        factor = highest / T.max(size[0], 1e-5) if bits == 8 else math.sqrt(7) / (size[0] / K + 1e-5)
        step = 1 / factor if bits == 8 else size[0] / K / math.sqrt(7)
        # No code stands for a NaN or an infinity, so the step carries it to all of the token's results.
        Steps[token] = step if size[0] < math.inf else math.nan
        for start in T.serial(0, Codes.shape[1], chunk):
            for j in T.Parallel(chunk):
                Codes[token, start + j] = T.clamp(
                    T.round(X[token, column(start + j)] * factor), -highest - 1, highest
                )
    return Codes, Steps


@tlc.jit
def bitnet_linear(
    X,
    W,
    Scales,
    Bias,
    has_bias=False,
    bits=8,
    widen=True,
    by_words=False,
    block_M=16,
    block_N=64,
    block_K=512,
    depth=128,
    splits=1,
    stages=4,
    threads=128,
    dtype=T.bfloat16,
    code_type=T.int2,
    scale_type=T.float32,
    bias_type=T.bfloat16,
    clustered=False,
    paired=None,
    shifted=False,
    streamed=False,
    workers=None,
    whole=None,
    share=None,
    span=None,
):
    """`Bias` is empty without `has_bias`."""
    M = T.dynamic("M")
    N, K = T.const("N, K")
    X: T.Tensor((M, K), dtype)
    W: T.Tensor(*codes_tensor(N, K, code_type, by_words))
    Scales: T.Tensor((1, N), scale_type)
    Bias: T.Tensor((N if has_bias else 0,), bias_type)
    if streamed:
        workers: T.int32
        whole: T.int32
        share: T.int32
        span: T.int32
    Y = T.empty((M, N), dtype)
    token_type = T.int8 if widen or by_words or bits == 8 else T.int4
    Codes, Steps = quantized_tokens(X, bits, token_type, lambda k: column_of(k, code_type, by_words))

    def finish(total, token, channel):
        scaled = total * Steps[token] * Scales[0, channel]
        return scaled + Bias[channel] if has_bias else scaled

    tile = block_M, block_N, block_K, stages, threads, shifted
    sharing = splits, clustered, streamed and (workers, whole, share, span), paired
    integer_product(Codes, W, Y, finish, code_type, depth, tile, sharing)
    return Y
