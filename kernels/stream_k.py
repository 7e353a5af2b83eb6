"""How the blocks of a product share its tiles and their steps along K.

Each of `workers` blocks takes every so many of the first `whole` tiles. The rest are too few to go round, so
their steps are laid end to end, `span` to a tile, and each worker takes the next `share` of them. With three
such tiles of four steps, and four workers:

    tile    0 0 0 0 1 1 1 1 2 2 2 2
    worker  0 0 0 1 1 1 2 2 2 3 3 3

A worker's sum for one of those tiles is a *part*, with the number `worker + tile`. A second kernel adds a
tile's parts in their order, so results repeat. If `share` divides `span`, this is the usual split of K.
"""

import math

import tlc.language as T

from .places import unravel

PANEL_ROWS = 16
PARTS_IN_FLIGHT = 4


def narrow(*numbers):
    """Dividing takes a GPU several times as long in 64 bits."""
    return [T.uint32(number) for number in numbers]


def place_of(tile, batch, rows, columns, panel):
    """The item of the batch, the row and the column. Tiles go down panels, so that neighbours share loads."""
    tile, rows, columns, panel = narrow(tile, rows, columns, T.min(panel, rows))
    item, within = (tile // (rows * columns), tile % (rows * columns)) if batch else (0, tile)
    top, rest = within // (panel * columns) * panel, within % (panel * columns)
    height = T.min(rows - top, panel)
    return unravel(item, narrow(*batch)) if batch else [], int(top + rest % height), int(rest // height)


def span_of(index, count, size, extent, alignment):
    """The start and the end of one of `count` tiles along a dimension.

    TMA fills a row outside a tensor far more slowly than it fetches one. So the last tile ends at the edge,
    as nearly as `alignment` allows, and the first is cut short: it loads rows that the second stores.
    """
    step = math.gcd(size, alignment)
    end = (index + 1) * size - (count * size - extent) // step * step
    return T.max(end - size, 0), end if end < extent else extent + size


def for_each_piece(worker, division, tiles, steps, visit):
    """Calls `visit(tile, first_step, end_step, is_whole, part)`.

    If all tiles are whole, `share` is None and each worker has one. If none is, `whole` is None.
    """
    workers, whole, share, span = division
    if share is None:
        visit(worker, 0, steps, True, None)
        return
    has_whole = whole is not None
    worker, workers, whole, share, span = narrow(worker, workers, whole if has_whole else 0, share, span)
    tiles, steps = narrow(tiles, steps)
    begin, end = worker * share, T.min((worker + 1) * share, (tiles - whole) * span)
    wholes = (whole + workers - 1 - worker) // workers if has_whole else 0
    for piece in T.serial(wholes + ((end - 1) // span + 1 - begin // span if begin < end else 0)):
        cut, is_whole = begin // span + T.uint32(piece) - wholes, has_whole and piece < wholes
        visit(
            worker + T.uint32(piece) * workers if is_whole else whole + cut,
            0 if is_whole else T.max(begin, cut * span) - cut * span,
            steps if is_whole else T.min(end - cut * span, steps),
            is_whole,
            int(worker + cut),
        )


def add_parts_of(cut, division, total, load):
    """Sums `load(part, i, j)` over the parts of tile `whole + cut`, into the fragment `total`."""
    cut, share, span = narrow(cut, *division[2:])
    first, end = cut * span // share + cut, ((cut + 1) * span - 1) // share + cut + 1
    T.clear(total)
    for part in T.serial(first, end, PARTS_IN_FLIGHT):
        for i, j in T.Parallel(*total.shape):
            total[i, j] += sum(
                load(part + n, i, j) if part + n < end else 0 for n in list(range(PARTS_IN_FLIGHT))
            )
