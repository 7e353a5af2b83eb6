"""The metadata of 2:4 sparse products."""

from collections.abc import Callable

from .copies import emit_copy
from .draft import Draft
from .dtypes import bits_of
from .storage import allocate, coded_tile
from .tiles import Level, Shape, Tile

# Brings a tile on chip, given its shape, its dtype, and a function that makes its source.
Fetch = Callable[[Draft, Shape, str, Callable[[], Tile]], Tile]

DTYPES = ["int16", "int16", "int16", "int32", "int32", "uint8", "int8", "uint16", "uint32", "int64"]
TWO_OF_FOUR = [first | second << 2 for second in range(4) for first in range(second)]
ONE_OF_TWO = [0b0100, 0b1110]


def fetch_by_copy(draft: Draft, shape: Shape, dtype: str, source: Callable[[], Tile]) -> Tile:
    """The tile is not marked as written, so no other statement takes it for numbers."""
    tile = allocate(draft, draft.pick(["shared", "shared", "fragment"]), shape, dtype, Level.LARGE)
    emit_copy(draft, source(), tile)
    return tile


def metadata(draft: Draft, rows: int, k: int, values_dtype: str, is_transposed: bool, fetch: Fetch) -> Tile:
    group, nibbles = (2, ONE_OF_TWO) if bits_of(values_dtype) == 32 else (4, TWO_OF_FOUR)
    dtype = draft.pick(DTYPES)
    words = -(-(k // group) * 4 // bits_of(dtype))
    shape = (words, rows) if is_transposed else (rows, words)
    return fetch(draft, shape, dtype, lambda: coded_tile(draft, shape, dtype, nibbles=nibbles))
