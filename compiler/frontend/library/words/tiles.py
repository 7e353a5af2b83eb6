"""What the words that work along one dimension of a tile have in common."""

import tlc.language as T


def replaced(items, dim, item):
    return (*items[:dim], item, *items[dim + 1 :])


def in_registers(tile, dtype=None):
    held = T.alloc_fragment(tile.shape, dtype or tile.dtype)
    T.copy(tile, held)
    return held


def in_shared(tile, dtype=None):
    staged = T.alloc_shared(tile.shape, dtype or tile.dtype)
    T.copy(tile, staged)
    return staged
