"""Where attention's sequences lie: each in its own item of a batch, or all packed end to end.

A *side* is the queries, or the keys and values.
"""

from dataclasses import dataclass

import tlc.language as T

QUERIES, KEYS = 0, 1


@dataclass
class Sequence:
    item: object
    lengths: tuple  # Of each side.
    starts: tuple = None  # Likewise, if it is packed.

    def rows(self, X, side, head):
        """One head's, as a matrix. Stores into it stop at the sequence's end."""
        if self.starts is None:
            return X[self.item, head, :, :]
        return X[self.starts[side] : self.starts[side] + self.lengths[side], head, :]

    def first_tile(self, side, size):
        """Among the tiles of its item."""
        return 0 if self.starts is None else self.starts[side] // size + self.item + 1

    def per_query(self, X, head):
        if self.starts is None:
            return X[self.item, head, :]
        return X[head, self.starts[QUERIES] : self.starts[QUERIES] + self.lengths[QUERIES]]


class Batched:
    """[batch, heads, length, dim]"""

    def __init__(self):
        self.items, self.lengths = T.dynamic("batch"), (T.dynamic("queries"), T.dynamic("keys"))

    def shape(self, side, heads, dim):
        return self.items, heads, self.lengths[side], dim

    def per_query_shape(self, heads):
        return self.items, heads, self.lengths[QUERIES]

    def tiles(self, side, size):
        """Of each item."""
        return T.ceildiv(self.lengths[side], size)

    def locate(self, item, side, size, tile):
        """The sequence, and the tile's first row in it."""
        return Sequence(item, self.lengths), tile * size


class Packed:
    """[tokens, heads, dim]. The tokens before the first start and after the last count as two more sequences,
    which see nothing, so that every result is written.
    """

    items = 1

    def __init__(self, Starts):
        self.Starts, self.count = Starts, Starts[QUERIES].shape[0] + 1
        self.lengths = T.dynamic("queries"), T.dynamic("keys")

    def shape(self, side, heads, dim):
        return self.lengths[side], heads, dim

    def per_query_shape(self, heads):
        return heads, self.lengths[QUERIES]

    def tiles(self, side, size):
        """Sequence n has the tiles from `start // size + n` on: enough, and at most one empty."""
        return self.lengths[side] // size + self.count

    def start(self, side, n):
        """Starts[-1] loads 0."""
        given = T.clamp(int(self.Starts[side][n - 1]), 0, self.lengths[side])
        return given if n < self.count else self.lengths[side]

    def locate(self, item, side, size, tile):
        low, high = T.alloc_var(T.int32, init=0), T.alloc_var(T.int32, init=self.count)
        while low + 1 < high:
            middle = (low + high) // 2
            if self.start(side, middle) // size + middle <= tile:
                low = middle
            else:
                high = middle
        n = int(low)
        starts = self.start(QUERIES, n), self.start(KEYS, n)
        first = T.max(tile - starts[side] // size - n, 0) * size
        own, other = [T.max(self.start(each, n + 1) - starts[each], 0) for each in (side, 1 - side)]
        seen = other if 0 < n < self.count - 1 and first < own else 0
        return Sequence(n - 1, (own, seen) if side == QUERIES else (seen, own), starts), first
