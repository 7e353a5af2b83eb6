"""Flash attention: softmax(scale * Q K^T) V, one tile of keys at a time, with a running maximum and sum."""

import math

import tlc
import tlc.language as T

from .stream_k import place_of

FLOAT32_MAX = 3.4028234e38
# Up to here, rounding a row's scaled maximum changes its weights by no more than a factor of 2.
LARGE_EXPONENT = 2.0**25
CACHED_BYTES = 16 << 20  # Of keys and values, which the L2 cache keeps while their queries pass.


def normalizer(mass):
    """A query that sees no key, or only scores of minus infinity, gives zeros, as in PyTorch."""
    return 1 / mass if mass != 0 else 0.0


def merge(Parts, Peaks, Masses, Out, factor):
    """Adds the sums of each split of the keys, which are relative to that split's own maximum."""
    splits, batch, heads, queries, dim = Parts.shape
    with T.Kernel(queries, heads, batch, threads=128) as (query, head, item):
        for j in T.Parallel(dim):
            places = [(split, item, head, query) for split in list(range(splits))]
            peaks = [Peaks[place] for place in places]
            highest = max(peaks)
            decays = [T.exp2((peak - highest) * factor) for peak in peaks]
            total = sum(decay * Parts[(*place, j)] for decay, place in zip(decays, places, strict=True))
            mass = sum(decay * Masses[place] for decay, place in zip(decays, places, strict=True))
            Out[item, head, query, j] = total * normalizer(mass)


def take_turns(worker, workers, count, visit):
    """Deals `count` tiles back and forth, so that if they go from long to short, each worker gets as much."""

    def seat(turn):
        return worker if turn % 2 == 0 else workers - 1 - worker

    for turn in T.serial(count // workers + (1 if seat(count // workers) < count % workers else 0)):
        visit(turn * workers + seat(turn))


def draw_tickets(worker, workers, count, Drawn, visit):
    """A worker takes the next tile as soon as it is free."""
    ticket = T.alloc_shared((1,), T.int32)
    tile = T.alloc_var(T.int32, init=worker)
    while tile < count:
        visit(int(tile))
        if T.get_thread_binding() == 0:
            ticket[0] = T.atomic_add(Drawn[0], 1, return_prev=True)
        tile = workers + ticket[0]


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
    atom=16,
    workers=None,
    tickets=False,
):
    """With `workers`, that many blocks take all the tiles: in turns, or by drawing `tickets`.

    Shared tiles are a multiple of `atom` wide, since TMA and wgmma are fastest with whole cache lines.
    """
    batch, queries, keys = T.dynamic("batch"), T.dynamic("queries"), T.dynamic("keys")
    heads, key_heads, dim = T.const("heads, key_heads, dim")
    Q: T.Tensor((batch, heads, queries, dim), dtype)
    K: T.Tensor((batch, key_heads, keys, dim), dtype)
    V: T.Tensor((batch, key_heads, keys, dim), dtype)
    Out = T.empty((batch, heads, queries, dim), dtype)
    # With too few queries to fill the GPU, the keys are split too.
    assert splits == 1 or not causal, "causal attention cannot split its keys"
    Parts = T.alloc_global((splits, *Out.shape), T.float32) if splits > 1 else None
    Peaks = T.alloc_global((splits, batch, heads, queries), T.float32) if splits > 1 else None
    Masses = T.alloc_global((splits, batch, heads, queries), T.float32) if splits > 1 else None
    # A positive scale keeps the order of scores, so it can wait and share one multiply-add with the maximum.
    scale_waits = 1e-20 < scale < 1e20
    factor = math.log2(math.e) * (scale if scale_waits else 1)
    # That multiply-add leaves the rounding error of `peak * factor` in the exponent, where it could overflow.
    # Scores so large are too coarse to tell the factor from a power of two, whose products are exact.
    exact_factor = 2.0 ** math.floor(math.log2(factor))
    tiles = T.ceildiv(queries, block_Q)
    # Tiles are padded to whole matrix instructions, or each product would need a padded copy of them.
    width = T.ceildiv(dim, 16) * 16
    stored = T.ceildiv(width, atom) * atom
    # Causal tiles differ in length, and the long ones of several heads start first.
    panel = T.max(CACHED_BYTES // (4 * dim * T.max(keys, 1)), 1) * (heads // key_heads)

    def attend(tile):
        split, place = (tile % splits, tile // splits) if splits > 1 else (0, tile)
        y, x = (
            place_of(place, [], batch * heads, tiles, panel)[1:]
            if causal
            else (place // tiles, place % tiles)
        )
        first = T.max(tiles - 1 - x, 0) * block_Q
        item, head = y // heads, y % heads
        key_head = head // (heads // key_heads)
        q = T.alloc_shared((block_Q, stored), dtype)
        k = T.alloc_shared((block_K, stored), dtype)
        v = T.alloc_shared((block_K, stored), dtype)
        score = T.alloc_fragment((block_Q, block_K), T.float32)
        weight = T.alloc_fragment((block_Q, block_K), dtype)
        total = T.alloc_fragment((block_Q, width), T.float32)
        peak = T.alloc_fragment((block_Q,), T.float32)
        decay = T.alloc_fragment((block_Q,), T.float32)
        mass = T.alloc_fragment((block_Q,), T.float32)

        T.copy(Q[item, head, first, 0], q)
        T.clear(total)
        T.clear(mass)
        # The maximum starts finite, because scores of minus infinity less minus infinity would be NaN.
        T.fill(peak, -FLOAT32_MAX / max(exact_factor, 1))
        seen_by_all = T.min(first + 1, keys) if causal else keys
        seen_by_any = T.min(first + block_Q, keys) if causal else keys
        steps = T.ceildiv(seen_by_any, block_K)
        begin, end = (steps * split // splits, steps * (split + 1) // splits) if splits > 1 else (0, steps)
        for step in T.Pipelined(begin, end, num_stages=stages):
            start = step * block_K
            T.copy(K[item, key_head, start, 0], k)
            T.gemm(q[:, :width], k[:, :width], score, transpose_B=True, clear_accum=True)
            if not scale_waits:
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
                row_factor = factor if T.abs(peak[i]) < LARGE_EXPONENT / factor else exact_factor
                score[i, j] = T.exp2(score[i, j] * row_factor - peak[i] * row_factor)
            T.reduce_sum(score, mass, dim=1, clear=False)
            T.copy(score, weight)

            for i, j in T.Parallel(block_Q, width):
                total[i, j] *= decay[i]
            T.copy(V[item, key_head, start, 0], v)
            T.gemm(weight, v[:, :width], total)

        if splits > 1:
            T.copy(total, Parts[split, item, head, first, 0])
            T.copy(peak, Peaks[split, item, head, first])
            T.copy(mass, Masses[split, item, head, first])
        else:
            for i in T.Parallel(block_Q):
                mass[i] = normalizer(mass[i])
            for i, j in T.Parallel(block_Q, width):
                total[i, j] *= mass[i]
            T.copy(total, Out[item, head, first, 0])

    count = tiles * batch * heads * splits
    if tickets:
        Drawn = T.alloc_global((1,), T.int32)
        with T.Kernel(1, threads=64):
            Drawn[0] = 0
    with T.Kernel(T.min(workers, count) if workers else count, threads=threads) as block:
        if tickets:
            draw_tickets(block, workers, count, Drawn, attend)
        elif workers:
            take_turns(block, workers, count, attend)
        else:
            attend(block)

    if splits > 1:
        merge(Parts, Peaks, Masses, Out, factor)
    return Out
