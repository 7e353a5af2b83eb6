"""What the words that work along one dimension of a tile have in common."""

import tlc.language as T


def replaced(items, dim, item):
    return (*items[:dim], item, *items[dim + 1 :])


def unpacked(dtype):
    """float32 holds every value of a type that is narrower than a byte."""
    return T.float32 if dtype.bits < 8 else dtype


def in_registers(tile, dtype=None):
    held = T.alloc_fragment(tile.shape, dtype or unpacked(tile.dtype))
    T.copy(tile, held)
    return held


def in_shared(tile, dtype=None):
    staged = T.alloc_shared(tile.shape, dtype or unpacked(tile.dtype))
    T.copy(tile, staged)
    return staged
