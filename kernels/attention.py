"""Flash attention: softmax(scale * Q K^T) V, one tile of keys at a time, with a running maximum and sum."""

import math

import tlc
import tlc.language as T


def merge(Parts, Levels, Out):
    """Weighs each part by its share of the softmax's sum. `Levels` holds their sums' logarithms to base 2."""
    splits, batch, heads, queries, dim = Parts.shape
    with T.Kernel(queries, heads, batch, threads=128) as (query, head, item):
        for j in T.Parallel(dim):
            levels = [Levels[split, item, head, query] for split in list(range(splits))]
            highest = max(levels)
            shares = [T.exp2(level - highest) for level in levels]
            total = sum(share * Parts[split, item, head, query, j] for split, share in enumerate(shares))
            Out[item, head, query, j] = total / sum(shares)


@tlc.jit
def attention(
    Q,
    K,
    V,
    scale=1.0,
    causal=False,
    block_Q=128,
    block_K=128,
    stages=2,
    threads=256,
    dtype=T.float16,
    splits=1,
):
    batch, queries, keys = T.dynamic("batch"), T.dynamic("queries"), T.dynamic("keys")
    heads, key_heads, dim = T.const("heads, key_heads, dim")
    Q: T.Tensor((batch, heads, queries, dim), dtype)
    K: T.Tensor((batch, key_heads, keys, dim), dtype)
    V: T.Tensor((batch, key_heads, keys, dim), dtype)
    Out = T.empty((batch, heads, queries, dim), dtype)
    # With too few queries to fill the GPU, the keys are split too.
    assert splits == 1 or not causal, "causal attention cannot split its keys"
    Parts = T.alloc_global((splits, *Out.shape), T.float32) if splits > 1 else None
    Levels = T.alloc_global((splits, batch, heads, queries), T.float32) if splits > 1 else None
    # A positive scale keeps the order of scores, so it can wait and share one multiply-add with the maximum.
    factor = math.log2(math.e) * (scale if scale > 0 else 1)
    tiles = T.ceildiv(queries, block_Q)

    with T.Kernel(tiles, batch * heads, splits, threads=threads) as (x, y, split):
        # Causal tiles differ in length, and the long ones of several heads start first.
        T.use_swizzle(8, enable=causal)
        first = T.max(tiles - 1 - x, 0) * block_Q
        item, head = y // heads, y % heads
        key_head = head // (heads // key_heads)
        q = T.alloc_shared((block_Q, dim), dtype)
        k = T.alloc_shared((block_K, dim), dtype)
        v = T.alloc_shared((block_K, dim), dtype)
        score = T.alloc_fragment((block_Q, block_K), T.float32)
        weight = T.alloc_fragment((block_Q, block_K), dtype)
        total = T.alloc_fragment((block_Q, dim), T.float32)
        peak = T.alloc_fragment((block_Q,), T.float32)
        decay = T.alloc_fragment((block_Q,), T.float32)
        mass = T.alloc_fragment((block_Q,), T.float32)

        T.copy(Q[item, head, first, 0], q)
        T.clear(total)
        T.clear(mass)
        T.fill(peak, -T.infinity(T.float32))
        seen_by_all = T.min(first + 1, keys) if causal else keys
        seen_by_any = T.min(first + block_Q, keys) if causal else keys
        steps = T.ceildiv(seen_by_any, block_K)
        begin, end = (steps * split // splits, steps * (split + 1) // splits) if splits > 1 else (0, steps)
        for step in T.Pipelined(begin, end, num_stages=stages):
            start = step * block_K
            T.copy(K[item, key_head, start, 0], k)
            T.gemm(q, k, score, transpose_B=True, clear_accum=True)
            if scale <= 0:
                for i, j in T.Parallel(block_Q, block_K):
                    score[i, j] *= scale
            if start + block_K > seen_by_all:
                for i, j in T.Parallel(block_Q, block_K):
                    seen = T.min(first + i + 1, keys) if causal else keys
                    if j >= T.int32(seen - start):
                        score[i, j] = -T.infinity(T.float32)

            T.copy(peak, decay)
            T.reduce_max(score, peak, dim=1, clear=False)
            for i in T.Parallel(block_Q):
                decay[i] = T.exp2((decay[i] - peak[i]) * factor)
                mass[i] *= decay[i]
            for i, j in T.Parallel(block_Q, block_K):
                score[i, j] = T.exp2(score[i, j] * factor - peak[i] * factor)
            T.reduce_sum(score, mass, dim=1, clear=False)
            T.copy(score, weight)

            for i, j in T.Parallel(block_Q, dim):
                total[i, j] *= decay[i]
            T.copy(V[item, key_head, start, 0], v)
            T.gemm(weight, v, total)

        for i, j in T.Parallel(block_Q, dim):
            total[i, j] *= 1 / mass[i] if end > begin else 0.0
        if splits > 1:
            T.copy(total, Parts[split, item, head, first, 0])
            for i in T.Parallel(block_Q):
                Levels[split, item, head, first + i] = peak[i] * factor + T.log2(mass[i]) if keys > 0 else 0.0
        else:
            T.copy(total, Out[item, head, first, 0])

    if splits > 1:
        merge(Parts, Levels, Out)
    return Out
