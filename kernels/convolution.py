"""Grouped convolution as an implicit GEMM: products with the windows of an image, which are never stored.

An image is [N, *space, groups, channels]. Narrow groups come in bundles, which a block loads as one; the
image is then [N, *space, bundles, channels of a bundle].

TMA needs each step of the sum to stay within one tap. Where a group's channels are no whole number of steps,
the image is `merged` into [N, *space, 1, all channels]. Each tap then has its own steps, of which the last
loads too much. What it brings of the next group is kept out of the sums, since it may be NaN.

A `space` of None is bound at launch. A `partial` kernel shares each sum between the launch's number of
`parts`, and returns them all, for `splits.total`.
"""

import math

import tlc
import tlc.language as T

from .images import MOST_TILES, spaces_from_input, spaces_from_output
from .places import ravel, unravel
from .splits import add_parts, count_of, sum_type


def piece_of(dtype):
    """TMA loads a tile in pieces of so many columns."""
    return 1024 // T.dtype(dtype).bits


def in_pieces(columns, dtype):
    """The width of a tile that holds so many columns, and that TMA loads in as few rows as can be."""
    piece = min(piece_of(dtype), tlc.next_power_of_2(columns))
    return T.ceildiv(columns, piece) * piece


def channel_dimensions(G, channels, bundle, merged):
    return (1, G * channels) if merged else (G // bundle, bundle * channels)


def channel_corner(index, channels, bundle, merged):
    """Where a bundle starts in those two dimensions."""
    return (0, index * bundle * channels) if merged else (index, 0)


def share_of(steps, part, parts):
    """The steps that one of `parts` blocks takes: its first, and how many."""
    first = steps * part // parts
    return first, steps * (part + 1) // parts - first


def bundled_product(load, steps, transpose_B, bundle, channels, overreads, tile, stages, dtype):
    """One product for each group of a bundle, side by side in A and in the result, and stacked in B.

    `load(step, a, b)` returns the channel of a group at which the step starts.
    """
    block_M, block_N, block_K = tile
    rows_of_B, columns_of_B = (block_N, block_K) if transpose_B else (block_K, block_N)
    columns_of_A = in_pieces(bundle * channels, dtype) if overreads and bundle > 1 else bundle * block_K
    a = T.alloc_shared((block_M, columns_of_A), dtype)
    b = T.alloc_shared((bundle * rows_of_B, block_K if transpose_B else in_pieces(block_N, dtype)), dtype)
    totals = [T.alloc_fragment((block_M, block_N), sum_type(dtype)) for _ in range(bundle)]
    policy = T.GemmWarpPolicy.FullRow if overreads or bundle > 1 else T.GemmWarpPolicy.Square

    def own_columns(g, first):
        if not overreads:
            return a[:, g * block_K : (g + 1) * block_K]
        own, width = T.alloc_fragment((block_M, block_K), dtype), min(channels, block_K)
        T.clear(own)
        T.copy(a[:, g * channels : g * channels + width], own[:, :width])
        if channels > block_K and first + block_K > channels:
            T.clear(own[:, channels % block_K :])
        return own

    for total in totals:
        T.clear(total)
    for step in T.Pipelined(steps, num_stages=stages):
        first = load(step, a, b)
        for g, own_a in enumerate([own_columns(g, first) for g in list(range(bundle))]):
            own_b = b[g * rows_of_B : (g + 1) * rows_of_B, :columns_of_B]
            T.gemm(own_a, own_b, totals[g], transpose_B=transpose_B, policy=policy)
    if bundle == 1:
        return totals[0]
    joined = T.alloc_fragment((block_M, bundle * block_N), sum_type(dtype))
    for g, total in enumerate(totals):
        T.copy(total, joined[:, g * block_N : (g + 1) * block_N])
    return joined


@tlc.jit
def forward(
    X,
    W,
    space=(28, 28),
    kernel=(3, 3),
    stride=(1, 1),
    dilation=(1, 1),
    pad=((1, 1), (1, 1)),
    G=1,
    C=64,
    K=64,
    bundle=1,
    block_M=128,
    block_N=64,
    block_K=64,
    stages=4,
    threads=256,
    dtype=T.float16,
    out_type=T.float16,
    merged=False,
    partial=False,
    parts=None,
    start_early=True,
):
    N = T.dynamic("N")
    space, _ = spaces_from_input(space, kernel, stride, dilation, pad)
    X: T.Tensor((N, *space, *channel_dimensions(G, C, bundle, merged)), dtype)
    W: T.Tensor((G * K, *kernel, C), dtype)
    if partial:
        parts: T.int32
    assert bundle == 1 or (block_N == K and (block_K == C or (merged and block_K > C))), (
        "a bundle's tiles must be those of one tap"
    )
    Patches = T.windows(X, kernel, stride, dilation, pad, flat=not merged)
    # Where A's columns are zeros anyway, B takes the next tap's weights: TMA is slow to fill rows with zeros.
    overreads = merged and G > 1 and C % block_K != 0
    Filters = T.windows(W, kernel, flat=overreads or not merged)
    count, pixels = count_of(parts), Patches.shape[0]
    Y = T.empty((*[count] * partial, pixels, G, K), out_type)
    Rows = T.reshape(Y, (count, pixels, *channel_dimensions(G, K, 1, bundle > 1)))
    columns, pieces = T.ceildiv(K, block_N), T.ceildiv(C if merged else Filters.shape[-1], block_K)

    grid = columns * count, T.ceildiv(G, bundle), T.ceildiv(pixels, block_M)
    with T.Kernel(*grid, threads=threads, start_early=start_early) as (x, y, z):
        part, k, row = x // columns if partial else 0, x % columns * block_N, z * block_M
        first, steps = share_of(pieces * (math.prod(kernel) if merged else 1), part, count)
        kept, channel = channel_corner(y, C, bundle, merged)

        def load(step, patches, filters):
            tap, piece = unravel(first + step, [0, pieces]) if merged else (None, first + step)
            A = Patches[:, kept, tap, :] if merged else Patches[:, kept, :]
            B = Filters[:, tap * C :] if overreads else Filters[:, tap, :] if merged else Filters
            T.copy(A[row, channel + piece * bundle * block_K], patches)
            T.copy(B[y * bundle * K + k, piece * block_K], filters)
            return piece * block_K

        total = bundled_product(
            load, steps, True, bundle, C, overreads, (block_M, block_N, block_K), stages, dtype
        )
        group, first_k = channel_corner(y, K, bundle, bundle > 1)
        T.copy(total, Rows[part, :, group, :][row, first_k + k])
    return Y


def clear(X):
    Flat = T.reshape(X, (math.prod(X.shape),))
    with T.Kernel(T.ceildiv(Flat.shape[0], 4096), threads=256) as x:
        T.clear(Flat[x * 4096 : (x + 1) * 4096])


# A block clears the pixels between its own, unless there are more than so many for each.
MOST_GAPS = 8


@tlc.jit
def backward_data(
    dY,
    W,
    space=(28, 28),
    kernel=(3, 3),
    stride=(1, 1),
    dilation=(1, 1),
    pad=((1, 1), (1, 1)),
    G=1,
    C=64,
    K=64,
    bundle=1,
    block_M=128,
    block_N=64,
    block_K=64,
    stages=4,
    threads=256,
    dtype=T.float16,
    out_type=T.float16,
    output_padding=None,
    merged=False,
    workers=None,
    partial=False,
    parts=None,
    start_early=True,
):
    """A stride cuts the input into phases. Each meets only some taps, and is a dense product with those.

    The compiler makes no kernel persistent whose phases are unequal. So many `workers` then take the tiles in
    turn, and each meets all phases if their counts have no common factor.
    """
    N = T.dynamic("N")
    space, places, excess = spaces_from_output(space, kernel, stride, dilation, pad, output_padding)
    dY: T.Tensor((N, *places, *channel_dimensions(G, K, bundle, merged)), dtype)
    W: T.Tensor((*((G, K) if merged else (G // bundle, bundle * K)), math.prod(kernel), C), dtype)
    if partial:
        parts: T.int32
    assert bundle == 1 or (block_N == C and (block_K == K or (merged and block_K > K))), (
        "a bundle's tiles must be those of one tap"
    )
    count = count_of(parts)
    dX = T.empty((*[count] * partial, N, *space, G, C), out_type)
    dimensions = list(range(len(kernel)))

    # Tap f joins input `u * stride + residue(f)` with output `u + shift(f)`.
    def residue(d, f):
        return (f * dilation[d] - pad[d][0]) % stride[d]

    def shift(d, f):
        return -((f * dilation[d] - pad[d][0]) // stride[d])

    periods = [stride[d] // math.gcd(stride[d], dilation[d]) for d in dimensions]
    phases = [min(periods[d], kernel[d]) for d in dimensions]
    longer = [T.ceildiv(excess[d], stride[d]) for d in dimensions]  # Than the output, which a phase is.
    lengths = [max(places[d] + longer[d], 0) for d in dimensions]
    lowest = [shift(d, kernel[d] - 1) for d in dimensions]
    reach = [shift(d, 0) - lowest[d] + 1 for d in dimensions]
    Patches = T.windows(
        dY, reach, pad=[(-lowest[d], longer[d] + shift(d, 0)) for d in dimensions], flat=False
    )
    Pixels = T.reshape(dX, (count, N, *space, *channel_dimensions(G, C, 1, bundle > 1)))
    Rows = T.reshape(dX, (count, N * math.prod(space), *Pixels.shape[-2:]))

    gaps = []  # The residues that meet no tap.
    if math.prod(stride) > MOST_GAPS * math.prod(phases):
        clear(dX)
    elif phases != list(stride):
        met = [[residue(d, f) for f in range(phases[d])] for d in dimensions]
        residues = [unravel(index, stride) for index in range(math.prod(stride))]
        gaps = [at for at in residues if any(at[d] not in met[d] for d in dimensions)]

    columns = T.ceildiv(C, block_N)
    are_even = all(kernel[d] % phases[d] == 0 for d in dimensions)

    def multiply(x, y, z):
        part, column, phase = unravel(x, [0, columns, math.prod(phases)])
        part, c, row = part if partial else 0, column * block_N, z * block_M
        first_taps = [0 if phases[d] == 1 else tap for d, tap in enumerate(unravel(phase, phases))]
        counts = [T.ceildiv(kernel[d] - (0 if are_even else first_taps[d]), periods[d]) for d in dimensions]
        pieces = T.ceildiv(K, block_K)
        first, steps = share_of(math.prod(counts) * pieces, part, count)
        kept, channel = channel_corner(y, K, bundle, merged)

        def load(step, patches, filters):
            turns, k = unravel((first + step) // pieces, counts), (first + step) % pieces * block_K
            taps = [first_taps[d] + turns[d] * periods[d] for d in dimensions]
            offset = ravel([shift(d, taps[d]) - lowest[d] for d in dimensions], reach)
            T.copy(Patches[:, kept, offset, :][row, channel + k], patches)
            if merged:
                for g in list(range(bundle)):
                    T.copy(
                        W[y * bundle + g, :, ravel(taps, kernel), :][k, c],
                        filters[g * block_K : (g + 1) * block_K, :],
                    )
            else:
                T.copy(W[y, :, ravel(taps, kernel), :][k, c], filters)
            return k

        overreads = merged and G > 1 and K % block_K != 0
        total = bundled_product(
            load, steps, False, bundle, K, overreads, (block_M, block_N, block_K), stages, dtype
        )
        group, first_c = channel_corner(y, C, bundle, bundle > 1)

        def scatter(residues, value):
            for i, j in T.Parallel(*total.shape):
                n, *us = unravel(row + i, [N, *lengths])
                pixel = [us[d] * stride[d] + residues[d] for d in dimensions]
                Pixels[(part, n, *pixel, group, first_c + c + j)] = value(i, j)

        if max(stride) == 1:
            T.copy(total, Rows[part, :, group, :][row, first_c + c])
        else:
            scatter([residue(d, first_taps[d]) for d in dimensions], lambda i, j: total[i, j])
        if phase == 0:
            for gap in gaps:
                scatter(gap, lambda i, j: 0)

    grid = math.prod(phases) * columns * count, T.ceildiv(G, bundle), T.ceildiv(Patches.shape[0], block_M)
    if workers:
        with T.Kernel(workers, threads=threads) as worker:
            for tile in T.serial(worker, T.min(math.prod(grid), MOST_TILES), workers):
                z, y, x = unravel(tile, grid[::-1])
                multiply(x, y, T.min(z, grid[2]))
    else:
        with T.Kernel(*grid, threads=threads, start_early=start_early) as (x, y, z):
            multiply(x, y, z)
    return dX


@tlc.jit
def backward_weight(
    dY,
    X,
    space=(28, 28),
    kernel=(3, 3),
    stride=(1, 1),
    dilation=(1, 1),
    pad=((1, 1), (1, 1)),
    G=1,
    C=64,
    K=64,
    bundle=1,
    splits=1,
    deterministic=True,
    block_M=64,
    block_N=192,
    block_K=64,
    stages=4,
    threads=128,
    dtype=T.float16,
    out_type=T.float16,
    merged=False,
    partial=False,
    parts=None,
    start_early=True,
):
    """The sum over pixels is long and its result small, so `splits` blocks share it, or the launch's `parts`.

    Unless it is `deterministic`, they all add to one part. A bundle is multiplied as one group, and only the
    sums within each of its groups are kept.
    """
    N, taps = T.dynamic("N"), math.prod(kernel)
    space, places = spaces_from_input(space, kernel, stride, dilation, pad)
    dY: T.Tensor((N, *places, *channel_dimensions(G, K, bundle, merged)), dtype)
    X: T.Tensor((N, *space, *channel_dimensions(G, C, bundle, merged)), dtype)
    if partial:
        parts: T.int32
    Gradients = T.windows(dY, [1] * len(kernel), flat=False)
    Patches = T.windows(X, kernel, stride, dilation, pad, flat=not merged)
    count, is_shared = count_of(parts) if partial else splits, partial or splits > 1
    adds_atomically = is_shared and not deterministic
    stored = 1 if adds_atomically else count
    dW = T.empty((*[stored] * partial, G, K, taps * C), out_type)
    is_finished_here = splits > 1 and not partial
    Parts = (
        T.alloc_global((stored, G, K, taps * C), sum_type(dtype))
        if is_finished_here
        else T.reshape(dW, (stored, G, K, taps * C))
    )
    if adds_atomically:
        clear(Parts)
    piece = piece_of(dtype) if merged else block_N
    assert block_N % piece == 0, f"block_N must be a multiple of {piece}"
    of_tap = T.ceildiv(bundle * C, piece) * piece if merged else bundle * C  # Columns, with their padding.
    Taps = T.reshape(Parts, (stored, G, K, taps, C))
    steps = T.ceildiv(T.ceildiv(Patches.shape[0], block_K), count)

    rows, columns = T.ceildiv(bundle * K, block_M), T.ceildiv(taps * of_tap, block_N)
    grid = rows * columns, T.ceildiv(G, bundle), count
    with T.Kernel(*grid, threads=threads, start_early=start_early) as (x, y, z):
        k, column = x % rows * block_M, x // rows * block_N
        (kept, first_k), (_, first_c) = (channel_corner(y, channels, bundle, merged) for channels in (K, C))
        pieces = [(j, *unravel(column + j, [0, of_tap])) for j in range(0, block_N, piece)]
        gradients = T.alloc_shared((block_K, block_M), dtype)
        patches = T.alloc_shared((block_K, block_N), dtype)
        total = T.alloc_fragment((block_M, block_N), sum_type(dtype))
        T.clear(total)
        for step in T.Pipelined(steps, num_stages=stages):
            # The bounds show that a pixel's number is not negative, as TMA needs, and has 32 bits if it can.
            pixel = T.max(T.clamp(z * steps + step, 0, T.ceildiv(Patches.shape[0], block_K)) * block_K, 0)
            T.copy(Gradients[:, kept, 0, :][pixel, first_k + k], gradients)
            if merged:
                for j, tap, c in pieces:
                    T.copy(Patches[:, kept, tap, :][pixel, first_c + c], patches[:, j : j + piece])
            else:
                T.copy(Patches[:, kept, :][pixel, column], patches)
            T.gemm(gradients, patches, total, transpose_A=True)

        if bundle > 1 or adds_atomically:
            for i, j in T.Parallel(block_M, block_N):
                tap, g, c = (column + j) // of_tap, *unravel((column + j) % of_tap, [0, C])
                if g == (k + i) // K and g < bundle:
                    place = y * bundle + g, (k + i) % K, tap, c
                    if adds_atomically:
                        T.atomic_add(Taps[(0, *place)], total[i, j])
                    else:
                        Taps[(z, *place)] = total[i, j]
        elif merged:
            for j, tap, c in pieces:
                T.copy(total[:, j : j + piece], Taps[z, y, :, tap, :][k, c])
        else:
            T.copy(total, Parts[z, y, k, column])

    if is_finished_here:
        add_parts(Parts, dW)
    return dW
