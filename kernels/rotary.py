"""Rotary position embedding of queries and keys, and its gradient."""

import math

import tlc
import tlc.language as T

from .places import unravel

THREADS = 128
THREAD_ELEMENTS = 32


def rotate(X, Y, Cos, Sin, first, rows, interleaved, backward):
    """Of `rows` heads from `first` on. A token's heads are neighbours, and share its angles in the cache."""
    dim, turned = X.shape[-1], Cos.shape[-1]
    # A thread takes a run of pairs whose elements fill whole vectors.
    run = math.gcd(turned // 2, 4 if interleaved else 8)
    for i, j in T.Parallel(rows, turned // 2 // run):
        item, token, head = unravel(first + i, X.shape[:-1])
        angles = item if Cos.shape[0] > 1 else 0, token
        x, cos, sin, y = (T.alloc_local((2 * run,), T.float32) for _ in range(4))
        # Where each of its vectors starts, in those buffers and in the head.
        starts = [(0, 2 * j * run)] if interleaved else [(0, j * run), (run, turned // 2 + j * run)]
        for own, column in starts:
            for k in T.vectorized(2 * run // len(starts)):
                x[own + k] = X[item, token, head, column + k]
                cos[own + k] = Cos[(*angles, column + k)]
                sin[own + k] = Sin[(*angles, column + k)]
        for k in T.unroll(run):
            a, b = (2 * k, 2 * k + 1) if interleaved else (k, run + k)
            # The gradient multiplies by the transpose of each pair's matrix.
            y[a] = x[a] * cos[a] + x[b] * (sin[b] if backward else -sin[a])
            y[b] = x[b] * cos[b] + x[a] * (-sin[a] if backward else sin[b])
        for own, column in starts:
            for k in T.vectorized(2 * run // len(starts)):
                Y[item, token, head, column + k] = y[own + k]
    if turned < dim:
        for i, j in T.Parallel(rows, dim - turned):
            place = *unravel(first + i, X.shape[:-1]), turned + j
            Y[place] = X[place]


@tlc.jit
def rotary(Q, K, Cos, Sin, interleaved=False, backward=False, dtype=T.float16, angle_type=T.float16):
    """Q and K are [batch, length, heads, dim]. Cos and Sin may have one item for the whole batch."""
    batch, length, items = T.dynamic("batch"), T.dynamic("length"), T.dynamic("items")
    heads, key_heads, dim, turned = T.const("heads, key_heads, dim, turned")
    Q: T.Tensor((batch, length, heads, dim), dtype)
    K: T.Tensor((batch, length, key_heads, dim), dtype)
    Cos: T.Tensor((items, length, turned), angle_type)
    Sin: T.Tensor((items, length, turned), angle_type)
    NewQ = T.empty(Q.shape, dtype)
    NewK = T.empty(K.shape, dtype)
    rows = tlc.next_power_of_2(tlc.cdiv(THREADS * THREAD_ELEMENTS, dim))
    query_blocks = T.ceildiv(batch * length * heads, rows)
    with T.Kernel(query_blocks + T.ceildiv(batch * length * key_heads, rows), threads=THREADS) as block:
        if block < query_blocks:
            rotate(Q, NewQ, Cos, Sin, block * rows, rows, interleaved, backward)
        else:
            rotate(K, NewK, Cos, Sin, (block - query_blocks) * rows, rows, interleaved, backward)
    return NewQ, NewK
