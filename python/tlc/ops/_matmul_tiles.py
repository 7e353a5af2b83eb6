"""Picks the tiles of `tlc.ops.matmul` by a model of its time, so that no tuning run is needed.

Times are in cycles of one multiprocessor, and a step is 128 bytes along K.
The constants are fitted to 18 shapes on an H100.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

from tlc.arithmetic import cdiv

STEP_BYTES = 128
SUMS_PER_CYCLE = 32  # Of one step.
SHARED_BYTES_PER_CYCLE = 110
MEMORY_BYTES_PER_CYCLE = 13
STORED_BYTES_PER_CYCLE = 14
REQUEST_CYCLES = 2.2
ZERO_ROW_CYCLES = 5  # A load fills a row that lies outside the matrix more slowly than it fetches one.
TILE_CYCLES = 3500
CLUSTER_CYCLES = 1200
KERNEL_CYCLES = 5100
SHARPNESS = 5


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
    roomy: bool  # Shared memory holds three stages of the largest tiles.


class Tiles(NamedTuple):
    rows: int
    columns: int
    splits: int
    paired: bool  # Two blocks, one above the other, share B's tiles.


def shapes(product: Product) -> list[tuple[int, int]]:
    """Those whose sums fit in registers. Promoting takes a second set."""
    if product.bits == 64:
        return [(64, 64)]
    small = [(128, 128), (64, 128), (64, 64)]
    if product.wgmma and product.bits < 32:
        large = [] if product.promote else [(128, 256), (192, 128), (192, 96), (64, 256)]
        return [*large, (128, 192), (64, 192), (128, 64), *small]
    return [(128, 256), *small] if product.roomy and product.bits == 16 and not product.promote else small


def side_by_side(*times: float) -> float:
    """The longest, and more the nearer the others come to it."""
    return float(sum(time**SHARPNESS for time in times) ** (1 / SHARPNESS))


def cycles(product: Product, tiles: Tiles) -> float:
    rows, columns, splits, paired = tiles
    down = 2 * cdiv(product.m, 2 * rows) if paired else cdiv(product.m, rows)
    count = product.batch * splits * down * cdiv(product.n, columns)
    row_bytes = product.k * product.bits // 8

    # A load asks for one cache line at a time. Rows that straddle two, or that are cut in halves, ask twice.
    of_b = columns / (2 if paired else 1) * (2 if columns % 64 else 1)
    requests = (rows + of_b) * (2 if row_bytes % STEP_BYTES else 1)
    loading = requests * REQUEST_CYCLES + max(rows - product.m, 0) * ZERO_ROW_CYCLES
    through_shared = (rows // 64 * (64 + columns) + rows + columns) * STEP_BYTES
    step = side_by_side(rows * columns / SUMS_PER_CYCLE, through_shared / SHARED_BYTES_PER_CYCLE, loading)
    stored = rows * columns * (4 if splits > 1 else 2)
    tile = cdiv(cdiv(row_bytes, STEP_BYTES), splits) * step + stored / STORED_BYTES_PER_CYCLE + TILE_CYCLES
    working = cdiv(count, product.processors) * tile

    bandwidth = MEMORY_BYTES_PER_CYCLE * product.processors
    reading = product.batch * (product.m + product.n) * row_bytes / bandwidth
    adding = (
        KERNEL_CYCLES + 4 * splits * product.batch * product.m * product.n / bandwidth if splits > 1 else 0
    )
    return side_by_side(working, reading) + adding + CLUSTER_CYCLES * paired


def candidates(product: Product) -> list[Tiles]:
    return [
        Tiles(rows, columns, splits, paired)
        for rows, columns in shapes(product)
        for splits in (1, 2, 3, 4, 6, 8, 12, 16)
        for paired in ((False, True) if product.wgmma and product.m > rows else (False,))
        if splits == 1 or product.k >= 512 * splits
    ]


def parameters_of(product: Product, tiles: Tiles) -> dict[str, int]:
    # With 64 bytes, several stages fit in the smallest shared memory.
    # Small tiles need long steps to hide each wait.
    step_bytes, stages = 64, 4
    if product.wgmma and product.bits < 32:
        step_bytes, stages = (256, 4) if tiles.rows + tiles.columns <= 192 else (128, 6)
    elif product.roomy and product.bits == 16:
        step_bytes = 128
    return {
        "block_M": tiles.rows,
        "block_N": tiles.columns,
        "block_K": max(step_bytes * 8 // product.bits, 16),
        "threads": 2 * tiles.rows,
        "stages": min(stages, 192 * 1024 // ((tiles.rows + tiles.columns) * step_bytes)),
        "splits": tiles.splits,
        "paired": tiles.paired,
    }


@functools.lru_cache(maxsize=1024)
def best_parameters(product: Product) -> dict[str, int]:
    if 0 in (product.batch, product.m, product.n):
        return parameters_of(product, Tiles(64, 64, 1, False))
    return parameters_of(product, min(candidates(product), key=lambda tiles: cycles(product, tiles)))
