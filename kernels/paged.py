"""Attention for decoding: a few queries of each sequence, over a cache in pages [pages, page, heads, dim]."""

import tlc
import tlc.language as T

from .extras import extra_types_of
from .flash import Rows, Splits, attend, normalizer, padded, steps_of
from .latent import attend_in_roles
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
    roles=False,
):
    """Q is [batch, queries, heads, dim]. If `values_are_keys`, V is None, and they are K's first channels.

    `roles` suit such a cache of Q's type, if each tile lies within one page and one query.
    """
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
    is_one_query, is_one_page = group % block_Q == 0, page % block_K == 0  # Of each tile.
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
        corner = split, item, key_head, first

        def at(i):
            if is_one_query:
                return head_of(key_head, first) + i, first // group
            return head_of(key_head, first + i), (first + i) // group

        def locate():
            length = T.clamp(int(Lengths[item]), 0, most * page)
            rows = Rows(Sequence(item, (queries, length)), heads, at, at(0)[1], at(block_Q - 1)[1])
            return rows, steps_of(scores, rows, block_K, split, splits), length

        def load_queries(tile, column):
            if is_one_query:
                T.copy(Q[item, at(0)[1], at(0)[0], column], tile)
            else:
                for i, j in T.Parallel(*tile.shape):
                    tile[i, j] = Q[item, at(i)[1], at(i)[0], column + j]

        def load_box(Cache, tile, start, column=0):
            """The last one ends with the sequence, and what lies before its page reads as 0."""
            index = (start + block_K - 1) // page
            T.copy(Cache[Table[item, index], :, key_head, :][start - index * page, column], tile)

        def load(Cache, tile, start, length):
            """Past the sequence's end nothing may have been written, and a NaN must not count."""
            raw = tile if cache_type == dtype else T.alloc_shared(tile.shape, cache_type)
            if is_one_page:
                load_box(Cache, raw, start)
            else:
                for i, j in T.Parallel(*tile.shape):
                    key = start + i
                    raw[i, j] = (
                        Cache[Table[item, key // page], key % page, key_head, j] if key < length else 0
                    )
            if cache_type != dtype:
                T.copy(raw, tile)
            return tile

        def finish_rows(peak, mass):
            """Gives what each row's sums are multiplied by."""
            if parts:
                parts.store_rows(corner, peak, mass)
                return mass
            for i in T.Parallel(block_Q):
                mass[i], level = normalizer(scores, at(i)[0], peak[i], mass[i])
                if returns_lse:
                    Lse[item, at(i)[1], at(i)[0]] = level
            return mass

        def store_columns(total, gain, column):
            if parts:
                parts.store_sums(corner, total, column)
            else:
                for i, j in T.Parallel(*total.shape):
                    Out[item, at(i)[1], at(i)[0], column + j] = total[i, j] * gain[i] * value_scale

        if roles:
            loaders = load_queries, lambda tile, start, column: load_box(K, tile, start, column)
            shape = block_Q, block_K, padded(dim), value_dim
            attend_in_roles(scores, locate, loaders, shape, dtype, finish_rows, store_columns)
        else:
            rows, steps, length = locate()
            q = T.alloc_shared((block_Q, padded(dim)), dtype)
            k = T.alloc_shared((block_K, padded(dim)), dtype)
            v = k[:, :value_dim] if values_are_keys else T.alloc_shared((block_K, padded(value_dim)), dtype)
            load_queries(q, 0)
            loaders = (
                lambda key: load(K, k, key, length),
                lambda key: v if values_are_keys else load(V, v, key, length),
            )
            end = length if is_one_page else None
            total, peak, mass = attend(scores, rows, q, loaders, steps, block_K, v.shape[1], stages, end=end)
            store_columns(total, finish_rows(peak, mass), 0)

    if parts:
        parts.merge(scores, head_of, store)
    return (Out, Lse) if returns_lse else Out
