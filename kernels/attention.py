"""Attention's forward pass, softmax(scale * Q K^T) V, over a batch of sequences or over packed ones."""

from dataclasses import dataclass

import tlc
import tlc.language as T

from .block_mask import BlockMask
from .dealing import deal
from .extras import extra_types_of
from .flash import Rows, Splits, attend, normalizer, padded, steps_of
from .scores import Scores
from .sequences import KEYS, QUERIES, Batched, Packed, Sequence
from .stream_k import place_of

CACHED_BYTES = 16 << 20  # Of keys and values, which the L2 cache keeps while their queries pass.


@dataclass
class Tiles:
    block_Q: int = 128
    block_K: int = 128
    stages: int = 2
    threads: int = 256
    splits: int = 1
    atom: int = (
        16  # Shared tiles are a multiple of this wide: TMA and wgmma are fastest with whole cache lines.
    )
    workers: int = None  # So many blocks take all the tiles: in turns, or by drawing tickets.
    tickets: bool = False
    stacked: int = 1  # The queries of so many heads follow each other in one head of Q, and share tiles.


def forward(Q, K, V, Out, Lse, scores, sequences, tiles, mask_varies=None):
    block_Q, block_K, splits, stacked = tiles.block_Q, tiles.block_K, tiles.splits, tiles.stacked
    heads, key_heads, dim, value_dim = Q.shape[1], K.shape[1], Q.shape[-1], V.shape[-1]
    count = sequences.tiles(QUERIES, block_Q)
    parts = Splits(splits, Out.shape[:2], *Out.shape[2:]) if splits > 1 else None
    blocks = (
        BlockMask(scores, sequences, heads, mask_varies, QUERIES, (block_Q, block_K)) if mask_varies else None
    )
    # Causal tiles differ in length, and the long ones of several heads start first.
    head_bytes = 2 * (dim + value_dim) * T.max(sequences.lengths[KEYS], 1)
    panel = T.max(CACHED_BYTES // head_bytes, 1) * (heads // key_heads)
    queries = sequences.lengths[QUERIES] // stacked

    def rows_of(sequence, head, first):
        if stacked == 1:
            return Rows(sequence, heads, lambda i: (head, first + i), first, first + block_Q - 1)
        unstacked = Sequence(sequence.item, (queries, sequence.lengths[KEYS]))
        return Rows(
            unstacked,
            heads * stacked,
            lambda i: (head_of(head, first + i), (first + i) % queries),
            0,
            queries - 1,
        )

    def head_of(head, row):
        return head if stacked == 1 else head * stacked + row // queries

    def visit(tile):
        split, place = (tile % splits, tile // splits) if splits > 1 else (0, tile)
        y, x = (
            (place // count, place % count)
            if scores.right is None
            else place_of(place, [], sequences.items * heads, count, panel)[1:]
        )
        own, head = T.max(count - 1 - x, 0), y % heads
        sequence, first = sequences.locate(y // heads, QUERIES, block_Q, own)
        rows, key_head = rows_of(sequence, head, first), head // (heads // key_heads)
        q = T.alloc_shared((block_Q, padded(padded(dim), tiles.atom)), Q.dtype)
        k = T.alloc_shared((block_K, q.shape[1]), Q.dtype)
        v = T.alloc_shared((block_K, padded(padded(value_dim), tiles.atom)), Q.dtype)

        def load(X, tile, start):
            T.copy(sequence.rows(X, KEYS, key_head)[start, 0], tile)
            return tile[:, : padded(X.shape[-1])]

        steps, entry = steps_of(scores, rows, block_K, split, splits), None
        if blocks:
            length, entry = blocks.list_of(sequence.item, head, own)
            steps = length * split // splits, length * (split + 1) // splits
        T.copy(sequence.rows(Q, QUERIES, head)[first, 0], q)
        loaders = lambda start: load(K, k, start), lambda start: load(V, v, start)
        total, peak, mass = attend(
            scores, rows, q[:, : padded(dim)], loaders, steps, block_K, padded(value_dim), tiles.stages, entry
        )

        if parts:
            parts.store_sums((split, sequence.item, head, first), total)
            parts.store_rows((split, sequence.item, head, first), peak, mass)
            return
        for i in T.Parallel(block_Q):
            mass[i], peak[i] = normalizer(scores, rows.at(i)[0], peak[i], mass[i])
        for i, j in T.Parallel(*total.shape):
            total[i, j] *= mass[i]
        T.copy(total, sequence.rows(Out, QUERIES, head)[first, 0])
        if Lse is not None:
            T.copy(peak, sequence.per_query(Lse, head)[first])

    def store(item, head, row, column, value, level):
        Out[item, head, row, column] = value
        if Lse is not None and column == 0:
            Lse[item, head, row] = level

    deal(count * sequences.items * heads * splits, tiles.workers, tiles.tickets, tiles.threads, visit)
    if parts:
        parts.merge(scores, head_of, store)


@tlc.jit
def attention_forward(
    Q,
    K,
    V,
    scale: T.float32,
    Starts=(),
    Bias=(),
    Sinks=(),
    Seed=(),
    Extras=(),
    dtype=T.float16,
    tiles=None,
    options=None,
    score=None,
    mask=None,
    mask_varies=None,
    types=None,
    returns_lse=False,
):
    """`tiles` and `options` have fields of `Tiles` and `Scores`. `types` has each tuple's, by its name."""
    heads, key_heads, dim, value_dim = T.const("heads, key_heads, dim, value_dim")
    Starts: tuple(T.Tensor((T.dynamic("bounds"),), kind) for _, kind in types["Starts"])
    sequences = Packed(Starts) if Starts else Batched()
    Q: T.Tensor(sequences.shape(QUERIES, heads, dim), dtype)
    K: T.Tensor(sequences.shape(KEYS, key_heads, dim), dtype)
    V: T.Tensor(sequences.shape(KEYS, key_heads, value_dim), dtype)
    Bias: extra_types_of("bias", types["Bias"])
    Sinks: extra_types_of("sinks", types["Sinks"])
    Seed: extra_types_of("seed", types["Seed"])
    Extras: extra_types_of("extra", types["Extras"])
    Out = T.empty(sequences.shape(QUERIES, heads, value_dim), dtype)
    Lse = T.empty(sequences.per_query_shape(heads), T.float32) if returns_lse else None
    scores = Scores(scale, Bias, Sinks, Seed, Extras, score, mask, **options)
    forward(Q, K, V, Out, Lse, scores, sequences, Tiles(**tiles), mask_varies)
    return (Out, Lse) if returns_lse else Out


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
    """The plain case, with every choice a parameter of its own."""
    heads, key_heads, dim = T.const("heads, key_heads, dim")
    sequences = Batched()
    Q: T.Tensor(sequences.shape(QUERIES, heads, dim), dtype)
    K: T.Tensor(sequences.shape(KEYS, key_heads, dim), dtype)
    V: T.Tensor(K.shape, dtype)
    Out = T.empty(Q.shape, dtype)
    scores = Scores(scale, is_scale_ordinary=1e-20 < scale < 1e20, right=0 if causal else None)
    forward(Q, K, V, Out, None, scores, sequences, Tiles(block_Q, block_K, stages, threads, splits))
    return Out
