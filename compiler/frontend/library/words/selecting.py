"""Extremes with their places, and sorting. Equal elements keep their order, and NaN comes last."""

from tlc._words.tiles import in_registers, in_shared, replaced

import tlc.language as T

MOST_SELECTED = 16  # Two reductions for each result cost less than a sort, up to about this many.


class Selection:
    """Takes the best element of each line out of a copy of the tile, again and again."""

    def __init__(self, src, dim, largest):
        self.dim, self.largest, self.length = dim, largest, src.shape[dim]
        self.left = in_registers(src)
        self.places = T.alloc_fragment(src.shape, T.int32)
        self.best = T.alloc_fragment(replaced(src.shape, dim, 1), self.left.dtype)
        self.first = T.alloc_fragment(self.best.shape, T.int32)
        for (*at,) in T.Parallel(*src.shape):
            self.places[at] = at[dim]

    def find(self):
        (T.reduce_max if self.largest else T.reduce_min)(self.left, self.best, self.dim)
        ties = T.alloc_fragment(self.left.shape, T.int32)
        for (*at,) in T.Parallel(*ties.shape):
            best, place = self.best[replaced(at, self.dim, 0)], self.places[at]
            ties[at] = place if (self.left[at] == best) | (best != best) else self.length
        T.reduce_min(ties, self.first, self.dim)

    def remove(self, rank):
        """The element's place becomes one beyond the line, which tells its rank."""
        dtype = self.left.dtype
        worst = (
            float("nan") if dtype.is_floating_point else (T.min_value if self.largest else T.max_value)(dtype)
        )
        for (*at,) in T.Parallel(*self.left.shape):
            if at[self.dim] == self.first[replaced(at, self.dim, 0)]:
                self.left[at] = worst
                self.places[at] = self.length + rank


def extreme(src, indices, values, dim, largest):
    selection = Selection(src, dim, largest)
    selection.find()
    T.copy(selection.first, indices)
    if values is not None:
        T.copy(selection.best, values)


def sort(src, values, indices, dim, descending):
    """A bitonic network in which every exchange has the same direction, so that no padding is needed."""
    length = src.shape[dim]
    levels = (length - 1).bit_length()
    keys, places = in_shared(src), T.alloc_shared(src.shape, T.int32)
    for (*at,) in T.Parallel(*src.shape):
        places[at] = at[dim]
    for level in T.serial(levels):
        for step in T.serial(level + 1):
            half = 1 << (level - step)
            for (*at,) in T.Parallel(*replaced(src.shape, dim, max(2**levels // 2, 1))):
                first = at[dim] + (at[dim] & -half)
                second = first ^ (2 * half - 1 if step == 0 else half)
                if second < length:
                    low, high = replaced(at, dim, first), replaced(at, dim, second)
                    a, b, i, j = keys[low], keys[high], places[low], places[high]
                    is_tie = (a == b) | ((a != a) & (b != b))
                    if j < i if is_tie else (b > a if descending else b < a) | (a != a):
                        keys[low], keys[high], places[low], places[high] = b, a, j, i
    for sorted_tile, result in (keys, values), (places, indices):
        if result is not None:
            T.copy(sorted_tile[[slice(0, size) for size in result.shape]], result)


def topk(src, values, indices, dim, largest):
    count = values.shape[dim]
    if count > MOST_SELECTED:
        return sort(src, values, indices, dim, largest)
    selection = Selection(src, dim, largest)
    for rank in T.serial(count):
        selection.find()
        selection.remove(rank)
    chosen, places = T.alloc_shared(values.shape, values.dtype), T.alloc_shared(values.shape, T.int32)
    for (*at,) in T.Parallel(*src.shape):
        if (rank := selection.places[at] - src.shape[dim]) >= 0:
            chosen[replaced(at, dim, rank)], places[replaced(at, dim, rank)] = src[at], at[dim]
    T.copy(chosen, values)
    if indices is not None:
        T.copy(places, indices)
