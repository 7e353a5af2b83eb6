"""The steps of an expert layer's gradient that are no products. Pairs and places are those of routing.py."""

import math

import tlc
import tlc.language as T

from .losses import log_sum_exp
from .matmul import ACTIVATIONS
from .routing import threads_for


@tlc.jit
def route_backward(
    dWeights,
    Logits,
    Indices,
    renormalize=True,
    rows=4,
    dtype=T.float32,
    index_type=T.int32,
    weight_type=T.float32,
):
    """The weights are some of a softmax: over all experts, or with `renormalize` over the chosen ones."""
    tokens = T.dynamic("tokens")
    experts, top = T.const("experts, top")
    dWeights: T.Tensor((tokens, top), weight_type)
    Logits: T.Tensor((tokens, experts), dtype)
    Indices: T.Tensor((tokens, top), index_type)
    dLogits = T.empty((tokens, experts), dtype)

    with T.Kernel(T.ceildiv(tokens, rows), threads=128) as block:
        logits, p, dp, terms = (T.alloc_fragment((rows, experts), T.float32) for _ in range(4))
        mean = T.alloc_fragment((rows,), T.float32)
        for i, e in T.Parallel(rows, experts):
            token, counts = block * rows + i, T.alloc_var(T.bool, not renormalize)
            dp[i, e] = 0
            for choice in T.serial(top):
                if Indices[token, choice] == e:
                    dp[i, e] += dWeights[token, choice]
                    counts = True
            logits[i, e] = T.float32(Logits[token, e]) if counts else -math.inf
        T.copy(logits, terms)
        lse = log_sum_exp(terms)
        for i, e in T.Parallel(rows, experts):
            p[i, e] = T.exp(logits[i, e] - lse[i])
            terms[i, e] = p[i, e] * dp[i, e]
        T.reduce_sum(terms, mean)
        for i, e in T.Parallel(rows, experts):
            dLogits[block * rows + i, e] = p[i, e] * (dp[i, e] - mean[i])
    return dLogits


@tlc.jit
def gather_rows(X, Tokens, block_N=2048, dtype=T.bfloat16):
    """Each place's token. TMA cannot gather, and three products read these rows."""
    tokens, pairs, N = T.dynamic("tokens"), T.dynamic("pairs"), T.const("N")
    X: T.Tensor((tokens, N), dtype)
    Tokens: T.Tensor((pairs,), T.int32)
    Rows = T.empty((pairs, N), dtype)

    with T.Kernel(T.ceildiv(N, block_N), pairs, threads=threads_for(block_N)) as (x, row):
        token = Tokens[row]
        for j in T.Parallel(block_N):
            Rows[row, x * block_N + j] = X[token, x * block_N + j]
    return Rows


@tlc.jit
def through_gate(
    Gated,
    Lifted,
    Hidden,
    Places,
    Weights,
    activation="silu",
    block_N=2048,
    dtype=T.bfloat16,
    weight_type=T.float32,
):
    """Gives the gradients of the pairs' weights, and replaces each pair's rows.

    `Gated` and `Lifted` hold x gate and x up, and get their gradients. `Hidden` holds dy down^T, and gets
    the hidden values times the pair's weight.
    """
    tokens, pairs = T.dynamic("tokens, pairs")
    top, N = T.const("top, N")
    Gated: T.Tensor((pairs, N), dtype)
    Lifted: T.Tensor((pairs, N), dtype)
    Hidden: T.Tensor((pairs, N), dtype)
    Places: T.Tensor((tokens, top), T.int32)
    Weights: T.Tensor((tokens, top), weight_type)
    dWeights = T.empty((tokens, top), weight_type)
    activate = ACTIVATIONS[activation]

    with T.Kernel(top, tokens, threads=threads_for(block_N)) as (choice, token):
        gated, lifted, dhidden, terms = (T.alloc_fragment((block_N,), T.float32) for _ in range(4))
        total = T.alloc_fragment((1,), T.float32)
        row, weight = Places[token, choice], T.float32(Weights[token, choice])
        T.clear(terms)
        for first in T.serial(0, N, block_N):  # The place -1 loads zeros, and stores nothing.
            T.copy(Gated[row, first], gated)
            T.copy(Lifted[row, first], lifted)
            T.copy(Hidden[row, first], dhidden)
            for j in T.Parallel(block_N):
                opening, weighted = activate(gated[j]), weight * dhidden[j]
                terms[j] += dhidden[j] * (opening * lifted[j])
                # relu has no slope at 0, where PyTorch takes 0.
                slope = T.float32(gated[j] > 0) if activation == "relu" else T.slope(activate, gated[j])
                Gated[row, first + j] = weighted * lifted[j] * slope
                Lifted[row, first + j] = weighted * opening
                Hidden[row, first + j] = weight * (opening * lifted[j])
        T.reduce_sum(terms, total)
        T.copy(total, dWeights[token, choice])
    return dWeights


@tlc.jit
def add_rows(A, B, Places, block_N=2048, dtype=T.bfloat16):
    """Each token's sum of its pairs' rows of both."""
    tokens, pairs = T.dynamic("tokens, pairs")
    top, N = T.const("top, N")
    A: T.Tensor((pairs, N), dtype)
    B: T.Tensor((pairs, N), dtype)
    Places: T.Tensor((tokens, top), T.int32)
    Out = T.empty((tokens, N), dtype)

    with T.Kernel(T.ceildiv(N, block_N), tokens, threads=threads_for(block_N)) as (x, token):
        total = T.alloc_fragment((block_N,), T.float32)
        T.clear(total)
        for choice in T.unroll(top):
            row = Places[token, choice]
            for j in T.Parallel(block_N):
                total[j] += T.float32(A[row, x * block_N + j]) + B[row, x * block_N + j]
        T.copy(total, Out[token, x * block_N])
    return Out
