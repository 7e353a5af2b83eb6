"""The spatial sizes of a convolution's input and output, which may be bound at launch."""

import math

import tlc.language as T

from .places import output_space, unravel

MOST_TILES = 2**31 - 2**11  # Their numbers then have 32 bits. No GPU has the memory for so many.


def open_sizes(name, rank):
    return [T.dynamic(f"{name}_{side}") for side in ("depth", "height", "width")[-rank:]]


def spaces_from_input(space, kernel, stride, dilation, pad):
    """Those of the input and the output. If `space` is None, the input's come from the launch."""
    space = space or open_sizes("input", len(kernel))
    return space, output_space(space, kernel, stride, dilation, pad)


def spaces_from_output(space, kernel, stride, dilation, pad, output_padding):
    """The same where only the output is at hand, and by how much the input exceeds `stride` times that.

    With a stride, several inputs give that output. `output_padding` counts the pixels that no window reaches.
    """
    places = (
        output_space(space, kernel, stride, dilation, pad) if space else open_sizes("output", len(kernel))
    )
    unreached = output_padding or [0] * len(kernel)
    excess = [
        space[d] - places[d] * stride[d]
        if space
        else dilation[d] * (kernel[d] - 1) + 1 - stride[d] - sum(pad[d]) + unreached[d]
        for d in range(len(kernel))
    ]
    return [max(size * stride[d] + excess[d], 0) for d, size in enumerate(places)], places, excess


def share_of_tiles(batch, counts, part, parts):
    """How many a block takes, of a batch of images that have `counts` tiles along their sides."""
    return (T.clamp(batch * math.prod(counts), 0, MOST_TILES) + T.max(parts - 1 - part, 0)) // parts


def nth_tile(index, counts, part, parts):
    """The image and the place in it of a block's tile. Blocks take neighbouring tiles at the same time."""
    return unravel(int(T.max(T.int32(index) * T.int32(parts) + T.int32(part), 0)), [0, *counts])
