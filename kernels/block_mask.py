"""Finds the tiles that a user's mask leaves something of, so that attention visits no other."""

import tlc
import tlc.language as T

from .extras import extra_types_of
from .sequences import KEYS, QUERIES

NONE, SOME, ALL = 0, 1, 2


class BlockMask:
    """For each tile of one side, a list of the other side's.

    An entry is twice a tile, plus 1 if it needs masking.
    `varies` says whether the mask depends on the batch, and on the head; a list serves all that it does not.
    """

    def __init__(self, scores, sequences, heads, varies, side, sizes, group=1):
        """With a `group`, a list is for that many neighbouring heads together."""
        self.varies = varies
        outer = sequences.items if varies[0] else 1, heads // group if varies[1] else 1
        own, other = [sequences.tiles(each, sizes[each]) for each in (side, 1 - side)]
        States = T.alloc_global((*outer, own, other), T.int8)
        self.Entries = T.alloc_global((*outer, own, other), T.int32)
        self.Counts = T.alloc_global((*outer, own), T.int32)

        with T.Kernel(other, own, outer[0] * outer[1], threads=256) as (x, y, z):
            tiles = (y, x) if side == QUERIES else (x, y)
            seen = T.alloc_fragment((sizes[QUERIES], sizes[KEYS]), T.int32)
            rows, state = T.alloc_fragment((sizes[QUERIES],), T.int32), T.alloc_fragment((1,), T.int32)
            T.clear(seen)
            for member in range(group if varies[1] else 1):
                for i, j in T.Parallel(*seen.shape):
                    query, key = tiles[QUERIES] * sizes[QUERIES] + i, tiles[KEYS] * sizes[KEYS] + j
                    if query < sequences.lengths[QUERIES] and key < sequences.lengths[KEYS]:
                        seen[i, j] |= (
                            1
                            if scores.allows((z // outer[1], z % outer[1] * group + member, query, key))
                            else 2
                        )
            T.reduce_bitor(seen, rows, dim=1)
            T.reduce_bitor(rows, state, dim=0)
            States[z // outer[1], z % outer[1], y, x] = (
                ALL if state[0] == 1 else SOME if state[0] == 3 else NONE
            )

        with T.Kernel(T.ceildiv(own, 64), outer[1], outer[0], threads=64) as (x, head, item):
            for i in T.Parallel(64):
                count = T.alloc_var(T.int32)
                for tile in range(other):
                    if (state := States[item, head, x * 64 + i, tile]) != NONE:
                        self.Entries[item, head, x * 64 + i, count] = 2 * tile + (1 if state == SOME else 0)
                        count += 1
                self.Counts[item, head, x * 64 + i] = count

    def list_of(self, item, head, tile):
        """Its length, and a function from a position in it to a tile and whether that needs masking."""
        place = item if self.varies[0] else 0, head if self.varies[1] else 0, tile

        def entry(position):
            packed = int(self.Entries[(*place, position)])
            return T.max(packed // 2, 0), packed % 2 == 1

        return int(self.Counts[place]), entry


@tlc.jit
def probe(Batch, Head, Query, Key, Extras=(), mask=None, extra_types=()):
    """It is never launched. Its signature tells which of its arguments the mask reads."""
    Batch: T.Tensor((1,), T.int64)
    Head: T.Tensor((1,), T.int64)
    Query: T.Tensor((1,), T.int64)
    Key: T.Tensor((1,), T.int64)
    Extras: extra_types_of("extra", extra_types)
    Allowed = T.empty((1,), T.bool)
    with T.Kernel(1, threads=64):
        Allowed[0] = mask(int(Batch[0]), int(Head[0]), int(Query[0]), int(Key[0]), *Extras)
    return Allowed
