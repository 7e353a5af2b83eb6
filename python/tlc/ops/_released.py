"""The records that release 0.1 planned with, which its pickles may hold. Plans are now made in C++."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from tlc.kernels.places import output_space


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


@dataclass(frozen=True)
class Geometry:
    space: tuple[int, ...]
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    pad: tuple[tuple[int, int], ...]
    G: int
    C: int
    K: int

    @property
    def places(self) -> tuple[int, ...]:
        untyped: Any = output_space
        return tuple(untyped(self.space, self.kernel, self.stride, self.dilation, self.pad))

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)


@dataclass(frozen=True)
class Machine:
    element_bytes: int
    processors: int
    shared_bytes: int
    has_wgmma: bool
