"""Chooses the tiles of a convolution's kernels."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

from tlc.arithmetic import cdiv, next_power_of_2
from tlc.ops._conv_geometry import Geometry, Sizes

Defines = dict[str, Any]

ROW_BYTES = 128
STENCIL_CHANNELS = 4  # Of a thread, and the most of a group.
STENCIL_WEIGHTS = 150  # They stay in a thread's registers.
STENCIL_THREADS = 256


@dataclass(frozen=True)
class Machine:
    element_bytes: int
    processors: int
    shared_bytes: int
    has_wgmma: bool  # For this type.


def bundle_of(geometry: Geometry, machine: Machine) -> int:
    """Groups whose channels fill matrix instructions, but not a row of a tile, are loaded together."""
    narrow, wide = sorted((geometry.C, geometry.K))
    if narrow % max(32 // machine.element_bytes, 16):
        return 1
    most = ROW_BYTES // machine.element_bytes // wide
    return max(size for size in range(1, max(most, 1) + 1) if geometry.G % size == 0)


def _depth(channels: int, length: int, machine: Machine) -> int:
    """A step of the reduction. It divides the channels where it can, which lets TMA load it."""
    least = max(32 // machine.element_bytes, 16)
    most = max((ROW_BYTES if machine.has_wgmma else ROW_BYTES // 2) // machine.element_bytes, least)
    common = math.gcd(channels, most)
    return (
        common if 2 * common >= most and common >= least else min(most, max(next_power_of_2(length), least))
    )


def _tightest(extent: int, sizes: Sizes) -> int:
    """A larger tile is worth a little padding."""
    return min(sizes, key=lambda size: cdiv(extent, size) * (size + 48))


def image_tiles(
    rows: int, groups: int, reads: int, writes: int, length: int, bundle: int, machine: Machine
) -> Defines:
    """For the passes whose result is an image, with so many channels a group in and out."""
    if bundle > 1:
        block_m = 256 if machine.has_wgmma and rows * groups // bundle >= 256 * machine.processors else 128
        return {"bundle": bundle, "block_M": block_m, "block_N": writes, "block_K": reads, "threads": 256}
    block_n = _tightest(writes, (256, 192, 128, 64, 32, 16) if machine.has_wgmma else (128, 64, 32, 16))
    heights = (256, 128, 64) if machine.has_wgmma and block_n <= 128 else (128, 64)
    columns = groups * cdiv(writes, block_n)
    block_m = next((size for size in heights if cdiv(rows, size) * columns >= machine.processors), 64)
    return {
        "block_M": block_m,
        "block_N": block_n,
        "block_K": _depth(reads, length, machine),
        "threads": 256 if block_m * block_n >= 128 * 128 else 128,
    }


def weight_tiles(rows: int, geometry: Geometry, bundle: int, machine: Machine) -> Defines:
    height, width = bundle * geometry.K, bundle * geometry.C * geometry.taps
    block_m = _tightest(height, (128, 64) if machine.has_wgmma else (128, 64, 32, 16))
    block_n = _tightest(width, (256, 192, 128, 64, 32, 16) if machine.has_wgmma else (128, 64, 32, 16))
    block_k = 64 if machine.has_wgmma or machine.element_bytes == 1 else 64 // machine.element_bytes
    tiles = geometry.G // bundle * cdiv(height, block_m) * cdiv(width, block_n)
    steps = cdiv(rows, block_k)

    def cost(splits: int) -> int:
        """Storing and adding a part takes about as long as 16 steps."""
        return cdiv(tiles * splits, machine.processors) * (cdiv(steps, splits) + 16)

    return {
        "bundle": bundle,
        "block_M": block_m,
        "block_N": block_n,
        "block_K": block_k,
        "threads": 256 if block_m * block_n >= 128 * 128 else 128,
        "splits": min(range(1, machine.processors + 1), key=cost),
    }


def stencil_tiles(batch: int, geometry: Geometry, backward: bool, machine: Machine) -> Defines | None:
    """None where the groups are too wide, or a tile's pixels lie too far apart."""
    channels = max(geometry.C, geometry.K)
    per_group = geometry.taps * geometry.C * geometry.K
    unit = min(STENCIL_CHANNELS // channels, STENCIL_WEIGHTS // per_group, geometry.G)
    if unit == 0 or max(geometry.stride) > 2:
        return None
    unit = 1 << unit.bit_length() - 1
    lanes = min(next_power_of_2(cdiv(geometry.G, unit)), 32)
    space = geometry.space if backward else geometry.places
    # Backward, a cell holds each phase of the stride.
    least = geometry.stride if backward else (1,) * len(space)
    longest = max(8 // math.prod(least[:-1]), least[-1])

    def patch_pixels(cell: Sizes, cells: Sizes) -> int:
        return math.prod(
            cdiv(size * count + dilation * (taps - 1), stride)
            if backward
            else (size * count - 1) * stride + dilation * (taps - 1) + 1
            for size, count, taps, stride, dilation in zip(
                cell, cells, geometry.kernel, geometry.stride, geometry.dilation, strict=True
            )
        )

    def tile_count(cell: Sizes, cells: Sizes) -> int:
        return math.prod(
            cdiv(extent, size * count) for extent, size, count in zip(space, cell, cells, strict=True)
        )

    def cost(choice: tuple[Sizes, Sizes]) -> int:
        return tile_count(*choice) * (patch_pixels(*choice) + 4 * math.prod(map(math.prod, choice)))

    pixel_bytes = lanes * unit * channels * machine.element_bytes
    count = STENCIL_THREADS // lanes
    choices = [
        (cell, cells)
        for cell in [(*least[:-1], length) for length in range(least[-1], longest + 1, least[-1])]
        for cells in itertools.product([1 << bits for bits in range(count.bit_length())], repeat=len(space))
        if math.prod(cells) == count and 4 * patch_pixels(cell, cells) * pixel_bytes <= machine.shared_bytes
    ]
    if not choices:
        return None
    cell, cells = min(choices, key=cost)
    # Without a producer to load ahead, a second block hides the first one's waits.
    resident = 1 if machine.has_wgmma else 2
    splits = resident * machine.processors // cdiv(geometry.G, lanes * unit)
    return {
        "unit": unit,
        "lanes": lanes,
        "cell": cell,
        "cells": cells,
        "splits": max(min(splits, batch * tile_count(cell, cells)), 1),
    }
