"""Attention for decoding: a few queries of each sequence, over a cache in pages [pages, page, heads, dim]."""

import tlc
import tlc.language as T

from .extras import extra_types_of
from .flash import Rows, Splits, attend, normalizer, padded, steps_of
from .scores import Scores
from .sequences import Sequence


@tlc.jit
def paged_attention(
    Q,
    K,
    V,
    Table,
    Lengths,
    scale: T.float32,
    value_scale: T.float32,
    Sinks=(),
    Extras=(),
    dtype=T.float16,
    cache_type=T.float16,
    table_type=T.int32,
    length_type=T.int32,
    block_Q=16,
    block_K=64,
    stages=2,
    threads=128,
    splits=1,
    options=None,
    score=None,
    mask=None,
    types=None,
    returns_lse=False,
    values_are_keys=False,
):
    """Q is [batch, queries, heads, dim]. If `values_are_keys`, V is None, and they are K's first channels."""
    batch, queries, pages, most = [T.dynamic(name) for name in ("batch", "queries", "pages", "most")]
    heads, key_heads, page, dim, value_dim = T.const("heads, key_heads, page, dim, value_dim")
    Q: T.Tensor((batch, queries, heads, dim), dtype)
    K: T.Tensor((pages, page, key_heads, dim), cache_type)
    if not values_are_keys:
        V: T.Tensor((pages, page, key_heads, value_dim), cache_type)
    Table: T.Tensor((batch, most), table_type)
    Lengths: T.Tensor((batch,), length_type)
    Sinks: extra_types_of("sinks", types["Sinks"])
    Extras: extra_types_of("extra", types["Extras"])
    Out = T.empty((batch, queries, heads, value_dim), dtype)
    Lse = T.empty((batch, queries, heads), T.float32) if returns_lse else None
    scores = Scores(scale, (), Sinks, (), Extras, score, mask, **options)
    # The heads that share keys share a tile too: row r is head `r % group` of query `r // group`.
    group = heads // key_heads
    parts = Splits(splits, (batch, key_heads), queries * group, value_dim) if splits > 1 else None

    def head_of(key_head, row):
        return key_head * group + row % group

    def store(item, key_head, row, column, value, level):
        place = item, row // group, head_of(key_head, row)
        Out[(*place, column)] = value * value_scale
        if returns_lse and column == 0:
            Lse[place] = level

    with T.Kernel(T.ceildiv(queries * group, block_Q), key_heads * splits, batch, threads=threads) as (
        x,
        y,
        item,
    ):
        first, key_head, split = x * block_Q, y % key_heads, y // key_heads
        length = T.clamp(int(Lengths[item]), 0, most * page)

        def at(i):
            return head_of(key_head, first + i), (first + i) // group

        rows = Rows(Sequence(item, (queries, length)), heads, at, at(0)[1], at(block_Q - 1)[1])
        q = T.alloc_shared((block_Q, padded(dim)), dtype)
        k = T.alloc_shared((block_K, padded(dim)), dtype)
        v = k[:, :value_dim] if values_are_keys else T.alloc_shared((block_K, padded(value_dim)), dtype)

        def gather(Cache, tile, start):
            """Past the sequence's end nothing may have been written, and a NaN must not count."""
            raw = tile if cache_type == dtype else T.alloc_shared(tile.shape, cache_type)
            for i, j in T.Parallel(*tile.shape):
                key = start + i
                raw[i, j] = Cache[Table[item, key // page], key % page, key_head, j] if key < length else 0
            if cache_type != dtype:
                T.copy(raw, tile)
            return tile

        for i, j in T.Parallel(*q.shape):
            q[i, j] = Q[item, (first + i) // group, head_of(key_head, first + i), j]
        loaders = lambda key: gather(K, k, key), lambda key: v if values_are_keys else gather(V, v, key)
        steps = steps_of(scores, rows, block_K, split, splits)
        total, peak, mass = attend(scores, rows, q, loaders, steps, block_K, v.shape[1], stages)

        if parts:
            parts.store((split, item, key_head, first), total, peak, mass)
        else:
            for i in T.Parallel(block_Q):
                mass[i], peak[i] = normalizer(scores, rows.at(i)[0], peak[i], mass[i])
            for i, j in T.Parallel(*total.shape):
                store(item, key_head, first + i, j, total[i, j] * mass[i], peak[i])

    if parts:
        parts.merge(scores, head_of, store)
    return (Out, Lse) if returns_lse else Out
