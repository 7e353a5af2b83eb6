"""Attention's backward pass. It finds the weights again from each query's log-sum-exp, and stores none.

A block owns a tile of keys, and sums their gradients over all the queries and heads that see them. The
queries' gradients are added by atomics on the way, or, so that results repeat, by a kernel of their own.
"""

import math
from dataclasses import dataclass

import tlc
import tlc.language as T

from .block_mask import BlockMask
from .dealing import deal
from .extras import extra_types_of
from .flash import Rows, hide, padded, steps_of
from .places import unravel
from .scores import LOG2E, Scores
from .sequences import KEYS, QUERIES, Batched, Packed
from .stream_k import place_of

PREPARED_ROWS = 32
PANEL_TILES = 256  # Of keys: about two for each multiprocessor.


@dataclass
class Tiles:
    block_Q: int = 64
    block_K: int = 128
    stages: int = 2
    threads: int = 256
    atom: int = 16
    workers: int = None  # So many blocks take all the tiles, by drawing tickets.


@dataclass
class Pass:
    """`Levels` has each query's log-sum-exp to base two, and `Means` the mean of its weights' gradients."""

    Q: object
    K: object
    V: object
    dOut: object
    Levels: object
    Means: object
    dBias: object
    scores: object
    sequences: object
    mask_varies: object

    def fragments(self, shape):
        """For the products, their gains, and the weights' gradients. The first two mostly share one."""
        product = T.alloc_fragment(shape, T.float32)
        of_weight = T.alloc_fragment(shape, T.float32)
        is_kept = self.dBias is not None and self.scores.softcap
        return product, T.alloc_fragment(shape, T.float32) if is_kept else product, of_weight

    def shared(self, rows, X, tiles):
        return T.alloc_shared((rows, padded(padded(X.shape[-1]), tiles.atom)), X.dtype)

    def weight(self, product, level, place):
        if self.scores.are_plain:
            return T.exp2(product * self.scores.factor - level)
        # With a huge bias, the rounding of `level` alone could overflow.
        exponent = self.scores.changed(product, place) * self.scores.factor - level
        return T.exp2(0.0 if exponent > 0 else exponent)

    def per_query(self, X, sequence, head):
        """`Levels` or `Means`. Each sequence starts with a tile of `prepare`, so that TMA can load them."""
        return X[
            sequence.item if sequence.starts is None else 0,
            head,
            sequence.first_tile(QUERIES, PREPARED_ROWS) * PREPARED_ROWS :,
        ]

    def gain(self, product, weight, place):
        """The weight, times the slope of what changes a score after its bias, and maybe before it."""
        scores = self.scores
        capped = scores.capped(product)
        if not scores.score:
            return weight if self.dBias is not None else weight * scores.slope_of_cap(capped)
        slope = T.slope(lambda value: scores.passed(value, place), scores.biased(capped, place))
        slope = slope if self.dBias is not None else slope * scores.slope_of_cap(capped)
        return (
            weight * slope if T.isfinite(slope) or weight != 0 else 0.0
        )  # A hidden score may have any slope.

    def gradient(self, product, gain, of_weight, mean, place, adds_bias):
        """Of the scaled product of a query and a key."""
        scores = self.scores
        gradient = gain * (scores.kept(of_weight, place, self.Q.shape[1]) - mean)
        if self.dBias is None:
            return gradient
        if adds_bias and gain != 0:
            T.atomic_add(self.dBias[scores.bias_place(place)], gradient)
        return gradient * scores.slope_of_cap(scores.capped(product))


def over_queries(sequences, heads, visit):
    """Calls `visit(sequence, head, first)` in a block for each few rows."""
    with T.Kernel(sequences.tiles(QUERIES, PREPARED_ROWS), heads, sequences.items, threads=128) as (
        x,
        head,
        item,
    ):
        sequence, first = sequences.locate(item, QUERIES, PREPARED_ROWS, x)
        visit(sequence, head, first)


def prepare(work, Out, Lse, dLse, Sums):
    def visit(sequence, head, first):
        out, d_out = sequence.rows(Out, QUERIES, head), sequence.rows(work.dOut, QUERIES, head)
        products = T.alloc_fragment((PREPARED_ROWS, Out.shape[-1]), T.float32)
        means, levels = (
            T.alloc_fragment((PREPARED_ROWS,), T.float32),
            T.alloc_fragment((PREPARED_ROWS,), T.float32),
        )
        for i, j in T.Parallel(*products.shape):
            products[i, j] = T.float32(out[first + i, j]) * T.float32(d_out[first + i, j])
        T.reduce_sum(products, means, dim=1)
        for i in T.Parallel(PREPARED_ROWS):
            level = sequence.per_query(Lse, head)[first + i]
            levels[i] = (
                level * LOG2E if level != -math.inf else math.inf
            )  # A query that saw nothing has no weights.
            if dLse:
                means[i] -= sequence.per_query(dLse[0], head)[first + i]
        T.copy(means, work.per_query(work.Means, sequence, head)[first])
        T.copy(levels, work.per_query(work.Levels, sequence, head)[first])
        if Sums is not None:
            T.clear(sequence.rows(Sums, QUERIES, head)[first : first + PREPARED_ROWS, :])

    over_queries(work.sequences, Out.shape[1], visit)


def key_gradients(work, dK, dV, Sums, tiles):
    """Here the rows of a tile of scores are keys. With `Sums`, the queries' gradients are added there."""
    Q, K, V, scores, sequences = work.Q, work.K, work.V, work.scores, work.sequences
    block_Q, block_K, group = tiles.block_Q, tiles.block_K, Q.shape[1] // K.shape[1]
    width, value_width = padded(Q.shape[-1]), padded(V.shape[-1])
    blocks = (
        BlockMask(scores, sequences, Q.shape[1], work.mask_varies, KEYS, (block_Q, block_K), group)
        if work.mask_varies
        else None
    )

    # Wide tiles lack the registers to round the weights at once. Plain scores' gains are their weights.
    keeps_gain = scores.are_plain and block_Q > 64
    key_heads, tile_count = K.shape[1], sequences.tiles(KEYS, block_K)
    # Where tiles differ in length, the long ones of several heads start first. Each head crowds the L2 cache.
    is_uneven = scores.right is not None and scores.left is None
    panel = T.max(PANEL_TILES // T.max(tile_count, 1), 2) if is_uneven else 1

    def visit(index):
        _, y, x = place_of(index, [], sequences.items * key_heads, tile_count, panel)
        # The bounds change nothing, but let positions be computed in 32 bits.
        item, key_head, x = y // key_heads, y % key_heads, T.clamp(x, 0, tile_count)
        sequence, start = sequences.locate(item, KEYS, block_K, x)
        k, v = work.shared(block_K, K, tiles), work.shared(block_K, V, tiles)
        q, d_out = work.shared(block_Q, Q, tiles), work.shared(block_Q, V, tiles)
        levels, means = T.alloc_shared((block_Q,), T.float32), T.alloc_shared((block_Q,), T.float32)
        product, gain, of_weight = work.fragments((block_K, block_Q))
        kept, of_product = [T.alloc_fragment((block_K, block_Q), Q.dtype) for _ in "ab"]
        dk, dv = (
            T.alloc_fragment((block_K, width), T.float32),
            T.alloc_fragment((block_K, value_width), T.float32),
        )

        begin = T.max(scores.viewers(sequence, start)[0], 0) // block_Q
        count = T.max(T.ceildiv(scores.viewers(sequence, start + block_K - 1)[1], block_Q) - begin, 0)
        if blocks:
            count, entry = blocks.list_of(item, key_head, x)
        T.copy(sequence.rows(K, KEYS, key_head)[start, 0], k)
        T.copy(sequence.rows(V, KEYS, key_head)[start, 0], v)
        T.clear(dk)
        T.clear(dv)
        for step in T.Pipelined(count * group, num_stages=tiles.stages):
            # Head by head from the last query on, so that neighbouring blocks need the same ones at once.
            member, done = (0, step) if group == 1 else unravel(step, [group, T.max(count, 1)])
            at = count - 1 - done
            tile, needs_mask = entry(at) if blocks else (begin + at, True)
            head, first = (
                key_head * group + member,
                T.clamp(tile, 0, sequences.lengths[QUERIES] // block_Q) * block_Q,
            )
            T.copy(sequence.rows(Q, QUERIES, head)[first, 0], q)
            T.copy(sequence.rows(work.dOut, QUERIES, head)[first, 0], d_out)
            T.copy(work.per_query(work.Levels, sequence, head)[first], levels)
            T.copy(work.per_query(work.Means, sequence, head)[first], means)
            T.gemm(k[:, :width], q[:, :width], product, transpose_B=True, clear_accum=True)
            T.gemm(v[:, :value_width], d_out[:, :value_width], of_weight, transpose_B=True, clear_accum=True)

            def place(i, j):
                return sequence.item, head, first + j, start + i  # noqa: B023 (the compiler inlines it here)

            def drop(i, j):
                gain[i, j] = 0
                if not keeps_gain:
                    kept[i, j] = 0

            for i, j in T.Parallel(block_K, block_Q):
                weight = work.weight(product[i, j], levels[j], place(i, j))
                gain[i, j] = work.gain(product[i, j], weight, place(i, j))
                if not keeps_gain:
                    kept[i, j] = scores.kept(weight, place(i, j), Q.shape[1])
            if is_partial(scores, sequence, first, block_Q, start, block_K):
                for i, j in T.Parallel(block_K, block_Q):
                    size = block_Q if start + i < sequence.lengths[KEYS] else 0
                    if not is_within(j, scores.viewers(sequence, start + i), first, size):
                        drop(i, j)
            if scores.mask and needs_mask:
                for i, j in T.Parallel(block_K, block_Q):
                    if not scores.allows(place(i, j)):
                        drop(i, j)
            if keeps_gain:
                for i, j in T.Parallel(block_K, block_Q):
                    kept[i, j] = scores.kept(gain[i, j], place(i, j), Q.shape[1])
            for i, j in T.Parallel(block_K, block_Q):
                of_product[i, j] = work.gradient(
                    product[i, j], gain[i, j], of_weight[i, j], means[j], place(i, j), True
                )
            # The queries' product goes first, so that the other two hide the store of its result.
            if Sums is not None:
                exchanged = T.alloc_shared((block_K, block_Q), Q.dtype)
                dq = T.alloc_fragment((block_Q, width), T.float32)
                T.copy(of_product, exchanged)
                T.gemm(exchanged, k[:, :width], dq, transpose_A=True, clear_accum=True)
            T.gemm(kept, d_out[:, :value_width], dv)
            T.gemm(of_product, q[:, :width], dk)
            if Sums is not None:
                T.atomic_add(sequence.rows(Sums, QUERIES, head)[first, 0], dq)
        for i, j in T.Parallel(block_K, width):
            dk[i, j] *= scores.scale
        T.copy(dk, sequence.rows(dK, KEYS, key_head)[start, 0])
        T.copy(dv, sequence.rows(dV, KEYS, key_head)[start, 0])

    deal(tile_count * sequences.items * key_heads, tiles.workers, bool(tiles.workers), tiles.threads, visit)


def is_within(offset, span, first, size):
    """Whether `first + offset` lies in the span, and in a tile of that size. It compares in 32 bits."""
    begin, end = [T.int32(T.clamp(bound - first, 0, size)) for bound in span]
    return begin <= offset < end


def is_partial(scores, sequence, first, block_Q, start, block_K):
    """Whether the window, or the end of a side, hides any of a tile."""
    last = first + block_Q - 1
    is_cut = start + block_K > scores.window(sequence, first)[1] or last >= sequence.lengths[QUERIES]
    return is_cut or start < scores.window(sequence, last)[0]


def query_gradients(work, dQ, tiles):
    """A block owns as many queries as it otherwise does keys."""
    Q, K, V, scores, sequences = work.Q, work.K, work.V, work.scores, work.sequences
    block_Q, block_K, heads = tiles.block_K, tiles.block_Q, Q.shape[1]
    width, value_width, count = padded(Q.shape[-1]), padded(V.shape[-1]), sequences.tiles(QUERIES, block_Q)
    blocks = (
        BlockMask(scores, sequences, heads, work.mask_varies, QUERIES, (block_Q, block_K))
        if work.mask_varies
        else None
    )

    with T.Kernel(count, heads, sequences.items, threads=tiles.threads) as (x, head, item):
        own, key_head = T.max(count - 1 - x, 0), head // (heads // K.shape[1])
        sequence, first = sequences.locate(item, QUERIES, block_Q, own)
        rows = Rows(sequence, heads, lambda i: (head, first + i), first, first + block_Q - 1)
        q, d_out = work.shared(block_Q, Q, tiles), work.shared(block_Q, V, tiles)
        k, v = work.shared(block_K, K, tiles), work.shared(block_K, V, tiles)
        levels, means = T.alloc_fragment((block_Q,), T.float32), T.alloc_fragment((block_Q,), T.float32)
        product, gain, of_weight = work.fragments((block_Q, block_K))
        of_product = T.alloc_fragment((block_Q, block_K), Q.dtype)
        dq = T.alloc_fragment((block_Q, width), T.float32)

        steps = steps_of(scores, rows, block_K, 0, 1)
        if blocks:
            length, entry = blocks.list_of(item, head, own)
            steps = 0, length
        T.copy(sequence.rows(Q, QUERIES, head)[first, 0], q)
        T.copy(sequence.rows(work.dOut, QUERIES, head)[first, 0], d_out)
        T.copy(work.per_query(work.Levels, sequence, head)[first], levels)
        T.copy(work.per_query(work.Means, sequence, head)[first], means)
        T.clear(dq)
        for step in T.Pipelined(*steps, num_stages=tiles.stages):
            tile, needs_mask = entry(step) if blocks else (step, True)
            start = tile * block_K
            T.copy(sequence.rows(K, KEYS, key_head)[start, 0], k)
            T.copy(sequence.rows(V, KEYS, key_head)[start, 0], v)
            T.gemm(q[:, :width], k[:, :width], product, transpose_B=True, clear_accum=True)
            T.gemm(d_out[:, :value_width], v[:, :value_width], of_weight, transpose_B=True, clear_accum=True)
            for i, j in T.Parallel(block_Q, block_K):
                at = rows.place(i, start + j)
                gain[i, j] = work.gain(product[i, j], work.weight(product[i, j], levels[i], at), at)
            hide(scores, rows, start, gain, needs_mask, hidden=0)
            for i, j in T.Parallel(block_Q, block_K):
                at = rows.place(i, start + j)
                of_product[i, j] = work.gradient(
                    product[i, j], gain[i, j], of_weight[i, j], means[i], at, False
                )
            T.gemm(of_product, k[:, :width], dq)
        for i, j in T.Parallel(block_Q, width):
            dq[i, j] *= scores.scale
        T.copy(dq, sequence.rows(dQ, QUERIES, head)[first, 0])


@tlc.jit
def attention_backward(
    dOut,
    Q,
    K,
    V,
    Out,
    Lse,
    scale: T.float32,
    dLse=(),
    Starts=(),
    Bias=(),
    Seed=(),
    Extras=(),
    dtype=T.float16,
    tiles=None,
    options=None,
    score=None,
    mask=None,
    mask_varies=None,
    types=None,
    deterministic=False,
    returns_bias=False,
):
    """The parameters are like those of `attention_forward`."""
    heads, key_heads, dim, value_dim = T.const("heads, key_heads, dim, value_dim")
    Starts: tuple(T.Tensor((T.dynamic("bounds"),), kind) for _, kind in types["Starts"])
    sequences = Packed(Starts) if Starts else Batched()
    Q: T.Tensor(sequences.shape(QUERIES, heads, dim), dtype)
    K: T.Tensor(sequences.shape(KEYS, key_heads, dim), dtype)
    V: T.Tensor(sequences.shape(KEYS, key_heads, value_dim), dtype)
    Out: T.Tensor(sequences.shape(QUERIES, heads, value_dim), dtype)
    dOut: T.Tensor(Out.shape, dtype)
    Lse: T.Tensor(sequences.per_query_shape(heads), T.float32)
    dLse: tuple(T.Tensor(Lse.shape, T.float32) for _ in types["dLse"])
    Bias: extra_types_of("bias", types["Bias"])
    Seed: extra_types_of("seed", types["Seed"])
    Extras: extra_types_of("extra", types["Extras"])
    dQ = T.empty(Q.shape, dtype)
    dK = T.empty(K.shape, dtype)
    dV = T.empty(V.shape, dtype)
    dBias = T.empty(Bias[0].shape, T.float32) if returns_bias else None
    Levels = T.alloc_global(
        (sequences.items, heads, sequences.tiles(QUERIES, PREPARED_ROWS) * PREPARED_ROWS), T.float32
    )
    Means = T.alloc_global(Levels.shape, T.float32)
    Sums = None if deterministic else T.alloc_global(Q.shape, T.float32)
    scores = Scores(scale, Bias, (), Seed, Extras, score, mask, **options)
    work = Pass(Q, K, V, dOut, Levels, Means, dBias, scores, sequences, mask_varies)

    def round_sums(sequence, head, first):
        sums = T.alloc_fragment((PREPARED_ROWS, dim), T.float32)
        T.copy(sequence.rows(Sums, QUERIES, head)[first, 0], sums)
        for i, j in T.Parallel(*sums.shape):
            sums[i, j] *= scale
        T.copy(sums, sequence.rows(dQ, QUERIES, head)[first, 0])

    if returns_bias:
        with T.Kernel(T.ceildiv(dBias.shape[3], 1024), dBias.shape[2], dBias.shape[0] * dBias.shape[1]) as (
            x,
            y,
            z,
        ):
            T.clear(dBias[z // dBias.shape[1], z % dBias.shape[1], y, x * 1024 : (x + 1) * 1024])
    prepare(work, Out, Lse, dLse, Sums)
    key_gradients(work, dK, dV, Sums, Tiles(**tiles))
    if deterministic:
        query_gradients(work, dQ, Tiles(**tiles))
    else:
        over_queries(sequences, heads, round_sums)
    return (dQ, dK, dV, dBias) if returns_bias else (dQ, dK, dV)
