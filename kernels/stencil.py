"""Convolution of groups so narrow that matrix instructions would mostly multiply padding.

Images are [N, *space, channels]. A thread keeps the weights of `unit` groups in registers, and works on a few
neighbouring pixels of each tile: its cell. Lanes take neighbouring channels, and a block takes every
`splits`th tile. The pixels that a tile's cells read arrive in shared memory as one patch.

A `space` of None is bound at launch, and so is the number of `parts`, which then stands for `splits`.
"""

import math

import tlc
import tlc.language as T

from .images import nth_tile, share_of_tiles, spaces_from_input, spaces_from_output
from .places import unravel
from .splits import add_parts, count_of, sum_type


def links_of(cell, kernel, stride, dilation, pad, backward):
    """For each dimension, the (pixel of a cell, tap, source) that meet, counted from the cell's corner."""

    def along(d):
        pairs = [(pixel, tap) for pixel in range(cell[d]) for tap in range(kernel[d])]
        if not backward:
            return [(o, f, o * stride[d] + f * dilation[d] - pad[d][0]) for o, f in pairs]
        spread = [(i, f, i + pad[d][0] - f * dilation[d]) for i, f in pairs]
        return [(i, f, at // stride[d]) for i, f, at in spread if at % stride[d] == 0]

    return [along(d) for d in range(len(cell))]


def by_source(links, cell, kernel):
    """Maps each source pixel to the (pixel of the cell, tap) that need it, both counted through."""
    users = {(): [(0, 0)]}
    for d, along in enumerate(links):
        outer, users = users, {}
        for source, pairs in outer.items():
            for pixel, tap, at in along:
                more = [(p * cell[d] + pixel, t * kernel[d] + tap) for p, t in pairs]
                users[(*source, at)] = users.get((*source, at), []) + more
    return users


def apply(meet, read, links, cell, kernel):
    """Calls `meet(pixel, tap, values)` for every link, and reads each source once."""
    for source, pairs in by_source(links, cell, kernel).items():
        values = read(source)
        for pixel, tap in pairs:
            meet(pixel, tap, values)


def sweep(Source, space, links, advance, cell, cells, channel, lanes, width, split, splits, stages, visit):
    """Runs `visit(n, tile's corner, cell's corner in it, read)` for each of the block's tiles of `space`.

    `read(source)` gives the thread's `width` channels of a source pixel. From one cell to the next, sources
    move on by `advance`.
    """
    dimensions = list(range(len(space)))
    lowest = [min(link[2] for link in along) for along in links]
    extents = [
        (cells[d] - 1) * advance[d] + max(link[2] for link in links[d]) - lowest[d] + 1 for d in dimensions
    ]
    counts = [T.ceildiv(space[d], cells[d] * cell[d]) for d in dimensions]
    lane, own = T.get_thread_binding() % lanes, unravel(T.get_thread_binding() // lanes, cells)
    patch = T.alloc_shared((*extents, lanes * width), Source.dtype)
    values = T.alloc_local((width,), sum_type(Source.dtype))

    def read(source):
        at = [own[d] * advance[d] + source[d] - lowest[d] for d in dimensions]
        T.copy(patch[(*at, lane * width)], values)
        return values

    for index in T.Pipelined(share_of_tiles(Source.shape[0], counts, split, splits), num_stages=stages):
        n, *tile = nth_tile(index, counts, split, splits)
        T.copy(
            Source[(n, *[tile[d] * cells[d] * advance[d] + lowest[d] for d in dimensions], channel)], patch
        )
        visit(
            n,
            [tile[d] * cells[d] * cell[d] for d in dimensions],
            [own[d] * cell[d] for d in dimensions],
            read,
        )


def moved(*offsets):
    return [sum(along) for along in zip(*offsets, strict=True)]


@tlc.jit
def convolve(
    Source,
    W,
    backward=False,
    space=(28, 28),
    kernel=(3, 3),
    stride=(1, 1),
    dilation=(1, 1),
    pad=((1, 1), (1, 1)),
    G=128,
    C=1,
    K=1,
    unit=4,
    lanes=32,
    cell=(1, 7),
    cells=(4, 2),
    splits=1,
    stages=3,
    dtype=T.float16,
    out_type=T.float16,
    output_padding=None,
    parts=None,
):
    """From the input to the output, or from the output's gradient `backward` to the input's."""
    N = T.dynamic("N")
    if space is None:
        parts: T.int32
        splits = count_of(parts)
    geometry = space, kernel, stride, dilation, pad
    space, places = (
        spaces_from_output(*geometry, output_padding)[:2] if backward else spaces_from_input(*geometry)
    )
    (before, reads), (after, writes) = [(places, K), (space, C)][:: 1 if backward else -1]
    Source: T.Tensor((N, *before, G * reads), dtype)
    W: T.Tensor((G * K, math.prod(kernel), C), dtype)
    Result = T.empty((N, *after, G * writes), out_type)
    links = links_of(cell, kernel, stride, dilation, pad, backward)
    assert not backward or all(size % step == 0 for size, step in zip(cell, stride, strict=True)), (
        "cell must be a multiple of the stride"
    )
    advance = [size // step if backward else size * step for size, step in zip(cell, stride, strict=True)]

    with T.Kernel(T.ceildiv(G, lanes * unit), splits, threads=lanes * math.prod(cells)) as (x, split):
        group = (x * lanes + T.get_thread_binding() % lanes) * unit
        weights = T.alloc_local((unit * K, *W.shape[1:]), sum_type(dtype))
        totals = T.alloc_local((math.prod(cell), unit * writes), sum_type(dtype))
        # Each thread's weights lie together, so only the block as a whole can load them in order.
        of_block = T.alloc_shared((lanes * unit * K, *W.shape[1:]), dtype)
        T.copy(W[x * lanes * unit * K, 0, 0], of_block)
        T.copy(of_block[T.get_thread_binding() % lanes * unit * K, 0, 0], weights)

        def meet(pixel, tap, values):
            for k in T.unroll(unit * K):
                for j in T.unroll(C):
                    c = k // K * C + j
                    totals[pixel, c if backward else k] += values[k if backward else c] * weights[k, tap, j]

        def visit(n, origin, corner, read):
            T.clear(totals)
            apply(meet, read, links, cell, kernel)
            for pixel in T.unroll(math.prod(cell)):
                T.copy(
                    totals[pixel, :],
                    Result[(n, *moved(origin, corner, unravel(pixel, cell)), group * writes)],
                )

        width = unit * reads
        sweep(
            Source,
            after,
            links,
            advance,
            cell,
            cells,
            x * lanes * width,
            lanes,
            width,
            split,
            splits,
            stages,
            visit,
        )
    return Result


@tlc.jit
def correlate(
    dY,
    X,
    space=(28, 28),
    kernel=(3, 3),
    stride=(1, 1),
    dilation=(1, 1),
    pad=((1, 1), (1, 1)),
    G=128,
    C=1,
    K=1,
    unit=4,
    lanes=32,
    cell=(1, 7),
    cells=(4, 2),
    splits=1,
    stages=3,
    dtype=T.float16,
    out_type=T.float16,
    parts=None,
):
    """The gradient of the weights. With `parts` it returns them all, for `splits.total`."""
    N, taps, partial = T.dynamic("N"), math.prod(kernel), space is None
    if partial:
        parts: T.int32
        splits = count_of(parts)
    space, places = spaces_from_input(space, kernel, stride, dilation, pad)
    dY: T.Tensor((N, *places, G * K), dtype)
    X: T.Tensor((N, *space, G * C), dtype)
    dW = T.empty((*[splits] * partial, G * K, taps, C), out_type)
    Parts = dW if partial else T.alloc_global((splits, *dW.shape), sum_type(dtype))
    links, of_one = (links_of(size, kernel, stride, dilation, pad, False) for size in (cell, [1] * len(cell)))
    advance = [size * step for size, step in zip(cell, stride, strict=True)]

    with T.Kernel(T.ceildiv(G, lanes * unit), splits, threads=lanes * math.prod(cells)) as (x, split):
        lane, place = T.get_thread_binding() % lanes, T.get_thread_binding() // lanes
        tile = T.alloc_shared(
            (*[size * count for size, count in zip(cell, cells, strict=True)], lanes * unit * K), dtype
        )
        gradients = T.alloc_local((math.prod(cell), unit * K), sum_type(dtype))
        totals = T.alloc_local((taps, unit * K, C), sum_type(dtype))
        T.clear(totals)

        def add(pixel, tap, values):
            for k in T.unroll(unit * K):
                for j in T.unroll(C):
                    totals[tap, k, j] += gradients[pixel, k] * values[k // K * C + j]

        def visit(n, origin, corner, read):
            def is_inside(pixel):
                at = moved(origin, corner, unravel(pixel, cell))
                return all(at[d] < size for d, size in enumerate(places))

            def fetch(pixel, slot):
                T.copy(tile[(*moved(corner, unravel(pixel, cell)), lane * unit * K)], gradients[slot, :])

            def add_alone(pixel):
                fetch(pixel, 0)
                first = [at * step for at, step in zip(unravel(pixel, cell), stride, strict=True)]
                apply(add, lambda source: read(moved(first, source)), of_one, [1] * len(cell), kernel)

            T.copy(dY[(n, *origin, x * lanes * unit * K)], tile)
            if is_inside(math.prod(cell) - 1):
                for pixel in T.unroll(math.prod(cell)):
                    fetch(pixel, pixel)
                apply(add, read, links, cell, kernel)
            elif is_inside(0):
                # A gradient of 0 past the output's edge must meet no input, which might be NaN or infinite.
                for pixel in T.serial(math.prod(cell)):
                    if is_inside(pixel):
                        add_alone(pixel)

        width = unit * C
        sweep(
            X,
            places,
            links,
            advance,
            cell,
            cells,
            x * lanes * width,
            lanes,
            width,
            split,
            splits,
            stages,
            visit,
        )

        # The cells' sums meet in shared memory, a row of the filter at a time.
        filters, row = lanes * unit * K, kernel[-1] * C
        of_cells = T.alloc_shared((math.prod(cells), filters * row), sum_type(dtype))
        for first in T.unroll(0, taps, kernel[-1]):
            for k in T.unroll(unit * K):
                for j in T.unroll(row):
                    of_cells[place, (lane * unit * K + k) * row + j] = totals[first + j // C, k, j % C]
            for i in T.Parallel(filters * row):
                total = sum(of_cells[other, i] for other in list(range(math.prod(cells))))
                Parts[split, x * filters + i // row, first + i % row // C, i % C] = total

    if not partial:
        add_parts(Parts, dW)
    return dW
