"""Arithmetic on places in a space of several dimensions, of which the last changes fastest."""


def unravel(index, extents):
    """The first coordinate has no bound."""
    coordinates = []
    for extent in list(reversed(extents[1:])):
        coordinates.insert(0, index % extent)
        index = index // extent
    return [index, *coordinates]


def ravel(coordinates, extents):
    index = 0
    for coordinate, extent in list(zip(coordinates, extents, strict=True)):
        index = index * extent + coordinate
    return index


def output_space(space, kernel, stride, dilation, pad):
    return [
        max(size + sum(pad[d]) - dilation[d] * (kernel[d] - 1) - 1 + stride[d], 0) // stride[d]
        for d, size in enumerate(space)
    ]
