"""The formats and the scales of block-scaled products."""

from .draft import Draft
from .dtypes import EXPONENT, FLOAT4, FLOAT6
from .forms import Theme
from .sparse import Fetch
from .storage import coded_tile
from .tiles import Level, Tile

MX_ELEMENTS = [FLOAT4, FLOAT4, "float8_e4m3fn", "float8_e4m3fn", "float8_e5m2", FLOAT6, FLOAT6]
ONE_AND_TWO = {EXPONENT: [127, 128], "float8_e4m3fn": [0x38, 0x40]}

# The type of an operand's elements, and the type and the block of any scales.
Format = tuple[str, tuple[str, int] | None]


def wants_scales(draft: Draft, result: Tile) -> bool:
    has_room = result.dtype == "float32" and result.level == Level.SUMS
    return has_room and Theme.PACKED in draft.themes and draft.chance(0.5)


def formats(draft: Draft, k: int) -> list[Format]:
    """The formats of both operands: mostly those that some matrix instruction takes."""
    if k % 32 == 0 and draft.chance(0.3):
        both: list[Format] = [(FLOAT4, ("float8_e4m3fn", 16))] * 2
    else:
        blocks = [32] if k % 32 == 0 else [block for block in range(1, k + 1) if k % block == 0]
        both = [(draft.pick(MX_ELEMENTS), (EXPONENT, draft.pick(blocks))) for _ in range(2)]
    if draft.chance(0.25):
        both[draft.between(0, 1)] = draft.pick(["float16", "bfloat16"]), None
    return both


def scales(draft: Draft, rows: int, k: int, format: Format, fetch: Fetch) -> Tile | None:
    if format[1] is None:
        return None
    dtype, block = format[1]
    shape = rows, k // block
    return fetch(draft, shape, dtype, lambda: coded_tile(draft, shape, dtype, codes=ONE_AND_TWO[dtype]))
