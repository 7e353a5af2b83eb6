"""The records that release 0.1 planned with, which its pickles may hold. Plans are now made in C++."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Product:
    batch: int
    m: int
    n: int
    k: int
    bits: int
    promote: bool
    processors: int
    wgmma: bool
    roomy: bool


class Tiles(NamedTuple):
    rows: int
    columns: int
    splits: int
    paired: bool
