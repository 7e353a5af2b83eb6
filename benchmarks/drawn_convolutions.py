"""The layers of real image models at random batch sizes, in all three passes."""

import random

import drawn
from case import Case
from convolution import PASSES, Layer, one_pass
from measure import Suite

LAYERS = 30
MOST_BATCH = 64
MOST_ELEMENTS = 2**27  # Of an image.

# The widths of the four stages, and that of a group.
REGNETS = {
    "RegNetX-400MF": ((32, 64, 160, 384), 16),
    "RegNetX-3.2GF": ((96, 192, 432, 1008), 48),
    "RegNetY-400MF": ((48, 104, 208, 440), 8),
    "RegNetY-1.6GF": ((48, 120, 336, 888), 24),
    "RegNetY-8GF": ((224, 448, 896, 2016), 56),
    "RegNetY-16GF": ((224, 448, 1232, 3024), 112),
}


def resnet(draws: random.Random) -> list[Layer]:
    """A stage of ResNet-50."""
    stage = draws.randrange(4)
    side, width = 56 >> stage, 64 << stage
    layers = [Layer(side, width, width), Layer(side, width, 4 * width, 1), Layer(side, 4 * width, width, 1)]
    if stage == 0:
        return [*layers, Layer(224, 3, 64, 7, 2), Layer(224, 3, 64, 7, 2)]
    return [*layers, Layer(2 * side, width, width, 3, 2), Layer(2 * side, 2 * width, 4 * width, 1, 2)]


def convnext(draws: random.Random) -> list[Layer]:
    """A stage of ConvNeXt-T, -B or -L."""
    stage = draws.randrange(4)
    side, width = 56 >> stage, draws.choice((96, 128, 192)) << stage
    entry = Layer(2 * side, width // 2, width, 2, 2) if stage else Layer(224, 3, width, 4, 4)
    depthwise = Layer(side, width, width, 7, groups=width)
    return [entry, depthwise, depthwise, Layer(side, width, 4 * width, 1), Layer(side, 4 * width, width, 1)]


def regnet(draws: random.Random) -> list[Layer]:
    (widths, group), stage = draws.choice(list(REGNETS.values())), draws.randrange(4)
    side, before, width = 56 >> stage, (32, *widths)[stage], widths[stage]
    grouped = [Layer(side * stride, width, width, 3, stride, width // group) for stride in (1, 1, 2)]
    pointwise = [Layer(side, width, width, 1), Layer(2 * side, before, width, 1, 2)]
    return [*grouped, *pointwise, *[Layer(224, 3, 32, 3, 2)] * (stage == 0)]


def unet(draws: random.Random) -> list[Layer]:
    """A level of Stable Diffusion 1.5's."""
    level = draws.randrange(4)
    side, width, below = 64 >> level, (320, 640, 1280, 1280)[level], (640, 1280, 1280, 1280)[level]
    layers = [Layer(side, width, width), *(Layer(side, width + below, width, kernel) for kernel in (3, 1))]
    ends = [Layer(64, 4, 320), Layer(64, 320, 4)] * (level == 0)
    return [*layers, *[Layer(side, width, width, 3, 2)] * (level < 3), *ends]


def shapes_of(seed: int) -> list[tuple[Layer, int]]:
    """Each with its batch."""
    draws = drawn.generator(seed, "convolution")
    shapes: dict[tuple[Layer, int], None] = {}
    while len(shapes) < LAYERS:
        model = (resnet, convnext, regnet, unet)[len(shapes) % 4]
        layer, batch = draws.choice(model(draws)), drawn.count(draws, 1, MOST_BATCH)
        if batch * layer.side**2 * layer.inputs <= MOST_ELEMENTS:
            shapes[layer, batch] = None
    return list(shapes)


def cases(seed: int) -> dict[str, Case]:
    works = {
        f"N{batch} {layer} {name}": one_pass(name, layer, batch)
        for layer, batch in shapes_of(seed)
        for name in PASSES
    }
    description = (
        f"f16, ResNet, ConvNeXt, RegNet and a U-Net, three passes; the median of {LAYERS} layers, seed {seed}"
    )
    return {
        "drawn_conv": Case(Suite(works, median=True), description, "cuDNN", bar=1.0),
        "drawn_conv_worst": Case(Suite(works, worst=True), "the worst of them", "cuDNN", bar=0.8),
    }
