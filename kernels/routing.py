"""Sends tokens to experts and back. A *pair* is a token with one of its `top` experts."""

import tlc
import tlc.language as T

THREADS = 256


@tlc.jit
def route(Logits, top=2, renormalize=True, rows=4, dtype=T.float32):
    """The experts with the greatest logits, in that order, and their probabilities."""
    tokens, experts = T.dynamic("tokens"), T.const("experts")
    Logits: T.Tensor((tokens, experts), dtype)
    Indices = T.empty((tokens, top), T.int32)
    Weights = T.empty((tokens, top), T.float32)

    with T.Kernel(T.ceildiv(tokens, rows), threads=128) as block:
        logits = T.alloc_fragment((rows, experts), T.float32)
        best, indices = T.alloc_shared((rows, top), T.float32), T.alloc_shared((rows, top), T.int32)
        weights, total = T.alloc_fragment((rows, top), T.float32), T.alloc_fragment((rows,), T.float32)
        T.copy(Logits[block * rows, 0], logits)
        T.topk(logits, best, indices)
        for i, j in T.Parallel(rows, experts):
            logits[i, j] = T.exp(logits[i, j] - best[i, 0])
        T.reduce_sum(logits, total)
        for i, j in T.Parallel(rows, top):
            weights[i, j] = T.exp(best[i, j] - best[i, 0]) / total[i]
        if renormalize:
            T.reduce_sum(weights, total)
        for i, j in T.Parallel(rows, top):
            Weights[block * rows + i, j] = weights[i, j] / total[i] if renormalize else weights[i, j]
        T.copy(indices, Indices[block * rows, 0])
    return Indices, Weights


@tlc.jit
def sort_pairs(Indices, blocks: T.int32, experts=8, stable=False, index_type=T.int32):
    """A counting sort by expert, which gives the experts' ends, each place's token, and each pair's place.

    A pair whose index is no expert's comes last, and is told the place -1. Unless it is `stable`, atomics
    order an expert's pairs differently from run to run; no product's row depends on its place.
    """
    tokens, top = T.dynamic("tokens"), T.const("top")
    Indices: T.Tensor((tokens, top), index_type)
    Ends = T.empty((experts,), T.int32)
    Tokens = T.empty((tokens * top,), T.int32)
    Places = T.empty((tokens, top), T.int32)
    Counts = T.alloc_global((blocks, experts + 1), T.int32)

    def chunks_of(block):
        return T.serial(block * THREADS, tokens * top, blocks * THREADS)

    def for_each_pair(first, visit):
        for i in T.Parallel(THREADS):
            token, choice = (first + i) // top, (first + i) % top
            if token < tokens:
                index = Indices[token, choice]
                visit(i, token, choice, index if 0 <= index < experts else experts)

    def count(first, counts):
        for_each_pair(first, lambda i, token, choice, expert: T.atomic_add(counts[expert], 1))

    with T.Kernel(blocks, threads=THREADS) as block:
        counts = T.alloc_shared((experts + 1,), T.int32)
        T.clear(counts)
        for first in chunks_of(block):
            count(first, counts)
        T.copy(counts, Counts[block, 0])

    with T.Kernel(blocks, threads=THREADS) as block:
        total, later = T.alloc_fragment((experts + 1,), T.int32), T.alloc_fragment((experts + 1,), T.int32)
        free = T.alloc_shared((experts + 1,), T.int32)
        T.clear(total)
        T.clear(later)
        for other in T.serial(blocks):
            for e in T.Parallel(experts + 1):
                total[e] += Counts[other, e]
                later[e] += Counts[other, e] if other >= block else 0
        T.cumsum(total)
        for e in T.Parallel(experts + 1):
            free[e] = total[e] - later[e]
            if block == 0:
                Ends[e] = total[e]

        chosen = T.alloc_shared((THREADS,), T.int32) if stable else None

        def note(i, token, choice, expert):
            chosen[i] = expert

        def place(i, token, choice, expert):
            if stable:
                row = T.alloc_var(T.int32, free[expert])
                for earlier in T.serial(i):
                    row += T.int32(chosen[earlier] == expert)
            else:
                row = T.atomic_add(free[expert], 1, return_prev=True)
            Tokens[row], Places[token, choice] = token, row if expert < experts else -1

        for first in chunks_of(block):
            if stable:
                for_each_pair(first, note)
            for_each_pair(first, place)
            if stable:
                count(first, free)
    return Ends, Tokens, Places


def threads_for(columns):
    return min(max(columns // 8, 64), THREADS)


@tlc.jit
def combine(Y, Places, Weights, block_N=2048, dtype=T.bfloat16, weight_type=T.float32):
    """Each token's weighted sum of its pairs' rows, in the order of its choices."""
    tokens, pairs = T.dynamic("tokens, pairs")
    top, N = T.const("top, N")
    Y: T.Tensor((pairs, N), dtype)
    Places: T.Tensor((tokens, top), T.int32)
    Weights: T.Tensor((tokens, top), weight_type)
    Out = T.empty((tokens, N), dtype)

    with T.Kernel(T.ceildiv(N, block_N), tokens, threads=threads_for(block_N)) as (x, token):
        total = T.alloc_fragment((block_N,), T.float32)
        T.clear(total)
        for choice in T.unroll(top):
            row = Places[token, choice]
            weight = T.float32(Weights[token, choice]) if row >= 0 else 0
            for j in T.Parallel(block_N):
                total[j] += weight * Y[row, x * block_N + j]
        T.copy(total, Out[token, x * block_N])
    return Out
